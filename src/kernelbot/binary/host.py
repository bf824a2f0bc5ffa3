"""The OpenMP kernels that a linked host binary registers with the runtime."""

from struct import Struct

from kernelbot.binary import elf
from kernelbot.binary.elf import Elf, Section
from kernelbot.model import symbols

# From LLVM 20: zero, version, language, flags, address, name, size and two more words.
_ENTRY = Struct("<QHHI8xQQ16x")
_NAME_AT = 24
# Before: address, name, size, flags.
_OLD_ENTRY = Struct("<8xQQI4x")
_OLD_NAME_AT = 8
_RELOCATION = Struct("<Q4xIq")  # Place, symbol, addend.
_OPENMP = 1
_TABLES = (b"llvm_offload_entries", b"omp_offloading_entries")


def registered(host: Elf) -> tuple[str, ...]:
    """Empty unless the whole table is understood, since a wrong name would fail a pull request."""
    table = host.named(*_TABLES)
    if not table or not host.linked or not (pointers := _name_pointers(table)):
        return ()
    # A position-independent binary keeps its pointers in relocations.
    for section in host.of_kind(elf.RELA):
        if section.flags & elf.ALLOCATED:
            rows = section.data.table(_RELOCATION)
            pointers |= {place: addend for place, symbol, addend in rows if place in pointers and not symbol}
    data = [section for section in host.of_kind(elf.PROGBITS) if section.flags & elf.ALLOCATED]
    names = {_string_at(data, address) for address in pointers.values()}
    if not all(names):
        return ()
    # Whether Cray's runtime needs every twin that it registers is not known.
    regions = (name for name in names if symbols.parse(name).inode is not None)
    return tuple(sorted(name for name in regions if symbols.CRAY_VARIANT not in name))


def entries(host: Elf) -> list[tuple[int, int]]:
    """For each kernel in the table, the places of the pointers to its region's ID and to its name."""
    table = host.named(*_TABLES)
    return [(place - 8, place) for place in _name_pointers(table)] if table else []


def _name_pointers(table: Section) -> dict[int, int]:
    """The place and value of each kernel's name pointer. Variables and indirect functions have a size or flags."""
    if table.data.size % _ENTRY.size == 0:
        rows = list(table.data.table(_ENTRY))
        if all(row[:2] == (0, 1) for row in rows):
            return {
                table.address + index * _ENTRY.size + _NAME_AT: name
                for index, (_, _, language, flags, name, size) in enumerate(rows)
                if language == _OPENMP and not flags and not size
            }
    if table.name == b"omp_offloading_entries" and table.data.size % _OLD_ENTRY.size == 0:
        return {
            table.address + index * _OLD_ENTRY.size + _OLD_NAME_AT: name
            for index, (name, size, flags) in enumerate(table.data.table(_OLD_ENTRY))
            if not flags and not size
        }
    return {}


def _string_at(sections: list[Section], address: int) -> str:
    for section in sections:
        if 0 <= address - section.address < section.data.size:
            return section.data.string(address - section.address).decode(errors="replace")
    return ""
