"""What a kernel's page says."""

from collections.abc import Mapping
from typing import NamedTuple

from kernelbot.model.metrics import COUNTERS, OCCUPANCY, SCRATCH, VGPR, Metric
from kernelbot.model.names import readable
from kernelbot.model.processors import family_of
from kernelbot.model.shortening import short_names
from kernelbot.model.snapshot import Kernel
from kernelbot.report.table import Cell
from kernelbot.report.text import MISSING, figures
from kernelbot.service.web.branch import Branch, Commit
from kernelbot.service.web.charts import Chart, chart, tone

_CHARTED = (OCCUPANCY, VGPR, SCRATCH)


class HistoryRow(NamedTuple):
    commit: Commit
    previous: Commit | None  # The commit that was measured before it.
    event: str
    cells: list[Cell]


class Story(NamedTuple):
    kernel: Kernel  # As it was last seen.
    gone: Commit | None  # The commit that removed it.
    charts: list[tuple[str, Chart]]  # Each with the last value.
    metrics: list[Metric]
    rows: list[HistoryRow]  # The latest first.


def story(branch: Branch, steps: Mapping[int, Kernel | None], now: Kernel | None) -> Story | None:
    """`steps` are by the id of their point. `now` is the kernel in the latest snapshot, where its line is current."""
    line, commits = branch.line, branch.measured
    by_index = {index: steps[entry.id] for index, entry in enumerate(line) if entry.id in steps}
    seen = [kernel for kernel in by_index.values() if kernel]
    if not seen:
        return None
    kernel = now or seen[-1]
    family = family_of(kernel.target)
    metrics = [metric for metric in COUNTERS if metric in _CHARTED or any(map(metric.of, seen))]
    rows, before = list[HistoryRow](), None
    for index, after in by_index.items():
        event = _event(before, after, "Oldest commit kept" if index == 0 else "Back" if rows else "Added")
        cells = [_cell(metric, before, after) for metric in metrics]
        rows.append(HistoryRow(commits[index], commits[index - 1] if index else None, event, cells))
        before = after

    def plot(metric: Metric) -> tuple[str, Chart]:
        values = {index: metric.of(step) if step else None for index, step in by_index.items()}
        limit = family.max_waves if family and metric is OCCUPANCY else None
        return figures(metric, metric.of(kernel)), chart(line, metric, values, limit)

    gone = None if before else rows[-1].commit
    return Story(kernel, gone, list(map(plot, _CHARTED)), metrics, rows[::-1])


def _event(before: Kernel | None, after: Kernel | None, arrival: str) -> str:
    if after is None:
        return "Removed"
    if before is None:
        return arrival
    if readable(before.symbol) != readable(after.symbol):
        return f"Renamed from {short_names([before.symbol, after.symbol])[before.symbol]}"
    return ""


def _cell(metric: Metric, before: Kernel | None, after: Kernel | None) -> Cell:
    if after is None:
        return Cell(MISSING)
    old, new = metric.of(before or after), metric.of(after)
    return Cell(figures(metric, old, new), tone(metric, old, new))
