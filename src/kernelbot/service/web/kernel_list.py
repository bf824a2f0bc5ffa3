"""The table of a repository's kernels."""

from collections.abc import Sequence
from typing import NamedTuple

from kernelbot.model.snapshot import Kernel
from kernelbot.report.ranking import weight
from kernelbot.report.table import Column, column, figure_columns
from kernelbot.service.web import asking
from kernelbot.service.web.latest import Latest

_ROWS = 15


class Row(NamedTuple):
    track: int
    kernel: Kernel
    removed_by: str | None = None  # A commit.


class KernelList(NamedTuple):
    rows: Sequence[Row]
    columns: list[Column]  # Those that follow the name.
    page: asking.Page
    others: int  # The matches among the kernels that were not asked for: the removed, or the present.


def listing(latest: Latest, search: str, *, removed: bool) -> KernelList:
    """The present kernels with the worst first, or the removed ones with the latest first."""
    weigh = weight("worst")
    present = [Row(track, kernel) for track, kernel in latest.kernels.items()]
    present.sort(key=lambda row: weigh(row.kernel), reverse=True)
    gone = [Row(*each) for each in latest.removed]
    every = [row.kernel for row in (*present, *gone)]
    if search:
        present, gone = ([row for row in rows if latest.names.finds(search, row.kernel)] for rows in (present, gone))
    wanted, others = (gone, present) if removed else (present, gone)
    page = asking.page(len(wanted), _ROWS)
    shown = [row.kernel for row in page.of(wanted)]
    columns = figure_columns(shown)
    if len({kernel.binary for kernel in every}) > 1:
        columns.append(column("Binary", "code", (kernel.binary for kernel in shown)))
    if len({kernel.target for kernel in every}) > 1:
        columns.append(column("Target", "text", (kernel.target for kernel in shown)))
    return KernelList(page.of(wanted), columns, page, len(others))
