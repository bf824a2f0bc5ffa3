"""The kernels of one code object: its metadata, joined with its symbols, descriptors and machine code."""

import re
import sys
from collections.abc import Iterable
from functools import cache, cached_property
from itertools import repeat
from math import prod
from struct import Struct
from typing import NamedTuple

from msgspec.structs import replace
from xxhash import xxh3_64_digest, xxh3_64_hexdigest

from kernelbot.binary import calls, elf, metadata
from kernelbot.binary.calls import CallGraph, Layout
from kernelbot.binary.elf import FUNCTION, OBJECT, VERSION_2_HEADER, VERSION_2_KERNEL, Elf
from kernelbot.binary.metadata import Record
from kernelbot.binary.problems import Corrupt
from kernelbot.model import symbols
from kernelbot.model.occupancy import FREE_SGPRS, occupancy
from kernelbot.model.processors import family_of
from kernelbot.model.snapshot import LONGEST_STUB, MARK_PREFIX, Kernel

_DESCRIPTOR = Struct("<16xq24xI12x")  # The distance to the code, and `rsrc1`. Version 2 has them in the same places.
_VGPR_BLOCKS, _WGP_MODE = 0x3F, 1 << 29

_MODE_VARIABLES = {"_kernel_environment": 2, "_exec_mode": 0}  # How their names end, and which byte is the mode.
_MODES = {
    0: "bare",
    1: "generic",
    2: "spmd",
    3: "generic-spmd",
    4: "no-loop",  # In AMD's released compilers.
    5: "spmd",  # Their big-jump loop, which is their usual mode.
    6: "no-loop",
    7: "spmd",  # The big-jump loop in AMD's later source.
    8: "spmd",  # AMD's cross-team reduction.
}

_GCC_RUNTIME_KERNELS = ("_init_array", "_fini_array")
# How GCC takes any address: `s_getpc_b64`, then `s_add_u32` and `s_addc_u32` with the halves of the distance.
_GCC_ADDRESS = re.compile(rb"(?<=\xbe).\xff.\x80(....).\xff.\x82....", re.DOTALL)

_PROLOGUE = 256  # Bytes.


class CodeObject(NamedTuple):
    kernels: list[Kernel]
    compilers: set[str]
    marks: set[str]  # Those that the reader's earlier code objects define too.


class _Places(NamedTuple):
    descriptors: dict[str, tuple[int, int]]  # The offset and the address.
    # The offset and the size. Names are long, so a function goes by its address wherever that tells it from others.
    functions: dict[int | str, tuple[int, int]]
    modes: dict[str, int]


class _Fit(NamedTuple):
    """The fields of a kernel that say how it fits on its processor. Thousands of kernels have the same."""

    lds: int | None
    occupancy: int | None
    allocated_vgpr: int | None
    min_workgroup: int | None
    max_workgroup: int | None
    wgp_mode: bool | None


class _Identity(NamedTuple):
    """The fields of a kernel that come from the bytes of its code."""

    fingerprint: str | None = None
    tree_fingerprint: str | None = None
    always_traps: bool = False


_NO_IDENTITY = _Identity()


class _SymbolNames(dict[int, tuple[str, bool]]):
    """By its offset in a table of strings, each name without `.kd`, and whether it had that.

    A name in C++ takes longer to find and to hash than all else about its kernel, and each target repeats the table.
    """

    def __init__(self, table: bytes) -> None:
        self.table = table

    def __missing__(self, offset: int) -> tuple[str, bool]:
        name = self.table[offset : self.table.find(0, offset)].decode("latin-1")
        return self.setdefault(offset, (sys.intern(name.removesuffix(".kd")), name.endswith(".kd")))


class Reader:
    """Reads the code objects of one binary. Its kernels share their names and numbers, which mostly repeat."""

    def __init__(self, binary: str, fingerprints: bool = True) -> None:
        self.binary = binary
        self._fingerprints = fingerprints
        self._names: dict[str, tuple[str, int | None]] = {}
        self._symbol_names = _SymbolNames(b"")
        self._fits: dict[str, dict[tuple[object, ...], _Fit]] = {}
        self._marks: set[str] | None = None
        self._enums: dict[str, dict[int, str]] = {}

    def read(self, image: Elf) -> CodeObject:
        compilers = _compilers(image)
        kernels = self._kernels(image, compiled=bool(compilers), by_gcc=is_gcc(compilers))
        if image.named(b".debug_info") and any(kernel.symbol.startswith("_Z") for kernel in kernels):
            from kernelbot.binary import debuginfo  # It is slow to import.

            kernels = debuginfo.with_enumerators(image, kernels, self._enums)
        if kernels and self._marks != set():
            self._marks = _marks(image) if self._marks is None else self._marks & _marks(image)
        image.span.release()
        return CodeObject(kernels, compilers, self._marks or set())

    def _kernels(self, image: Elf, compiled: bool, by_gcc: bool) -> list[Kernel]:
        """A scan spends most of its time in this loop, so it makes few calls and passes no keywords."""
        target, records = metadata.read(image)
        places = descriptors, functions, modes = self._places(image, with_locals=by_gcc)
        if len(descriptors) > len(records):
            raise Corrupt(f"the code object at byte {image.span.position:,} has kernels that its metadata lacks")
        binary, names, fits, data = self.binary, self._names, self._fits.setdefault(target, {}), image.span.view
        code = _Code(image, target, _GccFingerprints(data, places) if by_gcc else None)
        reads_arguments = self._fingerprints and compiled and not by_gcc
        arguments = metadata.hidden_arguments(image, len(records)) if reads_arguments else None
        kernels = []
        for record, hidden in zip(records, arguments or repeat(None), strict=False):
            symbol, line = names.get(record.name) or self._new_name(record.name)
            name, identity = symbol, _NO_IDENTITY
            rsrc1 = size = mode = one_thread = None
            if descriptor := descriptors.get(name) or descriptors.get(name := metadata.function_of(record)):
                offset, address = descriptor
                distance, rsrc1 = _DESCRIPTOR.unpack_from(data, offset)
                rsrc1 &= _VGPR_BLOCKS | _WGP_MODE
                offset, size = functions.get(name) or functions.get(address + distance) or code.at(address + distance)
                # From a compiler, size 0 and no registers is an empty kernel. Hand-written assembly seldom has a size.
                if size is None or not (size or (compiled and record.vgpr_spills is not None and not record.vgpr)):
                    size = code.size_at(offset)
                if modes and name in modes:
                    mode = _MODES.get(modes[name]) or f"unknown-{modes[name]}"
                    if size and mode == "generic-spmd":
                        one_thread = code.uses_one_thread(offset, size)
                if size and size > LONGEST_STUB and self._fingerprints:
                    identity = code.identity(offset, size, bool(record.dynamic_stack))
            vgpr, sgpr, wave_size = record.vgpr, record.sgpr, record.wave_size
            key = (
                rsrc1, vgpr if rsrc1 is None else 0, sgpr if sgpr is None or sgpr > FREE_SGPRS else 0,
                record.lds, wave_size, record.max_workgroup, record.required_workgroup,
            )  # fmt: skip
            fit = fits.get(key) or fits.setdefault(key, _fit(target, record, rsrc1))
            lds, waves, allocated, smallest, largest, wgp_mode = fit
            fingerprint, tree_fingerprint, always_traps = identity
            kernel = Kernel(
                symbol, binary, target, vgpr, record.agpr, sgpr, record.vgpr_spills, record.sgpr_spills, record.scratch,
                lds, record.dynamic_stack, waves, size, None, line, fingerprint, allocated, wave_size, smallest,
                largest, wgp_mode, mode, hidden, one_thread, tree_fingerprint, always_traps,
            )  # fmt: skip
            kernels.append(kernel)
        return without_gcc_constants(kernels) if by_gcc else kernels

    def _new_name(self, symbol: str) -> tuple[str, int | None]:
        # Parsing takes long over a C++ name, which has no line.
        line = None if symbol.startswith("_Z") and "$" not in symbol else symbols.parse(symbol).line
        symbol = sys.intern(symbol)
        return self._names.setdefault(symbol, (symbol, line))

    def _places(self, image: Elf, with_locals: bool) -> _Places:
        found = descriptors, functions, modes = _Places({}, {}, {})
        kinds = (elf.SYMTAB, elf.DYNSYM) if with_locals else (elf.DYNSYM, elf.SYMTAB)
        tables = image.of_kind(kinds[0]) or image.of_kind(kinds[1])
        if not tables:
            return found
        strings = image.section(tables[0].link).data
        if (table := strings.head(strings.size)) != self._symbol_names.table:
            self._symbol_names = _SymbolNames(table)
        names, linked, data = self._symbol_names, image.linked, image.span.view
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
                functions[address if linked and size else names[name][0]] = address + shift, size
            elif kind == OBJECT:
                text, is_descriptor = names[name]
                if not is_descriptor:
                    _note_mode(modes, text, data[address + shift : address + shift + size])
                    continue
                descriptors[text] = address + shift, address
                size = _DESCRIPTOR.size
            elif kind == VERSION_2_KERNEL:
                text, size = names[name][0], max(size, VERSION_2_HEADER)
                descriptors[text] = address + shift, address
                functions[text] = address + shift + VERSION_2_HEADER, size - VERSION_2_HEADER
            else:
                continue
            if address < start or address + size > end:
                raise Corrupt(f"a symbol of the code object at byte {image.span.position:,} lies outside its section")
        return found


def is_gcc(compilers: Iterable[str]) -> bool:
    lines = list(compilers)
    return bool(lines) and all(line.startswith("GCC: ") for line in lines)


def without_gcc_constants(kernels: Iterable[Kernel]) -> list[Kernel]:
    """GCC states the same scratch and LDS for every kernel, and keeps its stack and its spills elsewhere."""
    return [
        replace(kernel, scratch=None, lds=None, vgpr_spills=None, sgpr_spills=None, dynamic_stack=None)
        for kernel in kernels
        if kernel.symbol not in _GCC_RUNTIME_KERNELS
    ]


class _GccFingerprints:
    """A kernel of GCC's only starts its region, so its fingerprint covers every function that it reaches."""

    def __init__(self, data: memoryview, places: _Places) -> None:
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
            for found in _GCC_ADDRESS.finditer(code)
        )
        callees = [target for target in dict.fromkeys(targets) if target in self._functions]
        return xxh3_64_digest(_GCC_ADDRESS.sub(b"", code)), callees


class _Code:
    """The machine code of one code object, by offsets into it. Most kernels call nothing, and need no call graph."""

    def __init__(self, image: Elf, target: str, by_gcc: _GccFingerprints | None) -> None:
        self._image, self._data, self._by_gcc = image, image.span.view, by_gcc
        self._encoding = calls.encoding_of(target)

    @cached_property
    def _graph(self) -> CallGraph:
        return CallGraph(Layout(self._image), self._encoding or calls.GFX12)

    def at(self, entry: int) -> tuple[int, None]:
        """The offset of a kernel that only its descriptor points to, and its size, which nothing states."""
        return self._graph.layout.offset_of(entry) if self._image.linked else -1, None

    def size_at(self, offset: int) -> int | None:
        return self._graph.size_at(self._graph.layout.address_at(offset)) or None

    def uses_one_thread(self, offset: int, size: int) -> bool | None:
        """Where LLVM finds no `parallel`, a kernel first ends every thread but one. Otherwise they meet at barriers."""
        if not (encoding := self._encoding):
            return None
        code = bytes(self._data[offset : offset + size])
        skips = (at for at in range(0, min(size, _PROLOGUE), 4) if code[at + 2 : at + 4] == encoding.skip)
        if (skip := next(skips, None)) and calls.has_word(code[:skip], encoding.is_first_thread):
            landing = skip + 4 + 4 * int.from_bytes(code[skip : skip + 2], "little")
            if code[landing : landing + 4] == encoding.end:
                return True
        return False if calls.has_word(code, encoding.barrier) else None

    def identity(self, offset: int, size: int, open_calls: bool) -> _Identity:
        """Most fingerprints recur, and on both sides, so they are interned."""
        if self._by_gcc:
            whole = self._by_gcc.of(self._graph.layout.address_at(offset))
            return _Identity(whole, whole)
        code = self._data[offset : offset + size]
        own = sys.intern(xxh3_64_hexdigest(code))
        if not self._encoding:
            return _Identity(own)
        ends = code[-4:] == self._encoding.end or calls.has_word(bytes(code), self._encoding.end)
        if ends and not open_calls and not self._encoding.reference.search(code):
            return _Identity(own, own)
        start = self._graph.layout.address_at(offset)
        always_traps = not ends and self._graph.always_traps(start, size)
        return _Identity(own, sys.intern(self._graph.fingerprint(start, size, open_calls)), always_traps)


def _note_mode(modes: dict[str, int], variable: str, value: memoryview) -> None:
    """Where a kernel has both variables, the higher mode holds.

    LLVM's optimizer raises generic to generic-SPMD in the environment alone, and AMD's runtime reads the other.
    """
    for ending, at in _MODE_VARIABLES.items():
        if variable.endswith(ending) and len(value) > at:
            kernel = variable.removesuffix(ending)
            modes[kernel] = max(modes.get(kernel, 0), value[at])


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
