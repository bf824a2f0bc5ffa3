"""Pairs the kernels that share a stable name: the regions of a procedure, lambdas, duplicates."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence

from kernelbot.compare.matching.evidence import (
    Candidate,
    Evidence,
    Key,
    align,
    around,
    call_tree,
    facing_runs,
    group,
    join,
    join_equal,
    join_nearest,
    likeness,
    machine_code,
    mirrored_runs,
    outline,
    unmatched,
)
from kernelbot.model.source import Region

Family = list[Candidate]
"""The kernels of one stable name and one source file, in source order."""


def families(candidates: Sequence[Candidate]) -> list[Family]:
    """Static procedures of different files can have one name. Without sources, the file id tells them apart."""
    by_file = group(candidates, (), lambda candidate: (candidate.file, candidate.symbol.device, candidate.symbol.inode))
    return [sorted(family, key=_source_order) for family, _ in by_file]


def match_siblings(base: list[Family], head: list[Family], evidence: Evidence) -> None:
    for old, new in _pair_families(base, head, evidence):
        match_family(old, new, evidence)


def match_family(base: Family, head: Family, evidence: Evidence) -> None:
    """The strongest evidence goes first, and what it joins becomes the landmarks for the rest."""
    keys = _keys(base, head)
    for key in keys:
        join_equal(base, head, key, evenly=True)
        if not unmatched(base) or not unmatched(head):
            return
    _join_twins(base, head, evidence)
    for key in keys[:-1]:
        join_equal(base, head, key, evenly=False)
    join_by_source(base, head, evidence)
    _join_by_place(base, head, evidence)
    # A region's line or number says nothing of its identity, but any other kernel's symbol does.
    join_equal(base, head, lambda candidate: None if candidate.symbol.is_region else candidate.symbol, evenly=False)


def join_by_source(
    base: Iterable[Candidate],
    head: Iterable[Candidate],
    evidence: Evidence,
    replaces: Callable[[Candidate, Candidate], bool] | None = None,
) -> None:
    """A region becomes one that keeps most of it, or one in its place that `replaces` vouches for.

    The instances of a template must be as many on both sides, unless the base had only one.
    """
    base, head = unmatched(base), unmatched(head)
    departures, arrivals = ({one.region: one for one in side if one.region} for side in (base, head))
    offers = list(_offers(departures, arrivals, evidence, replaces))
    successors: dict[Region | None, Region] = {}
    for _, region, other in sorted(offers, key=lambda offer: -offer[0]):
        if region not in successors and other in arrivals:
            successors[region] = other
            del arrivals[other]
    of_base = set(base)

    def destination(candidate: Candidate) -> Hashable | None:
        return successors.get(candidate.region) if candidate in of_base else candidate.region

    for old_copies, new_copies in group(base, head, destination):
        join_equal(old_copies, new_copies, lambda candidate: candidate.values or None, evenly=True)
        if len(old_copies) == len(new_copies):
            join_equal(old_copies, new_copies, destination, evenly=True)
        elif len(old_copies) == 1 and unmatched(old_copies) and new_copies:
            join_nearest(old_copies[0], new_copies, evidence)


def _source_order(candidate: Candidate) -> tuple[int, int, int, str]:
    # Lambdas are numbered E_, E0_ … E9_, E10_.
    symbol = candidate.symbol
    return symbol.line or 0, symbol.counter, len(symbol.procedure), symbol.procedure


def _join_twins(base: Family, head: Family, evidence: Evidence) -> None:
    """Of several equal kernels, one came, went or changed. Their places say which."""
    if set(map(outline, unmatched(base))).isdisjoint(map(outline, unmatched(head))):
        return
    for old, new in facing_runs(base, head):
        for one, other in align(old, new, evidence.affinity):
            if outline(one) == outline(other) and not _rival(one, other):
                join(one, other)


def _join_by_place(base: Family, head: Family, evidence: Evidence) -> None:
    for old, new in facing_runs(base, head):
        for pair in align(old, new, evidence.affinity):
            join(*pair)
    # Where there are sources, they have already spoken for the regions that changed places.
    for old, new in mirrored_runs(base, head):
        if len(old) == len(new) and not any(candidate.region for candidate in (*old, *new)):
            for pair in align(old, new[::-1], evidence.affinity):
                join(*pair)


def _rival(base: Candidate, head: Candidate) -> bool:
    return base.region is not None and head.region is not None and base.region.statements != head.region.statements


def _keys(base: Family, head: Family) -> list[Key]:
    by_code: list[Key] = [machine_code, call_tree, outline]
    if not any(candidate.region or candidate.definition for candidate in (*base, *head)):
        return by_code
    sharing = [Counter(candidate.kernel.line for candidate in family) for family in (base, head)]
    alone = {
        one for family, on in zip((base, head), sharing, strict=True) for one in family if on[one.kernel.line] == 1
    }

    def source_and_code(candidate: Candidate) -> Hashable | None:
        region, code = candidate.region, machine_code(candidate)
        return (region.statements, code) if region and code else None

    def source(candidate: Candidate) -> Hashable | None:
        if candidate.region and candidate in alone:
            return candidate.region.statements
        # A template line that expands to several kernels does not say which is which, but its output does.
        copy = candidate.definition
        return copy.checksum if copy and copy.written is not None else None

    return [source_and_code, source, *by_code]


def _pair_families(base: list[Family], head: list[Family], evidence: Evidence) -> list[tuple[Family, Family]]:
    """By file where it is known, then by machine code, and last by link order."""
    if len(base) == len(head) == 1:
        return [(base[0], head[0])]
    pairs: list[tuple[Family, Family]] = []
    for key in (_file, _all_code):
        for old, new in group(base, head, key):
            if len(old) == len(new):
                pairs += zip(old, new, strict=True)
        taken = {id(family) for pair in pairs for family in pair}
        base, head = ([family for family in side if id(family) not in taken] for side in (base, head))

    def affinity(old: Family, new: Family) -> float:
        shared = {machine_code(one) for one in old} & {machine_code(one) for one in new} - {None}
        return 16 * len(shared) + evidence.affinity(old[0], new[0])

    return pairs + align(base, head, affinity)


def _file(family: Family) -> Hashable | None:
    return family[0].file


def _all_code(family: Family) -> Hashable | None:
    return tuple(machine_code(candidate) for candidate in unmatched(family))


def _offers(
    departures: dict[Region, Candidate],
    arrivals: dict[Region, Candidate],
    evidence: Evidence,
    replaces: Callable[[Candidate, Candidate], bool] | None,
) -> Iterator[tuple[float, Region, Region]]:
    by_statement = defaultdict(list)
    for region in arrivals:
        for statement in set(region.statements):
            by_statement[statement].append(region)
    sharers = Counter(statement for region in departures for statement in evidence.rarest(region))
    ranks: Counter[int] = Counter()
    by_place = sorted(arrivals, key=_place)

    for region, old in departures.items():
        in_place = [other for other in _near(by_place, evidence.landings(region)) if evidence.overlap(region, other)]
        related: list[Region] = []
        for statement in evidence.rarest(region):
            related += around(by_statement[statement], ranks[statement], sharers[statement])
            ranks[statement] += 1
        heirs = [other for other in dict.fromkeys(related + in_place) if _keeps_most(region, other, evidence)]
        if replaces:
            heirs += (other for other in in_place if evidence.kept(region, other) or replaces(old, arrivals[other]))
        yield from ((evidence.affinity(old, arrivals[other]), region, other) for other in heirs)


def _place(region: Region) -> tuple[str, int]:
    return region.file, region.line


def _near(regions: list[Region], lines: list[tuple[str, int]]) -> list[Region]:
    """Of regions in order, those that start among some lines or last before them."""
    if not lines:
        return []
    first = bisect_right(regions, lines[0], key=_place)
    return regions[max(first - 1, 0) : bisect_right(regions, lines[-1], key=_place)]


def _keeps_most(base: Region, head: Region, evidence: Evidence) -> bool:
    return evidence.kept(base, head) >= 1 / 2 and likeness(base, head) >= 1 / 2
