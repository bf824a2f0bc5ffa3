"""Each kernel's share of GPU time, from the kernel statistics of rocprofv3."""

import csv
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from functools import cache

from msgspec.structs import replace

from kernelbot.compare.profile_regions import Place, lay_over, place_of
from kernelbot.model import names, symbols
from kernelbot.model.errors import BadInput
from kernelbot.model.result import Pair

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
    """The line, name and duration of each kernel."""
    start, delimiter, header, duration = _header(lines, name)
    rows = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True)
    for row in rows:
        line, cells = start + rows.line_num, dict(zip(header, map(str.strip, row), strict=False))
        if any(cell.strip() for cell in row[len(header) :]):
            raise BadInput(f"{name}, line {line} has more cells than the header. Quote its name.")
        if cells.get("name", "").lower() not in ("", "name", "total"):
            yield line, cells["name"], cells.get(duration, "")


def _header(lines: list[str], name: str) -> tuple[int, str, list[str], str]:
    """Its position, its delimiter, its columns, and which of them holds the durations."""
    for start, line in enumerate(lines):
        for delimiter in ",;\t":
            columns = _columns(next(csv.reader([line], delimiter=delimiter), []))
            durations = [column for column in _DURATION_COLUMNS if column in columns]
            if "name" in columns and durations:
                return start, delimiter, columns, durations[0]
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
    regions: dict[str, dict[Place, float]] = defaultdict(lambda: defaultdict(float))
    others: dict[str, float] = defaultdict(float)
    for name, share in profile.items():
        if symbols.parse(name).line is None:
            others[_squeezed(names.readable(name))] += share
        else:
            regions[symbols.stable_name(name)][place_of(name)] += share
    shares = _by_name(pairs, others) if others else {}
    shares |= _by_region(pairs, regions) if regions else {}
    return [replace(pair, share=shares[at]) if at in shares else pair for at, pair in enumerate(pairs)]


def _squeezed(name: str) -> str:
    """Demanglers differ in their spaces, and a profile may come from another rocPRIM."""
    return re.sub(r"^void |\s|(?<=ROCPRIM_)\d+_", "", name)


def _by_name(pairs: list[Pair], shares: dict[str, float]) -> dict[int, float]:
    """The profile is more likely of the base than of head, so a renamed kernel goes by its old name first."""
    whole = cache(lambda symbol: _squeezed(names.readable(symbol)))
    found = _by_truncated_name(pairs, shares, whole)
    for at, pair in enumerate(pairs):
        for kernel in (pair.base, pair.head):
            if kernel and whole(kernel.symbol) in shares:
                found[at] = shares[whole(kernel.symbol)]
                break
    return found


def _by_truncated_name(pairs: list[Pair], shares: dict[str, float], whole: Callable[[str], str]) -> dict[int, float]:
    """`--truncate-kernels` leaves only the function's own name, which counts where one kernel has it."""
    truncated = {name for name in shares if name.isidentifier()}
    if not truncated:
        return {}
    mangled = {at: pair.head.symbol for at, pair in enumerate(pairs) if pair.head and pair.head.symbol.startswith("_Z")}
    own_names = {symbol: _own_name(whole(symbol)) for symbol in set(mangled.values())}
    bearers = Counter(own_names.values())
    usable = {name for name in truncated if bearers[name] == 1}
    return {at: shares[own_names[symbol]] for at, symbol in mangled.items() if own_names[symbol] in usable}


def _own_name(squeezed: str) -> str:
    """`solver::axpy<float>(float*)` gives `axpy`."""
    qualified = re.split(r"[<(]", squeezed.replace("(anonymousnamespace)", ""))[0]
    return qualified.rpartition("::")[2]


def _by_region(pairs: list[Pair], regions: dict[str, dict[Place, float]]) -> dict[int, float]:
    siblings = defaultdict(list)
    stable_name = cache(symbols.stable_name)
    for at, pair in enumerate(pairs):
        for name in {stable_name(kernel.symbol) for kernel in (pair.base, pair.head) if kernel}:
            if name in regions:
                siblings[name, pair.kernel.image].append(at)
    found: dict[int, float] = {}
    for (name, _), positions in siblings.items():
        base = {at: kernel for at in positions if (kernel := pairs[at].base)}
        head = {at: kernel for at in positions if (kernel := pairs[at].head)}
        found |= lay_over((base, head), regions[name])
    return found
