"""Where in a kernel's call tree its scratch grew."""

from collections import Counter
from typing import NamedTuple

from kernelbot.model import names, symbols
from kernelbot.model.code import Facts
from kernelbot.model.result import Pair

_NOISE = 16  # Alignment moves a frame by this much.


class Growth(NamedTuple):
    callee: str | None  # For people, or empty if it has no name. None is the kernel itself.
    spills: bool  # Otherwise it is variables.
    size: int


def growths(pair: Pair) -> list[Growth]:
    """The largest first. Empty where the machine code was not read."""
    if pair.code is None:
        return []
    grown = _holders(pair.code.head) - _holders(pair.code.base)
    return [
        Growth(_sole_callee(pair) if callee == "" else callee, spills, size)
        for (callee, spills), size in grown.most_common()
        if size > _NOISE
    ]


def spilled_bytes(facts: Facts) -> int:
    return sum(function.spill_bytes for function in facts.functions)


def _holders(facts: Facts) -> Counter[tuple[str | None, bool]]:
    held: Counter[tuple[str | None, bool]] = Counter()
    for at, function in enumerate(facts.functions):
        if function.deepest:
            callee = None if at == 0 or symbols.is_outlined(function.name) else names.function(function.name)
            held[callee, True] += function.spill_bytes
            held[callee, False] += function.frame - function.spill_bytes
    return held


def _sole_callee(pair: Pair) -> str:
    """Flang's copies of a procedure have no symbol. With one such, and one edited procedure, they are the same."""
    assert pair.code
    edited = [edit.name for edit in pair.edited_through if edit.kind == "function"]
    unnamed = [function for function in pair.code.head.functions[1:] if not function.name]
    return edited[0] if len(edited) == len(unnamed) == 1 else ""
