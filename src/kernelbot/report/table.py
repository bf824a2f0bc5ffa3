"""A table, before a format gives it a form, and the wording of its cells."""

import re
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from kernelbot.model import symbols
from kernelbot.model import text as wording
from kernelbot.model.metrics import COUNTERS, DYNAMIC_STACK, OCCUPANCY, SCRATCH, VGPR, Metric
from kernelbot.model.shortening import short_names
from kernelbot.model.snapshot import Kernel
from kernelbot.model.text import plain

MISSING = "-"

_CODE = re.compile(r"`([^`]*)`")
_WIDEST = 200

Tone = Literal["", "bad", "good"]


class Cell(NamedTuple):
    """Its strings have been through `plain`."""

    text: str
    tone: Tone = ""
    place: str = ""  # Follows a kernel's name.
    url: str | None = None  # Of the place.
    note: str = ""  # Follows the place, where no wide table can push it out of sight.


class Column(NamedTuple):
    title: str
    kind: Literal["kernel", "code", "text", "figure"]
    cells: list[Cell]


class Table(NamedTuple):
    columns: list[Column]
    rest: str = ""  # A sentence that counts what is not listed.
    folds: tuple["RowFold", ...] = ()

    def rows(self) -> Iterable[tuple[Cell, ...]]:
        return zip(*(column.cells for column in self.columns), strict=True)


class RowFold(NamedTuple):
    """The instances of a template, beneath its row."""

    row: int
    name: str  # The template's.
    title: str  # Follows the name. Unlike that, it holds none of the user's text.
    size: int  # Its rows, with those that there was no room for.
    table: Table  # It has the columns of the table around it.


def column(title: str, kind: Literal["code", "text", "figure"], texts: Iterable[str]) -> Column:
    return Column(title, kind, [Cell(plain(text, _WIDEST)) for text in texts])


def kernel_cells(kernels: Sequence[Kernel]) -> list[Cell]:
    names = short_names(kernels)
    return [Cell(plain(names[kernel.symbol], _WIDEST), place=place(kernel)) for kernel in kernels]


def target_column(rows: Iterable[Sequence[Kernel]]) -> Column:
    """For rows that each stand for several records, of which the first gives the figures."""
    return column("Target", "text", map(targets_of, rows))


def targets_of(kernels: Sequence[Kernel]) -> str:
    targets = list(dict.fromkeys(kernel.target for kernel in kernels))
    return _some_of(targets) + (f" ({len(kernels):,} copies)" if len(kernels) > len(targets) else "")


def figure_columns(kernels: Sequence[Kernel], always: Sequence[Metric] = (OCCUPANCY, VGPR, SCRATCH)) -> list[Column]:
    """The counters of single kernels, but for those that are zero or unknown in every row."""
    metrics = [metric for metric in COUNTERS if metric in always or any(map(metric.of, kernels))]
    metrics += [metric for metric in always if metric not in metrics]
    return [column(metric.title, "figure", (figures(metric, metric.of(k)) for k in kernels)) for metric in metrics]


def place(kernel: Kernel) -> str:
    """The file and line, or else the line that the symbol holds: the regions of one procedure share a name."""
    return plain(wording.place(kernel.file, kernel.line or symbols.parse(kernel.symbol).line), _WIDEST)


def figures(metric: Metric, *values: int | None) -> str:
    """A value such as `28 B`, or a move such as `28 → 140 B`."""
    words = [_figure(metric, value) for value in dict.fromkeys(values)]
    return " → ".join(words) + (f" {metric.unit}" if metric.unit and values[-1] is not None else "")


def percent(share: float | None) -> str:
    if share is None:
        return MISSING
    return "<0.1%" if share < 0.1 else f"{share:.1f}%"


def spans(prose: str) -> list[tuple[str, bool]]:
    """The parts of a sentence, each with whether backticks marked it as code. None holds a backtick."""
    parts = _CODE.split(prose)
    return [(part.replace("`", "'"), index % 2 == 1) for index, part in enumerate(parts) if part.strip() or part == " "]


def _some_of(names: Sequence[str]) -> str:
    return ", ".join(names) if len(names) <= 2 else f"{names[0]} +{len(names) - 1}"


def _figure(metric: Metric, value: int | None) -> str:
    if value is None:
        return MISSING
    return ("yes" if value else "no") if metric is DYNAMIC_STACK else str(value)
