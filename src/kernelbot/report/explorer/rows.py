"""Packs kernels into the rows that `templates/explorer/data.js` unpacks."""

from collections.abc import Hashable, Sequence
from functools import cache
from typing import Generic, NamedTuple, TypeVar

from kernelbot.model.metrics import METRICS, Metric
from kernelbot.model.names import readable
from kernelbot.model.result import Pair, Status
from kernelbot.model.shortening import short_names
from kernelbot.model.snapshot import Kernel
from kernelbot.model.text import plain
from kernelbot.report.explorer.facts import Section
from kernelbot.report.explorer.figures import Stairs, stairs_of
from kernelbot.report.pairtable import tone
from kernelbot.report.table import place
from kernelbot.report.text import spans

MOST_ROWS = 50_000
_LONGEST_TEXT = 100_000  # Far past any real name. A crafted symbol can demangle to much more.
_LONGEST_SENTENCE = 5000

Item = TypeVar("Item", bound=Hashable)


class Entry(NamedTuple):
    """What a page has to say of one kernel. That of a scan is a pair with no base."""

    id: int  # Names it in the address.
    pair: Pair
    figure: Metric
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
    # Each has an item for each metric.
    base: list[int | None] | None
    head: list[int | None] | None
    tones: str  # `b` is bad, `g` is good.
    edited: bool | None
    share: float | None
    figure: str
    findings: Sequence[int]
    # Positions in the lists of these names.
    stairs: int
    sections: int


class _Pool(Generic[Item]):
    """Holds each value once, since the same names and staircases recur on every target."""

    def __init__(self) -> None:
        self.positions: dict[Item, int] = {}

    def __call__(self, item: Item) -> int:
        return self.positions.setdefault(item, len(self.positions))


def packed(entries: Sequence[Entry]) -> dict[str, object]:
    whole = {symbol: readable(symbol) for symbol in dict.fromkeys(entry.pair.kernel.symbol for entry in entries)}
    short = short_names(whole)
    texts, stairs, sections = _Pool[str](), _Pool[Stairs | None](), _Pool[tuple[Section, ...]]()

    @cache
    def text(raw: str) -> int:
        return texts("\n".join(map(plain, raw[:_LONGEST_TEXT].split("\n"))))

    rows = []
    for entry in entries:
        pair, symbol = entry.pair, entry.pair.kernel.symbol
        row = _Row(
            entry.id,
            pair.status,
            list(map(text, _texts(entry, short[symbol], whole[symbol]))),
            _values(pair.base),
            _values(pair.head),
            "".join((tone(pair, metric) or " ")[0] for metric in METRICS.values()),
            pair.edited,
            pair.share,
            entry.figure.key,
            entry.findings,
            stairs(stairs_of(pair, entry.figure)),
            sections(entry.sections),
        )
        rows.append(row)
    return {
        "metrics": [metric._asdict() for metric in METRICS.values()],
        "text_fields": _Texts._fields,
        "texts": list(texts.positions),
        "stairs": [found and found._asdict() for found in stairs.positions],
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


def _values(kernel: Kernel | None) -> list[int | None] | None:
    return [metric.of(kernel) for metric in METRICS.values()] if kernel else None


def _section(section: Section) -> dict[str, object]:
    return {"title": section.title, "lines": section.lines, "sentences": list(map(prose, section.sentences))}
