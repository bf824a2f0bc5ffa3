"""How the address of each load and store moves from one lane to the next, and which accesses a change made worse."""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import NamedTuple

from kernelbot.isa.flow import Flow
from kernelbot.isa.lanes import patterns, values
from kernelbot.isa.lanes.values import LANES, Symbol, Value
from kernelbot.isa.lanes.walk import Function, Site, TooLong, Touch, Walk, Word
from kernelbot.isa.spellings import dialect_of
from kernelbot.model import symbols
from kernelbot.model.lanes import Access, LaneChange, Pattern
from kernelbot.model.snapshot import Kernel

_SEPARATE_IDS = re.compile(r"gfx8|gfx90[^a]|gfx9-generic|gfx10")  # Later ones pack x, y and z into `v0`.
_READS_Y = re.compile(r"v_bfe_u32 v\d+, v\d+, 10, 10|v_lshrrev_b32\w* v\d+, 10, v(?:0|31)$")
_USUAL_ROW = 16
_BANKS, _BANKS_OF = 32, {"gfx950": 64}
_DEEPEST_POINTER = 4


class CallTree(NamedTuple):
    kernel: Kernel
    flows: Sequence[Flow]  # The kernel's own function first.
    callees: Sequence[Mapping[int, int]]  # For each function's calls that could be followed, the one that is called.


class Found(NamedTuple):
    """An access to global memory or LDS. One in a function that is called twice is found twice."""

    function: int
    position: int
    access: Access
    width: int
    stream: Hashable  # The accesses of one array in one direction and with one stride share it, however unrolled.


def accesses(tree: CallTree) -> list[Found]:
    kernel, processor = tree.kernel, tree.kernel.target.partition(":")[0]
    functions = [Function(*each) for each in zip(tree.flows, tree.callees, strict=True)]
    dialect, row = dialect_of(processor), _row_length(kernel)
    is_packed = not _SEPARATE_IDS.match(processor)
    stack_lanes = (kernel.wave_size or 64) if dialect and dialect.buffer_stack else None
    try:
        walk = Walk(functions, _ids(row or LANES, is_packed), stack_lanes)
    except TooLong:
        return _unfollowed(functions, set())
    is_guessed = row is None and _has_rows(functions, is_packed)
    sizes = (launch.workgroup or LANES for launch in kernel.launches)
    is_fortran = symbols.language(kernel.symbol, kernel.file) == "fortran"
    context = patterns.Context(
        walk.words,
        walk.steps if is_fortran else frozenset(),
        is_fortran,
        min(_USUAL_ROW if is_guessed else LANES, kernel.max_workgroup or LANES, max(sizes, default=LANES)),
        is_guessed,
        _BANKS_OF.get(processor, _BANKS),
        kernel.lds or None,
    )
    touches = {site: touch for site, touch in walk.touches.items() if touch}
    streams = {site: _stream(touch, walk.words) for site, touch in touches.items()}
    used: Counter[Hashable] = Counter()
    for site, touch in touches.items():
        used[streams[site]] += touch.memory.width

    def found(site: Site, touch: Touch) -> Found:
        stream = streams[site]
        access = patterns.in_lds(touch, context) if touch.in_lds else patterns.in_memory(touch, used[stream], context)
        return Found(site.function, site.position, access, touch.memory.width, stream)

    followed = {site.function for site in walk.touches} | {0}
    return [*(found(*each) for each in touches.items()), *_unfollowed(functions, followed)]


def changed(base: Callable[[], CallTree], head: Callable[[], CallTree]) -> LaneChange | None:
    """The base is read only if head has something to answer for."""
    after = accesses(head())
    if not any(one.access.pattern in ("strided", "conflicting") for one in after):
        return None
    before = accesses(base())
    change = LaneChange(
        _worsened(before, after, "contiguous", "strided"), _worsened(before, after, "spread", "conflicting")
    )
    return change if change.strided or change.conflicting else None


def _worsened(base: list[Found], head: list[Found], good: Pattern, bad: Pattern) -> tuple[Access, ...]:
    """Good accesses must have gone as bad ones came, and neither to or from those that could not be followed.

    So new work that is strided is no finding, and nor is a transpose that now has its stride on the other side.
    """
    base, head = ([one for one in side if one.access.in_lds == (good == "spread")] for side in (base, head))

    def turned(before: Counter[Pattern], after: Counter[Pattern]) -> int:
        doubt = before["unknown"] + before["gapped"] - after["unknown"] - after["gapped"]
        return min(after[bad] - before[bad] - max(doubt, 0), before[good] - after[good] + min(doubt, 0))

    before, after = _streams(base), _streams(head)
    old_bytes, new_bytes = _bytes(base), _bytes(head)
    count = turned(Counter(one.pattern for one in before), Counter(one.pattern for one in after))
    if old_bytes.total() == new_bytes.total():  # It is unrolled as it was, so single accesses can be counted.
        count = max(count, 1) if turned(old_bytes, new_bytes) > 0 else 0
    if count <= 0 or new_bytes[bad] * old_bytes.total() <= old_bytes[bad] * new_bytes.total():
        return ()
    worse = Counter(one for one in after if one.pattern == bad)
    return tuple((worse - Counter(before) or worse).elements())[:count]


def _streams(found: list[Found]) -> list[Access]:
    return [access for _, access in dict.fromkeys((one.stream, one.access) for one in found)]


def _bytes(found: list[Found]) -> Counter[Pattern]:
    total: Counter[Pattern] = Counter()
    for one in found:
        total[one.access.pattern] += one.width
    return total


def _stream(touch: Touch, words: Mapping[Symbol, Word]) -> Hashable:
    """A pointer that is loaded twice is one array."""

    def source(symbol: Symbol, depth: int) -> Hashable:
        word = words.get(symbol)
        if word is None or depth == 0:
            return None if depth < _DEEPEST_POINTER else symbol
        return word.offset, *(source(factor, depth - 1) for factor in word.base)

    address = touch.address or values.ZERO
    array = frozenset(source(root, _DEEPEST_POINTER) for root in address.roots if not touch.in_lds)
    return touch.in_lds, touch.memory.stores, array, tuple(shape for _, shape in address.terms)


def _unfollowed(functions: Sequence[Function], followed: set[int]) -> list[Found]:
    return [
        Found(index, position, Access("unknown", memory.stores, memory.space == "lds"), memory.width, (index, position))
        for index, function in enumerate(functions)
        if index not in followed
        for block in function.blocks
        for position, operation in block
        if (memory := operation.memory) and memory.space in ("global", "flat", "lds")
    ]


def _row_length(kernel: Kernel) -> int | None:
    """The work-items of a workgroup along x, if all its launches agree."""
    widths = {launch.width for launch in kernel.launches}
    return widths.pop() if len(widths) == 1 else None


def _ids(row: int, is_packed: bool) -> dict[str, Value]:
    x, y = [lane % row for lane in range(LANES)], [lane // row for lane in range(LANES)]
    if is_packed:
        return {"v0": values.of_lanes(column + (line << 10) for column, line in zip(x, y, strict=True))}
    return {"v0": values.of_lanes(x), "v1": values.of_lanes(y), "v2": values.ZERO}


def _has_rows(functions: Sequence[Function], is_packed: bool) -> bool:
    """Whether the kernel asks for its work-item's y."""
    if is_packed:
        return any(any(map(_READS_Y.match, function.texts)) for function in functions)
    for _, operation in (each for block in functions[0].blocks for each in block):
        if "v1" in operation.sources or "v1" in operation.targets:
            return "v1" in operation.sources
    return False
