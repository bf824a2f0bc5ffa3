"""The SQLite database that rocprofv3 writes for each process, from ROCm 7.0 on."""

import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import NamedTuple, Self

from kernelbot.model.errors import BadInput
from kernelbot.model.text import plain

MAGIC = b"SQLite format 3\0"

# This view has a row for each launch. The tables behind it change from one version of the schema to the next.
# SQLite would copy every row's name to a temporary file to group them, so they are summed as they come.
_QUERY = "SELECT name, duration FROM kernels"
_LONGEST_VALUE = 1 << 20
_STEPS_BETWEEN_CHECKS = 1000
_LEAST_SECONDS, _BYTES_A_SECOND = 10, 1_000_000


class TimeLimit(NamedTuple):
    """A view is a program, and may never end."""

    seconds: float
    started: float

    @classmethod
    def to_read(cls, size: int) -> Self:
        return cls(_LEAST_SECONDS + size // _BYTES_A_SECOND, time.monotonic())

    def has_passed(self) -> bool:
        return time.monotonic() - self.started > self.seconds


def timings(path: Path, name: str, limit: TimeLimit) -> Iterator[tuple[str, float]]:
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
