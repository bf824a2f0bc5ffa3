"""The private arrays of a kernel or function, set against those that it had."""

from collections.abc import Hashable, Iterator

from kernelbot.model.definitions import Definition, PrivateArray, SourceGraph
from kernelbot.model.regions import Array


def changed_arrays(
    was: Definition | None, now: Definition, owner: str | None, base: SourceGraph, head: SourceGraph
) -> Iterator[Array]:
    """Those that are new or resized. One that only has a new name is neither."""
    before = was.arrays if was else ()
    by_name = {array.name: array for array in before}
    names = {array.name for array in now.arrays}
    renamed = [_size(array, base) for array in before if array.name not in names]
    sizes = {(array.name, _size(array, base)) for array in before}
    for array in now.arrays:
        size = _size(array, head)
        if array.name not in by_name and size in renamed:
            renamed.remove(size)
        elif (array.name, size) not in sizes:
            yield _described(by_name.get(array.name), array, owner)


def kept_arrays(was: Definition | None, now: Definition, owner: str | None) -> Iterator[Array]:
    """Those of known size in code that was edited. A new index can move one from registers to scratch."""
    if was and (owner is None or was.checksum != now.checksum):
        by_name = {array.name: array for array in was.arrays}
        yield from (
            _described(by_name[one.name], one, owner) for one in now.arrays if one.elements and one.name in by_name
        )


def _described(was: PrivateArray | None, now: PrivateArray, owner: str | None) -> Array:
    return Array(
        now.name + now.bounds,
        now.file,
        now.line,
        was=was.name + was.bounds if was else None,
        owner=owner,
        sized_at_run_time=now.sized_at_run_time,
        elements=now.elements,
        elements_was=was.elements if was else None,
    )


def _size(array: PrivateArray, graph: SourceGraph) -> Hashable:
    """Equal for arrays of one size."""
    if array.elements is not None:
        return array.elements
    named = [graph.definitions[at] for at in array.sized_by]
    constants = [other for one in named for other in (one, *graph.reached(one))]
    return "".join(array.bounds.split()), array.sized_at_run_time, frozenset(one.checksum for one in constants)
