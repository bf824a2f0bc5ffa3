"""Bounds the database. The history's points trim themselves as it grows."""

import time

from sqlalchemy import ColumnElement, delete, exists, false, func, select, true, update
from sqlalchemy.orm import Session, aliased

from kernelbot.service.config import Config
from kernelbot.service.store.database import Database
from kernelbot.service.store.runs import WEEK
from kernelbot.service.store.tables import (
    UNFINISHED,
    Commit,
    Decision,
    Delivery,
    DroppedPoint,
    KnownRepository,
    Point,
    Report,
    Run,
)


def trim(database: Database, config: Config) -> None:
    now = time.time()
    with database.write() as session:
        session.execute(delete(Delivery).where(Delivery.received < now - WEEK))
        session.execute(
            delete(KnownRepository).where(~KnownRepository.installed, KnownRepository.confirmed < now - WEEK)
        )
        repositories = session.scalars(select(KnownRepository.id)).all()
    for repository in repositories:
        with database.write() as session:
            begins = session.scalar(select(func.min(Point.position)).where(Point.repository_id == repository))
            _trim_commits(session, repository, begins)
            spare = Run.repository_id == repository, Run.id.not_in(_accepted_runs(session, repository, begins))
            is_old = Run.created < now - config.keep_days * 86400
            session.execute(delete(Run).where(*spare, is_old, Run.state.not_in(("queued", "running"))))
            _trim_reports(session, config.keep_reports, *spare)


def _trim_reports(session: Session, keep: int, *which: ColumnElement[bool]) -> None:
    """The runs themselves stay, or polling would do them again."""
    finished = select(Run.id).where(*which, Run.state.not_in(UNFINISHED))
    heavy = finished.where(Run.log.is_not(None) | Run.id.in_(select(Report.run_id)))
    if newest := session.scalar(heavy.order_by(Run.id.desc()).offset(keep).limit(1)):
        older = finished.where(Run.id <= newest)
        session.execute(delete(Report).where(Report.run_id.in_(older)))
        session.execute(update(Run).where(Run.id.in_(older), Run.log.is_not(None)).values(log=None))


def _trim_commits(session: Session, repository: int, begins: int | None) -> None:
    """`begins` is the position of the oldest point. A commit that has a run would only be enrolled again."""
    ours, child = Commit.repository_id == repository, aliased(Commit)
    has_no_run = ~exists().where(Run.repository_id == repository, Run.commit == Commit.sha, Run.is_push)
    session.execute(delete(DroppedPoint).where(DroppedPoint.commit_id.in_(select(Commit.id).where(ours, has_no_run))))
    is_before = Commit.position < begins if begins else Commit.position.is_not(None)
    session.execute(delete(Commit).where(ours, is_before, has_no_run))
    parents = select(child.parent).where(child.repository_id == repository, child.parent.is_not(None))
    orphans = delete(Commit).where(ours, Commit.position.is_(None), Commit.sha.not_in(parents))
    while session.scalars(orphans.returning(Commit.id)).all():
        pass


def _accepted_runs(session: Session, repository: int, begins: int | None) -> set[int]:
    """Each acceptance that a commit of the history may rest on, with its withdrawal and the runs that it was about.

    One that is younger than the history may yet be merged. So may any have been, until GitHub has been asked.
    """
    if begins is None:
        return set()
    commits = select(Commit.pull).where(Commit.repository_id == repository)
    asked = commits.with_only_columns(Commit.sha).where(Commit.asked.is_not(None) | Commit.dropped)
    is_unsure = session.scalar(select(exists().where(Point.repository_id == repository, Point.commit.not_in(asked))))
    may_count = (true() if is_unsure else false()) | Decision.pull.in_(commits) | (Decision.at >= begins / 1000)
    ours = Decision.repository_id == repository
    pulls = select(Decision.pull).where(ours, Decision.verb == "accept", may_count)
    decided = select(Decision.run_id).where(ours, Decision.pull.in_(pulls))
    runs = select(Run.id).where(Run.repository_id == repository, Run.pull.in_(pulls))
    carried = runs.join(Report).where(Report.acceptance.is_not(None)).with_only_columns(Run.commit)
    heads = {*session.scalars(carried), *session.scalars(decided.with_only_columns(Decision.commit))}
    return {*session.scalars(decided), *session.scalars(runs.where(Run.commit.in_(heads)))}
