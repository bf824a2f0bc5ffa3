"""Where the values in registers came from. A value is followed through moves and through spills."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from kernelbot.isa import spellings
from kernelbot.isa.flow import Flow
from kernelbot.isa.instructions import Instruction, halves
from kernelbot.isa.registers import Registers, numbers, registers_in
from kernelbot.model.explanation import Making


class Origin(NamedTuple):
    how: Making
    instruction: int | None = None


_UNKNOWN = Origin("other")


def origins(flow: Flow, spills: Mapping[int, range], at: int, live: Registers, *, after: bool) -> Counter[Origin]:
    """How many of the registers that are live before or `after` an instruction have each origin.

    `spills` has the slots that instructions store to or reload from. Only one way to the instruction is followed.
    """
    made: dict[int, Origin] = {}
    spilled: dict[int, Origin] = {}
    for step in [*flow.path_to(at), *([at] if after else [])]:
        instruction = flow.instructions[step]
        if step not in spills:
            made |= _made_by(instruction, step, made)
        elif instruction.writes:
            reloaded = zip(numbers(instruction.writes), spills[step], strict=False)
            made |= {register: spilled.get(slot, _UNKNOWN) for register, slot in reloaded}
        else:
            stored = zip(spills[step], numbers(instruction.reads), strict=False)
            spilled |= {slot: made.get(register, _UNKNOWN) for slot, register in stored}
    return Counter(made.get(register, _UNKNOWN) for register in numbers(live))


def _made_by(instruction: Instruction, step: int, made: Mapping[int, Origin]) -> dict[int, Origin]:
    found: dict[int, Origin] = {}
    for half in halves(instruction.text) if instruction.writes else ():
        first, _, others = half.partition(",")
        targets, sources = list(numbers(registers_in(first) & instruction.writes)), list(numbers(registers_in(others)))
        if not spellings.MOVE.match(half):
            found |= dict.fromkeys(targets, Origin("loaded" if spellings.LOAD.match(half) else "computed", step))
        elif len(sources) == len(targets):
            found |= {target: made.get(source, _UNKNOWN) for target, source in zip(targets, sources, strict=True)}
        else:
            found |= dict.fromkeys(targets, Origin("set", step))
    return found
