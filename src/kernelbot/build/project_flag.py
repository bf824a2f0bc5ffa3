"""The stabilizing option in the project's own build: whether it is there, and how to put it there."""

import re
from collections.abc import Collection, Iterable

from kernelbot.build import stabilize
from kernelbot.git.repository import Repository
from kernelbot.model.result import Paste
from kernelbot.model.settings import SETTINGS_FILE

COMMENT = re.compile(r"(^|\s)(#|//|!).*")

_NOT_BUILD_FILES = ("*.md", "*.rst", "*.html", "*.tex", "doc/", "docs/", ".github/", SETTINGS_FILE)
# The file that shows each build system, and the program that a build command runs for it.
_SYSTEMS = {"CMakeLists.txt": "cmake", "meson.build": "meson", "Makefile": "make", "makefile": "make"}


def is_passed(option: str, checkout: Repository, commands: Iterable[str]) -> bool:
    """Whether `commands` or the project's files name the option outside comments."""
    name = stabilize.option_names(option)[0]
    excluded = (f":!{pattern}" for pattern in _NOT_BUILD_FILES)
    found = checkout.ask("grep", "--recurse-submodules", "--no-color", "-hIF", "-e", name, "--", *excluded) or ""
    lines = [line for text in (found, *commands) for line in text.splitlines() if name in line]
    return any(name in COMMENT.sub("", line) for line in lines)


def to_paste(option: str, binary: str, build: str, repository: Repository, commit: str) -> Paste:
    """For the link of `binary`. A setting for all targets would also reach host compilers, which reject the flag."""
    words = stabilize.option_flags(option)
    flags = " ".join(words)
    file = _build_file(build, repository.entries(commit).files)
    match _SYSTEMS.get(file or ""):
        case "cmake":
            name = binary.rpartition("/")[2]
            target = re.sub(r"^lib(.+?)\.so[.\d]*$", r"\1", name)
            # Without `SHELL:`, CMake would drop the second `-Xoffload-linker` as a duplicate.
            return Paste(f'target_link_options({target} PRIVATE "SHELL:{flags}")', file)
        case "meson":
            return Paste(f"link_args: {words},", file)
        case "make" if b"LDFLAGS" in (repository.read(commit, file or "") or b""):
            return Paste(f"LDFLAGS += {flags}", file)
    return Paste(flags, file)


def _build_file(build: str, files: Collection[str]) -> str | None:
    """That of the system which the build command names, or else of the likeliest."""
    present = [file for file in _SYSTEMS if file in files]
    named = [file for file in present if re.search(rf"\b{_SYSTEMS[file]}\b", build)]
    return next(iter(named or present), None)
