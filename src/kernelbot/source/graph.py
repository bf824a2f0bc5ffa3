"""Turns what each language finds into one graph. Only what a kernel leads to is ever worked out."""

import ast
import math
import operator
import re
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

from kernelbot.model.source import Definition, EditKind, PrivateArray, SourceGraph, name_checksum
from kernelbot.source.files import Files, is_source

_LONGEST_VALUE = 60
_MOST_CHOICES = 256


class SourceLine(NamedTuple):
    file: str
    line: int


class Size(NamedTuple):
    elements: int | None
    at_run_time: bool
    named: Sequence["Node"]


class ArrayFound(NamedTuple):
    name: str
    bounds: str
    origin: SourceLine
    size: Size


@dataclass
class Body:
    """The fields are those of `Definition`."""

    checksum: int = 0
    uses: list["Node"] = field(default_factory=list)
    may_use: list["Node"] = field(default_factory=list)
    arrays: list[ArrayFound] = field(default_factory=list)
    opaque: bool = False
    written: int | None = None
    expands: list["Node"] = field(default_factory=list)

    def link(self, choices: Sequence["Node"]) -> None:
        """To the one definition that a name means, or to each that it may mean."""
        if len(choices) > _MOST_CHOICES:
            self.opaque = True
        elif len(choices) > 1:
            self.may_use += choices
        else:
            self.uses += choices


@dataclass(eq=False)
class Node:
    name: str
    kind: EditKind
    origin: SourceLine | None
    body: Callable[[], Body]
    value: str | None = None
    lookup: Callable[[str], Sequence["Node"]] | None = None  # What the names in `value` mean, if not the user's.


def checksum(texts: Iterable[str]) -> int:
    return zlib.crc32("\n".join("".join(text.split()) for text in texts).encode())


def source_graph(roots: Mapping[tuple[str, str], Node], files: Files, defined: Callable[[], set[str]]) -> SourceGraph:
    """`roots` are by binary and symbol. `defined` is asked last, when all files have been read."""
    nodes: list[Node] = []
    positions: dict[Node, int] = {}

    def position(node: Node) -> int:
        if node not in positions:
            positions[node] = len(nodes)
            nodes.append(node)
        return positions[node]

    def numbered(some: Iterable[Node]) -> tuple[int, ...]:
        return tuple(map(position, dict.fromkeys(some)))

    def array(found: ArrayFound, file: str) -> PrivateArray:
        elements, at_run_time, named = found.size
        return PrivateArray(found.name, found.bounds, file, found.origin.line, elements, at_run_time, numbered(named))

    kernels: dict[str, dict[str, int]] = {}
    for (binary, symbol), root in roots.items():
        kernels.setdefault(binary, {})[symbol] = position(root)
    definitions = []
    for node in nodes:  # It grows on the way.
        body = node.body()
        definitions.append(
            Definition(
                node.name,
                node.kind,
                files.shown(node.origin.file) if node.origin else None,
                node.origin.line if node.origin else 0,
                body.checksum,
                value=node.value if node.value and len(node.value) <= _LONGEST_VALUE else None,
                uses=numbered(body.uses),
                may_use=numbered(body.may_use),
                arrays=tuple(array(found, file) for found in body.arrays if (file := files.shown(found.origin.file))),
                opaque=body.opaque,
                written=body.written,
                expands=numbered(body.expands),
            )
        )
    names = frozenset(map(name_checksum, defined()))
    tracked = {file: number for file, number in files.checksums.items() if file in files.tracked and is_source(file)}
    return SourceGraph(definitions, kernels, tracked, names)


Lookup = Callable[[str], Sequence[Node]]

_NAME = re.compile(r"(?<![\w.%])[A-Za-z_]\w*")
_SUFFIX = re.compile(r"\b(\d+)(?:_\w+|[uUlL]+)\b")  # A Fortran kind, or C's `ul`.
_QUALIFIER = re.compile(r"\w+ *:: *")
_DEEPEST = 6
_LONGEST = 200
_LARGEST = 1 << 48
_OPERATORS: dict[type[ast.operator], Callable[[int, int], float]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,  # Both languages round towards zero, as `int` does.
    ast.Pow: math.pow,
    ast.LShift: math.ldexp,
}


def size(extents: Sequence[str], lookup: Lookup) -> Size:
    """Of an array with one expression for each dimension. A variable in them is a node of that kind."""
    named = [node for extent in extents for name in _NAME.findall(extent) for node in lookup(name)]
    if any(node.kind == "variable" for node in named):
        return Size(None, True, ())
    lengths = [_number(extent, lookup, _DEEPEST) for extent in extents]
    known = [length for length in lengths if length is not None]
    elements = math.prod(known) if known == lengths else None
    return Size(elements if elements and 0 < elements < _LARGEST else None, False, named)


def _number(expression: str, lookup: Lookup, depth: int) -> int | None:
    @cache
    def constant(name: str) -> int:
        nodes = lookup(name) if depth else ()
        if len(nodes) == 1 and nodes[0].value:
            number = _number(nodes[0].value, nodes[0].lookup or lookup, depth - 1)
            if number is not None:
                return number
        raise ValueError(name)

    if len(expression) > _LONGEST:
        return None
    try:
        python = _QUALIFIER.sub("", _SUFFIX.sub(r"\1", expression)).strip()
        return (
            _evaluate(ast.parse(python, mode="eval").body, constant)
            if re.fullmatch(r"[\w ()*/+<,-]+", python)
            else None
        )
    except (SyntaxError, ValueError, ArithmeticError):
        return None


def _evaluate(tree: ast.expr, constant: Callable[[str], int]) -> int:
    match tree:
        case ast.Constant(int(number)):
            return number
        case ast.Name(name):
            return constant(name)
        case ast.UnaryOp(ast.USub(), operand):
            return -_evaluate(operand, constant)
        case ast.BinOp(left, sign, right) if type(sign) in _OPERATORS:
            return int(_OPERATORS[type(sign)](_evaluate(left, constant), _evaluate(right, constant)))
        case ast.Call(ast.Name("max" | "min" as name), arguments):
            return (max if name == "max" else min)(_evaluate(argument, constant) for argument in arguments)
    raise ValueError("not arithmetic")
