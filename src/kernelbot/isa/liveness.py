"""Which vector registers are live throughout a call tree, and where their values came from."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import reduce
from operator import or_
from typing import NamedTuple

from kernelbot.isa import instructions, spellings
from kernelbot.isa.flow import Flow
from kernelbot.isa.instructions import ARGUMENTS, Instruction, Registers, halves, numbers, registers_in
from kernelbot.model.explanation import Making

_WORK_ITEM_IDS: Registers = 0b111


class Use(NamedTuple):
    reads: Registers
    writes: Registers


class Live(NamedTuple):
    before: Registers
    after: Registers  # With what the instruction writes, which needs its registers even if nothing reads them.


def uses_in(flow: Flow, calls: Mapping[int, Use]) -> list[Use]:
    return [calls.get(at) or Use(each.reads, each.writes) for at, each in enumerate(flow.instructions)]


def needed_at_entry(flow: Flow, uses: Sequence[Use]) -> Registers:
    return _needed(flow, uses, results=0)[0][0] if flow.blocks else 0


def liveness(flow: Flow, uses: Sequence[Use], given: Registers, results: Registers) -> list[Live]:
    """For each instruction. `given` hold values at the entry, and `results` are read after a return.

    A register counts only once it may have been written. Else one that is filled a lane or a half at a time, or saved
    for a caller, would seem live from the entry on.
    """
    _, needed_after = _needed(flow, uses, results)
    found: list[Live] = []
    for block, written, needed in zip(flow.blocks, _written(flow, uses, given), needed_after, strict=True):
        needs = [needed]
        for at in reversed(block):
            needs.append(needs[-1] & ~uses[at].writes | uses[at].reads)
        for at in block:
            before = needs.pop() & written
            written |= uses[at].writes
            found.append(Live(before, needs[-1] & written | flow.instructions[at].writes))
    return found


def _needed(flow: Flow, uses: Sequence[Use], results: Registers) -> tuple[list[Registers], list[Registers]]:
    """What may yet be read, at the start and at the end of each block."""
    whole = [_as_one(uses[block.start : block.stop]) for block in flow.blocks]
    returns = [spellings.SET_PC.match(flow.instructions[block[-1]].text) for block in flow.blocks]
    before = [0] * len(whole)
    after = [results if leaves and not goes_on else 0 for leaves, goes_on in zip(returns, flow.successors, strict=True)]
    changed = True
    while changed:
        changed = False
        for block in reversed(range(len(whole))):
            for successor in flow.successors[block]:
                after[block] |= before[successor]
            needed = after[block] & ~whole[block].writes | whole[block].reads
            changed |= needed != before[block]
            before[block] = needed
    return before, after


def _written(flow: Flow, uses: Sequence[Use], given: Registers) -> list[Registers]:
    """What may have been written, at the start of each block."""
    writes = [_as_one(uses[block.start : block.stop]).writes for block in flow.blocks]
    before = [given if block == 0 else 0 for block in range(len(writes))]
    changed = True
    while changed:
        changed = False
        for block, successors in enumerate(flow.successors):
            for successor in successors:
                written = before[successor] | before[block] | writes[block]
                changed |= written != before[successor]
                before[successor] = written
    return before


def _as_one(uses: Sequence[Use]) -> Use:
    reads = writes = 0
    for use in uses:
        reads |= use.reads & ~writes
        writes |= use.writes
    return Use(reads, writes)


class Pressure(NamedTuple):
    """Of one function, by instruction."""

    live: list[Registers]  # On the fuller side of the instruction.
    counts: list[int]
    fuller_after: list[bool]
    held: Registers  # By its callers, in registers that it leaves alone.
    caller: tuple[int, int] | None  # The function that holds the most across a call of it, and that instruction.
    results: dict[int, Registers]  # What each of its own calls writes.


class _Effect(NamedTuple):
    """What a call of a function does to its caller's registers."""

    use: Use
    touches: Registers  # Also those that it saves and restores.


def pressures(flows: Sequence[Flow], callees: Sequence[Mapping[int, int]], processor: str) -> list[Pressure]:
    """`callees` gives, for each function's calls that could be followed, the function that is called."""
    order = _callees_first(callees)
    effects: dict[int, _Effect] = {}
    uses: dict[int, list[Use]] = {}
    for at in order:
        known = {call: effects[callee] for call, callee in callees[at].items() if callee in effects}
        uses[at] = uses_in(flows[at], {call: effect.use for call, effect in known.items()})
        effects[at] = _effect(flows[at], uses[at], list(known.values()))

    held, results = [0] * len(flows), [0] * len(flows)
    callers: dict[int, tuple[int, int]] = {}
    found: dict[int, Pressure] = {}
    for at in reversed(order):
        lives = liveness(flows[at], uses[at], ARGUMENTS if at else _WORK_ITEM_IDS, results[at])
        before = [instructions.count(live.before | held[at], processor) for live in lives]
        after = [instructions.count(live.after | held[at], processor) for live in lives]
        fuller_after = [second > first for first, second in zip(before, after, strict=True)]
        fuller = [live.after if is_after else live.before for live, is_after in zip(lives, fuller_after, strict=True)]
        returned = {call: uses[at][call].writes for call in callees[at]}
        found[at] = Pressure(fuller, list(map(max, before, after)), fuller_after, held[at], callers.get(at), returned)
        for call, callee in callees[at].items():
            across = (lives[call].after | held[at]) & ~effects[callee].touches
            if callee not in callers or across.bit_count() > held[callee].bit_count():
                held[callee], callers[callee] = across, (at, call)
            results[callee] |= lives[call].after & effects[callee].use.writes & ARGUMENTS
    return [found[at] for at in range(len(flows))]


def _effect(flow: Flow, uses: Sequence[Use], of_callees: Sequence[_Effect]) -> _Effect:
    """What a function reads at its entry is an argument, or a register that it saves for its caller."""
    needed = needed_at_entry(flow, uses)
    writes = reduce(or_, (use.writes for use in uses), 0)
    touches = reduce(or_, (effect.touches for effect in of_callees), writes)
    return _Effect(Use(needed & ARGUMENTS, writes & (ARGUMENTS | ~needed)), touches)


def _callees_first(callees: Sequence[Mapping[int, int]]) -> list[int]:
    """A recursive call is not followed."""
    order: dict[int, None] = {}
    for root in range(len(callees)):
        path = [root]
        while path:
            waiting = (callee for callee in callees[path[-1]].values() if callee not in order and callee not in path)
            if (callee := next(waiting, None)) is None:
                order[path.pop()] = None
            else:
                path.append(callee)
    return list(order)


class ValueOrigin(NamedTuple):
    how: Making
    instruction: int | None = None


class Value(NamedTuple):
    """What one register holds."""

    origin: ValueOrigin
    readers: Sequence[int]  # The instructions that compute with it. Moves and spills only pass it on.
    updater: int | None  # The one of them that puts its result in the same register.


_UNKNOWN = ValueOrigin("other")


def values(flow: Flow, spills: Mapping[int, range], pressure: Pressure, at: int, among: Registers) -> list[Value]:
    """What some registers hold on the fuller side of an instruction, but for what the callers hold.

    `spills` has the slots that instructions store to or reload from. Only one way to the instruction is followed.
    """
    trace, onwards = _Trace(flow, spills, pressure.results), flow.onwards_from(at)
    after = pressure.fuller_after[at]
    trace.follow([*flow.path_to(at), *onwards[:after]])
    origins = [trace.made.get(register, _UNKNOWN) for register in numbers(among & ~pressure.held)]
    trace.follow(onwards[after:])
    return [Value(origin, trace.readers[origin], trace.updaters.get(origin)) for origin in origins]


class _Trace:
    def __init__(self, flow: Flow, spills: Mapping[int, range], results: Mapping[int, Registers]) -> None:
        self._flow, self._spills, self._results = flow, spills, results
        self._spilled: dict[int, ValueOrigin] = {}  # By slot.
        self.made: dict[int, ValueOrigin] = {}  # By register.
        self.readers: dict[ValueOrigin, list[int]] = defaultdict(list)
        self.updaters: dict[ValueOrigin, int] = {}

    def follow(self, steps: Sequence[int]) -> None:
        for step in steps:
            instruction, slots = self._flow.instructions[step], self._spills.get(step)
            if step in self._results:
                self.made |= dict.fromkeys(numbers(self._results[step]), ValueOrigin("computed", step))
            elif slots is None:
                self._note_reads(instruction, step)
                self.made |= _made_by(instruction, step, self.made)
            elif instruction.writes:
                reloaded = zip(numbers(instruction.writes), slots, strict=False)
                self.made |= {register: self._spilled.get(slot, _UNKNOWN) for register, slot in reloaded}
            else:
                stored = zip(slots, numbers(instruction.reads), strict=False)
                self._spilled |= {slot: self.made.get(register, _UNKNOWN) for slot, register in stored}

    def _note_reads(self, instruction: Instruction, step: int) -> None:
        for register in () if spellings.MOVE.match(instruction.text) else numbers(instruction.reads):
            if origin := self.made.get(register):
                self.readers[origin].append(step)
                if instruction.writes >> register & 1:
                    self.updaters.setdefault(origin, step)


def _made_by(instruction: Instruction, step: int, made: Mapping[int, ValueOrigin]) -> dict[int, ValueOrigin]:
    found: dict[int, ValueOrigin] = {}
    for half in halves(instruction.text) if instruction.writes else ():
        first, _, others = half.partition(",")
        targets, sources = list(numbers(registers_in(first) & instruction.writes)), list(numbers(registers_in(others)))
        if not spellings.MOVE.match(half):
            found |= dict.fromkeys(targets, ValueOrigin("loaded" if spellings.LOAD.match(half) else "computed", step))
        elif len(sources) == len(targets):
            found |= {target: made.get(source, _UNKNOWN) for target, source in zip(targets, sources, strict=True)}
        else:
            found |= dict.fromkeys(targets, ValueOrigin("set", step))
    return found
