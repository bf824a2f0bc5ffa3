"""From what the user named to the two ends of the search, the gate, and the commits between."""

from collections.abc import Callable
from typing import NamedTuple

from msgspec.structs import replace

from kernelbot.build.progress import Progress
from kernelbot.git import changes, history, submodules
from kernelbot.git.repository import GitError, Repository
from kernelbot.model import paths
from kernelbot.model.settings import SETTINGS_FILE
from kernelbot.model.wording import code, counted
from kernelbot.pipeline.bisecting.graph import Graph
from kernelbot.pipeline.plan import Plan, base_commit
from kernelbot.pipeline.request import Request


class Span(NamedTuple):
    good: str
    bad: str
    request: Request  # It names commits alone, since a branch may move during a search of days.
    notes: list[str]


def span(request: Request, user: Repository) -> Span:
    """The request's base is the good commit, and its head the bad one."""
    named, bad = user.commit(request.base), user.commit(request.head or "HEAD")
    good, notes = base_commit(request, user), []
    if good == bad:
        fault = "are the same commit" if named == bad else "are the wrong way round"
        raise GitError(f"--good and --bad {fault}. Give --good an older commit that passes.")
    if good != named:
        notes.append(f"{code(request.base)} is no ancestor of the bad commit, so their merge base is the good one.")
    if not (request.gate or request.config or user.read(named, SETTINGS_FILE) is not None):
        request, origin = _with_later_settings(request, user, bad)
        notes += [f"The good commit has no `{SETTINGS_FILE}`, so that of {origin} judges."] if origin else []
    gate = user.commit(request.gate) if request.gate else named
    fixed = replace(request, base=good, head=bad, gate=gate, exact_base=True, change=f"bisect {good}..{bad}")
    return Span(good, bad, fixed, notes)


def graph(plan: Plan, progress: Progress) -> Graph:
    """Of the commits from the plan's base to its head."""
    parents = history.parents_between(plan.workspace.user, plan.base.commit, plan.head.commit)
    if cut := next((one for one, found in parents.items() if not found and plan.workspace.user.parents(one)), None):
        raise GitError(f"This clone lacks the history before {cut[:7]}. Run `git fetch --unshallow`.")
    progress.note(f"Searching {counted(len(parents), 'commit')} after {plan.base.commit[:7]}.")
    return Graph(plan.base.commit, parents, _differ(plan))


def _with_later_settings(request: Request, user: Repository, bad: str) -> tuple[Request, str | None]:
    """History may be older than the project's use of kernelbot."""
    if user.read(bad, SETTINGS_FILE) is not None:
        return replace(request, gate=bad), "the bad one"
    if (user.root / SETTINGS_FILE).is_file():
        return replace(request, config=user.root / SETTINGS_FILE), "the working tree"
    return request, None


def _differ(plan: Plan) -> Callable[[str, str], bool]:
    store, patterns = plan.workspace.store, plan.gate.settings.paths
    tracked = {file for side in (plan.base, plan.head) for file in submodules.tracked_files(store, side.commit)}
    if paths.unmatched(patterns, tracked):  # It may be mistyped.
        patterns = ()

    def differ(parent: str, child: str) -> bool:
        changed = list(changes.changes(store, parent, child))
        return bool(changed) and changes.affect_kernels(changed, patterns)

    return differ
