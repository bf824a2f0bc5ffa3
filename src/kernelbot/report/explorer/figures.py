"""The figures on which a kernel's charts open: those that its findings are about."""

from collections.abc import Sequence

from kernelbot.model.findings import kind_of
from kernelbot.model.metrics import (
    CODE_SIZE,
    DYNAMIC_STACK,
    LDS,
    METRICS,
    OCCUPANCY,
    SCRATCH,
    SGPR,
    SGPR_SPILLS,
    VGPR,
    VGPR_SPILLS,
    Metric,
)
from kernelbot.model.result import Finding, Pair
from kernelbot.report.explorer.facts import FACTS, TRAITS
from kernelbot.report.explorer.stairs import limit_of, mover_of

_MOST_TELLING_FIRST = (SCRATCH, VGPR_SPILLS, LDS, VGPR, SGPR, SGPR_SPILLS, CODE_SIZE)
_IN_CODE = "code."  # Begins the key of a figure that is a field of `Facts`, and not of `Kernel`.


def _fact(field: str, *, more_is_worse: bool = True) -> Metric:
    return Metric(_IN_CODE + field, FACTS[field], more_is_worse=more_is_worse)


def _trait(field: str) -> Metric:
    return Metric(field, TRAITS[field])


# A finding is about the first of its figures that moved.
_ABOUT = {
    "launch-bounds": (_trait("wave_size"), _trait("max_workgroup")),
    "unoptimized": (_fact("unoptimized_size"),),
    "code-vanished": (_fact("code_size"), CODE_SIZE),
    "code-grew": (_fact("code_size"),),
    "matrix-lost": (_fact("matrix", more_is_worse=False),),
    "device-heap": (_fact("allocates"), _trait("uses_heap")),
    "host-call": (_trait("calls_host"),),
    "call-not-inlined": (_fact("function_count"),),
    "atomic-emulated": (_fact("swap_loops"),),
    "system-scope": (_fact("system_flushes"),),
    "double-precision": (_fact("double"),),
    "precise-math": (_fact("precise_math"),),
    "flat-access": (_fact("flat"),),
    "narrow-access": (_fact("loads"),),
    "waterfall-loop": (_fact("waterfalls"),),
}


def values_of(pair: Pair, figure: Metric) -> tuple[int | None, int | None]:
    """In the base and in head."""
    field = figure.key.removeprefix(_IN_CODE)
    owner = pair.code if figure.key.startswith(_IN_CODE) else pair
    base, head = (owner.base, owner.head) if owner else (None, None)
    return getattr(base, field) if base else None, getattr(head, field) if head else None


def figures_of(pair: Pair, findings: Sequence[Finding]) -> tuple[Metric, ...]:
    """Those of the kernel's findings, in their order, and then the one that breaks the policy."""
    # A caveat, such as that code was not read, is about the comparison.
    figures = [figure_of(pair, finding) for finding in findings if not kind_of(finding.code).caveat]
    if pair.breaches or not figures:
        figures.append(_by_counters(pair, is_named=False))
    return tuple(dict.fromkeys(figures))


def figure_of(pair: Pair, finding: Finding) -> Metric:
    if finding.metric in METRICS:
        return METRICS[finding.metric]
    moved = (figure for figure in _ABOUT.get(finding.code, ()) if len(set(values_of(pair, figure)) - {None}) > 1)
    return next(moved, None) or _by_counters(pair, is_named=True)


def _by_counters(pair: Pair, *, is_named: bool) -> Metric:
    """What breaks the policy, or else what moved, or else what stands between the kernel and its next wave."""
    base, kernel = pair.base, pair.kernel
    breached = [METRICS[key] for key in pair.breaches if key in METRICS]
    if breached and OCCUPANCY not in breached:
        return breached[0]
    if base is None or pair.head is None:
        burdens = (metric for metric in (SCRATCH, DYNAMIC_STACK) if is_named and not breached and metric.of(kernel))
        return next(burdens, None) or limit_of(kernel)
    if OCCUPANCY.moved(base, kernel):
        return mover_of(base, kernel)
    moved = (metric for metric in _MOST_TELLING_FIRST if not breached and metric.moved(base, kernel))
    return next(moved, None) or limit_of(kernel)
