"""Reduces the traces of one run to a summary that a result can hold."""

import zlib
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from math import inf, prod
from pathlib import Path, PurePosixPath
from statistics import median

from kernelbot.binary import scan
from kernelbot.model.errors import BadInput
from kernelbot.model.text import plain
from kernelbot.model.timing import MOST_KERNELS, Activity, RunFailure, RunSummary, summary_name
from kernelbot.timing import traces
from kernelbot.timing.traces import Gpu, Launches, TraceReader

_NANOSECONDS = 1e9
_LARGEST_COUNT = (1 << 53) - 1  # What every reader of JSON holds exactly.


class NoTrace(BadInput):
    """A folder holds no launch of a kernel."""


@dataclass
class _Tally:
    """An `Activity` as it adds up."""

    launches: int = 0
    typical: float = 0
    summed: float = 0
    work: int = 0
    shapes: int = 0
    workgroup: int = 0
    lds: int | None = None
    earliest: float = inf

    def add(self, launches: Launches) -> None:
        shape, count = launches.shape, len(launches.durations)
        summed = sum(launches.durations)
        self.launches += count
        self.summed += summed
        # Copies of unknown size are not alike, so none of them is typical.
        self.typical += summed if shape.is_copy and not shape.grid else median(launches.durations) * count
        self.work += shape.size * count
        self.shapes += zlib.crc32(repr((shape.grid, shape.workgroup)).encode()) * count
        workgroup = prod(shape.workgroup) if shape.workgroup else 0
        if (workgroup, shape.lds or 0) >= (self.workgroup, self.lds or 0):
            self.workgroup, self.lds = workgroup, shape.lds
        self.earliest = min(self.earliest, launches.earliest)

    def activity(self, name: str) -> Activity:
        seconds, summed = (round(time) / _NANOSECONDS for time in (self.typical, self.summed))
        work, workgroup = (min(count, _LARGEST_COUNT) for count in (self.work, self.workgroup))
        return Activity(name, self.launches, seconds, summed, work, self.shapes % (1 << 32), workgroup, self.lds)


def summarize(folder: Path, name: str) -> RunSummary:
    """Of all the processes that wrote under `folder`, at any depth. Errors call it `name`."""
    with traces.blaming(name):
        paths = {folder / file: str(PurePosixPath(name, file)) for file in scan.files_in(folder)}
    visible = {path: its_name for path, its_name in paths.items() if not path.name.startswith(".")}
    files = _traces_among(visible)
    reader = TraceReader(files, symbols=True)
    kernels: dict[str, _Tally] = defaultdict(_Tally)
    copies, gpus, processes = _Tally(), set[Gpu | None](), 0
    for path in files:
        warm, agents = set[str](), set[str]()
        for batch in reader.batches(path, paths[path]):
            _drop_warm_up(batch, warm)
            for launches in batch:
                (copies if launches.shape.is_copy else kernels[launches.shape.name]).add(launches)
            agents |= {launches.shape.agent for launches in batch if not launches.shape.is_copy}
        if agents:
            processes += 1
            gpus |= _gpus(reader, path, agents, visible)
    if not any(tally.typical for tally in kernels.values()):
        raise NoTrace(
            f"{name} holds no trace of a kernel. Run rocprofv3 with --kernel-trace, on a case that uses the GPU."
        )
    listed, unlisted = _longest(kernels)
    gpu = gpus.pop() if len(gpus) == 1 else None
    copied = copies.activity("copies") if copies.launches else None
    return RunSummary(listed, copied, unlisted, processes, *gpu or ())


def summarize_each(folder: Path) -> tuple[tuple[RunSummary, ...], RunFailure | None]:
    """The sound runs of a folder that has a subfolder for each, and what is wrong with the first of the others."""
    with traces.blaming(str(folder)):
        runs = sorted(path for path in folder.iterdir() if path.is_dir() and not path.name.startswith("."))
    if not runs:
        raise BadInput(f"{folder} has no subfolders. Give each run one of its own, as `rocprofv3 -d {folder}/1` does.")
    summaries, failure = [], None
    for run in sorted(runs, key=lambda run: len(run.name)):  # 9 before 10.
        try:
            summaries.append(summarize(run, str(run)))
        except BadInput as error:
            # How that run ended is not known, so even a missing trace is not held against the program.
            failure = failure or RunFailure("bad-trace", plain(str(error)).removesuffix("."))
    return tuple(summaries), failure


def _traces_among(files: dict[Path, str]) -> list[Path]:
    """One run can be written in several formats at once, and must not count twice."""
    if databases := [path for path in files if path.suffix == ".db"]:
        return databases
    tables = [path for path in files if path.suffix.lower() == ".csv"]
    if any(path.name.endswith("kernel_trace.csv") for path in tables):
        return [path for path in tables if path.name.endswith(("kernel_trace.csv", "memory_copy_trace.csv"))]
    found = [path for path in tables if not path.name.endswith("_api_trace.csv") and _is_trace(path, files[path])]
    # Where no table is a trace, the reader says what one lacks.
    return found or [path for path in tables if not path.name.endswith(("agent_info.csv", "_api_trace.csv"))]


def _is_trace(path: Path, name: str) -> bool:
    with traces.text_of(path, name) as file:
        return traces.header_of(file, traces.is_trace) is not None or not path.stat().st_size


def _drop_warm_up(batch: list[Launches], warm: set[str]) -> None:
    """A process's first launch of a kernel may allocate scratch, so it counts for what the others suggest."""
    cold = defaultdict(list)
    for launches in batch:
        if not launches.shape.is_copy and launches.shape.name not in warm:
            cold[launches.shape.name].append(launches)
    warm.update(cold)
    for shapes in cold.values():
        earliest = min(shapes, key=lambda launches: launches.earliest)
        first = earliest.durations.pop(earliest.first)
        if earliest.durations:
            first = round(median(earliest.durations))
        elif others := [launches for launches in shapes if launches is not earliest]:
            largest = max(others, key=lambda launches: launches.shape.size)
            scale = max(earliest.shape.size / (largest.shape.size or 1), 1)
            first = min(first, round(median(largest.durations) * scale))
        earliest.durations.append(first)


def _gpus(reader: TraceReader, trace: Path, agents: set[str], files: dict[Path, str]) -> set[Gpu | None]:
    """Those that a process used. None is one that the trace does not name."""
    info = trace.with_name(trace.name.replace("kernel_trace", "agent_info"))
    known = reader.gpus(info, files[info]) if info in files and (info != trace or trace.suffix == ".db") else {}
    kinds = set(known.values())
    return {*kinds} if len(kinds) == 1 else {known.get(agent) for agent in agents}


def _longest(kernels: dict[str, _Tally]) -> tuple[tuple[Activity, ...], Activity | None]:
    by_time = sorted(kernels, key=lambda name: -kernels[name].typical)
    listed = sorted(by_time[:MOST_KERNELS], key=lambda name: kernels[name].earliest)
    rest = [kernels[name] for name in by_time[MOST_KERNELS:]]
    return tuple(kernels[name].activity(summary_name(name)) for name in listed), _together(rest) if rest else None


def _together(tallies: Iterable[_Tally]) -> Activity:
    launches, typical, summed = map(
        sum, zip(*((each.launches, each.typical, each.summed) for each in tallies), strict=True)
    )
    return _Tally(int(launches), typical, summed).activity("other kernels")
