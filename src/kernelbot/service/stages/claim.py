"""What a stage has at hand."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from urllib.parse import urlencode

import msgspec
from sqlalchemy.orm import Session

from kernelbot.builds.shell.job import Stopped
from kernelbot.github import news
from kernelbot.github.checks import Button
from kernelbot.github.client import Client
from kernelbot.github.publishing import Options, Published
from kernelbot.github.target import Target
from kernelbot.model.text import plain
from kernelbot.report.links import Links
from kernelbot.report.outline import FROM_THE_QUEUE, HOW_TO_ACCEPT, by_comment
from kernelbot.service.config import BuilderConfig, PublisherConfig
from kernelbot.service.context import Service
from kernelbot.service.store import runs
from kernelbot.service.store.database import gpu_time, pack
from kernelbot.service.store.tables import KnownRepository, Report, Run
from kernelbot.settings.schema import CommentMode

BUTTONS = (
    Button("Accept", "Accept these regressions", "accept", ("fail",)),
    Button("Rerun", "Build and compare again", "rerun", ("pass", "warn", "fail", "error")),
)


@dataclass(frozen=True)
class Claim:
    """One stage of one run, while this process holds it."""

    service: Service
    repository: KnownRepository
    run: Run
    cancel: threading.Event = field(default_factory=threading.Event)

    @cached_property
    def client(self) -> Client:
        return self.service.app.client(self.repository, self.sleep)

    @property
    def builder(self) -> BuilderConfig | None:
        return self.service.config.builder(self.repository.name)

    @property
    def publisher(self) -> PublisherConfig:
        return self.service.config.publisher(self.repository.name)

    def sleep(self, seconds: float) -> None:
        if self.cancel.wait(seconds):
            raise Stopped

    def read(self) -> Session:
        return self.service.database.read()

    @contextmanager
    def write(self) -> Iterator[Session]:
        """A worker that has lost the run stores nothing."""
        with self.service.database.write() as session:
            if runs.held(session, self.run) is None:
                raise Stopped
            yield session

    def options(
        self, key: str = "", comment: CommentMode = "never", log: str | None = None, target: Target | None = None
    ) -> Options:
        """For a check on this run. `log` is the page of its workflow run, if it had one."""
        environment = self.service.environment
        page = environment.public_url and f"{environment.public_url}/runs/{self.run.id}"
        report = page and (f"{page}?{urlencode({'key': key})}" if key else page)
        repository = f"{environment.server_url}/{self.repository.name}"
        queued, head = (target.queued, target.commit) if target else (False, None)
        how_to_accept = FROM_THE_QUEUE if queued else HOW_TO_ACCEPT.format(by_comment(head))
        links = Links(repository, log or (page and f"{page}/log"), report, how_to_accept)
        buttons = () if queued else BUTTONS
        return Options(comment, links, details_url=report or log, buttons=buttons)

    def keep(self, published: Published) -> None:
        """Stores what was published, for the run's page."""
        result, told, target = published.result, published.news, published.target
        title = told.title if result or not published.problem else f"{told.title}: {published.problem}"
        report = Report(run_id=self.run.id, key=target.key, verdict=told.verdict, title=plain(title, 500))
        if result:
            report.result, report.gpu_time = pack(news.believable(result)), gpu_time(result)
            report.acceptance = msgspec.json.encode(result.acceptance).decode() if result.acceptance else None
        with self.write() as session:
            session.merge(report)
            session.get_one(Run, self.run.id).pull = target.pull
