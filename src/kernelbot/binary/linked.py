"""A linked x86-64 program or library, as it lies in memory: its constants, its imports and its functions."""

import re
from bisect import bisect_right
from collections.abc import Collection, Iterator
from functools import cached_property
from struct import Struct

from kernelbot.binary import elf
from kernelbot.binary.elf import Elf, Section
from kernelbot.binary.span import Span

_WRITABLE = 1
_RELOCATION = Struct("<QIIq")  # Place, type, symbol, addend.
_FRAME_TABLE = b"\x01\x1b\x03\x3b"  # Starts an `.eh_frame_hdr` with 32-bit entries, as every linker writes it.
_FRAME_ENTRY = Struct("<i4x")
_THUNK = re.compile(rb"(?:\xf3\x0f\x1e\xfa)?\xf2?\xff\x25(....)", re.DOTALL)
# What stands before a 32-bit distance: `call`, `jmp`, the same through the GOT, a conditional jump, `mov` and `lea`.
_RELATIVE = re.compile(rb"[\xe8\xe9]|\xff[\x15\x25]|\x0f[\x80-\x8f]|[\x8b\x8d][\x05\x0d\x15\x1d\x25\x2d\x35\x3d]")
_MOVE_IMMEDIATE = re.compile(rb"[\xb8-\xbf]")
_DISTANCE = Struct("<i")


class Program:
    def __init__(self, image: Elf) -> None:
        self.image = image
        self.text = image.named(b".text")
        loaded = (each for each in image.sections if each.flags & elf.ALLOCATED and each.data.size)
        self._sections = sorted(loaded, key=lambda section: section.address)
        self._starts = [section.address for section in self._sections]

    def imports(self, name: bytes) -> set[int]:
        """The addresses through which a function of another library is called."""
        return self.ways_to(self._relocations[1].get(name, ()))

    def ways_to(self, slots: Collection[int]) -> set[int]:
        """These slots of the GOT, and the entries of the PLT that jump through them."""
        return {*slots, *(thunk for slot in slots for thunk in self._thunks.get(slot, ()))}

    def pointers_to(self, addresses: Collection[int]) -> dict[int, int]:
        """The places in the data that hold one of these addresses, each with that address."""
        found = {place: address for place, address in self._relocations[0].items() if address in addresses}
        # A program at a fixed address has no relocations for them, and packed relocations do not hold them.
        is_in_place = self._is_fixed or self.image.named(b".relr.dyn")
        for section in self._sections if is_in_place and addresses else ():
            if section.name.startswith((b".data", b".rodata", b".got")) and not section.address % 8:
                words = section.data.view[: section.data.size // 8 * 8].cast("Q")
                found |= {section.address + 8 * at: word for at, word in enumerate(words) if word in addresses}
        return found

    def is_code(self, address: int) -> bool:
        return bool((section := self._section_at(address)) and section.flags & elf.EXECUTABLE)

    def is_in_got(self, address: int) -> bool:
        return bool((section := self._section_at(address)) and section.name.startswith(b".got"))

    def pointer(self, address: int) -> int | None:
        """As the program starts."""
        return self._relocations[0].get(address) or self._number(address, 8)

    def constant(self, address: int, size: int) -> int | None:
        section = self._section_at(address)
        if not section or (section.flags & _WRITABLE and not section.name.startswith((b".got", b".data.rel.ro"))):
            return None
        return self.pointer(address) if size == 8 else self._number(address, size)

    def string(self, address: int | None) -> str:
        section = self._section_at(address or 0) if address else None
        return section.data.string((address or 0) - section.address).decode(errors="replace") if section else ""

    def references(self, targets: Collection[int]) -> Iterator[tuple[int, int]]:
        """The end of each instruction that may name one of these addresses, with the address. Nothing is decoded."""
        if not self.text:
            return
        code, start, unpack = self.text.data.view, self.text.address + 4, _DISTANCE.unpack_from
        last = max(len(code) - 4, 0)
        for end in map(re.Match.end, _RELATIVE.finditer(code, 0, last)):
            if (target := start + end + unpack(code, end)[0]) in targets:
                yield start + end, target
        # Only a program at a fixed address holds addresses as they are.
        for end in map(re.Match.end, _MOVE_IMMEDIATE.finditer(code, 0, last if self._is_fixed else 0)):
            if (target := unpack(code, end)[0]) in targets:
                yield start + end, target

    def function_around(self, address: int) -> tuple[int, Span] | None:
        """Its start and its code. One that cannot throw may be missing from the table, and joins the one before it."""
        at = bisect_right(self._functions, address)
        if not self.text or not 0 < at < len(self._functions):
            return None
        start, end = self._functions[at - 1 : at + 1]
        return start, self.text.data.part(start - self.text.address, end - start, "a function")

    @property
    def _is_fixed(self) -> bool:
        return self.image.span.head(18)[16:] == b"\x02\x00"

    @cached_property
    def _functions(self) -> list[int]:
        """Their starts, and the end of the last."""
        table = self.image.named(b".eh_frame_hdr")
        if not (self.text and table and table.data.head(4) == _FRAME_TABLE):
            return []
        first, end = self.text.address, self.text.address + self.text.data.size
        starts = {table.address + distance for (distance,) in table.data.after(12).table(_FRAME_ENTRY)}
        return sorted({first, end, *(start for start in starts if first <= start < end)})

    @cached_property
    def _relocations(self) -> tuple[dict[int, int], dict[bytes, list[int]]]:
        """The address that the loader writes at each place, and the places of each symbol that another file defines."""
        pointers: dict[int, int] = {}
        imported: dict[bytes, list[int]] = {}
        for section in self.image.of_kind(elf.RELA):
            if not section.flags & elf.ALLOCATED:
                continue
            symbols = self.image.section(section.link)
            for place, _, symbol, addend in section.data.table(_RELOCATION):
                if not symbol:
                    pointers[place] = addend
                    continue
                name, _, home, value, _ = symbols.data.unpack(elf.SYMBOL, symbol * elf.SYMBOL.size, "a symbol")
                if home:
                    pointers[place] = value + addend
                else:
                    imported.setdefault(self.image.section(symbols.link).data.string(name), []).append(place)
        return pointers, imported

    @cached_property
    def _thunks(self) -> dict[int, list[int]]:
        """The entries of the PLT, by the slot that they jump through."""
        thunks: dict[int, list[int]] = {}
        for section in self._sections:
            for found in _THUNK.finditer(section.data.view) if section.name.startswith(b".plt") else ():
                slot = section.address + found.end() + _DISTANCE.unpack(found[1])[0]
                thunks.setdefault(slot, []).append(section.address + found.start())
        return thunks

    def _section_at(self, address: int) -> Section | None:
        at = bisect_right(self._starts, address) - 1
        return self._sections[at] if at >= 0 and address < self._starts[at] + self._sections[at].data.size else None

    def _number(self, address: int, size: int) -> int | None:
        section = self._section_at(address)
        data = section.data.after(address - section.address).head(size) if section else b""
        return int.from_bytes(data, "little") if len(data) == size else None
