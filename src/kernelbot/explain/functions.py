"""The functions of one kernel's call tree, with their names and the source line of each instruction."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

from kernelbot.explain.sources import SourceTree
from kernelbot.isa.anatomy import Body
from kernelbot.isa.linetable import Frame, Lines
from kernelbot.model import names, symbols
from kernelbot.model.explanation import Callee, Dissected, Place
from kernelbot.model.shortening import short_name
from kernelbot.model.snapshot import Kernel
from kernelbot.model.source import Definition

OUTLINED = " [outlined]"
GCC_RUNTIME = ("gomp_", "GOMP_")  # It is no part of a kernel's figures, and it calls much of the C library.


class PlacedFunction(NamedTuple):
    name: str
    body: Body
    places: list[tuple[Place, ...]]  # For each instruction its line, and the calls that it is inlined at.
    shared: frozenset[int]  # The instructions that serve several lines, and only borrow their place.

    def where(self, instruction: int | None) -> tuple[str | None, int | None]:
        places = () if instruction is None else self.places[instruction]
        return (places[0].file, places[0].line) if places else (None, None)


def placed_functions(
    kernel: Kernel,
    bodies: Sequence[Body],
    lines: Sequence[Lines | None],
    sources: SourceTree,
    used: Sequence[Definition],
) -> list[PlacedFunction]:
    """`used` is all that the kernel's source may use."""
    functions: list[PlacedFunction] = []
    for body, its_lines in zip(bodies, lines, strict=True):
        places = _places_of(body, its_lines, sources)
        symbol = body.function.name or (its_lines.name if its_lines else "") or body.original
        name = _name(symbol, kernel, _entry(places), used) if functions else short_name(kernel)
        functions.append(PlacedFunction(name, body, places, its_lines.shared if its_lines else frozenset()))
    return functions


def call_tree(functions: Sequence[PlacedFunction]) -> Iterator[tuple[int, Callee]]:
    """A function that several call stands under the first of them, or under its caller on the deepest chain."""
    waiting, seen = [(0, 0)], set()
    while waiting:
        at, depth = waiting.pop()
        if at not in seen and not functions[at].name.startswith(GCC_RUNTIME):
            seen.add(at)
            yield at, _callee(functions[at], depth)
            callees = functions[at].body.callees
            deepest_first = sorted(callees, key=lambda callee: not functions[callee].body.function.deepest)
            waiting += ((callee, depth + 1) for callee in reversed(deepest_first))


def renamed(base: Dissected, head: Dissected) -> dict[str, str]:
    """Head's name for each function of the base that goes by another: the kernel's, and instances of a template."""
    was, now = base.functions[0].name, head.functions[0].name
    found = {was: now, was + OUTLINED: now + OUTLINED}
    before, after = ({function.name for function in side.functions[1:]} for side in (base, head))
    for name in before - after - found.keys():
        old, new = (
            [one for one in only if one.partition("<")[0] == name.partition("<")[0]]
            for only in (before - after, after - before)
        )
        if len(old) == len(new) == 1:
            found[name] = new[0]
    return found


def _callee(placed: PlacedFunction, depth: int) -> Callee:
    function, entry = placed.body.function, _entry(placed.places)
    return Callee(
        placed.name,
        function.code_size,
        function.frame,
        function.spill_bytes,
        max(placed.body.pressure.counts, default=0),
        depth,
        function.deepest,
        entry.file if entry else None,
        entry.line if entry else None,
    )


def _name(symbol: str, kernel: Kernel, entry: Place | None, used: Sequence[Definition]) -> str:
    if symbols.is_outlined(symbol):
        return short_name(kernel) + OUTLINED
    if symbol:
        return names.function(symbol)
    there = (one.name for one in used if one.kind == "function" and entry == Place(one.file or "", one.line))
    return next(there, "unnamed function")


def _entry(places: Sequence[tuple[Place, ...]]) -> Place | None:
    return next((each[-1] for each in places if each), None)


def _places_of(body: Body, lines: Lines | None, sources: SourceTree) -> list[tuple[Place, ...]]:
    """What is inlined from a system's header counts for the project's line that called it."""
    if lines is None:
        return [()] * len(body.flow.instructions)

    @cache
    def placed(frames: tuple[Frame, ...]) -> tuple[Place, ...]:
        # The call of a region's outlined body is the compiler's, and stands on no line of the source.
        written = [frame for frame in frames if frame.line and not symbols.is_outlined(frame.callee or "")]
        own = [Place(file, frame.line) for frame in written if (file := file_of(frame.file))]
        return tuple(own or [Place(frame.file, frame.line) for frame in written[-1:]])

    file_of = cache(lambda path: sources.file_of(path, lines.working_folder))
    return list(map(placed, lines.frames))
