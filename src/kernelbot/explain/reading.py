"""Reads the chosen kernels of one build, and sets their machine code against their source."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from kernelbot.binary.objects import CodeObjects
from kernelbot.binary.problems import Unreadable
from kernelbot.explain.arrays import private_arrays
from kernelbot.explain.functions import GCC_RUNTIME, PlacedFunction, call_tree, placed_functions
from kernelbot.explain.peak import peak_of
from kernelbot.explain.sources import SourceTree
from kernelbot.isa import anatomy, find_disassembler, lanes
from kernelbot.isa.disassembler import NotListed
from kernelbot.isa.linetable import Lines, NoLines, lines_of
from kernelbot.isa.locating import Located, locate
from kernelbot.model.code import Facts, Obstacle
from kernelbot.model.errors import KernelbotError
from kernelbot.model.explanation import AccessSite, Dissected, LinePressure, Peak, Place, SpillSite
from kernelbot.model.lanes import PATTERNS
from kernelbot.model.snapshot import Kernel, Snapshot
from kernelbot.model.source import Definition
from kernelbot.model.text import plain

_OBSTACLES: dict[Obstacle, str] = {
    "no-disassembler": "no llvm-objdump was found. Put the toolchain's on PATH, or set ROCM_PATH",
    "disassembler-failed": "llvm-objdump {}. Try it by hand on a code object",
    "unknown-target": "this llvm-objdump does not know its target. Put a newer one first on PATH",
    "objects-lost": "its code is not in the binary, is damaged, or is for a target that kernelbot does not know",
    "budget": f"it is larger than {anatomy.MOST_BYTES >> 20} MiB",
}


class KernelSource(NamedTuple):
    sources: SourceTree
    kernel: Kernel  # With its file and line, where they could be found.
    snapshot: Snapshot = Snapshot(kernels=[])  # It holds the kernel's region and graph, where they were found.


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
    snapshot: Snapshot
    used: list[Definition]  # All that its source may use.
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
    sources, kernel, snapshot = build.trace(found.kernel, lines[0])
    graph = snapshot.graph
    own = graph.of(kernel.binary, kernel.symbol) if graph else None
    used = graph.reached(own, doubtful=True) if graph and own else []
    every = placed_functions(kernel, bodies, lines, sources, used)
    tree = dict(call_tree(every))
    functions, callees = [every[at] for at in sorted(tree)], tuple(tree.values())
    if kernel.launcher_file is not None:  # It goes by the name of what it runs.
        callees = replace(callees[0], file=kernel.file, line=kernel.line), *callees[1:]
    peak = peak_of(kernel, every, sorted(tree), sources)
    pressure = _pressure_of(functions, peak)
    arrays = private_arrays([own, *graph.reached(own)] if graph and own else [], kernel, callees, pressure, sources)
    on_deepest = sum(body.function.frame for body in bodies if body.function.deepest)
    dissected = Dissected(
        kernel.symbol,
        kernel.target,
        kernel,
        callees,
        None if kernel.scratch is None else kernel.scratch - on_deepest,
        arrays.kept,
        pressure,
        peak,
        tuple(site for function in functions for site in _spill_sites(function)),
        _access_sites(found, kernel, every),
        arrays.removed,
        Facts(functions=tuple(body.function for body in bodies)).calls_its_body,
    )
    expanded = [graph.definitions[at] for one in (own, *used) for at in one.expands] if graph and own else []
    return KernelCode(dissected, functions, sources, snapshot, [*used, *expanded], unread)


def _pressure_of(functions: Sequence[PlacedFunction], peak: Peak | None) -> tuple[LinePressure, ...]:
    most: dict[Place, int] = defaultdict(int)
    for function in functions:
        for places, count in zip(function.places, function.body.pressure.counts, strict=True):
            for place in places:
                most[place] = max(most[place], count)
    of_peak = (peak.file, peak.line) if peak else None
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
    sites = [AccessSite(*key, count) for key, count in counts.items() if not key[0].startswith(GCC_RUNTIME)]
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
