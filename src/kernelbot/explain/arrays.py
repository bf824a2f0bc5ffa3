"""The private arrays that a kernel's source declares, and which of them the compiled code still has."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from kernelbot.explain.sources import SourceTree
from kernelbot.model.explanation import Callee, DeclaredArray, LinePressure, Place
from kernelbot.model.snapshot import Kernel
from kernelbot.model.source import Definition

PADDING = 64
"""What alignment may add to a frame, or take from it."""


class Arrays(NamedTuple):
    kept: tuple[DeclaredArray, ...]
    removed: tuple[DeclaredArray, ...]


def private_arrays(
    owners: Sequence[Definition],
    kernel: Kernel,
    functions: Sequence[Callee],
    lines: Sequence[LinePressure],
    sources: SourceTree,
) -> Arrays:
    """An array is gone if there is no room for it, or if no line that uses it has any code."""
    declared = list(dict.fromkeys(_declared(owners, sources)))
    fitting = [array for array in declared if _fits(array, kernel, functions)]
    used = set(_used(declared, lines, sources)) if lines else set(declared)
    # A pointer or a macro can hide an array's name, but not its bytes.
    unexplained = sum(one.variable_bytes for one in functions) - sum(one.size or 0 for one in fitting if one in used)
    kept = [one for one in fitting if one in used or _explains(one, unexplained, kernel)]
    return Arrays(tuple(kept), tuple(array for array in declared if array not in kept))


def _declared(owners: Sequence[Definition], sources: SourceTree) -> Iterator[DeclaredArray]:
    for owner in owners:
        for array in owner.arrays:
            if (lines := sources.lines(array.file)) and array.line <= len(lines):
                yield DeclaredArray(
                    array.name + array.bounds,
                    owner.name,
                    array.file,
                    array.line,
                    " ".join(lines[array.line - 1].split()),
                    array.elements,
                    array.elements * array.element_size if array.elements and array.element_size else None,
                    array.sized_at_run_time,
                )


def _fits(array: DeclaredArray, kernel: Kernel, functions: Sequence[Callee]) -> bool:
    if kernel.scratch is None or kernel.dynamic_stack:
        return True
    scratch = max(kernel.scratch, *(function.frame for function in functions))
    return (array.size or array.elements or 0) <= scratch + 4 * (kernel.vgpr or 0) + PADDING


def _used(
    arrays: Sequence[DeclaredArray], lines: Sequence[LinePressure], sources: SourceTree
) -> Iterator[DeclaredArray]:
    """Of several with one name, a line means those that are declared last before it."""
    for line in lines if arrays else ():
        for name in sources.uses(Place(line.file, line.line)).intersection(array.stem for array in arrays):
            namesakes = [array for array in arrays if array.stem == name]
            above = [array for array in namesakes if array.file == line.file and array.line <= line.line]
            nearest = [array for array in above if array.owner == max(above, key=lambda one: one.line).owner]
            yield from nearest or namesakes


def _explains(array: DeclaredArray, unexplained: int, kernel: Kernel) -> bool:
    if array.sized_at_run_time:
        return bool(kernel.dynamic_stack)
    least = array.size or array.elements or 0
    return least <= unexplained + PADDING and 0 < unexplained <= 2 * (array.size or least * 8 or unexplained)
