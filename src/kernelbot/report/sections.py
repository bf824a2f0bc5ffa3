"""The pairs of a result as tables: by status, ranked by harm, with the copies of a kernel folded."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from kernelbot.model.harm import by_harm
from kernelbot.model.metrics import COUNTERS, METRICS, Metric, counters
from kernelbot.model.names import readable, short_names
from kernelbot.model.result import Pair, Result, Status
from kernelbot.model.symbols import stable_name
from kernelbot.model.text import plain
from kernelbot.model.wording import counted
from kernelbot.report.links import Links
from kernelbot.report.table import Cell, Column, Table, Tone, column, figure_columns, kernel_cells, target_column
from kernelbot.report.text import MISSING, figures

STATUSES: tuple[Status, ...] = ("regressed", "added", "removed", "improved", "changed", "unchanged")
_MOST_ROWS: dict[Status, int] = {"regressed": 20, "added": 10, "removed": 10, "improved": 10, "changed": 10}
_MOST_INSTANCES = 5

Row = list[Pair]
"""Records of one kernel, the worst first."""


class Section(NamedTuple):
    status: Status
    title: str
    rows: list[Row]
    listable: int  # Its pairs, less those for which a wide finding stands in.
    explained: int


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


def sections(result: Result) -> list[Section]:
    by_status: dict[Status, list[Pair]] = {status: [] for status in STATUSES}
    for pair in result.pairs:
        by_status[pair.status].append(pair)
    return [_section(status, pairs, result) for status, pairs in by_status.items() if pairs]


def _section(status: Status, pairs: list[Pair], result: Result) -> Section:
    if status == "changed":
        title = counted(len(pairs), "small change")
    elif status == "added" and result.base.failure:
        title = f"{counted(len(pairs), 'kernel')} in head"
    else:
        title = f"{len(pairs):,} {status}"
    if status not in _MOST_ROWS:
        return Section(status, title, [], 0, 0)
    listable = [pair for pair in pairs if not pair.explained_by]
    return Section(status, title, _worst_rows(listable, _MOST_ROWS[status]), len(listable), len(pairs) - len(listable))


def _worst_rows(pairs: list[Pair], most: int) -> list[Row]:
    """Records with equal figures share a row. If that leaves too many rows, so do all the records of a kernel."""
    kernels = [sorted(records, key=by_harm) for records in _grouped(pairs, _identity)]
    if len(kernels) > most:
        return list(islice(_varied(_ranked(kernels)), most))
    exact = [row for records in kernels for row in _grouped(records, _figures)]
    return _ranked(exact if len(exact) <= most else kernels)


def _ranked(rows: list[Row]) -> list[Row]:
    return sorted(rows, key=lambda row: by_harm(row[0]))


def _varied(rows: Iterable[Row]) -> Iterator[Row]:
    """Hundreds of instances of one template would crowd out every other kernel."""
    instances: Counter[str] = Counter()
    for row in rows:
        function, is_template, _ = readable(row[0].kernel.symbol).partition("<")
        instances[function] += bool(is_template)
        if instances[function] <= _MOST_INSTANCES:
            yield row


def _grouped(pairs: Iterable[Pair], key: Callable[[Pair], Hashable]) -> Iterable[Row]:
    groups = defaultdict(list)
    for pair in pairs:
        groups[key(pair)].append(pair)
    return groups.values()


def _identity(pair: Pair) -> Hashable:
    return pair.kernel.symbol, pair.kernel.binary, pair.waiver


def _figures(pair: Pair) -> Hashable:
    return pair.base and counters(pair.base), pair.head and counters(pair.head), pair.breaches


def table(section: Section, context: Context, most: int | None = None) -> Table:
    rows = section.rows[:most]
    pairs = [row[0] for row in rows]
    kernels = [pair.kernel for pair in pairs]
    named = zip(kernel_cells(kernels), pairs, strict=True)
    columns = [Column("Kernel", "kernel", [cell._replace(url=context.source(p), note=_note(p)) for cell, p in named])]
    if context.several_binaries:
        columns.append(column("Binary", "code", (kernel.binary for kernel in kernels)))
    if context.several_targets or any(len(row) > 1 for row in rows):
        columns.append(target_column([pair.kernel for pair in row] for row in rows))
    columns += figure_columns(kernels) if section.status in ("added", "removed") else _moves(pairs)
    return Table(columns + _evidence(pairs), _rest(section.listable - sum(map(len, rows)), section.explained))


def _moves(pairs: Sequence[Pair]) -> list[Column]:
    moved = [metric for metric in METRICS.values() if any(_moved(pair, metric) for pair in pairs)]
    return [
        Column(metric.title, "figure", [Cell(figures(metric, *_values(p, metric)), tone(p, metric)) for p in pairs])
        for metric in moved
    ]


def _moved(pair: Pair, metric: Metric) -> bool:
    """Code size moves with almost any edit, so it counts only where the policy limits it."""
    return len(set(_values(pair, metric))) > 1 if metric in COUNTERS else metric.key in pair.breaches


def _values(pair: Pair, metric: Metric) -> list[int | None]:
    return [metric.of(kernel) for kernel in (pair.base, pair.head) if kernel]


def tone(pair: Pair, metric: Metric) -> Tone:
    """Bad where a figure breaks the policy, and good where it got better by as much as would have broken it."""
    if metric.key in pair.breaches:
        return "bad"
    if pair.base is None or pair.head is None or metric.allowance is None:
        return ""
    return "good" if (metric.harm(pair.base, pair.head) or 0) < -metric.allowance else ""


def _evidence(pairs: Sequence[Pair]) -> list[Column]:
    edited = {True: "yes", False: "no", None: MISSING}
    columns = [
        column("GPU time", "figure", (_percent(pair.share) for pair in pairs)),
        column("Edited", "text", (edited[pair.edited] for pair in pairs)),
    ]
    return [each for each in columns if any(cell.text != MISSING for cell in each.cells)]


def _note(pair: Pair) -> str:
    notes = remarks(pair)
    if pair.base and pair.head and stable_name(pair.base.symbol) != stable_name(pair.head.symbol):
        notes.append(f"was {short_names([pair.base.symbol], 40)[pair.base.symbol]}")
    return plain(", ".join(notes))


def remarks(pair: Pair) -> list[str]:
    """Why a pair does not fail, and whether it gave up one thing for another."""
    traded = pair.status == "regressed" and any(tone(pair, metric) == "good" for metric in COUNTERS)
    waiver = pair.waiver or ("unstable" if pair.unstable else None)
    return [*([waiver] if waiver else []), *(["trade"] if traded else [])]


def _percent(share: float | None) -> str:
    if share is None:
        return MISSING
    return "<0.1%" if share < 0.1 else f"{share:.1f}%"


def _rest(unlisted: int, explained: int) -> str:
    parts = [f"{unlisted:,} more not listed here"] if unlisted else []
    parts += [f"{explained:,} more that a finding covers"] if explained else []
    return f"… and {', and '.join(parts)}." if parts else ""
