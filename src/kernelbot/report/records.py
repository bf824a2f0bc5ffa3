"""Every record as CSV or JSON, a batch at a time, so that 400,000 of them need no more memory than a few."""

import csv
import io
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import chain, islice
from operator import attrgetter

import msgspec

from kernelbot.model.metrics import METRICS
from kernelbot.model.names import readable
from kernelbot.model.result import Finding, Pair, Result
from kernelbot.model.snapshot import Kernel, Snapshot
from kernelbot.model.text import plain
from kernelbot.model.timing import Time
from kernelbot.report.times import by_time, outcome

_BATCH = 2000
_IDENTITY = ("name", "symbol", "binary", "target", "file", "line")
_JUDGEMENT = ("breaches", "waiver", "explained_by", "edited", "share", "findings", "copy", "edited_through")
_TIME = ("time", "base_seconds", "head_seconds", "time_share", "base_launches", "head_launches")
_values: Callable[[Kernel], tuple[int | None, ...]] = attrgetter(*METRICS)


def as_json(document: Snapshot | Result) -> Iterator[bytes]:
    key = "kernels" if isinstance(document, Snapshot) else "pairs"
    records = getattr(document, key)
    # JSON never holds a NUL, so one can keep the records' place.
    opening, ending = json_of(msgspec.structs.replace(document, **{key: [msgspec.Raw(b"\0")]})).split(b"\0")
    yield opening
    for start in range(0, len(records), _BATCH):
        yield (b"," if start else b"") + json_of(records[start : start + _BATCH])[1:-1]
    yield ending + b"\n"


def json_of(value: object) -> bytes:
    # A runner obeys `##[name]` anywhere in a line of a log.
    return msgspec.json.encode(value).replace(b"##[", b"##\\u005b")


def kernels_csv(kernels: Iterable[Kernel]) -> Iterator[bytes]:
    return _csv((*_IDENTITY, *METRICS), ((*_identity(kernel), *_figures(kernel)) for kernel in kernels))


def pairs_csv(pairs: Sequence[Pair], findings: Iterable[Finding] = ()) -> Iterator[bytes]:
    """The timed pairs come first, by the time that they lost."""
    codes = defaultdict(list)
    for finding in findings:
        for at in finding.pairs:
            codes[at].append(finding.code)
    timed = sorted((by_time(pair.time), at) for at, pair in enumerate(pairs) if pair.time)
    order = chain((at for _, at in timed), (at for at, pair in enumerate(pairs) if not pair.time))
    rows = (_pair(pairs[at], codes.get(at, ())) for at in order)
    figures = [f"{side}_{key}" for key in METRICS for side in ("base", "head")]
    return _csv(("status", *_IDENTITY, "base_symbol", *figures, *_JUDGEMENT, *_TIME), rows)


def _pair(pair: Pair, codes: Sequence[str]) -> list[object]:
    return [
        "" if pair.status == "uncompared" else pair.status,
        *_identity(pair.kernel),
        pair.base and _text(pair.base.symbol),
        *chain.from_iterable(zip(_figures(pair.base), _figures(pair.head), strict=True)),
        _text(" ".join(pair.breaches)),
        pair.waiver,
        _text(pair.explained_by),
        pair.edited,
        pair.share,
        _text(" ".join(codes)),
        _text(pair.copy),
        _text(" ".join(edit.name for edit in pair.edited_through)) if pair.edited_through else "",
        *_time(pair.time),
    ]


def _time(time: Time | None) -> Sequence[object]:
    if time is None:
        return [None] * len(_TIME)
    return outcome(time), time.base, time.head, time.share, time.base_launches, time.head_launches


def _identity(kernel: Kernel) -> tuple[object, ...]:
    return _name(kernel.symbol), *map(_text, (kernel.symbol, kernel.binary, kernel.target, kernel.file)), kernel.line


def _figures(kernel: Kernel | None) -> Sequence[int | None]:
    return _values(kernel) if kernel else [None] * len(METRICS)


@lru_cache(maxsize=8192)
def _name(symbol: str) -> str:
    return _text(readable(symbol))


@lru_cache(maxsize=8192)
def _text(text: str | None) -> str:
    text = plain(text or "")
    # A spreadsheet would run it as a formula.
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def _csv(header: Sequence[str], rows: Iterable[Sequence[object]]) -> Iterator[bytes]:
    lines = chain([header], rows)
    while batch := list(islice(lines, _BATCH)):
        buffer = io.StringIO()
        csv.writer(buffer, lineterminator="\n").writerows(batch)
        yield buffer.getvalue().encode()
