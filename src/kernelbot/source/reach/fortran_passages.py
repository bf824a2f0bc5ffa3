"""Some Fortran statements, with the declarations of their local variables and all else that they use."""

import re
from collections.abc import Callable, Iterable, Sequence

from kernelbot.source.reach.fortran_names import FortranNames, Meaning, members_in_code, names_in_code
from kernelbot.source.reach.fortran_scopes import OPERATOR, Declared, Scope
from kernelbot.source.reach.fortran_units import FortranUnits, Unit
from kernelbot.source.reach.graph import Body, Node, SourceLine, checksum
from kernelbot.source.reach.macros import Expansion, Macro, expand, names_in

_CALLED = re.compile(r"\bcall +(\w+)|(?<![\w%])([a-z]\w*) *\(")
_PASTED_NAME = re.compile(r"\w\$\{|\}\$\w")
_ACCESS = re.compile(r", *(public|private|protected)\b")


class Passage:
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
        self._is_opaque = unit.in_doubt
        self._choices: list[list[Meaning]] = []  # What each name may mean, apart from the local variables.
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

    def body(self, node: Callable[[Meaning], Node], turn: Sequence[Node] | None = None) -> Body:
        body = Body(checksum([*self.texts, *_in_any_order(self._declarations.values())]), opaque=self._is_opaque)
        for meanings in self._choices:
            body.link(list(map(node, meanings)))
        self._link_bindings(body, node)
        self._macros(turn).add_to(body)
        if self._unit.template:
            self._explain(body, turn)
        else:
            body.uses += turn or ()
            body.opaque |= any(map(_PASTED_NAME.search, self.texts))
        return body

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
        self._choices.append([meaning for meaning in meanings if meaning not in variables])
        # An external function is declared like a scalar.
        if is_called and variables == meanings and not any(variable.bounds for variable in variables):
            self._choices.append(self._names.external(self._unit, name))
        self._is_opaque |= any(one.has("procedure") and name not in one.scope.arguments for one in meanings)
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

    def _link_bindings(self, body: Body, node: Callable[[Meaning], Node]) -> None:
        if not self._code or self._scope.kind == "type":
            return
        types = self._names.types([*self.locals, *(meaning for meanings in self._choices for meaning in meanings)])

        def bound(member: str) -> list[Meaning]:
            return list(dict.fromkeys(meaning for derived in types for meaning in self._names.bound(derived, member)))

        for member in self._members:
            body.link(list(map(node, bound(member))))
            is_deferred = any(member in derived.scope.generics for derived in types) and not bound(member)
            body.opaque |= is_deferred
        if types:
            body.may_use += map(node, (*self._names.meanings(self._unit, self._scope, OPERATOR), *bound(OPERATOR)))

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

    def _explain(self, body: Body, turn: Sequence[Node] | None) -> None:
        """What in the template made this text, for when the text changes."""
        spans = [(file, line, line) for file, line in dict.fromkeys(self._origins(self._code))]
        if self._code:
            first, last = self._unit.origins[self._code[0]], self._unit.origins[self._code[-1]]
            spans += [(first.file, first.line, last.line)] if first.file == last.file else []
        written = {statement.written for span in spans for statement in self._units.written(*span)}
        names = {name for text in written for name in names_in(text)}
        expansion = expand(names, self._governors(turn), self._unit.macros_named)
        body.written = checksum(_in_any_order(written))
        body.expands = [*(turn or ()), *(macro.node for macro in expansion.all)]

    def _governors(self, turn: Sequence[Node] | None) -> list[Macro]:
        """Those inside the code are among its statements already, and a copy's items stand in for their lists."""
        around = [self._units.macros(file).governors(line) for file, line in self._origins(self._code[:1])]
        replaced = [macro for macro in around[0] if macro.node.kind == "list"] if turn is not None else []
        return list(dict.fromkeys(macro for governors in around for macro in governors if macro not in replaced))

    def _origins(self, code: list[int]) -> list[SourceLine]:
        return [self._unit.origins[index] for index in (*code, *(one.statement for one in self._declarations))]


def _in_any_order(texts: Iterable[str]) -> list[str]:
    return sorted("".join(text.split()) for text in texts)
