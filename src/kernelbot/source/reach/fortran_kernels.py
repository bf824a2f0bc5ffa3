"""Finds each Fortran kernel's region in the text that the compiler read."""

import re
from collections.abc import Iterator, Sequence
from functools import partial

from kernelbot.model import names
from kernelbot.source import fortran
from kernelbot.source.built import Built
from kernelbot.source.files import Files, nearest
from kernelbot.source.reach import loops
from kernelbot.source.reach.fortran_bodies import FortranBodies
from kernelbot.source.reach.fortran_units import FortranUnits, Unit
from kernelbot.source.reach.graph import Node, SourceLine

_CONCURRENT = re.compile(r"(\w+ *: *)?do *concurrent\b")


class FortranKernels:
    def __init__(self, files: Files, built: Built) -> None:
        self._units = FortranUnits(files, built)
        self._bodies = FortranBodies(self._units)

    def roots(self, binary: str, origin: SourceLine, scopes: Sequence[str], count: int) -> list[Node]:
        """For the `count` kernels that a procedure has on one line, in order. Empty where they cannot be told apart.

        `scopes` names the procedure, after its module and hosts.
        """
        procedure = scopes[-1]
        for unit in self._candidates(binary, origin, scopes):
            starts = _starts(unit, origin)
            own = [start for start in starts if _procedure(unit, start) == procedure] or starts
            if not unit.template and len(starts) == 1:
                # The build left no output of the template, so its one text stands for every copy.
                return list(self._roots(unit, starts * count, range(count)))
            if len(own) == count:
                return list(self._roots(unit, starts, [starts.index(start) for start in own]))
        return []

    def defined(self) -> set[str]:
        found = set()
        for unit in self._units.read.values():
            for scope in unit.outline.scopes:
                found |= {scope.qualified(name) for name in (*scope.declared, *scope.inner)}
            found |= {macro.node.name for macros in unit.macros.values() for macro in macros}
        return found

    def _candidates(self, binary: str, origin: SourceLine, scopes: Sequence[str]) -> list[Unit]:
        """One template may have been expanded for several programs, each in a folder of its own."""
        files = self._units.outputs.get(origin.file)
        if not files and not _stands_alone(self._units.unit(origin.file), origin, scopes):
            files = [file for file in self._units.mentioning(scopes[0]) if file != origin.file]
        return [self._units.unit(file) for file in ([origin.file] if files is None else nearest(files, binary))]

    def _roots(self, unit: Unit, starts: list[int], wanted: Sequence[int]) -> Iterator[Node]:
        origin = unit.origins[starts[0]]
        lists = [macro for macro in self._units.macros(origin.file).governors(origin.line) if macro.node.kind == "list"]
        turns = loops.turns(lists, len(starts), unit.macros_named)
        for copy in wanted:
            start, turn = starts[copy], turns[copy] if turns else None
            body = partial(self._bodies.region, unit, range(start, unit.text.end(start) + 1), turn)
            values = ", ".join(item.value or "" for item in turn or ())
            yield Node(_procedure(unit, start), "function", origin, body, values or None)


def _starts(unit: Unit, origin: SourceLine) -> list[int]:
    """A macro may expand to many statements on one line, of which the directives start the regions."""
    statements = unit.at_origin.get(origin, [])
    for opening in (fortran.TARGET, _CONCURRENT):
        if starts := [index for index in statements if opening.match(unit.statements[index].text)]:
            return starts
    return [index for index in statements if unit.text.starts_a_region(index, unit.statements[index].line)]


def _stands_alone(unit: Unit, origin: SourceLine, scopes: Sequence[str]) -> bool:
    """An included file lacks the procedure or the module that the kernel's symbol names."""
    starts = _starts(unit, origin)
    scope = unit.outline.scope_at[starts[0]] if starts else unit.outline.file
    while scope.depth > 1 and scope.parent:
        scope = scope.parent
    is_outermost = len(scopes) == 1 or scopes[0] in (scope.name, names.MAIN_PROGRAM)
    return scope.kind == "module" or (scope.kind == "procedure" and is_outermost)


def _procedure(unit: Unit, statement: int) -> str:
    scope = unit.outline.scope_at[statement].owner
    return names.MAIN_PROGRAM if unit.statements[scope.start].text.startswith("program") else scope.name
