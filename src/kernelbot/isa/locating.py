"""Finds kernels in the code objects of their side."""

from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from xxhash import xxh3_64_hexdigest

from kernelbot.binary import metadata
from kernelbot.binary.elf import Elf
from kernelbot.binary.objects import CodeObjects
from kernelbot.binary.problems import Unreadable
from kernelbot.isa.disassembler import Machine
from kernelbot.isa.spellings import dialect_of
from kernelbot.isa.trees import CallGraph, Extent, Layout, Routine
from kernelbot.model import processors
from kernelbot.model.snapshot import Kernel

KernelAt = Callable[[int], Kernel]
"""One side's kernel of the pair at a position."""


class Tree(NamedTuple):
    machine: Machine
    routines: list[Routine]


class Located(NamedTuple):
    position: int
    kernel: Kernel
    address: int
    graph: CallGraph
    machine: Machine

    def tree(self) -> Tree | None:
        """None where the code object is damaged."""
        with suppress(Unreadable):
            return Tree(self.machine, self.graph.tree(self.address, self.kernel.code_size))
        return None


class _Wanted:
    """The kernels of one binary and processor that are yet to be found."""

    def __init__(self, kernel_at: KernelAt) -> None:
        self._kernel_at = kernel_at
        self.positions = array("I")

    @cached_property
    def by_symbol(self) -> dict[str, list[int]]:
        by_symbol = defaultdict(list)
        for position in self.positions:
            by_symbol[self._kernel_at(position).symbol].append(position)
        return by_symbol

    def take(self, function: Extent, layout: Layout) -> list[int]:
        """Several code objects may each have a kernel of one name, so its code must be the scanned one too.

        A kernel is in several pairs where it is the origin of copies.
        """
        address, size, name = function
        namesakes = self.by_symbol[name]
        fingerprint = xxh3_64_hexdigest(layout.code(address, size))
        for position in namesakes:
            kernel = self._kernel_at(position)
            by_gcc = kernel.scratch is None  # Its fingerprints are of whole call trees.
            if (kernel.code_size or 0) == size and (by_gcc or kernel.fingerprint in (None, fingerprint)):
                taken = [at for at in namesakes if self._kernel_at(at) is kernel]
                self.by_symbol[name] = [at for at in namesakes if at not in taken]
                return taken
        return []


def processor_of(kernel: Kernel) -> str:
    return kernel.target.partition(":")[0]


def locate(
    objects: CodeObjects, kernel_at: KernelAt, positions: Iterable[int], callers: Iterable[int] = ()
) -> Iterator[Located]:
    """One pass over the code objects, holding one at a time. A kernel that is not found is left out.

    `callers` are looked for only in code objects that have something to call.
    """
    wanted: dict[str, dict[str, tuple[_Wanted, _Wanted]]] = defaultdict(
        lambda: defaultdict(lambda: (_Wanted(kernel_at), _Wanted(kernel_at)))
    )
    for group, its_positions in enumerate((positions, callers)):
        for position in its_positions:
            kernel = kernel_at(position)
            wanted[kernel.binary][processor_of(kernel)][group].positions.append(position)
    for binary, by_processor in wanted.items():
        for image in objects.of(binary):
            with suppress(Unreadable):
                processor = processors.NAMES.get(image.flags & 0xFF) or metadata.read(image)[0].partition(":")[0]
                if processor in by_processor:
                    yield from _locate_in(image, processor, kernel_at, *by_processor[processor])


def _locate_in(image: Elf, processor: str, kernel_at: KernelAt, always: _Wanted, callers: _Wanted) -> Iterator[Located]:
    if not (dialect := dialect_of(processor)):
        return
    layout = Layout(image)
    graph, machine = CallGraph(layout, dialect), Machine(processor, dialect, image.abi_version, image.flags)
    for wanted in always, callers:
        functions = [function for function in layout.kernel_symbols if function[2] in wanted.by_symbol]
        for function in functions if functions and (wanted is always or layout.has_callees) else ():
            for position in wanted.take(function, layout):
                yield Located(position, kernel_at(position), function[0], graph, machine)
