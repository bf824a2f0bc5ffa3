"""From a request to the commits, the gate, and a recipe for each build."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from kernelbot.builds.recipe import Recipe, SideName
from kernelbot.git import changes
from kernelbot.git.changes import FileChange
from kernelbot.git.folders import scratch_folder
from kernelbot.git.repository import GitError, Repository
from kernelbot.git.workspace import Workspace
from kernelbot.model.errors import BadSettings
from kernelbot.pipeline.gating import checks
from kernelbot.pipeline.gating.gate import Gate
from kernelbot.pipeline.gating.settlement import OWN_COMMANDS, Broken, Settlement, settle
from kernelbot.pipeline.request import Request
from kernelbot.settings.schema import Settings


class Plan(NamedTuple):
    request: Request
    settlement: Settlement
    workspace: Workspace
    base: Recipe
    head: Recipe
    changes: list[FileChange]
    work_folder: Path | None  # None where `work-dir` is not set.

    @property
    def gate(self) -> Gate:
        return self.settlement.gate

    @property
    def change_name(self) -> str:
        """Without a pull request, the branch's first commit of its own stays the same from run to run."""
        if self.request.change:
            return self.request.change
        user = self.workspace.user
        own = user.git("rev-list", "--first-parent", f"{self.base.commit}..{user.commit(self.request.head or 'HEAD')}")
        return own.split()[-1] if own else "working tree"


@contextmanager
def plan(request: Request, broken: Broken | None = None) -> Iterator[Plan]:
    """It lasts as long as its workspace, which holds the working tree's commit. Runs none of the project's code."""
    user = Repository.at(request.repository)
    base = base_commit(request, user)
    settlement = _workable(request, user, base, broken or {})
    given = Path(request.overrides["work_dir"]) if request.gives("work_dir") else None
    work_folder = given or checks.work_folder(settlement.gate.settings, user)
    with scratch_folder(work_folder) as folder:
        workspace = Workspace(user, folder)
        head = workspace.commit(request.head)

        def recipe(side: SideName, commit: str, own: Settings) -> Recipe:
            commands = {name: getattr(own, name) for name in OWN_COMMANDS}
            settings = replace(settlement.gate.settings, **commands)
            settings = replace(settings, build=settings.build or settlement.gate.settings.build)
            # A side's own patterns only ever add to what is read, so ones that cannot work are left out.
            own_binaries = () if checks.problems(own, user, ("binaries",)) else own.binaries
            return Recipe(side, commit, workspace.store.tree(commit), settings, own_binaries)

        changed = list(changes.changes(workspace.store, base, head))
        yield Plan(
            request,
            settlement,
            workspace,
            recipe("base", base, settlement.base),
            recipe("head", head, settlement.head),
            changed,
            folder.parent if work_folder else None,
        )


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


def _workable(request: Request, user: Repository, base: str, broken: Broken) -> Settlement:
    """Refuses a gate that no build could pass, unless the change mends it."""
    settlement = settle(request, user, base, broken)
    checked = [name for name in checks.CHECKED if name != "work_dir" or not request.gives(name)]
    problems = checks.problems(settlement.gate.settings, user, checked)
    if problems and settlement.changed_by_head(problems) == list(problems):
        settlement = settle(request, user, base, {**broken, **problems})
        problems = checks.problems(settlement.gate.settings, user, checked)
    if problems and settlement.head_problem and not settlement.gate.settings.build:
        raise BadSettings(settlement.head_problem)  # The first settings file has a fault, and there is no other.
    if problems:
        raise BadSettings(next(iter(problems.values())))
    return settlement
