"""Databases of the shape that rocprofv3 writes: tables named after the run, and a view `kernels` that joins them."""

import sqlite3
from contextlib import closing

_SCHEMA = """
CREATE TABLE symbols_of_run (id INTEGER PRIMARY KEY, display_name TEXT);
CREATE TABLE launches_of_run (id INTEGER PRIMARY KEY, kernel_id INTEGER, start BIGINT, "end" BIGINT);
CREATE VIEW kernels AS
    SELECT launch.id, symbol.display_name AS name, launch."end" - launch.start AS duration
    FROM launches_of_run launch JOIN symbols_of_run symbol ON symbol.id = launch.kernel_id;
"""
_BOOTED = 1 << 50


def traced(path, launches, journal="DELETE"):
    """`launches` holds a name and a duration for each."""
    path.parent.mkdir(parents=True, exist_ok=True)
    ids = {name: number for number, name in enumerate(dict(launches))}
    with closing(sqlite3.connect(path)) as database, database:
        database.executescript(f"PRAGMA journal_mode = {journal}; {_SCHEMA}")
        database.executemany("INSERT INTO symbols_of_run (display_name, id) VALUES (?, ?)", ids.items())
        rows = ((ids[name], _BOOTED, _BOOTED + duration) for name, duration in launches)
        database.executemany("INSERT INTO launches_of_run VALUES (NULL, ?, ?, ?)", rows)
    return path
