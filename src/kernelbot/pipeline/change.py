"""What git says of a change: its commits, its edits, and what it does to the project's build files."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

from msgspec.structs import replace

from kernelbot.builds import copies, products
from kernelbot.builds.recipe import Measurement
from kernelbot.compare.matching.binaries import pair_by_path
from kernelbot.git import changes
from kernelbot.git.changes import FileChange
from kernelbot.git.repository import Repository
from kernelbot.model.edits import FileEdit
from kernelbot.model.paths import BUILD_FILE, COMPILER_FLAG
from kernelbot.model.result import Comparison, FlagChange, Repair, Side, Stabilize
from kernelbot.pipeline.gate import Gate
from kernelbot.pipeline.plan import Plan
from kernelbot.settings.schema import SETTINGS_FILE, Settings
from kernelbot.source import runtime_kernels

_MOST_FILES = 200
_MOST_FLAGS = 50
_COMMENT = re.compile(r"(^|\s)(#|//|!).*")


class _File(NamedTuple):
    path: str
    base: list[str]  # Its lines, without comments.
    head: list[str]


def comparison(plan: Plan, base: Measurement | None = None, head: Measurement | None = None) -> Comparison:
    """All that is known besides the kernels."""
    settings, request = plan.gate.settings, plan.request
    old, new, target = (plan.revisions[role].commit for role in ("base", "head", "target"))
    # Links to the source would lead astray from a commit that exists only here.
    working_tree = Side("working tree", new if plan.workspace.user.has(new) else None)
    option = None if settings.stabilize == "off" else settings.stabilize_option
    known = Comparison(
        base=Side(old[:7], old),
        head=Side(new[:7], new) if request.head else working_tree,
        stabilize=Stabilize(option, base="unknown", head="unknown", required=settings.stabilize == "require"),
        settings_edited=plan.effective.edited,
        reproduce=request.reproduce(plan.workspace.user, old, new, target),
        repairs=plan.gate.repairs,
        unmatched_paths=plan.unmatched_paths,
        pairs=[],
    )
    if not (base and head):
        return known
    files = _BuildFiles(plan)
    missing = () if head.failure else files.missing_binaries(base, head)
    runtime = runtime_kernels.edited(plan.workspace.store, plan.change.files, new, head.snapshot)
    is_built_alike = _commands(plan.base.settings) == _commands(plan.head.settings)
    built_with = [one for one in plan.change.files if not (is_built_alike and SETTINGS_FILE in one.paths)]
    return replace(
        known,
        flag_changes=flag_changes(plan.workspace.store, built_with, base, head),
        missing_binaries=missing,
        runtime_sources=runtime,
        read_elsewhere=copies.read_elsewhere(plan.workspace.store, plan.change.files, head),
    )


def edits(plan: Plan, base: Measurement) -> dict[str, FileEdit]:
    """Of the files that hold the base's kernels."""
    files = {kernel.file for kernel in base.snapshot.kernels if kernel.file}
    return dict(changes.edits(plan.workspace.store, plan.change.files, files))


def gate(plan: Plan, base: Measurement) -> Gate:
    """One pattern of `binaries` that matches nothing stops every change. Dropping it needs no other build."""
    dropped = [pattern for pattern in base.unmatched if pattern not in plan.effective.head.binaries]
    repairs = tuple(Repair("binaries", f"no binary matches `{pattern}`.") for pattern in dropped)
    return plan.gate._replace(repairs=plan.gate.repairs + repairs)


def flag_changes(
    store: Repository, changed: Sequence[FileChange], base: Measurement, head: Measurement
) -> tuple[FlagChange, ...]:
    return _written_flag_changes(_build_files(store, changed)) or _recorded_flag_changes(base, head)


def _commands(settings: Settings) -> tuple[str | None, ...]:
    """A base that has no settings takes head's, and a flag overrides both sides'."""
    return settings.prepare, settings.setup, settings.build


def _build_files(store: Repository, changed: Sequence[FileChange]) -> list[_File]:
    edited = [change for change in changed if BUILD_FILE.fullmatch(change.paths[-1])][:_MOST_FILES]
    return [_File(each.paths[-1], *map(_lines, each.contents(store))) for each in edited]


def _written_flag_changes(files: list[_File]) -> tuple[FlagChange, ...]:
    """A flag that only moves, within a file or to another, is no change."""
    before = [(flag, file.path) for file in files for flag, _ in _flags(file.base)]
    after = [(flag, file.path, line) for file in files for flag, line in _flags(file.head)]
    surplus = Counter(flag for flag, *_ in after)
    surplus.subtract(flag for flag, _ in before)
    dropped = {flag: FlagChange(flag, True, path) for flag, path in before if surplus[flag] < 0}
    added = {flag: FlagChange(flag, False, path, line) for flag, path, line in after if surplus[flag] > 0}
    return (*dropped.values(), *added.values())[:_MOST_FLAGS]


def _recorded_flag_changes(base: Measurement, head: Measurement) -> tuple[FlagChange, ...]:
    """What no build file spells out, as with another build type or a script. Only sources of both sides count."""
    before, after = _flags_by_source(base), _flags_by_source(head)
    sets = {(before[source], after[source]) for source in before.keys() & after.keys()}
    dropped = sorted({flag for old, new in sets for flag in old - new})
    added = sorted({flag for old, new in sets for flag in new - old})
    changes = [*(FlagChange(flag, True) for flag in dropped), *(FlagChange(flag, False) for flag in added)]
    return tuple(changes[:_MOST_FLAGS])


def _flags_by_source(side: Measurement) -> dict[str, frozenset[str]]:
    evidence = side.snapshot.graph.evidence if side.snapshot.graph else None
    return {source: one.flags for one in evidence.flags for source in one.sources} if evidence else {}


class _BuildFiles:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._files = _build_files(plan.workspace.store, plan.change.files)

    def missing_binaries(self, base: Measurement, head: Measurement) -> tuple[str, ...]:
        """A build can exit 0 without making all that it should, as behind `| tee`."""
        kept = pair_by_path(*([binary.path for binary in side.snapshot.binaries] for side in (base, head)))
        gone = sorted(base.binaries_with_kernels - kept.keys())
        return tuple(binary for binary in gone if head.logged or not self._is_removed(binary, base))

    def _is_removed(self, binary: str, base: Measurement) -> bool:
        """On purpose: from the settings, from a build file, or along with its sources."""
        own = self._plan.head.own_binaries
        if own and not products.leads_to(binary, own):
            return True
        name = PurePosixPath(binary).name.partition(".")[0]
        word = re.compile(rf"(?<![\w-])({re.escape(name)}|{re.escape(name.removeprefix('lib'))})(?![\w-])")
        mentions_before = sum(len(word.findall(line)) for file in self._files for line in file.base)
        if mentions_before > sum(len(word.findall(line)) for file in self._files for line in file.head):
            return True
        left = {
            change.base_path for change in self._plan.change.files if change.base_path not in (None, change.head_path)
        }
        sources = {kernel.file for kernel in base.snapshot.kernels if kernel.binary == binary}
        return sources <= left or any(word.search(path or "") for path in left)


def _lines(data: bytes) -> list[str]:
    return [_COMMENT.sub("", line) for line in data.decode(errors="replace").split("\n")]


def _flags(lines: list[str]) -> Iterator[tuple[str, int]]:
    return ((flag, number) for number, line in enumerate(lines, 1) for flag in COMPILER_FLAG.findall(line))
