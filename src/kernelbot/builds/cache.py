"""Keeps what a build gave, so that the same tree is not built twice."""

import hashlib
import os
import re
import secrets
import shutil
import stat
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import msgspec
import zstandard
from msgspec.structs import replace

from kernelbot import __version__
from kernelbot.builds import record, trees
from kernelbot.builds.probe import Toolchain
from kernelbot.builds.recipe import Measurement, Recipe
from kernelbot.builds.shell.environment import differing

MAX_BASELINE_BYTES = 1 << 30
MAX_HEAD_BYTES = 1 << 29
MAX_CODE_BYTES = 2 << 30
MAX_TREE_BYTES = 10 << 30

_ENTRY_FORMAT = 4
_MAX_INFLATED_BYTES = 1 << 30
_ENTRY_NAME = re.compile(r"[0-9a-f]{40,64}-[0-9a-f]{32}(\.[0-9a-f]{16})?")  # With that ending, it is being written.


def default_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "kernelbot"


def key(recipe: Recipe, toolchain: Toolchain) -> str:
    return f"{recipe.tree}-{build_key(recipe, toolchain)}"


def commit_key(recipe: Recipe, toolchain: Toolchain, scope: str) -> str:
    """For a commit that `bisect` tried. An entry serves only the searches that have its `scope`."""
    return f"{recipe.tree}-{hashlib.sha256(f'{build_key(recipe, toolchain)} {scope}'.encode()).hexdigest()[:32]}"


def build_key(recipe: Recipe, toolchain: Toolchain) -> str:
    """A checksum of all that decides what a build gives, besides the tree."""
    settings = recipe.settings
    inputs = (
        (_ENTRY_FORMAT, __version__),
        (settings.prepare, settings.setup, settings.build, settings.launcher),
        (settings.binaries, recipe.own_binaries),
        (toolchain.compiler, toolchain.identity, toolchain.variables),
        (recipe.treatment, settings.stabilize_option, recipe.line_tables),
    )
    return hashlib.sha256(repr(inputs).encode()).hexdigest()[:32]


@dataclass(frozen=True)
class Shelf:
    """A folder of measurements by name. When it outgrows `capacity`, those used longest ago go.

    Their code objects and built trees lie in folders beside it, each with a bound of its own, so that they never evict
    a measurement.
    """

    folder: Path
    capacity: int = MAX_HEAD_BYTES
    code_capacity: int = MAX_CODE_BYTES
    tree_capacity: int = MAX_TREE_BYTES

    @property
    def code_folder(self) -> Path:
        return self.folder.with_name(f"{self.folder.name}-code")

    @property
    def tree_folder(self) -> Path:
        return self.folder.with_name(f"{self.folder.name}-trees")

    def get(self, name: str) -> Measurement | None:
        """None also for a damaged entry. One whose code objects or tree are gone or altered comes without them."""
        if not (measurement := self._read(name)):
            return None
        for folder in self._folders:
            with suppress(OSError):  # It may be mounted read-only.
                os.utime(folder / name)
        code, tree = self.code_folder / name, self.tree_folder / name
        return replace(
            measurement,
            code_objects=str(code) if record.digest(code) == measurement.code_digest else None,
            tree=str(tree) if trees.is_intact(replace(measurement, tree=str(tree))) else None,
        )

    def put(self, name: str, measurement: Measurement) -> None:
        """Raises OSError."""
        _store_beside(measurement.code_objects, self.code_folder / name, self.code_capacity)
        _store_beside(measurement.tree, self.tree_folder / name, self.tree_capacity)
        code_digest = record.digest(Path(measurement.code_objects)) if measurement.code_objects else None
        encoded = msgspec.msgpack.encode(replace(measurement, code_digest=code_digest or None))
        packed = zstandard.ZstdCompressor(write_checksum=True).compress(encoded)
        _store(self.folder / name, lambda path: path.write_bytes(packed), self.capacity)

    def other_variables(self, tree: str, toolchain: Toolchain) -> list[str]:
        """Why `tree` has no entry for `toolchain`: the variables in which its nearest one differs, if it has any."""
        others = filter(None, (self._read(path.name) for path, _ in entries(self.folder) if path.name.startswith(tree)))
        differences = (differing(other.variables, toolchain.variables) for other in others if other.variables)
        return min(differences, key=len, default=[])

    def drop(self, name: str) -> None:
        for folder in self._folders:
            with suppress(OSError):
                (folder / name).unlink(missing_ok=True)

    @property
    def _folders(self) -> tuple[Path, ...]:
        return self.folder, self.code_folder, self.tree_folder

    def _read(self, name: str) -> Measurement | None:
        try:
            packed = (self.folder / name).read_bytes()
            if not 0 <= zstandard.frame_content_size(packed) <= _MAX_INFLATED_BYTES:
                return None
            return msgspec.msgpack.decode(zstandard.decompress(packed), type=Measurement)
        except (OSError, zstandard.ZstdError, msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            return None


def entries(folder: Path) -> list[tuple[Path, os.stat_result]]:
    """The files of a shelf's folder that kernelbot wrote."""
    found = []
    for path in folder.iterdir() if folder.is_dir() else ():
        with suppress(FileNotFoundError):  # Another job may be trimming.
            if _ENTRY_NAME.fullmatch(path.name) and stat.S_ISREG((status := path.lstat()).st_mode):
                found.append((path, status))
    return found


class Cache:
    """Comparisons read only `baselines`. A head waits in `heads` until its tree reaches the default branch."""

    def __init__(self, folder: Path) -> None:
        self.baselines = Shelf(folder / "baselines", MAX_BASELINE_BYTES)
        self.heads = Shelf(folder / "heads", MAX_HEAD_BYTES, MAX_CODE_BYTES // 2, MAX_TREE_BYTES // 2)
        self.commits = Shelf(folder / "commits", MAX_HEAD_BYTES, MAX_CODE_BYTES // 2, MAX_TREE_BYTES // 2)
        self.checkouts = folder / "checkouts"
        self.objects = folder / "objects"

    def promote(self, key: str) -> bool:
        """Raises OSError."""
        if self.baselines.get(key) or not (head := self.heads.get(key)):
            return False
        self.baselines.put(key, replace(head, complete=False, refreshed_for=()))
        self.heads.drop(key)
        return True


def _store_beside(archive: str | None, path: Path, capacity: int) -> None:
    """An entry is of use without it. One that is over the bound alone would only evict all the others."""
    if archive != str(path):
        path.unlink(missing_ok=True)  # It belongs to the entry that this one replaces.
        with suppress(OSError):
            if archive and Path(archive).stat().st_size <= capacity:
                _store(path, partial(shutil.copyfile, archive), capacity)


def _store(path: Path, write: Callable[[Path], object], capacity: int) -> None:
    """A reader sees the old file or the new one, never a part."""
    path.parent.mkdir(parents=True, exist_ok=True)
    unfinished = path.with_name(f"{path.name}.{secrets.token_hex(8)}")
    try:
        write(unfinished)
        unfinished.replace(path)
    finally:
        unfinished.unlink(missing_ok=True)
    _trim(path.parent, capacity)


def _trim(folder: Path, capacity: int) -> None:
    used = 0
    for path, status in sorted(entries(folder), key=lambda entry: entry[1].st_mtime_ns, reverse=True):
        used += status.st_size
        if used > capacity:
            path.unlink(missing_ok=True)
