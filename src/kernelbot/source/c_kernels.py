"""Finds the source of each C, C++ or HIP kernel: its function, or the lambda, function or functor that this runs."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, partial
from typing import NamedTuple, TypeVar

from kernelbot.model import names
from kernelbot.model.bodies import Closure, Lambda, last_parentheses
from kernelbot.model.record import CompilerRecord
from kernelbot.model.snapshot import Enumerators
from kernelbot.source import c_lambdas
from kernelbot.source.c_definitions import Definitions
from kernelbot.source.c_index import WORD, Index, is_class, is_function
from kernelbot.source.c_lambdas import Expression
from kernelbot.source.c_outline import OPERATOR, Entity
from kernelbot.source.files import Files
from kernelbot.source.graph import Content, Node, SourceLine
from kernelbot.source.preprocessor import Preprocessor
from kernelbot.source.text import Extent, checksums, split_at_commas

T = TypeVar("T")

_KERNEL_MARK = re.compile(r"\b_*global_*\b|[A-Z]_(GLOBAL|KERNEL)\b")  # The macro may be another project's.
_ARGUMENT_NAME = re.compile(r"(?<![\w'$])[A-Za-z_]\w*\b(?!::|')")
_CALL_OPERATOR = re.compile(r"operator\s*\(\s*\)")


class _Written(NamedTuple):
    """A lambda, in the function that holds it."""

    holder: Entity
    expression: Expression


class Body(NamedTuple):
    """What a launcher runs, and its author calls the kernel."""

    origin: SourceLine
    extent: Extent | None
    node: Node


class CKernels:
    def __init__(self, files: Files, record: CompilerRecord, kernels: Iterable[tuple[str, str]]) -> None:
        """`kernels` are the binaries and symbols of the whole build, since lambdas are told by their numbers."""
        self._index = Index(files)
        self._definitions = Definitions(self._index)
        self._preprocessor = Preprocessor(self._index, record)
        self._siblings: dict[tuple[str, Lambda], set[Closure]] = defaultdict(set)
        for binary, symbol in kernels:
            for one in names.lambdas_of(symbol):
                self._siblings[binary, _outer(one)].add(one.path[-1])
        self._root = cache(self._make_root)
        self._functions = cache(self._find_functions)
        self._expressions = cache(self._read_expressions)
        self._written = cache(self._find_written)
        self._lambda = cache(self._make_lambda)
        self._one_of = cache(self._make_one_of)
        self._function_body = cache(self._make_function_body)
        self._enumerators = cache(self._find_enumerators)

    def definition(self, binary: str, symbol: str) -> SourceLine | None:
        """Of a `__global__` function, where one alone fits its symbol."""
        whole, arguments, taken = names.split(names.readable(symbol))
        *scope, name = whole.split("::")
        found = _narrowed(
            self._index.built(name, self._is_kernel, binary),
            lambda one: one.scope[-1:] == tuple(scope[-1:]),
            lambda one: ("template" in one.text[: one.name_at]) == bool(arguments),
            lambda one: _count(one.parameters) == _count(taken),
        )
        return SourceLine(found[0].file, found[0].line) if len(found) == 1 else None

    def body(self, binary: str, symbol: str, declared: SourceLine | None, *, is_foreign: bool) -> Body | None:
        """Debug information gives where a lambda is `declared`. `is_foreign` if the launcher is not the project's."""
        if lambdas := names.lambdas_of(symbol):
            choices = self._written(binary, lambdas[0])
            choices = self._declared_at(declared, choices) if declared else choices
            holders = {one.holder for one in choices} or self._functions(binary, lambdas[0].holder)
            if len(choices) == 1:
                return self._lambda(choices[0])
            if len(holders) == 1:
                return self._one_of(*holders, choices)
        if passed := names.body_of(symbol):
            functions = self._functions(binary, passed)
        else:
            functions = self._call_operators(binary, symbol) if is_foreign else ()
        return self._function_body(functions[0]) if len(functions) == 1 else None

    def root(
        self, binary: str, symbol: str, origin: SourceLine | None, body: Body | None, *, is_region: bool
    ) -> Node | None:
        """`origin` is that of a region, or of the `__global__` function."""
        name = names.split(names.readable(symbol))[0]
        around = self._around(origin) if origin else []
        function = next((one for one in around if one.name == name.rpartition("::")[2]), next(iter(around), None))
        line = origin.line if origin and function and is_region and not function.macro else None
        # A launcher's own lambdas are among them, and any others that it was handed.
        handed = [
            tuple(self._lambda(one).node for one in self._written(binary, each))
            for each in names.lambdas_of(symbol)[bool(body) :]
        ]
        passed = [self._functions(binary, each) for each in names.functions_of(symbol)]
        handed += (tuple(map(self._definitions.node, choices)) for choices in passed if not body)
        if not (function or body or any(handed)):
            return None
        given = tuple(sorted(set(_ARGUMENT_NAME.findall(names.name_of(symbol).arguments))))
        return self._root(binary, function, line, body and body.node, tuple(handed), given)

    def enumerators(self, binary: str, symbol: str) -> Enumerators:
        return names.enumerators_of(symbol, partial(self._enumerators, binary))

    def defined(self) -> set[str]:
        return self._index.defined()

    def _is_kernel(self, function: Entity) -> bool:
        heading = function.text[: function.name_at]
        macros = (macro for word in WORD.findall(heading) for macro in self._index.macros_for(function.file, word))
        return is_function(function) and any(map(_KERNEL_MARK.search, (heading, *(one.text for one in macros))))

    def _around(self, place: SourceLine) -> list[Entity]:
        functions = filter(is_function, self._index.outline(place.file))
        return [one for one in functions if one.line_at(0) <= place.line <= one.line_at(len(one.text))]

    def _make_root(
        self,
        binary: str,
        function: Entity | None,
        line: int | None,
        body: Node | None,
        handed: tuple[tuple[Node, ...], ...],
        given: tuple[str, ...],
    ) -> Node:
        """`handed` has the choices for each lambda and function among its arguments, and `given` names the others."""

        def content() -> Content:
            made = Content()
            if body:
                made = body.content()
                made.uses += [self._definitions.node(function)] if function else []
            elif function:
                made = self._definitions.region(function, line) if line else self._definitions.whole(function)
            for choices in handed:
                made.link(choices)
            for name in given:
                classes = self._index.built(name, is_class, binary)
                found = classes or self._index.built(name, is_function, binary)
                made.link(list(map(self._definitions.node, found)), certain=bool(classes))
            return made

        if body:
            return Node(body.name, "function", body.origin, content)
        if function is None:
            return Node("", "function", None, content)
        return Node(function.qualified, "function", SourceLine(function.file, line or function.line_at(0)), content)

    def _find_functions(self, binary: str, demangled: str) -> tuple[Entity, ...]:
        """The definitions that a function's demangled name may mean."""
        whole, _, _ = names.split(demangled)
        *scope, name = re.sub(r"\boperator\b.*", OPERATOR, whole).replace("~", "").split("::")
        taken = c_lambdas.signature(last_parentheses(demangled))
        found = [
            one
            for one in self._index.built(name, is_function, binary)
            if set(scope).issuperset(one.scope) and self._preprocessor.is_compiled(one.file, one.line) is not False
        ]
        narrowed = _narrowed(
            found,
            lambda one: one.scope[-1:] == tuple(scope[-1:]),
            lambda one: c_lambdas.agree(c_lambdas.signature(one.parameters), taken) is not False,
            lambda one: bool(c_lambdas.agree(c_lambdas.signature(one.parameters), taken)),
        )
        return tuple(narrowed)

    def _call_operators(self, binary: str, symbol: str) -> tuple[Entity, ...]:
        """Of the project's first class among the arguments that has any, as a functor for Kokkos does."""
        for name in _ARGUMENT_NAME.findall(names.name_of(symbol).arguments):
            members = (member for one in self._index.built(name, is_class, binary) for member in one.members)
            if found := [one for one in members if is_function(one) and _CALL_OPERATOR.match(one.text, one.name_at)]:
                return tuple(found)
        return ()

    def _make_function_body(self, function: Entity) -> Body:
        text = self._definitions.tokens(function)
        extent = text.function(function.line - function.line_at(0) + 1)
        extent = extent and extent._replace(last_line=function.line_at(len(function.text)))
        return Body(SourceLine(function.file, function.line), extent, self._definitions.node(function))

    def _read_expressions(self, function: Entity) -> tuple[Expression, ...]:
        text = self._definitions.tokens(function)
        return c_lambdas.expressions(self._preprocessor.tokens(function.file, text, function.line_at(0) - 1), text)

    def _find_written(self, binary: str, one: Lambda) -> tuple[_Written, ...]:
        siblings = self._siblings[binary, _outer(one)]
        return tuple(
            _Written(holder, expression)
            for holder in self._functions(binary, one.holder)
            for expression in c_lambdas.meant(self._expressions(holder), one.path, siblings)
        )

    def _declared_at(self, place: SourceLine, counted: tuple[_Written, ...]) -> tuple[_Written, ...]:
        """The compiler's word overrules the count, which still tells apart the lambdas of one line."""
        around = [
            _Written(holder, expression)
            for holder in self._around(place)
            for expression in c_lambdas.all_of(self._expressions(holder))
            if place.line in self._lines(_Written(holder, expression))
        ]
        starting = _narrowed(around, lambda one: self._lines(one).start == place.line, counted.__contains__)
        return tuple(starting[:1]) or counted

    def _lines(self, one: _Written) -> range:
        lines, above = self._definitions.tokens(one.holder).lines, one.holder.line_at(0) - 1
        return range(above + lines[one.expression.first], above + lines[one.expression.last] + 1)

    def _make_lambda(self, one: _Written) -> Body:
        holder, (first, last, *_), lines = one.holder, one.expression, self._lines(one)

        def content() -> Content:
            made = self._definitions.excerpt(holder, first, last)
            made.uses += (self._lambda(other).node for other in self._called_by(one))
            return made

        origin = SourceLine(holder.file, lines.start)
        extent = Extent(lines[-1], "", checksums(self._definitions.tokens(holder).excerpt(first, last)))
        name = f"{holder.qualified}::{one.expression.name or 'lambda'}"
        return Body(origin, extent, Node(name, "function", origin, content))

    def _called_by(self, one: _Written) -> Iterator[_Written]:
        """The lambdas that its function gave a name to above it, and that it mentions."""
        first, last, *_ = one.expression
        words = set(self._definitions.tokens(one.holder).tokens[first : last + 1])
        above = (other for other in c_lambdas.all_of(self._expressions(one.holder)) if other.last < first)
        latest = {other.name: other for other in above if other.name in words}
        return (_Written(one.holder, other) for other in latest.values())

    def _make_one_of(self, holder: Entity, choices: tuple[_Written, ...]) -> Body:
        """Where it is in doubt which lambda is meant, the function that holds it stands for it."""

        def content() -> Content:
            possible = choices or [_Written(holder, one) for one in self._expressions(holder)]
            return Content(may_use=[self._lambda(one).node for one in possible])

        origin = SourceLine(holder.file, holder.line)
        return Body(origin, None, Node(f"{holder.qualified}::lambda", "function", origin, content))

    def _find_enumerators(self, binary: str, qualified: str) -> dict[int, str]:
        """Types that share a name and a scope must agree."""
        *scope, name = qualified.split("::")
        enums = (one for one in self._index.built(name, is_class, binary) if one.scope[-1:] == tuple(scope[-1:]))
        first, *others = [self._definitions.enumerators(one) for one in enums if one.enumerators] or [{}]
        return {value: name for value, name in first.items() if all(other.get(value) == name for other in others)}


def _narrowed(found: Sequence[T], *tests: Callable[[T], bool]) -> Sequence[T]:
    """A test that none passes says nothing."""
    for test in tests:
        if len(found) > 1:
            found = list(filter(test, found)) or found
    return found


def _outer(one: Lambda) -> Lambda:
    return one._replace(path=one.path[:-1])


def _count(parameters: str) -> int:
    inside = parameters[1:-1].strip()
    return len(split_at_commas(inside, "([{<", ")]}>")) if inside not in ("", "void") else 0
