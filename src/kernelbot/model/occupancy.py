"""Waves per SIMD: the least of what VGPRs, SGPRs and workgroups with their LDS allow. These are LLVM 22's rules."""

from bisect import bisect_left
from functools import lru_cache, partial
from typing import NamedTuple

from msgspec.structs import astuple, replace

from kernelbot.model.launch import Launch
from kernelbot.model.metrics import LDS, SGPR, VGPR, Metric
from kernelbot.model.processors import Family, family_of
from kernelbot.model.snapshot import Kernel

FREE_SGPRS = 80  # Up to this many never cost a wave.
LARGEST_WORKGROUP = 1024

_RESOURCES = (VGPR, SGPR, LDS)
_MOST_SGPRS = 112
_BARRIERS_PER_CU = 16


class OccupancyStep(NamedTuple):
    up_to: int
    waves: int


class _Unit(NamedTuple):
    """What the workgroups on one compute unit, or one WGP, share."""

    simds: int
    slots: int  # For waves.
    lds: int
    barriers: int

    def groups(self, lds: int, waves: int) -> int:
        # A group of one wave needs no barrier.
        return min(self.lds // max(lds, 1), self.slots // waves, self.barriers if waves > 1 else self.slots)


class LaunchedKernel(Kernel, frozen=True, gc=False):
    """Everything here reckons with its launch, where for a plain kernel it reckons as the compiler does."""

    launch: Launch = Launch()


def at_launch(kernel: Kernel, launch: Launch) -> Kernel:
    if not launch.workgroup:
        return kernel
    launched = replace(LaunchedKernel(*astuple(kernel)), launch=launch)
    return replace(launched, occupancy=occupancy(launched))


def resident_groups(kernel: Kernel, launch: Launch) -> int:
    """The workgroups that one compute unit, or one WGP, holds at once. Each needs room for all its waves."""
    family, allowed = family_of(kernel.target), _allowed_by_compiler(kernel)
    if not (family and allowed):
        return 1
    unit, waves = _unit(family, kernel.wgp_mode is not False), _waves_in(kernel, launch)
    by_lds = unit.groups((kernel.lds or 0) + (launch.lds or 0), waves)
    return max(min(by_lds, min(allowed[:2]) * unit.simds // waves), 1)


def occupancy(kernel: Kernel) -> int | None:
    return min(allowed) if (allowed := _allowed(kernel)) else None


def savings(kernel: Kernel, waves: int) -> dict[Metric, int]:
    """How much less of each limiting resource reaches `waves`. Empty if reached already, unknown or out of reach."""
    kernel = _unpadded(kernel)
    limiting = [metric for metric, allows in zip(_RESOURCES, _allowed(kernel), strict=False) if allows < waves]
    cuts = {metric: (metric.of(kernel) or 0) - _most_for(kernel, metric, waves) for metric in limiting}
    # There is nothing to cut where the compiler padded the VGPRs to honour `amdgpu_waves_per_eu`.
    return cuts if all(0 < cut <= (metric.of(kernel) or 0) for metric, cut in cuts.items()) else {}


def vgpr_limit(kernel: Kernel) -> int | None:
    """The most VGPRs with which its largest workgroup still fits on one compute unit."""
    family = family_of(kernel.target)
    if not (family and kernel.max_workgroup and kernel.wave_size and _allowed(kernel)):
        return None
    simds = 2 if family.has_wgp and kernel.wgp_mode is False else 4
    return _most_for(kernel, VGPR, _divide_up(kernel.max_workgroup, kernel.wave_size * simds))


def occupancy_steps(kernel: Kernel, metric: Metric) -> list[OccupancyStep]:
    """Occupancy as one resource grows and the others stay. Empty if unknown, or if the resource never limits."""
    kernel, steps = _unpadded(kernel), [OccupancyStep(-1, 0)]
    while (amount := steps[-1].up_to + 1) in _amounts(kernel, metric):
        waves = min(_allowed(_using(kernel, metric, amount)))
        steps.append(OccupancyStep(_most_for(kernel, metric, waves), waves))
    return steps[1:]


def _unpadded(kernel: Kernel) -> Kernel:
    """LLVM pads the VGPRs up to the waves that LDS allows anyway. With less LDS, that padding would go."""
    allowed = dict(zip(_RESOURCES, _allowed_by_compiler(kernel), strict=False))
    padded_for_lds = allowed and kernel.vgpr is not None and allowed[VGPR] == allowed[LDS]
    return replace(kernel, allocated_vgpr=None) if padded_for_lds else kernel


def _most_for(kernel: Kernel, metric: Metric, waves: int) -> int:
    """The most of one resource that allows `waves`, or -1."""

    def too_much(amount: int) -> bool:
        return _allowed(_using(kernel, metric, amount))[_RESOURCES.index(metric)] < waves

    return bisect_left(_amounts(kernel, metric), True, key=too_much) - 1


def _using(kernel: Kernel, metric: Metric, amount: int) -> Kernel:
    return replace(kernel, **{metric.key: amount}, allocated_vgpr=None if metric == VGPR else kernel.allocated_vgpr)


def _amounts(kernel: Kernel, metric: Metric) -> range:
    """What one kernel can have of a resource that limits its waves."""
    family = family_of(kernel.target)
    if not family or not _allowed(kernel):
        return range(0)
    most = {VGPR: 256, LDS: family.lds_pool // 2} if family.has_wgp else {VGPR: family.vgpr_file, LDS: family.lds_pool}
    if not family.rdna:
        most[SGPR] = _MOST_SGPRS
    return range(most.get(metric, -1) + 1)


def _allowed(kernel: Kernel) -> tuple[int, ...]:
    """The waves that each of `_RESOURCES` allows, or nothing when a figure is missing."""
    family, allowed = family_of(kernel.target), _allowed_by_compiler(kernel)
    if not (family and allowed and isinstance(kernel, LaunchedKernel)):
        return allowed
    unit, waves = _unit(family, kernel.wgp_mode is not False), _waves_in(kernel, kernel.launch)
    groups = [each * unit.simds // waves for each in allowed[:2]]
    groups.append(unit.groups((kernel.lds or 0) + (kernel.launch.lds or 0), waves))
    return tuple(_clamp(_divide_up(max(each, 1) * waves, unit.simds), family) for each in groups)


def _waves_in(kernel: Kernel, launch: Launch) -> int:
    return _divide_up(launch.workgroup or 1, kernel.wave_size or 64)


def _allowed_by_compiler(kernel: Kernel) -> tuple[int, ...]:
    family = family_of(kernel.target)
    # The descriptor is what the hardware obeys. It can hold more than the code uses.
    vgprs = kernel.allocated_vgpr or kernel.vgpr
    if family is None or vgprs is None or kernel.lds is None:
        return ()
    sgprs, wave_size = (0, kernel.wave_size) if family.rdna else (kernel.sgpr, 64)
    if sgprs is None or not wave_size:
        return ()
    workgroups = kernel.min_workgroup or 1, kernel.max_workgroup or LARGEST_WORKGROUP
    return (
        _waves_by_vgprs(family, vgprs, wave_size),
        family.max_waves if sgprs <= FREE_SGPRS else 9 if sgprs <= 88 else 8 if sgprs <= 100 else 7,
        _waves_by_lds(family, kernel.lds, workgroups, wave_size, kernel.wgp_mode is not False),
    )


@lru_cache(maxsize=4096)
def _waves_by_vgprs(family: Family, vgprs: int, wave_size: int) -> int:
    granule = family.vgpr_granule // 2 if family.rdna and wave_size == 64 else family.vgpr_granule
    return _clamp(family.vgpr_file // family.vgpr_granule // max(_divide_up(vgprs, granule), 1), family)


@lru_cache(maxsize=4096)
def _waves_by_lds(family: Family, lds: int, workgroups: tuple[int, int], wave_size: int, wgp_mode: bool) -> int:
    unit = _unit(family, wgp_mode)
    groups = partial(unit.groups, lds)
    # The launch decides the size of a workgroup, so take the better of the smallest and the largest allowed.
    smallest, largest = (_divide_up(size, wave_size) for size in workgroups)
    resident = groups(largest) * largest
    if groups(smallest) * smallest > resident:
        # The small groups may grow into the slots that they leave free.
        resident = groups(smallest) * min(unit.slots // groups(smallest), largest)
    return _clamp(_divide_up(resident, unit.simds), family)


def _unit(family: Family, wgp_mode: bool) -> _Unit:
    simds, pool = (2, family.lds_pool // 2) if family.has_wgp and not wgp_mode else (4, family.lds_pool)
    barriers = _BARRIERS_PER_CU * (2 if family.has_wgp and wgp_mode else 1)
    return _Unit(simds, family.max_waves * simds, pool, barriers)


def _clamp(waves: int, family: Family) -> int:
    return max(1, min(waves, family.max_waves))


def _divide_up(amount: int, step: int) -> int:
    return -(-amount // step)
