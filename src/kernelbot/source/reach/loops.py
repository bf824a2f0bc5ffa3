"""The values that fypp's loops take in each copy of a line."""

import ast
import math
import re
import warnings
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from itertools import product

from kernelbot.source.reach.graph import Body, Node, checksum
from kernelbot.source.reach.macros import FYPP, Macro

_RANGE = re.compile(r"range *(\(.*)\)")
_LONGEST_LIST = 10_000


def turns(
    loops: Sequence[Macro], copies: int, named: Callable[[str], Sequence[Macro]]
) -> list[tuple[Node, ...]] | None:
    """For each copy, a node for its item of each list. None unless the lists are literal and account for every copy."""
    lists = [_items(loop, named) for loop in loops]
    return list(product(*lists)) if math.prod(map(len, lists)) == copies else None


def _items(loop: Macro, named: Callable[[str], Sequence[Macro]]) -> list[Node]:
    settings = named(FYPP + loop.text)
    holder = settings[0] if len(settings) == 1 else loop
    variables = loop.parameters or ()
    nodes = []
    for item in _literal(holder.text):
        values = item if len(variables) > 1 and isinstance(item, tuple | list) else [item]
        text = ", ".join(f"{variable}={value}" for variable, value in zip(variables, values, strict=False))
        nodes.append(Node(loop.node.name, "list", holder.node.origin, partial(Body, checksum([text])), text))
    return nodes


@lru_cache(maxsize=256)
def _literal(text: str) -> Sequence[object]:
    """Empty where only fypp could tell. Nothing in a template is ever run."""
    counted = _RANGE.fullmatch(text)
    try:
        with warnings.catch_warnings(action="ignore"):
            items = ast.literal_eval(f"{counted[1]},)" if counted else text) if len(text) <= _LONGEST_LIST else None
        if counted and items:
            return range(*items)[:_LONGEST_LIST]
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        return ()
    return items if isinstance(items, list | tuple) else ()
