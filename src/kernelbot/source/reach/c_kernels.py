"""Finds the source of each C, C++ or HIP kernel, with the lambdas and classes that its template was given."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from functools import cache, partial

from kernelbot.model import names
from kernelbot.source.built import Built
from kernelbot.source.c_family import bracket_partners
from kernelbot.source.files import Files
from kernelbot.source.graph import Body, Node, SourceLine
from kernelbot.source.reach.c_bodies import CBodies
from kernelbot.source.reach.c_locals import Excerpt
from kernelbot.source.reach.c_names import KEYWORDS, parameters
from kernelbot.source.reach.c_outline import Entity
from kernelbot.source.reach.c_units import CUnits
from kernelbot.source.text import split_at_commas

_LAMBDA = re.compile(r"::(?:'lambda\d*'|\$_\d+)")
_TYPE_NAME = re.compile(r"(?<![\w'$])[A-Za-z_]\w*\b(?!::|')")
_KERNEL_MARK = re.compile(r"\b_*global_*\b|[A-Z]_(GLOBAL|KERNEL)\b")  # The macro may be another project's.


class CKernels:
    def __init__(self, files: Files, built: Built) -> None:
        self._units = CUnits(files, built)
        self._bodies = CBodies(self._units)
        self._root = cache(self._make_root)
        self._anywhere = cache(self._units.anywhere)
        self._lambdas = cache(self._find_lambdas)

    def definition(self, binary: str, symbol: str) -> SourceLine | None:
        """Of a `__global__` function, where one alone fits its symbol."""
        whole, arguments, taken = names.split(names.readable(symbol))
        *scope, name = whole.split("::")
        found = self._anywhere(name, self._is_kernel, binary)
        count = len(split_at_commas(taken[1:-1], "(<", ")>")) if taken[1:-1] else 0
        for fits in (
            lambda one: one.scope[-1:] == tuple(scope[-1:]),
            lambda one: ("template" in one.tokens[: one.name_at]) == bool(arguments),
            lambda one: len(parameters(one)) == count,
        ):
            if len(found) > 1:
                found = list(filter(fits, found)) or found
        return SourceLine(found[0].file, found[0].line) if len(found) == 1 else None

    def root(self, binary: str, symbol: str, origin: SourceLine | None, is_region: bool) -> Node | None:
        """A kernel with no origin may still run a lambda of this project, as those of Kokkos and RAJA do."""
        readable = names.readable(symbol).replace("(anonymous namespace)::", "")
        hosts = tuple(dict.fromkeys(_name_before(readable, found.start()) for found in _LAMBDA.finditer(readable)))
        if origin is None:
            is_ours = any(self._anywhere(host, _is_function, binary) for host in hosts)
            return self._root(binary, None, hosts, ()) if is_ours else None
        function, arguments, _ = names.split(readable)
        excerpt = self._excerpt(origin, function.rpartition("::")[2], is_region)
        types = tuple(sorted(set(_TYPE_NAME.findall(arguments)) - KEYWORDS))
        return self._root(binary, excerpt, () if is_region else hosts, types) if excerpt else None

    def defined(self) -> set[str]:
        found = {entity.qualified for entities in self._units.entities.values() for entity in entities}
        return found | self._units.macros_named.keys()

    def _is_kernel(self, function: Entity) -> bool:
        words = function.tokens[: function.name_at]
        macros = (macro for word in words for macro in self._units.macros_for(function.file, word))
        texts = (*words, *(macro.text for macro in macros))
        return _is_function(function) and any(map(_KERNEL_MARK.search, texts))

    def _excerpt(self, origin: SourceLine, name: str, is_region: bool) -> Excerpt | None:
        around = [
            entity
            for entity in self._units.outline(origin.file)
            if entity.kind == "function" and entity.lines[0] <= origin.line <= entity.lines[-1]
        ]
        function = next((entity for entity in around if entity.name == name), around[0] if around else None)
        if function is None:
            return None
        if not is_region or function.macro:
            return Excerpt(function, range(len(function.tokens)))
        text = self._units.text(origin.file)
        start = bisect_left(text.lines, origin.line)
        length = text.end_of_statement(start) - start + 1
        first = bisect_left(function.lines, origin.line)
        return Excerpt(function, range(first, min(first + length, len(function.tokens))))

    def _make_root(self, binary: str, excerpt: Excerpt | None, hosts: tuple[str, ...], types: tuple[str, ...]) -> Node:
        def body() -> Body:
            made = self._bodies.excerpt(excerpt) if excerpt else Body()
            for host in hosts:
                functions = self._anywhere(host, _is_function, binary)
                lambdas = [node for function in functions for node in self._lambdas(function)]
                made.link(lambdas)
                made.opaque |= not lambdas and (bool(functions) or excerpt is not None)
            for name in types:
                made.link([self._bodies.node(one) for one in self._anywhere(name, _is_class, binary)])
            return made

        if excerpt is None:
            return Node("", "function", None, body)
        function, span = excerpt
        return Node(function.qualified, "function", SourceLine(function.file, function.lines[span.start]), body)

    def _find_lambdas(self, function: Entity) -> list[Node]:
        return [
            Node(
                f"{function.qualified}::lambda",
                "function",
                SourceLine(function.file, function.lines[span.start]),
                partial(self._bodies.excerpt, Excerpt(function, span)),
            )
            for span in _lambda_spans(function)
        ]


def _is_function(entity: Entity) -> bool:
    return entity.kind == "function"


def _is_class(entity: Entity) -> bool:
    return entity.kind == "class"


def _lambda_spans(function: Entity) -> Iterator[range]:
    """The outermost ones. Portability layers spell the captures as a macro, such as `KOKKOS_LAMBDA`."""
    tokens, partners = function.tokens, bracket_partners(function.tokens)
    at = function.name_at + 1
    while at < len(tokens):
        captures = tokens[at] == "[" and tokens[at - 1] in ("(", ",", "=", "return")
        if captures or tokens[at].endswith("LAMBDA"):
            body = at
            while body < len(tokens) and tokens[body] not in "{;)":
                body = partners.get(body, body) + 1
            if body in partners:
                yield range(at, partners[body] + 1)
                at = partners[body]
        at += 1


def _name_before(readable: str, end: int) -> str:
    """`step` for the end of `flow::step<int>(double*) const`."""
    text, depth = readable[:end].removesuffix(" const"), 0
    at = len(text)
    while at and (depth or text[at - 1] in ")>"):
        at -= 1
        depth += (text[at] in ")>") - (text[at] in "(<")
    return re.split(r"\W", text[max(at - 200, 0) : at])[-1]
