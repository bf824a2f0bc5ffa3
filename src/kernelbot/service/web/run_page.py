"""What the pages say of runs."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import msgspec
import zstandard
from sqlalchemy import select
from sqlalchemy.orm import Session

from kernelbot.compare.acceptance import accept
from kernelbot.model.result import Acceptance, Result
from kernelbot.service.store import runs
from kernelbot.service.store.database import unpack
from kernelbot.service.store.tables import UNFINISHED, Decision, Report, Run
from kernelbot.service.store.tasks import Build, Workflow, kind_of

SHOWN_KINDS = (kind_of(Workflow), kind_of(Build))
MAX_SHOWN_BYTES = 64 << 20  # Anyone can ask for a public page, and drawing a larger result would hold up webhooks.

_RECENT = 15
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
    state: str
    tone: str
    explanation: str

    @property
    def unfinished(self) -> bool:
        return self.run.state in UNFINISHED


def recent(session: Session, repository_id: int) -> list[Summary]:
    listed = select(Run).where(Run.repository_id == repository_id, Run.kind.in_(SHOWN_KINDS), Run.state != "ignored")
    return summaries(session, session.scalars(listed.order_by(Run.id.desc()).limit(_RECENT)).all())


def summaries(session: Session, found: Sequence[Run]) -> list[Summary]:
    reports = defaultdict(list)
    for report in session.scalars(
        select(Report).where(Report.run_id.in_(run.id for run in found)).order_by(Report.key)
    ):
        reports[report.run_id].append(report)
    return [_summary(run, reports[run.id]) for run in found]


def decisions(session: Session, run: Run) -> Sequence[Decision]:
    about = select(Decision).where(Decision.repository_id == run.repository_id, Decision.commit == run.commit)
    return session.scalars(about.order_by(Decision.at, Decision.run_id)).all()


def result(report: Report) -> Result | None:
    """As the check shows it. None if there was none, or if it is too large to draw."""
    if report.result is None or zstandard.frame_content_size(report.result) > MAX_SHOWN_BYTES:
        return None
    acceptance = msgspec.json.decode(report.acceptance, type=Acceptance) if report.acceptance else None
    return accept(unpack(report.result, Result), acceptance)


def _summary(run: Run, reports: list[Report]) -> Summary:
    task = runs.task_of(run)
    if isinstance(task, Workflow):
        branch, workflow_run, is_for_history = task.run.head_branch, task.run.id, task.run.event == "push"
    else:
        assert isinstance(task, Build)
        branch, workflow_run, is_for_history = task.branch, None, task.pull is None
    state: str = run.state
    if state == "done" and is_for_history:
        state = "recorded"
    elif state == "running" and run.stage == "build":
        state = "building"
    return Summary(run, reports, branch, workflow_run, state, *_STATES[state])
