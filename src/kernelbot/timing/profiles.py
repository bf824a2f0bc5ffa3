"""A profile is each kernel's share of one run. It is read from traces or statistics, on disk or in a commit."""

import csv
import io
import os
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import accumulate
from math import prod
from pathlib import Path, PurePosixPath
from typing import NamedTuple, TextIO

from kernelbot.binary import scan
from kernelbot.compare.profile import Profile
from kernelbot.git.folders import scratch_folder
from kernelbot.git.repository import Repository
from kernelbot.model.errors import BadInput
from kernelbot.model.occupancy import LARGEST_WORKGROUP
from kernelbot.model.text import plain
from kernelbot.timing import traces
from kernelbot.timing.traces import MAX_BYTES, Header, TraceReader

Durations = Profile
"""Nanoseconds over all ranks, by the name that the profiler gave."""

Files = Mapping[Path, str]
"""What error messages call each file."""

# One run can be written in all these ways at once, and must not count twice.
_OF_A_RANK = ("*.db", "*kernel_stats.csv", "*kernel_trace.csv", "*.csv")
_RANK_SUFFIXES = ("results.db", "kernel_stats.csv", "kernel_trace.csv")

# rocprofv3 gives the statistics of every domain the same columns. Only the file's name and its rows tell them apart.
_OTHER_TABLE = re.compile(
    r"""(.*[_.])?(\w+_api|hip|hsa|marker|domain|copy|memory_(copies|allocations?)|scratch_memory|regions?|ompt)
        _(stats|trace|summary)\.csv | (.*_)?(agent_info|counter_collection)\.csv""",
    re.VERBOSE,
)
_OTHER_ROW = re.compile(
    r"(__)?hip[A-Z][A-Za-z0-9]+(_spt)?|hsa_\w+|nccl(?!\w*Kernel)[A-Z]\w+|[A-Z_]+_API|(MEMORY|SCRATCH|KERNEL)_[A-Z_]+"
)

_DURATION_COLUMNS = ("totaldurationns", "duration(nsec)")  # As `rocprofv3 --stats` and `rocpd summary` write it.
_NO_KERNELS = ("name", "total")  # The header of a further rank, and a spreadsheet's sum.
# Durations are whole nanoseconds, so three digits after a mark are a spreadsheet's thousands.
_GROUPED = re.compile(r"\d{1,3}([,.'’\s])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]0*)?")
_NUMBER = re.compile(r"\d+(?:[.,]\d+)?(?:[eE]\+?\d{1,2})?")
_NEXT_STEP = "Pass the `results.db` or `kernel_trace.csv` that `rocprofv3 --kernel-trace` writes."


class _Row(NamedTuple):
    kernel: str
    nanoseconds: float
    workgroup: int  # 0 where the file does not give it.


def read_profile(path: Path) -> Profile:
    return _shares(durations(files_at([path]), str(path)))


def committed_profile(user: Repository, commit: str | None, name: str) -> Profile:
    """A file or a folder of `commit`, or of the working tree. Every clone carries it, so it has to be small."""
    name = os.path.normpath(name)
    return _shares(_in_commit(user, commit, name) if commit else _in_working_tree(user.root, name))


def files_at(paths: Sequence[Path]) -> Files:
    """Each process once, however many paths lead to it, and without the other tables that a wildcard brings."""
    files: list[Path] = []
    for path in paths:
        with traces.blaming(f"The profile {path}"):
            files += [path / name for name in _ranks(scan.files_in(path), str(path))] if path.is_dir() else [path]
    by_process: dict[str, Path] = {}
    for file in [file for file in files if not _OTHER_TABLE.fullmatch(file.name)] or files:
        real = os.path.realpath(file)
        suffix = next(filter(real.endswith, _RANK_SUFFIXES), "")
        by_process.setdefault(real.removesuffix(suffix), file)
    return {file: str(file) for file in by_process.values()}


def durations(files: Files, name: str) -> Durations:
    """Error messages call all the files together `name`."""
    reader = TraceReader(files)
    times = Profile()
    for file, its_name in files.items():
        with _rereadable(file, its_name) as path:
            for kernel, nanoseconds, workgroup in _kernel_times(reader, path, its_name):
                times[kernel] = times.get(kernel, 0) + nanoseconds
                if times.workgroups.get(kernel, 0) < workgroup <= LARGEST_WORKGROUP:
                    times.workgroups[kernel] = workgroup
    if not any(times.values()):
        raise BadInput(f"{name} lists no kernel time. Run rocprofv3 with --kernel-trace, on a run that uses the GPU.")
    return times


def written(times: Durations) -> bytes:
    """The longest first. Cold kernels stay, since one that a profile lacks counts as unknown."""
    total, text = sum(times.values()), io.StringIO()
    rows = csv.writer(text, lineterminator="\n")
    width = 4 if times.workgroups else 3
    rows.writerow(("Name", "TotalDurationNs", "Percentage", "Workgroup")[:width])
    for kernel, time in sorted(times.items(), key=lambda item: (-item[1], item[0])):
        rows.writerow((_cell(kernel), round(time), f"{100 * time / total:.4f}", times.workgroups.get(kernel))[:width])
    return text.getvalue().encode()


def _cell(kernel: str) -> str:
    if kernel.lower() in _NO_KERNELS or _OTHER_ROW.fullmatch(kernel):
        return f"{kernel}.kd"
    # No compiler starts a name with a sign, and a spreadsheet would run it as a formula.
    return plain(kernel if re.match(r"[\w(]", kernel) else f"'{kernel}")


def _shares(times: Durations) -> Profile:
    total = sum(times.values())
    return Profile({kernel: 100 * time / total for kernel, time in times.items()}, times.workgroups)


def _ranks(files: Iterable[str], folder: str) -> list[str]:
    """Those of a folder's files, at any depth, that hold the kernels of a process."""
    paths = map(PurePosixPath, files)
    candidates = [file for file in paths if not file.name.startswith(".") and not _OTHER_TABLE.fullmatch(file.name)]
    for pattern in _OF_A_RANK:
        if found := [str(file) for file in candidates if file.match(pattern)]:
            return found
    raise BadInput(
        f"The profile {folder} holds no `*.db`, `*kernel_trace.csv` or `*kernel_stats.csv`. "
        "Name the folder that `rocprofv3 --kernel-trace` wrote to, or one file."
    )


@contextmanager
def _rereadable(path: Path, name: str) -> Iterator[Path]:
    """A pipe can be read only once, so it is copied."""
    if not path.is_fifo():
        yield path
        return
    with scratch_folder(None) as folder:
        with traces.blaming(name), path.open("rb") as pipe, (folder / "piped").open("wb") as copy:
            shutil.copyfileobj(pipe, copy)
        yield folder / "piped"


def _kernel_times(reader: TraceReader, path: Path, name: str) -> Iterator[_Row]:
    if _OTHER_TABLE.fullmatch(PurePosixPath(name).name):
        raise _not_of_kernels(name)
    if not traces.is_database(path, name):
        with traces.text_of(path, name) as file:
            header = traces.header_of(file, lambda header: _is_statistics(header) or traces.is_trace(header))
            if header is None and path.stat().st_size > MAX_BYTES:
                raise BadInput(f"{name} is larger than {MAX_BYTES >> 20} MiB, and is no trace. {_NEXT_STEP}")
            if header is None:
                raise BadInput(f"{name} has no `Name` and `TotalDurationNs` columns, and is no trace. {_NEXT_STEP}")
            if _is_statistics(header):
                rows = [
                    row._replace(kernel=reader.kernel_name(row.kernel, name)) for row in _statistics(file, header, name)
                ]
                yield from (row for row in rows if not traces.is_copy_kernel(row.kernel))
                return
    for batch in reader.batches(path, name):
        for each in (each for each in batch if not each.shape.is_copy):
            yield _Row(each.shape.name, sum(each.durations), prod(each.shape.workgroup or (0,)))


def _is_statistics(header: Header) -> bool:
    return "name" in header.columns and header.find(_DURATION_COLUMNS) is not None


def _statistics(file: TextIO, header: Header, name: str) -> list[_Row]:
    """Several files may have been joined."""
    text = file.read(MAX_BYTES + 1)
    if len(text) > MAX_BYTES:
        raise BadInput(f"{name} is larger than {MAX_BYTES >> 20} MiB. {_NEXT_STEP}")
    duration = header.columns[header.find(_DURATION_COLUMNS) or 0]
    tables: list[list[_Row]] = [[]]
    rows = csv.reader(text.splitlines(), delimiter=header.delimiter, skipinitialspace=True)
    for row in rows:
        place = f"{name}, line {header.line + rows.line_num}"
        cells = dict(zip(header.columns, map(str.strip, row), strict=False))
        if any(cell.strip() for cell in row[len(header.columns) :]):
            raise BadInput(f"{place} has more cells than the header. Quote its name.")
        if traces.columns_of(row) == header.columns:
            tables.append([])
        elif cells.get("name", "").lower() not in ("", *_NO_KERNELS):
            nanoseconds = _nanoseconds(cells.get(duration, ""), place)
            tables[-1].append(_Row(cells["name"], nanoseconds, _workgroup(cells.get("workgroup", ""), place)))
    if name.endswith("kernel_stats.csv") and len(tables) == 1:
        return tables[0]
    of_kernels = [table for table in tables if not all(_OTHER_ROW.fullmatch(row.kernel) for row in table)]
    if any(tables) and not of_kernels:
        raise _not_of_kernels(name)
    return [row for table in of_kernels for row in table]


def _nanoseconds(text: str, place: str) -> float:
    if not text:
        raise BadInput(f"{place} has a name and no duration. Delete the line, or give whole nanoseconds.")
    if grouped := _GROUPED.fullmatch(text):
        text = text.replace(grouped[1], "").rstrip(".,")
    if not _NUMBER.fullmatch(text) or len(text) > 40:
        raise BadInput(f"{place}: `{text}` is not a duration. Give whole nanoseconds.")
    return float(text.replace(",", "."))


def _workgroup(text: str, place: str) -> int:
    if text and not (text.isdecimal() and len(text) < 5):
        raise BadInput(f"{place}: `{plain(text, 40)}` is not the size of a workgroup. Give a whole number, or nothing.")
    return int(text or 0)


def _not_of_kernels(name: str) -> BadInput:
    return BadInput(f"{name} is one of rocprofv3's other tables, and lists no kernels. {_NEXT_STEP}")


def _in_working_tree(root: Path, name: str) -> Durations:
    if not ((root / name).is_file() or (root / name).is_dir()):
        raise _absent(name, "the working tree")
    files = {file: os.path.relpath(file, root) for file in files_at([root / name])}
    _refuse_large((file.stat().st_size for file in files), name)
    return durations(files, name)


def _in_commit(user: Repository, commit: str, name: str) -> Durations:
    """SQLite reads only from a file."""
    prefix = f"{name}/".removeprefix("./")
    inside = [] if user.size(commit, name) else [file for file in user.entries(commit).files if file.startswith(prefix)]
    names = _ranks(inside, name) if inside else [name]
    _refuse_large((user.size(commit, each) for each in names), name)
    with scratch_folder(None) as folder:
        copies = {folder / f"{number}{Path(each).suffix}": each for number, each in enumerate(names)}
        for copy, each in copies.items():
            if (data := user.read(commit, each)) is None:
                raise _absent(each, f"commit {commit[:7]}")
            copy.write_bytes(data)
        return durations(copies, name)


def _refuse_large(sizes: Iterable[int], name: str) -> None:
    if any(total > MAX_BYTES for total in accumulate(sizes)):
        raise BadInput(
            f"{name} is larger than {MAX_BYTES >> 20} MiB. "
            f"Reduce it with `kernelbot profile {name} -o profile.csv`, and set `profile` to that."
        )


def _absent(name: str, where: str) -> BadInput:
    return BadInput(f"The profile {name} is not in {where}. Commit it, or pass --profile.")
