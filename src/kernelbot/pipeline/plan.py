"""From a request to all that is known before any job runs: the commits, the gate, and a recipe for each build."""

import dataclasses
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple

from msgspec.structs import replace

from kernelbot.builds.cache import Cache
from kernelbot.builds.compiler_cache import detection
from kernelbot.builds.recipe import Recipe, SideName
from kernelbot.git import changes, submodules
from kernelbot.git.changes import FileChange
from kernelbot.git.folders import scratch_folder
from kernelbot.git.repository import GitError, Repository
from kernelbot.git.workspace import Workspace
from kernelbot.model.errors import BadSettings
from kernelbot.model.paths import DOCUMENT
from kernelbot.pipeline.effective_settings import (
    CHECKED,
    OWN_COMMANDS,
    Broken,
    EffectiveSettings,
    effective_settings,
    made_work_folder,
    problems_with,
)
from kernelbot.pipeline.gate import Gate
from kernelbot.pipeline.request import Request
from kernelbot.settings import paths
from kernelbot.settings.schema import Settings, seconds

Role = Literal["base", "head", "target"]
"""The target branch's own commit is built only to see whether its settings are broken."""


class Revision(NamedTuple):
    commit: str
    tree: str


class Changeset(NamedTuple):
    """What head changes."""

    name: str  # It stays the same from push to push.
    files: list[FileChange]
    is_opaque: bool  # It edits a file without lines, such as a prebuilt library, which can reach any kernel.

    @property
    def edits_only_documents(self) -> bool:
        return all(DOCUMENT.search(path) for file in self.files for path in file.paths)


@dataclasses.dataclass(frozen=True)
class Plan:
    request: Request
    effective: EffectiveSettings
    workspace: Workspace
    revisions: Mapping[Role, Revision]
    change: Changeset
    unmatched_paths: tuple[str, ...]  # The patterns of `paths` that match no tracked file.
    head_problem: str | None  # Why head's settings could not become the gate, as far as that shows without a trial.
    sandboxed: bool  # The jobs run in other processes, and this one runs none of head's code.
    suits_compiler_cache: bool  # The base's files name one, or are of a build that a sandbox gives one.
    mended_settings: frozenset[str] = frozenset()  # Those that builds have shown to be broken in the gate.

    @property
    def gate(self) -> Gate:
        return self.effective.gate

    @cached_property
    def base(self) -> Recipe:
        return self._recipe("base", "base", self.effective.base)

    @cached_property
    def head(self) -> Recipe:
        """A shorter time limit is tried by keeping to it."""
        recipe, timeout = self._recipe("head", "head", self.effective.head), self.effective.head.timeout
        is_shorter = self.effective.is_new("timeout") and seconds(timeout) < seconds(recipe.settings.timeout)
        return recipe._replace(settings=replace(recipe.settings, timeout=timeout)) if is_shorter else recipe

    def recipe(self, role: Role) -> Recipe:
        return self._recipe("target", "base", self.gate.settings) if role == "target" else getattr(self, role)

    @cached_property
    def is_skipped(self) -> bool:
        """The change touches none of `paths`."""
        patterns = self.gate.settings.paths if self.request.heeds_paths else ()
        if not patterns or self.effective.edited or self.gate.repairs or self.unmatched_paths:
            return False
        return not changes.affect_kernels(self.change.files, patterns)

    @property
    def has_identical_sides(self) -> bool:
        return self.base.tree == self.head.tree

    @property
    def objects(self) -> Path:
        """The compiler caches' folder. With the cache off, the two sides still share one."""
        return Cache((self.request.cache or self.workspace.folder).absolute()).objects

    def fills_compiler_cache(self, role: Role) -> bool:
        """In a sandbox, only a build in which neither head's code nor its settings have a part."""
        return not (self.sandboxed and (role == "head" or self.effective.from_head or self.mended_settings))

    def mended(self, broken: Broken) -> "Plan":
        names = self.mended_settings.union(broken)
        return dataclasses.replace(self, effective=self.effective.mended(broken), mended_settings=names)

    def credentials(self, recipe: Recipe) -> dict[str, str]:
        """They are empty for a `prepare` that the change wrote."""
        is_the_gates = recipe.settings.prepare == self.gate.settings.prepare and not self.effective.from_head
        trusted = self.request.gives("prepare") or is_the_gates
        return {name: value if trusted else "" for name, value in self.request.credentials.items()}

    def _recipe(self, role: Role, side: SideName, own: Settings) -> Recipe:
        settings = replace(self.gate.settings, **{name: getattr(own, name) for name in OWN_COMMANDS})
        settings = replace(settings, build=settings.build or self.gate.settings.build)
        # A side's own patterns only ever add to what is read, so ones that cannot work are left out.
        own_binaries = () if problems_with(own, self.workspace.user, ("binaries",)) else own.binaries
        return Recipe(side, *self.revisions[role], settings, own_binaries)


@contextmanager
def plan(request: Request, sandbox_folder: Path | None = None) -> Iterator[Plan]:
    """It lasts as long as its workspace, which holds the working tree's commit. Runs none of the project's code."""
    user = Repository.at(request.repository)
    base = base_commit(request, user)
    effective = _workable(request, user, base, runs_head=sandbox_folder is None)
    with scratch_folder(sandbox_folder or work_folder(request, effective.gate.settings, user)) as folder:
        yield _planned(request, effective, Workspace(user, folder), base, sandboxed=sandbox_folder is not None)


def with_head(plan: Plan, request: Request) -> Plan:
    """In the same workspace, for a request that has the same base."""
    effective = _workable(request, plan.workspace.user, plan.base.commit, runs_head=not plan.sandboxed)
    return _planned(request, effective, plan.workspace, plan.base.commit, sandboxed=plan.sandboxed)


def base_commit(request: Request, user: Repository) -> str:
    tip = user.commit(request.base)
    if request.exact_base:
        return tip
    heads = [user.commit(request.head or "HEAD")]
    if request.head is None and user.has("MERGE_HEAD"):  # The working tree already holds the other branch's work.
        heads.append(user.commit("MERGE_HEAD"))
    if merge_base := user.ask("merge-base", tip, *heads):
        return merge_base
    if tip in user.parents(heads[0]):
        return tip
    raise GitError(
        f"`{request.base}` and `{request.head or 'HEAD'}` have no common ancestor here. "
        "If the clone is shallow, run `git fetch --unshallow`."
    )


def work_folder(request: Request, settings: Settings, user: Repository) -> Path | None:
    """Where the checkouts go. None is the temporary folder."""
    return Path(request.overrides["work_dir"]) if request.gives("work_dir") else made_work_folder(settings, user)


def _workable(request: Request, user: Repository, base: str, *, runs_head: bool) -> EffectiveSettings:
    """Refuses a gate that no build could pass, unless the change mends it."""
    effective = effective_settings(request, user, base, runs_head=runs_head)
    checked = [name for name in CHECKED if name != "work_dir" or not request.gives(name)]
    problems = problems_with(effective.gate.settings, user, checked)
    if problems and effective.changed_by_head(problems) == list(problems):
        effective = effective.mended(problems)
        problems = problems_with(effective.gate.settings, user, checked)
    if problems and effective.head_problem and not effective.gate.settings.build:
        raise BadSettings(effective.head_problem)  # The first settings file has a fault, and there is no other.
    if problems:
        raise BadSettings(next(iter(problems.values())))
    return effective


def _planned(
    request: Request, effective: EffectiveSettings, workspace: Workspace, base: str, *, sandboxed: bool
) -> Plan:
    store, head = workspace.store, workspace.commit(request.head)
    commits: dict[Role, str] = {"head": head, "base": base, "target": effective.gate.commit or base}
    files = list(changes.changes(store, base, head))
    problems = problems_with(effective.head, workspace.user, filter(effective.is_new, CHECKED))
    unmatched = effective.gate.settings.paths
    for commit in dict.fromkeys(commits.values()):  # A branch that is behind may lack what only the target has yet.
        unmatched = unmatched and paths.unmatched(unmatched, list(submodules.tracked_files(store, commit)))
    return Plan(
        request,
        effective,
        workspace,
        {role: Revision(commit, store.tree(commit)) for role, commit in commits.items()},
        Changeset(
            request.change or _first_commit(request, workspace.user, base),
            files,
            is_opaque=any(file.is_submodule for file in files) or _edits_a_binary_file(store, base, head),
        ),
        unmatched,
        effective.head_problem or next(iter(problems.values()), None),
        sandboxed,
        suits_compiler_cache=sandboxed and detection.is_used_by(store, base),
    )


def _first_commit(request: Request, user: Repository, base: str) -> str:
    own = user.git("rev-list", "--first-parent", f"{base}..{user.commit(request.head or 'HEAD')}")
    return own.split()[-1] if own else "working tree"


def _edits_a_binary_file(store: Repository, base: str, head: str) -> bool:
    counts = store.records("diff-tree", "-r", "-z", "--numstat", "--diff-filter=M", base, head)
    return any(count.startswith("-") for count in counts)
