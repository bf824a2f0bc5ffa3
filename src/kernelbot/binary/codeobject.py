"""The kernels of one code object: its metadata, joined with its descriptors and machine code."""

import sys
from itertools import repeat, starmap
from math import prod
from typing import Any, NamedTuple

from msgspec.structs import astuple
from xxhash import xxh3_64_hexdigest as digest

from kernelbot.binary import elf, gcc, guards, metadata, symboltable
from kernelbot.binary.elf import Elf
from kernelbot.binary.metadata import Record
from kernelbot.binary.problems import Corrupt
from kernelbot.binary.symboltable import DESCRIPTOR
from kernelbot.model import symbols
from kernelbot.model.occupancy import FREE_SGPRS, occupancy
from kernelbot.model.processors import family_of
from kernelbot.model.snapshot import LONGEST_STUB, MARK_PREFIX, Kernel

_VGPR_BLOCKS, _WGP_MODE = 0x3F, 1 << 29


class CodeObject(NamedTuple):
    kernels: list[Kernel]
    compilers: set[str]
    marks: set[str]  # Those that the reader's earlier code objects define too.

    def __reduce__(self) -> tuple[object, ...]:
        """A second process sends these back, and tuples pickle twice as fast as kernels."""
        return _from_rows, (list(map(astuple, self.kernels)), self.compilers, self.marks)


def _from_rows(rows: list[tuple[Any, ...]], compilers: set[str], marks: set[str]) -> CodeObject:
    return CodeObject(list(starmap(Kernel, rows)), compilers, marks)


class _Fit(NamedTuple):
    """The fields of a kernel that say how it fits on its processor. Thousands of kernels have the same."""

    lds: int | None
    occupancy: int | None
    allocated_vgpr: int | None
    min_workgroup: int | None
    max_workgroup: int | None
    wgp_mode: bool | None


class Reader:
    """Reads the code objects of one binary. Its kernels share their names and numbers, which mostly repeat."""

    def __init__(self, binary: str, fingerprints: bool = True) -> None:
        self.binary = binary
        self._fingerprints = fingerprints
        self._names: dict[str, tuple[str, int | None]] = {}
        self._fits: dict[str, dict[tuple[object, ...], _Fit]] = {}
        self._marks: set[str] | None = None

    def read(self, image: Elf) -> CodeObject:
        compilers = _compilers(image)
        kernels = self._kernels(image, compiled=bool(compilers), by_gcc=gcc.compiled(compilers))
        if kernels and self._marks != set():
            self._marks = _marks(image) if self._marks is None else self._marks & _marks(image)
        image.span.release()
        return CodeObject(kernels, compilers, self._marks or set())

    def _kernels(self, image: Elf, compiled: bool, by_gcc: bool) -> list[Kernel]:
        """A scan spends most of its time in this loop, so it makes few calls and passes no keywords."""
        target, records = metadata.read(image)
        places = descriptors, functions, modes = symboltable.read(image, with_locals=by_gcc)
        if len(descriptors) > len(records):
            raise Corrupt(f"the code object at byte {image.span.position:,} has kernels that its metadata lacks")
        binary, names, fits, data = self.binary, self._names, self._fits.setdefault(target, {}), image.span.view
        whole = gcc.Fingerprints(data, places) if by_gcc else None
        reads_arguments = self._fingerprints and compiled and not by_gcc
        arguments = metadata.hidden_arguments(image, len(records)) if reads_arguments else None
        kernels = []
        for record, hidden in zip(records, arguments or repeat(None), strict=False):
            name = record.name
            rsrc1 = size = fingerprint = mode = one_thread = None
            if descriptor := descriptors.get(name) or descriptors.get(name := metadata.function_of(record)):
                offset, address = descriptor
                distance, rsrc1 = DESCRIPTOR.unpack_from(data, offset)
                rsrc1 &= _VGPR_BLOCKS | _WGP_MODE
                if code := functions.get(name) or functions.get(address + distance):
                    offset, size = code
                    if modes and (mode := modes.get(name)) == "generic-spmd":
                        one_thread = guards.one_thread(target, data[offset : offset + size])
                    if size > LONGEST_STUB and self._fingerprints:
                        fingerprint = whole.of(address + distance) if whole else digest(data[offset : offset + size])
                        fingerprint = fingerprint and sys.intern(fingerprint)  # Most recur, and on both sides.
                    elif not size and not (compiled and record.vgpr_spills is not None):
                        size = None  # Hand-written assembly seldom states a size. From a compiler, 0 is true.
            vgpr, sgpr, wave_size = record.vgpr, record.sgpr, record.wave_size
            key = (
                rsrc1, vgpr if rsrc1 is None else 0, sgpr if sgpr is None or sgpr > FREE_SGPRS else 0,
                record.lds, wave_size, record.max_workgroup, record.required_workgroup,
            )  # fmt: skip
            fit = fits.get(key) or fits.setdefault(key, _fit(target, record, rsrc1))
            lds, waves, allocated, smallest, largest, wgp_mode = fit
            name = record.name
            name, line = names.get(name) or names.setdefault(name, (sys.intern(name), _line(name)))
            kernel = Kernel(
                name, binary, target, vgpr, record.agpr, sgpr, record.vgpr_spills, record.sgpr_spills, record.scratch,
                lds, record.dynamic_stack, waves, size, None, line, fingerprint, allocated, wave_size, smallest,
                largest, wgp_mode, mode, hidden, one_thread,
            )  # fmt: skip
            kernels.append(kernel)
        return gcc.corrected(kernels) if by_gcc else kernels


def _line(symbol: str) -> int | None:
    # Parsing takes long over a C++ name, which has no line.
    return None if symbol.startswith("_Z") and "$" not in symbol else symbols.parse(symbol).line


def _fit(target: str, record: Record, rsrc1: int | None) -> _Fit:
    family = family_of(target)
    allocated = wgp_mode = None
    if family and rsrc1 is not None:
        block = family.vgpr_block // 2 if family.rdna and record.wave_size == 64 else family.vgpr_block
        allocated = ((rsrc1 & _VGPR_BLOCKS) + 1) * block
        wgp_mode = bool(rsrc1 & _WGP_MODE) if family.has_wgp else None
    smallest = (prod(record.required_workgroup) or None) if record.required_workgroup else None
    kernel = Kernel(
        symbol="", binary="", target=target, vgpr=record.vgpr, agpr=None, sgpr=record.sgpr, vgpr_spills=None,
        sgpr_spills=None, scratch=None, lds=record.lds, dynamic_stack=None, occupancy=None, code_size=None, file=None,
        line=None, allocated_vgpr=allocated, wave_size=record.wave_size, wgp_mode=wgp_mode, min_workgroup=smallest,
        max_workgroup=record.max_workgroup,
    )  # fmt: skip
    return _Fit(record.lds, occupancy(kernel), allocated, smallest, record.max_workgroup, wgp_mode)


def _compilers(image: Elf) -> set[str]:
    comment = image.named(b".comment")
    lines = str(comment.data.view, "utf-8", "replace").split("\0") if comment else []
    return {line for line in lines if line and not line.startswith("Linker:")}


def _marks(image: Elf) -> set[str]:
    marks = set()
    for table in (*image.of_kind(elf.SYMTAB), *image.of_kind(elf.DYNSYM)):
        strings = image.section(table.link).data
        if found := set(strings.search(MARK_PREFIX.encode())):
            defined = {name for name, _, section, _, _ in table.data.table(elf.SYMBOL) if section}
            marks |= {strings.string(name).decode(errors="replace") for name in found & defined}
    return marks
