"""Packs kernels into the rows that `templates/explorer/data.js` unpacks."""

from collections.abc import Hashable, Sequence
from functools import cache
from typing import Generic, NamedTuple, TypeVar

from kernelbot.model.metrics import METRICS, Metric
from kernelbot.model.names import readable
from kernelbot.model.result import Pair, Status
from kernelbot.model.shortening import short_names
from kernelbot.model.text import plain, printable
from kernelbot.report.explorer.facts import Section, values_of
from kernelbot.report.explorer.occupancy_steps import Stairs, stairs_of
from kernelbot.report.pairtable import tone
from kernelbot.report.table import place, spans

_LONGEST_TEXT = 100_000  # Far past any real name. A crafted symbol can demangle to much more.
_LONGEST_SENTENCE = 5000

Item = TypeVar("Item", bound=Hashable)


class Entry(NamedTuple):
    """What a page has to say of one kernel. That of a scan is a pair with no base."""

    id: int  # Names it in the address.
    pair: Pair
    figures: tuple[Metric, ...]  # Each gets a chart.
    sections: tuple[Section, ...]
    explain: str = ""
    findings: Sequence[int] = ()
    note: str = ""
    earlier: str = ""  # Such as `was NAME`, with the whole name.
    source: str = ""
    history: str = ""
    next_wave: str = ""


class _Texts(NamedTuple):
    name: str
    whole_name: str
    symbol: str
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
    status: Status
    texts: list[int]  # For each field of `_Texts`, a position in the page's texts.
    # Each has an item for each of the page's figures.
    base: tuple[int | None, ...] | None
    head: tuple[int | None, ...] | None
    tones: str  # `b` is bad, `w` is what a finding is about, `g` is good.
    edited: bool | None
    share: float | None
    findings: Sequence[int]
    # Positions in the lists of these names.
    charts: int
    sections: int


class _Chart(NamedTuple):
    figure: str
    stairs: Stairs | None


class _Pool(Generic[Item]):
    """Holds each value once, since the same names and staircases recur on every target."""

    def __init__(self) -> None:
        self.positions: dict[Item, int] = {}

    def __call__(self, item: Item) -> int:
        return self.positions.setdefault(item, len(self.positions))


def packed(entries: Sequence[Entry]) -> dict[str, object]:
    whole = {symbol: readable(symbol) for symbol in dict.fromkeys(entry.pair.kernel.symbol for entry in entries)}
    short = short_names(whole)
    figures = list(dict.fromkeys([*METRICS.values(), *(figure for entry in entries for figure in entry.figures)]))
    texts, charts, sections = _Pool[str](), _Pool[tuple[_Chart, ...]](), _Pool[tuple[Section, ...]]()

    @cache
    def text(raw: str) -> int:
        return texts("\n".join(map(printable, raw[:_LONGEST_TEXT].split("\n"))))

    rows = []
    for entry in entries:
        pair, symbol = entry.pair, entry.pair.kernel.symbol
        base, head = zip(*(values_of(pair, figure) for figure in figures), strict=True)
        row = _Row(
            entry.id,
            pair.status,
            list(map(text, _texts(entry, short[symbol], whole[symbol]))),
            base if pair.base else None,
            head if pair.head else None,
            "".join(_tone(entry, figure) for figure in figures),
            pair.edited,
            pair.share,
            entry.findings,
            charts(tuple(_Chart(figure.key, stairs_of(pair, figure)) for figure in entry.figures)),
            sections(entry.sections),
        )
        rows.append(row)
    return {
        "figures": [figure._asdict() | {"is_metric": figure.key in METRICS} for figure in figures],
        "text_fields": _Texts._fields,
        "texts": list(texts.positions),
        "charts": [list(map(_chart, found)) for found in charts.positions],
        "sections": [list(map(_section, found)) for found in sections.positions],
        "rows": rows,
    }


def prose(sentence: str) -> list[tuple[str, bool]]:
    return spans(plain(sentence, _LONGEST_SENTENCE))


def _texts(entry: Entry, name: str, whole_name: str) -> _Texts:
    kernel = entry.pair.kernel
    start, flag, end = entry.explain.partition(" --target ")
    return _Texts(
        name=name,
        whole_name=whole_name,
        symbol=kernel.symbol,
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


def _tone(entry: Entry, figure: Metric) -> str:
    if figure.key in METRICS:
        return tone(entry.pair, figure)[:1] or " "
    return "w" if figure in entry.figures else " "


def _chart(chart: _Chart) -> dict[str, object]:
    return {"figure": chart.figure, "stairs": chart.stairs and chart.stairs._asdict()}


def _section(section: Section) -> dict[str, object]:
    return {"title": section.title, "lines": section.lines, "sentences": list(map(prose, section.sentences))}
