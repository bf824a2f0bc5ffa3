"""A kernel's call tree, followed by address through the bytes of a code object. This needs no disassembler.

The compiler names a function or a variable in one way: `s_getpc_b64`, and then the distance as a literal. Those
literals change whenever anything moves, so they are blanked, and code that is still equal then is equal.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from functools import cache, cached_property
from struct import Struct
from typing import NamedTuple

from xxhash import xxh3_64_intdigest

from kernelbot.binary import elf
from kernelbot.binary.elf import Elf
from kernelbot.isa.spellings import ALLOCATORS, PADDING, Dialect

_OBJECT, _FUNCTION, _VERSION_2_KERNEL = 1, 2, 10
_VERSION_2_HEADER = 256
_RELOCATION = Struct("<QIIq")  # Place, kind, symbol, addend.
_POINTER = 8


class Routine(NamedTuple):
    """The machine code of one function."""

    name: str
    code: bytes  # With its references blanked.
    callees: tuple[int, ...]  # Positions in the tree. A function whose address is only taken counts too.
    allocates: bool

    @property
    def digest(self) -> int:
        return xxh3_64_intdigest(self.code)


class _Symbol(NamedTuple):
    address: int
    size: int
    name: str


@cache
def _reference(dialect: Dialect) -> re.Pattern[bytes]:
    """From the second byte of `s_getpc_b64`. The groups are the low and the high half of the distance."""
    between = rb"(?:...[\xbe\xbf]){0,3}?"  # Waits, and gfx12's sign extension.
    halves = rb".\xff.\x80(....)" + between + rb"(?:.\xff.\x82(....))?"
    whole = rb".\xfe[\x80-\xff]\xa9(....)(....)"  # gfx1250 adds 64 bits at once.
    return re.compile(dialect.getpc + rb"[\x80-\xff]\xbe" + between + rb"(?:%b|%b)" % (halves, whole), re.DOTALL)


class Program:
    """The functions of one code object. Raises Unreadable."""

    def __init__(self, image: Elf, dialect: Dialect) -> None:
        self._image, self._dialect = image, dialect
        # An object that was not linked has no addresses yet, so offsets in the file stand in for them.
        self._starts = [each.address if image.linked else each.data.start - image.span.start for each in image.sections]
        self._texts = [
            (start, section.data)
            for start, section in zip(self._starts, image.sections, strict=True)
            if section.flags & elf.EXECUTABLE
        ]
        self._routines: dict[tuple[int, int], tuple[bytes, list[int], bool]] = {}
        self.functions: dict[str, tuple[int, int]] = {}  # The address and size of each, by name.
        self._variables: list[_Symbol] = []
        for table in image.of_kind(elf.SYMTAB) or image.of_kind(elf.DYNSYM):
            self._read_symbols(table)

    def _read_symbols(self, table: elf.Section) -> None:
        strings = str(self._image.section(table.link).data.view, "latin-1")
        for name_at, info, section, value, size in table.data.table(elf.SYMBOL):
            kind = info & 15
            if kind in (_OBJECT, _FUNCTION, _VERSION_2_KERNEL) and 0 < section < len(self._starts):
                name = strings[name_at : strings.find("\0", name_at)]
                name = name if name.isascii() else name.encode("latin-1").decode(errors="replace")
                address = value if self._image.linked else self._starts[section] + value
                if kind == _OBJECT:
                    self._variables.append(_Symbol(address, size, name))
                else:
                    header = _VERSION_2_HEADER if kind == _VERSION_2_KERNEL else 0
                    self.functions[name] = address + header, max(size - header, 0)

    @cached_property
    def has_callees(self) -> bool:
        """Whether anything but padding lies between the kernels. Most code objects of a library have nothing."""
        kernels = sorted(
            self.functions.get(each.name[:-3], (0, 0)) for each in self._variables if each.name[-3:] == ".kd"
        )
        for start, text in self._texts:
            inside = [(address, size) for address, size in kernels if start <= address < start + text.size]
            ends = [start, *(address + size for address, size in inside)]
            for end, following in zip(ends, [*(address for address, _ in inside), start + text.size], strict=True):
                if text.buffer[text.start + end - start : text.start + following - start].strip(b"".join(PADDING)):
                    return True
        return False

    def code(self, address: int, size: int) -> bytes:
        for start, text in self._texts:
            if start <= address < start + text.size:
                return text.after(address - start).head(size)
        return b""

    def tree(self, name: str, size: int | None) -> list[Routine]:
        """The kernel's own function first. Hand-written assembly seldom states a `size`."""
        address = self.functions[name][0]
        extents = [(address, self._size_at(address) if size is None else size)]
        positions = {address: 0}
        routines: list[Routine] = []
        for extent in extents:
            code, targets, allocates = self._routines.get(extent) or self._routines.setdefault(
                extent, self._read(*extent)
            )
            for target in targets:
                if positions.setdefault(target, len(extents)) == len(extents):
                    extents.append((target, self._size_at(target)))
            called = self._named.get(extent[0], (0, ""))[1] if routines else ""
            callees = tuple(dict.fromkeys(positions[target] for target in targets))
            routines.append(Routine(called, code, callees, allocates or bool(ALLOCATORS.fullmatch(called))))
        return routines

    def _read(self, address: int, size: int) -> tuple[bytes, list[int], bool]:
        code = self.code(address, size)
        blanked, targets, allocates = bytearray(code), [], False
        for target, literals in self._references(address, code):
            if address < target < address + size:  # A long branch.
                continue
            for start, end in literals:
                blanked[start:end] = bytes(end - start)
            for reached in (target, *self._pointers_at(target)):
                if self.code(reached, 1):
                    targets.append(reached)
                elif variable := self._variable_at(reached):
                    allocates |= bool(ALLOCATORS.fullmatch(variable.name))
        return bytes(blanked), targets, allocates

    def _references(self, address: int, code: bytes) -> Iterator[tuple[int, list[tuple[int, int]]]]:
        """What each one leads to, and where in `code` its literals are."""
        for match in _reference(self._dialect).finditer(code):
            if match.start() % 4 == 1:
                low, *high = (match.span(group) for group in range(1, 5) if match[group])
                target = address + match.start() + 3 + int.from_bytes(code[slice(*low)], "little", signed=True)
                if not self._image.linked and address + low[0] in self._relocated:
                    target += self._relocated[address + low[0]] - (address + low[0])
                yield target, [low, *high]

    def _pointers_at(self, address: int) -> list[int]:
        """Where the GOT's entry at `address` points, or the entries of the table of functions there."""
        variable = self._variable_at(address)
        start, end = (variable.address, variable.address + variable.size) if variable else (address, address + _POINTER)
        places = [] if self.code(address, 1) else self._places
        return [self._relocated[place] for place in places[bisect_left(places, start) : bisect_left(places, end)]]

    def _variable_at(self, address: int) -> _Symbol | None:
        at = bisect_right(self._sorted_variables, address, key=lambda variable: variable.address)
        variable = self._sorted_variables[at - 1] if at else None
        return variable if variable and address < variable.address + variable.size else None

    def _size_at(self, address: int) -> int:
        """Code without a symbol runs up to the next function."""
        if size := self._named.get(address, (0, ""))[0]:
            return size
        code = self.code(address, self._entries[bisect_right(self._entries, address)] - address)
        end = len(code)
        # A zero may be an instruction's second word, and one too many does no harm.
        while end > 4 and code[end - 4 : end] in PADDING and (code[end - 8 : end - 4] in PADDING or code[end - 1]):
            end -= 4
        return end - 4 if code[end - 4 : end] == PADDING[0] and code[end - 5] >= 0xBE else end

    @cached_property
    def _named(self) -> dict[int, tuple[int, str]]:
        return {address: (size, name) for name, (address, size) in self.functions.items() if size}

    @cached_property
    def _sorted_variables(self) -> list[_Symbol]:
        return sorted(self._variables)

    @cached_property
    def _entries(self) -> list[int]:
        """Where functions start, and where code ends."""
        reached = {target for start, text in self._texts for target, _ in self._references(start, text.head(text.size))}
        unnamed = {at for at in (*reached, *self._relocated.values()) if self.code(at, 4) == self._dialect.entry}
        named = {address for address, _ in self.functions.values()}
        return sorted(unnamed | named | {start + text.size for start, text in self._texts} | {1 << 64})

    @cached_property
    def _relocated(self) -> dict[int, int]:
        """The address that the loader, or the linker, is to put at each place."""
        found = {}
        starts = {section.name: start for section, start in zip(self._image.sections, self._starts, strict=True)}
        for section in self._image.of_kind(elf.RELA):
            table = self._image.section(section.link).data
            start = 0 if self._image.linked else starts.get(section.name.removeprefix(b".rela"), 0)
            for place, _, symbol, addend in section.data.table(_RELOCATION):
                _, _, home, value, _ = table.unpack(elf.SYMBOL, symbol * elf.SYMBOL.size, "a relocation's symbol")
                shift = self._starts[home] if not self._image.linked and home < len(self._starts) else 0
                found[start + place] = shift + value + addend
        return found

    @cached_property
    def _places(self) -> list[int]:
        return sorted(self._relocated)
