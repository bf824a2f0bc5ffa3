"""Reads the chosen kernels of one build, and sets their machine code against their source."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from kernelbot.binary.linetable import Frame, Lines, lines_of
from kernelbot.binary.objects import CodeObjects
from kernelbot.binary.problems import Unreadable
from kernelbot.git.repository import GitError, Repository
from kernelbot.git.workspace import Checkout
from kernelbot.isa import anatomy, find_disassembler
from kernelbot.isa.anatomy import Body
from kernelbot.isa.disassembler import NotListed
from kernelbot.isa.locating import Located, locate
from kernelbot.model import names, symbols
from kernelbot.model.code import Obstacle
from kernelbot.model.errors import KernelbotError
from kernelbot.model.explanation import (
    Callee,
    DeclaredArray,
    Dissected,
    LinePressure,
    LiveValues,
    Making,
    Peak,
    Place,
    SpillSite,
)
from kernelbot.model.shortening import short_names
from kernelbot.model.snapshot import Kernel
from kernelbot.model.source import Definition, PrivateArray, SourceGraph
from kernelbot.model.text import plain
from kernelbot.source.files import Files, is_source

# A default kind is left out, since a flag can change it.
_FORTRAN_TYPE = re.compile(
    r"\s*(real|integer|logical|complex)\s*(?:\*\s*(\d+)|\(\s*(?:kind\s*=\s*)?(\w+)\s*\))", re.IGNORECASE
)
_FORTRAN_KINDS = {"real32": 4, "real64": 8, "int32": 4, "int64": 8, "c_float": 4, "c_double": 8, "c_int": 4}
_C_TYPE = re.compile(r"\s*(?:(?:const|volatile|unsigned) +)*(\w+) +(?!\w+ +\w)[^*(=]*\[")
_C_SIZES = {"char": 1, "short": 2, "int": 4, "float": 4, "long": 8, "size_t": 8, "double": 8}


_NOWHERE = (None, None)
_MINOR_SHARE = 0.05
_MOST_APART = 8


_OBSTACLES: dict[Obstacle, str] = {
    "no-disassembler": "no llvm-objdump was found. Put the toolchain's on PATH, or set ROCM_PATH",
    "disassembler-failed": "llvm-objdump {}. Try it by hand on a code object",
    "unknown-target": "this llvm-objdump does not know its target. Put a newer one first on PATH",
    "objects-lost": "its code is not in the binary, is damaged, or is for a target that kernelbot does not know",
    "budget": f"it is larger than {anatomy.MOST_BYTES >> 20} MiB",
}

_GCC_RUNTIME = ("gomp_", "GOMP_")  # It is no part of a kernel's counters, and it calls much of the C library.


class Project:
    def __init__(self, checkout: Checkout, built_at: float | None = None) -> None:
        """A file that was written after `built_at` may not be what the compiler read."""
        self.checkout = checkout
        self.outdated: set[str] = set()  # Of the files that were asked for.
        self._files, self._built_at = Files(checkout), built_at

    def file_of(self, path: str, working_folder: str) -> str | None:
        """The project's name for a path that a compiler recorded, perhaps in another checkout. None for a system's."""
        whole, working = PurePosixPath(path), PurePosixPath(working_folder)
        for top in reversed(whole.parents):
            # The build ran in its checkout, or in a folder beside it.
            is_checkout = working.is_relative_to(top) or (top.parent.name and working.is_relative_to(top.parent))
            if is_checkout and (file := str(whole.relative_to(top))) in self._files.tracked:
                return file
        if not whole.is_relative_to(working):
            return None
        # A template's marker names it from wherever the preprocessor ran.
        inside = str(whole.relative_to(working))
        return self._files.locate(inside) or path.partition("/checkout/")[2] or inside

    def has(self, path: str, working_folder: str) -> bool:
        return self.file_of(path, working_folder) in self._files.tracked

    def lines(self, file: str) -> list[str] | None:
        if file not in self._files.tracked or not (text := self._files.read(file)):
            return None
        if self._built_at is not None and (self.checkout.root / file).stat().st_mtime > self._built_at:
            self.outdated.add(file)
            return None
        return text.removesuffix("\n").split("\n")


def around(binary: Path, source: str | None, working_folder: str) -> Project:
    """For a binary that somebody else built. `source` is its kernel's file, where the debug information gives that."""
    built_at = binary.stat().st_mtime
    starts = [Path(source).parent, Path(working_folder), binary.parent, Path.cwd()] if source else [binary.parent]
    projects = (Project(checkout, built_at) for checkout in _checkouts(starts))
    found = (project for project in projects if source is None or project.has(source, working_folder))
    return next(found, Project(Checkout(binary.parent, [])))


def _checkouts(folders: Iterable[Path]) -> Iterator[Checkout]:
    """The repository that each folder is in, or else the sources in the folder itself."""
    for folder in folders:
        with suppress(GitError):
            repository = Repository.at(folder)
            yield Checkout(repository.root, repository.records("ls-files", "--recurse-submodules", "-z"))
        with suppress(OSError):
            yield Checkout(folder.resolve(), sorted(path.name for path in folder.iterdir() if is_source(path.name)))


def declared_arrays(own: Definition, graph: SourceGraph, project: Project) -> Iterator[DeclaredArray]:
    for owner in (own, *graph.reached(own)):
        for array in owner.arrays:
            if (lines := project.lines(array.file)) and array.line <= len(lines):
                yield _described(array, owner, lines[array.line - 1])


def _described(array: PrivateArray, owner: Definition, line: str) -> DeclaredArray:
    each = _fortran_size(line) if array.bounds.startswith("(") else _c_size(line)
    return DeclaredArray(
        array.name + array.bounds,
        owner.name,
        array.file,
        array.line,
        " ".join(line.split()),
        array.elements,
        array.elements * each if array.elements and each else None,
        array.sized_at_run_time,
    )


def _fortran_size(declaration: str) -> int | None:
    if re.match(r"\s*double\s*precision", declaration, re.IGNORECASE):
        return 8
    if not (found := _FORTRAN_TYPE.match(declaration)):
        return None
    name, whole_size, kind = found.groups()
    if whole_size:
        return int(whole_size)
    size = int(kind) if kind.isdecimal() else _FORTRAN_KINDS.get(kind.lower())
    return size and size * (2 if name.lower() == "complex" else 1)


def _c_size(declaration: str) -> int | None:
    found = _C_TYPE.match(declaration)
    return _C_SIZES.get(found[1]) if found else None


class Placed(NamedTuple):
    """One function of a call tree."""

    name: str
    body: Body
    places: list[tuple[Place, ...]]  # For each instruction its line, and the calls that it is inlined at.

    def where(self, instruction: int | None) -> tuple[str | None, int | None]:
        places = () if instruction is None else self.places[instruction]
        return (places[0].file, places[0].line) if places else _NOWHERE


def places_of(body: Body, lines: Lines | None, project: Project) -> list[tuple[Place, ...]]:
    """What is inlined from a system's header counts for the project's line that called it."""
    if lines is None:
        return [()] * len(body.flow.instructions)

    @cache
    def placed(frames: tuple[Frame, ...]) -> tuple[Place, ...]:
        # The call of a region's outlined body is the compiler's, and stands on no line of the source.
        written = [frame for frame in frames if frame.line and not symbols.is_outlined(frame.callee or "")]
        own = [Place(file, frame.line) for frame in written if (file := file_of(frame.file))]
        return tuple(own or [Place(frame.file, frame.line) for frame in written[-1:]])

    file_of = cache(lambda path: project.file_of(path, lines.working_folder))
    return list(map(placed, lines.frames))


def peak_of(functions: Sequence[Placed]) -> Peak | None:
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


def pressure_of(functions: Sequence[Placed], peak: Peak | None) -> tuple[LinePressure, ...]:
    most: dict[Place, int] = defaultdict(int)
    for function in functions:
        for places, count in zip(function.places, function.body.pressure.counts, strict=True):
            for place in places:
                most[place] = max(most[place], count)
    of_peak = (peak.file, peak.line) if peak else _NOWHERE
    lines = [LinePressure(place.file, place.line, count) for place, count in most.items()]
    return tuple(sorted(lines, key=lambda one: (-one.vgpr, (one.file, one.line) != of_peak, one.file, one.line)))


def spill_sites(function: Placed) -> Iterator[SpillSite]:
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
