"""Which vector registers of one function hold a value that is still needed."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from kernelbot.isa import spellings
from kernelbot.isa.flow import Flow
from kernelbot.isa.registers import Registers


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
