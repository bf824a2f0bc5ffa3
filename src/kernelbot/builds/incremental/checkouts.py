"""Where kept checkouts lie, who may use one, and what is remembered of each.

A slot is a link in the cache, which leads to the checkout's folder: beside it, or under `work-dir`. The cache's folder
may hold the user's own files too, and those are never touched.
"""

import json
import re
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
from msgspec import Struct

from kernelbot.builds import trees
from kernelbot.builds.probe import Toolchain
from kernelbot.git.folders import locked, remove
from kernelbot.git.workspace import Blob
from kernelbot.model.record import CompilerRecord
from kernelbot.model.result import Diagnostic

MOST_CHECKOUTS = 8
MAX_CHECKOUT_BYTES = 20 << 30

_STATE_FILE = "state.json"
_FOLDER_PREFIX = "kernelbot-kept-"
_SLOT_NAME = re.compile(r"[0-9a-f]{32}")

Stamp = tuple[int, int, int, int]
"""Differs once anything has written to a file, even a program that puts its time back."""


class GivenFile(Struct, frozen=True, array_like=True):
    """One of the commit's files, as the build was given it."""

    blob: Blob
    stamp: Stamp | None  # None for a submodule, and for a link that was cut.
    backdated: int | None = None  # The time, in nanoseconds, that it was given because it may be a product.


class CheckoutState(Struct, frozen=True, kw_only=True):
    repository: str
    manner: str  # For people.
    recipe_key: str = ""  # Equal for the checkouts that differ only in their toolchain.
    option: str = ""  # The stabilizing one.
    toolchain: Toolchain | None = None
    size: int = 0
    sound: bool = False  # A build has succeeded here, and none was killed since.
    files: dict[str, GivenFile] = {}
    unproven: frozenset[str] = frozenset()  # Those that changed since the last build that succeeded.
    # Of that build.
    record: CompilerRecord = CompilerRecord()
    digests: dict[str, str] = {}  # Of the record's files in the checkout.
    outside: dict[str, str] = {}
    binaries: tuple[str, ...] = ()
    serialized: tuple[Diagnostic, ...] = ()  # A compiler warns only of what it compiles.
    # The checkout's `Leftovers`.
    products: tuple[str, ...] = ()
    cleared: float = 0

    def save(self, folder: Path) -> None:
        # Only the standard library's JSON carries a path that is not UTF-8.
        (folder / _STATE_FILE).write_text(json.dumps(msgspec.to_builtins(self)))


@dataclass(frozen=True)
class Slot:
    link: Path

    @property
    def folder(self) -> Path | None:
        return self.link.resolve() if self.is_linked and self.link.is_dir() else None

    @property
    def is_linked(self) -> bool:
        """Whether kernelbot made the link."""
        is_link = bool(_SLOT_NAME.fullmatch(self.link.name)) and self.link.is_symlink()
        return is_link and self.link.readlink().name.startswith(_FOLDER_PREFIX)

    @property
    def last_used(self) -> float:
        try:
            return (self.link / _STATE_FILE).stat().st_mtime
        except OSError:
            return 0

    def state(self) -> CheckoutState | None:
        """None also for one that is damaged or was cut short."""
        try:
            return msgspec.convert(json.loads((self.link / _STATE_FILE).read_bytes()), CheckoutState)
        except (OSError, ValueError, msgspec.ValidationError):
            return None

    @contextmanager
    def held(self) -> Iterator[bool]:
        """Whether this process has the slot to itself. The lock ends with the process. Raises OSError."""
        with locked(self._lock) or nullcontext() as lock:
            yield lock is not None

    def emptied(self, work_folder: Path | None) -> Path:
        """A folder with a new name, which no job left over from a killed run can be writing to."""
        self._empty()
        folder = Path(tempfile.mkdtemp(prefix=_FOLDER_PREFIX, dir=work_folder or self.link.parent)).resolve()
        self.link.symlink_to(folder)
        (folder / ".gitignore").write_text("*\n")  # It may lie inside the working tree.
        (folder / trees.LOCK).symlink_to(self._lock.resolve())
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
            (folder / _STATE_FILE).unlink(missing_ok=True)  # Half a checkout must not pass for a sound one.
            remove(folder)
        if self.is_linked:
            self.link.unlink()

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
        with suppress(FileExistsError):
            self.folder.mkdir(parents=True)
            (self.folder / ".gitignore").write_text("*\n")
        return Slot(self.folder / name)

    def all(self) -> list[Slot]:
        """The one used last comes first."""
        slots = map(Slot, self.folder.iterdir() if self.folder.is_dir() else ())
        return sorted((slot for slot in slots if slot.is_linked), key=lambda slot: slot.last_used, reverse=True)

    def states(self) -> Iterator[CheckoutState]:
        return filter(None, map(Slot.state, self.all()))

    def last_toolchain(self, option: str) -> Toolchain | None:
        """It saves the next probe its tiny link, which takes as long as all else that kernelbot adds to a build."""
        toolchains = (state.toolchain for state in self.states() if state.option == option)
        return next((each for each in toolchains if each and each.takes_option is not None), None)

    def trim(self) -> None:
        """Those used longest ago go. This run's own stay, however large, or it would have kept nothing."""
        size = 0
        for count, slot in enumerate(self.all(), 1):
            size += state.size if (state := slot.state()) else 0
            if (count > MOST_CHECKOUTS or size > MAX_CHECKOUT_BYTES) and slot.last_used < self.began:
                with suppress(OSError):
                    slot.discard()


def stamp(path: Path) -> Stamp | None:
    try:
        status = path.lstat()
    except OSError:
        return None
    return status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino
