"""Pairs the kernels that their names left over: those that were renamed or moved."""

import re
from collections import Counter
from collections.abc import Hashable, Sequence
from functools import lru_cache

from kernelbot.compare.matching.alignment import group, join_equal, unmatched
from kernelbot.compare.matching.evidence import Candidate, Evidence, join, machine_code
from kernelbot.compare.matching.lineage import join_by_source
from kernelbot.compare.matching.siblings import Family, match_family
from kernelbot.compare.matching.variants import Sides, join_generated, join_instances
from kernelbot.model import names, symbols
from kernelbot.model.metrics import DYNAMIC_STACK, SCRATCH, VGPR_SPILLS

_SCOPES = re.compile(r"^(?:[\w ]+::)+")


def match_renamed(base: list[Family], head: list[Family], image: Sides, evidence: Evidence) -> None:
    """`base` and `head` hold those families of the `image` that still have an unmatched kernel."""
    if not base or not head:
        return
    old, new = ([candidate for family in side for candidate in unmatched(family)] for side in (base, head))
    gone, come = ([family for family in side if len(unmatched(family)) == len(family)] for side in (base, head))

    for before, after in group(gone, come, lambda family: bare_name(family[0].kernel.symbol)):
        if len(before) == len(after) == 1:
            match_family(before[0], after[0], evidence)
    _join_forms(old, new)
    join_instances(old, new, image, evidence)
    join_equal(old, new, machine_code, evenly=False)
    join_by_source(old, new, evidence, _replaces)
    _follow_siblings(gone, come, evidence)
    join_generated(gone, come, evidence)


@lru_cache(maxsize=1 << 16)
def bare_name(symbol: str) -> int:
    """Stays when a procedure moves to another module or namespace, or its parameters change."""
    function, arguments, _ = names.split(names.procedure(symbol))
    return hash((_SCOPES.sub("", function), arguments, symbols.parse(symbol).form))


def _join_forms(base: Sequence[Candidate], head: Sequence[Candidate]) -> None:
    """Cray names a region after the form that it chose for it. Its line says that it is still the same."""

    def place(candidate: Candidate) -> Hashable | None:
        return (candidate.symbol.procedure, candidate.symbol.line) if candidate.symbol.line else None

    for old, new in group(unmatched(base), unmatched(head), place):
        if len(old) == len(new) == 1 and old[0].symbol.variant != new[0].symbol.variant:
            join(old[0], new[0])


def _follow_siblings(gone: Sequence[Family], come: Sequence[Family], evidence: Evidence) -> None:
    """Where half of a procedure turned up in a new one, the procedure was renamed, and its other regions went along."""
    homes = {candidate: at for at, family in enumerate(come) for candidate in family}
    for family in gone:
        votes = Counter(homes[candidate.partner] for candidate in family if candidate.partner in homes)
        for at, count in votes.most_common(1):
            if count < len(family) and 2 * count >= min(len(family), len(come[at])):
                match_family(family, come[at], evidence)


def _replaces(base: Candidate, head: Candidate) -> bool:
    """Git also maps the boilerplate of a deleted procedure onto that of an unrelated one, so a place is not enough.

    It takes related names too, such as `step` and `step_fused`, or memory where the old kernel needed only registers.
    """
    one, other = (names.split(names.procedure(side.kernel.symbol))[0].rpartition("::")[2] for side in (base, head))
    namesakes = base.symbol.procedure != head.symbol.procedure and (one in other or other in one)
    memory = SCRATCH, VGPR_SPILLS, DYNAMIC_STACK
    return namesakes or any((metric.harm(base.kernel, head.kernel) or 0) > (metric.allowance or 0) for metric in memory)
