"""Pairs kernels whose source became the other's, although it was edited."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable

from kernelbot.compare.matching.alignment import join_equal, unmatched
from kernelbot.compare.matching.evidence import Candidate, Evidence, likeness
from kernelbot.model.regions import Region


def join_by_source(
    base: Iterable[Candidate],
    head: Iterable[Candidate],
    evidence: Evidence,
    replaces: Callable[[Candidate, Candidate], bool] | None = None,
) -> None:
    """A region becomes one that keeps most of it, or one in its place that `replaces` vouches for.

    The instances of a template must be as many on both sides.
    """
    base, head = unmatched(base), unmatched(head)
    departures, arrivals = ({one.region: one for one in side if one.region} for side in (base, head))
    by_statement, by_file = defaultdict(list), defaultdict(list)
    for region in arrivals:
        by_file[region.file].append(region)
        for statement in region.statements:
            by_statement[statement].append(region)

    offers = []
    for region, old in departures.items():
        related = (other for statement in evidence.rarest(region) for other in by_statement[statement])
        heirs = [other for other in dict.fromkeys(related) if _keeps_most(region, other, evidence)]
        if replaces:
            in_place = (other for other in by_file[old.file or ""] if evidence.overlap(region, other))
            heirs += (other for other in in_place if evidence.kept(region, other) or replaces(old, arrivals[other]))
        offers += [(evidence.affinity(old, arrivals[other]), region, other) for other in heirs]

    successors: dict[Region | None, Region] = {}
    for _, region, other in sorted(offers, key=lambda offer: -offer[0]):
        if region not in successors and other in arrivals:
            successors[region] = other
            del arrivals[other]
    of_base = set(base)

    def destination(candidate: Candidate) -> Hashable | None:
        return successors.get(candidate.region) if candidate in of_base else candidate.region

    join_equal(base, head, destination, evenly=True)


def _keeps_most(base: Region, head: Region, evidence: Evidence) -> bool:
    return evidence.kept(base, head) >= 1 / 2 and likeness(base, head) >= 1 / 2
