"""How many kernels each image holds, and when that changed."""

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import msgspec

from kernelbot.compare.matching.binaries import pair_by_path
from kernelbot.model.offload import needs_the_flag
from kernelbot.model.snapshot import Image, Snapshot


class Size(NamedTuple):
    """Stored with each point, as an array."""

    binary: str
    target: str
    kernels: int
    openmp: int  # Those of them that count towards the cliff.


class Count(NamedTuple):
    """One image of the latest commit. If it has OpenMP kernels, they alone are counted."""

    size: Size
    values: dict[int, int]  # By place in the line, in order: at the first, and wherever the count changed.

    @property
    def now(self) -> int:
        return self.size.openmp or self.size.kernels


def encoded(snapshot: Snapshot) -> str:
    every = Counter(kernel.image for kernel in snapshot.kernels)
    openmp = Counter(kernel.image for kernel in snapshot.kernels if needs_the_flag(kernel))
    return msgspec.json.encode([Size(*image, every[image], openmp[image]) for image in sorted(every)]).decode()


def along(stored: Sequence[str]) -> list[Count]:
    """From what `encoded` gave for each point of a line, oldest first. The image nearest the cliff comes first."""
    latest = sorted(_decoded(stored[-1]).values(), key=lambda size: (-size.openmp, -size.kernels))
    counts = [Count(size, {}) for size in latest]
    paths = {size.binary: size.binary for size in latest}  # What each was called at the place that is being read.
    for place in reversed(range(len(stored))):
        if place and stored[place - 1] == stored[place]:
            continue
        sizes = _decoded(stored[place])
        earlier = _partners(frozenset(paths.values()), frozenset(image.binary for image in sizes))
        paths = {binary: earlier.get(path, path) for binary, path in paths.items()}
        for count in counts:
            size = sizes.get(Image(paths[count.size.binary], count.size.target))
            count.values[place] = 0 if size is None else size.openmp if count.size.openmp else size.kernels
    return [Count(count.size, _changes(count.values)) for count in counts]


def _decoded(stored: str) -> dict[Image, Size]:
    return {Image(size.binary, size.target): size for size in msgspec.json.decode(stored, type=list[Size])}


@lru_cache(maxsize=1)  # Binaries are seldom renamed.
def _partners(later: frozenset[str], earlier: frozenset[str]) -> dict[str, str]:
    return pair_by_path(later, earlier)


def _changes(values: dict[int, int]) -> dict[int, int]:
    changes, last = {}, None
    for place, value in sorted(values.items()):
        if value != last:
            changes[place] = last = value
    return changes
