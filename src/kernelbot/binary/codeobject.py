"""The kernels of one code object: its metadata, joined with its descriptors and machine code."""

from math import prod
from operator import attrgetter
from struct import Struct
from typing import NamedTuple

from msgspec.structs import replace
from xxhash import xxh3_64_hexdigest

from kernelbot.binary import elf, metadata
from kernelbot.binary.elf import Elf
from kernelbot.binary.metadata import Record
from kernelbot.binary.problems import Corrupt
from kernelbot.model import symbols
from kernelbot.model.occupancy import occupancy
from kernelbot.model.processors import family_of
from kernelbot.model.snapshot import MARK_PREFIX, Kernel

_OBJECT, _FUNCTION, _VERSION_2_KERNEL = 1, 2, 10
_DESCRIPTOR = Struct("<16xq24xI12x")  # The distance to the code, and `rsrc1`. Version 2 has them in the same places.
_VERSION_2_HEADER = 256
_VGPR_BLOCKS, _WGP_MODE = 0x3F, 1 << 29
_LONGEST_STUB = 16

_figures = attrgetter(*(name for name in Record.__struct_fields__ if name not in ("name", "symbol")))


class CodeObject(NamedTuple):
    kernels: list[Kernel]
    compilers: set[str]
    marks: set[str]  # Those that the reader's earlier code objects define too.


class Reader:
    """Reads the code objects of one binary. Its kernels share their names and numbers, which mostly repeat."""

    def __init__(self, binary: str, fingerprints: bool = True) -> None:
        self.binary = binary
        self._fingerprints = fingerprints
        self._names: dict[str, tuple[str, int | None]] = {}
        self._templates: dict[str, dict[tuple[object, ...], Kernel]] = {}
        self._marks: set[str] | None = None

    def read(self, image: Elf) -> CodeObject:
        compilers = _compilers(image)
        kernels = self._kernels(image, compiled=bool(compilers))
        if kernels and self._marks != set():
            self._marks = _marks(image) if self._marks is None else self._marks & _marks(image)
        image.span.release()
        return CodeObject(kernels, compilers, self._marks or set())

    def _kernels(self, image: Elf, compiled: bool) -> list[Kernel]:
        target, records = metadata.read(image)
        descriptors, functions = _symbols(image)
        if len(descriptors) > len(records):
            raise Corrupt(f"the code object at byte {image.span.position:,} has kernels that its metadata lacks")
        names, templates, data = self._names, self._templates.setdefault(target, {}), image.span.view
        kernels = []
        for record in records:
            name = record.name
            rsrc1 = size = fingerprint = None
            if descriptor := descriptors.get(name) or descriptors.get(name := metadata.function_of(record)):
                offset, address = descriptor
                distance, rsrc1 = _DESCRIPTOR.unpack_from(data, offset)
                rsrc1 &= _VGPR_BLOCKS | _WGP_MODE
                if code := functions.get(address + distance) or functions.get(name):
                    offset, size = code
                    if size > _LONGEST_STUB and self._fingerprints:
                        fingerprint = xxh3_64_hexdigest(data[offset : offset + size])
                    elif not size and not (compiled and record.vgpr_spills is not None):
                        size = None  # Hand-written assembly seldom states a size. From a compiler, 0 is true.
            key = rsrc1, _figures(record)
            template = templates.get(key) or templates.setdefault(key, _template(self.binary, target, record, rsrc1))
            name = record.name
            name, line = names.get(name) or names.setdefault(name, (name, _line(name)))
            kernels.append(replace(template, symbol=name, line=line, code_size=size, fingerprint=fingerprint))
        return kernels


def _line(symbol: str) -> int | None:
    # Parsing takes long over a C++ name, which has no line.
    return None if symbol.startswith("_Z") and "$" not in symbol else symbols.parse(symbol).line


def _template(binary: str, target: str, record: Record, rsrc1: int | None) -> Kernel:
    family = family_of(target)
    allocated = wgp_mode = None
    if family and rsrc1 is not None:
        block = family.vgpr_block // 2 if family.rdna and record.wave_size == 64 else family.vgpr_block
        allocated = ((rsrc1 & _VGPR_BLOCKS) + 1) * block
        wgp_mode = bool(rsrc1 & _WGP_MODE) if family.has_wgp else None
    required = prod(record.required_workgroup) if record.required_workgroup else None
    kernel = Kernel(
        symbol="", binary=binary, target=target, vgpr=record.vgpr, agpr=record.agpr, sgpr=record.sgpr,
        vgpr_spills=record.vgpr_spills, sgpr_spills=record.sgpr_spills, scratch=record.scratch, lds=record.lds,
        dynamic_stack=record.dynamic_stack, occupancy=None, code_size=None, file=None, line=None,
        allocated_vgpr=allocated, wave_size=record.wave_size, wgp_mode=wgp_mode,
        min_workgroup=required or None, max_workgroup=record.max_workgroup,
    )  # fmt: skip
    return replace(kernel, occupancy=occupancy(kernel))


def _symbols(image: Elf) -> tuple[dict[str, tuple[int, int]], dict[int | str, tuple[int, int]]]:
    """The offset and address of each descriptor by name, and the offset and size of each function.

    Names are long, so functions go by address wherever a linker has given them one.
    """
    descriptors: dict[str, tuple[int, int]] = {}
    functions: dict[int | str, tuple[int, int]] = {}
    tables = image.of_kind(elf.DYNSYM) or image.of_kind(elf.SYMTAB)
    if not tables:
        return descriptors, functions
    strings, linked = str(image.section(tables[0].link).data.view, "latin-1"), image.linked
    places = {
        index: (section.data.start - image.span.start - section.address, section.address, section.data.size)
        for index, section in enumerate(image.sections)
        if section.kind == elf.PROGBITS
    }
    for name, info, section, address, size in tables[0].data.table(elf.SYMBOL):
        if not (place := places.get(section)):
            continue
        shift, start, room = place
        if info & 15 == _FUNCTION:
            functions[address if linked else strings[name : strings.find("\0", name)]] = address + shift, size
        elif info & 15 == _OBJECT and strings.endswith(".kd", name, end := strings.find("\0", name)):
            descriptors[strings[name : end - 3]] = address + shift, address
            size = _DESCRIPTOR.size
        elif info & 15 == _VERSION_2_KERNEL:
            text, size = strings[name : strings.find("\0", name)], max(size, _VERSION_2_HEADER)
            descriptors[text] = address + shift, address
            functions[text] = address + shift + _VERSION_2_HEADER, size - _VERSION_2_HEADER
        else:
            continue
        if not 0 <= address - start <= room - size:
            raise Corrupt(f"a symbol of the code object at byte {image.span.position:,} lies outside its section")
    return descriptors, functions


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
