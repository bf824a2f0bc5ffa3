"""Each kernel's share of GPU time, from a profile of another build."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from enum import IntEnum
from functools import cache
from operator import add

from msgspec.structs import replace

from kernelbot.model import names, symbols
from kernelbot.model.result import Pair
from kernelbot.model.snapshot import Kernel

Place = tuple[int, int]
"""A region's line, and its rank among those on that line."""

_LONGEST_PROCEDURE = 1 << 20  # In lines.


class Profile(dict[str, float]):
    """GPU time, by the name that the profiler gave."""

    def __init__(self, times: Mapping[str, float] = {}, workgroups: Mapping[str, int] = {}) -> None:
        super().__init__(times)
        self.workgroups = dict(workgroups)  # The work-items in each kernel's largest, where the profile gives them.


def with_shares(pairs: list[Pair], profile: Mapping[str, float]) -> list[Pair]:
    """From percents of GPU time."""
    shares = _by_pair(pairs, profile, add)
    return [replace(pair, share=shares[at]) if at in shares else pair for at, pair in enumerate(pairs)]


def with_workgroups(pairs: list[Pair], workgroups: Mapping[str, int]) -> list[Pair]:
    sizes = _by_pair(pairs, workgroups, max)
    return [replace(pair, profiled_workgroup=int(sizes[at])) if at in sizes else pair for at, pair in enumerate(pairs)]


def _by_pair(
    pairs: list[Pair], profile: Mapping[str, float], merge: Callable[[float, float], float]
) -> dict[int, float]:
    """The profile came from another build. Where it could mean several kernels, their figures stay unknown."""
    regions: dict[str, dict[Place, float]] = defaultdict(lambda: defaultdict(float))
    others: dict[str, float] = defaultdict(float)
    for name, share in profile.items():
        if symbols.parse(name).is_region:
            places = regions[symbols.stable_name(name)]
            places[place_of(name)] = merge(places[place_of(name)], share)
        else:
            key = _squeezed(names.readable(name))
            others[key] = merge(others[key], share)
    shares = _by_name(pairs, others) if others else {}
    return shares | (_by_region(pairs, regions) if regions else {})


def _squeezed(name: str) -> str:
    """Demanglers differ in their spaces, and a profile may come from another rocPRIM."""
    return re.sub(r"^void |\s|(?<=ROCPRIM_)\d+_", "", name)


def _by_name(pairs: list[Pair], shares: dict[str, float]) -> dict[int, float]:
    """The profile is more likely of the base than of head, so a renamed kernel goes by its old name first."""
    whole = cache(lambda symbol: _squeezed(names.readable(symbol)))
    found = _by_truncated_name(pairs, shares, whole)
    for at, pair in enumerate(pairs):
        for kernel in (pair.base, pair.head):
            if kernel and whole(kernel.symbol) in shares:
                found[at] = shares[whole(kernel.symbol)]
                break
    return found


def _by_truncated_name(pairs: list[Pair], shares: dict[str, float], whole: Callable[[str], str]) -> dict[int, float]:
    """`--truncate-kernels` leaves only the function's own name, which counts where one kernel has it."""
    truncated = {name for name in shares if name.isidentifier()}
    if not truncated:
        return {}
    mangled = {at: pair.head.symbol for at, pair in enumerate(pairs) if pair.head and pair.head.symbol.startswith("_Z")}
    own_names = {symbol: _own_name(whole(symbol)) for symbol in set(mangled.values())}
    bearers = Counter(own_names.values())
    usable = {name for name in truncated if bearers[name] == 1}
    return {at: shares[own_names[symbol]] for at, symbol in mangled.items() if own_names[symbol] in usable}


def _own_name(squeezed: str) -> str:
    """`solver::axpy<float>(float*)` gives `axpy`."""
    qualified = re.split(r"[<(]", squeezed.replace("(anonymousnamespace)", ""))[0]
    return qualified.rpartition("::")[2]


def _by_region(pairs: list[Pair], regions: dict[str, dict[Place, float]]) -> dict[int, float]:
    siblings = defaultdict(list)
    stable_name = cache(symbols.stable_name)
    for at, pair in enumerate(pairs):
        for name in {stable_name(kernel.symbol) for kernel in (pair.base, pair.head) if kernel}:
            if name in regions:
                siblings[name, pair.kernel.image].append(at)
    found: dict[int, float] = {}
    for (name, _), positions in siblings.items():
        base = {at: kernel for at in positions if (kernel := pairs[at].base)}
        head = {at: kernel for at in positions if (kernel := pairs[at].head)}
        found |= lay_over((base, head), regions[name])
    return found


class _Fit(IntEnum):
    """The best comes first."""

    SAME_REGIONS = 0
    AS_MANY = 1
    SAME_LINES = 2
    SAME_SPACING = 3
    NONE = 4


def place_of(symbol: str) -> Place:
    parts = symbols.parse(symbol)
    return parts.line or 0, parts.counter


def lay_over(sides: Sequence[Mapping[int, Kernel]], timed: Mapping[Place, float]) -> dict[int, float]:
    """Shares by the keys of `sides`, which hold one procedure's kernels. Sides that fit equally well must agree."""
    places = sorted(timed)
    readings: dict[_Fit, list[dict[int, float]]] = defaultdict(list)
    for kernels in sides:
        own = {place_of(kernel.symbol): at for at, kernel in kernels.items()}
        if len(own) < len(kernels):  # Static procedures of several files.
            return {}
        fit, found = _fit(places, own)
        readings[fit].append({own[mine]: timed[theirs] for mine, theirs in zip(found, places, strict=False)})
    first, *rest = readings[min(readings)]
    return {at: share for at, share in first.items() if all(other.get(at) == share for other in rest)}


def _fit(timed: list[Place], own: Collection[Place]) -> tuple[_Fit, list[Place]]:
    """The own place of each timed one, or none at all where they could lie in several ways."""
    on_same_lines = all(place in own for place in timed)
    if len(own) == len(timed):
        return _Fit.SAME_REGIONS if on_same_lines else _Fit.AS_MANY, sorted(own)
    if on_same_lines:
        return _Fit.SAME_LINES, timed
    starts = _starts(timed, own) if len(own) > len(timed) else 0
    if starts.bit_count() != 1:
        return _Fit.SAME_SPACING if starts else _Fit.NONE, []
    shift = min(own)[0] + starts.bit_length() - 1 - timed[0][0]
    return _Fit.SAME_SPACING, [(line + shift, rank) for line, rank in timed]


def _starts(timed: list[Place], own: Collection[Place]) -> int:
    """Bit `n` is set if the timed regions fit from `n` lines below the first own one. This tries all `n` at once."""
    top = min(own)[0]
    if max(own)[0] - top > _LONGEST_PROCEDURE:
        return 0
    lines_by_rank: dict[int, int] = defaultdict(int)
    for line, rank in own:
        lines_by_rank[rank] |= 1 << (line - top)
    starts = ~0
    for line, rank in timed:
        starts &= lines_by_rank[rank] >> (line - timed[0][0])
    return starts
