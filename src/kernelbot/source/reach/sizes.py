"""How many elements an array has, where its bounds are plain arithmetic over constants."""

import ast
import math
import operator
import re
from collections.abc import Callable, Sequence
from functools import cache

from kernelbot.source.reach.graph import Node, Size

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
