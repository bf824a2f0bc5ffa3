"""Kernel statistics as CSV: those of rocprofv3, and those that `kernelbot profile` writes."""

import csv
import io
import re
from collections.abc import Iterator, Mapping

from kernelbot.model.errors import BadInput
from kernelbot.model.text import plain

MAX_BYTES = 64 << 20

_DURATION_COLUMNS = ("totaldurationns", "duration(nsec)")  # As `rocprofv3 --stats` and `rocpd summary` write it.
_NO_KERNELS = ("name", "total")  # The header of a further rank, and a spreadsheet's sum.
# Durations are whole nanoseconds, so three digits after a mark are a spreadsheet's thousands.
_GROUPED = re.compile(r"\d{1,3}([,.'’\s])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]0*)?")
_NUMBER = re.compile(r"\d+(?:[.,]\d+)?(?:[eE]\+?\d{1,2})?")
_NEXT_STEP = "Pass the `results.db` that `rocprofv3 --kernel-trace` writes, or its `kernel_stats.csv`."


def written(durations: Mapping[str, float]) -> bytes:
    """The longest first. Cold kernels stay, since one that a profile lacks counts as unknown."""
    total, text = sum(durations.values()), io.StringIO()
    rows = csv.writer(text, lineterminator="\n")
    rows.writerow(("Name", "TotalDurationNs", "Percentage"))
    for kernel, time in sorted(durations.items(), key=lambda item: (-item[1], item[0])):
        rows.writerow((_cell(kernel), round(time), f"{100 * time / total:.4f}"))
    return text.getvalue().encode()


def _cell(kernel: str) -> str:
    if kernel.lower() in _NO_KERNELS:
        return f"{kernel}.kd"
    # No compiler starts a name with a sign, and a spreadsheet would run it as a formula.
    return plain(kernel if re.match(r"[\w(]", kernel) else f"'{kernel}")


def timings(data: bytes, name: str) -> Iterator[tuple[str, float]]:
    """The kernel and nanoseconds of each row. The files of several ranks may be concatenated."""
    if len(data) > MAX_BYTES:
        raise BadInput(f"{name} is larger than {MAX_BYTES >> 20} MiB. {_NEXT_STEP}")
    csv.field_size_limit(MAX_BYTES)  # The name of a template's instance can pass the usual 128 KiB.
    try:
        text = data.decode().replace("\N{BYTE ORDER MARK}", "")  # Each of the files that were joined may have one.
        for line, kernel, duration in _rows(text.splitlines(), name):
            yield kernel, _nanoseconds(duration, f"{name}, line {line}")
    except UnicodeDecodeError as error:
        raise BadInput(f"{name} is not UTF-8 text. Save it as UTF-8 CSV.") from error
    except csv.Error as error:
        raise BadInput(f"{name} is not valid CSV: {error}. {_NEXT_STEP}") from error


def _rows(lines: list[str], name: str) -> Iterator[tuple[int, str, str]]:
    """The line, name and duration of each kernel."""
    start, delimiter, header, duration = _header(lines, name)
    rows = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True)
    for row in rows:
        line, cells = start + rows.line_num, dict(zip(header, map(str.strip, row), strict=False))
        if any(cell.strip() for cell in row[len(header) :]):
            raise BadInput(f"{name}, line {line} has more cells than the header. Quote its name.")
        if cells.get("name", "").lower() not in ("", *_NO_KERNELS):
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
    if not text:
        raise BadInput(f"{place} has a name and no duration. Delete the line, or give whole nanoseconds.")
    if grouped := _GROUPED.fullmatch(text):
        text = text.replace(grouped[1], "").rstrip(".,")
    if not _NUMBER.fullmatch(text) or len(text) > 40:
        raise BadInput(f"{place}: `{text}` is not a duration. Give whole nanoseconds.")
    return float(text.replace(",", "."))
