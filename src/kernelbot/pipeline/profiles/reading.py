"""From files and folders to each kernel's time."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

from kernelbot.binary import folders
from kernelbot.compare.profile import Profile
from kernelbot.model.errors import BadInput
from kernelbot.pipeline.profiles import database, table
from kernelbot.pipeline.profiles.database import TimeLimit

Durations = dict[str, float]
"""Nanoseconds over all ranks, by the name that the profiler gave."""

Files = Mapping[Path, str]
"""What error messages call each file."""

_DESCRIPTOR_SUFFIX = re.compile(r"(?:\.kd| \[clone \.kd\]| \(\.kd\))$")
_LFS_POINTER = b"version https://git-lfs."
# One run can be written both ways, and must not count twice.
_OF_A_RANK = ("*.db", "*kernel_stats.csv")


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
            files += [path / name for name in ranks(folders.files_in(path), str(path))] if path.is_dir() else [path]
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
        for kernel, time in _timings(file, its_name, limit):
            if kernel not in as_spelt and (letters := letters + len(kernel)) > table.MAX_BYTES:
                raise BadInput(f"{name} has over {table.MAX_BYTES >> 20} MiB of kernel names. Profile a shorter run.")
            as_spelt[kernel] += time
    times: Durations = defaultdict(float)
    for kernel, time in as_spelt.items():
        times[_DESCRIPTOR_SUFFIX.sub("", kernel) or "(unnamed)"] += time
    if not any(times.values()):
        raise BadInput(f"{name} lists no kernel time. Run rocprofv3 with --kernel-trace, on a run that uses the GPU.")
    return times


def _timings(path: Path, name: str, limit: TimeLimit) -> Iterator[tuple[str, float]]:
    with _blaming(name), path.open("rb") as file:
        head = file.read(len(_LFS_POINTER))
        if head.startswith(database.MAGIC):
            yield from database.timings(path, name, limit)
        elif head == _LFS_POINTER:
            raise BadInput(
                f"{name} is a Git LFS pointer, not the file itself. Run `git lfs pull`, "
                "and commit what `kernelbot profile` makes of it, outside LFS."
            )
        elif path.suffix == ".db":
            raise BadInput(f"{name} is {'no SQLite database' if head else 'empty'}. Check that rocprofv3 finished.")
        else:
            yield from table.timings(head + file.read(table.MAX_BYTES), name)


@contextmanager
def _blaming(name: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise BadInput(f"The profile {name} cannot be read: {error.strerror}. Check the path.") from error
