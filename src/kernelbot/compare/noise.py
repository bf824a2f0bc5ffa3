"""Whether two sets of runs differ by more than the noise.

The run is the unit of evidence. Each figure is a difference of logarithms, so 0.05 is about 5%. A *control* is a kernel
whose code and launches are equal on both sides, so that it shows what the machine does.
"""

from collections.abc import Sequence
from functools import cache
from math import atan, cos, exp, log, pi, sin, sqrt
from statistics import NormalDist, fmean, median, median_low
from typing import NamedTuple, Self

LEAST_RUNS = 2
"""Of each side. With fewer, the noise is unknown."""

CONVINCING_RUNS = 6
"""Of each side. A neighbour that comes and goes at random meets all of head's and none of the base's once in 4,096."""

_RUNS_TO_SPARE_ONE = 8
_STRAY = 10  # In standard deviations of the other runs.
_LEAST_CONTROLS = 8  # For their median to follow the machine, rather than one of them.
_RESTLESS = 0.01
_MACHINE_RISK = 1e-4
_LIKELY = 2  # In standard errors.
_MAD_TO_DEVIATION = 1.4826


class Sample(NamedTuple):
    """The logarithm of one thing's seconds in each run."""

    base: Sequence[float]
    head: Sequence[float]

    @classmethod
    def of(cls, base: Sequence[float], head: Sequence[float], least: float) -> Self:
        """`least` stands in for no time at all."""
        return cls(*([log(seconds or least) for seconds in runs] for runs in (base, head)))

    @property
    def shift(self) -> float:
        return fmean(self.head) - fmean(self.base)

    @property
    def means(self) -> tuple[float, float]:
        """In seconds."""
        return exp(fmean(self.base)), exp(fmean(self.head))

    @property
    def freedom(self) -> int:
        return len(self.base) + len(self.head) - 2

    @property
    def deviation(self) -> float:
        """From run to run, within a side."""
        squares = sum((value - mean) ** 2 for runs in self for mean in [fmean(runs)] for value in runs)
        return sqrt(squares / self.freedom) if self.freedom else 0

    @property
    def scale(self) -> float:
        """From a deviation to the standard error of `shift`."""
        return sqrt(1 / len(self.base) + 1 / len(self.head))

    def minus(self, other: "Sample") -> "Sample":
        return Sample(*([a - b for a, b in zip(*sides, strict=True)] for sides in zip(self, other, strict=True)))

    def without_stray(self) -> "Sample":
        """One interruption of a short kernel would otherwise hide any answer."""
        if min(map(len, self)) < _RUNS_TO_SPARE_ONE:
            return self
        base, head = sorted(self.base), sorted(self.head)
        if base[-1] - median(base) > head[-1] - median(head):
            rest, excess = Sample(base[:-1], head), base[-1] - median(base)
        else:
            rest, excess = Sample(base, head[:-1]), head[-1] - median(head)
        return rest if excess > _STRAY * rest.deviation else self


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


class Noise(NamedTuple):
    """What all the kernels together say of the machine."""

    pace: Sample | None  # What it added to each run, where it changed from run to run and is taken out.
    least_deviation: float  # Two runs agree closely by chance often enough, so none is believed below this.
    usual_deviation: float
    spread: float  # Of the controls' shifts, which more runs need not shrink.
    against_head: float  # What it may have added to head's runs.
    against_base: float

    @classmethod
    def of(cls, kernels: Sequence[Sample], controls: Sequence[Sample]) -> Self:
        convincing = min(map(len, kernels[0])) >= CONVINCING_RUNS
        pace, unexplained = _pace(controls, convincing)
        kernels, controls = ([_steadied(each, pace) for each in group] for group in (kernels, controls))
        deviations = sorted(each.deviation for each in kernels)
        shifts = sorted(each.shift for each in controls) or [0.0]
        centre = median_low(shifts)
        spread = _MAD_TO_DEVIATION * median_low(abs(shift - centre) for shift in shifts)
        if convincing:
            # By now it is the change that slows equal code. Noise would as often have sped it up.
            spread, against_head, against_base = min(spread, max(-shifts[len(shifts) // 6], 0)), 0.0, 0.0
        else:
            # A neighbour may slow only some kernels. Up to a tenth of the controls, and at least one, may be guilty.
            innocent = shifts[: -max(len(shifts) // 10, 1)]
            against_head, against_base = max([0, *innocent]), max(-centre, 0) if innocent else 0
        least, usual = deviations[(len(deviations) - 1) // 4], median_low(deviations)
        return cls(pace, least, usual, spread, against_head, against_base + unexplained)

    def scatter(self, sample: Sample) -> float:
        """The standard error of its shift."""
        steady = _steadied(sample, self.pace)
        return steady.deviation * steady.scale

    def shift(self, sample: Sample, risk: float, weight: float = 1) -> Shift:
        """`risk` is the chance of calling noise real. `weight` is below 1 for a sum, where kernels' noise cancels."""
        steady = _steadied(sample, self.pace)
        shift, deviation, scale = steady.shift, steady.deviation, steady.scale
        # Student's margin holds however noisy this one is, and the controls' however repeatable the noise is.
        own = student(risk, max(steady.freedom, 1)) * max(deviation, weight * self.least_deviation) * scale
        margin = max(own, _normal(risk) * weight * self.spread)
        likely = _LIKELY * max(max(deviation, weight * self.usual_deviation) * scale, weight * self.spread)
        # Taking the machine out must not make a difference where the clock saw none.
        is_real = abs(shift) > margin and (self.pace is None or sample.shift / shift > 1 / 4)
        low, high = shift - likely - self.against_head, shift + likely + self.against_base
        return Shift(*steady.means, low, high, is_real)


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


def _steadied(sample: Sample, pace: Sample | None) -> Sample:
    return (sample.minus(pace) if pace else sample).without_stray()


def _pace(controls: Sequence[Sample], convincing: bool) -> tuple[Sample | None, float]:
    """What slowed all the controls in each run, and by how much more it slowed head's than chance explains."""
    if len(controls) < _LEAST_CONTROLS:
        return None, 0
    centred = [
        [value - mean for value in runs]
        for each in controls
        for runs in [[*each.base, *each.head]]
        for mean in [fmean(runs)]
    ]
    by_run, split = [median(run) for run in zip(*centred, strict=True)], len(controls[0].base)
    pace = Sample(by_run[:split], by_run[split:])
    error = pace.deviation * pace.scale
    if pace.deviation < _RESTLESS or (convincing and abs(pace.shift) > student(_MACHINE_RISK, pace.freedom) * error):
        return None, 0
    return pace, max(pace.shift - _LIKELY * error, 0)
