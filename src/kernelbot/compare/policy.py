"""Applies the policy to one pair."""

from collections.abc import Iterator

from msgspec.structs import replace

from kernelbot.compare.rules import Terms, terms
from kernelbot.model.baselines import as_judged
from kernelbot.model.metrics import CODE_SIZE, COUNTERS, METRICS, SCRATCH, Metric, counters
from kernelbot.model.result import Pair, Status, Waiver
from kernelbot.model.settings import Policy, Rule
from kernelbot.model.snapshot import Kernel


def assess(pairs: list[Pair], policy: Policy) -> list[Pair]:
    """The pairs with their status, breaches and waiver, whatever an earlier judgement said."""
    tables: list[Policy | Rule] = [policy, *policy.rules]
    limits_code = any(CODE_SIZE.key in table.allow or CODE_SIZE.key in table.budget for table in tables)
    split = {(pair.kernel.image, pair.origin) for pair in pairs if pair.origin}
    return [
        _judged(pair, "unchanged")
        if pair.base and pair.head and counters(pair.base) == counters(pair.head) and not limits_code
        else _assess(pair, view.base, policy, bool(pair.base and (pair.kernel.image, pair.base.symbol) in split))
        for pair, view in zip(pairs, as_judged(pairs), strict=True)
    ]


def _assess(pair: Pair, baseline: Kernel | None, policy: Policy, was_split: bool) -> Pair:
    base, head = pair.base, pair.head
    if head is None:
        return _judged(pair, "removed")
    given = terms(policy, head)
    breaches = tuple(_breaches(baseline, head, given))
    status: Status
    if base is None:
        status = "added"
    elif breaches:
        status = "regressed"
    # A variant is lighter than its origin because it does less.
    elif baseline and not was_split and _improved(base, head, given):
        status = "improved"
    else:
        status = "changed" if any(metric.moved(base, head) for metric in COUNTERS) else "unchanged"
    waiver = "ignored" if given.ignore else _waiver(pair, breaches, policy)
    return _judged(pair, status, breaches, waiver if status != "unchanged" else None)


def _improved(base: Kernel, head: Kernel, given: Terms) -> bool:
    """Whether undoing the change would break the policy, and the kernel still does its work in the same way."""
    if head.is_stub or len({base.wave_size, head.wave_size} - {None}) > 1:
        return False
    return any(key != SCRATCH.key or not head.dynamic_stack for key in _breaches(head, base, given))


def _judged(pair: Pair, status: Status, breaches: tuple[str, ...] = (), waiver: Waiver | None = None) -> Pair:
    if (pair.status, pair.breaches, pair.waiver, pair.explained_by) == (status, breaches, waiver, None):
        return pair
    return replace(pair, status=status, breaches=breaches, waiver=waiver, explained_by=None)


def _breaches(base: Kernel | None, head: Kernel, given: Terms) -> Iterator[str]:
    for key, metric in METRICS.items():
        if key not in given.allow and key not in given.budget:
            continue
        harm, allowance = metric.harm(base, head) if base else None, given.allow.get(key, "any")
        too_far = harm is not None and allowance != "any" and harm > allowance
        # What the base already had never fails, so a kernel over its budget may stay as it is.
        if too_far or (over_budget(metric, head, given) and (base is None or (harm or 0) > 0)):
            yield key


def over_budget(metric: Metric, kernel: Kernel, given: Terms) -> bool:
    budget, value = given.budget.get(metric.key), metric.of(kernel)
    return budget is not None and value is not None and metric.worsening(budget, value) > 0


def _waiver(pair: Pair, breaches: tuple[str, ...], policy: Policy) -> Waiver | None:
    if not breaches:
        return None
    if set(breaches) <= set(pair.unstable):
        return "unstable"
    return "cold" if is_cold(pair, policy) else None


def is_cold(pair: Pair, policy: Policy) -> bool:
    return pair.share is not None and pair.share < policy.min_share


def blocks(pair: Pair) -> bool:
    return bool(pair.breaches) and pair.waiver in (None, "accepted")
