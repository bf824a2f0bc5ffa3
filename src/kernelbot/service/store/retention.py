"""Bounds the database. The history trims itself as it grows."""

import time

from sqlalchemy import delete, select, update

from kernelbot.service.config import Config
from kernelbot.service.store.database import Database
from kernelbot.service.store.runs import WEEK
from kernelbot.service.store.tables import UNFINISHED, Delivery, KnownRepository, Report, Run


def trim(database: Database, config: Config) -> None:
    now = time.time()
    with database.write() as session:
        session.execute(delete(Delivery).where(Delivery.received < now - WEEK))
        session.execute(
            delete(KnownRepository).where(~KnownRepository.installed, KnownRepository.confirmed < now - WEEK)
        )
        is_old = Run.created < now - config.keep_days * 86400
        session.execute(delete(Run).where(is_old, Run.state.not_in(("queued", "running"))))
        repositories = session.scalars(select(KnownRepository.id)).all()
    for repository in repositories:
        # The runs themselves stay, or polling would do them again.
        finished = select(Run.id).where(Run.repository_id == repository, Run.state.not_in(UNFINISHED))
        heavy = finished.where(Run.log.is_not(None) | Run.id.in_(select(Report.run_id)))
        surplus = heavy.order_by(Run.id.desc()).offset(config.keep_reports)
        with database.write() as session:
            if newest := session.scalar(surplus.limit(1)):
                older = finished.where(Run.id <= newest)
                session.execute(delete(Report).where(Report.run_id.in_(older)))
                session.execute(update(Run).where(Run.id.in_(older), Run.log.is_not(None)).values(log=None))
