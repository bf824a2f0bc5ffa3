"""What each instruction does to the values that addresses are made of, on gfx9 to gfx12.

An instruction without a row gives a value that all lanes share if all its operands are such, and else an unknown one.
"""

import re
from collections.abc import Callable
from functools import cache, lru_cache, partial
from typing import Literal, NamedTuple

from kernelbot.isa import spellings
from kernelbot.isa.lanes import values
from kernelbot.isa.lanes.values import (
    LANES,
    SHARED,
    STEPPED,
    TRUE,
    ZERO,
    Symbol,
    Value,
    add,
    carried,
    either,
    mask,
    multiply,
    shift_left,
    shift_right,
    subtract,
)

Kind = Literal["other", "move", "arithmetic", "magnitude", "select", "memory", "call"]
Space = Literal["scalar", "global", "flat", "scratch", "buffer", "lds"]
Rule = Callable[..., Value | None]
_Pair = tuple[Value | None, Value | None]

NAMES = 32
"""The symbols that one instruction may make."""


class Memory(NamedTuple):
    space: Space
    stores: bool
    width: int
    offset: int
    data: tuple[str, ...]  # The registers that it stores.
    is_plain: bool  # It only moves whole registers, to or from one place.


class Operation(NamedTuple):
    """Registers go by their names, such as `v4`."""

    kind: Kind
    targets: tuple[str, ...] = ()
    sources: tuple[str, ...] = ()
    defaults: tuple[Value | None, ...] = ()  # For each source the constant, or what it holds if nothing more is known.
    rule: Callable[..., object] | None = None
    memory: Memory | None = None


def _then(first: Rule, second: Rule) -> Rule:
    def both(name: Symbol, a: Value, b: Value, c: Value) -> Value | None:
        return (inner := first(name + 2, a, b)) and second(name, inner, c)

    return both


def _reversed(rule: Rule) -> Rule:
    return lambda name, a, b, *rest: rule(name, b, a, *rest)


def _short(rule: Rule) -> Rule:
    return lambda name, *operands: (whole := rule(name + 4, *operands)) and mask(name, whole, Value(0xFFFF))


def _carrying(rule: Rule) -> Callable[..., _Pair]:
    """The second result is the carry. One that comes in only adds a step."""

    def with_carry(name: Symbol, a: Value, b: Value, carry: Value = ZERO) -> _Pair:
        result = rule(name, a, b)
        if result and carry.stepped and not result.stepped:
            result = add(name + 1, result, STEPPED)
        return result, STEPPED if a.terms or b.terms or a.stepped or b.stepped else SHARED

    return with_carry


def _bit_field(name: Symbol, a: Value, start: Value, bits: Value) -> Value | None:
    field = shift_right(name + 2, a, start)
    return field and mask(name, field, Value((1 << (bits.offset & 31)) - 1)) if bits.is_constant else None


def _narrow_signed(rule: Rule) -> Rule:
    """Of 24 bits."""

    def extended(a: Value) -> Value:
        return Value(values.signed(a.offset << 8) >> 8) if a.is_constant else a

    return lambda name, a, b, *rest: rule(name, extended(a), extended(b), *rest)


def _count_lanes(name: Symbol, among: Value, start: Value) -> Value | None:
    return add(name, values.of_lanes(range(LANES)), start) if among == TRUE else None


def _funnel(name: Symbol, high: Value, low: Value, count: Value) -> Value | None:
    """The low word of a pair that is shifted right. The compiler also extends and scales an index in this way."""
    if not count.is_constant:
        return None if count.terms else carried(name, low, high, count)
    if count.offset >= 32:
        return shift_right(name, high, count, is_signed=True)
    if low == ZERO:
        return values.times(high, 1 << 32 - count.offset)
    return None if high.terms else shift_right(name, low, count)


def _high_sum(name: Symbol, a_high: Value, b_high: Value, *lows: Value) -> Value | None:
    return (high := add(name + 4, a_high, b_high)) and add(name + 5, high, carried(name + 6, *lows))


def _add_wide(name: Symbol, a: Value, a_high: Value, b: Value, b_high: Value) -> _Pair:
    return add(name, a, b), _high_sum(name, a_high, b_high, a, b)


def _subtract_wide(name: Symbol, a: Value, a_high: Value, b: Value, b_high: Value) -> _Pair:
    return _add_wide(name, a, a_high, values.times(b, -1), values.times(b_high, -1))


def _multiply_wide(name: Symbol, a: Value, a_high: Value, b: Value, b_high: Value) -> _Pair:
    return multiply(name, a, b), carried(name + 4, a, a_high, b, b_high)


def _multiply_add_wide(name: Symbol, a: Value, _a: Value, b: Value, _b: Value, c: Value, c_high: Value) -> _Pair:
    return _multiply_add(name, a, b, c), add(name + 4, c_high, carried(name + 5, a, b, c))


def _shift_left_wide(name: Symbol, a: Value, a_high: Value, count: Value, _: Value) -> _Pair:
    if count.is_constant and count.offset >= 32:
        return ZERO, shift_left(name, a, count)
    return (a, a_high) if count == ZERO else (shift_left(name, a, count), carried(name + 4, a, a_high))


def _shift_right_wide(name: Symbol, a: Value, a_high: Value, count: Value, _: Value) -> _Pair:
    return _funnel(name, a_high, a, count), carried(name + 4, a, a_high)


def _shift_add_wide(name: Symbol, a: Value, a_high: Value, count: Value, _: Value, b: Value, b_high: Value) -> _Pair:
    low, high = _shift_left_wide(name + 8, a, a_high, count, ZERO)
    return _add_wide(name, low, high, b, b_high) if low and high else (None, None)


def _by_word(rule: Rule) -> Callable[..., _Pair]:
    return lambda name, a, a_high, b, b_high: (rule(name, a, b), rule(name + 4, a_high, b_high))


def _reversed_wide(rule: Callable[..., _Pair]) -> Callable[..., _Pair]:
    return lambda name, a, a_high, b, b_high: rule(name, b, b_high, a, a_high)


_LOW_WORD = Value(32 << 16)  # As a bit field's width and start.
_multiply_add = _then(multiply, add)
_shift_right_signed = partial(shift_right, is_signed=True)

_ADD = r"(?:_nc|_co)?_[iu]32"
# From the low word of each operand to one word.
_WORD: dict[str, Rule] = {
    rf"[sv]_addk?{_ADD}|s_addc_u32|s_add_co_ci_u32": add,
    rf"[sv]_sub{_ADD}|s_subb_u32|s_sub_co_ci_u32": subtract,
    rf"v_subrev{_ADD}": _reversed(subtract),
    r"s_mulk?_i32|v_mul_lo_[iu]32|v_mul_u32_u24": multiply,
    r"v_mul_i32_i24": _narrow_signed(multiply),
    r"v_mad_u32(?:_u24|_u16)?": _multiply_add,
    r"v_mad_i32_i24": _narrow_signed(_multiply_add),
    r"[sv]_mul_hi_u32|v_mul_hi_u32_u24": values.multiply_high,
    r"[sv]_mul_hi_i32|v_mul_hi_i32_i24": partial(values.multiply_high, is_signed=True),
    r"s_lshl_b32": shift_left,
    r"s_lshr_b32": shift_right,
    r"s_ashr_i32": _shift_right_signed,
    r"v_lshlrev_b32": _reversed(shift_left),
    r"v_lshrrev_b32": _reversed(shift_right),
    r"v_ashrrev_i32": _reversed(_shift_right_signed),
    r"[sv]_and_b32": mask,
    r"[sv]_or_b32": either,
    r"[sv]_xor_b32": values.differ,
    r"[sv]_not_b32": lambda name, a: subtract(name, TRUE, a),
    r"[sv]_(?:min|max)_[iu]32": values.clamp,
    r"v_(?:min3|max3|med3|minmax|maxmin)_[iu]32": _then(values.clamp, values.clamp),
    r"v_add3_u32": _then(add, add),
    r"v_lshl_add_u32": _then(shift_left, add),
    r"v_add_lshl_u32": _then(add, shift_left),
    r"v_lshl_or_b32": _then(shift_left, either),
    r"v_and_or_b32": _then(mask, either),
    r"v_or3_b32": _then(either, either),
    r"v_xad_u32": _then(values.differ, add),
    r"v_bfe_u32": _bit_field,
    r"v_bfe_i32": lambda name, a, start, bits: a if start == ZERO and bits.offset >= 16 else None,
    r"v_readfirstlane_b32": lambda name, a: Value(a.offset, a.scale, a.factors, (), a.roots),
    r"s_abs_i32": values.opaque,
    r"v_alignbit_b32": _funnel,
    r"v_mbcnt_lo_u32_b32": _count_lanes,
    r"v_mbcnt_hi_u32_b32": lambda name, among, start: start if among == TRUE else None,
    r"v_add(?:_nc)?_u16": _short(add),
    r"v_sub(?:_nc)?_u16": _short(subtract),
    r"v_mul_lo_u16": _short(multiply),
    r"v_mad(?:_legacy)?_u16": _short(_multiply_add),
    r"v_lshlrev_b16": _short(_reversed(shift_left)),
    r"v_lshrrev_b16": _reversed(shift_right),
    r"v_cmp_ne_[iu]32|s_cmp_lg_[iu]32": values.unequal,
    r"[sv]_cmpk?_\w+_[iu](?:16|32)": values.compare,
}
# The same, with a carry for a second result.
_CARRYING = {
    r"v_add_co_u32|v_addc(?:_co)?_u32|v_add_co_ci_u32": _carrying(add),
    r"v_sub_co_u32|v_subb(?:_co)?_u32|v_sub_co_ci_u32": _carrying(subtract),
    r"v_subrev_co_u32|v_subbrev(?:_co)?_u32|v_subrev_co_ci_u32": _carrying(_reversed(subtract)),
}
# From two words of each operand to two words.
_WIDE: dict[str, Callable[..., _Pair]] = {
    r"[sv]_add(?:_nc)?_u64": _add_wide,
    r"[sv]_sub(?:_nc)?_u64": _subtract_wide,
    r"[sv]_mul_u64": _multiply_wide,
    r"v_mad(?:_co|_nc)?_[iu]64_[iu]32": _multiply_add_wide,
    r"v_lshl_add_u64": _shift_add_wide,
    r"s_lshl_b64": _shift_left_wide,
    r"v_lshlrev_b64": _reversed_wide(_shift_left_wide),
    r"s_lshr_b64|s_ashr_i64": _shift_right_wide,
    r"v_lshrrev_b64|v_ashrrev_i64": _reversed_wide(_shift_right_wide),
    r"s_bfe_i64": lambda name, a, _a, field, _: (a if field == _LOW_WORD else SHARED, values.SIGN),
    r"s_xor_b64": _by_word(values.differ),
    r"v_cmp_ne_u64|s_cmp_lg_u64": lambda name, *words: (values.unequal_wide(name, *words),) * 2,
    r"v_cmp_\w+_[iu]64": lambda name, a, _a, b, _b: (values.compare(name, a, b),) * 2,
    r"s_get_?pc_[bi]64": lambda name: (values.pointer(name), SHARED),
}

_IGNORED = re.compile(
    rf"{spellings.SCHEDULING.pattern}|s_(?:c?branch|barrier|endpgm|set|sleep|sendmsg(?!_rtn)|trap|dcache|icache)|v_nop"
    r"|v_cmpx|(?:buffer|global)_(?:wb|inv|gl)"
)
_MOVE = re.compile(r"[sv]_movk?_[bi](?:32|64)|v_pk_mov_b32|v_accvgpr_\w+|v_(?:read|write)lane_b32|s_sext_i32_i16")
_MEMORY = re.compile(r"(s|global|flat|scratch|buffer)_(load|store|atomic)_|(ds)_(read|load|write|store)")
_ON_MASKS = re.compile(r"s_(?:mov|not|and|or|xor|xnor|nor|nand)")  # Any other scalar is the same in all lanes.
_TWO_TARGETS = re.compile(r"v_(?:mad(?:_co)?_[iu]64|div_scale|swap)")
_MAGNITUDE = re.compile(r"s_abs|[sv]_xor|[sv]_max_i32")  # These may take the sign off a number.
_TESTS = re.compile(r"s_(?:bit)?cmp")
_SETS_SCC = re.compile(r"s_(?:and|or|xor)\w*_b64")
_REGISTER = re.compile(r"(?<![\w:])(v|s|a|ttmp)(?:(\d+)\b|\[(\d+):(\d+)\])")
_NUMBER = re.compile(r"-?(?:0x[0-9a-f]+|\d+)")
_OFFSET = re.compile(r"offset:(-?\w+)")
_SPECIAL = {"vcc": ("vcc_lo", "vcc_hi"), "vcc_lo": ("vcc_lo",), "vcc_hi": ("vcc_hi",), "scc": ("scc",), "m0": ("m0",)}
_APERTURES = {"src_private_base": values.pointer(values.PRIVATE), "src_shared_base": values.pointer(values.LOCAL)}
_SPACES: dict[str, Space] = {
    "s": "scalar",
    "global": "global",
    "flat": "flat",
    "scratch": "scratch",
    "buffer": "buffer",
    "ds": "lds",
}

_Source = tuple[str, Value | None]
_Decoder = Callable[[str, list[str], str], Operation | None]


@lru_cache(maxsize=1 << 16)
def operations(text: str) -> tuple[Operation, ...]:
    """Of one line of a listing. The halves of a `v_dual_` read before either writes."""
    if " :: " not in text:
        return (found,) if (found := _operation(text)) else ()
    first, second = (operations(half.replace("v_dual_", "v_")) for half in text.split(" :: ", 1))
    is_read = first and second and not set(first[0].targets).isdisjoint(second[0].sources)
    return second + first if is_read else first + second


def _operation(text: str) -> Operation | None:
    mnemonic, _, rest = text.partition(" ")
    mnemonic, decode = _decoder(mnemonic)
    if decode is None:
        return None
    *operands, last = rest.split(", ")
    last, _, modifiers = last.partition(" ")
    try:
        return decode(mnemonic, [*operands, last], modifiers)
    except (IndexError, ValueError):  # A later processor may have other operands.
        return Operation("other", _registers([*operands, last][0]), ("",), (None,))


@cache
def _decoder(spelled: str) -> tuple[str, _Decoder | None]:
    mnemonic = spelled.removesuffix("_e32").removesuffix("_e64")
    if _IGNORED.match(mnemonic):
        return mnemonic, None
    if spellings.CALL.match(mnemonic):
        return mnemonic, lambda *_: Operation("call")
    if _MEMORY.match(mnemonic) and "addtid" not in mnemonic:
        return mnemonic, _memory
    if _MOVE.fullmatch(mnemonic):
        return mnemonic, _move
    if mnemonic in ("v_cndmask_b32", "s_cselect_b32", "s_cselect_b64"):
        return mnemonic, _select
    for table, decode in ((_CARRYING, _with_carry), (_WORD, _word), (_WIDE, _wide)):
        if rule := next((rule for pattern, rule in table.items() if re.fullmatch(pattern, mnemonic)), None):
            return mnemonic, partial(decode, rule)
    return mnemonic, _other


def _word(rule: Callable[..., object], mnemonic: str, operands: list[str], modifiers: str) -> Operation:
    if modifiers or any(operand.endswith((".l", ".h")) for operand in operands):
        return _other(mnemonic, operands, modifiers)
    if _TESTS.match(mnemonic):
        operands = ["scc", *operands]
    elif mnemonic.startswith(("s_addk", "s_mulk")):
        operands = [operands[0], operands[0], _short_constant(operands[1])]
    on_masks = bool(_ON_MASKS.match(mnemonic))
    sources = [_words(operand, on_masks)[0] for operand in operands[1:]]
    return _made(_kind(mnemonic), _registers(operands[0])[:1], sources, rule)


def _with_carry(rule: Callable[..., object], mnemonic: str, operands: list[str], modifiers: str) -> Operation:
    target, carry, a, b, *carry_in = operands
    sources = [_words(a)[0], _words(b)[0], *(_words(operand, True)[0] for operand in carry_in)]
    return _made("arithmetic", _registers(target)[:1] + _registers(carry)[:1], sources, rule)


def _wide(rule: Callable[..., object], mnemonic: str, operands: list[str], modifiers: str) -> Operation:
    target, *others = ["scc", *operands] if _TESTS.match(mnemonic) else operands
    others = others[1:] if _TWO_TARGETS.match(mnemonic) else others
    sources: list[_Source] = []
    for operand in others:
        low, high, *_ = *_words(operand, mnemonic == "s_xor_b64"), ("", ZERO)
        sources += [low, (high[0], high[1] or STEPPED)]
    return _made(_kind(mnemonic), _registers(target), sources, rule)


def _move(mnemonic: str, operands: list[str], modifiers: str) -> Operation:
    targets, sources = _registers(operands[0]), _words(operands[1], True)
    if mnemonic == "s_movk_i32":
        sources = _words(_short_constant(operands[1]))
    elif mnemonic == "v_pk_mov_b32":
        chosen = re.search(r"op_sel:\[(\d),(\d)", modifiers)
        first, second = map(int, chosen.groups()) if chosen else (0, 0)
        sources = (_words(operands[1])[first], _words(operands[2])[second])
    elif mnemonic == "v_writelane_b32":  # Scalars are spilled to single lanes.
        targets = (f"{operands[0]}.{operands[2]}",)
    elif mnemonic == "v_readlane_b32":
        sources = ((f"{operands[1]}.{operands[2]}", None),)
    elif mnemonic.startswith("v_"):
        sources = _words(operands[1])
    if operands[1] in _APERTURES and len(targets) == 1:
        sources = sources[1:]
    return _made("move", targets, list(sources[: len(targets)]))


def _select(mnemonic: str, operands: list[str], modifiers: str) -> Operation:
    condition: _Source
    if mnemonic.startswith("s_"):
        target, yes, no, condition = *operands, ("scc", SHARED)
    else:
        target, no, yes, tested, *_ = *operands, "vcc"
        condition = _words(tested, True)[0]
    targets = _registers(target)
    if any(operand.startswith(("-v", "-s", "|", "-|")) for operand in operands):
        return _other(mnemonic, operands, modifiers)
    words = zip(_words(no), _words(yes), targets, strict=False)
    return _made("select", targets, [source for one, other, _ in words for source in (one, other, condition)])


def _memory(mnemonic: str, operands: list[str], modifiers: str) -> Operation:
    """The sources are the two words of the address, a second part of it, and the third word of a descriptor."""
    found = _MEMORY.match(mnemonic)
    assert found
    space, action = _SPACES[found[1] or found[3]], found[2] or found[4]
    stores = action not in ("load", "read")
    returns = not spellings.WRITES_NOTHING.match(f"{mnemonic} {modifiers}")
    targets = _registers(operands[0]) if returns else ()
    nothing: _Source = ("", ZERO)
    if space == "buffer":
        data, index, resource, second = operands if len(operands) == 4 else ["", *operands]
        descriptor = _words(resource)
        address = ("", None) if "idxen" in modifiers else _words(index)[0]
        sources = [address, descriptor[0], _words(second)[0], descriptor[2]]
    else:
        place, *others = operands[1:] if returns else operands
        data, second, *_ = *(others if stores else ["", *others]), "off", "off"
        low, high, *_ = *_words(place), nothing
        sources = [low, high, nothing if space == "lds" else _words(second)[0], nothing]
    offset = int(stated[1], 0) if (stated := _OFFSET.search(modifiers)) else 0
    width = spellings.width(mnemonic)
    is_plain = action != "atomic" and width >= 4 and "d16" not in mnemonic
    memory = Memory(space, stores, width, offset, _registers(data) if stores else (), is_plain)
    return _made("memory", targets, sources)._replace(memory=memory)


def _other(mnemonic: str, operands: list[str], modifiers: str) -> Operation:
    if _TESTS.match(mnemonic):
        return Operation("other", ("scc",))
    written = 0 if spellings.WRITES_NOTHING.match(f"{mnemonic} {modifiers}") else 1 + bool(_TWO_TARGETS.match(mnemonic))
    targets = tuple(register for operand in operands[:written] for register in _registers(operand))
    if mnemonic.startswith(("ds_", "image_", "tbuffer_", "v_mfma", "v_wmma", "v_movrel", "v_permlane")):
        return Operation("other", targets, ("",), (None,))
    read = operands if spellings.UPDATES.match(mnemonic) else operands[written:]
    on_masks = bool(_ON_MASKS.match(mnemonic))
    sources = [source for operand in read if (source := _words(operand, on_masks)[0])[0]]
    return _made("other", targets + ("scc",) * bool(_SETS_SCC.match(mnemonic)), sources)


def _made(
    kind: Kind, targets: tuple[str, ...], sources: list[_Source], rule: Callable[..., object] | None = None
) -> Operation:
    if rule and not _takes(rule, len(sources)):
        return Operation("other", targets, ("",), (None,))
    names, defaults = zip(*sources, strict=True) if sources else ((), ())
    return Operation(kind, targets, names, defaults, rule)


@cache
def _takes(rule: Callable[..., object], operands: int) -> bool:
    """Another generation may have other operands for one mnemonic."""
    try:
        rule(0, *[ZERO] * operands)
    except TypeError:
        return False
    return True


def _kind(mnemonic: str) -> Kind:
    return "magnitude" if _MAGNITUDE.match(mnemonic) else "arithmetic"


def _short_constant(operand: str) -> str:
    return str(values.signed(int(operand, 0) << 16) >> 16)


@cache
def _registers(operand: str) -> tuple[str, ...]:
    if not (found := _REGISTER.search(operand)):
        return _SPECIAL.get(operand, ())
    kind, single, first, last = found.groups()
    return tuple(f"{kind}{number}" for number in range(int(single or first), int(single or last) + 1))


@lru_cache(maxsize=1 << 13)
def _words(operand: str, may_be_mask: bool = False) -> tuple[_Source, ...]:
    """A mask has a bit for each lane, so it is the one scalar that can differ between them."""
    if registers := _registers(operand):
        is_scalar = not (may_be_mask or registers[0][0] == "a" or re.match(r"v\d", registers[0]))
        return tuple((register, SHARED if is_scalar else None) for register in registers)
    if operand in _APERTURES:
        return ("", ZERO), ("", _APERTURES[operand])
    if operand in ("off", "null"):
        return ("", ZERO), ("", ZERO)
    if _NUMBER.fullmatch(operand):
        return ("", Value(values.signed(int(operand, 0)))), ("", TRUE if operand[0] == "-" else ZERO)
    return ("", SHARED), ("", SHARED)
