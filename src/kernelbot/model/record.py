"""What the compilers of one build ran and read, by their own account. Paths are absolute."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Literal

from msgspec import Struct

REGION = re.compile(r"__omp_offloading_[0-9a-f]+_[0-9a-f]+_.+?_l\d+")
"""The start of an OpenMP kernel's symbol, as far as its line."""


class Compilation(Struct, frozen=True):
    """One job of a front end. A source that offloads has one for the host and one for each target."""

    compiler: Literal["clang", "flang"]
    folder: str
    arguments: tuple[str, ...]  # The compiler's path, and then its arguments with secrets masked.
    source: str  # A temporary file of bitcode, for the job that writes an OpenMP source's object.
    output: str | None = None
    reads: tuple[str, ...] | None = None  # Headers, modules and templates. None: any of `Record.headers`.
    modules: tuple[str, ...] = ()  # The Fortran module files that it writes.

    @property
    def is_device(self) -> bool:
        return any(triple.startswith("amdgcn") for triple in self.values("-triple"))

    def values(self, option: str) -> list[str]:
        return list(option_values(self.arguments, option))


class Link(Struct, frozen=True):
    """One link of device code."""

    arguments: tuple[str, ...]  # Those of the device linker, with secrets masked.
    output: str | None = None  # The program or library. None where only the device linker's command is known.
    kernels: frozenset[str] = frozenset()  # Holds the symbols of the OpenMP kernels in `output`.
    libraries: tuple[str, ...] = ()  # The archives, objects and bitcode that it read.
    shipped: str | None = None  # The same link's output without the stabilizing flag.


class CompilerRecord(Struct, frozen=True):
    """GCC and Cray's Fortran leave nothing here."""

    compilations: tuple[Compilation, ...] = ()
    headers: frozenset[str] = frozenset()  # All that any compilation read besides its source.
    links: tuple[Link, ...] = ()
    is_damaged: bool = False  # A command could not be read, as on a full disk, so a compilation may be missing.
    device_bitcode: tuple[str, ...] = ()  # Copies of the OpenMP offload binaries that the latest build packed.
    templates: dict[str, tuple[str, ...]] = {}  # For generated Fortran, the files that its line markers name.
    reused: dict[str, str] = {}  # The source of each `REGION` whose object came from a compiler cache.

    @property
    def files(self) -> frozenset[str]:
        return self.headers | {compilation.source for compilation in self.compilations}

    def reused_source(self, symbol: str) -> str | None:
        """Such a kernel's symbol holds an inode of an earlier checkout, which may now be any other file's."""
        region = REGION.match(symbol) if self.reused else None
        return self.reused.get(region[0]) if region else None


def option_values(arguments: Sequence[str], option: str) -> Iterator[str]:
    """As in `-I include`. An option of one letter may also be joined to its value."""
    for argument, following in pairwise([*arguments, ""]):
        if argument == option:
            yield following
        elif len(option) == 2 and argument.startswith(option):
            yield argument[2:]
