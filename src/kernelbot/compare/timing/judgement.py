"""Gives each kernel, the copies and the whole run a time and a status."""

from collections.abc import Sequence
from functools import cached_property
from math import exp, hypot, log, log1p, sqrt

from msgspec.structs import replace

from kernelbot.compare.timing import added_share, allowance, is_hidden
from kernelbot.compare.timing.noise import Noise, Sample, Shift
from kernelbot.compare.timing.series import Series, kernel_series, never_launched, of_runs, regrouped, together
from kernelbot.model.result import Pair
from kernelbot.model.timing import (
    CONVINCING_RUNS,
    COPIES,
    DEFAULT_ALLOWANCE,
    LEAST_FAILING_SHARE,
    LEAST_RUNS,
    REGROUPED,
    TOTAL,
    Time,
    TimeStatus,
    Timing,
)
from kernelbot.settings.schema import Policy

# The chance of a false alarm in one round: for all the changed kernels, for all the others, and for the total.
_CHANGED_RISK, _UNCHANGED_RISK, _TOTAL_RISK = 5e-4, 2e-4, 1e-4
_CLOCK_STEP = 0.15e-6  # Seconds by which the trace of a launch differs for no reason: a few ticks of the GPU's clock.
_LEAST_GAIN = log1p(DEFAULT_ALLOWANCE / 100)
_LARGEST_SHIFT = log(1e6) - 1e-9

_SUM_MARGIN = 4  # In deviations. A neighbour's interruptions fall alike run after run, so more runs do not shrink it.
_LEAST_CONTROL_SHARE = 0.1  # Controls that take less of the run may meet no interruption.
_LEAST_WITNESSES = 3
_CLEAR_GAIN = 0.98  # Of the base's time.


class Judgement:
    """A run falls into *parts*: each kernel that stands alone, the regrouped kernels together, and the copies."""

    def __init__(self, pairs: Sequence[Pair], timing: Timing, policy: Policy) -> None:
        self._pairs, self._policy = pairs, policy
        self._kernels = kernel_series(pairs, timing)
        self._members = {
            series
            for series in regrouped(self._kernels, timing)
            if series.extra_seconds <= 0 or allowance(policy, series.pair) is not None
        }
        self._group = together(REGROUPED, [each for each in self._kernels if each in self._members], timing)
        self._copies = of_runs(COPIES, timing, lambda run: [run.copies])
        self._total = of_runs(TOTAL, timing, lambda run: (*run.kernels, run.copies, run.unlisted))
        alone = [series for series in self._kernels if series not in self._members]
        self._parts = [
            *alone,
            *(each for each in (self._group, self._copies) if each.base.launches or each.head.launches),
        ]
        self._scales = _Scales(self._parts, self._total, policy)
        self._less_work = any(series.less_work for series in [*alone, self._group])
        self._timing = replace(timing, total=self._scales.total(self._total, self._less_work))

    def concluded(self) -> tuple[Timing, dict[int, Time]]:
        """The timing with its judgement, and each time by the position of its pair."""
        times = {series: self._scales.time(series) for series in self._parts}
        rest = self._rest(times)
        summed = {series: time for series, time in times.items() if time.by_sums and time.status != "unsure"}
        total = self._scales.total(self._total_with(summed), self._less_work)
        if group := times.get(self._group):
            group = _as_group(group, rest, self._group.less_work)
            for series in self._members:
                times[series] = replace(self._scales.time(series), status=group.status, regrouped=True, clears=False)
        if (copies := times.get(self._copies)) and copies.status == "faster" and self._less_work:
            copies = replace(copies, status="same", less_work=True)
        timing = replace(
            self._timing,
            total=total,
            rest=rest,
            copies=copies,
            regrouped=group,
            unscanned=tuple((series.name, times[series]) for series in self._kernels if not series.positions),
            not_launched=never_launched(self._pairs, self._kernels),
        )
        return timing, {at: times[series] for series in self._kernels for at in series.positions}

    def is_open(self) -> bool:
        """Whether more runs could change an answer that matters."""
        times = {}
        for series in self._parts:
            times[series] = self._scales.time(series)
            # New kernels that replace none are judged in the total.
            if (series is not self._group or series.base.launches) and self._is_open(series, times[series]):
                return True
        return self._is_open(self._total, self._rest(times))

    def _is_open(self, series: Series, time: Time) -> bool:
        if allowance(self._policy, series.pair) is None:
            return False
        if time.status == "slower":
            # Only the controls tell a slower kernel from a slower machine, and they cannot speak for one of their own.
            is_witnessed = series.is_suspect and series is not self._total and self._scales.controls >= _LEAST_WITNESSES
            is_counted = time.head_launches > time.base_launches * (1 + DEFAULT_ALLOWANCE / 100)
            return self._scales.runs < CONVINCING_RUNS and not (is_witnessed or is_counted)
        return is_hidden(time, self._timing) or (time.status == "unsure" and series.is_changed and not time.less_work)

    def _rest(self, times: dict[Series, Time]) -> Time:
        """The total, with head's time in each settled part brought to the base's."""
        settled = {}
        for series, time in times.items():
            if self._is_settled(series, time):
                levelled = (seconds * time.base / time.head if time.head else time.base for seconds in time.head_runs)
                settled[series] = replace(time, head_runs=tuple(levelled))
        return self._scales.total(self._total_with(settled), less_work=False)

    def _total_with(self, times: dict[Series, Time]) -> Series:
        """The total, with these runs in place of their parts' own."""
        base, head = self._total.base, self._total.head
        for series, time in times.items():
            base, head = base.exchanged(series.base, time.base_runs), head.exchanged(series.head, time.head_runs)
        return Series(TOTAL, base, head, is_sum=True)

    def _is_settled(self, series: Series, time: Time) -> bool:
        """A gain, which excuses nothing, or a loss that has a verdict of its own."""
        if series is self._group and not time.base:
            return False
        allowed, usual = allowance(self._policy, series.pair), allowance(self._policy)
        if allowed is None or (usual is not None and allowed > usual) or time.by_sums:
            return True
        if time.status == "slower":
            return added_share(time, self._timing) >= LEAST_FAILING_SHARE
        return time.head < time.base and (time.less_work or time.high < _CLEAR_GAIN)


class _Scales:
    """Weighs each series against the noise that all of them show."""

    def __init__(self, parts: Sequence[Series], total: Series, policy: Policy) -> None:
        self._policy = policy
        self._base_total, self._head_total = total.base.typical, total.head.typical
        self._least = 1e-6 * self._base_total
        self._samples = {each: self._typical(each) for each in parts if each.base.launches and each.head.launches}
        self._controls = [series for series in self._samples if series.is_control]
        self.runs, self.controls = min(len(total.base.each), len(total.head.each)), len(self._controls)
        samples = [*self._samples.values()] or [self._typical(total)]
        self._noise = Noise(samples, [self._samples[series] for series in self._controls])
        self._weight = min(hypot(*(series.base.typical for series in parts)) / self._base_total, 1)

        # A steady kernel cannot cross its allowance by chance, so only the others share the risk.
        noisy = [each for each, sample in self._samples.items() if self._noise.scatter(sample) > self._limit(each) / 4]
        suspects = sum(series.is_suspect for series in noisy)
        self._risks = {True: _CHANGED_RISK / (suspects + 1), False: _UNCHANGED_RISK / (len(noisy) - suspects + 1)}

    def time(self, series: Series) -> Time:
        shift = self._noise.shift(self._samples.get(series) or self._typical(series), self._risks[series.is_suspect])
        limit = self._limit(series)
        status, sums = self._checked_by_sums(series, self._status(series, shift, limit), limit)
        less_work = series.less_work and not series.is_sum
        if less_work and status != "slower" and self.runs >= LEAST_RUNS:
            # With the same grids, single launches can still be compared.
            is_level = status == "same" if series.grid_ratio else shift.high - log(series.work_ratio or 1) <= limit
            status = "same" if is_level else "unsure"
        clears = status in ("same", "faster") and series.same_launches and series.is_certain
        return replace(self._record(series, sums or shift, status, bool(sums)), less_work=less_work, clears=clears)

    def total(self, series: Series, less_work: bool) -> Time:
        shift = self._noise.shift(self._typical(series), _TOTAL_RISK, self._weight)
        status = self._status(series, shift, self._limit(series))
        status = "same" if less_work and status == "faster" else status
        return replace(self._record(series, shift, status), less_work=less_work)

    def _status(self, series: Series, shift: Shift, limit: float) -> TimeStatus:
        if self.runs < LEAST_RUNS:
            return "unsure"
        if shift.is_real and shift.low > limit:
            return "slower"
        if shift.is_real and shift.high < -max(_LEAST_GAIN, _resolution(series)):
            return "faster"
        return "same" if shift.high <= limit else "unsure"

    def _checked_by_sums(self, series: Series, status: TimeStatus, limit: float) -> tuple[TimeStatus, Shift | None]:
        """A median misleads where launches of one shape differ in their work. On a quiet GPU, the sums tell."""
        if self.runs < LEAST_RUNS or (series.base.is_even and series.head.is_even):
            return status, None
        sample = self._summed(series)
        seconds, squares = self._unrest
        if series.is_control:
            seconds, squares = seconds - series.base.typical, max(squares - self._wandering(series), 0)
        is_watched = seconds >= _LEAST_CONTROL_SHARE * self._base_total
        unrest = sqrt(squares / seconds) if seconds > self._least else 0
        margin = _SUM_MARGIN * max(unrest, sample.deviation, self._noise.least_deviation)
        sums = Shift(*sample.means, sample.shift - margin, sample.shift + margin, is_real=True)
        if status != "slower" and sums.low > limit and sample.shift - self._typical(series).shift > _LEAST_GAIN / 2:
            return "slower" if is_watched and series.is_changed and self.runs >= CONVINCING_RUNS else "unsure", sums
        if (status == "slower" and sums.high < limit) or (status == "faster" and sums.low > -_LEAST_GAIN / 2):
            return "same" if is_watched and sums.high < limit else "unsure", sums
        return status, None

    @cached_property
    def _unrest(self) -> tuple[float, float]:
        """The controls' seconds, and their wandering."""
        return sum(series.base.typical for series in self._controls), sum(map(self._wandering, self._controls))

    def _wandering(self, control: Series) -> float:
        """The square of how far its sums differ, weighted by its seconds."""
        sample = self._summed(control)
        return control.base.typical * (sample.shift**2 + sample.deviation**2)

    def _typical(self, series: Series) -> Sample:
        return Sample.of(series.base.seconds, series.head.seconds, self._least)

    def _summed(self, series: Series) -> Sample:
        return Sample.of(series.base.summed, series.head.summed, self._least)

    def _limit(self, series: Series) -> float:
        allowed = allowance(self._policy, series.pair)
        return max(log1p((DEFAULT_ALLOWANCE if allowed is None else allowed) / 100), _resolution(series))

    def _record(self, series: Series, shift: Shift, status: TimeStatus, by_sums: bool = False) -> Time:
        base, head = series.base, series.head
        low, high = (round(exp(min(bound, _LARGEST_SHIFT)), 4) for bound in (shift.low, shift.high))
        return Time(
            base=round(shift.base, 9) if base.launches else 0,
            head=round(shift.head, 9) if head.launches else 0,
            status=status,
            share=round(min(100 * head.typical / self._head_total, 100), 3),
            low=low,
            high=high,
            base_launches=base.launches,
            head_launches=head.launches,
            base_runs=tuple(base.summed if by_sums else base.seconds),
            head_runs=tuple(head.summed if by_sums else head.seconds),
            grid_ratio=series.grid_ratio,
            workgroups=series.workgroups,
            by_sums=by_sums,
            launches=series.launches,
        )


def _resolution(series: Series) -> float:
    """The least shift that the clock can show."""
    base = series.base
    return log1p(_CLOCK_STEP * base.launches / base.typical) if base.typical and series.more_launches <= 0 else 0


def _as_group(time: Time, rest: Time, less_work: bool) -> Time:
    """New kernels that replace none are judged in the total. Whether fewer kernels do all the work, nothing shows."""
    if not time.base:
        is_to_blame = rest.status in ("slower", "unsure") and time.head > (rest.head - rest.base) / 2 > 0
        return replace(time, status=rest.status if is_to_blame else "same")
    is_shrunk = less_work and (time.status == "faster" or not time.head)
    return replace(time, status="same", less_work=True) if is_shrunk else time
