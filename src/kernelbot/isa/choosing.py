"""Which of the changed kernels a budget is spent on. The same pairs give the same choice."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping

from kernelbot.model.metrics import OCCUPANCY, SCRATCH, counters
from kernelbot.model.result import Pair

Costs = Callable[[int], Mapping[Hashable, int]]
"""The size of each function of the pair at a position, under a key that equal functions share."""

_LARGE_SHARE = 50  # A kernel that takes more than this part of the budget is passed over where it does not fit.


def by_importance(pairs: list[Pair], positions: Iterable[int]) -> list[int]:
    """Hot and edited kernels first. Then each kernel on one target before any on a second, the most harmed first."""

    def change(at: int) -> tuple[bool, bool, float]:
        base, head = pairs[at].base or pairs[at].kernel, pairs[at].kernel
        smaller, larger = sorted((base.code_size or 1, head.code_size or 1))
        if counters(base) == counters(head):
            return True, True, smaller / larger
        harmed = any((metric.harm(base, head) or 0) > (metric.allowance or 0) for metric in (SCRATCH, OCCUPANCY))
        return not harmed, False, smaller / larger

    seen: Counter[str] = Counter()
    turns = {}
    for at in sorted(positions, key=change):
        turns[at] = seen[pairs[at].kernel.symbol]
        seen[pairs[at].kernel.symbol] += 1
    return sorted(turns, key=lambda at: (-(pairs[at].share or 0), not pairs[at].edited, turns[at]))


def within(budget: int, positions: Iterable[int], costs: Costs) -> Iterator[int]:
    left = budget
    paid: set[Hashable] = set()
    for at in positions:
        new = {key: size for key, size in costs(at).items() if key not in paid}
        if (cost := sum(new.values())) <= left:
            left -= cost
            paid.update(new)
            yield at
        elif cost * _LARGE_SHARE <= budget:
            return
