"""Joins each side's runs to its own scan, and finds the kernels among which time only moved."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from operator import attrgetter
from statistics import median, median_low
from typing import Literal, NamedTuple

from msgspec.structs import replace

from kernelbot.compare.timing import is_changed
from kernelbot.model import names, symbols
from kernelbot.model.launch import Launch
from kernelbot.model.occupancy import LARGEST_WORKGROUP
from kernelbot.model.result import Pair
from kernelbot.model.snapshot import Kernel
from kernelbot.model.timing import Activity, RunSummary, Timing, name_key

_Side = Literal["base", "head"]
_SIDES: tuple[_Side, ...] = ("base", "head")
_IDLE = Activity("", 0, 0, 0)
_sums = attrgetter("launches", "seconds", "summed", "work", "shapes")
_EVEN = 0.002  # A sum this close to the typical total tells nothing more.
_TOLERANCE = 0.02  # An adaptive solver does not take quite the same steps twice.


class Runs:
    """One thing's activity in each run of one side."""

    def __init__(self, each: list[Activity]) -> None:
        self.each = each
        self.seconds = [activity.seconds for activity in each]
        self.summed = [activity.summed for activity in each]
        self.typical = median(self.seconds)
        self.launches = median_low([activity.launches for activity in each])
        self.work = median_low([activity.work for activity in each])

    def exchanged(self, part: "Runs", seconds: Sequence[float]) -> "Runs":
        """With other seconds for one of its parts."""
        runs = zip(self.each, part.seconds, seconds, strict=True)
        return Runs([replace(whole, seconds=max(round(whole.seconds - was + now, 9), 0)) for whole, was, now in runs])

    @property
    def is_even(self) -> bool:
        """Whether the median launch speaks for all."""
        return all(abs(each.summed - each.seconds) <= _EVEN * each.seconds for each in self.each)


@dataclass(eq=False)
class Series:
    """A kernel, the copies or several kernels together, through all the runs."""

    name: str
    base: Runs
    head: Runs
    positions: list[int] = field(default_factory=list)  # Of its pairs. Empty for a kernel that no scan has.
    pair: Pair | None = None  # The one whose rules apply.
    is_certain: bool = False  # The code that ran is the code of each of those pairs.
    is_changed: bool = False  # In the scans.
    is_sum: bool = False  # Of several kernels, or of the copies.
    same_launches: bool = field(init=False)

    def __post_init__(self) -> None:
        base, head = ({(each.launches, each.shapes) for each in runs.each} for runs in (self.base, self.head))
        self.same_launches = base == head

    @property
    def is_suspect(self) -> bool:
        """There is a reason for its time to differ."""
        return self.is_changed or not self.same_launches

    @property
    def is_control(self) -> bool:
        return self.pair is not None and not self.is_suspect

    @property
    def is_one_sided(self) -> bool:
        return bool(self.base.launches) != bool(self.head.launches)

    @property
    def more_launches(self) -> int:
        return self.head.launches - self.base.launches

    @property
    def work_ratio(self) -> float:
        """Head's work-items for each of the base's, or its launches where the trace has no grids."""
        if self.base.work and self.head.work:
            return self.head.work / self.base.work
        return self.head.launches / (self.base.launches or 1)

    @property
    def less_work(self) -> bool:
        return bool(self.base.launches) and self.work_ratio < 1 - _TOLERANCE

    @property
    def grid_ratio(self) -> float | None:
        """Of the work-items in an average launch. None where they are equal or unknown."""
        if not (self.base.work and self.head.work and self.base.launches and self.head.launches):
            return None
        ratio = self.work_ratio * self.base.launches / self.head.launches
        return None if abs(ratio - 1) <= _TOLERANCE else float(f"{ratio:.3g}")

    @property
    def workgroups(self) -> tuple[int, int] | None:
        """The largest of each side, where they differ."""
        base, head = self.base.each[0].workgroup, self.head.each[0].workgroup
        return (base, head) if base and head and base != head else None

    @property
    def launches(self) -> tuple[Launch, Launch] | None:
        """Of each side, the one with the largest workgroup."""
        base, head = self.base.each[0], self.head.each[0]
        if not (0 < base.workgroup <= LARGEST_WORKGROUP and 0 < head.workgroup <= LARGEST_WORKGROUP):
            return None
        return Launch(base.workgroup, lds=base.lds, source="trace"), Launch(
            head.workgroup, lds=head.lds, source="trace"
        )

    @property
    def extra_seconds(self) -> float:
        return self.head.typical - self.base.typical


class _Track(NamedTuple):
    """A series as it is filled."""

    name: str
    positions: list[int]
    base: list[Activity]
    head: list[Activity]


def kernel_series(pairs: Sequence[Pair], timing: Timing) -> list[Series]:
    """One for each kernel that either side launched, in the order of the base's first launches and then head's."""
    target = _ran_on(pairs, timing)
    candidates = [at for at, pair in enumerate(pairs) if target is None or _processor(pair.kernel) == target]
    sides = {"base": timing.base, "head": timing.head}
    # By the position of a kernel's first pair, or by its name where it has none.
    tracks: dict[object, _Track] = {}
    for side in _SIDES:
        launched = list(dict.fromkeys(activity.name for run in sides[side] for activity in run.kernels))
        owners = _owners(launched, {at: kernel for at in candidates if (kernel := getattr(pairs[at], side))})
        columns = {}
        for name in launched:
            positions = owners.get(name, [])
            key = positions[0] if positions else _lasting(name)
            if key not in tracks:
                tracks[key] = _Track(name, positions, [_IDLE] * len(timing.base), [_IDLE] * len(timing.head))
            columns[name] = getattr(tracks[key], side)
        for number, run in enumerate(sides[side]):
            for activity in run.kernels:
                each = columns[activity.name]
                each[number] = activity if each[number] is _IDLE else added([each[number], activity])
    # Where the runs name a GPU that no scan has, it may have run other code.
    is_foreign = target is None and any(run.target for run in timing.head)
    return [_series(track, pairs, is_foreign) for track in tracks.values() if _is_listed(track, timing)]


def never_launched(pairs: Sequence[Pair], kernels: Iterable[Series]) -> int:
    """The changed and new kernels of head. A kernel's targets count once."""
    launched = {pairs[at].kernel.symbol for series in kernels if series.head.launches for at in series.positions}
    return len({pair.head.symbol for pair in pairs if pair.head and is_changed(pair)} - launched)


def regrouped(kernels: Sequence[Series], timing: Timing) -> set[Series]:
    """Those that only one side launched, with those that gave them work or took it."""
    one_sided = [series for series in kernels if series.is_one_sided]
    recounted = [each for each in kernels if abs(each.more_launches) > _TOLERANCE * each.base.launches]
    counts = Counter(series.more_launches for series in recounted)
    balanced = sum(series.more_launches for series in recounted) == 0
    swapped = [series for series in recounted if balanced or counts[-series.more_launches]]
    kin = [*_kin(kernels, one_sided), *_neighbours(kernels, timing)] if one_sided else []
    return {*one_sided, *swapped, *kin}


def together(name: str, members: Sequence[Series], timing: Timing) -> Series:
    base = Runs([added(series.base.each[run] for series in members) for run in range(len(timing.base))])
    head = Runs([added(series.head.each[run] for series in members) for run in range(len(timing.head))])
    changed = any(series.is_changed or series.is_one_sided for series in members)
    # The allowance is that of the kernel which most of the time went to.
    gainer = max(members, key=lambda series: series.extra_seconds, default=None)
    return Series(name, base, head, pair=gainer.pair if gainer else None, is_changed=changed, is_sum=True)


def of_runs(name: str, timing: Timing, parts: Callable[[RunSummary], Iterable[Activity | None]]) -> Series:
    base, head = (Runs([added(parts(run)) for run in runs]) for runs in (timing.base, timing.head))
    return Series(name, base, head, is_sum=True)


def added(activities: Iterable[Activity | None]) -> Activity:
    rows = map(_sums, [_IDLE, *filter(None, activities)])
    launches, seconds, summed, work, shapes = map(sum, zip(*rows, strict=True))
    return Activity("", launches, round(seconds, 9), round(summed, 9), work, shapes)


def _ran_on(pairs: Sequence[Pair], timing: Timing) -> str | None:
    """The processor of the runs, where the scans have code for it."""
    targets = {run.target for run in (*timing.base, *timing.head)}
    target = targets.pop() if len(targets) == 1 else None
    return target if any(_processor(pair.kernel) == target for pair in pairs) else None


def _owners(launched: Sequence[str], kernels: dict[int, Kernel]) -> dict[str, list[int]]:
    """The pairs behind each name of a trace: by the whole symbol, or else by a spelling that only one symbol has."""
    by_symbol = defaultdict(list)
    for at, kernel in kernels.items():
        by_symbol[kernel.symbol].append(at)
    owners = {name: by_symbol[name] for name in launched if name in by_symbol}
    # A library holds 400,000 symbols, so each spelling is tried only for the names that call for it.
    for sign, spelling in (("…", str), ("__omp_offloading_", _without_file_id), ("(", _demangled), ("…", _demangled)):
        if wanted := [name for name in launched if sign in name and name not in owners]:
            bearers = defaultdict(list)
            for symbol in by_symbol:
                bearers[name_key(spelling(symbol))].append(symbol)
            for name in wanted:
                if len(found := bearers[_lasting(name)]) == 1:
                    owners[name] = by_symbol[found[0]]
    return owners


def _without_file_id(symbol: str) -> str:
    """A trace may be of another build of the same source."""
    parts = symbols.parse(symbol)
    return symbol if parts.inode is None else f"{parts.procedure}_l{parts.line}_{parts.counter}{parts.variant}"


def _demangled(symbol: str) -> str:
    return names.readable(symbol) if symbol.startswith("_Z") else symbol


def _lasting(name: str) -> str:
    return name_key(_without_file_id(name))


def _processor(kernel: Kernel) -> str:
    return kernel.target.partition(":")[0]


def _code(kernel: Kernel | None) -> str | None:
    return (kernel.tree_fingerprint or kernel.fingerprint) if kernel else None


def _series(track: _Track, pairs: Sequence[Pair], is_foreign: bool) -> Series:
    own = [pairs[at] for at in track.positions]
    codes = {(pair.kernel.target, _code(pair.base), _code(pair.head)) for pair in own}
    is_certain = len(codes) == 1 and (not is_foreign or "generic" in own[0].kernel.target)
    base, head, first = Runs(track.base), Runs(track.head), own[0] if own else None
    return Series(track.name, base, head, track.positions, first, is_certain, any(map(is_changed, own)))


def _is_listed(track: _Track, timing: Timing) -> bool:
    """A run that names only its longest kernels may have launched one that it lacks."""
    runs = zip(track.base + track.head, timing.base + timing.head, strict=True)
    return not any(run.unlisted and activity is _IDLE for activity, run in runs)


def _kin(kernels: Sequence[Series], one_sided: Sequence[Series]) -> Iterator[Series]:
    """Changed kernels that moved against a one-sided kernel of their procedure, or against a copy of themselves."""
    families = {(family, bool(series.head.launches)) for series in one_sided for family in _families(series)}
    for series in kernels:
        if series.is_changed and any((family, series.extra_seconds < 0) in families for family in _families(series)):
            yield series


def _families(series: Series) -> set[str]:
    pair = series.pair
    if pair is None:
        return set()
    own = [kernel.symbol for kernel in (pair.base, pair.head) if kernel]
    procedures = [symbols.stable_name(symbol) for symbol in own if symbols.parse(symbol).is_region]
    origin = pair.origin or (pair.base.symbol if pair.base else None)
    return {*procedures, origin} if origin else set(procedures)


def _neighbours(kernels: Sequence[Series], timing: Timing) -> Iterator[Series]:
    """Those that shrank beside a new launch or grew beside a lost one, in both their time and their code."""
    for side, run in (("base", timing.base[0]), ("head", timing.head[0])):
        rank = {id(activity): number for number, activity in enumerate(run.kernels)}
        ranked = {rank[key]: series for series in kernels if (key := id(getattr(series, side).each[0])) in rank}
        for one, other in pairwise(ranked[number] for number in sorted(ranked)):
            kept, lone = (other, one) if one.is_one_sided else (one, other)
            pair = kept.pair
            if lone.is_one_sided and pair and pair.base and pair.head:
                growth = (pair.head.code_size or 0) - (pair.base.code_size or 0)
                if growth * kept.extra_seconds > 0 and (growth > 0) == (side == "base"):
                    yield kept
