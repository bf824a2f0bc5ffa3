"""Pairs the loops of a kernel's two sides by the data that they move, and keeps those that now cost more.

Unrolling multiplies all that a loop moves by one factor, so loops are partners where their traffic is in proportion.
A loop that has no partner is unknown.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from math import gcd
from typing import NamedTuple

from kernelbot.isa.facts import Tally
from kernelbot.isa.locating import Tree
from kernelbot.model.code import Function
from kernelbot.model.loops import COST_CLASSES, LoopChange, cost

_LEAST_GROWTH = 1.1
_TRIPS = 8  # What an innermost loop is taken to run, in the estimate for a whole kernel.
_MOST_KEPT = 3
_MOST_LEFT_OVER = 32  # Among more loops without a partner, some would add up by chance.
_DEEPEST = 64  # Of calls and loops.
_FLOPS_OF_A_DIVISION = 4  # Those of an integer division that its count does not discount.
_KEPT = ("trips", "instructions", "scalar", "loads", "loaded_bytes", "stored_bytes", "arithmetic", "flops")


@dataclass(eq=False)
class Nest:
    """A loop or a kernel's body, as if all that it calls were inlined."""

    counts: Counter[str]  # Without those of the inner loops.
    inner: list["Nest"]

    @cached_property
    def cost(self) -> float:
        return cost(self.counts)

    @cached_property
    def loops(self) -> list["Nest"]:
        """All within it. A function that is called twice has its loops once."""
        return list(dict.fromkeys(loop for child in self.inner for loop in (child, *child.loops)))


class _Partners(NamedTuple):
    base: Nest
    head: Nest
    base_passes: int = 1
    head_passes: int = 1

    @property
    def growth(self) -> float:
        """For one pass of the base's loop."""
        return self.head.cost * self.head_passes / self.base_passes - self.base.cost


_Traffic = Callable[[Nest], tuple[int, ...]]


def nest_of(tree: Tree, tallies: Sequence[Tally], functions: Sequence[Function]) -> Nest:
    """A call that cannot be followed is counted as `unknown`."""

    @cache
    def nested(at: int, number: int) -> Nest:
        part = tallies[at].parts[number]
        if len(path) > _DEEPEST:
            return Nest(Counter(unknown=1), [])
        counts = part.counts.copy()
        if not _has_only_spills(at, tallies[at], functions[at]):
            slots = counts.pop("spills", 0)
            counts["possible_spills"] = slots if functions[at].spill_bytes else 0
        path.append(at)
        inner = [nested(at, child) for child in part.inner]
        for callee in (tree.callee(at, reference) for reference in part.calls):
            body = Nest(Counter(unknown=1), []) if callee is None or callee in path else nested(callee, 0)
            counts.update(body.counts)
            inner += body.inner
        path.pop()
        return Nest(counts, list(dict.fromkeys(inner)))

    path: list[int] = []
    return nested(0, 0)


def costlier(base: Nest, head: Nest) -> tuple[LoopChange, ...]:
    """What adds most to the kernel comes first."""
    whole = base.cost + sum(_weight(loop) * loop.cost for loop in base.loops) or 1

    def added(pair: _Partners) -> float:
        return pair.growth * (1 if pair.base is base else _weight(pair.base))

    paired = [pair for pair in _paired(base, head) if pair.growth and _is_comparable(pair)]
    net = sum(map(added, paired))
    # Work that only moved is made up for in another loop.
    grown = [
        pair for pair in paired if 0 < added(pair) <= 2 * net and pair.growth >= pair.base.cost * (_LEAST_GROWTH - 1)
    ]
    changes = [
        LoopChange(
            _kept(pair.base, pair.base_passes),
            _kept(pair.head, pair.head_passes),
            round(100 * added(pair) / whole),
            pair.base is base and pair.head_passes == 1,
            pair.base_passes,
            pair.head_passes,
        )
        for pair in sorted(grown, key=added, reverse=True)[:_MOST_KEPT]
    ]
    return tuple(changes)


def spills_in_loops(kernel: Nest) -> int | None:
    """Of the loop that has most. None where there is no loop, or where they cannot be told from variables."""
    if any(loop.counts["possible_spills"] for loop in kernel.loops):
        return None
    return max((loop.counts["spills"] for loop in kernel.loops), default=None)


def _has_only_spills(at: int, tally: Tally, function: Function) -> bool:
    """A variable on the stack looks the same. Metadata counts the kernel's own spills, but not a callee's."""
    return function.spill_bytes == tally.stack.spilled and not (at and tally.stack.indexed)


def _weight(loop: Nest) -> int:
    return 1 if loop.inner else _TRIPS


def _kept(nest: Nest, passes: int) -> dict[str, int]:
    keys = (*_KEPT, *(row.key for row in COST_CLASSES))
    return {key: nest.counts[key] * passes for key in keys if nest.counts[key] > 0}


def _vector_traffic(nest: Nest) -> tuple[int, ...]:
    counts = nest.counts
    return counts["loaded_bytes"], counts["stored_bytes"], counts["lds_bytes"], counts["matrix"]


def _all_traffic(nest: Nest) -> tuple[int, ...]:
    """A load may be scalar on one side alone."""
    loaded, *others = _vector_traffic(nest)
    return loaded + nest.counts["scalar_bytes"], *others


def _arithmetic_alone(nest: Nest) -> tuple[int, ...]:
    return (0 if any(_all_traffic(nest)) else nest.counts["flops"],)


def _paired(base: Nest, head: Nest) -> Iterator[_Partners]:
    old, new = base.loops, head.loops
    for traffic in (_all_traffic, _vector_traffic, _arithmetic_alone):
        before, after = _families(old, traffic), _families(new, traffic)
        shared = [shape for shape in before if shape in after]
        for shape in shared:
            yield from _in_family(before[shape], after[shape], traffic)
        taken = {loop for shape in shared for loop in (*before[shape], *after[shape])}
        old, new = [loop for loop in old if loop not in taken], [loop for loop in new if loop not in taken]
    if any(traffic(base) == traffic(head) for traffic in (_vector_traffic, _all_traffic)):
        yield _Partners(base, head)
    elif not base.loops or len(old) + len(new) <= _MOST_LEFT_OVER:
        old, new = [base, *old], [head, *new]
    if len(old) + len(new) <= _MOST_LEFT_OVER:
        yield from _rolled(old, new)


def _families(loops: Sequence[Nest], traffic: _Traffic) -> dict[tuple[int, ...], list[Nest]]:
    """The loops whose traffic is in proportion, the cheapest for that traffic first."""
    families = defaultdict(list)
    for loop in loops:
        if size := gcd(*traffic(loop)):
            families[*(amount // size for amount in traffic(loop)), bool(loop.counts["flops"])].append(loop)
    return {shape: sorted(its, key=lambda loop: loop.cost / sum(traffic(loop))) for shape, its in families.items()}


def _in_family(old: list[Nest], new: list[Nest], traffic: _Traffic) -> Iterator[_Partners]:
    """An unrolled loop has a small twin for the iterations that are left over, which comes and goes with it."""
    if len(old) > len(new) and sum(traffic(old[0])) <= sum(traffic(old[-1])):  # A loop of its own went.
        old = old[-len(new) :]
    for base, head in zip(old, new, strict=False):
        before, after = sum(traffic(base)), sum(traffic(head))
        most = max(before, after)
        # Any two loops that only read, or only write, are in proportion.
        is_distinct = sum(map(bool, (*traffic(base), base.counts["flops"]))) > 1
        if most % min(before, after) == 0 and (is_distinct or (before == after and len(old) == len(new))):
            yield _Partners(base, head, most // before, most // after)


def _rolled(old: Sequence[Nest], new: Sequence[Nest]) -> Iterator[_Partners]:
    """A loop of head's that the base had unrolled whole, into the code around it."""
    nested = [(around, loop) for around in new for loop in around.inner if loop in new and not loop.inner]
    for around, loop in nested:
        for base in old:
            missing = sum(_vector_traffic(base)) - sum(_vector_traffic(around))
            trips = missing // (sum(_vector_traffic(loop)) or missing or 1)
            counts = around.counts + Counter({key: count * trips for key, count in loop.counts.items()})
            counts["trips"] = trips
            unrolled = Nest(counts, [other for other in around.inner if other is not loop])
            if trips > 1 and _vector_traffic(unrolled) == _vector_traffic(base):
                yield _Partners(base, unrolled)


def _is_comparable(pair: _Partners) -> bool:
    """It does no new arithmetic, and no work has moved between it and its inner loops."""
    base, head, base_passes, head_passes = pair
    if base.counts["unknown"] or head.counts["unknown"]:
        return False
    before, after = base.counts["flops"] * base_passes, head.counts["flops"] * head_passes
    divisions = head.counts["divisions"] + head.counts["long_divisions"]
    if not before / 2 <= after <= before * _LEAST_GROWTH + _FLOPS_OF_A_DIVISION * divisions:
        return False
    if not (base.inner or head.inner):
        return True
    if base_passes != head_passes or len(base.loops) != len(head.loops):
        return False
    old, new = (sorted((_vector_traffic(loop), loop.counts["flops"]) for loop in side.loops) for side in (base, head))
    cheaper = sum(loop.cost for loop in head.loops) * _LEAST_GROWTH < sum(loop.cost for loop in base.loops)
    return old == new and not cheaper
