"""The kernels of one code object: its metadata, joined with its descriptors and machine code."""

import struct
from math import prod
from operator import attrgetter
from typing import Any

from msgspec.structs import replace
from xxhash import xxh3_64_hexdigest

from kernelbot.binary import elf, metadata
from kernelbot.binary.elf import Elf
from kernelbot.binary.problems import Corrupt
from kernelbot.model import symbols
from kernelbot.model.occupancy import occupancy
from kernelbot.model.processors import family_of
from kernelbot.model.snapshot import MARK_PREFIX, Kernel

_OBJECT, _FUNCTION, _VERSION_2_KERNEL = 1, 2, 10
_DESCRIPTOR = struct.Struct("<16xq24xI12x")  # The distance to the code, and `rsrc1`.
_VGPR_BLOCKS, _WGP_MODE = 0x3F, 1 << 29
_LONGEST_STUB = 16

_figures = attrgetter(*metadata.Record.__struct_fields__[2:])


class KernelReader:
    """Reads the code objects of one binary. Its kernels share their names and numbers, which mostly repeat."""

    def __init__(self, binary: str) -> None:
        self._binary = binary
        self._names: dict[str, tuple[str, int | None]] = {}
        self._templates: dict[str, dict[tuple[int | None, tuple[Any, ...]], Kernel]] = {}

    def read(self, image: Elf) -> list[Kernel]:
        target, records = metadata.read(image)
        descriptors, code_sizes, entries = _symbols(image)
        names, templates = self._names, self._templates.setdefault(target, {})
        data = image.span.view
        # An assembler gives a symbol no size unless told to. From a compiler, 0 is true.
        no_size = 0 if compilers(image) else None
        kernels = []
        for record in records:
            rsrc1 = size = fingerprint = None
            if descriptor := descriptors.get(record.descriptor):
                offset, address = descriptor
                distance, rsrc1 = _DESCRIPTOR.unpack_from(data, offset)
                rsrc1 &= _VGPR_BLOCKS | _WGP_MODE
                if code := entries.get(record.name) if entries else code_sizes.get(address + distance):
                    offset, size = code
                    if size > _LONGEST_STUB:
                        fingerprint = xxh3_64_hexdigest(data[offset : offset + size])
                    size = size or no_size
            key = rsrc1, _figures(record)
            if not (template := templates.get(key)):
                template = templates[key] = _template(self._binary, target, record, rsrc1)
            if not (named := names.get(record.name)):
                named = names[record.name] = record.name, symbols.parse(record.name).line
            kernels.append(replace(template, symbol=named[0], line=named[1], code_size=size, fingerprint=fingerprint))
        if len(descriptors) > len(records):
            raise Corrupt(f"the code object at byte {image.span.position:,} has kernels that its metadata lacks")
        return kernels


def _template(binary: str, target: str, record: metadata.Record, rsrc1: int | None) -> Kernel:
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
        min_workgroup=required, max_workgroup=record.max_workgroup,
    )  # fmt: skip
    return replace(kernel, occupancy=occupancy(kernel))


def _symbols(image: Elf):
    descriptors, sizes, entries = {}, {}, {}
    for table in (image.of_kind(elf.DYNSYM) or image.of_kind(elf.SYMTAB))[:1]:
        strings = str(image.section(table.link).data.view, "latin-1")
        places = [
            (s.data.start - image.span.start - s.address, s.address, s.address + s.data.size) for s in image.sections
        ]
        for name, info, section, value, size in table.data.table(elf.SYMBOL):
            kind = info & 15
            if not kind or not 0 < section < len(places):
                continue
            shift, low, high = places[section]
            if kind == _FUNCTION:
                sizes[value] = value + shift, size
                if not image.linked:
                    entries[strings[name : strings.find("\0", name)]] = value + shift, size
            elif kind == _OBJECT:
                text = strings[name : strings.find("\0", name)]
                if text.endswith(".kd"):
                    descriptors[text] = value + shift, value
    return descriptors, sizes, entries


def compilers(image: Elf) -> set[str]:
    comment = image.named(b".comment")
    lines = str(comment.data.view, "utf-8", "replace").split("\0") if comment else []
    return {line for line in lines if line and not line.startswith("Linker:")}


def marks(image: Elf) -> set[str]:
    names = (
        image.section(table.link).data.string(name).decode(errors="replace")
        for table in (*image.of_kind(elf.SYMTAB), *image.of_kind(elf.DYNSYM))
        for name, info, section, _, _ in table.data.table(elf.SYMBOL)
        if section == elf.ABSOLUTE
    )
    return {name for name in names if name.startswith(MARK_PREFIX)}
