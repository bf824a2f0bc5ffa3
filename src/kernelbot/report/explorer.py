"""The data behind the HTML page's table and charts. Its script draws them, and decides nothing."""

from collections import Counter, defaultdict
from collections.abc import Hashable
from functools import cache
from heapq import nsmallest
from typing import Generic, NamedTuple, TypeVar

from kernelbot.model.findings import kind_of
from kernelbot.model.harm import by_harm
from kernelbot.model.metrics import LDS, METRICS, OCCUPANCY, SGPR, VGPR
from kernelbot.model.names import readable
from kernelbot.model.occupancy import Step, savings, staircase
from kernelbot.model.result import Pair, Status
from kernelbot.model.shortening import short_names
from kernelbot.model.snapshot import Kernel
from kernelbot.model.text import plain
from kernelbot.report.inventory import cuts
from kernelbot.report.listings import STATUSES, shown_pairs
from kernelbot.report.pairtable import Context, remarks, tone
from kernelbot.report.table import place

_MOST_ROWS = 50_000
_MOST_UNCHANGED = 5_000
_ROOM_FOR_NAMES = 8_000_000  # Characters. The names of template instances run to thousands each.

Item = TypeVar("Item", bound=Hashable)


class Stairs(NamedTuple):
    metric: str
    steps: tuple[Step, ...]
    advice: str


class _Row(NamedTuple):
    """In JSON, an array. result.js names its items in this order."""

    status: Status
    # Positions in `texts`.
    name: int
    full_name: int
    place: int
    url: int
    binary: int
    target: int
    note: int
    # Each has an item for each of `metrics`.
    base: list[int | None] | None
    head: list[int | None] | None
    tones: str  # `b` is bad, `g` is good.
    edited: bool | None
    share: float | None
    stairs: int | None  # A position in `stairs`.


class _Pool(Generic[Item]):
    """Holds each value once, since the same names and staircases recur on every target."""

    def __init__(self) -> None:
        self.positions: dict[Item, int] = {}

    def __call__(self, item: Item) -> int:
        return self.positions.setdefault(item, len(self.positions))


def explorer(context: Context) -> dict[str, object]:
    every = shown_pairs(context.result)
    pairs = _listed(every)
    names = short_names(pair.kernel.symbol for pair in pairs)
    strings, stairs = _Pool[str](), _Pool[Stairs]()

    @cache
    def texts(text: str, width: int = 2000) -> int:
        return strings(plain(text, width))

    codes: dict[int, list[str]] = defaultdict(list)
    for finding in context.result.findings:
        for at in finding.pairs if finding.severity != "advice" and kind_of(finding.code).rows != "table" else ():
            codes[id(every[at]) if 0 <= at < len(every) else 0].append(finding.code)
    full_names = {symbol: texts(readable(symbol), max(200, _ROOM_FOR_NAMES // len(names))) for symbol in names}
    rows = [
        _Row(
            pair.status,
            texts(names[pair.kernel.symbol]),
            full_names[pair.kernel.symbol],
            texts(place(pair.kernel)),
            texts(context.source(pair) or ""),
            texts(pair.kernel.binary),
            texts(pair.kernel.target),
            texts(", ".join(dict.fromkeys([*remarks(pair), *codes.get(id(pair), ())]))),
            _values(pair.base),
            _values(pair.head),
            "".join((tone(pair, metric) or " ")[0] for metric in METRICS.values()),
            pair.edited,
            pair.share,
            stairs(found) if (found := _stairs(pair)) else None,
        )
        for pair in pairs
    ]
    counts = Counter(pair.status for pair in every)
    return {
        "metrics": [metric._asdict() for metric in METRICS.values()],
        "several_binaries": context.several_binaries,
        "counts": {status: counts[status] for status in STATUSES if counts[status]},
        "texts": list(strings.positions),
        "stairs": [found._asdict() for found in stairs.positions],
        "rows": rows,
    }


def _listed(pairs: list[Pair]) -> list[Pair]:
    """Ranked by status, then by harm. Unchanged kernels are listed only where they are few."""
    listed: list[Pair] = []
    for status in STATUSES:
        group = [pair for pair in pairs if pair.status == status]
        if status != "unchanged" or len(group) <= _MOST_UNCHANGED:
            listed += nsmallest(_MOST_ROWS - len(listed), group, key=by_harm)
    return listed


def _values(kernel: Kernel | None) -> list[int | None] | None:
    return [metric.of(kernel) for metric in METRICS.values()] if kernel else None


def _stairs(pair: Pair) -> Stairs | None:
    """Along the resource that cost the kernel its waves, or else the one that stands between it and the next."""
    base, head = pair.base, pair.head
    if pair.status != "regressed" or base is None or head is None or head.occupancy is None:
        return None
    waves = head.occupancy + max(OCCUPANCY.harm(base, head) or 0, 1)
    limiting = savings(head, waves)
    metric = next((metric for metric in (VGPR, LDS, SGPR) if metric in limiting), VGPR)
    steps = tuple(staircase(head, metric))
    advice = f"{cuts(head, waves)} would give {waves} waves." if limiting else ""
    return Stairs(metric.key, steps, advice) if steps else None
