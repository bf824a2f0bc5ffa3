"""One kernel's call tree in full: each function's instructions, frame, live registers and spills."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from kernelbot.isa import stack
from kernelbot.isa.disassembler import NotListed, listings
from kernelbot.isa.facts import functions_of, tally
from kernelbot.isa.flow import Flow
from kernelbot.isa.instructions import instructions_in
from kernelbot.isa.liveness import Origin, Pressure, origins, pressures
from kernelbot.isa.locating import Located
from kernelbot.isa.spellings import Dialect
from kernelbot.isa.trees import Routine, originals
from kernelbot.model.code import Function

MOST_BYTES = 8 << 20
"""Of one kernel's call tree. More would take minutes."""


class Body(NamedTuple):
    """One function. Its instructions are known by their positions in `flow`."""

    function: Function
    original: str  # For code without a symbol, the function whose arithmetic it repeats.
    address: int
    callees: tuple[int, ...]  # Positions in the tree.
    flow: Flow
    pressure: Pressure
    spills: dict[int, range]  # The slots that an instruction spills to, or reloads from.

    def origins(self, at: int) -> Counter[Origin]:
        """Of what is live at an instruction, but for what the callers hold."""
        live = self.pressure.live[at] & ~self.pressure.held
        return origins(self.flow, self.spills, at, live, after=self.pressure.fuller_after[at])


def dissect(found: Located, disassembler: Path, environment: Mapping[str, str]) -> list[Body]:
    """The kernel's own function first. Raises NotListed and Unreadable."""
    kernel, machine = found.kernel, found.machine
    routines, addresses = found.graph.placed_tree(found.address, kernel.code_size)
    if sum(len(routine.code) for routine in routines) > MOST_BYTES:
        raise NotListed("budget")

    def listed(codes: Sequence[bytes]) -> list[str]:
        filled = [code for code in codes if code]
        texts = iter(list(listings(disassembler, environment, machine, filled)) if filled else [])
        return [next(texts) if code else "" for code in codes]

    texts = listed([routine.code for routine in routines])
    tallies = [tally(text, machine.dialect) for text in texts]
    if not all(each.understood for each in tallies):
        raise NotListed("unknown-target")
    functions = functions_of(kernel, machine.dialect, routines, tallies)
    flows = [_flow(found, *each) for each in zip(addresses, routines, texts, strict=True)]
    callees = [_callees(*each, addresses) for each in zip(addresses, routines, flows, strict=True)]
    copied = originals(routines, texts, found.graph.layout, listed)
    return [
        Body(
            functions[at],
            copied.get(at, ""),
            addresses[at],
            routines[at].callees,
            flows[at],
            pressure,
            _spills(texts[at], machine.dialect, flows[at]) if functions[at].spill_bytes else {},
        )
        for at, pressure in enumerate(pressures(flows, callees, machine.processor))
    ]


def _flow(found: Located, address: int, routine: Routine, listing: str) -> Flow:
    targets = found.graph.targets(address, len(routine.code))
    return Flow(instructions_in(listing), {offset: target - address for offset, target in targets.items()})


def _callees(address: int, routine: Routine, flow: Flow, addresses: list[int]) -> dict[int, int]:
    """The function that each call goes to, where that is known."""
    if len(routine.callees) == 1:  # Its address may have been moved to another register on the way.
        return dict.fromkeys(flow.calls, routine.callees[0])
    positions = {addresses[callee] - address: callee for callee in routine.callees}
    return {call: positions[target] for call, target in flow.calls.items() if target in positions}


def _spills(listing: str, dialect: Dialect, flow: Flow) -> dict[int, range]:
    accesses = list(stack.accesses(listing, dialect))
    slots = stack.spill_slots(accesses)
    positions = {instruction.position: at for at, instruction in enumerate(flow.instructions)}
    return {positions[access.position]: access.slots for access in accesses if slots.intersection(access.slots)}
