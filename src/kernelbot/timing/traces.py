"""Reads traces: rocprofv3's SQLite database and CSV files, and any other CSV with a name, a start and an end."""

import csv
import re
import time
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from math import prod
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TextIO

from kernelbot.model.errors import BadInput
from kernelbot.model.text import plain

if TYPE_CHECKING:
    from sqlite3 import Connection

MAX_BYTES = 64 << 20
"""Of all that is held whole: a line, a table of statistics, or the kernels' names."""

_SQLITE = b"SQLite format 3\0"
_LFS_POINTER = b"version https://git-lfs."
_LONGEST_VALUE = 1 << 20
_STEPS_BETWEEN_CHECKS = 1000
_LEAST_SECONDS, _BYTES_A_SECOND = 10, 1_000_000

# A batch ends at whichever comes first, which bounds the memory.
_BATCH_LAUNCHES, _BATCH_SHAPES = 1_000_000, 20_000
_MOST_TITLE_LINES, _LONGEST_HEADER = 100, 8192
_MOST_AGENTS = 1000
_MOST_LDS = 1 << 32

_DESCRIPTOR_SUFFIX = re.compile(r"(?:\.kd| \[clone \.kd\]| \(\.kd\))$")
_COPY_KERNELS = "__amd_rocclr_"  # HIP copies and fills memory with these, or with the DMA engines, as it sees fit.

# The spellings of CSV columns, as `columns_of` gives them.
_NAME = ("kernelname", "kernel", "name", "direction")
_START = ("starttimestamp", "start", "startns", "start(ns)", "starttime", "begin", "beginns")
_END = ("endtimestamp", "end", "endns", "end(ns)", "endtime", "stop")
_GRID = (("gridsizex", "gridx", "gridsize", "grid", "grd"), ("gridsizey", "gridy"), ("gridsizez", "gridz"))
_WORKGROUP = (
    ("workgroupsizex", "workgroupx", "workgroupsize", "workgroup", "wgr"),
    ("workgroupsizey", "workgroupy"),
    ("workgroupsizez", "workgroupz"),
)
_OF_OTHER_TABLES = {"domain", "countername"}  # Calls on the host, and launches that were serialized for counters.

_Row = tuple[tuple[Any, ...], int, int]  # What tells shapes apart, the start and the duration.


class Gpu(NamedTuple):
    target: str
    product: str | None


class Shape(NamedTuple):
    """What makes launches alike."""

    name: str  # A kernel's, without `.kd`, or the direction of a copy.
    grid: tuple[int, ...] = ()  # In work-items, or the bytes of a copy. Empty where the trace does not say.
    workgroup: tuple[int, ...] = ()
    agent: str = ""  # The GPU's number.
    is_copy: bool = False
    lds: int | None = None  # Dynamic. Only a database tells it from the static.

    @property
    def size(self) -> int:
        return prod(self.grid) if self.grid else 0


@dataclass(slots=True)
class Launches:
    """Those of one shape in one batch."""

    shape: Shape
    earliest: int  # The start of the first, since rows are not in the order of time.
    first: int = 0  # Its position in `durations`.
    durations: "array[int]" = field(default_factory=partial(array, "q"))  # Nanoseconds.


class Header(NamedTuple):
    line: int
    delimiter: str
    columns: list[str]

    def find(self, spellings: Iterable[str]) -> int | None:
        return next((self.columns.index(each) for each in spellings if each in self.columns), None)


class TraceReader:
    """Reads the files of one run, within one limit on time and memory. Errors call each file by its `name`."""

    def __init__(self, files: Iterable[Path], symbols: bool = False) -> None:
        """With `symbols`, a database gives its mangled names."""
        self._symbols = symbols
        self._seconds = _LEAST_SECONDS + sum(file.stat().st_size for file in files if file.is_file()) // _BYTES_A_SECOND
        self._started = time.monotonic()
        self._names: dict[str, str] = {}
        self._letters = 0

    def batches(self, path: Path, name: str) -> Iterator[list[Launches]]:
        """Each holds a shape once."""
        if is_database(path, name):
            with self._database(path, name) as database:
                yield from self._kernels_in(database, name)
                yield from self._copies_in(database, name)
        else:
            yield from self._table(path, name)

    def gpus(self, path: Path, name: str) -> dict[str, Gpu]:
        """By `Shape.agent`, from a database or an `agent_info.csv`."""
        rows: list[Sequence[object]] = []
        if is_database(path, name):
            with self._database(path, name) as database:
                if _columns_in(database, "rocpd_info_agent") >= {"absolute_index", "name", "product_name"}:
                    query = "SELECT absolute_index, name, product_name FROM rocpd_info_agent"
                    rows += islice(database.execute(query), _MOST_AGENTS)
        else:
            with text_of(path, name) as file:
                for row in islice(csv.DictReader(_lines(file)), _MOST_AGENTS):
                    rows.append(
                        [row.get("Logical_Node_Id", row.get("Node_Id")), row.get("Name"), row.get("Product_Name")]
                    )
        return {
            str(agent): Gpu(plain(str(target), 40), plain(str(product), 60) if product else None)
            for agent, target, product in rows
            if str(target).startswith("gfx")
        }

    def kernel_name(self, spelt: str, name: str) -> str:
        """Without the suffix of its descriptor."""
        if spelt not in self._names:
            self._letters += len(spelt) + 100
            if self._letters > MAX_BYTES:
                raise BadInput(f"{name} has over {MAX_BYTES >> 20} MiB of kernel names. Trace a shorter run.")
            self._names[spelt] = _DESCRIPTOR_SUFFIX.sub("", spelt.strip()) or "(unnamed)"
        return self._names[spelt]

    @contextmanager
    def _database(self, path: Path, name: str) -> Iterator["Connection"]:
        import sqlite3

        def is_late() -> bool:  # A view is a program, and may never end.
            return time.monotonic() - self._started > self._seconds

        path = path.resolve()
        if any(log.exists() and log.stat().st_size for log in (Path(f"{path}-wal"), Path(f"{path}-journal"))):
            raise BadInput(f"{name} is still being written, or its run was cut short. Let rocprofv3 finish.")
        try:
            # Unless told that the file cannot change, SQLite takes locks and may leave files of its own beside it.
            with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro&immutable=1", uri=True)) as database:
                database.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, _LONGEST_VALUE)
                database.set_progress_handler(is_late, _STEPS_BETWEEN_CHECKS)
                database.execute("PRAGMA trusted_schema = OFF")
                yield database
        except (sqlite3.Error, UnicodeDecodeError) as error:
            if is_late():
                raise BadInput(
                    f"{name} was not read within {self._seconds:,} seconds, which is far longer than one of "
                    "rocprofv3's takes. Check that it is one, or copy it to a faster disk."
                ) from error
            if str(error) == "interrupted":  # SQLite swallows what is raised in its progress handler.
                raise KeyboardInterrupt from error
            raise BadInput(
                f"{name} is not a whole database of rocprofv3's: {plain(str(error), 200)}. "
                "Pass the `results.db` that `rocprofv3 --kernel-trace` writes."
            ) from error

    def _kernels_in(self, database: "Connection", name: str) -> Iterator[list[Launches]]:
        """The tables change from one version of the schema to the next, and the views stay."""
        present = _columns_in(database, "kernels")
        grid = [column for column in ("grid_x", "grid_y", "grid_z") if column in present]
        workgroup = [column for column in ("workgroup_x", "workgroup_y", "workgroup_z") if column in present]
        spelling, source = "K.name", "kernels K"
        has_symbols = _columns_in(database, "rocpd_info_kernel_symbol") >= {"id", "guid", "kernel_name"}
        if self._symbols and has_symbols and present >= {"kernel_id", "guid"}:
            spelling = "COALESCE(NULLIF(S.kernel_name, ''), K.name)"
            source += " LEFT JOIN rocpd_info_kernel_symbol S ON S.id = K.kernel_id AND S.guid = K.guid"
        start, agent = (f"K.{column}" if column in present else "0" for column in ("start", "agent_abs_index"))
        cells = [start, "K.duration", spelling, agent, *(f"K.{column}" for column in (*grid, *workgroup))]
        cells.append("K.lds_size - K.static_lds_size" if present >= {"lds_size", "static_lds_size"} else "NULL")
        rows = _checked(database.execute(f"SELECT {', '.join(cells)} FROM {source}"), name)

        def shape_of(key: tuple[Any, ...]) -> Shape:
            is_known = isinstance(key[-1], int) and 0 <= key[-1] < _MOST_LDS
            return self._shape(name, len(grid), False, key[:-1])._replace(lds=key[-1] if is_known else None)

        return _batches(rows, shape_of)

    def _copies_in(self, database: "Connection", name: str) -> Iterator[list[Launches]]:
        if _columns_in(database, "memory_copies") >= {"start", "duration", "name", "size"}:
            rows = _checked(database.execute("SELECT start, duration, name, '', size FROM memory_copies"), name)
            yield from _batches(rows, partial(self._shape, name, 1, True))

    def _table(self, path: Path, name: str) -> Iterator[list[Launches]]:
        with text_of(path, name) as file:
            header = header_of(file, is_trace)
            if header is None:
                raise BadInput(f"{name} has no columns for a kernel's name, start and end. Pass a `kernel_trace.csv`.")
            is_copy = header.find(_NAME) == header.find(["direction"])
            grid = [at for at in map(header.find, _GRID) if at is not None]
            workgroup = [at for at in map(header.find, _WORKGROUP) if at is not None]
            agent = header.find(["agentid"])
            # The name stands in for a missing agent, and leads to no GPU.
            cells = [header.find(_NAME), header.find(_NAME) if agent is None else agent, *grid, *workgroup]
            key = itemgetter(*cells)
            yield from _batches(_rows(file, header, key, name), partial(self._shape, name, len(grid), is_copy))
        if "kind" in header.columns and not _ends_a_line(path):  # rocprofv3 ends every line.
            raise BadInput(f"{name} is cut short in its last line. Check that the run finished, and the disk has room.")

    def _shape(self, name: str, axes: int, is_copy: bool, key: tuple[Any, ...]) -> Shape:
        spelt, agent, *cells = key
        kernel = self.kernel_name(spelt if isinstance(spelt, str) else "", name)
        sizes = tuple(_size(cell, name) for cell in cells)
        number = str(agent).removeprefix("Agent ")[:20]
        return Shape(kernel, sizes[:axes], sizes[axes:], number, is_copy or is_copy_kernel(kernel))


def is_copy_kernel(kernel: str) -> bool:
    return kernel.startswith(_COPY_KERNELS)


def is_trace(header: Header) -> bool:
    """Of kernels or of copies."""
    return _OF_OTHER_TABLES.isdisjoint(header.columns) and None not in map(header.find, (_NAME, _START, _END))


def is_database(path: Path, name: str) -> bool:
    with blaming(name), path.open("rb") as file:
        head = file.read(len(_LFS_POINTER))
    if head == _LFS_POINTER:
        raise BadInput(
            f"{name} is a Git LFS pointer, not the file itself. Run `git lfs pull`, "
            "and commit what `kernelbot profile` makes of it, outside LFS."
        )
    if path.suffix == ".db" and not head.startswith(_SQLITE):
        raise BadInput(f"{name} is {'no SQLite database' if head else 'empty'}. Check that rocprofv3 finished.")
    return head.startswith(_SQLITE)


def header_of(file: TextIO, fits: Callable[[Header], bool]) -> Header | None:
    """Reads up to the end of the first line that fits, past any title."""
    for number, line in enumerate(islice(_lines(file, _LONGEST_HEADER), _MOST_TITLE_LINES), 1):
        for delimiter in ",;\t":
            header = Header(number, delimiter, columns_of(next(csv.reader([line], delimiter=delimiter), [])))
            if fits(header):
                return header
    return None


def columns_of(cells: Iterable[str]) -> list[str]:
    """Where files were joined, each header may start with a byte order mark."""
    return [re.sub(r'[\s"_\N{BYTE ORDER MARK}]', "", cell).lower() for cell in cells]


@contextmanager
def text_of(path: Path, name: str) -> Iterator[TextIO]:
    """Of a CSV file."""
    csv.field_size_limit(MAX_BYTES)  # The name of a template's instance can pass the usual 128 KiB.
    try:
        with blaming(name), path.open(encoding="utf-8-sig", newline="") as file:
            yield file
    except UnicodeDecodeError as error:
        raise BadInput(f"{name} is not UTF-8 text. Save it as UTF-8 CSV.") from error
    except csv.Error as error:
        raise BadInput(f"{name} is not valid CSV: {error}. Check that the tracer finished.") from error


@contextmanager
def blaming(name: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise BadInput(f"{name} cannot be read: {error.strerror}. Check the path.") from error


def _batches(rows: Iterable[_Row], shape_of: Callable[[tuple[Any, ...]], Shape]) -> Iterator[list[Launches]]:
    rows = iter(rows)
    while True:
        batch: dict[tuple[Any, ...], Launches] = {}
        letters = 0
        for key, start, duration in islice(rows, _BATCH_LAUNCHES):
            if (launches := batch.get(key)) is None:
                launches = batch[key] = Launches(shape_of(key), start, 0, array("q", [duration]))
                letters += len(launches.shape.name)
                if len(batch) >= _BATCH_SHAPES or letters > MAX_BYTES:
                    break
                continue
            if start < launches.earliest:
                launches.earliest, launches.first = start, len(launches.durations)
            launches.durations.append(duration)
        if not batch:
            return
        yield list(batch.values())


def _rows(file: TextIO, header: Header, key: Callable[[list[str]], Any], name: str) -> Iterator[_Row]:
    rows = csv.reader(_lines(file), delimiter=header.delimiter, skipinitialspace=True)
    times, width = itemgetter(header.find(_START), header.find(_END)), len(header.columns)
    for row in rows:
        try:
            start, end = map(int, times(row))
        except (ValueError, IndexError):
            start, end = 0, -1
        if len(row) == width and 0 <= end - start < 1 << 63:
            yield key(row), start, end - start
        elif "".join(row).strip() and columns_of(row) != header.columns:  # The files of ranks may be joined.
            raise BadInput(f"{name}, line {header.line + rows.line_num} {_fault(row, header)}")


def _fault(row: list[str], header: Header) -> str:
    if len(row) < len(header.columns):
        return "is cut short. Check that the run finished, and the disk has room."
    if len(row) > len(header.columns):
        return "has more cells than the header. Quote its name."
    start, end = (plain(row[header.find(column) or 0], 40) for column in (_START, _END))
    return f"has no launch from `{start}` to `{end}`. Give whole nanoseconds, and check that the run finished."


def _checked(rows: Iterable[Sequence[Any]], name: str) -> Iterator[_Row]:
    for row in rows:
        start, duration = row[0], row[1]
        if not isinstance(duration, int | float) or not 0 <= duration < 1 << 63:
            raise BadInput(f"{name}: `{plain(str(duration), 40)}` is not a duration. Run rocprofv3 again.")
        yield tuple(row[2:]), start if isinstance(start, int) else 0, int(duration)


def _size(cell: object, name: str) -> int:
    text = str(cell or 0).strip()
    if not text.isdecimal() or len(text) > 18:
        raise BadInput(f"{name}: `{plain(text, 40)}` is not the size of a launch. Give a whole number.")
    return int(text)


def _columns_in(database: "Connection", view: str) -> set[str]:
    return {column for _, column, *_ in database.execute(f"PRAGMA table_info({view})")}


def _lines(file: TextIO, longest: int = MAX_BYTES) -> Iterator[str]:
    return iter(partial(file.readline, longest), "")


def _ends_a_line(path: Path) -> bool:
    with path.open("rb") as file:
        file.seek(-1, 2)
        return file.read(1) in b"\r\n"
