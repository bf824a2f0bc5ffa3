"""What the pages say of runs."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple, get_args

import msgspec
import zstandard
from sqlalchemy import ColumnElement, Select, SQLColumnExpression, exists, false, func, or_, select, true
from sqlalchemy.orm import Session

from kernelbot.compare.acceptance import accept
from kernelbot.model.result import Acceptance, Result, Verdict
from kernelbot.report import outline
from kernelbot.service.store import runs
from kernelbot.service.store.database import unpack
from kernelbot.service.store.tables import UNFINISHED, Commit, Decision, Report, Run
from kernelbot.service.store.tasks import BuildTask, WorkflowTask, kind_of
from kernelbot.service.web import query

SHOWN_KINDS = (kind_of(WorkflowTask), kind_of(BuildTask))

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


_ROWS = 25
_PULL = re.compile(r"#([0-9]{1,15})")


MAX_SHOWN_BYTES = 64 << 20  # Anyone can ask for a public page, and drawing a larger result would hold up webhooks.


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


class Filter(NamedTuple):
    label: str
    condition: ColumnElement[bool]


def _has_report(condition: ColumnElement[bool]) -> ColumnElement[bool]:
    return exists().where(Report.run_id == Run.id, condition)


OUTCOMES = {
    "": Filter("Any outcome", Run.state != "ignored"),
    "fail": Filter("Broke the policy", _has_report(Report.verdict == "fail")),
    "accepted": Filter("Accepted", _has_report(Report.acceptance.is_not(None) & (Report.verdict != "fail"))),
    "warn": Filter("Warned", _has_report(Report.verdict == "warn")),
    "pass": Filter("Passed", _has_report(Report.verdict == "pass") & ~_has_report(Report.verdict != "pass")),
    "error": Filter("Could not measure", (Run.state == "failed") | _has_report(Report.verdict == "error")),
    "unfinished": Filter("Unfinished", Run.state.in_(UNFINISHED)),
    "cancelled": Filter("Cancelled", Run.state == "cancelled"),
    "ignored": Filter("Needed nothing", Run.state == "ignored"),
}
ORIGINS = {
    "": Filter("Any branch", true()),
    "pull": Filter("Pull requests", ~Run.is_push),
    "push": Filter("Default branch", Run.is_push.is_(True)),
}


class RunList(NamedTuple):
    rows: list[Summary]
    page: query.Page


def shown_runs(repository_id: int) -> Select[Run]:
    """The latest first."""
    return select(Run).where(Run.repository_id == repository_id, Run.kind.in_(SHOWN_KINDS)).order_by(Run.id.desc())


def summaries(session: Session, found: Sequence[Run]) -> list[Summary]:
    reports = defaultdict(list)
    checked = [run.id for run in found if not run.is_push]
    for report in session.scalars(select(Report).where(Report.run_id.in_(checked)).order_by(Report.key)):
        reports[report.run_id].append(report)
    return [_summary(run, reports[run.id]) for run in found]


def listing(session: Session, repository_id: int, outcome: str, origin: str, search: str) -> RunList:
    wanted = shown_runs(repository_id).where(OUTCOMES[outcome].condition, ORIGINS[origin].condition)
    if search:
        merged = select(Commit.sha).where(
            Commit.repository_id == repository_id, matching(search, Commit.pull, Commit.sha)
        )
        wanted = wanted.where(matching(search, Run.pull, Run.commit, Run.author, Run.subject) | Run.commit.in_(merged))
    page = query.page(session.scalar(select(func.count()).select_from(wanted.order_by(None).subquery())) or 0, _ROWS)
    return RunList(summaries(session, session.scalars(wanted.offset(page.start).limit(page.size)).all()), page)


def latest(session: Session, repository_id: int, most: int) -> list[Summary]:
    wanted = shown_runs(repository_id).where(OUTCOMES[""].condition)
    return summaries(session, session.scalars(wanted.limit(most)).all())


def matching(
    search: str, pull: SQLColumnExpression[Any], commit: SQLColumnExpression[Any], *texts: SQLColumnExpression[Any]
) -> ColumnElement[bool]:
    """`#12` is that pull request alone. Anything else is its number, the start of a commit, or a part of a text."""
    number = _PULL.fullmatch("#" + search.removeprefix("#"))
    is_pull = pull == int(number[1]) if number else false()
    if number and search.startswith("#"):
        return or_(is_pull, *(text.contains(f"({search})") for text in texts))
    words = (text.icontains(search, autoescape=True) for text in texts)
    return or_(is_pull, commit.startswith(search.lower(), autoescape=True), *words)


def chosen_report(summary: Summary, key: str | None) -> Report | None:
    """Without a key, the gravest. A check can link here before its key has a report."""
    wanted = (report for report in summary.reports if key in (None, report.key))
    return max(wanted, key=lambda report: get_args(Verdict).index(report.verdict), default=None)


def decisions(session: Session, run: Run) -> Sequence[Decision]:
    about = select(Decision).where(Decision.repository_id == run.repository_id, Decision.commit == run.commit)
    return session.scalars(about.order_by(Decision.at, Decision.run_id)).all()


def result(report: Report) -> Result | None:
    """As the check shows it. None if there was none, or if it is too large to draw."""
    if report.result is None or zstandard.frame_content_size(report.result) > MAX_SHOWN_BYTES:
        return None
    acceptance = msgspec.json.decode(report.acceptance, type=Acceptance) if report.acceptance else None
    return accept(unpack(report.result, Result), acceptance)


def successor(session: Session, run: Run) -> Run | None:
    """The latest run of the same pull request, if it is for another commit."""
    of_pull = shown_runs(run.repository_id).where(Run.pull == run.pull, Run.id > run.id)
    later = session.scalars(of_pull).all() if run.pull else []
    latest = next((each.run for each in summaries(session, later) if not each.in_merge_queue), None)
    return latest if latest and latest.commit != run.commit else None


def how_to_accept(summary: Summary, successor: Run | None) -> str:
    if summary.in_merge_queue:
        return outline.FROM_THE_QUEUE
    if successor:
        return "Only the result of a pull request's latest commit can be accepted."
    return outline.how_to_accept(summary.run.commit)


def _summary(run: Run, reports: list[Report]) -> Summary:
    state: str = run.state
    if state == "done" and run.is_push:
        state = "recorded"
    elif state == "running" and run.stage == "build":
        state = "building"
    task, standing = runs.task_of(run), (state, *_STATES[state])
    if isinstance(task, WorkflowTask):
        listed = task.run
        return Summary(
            run, reports, listed.head_branch, listed.id, runs.pushed(run), listed.event == "merge_group", *standing
        )
    assert isinstance(task, BuildTask)
    return Summary(run, reports, task.branch, None, run.created, task.queued_on is not None, *standing)
