"""Where kept checkouts lie, who may use one, and how many there may be.

A slot is a link in the cache, which leads to the checkout's folder: beside it, or under `work-dir`.
"""

import fcntl
import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from kernelbot.build.incremental import state
from kernelbot.build.probe import Toolchain
from kernelbot.git.folders import remove

MOST_CHECKOUTS = 8
MAX_CHECKOUT_BYTES = 20 << 30

_FOLDER_PREFIX = "kernelbot-kept-"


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
        states = filter(None, (state.load(slot.link) for slot in self.all()))
        return next((known.toolchain for known in states if known.toolchain and known.option == option), None)

    def trim(self) -> None:
        """Those used longest ago go. This run's own stay, however large, or it would have kept nothing."""
        size = 0
        for count, slot in enumerate(self.all(), 1):
            known = state.load(slot.link)
            size += known.size if known else 0
            if (count > MOST_CHECKOUTS or size > MAX_CHECKOUT_BYTES) and slot.last_used < self.began:
                with suppress(OSError):
                    slot.discard()
