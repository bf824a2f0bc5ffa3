"""The service beside a fake GitHub, with the App installed. It needs no pytest.

    with Rig(folder) as rig:
        pull = rig.repository().open_pull(fork=True)
        rig.deliver("workflow_run", finished(pull.run(), result))
        rig.work()
        pull.check(), rig.web.get("/runs/1")

That runs in this process. `rig.start("serve")` starts the real command, which then gets the deliveries.
"""

import os
import re
import subprocess
import sys
import time
from contextlib import ExitStack
from functools import cached_property

import requests
from sqlalchemy import select, update
from sqlalchemy.orm import undefer

from kernelbot.model import documents
from kernelbot.model.result import Result
from kernelbot.service import config as configuration
from kernelbot.service.context import Service
from kernelbot.service.environment import read_environment
from kernelbot.service.store.tables import Run
from kernelbot.service.web import create_app
from kernelbot.service.worker import Worker
from tests.support import hosting
from tests.support.fake_github import FakeGitHub, apps


def finished(run, document=None, key="", conclusion="success", author="maintainer"):
    """Ends a workflow run, with a result or a scan uploaded as the action does it. Gives the event's payload."""
    if document:
        file = "result.json" if isinstance(document, Result) else "scan.json"
        run.upload(documents.encode(document), f"kernelbot-result-{key}".rstrip("-"), file)
    payload = run.finish(conclusion)
    payload["workflow_run"]["head_commit"]["author"] = {"name": author}
    return payload


def eventually(condition, seconds=90):
    """Gives the first value of `condition` that is true."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return value


class Rig:
    """`variables` are further ones of the service, without KERNELBOT_. Set them and `configure` before first use."""

    def __init__(self, folder, **variables):
        self.folder = folder
        self.hub = FakeGitHub(blueprints=[hosting.api])
        self.url = None  # That of the server that was started last.
        self._stack = ExitStack()
        self._started = 0
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "app.pem").write_text(apps.private_key())
        self.configure("")
        usual = {
            "APP_ID": self.hub.bot.id,
            "PRIVATE_KEY_FILE": folder / "app.pem",
            "WEBHOOK_SECRET": self.hub.bot.webhook_secret,
            "DATABASE_URL": f"sqlite:///{folder}/service.db",
            "API_URL": self.hub.url,
            "CONFIG": folder / "service.toml",
        }
        self.environ = {f"KERNELBOT_{name}": str(value) for name, value in (usual | variables).items()}

    def __enter__(self):
        self._stack.enter_context(self.hub)
        return self

    def __exit__(self, *_):
        self._stack.close()

    def configure(self, text):
        """Writes the operator's file."""
        folders = f'work-dir = "{self.folder}/work"\ncache-dir = "{self.folder}/cache"\n'
        (self.folder / "service.toml").write_text(folders + text)

    def repository(self, name="org/solver", **settings):
        repository = self.hub.repository(name, **settings)
        self.hub.bot.install(repository)
        return repository

    def project(self, files, name="org/solver"):
        """A private repository that git can fetch."""
        project = hosting.Project(self.hub, self.folder / name, files, name)
        self.hub.bot.install(project.repository)
        return project

    @cached_property
    def service(self):
        config = configuration.load(self.folder / "service.toml")
        service = Service.open(read_environment(self.environ, webhooks=True), config)
        self._stack.callback(service.database.close)
        return service

    @cached_property
    def web(self):
        return create_app(self.service).test_client()

    def deliver(self, event, payload, delivery_id=None):
        body, headers = self.hub.bot.delivery(event, payload, delivery_id)
        if self.url:
            response = requests.post(f"{self.url}/webhook", body, headers=headers, timeout=60)
        else:
            response = self.web.post("/webhook", data=body, headers=headers)
        assert response.status_code == 202, response.text

    def work(self, builds=1):
        """Does all that is due."""
        Worker(self.service, builds).drain()

    def poll(self, builds=1):
        """As `kernelbot poll --once` does."""
        Worker(self.service, builds).once()

    def hurry(self):
        """Lets the time pass for which runs have been put off."""
        with self.service.database.write() as session:
            session.execute(update(Run).where(Run.state == "queued").values(due=0))

    def rows(self, table, *conditions):
        with self.service.database.read() as session:
            return session.scalars(
                select(table).options(undefer("*")).where(*conditions).order_by(*table.__mapper__.primary_key)
            ).all()

    def runs(self, kind):
        return self.rows(Run, Run.kind == kind)

    def start(self, command, *arguments, env=None):
        """Starts `kernelbot COMMAND`, and waits until it is ready. Its output is in the file `process.log`."""
        self._started += 1
        log = self.folder / f"{command}-{self._started}.log"
        port = ["--port=0"] if command == "serve" else []
        with log.open("wb") as output:
            process = subprocess.Popen(
                [sys.executable, "-m", "kernelbot", command, *port, *map(str, arguments)],
                env=os.environ | self.environ | (env or {}),
                stdout=output,
                stderr=output,
            )
        process.log = log
        self._stack.callback(process.wait)
        self._stack.callback(process.terminate)

        def ready():
            assert process.poll() is None, log.read_text()
            return re.search(r"Listening on (\S+)\n" if port else "Working", log.read_text())

        sign = eventually(ready)
        self.url = sign[1] if port else self.url
        return process
