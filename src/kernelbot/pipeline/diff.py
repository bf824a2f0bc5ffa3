"""Compares binaries or saved scans that somebody else built."""

import os
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from msgspec.structs import replace

from kernelbot.binary import objects
from kernelbot.binary.scan import scan
from kernelbot.builds.elsewhere.binaries import Binaries
from kernelbot.builds.recipe import Measurement
from kernelbot.model.errors import BadInput
from kernelbot.model.own_builds import Sources, SourceUse
from kernelbot.model.result import Comparison, Failure, Result, Side, Stabilize
from kernelbot.model.timing import Timing
from kernelbot.pipeline import checkouts
from kernelbot.pipeline.checkouts import Lead
from kernelbot.pipeline.gate import Gate
from kernelbot.pipeline.given import Build, Given, printable
from kernelbot.pipeline.sides import Sides, compare_sides

Meter = Callable[[str], AbstractContextManager[Callable[[int, int], None] | None]]
"""Given an activity, it shows the bytes that are done and their total."""

RunFolders = tuple[Path, Path]
"""The base's and head's, each with the traces of one run in each subfolder."""


def _unmetered(activity: str) -> AbstractContextManager[None]:
    return nullcontext()


def of_paths(
    base: str,
    head: str,
    gate: Gate,
    config: Path | None,
    meter: Meter = _unmetered,
    runs: RunFolders | None = None,
    sources: tuple[str | None, str | None] = (None, None),
) -> Result:
    """For two builds that come with no commit. `config` is where the gate comes from."""
    known = Comparison(settings_file=printable(str(config)) if config else None, pairs=[])
    return judged(*read(Given(base, sources[0]), Given(head, sources[1]), gate, meter), gate, known, runs)


def read(base: Given, head: Given, gate: Gate, meter: Meter = _unmetered) -> tuple[Build, Build]:
    """Each with its sources, where those are at hand and fit it."""
    option = gate.settings.stabilize_option
    before, after = _scanned(base, option, meter("Reading the base")), _scanned(head, option, meter("Reading head"))
    if before.measurement.failure or after.measurement.failure:
        return before, after
    old, new = checkouts.leads(before, after)
    before, after = _led(before, old), _led(after, new)
    if not (new.root or (old.root and after.use.is_used)):
        return before, after
    from kernelbot.pipeline.sources import with_sources  # Without sources, `diff` starts sooner without the scanners.

    return with_sources(before, after, (old, new))


def judged(
    base: Build, head: Build, gate: Gate, known: Comparison | None = None, runs: RunFolders | None = None
) -> Result:
    """A build that cannot be read gives the verdict `error`."""
    known, before, after = known or Comparison(pairs=[]), base.measurement, head.measurement
    flags = before.flag, after.flag
    known = replace(
        known,
        base=_side(base, known.base),
        head=_side(head, known.head),
        stabilize=Stabilize(gate.settings.stabilize_option if "applied" in flags else None, *flags),
        sources=None if before.failure or after.failure else Sources(base.use, head.use),
        timing=_timing(*runs) if runs else None,
    )
    sides = Sides(known, before, after, base.code, head.code)
    if base.folder and head.folder:
        from kernelbot.pipeline.sources import what_changed

        known, edits = what_changed(known, base, head)
        sides = sides._replace(known=known, edits=edits)
    elif head.folder and not base.use.is_used:
        unplaced = [replace(kernel, file=None, line=None) for kernel in after.snapshot.kernels]
        bare = replace(after.snapshot, kernels=unplaced, regions=(), graph=None)
        sides = sides._replace(head=replace(after, snapshot=bare), placed=after.snapshot)
    return compare_sides(sides, gate)


def problems(result: Result) -> list[str]:
    return list(dict.fromkeys(side.failure.summary for side in (result.base, result.head) if side.failure))


def _scanned(given: Given, option: str, meter: AbstractContextManager[Callable[[int, int], None] | None]) -> Build:
    use = SourceUse(printable(given.build))
    try:
        with meter as show:
            snapshot = scan([given.path], progress=show)
    except BadInput as error:
        return Build(given, Measurement(failure=Failure("unreadable", printable(str(error)))), None, use)
    flag, project_flag = Binaries(given.path, snapshot).flag(option)
    measurement = Measurement(snapshot=snapshot, flag=flag, project_flag=project_flag)
    return Build(
        given, measurement, objects.scanned_at(given.path), replace(use, match="scan") if snapshot.graph else use
    )


def _led(build: Build, lead: Lead) -> Build:
    folder = printable(build.given.source or os.path.relpath(lead.root)) if lead.root else None
    return build._replace(use=replace(build.use, folder=folder, is_named=lead.is_named, problem=lead.problem))


def _side(build: Build, known: Side) -> Side:
    """Links to the source lead to a commit only where the files are that commit's."""
    commit = build.folder.commit if build.folder else None
    if known.commit is None:
        return Side(build.use.build, commit)
    return Side(commit[:7], commit) if commit else known


def _timing(base: Path, head: Path) -> Timing:
    from kernelbot.timing.summaries import summarize_each

    (base_runs, base_failure), (head_runs, head_failure) = summarize_each(base), summarize_each(head)
    return Timing(
        base_runs, head_runs, base_failure, head_failure, folders=(printable(str(base)), printable(str(head)))
    )
