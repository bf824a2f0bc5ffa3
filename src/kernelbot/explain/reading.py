"""Reads the chosen kernels of one build, and sets their machine code against their source."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from kernelbot.binary.objects import CodeObjects
from kernelbot.binary.problems import Unreadable
from kernelbot.explain.sources import SourceTree, declared_arrays
from kernelbot.isa import anatomy, find_disassembler, lanes
from kernelbot.isa.anatomy import Body
from kernelbot.isa.disassembler import NotListed
from kernelbot.isa.linetable import Frame, Lines, NoLines, lines_of
from kernelbot.isa.locating import Located, locate
from kernelbot.model import names, symbols
from kernelbot.model.code import Obstacle
from kernelbot.model.errors import KernelbotError
from kernelbot.model.explanation import (
    AccessSite,
    Callee,
    Dissected,
    LinePressure,
    LiveValues,
    Making,
    Peak,
    Place,
    SpillSite,
)
from kernelbot.model.lanes import PATTERNS
from kernelbot.model.shortening import short_names
from kernelbot.model.snapshot import Kernel
from kernelbot.model.source import Definition, SourceGraph
from kernelbot.model.text import plain

_NOWHERE = (None, None)
_MINOR_SHARE = 0.05
_MOST_APART = 8
_GCC_RUNTIME = ("gomp_", "GOMP_")  # It is no part of a kernel's counters, and it calls much of the C library.

_OBSTACLES: dict[Obstacle, str] = {
    "no-disassembler": "no llvm-objdump was found. Put the toolchain's on PATH, or set ROCM_PATH",
    "disassembler-failed": "llvm-objdump {}. Try it by hand on a code object",
    "unknown-target": "this llvm-objdump does not know its target. Put a newer one first on PATH",
    "objects-lost": "its code is not in the binary, is damaged, or is for a target that kernelbot does not know",
    "budget": f"it is larger than {anatomy.MOST_BYTES >> 20} MiB",
}


class PlacedFunction(NamedTuple):
    """One function of a call tree."""

    name: str
    body: Body
    places: list[tuple[Place, ...]]  # For each instruction its line, and the calls that it is inlined at.

    def where(self, instruction: int | None) -> tuple[str | None, int | None]:
        places = () if instruction is None else self.places[instruction]
        return (places[0].file, places[0].line) if places else _NOWHERE


class KernelSource(NamedTuple):
    sources: SourceTree
    kernel: Kernel  # With its file and line, where they could be found.
    graph: SourceGraph | None


class CodeSource(NamedTuple):
    objects: CodeObjects
    trace: Callable[[Kernel, Lines | None], KernelSource]  # It is given the lines of the kernel's own function.
    compiler: Path | None  # With `environment`, it leads to the disassembler.
    environment: Mapping[str, str]
    no_lines: str  # What to say if it has no line tables.


class KernelCode(NamedTuple):
    dissected: Dissected
    functions: list[PlacedFunction]
    sources: SourceTree
    unread_lines: str | None  # Why its line tables could not be read.


def read(build: CodeSource, kernels: Sequence[Kernel]) -> list[KernelCode]:
    disassembler = find_disassembler(build.compiler, build.environment)
    done: dict[int, KernelCode] = {}
    try:
        if disassembler is None:
            raise NotListed("no-disassembler")
        for found in locate(build.objects, kernels.__getitem__, range(len(kernels))) if kernels else ():
            done[found.position] = _read(found, disassembler, build)
            if len(done) == len(kernels):
                return [done[at] for at in range(len(kernels))]
        if kernels:
            raise NotListed("objects-lost")
    except (NotListed, Unreadable) as error:
        why = _OBSTACLES[error.obstacle].format(error.detail) if isinstance(error, NotListed) else "it is damaged"
        raise KernelbotError(f"the kernel's machine code cannot be read: {plain(why)}.") from error
    return []


def _read(found: Located, disassembler: Path, build: CodeSource) -> KernelCode:
    bodies = anatomy.dissect(found, disassembler, build.environment)
    addresses = [[body.address + each.offset for each in body.flow.instructions] for body in bodies]
    try:
        lines, unread = lines_of(found.graph.layout.image, addresses, disassembler, build.environment), None
    except NoLines as problem:
        lines, unread = [None] * len(bodies), str(problem)
    sources, kernel, graph = build.trace(found.kernel, lines[0])
    own = graph.of(kernel.binary, kernel.symbol) if graph else None
    used = graph.reached(own, doubtful=True) if graph and own else []
    functions: list[PlacedFunction] = []
    for body, its_lines in zip(bodies, lines, strict=True):
        places = _places_of(body, its_lines, sources)
        symbol = body.function.name or (its_lines.name if its_lines else "") or body.original
        name = _name(symbol, kernel, _entry(places), used) if functions else _short_name(kernel)
        functions.append(PlacedFunction(name, body, places))

    accesses = _access_sites(found, kernel, functions)
    tree = list(_call_tree(functions))
    functions = [functions[at] for at in sorted(at for at, _ in tree)]
    peak = _peak_of(functions)
    on_deepest = sum(body.function.frame for body in bodies if body.function.deepest)
    dissected = Dissected(
        kernel.symbol,
        kernel.target,
        kernel,
        tuple(callee for _, callee in tree),
        None if kernel.scratch is None else kernel.scratch - on_deepest,
        tuple(declared_arrays(own, graph, sources)) if graph and own else (),
        _pressure_of(functions, peak),
        peak,
        tuple(site for function in functions for site in _spill_sites(function)),
        accesses,
    )
    return KernelCode(dissected, functions, sources, unread)


def _short_name(kernel: Kernel) -> str:
    return short_names([kernel.symbol])[kernel.symbol]


def _name(symbol: str, kernel: Kernel, entry: Place | None, used: Sequence[Definition]) -> str:
    if symbols.is_outlined(symbol):
        return f"{_short_name(kernel)} [outlined]"
    if symbol:
        return names.function(symbol)
    there = (one.name for one in used if one.kind == "function" and entry == Place(one.file or "", one.line))
    return next(there, "unnamed function")


def _entry(places: Sequence[tuple[Place, ...]]) -> Place | None:
    return next((each[-1] for each in places if each), None)


def _call_tree(functions: Sequence[PlacedFunction]) -> Iterator[tuple[int, Callee]]:
    """A function that several call stands under the first of them, or under its caller on the deepest chain."""
    waiting, seen = [(0, 0)], set()
    while waiting:
        at, depth = waiting.pop()
        if at not in seen and not functions[at].name.startswith(_GCC_RUNTIME):
            seen.add(at)
            name, body, places = functions[at]
            function, entry = body.function, _entry(places)
            yield (
                at,
                Callee(
                    name,
                    function.code_size,
                    function.frame,
                    function.spill_bytes,
                    max(body.pressure.counts, default=0),
                    depth,
                    function.deepest,
                    entry.file if entry else None,
                    entry.line if entry else None,
                ),
            )
            deepest_first = sorted(body.callees, key=lambda callee: not functions[callee].body.function.deepest)
            waiting += ((callee, depth + 1) for callee in reversed(deepest_first))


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


def _peak_of(functions: Sequence[PlacedFunction]) -> Peak | None:
    points = ((function, at) for function in functions for at in range(len(function.places)))
    fullest = max(points, key=lambda point: point[0].body.pressure.counts[point[1]], default=None)
    if fullest is None:
        return None
    function, at = fullest
    values: Counter[tuple[Making, tuple[str | None, int | None]]] = Counter()
    for origin, count in function.body.origins(at).items():
        values[origin.how, function.where(origin.instruction)] += count
    values["held", _NOWHERE] += function.body.pressure.held.bit_count()
    return Peak(
        function.body.pressure.counts[at],
        function.name,
        *function.where(at),
        function.places[at][1:],
        _gathered([LiveValues(count, how, *where) for (how, where), count in values.items() if count]),
    )


def _gathered(values: list[LiveValues]) -> tuple[LiveValues, ...]:
    """Code that was unrolled by hand or by a template gets each value on a line of its own. Those count as one."""
    minor = sum(one.vgpr for one in values) * _MINOR_SHARE
    kept: list[LiveValues] = []
    scattered: dict[tuple[Making, str | None], list[LiveValues]] = defaultdict(list)
    for one in values:
        (scattered[one.how, one.file] if one.line and one.vgpr < minor else kept).append(one)
    for (how, file), alike in scattered.items():
        lines = [one.line for one in alike if one.line]
        together = LiveValues(sum(one.vgpr for one in alike), how, file, min(lines), max(lines))
        kept += [together] if len(alike) > _MOST_APART else alike
    return tuple(sorted(kept, key=lambda one: -one.vgpr))


def _pressure_of(functions: Sequence[PlacedFunction], peak: Peak | None) -> tuple[LinePressure, ...]:
    most: dict[Place, int] = defaultdict(int)
    for function in functions:
        for places, count in zip(function.places, function.body.pressure.counts, strict=True):
            for place in places:
                most[place] = max(most[place], count)
    of_peak = (peak.file, peak.line) if peak else _NOWHERE
    lines = [LinePressure(place.file, place.line, count) for place, count in most.items()]
    return tuple(sorted(lines, key=lambda one: (-one.vgpr, (one.file, one.line) != of_peak, one.file, one.line)))


def _access_sites(found: Located, kernel: Kernel, functions: Sequence[PlacedFunction]) -> tuple[AccessSite, ...]:
    """`functions` are the whole tree, in its order."""
    tree, flows = found.placed_tree()[0], [function.body.flow for function in functions]
    seen = lanes.accesses(lanes.CallTree(kernel, flows, [tree.callees(at, flow) for at, flow in enumerate(flows)]))
    counts = Counter(
        (functions[at].name, *functions[at].where(position), access)
        for at, position, access in dict.fromkeys((one.function, one.position, one.access) for one in seen)
    )
    sites = [AccessSite(*key, count) for key, count in counts.items() if not key[0].startswith(_GCC_RUNTIME)]
    return tuple(sorted(sites, key=lambda one: (PATTERNS.index(one.access.pattern), one.file or "", one.line or 0)))


def _spill_sites(function: PlacedFunction) -> Iterator[SpillSite]:
    """The innermost loops first, since they run most often."""
    flow = function.body.flow
    loops = sorted(flow.loops, key=lambda loop: len(loop.blocks)) if function.body.spills else []
    reloads: dict[tuple[int, int | None], list[bool]] = defaultdict(list)  # By the depth and the latch of a loop.
    for number, block in enumerate(flow.blocks):
        if spills := [at for at in block if at in function.body.spills]:
            around = [loop.latch for loop in loops if number in loop.blocks]
            reloads[len(around), next(iter(around), None)] += (bool(flow.instructions[at].writes) for at in spills)
    for (depth, latch), each in sorted(reloads.items(), key=lambda site: (-site[0][0], -len(site[1]))):
        yield SpillSite(function.name, depth, *function.where(latch), each.count(False), each.count(True))
