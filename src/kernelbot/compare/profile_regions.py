"""Finds the regions that a profile timed among those of a later build, whose lines have moved."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from enum import IntEnum

from kernelbot.model import symbols
from kernelbot.model.snapshot import Kernel

Place = tuple[int, int]
"""A region's line, and its rank among those on that line."""

_LONGEST_PROCEDURE = 1 << 20  # In lines.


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
