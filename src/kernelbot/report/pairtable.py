"""A listing of pairs as a table."""

from collections.abc import Sequence
from typing import NamedTuple

from kernelbot.model.findings import kind_of
from kernelbot.model.metrics import COUNTERS, METRICS, Metric
from kernelbot.model.result import Pair, Result
from kernelbot.model.shortening import short_names
from kernelbot.model.symbols import stable_name
from kernelbot.model.text import plain
from kernelbot.report.links import Links
from kernelbot.report.listings import Listing
from kernelbot.report.table import (
    MISSING,
    Cell,
    Column,
    Table,
    Tone,
    column,
    figure_columns,
    figures,
    kernel_cells,
    target_column,
)


class Context(NamedTuple):
    """What the tables of one report share."""

    result: Result
    links: Links
    several_binaries: bool
    several_targets: bool

    @classmethod
    def of(cls, result: Result, links: Links) -> "Context":
        # Two single files are one binary, whatever their names.
        base = {pair.base.binary for pair in result.pairs if pair.base}
        head = {pair.head.binary for pair in result.pairs if pair.head}
        targets = {pair.kernel.target for pair in result.pairs}
        return cls(result, links, len(base) > 1 or len(head) > 1, len(targets) > 1)

    def source(self, pair: Pair) -> str | None:
        side = self.result.head if pair.head else self.result.base
        return self.links.source(side.commit, pair.kernel.file, pair.kernel.line)


def table(listing: Listing, context: Context, most: int | None = None) -> Table:
    rows = listing.rows[:most]
    pairs = [row[0] for row in rows]
    kernels = [pair.kernel for pair in pairs]
    named = zip(kernel_cells(kernels), pairs, strict=True)
    columns = [Column("Kernel", "kernel", [cell._replace(url=context.source(p), note=_note(p)) for cell, p in named])]
    if context.several_binaries:
        columns.append(column("Binary", "code", (kernel.binary for kernel in kernels)))
    if context.several_targets or any(len(row) > 1 for row in rows):
        columns.append(target_column([pair.kernel for pair in row] for row in rows))
    columns += figure_columns(kernels) if listing.topic in ("added", "removed") else _moves(pairs)
    return Table(columns + _evidence(pairs), _rest(listing.listable - sum(map(len, rows)), listing.explained))


def _moves(pairs: Sequence[Pair]) -> list[Column]:
    moved = [metric for metric in METRICS.values() if any(_moved(pair, metric) for pair in pairs)]
    return [
        Column(metric.title, "figure", [Cell(figures(metric, *_values(p, metric)), tone(p, metric)) for p in pairs])
        for metric in moved
    ]


def _moved(pair: Pair, metric: Metric) -> bool:
    """Code size moves with almost any edit, so it counts only where the policy limits it."""
    if metric not in COUNTERS or pair.base is None:
        return metric.key in pair.breaches
    return metric.moved(pair.base, pair.kernel)


def _values(pair: Pair, metric: Metric) -> list[int | None]:
    return [metric.of(kernel) for kernel in (pair.base, pair.head) if kernel]


def tone(pair: Pair, metric: Metric) -> Tone:
    """Bad where a figure breaks the policy, and good where it got better by as much as would have broken it."""
    if metric.key in pair.breaches:
        return "bad"
    if pair.base is None or pair.head is None or metric.allowance is None:
        return ""
    return "good" if metric.gain(pair.base, pair.head) > metric.allowance else ""


def _evidence(pairs: Sequence[Pair]) -> list[Column]:
    edited = {True: "yes", False: "no", None: MISSING}
    columns = [
        column("GPU time", "figure", (_percent(pair.share) for pair in pairs)),
        column("Edited", "text", (edited[pair.edited] for pair in pairs)),
    ]
    return [each for each in columns if any(cell.text != MISSING for cell in each.cells)]


def _note(pair: Pair) -> str:
    return plain(", ".join(filter(None, [*remarks(pair), earlier_name(pair)])), 200)


def earlier_name(pair: Pair) -> str:
    """`was NAME` for a renamed kernel, `from NAME` for one that was split off, and nothing for any other."""
    base, head = pair.base, pair.head
    if not (base and head) or base.symbol == head.symbol or stable_name(base.symbol) == stable_name(head.symbol):
        return ""
    names = short_names([base.symbol, head.symbol], 40)
    old, new = names[base.symbol], names[head.symbol]
    return f"{'from' if pair.origin else 'was'} {old}" if old != new else ""


def remarks(pair: Pair) -> list[str]:
    """Which copy a kernel is, and why it does not fail."""
    waiver = pair.waiver or ("unstable" if pair.unstable else None)
    traded = pair.explained_by if pair.breaches and pair.explained_by and kind_of(pair.explained_by).headline else None
    return [remark for remark in (pair.copy, "new" if pair.origin and pair.base else None, waiver, traded) if remark]


def _percent(share: float | None) -> str:
    if share is None:
        return MISSING
    return "<0.1%" if share < 0.1 else f"{share:.1f}%"


def _rest(unlisted: int, explained: int) -> str:
    parts = [f"{unlisted:,} more not listed here"] if unlisted else []
    parts += [f"{explained:,} more that a finding covers"] if explained else []
    return f"… and {', and '.join(parts)}." if parts else ""
