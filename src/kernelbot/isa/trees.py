"""A kernel's call tree, followed by address through the bytes of a code object. This needs no disassembler.

The compiler names a function or a variable in one way: `s_getpc_b64`, and then the distance as a literal. Those
literals change whenever anything moves, so they are blanked, and code that is still equal then is equal.
"""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from functools import cache, cached_property
from typing import NamedTuple

from kernelbot.isa.layout import Layout
from kernelbot.isa.spellings import ALLOCATORS, PADDING, Dialect


class Routine(NamedTuple):
    """The machine code of one function."""

    name: str
    code: bytes  # With its references blanked.
    callees: tuple[int, ...]  # Positions in the tree. A function whose address is only taken counts too.
    allocates: bool


@cache
def _reference(dialect: Dialect) -> re.Pattern[bytes]:
    """From the second byte of `s_getpc_b64`. The groups are the low and the high half of the distance."""
    between = rb"(?:...[\xbe\xbf]){0,3}?"  # Waits, and gfx12's sign extension.
    halves = rb".\xff.\x80(....)(?:" + between + rb".\xff.\x82(....))?"
    whole = rb".\xfe[\x80-\xff]\xa9(....)(....)"  # gfx1250 adds 64 bits at once.
    return re.compile(dialect.getpc + rb"[\x80-\xff]\xbe" + between + rb"(?:%b|%b)" % (halves, whole), re.DOTALL)


class CallGraph:
    """Of one code object. Raises Unreadable."""

    def __init__(self, layout: Layout, dialect: Dialect) -> None:
        self.layout, self._dialect = layout, dialect
        self._callees: dict[int, tuple[bytes, list[int], bool]] = {}

    def tree(self, start: int, size: int | None) -> list[Routine]:
        """The kernel's own function first. Hand-written assembly seldom states a size."""
        return self.placed_tree(start, size)[0]

    def placed_tree(self, start: int, size: int | None) -> tuple[list[Routine], list[int]]:
        """The tree, and the address of each of its functions."""
        addresses, positions = [start], {start: 0}
        routines: list[Routine] = []
        for address in addresses:
            if routines:
                name, (code, targets, allocates) = self._name(address), self._callee(address)
            else:
                name = ""
                code, targets, allocates = self._read(address, self._size_at(address) if size is None else size)
            for target in targets:
                if positions.setdefault(target, len(addresses)) == len(addresses):
                    addresses.append(target)
            callees = tuple(dict.fromkeys(positions[target] for target in targets))
            routines.append(Routine(name, code, callees, allocates or bool(ALLOCATORS.fullmatch(name))))
        return routines, addresses

    def targets(self, address: int, size: int) -> dict[int, int]:
        """The address that each `s_getpc_b64` of a function leads to, through the GOT if need be, by its offset."""
        references = self._references(address, self.layout.code(address, size))
        return {offset: next(iter(self.layout.pointers_at(target)), target) for offset, target, _ in references}

    def _name(self, address: int) -> str:
        """The optimizer's private copy of an exported function has no symbol, and often the same code."""
        if address in self.layout.functions:
            return self.layout.functions[address][1]
        code = self._callee(address)[0]
        twins = [name for at, name in self._by_size.get(len(code), ()) if self._callee(at)[0] == code]
        return twins[0] if len(twins) == 1 else ""

    @cached_property
    def _by_size(self) -> dict[int, list[tuple[int, str]]]:
        by_size = defaultdict(list)
        for address, (size, name) in self.layout.functions.items():
            by_size[size].append((address, name))
        return by_size

    def _callee(self, address: int) -> tuple[bytes, list[int], bool]:
        if address not in self._callees:
            self._callees[address] = self._read(address, self._size_at(address))
        return self._callees[address]

    def _read(self, address: int, size: int) -> tuple[bytes, list[int], bool]:
        """The blanked code, the functions that it refers to, and whether it refers to the allocator's pool."""
        code = self.layout.code(address, size)
        blanked, targets, allocates = bytearray(code), [], False
        for _, target, literals in self._references(address, code):
            if address < target < address + size:  # A long branch.
                continue
            for start, end in literals:
                blanked[start:end] = bytes(end - start)
            for reached in (target, *self.layout.pointers_at(target)):
                if self.layout.code(reached, 1):
                    targets.append(reached)
                else:
                    *_, variable = self.layout.variable_at(reached)
                    allocates |= bool(ALLOCATORS.fullmatch(variable))
        return bytes(blanked), targets, allocates

    def _references(self, address: int, code: bytes) -> Iterator[tuple[int, int, list[tuple[int, int]]]]:
        """Where in `code` each one starts, what it leads to, and where its literals are."""
        for match in _reference(self._dialect).finditer(code):
            if match.start() % 4 == 1:
                literals = [match.span(group) for group in range(1, 5) if match[group]]
                start, end = literals[0]
                distance = int.from_bytes(code[start:end], "little", signed=True)
                if not self.layout.linked and address + start in self.layout.relocated:
                    distance = self.layout.relocated[address + start] - (address + start)
                yield match.start() - 1, address + match.start() + 3 + distance, literals

    def _size_at(self, address: int) -> int:
        """Code without a symbol runs up to the next function, less the padding."""
        size, _ = self.layout.functions.get(address, (0, ""))
        if size:
            return size
        code = self.layout.code(address, self._entries[bisect_right(self._entries, address)] - address)
        end = len(code)
        while code[max(end - 4, 0) : end] in PADDING:
            end -= 4
        return end

    @cached_property
    def _entries(self) -> list[int]:
        """Where functions start, and where code ends."""
        layout = self.layout
        reached = {at for start, text in layout.texts for _, at, _ in self._references(start, text.head(text.size))}
        unnamed = {at for at in (*reached, *layout.relocated.values()) if layout.code(at, 4) == self._dialect.entry}
        return sorted({*unnamed, *layout.functions, *(start + text.size for start, text in layout.texts), 1 << 65})
