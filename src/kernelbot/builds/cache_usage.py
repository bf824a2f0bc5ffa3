"""All that kernelbot keeps between runs."""

from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from kernelbot.builds import cache as caching
from kernelbot.builds import log_folder
from kernelbot.builds.cache import Cache
from kernelbot.builds.incremental.checkouts import MAX_CHECKOUT_BYTES, Slot, Slots, load
from kernelbot.git.folders import disk_use, remove

Kind = Literal["baselines", "heads", "commits", "code", "checkouts", "logs"]


class Item(NamedTuple):
    path: Path
    size: int
    used: float  # When.
    about: str = ""


class Holding(NamedTuple):
    kind: Kind
    about: str
    items: list[Item]
    bound: int | None = None  # In bytes.

    @property
    def size(self) -> int:
        return sum(item.size for item in self.items)


def holdings(folder: Path) -> Iterator[Holding]:
    """Those of the cache in `folder`, and the logs."""
    cache = Cache(folder)
    shelves = (cache.baselines, cache.heads, cache.commits)
    yield Holding("baselines", "measured bases", _files(cache.baselines.folder), cache.baselines.capacity)
    yield Holding("heads", "changes that may become a base", _files(cache.heads.folder), cache.heads.capacity)
    yield Holding("commits", "what `bisect` measured", _files(cache.commits.folder), cache.commits.capacity)
    code = [item for shelf in shelves for item in _files(shelf.code_folder)]
    yield Holding("code", "the code objects of all those", code, sum(shelf.code_capacity for shelf in shelves))
    checkouts = list(map(_checkout, Slots(cache.checkouts).all()))
    yield Holding("checkouts", "kept by `--incremental`", checkouts, MAX_CHECKOUT_BYTES)
    runs = log_folder.default_folder().glob("[0-9]*")
    yield Holding("logs", "of builds, by run", [Item(run, disk_use(run), run.stat().st_mtime) for run in runs])


def clear(holding: Holding) -> Holding:
    """Gives what was removed: all but the checkouts in which a build is running. Raises OSError."""
    return holding._replace(items=[item for item in holding.items if _removed(holding.kind, item.path)])


def _removed(kind: Kind, path: Path) -> bool:
    if kind == "checkouts":
        return Slot(path).discard()
    if kind == "logs":
        remove(path)
    else:
        path.unlink(missing_ok=True)
    return not path.exists()


def _files(folder: Path) -> list[Item]:
    return [Item(path, status.st_size, status.st_mtime) for path, status in caching.entries(folder)]


def _checkout(slot: Slot) -> Item:
    known = load(slot.link)
    about = f"{known.repository}, {known.manner}" if known else "nothing that can be used again"
    return Item(slot.link, disk_use(slot.folder) if slot.folder else 0, slot.last_used, about)
