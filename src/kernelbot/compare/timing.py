"""Decides from the runs' summaries what is slower, what is faster, and whether more runs would tell more."""

from collections.abc import Iterator, Sequence
from math import exp, hypot, log, log1p, sqrt
from statistics import median
from typing import NamedTuple

from msgspec.structs import replace

from kernelbot.compare import launches
from kernelbot.compare.launches import Runs, Series
from kernelbot.compare.noise import CONVINCING_RUNS, LEAST_RUNS, Noise, Sample, Shift
from kernelbot.compare.policy import terms
from kernelbot.model import symbols
from kernelbot.model.result import Comparison, Finding, Pair
from kernelbot.model.timing import (
    ALLOWANCE_KEY,
    COPIES,
    DEFAULT_ALLOWANCE,
    LEAST_FAILING_SHARE,
    MOST_RUNS,
    REGROUPED,
    TOTAL,
    UNSCANNED,
    Time,
    TimeStatus,
    Timing,
    durations,
)
from kernelbot.settings.schema import Policy

MOST_SECONDS = 900
"""No round begins once the runs have taken this long."""


# The chance of a false alarm in one round: for all the changed kernels, for all the others, and for the total.
_CHANGED_RISK, _UNCHANGED_RISK, _TOTAL_RISK = 5e-4, 2e-4, 1e-4
_CLOCK_STEP = 0.15e-6  # Seconds by which the trace of a launch differs for no reason: a few ticks of the GPU's clock.
_LEAST_GAIN = log1p(DEFAULT_ALLOWANCE / 100)
_LARGEST_SHIFT = log(1e6) - 1e-9

_SUM_MARGIN = 4  # In deviations. A neighbour's interruptions fall alike run after run, so more runs do not shrink it.
_LEAST_CONTROL_SHARE = 0.1  # Controls that take less of the run may meet no interruption.
_LEAST_WITNESSES = 3

_SUSPECT_RATIO = 1.02
_MOST_SUSPECTS = 100


class _Verdicts(NamedTuple):
    timing: Timing  # With its judgement.
    times: dict[int, Time]  # By the position of a pair.
    is_open: bool  # More runs could change an answer that matters.


def timed(comparison: Comparison, policy: Policy) -> Comparison:
    """With each pair's time, and the timing's judgement, made afresh from the summaries."""
    if comparison.timing is None and not any(pair.time for pair in comparison.pairs):
        return comparison
    timing, times, _ = _judged(comparison.pairs, comparison.timing, policy) if comparison.timing else (None, {}, False)
    pairs = [
        replace(pair, time=times.get(at)) if pair.time or at in times else pair
        for at, pair in enumerate(comparison.pairs)
    ]
    return replace(comparison, pairs=pairs, timing=timing)


def wants_round(pairs: Sequence[Pair], timing: Timing, policy: Policy) -> bool:
    """Whether to run each side twice more."""
    if timing.base_failure or timing.head_failure or timing.not_timed or timing.identical:
        return False
    runs = min(len(timing.base), len(timing.head))
    if runs < LEAST_RUNS:
        return True
    spent = sum(run.wall or 0 for run in (*timing.base, *timing.head))
    return runs < MOST_RUNS and spent < MOST_SECONDS and _judged(pairs, timing, policy).is_open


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


def answer(comparison: Comparison, pair: Pair) -> str | None:
    """What the runs say of a kernel, as a sentence. None where nothing was timed."""
    time = pair.time
    if comparison.timing is None or comparison.timing.total is None:
        return None
    if time is None or not time.head_launches:
        return "The run did not launch it, so it was not timed."
    if not time.base_launches:
        return f"It takes {time.share:.2g}% of the run's GPU time."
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


def _judged(pairs: Sequence[Pair], timing: Timing, policy: Policy) -> _Verdicts:
    timing = replace(timing, total=None, rest=None, copies=None, regrouped=None, unscanned=(), not_launched=0)
    total = launches.of_runs(TOTAL, timing, lambda run: (*run.kernels, run.copies, run.unlisted))
    is_sound = timing.base and timing.head and all(total.base.seconds) and all(total.head.seconds)
    if (
        not is_sound
        or timing.not_timed
        or len(gpus(timing)) > 1
        or (timing.head_failure and timing.head_failure.is_its_own)
    ):
        return _Verdicts(timing, {}, False)

    kernels = launches.kernel_series(pairs, timing)
    members = launches.regrouped(kernels, timing)
    alone = [series for series in kernels if series not in members]
    group = launches.together(REGROUPED, [series for series in kernels if series in members]) if members else None
    copies = launches.of_runs(COPIES, timing, lambda run: [run.copies])
    parts = [*alone, *filter(None, [group]), *([copies] if copies.base.launches or copies.head.launches else [])]

    scales = _Scales(parts, total, policy)
    times = {series: scales.time(series) for series in parts}
    less_work = any(times[series].less_work for series in alone) or bool(group and not group.head.launches)
    timing = replace(timing, total=scales.total(total, less_work))
    rest = scales.total(
        _without(total, [each for each in parts if _is_settled(each, times[each], timing, policy)], times), False
    )
    if group:
        times[group] = _as_group(times[group], rest)
        times |= {
            series: replace(scales.time(series), status=times[group].status, regrouped=True, clears=False)
            for series in members
        }
    if less_work and copies in times and times[copies].status == "faster":
        times[copies] = replace(times[copies], status="same", less_work=True)
    timing = replace(
        timing,
        rest=rest,
        copies=times.get(copies),
        regrouped=times[group] if group else None,
        unscanned=tuple((series.name, times[series]) for series in kernels if not series.positions),
        not_launched=launches.never_launched(pairs, kernels),
    )
    asked = [(series, times[series]) for series in parts if allowance(policy, series.pair) is not None]
    is_open = any(_is_open(series, time, timing, scales) for series, time in [*asked, (total, rest)])
    return _Verdicts(timing, {at: times[series] for series in kernels for at in series.positions}, is_open)


class _Scales:
    """Weighs each series against the noise that all of them show."""

    def __init__(self, parts: Sequence[Series], total: Series, policy: Policy) -> None:
        self._policy = policy
        self._base_total, self._head_total = median(total.base.seconds), median(total.head.seconds)
        self._least = 1e-6 * self._base_total
        self.runs = min(len(total.base.each), len(total.head.each))
        self.controls = [series for series in parts if series.is_control]
        samples = {series: self._typical(series) for series in parts if series.base.launches and series.head.launches}
        self._noise = Noise.of(
            [*samples.values()] or [self._typical(total)], [samples[each] for each in self.controls if each in samples]
        )
        # A steady kernel cannot cross its allowance by chance, so only the others share the risk.
        noisy = [series for series, sample in samples.items() if self._noise.scatter(sample) > self._limit(series) / 4]
        changed = sum(map(_is_suspect, noisy))
        self._risks = {True: _CHANGED_RISK / (changed + 1), False: _UNCHANGED_RISK / (len(noisy) - changed + 1)}
        self._weight = min(hypot(*(median(series.base.seconds) for series in parts)) / self._base_total, 1)
        self._disturbances = {series: self._disturbance(series) for series in self.controls}
        self._control_seconds, self._control_squares = (
            sum(each[at] for each in self._disturbances.values()) for at in (0, 1)
        )

    def time(self, series: Series) -> Time:
        shift = self._noise.shift(self._typical(series), self._risks[_is_suspect(series)])
        limit = self._limit(series)
        status, sums = self._status(series, shift), None
        if self.runs >= LEAST_RUNS:
            status, sums = self._checked_by_sums(series, status, limit)
        less_work = series.less_work and not series.is_sum
        if less_work and status != "slower":
            # With the same grids, single launches can still be compared.
            is_level = (
                shift.high - log(series.work_ratio or 1) <= limit if series.grid_ratio is None else status == "same"
            )
            status = "same" if is_level and self.runs >= LEAST_RUNS else "unsure"
        clears = status in ("same", "faster") and series.same_launches and series.is_certain
        return replace(self._record(series, sums or shift, status, bool(sums)), less_work=less_work, clears=clears)

    def total(self, series: Series, less_work: bool) -> Time:
        shift = self._noise.shift(self._typical(series), _TOTAL_RISK, self._weight)
        status = self._status(series, shift)
        return replace(
            self._record(series, shift, "same" if less_work and status == "faster" else status), less_work=less_work
        )

    def _status(self, series: Series, shift: Shift) -> TimeStatus:
        limit, resolution = self._limit(series), _resolution(series)
        if self.runs < LEAST_RUNS:
            return "unsure"
        if shift.is_real and shift.low > limit:
            return "slower"
        if shift.is_real and shift.high < -max(_LEAST_GAIN, resolution):
            return "faster"
        return "same" if shift.high <= limit else "unsure"

    def _checked_by_sums(self, series: Series, status: TimeStatus, limit: float) -> tuple[TimeStatus, Shift | None]:
        """A median misleads where launches of one shape differ in their work. On a quiet GPU, the sums tell."""
        sample = Sample.of(series.base.summed, series.head.summed, self._least)
        own_seconds, own_squares = self._disturbances.get(series, (0, 0))
        seconds = self._control_seconds - own_seconds
        is_watched = seconds >= _LEAST_CONTROL_SHARE * self._base_total
        unrest = sqrt(max(self._control_squares - own_squares, 0) / seconds) if seconds > self._least else 0
        margin = _SUM_MARGIN * max(unrest, sample.deviation, self._noise.least_deviation)
        sums = Shift(*sample.means, sample.shift - margin, sample.shift + margin, True)
        if status != "slower" and sums.low > limit and sums.estimate - self._typical(series).shift > _LEAST_GAIN / 2:
            return "slower" if is_watched and series.is_changed and self.runs >= CONVINCING_RUNS else "unsure", sums
        if (status == "slower" and sums.high < limit) or (status == "faster" and sums.low > -_LEAST_GAIN / 2):
            return "same" if is_watched and sums.high < limit else "unsure", sums
        return status, None

    def _disturbance(self, control: Series) -> tuple[float, float]:
        """Its seconds, and those times the square of how far its sums wander."""
        sample, seconds = Sample.of(control.base.summed, control.head.summed, self._least), median(control.base.seconds)
        return seconds, seconds * (sample.shift**2 + sample.deviation**2)

    def _typical(self, series: Series) -> Sample:
        return Sample.of(series.base.seconds, series.head.seconds, self._least)

    def _limit(self, series: Series) -> float:
        allowed = allowance(self._policy, series.pair)
        return max(log1p((DEFAULT_ALLOWANCE if allowed is None else allowed) / 100), _resolution(series))

    def _record(self, series: Series, shift: Shift, status: TimeStatus, by_sums: bool = False) -> Time:
        base, head = series.base, series.head
        low, high = (round(exp(min(bound, _LARGEST_SHIFT)), 4) for bound in (shift.low, shift.high))
        base_runs, head_runs = (
            tuple(round(each, 9) for each in (side.summed if by_sums else side.seconds)) for side in (base, head)
        )
        return Time(
            round(shift.base, 9) if base.launches else 0,
            round(shift.head, 9) if head.launches else 0,
            status,
            round(min(100 * median(head.seconds) / self._head_total, 100), 3),
            low,
            high,
            base.launches,
            head.launches,
            base_runs,
            head_runs,
            grid_ratio=series.grid_ratio,
        )


def _resolution(series: Series) -> float:
    """The least shift that the clock can show."""
    seconds = median(series.base.seconds)
    return log1p(_CLOCK_STEP * series.base.launches / seconds) if seconds and series.more_launches <= 0 else 0


def _is_suspect(series: Series) -> bool:
    return series.is_changed or not series.same_launches


def _is_settled(series: Series, time: Time, timing: Timing, policy: Policy) -> bool:
    """Whether it is to be kept from the total: as a gain, which excuses nothing, or as a loss that has its verdict."""
    if not time.base:
        return series.name == COPIES and added_share(time, timing) >= LEAST_FAILING_SHARE and time.status == "slower"
    allowed, usual = allowance(policy, series.pair), allowance(policy)
    if allowed is None or (usual is not None and allowed > usual):
        return True
    if time.status == "slower":
        return added_share(time, timing) >= LEAST_FAILING_SHARE
    return time.status == "faster" or (time.head < time.base and (time.less_work or time.high < 1 / _SUSPECT_RATIO))


def _without(total: Series, settled: Sequence[Series], times: dict[Series, Time]) -> Series:
    """The total, with head's time in these brought to the base's."""
    head = total.head.seconds
    for series in settled:
        time = times[series]
        levelled = [each * time.base / time.head if time.head else time.base for each in series.head.seconds]
        head = [whole - own + level for whole, own, level in zip(head, series.head.seconds, levelled, strict=True)]
    runs = [replace(run, seconds=max(seconds, 0)) for run, seconds in zip(total.head.each, head, strict=True)]
    return Series(TOTAL, total.base, Runs(runs), is_sum=True)


def _as_group(time: Time, rest: Time) -> Time:
    """New kernels that replace none are judged in the total. Whether fewer kernels do all the work, nothing shows."""
    if not time.base:
        return replace(time, status=rest.status if rest.status != "faster" else "same")
    if not time.head:
        return replace(time, status="same", less_work=True)
    return time


def _is_open(series: Series, time: Time, timing: Timing, scales: _Scales) -> bool:
    if time.status == "slower":
        # Only the controls tell a slower kernel from a slower machine, and they cannot speak for one of their own.
        is_witnessed = (
            _is_suspect(series)
            and not (series.is_sum and series.name == TOTAL)
            and len(scales.controls) >= _LEAST_WITNESSES
        )
        is_counted = time.head_launches > time.base_launches * (1 + DEFAULT_ALLOWANCE / 100)
        return scales.runs < CONVINCING_RUNS and not (is_witnessed or is_counted)
    return is_hidden(time, timing) or (time.status == "unsure" and series.is_changed and not time.less_work)
