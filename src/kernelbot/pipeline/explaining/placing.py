"""Sets a kernel's machine code against its source."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

from kernelbot.binary.linetable import Frame, Lines
from kernelbot.isa.anatomy import Body
from kernelbot.model import symbols
from kernelbot.model.explanation import LinePressure, LiveValues, Making, Peak, Place, SpillSite
from kernelbot.pipeline.explaining.project import Project

_NOWHERE = (None, None)
_MINOR_SHARE = 0.05
_MOST_APART = 8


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
