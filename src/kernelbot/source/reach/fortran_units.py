"""The Fortran that the compiler read: a template's output where the build left one, with included files in place."""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache, cached_property

from kernelbot.source.built import Built
from kernelbot.source.files import FORTRAN_NAME, LINE_MARKER, Files, is_fixed_form, nearest
from kernelbot.source.fortran import Fortran, Statement, in_free_form
from kernelbot.source.reach.fortran_scopes import FortranOutline, Scope
from kernelbot.source.reach.graph import SourceLine
from kernelbot.source.reach.macros import Macro, Macros, included

_GLOBAL_NAME = re.compile(
    r"\b(?:module[ \t]+procedure|module(?![ \t]+(?:subr|func))|subroutine|function|program)[ \t]+(\w+)"
)
_MOST_INCLUDES = 2000  # For one file, so that includes which multiply still end.
_DEEPEST_INCLUDE = 32


class Unit:
    """One run of the compiler."""

    def __init__(self, file: str, units: "FortranUnits") -> None:
        self.file = file
        self.template = units.template_of.get(file)
        self.in_doubt = False  # An include line fits several files.
        self._units = units
        self._includes_left = _MOST_INCLUDES
        source = units.files.read(file)
        lines = list(self._lines(file, is_fixed_form(file, source), ()))
        is_whole = self._includes_left == _MOST_INCLUDES
        self.text = units.text(file) if is_whole else Fortran("\n".join(line for line, _ in lines), fixed_form=False)
        self.statements = self.text.statements
        self.origins = [lines[statement.line - 1][1] for statement in self.statements]
        self.outline = FortranOutline(self.statements, set(self._macro_bodies()))

    @cached_property
    def macros(self) -> dict[str, list[Macro]]:
        """Those of its source or template, and of all that this includes."""
        named: dict[str, list[Macro]] = defaultdict(list)
        files = [self.template or self.file]
        for file in files:  # It grows on the way.
            macros = self._units.macros(file)
            for name, definitions in macros.named.items():
                named[name] += definitions
            found = (self._included(spelling, file) for spelling in macros.includes)
            files += (other for other in dict.fromkeys(found) if other and other not in files)
        return dict(named)

    def macros_named(self, name: str) -> Sequence[Macro]:
        return self.macros.get(name, ())

    @cached_property
    def at_origin(self) -> dict[SourceLine, list[int]]:
        statements = defaultdict(list)
        for index, origin in enumerate(self.origins):
            statements[origin].append(index)
        return dict(statements)

    def _lines(self, file: str, fixed_form: bool, includers: tuple[str, ...]) -> Iterator[tuple[str, SourceLine]]:
        lines = self._units.files.read(file).split("\n")
        origin, number = file, 0
        for line in in_free_form(lines) if fixed_form else lines:
            number += 1
            spelling = included(line.strip()) if "nclude" in line or "NCLUDE" in line else None
            other = self._included(spelling, origin) if spelling else None
            if other and other not in includers and self._includes_left and len(includers) < _DEEPEST_INCLUDE:
                self._includes_left -= 1
                yield from self._lines(other, fixed_form, (*includers, file))
                continue
            yield line, SourceLine(origin, number)
            if self.template and (marker := LINE_MARKER.match(line)):
                origin, number = self._units.locate(marker[2]) or file, int(marker[1]) - 1

    def _included(self, spelling: str, by: str) -> str | None:
        files = nearest(self._units.files.included(spelling, by), by)
        self.in_doubt |= len(files) > 1
        return files[0] if files else None

    def _macro_bodies(self) -> Iterator[int]:
        if not self.template:
            for file in {origin.file for origin in self.origins}:
                lines = {line for body in self._units.macros(file).bodies for line in body}
                yield from (
                    at for at, origin in enumerate(self.origins) if origin.line in lines and origin.file == file
                )


class FortranUnits:
    def __init__(self, files: Files, built: Built) -> None:
        self.files = files
        self._built = built
        self.locate = cache(files.locate)
        self.text = cache(self._text)
        self.macros = cache(self._macros)
        self.read: dict[str, Unit] = {}
        self.template_of: dict[str, str] = {}
        self._mentions: dict[str, list[str]] = defaultdict(list)
        for file in (*sorted(files.tracked), *files.untracked):
            if FORTRAN_NAME.search(file):
                self._index(file, files.read(file))
        self.outputs: dict[str, list[str]] = defaultdict(list)
        for output, template in self.template_of.items():
            self.outputs[template].append(output)

    def unit(self, file: str) -> Unit:
        if file not in self.read:
            self.read[file] = Unit(file, self)
        return self.read[file]

    def mentioning(self, name: str) -> list[str]:
        """The files that may define a module or procedure. A template yields to its outputs, a copy to its source."""
        files = [file for file in self._mentions.get(name, ()) if not self.outputs.get(file)]
        return [file for file in files if file in self.files.tracked or file in self.template_of] or files

    def defining(self, name: str, kind: str, user: Unit) -> list[tuple[Unit, Scope]]:
        """A module, or a procedure that needs no `use`. Several, where the build left no sign of which it took."""
        found: dict[str, list[Scope]] = defaultdict(list)
        for file in self.mentioning(name):
            top = self.unit(file).outline.file
            submodules = [scope for scopes in top.inner.values() for scope in scopes if scope.extends]
            for holder in (top, *submodules):
                for scope in holder.inner.get(name, ()):
                    if scope.kind == kind and not scope.is_interface_body:
                        found[file].append(scope)
        files = [user.file] if user.file in found else self._built.among(found, None)
        folder = user.file.rpartition("/")[0]
        files = [file for file in files if file.rpartition("/")[0] == folder] or files
        return [(self.unit(file), scope) for file in files for scope in found[file]]

    def written(self, file: str, first: int, last: int) -> Sequence[Statement]:
        """A template's statements on some of its lines."""
        statements = self.text(file).statements
        start = bisect_left(statements, first, key=lambda statement: statement.last_line)
        return statements[start : bisect_right(statements, last, key=lambda statement: statement.line)]

    def _index(self, file: str, source: str) -> None:
        marker = LINE_MARKER.match(source)
        if marker and (template := self.locate(marker[2])) and template != file:
            self.template_of[file] = template
        for name in set(_GLOBAL_NAME.findall(source.lower())):
            self._mentions[name].append(file)

    def _text(self, file: str) -> Fortran:
        text = self.files.text(file) if FORTRAN_NAME.search(file) else None
        return text if isinstance(text, Fortran) else Fortran(self.files.read(file), fixed_form=False)

    def _macros(self, file: str) -> Macros:
        return Macros(file, ((statement.line, statement.written) for statement in self.text(file).statements))
