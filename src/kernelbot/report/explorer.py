"""The data behind the table, the charts and the kernel's view of an HTML page. Its script only filters and draws."""

from collections import Counter, defaultdict
from collections.abc import Container, Hashable, Sequence
from functools import cache
from heapq import nlargest, nsmallest
from typing import Generic, NamedTuple, TypeVar

from kernelbot.model.families import Family, Template, families, template_of
from kernelbot.model.findings import kind_of
from kernelbot.model.harm import by_harm
from kernelbot.model.metrics import METRICS, Metric
from kernelbot.model.names import readable
from kernelbot.model.result import Finding, Pair, count_kernels
from kernelbot.model.selection import search_text
from kernelbot.model.shortening import short_names
from kernelbot.model.text import counted, plain, printable
from kernelbot.model.timing import Time, duration
from kernelbot.report import explain_command, times
from kernelbot.report.inventory import HTML_ROWS, Inventory, weight
from kernelbot.report.kernel_view import (
    FactSection,
    OccupancyChart,
    figure_of,
    figures_of,
    occupancy_chart,
    sections,
    to_gain_a_wave,
    values_of,
)
from kernelbot.report.listings import STATUS_WORDS, Context, earlier_name, remarks, share_of, shown_pairs, tone
from kernelbot.report.table import place, spans

_STATUS_WORDS = {"slower": "slower", **STATUS_WORDS}
_MOST_UNCHANGED = 5_000
_LONGEST_TEXT = 100_000  # Far past any real name. A crafted symbol can demangle to much more.
_LONGEST_SENTENCE = 5000

Item = TypeVar("Item", bound=Hashable)


class _Entry(NamedTuple):
    """What a page has to say of one kernel. That of a scan is a pair with no base."""

    id: int  # Names it in the address.
    pair: Pair
    figures: tuple[Metric, ...]  # Each gets a chart.
    sections: tuple[FactSection, ...]
    explain: str = ""
    findings: Sequence[int] = ()
    note: str = ""
    earlier: str = ""  # Such as `was NAME`, with the whole name.
    source: str = ""
    history: str = ""
    next_wave: str = ""
    family: Family | None = None


class _Texts(NamedTuple):
    name: str
    whole_name: str
    symbol: str
    other_spellings: str
    earlier: str
    place: str
    file: str
    binary: str
    target: str
    note: str
    source: str
    history: str
    next_wave: str
    # The command is in two parts, since the first recurs on every target and the second for every kernel.
    explain_start: str
    explain_end: str


class _Row(NamedTuple):
    """In JSON, an array. data.js names its items in this order."""

    id: int
    status: str
    texts: list[int]  # For each field of `_Texts`, a position in the page's texts.
    # Each has an item for each of the page's figures.
    base: tuple[int | None, ...] | None
    head: tuple[int | None, ...] | None
    tones: str  # `b` is bad, `w` is what a finding is about, `g` is good.
    edited: bool | None
    share: float | None
    time: dict[str, object] | None
    findings: Sequence[int]
    # Positions in the lists of these names.
    charts: int
    sections: int
    family: int | None


class _Chart(NamedTuple):
    figure: str
    occupancy: OccupancyChart | None


class _Pool(Generic[Item]):
    """Holds each value once, since the same names and charts recur on every target."""

    def __init__(self) -> None:
        self.positions: dict[Item, int] = {}

    def __call__(self, item: Item) -> int:
        return self.positions.setdefault(item, len(self.positions))


def of_result(context: Context) -> dict[str, object]:
    result, pairs = context.result, shown_pairs(context.result)
    compares = not result.base.failure  # Head's kernels are otherwise shown as a scan shows them.
    named_by: dict[int, list[int]] = defaultdict(list)
    for number, finding in enumerate(result.findings):
        for at in set(finding.pairs):
            named_by[at].append(number)
    obstacles = {at: each.obstacle for each in result.reading.unread for at in each.pairs} if result.reading else {}
    listed = _listed(pairs, named_by)
    family_of = families(pairs, listed) if compares else {}

    def entry(at: int) -> _Entry:
        pair, numbers = pairs[at], named_by.get(at, [])
        findings = [result.findings[number] for number in numbers]
        return _Entry(
            at,
            pair,
            figures_of(pair, findings),
            sections(pair, obstacles.get(at), was_inspected=result.reading is not None),
            explain=explain_command.for_pair(result, pair) if pair.head else "",
            findings=numbers,
            note=_note(pair, findings),
            earlier=_earlier(pair),
            source=context.source(pair) or "",
            history=(context.links.history and context.links.history(pair)) or "",
            next_wave="" if compares else to_gain_a_wave(pair.kernel),
            family=family_of.get(at),
        )

    counts = Counter(_status(pairs[at]) for at in listed)
    return _packed(list(map(entry, listed))) | {
        "compares": compares,
        "order": "worst first",
        "statuses": list(counts) if compares else [],
        "status_words": _STATUS_WORDS,
        # The heading counts a kernel once, and here it has a row for each target.
        "row_noun": "kernel" if count_kernels(pairs) == len(pairs) else "row",
        "findings": [_finding(finding, pairs) for finding in result.findings],
        "several_binaries": context.several_binaries,
        "unlisted": _unlisted(Counter(map(_status, pairs)) - counts, compares),
    }


def of_scan(report: Inventory) -> dict[str, object]:
    kernels, weigh = report.real, weight(report.sort)
    most = HTML_ROWS if report.top is None else report.top or len(kernels)
    listed = nlargest(most, range(len(kernels)), key=lambda at: weigh(kernels[at]))

    def entry(at: int) -> _Entry:
        pair = Pair("added", None, kernels[at])
        return _Entry(
            at,
            pair,
            figures_of(pair, findings=()),
            sections(pair, obstacle=None, was_inspected=False),
            explain=explain_command.for_kernel(pair.kernel, report.paths),
            next_wave=to_gain_a_wave(pair.kernel),
        )

    return _packed(list(map(entry, listed))) | {
        "compares": False,
        "order": report.caption.lower(),
        "statuses": [],
        "row_noun": "kernel",
        "findings": [],
        "several_binaries": len(report.binaries) > 1,
        "ranked_by": report.sort.replace("-", "_"),
        "unlisted": _unlisted_of_scan(len(kernels) - len(listed), len(report.kernels) - len(kernels)),
    }


def prose(sentence: str) -> list[tuple[str, bool]]:
    return spans(plain(sentence, _LONGEST_SENTENCE))


def _status(pair: Pair) -> str:
    """A time overrules the counters."""
    return "slower" if pair.time and times.outcome(pair.time) == "slower" else pair.status


def _listed(pairs: list[Pair], named: Container[int]) -> list[int]:
    """Ranked by status, then by harm. Of many unchanged kernels, only the timed and those of a finding are listed."""
    groups: dict[str, list[int]] = {status: [] for status in _STATUS_WORDS}
    for at, pair in enumerate(pairs):
        groups[_status(pair)].append(at)
    listed: list[int] = []
    for status, group in groups.items():
        if status == "unchanged" and len(group) > _MOST_UNCHANGED:
            group = [at for at in group if at in named or pairs[at].time]
        listed += nsmallest(HTML_ROWS - len(listed), group, key=lambda at: (at not in named, by_harm(pairs[at])))
    return listed


def _unlisted(counts: Counter[str], compares: bool) -> str:
    kinds = " and ".join(
        f"{count:,} {_STATUS_WORDS[status] if compares else 'more'}" for status, count in counts.items()
    )
    return kinds and f"This page leaves out {kinds}. The JSON and CSV list every kernel."


def _unlisted_of_scan(lighter: int, stubs: int) -> str:
    parts = [f"{counted(lighter, 'lighter kernel')} (see --top, --target and --name)"] if lighter else []
    parts += [counted(stubs, "stub")] if stubs else []
    return f"This page leaves out {' and '.join(parts)}." if parts else ""


def _note(pair: Pair, findings: list[Finding]) -> str:
    loud = [each.code for each in findings if each.severity != "advice" and kind_of(each.code).rows != "table"]
    loud = [code for code in loud if code != _status(pair)]
    return plain(", ".join(dict.fromkeys(filter(None, [*remarks(pair), earlier_name(pair), *loud]))), 500)


def _earlier(pair: Pair) -> str:
    if not (pair.base and earlier_name(pair)):
        return ""
    return f"{'split from' if pair.origin else 'was'} {readable(pair.base.symbol)}"


def _finding(finding: Finding, pairs: list[Pair]) -> dict[str, object]:
    worst = next((pairs[at] for at in finding.pairs if at in range(len(pairs))), None)
    return {
        "code": plain(finding.code, 60),
        "severity": "accepted" if finding.accepted else finding.severity,
        "sentences": [prose(sentence) for sentence in (finding.message, finding.advice) if sentence],
        "figure": worst and figure_of(worst, finding).key,
        "counted": finding.counted,
        "is_about_the_count": kind_of(finding.code).titled,
    }


def _packed(entries: Sequence[_Entry]) -> dict[str, object]:
    kernels = {entry.pair.kernel.symbol: entry.pair.kernel for entry in entries}
    short = short_names(kernels.values())
    names = {symbol: (short[symbol], readable(symbol), search_text(kernel)) for symbol, kernel in kernels.items()}
    figures = list(dict.fromkeys([*METRICS.values(), *(figure for entry in entries for figure in entry.figures)]))
    texts, charts, sections = _Pool[str](), _Pool[tuple[_Chart, ...]](), _Pool[tuple[FactSection, ...]]()

    @cache
    def text(raw: str) -> int:
        return texts("\n".join(map(printable, raw[:_LONGEST_TEXT].split("\n"))))

    folds, fold_of = _folds(entries)
    rows = []
    for entry in entries:
        pair, symbol = entry.pair, entry.pair.kernel.symbol
        base, head = zip(*(values_of(pair, figure) for figure in figures), strict=True)
        row = _Row(
            entry.id,
            _status(pair),
            list(map(text, _texts(entry, *names[symbol]))),
            base if pair.base else None,
            head if pair.head else None,
            "".join(_tone(entry, figure) for figure in figures),
            pair.edited,
            share_of(pair),
            _time(pair.time) if pair.time else None,
            entry.findings,
            charts(tuple(_Chart(figure.key, occupancy_chart(pair, figure)) for figure in entry.figures)),
            sections(entry.sections),
            fold_of.get(entry.id),
        )
        rows.append(row)
    return {
        "figures": [figure._asdict() | {"is_metric": figure.key in METRICS} for figure in figures],
        "text_fields": _Texts._fields,
        "texts": list(texts.positions),
        "charts": [list(map(_chart, found)) for found in charts.positions],
        "sections": [list(map(_section, found)) for found in sections.positions],
        "families": folds,
        "rows": rows,
    }


def _folds(entries: Sequence[_Entry]) -> tuple[list[dict[str, object]], dict[int, int]]:
    """The families that have a row, and for the id of each of their instances a position among them."""
    members: dict[tuple[Template, bool], list[_Entry]] = defaultdict(list)
    for entry in entries:
        if template := template_of(entry.pair.kernel):
            members[template, entry.pair.head is None].append(entry)
    folds: list[dict[str, object]] = []
    fold_of: dict[int, int] = {}
    for (template, _), instances in members.items():
        if (size := count_kernels(entry.pair for entry in instances)) > 1:
            # Those of a scan, and those that were removed, have nothing to tell but their number.
            family = instances[0].family
            sentence = family.sentence if family else f"{counted(size, 'instance')}."
            fold_of |= {entry.id: len(folds) for entry in instances}
            folds.append({"name": template.name, "size": family.size if family else size, "sentence": prose(sentence)})
    return folds, fold_of


def _texts(entry: _Entry, name: str, whole_name: str, other_spellings: str) -> _Texts:
    kernel = entry.pair.kernel
    start, flag, end = entry.explain.partition(" --target ")
    return _Texts(
        name=name,
        whole_name=whole_name,
        symbol=kernel.symbol,
        other_spellings=other_spellings,
        earlier=entry.earlier,
        place=place(kernel),
        file=kernel.file or "",
        binary=kernel.binary,
        target=kernel.target,
        note=entry.note,
        source=entry.source,
        history=entry.history,
        next_wave=entry.next_wave,
        explain_start=start,
        explain_end=flag + end,
    )


def _tone(entry: _Entry, figure: Metric) -> str:
    if figure.key in METRICS:
        return tone(entry.pair, figure)[:1] or " "
    return "w" if figure in entry.figures else " "


def _time(time: Time) -> dict[str, object]:
    cell, plot = times.time_cell(time), times.plot(time)
    return {
        "text": cell.text,
        "tone": cell.tone,
        "order": (time.lost, time.head),
        "outcome": times.outcome(time),
        "lines": [
            ("Time in one run", duration(time.base), duration(time.head)),
            ("Launches", f"{time.base_launches:,}", f"{time.head_launches:,}"),
        ],
        "plot": plot._asdict() | {"paths": plot.paths},
    }


def _chart(chart: _Chart) -> dict[str, object]:
    return {"figure": chart.figure, "occupancy": chart.occupancy and chart.occupancy._asdict()}


def _section(section: FactSection) -> dict[str, object]:
    return {"title": section.title, "lines": section.lines, "sentences": list(map(prose, section.sentences))}
