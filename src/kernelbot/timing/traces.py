"""Reads what rocprofv3 measured."""

import csv
import io
import os
import re
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path, PurePosixPath
from typing import NamedTuple, Self

from kernelbot.binary import scan
from kernelbot.compare.profile import Profile
from kernelbot.model.errors import BadInput
from kernelbot.model.text import plain

MAX_BYTES = 64 << 20

_DURATION_COLUMNS = ("totaldurationns", "duration(nsec)")  # As `rocprofv3 --stats` and `rocpd summary` write it.
_NO_KERNELS = ("name", "total")  # The header of a further rank, and a spreadsheet's sum.
# Durations are whole nanoseconds, so three digits after a mark are a spreadsheet's thousands.
_GROUPED = re.compile(r"\d{1,3}([,.'’\s])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]0*)?")
_NUMBER = re.compile(r"\d+(?:[.,]\d+)?(?:[eE]\+?\d{1,2})?")
_NEXT_STEP = "Pass the `results.db` that `rocprofv3 --kernel-trace` writes, or its `kernel_stats.csv`."

MAGIC = b"SQLite format 3\0"

# This view has a row for each launch. The tables behind it change from one version of the schema to the next.
# SQLite would copy every row's name to a temporary file to group them, so they are summed as they come.
_QUERY = "SELECT name, duration FROM kernels"
_LONGEST_VALUE = 1 << 20
_STEPS_BETWEEN_CHECKS = 1000
_LEAST_SECONDS, _BYTES_A_SECOND = 10, 1_000_000


Durations = dict[str, float]
"""Nanoseconds over all ranks, by the name that the profiler gave."""

Files = Mapping[Path, str]
"""What error messages call each file."""

_DESCRIPTOR_SUFFIX = re.compile(r"(?:\.kd| \[clone \.kd\]| \(\.kd\))$")
_LFS_POINTER = b"version https://git-lfs."
# One run can be written both ways, and must not count twice.
_OF_A_RANK = ("*.db", "*kernel_stats.csv")


def written(durations: Mapping[str, float]) -> bytes:
    """The longest first. Cold kernels stay, since one that a profile lacks counts as unknown."""
    total, text = sum(durations.values()), io.StringIO()
    rows = csv.writer(text, lineterminator="\n")
    rows.writerow(("Name", "TotalDurationNs", "Percentage"))
    for kernel, spent in sorted(durations.items(), key=lambda item: (-item[1], item[0])):
        rows.writerow((_cell(kernel), round(spent), f"{100 * spent / total:.4f}"))
    return text.getvalue().encode()


def _cell(kernel: str) -> str:
    if kernel.lower() in _NO_KERNELS:
        return f"{kernel}.kd"
    # No compiler starts a name with a sign, and a spreadsheet would run it as a formula.
    return plain(kernel if re.match(r"[\w(]", kernel) else f"'{kernel}")


def table_timings(data: bytes, name: str) -> Iterator[tuple[str, float]]:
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


class TimeLimit(NamedTuple):
    """A view is a program, and may never end."""

    seconds: float
    started: float

    @classmethod
    def to_read(cls, size: int) -> Self:
        return cls(_LEAST_SECONDS + size // _BYTES_A_SECOND, time.monotonic())

    def has_passed(self) -> bool:
        return time.monotonic() - self.started > self.seconds


def database_timings(path: Path, name: str, limit: TimeLimit) -> Iterator[tuple[str, float]]:
    """The kernel and nanoseconds of each launch. Error messages call the file `name`."""
    import sqlite3

    path = path.resolve()
    if any(log.exists() and log.stat().st_size for log in (Path(f"{path}-wal"), Path(f"{path}-journal"))):
        raise BadInput(f"{name} is still being written, or its run was cut short. Let rocprofv3 finish.")
    try:
        # Unless told that the file cannot change, SQLite takes locks and may leave files of its own beside it.
        with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro&immutable=1", uri=True)) as database:
            database.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, _LONGEST_VALUE)
            database.set_progress_handler(limit.has_passed, _STEPS_BETWEEN_CHECKS)
            database.execute("PRAGMA trusted_schema = OFF")
            for kernel, duration in database.execute(_QUERY):
                if not isinstance(duration, int | float) or not 0 <= duration < 1 << 63:
                    raise BadInput(f"{name}: `{plain(str(duration), 40)}` is not a duration. Run rocprofv3 again.")
                yield kernel if isinstance(kernel, str) else "", duration
    except (sqlite3.Error, UnicodeDecodeError) as error:
        if limit.has_passed():
            raise BadInput(
                f"{name} was not read within {limit.seconds:,} seconds, which is far longer than one of rocprofv3's "
                "takes. Check that it is one, or copy it to a faster disk."
            ) from error
        if str(error) == "interrupted":  # SQLite swallows what is raised in its progress handler.
            raise KeyboardInterrupt from error
        raise BadInput(
            f"{name} is not a whole database of rocprofv3's: {plain(str(error), 200)}. "
            "Pass the `results.db` that `rocprofv3 --kernel-trace` writes."
        ) from error


def read_profile(path: Path) -> Profile:
    return shares(durations(files_at([path]), str(path)))


def shares(times: Durations) -> Profile:
    total = sum(times.values())
    return {kernel: 100 * time / total for kernel, time in times.items()}


def files_at(paths: Sequence[Path]) -> Files:
    """Each file once, however many paths lead to it."""
    files: list[Path] = []
    for path in paths:
        with _blaming(str(path)):
            files += [path / name for name in ranks(scan.files_in(path), str(path))] if path.is_dir() else [path]
    return {file: str(file) for file in {os.path.realpath(file): file for file in files}.values()}


def ranks(files: Iterable[str], folder: str) -> list[str]:
    """Those of a folder's files, at any depth, that hold the kernels of a process."""
    visible = [file for file in map(PurePosixPath, files) if not file.name.startswith(".")]
    for pattern in _OF_A_RANK:
        if found := [str(file) for file in visible if file.match(pattern)]:
            return found
    raise BadInput(
        f"The profile {folder} holds no `*.db` and no `*kernel_stats.csv`. "
        "Name the folder that `rocprofv3 --kernel-trace` wrote to, or one file."
    )


def durations(files: Files, name: str) -> Durations:
    """Error messages call all the files together `name`."""
    limit = TimeLimit.to_read(sum(file.stat().st_size for file in files if file.is_file()))
    as_spelt: Durations = defaultdict(float)
    letters = 0
    for file, its_name in files.items():
        for kernel, spent in _timings(file, its_name, limit):
            if kernel not in as_spelt and (letters := letters + len(kernel)) > MAX_BYTES:
                raise BadInput(f"{name} has over {MAX_BYTES >> 20} MiB of kernel names. Profile a shorter run.")
            as_spelt[kernel] += spent
    times: Durations = defaultdict(float)
    for kernel, spent in as_spelt.items():
        times[_DESCRIPTOR_SUFFIX.sub("", kernel) or "(unnamed)"] += spent
    if not any(times.values()):
        raise BadInput(f"{name} lists no kernel time. Run rocprofv3 with --kernel-trace, on a run that uses the GPU.")
    return times


def _timings(path: Path, name: str, limit: TimeLimit) -> Iterator[tuple[str, float]]:
    with _blaming(name), path.open("rb") as file:
        head = file.read(len(_LFS_POINTER))
        if head.startswith(MAGIC):
            yield from database_timings(path, name, limit)
        elif head == _LFS_POINTER:
            raise BadInput(
                f"{name} is a Git LFS pointer, not the file itself. Run `git lfs pull`, "
                "and commit what `kernelbot profile` makes of it, outside LFS."
            )
        elif path.suffix == ".db":
            raise BadInput(f"{name} is {'no SQLite database' if head else 'empty'}. Check that rocprofv3 finished.")
        else:
            yield from table_timings(head + file.read(MAX_BYTES), name)


@contextmanager
def _blaming(name: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise BadInput(f"The profile {name} cannot be read: {error.strerror}. Check the path.") from error
