"""Compares binaries or saved scans that somebody else built."""

import os
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from msgspec.structs import replace

from kernelbot.binary import objects
from kernelbot.binary.scan import scan
from kernelbot.builds import stabilize
from kernelbot.builds.recipe import Measurement
from kernelbot.model.errors import BadInput
from kernelbot.model.result import Comparison, Failure, Result, Side, Stabilize
from kernelbot.model.timing import Timing
from kernelbot.pipeline.gate import Gate
from kernelbot.pipeline.sides import Sides, compare_sides

Meter = Callable[[str], AbstractContextManager[Callable[[int, int], None] | None]]
"""Given an activity, it shows the bytes that are done and their total."""

RunFolders = tuple[Path, Path]
"""The base's and head's, each with the traces of one run in each subfolder."""


def _unmetered(activity: str) -> AbstractContextManager[None]:
    return nullcontext()


def diff(
    base: Path, head: Path, gate: Gate, known: Comparison, meter: Meter = _unmetered, runs: RunFolders | None = None
) -> Result:
    """A build that cannot be read gives the verdict `error`."""
    known = replace(known, timing=_timing(*runs)) if runs else known
    option = gate.settings.stabilize_option
    before, after = _read(base, option, meter("Reading the base")), _read(head, option, meter("Reading head"))
    flags = before.flag, after.flag
    known = replace(known, stabilize=Stabilize(option if "applied" in flags else None, *flags))
    return compare_sides(Sides(known, before, after, objects.scanned_at(base), objects.scanned_at(head)), gate)


def of_paths(
    base: str, head: str, gate: Gate, config: Path | None, meter: Meter = _unmetered, runs: RunFolders | None = None
) -> Result:
    """For two builds that come with no commit. `config` is where the gate comes from."""
    file = _printable(str(config)) if config else None
    known = Comparison(base=Side(_printable(base)), head=Side(_printable(head)), settings_file=file, pairs=[])
    return diff(Path(base), Path(head), gate, known, meter, runs)


def problems(result: Result) -> list[str]:
    return list(dict.fromkeys(side.failure.summary for side in (result.base, result.head) if side.failure))


def _timing(base: Path, head: Path) -> Timing:
    from kernelbot.timing.summaries import summarize_each

    (base_runs, base_failure), (head_runs, head_failure) = summarize_each(base), summarize_each(head)
    return Timing(
        base_runs, head_runs, base_failure, head_failure, folders=(_printable(str(base)), _printable(str(head)))
    )


def _read(path: Path, option: str, meter: AbstractContextManager[Callable[[int, int], None] | None]) -> Measurement:
    try:
        with meter as show:
            snapshot = scan([path], progress=show)
    except BadInput as error:
        return Measurement(failure=Failure("unreadable", _printable(str(error))))
    # A project that passes the option by itself leaves no mark, so a missing mark proves nothing.
    is_marked = any(binary.marks for binary in snapshot.binaries)
    applied = is_marked and stabilize.proved_state(snapshot, option) == "applied"
    return Measurement(snapshot=snapshot, flag="applied" if applied else "unknown")


def _printable(text: str) -> str:
    """A file's name can be any bytes, and JSON cannot."""
    return os.fsencode(text).decode(errors="replace")
