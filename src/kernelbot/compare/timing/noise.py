"""Whether two sets of runs differ by more than the noise.

The run is the unit of evidence. Each figure is a difference of logarithms, so 0.05 is about 5%. A *control* is a kernel
whose code and launches are equal on both sides, so that it shows what the machine does.
"""

from collections.abc import Sequence
from functools import cache
from math import atan, cos, dist, exp, log, pi, sin, sqrt
from operator import sub
from statistics import NormalDist, fmean, median, median_low
from typing import NamedTuple, Self

from kernelbot.model.timing import CONVINCING_RUNS

_RUNS_TO_SPARE_ONE = 8
_STRAY = 10  # In standard deviations of the other runs.
_LEAST_CONTROLS = 8  # For their median to follow the machine, rather than one of them.
_RESTLESS = 0.01  # A machine whose pace varies less than this is left in, since taking it out adds noise too.
_LEAST_SEEN = 0.25  # The part of a shift that must show before the machine's pace is taken out.
_MACHINE_RISK = 1e-4
_LIKELY = 2  # In standard errors.
_MAD_TO_DEVIATION = 1.4826


class Sample:
    """The logarithm of one thing's seconds in each run."""

    __slots__ = ("base", "deviation", "freedom", "head", "means", "runs", "scale", "shift")

    def __init__(self, base: Sequence[float], head: Sequence[float]) -> None:
        self.base, self.head = base, head
        self.runs = min(len(base), len(head))
        before, after = sum(base) / len(base), sum(head) / len(head)
        self.means = exp(before), exp(after)  # In seconds.
        self.shift = after - before
        self.freedom = len(base) + len(head) - 2
        distance = dist([*base, *head], [before] * len(base) + [after] * len(head))
        self.deviation = distance / sqrt(self.freedom) if self.freedom else 0  # From run to run, within a side.
        self.scale = sqrt(1 / len(base) + 1 / len(head))  # From a deviation to the standard error of `shift`.

    @classmethod
    def of(cls, base: Sequence[float], head: Sequence[float], least: float) -> Self:
        """`least` stands in for no time at all."""
        return cls([log(seconds or least) for seconds in base], [log(seconds or least) for seconds in head])

    def minus(self, other: "Sample") -> "Sample":
        return Sample([*map(sub, self.base, other.base)], [*map(sub, self.head, other.head)])

    def without_stray(self) -> "Sample":
        """One interruption of a short kernel would otherwise hide any answer."""
        if self.runs < _RUNS_TO_SPARE_ONE:
            return self
        base, head = sorted(self.base), sorted(self.head)
        in_base, in_head = (runs[-1] - runs[len(runs) // 2] for runs in (base, head))
        rest = Sample(base[:-1], head) if in_base > in_head else Sample(base, head[:-1])
        return rest if max(in_base, in_head) > _STRAY * rest.deviation else self


class Shift(NamedTuple):
    """How much longer head takes."""

    base: float  # Seconds.
    head: float
    low: float  # With `high`, the likely range.
    high: float
    is_real: bool  # Noise does not explain it, even among all the kernels that were tried.

    @property
    def estimate(self) -> float:
        return log(self.head / self.base)


class Noise:
    """What all the kernels together say of the machine."""

    def __init__(self, kernels: Sequence[Sample], controls: Sequence[Sample]) -> None:
        is_convincing = kernels[0].runs >= CONVINCING_RUNS
        self._pace, unexplained = _pace(controls, is_convincing)
        self._steady: dict[Sample, Sample] = {}

        deviations = sorted(self._steadied(each).deviation for each in kernels)
        # A few runs agree closely by chance often enough, so no deviation is believed below the lower quartile.
        self.least_deviation = deviations[(len(deviations) - 1) // 4]
        self._usual_deviation = median_low(deviations)

        shifts = sorted(self._steadied(each).shift for each in controls) or [0.0]
        centre = median_low(shifts)
        self._spread = _MAD_TO_DEVIATION * median_low(abs(shift - centre) for shift in shifts)
        # What the machine may have added to each side's runs.
        self._against_head, self._against_base = 0.0, unexplained
        if is_convincing:
            # By now it is the change that slows equal code. Noise would as often have sped it up.
            self._spread = min(self._spread, max(-shifts[len(shifts) // 6], 0))
        # A neighbour may slow only some kernels. The slowest tenth of the controls, or one, may be the change's doing.
        elif innocent := shifts[: -max(len(shifts) // 10, 1)]:
            self._against_head = max(innocent[-1], 0)
            self._against_base += max(-centre, 0)

    def scatter(self, sample: Sample) -> float:
        """The standard error of its shift."""
        steady = self._steadied(sample)
        return steady.deviation * steady.scale

    def shift(self, sample: Sample, risk: float, weight: float = 1) -> Shift:
        """`risk` is the chance of calling noise real. `weight` is below 1 for a sum, where kernels' noise cancels."""
        steady = self._steadied(sample)
        shift, deviation, spread = steady.shift, steady.deviation, weight * self._spread
        # Student's margin holds however noisy this one is, and the controls' however repeatable the noise is.
        own = student(risk, max(steady.freedom, 1)) * max(deviation, weight * self.least_deviation) * steady.scale
        margin = max(own, _normal(risk) * spread)
        likely = _LIKELY * max(max(deviation, weight * self._usual_deviation) * steady.scale, spread)
        # Taking the machine out must not make a difference where the clock saw none.
        is_real = abs(shift) > margin and (self._pace is None or sample.shift / shift > _LEAST_SEEN)
        return Shift(*steady.means, shift - likely - self._against_head, shift + likely + self._against_base, is_real)

    def _steadied(self, sample: Sample) -> Sample:
        if sample not in self._steady:
            self._steady[sample] = (sample.minus(self._pace) if self._pace else sample).without_stray()
        return self._steady[sample]


@cache
def student(risk: float, freedom: int) -> float:
    """The value that Student's t exceeds with probability `risk`."""
    low, high = 0.0, 1e12
    while high - low > 1e-4 * high:
        middle = sqrt(max(low, 1e-3) * high)
        low, high = (middle, high) if _beyond(middle, freedom) > risk else (low, middle)
    return high


def _beyond(t: float, freedom: int) -> float:
    """Student's tail, which is a finite series for whole degrees of freedom."""
    angle, is_odd = atan(t / sqrt(freedom)), freedom % 2
    term, series = cos(angle) if is_odd else 1.0, 0.0
    for power in range(is_odd, freedom - 1, 2):
        series += term
        term *= cos(angle) ** 2 * (power + 1) / (power + 2)
    within = 2 / pi * (angle + sin(angle) * series) if is_odd else sin(angle) * series
    return (1 - within) / 2


@cache
def _normal(risk: float) -> float:
    return -NormalDist().inv_cdf(risk)


def _pace(controls: Sequence[Sample], is_convincing: bool) -> tuple[Sample | None, float]:
    """What slowed all the controls in each run, and by how much more it slowed head's than chance explains."""
    if len(controls) < _LEAST_CONTROLS:
        return None, 0
    rows = [[*each.base, *each.head] for each in controls]
    centred = [[value - mean for value in row] for row, mean in zip(rows, map(fmean, rows), strict=True)]
    by_run, split = [median(run) for run in zip(*centred, strict=True)], len(controls[0].base)
    pace = Sample(by_run[:split], by_run[split:])
    error = pace.deviation * pace.scale
    if pace.deviation < _RESTLESS or (is_convincing and abs(pace.shift) > student(_MACHINE_RISK, pace.freedom) * error):
        return None, 0
    return pace, max(pace.shift - _LIKELY * error, 0)
