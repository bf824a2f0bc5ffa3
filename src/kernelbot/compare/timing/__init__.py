"""Decides from the runs' summaries what is slower, what is faster, and whether more runs would tell more."""

from collections.abc import Iterator, Sequence
from operator import attrgetter
from typing import TYPE_CHECKING

from msgspec.structs import replace

from kernelbot.compare.policy import terms
from kernelbot.model import symbols
from kernelbot.model.metrics import COUNTERS
from kernelbot.model.result import Comparison, Finding, Pair
from kernelbot.model.snapshot import code_differs
from kernelbot.model.timing import (
    ALLOWANCE_KEY,
    COPIES,
    DEFAULT_ALLOWANCE,
    LEAST_FAILING_SHARE,
    LEAST_RUNS,
    MOST_RUNS,
    REGROUPED,
    TOTAL,
    UNSCANNED,
    Time,
    Timing,
    durations,
)
from kernelbot.settings.schema import Policy

if TYPE_CHECKING:
    from kernelbot.compare.timing.judgement import Judgement

MOST_SECONDS = 900
"""No round begins once the runs have taken this long."""


_counters = attrgetter(*(metric.key for metric in COUNTERS))
_SUSPECT_RATIO = 1.02
_MOST_SUSPECTS = 100


def timed(comparison: Comparison, policy: Policy) -> Comparison:
    """With each pair's time, and the timing's judgement, made afresh from the summaries."""
    timing, pairs = comparison.timing, comparison.pairs
    times: dict[int, Time] = {}
    if timing and _is_comparable(timing):
        timing, times = _judgement(pairs, timing, policy).concluded()
    elif timing:
        timing = replace(timing, total=None, rest=None, copies=None, regrouped=None, unscanned=(), not_launched=0)
    elif not any(pair.time for pair in pairs):
        return comparison
    pairs = [replace(pair, time=times.get(at)) if pair.time or at in times else pair for at, pair in enumerate(pairs)]
    return replace(comparison, pairs=pairs, timing=timing)


def wants_round(pairs: Sequence[Pair], timing: Timing, policy: Policy) -> bool:
    """Whether to run each side twice more."""
    if timing.base_failure or timing.head_failure or timing.not_timed or timing.identical:
        return False
    runs = min(len(timing.base), len(timing.head))
    if runs < LEAST_RUNS:
        return True
    if runs >= MOST_RUNS or sum(run.wall or 0 for run in (*timing.base, *timing.head)) >= MOST_SECONDS:
        return False
    return _is_comparable(timing) and _judgement(pairs, timing, policy).is_open()


def is_changed(pair: Pair) -> bool:
    """Unless its code is known to be equal."""
    base, head = pair.base, pair.head
    if base is None or head is None or pair.code_differs:
        return True
    if _counters(base) != _counters(head) and any(metric.moved(base, head) for metric in COUNTERS):
        return True
    differs = code_differs(base, head)
    return base.fingerprint != head.fingerprint if differs is None else differs


def allowance(policy: Policy, pair: Pair | None = None) -> float | None:
    """In percent. None where the settings allow any slowdown, or ignore the kernel."""
    given = terms(policy, pair.kernel) if pair else None
    allowed = (given or policy).allow.get(ALLOWANCE_KEY, DEFAULT_ALLOWANCE)
    return None if allowed == "any" or (given and given.ignore) else allowed


def added_share(time: Time, timing: Timing) -> float:
    """The percent that it adds to the GPU time of the base's run."""
    return 100 * (time.head - time.base) / timing.total.base if timing.total else 0


def is_hidden(time: Time, timing: Timing) -> bool:
    """Whether the noise may hide a slowdown that would fail."""
    if time.status != "unsure" or (time.less_work and time.head < time.base):
        return False
    return added_share(replace(time, head=max(time.head, time.base * time.high)), timing) >= LEAST_FAILING_SHARE


def gpus(timing: Timing) -> list[str]:
    """The kinds that the runs name. Times on different ones cannot be compared."""
    runs = (*timing.base, *timing.head)
    targets, products = (sorted({name for run in runs if (name := getattr(run, key))}) for key in ("target", "gpu"))
    return max(products, targets, key=len)


def share(time: Time) -> str:
    """`22%`, `0.31%` or `under 0.01%`."""
    return "under 0.01%" if time.share < 0.01 else f"{time.share:.2g}%" if time.share < 10 else f"{time.share:.0f}%"


def answer(comparison: Comparison, pair: Pair) -> str | None:
    """What the runs say of a kernel, as a sentence. None where nothing was timed."""
    time = pair.time
    if comparison.timing is None or comparison.timing.total is None:
        return None
    if time is None or not time.head_launches:
        return "The run did not launch it, so it was not timed."
    if not time.base_launches:
        return f"It takes {share(time)} of the run's GPU time."
    if time.regrouped and (group := comparison.timing.regrouped):
        return f"With the kernels that it shares its work with, it takes {durations(group.base, group.head)}."
    figures = durations(time.base, time.head)
    if time.less_work and time.status != "slower":
        return f"Head's run gives it less work, so its time says little: {figures}."
    if time.status == "unsure":
        return f"The noise hid whether it is slower: {figures}."
    return f"It was timed as {'no slower' if time.status == 'same' else time.status}: {figures}."


def subject_of(name: str) -> str:
    """For a kernel that no scan has."""
    return UNSCANNED + symbols.stable_name(name)


def times_of(comparison: Comparison, finding: Finding) -> dict[int | str, Time]:
    """What a `slower` finding rests on, by the position of a pair or by a subject."""
    times = dict(_all_times(comparison))
    keys: Sequence[int | str] = [finding.subject] if finding.subject in times else finding.pairs
    return {key: times[key] for key in keys if key in times}


def suspected(comparison: Comparison) -> dict[int | str, Time]:
    """What to accept with a slowdown. The noise decides which of these a rerun would call slower."""
    times = dict(_all_times(comparison))
    slower = {key: time for key, time in times.items() if time.status == "slower"}
    near = [key for key, time in times.items() if key not in slower and time.head > time.base * _SUSPECT_RATIO]
    near.sort(key=lambda key: times[key].base - times[key].head)
    return slower | {key: times[key] for key in near[:_MOST_SUSPECTS]}


def _all_times(comparison: Comparison) -> Iterator[tuple[int | str, Time]]:
    if timing := comparison.timing:
        yield from (
            (at, pair.time) for at, pair in enumerate(comparison.pairs) if pair.time and not pair.time.regrouped
        )
        wholes = ((COPIES, timing.copies), (TOTAL, timing.total), (REGROUPED, timing.regrouped))
        yield from ((subject, time) for subject, time in wholes if time)
        yield from ((subject_of(name), time) for name, time in timing.unscanned if not time.regrouped)


def _is_comparable(timing: Timing) -> bool:
    runs = (*timing.base, *timing.head)
    if timing.not_timed or (timing.head_failure and timing.head_failure.is_its_own) or len(gpus(timing)) > 1:
        return False
    return bool(timing.base and timing.head) and all(
        any(each.launches and each.seconds >= 1e-9 for each in run.kernels) for run in runs
    )


def _judgement(pairs: Sequence[Pair], timing: Timing, policy: Policy) -> "Judgement":
    from kernelbot.compare.timing.judgement import Judgement  # A comparison without runs starts sooner without it.

    return Judgement(pairs, timing, policy)
