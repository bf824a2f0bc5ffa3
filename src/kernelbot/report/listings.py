"""The pairs of a result in lists: by status, ranked by harm, with the copies of a kernel folded."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from itertools import islice
from typing import Literal, NamedTuple

from msgspec.structs import replace

from kernelbot.model.findings import kind_of
from kernelbot.model.harm import by_harm
from kernelbot.model.metrics import counters
from kernelbot.model.names import readable
from kernelbot.model.result import Pair, Result, Status, as_judged
from kernelbot.model.text import counted

Topic = Status | Literal["named"]
"""A status, or else the kernels that a warning or failure is about and that the main table does not show."""

STATUSES: tuple[Status, ...] = ("regressed", "added", "removed", "improved", "changed", "unchanged")
_MOST_ROWS: dict[Topic, int] = {"regressed": 20, "named": 10, "added": 10, "removed": 10, "improved": 10, "changed": 10}
_MOST_INSTANCES = 5

Records = list[Pair]
"""Of one kernel, the worst first. They share a row."""


class Listing(NamedTuple):
    topic: Topic
    title: str
    rows: list[Records]
    listable: int  # Its pairs, less those for which a wide finding stands in.
    explained: int


def shown_pairs(result: Result) -> list[Pair]:
    """A copy that is worse than its origin is shown as what it is: a regression from that origin."""
    if not any(pair.origin and pair.breaches for pair in result.pairs):
        return result.pairs
    return [
        replace(judged, status="regressed") if pair.origin and pair.breaches and judged.base else pair
        for pair, judged in zip(result.pairs, as_judged(result.pairs), strict=True)
    ]


def listings(result: Result) -> list[Listing]:
    loud = [each for each in result.findings if each.severity != "advice" and kind_of(each.code).rows == "fold"]
    named = {at for finding in loud for at in finding.pairs}
    by_topic: dict[Topic, list[Pair]] = {topic: [] for topic in (*_MOST_ROWS, "unchanged")}
    for at, pair in enumerate(shown_pairs(result)):
        is_named = at in named and (pair.status in ("changed", "unchanged") or _is_folded(pair))
        by_topic["named" if is_named else pair.status].append(pair)
    return [_listing(topic, pairs, result) for topic, pairs in by_topic.items() if pairs]


def _is_folded(pair: Pair) -> bool:
    return pair.explained_by is not None and kind_of(pair.explained_by).rows == "fold"


def _listing(topic: Topic, pairs: list[Pair], result: Result) -> Listing:
    if topic == "named" and all(p.status == "unchanged" and p.kernel.symbol == pairs[0].kernel.symbol for p in pairs):
        # The finding gives the name, and there is no figure to add.
        return Listing(topic, f"{len(pairs):,} with equal counters", [], 0, 0)
    if topic == "changed":
        title = counted(len(pairs), "small change")
    elif topic == "named":
        title = f"The {len(pairs):,} kernels" if pairs[1:] else "The kernel's figures"
    elif topic == "added" and result.base.failure:
        title = f"{counted(len(pairs), 'kernel')} in head"
    else:
        title = f"{len(pairs):,} {topic}"
    if topic not in _MOST_ROWS:
        return Listing(topic, title, [], 0, 0)
    listable = [pair for pair in pairs if topic == "named" or not pair.explained_by]
    return Listing(topic, title, _worst_rows(listable, _MOST_ROWS[topic]), len(listable), len(pairs) - len(listable))


def _worst_rows(pairs: list[Pair], most: int) -> list[Records]:
    """Records with equal figures share a row. If that leaves too many rows, so do all the records of a kernel."""
    kernels = [sorted(records, key=by_harm) for records in _grouped(pairs, _identity)]
    if len(kernels) > most:
        return list(islice(_varied(_ranked(kernels)), most))
    exact = [row for records in kernels for row in _grouped(records, _figures)]
    return _ranked(exact if len(exact) <= most else kernels)


def _ranked(rows: list[Records]) -> list[Records]:
    return sorted(rows, key=lambda row: by_harm(row[0]))


def _varied(rows: Iterable[Records]) -> Iterator[Records]:
    """Hundreds of instances of one template would crowd out every other kernel."""
    instances: Counter[str] = Counter()
    for row in rows:
        function, is_template, _ = readable(row[0].kernel.symbol).partition("<")
        instances[function] += bool(is_template)
        if instances[function] <= _MOST_INSTANCES:
            yield row


def _grouped(pairs: Iterable[Pair], key: Callable[[Pair], Hashable]) -> Iterable[Records]:
    groups = defaultdict(list)
    for pair in pairs:
        groups[key(pair)].append(pair)
    return groups.values()


def _identity(pair: Pair) -> Hashable:
    return pair.kernel.symbol, pair.kernel.binary, pair.waiver


def _figures(pair: Pair) -> Hashable:
    return pair.base and counters(pair.base), pair.head and counters(pair.head), pair.breaches
