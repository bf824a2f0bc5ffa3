"""What the pages say of a repository's kernels."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import NamedTuple

import msgspec
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from kernelbot.model.metrics import COUNTERS, OCCUPANCY, SCRATCH, VGPR, Metric
from kernelbot.model.names import readable
from kernelbot.model.processors import family_of
from kernelbot.model.shortening import short_name, short_names
from kernelbot.model.snapshot import Enumerators, Kernel
from kernelbot.model.text import plain
from kernelbot.report.inventory import weight
from kernelbot.report.table import MISSING, Cell, Column, column, figure_columns, figures
from kernelbot.service.history import timeline
from kernelbot.service.history.timeline import Removal
from kernelbot.service.store.tables import Point, TrackStep
from kernelbot.service.web import query
from kernelbot.service.web.branch import Branch, BranchCommit
from kernelbot.service.web.charts import Chart, chart, tone
from kernelbot.service.web.search import Search

_ROWS = 15

_CHARTED = (OCCUPANCY, VGPR, SCRATCH)


class Latest(NamedTuple):
    kernels: dict[int, Kernel]  # By track.
    removed: list[Removal]  # The latest first.
    names: Mapping[str, str]  # By symbol.
    past: Callable[[], Iterable[tuple[int, Kernel]]]  # Reads what the kernels that changed were, each with its track.

    @classmethod
    def of(cls, session: Session, repository_id: int, branch: Branch) -> "Latest":
        kernels = timeline.contents(session, branch.line[-1]).kernels()
        removed = timeline.removed(session, repository_id, branch.key, kernels.keys())
        # A commit may have been recorded since the branch was read.
        known = {entry.commit for entry in branch.line}
        removed = [each for each in removed if each.commit in known]
        names = names_of([*kernels.values(), *(each.kernel for each in removed)])
        return cls(kernels, removed, names, partial(_past, session, repository_id, branch.key))

    def name(self, kernel: Kernel) -> str:
        """Also for a kernel of the past, whose symbol may be no other's."""
        return self.names.get(kernel.symbol) or plain(short_name(kernel))

    def found_by(self, text: str) -> set[int]:
        """The tracks of the kernels that are called so, or else of those that once were."""
        search = Search(text)
        now = [*self.kernels.items(), *((each.track, each.kernel) for each in self.removed)]
        return search.among(now) or search.among(self.past())


class Row(NamedTuple):
    track: int
    kernel: Kernel
    removed_by: str | None = None  # A commit.


class KernelList(NamedTuple):
    rows: Sequence[Row]
    columns: list[Column]  # Those that follow the name.
    page: query.Page
    others: int  # The matches among the kernels that were not asked for: the removed, or the present.


class HistoryRow(NamedTuple):
    commit: BranchCommit
    previous: BranchCommit | None  # The commit that was measured before it.
    event: str
    cells: list[Cell]


class Story(NamedTuple):
    kernel: Kernel  # As it was last seen.
    gone: BranchCommit | None  # The commit that removed it.
    charts: list[tuple[str, Chart]]  # Each with the last value.
    metrics: list[Metric]
    rows: list[HistoryRow]  # The latest first.


@dataclass(frozen=True)
class _Siblings:
    """Equal wherever their names are, whatever their figures."""

    spellings: frozenset[tuple[str, Enumerators]]
    kernels: Iterable[Kernel] = field(compare=False)


def names_of(kernels: Iterable[Kernel]) -> Mapping[str, str]:
    """What tells an instance apart depends on its siblings, so pass them all, and not only those in view."""
    named = {(kernel.symbol, kernel.enumerators): kernel for kernel in kernels}
    return _names(_Siblings(frozenset(named), named.values()))


def listing(latest: Latest, search: str, *, removed: bool) -> KernelList:
    """The present kernels with the worst first, or the removed ones with the latest first."""
    weigh = weight("worst")
    present = [Row(track, kernel) for track, kernel in latest.kernels.items()]
    present.sort(key=lambda row: weigh(row.kernel), reverse=True)
    gone = [Row(*each) for each in latest.removed]
    every = [row.kernel for row in (*present, *gone)]
    if search:
        found = latest.found_by(search)
        present, gone = ([row for row in rows if row.track in found] for rows in (present, gone))
    wanted, others = (gone, present) if removed else (present, gone)
    page = query.page(len(wanted), _ROWS)
    shown = [row.kernel for row in page.of(wanted)]
    columns = figure_columns(shown)
    if len({kernel.binary for kernel in every}) > 1:
        columns.append(column("Binary", "code", (kernel.binary for kernel in shown)))
    if len({kernel.target for kernel in every}) > 1:
        columns.append(column("Target", "text", (kernel.target for kernel in shown)))
    return KernelList(page.of(wanted), columns, page, len(others))


def found_in(session: Session, repository_id: int, branches: Iterable[Branch], search: str) -> dict[str, int]:
    """For each of their keys in which it finds any, how many present kernels."""
    latest = ((branch.key, Latest.of(session, repository_id, branch)) for branch in branches if branch.line)
    return {key: count for key, each in latest if (count := len(each.found_by(search) & each.kernels.keys()))}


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


@lru_cache(maxsize=4)  # The names of a library of templates take seconds, and few commits change them.
def _names(siblings: _Siblings) -> dict[str, str]:
    return {symbol: plain(name) for symbol, name in short_names(siblings.kernels).items()}


def _past(session: Session, repository_id: int, key: str) -> Iterator[tuple[int, Kernel]]:
    steps = select(TrackStep.track, TrackStep.kernel).join(Point).where(*timeline.on_line(repository_id, key))
    changed = steps.with_only_columns(TrackStep.track).group_by(TrackStep.track).having(func.count() > 1)
    for track, kernel in session.execute(steps.where(TrackStep.track.in_(changed))):
        if kernel:
            yield track, msgspec.json.decode(kernel, type=Kernel)


def _event(before: Kernel | None, after: Kernel | None, arrival: str) -> str:
    if after is None:
        return "Removed"
    if before is None:
        return arrival
    if readable(before.symbol) != readable(after.symbol):
        return f"Renamed from {short_names([before, after])[before.symbol]}"
    return ""


def _cell(metric: Metric, before: Kernel | None, after: Kernel | None) -> Cell:
    if after is None:
        return Cell(MISSING)
    old, new = metric.of(before or after), metric.of(after)
    return Cell(figures(metric, old, new), tone(metric, old, new))
