"""A throwaway PostgreSQL, which listens only on a socket in its own folder."""

import os
import secrets
import shutil
import subprocess
import tempfile
from contextlib import contextmanager

import psycopg


class Postgres:
    def __init__(self, folder):
        self.folder = folder
        self._user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root.
        if self._user:
            shutil.chown(folder, self._user)
        self._run("initdb", "--no-sync", "--auth=trust", "--username=kernelbot", "--encoding=UTF8", "--locale=C")

    def start(self):
        options = f"-c listen_addresses= -c unix_socket_directories={self.folder}"
        self._run("pg_ctl", "start", "--wait", f"--log={self.folder}/log", f"--options={options}")

    def stop(self):
        self._run("pg_ctl", "stop", "--mode=immediate")

    def new_database(self):
        """Gives its URL."""
        name = f"test_{secrets.token_hex(6)}"
        with psycopg.connect(host=self.folder, user="kernelbot", dbname="postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"postgresql://kernelbot@/{name}?host={self.folder}"

    def _run(self, *command):
        done = subprocess.run(
            [*command, f"--pgdata={self.folder}/data"], cwd=self.folder, user=self._user, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr


@contextmanager
def postgres():
    # Another user cannot enter pytest's folders, and a socket's path must be short.
    with tempfile.TemporaryDirectory(prefix="kernelbot-postgres-") as folder:
        server = Postgres(folder)
        server.start()
        try:
            yield server
        finally:
            server.stop()
