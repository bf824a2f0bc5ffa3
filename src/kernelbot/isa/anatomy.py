"""One kernel's call tree in full: each function's instructions, frame, live registers and spills."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from kernelbot.binary.calls import Layout, Routine
from kernelbot.isa.disassembler import NotListed, listings
from kernelbot.isa.facts import functions_of, spills_in, tally
from kernelbot.isa.flow import Flow
from kernelbot.isa.instructions import Registers
from kernelbot.isa.liveness import Pressure, Value, pressures, values
from kernelbot.isa.locating import Located
from kernelbot.model.code import Function

MOST_BYTES = 8 << 20
"""Of one kernel's call tree. More would take minutes."""

_ARITHMETIC = re.compile(r"\bv_(?:dual_)?((?!cndmask|mov)\w+_f(?:16|32|64))")
_LEAST_ARITHMETIC = 8  # Less is equal by chance.
_MOST_COMPARED = 2 << 20  # Bytes.


class Body(NamedTuple):
    """One function. Its instructions are known by their positions in `flow`."""

    function: Function
    original: str  # For code without a symbol, the function whose arithmetic it repeats.
    address: int
    callees: tuple[int, ...]  # Positions in the tree.
    calls: dict[int, int]  # The same for each instruction that calls, where that could be followed.
    flow: Flow
    pressure: Pressure
    spills: dict[int, range]  # The slots that an instruction spills to, or reloads from.

    def values(self, at: int, among: Registers) -> list[Value]:
        return values(self.flow, self.spills, self.pressure, at, among)


def dissect(found: Located, disassembler: Path, environment: Mapping[str, str]) -> list[Body]:
    """The kernel's own function first. Raises NotListed and Unreadable."""
    kernel, machine = found.kernel, found.machine
    tree, addresses = found.placed_tree()
    routines = tree.routines
    if sum(len(routine.code) for routine in routines) > MOST_BYTES:
        raise NotListed("budget")

    def listed(codes: Sequence[bytes]) -> list[str]:
        filled = [code for code in codes if code]
        texts = iter(list(listings(disassembler, environment, machine, filled)) if filled else [])
        return [next(texts) if code else "" for code in codes]

    texts = listed([routine.code for routine in routines])
    flows = [Flow(text, its.long_branches) for text, its in zip(texts, tree.references, strict=True)]
    tallies = [tally(text, flow, machine.dialect) for text, flow in zip(texts, flows, strict=True)]
    if not all(each.understood for each in tallies):
        raise NotListed("unknown-target")
    functions = functions_of(kernel, machine.dialect, routines, tallies)
    callees = [tree.callees(at, flow) for at, flow in enumerate(flows)]
    copied = _originals(routines, texts, found.graph.layout, listed)
    return [
        Body(
            functions[at],
            copied.get(at, ""),
            addresses[at],
            routines[at].callees,
            callees[at],
            flows[at],
            pressure,
            spills_in(texts[at], flows[at], machine.dialect) if functions[at].spill_bytes else {},
        )
        for at, pressure in enumerate(pressures(flows, callees, machine.processor))
    ]


def _originals(
    tree: Sequence[Routine], listings: Sequence[str], layout: Layout, listed: Callable[[Sequence[bytes]], list[str]]
) -> dict[int, str]:
    """By position in the tree, the symbol of the only function with that one's arithmetic.

    The optimizer calls a private copy of an exported function. It saves other registers than the original, so its bytes
    differ, but it does the very same arithmetic.
    """
    unnamed = {at: _arithmetic(listings[at]) for at, routine in enumerate(tree) if at and not routine.name}
    unnamed = {at: mix for at, mix in unnamed.items() if mix.total() >= _LEAST_ARITHMETIC}
    sizes = [len(tree[at].code) for at in unnamed]
    candidates = {
        name: layout.code(address, size)
        for address, (size, name) in (layout.functions.items() if unnamed else ())
        if any(other // 2 <= size <= other * 2 for other in sizes) and not name.startswith("__omp_offloading_")
    }
    if sum(map(len, candidates.values())) > _MOST_COMPARED:
        return {}
    mixes = dict(zip(candidates, map(_arithmetic, listed(list(candidates.values()))), strict=True))
    alike = {at: [name for name, other in mixes.items() if other == mix] for at, mix in unnamed.items()}
    return {at: names[0] for at, names in alike.items() if len(names) == 1}


def _arithmetic(listing: str) -> Counter[str]:
    """`fmac` is `fma` where the registers allow it."""
    return Counter(_ARITHMETIC.findall(listing.replace("_fmac_", "_fma_")))
