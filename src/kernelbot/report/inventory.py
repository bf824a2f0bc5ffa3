"""What the report on one scan says: totals, then the worst kernels."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import chain, groupby
from operator import attrgetter
from typing import NamedTuple

from kernelbot.model.metrics import METRICS, OCCUPANCY, SCRATCH, VGPR, VGPR_SPILLS, Metric
from kernelbot.model.occupancy import savings
from kernelbot.model.processors import family_of
from kernelbot.model.snapshot import Image, Kernel
from kernelbot.model.wording import counted
from kernelbot.report.ranking import without_stubs, worst_rows
from kernelbot.report.table import Column, Table, column, figure_columns, kernel_cells, target_column
from kernelbot.report.text import MISSING, figures

_MOST_IMAGES = 50


class Inventory(NamedTuple):
    heading: str
    totals: Table
    caption: str
    worst: Table


def inventory(kernels: list[Kernel], sort: str, top: int) -> Inventory:
    """`top` is the number of rows, or 0 for all."""
    images: dict[Image, list[Kernel]] = defaultdict(list)
    for image, run in groupby(kernels, attrgetter("binary", "target")):
        images[Image(*image)] += run
    binaries, targets = (len(set(names)) for names in zip(*images, strict=True))
    real = without_stubs(kernels)
    rows = worst_rows(real, sort, top)
    unlisted, stubs = len(real) - sum(map(len, rows)), len(kernels) - len(real)
    rest = [f"{unlisted:,} more (see --top)"] if unlisted else []
    rest += [counted(stubs, "stub")] if stubs else []
    return Inventory(
        f"{counted(len(kernels), 'kernel')} in {counted(binaries, 'binary', 'binaries')}"
        f" for {counted(targets, 'target')}",
        _totals(images, fold=top != 0 and len(images) > max(top, _MOST_IMAGES)),
        "Worst first" if sort == "worst" else f"Worst first, by {sort}",
        Table(_worst(rows, sort, binaries > 1, targets > 1), f"… and {' and '.join(rest)}." if rest else ""),
    )


def _totals(images: dict[Image, list[Kernel]], fold: bool) -> Table:
    groups: dict[Image, list[list[Kernel]]] = defaultdict(list)
    for image in sorted(images):
        groups[Image("", image.target) if fold else image].append(images[image])
    rows = [list(chain.from_iterable(group)) for group in groups.values()]
    stubs = [len(row) - len(without_stubs(row)) for row in rows]
    duplicates = [sum(map(_duplicates, group)) for group in groups.values()]
    columns = [
        column("Binaries", "figure", _numbers(map(len, groups.values())))
        if fold
        else column("Binary", "code", (image.binary for image in groups)),
        column("Target", "text", (image.target for image in groups)),
        column("Kernels", "figure", _numbers(map(len, rows))),
        *([column("Stubs", "figure", _numbers(stubs))] if any(stubs) else []),
        *([column("Duplicates", "figure", _numbers(duplicates))] if any(duplicates) else []),
        column("With scratch", "figure", (_users(row, SCRATCH) for row in rows)),
        column("With spills", "figure", (_users(row, VGPR_SPILLS) for row in rows)),
        column("Fewest waves", "figure", (_extreme(row, OCCUPANCY, min) for row in rows)),
        column("Most VGPRs", "figure", (_extreme(row, VGPR, max) for row in rows)),
        column("Most scratch", "figure", (_extreme(row, SCRATCH, max) for row in rows)),
    ]
    return Table(columns, "Binaries are added up by target. --top 0 lists each." if fold else "")


def _numbers(numbers: Iterable[int]) -> list[str]:
    return [f"{number:,}" for number in numbers]


def _duplicates(image: list[Kernel]) -> int:
    return len(image) - len(set(map(attrgetter("symbol"), image)))


def _users(kernels: list[Kernel], metric: Metric) -> str:
    is_known = any(metric.of(kernel) is not None for kernel in kernels)
    return f"{sum(map(bool, map(attrgetter(metric.key), kernels))):,}" if is_known else MISSING


def _extreme(kernels: list[Kernel], metric: Metric, pick: Callable[..., int | None]) -> str:
    return figures(metric, pick(set(map(attrgetter(metric.key), kernels)) - {None}, default=None))


def _worst(rows: Sequence[list[Kernel]], sort: str, several_binaries: bool, several_targets: bool) -> list[Column]:
    kernels = [row[0] for row in rows]
    sorted_by = [] if sort == "worst" else [METRICS[sort.replace("-", "_")]]
    return [
        Column("Kernel", "kernel", kernel_cells(kernels)),
        *([column("Binary", "code", (kernel.binary for kernel in kernels))] if several_binaries else []),
        *([target_column(rows)] if several_targets or any(len(row) > 1 for row in rows) else []),
        *figure_columns(kernels, list(dict.fromkeys([OCCUPANCY, VGPR, SCRATCH, *sorted_by]))),
        column("To gain a wave", "text", map(_next_wave, kernels)),
    ]


def _next_wave(kernel: Kernel) -> str:
    family = family_of(kernel.target)
    if kernel.occupancy is None or family is None:
        return MISSING
    if kernel.occupancy >= family.max_waves:
        return "at the maximum"
    return cuts(kernel, kernel.occupancy + 1) or "out of reach"


def cuts(kernel: Kernel, waves: int) -> str:
    """What would bring a kernel to `waves`, such as `8 fewer VGPRs`."""
    return " and ".join(
        f"{amount} B less {metric.noun}" if metric.unit else counted(amount, f"fewer {metric.noun.removesuffix('s')}")
        for metric, amount in savings(kernel, waves).items()
    )
