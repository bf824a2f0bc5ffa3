"""The code and the sources of binaries that somebody else built."""

import os
from pathlib import Path

from kernelbot.binary import objects
from kernelbot.binary.objects import OnDisk
from kernelbot.explain.choosing import Query
from kernelbot.explain.reading import CodeSource, KernelSource
from kernelbot.explain.sources import SourceTree, around, nowhere, source_of
from kernelbot.isa.linetable import Lines
from kernelbot.model import names, symbols
from kernelbot.model.errors import BadInput
from kernelbot.model.selection import named
from kernelbot.model.snapshot import Kernel, Snapshot
from kernelbot.model.text import plain
from kernelbot.pipeline.given import Build
from kernelbot.source.mapping import SourceMapper

_NO_LINES = (
    "A binary has no line tables. With `-g` or `-gline-tables-only` in its build, this would show the live registers "
    "along the source, the lines that loaded them and the lines of the loops. `explain --base REF` makes such builds."
)


def of_one(path: Path, kernels: list[Kernel]) -> CodeSource:
    code = _code(path, objects.scanned_at(path))
    return CodeSource(
        code, lambda kernel, lines: _found_around(path, code, kernel, kernels, lines), None, os.environ, _NO_LINES
    )


def placed_for(query: Query, path: Path, kernels: list[Kernel]) -> list[Kernel]:
    """With what only the sources give, where the query needs that: a lambda's line, or an enumerator's name."""
    if query.line is None and "<" not in query.name:
        return kernels
    fitting = named(kernels, query.name)
    if fitting and not (query.line and any(names.lambdas_of(kernel.symbol) for kernel in fitting)):
        return kernels
    functions = {names.name_of(kernel).function for kernel in fitting or named(kernels, query.name.partition("<")[0])}
    checkout = around(path, None, needs_md5=False).checkout
    if not (functions and checkout.files):
        return kernels
    wanted = [kernel for kernel in kernels if names.name_of(kernel).function in functions]
    mapped = SourceMapper(checkout, use_debug_information=False).mapped(Snapshot(kernels=wanted))
    placed = dict(zip(map(id, wanted), mapped.kernels, strict=True))
    return [placed.get(id(kernel), kernel) for kernel in kernels]


def of_two(base: Build, head: Build) -> tuple[CodeSource, CodeSource]:
    """Head is to be read first. A file that it was built from is the base's too only if an MD5 says so.

    The base's time proves nothing there, since it may be a later copy of an older build.
    """
    heads_files: set[str | None] = set()

    def side(build: Build) -> CodeSource:
        path, snapshot = build.given.path, build.measurement.snapshot
        code = _code(path, build.code)
        built_at = None if build.built_at is None else build.built_at / 1e9
        given = SourceTree(build.folder.checkout, built_at) if build.folder else None

        def trace(kernel: Kernel, lines: Lines | None) -> KernelSource:
            if build is head and lines:
                heads_files.add(source_of(lines))
            if given or build.use.is_refused:
                return KernelSource(given or nowhere(), kernel, snapshot)
            needs_md5 = build is base and source_of(lines) in heads_files
            return _found_around(path, code, kernel, snapshot.kernels, lines, needs_md5=needs_md5)

        return CodeSource(code, trace, None, os.environ, _NO_LINES)

    return side(base), side(head)


def _code(path: Path, on_disk: OnDisk | None) -> OnDisk:
    if not on_disk:
        raise BadInput(f"{plain(str(path))} is a saved scan or a pipe, and explain needs the code. Name the binary.")
    return on_disk


def _found_around(
    path: Path, code: OnDisk, kernel: Kernel, kernels: list[Kernel], lines: Lines | None, *, needs_md5: bool = False
) -> KernelSource:
    binary = code.root / kernel.binary
    found = around(binary if binary.exists() else path, lines, needs_md5=needs_md5)
    if not found.checkout.files:
        return KernelSource(found, kernel)
    copies = [kernel, *(one for one in _copies(kernel, kernels) if one.symbol != kernel.symbol)]
    mapped = SourceMapper(found.checkout, use_debug_information=False).mapped(Snapshot(kernels=copies))
    placed = mapped.kernels[0]
    if placed.file and found.lines(placed.file) is None:
        return KernelSource(found, kernel)
    return KernelSource(found, placed, mapped)


def _copies(kernel: Kernel, kernels: list[Kernel]) -> list[Kernel]:
    """A template's region is known by its place among those on its line, and a lambda by that in its function."""
    if names.lambdas_of(kernel.symbol):
        holder = names.name_of(kernel).function
        return [one for one in kernels if one.image == kernel.image and names.name_of(one).function == holder]
    parts = symbols.parse(kernel.symbol)._replace(counter=0)
    if parts.line is None:
        return [kernel]
    alike = (other for other in kernels if symbols.parse(other.symbol)._replace(counter=0) == parts)
    return [other for other in alike if other.image == kernel.image]
