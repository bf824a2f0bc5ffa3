"""The source of kernels, what it depends on, and how a change reached it. It holds checksums in place of text."""

import zlib
from typing import Literal

from msgspec import Struct

from kernelbot.model.constructs import Construct

EditKind = Literal["function", "macro", "list", "parameter", "type", "variable"]


class RegionLoops(Struct, frozen=True, omit_defaults=True):
    """The variables of an OpenMP region's loops. A `do concurrent` has one for each range."""

    shared: tuple[str, ...]  # Of the outer loops, whose iterations run at once.
    serial: tuple[str, ...] = ()  # Of the others, which each thread runs by itself.
    is_do_concurrent: bool = False


class Region(Struct, frozen=True, omit_defaults=True):
    """The source of the kernels at one file and line."""

    file: str
    line: int
    last_line: int
    directive: str  # The OpenMP directive on one line, or empty.
    # A checksum for each line of the region and of the declarations it uses, blind to layout and comments.
    statements: tuple[int, ...]
    nest: RegionLoops | None = None  # None where it is not known how its loops are shared out.


class Edit(Struct, frozen=True):
    """An edited place outside a kernel's own lines, through which the change reached the kernel."""

    name: str  # For people, such as `util::eos` or `nw`.
    file: str
    line: int
    kind: EditKind = "function"
    # Of a parameter, a short macro or a list, as written. Both are None unless both are known and they differ.
    was: str | None = None
    value: str | None = None


class Array(Struct, frozen=True, omit_defaults=True):
    """An array of which each work-item has its own copy, and which the change added, resized or may have moved."""

    declaration: str  # Such as `w(64)` or `t[100]`.
    file: str
    line: int
    was: str | None = None  # Its declaration in the base. None for a new one.
    owner: str | None = None  # The `Edit.name` of the function that declares it. None is the kernel itself.
    sized_at_run_time: bool = False
    elements: int | None = None  # None where the bounds could not be worked out.
    elements_was: int | None = None
    element_size: int | None = None  # In bytes, where the declaration tells.


class PrivateArray(Struct, frozen=True, omit_defaults=True):
    """An array of which each work-item has its own copy."""

    name: str
    bounds: str  # With their brackets, such as `(nw)` or `[100]`.
    file: str
    line: int
    elements: int | None = None  # None where the bounds could not be worked out.
    sized_at_run_time: bool = False
    sized_by: tuple[int, ...] = ()  # The definitions that the bounds name.
    element_size: int | None = None  # In bytes, where the declaration tells.


class Definition(Struct, frozen=True, gc=False, omit_defaults=True):
    """A kernel's own lines, or something that kernels use. It refers to others by position in the graph."""

    name: str
    kind: EditKind
    file: str | None  # None in a file that the build wrote from no known template.
    line: int
    checksum: int  # Of what the compiler read, blind to layout and comments.
    value: str | None = None  # Of a parameter, a short macro or a list. For a kernel, its template's loop values.
    uses: tuple[int, ...] = ()
    may_use: tuple[int, ...] = ()  # Overloads, namesakes and what `#if` encloses: only a compiler can choose.
    arrays: tuple[PrivateArray, ...] = ()
    opaque: bool = False  # Only in scans of releases 1.1 and 1.2: it uses something that they could not follow.
    # Where the compiler read a template's output: the checksum of the template's lines, and their macros and lists.
    written: int | None = None
    expands: tuple[int, ...] = ()
    unconditional: int | None = None  # The checksum without what its own `#if` lines enclose, if it has any.
    constructs: tuple[Construct, ...] = ()


class TextBranch(Struct, frozen=True, array_like=True):
    """What a file holds outside every `#if`, or in one branch of one."""

    digest: int
    may_be_compiled: bool


class FlagSet(Struct, frozen=True, array_like=True):
    """The options that shape device code, as the compiler's front end was given them for some sources."""

    flags: frozenset[str]
    sources: tuple[str, ...]


class CompilerEvidence(Struct, frozen=True):
    """What one build's compilers read and generated. Paths in the checkout are relative to its top."""

    texts: dict[str, int]  # The digest of each file that was read or is tracked, build files and documents aside.
    branches: dict[str, tuple[TextBranch, ...]]  # Of those that were read.
    generated: frozenset[str]  # Those that git does not track.
    build_files: int  # One digest of them all.
    options: dict[str, int]  # The digest of the device commands for each source, and of the links under "".
    outside: dict[str, int]  # The digest of each compiler and header outside the checkout, by that of its path.
    bitcode: dict[str, dict[str, int]]  # The digest of each OpenMP kernel's call tree, by processor and symbol.
    flags: tuple[FlagSet, ...] = ()


class SourceGraph(Struct, frozen=True):
    definitions: list[Definition]
    kernels: dict[str, dict[str, int]]  # Each kernel's own definition, by binary and symbol.
    # These two tell a definition that a change added from an old one that no kernel used.
    files: dict[str, int]  # The checksum of each source file.
    names: frozenset[int]  # The `name_checksum` of all that is defined in the files that kernels lead to.
    evidence: CompilerEvidence | None = None  # None where the compilers left no record.

    def position(self, binary: str, symbol: str) -> int | None:
        """Of a kernel's own definition."""
        return self.kernels.get(binary, {}).get(symbol)

    def of(self, binary: str, symbol: str) -> Definition | None:
        position = self.position(binary, symbol)
        return None if position is None else self.definitions[position]

    def reached(self, start: Definition, doubtful: bool = False) -> list[Definition]:
        """All that a definition uses, the nearest first. With `doubtful`, also all that it may use."""
        found, seen = [start], set()
        for one in found:  # It grows on the way.
            for position in (*one.uses, *one.may_use) if doubtful else one.uses:
                if position not in seen:
                    seen.add(position)
                    found.append(self.definitions[position])
        return found[1:]

    def __post_init__(self) -> None:
        positions = [position for symbols in self.kernels.values() for position in symbols.values()]
        for one in self.definitions:
            positions += (*one.uses, *one.may_use, *one.expands)
            positions += (position for array in one.arrays for position in array.sized_by)
        if positions and not 0 <= min(positions) <= max(positions) < len(self.definitions):
            raise ValueError("the source graph refers to a definition that it lacks")


def name_checksum(name: str) -> int:
    return zlib.crc32(name.encode())
