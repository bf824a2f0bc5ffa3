"""What is remembered of a kept checkout from one build to the next. Times are in nanoseconds."""

import json
import os
import zlib
from pathlib import Path

import msgspec
from msgspec import Struct

from kernelbot.build.probe import Toolchain
from kernelbot.build.shell.environment import without_secrets
from kernelbot.git.workspace import Blob
from kernelbot.model.result import Diagnostic

Stamp = tuple[int, int, int, int]
"""Differs once anything has written to a file, even a program that puts its time back."""


class Placed(Struct, frozen=True, array_like=True):
    """One of the commit's files, as the build was given it."""

    blob: Blob
    stamp: Stamp | None  # None for a submodule, and for a link that was cut.
    backdated: int | None = None  # The time that it was given because it may be a product.


class State(Struct, frozen=True, kw_only=True):
    repository: str
    manner: str  # For people.
    option: str = ""  # The stabilizing one.
    toolchain: Toolchain | None = None  # Where its probe could tell whether it takes `option`.
    environment: dict[str, int] = {}  # At the first build.
    size: int = 0
    sound: bool = False  # A build has succeeded here, and none was killed since.
    files: dict[str, Placed] = {}
    unproven: frozenset[str] = frozenset()  # Those that changed since the last build that succeeded.
    # Of that build.
    proven_until: int = 0  # The time of its newest product.
    binaries: tuple[str, ...] = ()
    serialized: tuple[Diagnostic, ...] = ()  # A compiler warns only of what it compiles.
    # The checkout's `Leftovers`.
    products: tuple[str, ...] = ()
    cleared: float = 0


def load(folder: Path) -> State | None:
    """None also for one that is damaged or was cut short."""
    try:
        return msgspec.convert(json.loads((folder / "state.json").read_bytes()), State)
    except (OSError, ValueError, msgspec.ValidationError):
        return None


def save(folder: Path, state: State) -> None:
    # Only the standard library's JSON carries a path that is not UTF-8.
    (folder / "state.json").write_text(json.dumps(msgspec.to_builtins(state)))


def environment() -> dict[str, int]:
    """A checksum of each variable's value, which may be private."""
    return {name: zlib.crc32(os.fsencode(value)) for name, value in without_secrets(os.environ).items()}


def stamp(path: Path) -> Stamp | None:
    try:
        status = path.lstat()
    except OSError:
        return None
    return status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino
