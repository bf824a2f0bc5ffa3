"""Keeps what a build gave, so that the same tree is not built twice."""

import hashlib
import os
import re
import secrets
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec
import zstandard

from kernelbot import __version__
from kernelbot.build.measurement import Measurement, Treatment
from kernelbot.build.probe import Toolchain
from kernelbot.build.recipe import Recipe

MAX_BASELINE_BYTES = 1 << 30
MAX_HEAD_BYTES = 1 << 29

_ENTRY_FORMAT = 1
_MAX_INFLATED_BYTES = 1 << 30
_KEY = re.compile(r"[0-9a-f]{40,64}-[0-9a-f]{32}")


def default_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "kernelbot"


def key(recipe: Recipe, toolchain: Toolchain, treatment: Treatment) -> str:
    """The tree, then a checksum of all else that decides what a build gives."""
    settings = recipe.settings
    inputs = (
        (_ENTRY_FORMAT, __version__),
        (settings.prepare, settings.setup, settings.build, settings.launcher),
        (settings.binaries, recipe.own_binaries),
        (toolchain.compiler, toolchain.identity, toolchain.variables),
        (treatment, settings.stabilize_option),
    )
    return f"{recipe.tree}-{hashlib.sha256(repr(inputs).encode()).hexdigest()[:32]}"


@dataclass(frozen=True)
class Shelf:
    """A folder of outcomes by key. When it outgrows `capacity`, those used longest ago go."""

    folder: Path
    capacity: int = MAX_HEAD_BYTES

    def get(self, key: str) -> Measurement | None:
        """None also for a damaged entry."""
        try:
            packed = (self.folder / key).read_bytes()
            if not 0 <= zstandard.frame_content_size(packed) <= _MAX_INFLATED_BYTES:
                return None
            outcome = msgspec.msgpack.decode(zstandard.decompress(packed), type=Measurement)
        except (OSError, zstandard.ZstdError, msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            return None
        with suppress(OSError):  # It may be mounted read-only.
            os.utime(self.folder / key)
        return outcome

    def put(self, key: str, outcome: Measurement) -> None:
        """Raises OSError. A reader sees the old entry or the new one, never a part."""
        self.folder.mkdir(parents=True, exist_ok=True)
        partial = self.folder / f"{key}.{secrets.token_hex(8)}"
        try:
            partial.write_bytes(zstandard.ZstdCompressor(write_checksum=True).compress(msgspec.msgpack.encode(outcome)))
            partial.replace(self.folder / key)
        finally:
            partial.unlink(missing_ok=True)
        self._trim()

    def _trim(self) -> None:
        entries = []
        for path in self.folder.iterdir():
            with suppress(FileNotFoundError):  # Another job may be trimming too.
                if _KEY.match(path.name):
                    entries.append((path, path.stat()))
        used = 0
        for path, status in sorted(entries, key=lambda entry: entry[1].st_mtime_ns, reverse=True):
            used += status.st_size
            if used > self.capacity:
                path.unlink(missing_ok=True)


class Cache:
    """Comparisons read only `baselines`. A head waits in `heads` until its tree reaches the default branch."""

    def __init__(self, folder: Path) -> None:
        self.baselines = Shelf(folder / "baselines", MAX_BASELINE_BYTES)
        self.heads = Shelf(folder / "heads", MAX_HEAD_BYTES)

    def file_head(self, handover: Path, tree: str) -> bool:
        """Takes in what a run left for `tree`. The build could write there, so the caller names the tree."""
        left = Handover(handover.resolve()).heads
        with suppress(OSError):
            for path in left.folder.glob(f"{tree}-*"):
                is_entry = _KEY.fullmatch(path.name) and path.resolve() == path and path.is_file()
                outcome = left.get(path.name) if is_entry and path.stat().st_size <= MAX_HEAD_BYTES else None
                if outcome and not (outcome.failure or outcome.refused):
                    self.heads.put(path.name, outcome)
                    return True
        return False

    def promote(self, key: str) -> bool:
        """Raises OSError."""
        if outcome := self.heads.get(key):
            self.baselines.put(key, outcome)
            (self.heads.folder / key).unlink(missing_ok=True)
        return outcome is not None


class Handover:
    """What the steps of one run leave for each other: `baseline` its base, built or failed, and `compare` its head."""

    def __init__(self, folder: Path) -> None:
        self.bases = Shelf(folder / "bases")
        self.heads = Shelf(folder / "heads")
