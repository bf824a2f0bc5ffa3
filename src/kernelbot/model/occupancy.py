"""Waves per SIMD: the least of what VGPRs, SGPRs and workgroups with their LDS allow. These are LLVM 22's rules."""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from kernelbot.model.metrics import LDS, SGPR, VGPR, Metric
from kernelbot.model.processors import Family, family_of
from kernelbot.model.snapshot import Kernel

_SGPR_STEPS = ((80, 10), (88, 9), (100, 8))
_MOST_SGPRS = 112
_LARGEST_WORKGROUP = 1024
_BARRIERS_PER_CU = 16


class Step(NamedTuple):
    up_to: int
    waves: int


class _Limit(NamedTuple):
    used: int
    most: int  # That a kernel can have.
    waves: Callable[[int], int]  # For an amount of the resource. It never rises with the amount.

    @property
    def allows(self) -> int:
        return self.waves(self.used)

    def most_for(self, waves: int) -> int:
        """The largest amount that allows `waves`, or -1."""
        return bisect_left(range(self.most + 1), True, key=lambda amount: self.waves(amount) < waves) - 1


def occupancy(kernel: Kernel) -> int | None:
    return min((limit.allows for limit in _limits(kernel).values()), default=None)


def savings(kernel: Kernel, waves: int) -> dict[Metric, int]:
    """How much less of each limiting resource reaches `waves`. Empty if reached already, unknown or out of reach."""
    short = {metric: limit for metric, limit in _limits(kernel).items() if limit.allows < waves}
    cuts = {metric: (metric.of(kernel) or 0) - limit.most_for(waves) for metric, limit in short.items()}
    # A cut of nothing means that the compiler padded the VGPRs to honour `amdgpu_waves_per_eu`.
    return cuts if all(0 < cut <= (metric.of(kernel) or 0) for metric, cut in cuts.items()) else {}


def staircase(kernel: Kernel, metric: Metric) -> list[Step]:
    """Occupancy as one resource grows and the others stay. Empty if unknown, or if the resource never limits."""
    limits = _limits(kernel)
    if not (varied := limits.pop(metric, None)):
        return []
    ceiling = min(limit.allows for limit in limits.values())
    steps = [Step(-1, 0)]
    while (amount := steps[-1].up_to + 1) <= varied.most:
        waves = min(ceiling, varied.waves(amount))
        steps.append(Step(varied.most_for(waves), waves))
    return steps[1:]


def _limits(kernel: Kernel) -> dict[Metric, _Limit]:
    family = family_of(kernel.target)
    # The descriptor is what the hardware obeys. It can hold more than the code uses.
    vgpr = kernel.allocated_vgpr or kernel.vgpr
    if family is None or vgpr is None or kernel.lds is None or (family.rdna and not kernel.wave_size):
        return {}
    halved = 2 if family.rdna and kernel.wave_size == 64 else 1
    most_vgprs = 256 if family.has_wgp else family.vgpr_file // halved
    most_lds = family.lds_pool // 2 if family.has_wgp else family.lds_pool
    limits = {
        VGPR: _Limit(vgpr, most_vgprs, partial(_waves_by_vgprs, family, halved)),
        LDS: _Limit(kernel.lds, most_lds, partial(_waves_by_lds, family, kernel)),
    }
    if family.rdna:
        return limits
    if kernel.sgpr is None:
        return {}
    return limits | {SGPR: _Limit(kernel.sgpr, _MOST_SGPRS, partial(_waves_by_sgprs, family))}


def _waves_by_vgprs(family: Family, halved: int, vgprs: int) -> int:
    granules = max(_divide_up(vgprs, family.vgpr_granule // halved), 1)
    return _clamp(family.vgpr_file // family.vgpr_granule // granules, family)


def _waves_by_sgprs(family: Family, sgprs: int) -> int:
    return _clamp(next((waves for most, waves in _SGPR_STEPS if sgprs <= most), 7), family)


def _waves_by_lds(family: Family, kernel: Kernel, lds: int) -> int:
    half_pool = family.has_wgp and kernel.wgp_mode is False
    simds, pool = (2, family.lds_pool // 2) if half_pool else (4, family.lds_pool)
    barriers = _BARRIERS_PER_CU * (2 if family.has_wgp and not half_pool else 1)
    waves = _resident_waves(kernel, family.max_waves * simds, barriers, pool // max(lds, 1))
    return _clamp(_divide_up(max(waves), simds), family)


def _resident_waves(kernel: Kernel, slots: int, barriers: int, fit_in_lds: int) -> Iterator[int]:
    """The waves that share one pool of LDS, for each workgroup size that LLVM tries."""
    wave_size = kernel.wave_size or 64
    smallest = _divide_up(kernel.min_workgroup or 1, wave_size)
    largest = _divide_up(kernel.max_workgroup or _LARGEST_WORKGROUP, wave_size)

    def groups(size: int) -> int:
        # A group of one wave needs no barrier.
        return min(fit_in_lds, slots // size, barriers if size > 1 else slots)

    yield groups(largest) * largest
    if groups(smallest) * smallest > groups(largest) * largest:
        # The small groups may grow into the slots that they leave free.
        yield groups(smallest) * min(slots // groups(smallest), largest)


def _clamp(waves: int, family: Family) -> int:
    return max(1, min(waves, family.max_waves))


def _divide_up(amount: int, step: int) -> int:
    return -(-amount // step)
