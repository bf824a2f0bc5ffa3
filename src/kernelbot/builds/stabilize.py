"""The stabilizing option: how it gets into a build, whether it arrived, and how a project would pass it."""

import re
import shlex
import zlib
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from kernelbot.model.result import FlagState, Paste
from kernelbot.model.snapshot import MARK_PREFIX, Snapshot, needs_the_flag

if TYPE_CHECKING:  # `diff` needs no git, and starts faster without it.
    from kernelbot.git.repository import Repository

FLAGS_VARIABLE = "KERNELBOT_LINK_FLAGS"

# The drivers of flang and clang edit their own command lines by these, under any build system or wrapper.
_VARIABLES = ("FCC_OVERRIDE_OPTIONS", "CCC_OVERRIDE_OPTIONS")
# The file that shows each build system, and the program that a build command runs for it.
_SYSTEMS = {"CMakeLists.txt": "cmake", "meson.build": "meson", "Makefile": "make", "makefile": "make"}


def prepending(flags: Sequence[str]) -> list[str]:
    """The edits that put flags first on the command line, so that the project's own values win."""
    return [f"^{flag}" for flag in reversed(["-Qunused-arguments", *flags])]


# Flang lets any level beat a bare `-g`, wherever it stands, so that is spelt as the level that it means.
LINE_TABLES = ("s/^-g$/-g2/", "x-g0", *prepending(["-gline-tables-only"]))


def override_exports(edits: Iterable[str]) -> str:
    """Shell lines that add the edits to whatever the user's environment and `setup` have set."""
    quoted = shlex.quote(" ".join(edits))
    # A leading `#` silences the driver.
    return "\n".join(f'{name}=${{{name}-}}; export {name}="#${{{name}#\\#}} "{quoted}' for name in _VARIABLES)


def mark(option: str) -> str:
    """The symbol that the device linker defines when it gets `option`."""
    return f"{MARK_PREFIX}{zlib.crc32(option.encode()):08x}"


def option_flags(option: str) -> list[str]:
    """What a project puts on its own link line."""
    return [word for part in option.split() for word in ("-Xoffload-linker", "-mllvm", "-Xoffload-linker", part)]


def link_flags(option: str) -> list[str]:
    return [*option_flags(option), "-Xoffload-linker", f"--defsym={mark(option)}=1"]


def exports(option: str | None) -> str:
    """Shell lines that add the flags to whatever the user's environment and `setup` have set."""
    if option is None:
        return f"export {FLAGS_VARIABLE}="
    flags = link_flags(option)
    return f"{override_exports(prepending(flags))}\nexport {FLAGS_VARIABLE}={shlex.quote(' '.join(flags))}"


def variables(option: str | None, environ: Mapping[str, str]) -> dict[str, str]:
    """What `exports` would set in that environment."""
    if option is None:
        return {FLAGS_VARIABLE: ""}
    flags = link_flags(option)
    overrides = {name: f"#{environ.get(name, '').removeprefix('#')} " for name in _VARIABLES}
    return {name: own + " ".join(prepending(flags)) for name, own in overrides.items()} | {
        FLAGS_VARIABLE: " ".join(flags)
    }


def is_refusal(line: str, option: str) -> bool:
    return "Unknown command line argument" in line and any(name in line for name in option_names(option))


def proved_state(snapshot: Snapshot, option: str) -> FlagState:
    """What the images say of a build that was given the option. Beside OpenMP, HIP's binaries do without it."""
    guarded = {kernel.binary for kernel in filter(needs_the_flag, snapshot.kernels)}
    guarded = guarded or {kernel.binary for kernel in snapshot.kernels}
    if not guarded:
        return "unknown"
    marked = {binary.path for binary in snapshot.binaries if mark(option) in binary.marks}
    return "applied" if guarded <= marked else "not-applied"


def option_names(option: str) -> list[str]:
    return [part.lstrip("-").partition("=")[0] for part in option.split()]


def to_paste(option: str, binary: str, build: str, repository: "Repository", commit: str) -> Paste:
    """For the link of `binary`. A setting for all targets would also reach host compilers, which reject the flag."""
    words = option_flags(option)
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
