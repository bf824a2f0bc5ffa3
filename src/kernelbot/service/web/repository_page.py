"""What a repository's page says of one line of its history."""

from collections import Counter
from itertools import pairwise
from typing import NamedTuple

from kernelbot.compare.diagnoses.shipped import NEAR_THE_CAP
from kernelbot.model import symbols
from kernelbot.model.metrics import Metric
from kernelbot.model.snapshot import Image, Kernel
from kernelbot.model.wording import counted
from kernelbot.report.ranking import named, worst_records
from kernelbot.report.table import Column, Table, column, figure_columns, kernel_cells
from kernelbot.service.history.timeline import Entry
from kernelbot.service.history.tracks import Tracked
from kernelbot.service.web.charts import Chart, chart

CLIFF = 512
_COUNT = Metric("kernels", "Kernels in the largest image")
_ROWS = 15
_CHANGES = 20


class Count(NamedTuple):
    image: Image | None  # The largest.
    tone: str
    remark: str
    chart: Chart
    changes: list[tuple[Entry, Entry]]  # Before and after, the latest first.


class KernelList(NamedTuple):
    table: Table
    tracks: list[int]
    start: int
    total: int
    page: int
    pages: int


def count(line: list[Entry], kernels: list[Kernel]) -> Count:
    sizes = Counter(kernel.image for kernel in kernels)
    image = max(sizes, key=sizes.__getitem__, default=None)
    offloads = any(kernel.image == image and symbols.parse(kernel.symbol).inode is not None for kernel in kernels)
    changes = [(before, after) for before, after in pairwise(line) if before.largest_image != after.largest_image]
    values = {place: entry.largest_image for place, entry in enumerate(line)}
    plot = chart(line, _COUNT, values, CLIFF if offloads else None)
    # A kernel more or less is neither good nor bad.
    plot = plot._replace(dots=[dot._replace(tone="") for dot in plot.dots])
    return Count(image, *_standing(line[-1].largest_image, offloads), plot, changes[::-1][:_CHANGES])


def _standing(size: int, offloads: bool) -> tuple[str, str]:
    if not size:
        return "fail", "This commit's build holds no GPU kernel."
    if not offloads:
        return "unchanged", f"The cliff at {CLIFF} kernels concerns OpenMP offload, which this image does not use."
    risk = "Around it, AMD's compilers can slow every kernel, unless the link has the stabilizing flag."
    if size < CLIFF:
        tone = "warn" if size > NEAR_THE_CAP else "pass"
        return tone, f"{counted(CLIFF - size, 'kernel')} short of the cliff. {risk}"
    where = f"{counted(size - CLIFF, 'kernel')} past" if size > CLIFF else "At"
    return "fail", f"{where} the cliff. {risk}"


def listing(latest: Tracked, search: str, page: int) -> KernelList:
    """One page of the kernels whose names hold `search`, worst first."""
    every = latest.snapshot.kernels
    ranked = worst_records(named(every, search) if search else every, "worst", 0)
    pages = max(1, -(-len(ranked) // _ROWS))
    page = min(max(page, 1), pages)
    start = (page - 1) * _ROWS
    shown = ranked[start : start + _ROWS]
    columns = [Column("Kernel", "kernel", kernel_cells(shown)), *figure_columns(shown)]
    if len({kernel.binary for kernel in every}) > 1:
        columns.append(column("Binary", "code", (kernel.binary for kernel in shown)))
    if len({kernel.target for kernel in every}) > 1:
        columns.append(column("Target", "text", (kernel.target for kernel in shown)))
    tracks = {id(kernel): track for track, kernel in latest.kernels().items()}
    return KernelList(Table(columns), [tracks[id(kernel)] for kernel in shown], start, len(ranked), page, pages)
