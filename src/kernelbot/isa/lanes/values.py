"""What a register holds in each lane of a workgroup's first wave, and the arithmetic on that.

A value is a constant, plus a part that all lanes share and that is known only at run time, plus terms that differ from
lane to lane. None is a value that could not be followed. Only low words count: the high word of an address says nothing
about its neighbours.

Where bits are masked or shifted out, the run-time part is taken to be a round number. A quotient by a run-time divisor
is `stepped`: the same in neighbouring lanes, but for a step now and then. The remainder `t - q*n` then moves as `t`
does, which is how the fastest index of a `collapse` shows.
"""

import operator
from collections.abc import Callable, Iterable
from functools import lru_cache
from math import gcd

from msgspec import Struct

LANES = 32
"""As many as the narrowest wave has, and as LDS serves at once."""

Symbol = int
"""Names a run-time number by where it was made. A negative one may well be 1, so it proves no stride."""

Factors = tuple[Symbol, ...]
Shape = tuple[int, ...]
"""For each lane, how much more it holds than the first."""

Terms = tuple[tuple[Factors, Shape], ...]

PRIVATE: Symbol = 1
LOCAL: Symbol = 2
"""The high words of flat pointers to the stack, and to LDS."""

_NO_ROOTS: frozenset[Symbol] = frozenset()
_MOST_ROOTS = _MOST_FACTORS = 6
_MOST_TERMS = 3
_WORD = 0xFFFFFFFF
_KEEPS_AN_INDEX = 0xFF00  # A mask with these bits only aligns an index, or cuts it to its type.


class Value(Struct, frozen=True, gc=False):
    """`offset + scale * product(factors) + sum(product(its factors) * shape for each term)`"""

    offset: int = 0
    scale: int = 0
    factors: Factors = ()
    terms: Terms = ()
    roots: frozenset[Symbol] = _NO_ROOTS  # The loaded words that were added in as they are. One is the array's address.
    stepped: bool = False

    @property
    def is_constant(self) -> bool:
        return not (self.scale or self.terms)


ZERO = Value()
TRUE = Value(-1)
SIGN = Value(0, 1, (-1,))
"""Of any number that all lanes share."""
SHARED = Value(0, 1, (-2,))
STEPPED = Value(0, 1, (-3,), stepped=True)


def signed(number: int) -> int:
    return (number + 0x80000000 & _WORD) - 0x80000000


def of_lanes(numbers: Iterable[int]) -> Value:
    first, *_ = lanes = list(numbers)
    shape = tuple(signed(number - first) for number in lanes)
    return Value(signed(first), terms=(((), shape),) if any(shape) else ())


def pointer(name: Symbol, stepped: bool = False) -> Value:
    """A word that may be the address of an array."""
    return Value(0, 1, (name,), (), frozenset((name,)), stepped)


def opaque(name: Symbol, *values: Value) -> Value | None:
    """The result of any operation that works on each lane alone."""
    stepped = False
    for value in values:
        if value.terms:
            return None
        stepped |= value.stepped
    return Value(0, 1, (name,), stepped=stepped)


def add(name: Symbol, a: Value, b: Value) -> Value | None:
    terms = _sum(a.terms, b.terms) if a.terms and b.terms else a.terms or b.terms
    if len(terms) > _MOST_TERMS:
        return None
    if not (a.scale and b.scale):
        scale, factors = a.scale or b.scale, a.factors or b.factors
    else:
        scale, factors = gcd(a.scale, b.scale), (name,)
    roots = a.roots | b.roots if a.roots and b.roots else a.roots or b.roots
    roots = roots if len(roots) <= _MOST_ROOTS else _NO_ROOTS
    return Value(signed(a.offset + b.offset), scale, factors, terms, roots, a.stepped or b.stepped)


def subtract(name: Symbol, a: Value, b: Value) -> Value | None:
    return add(name, a, times(b, -1))


def times(a: Value, number: int) -> Value:
    if number == 1:
        return a
    scale = signed(a.scale * number)
    terms = a.terms and _product(a.terms, (), number)
    return Value(signed(a.offset * number), scale, a.factors if scale else (), terms, _NO_ROOTS, a.stepped)


def multiply(name: Symbol, a: Value, b: Value) -> Value | None:
    if a.is_constant or b.is_constant:
        return times(b, a.offset) if a.is_constant else times(a, b.offset)
    if b.terms:
        a, b = b, a
    if b.terms or len(a.factors) + len(b.factors) > _MOST_FACTORS:
        return opaque(name, a, b)
    scale, factors = _as_product(name, b)
    own_scale, own_factors = _as_product(name + 1, a)
    terms = a.terms and _product(a.terms, factors, scale)
    whole = signed(own_scale * scale)
    return Value(0, whole, own_factors + factors if whole else (), terms, _NO_ROOTS, a.stepped or b.stepped)


def multiply_high(name: Symbol, a: Value, b: Value, is_signed: bool = False) -> Value:
    """This is how a division starts."""
    if a.is_constant:
        a, b = b, a
    lanes = _lanes(a)
    if a.terms and b.is_constant and lanes and min(lanes) >= 0 and not a.stepped:
        return _like(name, _each(_high_word, lanes, (b.offset if is_signed else b.offset & _WORD,) * LANES), a)
    return carried(name, a, b)


def carried(name: Symbol, *values: Value) -> Value:
    """What spills over from the low word of a sum or a product."""
    return Value(0, 1, (name,), stepped=any(value.terms or value.stepped for value in values))


def shift_left(name: Symbol, a: Value, count: Value) -> Value | None:
    if count.is_constant:
        return times(a, 1 << (count.offset & 31))
    return None if count.terms else multiply(name, a, Value(0, 1, (-name,), stepped=count.stepped))


def shift_right(name: Symbol, a: Value, count: Value, is_signed: bool = False) -> Value | None:
    if not count.is_constant:
        return None if count.terms else carried(name, a, count)
    bits = count.offset & 31
    if bits == 0:
        return a
    if bits == 31 and a.scale:  # An index is not negative.
        return ZERO if a.terms or a.stepped else SIGN
    if not a.terms and a.scale:
        return opaque(name, a)
    lanes = _lanes(a)
    if lanes is None or (a.stepped and any(lane - lanes[0] & (1 << bits) - 1 for lane in lanes)):
        return carried(name, a) if lanes else None
    shift = operator.rshift if is_signed or a.scale else _unsigned_shift
    return _like(name, _each(shift, lanes, (bits,) * LANES), a)


def mask(name: Symbol, a: Value, b: Value) -> Value | None:
    if a.is_constant or (b.terms and not a.terms):
        a, b = b, a
    if not a.terms and (a.scale or b.scale):
        return Value(0, 1, (name,), (), a.roots, a.stepped or b.stepped)
    if b.scale and not b.terms:  # The remainder by a power of two.
        return Value(0, 1, (name,), a.terms, stepped=True) if _lanes(a) else None
    if _lanes(a) is None:
        return a if b.is_constant and b.offset & _KEEPS_AN_INDEX == _KEEPS_AN_INDEX else None
    return _bitwise(operator.and_, name, a, b)


def either(name: Symbol, a: Value, b: Value) -> Value | None:
    """The compiler writes `|` for a sum that has no carries."""
    if (a.scale and not a.terms) or (b.scale and not b.terms) or _lanes(a) is None or _lanes(b) is None:
        return add(name, a, b)
    return _bitwise(operator.or_, name, a, b)


def differ(name: Symbol, a: Value, b: Value) -> Value | None:
    if b in (ZERO, SIGN) or a in (ZERO, SIGN):
        return a if b in (ZERO, SIGN) else b
    if TRUE in (a, b):
        return subtract(name, TRUE, b if a == TRUE else a)
    if not (a.terms or b.terms) and (a.scale or b.scale):
        return opaque(name, a, b)
    return _bitwise(operator.xor, name, a, b)


def compare(name: Symbol, *values: Value) -> Value | None:
    """A test of an index that only rises, or only falls, has one answer in most neighbours."""
    if any(not _is_monotonic(shape) for value in values for _, shape in value.terms):
        return None
    return carried(name, *values)


def unequal(name: Symbol, a: Value, b: Value) -> Value | None:
    """Each cast of a pointer to the stack tests it for null."""
    return TRUE if a.is_constant and b.is_constant and a != b else compare(name, a, b)


def unequal_wide(name: Symbol, a: Value, a_high: Value, b: Value, b_high: Value) -> Value | None:
    is_flat_pointer = (a, a_high) == (ZERO, ZERO) and b_high.roots & {PRIVATE, LOCAL}
    return TRUE if is_flat_pointer else unequal(name, a, b)


def select(name: Symbol, no: Value | None, yes: Value | None, condition: Value | None) -> Value | None:
    if condition == TRUE or no == yes:
        return yes
    if not (no and yes and condition):
        return None
    if no.terms != yes.terms and ((no.terms and yes.terms) or not condition.stepped):
        return None
    return _one_of(name, no, yes, no.roots | yes.roots, condition.stepped)


def clamp(name: Symbol, a: Value, b: Value) -> Value | None:
    """The smaller or the larger. An index is mostly within its bounds, and is its own magnitude."""
    if a.terms and b.terms and a.terms != b.terms:
        return max(a, b, key=lambda value: value.terms) if a.terms == times(b, -1).terms else None
    return Value(0, 1, (name,), a.terms or b.terms, _NO_ROOTS, a.stepped or b.stepped or a.terms != b.terms)


def join(name: Symbol, a: Value, b: Value) -> Value | None:
    """Where two paths meet. Joining the result with either again changes nothing."""
    if a.terms != b.terms:
        return None
    if a.factors == (name,) and a.scale == 1 and a.stepped >= b.stepped and a.roots <= b.roots and not _may_be_one(b):
        return a
    return _one_of(name, a, b, a.roots & b.roots, stepped=False)


def _one_of(name: Symbol, a: Value, b: Value, roots: frozenset[Symbol], stepped: bool) -> Value:
    scale = gcd(a.scale, b.scale, a.offset, b.offset) or 1
    factors = (-name if _may_be_one(a) or _may_be_one(b) else name,)
    return Value(0, scale, factors, a.terms or b.terms, roots, stepped or a.stepped or b.stepped)


def _may_be_one(a: Value) -> bool:
    return min(a.factors) < 0 if a.factors else not a.terms and a.offset == 1


def _as_product(name: Symbol, a: Value) -> tuple[int, Factors]:
    """Of the part that all lanes share."""
    if a.offset and a.scale:
        return gcd(a.offset, a.scale), (name if min(a.factors) > 0 else -name,)
    return a.scale or a.offset, a.factors


def _lanes(a: Value) -> Shape | None:
    """What each lane holds beside the run-time part. None where a run-time factor sets the lanes apart."""
    if not a.terms:
        return (a.offset,) * LANES
    (factors, shape), *others = a.terms
    return None if factors or others else _moved(shape, a.offset) if a.offset else shape


def _bitwise(operation: Callable[[int, int], int], name: Symbol, a: Value, b: Value) -> Value | None:
    left, right = _lanes(a), _lanes(b)
    return _like(name, _each(operation, left, right), a, b) if left and right else None


def _like(name: Symbol, result: Value, a: Value, b: Value = ZERO) -> Value:
    """With a run-time part, if an operand had one."""
    if not (a.scale or b.scale):
        return result
    return Value(result.offset, 1, (name,), result.terms, a.roots | b.roots, a.stepped or b.stepped)


def _high_word(a: int, b: int) -> int:
    return a * b >> 32


def _unsigned_shift(a: int, bits: int) -> int:
    return (a & _WORD) >> bits


# A kernel has few shapes, and uses each many times.
@lru_cache(maxsize=1 << 12)
def _each(operation: Callable[[int, int], int], left: Shape, right: Shape) -> Value:
    return of_lanes(map(operation, left, right))


@lru_cache(maxsize=1 << 12)
def _moved(shape: Shape, offset: int) -> Shape:
    return tuple(lane + offset for lane in shape)


@lru_cache(maxsize=1 << 12)
def _sum(a: Terms, b: Terms) -> Terms:
    shapes = dict(a)
    for factors, shape in b:
        shapes[factors] = tuple(map(signed, map(operator.add, shapes[factors], shape))) if factors in shapes else shape
    return tuple(sorted((factors, shape) for factors, shape in shapes.items() if any(shape)))


@lru_cache(maxsize=1 << 12)
def _product(terms: Terms, factors: Factors, number: int) -> Terms:
    scaled = ((tuple(sorted(own + factors)), _scaled(shape, number)) for own, shape in terms)
    return tuple(sorted(term for term in scaled if any(term[1])))


@lru_cache(maxsize=1 << 12)
def _scaled(shape: Shape, number: int) -> Shape:
    return tuple(signed(lane * number) for lane in shape)


@lru_cache(maxsize=1 << 10)
def _is_monotonic(shape: Shape) -> bool:
    return list(shape) in (sorted(shape), sorted(shape, reverse=True))
