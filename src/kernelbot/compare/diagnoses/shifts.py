"""Findings about many kernels that moved for one reason."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from kernelbot.compare.diagnoses import Note, diagnosis
from kernelbot.compare.diagnoses.advice import surroundings
from kernelbot.compare.diagnoses.phrases import (
    all_cleared,
    amount,
    evidence,
    flags_changed,
    image_names,
    kernel_name,
    kernel_names,
    sentences,
    severity_of,
    worst_first,
)
from kernelbot.compare.survey import Survey
from kernelbot.model import names
from kernelbot.model.families import template_of
from kernelbot.model.metrics import AGPR, LDS, SCRATCH, SGPR, VGPR, VGPR_SPILLS, Metric, counters_moved
from kernelbot.model.occupancy import vgpr_limit
from kernelbot.model.result import Pair, count_kernels
from kernelbot.model.snapshot import Image, needs_the_flag
from kernelbot.model.text import code
from kernelbot.settings.schema import DEFAULT_STABILIZE_OPTION

FEWEST_SHIFTED = 3

_SHIFTING = (LDS, SCRATCH, VGPR_SPILLS, VGPR, AGPR, SGPR)  # The most telling first.
_MOST_FINDINGS = 3
_SMALLEST_BLOCK = 4  # VGPRs are allocated in blocks.
_CAP_LDS = 512  # The OpenMP runtime's shared state, which the Attributor removes until it gives up.
_FEWEST_AT_THE_CAP = 8  # Each kernel adds a few accesses at most, so a handful never reach the cap.


def fits_the_cap(pairs: Sequence[Pair]) -> bool:
    """Whether an image's matched pairs moved as they do when the Attributor gives up on it."""
    untouched = [pair for pair in pairs if not pair.edited and needs_the_flag(pair.kernel)]
    shifted = [pair for pair in untouched if rise(LDS, pair) == _CAP_LDS]
    # A kernel that needed the runtime's state before has nothing to gain.
    return len(shifted) >= max(_FEWEST_AT_THE_CAP, 0.75 * len(untouched)) and 2 * sum(
        rise(SCRATCH, pair) > 0 for pair in shifted
    ) > len(shifted)


@diagnosis("image-wide-shift")
def image_wide_shift(survey: Survey) -> Iterator[Note]:
    """At least three of an image's untouched kernels, and more than half, moved by the same amount."""
    shifts: dict[tuple[Metric, int], dict[Image, list[int]]] = defaultdict(dict)
    for name, image in survey.images.items():
        if found := _shift(survey, image.matched):
            metric, step, positions = found
            shifts[metric, step][name] = positions
    for (metric, step), images in shifts.items():
        shifted = [at for positions in images.values() for at in positions]
        # A gain explains no regression, and neither do a few SGPRs.
        explained = _not_by_their_own_edit(survey, shifted, regressions=step > 0 and metric is not SGPR)
        capped = any(fits_the_cap([survey.pairs[at] for at in survey.images[name].matched]) for name in images)
        if not capped and _has_cause(survey, explained):
            continue
        matched = [at for name in images for at in survey.images[name].matched]
        verb = "gained" if step > 0 else "shed"
        what = f"kernels ({image_names(list(images))}) each {verb} {amount(metric, abs(step))}."
        note = Note(
            f"{survey.count(shifted):,} of {survey.count(matched):,} {what}{_toll(survey, explained)}",
            subject=f"{len(shifted):,} of {len(matched):,} {what}",
            pairs=tuple(explained),
            metric=metric.key,
        )
        if step < 0:
            yield note._replace(severity="advice")
        else:
            advice = _cap_advice(survey) if capped else _shift_advice(survey, images)
            yield note._replace(advice=advice, severity=severity_of(survey, explained))


@diagnosis("shared-registers")
def shared_registers(survey: Survey) -> Iterator[Note]:
    """Different kernels rose to the very same register counts: one cause, not several."""
    signatures: dict[tuple[int | None, int | None], dict[Image, list[int]]] = defaultdict(dict)
    for name, image in survey.images.items():
        if _shift(survey, image.matched):
            continue
        risen = [at for at in _moved(survey, image.matched) if rise(VGPR, survey.pairs[at]) > 0]
        groups = defaultdict(list)
        for at in risen:
            if not survey.pairs[at].edited:
                groups[survey.pairs[at].kernel.vgpr, survey.pairs[at].kernel.agpr].append(at)
        for signature, positions in groups.items():
            if (
                len(positions) > 1
                and _beyond_chance(survey, positions, len(risen))
                and not _has_cause(survey, positions)
            ):
                signatures[signature][name] = positions
    findings = [_shared_registers(survey, images) for images in signatures.values()]
    return iter(sorted(findings, key=lambda one: (one.severity != "fail", -len(one.pairs)))[:_MOST_FINDINGS])


def rise(metric: Metric, pair: Pair) -> int:
    return (metric.harm(pair.base, pair.head) or 0) if pair.base and pair.head else 0


def _shift(survey: Survey, matched: list[int]) -> tuple[Metric, int, list[int]] | None:
    moved = _moved(survey, matched)
    enough = max(FEWEST_SHIFTED, sum(not survey.pairs[at].edited for at in matched) // 2 + 1)
    if len(moved) < enough:
        return None
    found = []
    for metric in _SHIFTING:
        steps = {at: step for at in moved if (step := rise(metric, survey.pairs[at]))}
        for step, count in Counter(step for at, step in steps.items() if not survey.pairs[at].edited).most_common(1):
            if count >= enough:
                found.append((metric, step, [at for at in steps if steps[at] == step]))
    return min(found, key=lambda shift: shift[1] < 0 or shift[0] is SGPR, default=None)


def _has_cause(survey: Survey, positions: list[int]) -> bool:
    """Another warning says why most of them moved. Any that regressed then get their rows back."""
    return 2 * sum(at in survey.causes for at in positions) > len(positions)


def _cap_advice(survey: Survey) -> str:
    mark = "That is the mark of an image that passed the Attributor's cap"
    if survey.comparison.stabilize.head == "applied":
        return f"{mark}, even with the flag. Raise its value in `stabilize-option` and in your build."
    if survey.comparison.stabilize.head == "unsupported":
        return f"{mark}. This compiler does not take the flag that raises it: split the image, or use one that does."
    flag = code(f"-Xoffload-linker -mllvm -Xoffload-linker {DEFAULT_STABILIZE_OPTION}")
    return f"{mark} of about 512 accesses. Link with {flag}."


def _shift_advice(survey: Survey, images: dict[Image, list[int]]) -> str:
    pairs = [survey.pairs[at] for positions in images.values() for at in positions]
    count = count_kernels(pair for pair in pairs if pair.edited is False)
    unchanged = f"The source of {count:,} of them is unchanged." if count else None
    if all(pair.edited is False for pair in pairs):
        unchanged = "Their source is unchanged."
    anyway = (
        "So many move alike only for one reason: compare the flags of the two builds, and the code that they share."
    )
    return sentences(unchanged, surroundings(survey, images) or anyway)


def _beyond_chance(survey: Survey, positions: list[int], risen: int) -> bool:
    """Instances of one template rise together anyway, and among many small rises a few always meet."""
    pairs = [survey.pairs[at] for at in positions]
    if _call_indirectly(survey, positions):
        return len({pair.kernel.symbol for pair in pairs}) > 1
    if 4 * len(pairs) < risen or not any(pair.breaches or rise(VGPR, pair) >= _SMALLEST_BLOCK for pair in pairs):
        return False
    return len({(template_of(pair.kernel) or names.name_of(pair.kernel), pair.kernel.line) for pair in pairs}) > 1


def _shared_registers(survey: Survey, images: dict[Image, list[int]]) -> Note:
    positions = worst_first(survey, (at for positions in images.values() for at in positions))
    head = survey.pairs[positions[0]].kernel
    registers = f"{head.vgpr} VGPRs" + (f" with {head.agpr} AGPRs" if head.agpr else "")
    if _call_indirectly(survey, positions):
        cause = "They make indirect or recursive calls, so each is charged for the hungriest function in the image."
        advice = "Lighten the function that is new or grew, or make the calls direct."
    else:
        at_limit = all(head.vgpr == vgpr_limit(survey.pairs[at].kernel) for at in positions)
        cause = (
            "That is all that their bounds allow." if at_limit else "That is consistent with one routine in them all."
        )
        advice = (
            flags_changed(survey.comparison.flag_changes) or "Look at what they share before looking at each kernel."
        )
    message = (
        f"{kernel_names(survey.pairs[at].kernel for at in positions)} ({image_names(list(images))}) "
        f"each rose to {registers}. {cause}{_toll(survey, positions)}"
    )
    return Note(message, advice, pairs=tuple(positions), metric=VGPR.key, severity=severity_of(survey, positions))


def _moved(survey: Survey, positions: list[int]) -> list[int]:
    """Those that no finding stands in for yet, and whose base had a body."""
    pairs = survey.pairs
    return [
        at
        for at in positions
        if pairs[at].status != "unchanged" and pairs[at].waiver not in ("ignored", "unstable")
        if counters_moved(pairs[at].base, pairs[at].head)
        if survey.judged[at].base and not pairs[at].explained_by
    ]


def _call_indirectly(survey: Survey, positions: list[int]) -> bool:
    return all(survey.pairs[at].kernel.dynamic_stack for at in positions)


def _not_by_their_own_edit(survey: Survey, positions: list[int], *, regressions: bool) -> list[int]:
    """A regressed kernel that the change edited keeps its own row."""
    pairs = survey.pairs
    return [at for at in positions if not pairs[at].breaches or (regressions and not pairs[at].edited)]


def _toll(survey: Survey, positions: Sequence[int]) -> str:
    """The finding replaces these rows, so it must still show the worst of them."""
    regressed = worst_first(survey, (at for at in positions if survey.pairs[at].breaches))
    if not regressed:
        return ""
    worst = survey.pairs[regressed[0]]
    count = survey.count(regressed)
    which = f"{count:,} regressed, worst" if count > 1 else "One regressed,"
    toll = f"{which} {kernel_name(worst.kernel)}: {evidence(worst, survey)}."
    return f" {sentences(toll, all_cleared(survey, regressed))}"
