"""A kernel's call tree, followed by address through the bytes of a code object. This needs no disassembler.

The compiler names a function or a variable in one way: `s_getpc_b64`, and then the distance as a literal. Those
literals change whenever anything moves, so they are blanked, and code that is still equal then is equal.
"""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator
from functools import cache, cached_property
from struct import Struct
from typing import NamedTuple

from xxhash import xxh3_64, xxh3_64_intdigest

from kernelbot.binary import elf
from kernelbot.binary.elf import FUNCTION, OBJECT, UNTYPED, VERSION_2_HEADER, VERSION_2_KERNEL, Elf
from kernelbot.binary.span import Span

_RELOCATION = Struct("<Q4xIq")  # Place, symbol, addend.
_POINTER = 8
_NOWHERE = 1 << 65
_PADDING = (b"\0\0\0\0", b"\0\0\x80\xbf", b"\0\0\x9f\xbf")  # Zeros, `s_nop 0` and `s_code_end`.
_HEAP = b"__omp_rtl_device_memory_pool"  # Of LLVM's OpenMP runtime, whose allocator is inlined.

Extent = tuple[int, int, str]
"""A symbol's address, size and name."""


class Encoding(NamedTuple):
    """The few instructions that are told by their bytes, in one generation's machine code."""

    getpc: bytes  # The opcode of `s_getpc_b64`.
    entry: bytes  # The wait that starts every function but a kernel.
    end: bytes  # `s_endpgm`
    trap: bytes  # `s_trap 2`
    barrier: bytes  # `s_barrier`, or `s_barrier_signal -1`.
    is_first_thread: bytes  # `v_cmp_eq_u32 vcc, 0, v0`, or from gfx10 `v_cmpx_eq_u32 0, v0`.
    skip: bytes  # The half of `s_cbranch_execz` that follows its distance in words.

    @property
    def reference(self) -> re.Pattern[bytes]:
        return _reference(self.getpc)


GFX9 = Encoding(
    getpc=b"\x1c",
    entry=b"\0\0\x8c\xbf",
    end=b"\0\0\x81\xbf",
    trap=b"\2\0\x92\xbf",
    barrier=b"\0\0\x8a\xbf",
    is_first_thread=b"\x80\0\x94\x7d",
    skip=b"\x88\xbf",
)
GFX10 = GFX9._replace(getpc=b"\x1f", is_first_thread=b"\x80\0\xa4\x7d")
GFX11 = GFX9._replace(
    getpc=b"\x47",
    entry=b"\0\0\x89\xbf",
    end=b"\0\0\xb0\xbf",
    trap=b"\2\0\x90\xbf",
    barrier=b"\0\0\xbd\xbf",
    skip=b"\xa5\xbf",
)
GFX12 = GFX11._replace(entry=b"\0\0\xc8\xbf", barrier=b"\xc1\x4e\x80\xbe")
_ENCODINGS = {"gfx8": GFX9, "gfx9": GFX9, "gfx10": GFX10, "gfx11": GFX11, "gfx12": GFX12}


class Routine(NamedTuple):
    """The machine code of one function."""

    name: str
    code: bytes  # With its references blanked.
    callees: tuple[int, ...]  # Positions in the tree. A function whose address is only taken counts too.
    uses_heap: bool


class _Blanked(NamedTuple):
    code: bytes
    targets: list[int]  # The addresses of the functions that it refers to.
    uses_heap: bool


def encoding_of(target: str) -> Encoding | None:
    return next((encoding for generation, encoding in _ENCODINGS.items() if target.startswith(generation)), None)


def has_word(code: bytes, word: bytes) -> bool:
    at = code.rfind(word)
    while at > 0 and at % 4:
        at = code.rfind(word, 0, at + 3)
    return at >= 0


class Layout:
    """What lies at each address of a code object, worked out when it is asked for. Raises Unreadable."""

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

    def address_at(self, offset: int) -> int:
        """Of the code that lies `offset` bytes into the code object. Past all addresses where none does."""
        for start, text in self.texts:
            if 0 <= (into := self.image.span.start + offset - text.start) < text.size:
                return start + into
        return _NOWHERE

    def offset_of(self, address: int) -> int:
        """The reverse of `address_at`. Negative where there is no code."""
        for start, text in self.texts:
            if start <= address < start + text.size:
                return text.start - self.image.span.start + address - start
        return -1

    @cached_property
    def kernel_symbols(self) -> list[Extent]:
        """Among them is every kernel. The short table of symbols serves where it has just those."""
        found = self._symbols(elf.DYNSYM, elf.SYMTAB, FUNCTION, VERSION_2_KERNEL)
        _, names = self._table(elf.DYNSYM, elf.SYMTAB)
        if len(found) == names.head(names.size).count(b".kd\0"):
            return found
        # Assembly may leave out a kernel's type, as it does for any other label.
        variables = {name for _, _, name in self._variables}
        untyped = [label for label in self._symbols(elf.SYMTAB, elf.DYNSYM, UNTYPED) if f"{label[2]}.kd" in variables]
        return self._symbols(elf.SYMTAB, elf.DYNSYM, FUNCTION, VERSION_2_KERNEL) + untyped

    @cached_property
    def functions(self) -> dict[int, tuple[int, str]]:
        """The size and name at each address. An empty function has the address of the next, and gives way to it."""
        found = self._symbols(elf.SYMTAB, elf.DYNSYM, FUNCTION, VERSION_2_KERNEL)
        return {address: (size, name) for address, size, name in sorted(found)}

    @cached_property
    def heap(self) -> range:
        """The addresses of the OpenMP runtime's pool. It is looked up alone, since naming all symbols is slow."""
        table, strings = self._table(elf.SYMTAB, elf.DYNSYM)
        if (wanted := strings.head(strings.size).find(_HEAP + b"\0")) >= 0:
            for name, _, section, value, size in table.table(elf.SYMBOL):
                if name == wanted and section:
                    return range(start := self._address(section, value), start + size)
        return range(0)

    def pointers_at(self, address: int) -> list[int]:
        """The entries of the table of functions at `address`, or else where the GOT's entry there points."""
        if self.code(address, 1):
            return []
        places = self.function_pointers
        if places:
            start, end = self._variable_around(address)
            places = places[bisect_left(places, start) : bisect_left(places, end)]
        return [self.relocated[place] for place in places or [address] if place in self.relocated]

    @cached_property
    def relocated(self) -> dict[int, int]:
        """The address that the loader, or the linker, is to put at each place."""
        found = {}
        starts = {section.name: start for section, start in zip(self.image.sections, self._starts, strict=True)}
        for section in self.image.of_kind(elf.RELA):
            table = self.image.section(section.link).data
            start = 0 if self.linked else starts.get(section.name.removeprefix(b".rela"), 0)
            for place, symbol, addend in section.data.table(_RELOCATION):
                found[start + place] = addend
                if symbol:
                    _, _, home, value, _ = table.unpack(elf.SYMBOL, symbol * elf.SYMBOL.size, "a relocation's symbol")
                    found[start + place] += self._address(home, value)
        return found

    @cached_property
    def function_pointers(self) -> list[int]:
        """The places that point to code, in order."""
        texts = [range(start, start + text.size) for start, text in self.texts]
        return sorted(place for text in texts for place, target in self.relocated.items() if target in text)

    def _variable_around(self, address: int) -> tuple[int, int]:
        """Its start and its end. Where there is none, as in the GOT, those of one pointer."""
        at = bisect_left(self._variables, (address + 1,))
        start, size, _ = self._variables[at - 1] if at else (0, 0, "")
        return (start, start + size) if address < start + size else (address, address + _POINTER)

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


class CallGraph:
    """Of one code object. Raises Unreadable."""

    def __init__(self, layout: Layout, encoding: Encoding) -> None:
        self.layout, self._encoding = layout, encoding
        self._callees: dict[int, _Blanked] = {}
        self._digests: dict[int, int] = {}

    def tree(self, start: int, size: int) -> list[Routine]:
        """The kernel's own function first."""
        return self.placed_tree(start, size)[0]

    def placed_tree(self, start: int, size: int) -> tuple[list[Routine], list[int]]:
        """The tree, and the address of each of its functions."""
        routines: list[Routine] = []
        addresses = []
        for address, (code, _, uses_heap), callees in self._walk(start, size):
            name = self._name(address) if routines else ""
            routines.append(Routine(name, code, callees, uses_heap))
            addresses.append(address)
        return routines, addresses

    def fingerprint(self, start: int, size: int, open_calls: bool = False) -> str:
        """Equal wherever the tree lies. For code that refers to nothing, it is the digest of its bytes.

        With `open_calls`, as through a pointer that it is passed, it may call any function that a table points to.
        """
        (_, own, called), *others = self._walk(start, size)
        digest = xxh3_64(own.code)
        if others:
            digest.update(repr([called, *((self._digest(at), callees) for at, _, callees in others)]).encode())
        if open_calls:
            digest.update(self._tables_fingerprint)
        return digest.hexdigest()

    def always_traps(self, start: int, size: int) -> bool:
        """Whether the tree has a trap, and no other way to end."""
        codes = [function.code for _, function, _ in self._walk(start, size)]
        ends = any(has_word(code, self._encoding.end) for code in codes)
        return not ends and any(has_word(code, self._encoding.trap) for code in codes)

    def size_at(self, address: int) -> int:
        """Code that states no size runs up to the next function, less the padding."""
        size, _ = self.layout.functions.get(address, (0, ""))
        if size:
            return size
        code = self.layout.code(address, self._entries[bisect_right(self._entries, address)] - address)
        end = len(code)
        while code[max(end - 4, 0) : end] in _PADDING:
            end -= 4
        return end

    def targets(self, address: int, size: int) -> dict[int, int]:
        """The address that each `s_getpc_b64` of a function leads to, through the GOT if need be, by its offset."""
        references = self._references(address, self.layout.code(address, size))
        return {offset: next(iter(self.layout.pointers_at(target)), target) for offset, target, _ in references}

    def _walk(self, start: int, size: int) -> Iterator[tuple[int, _Blanked, tuple[int, ...]]]:
        """Each function of the tree once: its address, its code, and the positions of its callees."""
        addresses, positions = [start], {start: 0}
        for address in addresses:
            function = self._read(start, size) if address == start else self._callee(address)
            for target in function.targets:
                if positions.setdefault(target, len(addresses)) == len(addresses):
                    addresses.append(target)
            yield address, function, tuple(dict.fromkeys(positions[target] for target in function.targets))

    @cached_property
    def _tables_fingerprint(self) -> bytes:
        functions = {self.layout.relocated[place] for place in self.layout.function_pointers}
        return "".join(sorted(self.fingerprint(address, self.size_at(address)) for address in functions)).encode()

    def _name(self, address: int) -> str:
        """The optimizer's private copy of an exported function has no symbol, and often the same code."""
        if address in self.layout.functions:
            return self.layout.functions[address][1]
        code = self._callee(address).code
        twins = [name for at, name in self._by_size.get(len(code), ()) if self._callee(at).code == code]
        return twins[0] if len(twins) == 1 else ""

    @cached_property
    def _by_size(self) -> dict[int, list[tuple[int, str]]]:
        by_size = defaultdict(list)
        for address, (size, name) in self.layout.functions.items():
            by_size[size].append((address, name))
        return by_size

    def _callee(self, address: int) -> _Blanked:
        if address not in self._callees:
            self._callees[address] = self._read(address, self.size_at(address))
        return self._callees[address]

    def _digest(self, callee: int) -> int:
        if callee not in self._digests:
            self._digests[callee] = xxh3_64_intdigest(self._callee(callee).code)
        return self._digests[callee]

    def _read(self, address: int, size: int) -> _Blanked:
        code = self.layout.code(address, size)
        blanked, targets, uses_heap = bytearray(code), [], False
        for _, target, literals in self._references(address, code):
            if address < target < address + size:  # A long branch.
                continue
            for start, end in literals:
                blanked[start:end] = bytes(end - start)
            for reached in (target, *self.layout.pointers_at(target)):
                if self.layout.code(reached, 1):
                    targets.append(reached)
                else:
                    uses_heap |= reached in self.layout.heap
        return _Blanked(bytes(blanked), targets, uses_heap)

    def _references(self, address: int, code: bytes) -> Iterator[tuple[int, int, list[tuple[int, int]]]]:
        """Where in `code` each one starts, what it leads to, and where its literals are."""
        for match in self._encoding.reference.finditer(code):
            if match.start() % 4 == 1:
                literals = [match.span(group) for group in range(1, 5) if match[group]]
                start, end = literals[0]
                distance = int.from_bytes(code[start:end], "little", signed=True)
                if not self.layout.linked and address + start in self.layout.relocated:
                    distance = self.layout.relocated[address + start] - (address + start)
                yield match.start() - 1, address + match.start() + 3 + distance, literals

    @cached_property
    def _entries(self) -> list[int]:
        """Where functions start, and where code ends."""
        layout = self.layout
        reached = {at for start, text in layout.texts for _, at, _ in self._references(start, text.head(text.size))}
        unnamed = {at for at in (*reached, *layout.relocated.values()) if layout.code(at, 4) == self._encoding.entry}
        ends = [*(start + text.size for start, text in layout.texts), _NOWHERE + 1]
        return sorted({*unnamed, *layout.functions, *(address for address, _, _ in layout.kernel_symbols), *ends})


@cache
def _reference(getpc: bytes) -> re.Pattern[bytes]:
    """From the second byte of `s_getpc_b64`. The groups are the low and the high half of the distance."""
    between = rb"(?:...[\xbe\xbf]){0,3}?"  # Waits, and gfx12's sign extension.
    halves = rb".\xff.\x80(....)(?:" + between + rb".\xff.\x82(....))?"
    whole = rb".\xfe[\x80-\xff]\xa9(....)(....)"  # gfx1250 adds 64 bits at once.
    return re.compile(getpc + rb"[\x80-\xff]\xbe" + between + rb"(?:%b|%b)" % (halves, whole), re.DOTALL)
