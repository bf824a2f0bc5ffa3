"""Findings about single kernels."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from kernelbot.compare import policy, rules
from kernelbot.compare.diagnoses import Note, diagnosis
from kernelbot.compare.diagnoses.phrases import NOUNS, amount, kernel_name, kernel_names, listed, move
from kernelbot.compare.survey import Survey
from kernelbot.model import symbols
from kernelbot.model.harm import by_harm
from kernelbot.model.metrics import DYNAMIC_STACK, METRICS, OCCUPANCY, SCRATCH, VGPR, VGPR_SPILLS, Metric
from kernelbot.model.occupancy import savings
from kernelbot.model.result import Pair, Severity
from kernelbot.model.snapshot import Kernel
from kernelbot.model.wording import counted

_MOST_EXPLAINED = 20
_HEAVY_SCRATCH = 1024
_TRADED = (OCCUPANCY, SCRATCH, VGPR_SPILLS, DYNAMIC_STACK)
_UNQUALIFIED_IF = re.compile(r"\bif\s*\((?!\s*(?:target|teams|simd)\s*:(?!:))", re.IGNORECASE)


def worst_first(survey: Survey, positions: Iterable[int]) -> list[int]:
    return sorted(positions, key=lambda at: by_harm(survey.pairs[at]))


def severity_of(survey: Survey, positions: Iterable[int]) -> Severity:
    return "fail" if any(policy.blocks(survey.pairs[at]) for at in positions) else "warn"


def _breaking(survey: Survey, status: str) -> list[int]:
    return [
        at
        for at, pair in enumerate(survey.pairs)
        if pair.breaches and pair.status == status and pair.waiver in (None, "cold")
    ]


@diagnosis("regression")
def regression(survey: Survey) -> Iterator[Note]:
    """A kernel regressed, and no wider finding explains it. Its targets and duplicates share one finding."""
    by_kernel = defaultdict(list)
    for at in worst_first(survey, (at for at in _breaking(survey, "regressed") if not survey.pairs[at].explained_by)):
        by_kernel[survey.pairs[at].kernel.symbol].append(at)
    groups = list(by_kernel.values())
    for positions in groups[:_MOST_EXPLAINED]:
        pair = survey.pairs[positions[0]]
        head, targets = pair.kernel, list(dict.fromkeys(survey.pairs[at].kernel.target for at in positions))
        message = f"{kernel_name(head.symbol)} regressed on {targets[0]}: {evidence(pair, survey)}."
        if targets[1:]:
            message += f" It also regressed on {listed(targets[1:])}."
        if pair.edited is False:
            message += " Its own source was not edited."
        if pair.waiver == "cold":
            message += f" It takes {pair.share:.2g}% of GPU time, so this only warns."
        advice = _advice(pair, f" on {targets[0]}" if targets[1:] else "")
        severity = severity_of(survey, positions)
        yield Note(message, advice, pairs=tuple(positions), file=head.file, line=head.line, severity=severity)
    if rest := [at for positions in groups[_MOST_EXPLAINED:] for at in positions]:
        message = f"{counted(len(groups) - _MOST_EXPLAINED, 'more kernel')} regressed."
        yield Note(message, pairs=tuple(rest), severity=severity_of(survey, rest))


def evidence(pair: Pair, survey: Survey) -> str:
    """Each breach of a regressed pair, such as `waves 3 → 2, scratch 28 → 140 B`."""
    assert pair.base
    terms = rules.terms(survey.policy, pair.kernel)
    return ", ".join(
        move(key, pair.base, pair.kernel)
        + (f" (budget {terms.budget[key]:,})" if policy.over_budget(METRICS[key], pair.kernel, terms) else "")
        for key in pair.breaches
    )


def _advice(pair: Pair, where: str) -> str:
    assert pair.base
    base, head = pair.base, pair.kernel
    name = kernel_name(head.symbol) + where
    gains = [metric.key for metric in _TRADED if (metric.harm(base, head) or 0) < -(metric.allowance or 0)]
    if gains:
        costs, gained = (listed(move(key, base, head) for key in keys) for keys in (pair.breaches, gains))
        return f"{name} makes a trade: {costs}, for {gained}. Time it, and accept the change if it pays."
    causes = [cause for key in pair.breaches if (cause := _cause(METRICS[key], base, head))]
    return f"{name} {' It also '.join(causes[:2])}" if causes else f"{name} passed a limit that the settings set."


def _cause(metric: Metric, base: Kernel, head: Kernel) -> str | None:
    spills_more = (VGPR_SPILLS.harm(base, head) or 0) > (VGPR_SPILLS.allowance or 0)
    if metric is OCCUPANCY:
        if not (cuts := savings(head, base.occupancy or 0)):
            return "runs fewer waves: check its launch bounds and its `amdgpu_waves_per_eu`."
        limits, waves = listed(NOUNS[limit.key] for limit in cuts), counted(base.occupancy or 0, "wave")
        less = listed(f"{cut:,} B less" if limit.unit else f"{cut:,} fewer" for limit, cut in cuts.items())
        return f"is limited by {limits}: {less} would restore {waves}."
    if metric is VGPR_SPILLS:
        return "spills registers to memory: keep fewer values live at once, unroll less, or split the kernel."
    if metric is DYNAMIC_STACK:
        return "needs a dynamic stack, consistent with recursion, an indirect call or an array sized at run time."
    if metric is SCRATCH and not spills_more and not head.dynamic_stack:
        return (
            "gained scratch without spilling VGPRs, consistent with a private array or a call that was not inlined: "
            "shrink the array, or index it with constants."
        )
    return None


@diagnosis("over-budget")
def over_budget(survey: Survey) -> Iterator[Note]:
    """An added kernel breaks an absolute limit."""
    if positions := worst_first(survey, _breaking(survey, "added")):
        pair = survey.pairs[positions[0]]
        head, budget = pair.kernel, rules.terms(survey.policy, pair.kernel).budget
        excess = listed(
            f"{amount(METRICS[key], METRICS[key].of(head) or 0)} against a budget of {budget[key]:,}"
            for key in pair.breaches
        )
        message = f"The new kernel {kernel_name(head.symbol)} has {excess} on {head.target}."
        if len(positions) > 1:
            message += f" {counted(len(positions), 'new kernel')} in all are over budget."
        advice = "Lighten it, or give it a rule with its own budget."
        severity = severity_of(survey, positions)
        yield Note(message, advice, pairs=tuple(positions), file=head.file, line=head.line, severity=severity)


@diagnosis("heavy-new-kernel")
def heavy_new_kernel(survey: Survey) -> Iterator[Note]:
    """An added kernel has no base to regress from, so it is held against what is slow anywhere."""
    heavy = [
        at
        for at, pair in enumerate(survey.pairs)
        if pair.status == "added" and not (pair.explained_by or pair.breaches or pair.waiver) and _burdens(pair.kernel)
    ]
    if positions := worst_first(survey, heavy):
        kernels = [survey.pairs[at].kernel for at in positions]
        worst, burdens = kernels[0], listed(_burdens(kernels[0]), most=4)
        message = f"The new kernel {kernel_name(worst.symbol)} has {burdens} on {worst.target}."
        if others := [kernel.symbol for kernel in kernels if kernel.symbol != worst.symbol]:
            message += f" Also new and heavy: {kernel_names(others)}."
        yield Note(
            message,
            "If it runs often, shrink its private arrays or split it.",
            subject=str(sorted((symbols.stable_name(k.symbol), k.target, _burdens(k)) for k in kernels)),
            pairs=tuple(positions),
            file=worst.file,
            line=worst.line,
        )


def _burdens(kernel: Kernel) -> list[str]:
    heavy = (
        (VGPR_SPILLS, kernel.vgpr_spills),
        (SCRATCH, (kernel.scratch or 0) > _HEAVY_SCRATCH),
        (DYNAMIC_STACK, kernel.dynamic_stack),
        (OCCUPANCY, kernel.occupancy == 1),
    )
    return [amount(metric, metric.of(kernel) or 0) for metric, applies in heavy if applies]


@diagnosis("conditional-parallel")
def conditional_parallel(survey: Survey) -> Iterator[Note]:
    """On a combined construct a bare `if` also governs `parallel`, so the kernel carries a serial path too."""
    by_place = defaultdict(list)
    for at in worst_first(survey, _breaking(survey, "regressed")):
        pair = survey.pairs[at]
        if pair.directive and "parallel" in pair.directive.lower() and _UNQUALIFIED_IF.search(pair.directive):
            by_place[pair.kernel.file, pair.kernel.line].append(at)
    for (file, line), positions in list(by_place.items())[:_MOST_EXPLAINED]:
        pair = survey.pairs[positions[0]]
        assert pair.base
        cost = (
            f", consistent with {move(VGPR.key, pair.base, pair.kernel)}" if VGPR.harm(pair.base, pair.kernel) else ""
        )
        yield Note(
            f"The `if` clause of {kernel_name(pair.kernel.symbol)} also governs `parallel`{cost}.",
            "Write `if(target: …)` instead. The host fallback then runs in parallel.",
            subject=symbols.stable_name(pair.kernel.symbol),
            pairs=tuple(positions),
            file=file,
            line=line,
        )


@diagnosis("unstable-build")
def unstable_build(survey: Survey) -> Iterator[Note]:
    """A second build of the same sources did not repeat a regression."""
    if positions := [at for at, pair in enumerate(survey.pairs) if pair.unstable and pair.waiver != "ignored"]:
        pairs = [survey.pairs[at] for at in worst_first(survey, positions)]
        figures = listed(NOUNS[key] for pair in pairs for key in pair.unstable if key in NOUNS)
        yield Note(
            f"A second build did not repeat the change in {figures} of {kernel_names(p.kernel.symbol for p in pairs)}.",
            "The compiler's output varies from build to build here. If it keeps doing so, widen the allowance.",
            pairs=tuple(positions),
        )


@diagnosis("figure-unknown")
def figure_unknown(survey: Survey) -> Iterator[Note]:
    """A kernel changed, and a figure that the policy would have judged is missing."""
    missing = {
        at: keys for at, pair in enumerate(survey.pairs) if pair.status != "unchanged" and (keys := _unknown(pair))
    }
    if missing:
        kernels = [survey.pairs[at].kernel for at in missing]
        figures = listed(NOUNS[key] for keys in missing.values() for key in keys)
        yield Note(
            f"{kernel_names(kernel.symbol for kernel in kernels)} changed on {listed(k.target for k in kernels)}, "
            f"where {figures} could not be compared.",
            "Read the other figures yourself. For a new processor, upgrade kernelbot.",
            pairs=tuple(missing),
        )


def _unknown(pair: Pair) -> list[str]:
    if pair.base is None or pair.head is None or pair.waiver == "ignored":
        return []
    # Old code objects and hand-written assembly never give spills or a dynamic stack, and scratch shows both.
    needed = [metric for metric in _TRADED if metric in (OCCUPANCY, SCRATCH) or metric.of(pair.base) is not None]
    return [metric.key for metric in needed if metric.harm(pair.base, pair.head) is None]
