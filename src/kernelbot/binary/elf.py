"""The little of 64-bit ELF that a scan needs. pyelftools takes twenty times as long over a large library."""

from collections.abc import Iterator
from struct import Struct
from typing import NamedTuple

from kernelbot.binary.problems import Corrupt
from kernelbot.binary.span import Span

MAGIC = b"\x7fELF"
ELF64 = MAGIC + b"\x02\x01"  # And little-endian.
OS_AMDHSA = 64
EM_X86_64, EM_CUDA, EM_AMDGPU = 62, 190, 224
PROGBITS, SYMTAB, RELA, NOTE, NOBITS, DYNSYM = 1, 2, 4, 7, 8, 11
ALLOCATED, EXECUTABLE = 2, 4
UNTYPED, OBJECT, FUNCTION, VERSION_2_KERNEL = 0, 1, 2, 10  # Of a symbol.
VERSION_2_HEADER = 256  # It stands before the code of such a kernel.

SYMBOL = Struct("<IBxHQQ")  # Name, binding and type, section, value, size.
_HEADER = Struct("<7xBB7xHH12xQQI4xHHHH")
_SECTION = Struct("<IIQQQQI20x")
_SEGMENT = Struct("<I4xQQ8xQ16x")
_NOTE = Struct("<III")
_RELOCATABLE = 1
_SEGMENT_KINDS = {1: PROGBITS, 4: NOTE}
_IN_FIRST_SECTION = 0xFFFF


class Section(NamedTuple):
    name: bytes
    kind: int
    flags: int
    address: int
    data: Span  # Empty for NOBITS.
    link: int = 0


class Elf(NamedTuple):
    span: Span  # Ends with the last byte that the headers describe.
    os_abi: int
    abi_version: int
    linked: bool
    machine: int
    flags: int
    sections: list[Section]

    @property
    def is_split_debug(self) -> bool:
        text = self.named(b".text")
        return text is not None and text.kind == NOBITS

    def named(self, *names: bytes) -> Section | None:
        return next((section for section in self.sections if section.name in names), None)

    def of_kind(self, kind: int) -> list[Section]:
        return [section for section in self.sections if section.kind == kind]

    def section(self, index: int) -> Section:
        if index >= len(self.sections):
            raise Corrupt(f"the ELF image at byte {self.span.position:,} refers to a section that it lacks")
        return self.sections[index]

    def notes(self) -> Iterator[tuple[bytes, int, Span]]:
        """The owner, type and content of every note."""
        for section in self.of_kind(NOTE):
            notes, offset = section.data, 0
            while offset < notes.size:
                owner_size, size, kind = notes.unpack(_NOTE, offset, "a note")
                owner = notes.part(offset + _NOTE.size, owner_size, "a note").head(owner_size).rstrip(b"\0")
                offset += _NOTE.size + owner_size + -owner_size % 4
                yield owner, kind, notes.part(offset, size, "a note")
                offset += size + -size % 4


def parse(span: Span) -> Elf:
    header = span.unpack(_HEADER, 0, "the ELF header")
    os_abi, abi_version, kind, machine, segments_at, table_at, flags, segment_count, row_size, count, names = header
    if span.head(len(ELF64)) != ELF64 or (table_at and row_size != _SECTION.size):
        raise Corrupt(f"the ELF header at byte {span.position:,} is not valid")
    if table_at:
        # An object with 65,280 sections or more keeps these two numbers in its first section.
        *_, true_count, true_names = span.unpack(_SECTION, table_at, "the section table")
        table = span.part(table_at, (count or true_count) * _SECTION.size, "the section table")
        sections = _sections(span, table, true_names if names == _IN_FIRST_SECTION else names)
    else:
        table = span.part(segments_at, segment_count * _SEGMENT.size, "the segment table")
        sections = _segments(span, table)
    end = max(part.start + part.size for part in (table, *(section.data for section in sections)))
    whole = span.part(0, end - span.start, "the ELF image")
    return Elf(whole, os_abi, abi_version, kind != _RELOCATABLE, machine, flags, sections)


def _sections(span: Span, table: Span, names_index: int) -> list[Section]:
    rows = list(table.table(_SECTION))
    if not 0 < names_index < len(rows) or rows[0][1]:
        raise Corrupt(f"the section table at byte {table.position:,} is not valid")
    names = span.part(rows[names_index][4], rows[names_index][5], "the table of section names")
    nothing = span.part(0, 0, "a section")
    sections = []
    for name, kind, flags, address, offset, size, link in rows:
        data = nothing if kind in (0, NOBITS) else span.part(offset, size, "a section")
        sections.append(Section(names.string(name), kind, flags, address, data, link))
    if sum(section.data.size for section in sections) > span.size:
        raise Corrupt(f"the sections listed at byte {table.position:,} overlap")
    return sections


def _segments(span: Span, table: Span) -> list[Section]:
    """Nameless stand-ins for the sections of a file that was stripped even of their table."""
    if not table.size:
        raise Corrupt(f"the ELF image at byte {span.position:,} has neither sections nor segments")
    return [
        Section(b"", _SEGMENT_KINDS[kind], ALLOCATED, address, span.part(offset, size, "a segment"))
        for kind, offset, address, size in table.table(_SEGMENT)
        if kind in _SEGMENT_KINDS
    ]
