"""From kernels and their places to the graph of all that their source uses."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cached_property

from kernelbot.model import names, symbols
from kernelbot.model.source import SourceGraph
from kernelbot.source.built import Built
from kernelbot.source.files import C_NAME, Files
from kernelbot.source.fortran import Fortran
from kernelbot.source.reach.c_kernels import CKernels
from kernelbot.source.reach.fortran_kernels import FortranKernels
from kernelbot.source.reach.graph import Node, SourceLine, source_graph

_LAMBDA = re.compile(r"Ul|\$_")  # In a mangled name.

_Key = tuple[str, str]  # A binary and a symbol.


class Tracer:
    def __init__(self, files: Files) -> None:
        self._files = files
        self._built = Built(files)
        self._fortran: FortranKernels | None = None

    def kernel_function(self, binary: str, symbol: str) -> SourceLine | None:
        return self._c.definition(binary, symbol) if self._c else None

    def graph(self, origins: Mapping[_Key, SourceLine | None]) -> SourceGraph:
        try:
            return source_graph(dict(self._roots(origins)), self._files, self._defined)
        except RecursionError:  # Modules that use each other hundreds deep. Then nothing is known to be untouched.
            return SourceGraph([], {}, {}, frozenset())

    def _roots(self, origins: Mapping[_Key, SourceLine | None]) -> Iterator[tuple[_Key, Node]]:
        copies: dict[tuple[str, SourceLine, str, str], list[tuple[int, str]]] = defaultdict(list)
        for (binary, symbol), origin in origins.items():
            parts = symbols.parse(symbol)
            if origin and isinstance(self._files.text(origin.file), Fortran):
                copies[binary, origin, parts.procedure, parts.variant].append((parts.counter, symbol))
            elif (origin or _LAMBDA.search(symbol)) and self._c:
                root = self._c.root(binary, symbol, origin, is_region=parts.line is not None)
                if root:
                    yield (binary, symbol), root
        for (binary, origin, _, _), numbered in copies.items():
            self._fortran = self._fortran or FortranKernels(self._files, self._built)
            in_order = [symbol for _, symbol in sorted(numbered)]
            scopes = names.readable(in_order[0]).lower().partition(" [")[0].split("::")
            roots = self._fortran.roots(binary, origin, scopes, len(in_order))
            yield from (((binary, symbol), root) for symbol, root in zip(in_order, roots, strict=False))

    def _defined(self) -> set[str]:
        return {name for language in (self._fortran, self._c) if language for name in language.defined()}

    @cached_property
    def _c(self) -> CKernels | None:
        return CKernels(self._files, self._built) if any(map(C_NAME.search, self._files.tracked)) else None
