"""What the pages say of a run, without opening its results."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import Select, select
from sqlalchemy.orm import Session

from kernelbot.service.store import runs
from kernelbot.service.store.tables import UNFINISHED, Report, Run
from kernelbot.service.store.tasks import Build, Workflow, kind_of

SHOWN_KINDS = (kind_of(Workflow), kind_of(Build))

_STATES = {  # Each with its tone, and what it means.
    "queued": ("advice", "This run is waiting for a worker."),
    "running": ("advice", "This run is under way."),
    "waiting": ("warn", "This run is waiting for someone with write access to approve it."),
    "done": ("unchanged", "This run has ended, and no report of it is stored."),
    "recorded": ("unchanged", "This run added its commit to the history."),
    "building": ("advice", "This run is building."),
    "ignored": ("unchanged", "This run needed nothing from kernelbot."),
    "cancelled": ("unchanged", "This run was cancelled."),
    "failed": ("error", "This run failed before it gave a report."),
}


class Summary(NamedTuple):
    run: Run
    reports: list[Report]  # By key.
    branch: str | None
    workflow_run: int | None
    pushed: float  # When the work began, which for a workflow is long before the service hears of its end.
    in_merge_queue: bool
    state: str
    tone: str
    explanation: str

    @property
    def unfinished(self) -> bool:
        return self.run.state in UNFINISHED


def shown_runs(repository_id: int) -> Select[Run]:
    """The latest first."""
    return select(Run).where(Run.repository_id == repository_id, Run.kind.in_(SHOWN_KINDS)).order_by(Run.id.desc())


def summaries(session: Session, found: Sequence[Run]) -> list[Summary]:
    reports = defaultdict(list)
    checked = [run.id for run in found if not run.is_push]
    for report in session.scalars(select(Report).where(Report.run_id.in_(checked)).order_by(Report.key)):
        reports[report.run_id].append(report)
    return [_summary(run, reports[run.id]) for run in found]


def _summary(run: Run, reports: list[Report]) -> Summary:
    state: str = run.state
    if state == "done" and run.is_push:
        state = "recorded"
    elif state == "running" and run.stage == "build":
        state = "building"
    task, standing = runs.task_of(run), (state, *_STATES[state])
    if isinstance(task, Workflow):
        listed = task.run
        pushed = listed.created_at.timestamp() if listed.created_at else run.created
        return Summary(run, reports, listed.head_branch, listed.id, pushed, listed.event == "merge_group", *standing)
    assert isinstance(task, Build)
    return Summary(run, reports, task.branch, None, run.created, task.queued_on is not None, *standing)
