"""The threads that take runs from the table, keep their leases, and take over from workers that died."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

from sqlalchemy.exc import OperationalError
from sqlalchemy.orm import Session

from kernelbot.builds.shell.job import Stopped
from kernelbot.github.errors import Forbidden, GitHubError, Unauthorized, Unavailable
from kernelbot.github.publishing import Unpublished
from kernelbot.model.errors import KernelbotError
from kernelbot.service import maintenance
from kernelbot.service.context import Service
from kernelbot.service.stages import builder, commands, polling, publisher
from kernelbot.service.stages.claim import Claim
from kernelbot.service.store import retention, runs
from kernelbot.service.store.runs import Lane, Next
from kernelbot.service.store.tables import KnownRepository, Run
from kernelbot.service.store.tasks import (
    BranchesTask,
    BuildTask,
    CommandTask,
    FollowTask,
    PollTask,
    PullTask,
    Task,
    WorkflowTask,
)
from kernelbot.settings.schema import seconds

_QUICK_THREADS = 4
_TICK = 0.2  # The longest that an idle worker takes to notice a run.
_HOUR = 3600
_OUTAGES = (Unavailable, Unauthorized, Forbidden, OperationalError)

_log = logging.getLogger(__name__)

_BUILD_STAGES = {"start": builder.start, "build": builder.build, "publish": builder.publish}


class Worker:
    def __init__(self, service: Service, builds: int = 1) -> None:
        self.failures = 0
        self._service, self._database, self._builds = service, service.database, builds
        self._lease = seconds(service.config.lease)
        self._renewed = 0.0
        self._active: dict[str | None, Claim] = {}  # By holder.
        self._stop = threading.Event()
        # Only the watch keeps asking the table. It tells the idle threads of a lane when a run is due.
        self._due: dict[Lane, threading.Event] = {"quick": threading.Event(), "build": threading.Event()}

    @contextmanager
    def running(self, poll_seconds: float) -> Iterator[None]:
        """Works in the background. At the end, builds are stopped and their runs given back."""
        lanes = _QUICK_THREADS * [partial(self._serve, "quick")] + self._builds * [partial(self._serve, "build")]
        with self._threads(*lanes, partial(self._repeat, partial(self._do_chores, poll_seconds))):
            yield

    def once(self) -> None:
        """Polls, and does all that is due."""
        with self._logging_errors():
            maintenance.poll(self._service, self._sleep)
        self.drain()
        retention.trim(self._database, self._service.config)
        while maintenance.judge(self._database):
            pass

    def drain(self) -> None:
        """Returns when no run is due."""

        def work_off() -> None:
            with self._logging_errors():
                while self._step("quick") or self._step("build"):
                    pass

        self._take_over()
        with self._threads(*max(self._builds, 1) * [work_off]) as threads:
            for thread in threads:
                thread.join()

    def _serve(self, lane: Lane) -> None:
        while not self._stop.is_set():
            if self._due[lane].wait(_TICK):
                self._due[lane].clear()
                with self._logging_errors():
                    while self._step(lane):
                        pass

    def _step(self, lane: Lane) -> bool:
        """Takes one run through one stage."""
        claim = self._claim(lane)
        if claim is None:
            return False
        self._due[lane].set()  # There may be more.
        try:
            self._perform(claim)
        finally:
            del self._active[claim.run.holder]
        return True

    def _claim(self, lane: Lane) -> Claim | None:
        with self._database.read() as session:  # Most calls find nothing, and need not keep writers waiting.
            if runs.first_due(session, lane, self._builds) is None:
                return None
        with self._database.write() as session:
            run = None if self._stop.is_set() else runs.first_due(session, lane, self._builds)
            if run is None:
                return None
            runs.claim(run, self._lease)
            claim = Claim(self._service, session.get_one(KnownRepository, run.repository_id), run)
        self._active[run.holder] = claim
        return claim

    def _perform(self, claim: Claim) -> None:
        name = f"{claim.repository.name}, run {claim.run.id} ({claim.run.kind}, {claim.run.stage})"
        end: Callable[[Session, Run], None]
        try:
            if self._stop.is_set():
                raise Stopped
            to = perform(claim)
            _log.log(logging.INFO if claim.run.identity else logging.DEBUG, "%s: %s", name, _described(to))
            end = partial(runs.move, to=to)
        except Stopped:
            _log.info("%s was stopped.", name)
            end = partial(runs.move, to=Next("queued"))
        except Exception as error:
            cause = error.cause if isinstance(error, Unpublished) else error
            is_known = isinstance(error, KernelbotError)
            message = str(error) if is_known else f"It failed with `{type(error).__name__}`: see the service's log."
            _log.warning("%s failed. %s", name, error, exc_info=not is_known)
            self.failures += 1
            if isinstance(error, GitHubError):
                self._service.app.forget_token(claim.repository.installation)
            end = partial(runs.retry, cause=message, is_fault=not isinstance(cause, _OUTAGES))
        with self._database.write() as session:
            if run := runs.held(session, claim.run):
                end(session, run)

    def _keep_watch(self) -> None:
        active = self._active.copy()
        if active and time.monotonic() > self._renewed + self._lease / 4:
            with self._database.write() as session:
                runs.renew(session, active.keys(), self._lease)
            self._renewed = time.monotonic()
        with self._database.read() as session:
            running = runs.running(session)
            due = [lane for lane in self._due if runs.first_due(session, lane, self._builds)]
        for holder in active.keys() - {run.holder for run in running}:
            active[holder].cancel.set()
        if any(map(runs.is_abandoned, running)):
            self._take_over()
        for lane in due:
            self._due[lane].set()

    def _take_over(self) -> None:
        with self._database.write() as session:
            for run in runs.running(session):
                if run.holder not in self._active and runs.is_abandoned(run):
                    _log.warning("The worker of run %s has died.", run.id)
                    runs.retry(session, run, "Its worker died.", is_fault=True, at_once=True)

    def _do_chores(self, poll_seconds: float) -> None:
        if maintenance.take(self._database, maintenance.TRIM, _HOUR):
            retention.trim(self._database, self._service.config)
        if maintenance.take(self._database, maintenance.POLL, poll_seconds):
            maintenance.poll(self._service, self._sleep)
        if maintenance.take(self._database, maintenance.JUDGE, _HOUR):
            maintenance.judge(self._database)

    def _repeat(self, action: Callable[[], None]) -> None:
        while not self._stop.is_set():
            with self._logging_errors():
                action()
            self._stop.wait(_TICK)

    def _sleep(self, duration: float) -> None:
        if self._stop.wait(duration):
            raise Stopped

    @contextmanager
    def _threads(self, *targets: Callable[[], None]) -> Iterator[list[threading.Thread]]:
        """Runs the targets beside the watch, and stops them all at the end."""
        targets += (partial(self._repeat, self._keep_watch),)
        threads = [threading.Thread(target=target, daemon=True) for target in targets]
        for thread in threads:
            thread.start()
        try:
            yield threads[:-1]
        finally:
            self._stop.set()
            for claim in self._active.copy().values():
                claim.cancel.set()
            for thread in threads:
                thread.join()
            self._stop.clear()

    @contextmanager
    def _logging_errors(self) -> Iterator[None]:
        try:
            with suppress(Stopped):
                yield
        except Exception as error:
            self.failures += 1
            _log.warning(
                "%s", getattr(error, "orig", error), exc_info=not isinstance(error, (KernelbotError, *_OUTAGES))
            )


def perform(claim: Claim) -> Next:
    task = runs.task_of(claim.run)
    if claim.run.stage == "close":
        return _close(claim, task)
    match task:
        case BuildTask():
            return _BUILD_STAGES[claim.run.stage](claim, task)
        case WorkflowTask():
            return publisher.publish(claim, task)
        case FollowTask():
            return publisher.follow(claim, task)
        case CommandTask():
            return commands.carry_out(claim, task)
        case PullTask():
            return polling.pull(claim, task)
        case BranchesTask():
            return polling.branches(claim, task)
        case PollTask():
            return polling.poll(claim, task)


def _described(to: Next) -> str:
    state = f"on to {to.stage}" if to.stage else to.state
    return f"{state}. {to.note or to.problem or ''}".strip()


def _close(claim: Claim, task: Task) -> Next:
    """A run that was cancelled or given up leaves no check open."""
    if isinstance(task, BuildTask):
        builder.close(claim, task)
    elif isinstance(task, WorkflowTask | FollowTask):
        publisher.close(claim, task)
    return Next("cancelled" if claim.run.superseded else "failed")
