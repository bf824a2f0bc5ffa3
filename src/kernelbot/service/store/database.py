"""Opens the database. Writers take turns, across machines too, so a transaction may look first and then write."""

import fcntl
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from sqlite3 import Connection
from typing import TypeVar

import msgspec
import zstandard
from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import URL, create_engine, event, make_url, text
from sqlalchemy.exc import ArgumentError, DBAPIError
from sqlalchemy.orm import Session

from kernelbot.model import documents
from kernelbot.model.errors import BadSettings
from kernelbot.model.result import Result
from kernelbot.model.snapshot import Snapshot

Document = TypeVar("Document", Snapshot, Result)

_VARIABLE = "KERNELBOT_DATABASE_URL"
_FORMS = "Write it as sqlite:////PATH or postgresql://USER:PASSWORD@HOST/NAME."
_WRITERS_LOCK = int.from_bytes(b"kernelbo")
_TAKE_TURN = {
    "sqlite": "BEGIN IMMEDIATE",
    # A frozen process must not hold up the others for ever.
    "postgresql": (
        f"SELECT set_config('idle_in_transaction_session_timeout', '60s', true), pg_advisory_xact_lock({_WRITERS_LOCK})"
    ),
}


class Database:
    def __init__(self, url: str) -> None:
        """Creates the tables, or brings them up to date."""
        self.url = _parsed(url)
        self._turn = threading.Lock()
        self._file = Path(self.url.database or "") if self.url.drivername == "sqlite" else None
        timeout = {"timeout": 60} if self._file else {"connect_timeout": 10}
        self.engine = create_engine(self.url, connect_args=timeout, pool_pre_ping=not self._file, max_overflow=30)
        try:
            if self._file:
                event.listen(self.engine, "connect", _prepare_sqlite)
                self._file.parent.mkdir(parents=True, exist_ok=True)
                if not self._file.exists():
                    self._file.touch(0o600)
            with self.write() as session:
                _migrate(session)
        except (DBAPIError, OSError) as error:
            cause = " ".join(str(getattr(error, "orig", error)).split())
            raise BadSettings(f"The database {self.url} cannot be opened: {cause}. Check {_VARIABLE}.") from error

    def read(self) -> Session:
        return Session(self.engine, expire_on_commit=False)

    @contextmanager
    def write(self) -> Iterator[Session]:
        """One transaction. Nothing slow belongs in it, and no request to GitHub."""
        with self._turn, _locked(self._file) if self._file else nullcontext(), self.read() as session, session.begin():
            session.execute(text(_TAKE_TURN[self.engine.name]))
            yield session

    def close(self) -> None:
        self.engine.dispose()


def pack(document: Snapshot | Result) -> bytes:
    return zstandard.compress(documents.encode(document))


def unpack(data: bytes, kind: type[Document]) -> Document:
    return documents.decode(zstandard.decompress(data), kind, "A stored document")


def gpu_time(result: Result) -> str | None:
    """For the column of that name."""
    return msgspec.json.encode(result.timing.total).decode() if result.timing and result.timing.total else None


def _parsed(address: str) -> URL:
    try:
        url = make_url(address)
    except (ArgumentError, ValueError) as error:
        raise BadSettings(f"{_VARIABLE} is not a URL. {_FORMS}") from error
    if url.get_backend_name() in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() != "sqlite" or url.database in (None, "", ":memory:"):
        raise BadSettings(f"{_VARIABLE} names neither an SQLite file nor a PostgreSQL database. {_FORMS}")
    return url.set(drivername="sqlite", database=str(Path(url.database or "").expanduser().absolute()))


@contextmanager
def _locked(file: Path) -> Iterator[None]:
    """SQLite's own way to wait for another process is to sleep and try again, which can starve a webhook."""
    with file.with_name(f"{file.name}-lock").open("ab") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _prepare_sqlite(connection: Connection, _: object) -> None:
    connection.isolation_level = None  # `write` begins the transactions.
    connection.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON")


def _migrate(session: Session) -> None:
    config = Config(attributes={"connection": session.connection()})
    config.set_main_option("script_location", "kernelbot.service.store:migrations")
    try:
        command.upgrade(config, "head")
    except CommandError as error:
        raise BadSettings(f"The database is from a later kernelbot ({error}). Upgrade kernelbot.") from error
