"""What lies at each address of a code object. Most of it is worked out only when a kernel refers to something."""

from bisect import bisect_left
from functools import cached_property
from struct import Struct

from kernelbot.binary import elf
from kernelbot.binary.elf import Elf
from kernelbot.binary.span import Span
from kernelbot.binary.symboltable import FUNCTION, OBJECT, VERSION_2_HEADER, VERSION_2_KERNEL
from kernelbot.isa.spellings import PADDING

_RELOCATION = Struct("<Q4xIq")  # Place, symbol, addend.
_POINTER = 8
_FILLER = b"".join(PADDING)


Extent = tuple[int, int, str]
"""A symbol's address, size and name."""


class Layout:
    """Any of its methods may raise Unreadable."""

    def __init__(self, image: Elf) -> None:
        self.image = image
        self.linked = image.linked
        # An object that was not linked has no addresses yet, so each section is given a range of its own.
        self._starts = [each.address if self.linked else index << 32 for index, each in enumerate(image.sections)]
        both = zip(self._starts, image.sections, strict=True)
        self.texts = [(start, section.data) for start, section in both if section.flags & elf.EXECUTABLE]

    def code(self, address: int, size: int) -> bytes:
        """Empty where there is none."""
        for start, text in self.texts:
            if start <= address < start + text.size:
                return text.after(address - start).head(size)
        return b""

    @cached_property
    def kernel_symbols(self) -> list[Extent]:
        """Functions, among them every kernel. The short table of symbols serves where it has just those."""
        found = self._symbols(elf.DYNSYM, elf.SYMTAB, FUNCTION, VERSION_2_KERNEL)
        if len(found) == self._kernel_count:
            return found
        return self._symbols(elf.SYMTAB, elf.DYNSYM, FUNCTION, VERSION_2_KERNEL)

    @cached_property
    def _kernel_count(self) -> int:
        _, names = self._table(elf.DYNSYM, elf.SYMTAB)
        return names.head(names.size).count(b".kd\0")

    @cached_property
    def has_callees(self) -> bool:
        """Whether it has any code but that of its kernels. Most code objects of a library have none."""
        if len(self.texts) != 1 or len(self.kernel_symbols) != self._kernel_count:
            return True
        [(start, text)] = self.texts
        code, kernels = text.view, sorted((address - start, size) for address, size, _ in self.kernel_symbols)
        ends = [0, *(offset + size for offset, size in kernels)]
        gaps = [code[end:offset] for end, (offset, _) in zip(ends, [*kernels, (text.size, 0)], strict=True)]
        return bool(b"".join(gaps).translate(None, _FILLER))

    @cached_property
    def functions(self) -> dict[int, tuple[int, str]]:
        """The size and name at each address. An empty function has the address of the next, and gives way to it."""
        found = self._symbols(elf.SYMTAB, elf.DYNSYM, FUNCTION, VERSION_2_KERNEL)
        return {address: (size, name) for address, size, name in sorted(found)}

    def variable_at(self, address: int) -> Extent:
        """Where there is none, as in the GOT, a nameless pointer."""
        at = bisect_left(self._variables, (address + 1,))
        start, size, name = self._variables[at - 1] if at else (0, 0, "")
        return (start, size, name) if address < start + size else (address, _POINTER, "")

    def pointers_at(self, address: int) -> list[int]:
        """Where the GOT's entry at `address` points, or the entries of the table of functions there."""
        if not self._places or self.code(address, 1):
            return []
        start, size, _ = self.variable_at(address)
        places = self._places[bisect_left(self._places, start) : bisect_left(self._places, start + size)]
        return [self.relocated[place] for place in places]

    @cached_property
    def relocated(self) -> dict[int, int]:
        """The address that the loader, or the linker, is to put at each place."""
        found = {}
        starts = {section.name: start for section, start in zip(self.image.sections, self._starts, strict=True)}
        for section in self.image.of_kind(elf.RELA):
            table = self.image.section(section.link).data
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
        return sorted(self._symbols(elf.SYMTAB, elf.DYNSYM, OBJECT))

    def _address(self, section: int, value: int) -> int:
        return value if self.linked or section >= len(self._starts) else self._starts[section] + value

    def _table(self, table_kind: int, other_kind: int) -> tuple[Span, Span]:
        """A table of symbols, and their names."""
        tables = self.image.of_kind(table_kind) or self.image.of_kind(other_kind)
        nothing = self.image.span.part(0, 0, "a table")
        return (tables[0].data, self.image.section(tables[0].link).data) if tables else (nothing, nothing)

    def _symbols(self, table_kind: int, other_kind: int, *kinds: int) -> list[Extent]:
        """A large library has a million, so this makes few calls."""
        table, strings = self._table(table_kind, other_kind)
        names, found = strings.head(strings.size), []
        for name, info, section, address, size in table.table(elf.SYMBOL):
            if info & 15 in kinds and section:
                if not self.linked:
                    address = self._address(section, address)
                if info & 15 == VERSION_2_KERNEL:
                    address, size = address + VERSION_2_HEADER, max(size - VERSION_2_HEADER, 0)
                found.append((address, size, names[name : names.find(0, name)].decode(errors="replace")))
        return found
