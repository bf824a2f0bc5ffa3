"""Pairs the kernels that their names left over: those that were renamed or moved."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from functools import lru_cache

from kernelbot.compare.alignment import group, join_equal, unmatched
from kernelbot.compare.evidence import Candidate, Evidence, likeness, machine_code
from kernelbot.compare.siblings import Family, match_family
from kernelbot.model import names
from kernelbot.model.metrics import DYNAMIC_STACK, SCRATCH, VGPR_SPILLS
from kernelbot.model.snapshot import Region

_SCOPES = re.compile(r"^(?:[\w ]+::)+")


def match_renamed(base: list[Family], head: list[Family], evidence: Evidence) -> None:
    """`base` and `head` hold the families of one image that still have an unmatched kernel."""
    if not base or not head:
        return
    old, new = ([candidate for family in side for candidate in unmatched(family)] for side in (base, head))
    gone, come = ([family for family in side if len(unmatched(family)) == len(family)] for side in (base, head))

    for before, after in group(gone, come, lambda family: _bare_name(family[0].kernel.symbol)):
        if len(before) == len(after) == 1:
            match_family(before[0], after[0], evidence)
    join_equal(old, new, machine_code, evenly=False)
    if evidence.base_regions:
        _follow_sources(unmatched(old), unmatched(new), evidence)
    _follow_siblings(gone, come, evidence)


@lru_cache(maxsize=1 << 16)
def _bare_name(symbol: str) -> int:
    """Stays when a procedure moves to another module or namespace, or its parameters change."""
    function, arguments, _ = names.split(names.readable(symbol))
    return hash((_SCOPES.sub("", function), arguments))


def _follow_siblings(gone: Sequence[Family], come: Sequence[Family], evidence: Evidence) -> None:
    """Where half of a procedure turned up in a new one, the procedure was renamed, and its other regions went along."""
    homes = {candidate: at for at, family in enumerate(come) for candidate in family}
    for family in gone:
        votes = Counter(homes[candidate.partner] for candidate in family if candidate.partner in homes)
        for at, count in votes.most_common(1):
            if count < len(family) and 2 * count >= min(len(family), len(come[at])):
                match_family(family, come[at], evidence)


def _follow_sources(base: list[Candidate], head: list[Candidate], evidence: Evidence) -> None:
    """Join kernels whose source became the other's. The instances of a template must be as many on both sides."""
    arrivals = {candidate.region: candidate for candidate in head if candidate.region}
    by_statement, by_file = defaultdict(list), defaultdict(list)
    for region in arrivals:
        by_file[region.file].append(region)
        for statement in region.statements:
            by_statement[statement].append(region)

    offers = []
    for region, candidate in {candidate.region: candidate for candidate in base if candidate.region}.items():
        nearby = [other for statement in evidence.rarest(region) for other in by_statement[statement]]
        for other in dict.fromkeys(nearby + by_file[candidate.file or ""]):
            if _descends(candidate, arrivals[other], evidence):
                offers.append((evidence.affinity(candidate, arrivals[other]), region, other))
    successors: dict[Region | None, Region] = {}
    taken = set()
    for _, region, other in sorted(offers, key=lambda offer: -offer[0]):
        if region not in successors and other not in taken:
            successors[region] = other
            taken.add(other)

    of_base = set(base)

    def destination(candidate: Candidate) -> Hashable | None:
        return successors.get(candidate.region) if candidate in of_base else candidate.region

    join_equal(base, head, destination, evenly=True)


def _descends(base: Candidate, head: Candidate, evidence: Evidence) -> bool:
    assert base.region
    assert head.region
    kept = evidence.kept(base.region, head.region)
    if kept >= 1 / 2 and likeness(base.region, head.region) >= 1 / 2:
        return True
    # Git also maps the boilerplate of a deleted procedure onto that of an unrelated one in its place.
    return evidence.overlap(base.region, head.region) > 0 and (kept > 0 or _namesakes(base, head) or _sank(base, head))


def _namesakes(base: Candidate, head: Candidate) -> bool:
    """Such as `step` and `step_fused`."""
    one, other = (names.split(names.readable(side.kernel.symbol))[0].rpartition("::")[2] for side in (base, head))
    return base.symbol.procedure != head.symbol.procedure and (one in other or other in one)


def _sank(base: Candidate, head: Candidate) -> bool:
    """Whatever took a kernel's place went to memory for what that kernel held in registers."""
    metrics = SCRATCH, VGPR_SPILLS, DYNAMIC_STACK
    return any((metric.harm(base.kernel, head.kernel) or 0) > (metric.allowance or 0) for metric in metrics)
