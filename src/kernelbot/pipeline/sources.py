"""Gives builds that somebody else made their sources, where nothing speaks against those."""

import os
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from kernelbot import isa
from kernelbot.builds import copies, record
from kernelbot.builds.elsewhere import folders
from kernelbot.builds.elsewhere.binaries import Binaries
from kernelbot.builds.elsewhere.fit import Fit
from kernelbot.builds.elsewhere.folders import SourceFolder
from kernelbot.builds.elsewhere.tools import written_at
from kernelbot.builds.recipe import Measurement
from kernelbot.git import changes
from kernelbot.git.folders import scratch_folder
from kernelbot.git.repository import GitError
from kernelbot.model.edits import Edits
from kernelbot.model.result import Comparison
from kernelbot.model.text import plain
from kernelbot.pipeline import change
from kernelbot.pipeline.checkouts import Lead
from kernelbot.pipeline.given import Build, printable
from kernelbot.settings.schema import SETTINGS_FILE
from kernelbot.source import runtime_kernels


def with_sources(base: Build, head: Build, leads: tuple[Lead, Lead]) -> tuple[Build, Build]:
    """The base's are of use only beside head's."""
    try:
        old, new = (
            SourceFolder.at(own.root, other.root) if own.root and not own.problem else None
            for own, other in (leads, leads[::-1])
        )
    except GitError as error:
        return _refused(base, plain(printable(str(error)), 300)), _refused(head, plain(printable(str(error)), 300))
    is_reversed = bool(old and new and _comes_after(old, new))
    if new:
        head = _tried(head, leads[1], new, old, is_reversed)
    if old and head.use.is_used:
        base = _tried(base, leads[0], old, new, is_reversed)
    return base, head


def what_changed(known: Comparison, base: Build, head: Build) -> tuple[Comparison, Edits]:
    """All that `compare` learns from git."""
    assert base.folder
    assert head.folder
    before, after = base.measurement, head.measurement
    files = {kernel.file for side in (before, after) for kernel in side.snapshot.kernels if kernel.file}
    with scratch_folder(None) as scratch:
        store, head_tree, changed = folders.differences(base.folder, head.folder, files, scratch)
        built_with = [
            one
            for one in changed
            if _was_there(base, one.base_path) and _was_there(head, one.head_path) and SETTINGS_FILE not in one.paths
        ]
        known = replace(
            known,
            flag_changes=change.flag_changes(store, built_with, before, after),
            runtime_sources=runtime_kernels.edited(store, changed, head_tree, after.snapshot),
            read_elsewhere=copies.read_elsewhere(store, changed, after),
        )
        return known, changes.edits(store, changed, files)


def _tried(build: Build, lead: Lead, folder: SourceFolder, other: SourceFolder | None, is_reversed: bool) -> Build:
    is_shared = bool(other and other.root == folder.root)
    fit = Fit(Binaries(build.given.path, build.measurement.snapshot), folder, None if is_shared else other)
    if problem := next(_problems(fit, lead, is_shared, is_reversed), None):
        return _refused(build, problem)
    built_at = None if fit.is_newer_than_the_build or lead.is_pinned else fit.built_at
    use = replace(build.use, match=fit.match)
    return build._replace(measurement=_measured(build.measurement, fit), use=use, folder=folder, built_at=built_at)


def _problems(fit: Fit, lead: Lead, is_shared: bool, is_reversed: bool) -> Iterator[str]:
    """The more that is known of a folder, the less it has to show for itself."""
    yield from fit.objections()
    if not lead.is_pinned:
        yield from fit.signs_of_a_swap()
    if not lead.is_named:
        yield from fit.doubts()
    # A workflow may check a commit out long after another job has built it.
    came_later = (lead.is_pinned and not fit.was_built_here) or (lead.is_named and fit.is_newer_than_the_build)
    if not came_later:
        yield from fit.later_edits()
    if is_shared and fit.unproved and not fit.marks:
        yield "they are named for both sides, and nothing in the binary shows that it was built from them"
    if is_reversed and fit.unproved_differences and not (fit.was_built_here or lead.is_pinned):
        yield "the base's checkout is at a later commit than head's, and nothing in the binary shows that this is meant"


def _refused(build: Build, problem: str) -> Build:
    return build._replace(use=replace(build.use, problem=build.use.problem or problem))


def _measured(measurement: Measurement, fit: Fit) -> Measurement:
    snapshot, objects = fit.snapshot, fit.objects
    if snapshot.graph and snapshot.graph.evidence:
        evidence = objects.completed(snapshot.graph.evidence, _clang())
        snapshot = replace(snapshot, graph=replace(snapshot.graph, evidence=evidence))
    outside = record.outside(objects.record, fit.folder.root) if objects.record.headers else None
    return replace(measurement, snapshot=snapshot, outside=outside)


def _clang() -> Path | None:
    """That of the disassembler's release. The build folder names its compiler, but no program of its choosing runs."""
    disassembler = isa.find_disassembler(None, os.environ)
    clang = disassembler.resolve().with_name("clang") if disassembler else None
    return clang if clang and os.access(clang, os.X_OK) else None


def _comes_after(base: SourceFolder, head: SourceFolder) -> bool:
    """A shallow clone still names its commit's parents."""
    old, new = (
        side.repository.ask("rev-parse", "--verify", "HEAD") if side.repository else None for side in (base, head)
    )
    if not (base.repository and old and new) or old == new:
        return False
    return new in base.repository.parents(old) or new in base.repository.git("rev-list", old).split()


def _was_there(build: Build, file: str | None) -> bool:
    """A build file that was edited afterwards says nothing of the binaries' flags."""
    assert build.folder
    return not (file and build.built_at) or written_at(build.folder.root / file) <= build.built_at
