"""The geometry of a figure along a branch, in percent of the plot, so that a page can stretch it to any width."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Literal, NamedTuple

from kernelbot.model.metrics import Metric
from kernelbot.report.table import Tone, figures
from kernelbot.service.history.timeline import MeasuredCommit

_MOST_INTERVALS = 5
_MOST_DOTS = 100  # More would cover the line and each other.


class Dot(NamedTuple):
    x: float
    y: float
    entry: MeasuredCommit
    text: str
    tone: Tone


class Date(NamedTuple):
    x: float
    anchor: Literal["start", "middle", "end"]
    time: float


class Chart(NamedTuple):
    title: str
    description: str
    grid: list[tuple[float, str]]
    dates: list[Date]
    path: str
    dots: list[Dot]
    limit: float | None


def chart(line: Sequence[MeasuredCommit], metric: Metric, values: Mapping[int, int | None], limit: int | None) -> Chart:
    """`values` are by place in the line, in order, and each holds until the next. None leaves a gap.

    The axis reaches `limit`, however far below it the values stay.
    """
    known = [value for value in values.values() if value is not None]
    ticks = _ticks(max(*known, limit or 0, 1))

    def x(place: float) -> float:
        """Each commit has an equal width, with its dot in the middle."""
        return round(100 * (place + 0.5) / len(line), 3)

    def y(value: int) -> float:
        return round(100 - 100 * max(value, 0) / ticks[-1], 2)

    moves: list[tuple[int, int | None, int]] = []
    path, previous = [], None
    for place, following in pairwise([*values, len(line)]):
        if (value := values[place]) is not None:
            if value != previous:
                path.append(f"M{x(place)} {y(value)}" if previous is None else f"H{x(place)}V{y(value)}")
                moves.append((place, previous, value))
            if values.get(following) is None:
                path.append(f"H{x(following - 0.5)}")
        previous = value

    def dot(place: int, before: int | None, after: int) -> Dot:
        text = figures(metric, after) if before is None else figures(metric, before, after)
        return Dot(x(place), y(after), line[place], text, tone(metric, before, after))

    dots = [dot(*move) for move in moves] if len(moves) <= _MOST_DOTS else []
    dates = [Date(0, "start", line[0].committed)]
    if len(line) > 2:
        dates.append(Date(50, "middle", line[len(line) // 2].committed))
    if len(line) > 1:
        dates.append(Date(100, "end", line[-1].committed))
    grid = [(y(tick), f"{tick // 1024}K" if tick and tick % 1024 == 0 else str(tick)) for tick in ticks]
    return Chart(metric.title, _description(metric, known), grid, dates, "".join(path), dots, limit and y(limit))


def tone(metric: Metric, before: int | None, after: int | None) -> Tone:
    if before is None or after is None or before == after:
        return ""
    return "bad" if metric.worsening(before, after) > 0 else "good"


def _ticks(most: int) -> range:
    """From 0 to `most` or beyond, by a power of two, as registers and bytes come."""
    step = 1 << ((most - 1) // _MOST_INTERVALS).bit_length()
    return range(0, most + step, step)


def _description(metric: Metric, known: list[int]) -> str:
    if not known:
        return "unknown"
    if min(known) == max(known):
        return f"{figures(metric, known[0])} throughout"
    return f"between {min(known)} and {figures(metric, max(known))}, last {figures(metric, known[-1])}"
