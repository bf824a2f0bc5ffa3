"""Finds scanned kernels again in the code objects of their side."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from xxhash import xxh3_64_hexdigest

from kernelbot.binary import metadata
from kernelbot.binary.calls import CallGraph, Layout, Routine
from kernelbot.binary.elf import Elf
from kernelbot.binary.objects import CodeObjects
from kernelbot.binary.problems import Unreadable
from kernelbot.isa.disassembler import Machine
from kernelbot.isa.flow import Flow
from kernelbot.isa.spellings import dialect_of
from kernelbot.model import processors
from kernelbot.model.snapshot import Kernel

KernelAt = Callable[[int], Kernel]
"""One side's kernel of the pair at a position."""

_Wanted = dict[str, list[int]]  # For each symbol, the positions that are yet to be found.


class References(NamedTuple):
    """What a function's `s_getpc_b64` instructions lead to, by their offsets."""

    long_branches: dict[int, int]  # Offsets in the function.
    callees: dict[int, int]  # Positions in the tree.


class Tree(NamedTuple):
    machine: Machine
    routines: list[Routine]
    references: list[References]

    def callee(self, caller: int, reference: int | None) -> int | None:
        """Where a call goes whose address was formed at the offset `reference`, if that is known."""
        callees = self.routines[caller].callees
        if len(callees) == 1:  # Its address may have been moved to another register on the way.
            return callees[0]
        return None if reference is None else self.references[caller].callees.get(reference)

    def callees(self, caller: int, flow: Flow) -> dict[int, int]:
        """The same for each call of a function, by its position in the `flow`."""
        found = ((call, self.callee(caller, reference)) for call, reference in flow.calls.items())
        return {call: callee for call, callee in found if callee is not None}


class Located(NamedTuple):
    position: int
    kernel: Kernel
    address: int
    graph: CallGraph
    machine: Machine

    def tree(self) -> Tree | None:
        """None where the code object is damaged."""
        with suppress(Unreadable):
            return self.placed_tree()[0]
        return None

    def placed_tree(self) -> tuple[Tree, list[int]]:
        """The tree, and the address of each of its functions. Raises Unreadable."""
        routines, addresses = self.graph.placed_tree(self.address, self.kernel.code_size or 0)
        positions = {address: at for at, address in enumerate(addresses)}
        references = []
        for address, size in zip(addresses, (len(routine.code) for routine in routines), strict=True):
            targets = self.graph.targets(address, size).items()
            long_branches = {offset: to - address for offset, to in targets if address < to < address + size}
            references.append(References(long_branches, {at: positions[to] for at, to in targets if to in positions}))
        return Tree(self.machine, routines, references), addresses


def processor_of(kernel: Kernel) -> str:
    return kernel.target.partition(":")[0]


def locate(objects: CodeObjects, kernel_at: KernelAt, positions: Iterable[int]) -> Iterator[Located]:
    """One pass over the code objects, holding one at a time. A kernel that is not found is left out."""
    wanted: dict[str, dict[str, _Wanted]] = defaultdict(lambda: defaultdict(dict))
    for position in positions:
        kernel = kernel_at(position)
        wanted[kernel.binary][processor_of(kernel)].setdefault(kernel.symbol, []).append(position)
    for binary, by_processor in wanted.items():
        for image in objects.of(binary):
            with suppress(Unreadable):
                processor = processors.NAMES.get(image.flags & 0xFF) or metadata.read(image)[0].partition(":")[0]
                if by_processor.get(processor):
                    yield from _locate_in(image, processor, kernel_at, by_processor[processor])
            if not any(by_processor.values()):
                break


def _locate_in(image: Elf, processor: str, kernel_at: KernelAt, wanted: _Wanted) -> Iterator[Located]:
    """Several code objects may each have a kernel of one name, so its code must be the scanned one too."""
    if not (dialect := dialect_of(processor)):
        return
    graph = CallGraph(Layout(image), dialect.encoding)
    machine = Machine(processor, dialect, image.abi_version, image.flags)
    for address, size, name in graph.layout.kernel_symbols:
        if name not in wanted:
            continue
        namesakes = wanted.pop(name)
        kernel = next((one for one in map(kernel_at, namesakes) if _lies_at(one, address, size, graph)), None)
        if others := [at for at in namesakes if kernel_at(at) is not kernel]:
            wanted[name] = others
        # A kernel is in several pairs where it is the origin of copies.
        yield from (Located(at, kernel, address, graph, machine) for at in namesakes if kernel and at not in others)


def _lies_at(kernel: Kernel, address: int, stated_size: int, graph: CallGraph) -> bool:
    size = kernel.code_size or 0
    if stated_size and stated_size != size:
        return False
    if kernel.fingerprint is None or kernel.scratch is None:  # GCC's fingerprints are of whole call trees.
        return bool(stated_size) or not size or size == graph.size_at(address)
    if kernel.fingerprint != xxh3_64_hexdigest(graph.layout.code(address, size)):
        return False
    return kernel.tree_fingerprint in (None, kernel.fingerprint) or (
        kernel.tree_fingerprint == graph.fingerprint(address, size, bool(kernel.dynamic_stack))
    )
