"""What a Fortran region, procedure, type or parameter consists of, and what it uses."""

import re
from collections.abc import Iterable, Sequence
from functools import cache, partial

from kernelbot.source import fortran
from kernelbot.source.reach import sizes
from kernelbot.source.reach.fortran_names import FortranNames, Meaning, names_in_code
from kernelbot.source.reach.fortran_passages import Passage
from kernelbot.source.reach.fortran_scopes import Scope
from kernelbot.source.reach.fortran_units import FortranUnits, Unit
from kernelbot.source.reach.graph import ArrayFound, Body, Node, Size
from kernelbot.source.text import split_at_commas

_PRIVATE = re.compile(r"(?:private|reduction|local(?:_init)?) *[(=][ '\"\[]*([^)\]]*)")
_NOT_PER_CALL = ("save", "pointer", "allocatable", "parameter", "associate")


class FortranBodies:
    def __init__(self, units: FortranUnits) -> None:
        self._names = FortranNames(units)
        self._passage = partial(Passage, units, self._names)
        self._node = cache(self._make_node)

    def region(self, unit: Unit, statements: range, turn: Sequence[Node] | None) -> Body:
        """`turn` holds this copy's item of each list around it, where those are known."""
        # Whether a loop's closing directive is spelt out makes no difference to the kernel.
        code = [index for index in statements if not fortran.END_TARGET.match(unit.statements[index].text)]
        scope = unit.outline.scope_at[statements.start]
        passage = self._passage(unit, scope, code)
        clauses = " ".join(_PRIVATE.findall(" ".join([*passage.texts, *passage.macro_texts])))
        private = [one for name in names_in_code(clauses) for one in self._names.meanings(unit, scope, name)]
        inside = [meaning for meaning in passage.locals if meaning.scope.start in statements]
        body = passage.body(self._node, turn)
        body.arrays = self._arrays([*private, *filter(_is_per_call, inside)])
        body.opaque |= scope.owner.kind == "file"  # An included file, whose procedure was not found.
        return body

    def _lookup(self, unit: Unit, scope: Scope, name: str) -> list[Node]:
        macros = [macro.node for macro in unit.macros_named(name) or unit.macros_named(name.upper())]
        return [self._node(meaning) for meaning in self._names.meanings(unit, scope, name.lower())] or macros

    def _make_node(self, meaning: Meaning) -> Node:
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
        return Node(scope.qualified(name), "parameter", origin, body, value, partial(self._lookup, unit, scope))

    def _body(self, meaning: Meaning) -> Body:
        unit, scope, name = meaning
        if name:
            return self._passage(unit, scope, [], meaning).body(self._node)
        if scope.kind == "type":
            components = {one.statement for declarations in scope.declared.values() for one in declarations}
            return self._passage(unit, scope, sorted({*scope.code, *components})).body(self._node)
        passage = self._passage(unit, scope, scope.code)
        body = passage.body(self._node)
        body.arrays = self._arrays(one for one in passage.locals if one.scope.owner is scope and _is_per_call(one))
        body.opaque |= scope.is_interface_body  # Its body is in another language, or in another project.
        return body

    def _arrays(self, variables: Iterable[Meaning]) -> list[ArrayFound]:
        arrays = []
        for variable in dict.fromkeys(variables):
            if variable.name and (bounds := variable.bounds) and not variable.has("pointer"):
                origin = variable.unit.origins[variable.declarations[0].statement]
                arrays.append(ArrayFound(variable.name, bounds, origin, self._size(variable, bounds)))
        return arrays

    def _size(self, variable: Meaning, bounds: str) -> Size:
        extents = []
        for dimension in split_at_commas(bounds[1:-1]):
            low, colon, high = "".join(dimension).rpartition(":")
            if not high.strip():  # Deferred or assumed.
                return Size(None, True, ())
            extents.append(f"({high}) - ({low}) + 1" if colon else high)
        return sizes.size(extents, partial(self._lookup, variable.unit, variable.scope))


def _is_per_call(meaning: Meaning) -> bool:
    is_saved = any("=" in one.entity for one in meaning.declarations)
    return meaning.name not in meaning.scope.arguments and not is_saved and not any(map(meaning.has, _NOT_PER_CALL))
