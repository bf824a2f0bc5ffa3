"""Where kept checkouts lie, who may use one, and what is remembered of each.

A slot is a link in the cache, which leads to the checkout's folder: beside it, or under `work-dir`.
"""

import fcntl
import json
import os
import tempfile
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
from msgspec import Struct

from kernelbot.builds.probe import Toolchain
from kernelbot.builds.shell.environment import without_secrets
from kernelbot.git.folders import remove
from kernelbot.git.workspace import Blob
from kernelbot.model.result import Diagnostic

Stamp = tuple[int, int, int, int]
"""Differs once anything has written to a file, even a program that puts its time back."""

MOST_CHECKOUTS = 8
MAX_CHECKOUT_BYTES = 20 << 30

_FOLDER_PREFIX = "kernelbot-kept-"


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


@dataclass(frozen=True)
class Slot:
    link: Path

    @property
    def folder(self) -> Path | None:
        folder = self.link.resolve()
        return folder if folder.name.startswith(_FOLDER_PREFIX) and folder.is_dir() else None

    @property
    def last_used(self) -> float:
        try:
            return (self.link / "state.json").stat().st_mtime
        except OSError:
            return 0

    @contextmanager
    def held(self) -> Iterator[bool]:
        """Whether this process has the slot to itself. The lock ends with the process. Raises OSError."""
        with self._lock.open("a") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                is_ours = os.path.samestat(os.fstat(lock.fileno()), self._lock.stat())
            except (BlockingIOError, FileNotFoundError):
                is_ours = False
            yield is_ours

    def emptied(self, work_folder: Path | None) -> Path:
        """A folder with a new name, which no job left over from a killed run can be writing to."""
        self._empty()
        folder = Path(tempfile.mkdtemp(prefix=_FOLDER_PREFIX, dir=work_folder or self.link.parent)).resolve()
        self.link.symlink_to(folder)
        (folder / ".gitignore").write_text("*\n")  # It may lie inside the working tree.
        return folder

    def discard(self) -> bool:
        """False where a run is using it."""
        with self.held() as is_ours:
            if is_ours:
                self._empty()
                self._lock.unlink()
            return is_ours

    def _empty(self) -> None:
        if folder := self.folder:
            (folder / "state.json").unlink(missing_ok=True)  # Half a checkout must not pass for a sound one.
            remove(folder)
        self.link.unlink(missing_ok=True)

    @property
    def _lock(self) -> Path:
        return self.link.with_suffix(".lock")


@dataclass(frozen=True)
class Slots:
    folder: Path
    work_folder: Path | None = None  # Where new checkouts go, since a launcher's machine has to see them.
    began: float = field(default_factory=time.time)

    def named(self, name: str) -> Slot:
        """Raises OSError."""
        self.folder.mkdir(parents=True, exist_ok=True)
        (self.folder / ".gitignore").write_text("*\n")
        return Slot(self.folder / name)

    def all(self) -> list[Slot]:
        """The one used last comes first."""
        links = filter(Path.is_symlink, self.folder.iterdir()) if self.folder.is_dir() else ()
        return sorted(map(Slot, links), key=lambda slot: slot.last_used, reverse=True)

    def last_toolchain(self, option: str) -> Toolchain | None:
        """It saves the next probe its tiny link, which takes as long as all else that kernelbot adds to a build."""
        states = filter(None, (load(slot.link) for slot in self.all()))
        return next((known.toolchain for known in states if known.toolchain and known.option == option), None)

    def trim(self) -> None:
        """Those used longest ago go. This run's own stay, however large, or it would have kept nothing."""
        size = 0
        for count, slot in enumerate(self.all(), 1):
            known = load(slot.link)
            size += known.size if known else 0
            if (count > MOST_CHECKOUTS or size > MAX_CHECKOUT_BYTES) and slot.last_used < self.began:
                with suppress(OSError):
                    slot.discard()
