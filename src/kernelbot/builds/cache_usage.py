"""All that kernelbot keeps between runs, and nothing else that lies in the same folders."""

from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from kernelbot.builds import log_folder
from kernelbot.builds.cache import Cache, entries
from kernelbot.builds.compiler_cache.store import MAX_OBJECT_BYTES, projects
from kernelbot.builds.incremental.checkouts import MAX_CHECKOUT_BYTES, Slot, Slots
from kernelbot.git.folders import disk_use, remove

CacheKind = Literal["baselines", "heads", "commits", "code", "trees", "objects", "checkouts", "logs"]


class CacheEntry(NamedTuple):
    path: Path
    size: int
    used: float  # When.
    about: str = ""


class CacheUsage(NamedTuple):
    kind: CacheKind
    about: str
    entries: list[CacheEntry]
    bound: int | None = None  # In bytes.

    @property
    def size(self) -> int:
        return sum(entry.size for entry in self.entries)


def cache_usage(folder: Path) -> Iterator[CacheUsage]:
    """Of the cache in `folder`, and of the logs."""
    cache = Cache(folder)
    shelves = (cache.baselines, cache.heads, cache.commits)
    yield CacheUsage("baselines", "measured bases", _files(cache.baselines.folder), cache.baselines.capacity)
    yield CacheUsage("heads", "changes that may become a base", _files(cache.heads.folder), cache.heads.capacity)
    yield CacheUsage("commits", "what `bisect` measured", _files(cache.commits.folder), cache.commits.capacity)
    code = _files(*(shelf.code_folder for shelf in shelves))
    yield CacheUsage("code", "the code objects of all those", code, sum(shelf.code_capacity for shelf in shelves))
    trees = _files(*(shelf.tree_folder for shelf in shelves))
    yield CacheUsage("trees", "their built trees, for `run`", trees, sum(shelf.tree_capacity for shelf in shelves))
    objects = [CacheEntry(each, disk_use(each), each.stat().st_mtime) for each in projects(cache.objects)]
    yield CacheUsage("objects", "of ccache and sccache, by repository", objects, MAX_OBJECT_BYTES)
    checkouts = list(map(_checkout, Slots(cache.checkouts).all()))
    yield CacheUsage("checkouts", "kept by `--incremental`", checkouts, MAX_CHECKOUT_BYTES)
    runs = [CacheEntry(run, disk_use(run), run.stat().st_mtime) for run in log_folder.runs()]
    yield CacheUsage("logs", "of builds, by run", runs)


def clear(usage: CacheUsage) -> CacheUsage:
    """Gives what was removed: all but the checkouts in which a build is running. Raises OSError."""
    return usage._replace(entries=[entry for entry in usage.entries if _removed(usage.kind, entry.path)])


def _removed(kind: CacheKind, path: Path) -> bool:
    if kind == "checkouts":
        return Slot(path).discard()
    if kind in ("objects", "logs"):
        remove(path)
    else:
        path.unlink(missing_ok=True)
    return not path.exists()


def _files(*folders: Path) -> list[CacheEntry]:
    return [CacheEntry(path, status.st_size, status.st_mtime) for each in folders for path, status in entries(each)]


def _checkout(slot: Slot) -> CacheEntry:
    known = slot.state()
    about = f"{known.repository}, {known.manner}" if known else "nothing that can be used again"
    return CacheEntry(slot.link, disk_use(slot.folder) if slot.folder else 0, slot.last_used, about)
