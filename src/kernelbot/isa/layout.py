"""What lies at each address of a code object. Most of it is worked out only when a kernel refers to something."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from functools import cached_property
from struct import Struct
from typing import NamedTuple

from kernelbot.binary import elf
from kernelbot.binary.elf import Elf
from kernelbot.binary.span import Span
from kernelbot.isa.spellings import PADDING

_OBJECT, _FUNCTION, _VERSION_2_KERNEL = 1, 2, 10
_VERSION_2_HEADER = 256
_RELOCATION = Struct("<Q4xIq")  # Place, symbol, addend.
_POINTER = 8
_FILLER = b"".join(PADDING)


class Extent(NamedTuple):
    address: int
    size: int
    name: str


class Layout:
    """Any of its methods may raise Unreadable."""

    def __init__(self, image: Elf) -> None:
        self._image = image
        self.linked = image.linked
        # An object that was not linked has no addresses yet, so offsets in the file stand in for them.
        self._starts = [each.address if self.linked else each.data.start - image.span.start for each in image.sections]
        both = zip(self._starts, image.sections, strict=True)
        self.texts = [(start, section.data) for start, section in both if section.flags & elf.EXECUTABLE]

    def code(self, address: int, size: int) -> bytes:
        """Empty where there is none."""
        for start, text in self.texts:
            if start <= address < start + text.size:
                return text.after(address - start).head(size)
        return b""

    @cached_property
    def exported(self) -> list[Extent]:
        """The functions of the shorter table of symbols, which has every kernel."""
        return list(self._symbols(elf.DYNSYM, elf.SYMTAB, _FUNCTION, _VERSION_2_KERNEL))

    @cached_property
    def has_callees(self) -> bool:
        """Whether it has any code but that of its kernels. Most code objects of a library have none."""
        if len(self.exported) != sum(1 for _ in self._table(elf.DYNSYM, elf.SYMTAB)[1].search(b".kd\0")):
            return True
        starts = sorted([*(each.address for each in self.exported), *(start + text.size for start, text in self.texts)])
        ends = sorted([*(each.address + each.size for each in self.exported), *(start for start, _ in self.texts)])
        return any(self.code(end, start - end).strip(_FILLER) for end, start in zip(ends, starts, strict=True))

    @cached_property
    def functions(self) -> dict[int, Extent]:
        """By address. An empty function has the address of the next, and gives way to it."""
        found = self._symbols(elf.SYMTAB, elf.DYNSYM, _FUNCTION, _VERSION_2_KERNEL)
        return {each.address: each for each in sorted(found)}

    def variable_at(self, address: int) -> Extent | None:
        at = bisect_right(self._variables, address, key=lambda variable: variable.address)
        variable = self._variables[at - 1] if at else None
        return variable if variable and address < variable.address + variable.size else None

    def pointers_at(self, address: int) -> list[int]:
        """Where the GOT's entry at `address` points, or the entries of the table of functions there."""
        if not self._places or self.code(address, 1):
            return []
        start, size, _ = self.variable_at(address) or (address, _POINTER, "")
        places = self._places[bisect_left(self._places, start) : bisect_left(self._places, start + size)]
        return [self.relocated[place] for place in places]

    @cached_property
    def relocated(self) -> dict[int, int]:
        """The address that the loader, or the linker, is to put at each place."""
        found = {}
        starts = {section.name: start for section, start in zip(self._image.sections, self._starts, strict=True)}
        for section in self._image.of_kind(elf.RELA):
            table = self._image.section(section.link).data
            start = 0 if self.linked else starts.get(section.name.removeprefix(b".rela"), 0)
            for place, symbol, addend in section.data.table(_RELOCATION):
                _, _, home, value, _ = table.unpack(elf.SYMBOL, symbol * elf.SYMBOL.size, "a relocation's symbol")
                found[start + place] = self._address(home, value) + addend
        return found

    @cached_property
    def _places(self) -> list[int]:
        return sorted(self.relocated)

    @cached_property
    def _variables(self) -> list[Extent]:
        return sorted(self._symbols(elf.SYMTAB, elf.DYNSYM, _OBJECT))

    def _address(self, section: int, value: int) -> int:
        return value if self.linked or section >= len(self._starts) else self._starts[section] + value

    def _table(self, table_kind: int, other_kind: int) -> tuple[Span, Span]:
        """A table of symbols, and their names."""
        tables = self._image.of_kind(table_kind) or self._image.of_kind(other_kind)
        nothing = self._image.span.part(0, 0, "a table")
        return (tables[0].data, self._image.section(tables[0].link).data) if tables else (nothing, nothing)

    def _symbols(self, table_kind: int, other_kind: int, *kinds: int) -> Iterator[Extent]:
        table, strings = self._table(table_kind, other_kind)
        for name, info, section, value, size in table.table(elf.SYMBOL):
            if info & 15 in kinds and section:
                header = _VERSION_2_HEADER if info & 15 == _VERSION_2_KERNEL else 0
                address = self._address(section, value) + header
                yield Extent(address, max(size - header, 0), strings.string(name).decode(errors="replace"))
