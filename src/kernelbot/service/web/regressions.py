"""What got worse, with who is behind it. What still is comes first, by harm, and then what happened lately."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from typing import Literal, NamedTuple, TypeVar

from sqlalchemy.orm import Session

from kernelbot.model.metrics import COUNTERS, OCCUPANCY, SCRATCH, Metric
from kernelbot.model.snapshot import Kernel
from kernelbot.model.text import counted
from kernelbot.report.table import figures
from kernelbot.service.history import standing, timeline
from kernelbot.service.history.outcomes import Worsened
from kernelbot.service.history.standing import StillWorse
from kernelbot.service.web.branch import Branch, BranchCommit
from kernelbot.service.web.kernels import Latest

Item = TypeVar("Item")

Status = Literal["", "new", "still worse", "recovered", "removed"]
"""Empty where no figure tells."""

_IN_VIEW = 5


class Move(NamedTuple):
    title: str
    figures: str
    now: str  # Empty unless a later commit moved it again.


class RegressedKernel(NamedTuple):
    track: int
    kernel: Kernel  # As it is now, or else as the commit left it.
    name: str
    moves: list[Move]
    status: Status
    ended_by: BranchCommit | None = None  # The commit in which it recovered or was removed.


class Regression(NamedTuple):
    branch: Branch
    commits: list[BranchCommit]  # One, or the steps of a drift, oldest first.
    title: str
    tone: str
    kernels: list[RegressedKernel]  # The worst few.
    more: int
    other_keys: list[str]  # The same commits did harm there too.


class Ranking(NamedTuple):
    worst: list[Regression]
    further: list[Regression]  # Also still worse.
    beyond: int  # And so many more are.
    lately: list[Regression]  # The latest commits that did harm and are not among the worst.


class _Step(NamedTuple):
    commit: BranchCommit
    kernel: Kernel | None


def ranking(session: Session, repository_id: int, branches: Sequence[Branch], known: dict[str, Latest]) -> Ranking:
    """`known` has the latest kernels of any keys for which they were read already."""

    @cache
    def latest(branch: Branch) -> Latest:
        return known.get(branch.key) or Latest.of(session, repository_id, branch)

    every = [
        (branch, each) for branch in branches for each in standing.of(session, repository_id, branch.key, branch.line)
    ]
    every.sort(key=lambda item: item[1].harm, reverse=True)
    still = _across_keys(every, lambda each: each.commits)
    shown = {each.commits for _, each, _ in still[:_IN_VIEW]}
    harmful = [(branch, commit) for branch in branches for commit in branch.measured if commit.is_worse]
    harmful.sort(key=lambda item: item[1].position, reverse=True)
    recent = [item for item in _across_keys(harmful, lambda each: each.sha)[:_IN_VIEW] if (item[1].sha,) not in shown]
    shown |= {(commit.sha,) for _, commit, _ in recent}
    further = [item for item in still[: standing.DETAILED] if item[1].commits not in shown]
    later_steps = partial(_later_steps, session, repository_id)
    return Ranking(
        [_still_worse(branch, latest(branch), each, keys) for branch, each, keys in still[:_IN_VIEW]],
        [_still_worse(branch, latest(branch), each, keys) for branch, each, keys in further],
        sum(each.commits not in shown for _, each, _ in still[standing.DETAILED :]),
        [_recent(branch, latest(branch), commit, keys, later_steps) for branch, commit, keys in recent],
    )


def _across_keys(
    items: Iterable[tuple[Branch, Item]], identity: Callable[[Item], object]
) -> list[tuple[Branch, Item, list[str]]]:
    """The first of each identity, with the keys of the others."""
    found: dict[object, tuple[Branch, Item, list[str]]] = {}
    for branch, item in items:
        first, _, others = found.setdefault(identity(item), (branch, item, []))
        if branch is not first:
            others.append(branch.key)
    return list(found.values())


def _still_worse(branch: Branch, latest: Latest, left: StillWorse, other_keys: list[str]) -> Regression:
    commits = [branch[sha] for sha in left.commits]
    kernels = [_described(each, latest)._replace(status="still worse" if each.base else "new") for each in left.worst]
    if len(commits) > 1:
        title, tone = f"{counted(left.kernels, 'GPU kernel')} drifted past the policy in {len(commits):,} steps", "warn"
    elif outcome := commits[0].outcome:
        title, tone = outcome.title, outcome.verdict
    else:  # A worker has compared it since the branch was read.
        title, tone = f"{counted(left.kernels, 'GPU kernel')} got worse", "warn"
    return Regression(branch, commits, title, tone, kernels, left.kernels - len(kernels), other_keys)


def _recent(
    branch: Branch,
    latest: Latest,
    commit: BranchCommit,
    other_keys: list[str],
    later_steps: Callable[[Branch, BranchCommit, int], list[_Step]],
) -> Regression:
    outcome, harm = commit.outcome, commit.harm
    assert outcome
    assert harm
    kernels = [_with_its_fate(each, latest, later_steps(branch, commit, each.track)) for each in harm.worst]
    return Regression(
        branch, [commit], outcome.title, outcome.verdict, kernels, harm.kernels - len(kernels), other_keys
    )


def _later_steps(session: Session, repository_id: int, branch: Branch, commit: BranchCommit, track: int) -> list[_Step]:
    _, steps = timeline.track(session, repository_id, track) or ("", {})
    later = branch.between(commit, branch.measured[-1])
    return [_Step(each, steps[each.entry.id]) for each in later if each.entry and each.entry.id in steps]


def _described(worsened: Worsened, latest: Latest) -> RegressedKernel:
    base, head, now = worsened.base, worsened.head, latest.kernels.get(worsened.track)

    def move(metric: Metric) -> Move:
        # Head has the occupancy at its launch, which the compiler's need not equal.
        has_moved = now and metric is not OCCUPANCY and metric.moved(head, now)
        since = figures(metric, metric.of(now)) if now and has_moved else ""
        return Move(metric.title, figures(metric, metric.of(base or head), metric.of(head)), since)

    moves = list(map(move, _breached(worsened) or ([] if base else [OCCUPANCY, SCRATCH])))
    return RegressedKernel(worsened.track, now or head, latest.name(now or head), moves, "" if base else "new")


def _with_its_fate(worsened: Worsened, latest: Latest, later: list[_Step]) -> RegressedKernel:
    kernel, base, now = _described(worsened, latest), worsened.base, latest.kernels.get(worsened.track)
    # A kernel can break a budget without having moved.
    moved = [metric for metric in _breached(worsened) if base and metric.moved(base, worsened.head)]
    for step in later:
        if base and moved and step.kernel and all(_is_back(metric, base, step.kernel) for metric in moved):
            return kernel._replace(status="recovered", ended_by=step.commit)
    if now is None:
        return kernel._replace(status="removed", ended_by=later[-1].commit if later else None)
    is_worse = base and any((metric.harm(base, now) or 0) > 0 for metric in moved)
    return kernel._replace(status="still worse") if is_worse else kernel


def _breached(worsened: Worsened) -> list[Metric]:
    return [metric for metric in COUNTERS if metric.key in worsened.breaches]


def _is_back(metric: Metric, base: Kernel, later: Kernel) -> bool:
    """Beside a dynamic stack, scratch is only a lower bound."""
    harm = metric.harm(base, later)
    return harm is not None and harm <= 0 and not (metric is SCRATCH and later.dynamic_stack and not base.dynamic_stack)
