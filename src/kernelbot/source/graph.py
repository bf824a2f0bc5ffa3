"""Turns what each language's scanner finds into one graph, and works out the sizes of arrays from its constants.

Only what a kernel leads to is ever read closely.
"""

import ast
import math
import operator
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

from msgspec.structs import replace

from kernelbot.model.constructs import Construct
from kernelbot.model.source import Definition, EditKind, PrivateArray, SourceGraph, name_checksum
from kernelbot.source.files import Files, is_source, storable

_LONGEST_VALUE = 60
_MOST_CHOICES = 32  # A name with more meanings says nothing.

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

Lookup = Callable[[str], Sequence["Node"]]
"""What a name in an expression means."""


class SourceLine(NamedTuple):
    file: str
    line: int


class ArraySize(NamedTuple):
    elements: int | None
    at_run_time: bool
    named: Sequence["Node"]


class ArrayFound(NamedTuple):
    name: str
    bounds: str
    origin: SourceLine
    size: ArraySize
    element_size: int | None


@dataclass
class Content:
    """The fields are those of `Definition`."""

    checksum: int = 0
    uses: list["Node"] = field(default_factory=list)
    may_use: list["Node"] = field(default_factory=list)
    arrays: list[ArrayFound] = field(default_factory=list)
    unconditional: int | None = None
    written: int | None = None
    expands: list["Node"] = field(default_factory=list)
    constructs: list[Construct] = field(default_factory=list)

    def link(self, choices: Sequence["Node"], *, certain: bool = True) -> None:
        """To the one definition that a name means, or to each that it may mean."""
        if certain and len(choices) == 1:
            self.uses += choices
        elif len(choices) <= _MOST_CHOICES:
            self.may_use += choices


@dataclass(eq=False)
class Node:
    name: str
    kind: EditKind
    origin: SourceLine | None
    content: Callable[[], Content]
    value: str | None = None
    lookup: Lookup | None = None  # What the names in `value` mean, if not the user's.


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
        place = file, found.origin.line
        return PrivateArray(
            found.name, found.bounds, *place, elements, at_run_time, numbered(named), found.element_size
        )

    kernels: dict[str, dict[str, int]] = {}
    for (binary, symbol), root in roots.items():
        kernels.setdefault(binary, {})[symbol] = position(root)
    definitions = []
    for node in nodes:  # It grows on the way.
        content = node.content()
        definitions.append(
            Definition(
                node.name,
                node.kind,
                files.shown(node.origin.file) if node.origin else None,
                node.origin.line if node.origin else 0,
                content.checksum,
                value=node.value if node.value and len(node.value) <= _LONGEST_VALUE else None,
                uses=numbered(content.uses),
                may_use=numbered(content.may_use),
                arrays=tuple(
                    array(found, file) for found in content.arrays if (file := files.shown(found.origin.file))
                ),
                unconditional=None if content.unconditional == content.checksum else content.unconditional,
                written=content.written,
                expands=numbered(content.expands),
                constructs=tuple(
                    replace(found, file=file) for found in content.constructs if (file := files.shown(found.file))
                ),
            )
        )
    names = frozenset(map(name_checksum, defined()))
    tracked = {
        storable(file): number for file, number in files.checksums.items() if file in files.tracked and is_source(file)
    }
    return SourceGraph(definitions, kernels, tracked, names)


def array_size(extents: Sequence[str], lookup: Lookup) -> ArraySize:
    """Of an array with one expression for each dimension. A variable in them is a node of that kind."""
    named = [node for extent in extents for name in _NAME.findall(extent) for node in lookup(name)]
    if any(node.kind == "variable" for node in named):
        return ArraySize(None, True, ())
    lengths = [constant_value(extent, lookup) for extent in extents]
    known = [length for length in lengths if length is not None]
    elements = math.prod(known) if known == lengths else None
    return ArraySize(elements if elements and 0 < elements < _LARGEST else None, False, named)


def constant_value(expression: str, lookup: Lookup, depth: int = _DEEPEST) -> int | None:
    """Of plain arithmetic over constants."""

    @cache
    def constant(name: str) -> int:
        nodes = lookup(name) if depth else ()
        if len(nodes) == 1 and nodes[0].value:
            number = constant_value(nodes[0].value, nodes[0].lookup or lookup, depth - 1)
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
