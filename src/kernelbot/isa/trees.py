"""A kernel's call tree, followed by address through the bytes of a code object. This needs no disassembler.

The compiler names a function or a variable in one way: `s_getpc_b64`, and then the distance as a literal. Those
literals change whenever anything moves, so they are blanked, and code that is still equal then is equal.

The optimizer calls a private copy of an exported function. It saves other registers than the original, so its bytes
differ, but it does the very same arithmetic.
"""

import re
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property
from struct import Struct
from typing import NamedTuple

from kernelbot.binary import elf
from kernelbot.binary.codeobject import FUNCTION, OBJECT, VERSION_2_HEADER, VERSION_2_KERNEL
from kernelbot.binary.elf import Elf
from kernelbot.binary.span import Span
from kernelbot.isa.spellings import ALLOCATORS, PADDING, Dialect

_RELOCATION = Struct("<Q4xIq")  # Place, symbol, addend.
_POINTER = 8
_FILLER = b"".join(PADDING)


Extent = tuple[int, int, str]
"""A symbol's address, size and name."""


_ARITHMETIC = re.compile(r"\bv_(?:dual_)?((?!cndmask|mov)\w+_f(?:16|32|64))")
_LEAST_ARITHMETIC = 8  # Less is equal by chance.
_MOST_BYTES = 2 << 20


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


def originals(
    tree: Sequence[Routine], listings: Sequence[str], layout: Layout, listed: Callable[[Sequence[bytes]], list[str]]
) -> dict[int, str]:
    """By position in the tree, the symbol of the only function with that one's arithmetic."""
    unnamed = {at: _arithmetic(listings[at]) for at, routine in enumerate(tree) if at and not routine.name}
    unnamed = {at: mix for at, mix in unnamed.items() if mix.total() >= _LEAST_ARITHMETIC}
    sizes = [len(tree[at].code) for at in unnamed]
    candidates = {
        name: layout.code(address, size)
        for address, (size, name) in (layout.functions.items() if unnamed else ())
        if any(other // 2 <= size <= other * 2 for other in sizes) and not name.startswith("__omp_offloading_")
    }
    if sum(map(len, candidates.values())) > _MOST_BYTES:
        return {}
    mixes = dict(zip(candidates, map(_arithmetic, listed(list(candidates.values()))), strict=True))
    alike = {at: [name for name, other in mixes.items() if other == mix] for at, mix in unnamed.items()}
    return {at: names[0] for at, names in alike.items() if len(names) == 1}


def _arithmetic(listing: str) -> Counter[str]:
    """`fmac` is `fma` where the registers allow it."""
    return Counter(_ARITHMETIC.findall(listing.replace("_fmac_", "_fma_")))
