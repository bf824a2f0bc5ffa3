"""Live vector registers throughout a call tree. A function's include those that its callers hold across the call."""

from collections.abc import Mapping, Sequence
from functools import reduce
from operator import or_
from typing import NamedTuple

from kernelbot.isa import registers
from kernelbot.isa.flow import Flow
from kernelbot.isa.liveness import Use, liveness, needed_at_entry, uses_in
from kernelbot.isa.registers import ARGUMENTS, Registers

_WORK_ITEM_IDS: Registers = 0b111


class Pressure(NamedTuple):
    """Of one function, by instruction."""

    live: list[Registers]  # On the fuller side of the instruction.
    counts: list[int]
    fuller_after: list[bool]
    held: Registers  # By its callers, in registers that it leaves alone.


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
    found: dict[int, Pressure] = {}
    for at in reversed(order):
        lives = liveness(flows[at], uses[at], ARGUMENTS if at else _WORK_ITEM_IDS, results[at])
        before = [registers.count(live.before | held[at], processor) for live in lives]
        after = [registers.count(live.after | held[at], processor) for live in lives]
        fuller_after = [second > first for first, second in zip(before, after, strict=True)]
        fuller = [live.after if is_after else live.before for live, is_after in zip(lives, fuller_after, strict=True)]
        found[at] = Pressure(fuller, list(map(max, before, after)), fuller_after, held[at])
        for call, callee in callees[at].items():
            across = lives[call].after | held[at]
            held[callee] = max(held[callee], across & ~effects[callee].touches, key=int.bit_count)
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
