"""Which rules apply to a kernel, and the terms that they leave it under."""

from fnmatch import fnmatchcase
from typing import NamedTuple

from kernelbot.model import names
from kernelbot.model.metrics import METRICS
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
