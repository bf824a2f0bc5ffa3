"""Calls workers to work, on any machine, through Huey.

Huey forgets what a killed worker took. So a task names no run: it sends a worker to the runs table.
"""

import logging
import sqlite3
import threading
from collections.abc import Callable
from typing import Literal

import psycopg
from huey import PostgresHuey, SqliteHuey  # type: ignore[import-untyped]
from huey.consumer import Worker  # type: ignore[import-untyped]
from sqlalchemy import URL

Lane = Literal["quick", "build"]
"""Builds have workers of their own, so that a command never waits behind one."""

_log = logging.getLogger(__name__)


class Queue:
    def __init__(self, url: URL, lane: Lane) -> None:
        if url.drivername == "sqlite":
            self._huey = SqliteHuey(lane, filename=f"{url.database}-queue", fsync=False, results=False)
        else:
            dsn = url.set(drivername="postgresql").render_as_string(hide_password=False)
            self._huey = PostgresHuey(lane, dsn=dsn, connect_timeout=10, results=False)
        self._work: Callable[[], None]
        self._task = self._huey.task(name="work")(lambda: self._work())

    def call(self) -> None:
        """A call that is lost does no harm, since workers repeat it while any run is due."""
        try:
            if not self._huey.pending_count():
                self._task()
        except (sqlite3.Error, psycopg.Error) as error:
            _log.warning("No worker could be called: %s", error)

    def consume(self, work: Callable[[], None], stop: threading.Event) -> None:
        self._work = work
        # Huey's own consumer would take over the main thread and the signals.
        worker = Worker(self._huey, stop, default_delay=0.05, max_delay=0.5, backoff=1.2)
        while not stop.is_set():
            worker.loop()

    def close(self) -> None:
        self._huey.storage.close()
