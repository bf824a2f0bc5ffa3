"""What is done from time to time, by whichever process comes first."""

import time

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from kernelbot.service.app import Sleep
from kernelbot.service.context import Service
from kernelbot.service.history import outcomes, standing
from kernelbot.service.store import repositories, runs
from kernelbot.service.store.database import Database
from kernelbot.service.store.tables import Chore, KnownRepository
from kernelbot.service.store.tasks import PollTask

POLL, TRIM, JUDGE = "poll", "trim", "judge"


def take(database: Database, name: str, interval: float) -> bool:
    """Whether the chore is due. It is then this caller's, and nobody else's until the next time."""

    def is_due(session: Session) -> bool:
        chore = session.get(Chore, name)
        return chore is None or abs(time.time() - chore.begun) >= interval

    with database.read() as session:
        if not is_due(session):
            return False
    with database.write() as session:
        if taken := is_due(session):
            session.merge(Chore(name=name, begun=time.time()))
    return taken


def poll_soon(session: Session) -> None:
    session.execute(delete(Chore).where(Chore.name == POLL))


def judge_soon(session: Session) -> None:
    session.execute(delete(Chore).where(Chore.name == JUDGE))


def catch_up(database: Database, repository_id: int, key: str) -> None:
    """Works out what follows from a line's latest changes."""
    outcomes.catch_up(database, repository_id, key)
    standing.refresh(database, repository_id, key)


def judge(database: Database) -> bool:
    """Gives a few of the commits that lack one their outcome, as after an upgrade. True if it is to be called again."""
    with database.read() as session:
        lines = outcomes.lines_behind(session)
    for repository_id, key in lines:
        catch_up(database, repository_id, key)
    if lines:
        with database.write() as session:
            judge_soon(session)
    return bool(lines)


def poll(service: Service, sleep: Sleep) -> None:
    """Finds the repositories, and queues a look at each."""
    repositories.discover(service.database, service.app, sleep)
    with service.database.write() as session:
        for repository in session.scalars(select(KnownRepository.id).where(KnownRepository.installed)).all():
            runs.add(session, repository, PollTask())
