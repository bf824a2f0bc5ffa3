"""Gets the stabilizing option into a build's device links, and tells whether it arrived."""

import shlex
import zlib

from kernelbot.build import overrides
from kernelbot.model.offload import needs_the_flag
from kernelbot.model.result import FlagState
from kernelbot.model.snapshot import MARK_PREFIX, Snapshot

FLAGS_VARIABLE = "KERNELBOT_LINK_FLAGS"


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
    return f"{overrides.exports(overrides.prepending(flags))}\nexport {FLAGS_VARIABLE}={shlex.quote(' '.join(flags))}"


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
