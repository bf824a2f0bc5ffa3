"""Reads the chosen kernels of one build."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from kernelbot.binary.linetable import Lines, lines_of
from kernelbot.binary.objects import CodeObjects
from kernelbot.binary.problems import Unreadable
from kernelbot.isa import anatomy, find_disassembler
from kernelbot.isa.anatomy import Body
from kernelbot.isa.disassembler import NotListed
from kernelbot.isa.locating import Located, locate
from kernelbot.model import names, symbols
from kernelbot.model.code import Obstacle
from kernelbot.model.definitions import Definition, SourceGraph
from kernelbot.model.errors import KernelbotError
from kernelbot.model.explanation import Callee, Dissected, Place
from kernelbot.model.shortening import short_names
from kernelbot.model.snapshot import Kernel
from kernelbot.model.text import plain
from kernelbot.pipeline.explaining.arrays import declared_arrays
from kernelbot.pipeline.explaining.placing import Placed, peak_of, places_of, pressure_of, spill_sites
from kernelbot.pipeline.explaining.project import Project

_OBSTACLES: dict[Obstacle, str] = {
    "no-disassembler": "no llvm-objdump was found. Put the toolchain's on PATH, or set ROCM_PATH",
    "disassembler-failed": "llvm-objdump {}. Try it by hand on a code object",
    "unknown-target": "this llvm-objdump does not know its target. Put a newer one first on PATH",
    "objects-lost": "its code is not in the binary, is damaged, or is for a target that kernelbot does not know",
    "budget": f"it is larger than {anatomy.MOST_BYTES >> 20} MiB",
}

_GCC_RUNTIME = ("gomp_", "GOMP_")  # It is no part of a kernel's counters, and it calls much of the C library.


class Traced(NamedTuple):
    project: Project
    kernel: Kernel  # With its file and line, where they could be found.
    graph: SourceGraph | None


class Build(NamedTuple):
    objects: CodeObjects
    trace: Callable[[Kernel, Lines | None], Traced]  # It is given the lines of the kernel's own function.
    compiler: Path | None  # With `environment`, it leads to the disassembler.
    environment: Mapping[str, str]
    no_lines: str  # What to say if it has no line tables.


class Read(NamedTuple):
    dissected: Dissected
    functions: list[Placed]
    project: Project
    damaged_lines: bool  # The debug information could not be read.


def read(build: Build, kernels: Sequence[Kernel]) -> list[Read]:
    disassembler = find_disassembler(build.compiler, build.environment)
    done: dict[int, Read] = {}
    try:
        if disassembler is None:
            raise NotListed("no-disassembler")
        for found in locate(build.objects, kernels.__getitem__, range(len(kernels))) if kernels else ():
            done[found.position] = _read(found, anatomy.dissect(found, disassembler, build.environment), build)
            if len(done) == len(kernels):
                return [done[at] for at in range(len(kernels))]
        if kernels:
            raise NotListed("objects-lost")
    except (NotListed, Unreadable) as error:
        why = _OBSTACLES[error.obstacle].format(error.detail) if isinstance(error, NotListed) else "it is damaged"
        raise KernelbotError(f"the kernel's machine code cannot be read: {plain(why)}.") from error
    return []


def _read(found: Located, bodies: list[Body], build: Build) -> Read:
    addresses = [[body.address + each.offset for each in body.flow.instructions] for body in bodies]
    try:
        lines, damaged = lines_of(found.graph.layout.image, addresses), False
    except Unreadable:
        lines, damaged = [None] * len(bodies), True
    project, kernel, graph = build.trace(found.kernel, lines[0])
    own = graph.of(kernel.binary, kernel.symbol) if graph else None
    used = graph.reached(own, doubtful=True) if graph and own else []
    functions: list[Placed] = []
    for body, its_lines in zip(bodies, lines, strict=True):
        places = places_of(body, its_lines, project)
        symbol = body.function.name or (its_lines.name if its_lines else "") or body.original
        name = _name(symbol, kernel, _entry(places), used) if functions else _short_name(kernel)
        functions.append(Placed(name, body, places))

    tree = list(_call_tree(functions))
    functions = [functions[at] for at in sorted(at for at, _ in tree)]
    peak = peak_of(functions)
    on_deepest = sum(body.function.frame for body in bodies if body.function.deepest)
    dissected = Dissected(
        kernel.symbol,
        kernel.target,
        kernel,
        tuple(callee for _, callee in tree),
        None if kernel.scratch is None else kernel.scratch - on_deepest,
        tuple(declared_arrays(own, graph, project)) if graph and own else (),
        pressure_of(functions, peak),
        peak,
        tuple(site for function in functions for site in spill_sites(function)),
    )
    return Read(dissected, functions, project, damaged)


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


def _call_tree(functions: Sequence[Placed]) -> Iterator[tuple[int, Callee]]:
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
