"""The pairs of a result in lists, ranked by harm, and each list as a table. Copies and instances share a row.

Titles count kernels, as findings do: one kernel on three targets is one.
"""

from collections import defaultdict
from collections.abc import Callable, Container, Hashable, Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Literal, NamedTuple, TypeVar

from msgspec.structs import replace

from kernelbot.model.families import Families, Family
from kernelbot.model.findings import kind_of
from kernelbot.model.harm import by_harm
from kernelbot.model.launch import AS_MANY_AS_FIT, Launch, differing_fields, launch_moved
from kernelbot.model.metrics import COUNTERS, METRICS, OCCUPANCY, Metric, counters, counters_moved
from kernelbot.model.result import Pair, Result, Status, Waiver, as_judged, as_launched, count_kernels, uncompared
from kernelbot.model.shortening import short_names
from kernelbot.model.symbols import stable_name
from kernelbot.model.text import counted, plain
from kernelbot.report import times
from kernelbot.report.links import Links
from kernelbot.report.table import (
    MISSING,
    Cell,
    Column,
    RowFold,
    Table,
    Tone,
    column,
    figure_columns,
    figures,
    kernel_cells,
    percent,
    targets_of,
)

Topic = Status | Literal["named", "slower", "equal-figures"]
"""A status, or else: the kernels of a warning or failure that the main table does not show, those that have nothing
to show but their time, and those that have nothing but other code."""

Item = TypeVar("Item")

Records = list[Pair]
"""Of one kernel, the worst first."""

STATUS_WORDS: dict[str, str] = {
    "regressed": "regressed",
    "added": "added",
    "removed": "removed",
    "improved": "lighter",  # Fewer registers say nothing of speed.
    "changed": "changed",
    "unchanged": "unchanged",
    "uncompared": "",
}
WAIVER_WORDS: dict[Waiver | None, str] = {"timed": "no slower"}

# In the order of a report. A topic without rows is only counted.
_MOST_ROWS: dict[Topic, int] = {
    "regressed": 20,
    "named": 10,
    "slower": 0,
    "uncompared": 10,
    "added": 10,
    "removed": 10,
    "improved": 10,
    "changed": 10,
    "equal-figures": 0,
    "unchanged": 0,
}
_MOVED: tuple[Topic, ...] = ("regressed", "named", "slower", "improved", "changed")
_FOLD_VERBS: dict[Topic, str] = {"added": "came", "removed": "went", "uncompared": "head has"}
_MOST_INSTANCES = 20  # Beneath one row.
_LAUNCH_NOUNS = {"workgroup": "threads", "groups": "blocks", "lds": "B of dynamic LDS", "maps": "changed maps"}


class Row(NamedTuple):
    records: Records  # For a template, those of its worst instance.
    family: Family | None = None
    instances: Sequence[Records] = ()  # Those of the family that have figures to show, the worst first.


class Listing(NamedTuple):
    topic: Topic
    title: str
    rows: Sequence[Row] = ()
    listable: Sequence[Pair] = ()  # Its pairs, less those for which a wide finding or an earlier row stands in.
    explained: int = 0  # The kernels that are left out for that reason.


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


def shown_pairs(result: Result) -> list[Pair]:
    """The pairs, each with the status, the base and the occupancy that a reader is told of."""
    if result.base.failure:  # Releases up to 1.3 stored them as added.
        return list(map(uncompared, result.pairs))
    shown = map(_shown, result.pairs, as_judged(result.pairs))
    return [as_launched(pair) if pair.waves else pair for pair in shown]


def listings(result: Result) -> list[Listing]:
    pairs = shown_pairs(result)
    by_topic = _by_topic(result, pairs)
    lister = _Lister(result, pairs, by_topic)
    found = (lister.listing(topic) for topic, positions in by_topic.items() if positions and topic != "slower")
    # The kernels of a warning are counted by the warning.
    return [listing for listing in found if listing.rows or not (listing.topic == "named" and listing.explained)]


def table(listing: Listing, context: Context, most: int) -> Table:
    rows = listing.rows[:most]
    beneath = [row.instances[: min(most, _MOST_INSTANCES)] for row in rows]
    columns = _columns(listing.topic, [*(row.records for row in rows), *chain(*beneath)], context)
    folds, start = [], len(rows)
    for at, (row, instances) in enumerate(zip(rows, beneath, strict=True)):
        if row.family:
            name = row.family.template.name
            columns[0].cells[at] = columns[0].cells[at]._replace(text=name, note=_family_note(listing.topic, row))
            rest = _unlisted(len(row.instances) - len(instances))
            its = Table(_part(columns, start, start + len(instances)), rest and f"… and {rest}.")
            folds.append(RowFold(at, name, _fold_title(listing.topic, row), len(row.instances), its))
            start += len(instances)
    return Table(_part(columns, 0, len(rows)), _rest(listing, rows), tuple(folds))


def share_of(pair: Pair) -> float | None:
    """Of the GPU's time, by this comparison's own run or else by the profile."""
    return pair.time.share if pair.time else pair.share


def launch_of(pair: Pair) -> str:
    """How its launch changed, and the launch that its waves are for if they moved."""
    waves, base, head = pair.waves, pair.base, pair.head
    if not (base and head):
        return ""
    fields, words = differing_fields(base.launches, head.launches), []
    shows_waves = OCCUPANCY.moved(base, head) or OCCUPANCY.key in pair.breaches
    # OpenMP's default would fill the column with one number.
    if (
        waves
        and waves.head_launch.workgroup
        and (waves.launch_differs or (shows_waves and waves.head_launch.source != "default"))
    ):
        sizes = launch_moved(waves.base_launch, waves.head_launch)
        words.append(f"if {sizes}" if waves.losing_sizes else sizes)
        fields = [field for field in fields if not waves.launch_differs or field not in ("workgroup", "lds")]
    # Any new variable changes the maps, so that is worth a word only where nothing else moved.
    for field in (field for field in fields if field != "maps" or not counters_moved(base, head)):
        noun = "teams" if field == "groups" and head.execution_mode else _LAUNCH_NOUNS[field]
        sides = (_sizes(kernel.launches, field) for kernel in (base, head))
        words.append(noun if field == "maps" else f"{' → '.join(sides)} {noun}")
    return ", ".join(words)


def _sizes(launches: Sequence[Launch], field: str) -> str:
    values = sorted({getattr(launch, field) for launch in launches})
    return " or ".join("auto" if (field, value) == ("groups", AS_MANY_AS_FIT) else f"{value:,}" for value in values)


def tone(pair: Pair, metric: Metric) -> Tone:
    """Bad where a figure breaks the policy, and good where it got better by as much as would have broken it."""
    if metric.key in pair.breaches:
        return "bad"
    if pair.base is None or pair.head is None or metric.allowance is None:
        return ""
    return "good" if metric.gain(pair.base, pair.head) > metric.allowance else ""


def earlier_name(pair: Pair) -> str:
    """`was NAME` for a renamed kernel, `from NAME` for one that was split off, and nothing for any other."""
    base, head = pair.base, pair.head
    if not (base and head) or base.symbol == head.symbol or stable_name(base.symbol) == stable_name(head.symbol):
        return ""
    names = short_names([base, head], 40)
    old, new = names[base.symbol], names[head.symbol]
    return f"{'from' if pair.origin else 'was'} {old}" if old != new else ""


def remarks(pair: Pair) -> list[str]:
    """Which copy a kernel is, what it is held against, and why it does not fail."""
    base, kernel = pair.base, pair.kernel
    retargeted = f"{base.target} → {kernel.target}" if base and base.target != kernel.target else None
    waiver = WAIVER_WORDS.get(pair.waiver, pair.waiver) or ("unstable" if pair.unstable else None)
    traded = pair.explained_by if pair.breaches and pair.explained_by and kind_of(pair.explained_by).headline else None
    if waiver == "slight" and traded:
        waiver = None
    return list(filter(None, [pair.copy, "new" if pair.origin and base else None, retargeted, waiver, traded]))


def _shown(pair: Pair, judged: Pair) -> Pair:
    if pair.origin and pair.breaches and judged.base:  # A copy that is worse than its origin.
        return replace(judged, status="regressed")
    if pair.base and not judged.base:  # A stub that gained a body.
        return replace(judged, status="regressed" if pair.status == "regressed" else "added")
    if pair.status == "unchanged" and pair.code_differs:  # As releases before 1.3 stored it.
        return replace(pair, status="changed")
    return pair


def _topic(pair: Pair, *, is_named: bool) -> Topic:
    if pair.time and pair.time.lost and pair.status in ("changed", "unchanged"):
        return "named" if counters_moved(pair.base, pair.head) else "slower"  # The timed kernels' table has it.
    is_folded = pair.explained_by is not None and kind_of(pair.explained_by).rows == "fold"
    if is_named and (is_folded or pair.status in ("changed", "unchanged")):
        return "named"
    return "equal-figures" if pair.status == "changed" and not _has_figures(pair) else pair.status


def _has_figures(pair: Pair) -> bool:
    return counters_moved(pair.base, pair.head) or bool(launch_of(pair))


def _by_topic(result: Result, pairs: list[Pair]) -> dict[Topic, list[int]]:
    loud = [each for each in result.findings if each.severity != "advice" and kind_of(each.code).rows == "fold"]
    named = {at for finding in loud for at in finding.pairs}
    by_topic: dict[Topic, list[int]] = {topic: [] for topic in _MOST_ROWS}
    for at, pair in enumerate(pairs):
        by_topic[_topic(pair, is_named=at in named)].append(at)
    # A kernel that differs on one target is not unchanged, nor are its counters equal, because of another.
    differing = {pairs[at].kernel.symbol for topic in _MOVED for at in by_topic[topic]}
    for topic in ("equal-figures", "unchanged"):
        by_topic[topic] = [at for at in by_topic[topic] if pairs[at].kernel.symbol not in differing]
        differing.update(pairs[at].kernel.symbol for at in by_topic[topic])
    return by_topic


class _Lister:
    """Makes the listings in their order. A template has one row, in the first that holds any instance that moved."""

    def __init__(self, result: Result, pairs: list[Pair], by_topic: dict[Topic, list[int]]) -> None:
        self._result, self._pairs, self._by_topic = result, pairs, by_topic
        self._families, self._removed = Families(pairs), Families(pairs, of_removed=True)
        self._moved = {at for topic in (*_MOVED, "added") for at in by_topic[topic]}
        self._folded: set[int] = set()

    def listing(self, topic: Topic) -> Listing:
        pairs = [self._pairs[at] for at in self._by_topic[topic]]
        count = count_kernels(pairs)
        if topic == "named" and count == 1 and not any(p.breaches or _has_figures(p) for p in pairs):
            # The finding gives the name, and there is no figure to add.
            return Listing(topic, "1 with equal figures")
        title = _title(topic, count, self._result)
        if not _MOST_ROWS[topic]:
            return Listing(topic, title)
        positions = [at for at in self._by_topic[topic] if at not in self._folded]
        positions = [at for at in positions if topic == "named" or not self._pairs[at].explained_by]
        listable = [self._pairs[at] for at in positions]
        return Listing(topic, title, self._worst_rows(topic, positions), listable, count - count_kernels(listable))

    def _worst_rows(self, topic: Topic, positions: list[int]) -> list[Row]:
        """Records with equal figures share a row. If that leaves too many rows, so do all the records of a kernel."""
        most = _MOST_ROWS[topic]
        rows = list(islice(self._rows(positions, self._moved if topic in _MOVED else set(positions)), most + 1))
        exact = [
            row
            for each in rows
            for row in ([each] if each.family else map(Row, _grouped(each.records, _shown_figures)))
        ]
        return sorted(exact, key=lambda row: by_harm(row.records[0])) if len(exact) <= most else rows[:most]

    def _rows(self, positions: list[int], foldable: Container[int]) -> Iterator[Row]:
        for own in self._by_kernel(sorted(positions, key=lambda at: by_harm(self._pairs[at]))):
            if own[0] in self._folded:
                continue
            records = [self._pairs[at] for at in own]
            family = self._families.of(own[0]) or self._removed.of(own[0])
            relatives = [at for at in family.positions if at in foldable and at not in self._folded] if family else []
            instances = [[self._pairs[at] for at in its] for its in self._by_kernel(relatives)]
            if count_kernels(its[0] for its in instances) > 1:
                self._folded.update(relatives)
                yield Row(records, family, instances)
            else:
                yield Row(records)

    def _by_kernel(self, positions: list[int]) -> Iterable[list[int]]:
        return _grouped(positions, lambda at: _identity(self._pairs[at]))


def _title(topic: Topic, count: int, result: Result) -> str:
    match topic:
        case "named" if result.timing:  # The heading may count more, which have only their times to show.
            return f"Figures of {counted(count, 'kernel')}"
        case "named":
            return f"The {count:,} kernels" if count > 1 else "The kernel's figures"
        case "changed":
            return counted(count, "small change")
        case "equal-figures":
            return f"{count:,} changed with equal figures"
        case "uncompared":
            return f"{counted(count, 'kernel')} in head"
    return f"{count:,} {STATUS_WORDS[topic]}"


def _columns(topic: Topic, rows: Sequence[Records], context: Context) -> list[Column]:
    pairs = [row[0] for row in rows]
    kernels = [pair.kernel for pair in pairs]
    named = zip(kernel_cells(kernels), pairs, strict=True)
    columns = [Column("Kernel", "kernel", [cell._replace(url=context.source(p), note=_note(p)) for cell, p in named])]
    if context.several_binaries:
        columns.append(column("Binary", "code", (kernel.binary for kernel in kernels)))
    if context.several_targets or any(len(row) > 1 for row in rows):
        columns.append(column("Target", "text", map(_targets, rows)))
    if any(pair.time for pair in pairs):
        columns.append(Column("Time", "figure", [times.time_cell(pair.time) for pair in pairs]))
    columns += _moves(pairs) if topic in _MOVED else figure_columns(kernels)
    if any(launches := [launch_of(pair) for pair in pairs]):
        columns.append(column("Launch", "text", (launch or MISSING for launch in launches)))
    return columns + _evidence(pairs)


def _part(columns: list[Column], start: int, end: int) -> list[Column]:
    return [each._replace(cells=each.cells[start:end]) for each in columns]


def _family_note(topic: Topic, row: Row) -> str:
    """The row has the figures of one instance."""
    assert row.family
    if topic not in _MOVED:
        return f"the heaviest of {count_kernels(records[0] for records in row.instances):,} instances"
    first = row.records[0]
    which = "the worst" if first.breaches else "the best" if topic == "improved" else "one"
    waiver = WAIVER_WORDS.get(first.waiver, first.waiver) if first.waiver != "slight" else None
    return f"{which} of {row.family.size:,} instances" + (f", {waiver}" if waiver else "")


def _fold_title(topic: Topic, row: Row) -> str:
    count = counted(count_kernels(records[0] for records in row.instances), "instance")
    moved = "moved or came" if any(records[0].base is None for records in row.instances) else "moved"
    return f"the {count} that {_FOLD_VERBS.get(topic, moved)}"


def _grouped(items: Iterable[Item], key: Callable[[Item], Hashable]) -> Iterable[list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups.values()


def _identity(pair: Pair) -> Hashable:
    return pair.kernel.symbol, pair.kernel.binary, pair.waiver


def _shown_figures(pair: Pair) -> Hashable:
    breached = tuple(tuple(_values(pair, METRICS[key])) for key in pair.breaches if key in METRICS)
    sides = pair.base and counters(pair.base), pair.head and counters(pair.head)
    return sides, pair.breaches, breached, pair.time, pair.share, pair.edited


def _targets(row: Records) -> str:
    """A row has the figures of its first record, and so names no other unless theirs are the same."""
    if len(set(map(_shown_figures, row))) > 1:
        return f"{row[0].kernel.target} ({'best' if row[0].status == 'improved' else 'worst'} of {len(row):,})"
    return targets_of([pair.kernel for pair in row])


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


def _evidence(pairs: Sequence[Pair]) -> list[Column]:
    edited = {True: "yes", False: "no", None: MISSING}
    columns = [
        column("GPU time", "figure", (percent(share_of(pair)) for pair in pairs)),
        column("Edited", "text", (edited[pair.edited] for pair in pairs)),
    ]
    return [each for each in columns if any(cell.text != MISSING for cell in each.cells)]


def _note(pair: Pair) -> str:
    return plain(", ".join(filter(None, [*remarks(pair), earlier_name(pair)])), 200)


def _unlisted(count: int) -> str:
    return f"{count:,} more not listed here" if count > 0 else ""


def _rest(listing: Listing, rows: Sequence[Row]) -> str:
    shown = {id(pair) for row in rows for records in (row.records, *row.instances) for pair in records}
    listed = [pair for pair in listing.listable if id(pair) in shown]
    parts = []
    if unlisted := _unlisted(count_kernels(listing.listable) - count_kernels(listed)):
        parts.append(unlisted)
    elif len(listed) < len(listing.listable):
        parts.append("more targets or copies of these")
    if listing.explained:
        parts.append(f"{listing.explained:,} more that a finding covers")
    return f"… and {', and '.join(parts)}." if parts else ""
