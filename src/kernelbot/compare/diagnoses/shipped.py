"""Findings about the binary that a project ships, which lacks the flag that kernelbot's builds have."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from kernelbot.compare.diagnoses import Note, diagnosis
from kernelbot.compare.diagnoses.phrases import amount, image_names, kernel_name, listed, move
from kernelbot.compare.diagnoses.shifts import fits_the_cap, rise
from kernelbot.compare.matching.binaries import stable_path
from kernelbot.compare.policy import assess, blocks
from kernelbot.compare.survey import Survey
from kernelbot.model.harm import by_harm
from kernelbot.model.metrics import COUNTERS, LDS, SCRATCH
from kernelbot.model.result import Comparison, Pair, count_kernels
from kernelbot.model.snapshot import Image, Kernel, needs_the_flag
from kernelbot.model.text import code, counted
from kernelbot.settings.schema import Policy

NEAR_THE_CAP = 450  # Kernels in one image. AMD's compilers give up near 512.

_AT_THE_CAP = "That is the mark of an image past the Attributor's cap."


@diagnosis("shipped-regression")
def shipped_regression(survey: Survey) -> Iterator[Note]:
    """The change makes kernels worse in the project's own build, in a way that the flag prevents."""
    comparison = survey.comparison
    if not (comparison.shipped and (caused := _caused(survey))):
        return
    change = comparison.shipped.change or ()
    how = (
        "This change drops the stabilizing flag"
        if _is_dropped(comparison)
        else "The project lacks the stabilizing flag"
    )
    images = _images(caused)
    matched = count_kernels(pair for pair in change if pair.base and pair.head and pair.head.image in images)
    cap = f" {_AT_THE_CAP}" if _at_the_cap(change) else ""
    yield Note(
        f"As shipped, {count_kernels(caused):,} of {counted(matched, 'kernel')} ({image_names(images)}) "
        f"{_toll(caused)}{cap} {how}, which prevents it.",
        _how_to_add(comparison),
        subject=str((sorted({stable_path(pair.kernel.binary) for pair in caused}), _steps(caused))),
        log=_to_paste(comparison),
        lead="As shipped",
        severity=None if any(map(blocks, caused)) else "warn",
    )


@diagnosis("flag-missing-in-project")
def flag_missing_in_project(survey: Survey) -> Iterator[Note]:
    """A project that does not pass the flag itself ships another binary than the one measured."""
    comparison, shipped = survey.comparison, survey.comparison.shipped
    if comparison.stabilize.head != "applied" or any(one.code == "shipped-regression" for one in survey.findings):
        return
    if shipped and (cost := _worse(shipped.cost, survey.policy)):
        subject, message = str(_steps(cost)), _standing_cost(survey, cost)
    elif _is_dropped(comparison) and comparison.stabilize.needed:
        measured = "Head is no worse without it, so far." if shipped else "Its cost was not measured."
        subject, message = "dropped", f"This change drops the stabilizing flag from the project's build. {measured}"
    elif not shipped and comparison.head.project_flag is False and (grown := _grown_near_the_cap(survey)):
        largest = max(survey.images[name].head_count for name in grown)
        subject = "grown"
        message = (
            f"An image grew to {largest:,} kernels ({image_names(grown)}), and only kernelbot passes the flag. "
            "Near 512 kernels the real build can be several times slower than the one measured here."
        )
    else:
        return
    yield Note(message, _how_to_add(comparison), subject=subject, log=_to_paste(comparison))


def is_worse(cost: Sequence[Pair], policy: Policy) -> bool:
    return bool(_worse(cost, policy))


def _worse(pairs: Sequence[Pair], policy: Policy) -> list[Pair]:
    """Judged, and worst first. The cliff slows kernels down also where it breaks no limit."""
    matched = [pair for pair in assess(list(pairs), policy) if pair.base and pair.head and pair.waiver != "ignored"]
    capped = _at_the_cap(matched)
    worse = (pair for pair in matched if pair.breaches or (pair.kernel.image in capped and rise(LDS, pair) > 0))
    return sorted(worse, key=by_harm)


def _caused(survey: Survey) -> list[Pair]:
    """The kernels that got worse as shipped, that the flag would help, and that no other finding is about."""
    shipped = survey.comparison.shipped
    if shipped is None or shipped.change is None:
        return []
    # The build as shipped was not timed.
    reported = {pair.head: set(pair.breaches) for pair in survey.pairs if pair.breaches and pair.waiver != "timed"}
    helped: dict[Kernel | None, set[str]] = {
        pair.head: reported.get(pair.base, set()) for pair in _worse(shipped.cost, survey.policy)
    }
    return [
        pair
        for pair in _worse(shipped.change, survey.policy)
        if pair.waiver != "slight" or rise(LDS, pair) > 0
        if pair.head in helped and not (pair.breaches and set(pair.breaches) <= helped[pair.head])
    ]


def _standing_cost(survey: Survey, cost: list[Pair]) -> str:
    shipped = survey.comparison.shipped
    assert shipped
    if shipped.base_failure:
        blame = f"Whether this change caused that is not known, since {shipped.base_failure.summary} for the base."
    else:
        blame = "This change did that." if _caused(survey) else "The base pays that too."
    cap = f" {_AT_THE_CAP}" if _at_the_cap(shipped.cost) else ""
    return (
        f"Without the stabilizing flag, as the project ships them, {counted(count_kernels(cost), 'kernel')} "
        f"({image_names(_images(cost))}) {_toll(cost)}{cap} {blame}"
    )


def _toll(pairs: list[Pair]) -> str:
    """Ends a sentence about the pairs, of which the worst comes first."""
    worst = pairs[0]
    assert worst.base
    moves = ", ".join(move(m.key, worst.base, worst.kernel) for m in COUNTERS if rise(m, worst) > 0)
    if count_kernels(pairs) == 1:
        return f"gets worse: in {kernel_name(worst.kernel)}, {moves}."
    steps = {metric: rise(metric, worst) for metric in (LDS, SCRATCH) if rise(metric, worst) > 0}
    sharing = {metric: [pair for pair in pairs if rise(metric, pair) == step] for metric, step in steps.items()}
    gains = listed(
        f"{'all' if alike == pairs else f'{count_kernels(alike):,}'} gain {amount(metric, steps[metric])}"
        for metric, alike in sharing.items()
        if count_kernels(alike) > 1
    )
    return f"get worse{f': {gains}' if gains else ''}. In {kernel_name(worst.kernel)}, {moves}."


def _steps(pairs: list[Pair]) -> list[tuple[str, int]]:
    return [
        (metric.key, max(rise(metric, pair) for pair in pairs)) for metric in COUNTERS if metric.allowance is not None
    ]


def _images(pairs: Sequence[Pair]) -> list[Image]:
    return list(dict.fromkeys(pair.kernel.image for pair in pairs))


def _at_the_cap(pairs: Sequence[Pair]) -> set[Image]:
    images = defaultdict(list)
    for pair in pairs:
        if pair.base and pair.head:
            images[pair.head.image].append(pair)
    return {name for name, matched in images.items() if fits_the_cap(matched)}


def _is_dropped(comparison: Comparison) -> bool:
    return bool(comparison.base.project_flag) and comparison.head.project_flag is False


def _grown_near_the_cap(survey: Survey) -> list[Image]:
    return [
        name
        for name, image in survey.images.items()
        if image.head_count > max(image.base_count, NEAR_THE_CAP)
        and any(needs_the_flag(survey.pairs[at].kernel) for at in image.matched + image.added)
    ]


def _how_to_add(comparison: Comparison) -> str:
    if comparison.paste is None:
        return (
            f"Link the project with {code(f'-Xoffload-linker -mllvm -Xoffload-linker {comparison.stabilize.option}')}."
        )
    return f"Add this to the link in {code(comparison.paste.file)}:" if comparison.paste.file else "Link with:"


def _to_paste(comparison: Comparison) -> tuple[str, ...]:
    return (comparison.paste.text,) if comparison.paste else ()
