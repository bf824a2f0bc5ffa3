"""What a name means at one place in a Fortran program.

A unit is the text that one run of the compiler read: a template's output where the build left one, with included files
in place. Its outline holds its modules, procedures, types and blocks, and the names that each one declares.
"""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property, lru_cache
from typing import Literal, NamedTuple

from kernelbot.source import fortran
from kernelbot.source.files import FORTRAN_NAME, LINE_MARKER, Files, is_fixed_form, nearest
from kernelbot.source.fortran import Fortran, Statement, in_free_form
from kernelbot.source.graph import SourceLine
from kernelbot.source.macros import Macro, Macros, included
from kernelbot.source.text import split_at_commas

OPERATOR = "operator"
"""Stands for every intrinsic operator and assignment that a module overloads."""

_MODULE = re.compile(r"(?:module +|submodule *\( *(?P<parent>\w+)[^)]*\) *)(?P<name>[\w${}]+)$")
PROCEDURE = re.compile(r"\b(?:subroutine|function|program|procedure) +([\w${}]+) *(?:\(([^)]*)\))?")
TYPE = re.compile(r"type(?: *(?:,.*)?:: *| +)(?!is *\()([\w${}]+) *(?:\(.*\))?$")
_ASSOCIATE = re.compile(r"(?:\w+ *: *)?associate *\((.*)\)$")
_ENDS = re.compile(r"end *(module|submodule|type|associate|interface)\b")
_USE = re.compile(r"use(?: *(?:, *\w+ *)?:: *| +)(\w+) *(?:, *(only *:)?(.*))?$")
_ACCESS = re.compile(r"(public|private)(?: *:: *| +|$)(?!=)(.*)")
_SPECIFIC = re.compile(r"(?:module +)?(procedure|generic)\b(?! *=)(?:.*?::)? *(.*)")
_ENUMERATOR = re.compile(r"enumerator\b(?: *::)? *(.*)")
_STATEMENT_FUNCTION = re.compile(r"(\w+) *\([\w, ]*\) *=[^>]")
_NO_CODE = re.compile(r"(contains|import\b[^=]*|external\b[^=]*|intrinsic\b[^=]*)$")
_DEEPEST = 64

ScopeKind = Literal["file", "module", "procedure", "block", "type", "interface"]

_GLOBAL_NAME = re.compile(
    r"\b(?:module[ \t]+procedure|module(?![ \t]+(?:subr|func))|subroutine|function|program)[ \t]+(\w+)"
)
_MOST_INCLUDES = 2000  # For one file, so that includes which multiply still end.
_DEEPEST_INCLUDE = 32

_STRING = re.compile(r""""[^"]*"|'[^']*'""")
_MEMBER = re.compile(r"% *(\w+)")
_NAME = re.compile(r"(?<!\w)[a-z]\w*|(?<=[\d.]_)[a-z]\w*")  # The second is a literal's kind, as in `1.0_wp`.


class UseStatement(NamedTuple):
    module: str
    renames: dict[str, str]  # The module's name for each local one.
    only: bool

    def remote(self, name: str) -> str | None:
        """What the module would call a local name. None if that cannot come from it."""
        is_hidden = self.only or name in self.renames.values()
        return self.renames.get(name, None if is_hidden else name)


class Declared(NamedTuple):
    statement: int
    attributes: str
    entity: str  # The name with its bounds and value.


@dataclass(eq=False)
class Scope:
    kind: ScopeKind
    name: str
    parent: "Scope | None"
    start: int
    depth: int = 0
    code: list[int] = field(default_factory=list)  # Its statements and those of its blocks, without declarations.
    declared: dict[str, list[Declared]] = field(default_factory=lambda: defaultdict(list))
    inner: dict[str, list["Scope"]] = field(default_factory=lambda: defaultdict(list))
    generics: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))  # And a type's bindings.
    uses: list[UseStatement] = field(default_factory=list)
    arguments: tuple[str, ...] = ()
    access: dict[str, str] = field(default_factory=dict)  # The empty name holds the default.
    extends: str | None = None  # A submodule's module.
    is_interface_body: bool = False

    @property
    def owner(self) -> "Scope":
        """The procedure around a block, or the scope around an interface."""
        scope = self
        while scope.kind in ("block", "interface") and scope.parent:
            scope = scope.parent
        return scope

    def qualified(self, name: str) -> str:
        scope: Scope | None = self
        while scope:
            if scope.kind in ("module", "procedure") and scope.name:
                name = f"{scope.name}::{name}"
            scope = scope.parent
        return name


class FortranOutline:
    def __init__(self, statements: Sequence[fortran.Statement], skipped: set[int]) -> None:
        self.file = Scope("file", "", None, 0)
        self.scopes = [self.file]
        self.scope_at: list[Scope] = []
        self._current = self.file
        self._counted = "0", -1  # The last value that an enumerator was given, and the steps since.
        for index, statement in enumerate(statements):
            self.scope_at.append(self._current)
            if index not in skipped:
                self._read(index, statement.text)

    def _read(self, index: int, text: str) -> None:
        scope = self._current
        if text[0] in "!#$@":
            scope.owner.code.append(index)
        elif fortran.CLOSES.match(text) or _ENDS.match(text):
            self._current = scope.parent or scope
        elif enumerator := _ENUMERATOR.match(text):
            self._enumerate(index, enumerator[1])
        elif text.startswith("enum,"):
            self._counted = "0", -1
        elif (function := _STATEMENT_FUNCTION.match(text)) and _is_scalar(scope, function[1]):
            inner = self._open("procedure", function[1], index)
            inner.code.append(index)
            inner.declared[inner.name] = scope.declared.pop(inner.name)
            self._current = scope
        elif not (self._opens(index, text) or _specifies(scope, index, text) or _NO_CODE.match(text)):
            scope.owner.code.append(index)

    def _enumerate(self, index: int, enumerators: str) -> None:
        for enumerator in _items(enumerators):
            name, _, given = (part.strip() for part in enumerator.partition("="))
            value, steps = self._counted = (given, 0) if given else (self._counted[0], self._counted[1] + 1)
            entity = f"{name} = {value} + {steps}" if steps else f"{name} = {value}"
            self._current.declared[name].append(Declared(index, "parameter", entity))

    def _opens(self, index: int, text: str) -> bool:
        outer = self._current
        if outer.depth > _DEEPEST:
            return False
        if fortran.OPENS.match(text) or (fortran.SEPARATE_PROCEDURE.match(text) and outer.kind != "interface"):
            heading = PROCEDURE.search(text)
            scope = self._open("procedure", heading[1], index) if heading else self._open("block", "", index)
            scope.arguments = tuple(re.findall(r"\w+", heading[2] or "")) if heading else ()
            if outer.kind == "interface":
                scope.is_interface_body = True
                outer.owner.generics[outer.name].append(scope.name)
        elif module := _MODULE.match(text):
            self._open("module", module["name"], index).extends = module["parent"]
        elif derived := TYPE.match(text):
            self._open("type", derived[1], index)
            _note_access(outer, derived[1], text.partition("::")[0])
        elif interface := fortran.INTERFACE.match(text):
            self._open("interface", generic_name(text[interface.end() :]), index)
        elif associate := _ASSOCIATE.match(text):
            scope = self._open("block", "", index)
            for part in _items(associate[1]):
                scope.declared[part.partition("=>")[0].strip()].append(Declared(index, "associate", part))
        else:
            return False
        if self._current.kind != "interface":
            self._current.owner.code.append(index)
        return True

    def _open(self, kind: ScopeKind, name: str, index: int) -> Scope:
        scope = Scope(kind, name, self._current, index, self._current.depth + 1)
        if kind in ("module", "procedure", "type"):
            holder = self._current.owner if self._current.kind == "interface" else self._current
            holder.inner[name].append(scope)
        self.scopes.append(scope)
        self._current = scope
        return scope


def generic_name(text: str) -> str:
    """`operator(.dot.)` is used as `.dot.`, in which a reader of names sees `dot`."""
    if operator := re.match(r" *(?:operator|assignment) *\( *(?:\.(\w+)\.)?", text):
        return operator[1] or OPERATOR
    return text.strip()


def _is_scalar(scope: Scope, name: str) -> bool:
    """Then an assignment to `name(x)` defines a statement function."""
    declared = scope.declared.get(name, ())
    return bool(declared) and all(one.entity == name and "dimension" not in one.attributes for one in declared)


def _specifies(scope: Scope, index: int, text: str) -> bool:
    if use := _USE.match(text):
        parts = (part.partition("=>") for part in _items(use[3] or ""))
        renames = {generic_name(local): generic_name(remote or local) for local, _, remote in parts}
        scope.uses.append(UseStatement(use[1], renames, bool(use[2])))
    elif access := _ACCESS.match(text):
        scope.access |= dict.fromkeys(map(generic_name, _items(access[2]) or [""]), access[1])
    elif specific := _SPECIFIC.match(text):
        _note_specifics(scope, index, specific[1], specific[2])
    elif names := list(fortran.declared(text)):
        for name, attributes, entity in names:
            scope.declared[name].append(Declared(index, attributes, entity))
            _note_access(scope, name, attributes)
    else:
        return False
    return True


def _note_specifics(scope: Scope, index: int, keyword: str, names: str) -> None:
    if scope.kind == "interface":
        scope.owner.generics[scope.name] += _items(names)
    elif keyword == "generic":
        generic, _, specifics = names.partition("=>")
        scope.generics[generic_name(generic)] += _items(specifics)
    else:
        for part in _items(names):
            name, _, target = (piece.strip() for piece in part.partition("=>"))
            if scope.kind == "type":
                scope.generics[name].append(target or name)
            else:
                scope.declared[name].append(Declared(index, "procedure", part))


def _note_access(scope: Scope, name: str, attributes: str) -> None:
    if access := re.search(r", *(public|private)\b", attributes):
        scope.access[name] = access[1]


def _items(text: str) -> list[str]:
    return [item for part in split_at_commas(text) if (item := "".join(part).strip())]


class Unit:
    """One run of the compiler."""

    def __init__(self, file: str, units: "FortranUnits") -> None:
        self.file = file
        self.template = units.template_of.get(file)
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
            spellings = (included(line, lambda name: named.get(name, ())) for line in macros.includes)
            found = (self._included(spelling, file) for spelling in spellings if spelling)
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
            spelling = included(line.strip(), self.macros_named) if "include" in line.lower() else None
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
        return files[0] if files else None

    def _macro_bodies(self) -> Iterator[int]:
        if not self.template:
            for file in {origin.file for origin in self.origins}:
                lines = {line for body in self._units.macros(file).bodies for line in body}
                yield from (
                    at for at, origin in enumerate(self.origins) if origin.line in lines and origin.file == file
                )


class FortranUnits:
    def __init__(self, files: Files) -> None:
        self.files = files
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
        files = [user.file] if user.file in found else self.files.built(found, None)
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


class Meaning(NamedTuple):
    """A procedure or type, or with a name, a variable or parameter that the scope declares."""

    unit: Unit
    scope: Scope
    name: str | None = None

    @property
    def declarations(self) -> list[Declared]:
        return self.scope.declared[self.name] if self.name else []

    def has(self, attribute: str) -> bool:
        return any(attribute in _attributes(one.attributes) for one in self.declarations)

    @property
    def bounds(self) -> str | None:
        """With their brackets. None for a scalar."""
        for one in self.declarations:
            start = re.match(r"[\w${}]+ *(?=\()", one.entity) or re.search(r"\bdimension *(?=\()", one.attributes)
            if start:
                inside = "".join(split_at_commas(start.string[start.end() :])[0])
                return inside[: inside.rfind(")") + 1]
        return None

    @property
    def is_local_variable(self) -> bool:
        return self.name is not None and self.scope.kind != "module" and not self.has("parameter")


@lru_cache(maxsize=1 << 14)
def names_in_code(text: str) -> tuple[str, ...]:
    """In order and without repeats. Components are no names of the scope."""
    code = text if text.startswith(("$:", "#:")) else _STRING.sub("", text)  # To fypp, code is a string.
    return tuple(dict.fromkeys(_NAME.findall(_MEMBER.sub("", code))))


@lru_cache(maxsize=1 << 12)
def _attributes(text: str) -> frozenset[str]:
    return frozenset(re.findall(r"(?:^|,) *(\w+)", text))


def members_in_code(text: str) -> list[str]:
    return _MEMBER.findall(text)


class FortranNames:
    def __init__(self, units: FortranUnits) -> None:
        self._meanings: dict[tuple[Scope, str], list[Meaning]] = {}
        self._defining = cache(units.defining)

    def meanings(self, unit: Unit, scope: Scope, name: str) -> list[Meaning]:
        """Several for a generic name, or where twins define it. None for an intrinsic, or another project's name."""
        for around_unit, around in self._outwards(unit, scope):
            if found := self._in_scope(around_unit, around, name):
                return found
        return []

    def original(self, unit: Unit, scope: Scope, name: str) -> str:
        """What another project's module calls a name, such as `real64` after `use iso_fortran_env, wp => real64`."""
        waiting = [(*around, name) for around in self._outwards(unit, scope)]
        for user, where, local in waiting:  # It grows on the way.
            for use in where.uses:
                modules = self._defining(use.module, "module", user)
                if not modules and local in use.renames:
                    return use.renames[local]
                if remote := use.remote(local):
                    waiting += (step for module in modules if (step := (*module, remote)) not in waiting)
        return name

    def external(self, unit: Unit, name: str) -> list[Meaning]:
        return [Meaning(*found) for found in self._defining(name, "procedure", unit)]

    def types(self, meanings: Iterable[Meaning]) -> list[Meaning]:
        """Those of some variables, with the types of their components and the types that they extend."""
        waiting = list(meanings)
        seen = set(waiting)
        for meaning in waiting:  # It grows on the way.
            unit, scope, name = meaning
            if name:
                texts = [
                    one.entity if one.attributes == "associate" else one.attributes for one in meaning.declarations
                ]
            elif scope.kind == "type":
                texts = [unit.statements[scope.start].text]
                texts += (one.attributes for declarations in scope.declared.values() for one in declarations)
            else:
                continue
            for other in names_in_code(" ".join(texts)):
                found = [one for one in self.meanings(unit, scope, other) if one not in seen]
                seen.update(found)
                waiting += found
        return [meaning for meaning in waiting if meaning.scope.kind == "type" and not meaning.name]

    def bound(self, derived: Meaning, member: str) -> list[Meaning]:
        """The procedures that a type binds to a name."""
        unit, scope, _ = derived
        bindings = scope.generics.get(member, [])
        procedures = [target for binding in bindings for target in scope.generics.get(binding, [binding])]
        return [meaning for procedure in procedures for meaning in self.meanings(unit, scope, procedure)]

    def _outwards(self, unit: Unit, scope: Scope) -> Iterator[tuple[Unit, Scope]]:
        around: Scope | None = scope
        while around:
            if around.kind != "type":
                yield unit, around
            if around.extends:
                yield from self._defining(around.extends, "module", unit)
            around = around.parent

    def _in_scope(self, unit: Unit, scope: Scope, name: str) -> list[Meaning]:
        if (scope, name) not in self._meanings:
            self._meanings[scope, name] = []  # Modules that use each other in a circle do not compile, but must end.
            found = self._own(unit, scope, name)
            if not found or name in scope.generics:  # Several modules may add to one generic.
                found += self._imported(unit, scope, name)
            self._meanings[scope, name] = list(dict.fromkeys(found))
        return self._meanings[scope, name]

    def _own(self, unit: Unit, scope: Scope, name: str) -> list[Meaning]:
        if name in scope.declared:
            return [Meaning(unit, scope, name)]
        found = []
        for inner in scope.inner.get(name, ()):
            if inner.kind != "module":
                bodies = self.external(unit, name) if inner.is_interface_body else []
                found += bodies or [Meaning(unit, inner)]
        for specific in scope.generics.get(name, ()):
            found += self.meanings(unit, scope, specific) if specific != name else []
        return found

    def _imported(self, unit: Unit, scope: Scope, name: str) -> Iterator[Meaning]:
        for use in scope.uses:
            if remote := use.remote(name):
                for module_unit, module in self._defining(use.module, "module", unit):
                    if module.access.get(remote, module.access.get("")) != "private":
                        yield from self._in_scope(module_unit, module, remote)
