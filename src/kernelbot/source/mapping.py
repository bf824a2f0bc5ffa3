"""Finds each kernel's file and line in the checkout that was just built, and what its source depends on."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace

from kernelbot.git.workspace import Checkout
from kernelbot.model import names, symbols
from kernelbot.model.errors import BadInput
from kernelbot.model.record import CompilerRecord
from kernelbot.model.result import Failure
from kernelbot.model.snapshot import Enumerators, Kernel, Snapshot
from kernelbot.model.source import Region, SourceGraph
from kernelbot.source import directives
from kernelbot.source.c_kernels import Body, CKernels
from kernelbot.source.c_text import CText
from kernelbot.source.evidence import compiler_evidence
from kernelbot.source.files import C_NAME, FORTRAN_NAME, INODE_MASK, LINE_MARKER, Files, is_source
from kernelbot.source.fortran import Fortran
from kernelbot.source.fortran_kernels import FortranKernels
from kernelbot.source.graph import Node, SourceLine, source_graph
from kernelbot.source.text import Extent

if TYPE_CHECKING:
    from kernelbot.binary.debuginfo import Declaration

_FORTRAN_PROCEDURE = re.compile(r"\b(?:subroutine|function|program|procedure)[ \t]+(\w+)", re.IGNORECASE)

_Key = tuple[str, str]  # A binary and a symbol.


class _Place(NamedTuple):
    file: str
    line: int
    extent: Extent | None


class _Found(NamedTuple):
    """What the sources say of one symbol."""

    entry: _Place | None  # The region, or the `__global__` function.
    body: Body | None = None
    enumerators: Enumerators = ()

    @property
    def place(self) -> _Place | None:
        return _Place(*self.body.origin, self.body.extent) if self.body else self.entry


def _at(kernel: Kernel, found: _Found) -> Kernel:
    """Where the host's code was not read, the directive may tell the launch."""
    if len(found.enumerators) > len(kernel.enumerators):  # Debug information may have named them already.
        kernel = replace(kernel, enumerators=found.enumerators)
    if found.body:
        kernel = replace(kernel, launcher_file=found.entry.file if found.entry else "")
    if not (place := found.place):
        return kernel
    launch = directives.launch(place.extent.directive) if place.extent and not kernel.launches else None
    return replace(kernel, file=place.file, line=place.line, launches=(launch,) if launch else kernel.launches)


class SourceMapper:
    """Reads a file only when a kernel leads to it. A kernel whose place is in doubt gets none."""

    def __init__(
        self,
        checkout: Checkout,
        *,
        record: CompilerRecord | None = None,
        use_debug_information: bool = True,
        former_roots: Iterable[str] = (),
        apart: Path | None = None,
    ) -> None:
        """Debug information is read for a whole binary, which is too slow for the sake of a few kernels."""
        self._use_debug_information = use_debug_information
        self._record = record or CompilerRecord()
        self._files = Files(checkout, self._record.files, former_roots, apart)
        self._function_at = cache(self._read_function)  # A template may have thousands of instances.
        self._debug_information = cache(self._read_debug_information)

    def mapped(self, snapshot: Snapshot) -> Snapshot:
        """With each kernel's place, the graph of what it uses, and the compilers' evidence."""
        keys = dict.fromkeys((kernel.binary, kernel.symbol) for kernel in snapshot.kernels)
        scanners = _Scanners(self._files, self._record, keys)
        found = {key: self._find(*key, scanners) for key in keys}
        kernels = [_at(kernel, found[kernel.binary, kernel.symbol]) for kernel in snapshot.kernels]
        places = filter(None, (one.place for one in found.values()))
        regions = {Region(file, line, *extent) for file, line, extent in places if extent}
        in_order = tuple(sorted(regions, key=lambda one: (one.file, one.line, one.last_line, one.statements)))
        graph = replace(scanners.graph(found), evidence=compiler_evidence(self._files, self._record, kernels))
        return replace(snapshot, kernels=kernels, regions=in_order, graph=graph)

    def placed(self, failure: Failure) -> Failure:
        """Gives a failure that names a kernel the kernel's place."""
        place = self._region(failure.kernel) if failure.kernel else None
        return replace(failure, file=place.file, line=place.line) if place else failure

    def locate(self, path: str) -> str | None:
        return self._files.locate(path)

    def _region(self, symbol: str) -> _Place | None:
        parts = symbols.parse(symbol)
        if parts.line is None:
            return None
        # The symbol's device number is the compute node's, so only the inode counts.
        path = None if parts.inode is None else self._files.by_inode.get(parts.inode & INODE_MASK)
        if reused := self._record.reused_source(symbol):
            path = self._files.inside(reused)
        is_generated = path is not None and path not in self._files.tracked
        file, line = self._origin(path, parts.line) if path and is_generated else (path, parts.line)
        if file and (extent := self._files.text(file).region(line)):
            return _Place(file, line, extent)
        if path and not is_generated and self._mentions(path, symbol):
            return _Place(path, parts.line, None)
        files = self._files_that_mention(symbol)
        found = [
            _Place(file, parts.line, extent) for file in files if (extent := self._files.text(file).region(parts.line))
        ]
        # A generated file's lines are a template's only if it is a plain copy.
        if path and is_generated and is_source(path):
            generated = self._files.text(path).region(parts.line)
            found = [place for place in found if generated is None or place.extent == generated]
        return found[0] if len(found) == 1 else None

    def _find(self, binary: str, symbol: str, scanners: "_Scanners") -> _Found:
        if symbols.parse(symbol).line is not None:
            place = self._region(symbol)
            return _Found(place, None, scanners.c.enumerators(binary, symbol) if place and "__Z" in symbol else ())
        declared = self._debug_information(binary).get(symbol)
        origin = self._tracked(declared.function) if declared else scanners.c.definition(binary, symbol)
        body = scanners.c.body(binary, symbol, declared and self._tracked(declared.body), is_foreign=not origin)
        return _Found(origin and self._function_at(*origin), body, scanners.c.enumerators(binary, symbol))

    def _tracked(self, location: tuple[str, int] | None) -> SourceLine | None:
        return SourceLine(file, location[1]) if location and (file := self.locate(location[0])) else None

    def _read_function(self, file: str, line: int) -> _Place:
        text = self._files.text(file)
        return _Place(file, line, text.function(line) if isinstance(text, CText) else None)

    def _origin(self, generated: str, line: int) -> tuple[str | None, int]:
        """Follows the line markers that the compiler could not."""
        above = self._files.read(generated).split("\n")[: line - 1] if is_source(generated) else []
        for distance, text in enumerate(reversed(above)):
            if marker := LINE_MARKER.match(text):
                return self.locate(marker[2]), int(marker[1]) + distance
        return None, line

    def _mentions(self, file: str, symbol: str) -> bool:
        return plain_name(symbol).lower() in self._files.read(file).lower()

    def _files_that_mention(self, symbol: str) -> list[str]:
        name = plain_name(symbol)
        return self._fortran_procedures.get(name.lower()) or self._c_functions.get(name, [])

    def _read_debug_information(self, binary: str) -> "Mapping[str, Declaration]":
        if self._use_debug_information:
            from kernelbot.binary import debuginfo  # It is slow to import, and OpenMP has no need of it.

            with suppress(BadInput):
                return debuginfo.declarations(self._files.root / binary)
        return {}

    @cached_property
    def _fortran_procedures(self) -> dict[str, list[str]]:
        files = defaultdict(list)
        for file, source in self._files.sources(FORTRAN_NAME):
            for name in {name.lower() for name in _FORTRAN_PROCEDURE.findall(source)}:
                files[name].append(file)
        return files

    @cached_property
    def _c_functions(self) -> dict[str, list[str]]:
        files = defaultdict(list)
        for file, source in self._files.sources(C_NAME):
            for name in set(re.findall(r"\b(\w+)\s*\(", source)) if "omp target" in source else ():
                files[name].append(file)
        return files


class _Scanners:
    """From kernels and their places to the graph of all that their source uses."""

    def __init__(self, files: Files, record: CompilerRecord, kernels: Iterable[_Key]) -> None:
        self._files, self._record, self._kernels = files, record, kernels
        self._fortran: FortranKernels | None = None
        self._c_kernels: CKernels | None = None

    @property
    def c(self) -> CKernels:
        self._c_kernels = self._c_kernels or CKernels(self._files, self._record, self._kernels)
        return self._c_kernels

    def graph(self, found: Mapping[_Key, _Found]) -> SourceGraph:
        try:
            return source_graph(dict(self._roots(found)), self._files, self._defined)
        except RecursionError:  # Modules that use each other hundreds deep.
            return SourceGraph([], {}, {}, frozenset())

    def _roots(self, found: Mapping[_Key, _Found]) -> Iterator[tuple[_Key, Node]]:
        copies: dict[tuple[str, SourceLine, str, str], list[tuple[int, str]]] = defaultdict(list)
        for (binary, symbol), (entry, body, _) in found.items():
            parts, origin = symbols.parse(symbol), SourceLine(entry.file, entry.line) if entry else None
            if origin and isinstance(self._files.text(origin.file), Fortran):
                copies[binary, origin, parts.procedure, parts.variant].append((parts.counter, symbol))
            elif (origin or parts.line is None) and (
                root := self.c.root(binary, symbol, origin, body, is_region=parts.line is not None)
            ):
                yield (binary, symbol), root
        for (binary, origin, _, _), numbered in copies.items():
            self._fortran = self._fortran or FortranKernels(self._files)
            in_order = [symbol for _, symbol in sorted(numbered)]
            scopes = names.readable(in_order[0]).lower().partition(" [")[0].split("::")
            roots = self._fortran.roots(binary, origin, scopes, len(in_order))
            yield from (((binary, symbol), root) for symbol, root in zip(in_order, roots, strict=False))

    def _defined(self) -> set[str]:
        return {name for language in (self._fortran, self._c_kernels) if language for name in language.defined()}


def plain_name(symbol: str) -> str:
    """The procedure's own name, without scopes, template arguments and parameters."""
    name, count = names.readable(symbol).replace("(anonymous namespace)", ""), 1
    while count:
        name, count = re.subn(r"<[^<>]*>|\([^()]*\)|\[[^][]*\]| #\d+", "", name)
    return re.split(r"[: ]", re.sub(r"( const| volatile| &+)+$", "", name))[-1]
