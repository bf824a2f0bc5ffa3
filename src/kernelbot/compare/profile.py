"""Each kernel's share of GPU time, from the kernel statistics of rocprofv3."""

import csv
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cache

from msgspec.structs import replace

from kernelbot.model import names, symbols
from kernelbot.model.errors import BadInput
from kernelbot.model.result import Pair
from kernelbot.model.snapshot import Kernel

Profile = dict[str, float]
"""Percent of GPU time, by the name that the profiler gave."""

MAX_BYTES = 64 << 20

_DURATION_COLUMNS = ("totaldurationns", "duration(nsec)")  # As `rocprofv3 --stats` and `rocpd summary` write it.
_DESCRIPTOR_SUFFIX = re.compile(r"(?:\.kd| \[clone \.kd\]| \(\.kd\))$")
# Durations are whole nanoseconds, so three digits after a mark are a spreadsheet's thousands.
_GROUPED = re.compile(r"\d{1,3}([,.'’\s])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]0*)?")
_NUMBER = re.compile(r"\d+(?:[.,]\d+)?(?:[eE]\+?\d{1,2})?")
_NEXT_STEP = "Pass the `kernel_stats.csv` that `rocprofv3 --kernel-trace --stats --output-format csv` writes."


def parse(data: bytes, name: str) -> Profile:
    """Read a CSV file, which error messages call `name`. The files of several ranks may be concatenated."""
    if len(data) > MAX_BYTES:
        raise BadInput(f"{name} is larger than {MAX_BYTES >> 20} MiB. {_NEXT_STEP}")
    durations: dict[str, float] = defaultdict(float)
    try:
        for line, kernel, duration in _rows(data.decode("utf-8-sig").splitlines(), name):
            durations[_DESCRIPTOR_SUFFIX.sub("", kernel)] += _nanoseconds(duration, f"{name}, line {line}")
    except UnicodeDecodeError as error:
        raise BadInput(f"{name} is not UTF-8 text. Save it as UTF-8 CSV.") from error
    except csv.Error as error:
        raise BadInput(f"{name} is not valid CSV: {error}. {_NEXT_STEP}") from error
    if not (total := sum(durations.values())):
        raise BadInput(f"{name} lists no kernel time. {_NEXT_STEP}")
    return {kernel: 100 * duration / total for kernel, duration in durations.items()}


def _rows(lines: list[str], name: str) -> Iterator[tuple[int, str, str]]:
    for start, line in enumerate(lines):
        for delimiter in ",;\t":
            header = _columns(next(csv.reader([line], delimiter=delimiter), []))
            if "name" in header and (duration := next((c for c in _DURATION_COLUMNS if c in header), None)):
                rows = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True)
                for row in rows:
                    cells = dict(zip(header, map(str.strip, row), strict=False))
                    if any(cell.strip() for cell in row[len(header) :]):
                        raise BadInput(
                            f"{name}, line {start + rows.line_num} has more cells than the header. Quote its name."
                        )
                    if cells.get("name", "").lower() not in ("", "name", "total"):
                        yield start + rows.line_num, cells["name"], cells.get(duration, "")
                return
    raise BadInput(f"{name} has no `Name` and `TotalDurationNs` columns. {_NEXT_STEP}")


def _columns(cells: list[str]) -> list[str]:
    return [re.sub(r'[\s"_]', "", cell).lower() for cell in cells]


def _nanoseconds(text: str, place: str) -> float:
    if grouped := _GROUPED.fullmatch(text):
        text = text.replace(grouped[1], "").rstrip(".,")
    if not _NUMBER.fullmatch(text) or len(text) > 40:
        raise BadInput(f"{place}: `{text}` is not a duration. Give whole nanoseconds.")
    return float(text.replace(",", "."))


def with_shares(pairs: list[Pair], profile: Profile) -> list[Pair]:
    """The profile came from another build. Where it could mean several kernels, their shares stay unknown."""
    regions: dict[str, Counter[tuple[int, int]]] = defaultdict(Counter)
    others: dict[str, float] = defaultdict(float)
    for name, share in profile.items():
        if (symbol := symbols.parse(name)).line is None:
            others[_squeezed(names.readable(name))] += share
        else:
            regions[symbols.stable_name(name)].update({(symbol.line, symbol.counter): share})

    shares = _by_name(pairs, others) if others else {}
    siblings = defaultdict(list)
    stable_name = cache(symbols.stable_name)
    for at, pair in enumerate(pairs):
        for name in {stable_name(kernel.symbol) for kernel in (pair.base, pair.head) if kernel} & regions.keys():
            siblings[name, pair.kernel.image].append(at)
    for (name, _), positions in siblings.items():
        base = {at: kernel for at in positions if (kernel := pairs[at].base)}
        head = {at: kernel for at in positions if (kernel := pairs[at].head)}
        shares |= _by_place((base, head), regions[name])
    return [replace(pair, share=shares[at]) if at in shares else pair for at, pair in enumerate(pairs)]


def _squeezed(name: str) -> str:
    """Demanglers differ in their spaces, and a profile may come from another rocPRIM."""
    return re.sub(r"^void |\s|(?<=ROCPRIM_)\d+_", "", name)


def _by_name(pairs: list[Pair], shares: dict[str, float]) -> dict[int, float]:
    """`--truncate-kernels` leaves only the function's own name, which counts where one kernel has it."""
    whole = cache(lambda symbol: _squeezed(names.readable(symbol)))
    found = {
        at: share
        for at, pair in enumerate(pairs)
        if (share := shares.get(whole((pair.base or pair.kernel).symbol), shares.get(whole(pair.kernel.symbol))))
        is not None
    }
    bare = {name for name in shares if name.isidentifier()}
    bearers: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    own_name = cache(
        lambda symbol: re.split(r"[<(]", whole(symbol).replace("(anonymousnamespace)", ""))[0].split("::")[-1]
    )
    for at, pair in enumerate(pairs if bare else ()):
        if pair.head and pair.head.symbol.startswith("_Z") and (name := own_name(pair.head.symbol)) in bare:
            bearers[name][pair.head.symbol].append(at)
    unique = {at: shares[name] for name, of in bearers.items() if len(of) == 1 for ats in of.values() for at in ats}
    return unique | found


def _by_place(sides: Sequence[dict[int, Kernel]], timed: Counter[tuple[int, int]]) -> dict[int, float]:
    """Lay a procedure's timed regions over its regions in the base and in head, and keep what the readings agree on."""
    places = sorted(timed)
    ranked: dict[int, list[dict[int, float]]] = defaultdict(list)
    for kernels in sides:
        own = {
            ((symbol := symbols.parse(kernel.symbol)).line or 0, symbol.counter): at for at, kernel in kernels.items()
        }
        if len(own) < len(kernels):  # Static procedures of several files.
            return {}
        # Best is the very same lines, then as many regions, then the same spacing further down the file.
        for shift in {line - places[0][0] for line, _ in own}:
            if all((line + shift, counter) in own for line, counter in places):
                rank = 2 * (len(own) != len(places)) + (shift != 0)
                ranked[rank].append({own[line + shift, counter]: timed[line, counter] for line, counter in places})
        if len(own) == len(places):
            ranked[1].append({own[mine]: timed[theirs] for mine, theirs in zip(sorted(own), places, strict=True)})
    first, *rest = ranked[min(ranked)] if ranked else [{}]
    return {at: share for at, share in first.items() if all(reading.get(at) == share for reading in rest)}
