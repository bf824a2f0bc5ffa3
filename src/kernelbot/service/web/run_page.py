"""What a run's page says."""

from collections.abc import Sequence
from typing import get_args

import msgspec
import zstandard
from sqlalchemy import select
from sqlalchemy.orm import Session

from kernelbot.compare.acceptance import accept
from kernelbot.model.result import Acceptance, Result, Verdict
from kernelbot.report import next_steps
from kernelbot.service.store.database import unpack
from kernelbot.service.store.tables import Decision, Report, Run
from kernelbot.service.web.summaries import Summary, shown_runs, summaries

MAX_SHOWN_BYTES = 64 << 20  # Anyone can ask for a public page, and drawing a larger result would hold up webhooks.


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
        return next_steps.FROM_THE_QUEUE
    if successor:
        return "Only the result of a pull request's latest commit can be accepted."
    return next_steps.how_to_accept(summary.run.commit)
