"""How many kernels each image holds along a line, and where that crossed the cliff."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import msgspec

from kernelbot.compare.matching.binaries import pair_by_path
from kernelbot.model.snapshot import Image, Snapshot, needs_the_flag

CLIFF = 512


class ImageSize(NamedTuple):
    """Stored with each point, as an array."""

    binary: str
    target: str
    kernels: int
    openmp: int  # Those of them that count towards the cliff.


class Change(NamedTuple):
    place: int  # In the line.
    before: int
    after: int


class Count(NamedTuple):
    """One image. If it has OpenMP kernels, they alone are counted."""

    size: ImageSize  # At the latest commit that gave it a kernel.
    values: dict[int, int]  # By place in the line, in order: at the first, and wherever the count changed.

    @property
    def now(self) -> int:
        return next(reversed(self.values.values()))

    @property
    def changes(self) -> list[Change]:
        return [Change(place, before, after) for (_, before), (place, after) in pairwise(self.values.items())]

    @property
    def crossings(self) -> list[Change]:
        """An image that appears has crossed nothing: it may only have been renamed, or got its offload back."""
        return [change for change in self.changes if self.size.openmp and 0 < change.before < CLIFF <= change.after]


def encoded(snapshot: Snapshot) -> str:
    every = Counter(kernel.image for kernel in snapshot.kernels)
    openmp = Counter(kernel.image for kernel in snapshot.kernels if needs_the_flag(kernel))
    return msgspec.json.encode([ImageSize(*image, every[image], openmp[image]) for image in sorted(every)]).decode()


def along(stored: Sequence[str]) -> list[Count]:
    """From what `encoded` gave for each point of a line, oldest first. Also those with no kernel left."""
    counts: dict[Image, Count] = {}  # By what each was called at the place that is being read.
    later = None
    for place in _places_of_change(stored):
        sizes = {Image(size.binary, size.target): size for size in msgspec.json.decode(stored[place], type=_SIZES)}
        paths = _partners(frozenset(image.binary for image in counts), frozenset(image.binary for image in sizes))
        counts = {Image(paths.get(image.binary, image.binary), image.target): each for image, each in counts.items()}
        for image in sizes.keys() - counts.keys():
            counts[image] = Count(sizes[image], {later: 0} if later else {})
        for image, count in counts.items():
            size = sizes.get(image)
            count.values[place] = 0 if size is None else size.openmp if count.size.openmp else size.kernels
        later = place
    return [Count(count.size, _without_repeats(count.values)) for count in counts.values()]


_SIZES = list[ImageSize]


def _places_of_change(stored: Sequence[str]) -> Iterator[int]:
    """The latest first."""
    return (place for place in reversed(range(len(stored))) if not place or stored[place - 1] != stored[place])


@lru_cache(maxsize=1)  # Binaries are seldom renamed.
def _partners(later: frozenset[str], earlier: frozenset[str]) -> dict[str, str]:
    return pair_by_path(later, earlier)


def _without_repeats(values: dict[int, int]) -> dict[int, int]:
    changes, last = {}, None
    for place, value in sorted(values.items()):
        if value != last:
            changes[place] = last = value
    return changes
