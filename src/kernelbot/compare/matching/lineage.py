"""Pairs kernels whose source became the other's, although it was edited."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator

from kernelbot.compare.matching.alignment import around, group, join_equal, join_nearest, unmatched
from kernelbot.compare.matching.evidence import Candidate, Evidence, likeness
from kernelbot.model.regions import Region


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
