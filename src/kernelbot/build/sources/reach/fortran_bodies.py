"""What a Fortran region, procedure, type or parameter consists of, and what it uses."""

import re
from collections.abc import Iterable, Sequence
from functools import cache, partial

from kernelbot.build.sources import fortran
from kernelbot.build.sources.reach import sizes
from kernelbot.build.sources.reach.fortran_names import Meaning, Names, members_in_code, names_in_code
from kernelbot.build.sources.reach.fortran_scopes import OPERATOR, Declared, Scope
from kernelbot.build.sources.reach.fortran_units import Unit, Units
from kernelbot.build.sources.reach.graph import ArrayFound, Body, Node, Size, checksum
from kernelbot.build.sources.reach.macros import Expansion, Macro, expand, names_in
from kernelbot.build.sources.text import split_at_commas

_CALLED = re.compile(r"\bcall +(\w+)|(?<![\w%])([a-z]\w*) *\(")
_PRIVATE = re.compile(r"(?:private|reduction|local(?:_init)?) *[(=][ '\"\[]*([^)\]]*)")
_PASTED_NAME = re.compile(r"\w\$\{|\}\$\w")
_NOT_PER_CALL = ("save", "pointer", "allocatable", "parameter", "associate")


class Bodies:
    def __init__(self, units: Units) -> None:
        self.units = units
        self.names = Names(units)
        self.node = cache(self._node)

    def region(self, unit: Unit, statements: range, turn: Sequence[Node] | None) -> Body:
        """`turn` holds this copy's item of each list around it, where those are known."""
        # Whether a loop's closing directive is spelt out makes no difference to the kernel.
        code = [index for index in statements if not fortran.END_TARGET.match(unit.statements[index].text)]
        reader = _Reader(self, unit, code)
        scope = unit.outline.scope_at[statements.start]
        clauses = " ".join(_PRIVATE.findall(" ".join(reader.texts)))
        private = [one for name in names_in_code(clauses) for one in self.names.meanings(unit, scope, name)]
        inside = [meaning for meaning in reader.locals if meaning.scope.start in statements]
        body = reader.body([*private, *filter(_is_per_call, inside)], turn)
        body.opaque |= scope.owner.kind == "file"  # An included file, whose procedure was not found.
        return body

    def lookup(self, unit: Unit, scope: Scope, name: str) -> list[Node]:
        macros = [macro.node for macro in unit.macros.get(name) or unit.macros.get(name.upper()) or ()]
        return [self.node(meaning) for meaning in self.names.meanings(unit, scope, name.lower())] or macros

    def _node(self, meaning: Meaning) -> Node:
        unit, scope, name = meaning
        body = partial(self._body, meaning)
        if name is None:
            whole = scope.parent.qualified(scope.name) if scope.parent else scope.name
            return Node(whole, "type" if scope.kind == "type" else "function", unit.origins[scope.start], body)
        origin = unit.origins[meaning.declarations[0].statement]
        if not meaning.has("parameter"):
            return Node(scope.qualified(name), "variable", origin, body)
        values = [one.entity.partition("=")[2].strip() for one in meaning.declarations if "=" in one.entity]
        value = values[0] if len(values) == 1 else None
        return Node(scope.qualified(name), "parameter", origin, body, value, partial(self.lookup, unit, scope))

    def _body(self, meaning: Meaning) -> Body:
        unit, scope, name = meaning
        if name:
            return _Reader(self, unit, [], meaning).body()
        if scope.kind == "type":
            components = {one.statement for declarations in scope.declared.values() for one in declarations}
            return _Reader(self, unit, sorted({*scope.code, *components})).body()
        reader = _Reader(self, unit, scope.code, heading=scope)
        body = reader.body(one for one in reader.locals if one.scope.owner is scope and _is_per_call(one))
        body.opaque |= scope.is_interface_body  # Its body is in another language, or in another project.
        return body


class _Reader:
    """Reads statements, and then the declarations of the local variables that they use."""

    def __init__(
        self, bodies: Bodies, unit: Unit, code: list[int], own: Meaning | None = None, heading: Scope | None = None
    ) -> None:
        self._bodies, self._names, self._unit, self._code = bodies, bodies.names, unit, code
        self._body = Body(opaque=unit.in_doubt)
        self._seen: set[tuple[Scope, str, bool]] = set()
        self._used: dict[Meaning, None] = {}
        self._declarations: dict[Declared, str] = {}
        self.texts = [unit.statements[index].text for index in code]
        self.locals: list[Meaning] = []
        scopes = [heading if heading and heading.start == at else unit.outline.scope_at[at] for at in code]
        self._waiting = list(zip(scopes, self.texts, strict=True))
        if own:
            self._declare(own)
        self._scope = self._waiting[0][0]
        self._members: dict[str, None] = {}
        self._follow()
        for macro in (*self._expansion().certain, *self._expansion().doubtful):
            self._waiting += ((self._scope, line) for line in macro.text.lower().split("\n"))
        self._follow()

    def body(self, private: Iterable[Meaning] = (), turn: Sequence[Node] | None = None) -> Body:
        body = self._body
        body.checksum = checksum([*self.texts, *sorted("".join(text.split()) for text in self._declarations.values())])
        body.arrays = [array for meaning in dict.fromkeys(private) if (array := self._array(meaning))]
        self._link_bindings()
        self._expansion(without_lists=turn is not None).add_to(body)
        if self._unit.template:
            self._explain(turn)
        else:
            body.uses += turn or ()
            body.opaque |= any(_PASTED_NAME.search(text) for text in self.texts)
        return body

    def _follow(self) -> None:
        while self._waiting:
            scope, text = self._waiting.pop()
            called = {subroutine or function for subroutine, function in _CALLED.findall(text)}
            self._members |= dict.fromkeys(members_in_code(text))
            for name in names_in_code(text):
                if (scope, name, name in called) not in self._seen:
                    self._seen.add((scope, name, name in called))
                    self._link(scope, name, name in called)

    def _link(self, scope: Scope, name: str, is_called: bool) -> None:
        meanings = self._names.meanings(self._unit, scope, name)
        # An external function is declared like a scalar.
        if is_called and all(meaning.is_local_variable and not _bounds(meaning) for meaning in meanings):
            self._body.link([self._bodies.node(one) for one in self._names.external(self._unit, name)])
        self._body.opaque |= any(one.has("procedure") and name not in one.scope.arguments for one in meanings)
        for meaning in meanings:
            if meaning.is_local_variable and meaning not in self._used:
                self.locals.append(meaning)
                self._declare(meaning)
            self._used[meaning] = None
        self._body.link([self._bodies.node(meaning) for meaning in meanings if not meaning.is_local_variable])

    def _declare(self, meaning: Meaning) -> None:
        for one in meaning.declarations:
            # The value that a module's variable starts with is data, and not code.
            is_data = meaning.scope.kind == "module" and not meaning.has("parameter")
            attributes = re.sub(r", *(public|private|protected)\b", "", one.attributes)
            self._declarations[one] = f"{attributes} {one.entity.partition('=')[0] if is_data else one.entity}"
            self._waiting.append((meaning.scope, self._declarations[one]))
        self._used[meaning] = None

    def _link_bindings(self) -> None:
        types = self._names.types(self._used) if self._code else []
        for member in self._members:
            bound = dict.fromkeys(meaning for derived in types for meaning in self._names.bound(derived, member))
            self._body.link([self._bodies.node(meaning) for meaning in bound])
            self._body.opaque |= not bound and any(member in derived.scope.generics for derived in types)
        if types and self._scope.kind != "type":
            operators = self._names.meanings(self._unit, self._scope, OPERATOR).copy()
            operators += (meaning for derived in types for meaning in self._names.bound(derived, OPERATOR))
            self._body.may_use += map(self._bodies.node, operators)

    def _governors(self) -> list[Macro]:
        """Those inside the code are among its statements already."""
        origins = [self._unit.origins[at] for at in (*self._code[:1], *(one.statement for one in self._declarations))]
        macros = self._bodies.units.macros
        return list(dict.fromkeys(macro for file, line in origins for macro in macros(file).governors(line)))

    def _expansion(self, without_lists: bool = False) -> Expansion:
        """The macros that are left in the text that was read."""
        unit = self._unit
        governors = self._governors()
        if unit.template:
            governors = [macro for macro in governors if macro.node.name in ("#if", "#ifdef", "#ifndef", "#elif")]
        elif without_lists:
            governors = [macro for macro in governors if macro.node.kind != "list"]
        names = set()
        if unit.macros:
            names = {name for at in self._code for name in names_in(unit.statements[at].written)}
            for one, text in self._declarations.items():
                spelt = names_in(unit.statements[one.statement].written)
                words = names_in(text)
                names |= {name for name in spelt if name.lower() in words}
        return expand(names, governors, lambda name: unit.macros.get(name, ()))

    def _explain(self, turn: Sequence[Node] | None) -> None:
        """What in the template made this text, for when the text changes."""
        unit, units = self._unit, self._bodies.units
        origins = [unit.origins[at] for at in (*self._code, *(one.statement for one in self._declarations))]
        spans = [(file, line, line) for file, line in dict.fromkeys(origins)]
        if self._code and origins[0].file == (last := origins[len(self._code) - 1]).file:
            spans.append((last.file, origins[0].line, last.line))
        written = {statement.written for span in spans for statement in units.written(*span)}
        governors = self._governors()
        if turn is not None:
            own = units.macros(origins[0].file).governors(origins[0].line)
            governors = [macro for macro in governors if macro.node.kind != "list" or macro not in own]
        names = {name for text in written for name in names_in(text)}
        expansion = expand(names, governors, lambda name: unit.macros.get(name, ()))
        self._body.written = checksum(sorted("".join(text.split()) for text in written))
        self._body.expands = [*(turn or ()), *(macro.node for macro in (*expansion.certain, *expansion.doubtful))]

    def _array(self, meaning: Meaning) -> ArrayFound | None:
        bounds = _bounds(meaning)
        if not bounds or not meaning.name or meaning.has("pointer"):
            return None
        extents = []
        for dimension in split_at_commas(bounds[1:-1]):
            low, colon, high = "".join(dimension).rpartition(":")
            extents.append(f"({high}) - ({low}) + 1" if colon and high.strip() else high.strip())
        is_deferred = "" in extents
        lookup = partial(self._bodies.lookup, meaning.unit, meaning.scope)
        size = Size(None, True, ()) if is_deferred else sizes.size(extents, lookup)
        return ArrayFound(meaning.name, bounds, meaning.unit.origins[meaning.declarations[0].statement], size)


def _is_per_call(meaning: Meaning) -> bool:
    is_saved = any("=" in one.entity for one in meaning.declarations)
    return meaning.name not in meaning.scope.arguments and not is_saved and not any(map(meaning.has, _NOT_PER_CALL))


def _bounds(meaning: Meaning) -> str | None:
    """With their brackets. None for a scalar."""
    for one in meaning.declarations:
        start = re.match(r"[\w${}]+ *(?=\()", one.entity) or re.search(r"\bdimension *(?=\()", one.attributes)
        if start:
            inside = "".join(split_at_commas(start.string[start.end() :])[0])
            return inside[: inside.rfind(")") + 1]
    return None
