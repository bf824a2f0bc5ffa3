"""From the listings of a call tree's functions to counts of what it does.

A listing has millions of lines, so they are counted by their mnemonics. Only a function whose mnemonics call for it
gets a closer look.
"""

import re
from bisect import bisect_right
from collections import Counter, defaultdict, deque
from collections.abc import Sequence
from operator import attrgetter
from typing import NamedTuple

from kernelbot.binary.calls import Routine
from kernelbot.isa import spellings, stack
from kernelbot.isa.flow import Flow, Loop
from kernelbot.isa.spellings import Dialect
from kernelbot.isa.stack import StackUse
from kernelbot.model.code import Facts, Function
from kernelbot.model.snapshot import Kernel, needs_the_flag

_MNEMONIC = re.compile(r"\n\t([\w.]+)", re.ASCII)
_SECOND_HALF = re.compile(r":: (\w+)")
_PRECISE_ROOT = re.compile(rf"{spellings.PRECISE_ROOT}\b")
_FENCE = re.compile(r"(?:buffer|global)_(?:wb|inv|gl)")
_LONGEST_WATERFALL = 100  # Lines. One around a call also sets up the arguments.

_MATH = ("half", "single", "double", "matrix", "comparisons")
_MOST_FUNCTIONS = 24


class Part(NamedTuple):
    """One loop of a function, or the code outside its loops."""

    counts: Counter[str]  # Without those of the inner loops.
    inner: tuple[int, ...]  # Positions in `Tally.parts`.
    calls: tuple[int | None, ...]  # As `Flow.calls` gives them.


class Tally(NamedTuple):
    counts: Counter[str]  # Under the names of `Facts`, and some more.
    parts: list[Part]  # The code outside the loops comes first.
    stack: StackUse
    unoptimized: bool
    understood: bool  # The disassembler knew nearly every instruction.


def tally(listing: str, flow: Flow, dialect: Dialect) -> Tally:
    mnemonics = _mnemonics(listing)
    use = stack.use_in(listing, dialect, mnemonics)
    counts = _counts(listing, mnemonics - use.buffer_accesses)
    if counts["memory_atomics"] or any(map(_FENCE.match, mnemonics)):
        _count_scopes(listing, dialect, counts)
    loops = _own_loops(flow, counts)
    parts = _parts(listing, flow, dialect, loops, counts, use)
    if _has_math(counts):  # An integer division can begin outside a loop, and only the whole shows it for what it is.
        counts["math_loops"] = sum(_has_math(part.counts) for part in parts[1:])
    unoptimized = _looks_unoptimized(counts, mnemonics.total(), use)
    return Tally(+counts, parts, use, unoptimized, understood=mnemonics[".long"] * 50 <= mnemonics.total())


def spills_in(listing: str, flow: Flow, dialect: Dialect) -> dict[int, range]:
    """The slots that an instruction spills to, or reloads from, by its position."""
    accesses = list(stack.accesses(listing, dialect))
    slots = stack.spill_slots(accesses)
    return {flow.position_in(listing, one.position): one.slots for one in accesses if slots.intersection(one.slots)}


def facts_of(kernel: Kernel, tree: Sequence[Routine], tallies: Sequence[Tally], functions: Sequence[Function]) -> Facts:
    counts = sum((tally.counts for tally in tallies), Counter[str]())
    own, *callees = functions
    heaviest = set(sorted(callees, key=lambda one: (one.deepest, one.frame, one.code_size))[-_MOST_FUNCTIONS:])
    listed = [callee for callee in callees if callee in heaviest][:_MOST_FUNCTIONS]
    both = list(zip(tree, tallies, strict=True))
    by_llvm = kernel.scratch is not None  # What GCC optimized can look like LLVM's `-O0`.
    return Facts(
        functions=(own, *listed),
        more_functions=len(callees) - len(listed),
        code_size=sum(len(routine.code) for routine in tree),
        unoptimized_size=sum(len(routine.code) for routine, tally in both if tally.unoptimized and by_llvm),
        allocates=_allocates(kernel, tree, tallies),
        open_calls=bool(kernel.dynamic_stack) and any(tally.counts["calls"] and not one.callees for one, tally in both),
        **{name: count for name, count in counts.items() if name in Facts.__struct_fields__},
    )


def functions_of(kernel: Kernel, dialect: Dialect, tree: Sequence[Routine], tallies: Sequence[Tally]) -> list[Function]:
    frames = _frames(kernel, dialect, tree, tallies)
    deepest = _deepest_chain(tree, frames)
    spills = [min(tally.stack.spilled, frame) for tally, frame in zip(tallies, frames, strict=True)]
    if kernel.vgpr_spills is not None:  # The metadata counts those of the kernel's own function.
        spills[0] = min(spills[0], 4 * kernel.vgpr_spills)
    return [
        Function(routine.name, len(routine.code), frames[at], spills[at], at in deepest, tallies[at].counts["work"])
        for at, routine in enumerate(tree)
    ]


def _has_math(counts: Counter[str]) -> bool:
    return any(counts[name] > 0 for name in _MATH)


def _mnemonics(listing: str) -> Counter[str]:
    return Counter(_MNEMONIC.findall(listing) + _SECOND_HALF.findall(listing))


def _counts(listing: str, mnemonics: Counter[str]) -> Counter[str]:
    counts: dict[str, int] = defaultdict(int)
    for mnemonic, times in mnemonics.items():
        for name, amount in spellings.meaning(mnemonic).items():
            counts[name] += amount * times
    counts["instructions"] += counts["dual_halves"] // 2
    _count_arithmetic(listing, found := Counter(counts))
    return found


def _looks_unoptimized(counts: Counter[str], instructions: int, use: StackUse) -> bool:
    in_memory = counts["flat_stores"] or use.reached
    long = counts["long"] > 2 * counts["short"] and not counts["tuned"]
    return bool(in_memory and long and counts["moves"] * 5 >= instructions)


def _count_arithmetic(listing: str, counts: Counter[str]) -> None:
    """Integer division goes through a reciprocal in single precision, and is the only such code in most kernels."""
    approximations, truncations = counts["reciprocals"] - counts["precise_divisions"], counts["truncations"]
    divisions, long_divisions = counts["integer_divisions"], 0
    if approximations:
        long_divisions = listing.count(spellings.LONG_DIVISION)
        # From LLVM 23 most take the plain reciprocal. One of 32 bits then scales it, and one of 24 bits truncates it
        # and compares.
        narrow = max(min(truncations - long_divisions, counts["comparisons"]), 0)
        plain = listing.count(spellings.DIVISION) + narrow - divisions
        plain = max(min(plain, approximations - long_divisions), 0)
        divisions, approximations = divisions + plain, approximations - plain
    if long_divisions:  # Older compilers keep the constant in a register, for all of them.
        long_divisions = max(long_divisions, min(approximations, truncations))
    short_divisions = min(divisions, max(truncations - long_divisions, 0))
    counts["single"] += counts["packed"] - 2 * divisions - 2 * short_divisions - 6 * long_divisions
    counts["comparisons"] -= short_divisions
    counts["long_divisions"] = long_divisions
    counts["divisions"] = max(divisions - long_divisions, 0)  # A long one tries a short one first.
    counts["flops"] -= divisions + 2 * short_divisions + 8 * long_divisions
    precise_roots = counts["single_roots"] if counts["single_roots"] and _PRECISE_ROOT.search(listing) else 0
    fast_divisions = max(approximations - long_divisions, 0)
    counts["precise_math"] = counts["precise_divisions"] + precise_roots
    counts["fast_math"] = fast_divisions + counts["single_roots"] - precise_roots


def _count_scopes(listing: str, dialect: Dialect, counts: Counter[str]) -> None:
    def found(pattern: str | None) -> int:
        return len(re.findall(pattern, listing)) if pattern else 0

    counts["system_flushes"] = found(dialect.system_flush)
    counts["device_syncs"] = found(dialect.device_fence) + counts["memory_atomics"] - found(dialect.system_atomic)


def _own_loops(flow: Flow, counts: Counter[str]) -> list[Loop]:
    """The loops of the source. Those that the compiler makes of a single operation go into `counts`."""
    own = []
    for loop in flow.loops:
        text = flow.text_of(loop.blocks) if len(loop.blocks) == 1 else ""
        if counts["first_lanes"] and _is_waterfall(text):
            counts["waterfalls"] += 1
            counts["uniform_uses"] -= len(spellings.UNIFORM_USE.findall(text))
        elif not _serves_an_atomic(text):
            own.append(loop)
    if counts["swaps"]:
        in_loops = flow.text_of({block for loop in flow.loops for block in loop.blocks})
        counts["swap_loops"] = len(spellings.SWAP.findall(in_loops))
    return own


def _parts(
    listing: str, flow: Flow, dialect: Dialect, loops: list[Loop], whole: Counter[str], use: StackUse
) -> list[Part]:
    homes = [0] * len(flow.blocks)  # The part of each block.
    inner, blocks, calls = defaultdict(list), defaultdict(list), defaultdict(list)
    for number, loop in enumerate(sorted(loops, key=lambda loop: -len(loop.blocks)), 1):
        inner[homes[loop.header]].append(number)
        for block in loop.blocks:
            homes[block] = number
    for block in flow.order:
        blocks[homes[block]].append(block)

    def part_of(at: int) -> int:
        return homes[bisect_right(flow.blocks, at, key=attrgetter("start")) - 1]

    for at, reference in flow.calls.items() if whole["calls"] else ():
        calls[part_of(at)].append(reference)
    spills = Counter(map(part_of, spills_in(listing, flow, dialect) if use.spilled and loops else ()))
    parts, outside = [], whole.copy()
    for number in reversed(range(len(loops) + 1)):
        text = flow.text_of(blocks[number])
        if use.buffer_accesses:
            text = spellings.BUFFER_ACCESS.sub(r"\tscratch_", text)
        counts = _counts(text, _mnemonics(text)) if number else +outside
        outside.subtract(counts)
        counts["waits"] = _waits(text, dialect) if counts["loads"] else 0
        counts["atomics"] = counts["memory_atomics"]
        counts["fences"] = len(spellings.CACHE_FLUSH.findall(text)) if "device_syncs" in whole else 0
        counts["spills"] = spills[number] if number else 0  # Outside its loops a function also saves registers.
        parts.append(Part(+counts, tuple(inner[number]), tuple(calls[number])))
    return parts[::-1]


def _waits(text: str, dialect: Dialect) -> int:
    """The round trips to memory that follow one another. Loads that are in flight together make one."""
    done = 0
    in_flight: deque[int] = deque()  # For each access, the round trips that are done when it is.
    for access, decimal, with_lds, hexadecimal in spellings.LOADS_AND_WAITS.findall(text):
        if access == "load":
            in_flight.append(done + 1)
        elif not access:
            left = int(decimal or hexadecimal, 0) >> (8 if with_lds else 0)
            while len(in_flight) > left:
                done = max(done, in_flight.popleft())
        elif dialect.stores_queue:
            in_flight.append(0)
    return max([done, *in_flight])


def _serves_an_atomic(body: str) -> bool:
    """It tries a compare-and-swap again, or first adds up the values of the wave's lanes."""
    return bool(spellings.SWAP.search(body) or ("\tv_readlane" in body and spellings.NEXT_LANE.search(body)))


def _is_waterfall(body: str) -> bool:
    """It takes the first lane's value, serves the lanes that share it, and goes round for the rest."""
    if body.count("\n") > _LONGEST_WATERFALL or "\ts_cbranch_execnz" not in body:
        return False
    return "\tv_readfirstlane" in body and "_eq_" in body and bool(spellings.LANES_DONE.search(body))


def _allocates(kernel: Kernel, tree: Sequence[Routine], tallies: Sequence[Tally]) -> bool:
    """Whether the tree reaches the allocator from more places than the OpenMP runtime does for itself.

    The inlined allocator is one atomic addition. The runtime allocates three times for a thread's own state, beside one
    compare-and-swap in LDS, and once when its stack in LDS is full, which it reads from a byte there.
    """
    both = list(zip(tree, tallies, strict=True))
    inlined = sum(tally.counts["long_atomic_adds"] or 1 for routine, tally in both if routine.uses_heap)
    places = inlined or any(spellings.ALLOCATOR.fullmatch(routine.name) for routine in tree)
    by_runtime = sum(3 * tally.counts["long_lds_swaps"] + tally.counts["lds_byte_loads"] for tally in tallies)
    return places > (by_runtime if needs_the_flag(kernel) else 0)


def _frames(kernel: Kernel, dialect: Dialect, tree: Sequence[Routine], tallies: Sequence[Tally]) -> list[int]:
    scratch = kernel.scratch or 0
    if len(tree) == 1 or kernel.scratch is None:  # GCC keeps its stack elsewhere.
        return [scratch] * len(tree)
    lanes = (kernel.wave_size or 64) if dialect.buffer_stack else 1
    uses = [tally.stack for tally in tallies]
    frames = [use.reached if use.stated is None else use.stated // lanes for use in uses]
    # Only the total tells the size of an array in a function that calls nothing. Of several such, it cannot tell which.
    unsized = [at for at, use in enumerate(uses) if use.stated is None and use.indexed]
    if len(unsized) == 1 and scratch > sum(frames[at] for at in _deepest_chain(tree, frames)):
        [leaf] = unsized
        frames[leaf] = scratch
        frames[leaf] = scratch - sum(frames[at] for at in _deepest_chain(tree, frames) if at != leaf)
    return frames


def _deepest_chain(tree: Sequence[Routine], frames: Sequence[int]) -> list[int]:
    """From the kernel down. A recursive call is not followed."""
    chains: dict[int, tuple[int, list[int]]] = {}
    path, entered = [0], {0}
    while path:
        at = path[-1]
        if (callee := next((callee for callee in tree[at].callees if callee not in entered), None)) is not None:
            path.append(callee)
            entered.add(callee)
            continue
        depth, below = max((chains[callee] for callee in tree[at].callees if callee in chains), default=(0, []))
        chains[path.pop()] = frames[at] + depth, [at, *below] if depth else [at]
    return chains[0][1]
