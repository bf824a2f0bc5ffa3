"""Where a kernel has the most registers live, which branch or loop that is in, and how many are live outside it."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

from kernelbot.explain.functions import PlacedFunction
from kernelbot.explain.sources import SourceTree
from kernelbot.explain.variables import live_values
from kernelbot.isa import spellings
from kernelbot.model.explanation import Enclosure, Peak, Place
from kernelbot.model.metrics import VGPR
from kernelbot.model.occupancy import savings
from kernelbot.model.snapshot import Kernel
from kernelbot.source.structure import ControlBlock

LEAST_DROP = 4
"""In VGPRs. The scheduler alone moves a peak by less."""

_MOST_BRANCHES = 4
_MOST_NESTED = 12
_MOST_LINES = 100  # With code. A block with more, and with most of all, is the kernel itself and no special case.
_WORK = ("stores", "arithmetic")
_LAST_ARMS = ("else", "default", "case default")


class _Point(NamedTuple):
    function: int
    instruction: int


class _Rest(NamedTuple):
    """What is left of a kernel without one more block."""

    file: str
    block: ControlBlock
    points: list[_Point]
    fullest: _Point


def goal(kernel: Kernel) -> int | None:
    """The VGPRs with which another wave fits."""
    too_many = savings(kernel, kernel.occupancy + 1).get(VGPR) if kernel.occupancy else None
    return kernel.vgpr - too_many if kernel.vgpr and too_many else None


def peak_of(
    kernel: Kernel, functions: Sequence[PlacedFunction], counted: Sequence[int], sources: SourceTree
) -> Peak | None:
    """`functions` are the whole tree, in its order. The peak is looked for in those that are `counted`."""
    tree = _Tree(functions, sources)
    points = [_Point(at, instruction) for at in counted for instruction in range(len(functions[at].places))]
    if not points:
        return None
    fullest = max(points, key=tree.live)
    function = functions[fullest.function]
    return Peak(
        tree.live(fullest),
        function.name,
        *function.where(fullest.instruction),
        tree.places(fullest)[1:],
        live_values([(functions[at], instruction) for at, instruction in tree.with_calls(fullest)], sources),
        _enclosures(tree, points, fullest, goal(kernel) or 0),
    )


def _enclosures(tree: "_Tree", points: list[_Point], fullest: _Point, enough: int) -> tuple[Enclosure, ...]:
    """Where the peak that is left lies in another branch, that one follows, until a wave would be gained."""
    found: list[Enclosure] = []
    worth_naming = max(LEAST_DROP, tree.live(fullest) // 20)
    while len(found) < _MOST_BRANCHES and (rest := _best_rest(tree, points, fullest, enough, is_first=not found)):
        points, fullest = rest.points, rest.fullest
        kind, heading, line, last_line = rest.block
        where = next(iter(tree.places(fullest)), None)
        found.append(Enclosure(kind, heading, rest.file, line, last_line, tree.live(fullest), where))
        if kind == "loop" or tree.live(fullest) <= enough:
            break
    while len(found) > 1 and found[-2].outside - found[-1].outside < worth_naming and found[-1].outside > enough:
        found.pop()
    return tuple(found)


def _best_rest(tree: "_Tree", points: list[_Point], fullest: _Point, enough: int, *, is_first: bool) -> _Rest | None:
    """Of the blocks around a point, a branch goes before a loop, and then the smallest that does as much as any."""
    rests = []
    for file, block in list(tree.blocks_around(fullest))[:_MOST_NESTED]:
        # A kernel cannot do without every arm of an `if`.
        if is_first or (block.kind == "branch" and block.heading.lower() not in _LAST_ARMS):
            inside = tree.inside(file, block)
            left = [point for point in points if point.instruction not in inside[point.function]]
            # The parallel loops and the test of the bounds hold all of a kernel, and so tell nothing.
            if any(map(tree.works, left)):
                rests.append(_Rest(file, block, left, max(left, key=tree.live)))

    lines = tree.count_lines(points) if rests else 0

    def rank(rest: _Rest) -> tuple[int, ...]:
        block, outside = rest.block, tree.live(rest.fullest)
        is_the_bulk = lines - tree.count_lines(rest.points) > max(_MOST_LINES, lines / 2)
        is_lower = outside <= tree.live(fullest) - LEAST_DROP
        return is_the_bulk, not is_lower, block.kind == "loop", max(outside, enough) if is_lower else 0

    return min(rests, key=rank, default=None)


class _Tree:
    def __init__(self, functions: Sequence[PlacedFunction], sources: SourceTree) -> None:
        self._functions, self._sources = functions, sources

    def live(self, point: _Point) -> int:
        return self._functions[point.function].body.pressure.counts[point.instruction]

    def places(self, point: _Point) -> tuple[Place, ...]:
        return self._functions[point.function].places[point.instruction]

    def count_lines(self, points: Sequence[_Point]) -> int:
        return len({places[0] for places in map(self.places, points) if places})

    def with_calls(self, point: _Point) -> list[_Point]:
        """A point, and then the calls that lead to it."""
        chain = [point]
        while caller := self._functions[chain[-1].function].body.pressure.caller:
            if any(caller[0] == known.function for known in chain):
                break
            chain.append(_Point(*caller))
        return chain

    def blocks_around(self, point: _Point) -> Iterator[tuple[str, ControlBlock]]:
        """The innermost first, each with its file."""
        for place in (place for each in self.with_calls(point) for place in self.places(each)):
            if structure := self._sources.structure(place.file):
                yield from ((place.file, block) for block in structure.around(place.line))

    def works(self, point: _Point) -> bool:
        """Whether it stores or computes for an assignment of the source."""
        function = self._functions[point.function]
        mnemonic = function.body.flow.instructions[point.instruction].text.partition(" ")[0]
        if point.instruction in function.shared or spellings.meaning(mnemonic).keys().isdisjoint(_WORK):
            return False
        return any((action := self._sources.action(place)) and action.assigns for place in self.places(point))

    def inside(self, file: str, block: ControlBlock) -> list[set[int]]:
        """For each function, its instructions in a block of the source. One that only that calls is all inside."""

        @cache
        def is_inside(places: tuple[Place, ...]) -> bool:
            return any(place.file == file and block.line <= place.line <= block.last_line for place in places)

        found = [_with_strays(function, list(map(is_inside, function.places))) for function in self._functions]
        outside, waiting = {0}, [0]
        for caller in waiting:  # It grows on the way.
            body = self._functions[caller].body
            called = {callee for call, callee in body.calls.items() if call not in found[caller]}
            fresh = (called | set(body.callees) - set(body.calls.values())) - outside
            outside |= fresh
            waiting += fresh
        whole = (set(range(len(function.places))) for function in self._functions)
        return [found[at] if at in outside else every for at, every in enumerate(whole)]


def _with_strays(function: PlacedFunction, is_inside: list[bool]) -> set[int]:
    """The compiler sinks earlier lines into a branch, where they run only with it."""
    found: set[int] = set()
    for basic_block in function.body.flow.blocks:
        inside = [at for at in basic_block if is_inside[at]]
        found.update(range(inside[0], inside[-1] + 1) if 2 * len(inside) > len(basic_block) else inside)
    return found
