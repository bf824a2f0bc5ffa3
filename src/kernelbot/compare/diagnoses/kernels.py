"""Findings about kernels that have no base, or whose figures cannot be trusted."""

from collections.abc import Iterator

from kernelbot.compare import policy
from kernelbot.compare.diagnoses import Note, diagnosis
from kernelbot.compare.diagnoses.advice import arrays_changed, arrays_in_scratch
from kernelbot.compare.diagnoses.phrases import (
    amount,
    kernel_at,
    kernel_names,
    kernels_at,
    listed,
    move,
    sentences,
    severity_of,
    worst_first,
)
from kernelbot.compare.survey import Survey
from kernelbot.compare.timing import answer
from kernelbot.model import symbols
from kernelbot.model.metrics import DYNAMIC_STACK, METRICS, OCCUPANCY, SCRATCH, VGPR_SPILLS, Metric, counters_moved
from kernelbot.model.result import Pair
from kernelbot.model.snapshot import Kernel
from kernelbot.model.source import Array

_HEAVY_SCRATCH = 1024
_GATED = [metric for metric in METRICS.values() if metric.allowance is not None]


@diagnosis("over-budget")
def over_budget(survey: Survey) -> Iterator[Note]:
    """An added kernel breaks an absolute limit."""
    if positions := [at for at in survey.breaking if survey.judged[at].base is None]:
        pair = survey.pairs[positions[0]]
        head, budget = pair.kernel, policy.terms(survey.policy, pair.kernel).budget
        excess = listed(
            f"{amount(METRICS[key], METRICS[key].of(head) or 0)} against a budget of {budget[key]:,}"
            for key in pair.breaches
        )
        message = f"The new kernel {kernel_at(pair)} has {excess} on {head.target}."
        if (count := survey.count(positions)) > 1:
            message += f" {count:,} new kernels in all are over budget."
        advice = "Lighten it, or give it a rule with its own budget."
        severity = severity_of(survey, positions)
        yield Note(message, advice, pairs=tuple(positions), file=head.file, line=head.line, severity=severity)


@diagnosis("heavy-new-kernel")
def heavy_new_kernel(survey: Survey) -> Iterator[Note]:
    """An added kernel has no base to regress from, so it is held against what is slow anywhere."""
    heavy = [
        at
        for at, pair in enumerate(survey.judged)
        if pair.base is None and not (survey.pairs[at].explained_by or pair.breaches or pair.waiver)
        if _burdens(pair.kernel)
    ]
    if positions := worst_first(survey, heavy):
        kernels = [survey.pairs[at].kernel for at in positions]
        worst, burdens = kernels[0], listed(_burdens(kernels[0]), most=4)
        message = f"The new kernel {kernel_at(survey.pairs[positions[0]])} has {burdens} on {worst.target}."
        if others := [kernel for kernel in kernels if kernel.symbol != worst.symbol]:
            message += f" Also new and heavy: {kernel_names(others)}."
        arrays = arrays_in_scratch(survey.pairs[positions[0]], before=0)
        shrink = f"If it runs often, shrink {arrays_changed(arrays)}." if arrays else None
        time = answer(survey.comparison, survey.pairs[positions[0]])
        yield Note(
            message,
            sentences(time, shrink) or "Set `run` to see how much time it takes.",
            subject=str(sorted((symbols.stable_name(k.symbol), k.target, _burdens(k)) for k in kernels)),
            pairs=tuple(positions),
            file=worst.file,
            line=worst.line,
        )


@diagnosis("unstable-build")
def unstable_build(survey: Survey) -> Iterator[Note]:
    """A second build of the same sources did not repeat a regression."""
    if positions := [at for at, pair in enumerate(survey.pairs) if pair.unstable and pair.waiver != "ignored"]:
        pairs = [survey.pairs[at] for at in worst_first(survey, positions)]
        figures = listed(METRICS[key].noun for pair in pairs for key in pair.unstable if key in METRICS)
        yield Note(
            f"A second build did not repeat the change in {figures} of {kernel_names(p.kernel for p in pairs)}.",
            "The compiler's output varies from build to build here. If it keeps doing so, widen the allowance.",
            pairs=tuple(positions),
        )


@diagnosis("figure-unknown")
def figure_unknown(survey: Survey) -> Iterator[Note]:
    """A kernel changed, and a figure that the policy would have judged is missing, or is only a lower bound."""
    missing, bounded = {}, []
    for at, base, head in survey.differing:
        if (metrics := _unknown(base, head)) and not survey.ignores(at):
            missing[at] = metrics
        elif head.dynamic_stack and _hides_scratch(survey.pairs[at], base, head) and not survey.ignores(at):
            bounded.append(at)
    if missing:
        yield _missing(survey, missing)
    if bounded:
        yield _bounded(survey, sorted(bounded, key=lambda at: not _sized_at_run_time(survey.pairs[at])))


def _burdens(kernel: Kernel) -> list[str]:
    heavy = (
        (VGPR_SPILLS, kernel.vgpr_spills),
        (SCRATCH, (kernel.scratch or 0) > _HEAVY_SCRATCH),
        (DYNAMIC_STACK, kernel.dynamic_stack),
        (OCCUPANCY, kernel.occupancy == 1),
    )
    return [amount(metric, metric.of(kernel) or 0) for metric, applies in heavy if applies]


def _unknown(base: Kernel, head: Kernel) -> list[Metric]:
    if None not in (head.scratch, head.occupancy, head.vgpr_spills, head.dynamic_stack, base.scratch, base.occupancy):
        return []
    lost = [m for m in _GATED if m.of(base) is not None and m.of(head) is None]
    moved, rewritten = counters_moved(base, head), len({base.fingerprint, head.fingerprint} - {None}) > 1
    # Occupancy follows from the counters. Old code objects and hand-written assembly never give spills or a dynamic
    # stack, and scratch shows both.
    needed = [OCCUPANCY] * moved + [SCRATCH] * (moved or rewritten)
    return [metric for metric in _GATED if metric in lost or (metric in needed and metric.harm(base, head) is None)]


def _missing(survey: Survey, missing: dict[int, list[Metric]]) -> Note:
    pairs = [survey.pairs[at] for at in missing]
    metrics = [metric for metrics in missing.values() for metric in metrics]
    if "_omp_fn" in pairs[0].kernel.symbol:
        advice = "GCC does not record a kernel's scratch, LDS or spills. Time the change."
    elif OCCUPANCY in metrics:
        advice = "Read the other figures yourself. For a new processor, upgrade kernelbot."
    else:
        advice = "Its metadata leaves that out. Read the other figures yourself."
    return Note(
        f"{kernels_at(pairs)} changed on {listed(pair.kernel.target for pair in pairs)}, "
        f"where {listed(metric.noun for metric in metrics)} could not be compared.",
        advice,
        subject=" ".join(sorted({metric.key for metric in metrics})),
        pairs=tuple(missing),
        file=pairs[0].kernel.file,
        line=pairs[0].kernel.line,
    )


def _sized_at_run_time(pair: Pair) -> list[Array]:
    return [array for array in pair.arrays if array.sized_at_run_time]


def _hides_scratch(pair: Pair, base: Kernel, head: Kernel) -> bool:
    fell = -(SCRATCH.harm(base, head) or 0) > (SCRATCH.allowance or 0)
    return not pair.breaches and (fell or bool(_sized_at_run_time(pair)))


def _bounded(survey: Survey, positions: list[int]) -> Note:
    pairs = [survey.judged[at] for at in positions]
    base, head, arrays = pairs[0].base, pairs[0].kernel, _sized_at_run_time(pairs[0])
    assert base
    figure = f"its figure ({move(SCRATCH.key, base, head)})" if SCRATCH.moved(base, head) else "its figure"
    others = [pair.kernel for pair in pairs if pair.kernel.symbol != head.symbol]
    return Note(
        sentences(
            f"The scratch of {kernel_at(pairs[0])} cannot be compared: {figure} leaves out a dynamic stack.",
            f"That stack now holds {arrays_changed(arrays)}." if arrays else None,
            f"A dynamic stack also hides the scratch of {kernel_names(others)}." if others else None,
        ),
        "Give the array a size that is a constant." if arrays else None,
        subject=" ".join(sorted({array.declaration for pair in pairs for array in _sized_at_run_time(pair)})),
        pairs=tuple(positions),
        file=head.file,
        line=head.line,
        severity=None if arrays else "advice",
    )
