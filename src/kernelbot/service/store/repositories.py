"""Which repositories the App is installed on, and which of them are private.

Deliveries come in any order, so a webhook can hide a repository, and only asking GitHub shows it again.
"""

import logging
import time
from datetime import datetime
from typing import Annotated

from msgspec import Meta, Struct
from sqlalchemy import ColumnElement, delete, func, select, update
from sqlalchemy.orm import Session

from kernelbot.github.errors import GitHubError
from kernelbot.service.app import GitHubApp, Sleep
from kernelbot.service.config import REPOSITORY_NAME
from kernelbot.service.store.database import Database
from kernelbot.service.store.tables import UNFINISHED, KnownRepository, Run
from kernelbot.service.store.tasks import Id

_log = logging.getLogger(__name__)


class Described(Struct, frozen=True):
    id: Id
    full_name: Annotated[str, Meta(pattern=REPOSITORY_NAME)]
    private: bool = True
    default_branch: Annotated[str, Meta(pattern=r"^[^\x00]+$")] | None = None
    clone_url: Annotated[str, Meta(pattern=r"^[^\x00]+$")] | None = None


class Installation(Struct, frozen=True):
    id: Id
    suspended_at: datetime | None = None


def heard_of(session: Session, described: Described, installation: int) -> KnownRepository:
    known = session.get(KnownRepository, described.id)
    if known is None or installation > known.installation:  # A later installation has a higher id.
        _store(session, described, installation)
    elif described.private and not known.private:
        known.private, known.confirmed = True, time.time()
    # A session forgets what nobody holds, and would read it again for each delivery of a batch.
    session.info[described.id] = repository = session.get_one(KnownRepository, described.id)
    return repository


def remove(session: Session, *which: ColumnElement[bool]) -> None:
    """Its pages go at once, and its data after a while."""
    for repository in session.scalars(select(KnownRepository).where(KnownRepository.installed, *which)).all():
        repository.installed, repository.confirmed = False, time.time()
        # If the App comes back, polling finds these again.
        session.execute(delete(Run).where(Run.repository_id == repository.id, Run.state.in_(UNFINISHED)))


def discover(database: Database, app: GitHubApp, sleep: Sleep) -> None:
    asked, listed, unanswered = time.time(), {}, []
    for installation in app.itself(sleep).pages("/app/installations", Installation):
        if installation.suspended_at:
            continue
        try:
            client = app.installation(installation.id, sleep)
            for described in client.pages("/installation/repositories", Described, "repositories"):
                listed[described.id] = described, installation.id
        except GitHubError as error:
            _log.warning("The repositories of installation %s could not be listed. %s", installation.id, error)
            app.forget_token(installation.id)
            unanswered.append(installation.id)
    with database.write() as session:
        overtaken = set(session.scalars(select(KnownRepository.id).where(KnownRepository.confirmed >= asked)))
        for number in listed.keys() - overtaken:
            _store(session, *listed[number])
        remove(session, KnownRepository.confirmed < asked, KnownRepository.installation.not_in(unanswered))


def _store(session: Session, described: Described, installation: int) -> None:
    # Access is asked for by name, so a repository must not keep a name that another has taken.
    namesakes = (func.lower(KnownRepository.name) == described.full_name.lower(), KnownRepository.id != described.id)
    session.execute(update(KnownRepository).where(*namesakes).values(installed=False))
    now = time.time()
    repository = session.get(KnownRepository, described.id) or KnownRepository(id=described.id)
    if not repository.installed:
        repository.watched_since, repository.polled = now, None
    repository.name, repository.private = described.full_name, described.private
    repository.default_branch, repository.clone_url = described.default_branch or "main", described.clone_url
    repository.installation, repository.installed, repository.confirmed = installation, True, now
    session.add(repository)
    session.flush()
