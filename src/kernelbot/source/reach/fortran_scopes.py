"""The modules, procedures, types and blocks of a Fortran file, and the names that each one declares."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from kernelbot.source import fortran
from kernelbot.source.text import split_at_commas

OPERATOR = "operator"
"""Stands for every intrinsic operator and assignment that a module overloads."""

_MODULE = re.compile(r"(?:module +|submodule *\( *(?P<parent>\w+)[^)]*\) *)(?P<name>[\w${}]+)$")
_PROCEDURE = re.compile(r"\b(?:subroutine|function|program|procedure) +([\w${}]+) *(?:\(([^)]*)\))?")
_TYPE = re.compile(r"type(?: *(?:,.*)?:: *| +)(?!is *\()([\w${}]+) *(?:\(.*\))?$")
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


class Use(NamedTuple):
    module: str
    renames: dict[str, str]  # The module's name for each local one.
    only: bool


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
    uses: list[Use] = field(default_factory=list)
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
            heading = _PROCEDURE.search(text)
            scope = self._open("procedure", heading[1], index) if heading else self._open("block", "", index)
            scope.arguments = tuple(re.findall(r"\w+", heading[2] or "")) if heading else ()
            if outer.kind == "interface":
                scope.is_interface_body = True
                outer.owner.generics[outer.name].append(scope.name)
        elif module := _MODULE.match(text):
            self._open("module", module["name"], index).extends = module["parent"]
        elif derived := _TYPE.match(text):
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
        scope.uses.append(Use(use[1], renames, bool(use[2])))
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
