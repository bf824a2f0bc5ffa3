"""The commits that made something worse, with who is behind each and whether it still is."""

from collections.abc import Sequence
from functools import partial
from typing import Literal, NamedTuple

from sqlalchemy.orm import Session

from kernelbot.model.metrics import COUNTERS, OCCUPANCY, SCRATCH, Metric
from kernelbot.model.snapshot import Kernel
from kernelbot.report.table import figures
from kernelbot.service.history import outcomes, timeline
from kernelbot.service.history.outcomes import Worsened
from kernelbot.service.web import acceptances
from kernelbot.service.web.branch import Branch, BranchCommit
from kernelbot.service.web.kernels import Latest

Status = Literal["", "new", "still worse", "recovered", "removed"]
"""Empty where no counter tells, as for a finding without figures."""


class RegressedKernel(NamedTuple):
    track: int
    kernel: Kernel  # As it is now, or else as the commit left it.
    moves: list[tuple[str, str]]  # Each a metric's title and its figures.
    status: Status
    ended_by: BranchCommit | None = None  # The commit in which it recovered or was removed.


class _Step(NamedTuple):
    commit: BranchCommit
    kernel: Kernel | None


class Regression(NamedTuple):
    commit: BranchCommit
    kernels: list[RegressedKernel]  # The worst few.
    more: int
    skipped: Sequence[BranchCommit]  # They were not measured, so one of them may be the cause.
    accepted: acceptances.Accepted | None


def of(
    session: Session, repository_id: int, branch: Branch, latest: Latest, commits: list[BranchCommit]
) -> list[Regression]:
    accepted = acceptances.standing(session, repository_id, {commit.pull for commit in commits if commit.pull})
    found, later_steps = [], partial(_later_steps, session, repository_id, branch)
    for commit in commits:
        if harm := commit.outcome and outcomes.harm_of(commit.outcome):
            kernels = [
                _regressed_kernel(each, latest.kernels.get(each.track), later_steps(commit, each.track))
                for each in harm.worst
            ]
            skipped = branch.skipped_before(commit)
            found.append(
                Regression(commit, kernels, harm.kernels - len(kernels), skipped, accepted.get(commit.pull or 0))
            )
    return found


def _later_steps(session: Session, repository_id: int, branch: Branch, commit: BranchCommit, track: int) -> list[_Step]:
    _, steps = timeline.track(session, repository_id, track) or ("", {})
    later = branch.between(commit, branch.measured[-1])
    return [_Step(each, steps[each.entry.id]) for each in later if each.entry and each.entry.id in steps]


def _regressed_kernel(worsened: Worsened, now: Kernel | None, later: list[_Step]) -> RegressedKernel:
    base, head = worsened.base, worsened.head
    breached = [metric for metric in COUNTERS if metric.key in worsened.breaches]
    shown = breached or ([] if base else [OCCUPANCY, SCRATCH])
    moves = [(metric.title, figures(metric, metric.of(base or head), metric.of(head))) for metric in shown]
    kernel = RegressedKernel(worsened.track, now or head, moves, "" if base else "new")
    # A kernel can break a budget without having moved.
    moved = [metric for metric in breached if base and metric.moved(base, head)]
    for step in later:
        if base and moved and step.kernel and all(_is_back(metric, base, step.kernel) for metric in moved):
            return kernel._replace(status="recovered", ended_by=step.commit)
    if now is None:
        return kernel._replace(status="removed", ended_by=later[-1].commit if later else None)
    is_worse = base and any((metric.harm(base, now) or 0) > 0 for metric in moved)
    return kernel._replace(status="still worse") if is_worse else kernel


def _is_back(metric: Metric, base: Kernel, later: Kernel) -> bool:
    """Beside a dynamic stack, scratch is only a lower bound."""
    harm = metric.harm(base, later)
    return harm is not None and harm <= 0 and not (metric is SCRATCH and later.dynamic_stack and not base.dynamic_stack)
