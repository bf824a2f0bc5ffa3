"""The kernels of one code object: its metadata, joined with its symbols, descriptors and machine code."""

import re
import sys
from collections.abc import Iterable
from functools import cache
from itertools import repeat, starmap
from math import prod
from struct import Struct
from typing import Any, NamedTuple

from msgspec.structs import astuple, replace
from xxhash import xxh3_64_digest, xxh3_64_hexdigest
from xxhash import xxh3_64_hexdigest as digest

from kernelbot.binary import elf, metadata
from kernelbot.binary.elf import Elf
from kernelbot.binary.metadata import Record
from kernelbot.binary.problems import Corrupt
from kernelbot.model import symbols
from kernelbot.model.occupancy import FREE_SGPRS, occupancy
from kernelbot.model.processors import family_of
from kernelbot.model.snapshot import LONGEST_STUB, MARK_PREFIX, ExecutionMode, Kernel

DESCRIPTOR = Struct("<16xq24xI12x")  # The distance to the code, and `rsrc1`. Version 2 has them in the same places.

OBJECT, FUNCTION, VERSION_2_KERNEL = 1, 2, 10
VERSION_2_HEADER = 256
_ENVIRONMENT, _MODE_IN_ENVIRONMENT = "_kernel_environment", 2
_MODE_BEFORE_LLVM_18 = "_exec_mode"
# 7 and 8 are forms of SPMD in AMD's compilers: the big-jump loop and the cross-team reduction.
_MODES: dict[int, ExecutionMode] = {1: "generic", 2: "spmd", 3: "generic-spmd", 6: "no-loop", 7: "spmd", 8: "spmd"}

_RUNTIME_KERNELS = ("_init_array", "_fini_array")
# How GCC takes any address: `s_getpc_b64`, then `s_add_u32` and `s_addc_u32` with the halves of the distance.
_ADDRESS = re.compile(rb"(?<=\xbe).\xff.\x80(....).\xff.\x82....", re.DOTALL)

# In gfx9's encoding, as 32-bit words.
_IS_FIRST_THREAD = 0x7D940080  # v_cmp_eq_u32 vcc, 0, v0
_SKIP = 0xBF88  # s_cbranch_execz, above its distance in words
_END = 0xBF810000  # s_endpgm
_BARRIER = 0xBF8A0000  # s_barrier
_PROLOGUE = 64

_VGPR_BLOCKS, _WGP_MODE = 0x3F, 1 << 29


class Places(NamedTuple):
    descriptors: dict[str, tuple[int, int]]  # The offset and the address.
    # The offset and the size. Names are long, so a function goes by its address wherever that tells it from others.
    functions: dict[int | str, tuple[int, int]]
    modes: dict[str, ExecutionMode | None]


def read(image: Elf, with_locals: bool = False) -> Places:
    found = descriptors, functions, modes = Places({}, {}, {})
    kinds = (elf.SYMTAB, elf.DYNSYM) if with_locals else (elf.DYNSYM, elf.SYMTAB)
    tables = image.of_kind(kinds[0]) or image.of_kind(kinds[1])
    if not tables:
        return found
    strings, linked, data = str(image.section(tables[0].link).data.view, "latin-1"), image.linked, image.span.view
    sections = {
        index: (each.data.start - image.span.start - each.address, each.address, each.address + each.data.size)
        for index, each in enumerate(image.sections)
        if each.kind == elf.PROGBITS
    }
    for name, info, section, address, size in tables[0].data.table(elf.SYMBOL):
        if section not in sections:
            continue
        shift, start, end = sections[section]
        kind = info & 15
        if kind == FUNCTION:
            # An empty function has the address of the next one.
            functions[address if linked and size else strings[name : strings.find("\0", name)]] = address + shift, size
        elif kind == OBJECT:
            if strings[(stop := strings.find("\0", name)) - 3 : stop] != ".kd":
                _note_mode(modes, strings[name:stop], data[address + shift : address + shift + size])
                continue
            descriptors[strings[name : stop - 3]] = address + shift, address
            size = DESCRIPTOR.size
        elif kind == VERSION_2_KERNEL:
            text, size = strings[name : strings.find("\0", name)], max(size, VERSION_2_HEADER)
            descriptors[text] = address + shift, address
            functions[text] = address + shift + VERSION_2_HEADER, size - VERSION_2_HEADER
        else:
            continue
        if address < start or address + size > end:
            raise Corrupt(f"a symbol of the code object at byte {image.span.position:,} lies outside its section")
    return found


def _note_mode(modes: dict[str, ExecutionMode | None], variable: str, value: memoryview) -> None:
    """Flang writes both variables, and the runtime reads the environment."""
    if variable.endswith(_ENVIRONMENT) and len(value) > _MODE_IN_ENVIRONMENT:
        modes[variable.removesuffix(_ENVIRONMENT)] = _MODES.get(value[_MODE_IN_ENVIRONMENT])
    elif variable.endswith(_MODE_BEFORE_LLVM_18) and value:
        modes.setdefault(variable.removesuffix(_MODE_BEFORE_LLVM_18), _MODES.get(value[0]))


def compiled(compilers: Iterable[str]) -> bool:
    lines = list(compilers)
    return bool(lines) and all(line.startswith("GCC: ") for line in lines)


def corrected(kernels: Iterable[Kernel]) -> list[Kernel]:
    """GCC states the same scratch and LDS for every kernel, and keeps its stack and its spills elsewhere."""
    return [
        replace(kernel, scratch=None, lds=None, vgpr_spills=None, sgpr_spills=None, dynamic_stack=None)
        for kernel in kernels
        if kernel.symbol not in _RUNTIME_KERNELS
    ]


class Fingerprints:
    """A kernel of GCC's only starts its region, so its fingerprint covers every function that it reaches."""

    def __init__(self, data: memoryview, places: Places) -> None:
        self._data, self._functions = data, places.functions
        self._read = cache(self._read_function)

    def of(self, entry: int) -> str:
        reached, seen = [entry], {entry}
        for address in reached:
            callees = [callee for callee in self._read(address)[1] if callee not in seen]
            reached += callees
            seen.update(callees)
        return xxh3_64_hexdigest(b"".join(self._read(address)[0] for address in reached))

    def _read_function(self, address: int) -> tuple[bytes, list[int]]:
        """A digest without the distances, which change when other code moves, and the functions that they lead to."""
        offset, size = self._functions.get(address, (0, 0))
        code = bytes(self._data[offset : offset + size])
        targets = (
            address + found.start() + int.from_bytes(found[1], "little", signed=True)
            for found in _ADDRESS.finditer(code)
        )
        callees = [target for target in dict.fromkeys(targets) if target in self._functions]
        return xxh3_64_digest(_ADDRESS.sub(b"", code)), callees


def uses_one_thread(target: str, code: memoryview) -> bool | None:
    """Where LLVM finds no `parallel`, a kernel first ends every thread but one. Otherwise they meet at barriers."""
    family = family_of(target)
    if family is None or family.rdna:
        return None
    words = code[: len(code) // 4 * 4].cast("I")
    for at, word in enumerate(words[:_PROLOGUE]):
        if word >> 16 == _SKIP:
            landing = at + 1 + (word & 0xFFFF)
            if _IS_FIRST_THREAD in words[:at] and landing < len(words) and words[landing] == _END:
                return True
            break
    return False if _BARRIER in words else None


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
        kernels = self._kernels(image, compiled=bool(compilers), by_gcc=compiled(compilers))
        if kernels and self._marks != set():
            self._marks = _marks(image) if self._marks is None else self._marks & _marks(image)
        image.span.release()
        return CodeObject(kernels, compilers, self._marks or set())

    def _kernels(self, image: Elf, compiled: bool, by_gcc: bool) -> list[Kernel]:
        """A scan spends most of its time in this loop, so it makes few calls and passes no keywords."""
        target, records = metadata.read(image)
        places = descriptors, functions, modes = read(image, with_locals=by_gcc)
        if len(descriptors) > len(records):
            raise Corrupt(f"the code object at byte {image.span.position:,} has kernels that its metadata lacks")
        binary, names, fits, data = self.binary, self._names, self._fits.setdefault(target, {}), image.span.view
        whole = Fingerprints(data, places) if by_gcc else None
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
                        one_thread = uses_one_thread(target, data[offset : offset + size])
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
        return corrected(kernels) if by_gcc else kernels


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
