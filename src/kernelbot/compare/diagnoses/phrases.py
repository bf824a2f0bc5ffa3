"""What findings share: their wording, their order and their figures."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import NamedTuple

from kernelbot.compare import policy
from kernelbot.compare.survey import Survey
from kernelbot.model.families import Template, is_slower, template_of
from kernelbot.model.harm import by_harm
from kernelbot.model.launch import launch_moved
from kernelbot.model.metrics import DYNAMIC_STACK, METRICS, OCCUPANCY, Metric
from kernelbot.model.occupancy import LaunchedKernel, resident_groups
from kernelbot.model.result import FlagChange, Pair, Severity, as_launched, count_kernels
from kernelbot.model.shortening import short_name, short_names
from kernelbot.model.snapshot import Image, Kernel
from kernelbot.model.source import Edit
from kernelbot.model.text import code, counted, place
from kernelbot.model.timing import durations

MOST_EXPLAINED = 20  # Findings of one kind.

_MOST_LISTED = 3
_SOURCES = {"default": "default ", "trace": "traced ", "profile": "profiled "}


def listed(items: Iterable[str], most: int = _MOST_LISTED) -> str:
    """`a`, `a and b`, or `a, b, c and 4 more`."""
    distinct = list(dict.fromkeys(items))
    shown = [*distinct[:most], f"{len(distinct) - most:,} more"] if len(distinct) > most else distinct
    return " and ".join(filter(None, (", ".join(shown[:-1]), *shown[-1:])))


def kernel_name(kernel: Kernel | str) -> str:
    return code(short_name(kernel))


def kernel_names(kernels: Iterable[Kernel | str]) -> str:
    """Where there are too many to name, the instances of a template are named as one."""
    distinct = list({one if isinstance(one, str) else one.symbol: one for one in kernels}.values())
    groups: dict[Hashable, list[Kernel | str]] = defaultdict(list)
    for at, one in enumerate(distinct):
        template = template_of(one) if len(distinct) > _MOST_LISTED and isinstance(one, Kernel) else None
        groups[template or at].append(one)
    shown = list(groups.items())[:_MOST_LISTED]
    words = [
        f"{len(its):,} instances of {code(template.name)}" if its[1:] and isinstance(template, Template) else code(name)
        for (template, its), name in zip(shown, short_names(its[0] for _, its in shown).values(), strict=True)
    ]
    more = len(distinct) - sum(len(its) for _, its in shown)
    return f"{', '.join(words)} and {more:,} more" if more else listed(words)


def image_names(images: Sequence[Image]) -> str:
    return f"{listed(code(image.binary) for image in images)}, {listed(image.target for image in images)}"


def amount(metric: Metric, number: int) -> str:
    """`8 VGPRs` or `512 B of LDS`."""
    if metric is DYNAMIC_STACK:
        return "a dynamic stack"
    return f"{number:,} B of {metric.noun}" if metric.unit else counted(number, metric.noun.removesuffix("s"))


def move(key: str, base: Kernel, head: Kernel) -> str:
    """`scratch 28 → 140 B`."""
    metric = METRICS[key]
    if metric is DYNAMIC_STACK:
        return "a dynamic stack appeared" if head.dynamic_stack else "the dynamic stack went"
    if metric is OCCUPANCY:
        return _waves_moved(base, head) + at_the_launch(base, head)
    return f"{metric.noun} {metric.of(base):,} → {metric.of(head):,} {metric.unit}".rstrip()


def _waves_moved(base: Kernel, head: Kernel) -> str:
    if base.wave_size and head.wave_size and base.wave_size != head.wave_size:
        before, after = ((kernel.occupancy or 0) * (kernel.wave_size or 0) for kernel in (base, head))
        return f"work-items for each SIMD {before:,} → {after:,}"
    if base.occupancy == head.occupancy and isinstance(base, LaunchedKernel) and isinstance(head, LaunchedKernel):
        before, after = (resident_groups(kernel, kernel.launch) for kernel in (base, head))
        return f"workgroups on a compute unit {before:,} → {after:,}"
    return f"waves {base.occupancy:,} → {head.occupancy:,}"


def at_the_launch(base: Kernel, head: Kernel) -> str:
    """` at its launch of 64 threads`, or nothing where the figures are the compiler's."""
    if not (isinstance(base, LaunchedKernel) and isinstance(head, LaunchedKernel)):
        return ""
    if head.launch.source == "assumed":
        return f" at {head.launch.workgroup:,} threads"
    return f" at its {_SOURCES.get(head.launch.source, '')}launch of {launch_moved(base.launch, head.launch)}"


def located(name: str, file: str | None, line: int | None) -> str:
    """`name` is code, and its place follows in brackets where that is known."""
    return f"{code(name)} ({where})" if (where := place(file, line)) else code(name)


def kernel_at(pair: Pair) -> str:
    """`m_flow::step` (flow.f90:12; copy 2 of 3)."""
    kernel = pair.kernel
    where = "; ".join(filter(None, (place(kernel.file, kernel.line), pair.copy)))
    return kernel_name(kernel) + (f" ({where})" if where else "")


def kernels_at(pairs: Sequence[Pair]) -> str:
    """The first kernel with its place, and a count of the others. Their targets count once."""
    return kernel_at(pairs[0]) + (f" and {more_kernels(pairs)}" if count_kernels(pairs) > 1 else "")


def more_kernels(pairs: Sequence[Pair]) -> str:
    """`3 more kernels` than the first, or `3 more instances` of its template."""
    return counted(count_kernels(pairs) - 1, "more instance" if are_one_family(pairs) else "more kernel")


def are_one_family(pairs: Sequence[Pair]) -> bool:
    template = template_of(pairs[0].kernel)
    return template is not None and all(template_of(pair.kernel) == template for pair in pairs)


class Introduction(NamedTuple):
    """How a finding speaks of its kernels. A family is summed up once, by the finding that has its worst instance."""

    family: str | None  # The summary of the first kernel's.
    first: str  # The subject of a sentence on that kernel.
    others: int  # The kernels that are not in that family.
    other_families: str | None


def introduce(survey: Survey, positions: Sequence[int], *, by_time: bool = False) -> Introduction:
    """Where a family's worst instance is slower, that is for the finding that goes `by_time`."""
    first, own = kernel_at(survey.judged[positions[0]]), set(positions)
    found = {family.template: family for family in map(survey.families.of, positions) if family}
    summed = {
        template: family
        for template, family in found.items()
        if (worst := family.positions[0]) in own and is_slower(survey.pairs[worst]) is by_time
    }
    leading = survey.families.of(positions[0])
    family = summed.pop(leading.template, None) if leading else None
    others = sentences(*(other.summary for other in list(summed.values())[:_MOST_LISTED])) or None
    if family is None:
        return Introduction(None, first, survey.count(positions) - 1, others)
    subject = f"The worst, {first}," if len(family.worse) > 1 else first
    return Introduction(family.summary, subject, survey.count(own.difference(family.positions)), others)


def of_group(pairs: Sequence[Pair], say: Callable[[str, Pair], str]) -> str:
    """What `say` says of the kernels that it is given in words, with a pair's figures.

    It speaks of them all only if it would say the same of each. Otherwise the first stands alone.
    """
    first = pairs[0]
    others = {pair.kernel.symbol: pair for pair in reversed(pairs) if pair.kernel.symbol != first.kernel.symbol}
    expected = say("", first)
    if all(say("", pair) == expected for pair in others.values()):
        return say(kernels_at(pairs), first)
    its = "its" if len(others) == 1 else "their"
    return f"{say(kernel_at(first), first)} So did {more_kernels(pairs)}, with figures of {its} own."


def of_worse_group(survey: Survey, positions: Sequence[int], say: Callable[[str, Pair], str]) -> str:
    """As `of_group`, for kernels that got worse. It sums up their families."""
    pairs, intro = [survey.judged[at] for at in positions], introduce(survey, positions)
    if intro.family is None:
        return sentences(of_group(pairs, say), intro.other_families)
    more = f"So did {counted(intro.others, 'more kernel')}." if intro.others else None
    return sentences(intro.family, say(intro.first, pairs[0]), more, intro.other_families)


def edit_at(edit: Edit) -> str:
    """`nw` (sizes.f90:3), and its old and new value."""
    values = f", {code(edit.was)} → {code(edit.value)}" if edit.was and edit.value else ""
    return located(edit.name, edit.file, edit.line) + values


def flags_changed(changes: Sequence[FlagChange], pattern: str = "") -> str | None:
    """A sentence on the flags that match `pattern`, if the change adds or drops any."""
    chosen = [change for change in changes if re.search(pattern, change.flag)]
    parts = [
        f"{verb} {listed(code(change.flag) for change in chosen if change.dropped is dropped)}"
        for verb, dropped in (("now passes", False), ("no longer passes", True))
        if any(change.dropped is dropped for change in chosen)
    ]
    if not chosen:
        return None
    where = place(chosen[0].file, chosen[0].line) or "by the compiler's own record"
    return f"The build {', and '.join(parts)} ({where})."


def sentences(*parts: str | None) -> str:
    return " ".join(filter(None, parts))


def worst_first(survey: Survey, positions: Iterable[int]) -> list[int]:
    return sorted(positions, key=lambda at: by_harm(survey.judged[at]))


def severity_of(survey: Survey, positions: Iterable[int]) -> Severity:
    return "fail" if any(policy.blocks(survey.pairs[at]) for at in positions) else "warn"


def excuse(pair: Pair) -> str | None:
    """Why its breaches only warn."""
    if pair.waiver == "timed" and pair.time:
        return f"It was timed as no slower ({durations(pair.time.base, pair.time.head)}), so this only warns."
    return f"It takes {pair.share:.2g}% of GPU time, so this only warns." if pair.waiver == "cold" else None


def all_cleared(survey: Survey, positions: Sequence[int]) -> str | None:
    """Why a finding about several kernels only warns."""
    waivers = {survey.pairs[at].waiver for at in positions}
    return "None was timed as slower, so this only warns." if waivers == {"timed"} else None


def evidence(pair: Pair, survey: Survey) -> str:
    """Each breach of a regressed pair, such as `waves 3 → 2, scratch 28 → 140 B`."""
    assert pair.base
    terms, launched = policy.terms(survey.policy, pair.kernel), as_launched(pair)
    assert launched.base
    return ", ".join(
        move(key, launched.base, launched.kernel)
        + (f" (budget {terms.budget[key]:,})" if policy.over_budget(METRICS[key], pair.kernel, terms) else "")
        for key in pair.breaches
    )
