"""What speaks for two kernels being the same one, and pairing by that or by order."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import cache
from itertools import groupby
from typing import TypeVar

from msgspec import Struct

from kernelbot.model import symbols
from kernelbot.model.edits import Edits, follow
from kernelbot.model.metrics import counters
from kernelbot.model.snapshot import Kernel, Snapshot
from kernelbot.model.source import Definition, Region, SourceGraph

T = TypeVar("T")

_MOST_CELLS = 40_000  # Of an alignment table. Longer sequences are searched only near their diagonal.
_NARROWEST_BAND = 8
_MOST_RIVALS = 16


class Candidate(Struct, eq=False):
    """A kernel that is looking for its partner on the other side."""

    kernel: Kernel
    symbol: symbols.Symbol
    region: Region | None
    file: str | None  # As head calls it.
    definition: Definition | None
    partner: "Candidate | None" = None
    origin: "Candidate | None" = None  # For an added one, what it was split from.

    @property
    def values(self) -> frozenset[str]:
        """Those of the template's loops in this copy, such as `D=2`."""
        return frozenset(self.definition.value.split(", ") if self.definition and self.definition.value else ())


Key = Callable[[Candidate], Hashable | None]
"""Kernels with an equal key are taken to be the same. None says nothing."""


def join(base: Candidate, head: Candidate) -> None:
    base.partner, head.partner = head, base


def machine_code(candidate: Candidate) -> Hashable | None:
    return candidate.kernel.fingerprint


def call_tree(candidate: Candidate) -> Hashable | None:
    """Unlike its own bytes, this stays when other kernels move, and changes with its callees."""
    return candidate.kernel.tree_fingerprint


def outline(candidate: Candidate) -> Hashable:
    """A kernel that calls a function or uses a global changes bytes when others move, but keeps size and counters.

    GCC's kernels are shells, which all have the same, and its fingerprints do not change when others move.
    """
    kernel = candidate.kernel
    return counters(kernel), kernel.fingerprint if candidate.symbol.variant == symbols.GCC_VARIANT else kernel.code_size


class Evidence:
    """Weighs what the two snapshots and git say."""

    def __init__(self, base: Snapshot, head: Snapshot, edits: Edits | None) -> None:
        self._edits = edits
        self._graphs = base.graph, head.graph
        self.base_regions = {(region.file, region.line): region for region in base.regions}
        self.head_regions = {(region.file, region.line): region for region in head.regions}
        self._uses = Counter(statement for region in base.regions for statement in set(region.statements))
        self.parse = cache(symbols.parse)
        self.rarest = cache(self._rarest)
        self.landings = cache(self._landings)

    def base_candidate(self, kernel: Kernel) -> Candidate:
        edit = self._edits.get(kernel.file) if self._edits and kernel.file else None
        file = (edit and edit.head_path) or kernel.file
        return Candidate(
            kernel, self.parse(kernel.symbol), self.base_region(kernel), file, _own(self._graphs[0], kernel)
        )

    def head_candidate(self, kernel: Kernel) -> Candidate:
        definition = _own(self._graphs[1], kernel)
        return Candidate(kernel, self.parse(kernel.symbol), self.head_region(kernel), kernel.file, definition)

    def base_region(self, kernel: Kernel) -> Region | None:
        return self.base_regions.get((kernel.file or "", kernel.line or 0))

    def head_region(self, kernel: Kernel) -> Region | None:
        return self.head_regions.get((kernel.file or "", kernel.line or 0))

    def affinity(self, base: Candidate, head: Candidate) -> float:
        """Above zero for any two kernels, so that one rewritten in place still finds its partner."""
        old, new = base.kernel, head.kernel
        closeness = _ratio(old.vgpr, new.vgpr) + _ratio(old.sgpr, new.sgpr) + _ratio(old.code_size, new.code_size)
        score = 1 + closeness / 3
        if old.code_size == new.code_size:
            score += 16 * (old.fingerprint is not None and old.fingerprint == new.fingerprint)
            score += 4 * (counters(old) == counters(new))
        if base.region and head.region:
            score += 8 * self.kept(base.region, head.region) + 4 * likeness(base.region, head.region)
            score += 2 * self.overlap(base.region, head.region)
            score += 2 * bool(base.values and base.values <= head.values)
        return score

    def kept(self, base: Region, head: Region) -> float:
        """How much head keeps of what set the base apart. Directives and loop headers recur everywhere."""
        rarest = self.rarest(base)
        return len(rarest.intersection(head.statements)) / len(rarest) if rarest else 0

    def overlap(self, base: Region, head: Region) -> float:
        """The part of the base's lines that git maps into head's."""
        inside = sum(file == head.file and head.line <= line <= head.last_line for file, line in self.landings(base))
        return inside / max(base.last_line - base.line + 1, 1)

    def first_edited_line(self, base: Region, head: Region) -> int | None:
        edit = self._edits.get(base.file) if self._edits else None
        hunks = edit.hunks if edit and edit.head_path == head.file else ()
        spans = (range(hunk.head_start, hunk.head_start + hunk.head_count) for hunk in hunks)
        firsts = (max(span.start, head.line) for span in spans if span and span.stop > head.line)
        return next((line for line in firsts if line <= head.last_line), None)

    def _rarest(self, region: Region) -> frozenset[int]:
        fewest = min((self._uses[statement] for statement in region.statements), default=0)
        return frozenset(statement for statement in region.statements if self._uses[statement] == fewest)

    def _landings(self, region: Region) -> list[tuple[str, int]]:
        if self._edits is None:
            return []
        places = (follow(self._edits, region.file, line) for line in range(region.line, region.last_line + 1))
        return [place for place in places if place]


def _own(graph: SourceGraph | None, kernel: Kernel) -> Definition | None:
    return graph.of(kernel.binary, kernel.symbol) if graph else None


def likeness(base: Region, head: Region) -> float:
    old, new = set(base.statements), set(head.statements)
    return len(old & new) / max(len(old | new), 1)


def _ratio(old: int | None, new: int | None) -> float:
    """From 0 to 1: how alike two figures are."""
    return (old / new if old < new else new / old) if old and new else 0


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
