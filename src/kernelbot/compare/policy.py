"""Applies the policy to one pair."""

from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import NamedTuple

from msgspec.structs import replace

from kernelbot.model import names
from kernelbot.model.metrics import CODE_SIZE, METRICS, Metric, counters
from kernelbot.model.result import Pair, Status, Waiver
from kernelbot.model.settings import Allowances, Limits, Policy, Rule
from kernelbot.model.snapshot import Kernel

_DEFAULT_ALLOWANCES: Allowances = {
    key: metric.allowance for key, metric in METRICS.items() if metric.allowance is not None
}


class Terms(NamedTuple):
    """The policy for one kernel."""

    allow: Allowances
    budget: Limits
    ignore: bool


def terms(policy: Policy, kernel: Kernel) -> Terms:
    allow, budget, ignore = _DEFAULT_ALLOWANCES | policy.allow, policy.budget, False
    for rule in policy.rules:
        if _applies(rule, kernel):
            allow, budget = allow | rule.allow, budget | rule.budget
            ignore = ignore if rule.ignore is None else rule.ignore
    return Terms(allow, budget, ignore)


def _applies(rule: Rule, kernel: Kernel) -> bool:
    return (
        _fits(rule.target, kernel.target, kernel.target.partition(":")[0])
        and _fits_path(rule.binary, kernel.binary)
        and _fits_path(rule.file, kernel.file)
        and (rule.kernel is None or _fits_name(rule.kernel, kernel.symbol))
    )


def _fits(pattern: str | None, *spellings: str) -> bool:
    return pattern is None or any(pattern == spelling or fnmatchcase(spelling, pattern) for spelling in spellings)


def _fits_path(pattern: str | None, path: str | None) -> bool:
    if pattern is None or path is None:
        return pattern is None
    pattern = pattern.removeprefix("./").rstrip("/")
    return _fits(pattern, path, path.rpartition("/")[2]) or fnmatchcase(path, f"{pattern}/*")


def _fits_name(pattern: str, symbol: str) -> bool:
    whole = names.readable(symbol)
    function, arguments, _ = names.split(whole)
    # Fortran does not tell case apart, and its compilers write names in lower case.
    return _fits(pattern, whole, function, function + arguments, symbol) or (
        "_Q" in symbol and _fits(pattern.lower(), whole)
    )


def assess(pairs: list[Pair], policy: Policy) -> list[Pair]:
    """The pairs with their status, breaches and waiver, whatever an earlier judgement said."""
    tables: list[Policy | Rule] = [policy, *policy.rules]
    limits_code = any(CODE_SIZE.key in table.allow or CODE_SIZE.key in table.budget for table in tables)
    return [
        _judged(pair, "unchanged")
        if pair.base and pair.head and counters(pair.base) == counters(pair.head) and not limits_code
        else _assess(pair, policy)
        for pair in pairs
    ]


def _assess(pair: Pair, policy: Policy) -> Pair:
    base, head = pair.base, pair.head
    if head is None:
        return _judged(pair, "removed")
    given = terms(policy, head)
    breaches = tuple(_breaches(base, head, given))
    status: Status
    if base is None:
        status = "added"
    elif breaches:
        status = "regressed"
    elif any(_breaches(head, base, given)):
        status = "improved"
    else:
        status = "unchanged" if counters(base) == counters(head) else "changed"
    waiver = "ignored" if given.ignore else _waiver(pair, breaches, policy)
    return _judged(pair, status, breaches, waiver if status != "unchanged" else None)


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
    return "cold" if pair.share is not None and pair.share < policy.min_share else None


def blocks(pair: Pair) -> bool:
    return bool(pair.breaches) and pair.waiver in (None, "accepted")
