"""Finds each Fortran kernel's region in the text that the compiler read, and all that the region uses."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, partial

from kernelbot.model import names
from kernelbot.model.constructs import Construct
from kernelbot.source import constructs, fortran
from kernelbot.source.files import Files, nearest
from kernelbot.source.fortran_kinds import FortranKinds
from kernelbot.source.fortran_names import (
    OPERATOR,
    Declared,
    FortranNames,
    FortranUnits,
    Meaning,
    Scope,
    Unit,
    members_in_code,
    names_in_code,
)
from kernelbot.source.graph import ArrayFound, ArraySize, Content, Node, SourceLine, array_size, constant_value
from kernelbot.source.macros import Expansion, Macro, expand, loop_values, names_in
from kernelbot.source.text import checksum, split_at_commas, unconditional

_CONCURRENT = re.compile(r"(\w+ *: *)?do *concurrent\b")

_PRIVATE = re.compile(r"(?:private|reduction|local(?:_init)?) *[(=][ '\"\[]*([^)\]]*)")
_NOT_PER_CALL = ("save", "pointer", "allocatable", "parameter", "associate")

_CALLED = re.compile(r"\bcall +(\w+)|(?<![\w%])([a-z]\w*) *\(")
_ACCESS = re.compile(r", *(public|private|protected)\b")


class FortranKernels:
    def __init__(self, files: Files) -> None:
        self._units = FortranUnits(files)
        self._definitions = _Definitions(self._units)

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
        turns = loop_values(lists, len(starts), unit.macros_named)
        for copy in wanted:
            start, turn = starts[copy], turns[copy] if turns else None
            content = partial(self._definitions.region, unit, range(start, unit.text.end(start) + 1), turn)
            values = ", ".join(item.value or "" for item in turn or ())
            yield Node(_procedure(unit, start), "function", origin, content, values or None)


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


class _Definitions:
    """What a region, procedure, type or parameter consists of, and what it uses."""

    def __init__(self, units: FortranUnits) -> None:
        self._names = FortranNames(units)
        self._kinds = FortranKinds(units.files, self._names, self._constant)
        self._passage = partial(_Passage, units, self._names)
        self._node = cache(self._make_node)

    def region(self, unit: Unit, statements: range, turn: Sequence[Node] | None) -> Content:
        """`turn` holds this copy's item of each list around it, where those are known."""
        # Whether a loop's closing directive is spelt out makes no difference to the kernel.
        code = [index for index in statements if not fortran.END_TARGET.match(unit.statements[index].text)]
        scope = unit.outline.scope_at[statements.start]
        passage = self._passage(unit, scope, code)
        clauses = " ".join(_PRIVATE.findall(" ".join([*passage.texts, *passage.macro_texts])))
        private = [one for name in names_in_code(clauses) for one in self._names.meanings(unit, scope, name)]
        inside = [meaning for meaning in passage.locals if meaning.scope.start in statements]
        content = passage.content(self._node, turn)
        content.arrays = self._arrays([*private, *filter(_is_per_call, inside)])
        return content

    def _lookup(self, unit: Unit, scope: Scope, name: str) -> list[Node]:
        macros = [macro.node for macro in unit.macros_named(name) or unit.macros_named(name.upper())]
        return [self._node(meaning) for meaning in self._names.meanings(unit, scope, name.lower())] or macros

    def _make_node(self, meaning: Meaning) -> Node:
        unit, scope, name = meaning
        content = partial(self._content, meaning)
        if name is None:
            whole = scope.parent.qualified(scope.name) if scope.parent else scope.name
            return Node(whole, "type" if scope.kind == "type" else "function", unit.origins[scope.start], content)
        origin = unit.origins[meaning.declarations[0].statement]
        if not meaning.has("parameter"):
            return Node(scope.qualified(name), "variable", origin, content)
        values = [one.entity.partition("=")[2].strip() for one in meaning.declarations if "=" in one.entity]
        value = values[0] if len(values) == 1 else None
        return Node(scope.qualified(name), "parameter", origin, content, value, partial(self._lookup, unit, scope))

    def _content(self, meaning: Meaning) -> Content:
        unit, scope, name = meaning
        if name:
            return self._passage(unit, scope, [], meaning).content(self._node)
        if scope.kind == "type":
            components = {one.statement for declarations in scope.declared.values() for one in declarations}
            return self._passage(unit, scope, sorted({*scope.code, *components})).content(self._node)
        passage = self._passage(unit, scope, scope.code)
        content = passage.content(self._node)
        content.arrays = self._arrays(one for one in passage.locals if one.scope.owner is scope and _is_per_call(one))
        return content

    def _arrays(self, variables: Iterable[Meaning]) -> list[ArrayFound]:
        arrays = []
        for variable in dict.fromkeys(variables):
            if variable.name and (bounds := variable.bounds) and not variable.has("pointer"):
                origin = variable.unit.origins[variable.declarations[0].statement]
                size = self._size(variable, bounds)
                arrays.append(ArrayFound(variable.name, bounds, origin, size, self._kinds.element_size(variable)))
        return arrays

    def _constant(self, unit: Unit, scope: Scope, expression: str) -> int | None:
        return constant_value(expression, partial(self._lookup, unit, scope))

    def _size(self, variable: Meaning, bounds: str) -> ArraySize:
        extents = []
        for dimension in split_at_commas(bounds[1:-1]):
            low, colon, high = "".join(dimension).rpartition(":")
            if not high.strip():  # Deferred or assumed.
                return ArraySize(None, True, ())
            extents.append(f"({high}) - ({low}) + 1" if colon else high)
        return array_size(extents, partial(self._lookup, variable.unit, variable.scope))


def _is_per_call(meaning: Meaning) -> bool:
    is_saved = any("=" in one.entity for one in meaning.declarations)
    return meaning.name not in meaning.scope.arguments and not is_saved and not any(map(meaning.has, _NOT_PER_CALL))


class _Passage:
    """Some statements, with the declarations of their local variables and all else that they use."""

    def __init__(
        self,
        units: FortranUnits,
        names: FortranNames,
        unit: Unit,
        scope: Scope,
        code: list[int],
        declared: Meaning | None = None,
    ) -> None:
        """Either `code` holds statements, or the passage is the declaration of one name."""
        self._units, self._names, self._unit, self._scope, self._code = units, names, unit, scope, code
        self.texts = [unit.statements[index].text for index in code]
        self.locals: list[Meaning] = []
        self._choices: list[tuple[str, list[Meaning]]] = []  # What each name may mean, local variables aside.
        self._members: dict[str, None] = {}
        self._declarations: dict[Declared, str] = {}
        self._seen: set[tuple[Scope, str, bool]] = set()
        # A heading stands outside its procedure, but names what is declared inside.
        scopes = [scope if index == scope.start else unit.outline.scope_at[index] for index in code]
        self._waiting = list(zip(scopes, self.texts, strict=True))
        if declared:
            self._declare(declared)
        self._follow()
        self.macro_texts = [line for macro in self._macros().all for line in macro.text.lower().split("\n")]
        self._waiting += ((scope, text) for text in self.macro_texts)
        self._follow()

    def content(self, node: Callable[[Meaning], Node], turn: Sequence[Node] | None = None) -> Content:
        declarations, certain = _in_any_order(self._declarations.values()), list(unconditional(self.texts))
        content = Content(checksum([*self.texts, *declarations]), unconditional=checksum([*certain, *declarations]))
        doubtful = _names_in(self.texts) - _names_in(certain) if len(certain) < len(self.texts) else set()
        for name, meanings in self._choices:
            content.link(list(map(node, meanings)), certain=name not in doubtful)
        self._link_bindings(content, node)
        content.constructs += filter(None, map(self._array_statement, self._code))
        self._macros(turn).add_to(content)
        if self._unit.template:
            self._explain(content, turn)
        else:
            content.uses += turn or ()
        return content

    def _array_statement(self, index: int) -> Construct | None:
        def variable(name: str) -> constructs.Variable:
            meanings = self._names.meanings(self._unit, self._unit.outline.scope_at[index], name)
            arrays = [meaning for meaning in meanings if meaning.bounds]
            return "allocatable" if any(one.has("allocatable") for one in arrays) else "array" if arrays else "scalar"

        return constructs.array_statement(self._unit.statements[index].written, *self._unit.origins[index], variable)

    def _follow(self) -> None:
        while self._waiting:
            scope, text = self._waiting.pop()
            called = {subroutine or function for subroutine, function in _CALLED.findall(text)}
            self._members |= dict.fromkeys(members_in_code(text))
            for name in names_in_code(text):
                if (use := (scope, name, name in called)) not in self._seen:
                    self._seen.add(use)
                    self._look_up(*use)

    def _look_up(self, scope: Scope, name: str, is_called: bool) -> None:
        meanings = self._names.meanings(self._unit, scope, name)
        variables = [meaning for meaning in meanings if meaning.is_local_variable]
        self._choices.append((name, [meaning for meaning in meanings if meaning not in variables]))
        # An external function is declared like a scalar.
        if is_called and variables == meanings and not any(variable.bounds for variable in variables):
            self._choices.append((name, self._names.external(self._unit, name)))
        self.locals += variables
        for variable in variables:
            self._declare(variable)

    def _declare(self, meaning: Meaning) -> None:
        # The value that a module's variable starts with is data, and not code.
        is_data = meaning.scope.kind == "module" and not meaning.has("parameter")
        for one in meaning.declarations:
            entity = one.entity.partition("=")[0] if is_data else one.entity
            self._declarations[one] = f"{_ACCESS.sub('', one.attributes)} {entity}"
            self._waiting.append((meaning.scope, self._declarations[one]))

    def _link_bindings(self, content: Content, node: Callable[[Meaning], Node]) -> None:
        if not self._code or self._scope.kind == "type":
            return
        types = self._names.types([*self.locals, *(one for _, meanings in self._choices for one in meanings)])

        def bound(member: str) -> list[Meaning]:
            return list(dict.fromkeys(meaning for derived in types for meaning in self._names.bound(derived, member)))

        for member in self._members:
            content.link(list(map(node, bound(member))))
        if types:
            content.may_use += map(node, (*self._names.meanings(self._unit, self._scope, OPERATOR), *bound(OPERATOR)))

    def _macros(self, turn: Sequence[Node] | None = None) -> Expansion:
        """Those that are left in the text that was read."""
        statements = self._unit.statements
        governors = [macro for macro in self._governors(turn) if not (self._unit.template and macro.is_fypps)]
        names: set[str] = set()
        if self._unit.macros:
            names.update(*(names_in(statements[index].written) for index in self._code))
            for one, text in self._declarations.items():
                own = names_in(text)  # Macros' names keep their case, which the declaration's text has lost.
                names.update(name for name in names_in(statements[one.statement].written) if name.lower() in own)
        return expand(names, governors, self._unit.macros_named)

    def _explain(self, content: Content, turn: Sequence[Node] | None) -> None:
        """What in the template made this text, for when the text changes."""
        spans = [(file, line, line) for file, line in dict.fromkeys(self._origins(self._code))]
        if self._code:
            first, last = self._unit.origins[self._code[0]], self._unit.origins[self._code[-1]]
            spans += [(first.file, first.line, last.line)] if first.file == last.file else []
        written = {statement.written for span in spans for statement in self._units.written(*span)}
        names = {name for text in written for name in names_in(text)}
        expansion = expand(names, self._governors(turn), self._unit.macros_named)
        content.written = checksum(_in_any_order(written))
        content.expands = [*(turn or ()), *(macro.node for macro in expansion.all)]

    def _governors(self, turn: Sequence[Node] | None) -> list[Macro]:
        """Those inside the code are among its statements already, and a copy's items stand in for their lists."""
        around = [self._units.macros(file).governors(line) for file, line in self._origins(self._code[:1])]
        replaced = [macro for macro in around[0] if macro.node.kind == "list"] if turn is not None else []
        return list(dict.fromkeys(macro for governors in around for macro in governors if macro not in replaced))

    def _origins(self, code: list[int]) -> list[SourceLine]:
        return [self._unit.origins[index] for index in (*code, *(one.statement for one in self._declarations))]


def _in_any_order(texts: Iterable[str]) -> list[str]:
    return sorted("".join(text.split()) for text in texts)


def _names_in(texts: Iterable[str]) -> set[str]:
    return {name for text in texts for name in names_in_code(text)}
