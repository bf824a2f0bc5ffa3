"""Pairs two sequences of kernels, by equal keys or by order."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from itertools import groupby
from typing import TypeVar

from kernelbot.compare.matching.evidence import Candidate, Evidence, Key, join

T = TypeVar("T")

_MOST_CELLS = 40_000  # Of an alignment table. Longer sequences are searched only near their diagonal.
_NARROWEST_BAND = 8
_MOST_RIVALS = 16


def unmatched(candidates: Iterable[Candidate]) -> list[Candidate]:
    return [candidate for candidate in candidates if candidate.partner is None]


def group(base: Iterable[T], head: Iterable[T], key: Callable[[T], Hashable | None]) -> list[tuple[list[T], list[T]]]:
    """The items of both sides for each key, in order of first appearance."""
    groups: dict[Hashable, tuple[list[T], list[T]]] = defaultdict(lambda: ([], []))
    for side, items in enumerate((base, head)):
        for item in items:
            groups[key(item)][side].append(item)
    groups.pop(None, None)
    return list(groups.values())


def join_equal(base: Iterable[Candidate], head: Iterable[Candidate], key: Key, *, evenly: bool) -> None:
    """Join unmatched kernels with equal keys, in order. With `evenly`, only where both sides have as many."""
    for old, new in group(unmatched(base), unmatched(head), key):
        if len(old) == len(new) or not evenly:
            for pair in zip(old, new, strict=False):
                join(*pair)


def join_nearest(base: Candidate, head: Sequence[Candidate], evidence: Evidence) -> None:
    """Of the kernels that one was split into, the one most like it takes its place."""
    join(base, max(head, key=lambda candidate: evidence.affinity(base, candidate)))


def around(items: Sequence[T], rank: int, among: int) -> Sequence[T]:
    """Of many equal offers, those near one's own place in the order. To weigh them all would take quadratic time."""
    centre = rank * len(items) // max(among, 1)
    start = max(min(centre - _MOST_RIVALS // 2, len(items) - _MOST_RIVALS), 0)
    return items[start : start + _MOST_RIVALS]


def facing_runs(
    base: Sequence[Candidate], head: Sequence[Candidate]
) -> Iterator[tuple[list[Candidate], list[Candidate]]]:
    """Runs of unmatched kernels that stand beside the same matched kernel, or at the same end, on both sides.

    Going by neighbours instead of positions lets reordered regions carry an edited one along.
    """
    for sides in (slice(0, 2), slice(0, 1), slice(1, 2)):  # Both neighbours, the one before, the one after.
        runs = {neighbours[sides]: run for neighbours, run in _runs(head, lambda candidate: candidate)}
        for neighbours, run in _runs(base, lambda candidate: candidate.partner):
            if facing := runs.get(neighbours[sides]):
                yield run, facing


def mirrored_runs(
    base: Sequence[Candidate], head: Sequence[Candidate]
) -> Iterator[tuple[list[Candidate], list[Candidate]]]:
    """Runs of unmatched kernels whose two neighbours changed places."""
    runs = dict(_runs(head, lambda candidate: candidate))
    for (before, after), run in _runs(base, lambda candidate: candidate.partner):
        if mirrored := runs.get((after, before)):
            yield run, mirrored


def _runs(
    candidates: Sequence[Candidate], name: Callable[[Candidate], object]
) -> list[tuple[tuple[object, object], list[Candidate]]]:
    blocks = [list(block) for _, block in groupby(candidates, key=lambda candidate: candidate.partner is None)]
    before = [None, *(name(block[-1]) for block in blocks)]
    after = [*(name(block[0]) for block in blocks[1:]), None]
    return [((before[at], after[at]), block) for at, block in enumerate(blocks) if block[0].partner is None]


def align(base: Sequence[T], head: Sequence[T], affinity: Callable[[T, T], float]) -> list[tuple[T, T]]:
    """The pairs with the highest total affinity that keep both sequences in order."""
    if not base or not head:
        return []
    band = max(_MOST_CELLS // len(base), _NARROWEST_BAND, len(head) // len(base) + 1)
    # best[j] is the score and chain of pairs for the base so far against head[:j + 1].
    best: list[tuple[float, _Chain]] = []
    for i, old in enumerate(base):
        centre = i * len(head) // len(base)
        start, stop = max(centre - band, 0), min(centre + band + 1, len(head))
        best += [best[-1] if best else (0, None)] * (stop - len(best))
        diagonal = left = best[start - 1] if start else (0, None)
        for j in range(start, stop):
            above, score = best[j], diagonal[0] + affinity(old, head[j])
            if above[0] >= left[0]:
                left = above
            if score > left[0]:
                left = score, (i, j, diagonal[1])
            best[j], diagonal = left, above
    pairs, chain = [], best[-1][1]
    while chain:
        i, j, chain = chain
        pairs.append((base[i], head[j]))
    return pairs[::-1]


_Chain = tuple[int, int, "_Chain"] | None
