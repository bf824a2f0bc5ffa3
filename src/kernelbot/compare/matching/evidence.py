"""What speaks for two kernels being the same one."""

from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import cache

from kernelbot.model import symbols
from kernelbot.model.definitions import Definition, SourceGraph
from kernelbot.model.edits import Edits, follow
from kernelbot.model.metrics import counters
from kernelbot.model.regions import Region
from kernelbot.model.snapshot import Kernel, Snapshot


@dataclass(slots=True, eq=False)
class Candidate:
    """A kernel that is looking for its partner on the other side."""

    kernel: Kernel
    symbol: symbols.Symbol
    region: Region | None
    file: str | None  # As head calls it.
    definition: Definition | None
    partner: "Candidate | None" = field(default=None, repr=False)
    origin: "Candidate | None" = field(default=None, repr=False)  # For an added one, what it was split from.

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
