"""Finds the kernels of pairs in their code objects, and tells which of them changed."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from xxhash import xxh3_64_hexdigest

from kernelbot.binary import metadata
from kernelbot.binary.elf import Elf
from kernelbot.binary.objects import CodeObjects
from kernelbot.binary.problems import Unreadable
from kernelbot.isa.disassembler import Machine
from kernelbot.isa.spellings import dialect_of
from kernelbot.isa.trees import Program, Routine
from kernelbot.model import processors
from kernelbot.model.snapshot import Kernel


class Located(NamedTuple):
    position: int  # Of its pair.
    kernel: Kernel
    program: Program
    machine: Machine

    def tree(self) -> list[Routine]:
        return self.program.tree(self.kernel.symbol, self.kernel.code_size)


def processor_of(kernel: Kernel) -> str:
    return kernel.target.partition(":")[0]


def locate(objects: CodeObjects, kernels: Iterable[tuple[int, Kernel]]) -> Iterator[Located]:
    """One pass over the code objects, holding one at a time. A kernel that is not found is left out."""
    wanted: dict[str, dict[str, dict[str, list[tuple[int, Kernel]]]]] = defaultdict(lambda: defaultdict(dict))
    for entry in kernels:
        kernel = entry[1]
        wanted[kernel.binary][processor_of(kernel)].setdefault(kernel.symbol, []).append(entry)
    for binary, by_processor in wanted.items():
        for image in objects.of(binary):
            with suppress(Unreadable):
                processor = _processor(image)
                if by_symbol := by_processor.get(processor):
                    yield from _locate_in(image, processor, by_symbol)
            if not any(by_processor.values()):
                break


def _processor(image: Elf) -> str:
    return processors.NAMES.get(image.flags & 0xFF) or metadata.read(image)[0].partition(":")[0]


def _locate_in(image: Elf, processor: str, wanted: dict[str, list[tuple[int, Kernel]]]) -> Iterator[Located]:
    """Takes what it finds out of `wanted`. Several code objects may each have a kernel of one name."""
    if not (dialect := dialect_of(processor)):
        return
    program, machine = Program(image, dialect), Machine(processor, image.abi_version, image.flags)
    for symbol, (address, size) in program.functions.items():
        if namesakes := wanted.get(symbol):
            fingerprint = xxh3_64_hexdigest(program.code(address, size))
            for entry in namesakes:
                position, kernel = entry
                by_gcc = kernel.scratch is None  # Its fingerprints are of whole call trees.
                if (kernel.code_size or 0) == size and (by_gcc or kernel.fingerprint in (None, fingerprint)):
                    namesakes.remove(entry)
                    yield Located(position, kernel, program, machine)
                    break
            if not namesakes:
                del wanted[symbol]
