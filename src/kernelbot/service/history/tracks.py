"""Follows kernels from one snapshot to the next. A kernel's track is the number that it keeps on the way."""

import secrets
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import xxhash
from msgspec import Struct

from kernelbot.compare.matching.binaries import stable_path
from kernelbot.compare.matching.match import match
from kernelbot.model import symbols
from kernelbot.model.metrics import counters
from kernelbot.model.snapshot import Kernel, Snapshot

LONGEST_ABSENCE = 10
"""In commits. A kernel that is back by then with the same code, as after a revert, resumes its track."""


class Absent(Struct, frozen=True, array_like=True):
    track: int
    likeness: int
    commits: int


class Tracks(Struct, frozen=True):
    """Stored with each point."""

    numbers: list[int]  # In the order of the snapshot's kernels.
    absent: list[Absent]


class Tracked(NamedTuple):
    snapshot: Snapshot
    tracks: Tracks

    def kernels(self) -> dict[int, Kernel]:
        return dict(zip(self.tracks.numbers, self.snapshot.kernels, strict=True))


NOTHING = Tracked(Snapshot(kernels=[]), Tracks([], []))


def follow(before: Tracked, snapshot: Snapshot, wishes: Sequence[int | None]) -> Tracked:
    """A kernel with no past gets the number that it wishes for, if that is free, so that links to it stay good."""
    numbers = inherited(before, snapshot)
    waiting = defaultdict(list)
    for absent in reversed(before.tracks.absent):
        waiting[absent.likeness].append(absent.track)
    taken = {*before.tracks.numbers, *(absent.track for absent in before.tracks.absent)}

    def first_number(kernel: Kernel, wish: int | None) -> int:
        if returning := waiting[_likeness(kernel)]:
            return returning.pop()
        return wish if wish and wish not in taken else 1 + secrets.randbits(62)

    found = [
        number or first_number(kernel, wish)
        for number, kernel, wish in zip(numbers, snapshot.kernels, wishes, strict=True)
    ]
    return Tracked(snapshot, Tracks(found, list(_absent(before, set(found)))))


def inherited(source: Tracked, snapshot: Snapshot) -> list[int | None]:
    """For each kernel of `snapshot`, the track of its partner in `source`."""
    # Duplicates are equal, so kernels are told apart as objects.
    tracks = {id(kernel): track for track, kernel in source.kernels().items()}
    partners = {id(pair.head): tracks[id(pair.base)] for pair in match(source.snapshot, snapshot) if pair.base}
    return [partners.get(id(kernel)) for kernel in snapshot.kernels]


def steps(before: Tracked, after: Tracked) -> dict[int, Kernel | None]:
    """The kernels that appeared, moved or were renamed, by track, and None for those that went."""
    old, new = before.kernels(), after.kernels()
    moved = {track: kernel for track, kernel in new.items() if track not in old or _moved(old[track], kernel)}
    return dict.fromkeys(old.keys() - new.keys()) | moved


def _moved(old: Kernel, new: Kernel) -> bool:
    if counters(old) != counters(new):
        return True
    return old.symbol != new.symbol and symbols.stable_name(old.symbol) != symbols.stable_name(new.symbol)


def _absent(before: Tracked, present: set[int]) -> Iterator[Absent]:
    for track, kernel in before.kernels().items():
        if track not in present:
            yield Absent(track, _likeness(kernel), 1)
    for absent in before.tracks.absent:
        if absent.track not in present and absent.commits < LONGEST_ABSENCE:
            yield Absent(absent.track, absent.likeness, absent.commits + 1)


def _likeness(kernel: Kernel) -> int:
    parts = stable_path(kernel.binary), kernel.target, symbols.stable_name(kernel.symbol), kernel.fingerprint or ""
    return xxhash.xxh3_64_intdigest("\0".join(parts).encode())
