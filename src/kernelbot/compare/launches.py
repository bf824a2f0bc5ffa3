"""The launches at which a pair's occupancy is judged."""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from operator import attrgetter

from msgspec.structs import replace

from kernelbot.model.launch import Launch, Waves, differing_fields, values_of
from kernelbot.model.occupancy import LARGEST_WORKGROUP, at_launch, occupancy, resident_groups
from kernelbot.model.result import Pair
from kernelbot.model.snapshot import Kernel

LARGE_FALL = Fraction(1, 3)
"""Of the waves. A smaller fall seldom costs time, and under the default policy it only warns."""

_Couple = tuple[Launch, Launch]
_resources = attrgetter("occupancy", "allocated_vgpr", "lds", "max_workgroup", "wave_size")


def launches_of(pair: Pair, base: Kernel, head: Kernel) -> tuple[Sequence[Launch], Sequence[Launch]]:
    """The base's and head's. A run tells best, then this build's constants, and then a profile of another build."""
    if pair.time and pair.time.launches:
        before, after = pair.time.launches
        if _fits(before, base) and _fits(after, head):
            return [_with_constants(before, base)], [_with_constants(after, head)]
    # A profile cannot tell how a launch followed a new bound.
    profiled = pair.profiled_workgroup if base.max_workgroup == head.max_workgroup else None
    if "workgroup" in differing_fields(base.launches, head.launches):
        profiled = None
    return _completed(base, profiled), _completed(head, profiled)


def launch_differs(pair: Pair) -> bool:
    if pair.base is None or pair.head is None:
        return False
    traced = pair.time.launches if pair.time else None
    return bool(differing_fields(pair.base.launches, pair.head.launches) or (traced and traced[0] != traced[1]))


def waves_at_launch(pair: Pair, base: Kernel, head: Kernel) -> Waves | None:
    """At the known launch that loses most. None where no launch is known on both sides."""
    couples = [
        each for each in _couples(*launches_of(pair, base, head)) if _fits(each[0], base) and _fits(each[1], head)
    ]
    if not (couples and _is_modelled(base) and _is_modelled(head)):
        return None
    return _waves(base, head, min(couples, key=lambda couple: _kept(base, head, couple)))


def all_known(pair: Pair, base: Kernel, head: Kernel) -> bool:
    return all(values_of(launches, "workgroup") for launches in launches_of(pair, base, head))


def waves_at_any_size(base: Kernel, head: Kernel) -> Waves | None:
    """For a launch that is unknown. None where the compiler's figures hold for every size of workgroup."""
    if _resources(base) == _resources(head) or not _is_modelled(base) or not _is_modelled(head):
        return None
    bounds = base.max_workgroup or LARGEST_WORKGROUP, head.max_workgroup or LARGEST_WORKGROUP
    compilers = compilers_fall(base, head)
    # A kernel with a bound of its own is seldom launched below it, and the compiler's figure is for that bound.
    may_hide_a_fall = compilers <= 0 and min(bounds) == LARGEST_WORKGROUP
    if compilers < LARGE_FALL and not may_hide_a_fall:
        return None
    sizes = {min(bounds)} | {1 << power for power in range(6, 11) if 1 << power < min(bounds)}
    assumed = {size: Launch(size, source="assumed") for size in sorted(sizes)}
    falls = {size: 1 - _kept(base, head, (launch, launch)) for size, launch in assumed.items()}
    grave = tuple(size for size, fall in falls.items() if fall >= LARGE_FALL)
    if compilers >= LARGE_FALL and len(grave) < len(sizes):
        losing = tuple(size for size, fall in falls.items() if fall > 0) or (bounds[1],)
        return Waves(base.occupancy or 0, head.occupancy or 0, Launch(), Launch(), losing)
    if may_hide_a_fall and grave:
        launch = assumed[grave[-1]]
        return replace(_waves(base, head, (launch, launch)), losing_sizes=grave)
    return None


def fall(base: Kernel, head: Kernel, waves: Waves | None) -> Fraction:
    """The share of its resident work-items that a kernel lost."""
    if waves and waves.head_launch.workgroup:
        return 1 - _kept(base, head, (waves.base_launch, waves.head_launch))
    return compilers_fall(base, head)


def compilers_fall(base: Kernel, head: Kernel) -> Fraction:
    sizes = (base.wave_size, head.wave_size) if base.wave_size and head.wave_size else (1, 1)
    before, after = (base.occupancy or 0) * sizes[0], (head.occupancy or 0) * sizes[1]
    return 1 - Fraction(after, before) if before and after else Fraction(0)


def _is_modelled(kernel: Kernel) -> bool:
    """GCC's kernels and the oldest scans lack figures that occupancy follows from."""
    return bool(kernel.occupancy and kernel.wave_size) and kernel.occupancy == occupancy(kernel)


def _fits(launch: Launch, kernel: Kernel) -> bool:
    return (launch.workgroup or 0) <= (kernel.max_workgroup or LARGEST_WORKGROUP)


def _with_constants(traced: Launch, kernel: Kernel) -> Launch:
    """Only rocprofv3's databases give the dynamic LDS."""
    alike = [launch for launch in kernel.launches if launch.workgroup in (None, traced.workgroup)]
    is_known = traced.lds is None and len(values_of(alike, "lds") or ()) == 1
    return replace(traced, lds=alike[0].lds) if is_known else traced


def _completed(kernel: Kernel, profiled: int | None) -> list[Launch]:
    bound = kernel.max_workgroup or LARGEST_WORKGROUP
    launches = []
    for launch in kernel.launches or (Launch(),):
        if kernel.min_workgroup == bound and not launch.workgroup:
            launches.append(replace(launch, workgroup=bound, source="required"))
        elif profiled and profiled <= bound and (not launch.workgroup or launch.source == "default"):
            launches.append(replace(launch, workgroup=profiled, source="profile"))
        elif launch.workgroup and kernel.execution_mode:  # OpenMP's runtime obeys the bound.
            launches.append(replace(launch, workgroup=min(launch.workgroup, bound)))
        else:
            launches.append(launch)
    return launches


def _couples(base: Sequence[Launch], head: Sequence[Launch]) -> Iterator[_Couple]:
    """Each launch with itself, and those that came with those that went, in the order of their sizes."""
    before, after = (
        {
            (each.workgroup, each.lds): Launch(each.workgroup, None, each.lds, each.source)
            for each in side
            if each.workgroup
        }
        for side in (base, head)
    )
    yield from ((before[key], after[key]) for key in after if key in before)
    went, came = (
        sorted((one[key] for key in one.keys() - other.keys()), key=lambda each: (each.workgroup, each.lds or 0))
        for one, other in ((before, after), (after, before))
    )
    is_whole = all(launch.workgroup for launch in (*base, *head))
    for old, new in zip(went, came, strict=True) if len(went) == len(came) else ():
        if is_whole or old.workgroup == new.workgroup:
            has_lds = old.lds is not None and new.lds is not None
            yield (old, new) if has_lds else (replace(old, lds=None), replace(new, lds=None))


def _kept(base: Kernel, head: Kernel, couple: _Couple) -> Fraction:
    """Head's resident lanes for each of the base's. The idle lanes of a small workgroup count too."""
    before, after = (
        resident_groups(kernel, launch) * _lanes(kernel, launch)
        for kernel, launch in zip((base, head), couple, strict=True)
    )
    return Fraction(after, before)


def _lanes(kernel: Kernel, launch: Launch) -> int:
    size, wave = launch.workgroup or 1, kernel.wave_size or 1
    return size + -size % wave


def _waves(base: Kernel, head: Kernel, couple: _Couple) -> Waves:
    before, after = (
        at_launch(kernel, launch).occupancy or 0 for kernel, launch in zip((base, head), couple, strict=True)
    )
    return Waves(before, after, *couple)
