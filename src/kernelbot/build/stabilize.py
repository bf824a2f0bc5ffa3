"""Gets the stabilizing option into a build's device links, and tells whether it arrived."""

import re
import shlex
import zlib
from collections.abc import Iterable

from kernelbot.git.repository import Repository
from kernelbot.model.result import FlagState
from kernelbot.model.settings import SETTINGS_FILE
from kernelbot.model.snapshot import MARK_PREFIX, Snapshot

FLAGS_VARIABLE = "KERNELBOT_LINK_FLAGS"

# The drivers of flang and clang edit their own command lines by these, under any build system or wrapper.
_OVERRIDE_VARIABLES = ("FCC_OVERRIDE_OPTIONS", "CCC_OVERRIDE_OPTIONS")
_NOT_BUILD_FILES = ("*.md", "*.rst", "*.html", "*.tex", "doc/", "docs/", ".github/", SETTINGS_FILE)
_COMMENT = re.compile(r"(^|\s)(#|//|!).*")


def mark(option: str) -> str:
    """The symbol that the device linker defines when it gets `option`."""
    return f"{MARK_PREFIX}{zlib.crc32(option.encode()):08x}"


def link_flags(option: str) -> list[str]:
    for_the_linker = [word for part in option.split() for word in ("-mllvm", part)] + [f"--defsym={mark(option)}=1"]
    return [word for argument in for_the_linker for word in ("-Xoffload-linker", argument)]


def exports(option: str | None) -> str:
    """Shell lines that add the flags to whatever the user's environment and `setup` have set."""
    if option is None:
        return f"export {FLAGS_VARIABLE}="
    flags = link_flags(option)
    # `#` silences the driver and `^` prepends. Ours come first on the command line, so the project's value wins.
    edits = shlex.quote(" ".join(f"^{flag}" for flag in reversed(["-Qunused-arguments", *flags])))
    lines = [f'{name}=${{{name}-}}; export {name}="#${{{name}#\\#}} "{edits}' for name in _OVERRIDE_VARIABLES]
    return "\n".join([*lines, f"export {FLAGS_VARIABLE}={shlex.quote(' '.join(flags))}"])


def is_refusal(line: str, option: str) -> bool:
    return "Unknown command line argument" in line and any(name in line for name in _names(option))


def proved_state(snapshot: Snapshot, option: str) -> FlagState:
    """What the images say of a build that was given the option."""
    with_kernels = {kernel.binary for kernel in snapshot.kernels}
    if not with_kernels:
        return "unknown"
    marked = {binary.path for binary in snapshot.binaries if mark(option) in binary.marks}
    return "applied" if with_kernels <= marked else "not-applied"


def project_passes(option: str, checkout: Repository, commands: Iterable[str]) -> bool:
    """Whether `commands` or the project's files name the option outside comments."""
    name = _names(option)[0]
    excluded = (f":!{pattern}" for pattern in _NOT_BUILD_FILES)
    found = checkout.ask("grep", "--recurse-submodules", "--no-color", "-hIF", "-e", name, "--", *excluded) or ""
    lines = [line for text in (found, *commands) for line in text.splitlines() if name in line]
    return any(name in _COMMENT.sub("", line) for line in lines)


def _names(option: str) -> list[str]:
    return [part.lstrip("-").partition("=")[0] for part in option.split()]
