"""From an address in each lane to the pattern of an access."""

from collections import Counter
from collections.abc import Mapping, Set
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from kernelbot.isa.lanes.values import Factors, Shape, Symbol, Value
from kernelbot.isa.lanes.walk import Touch, Word
from kernelbot.model.lanes import Access, Pattern

_CACHE_LINE = 64
_LEAST_STRIDE, _LEAST_WASTE = 32, 4  # Bytes, and how many times what a lane uses of them.
_FEW_PLACES = 8  # With fewer addresses than this, most lanes share one.
_LEAST_WAYS = 4
_FAR = 1 << 36  # Stands for a stride that is known only at run time.

# A Fortran descriptor starts with the array's address. Each dimension has a lower bound, an extent and a stride.
_FIRST_STRIDE, _DIMENSION, _MOST_DIMENSIONS = 40, 24, 15


class Context(NamedTuple):
    """What is known of the kernel."""

    words: Mapping[Symbol, Word]
    steps: Set[Symbol]  # Of loops whose step is known only at run time. It is nearly always 1.
    is_fortran: bool
    lanes: int  # The first of a wave, whose work-item ids are taken as known.
    is_guessed: bool  # The workgroup has rows, of an unknown length.
    banks: int
    lds: int | None  # All that it has.


def in_memory(touch: Touch, used: int, context: Context) -> Access:
    """`used` is the bytes that a lane moves in all the accesses of this array that have this stride."""
    address, width, stores = touch.address, touch.memory.width, touch.memory.stores
    if address is None or not address.terms:
        return Access("unknown" if address is None or address.stepped else "uniform", stores)
    places, subscript, is_far = (0,) * context.lanes, None, False
    for number, (factors, shape) in enumerate(address.terms):
        factors = tuple(factor for factor in factors if factor not in context.steps)
        dimension = _dimension(factors, address, context) if context.is_fortran else None
        in_bytes = (
            any(lane % max(width, 2) for lane in shape) if context.is_fortran else any(lane % 2 for lane in shape)
        )
        if factors and not dimension and (min(factors) < 0 or (in_bytes and (context.is_fortran or width > 1))):
            return Access("unknown", stores)
        far = bool(factors) and dimension != 1
        if far and is_far and _moves_mostly(shape):  # Two run-time strides may cancel.
            return Access("unknown", stores)
        is_far |= far and _moves_mostly(shape)
        subscript = dimension if far else subscript
        places = _added(places, shape, _FAR << 8 * number if far else width if dimension else 1)
    count, gap = _gaps(places)
    if count == 1:
        return Access("unknown" if address.stepped else "uniform", stores)
    if gap <= width or (gap <= min(used, _CACHE_LINE)):
        return Access("contiguous", stores)
    if count < _FEW_PLACES:
        return Access("unknown", stores)
    if gap >= _FAR // 2:
        return Access("strided", stores, subscript=subscript)
    is_wasteful = gap > _CACHE_LINE or gap >= max(_LEAST_STRIDE, _LEAST_WASTE * used)
    return Access("strided" if is_wasteful and gap >= _LEAST_WASTE * width else "gapped", stores, stride=gap)


def in_lds(touch: Touch, context: Context) -> Access:
    address, stores = touch.address, touch.memory.stores
    if address is None or not address.terms:
        return Access("unknown" if address is None or address.stepped else "uniform", stores, in_lds=True)
    (factors, shape), *others = address.terms
    if factors or others:
        return Access("unknown", stores, in_lds=True)
    # Lanes that would reach past the end are not active.
    places = tuple(place for place in shape[: context.lanes] if context.lds is None or abs(place) < context.lds)
    ways, (_, gap) = _ways(places or (0,), touch.memory.width, context.banks), _gaps(places or (0,))
    pattern: Pattern = "spread" if ways == 1 else "unknown" if address.stepped else "gapped"
    if pattern == "gapped" and gap >= _LEAST_STRIDE and ways >= _LEAST_WAYS * (1 + context.is_guessed):
        pattern = "conflicting"
    if pattern in ("spread", "unknown"):
        return Access(pattern, stores, in_lds=True)
    return Access(pattern, stores, in_lds=True, stride=gap, ways=ways)


def _dimension(factors: Factors, address: Value, context: Context) -> int | None:
    """Where the one factor is a stride in the descriptor that the array's address came from."""
    stride = context.words.get(factors[0]) if len(factors) == 1 else None
    for start in filter(None, map(context.words.get, address.roots)) if stride else ():
        if stride and start.base == stride.base:
            before, rest = divmod(stride.offset - start.offset - _FIRST_STRIDE, _DIMENSION)
            if not rest and 0 <= before < _MOST_DIMENSIONS:
                return before + 1
    return None


@lru_cache(maxsize=1 << 10)
def _added(places: Shape, shape: Shape, factor: int) -> Shape:
    return tuple(place + factor * lane for place, lane in zip(places, shape, strict=False))


@lru_cache(maxsize=1 << 10)
def _moves_mostly(shape: Shape) -> bool:
    return 2 * sum(one != other for one, other in pairwise(shape)) > len(shape)


@lru_cache(maxsize=1 << 10)
def _gaps(places: Shape) -> tuple[int, int]:
    """How many differ, and the usual distance from one to the nearest above it. The order of the lanes is no matter."""
    distinct = sorted(set(places))
    gaps = sorted(above - below for below, above in pairwise(distinct)) or [0]
    return len(distinct), gaps[(len(gaps) - 1) // 2]


@lru_cache(maxsize=1 << 10)
def _ways(places: Shape, width: int, banks: int) -> int:
    """The turns at the busiest bank, over those that so many bytes need anyway. Lanes at one word share a turn."""
    words = {place // 4 + at for place in places for at in range(max(width // 4, 1))}
    return max(Counter(word % banks for word in words).values()) // -(-len(words) // banks)
