"""The kernels of one scan: which are chosen, their order, and the report's tables of totals and of the worst."""

import fnmatch
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from heapq import nlargest
from itertools import chain, compress, groupby
from operator import attrgetter
from pathlib import Path

from msgspec.structs import replace

from kernelbot.model import harm
from kernelbot.model.metrics import METRICS, OCCUPANCY, SCRATCH, VGPR, VGPR_SPILLS, Metric, counters
from kernelbot.model.occupancy import savings
from kernelbot.model.processors import family_of
from kernelbot.model.snapshot import LONGEST_STUB, Image, Kernel, Snapshot
from kernelbot.model.text import counted
from kernelbot.report import explain_command
from kernelbot.report.table import MISSING, Column, Table, column, figure_columns, figures, kernel_cells, target_column

Weight = Callable[[Kernel], float]
"""More is worse."""

SORTS = ("worst", *(key.replace("_", "-") for key in METRICS))
USUAL_ROWS = 20
HTML_ROWS = 50_000

_UNKNOWN = float("-inf")
_MOST_IMAGES = 50


@dataclass(frozen=True)
class Inventory:
    """Each part is worked out when a format asks for it."""

    kernels: list[Kernel]
    sort: str
    top: int | None  # The number of rows. 0 is all, and None leaves it to the format.
    paths: Sequence[str] = ()  # Those that were scanned.

    @cached_property
    def images(self) -> dict[Image, list[Kernel]]:
        images: dict[Image, list[Kernel]] = defaultdict(list)
        for image, run in groupby(self.kernels, attrgetter("binary", "target")):
            images[Image(*image)] += run
        return images

    @property
    def binaries(self) -> set[str]:
        return {image.binary for image in self.images}

    @property
    def targets(self) -> set[str]:
        return {image.target for image in self.images}

    @property
    def heading(self) -> str:
        binaries, targets = counted(len(self.binaries), "binary", "binaries"), counted(len(self.targets), "target")
        return f"{counted(len(self.kernels), 'kernel')} in {binaries} for {targets}"

    @property
    def totals(self) -> Table:
        return _totals(self.images, fold=self.top != 0 and len(self.images) > max(self.top or 0, _MOST_IMAGES))

    @property
    def caption(self) -> str:
        return "Worst first" if self.sort == "worst" else f"Worst first, by {self.sort}"

    @cached_property
    def real(self) -> list[Kernel]:
        return without_stubs(self.kernels)

    @cached_property
    def worst(self) -> Table:
        rows = _worst_rows(self.real, self.sort, USUAL_ROWS if self.top is None else self.top)
        unlisted, stubs = len(self.real) - sum(map(len, rows)), len(self.kernels) - len(self.real)
        rest = [f"{unlisted:,} more (see --top)"] if unlisted else []
        rest += [counted(stubs, "stub")] if stubs else []
        columns = _worst(rows, self.sort, len(self.binaries) > 1, len(self.targets) > 1)
        return Table(columns, f"… and {' and '.join(rest)}." if rest else "")

    @property
    def explain(self) -> str | None:
        """The command for the first row."""
        first = max(self.real, key=weight(self.sort), default=None)
        return explain_command.for_kernel(first, self.paths) if first else None


def inventory(kernels: list[Kernel], sort: str, top: int | None, paths: Sequence[Path] = ()) -> Inventory:
    # `explain` needs code, which a saved scan lacks. Without the paths, the command names the kernel's binary.
    return Inventory(kernels, sort, top, [] if any(path.suffix == ".json" for path in paths) else list(map(str, paths)))


def without_stubs(kernels: list[Kernel]) -> list[Kernel]:
    """A stub is a template that does nothing on its target."""
    return [k for k in kernels if k.code_size is None or k.code_size > LONGEST_STUB]


def on_targets(kernels: list[Kernel], typed: Sequence[str]) -> list[Kernel]:
    """`gfx90a` also stands for `gfx90a:xnack-`. Lists are taken as compilers and CMake spell them."""
    patterns = [f"{pattern}:*" for pattern in re.split(r"[,;\s]+", " ".join(typed).lower())]
    targets = {kernel.target for kernel in kernels}
    wanted = {target for target in targets if any(fnmatch.fnmatchcase(f"{target}:", p) for p in patterns)}
    return [kernel for kernel in kernels if kernel.target in wanted]


def part_of(snapshot: Snapshot, kernels: list[Kernel]) -> Snapshot:
    """A scan of these kernels alone. One that was left out must not look as if it were missing from its image."""
    if len(kernels) == len(snapshot.kernels):
        return replace(snapshot, kernels=kernels)
    kept = {kernel.binary for kernel in kernels}
    binaries = tuple(replace(binary, registered=()) for binary in snapshot.binaries if binary.path in kept)
    return replace(snapshot, binaries=binaries, kernels=kernels)


def weight(sort: str) -> Weight:
    if sort == "worst":
        return _pressure
    metric = METRICS[sort.replace("-", "_")]
    return lambda kernel: _UNKNOWN if (value := metric.of(kernel)) is None else metric.worsening(0, value)


def worst_records(kernels: list[Kernel], sort: str, top: int) -> list[Kernel]:
    return nlargest(top or len(kernels), kernels, key=weight(sort))


def _worst_rows(kernels: list[Kernel], sort: str, top: int) -> list[list[Kernel]]:
    """The records of a kernel that have equal figures on like processors share a row."""
    weigh = weight(sort)
    weights = list(map(weigh, kernels))
    # Records of unequal weight never share a row, so only the heaviest need folding.
    lightest = min(nlargest(top, set(weights)), default=_UNKNOWN)
    rows: dict[object, list[Kernel]] = {}
    for kernel in compress(kernels, [each >= lightest for each in weights]):
        key = kernel.symbol, kernel.binary, family_of(kernel.target), counters(kernel), weigh(kernel)
        rows.setdefault(key, []).append(kernel)
    return nlargest(top or len(rows), rows.values(), key=lambda row: weigh(row[0]))


def next_wave(kernel: Kernel) -> str:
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


def _pressure(kernel: Kernel) -> float:
    """VGPRs settle ties."""
    return _pressure_of(kernel.target, kernel.occupancy, kernel.scratch, kernel.dynamic_stack, kernel.vgpr)


@cache
def _pressure_of(target: str, waves: int | None, scratch: int | None, stack: bool | None, vgpr: int | None) -> float:
    family = family_of(target)
    lost = 1 - waves / family.max_waves if waves and family else 0
    return harm.weight(lost, scratch or 0, bool(stack)) + (vgpr or 0) / 1e7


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
        column("To gain a wave", "text", map(next_wave, kernels)),
    ]
