"""The life of a run: queued, leased to one worker, and then finished, moved on or tried again."""

import os
import secrets
import socket
import time
from collections.abc import Collection
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec
from sqlalchemy import ColumnElement, Insert, bindparam, exists, func, insert, select, update
from sqlalchemy.orm import Session, aliased

from kernelbot.model.text import plain
from kernelbot.service.store.tables import UNFINISHED, Run, Stage, State
from kernelbot.service.store.tasks import BuildTask, FollowTask, HeadCommit, PollTask, Task, WorkflowTask, kind_of

Lane = Literal["quick", "build"]
"""Builds have threads of their own, so that a command never waits behind one."""

WEEK = 7 * 86400
"""How far back polling looks."""

MAX_FAULTS = 5
_LONGEST_DELAY = 300
_MAX_ATTEMPTS = WEEK // _LONGEST_DELAY
_MAX_NOTE = 2000


class Next(NamedTuple):
    """What becomes of a run when its stage ends."""

    state: State = "done"
    note: str | None = None
    stage: Stage | None = None
    delay: float = 0
    problem: str | None = None


class _About(NamedTuple):
    """The columns by which runs are found."""

    commit: str | None = None
    pull: int | None = None
    is_push: bool = False
    subject: str | None = None
    author: str | None = None


def _about(task: Task) -> _About:
    if isinstance(task, WorkflowTask | FollowTask):
        run, head = task.run, task.run.head_commit or HeadCommit()
        return _About(run.head_sha, None, run.event == "push", head.subject or None, head.author_name)
    return _About(task.commit, task.pull, task.pull is None) if isinstance(task, BuildTask) else _About()


def _insert_unless(*same: ColumnElement[bool]) -> Insert:
    names = ("repository_id", "identity", "kind", "task", "created", "due", *_About._fields)
    values = [bindparam(name, type_=Run.__table__.c[name].type) for name in names]
    is_known = exists().where(Run.repository_id == values[0], *same)
    return insert(Run).from_select(names, select(*values).where(~is_known))


# Each is one statement, and made once, because a burst of webhooks spends most of its time here.
_ADD_ONCE = _insert_unless(Run.identity == bindparam("identity"))
_ADD_TO_QUEUE = _insert_unless(Run.identity.is_(None), Run.state == "queued", Run.task == bindparam("task"))


def add(session: Session, repository_id: int, task: Task, identity: str | None = None) -> None:
    """Does nothing if the same work is known. A run without an identity only looks, so one in the queue is enough."""
    text, now = msgspec.json.encode(task).decode(), time.time()
    run = {"repository_id": repository_id, "identity": identity, "kind": kind_of(type(task)), "task": text}
    statement = _ADD_ONCE if identity else _ADD_TO_QUEUE
    session.connection().execute(statement, {**run, **_about(task)._asdict(), "created": now, "due": now})


def task_of(run: Run) -> Task:
    task: Task = msgspec.json.decode(run.task, type=Task)
    return task


def pushed(run: Run) -> float:
    """When the work began, which for a workflow is long before the service hears of its end."""
    task = task_of(run)
    return task.run.created_at.timestamp() if isinstance(task, WorkflowTask) and task.run.created_at else run.created


def builds(session: Session, repository_id: int, *conditions: ColumnElement[bool]) -> list[tuple[Run, BuildTask]]:
    """Oldest first."""
    found = select(Run).where(Run.repository_id == repository_id, Run.kind == kind_of(BuildTask), *conditions)
    return [(run, msgspec.json.decode(run.task, type=BuildTask)) for run in session.scalars(found.order_by(Run.id))]


def first_due(session: Session, lane: Lane, most_builds: int) -> Run | None:
    """A repository's quick runs go one at a time, so no two of them write the same check or comment.

    `most_builds` holds for the machine, so that processes from cron do not pile up builds.
    """
    due = select(Run).where(Run.state == "queued", Run.due <= time.time()).order_by(Run.id).limit(1)
    other = aliased(Run)
    if lane == "quick":
        busy = select(other.repository_id).where(other.state == "running", other.stage != "build")
        return session.scalar(due.where(Run.stage != "build", Run.repository_id.not_in(busy)))
    here = other.holder.startswith(f"{_machine()} ", autoescape=True)
    building = select(func.count()).where(other.state == "running", other.stage == "build", here).scalar_subquery()
    return session.scalar(due.where(Run.stage == "build", building < most_builds))


def claim(run: Run, lease: float) -> None:
    run.state, run.due = "running", time.time() + lease
    run.holder = f"{_machine()} {os.getpid()} {secrets.token_hex(8)}"


def renew(session: Session, holders: Collection[str | None], lease: float) -> None:
    session.execute(update(Run).where(Run.state == "running", Run.holder.in_(holders)).values(due=time.time() + lease))


def running(session: Session) -> list[Run]:
    return list(session.scalars(select(Run).where(Run.state == "running")))


def held(session: Session, claimed: Run) -> Run | None:
    """None once the run was cancelled, or given to another worker."""
    return session.scalar(select(Run).where(Run.id == claimed.id, Run.holder == claimed.holder))


def move(session: Session, run: Run, to: Next) -> None:
    if to.stage:
        run.stage, run.attempts, run.faults = to.stage, 0, 0
    if to.problem:
        run.problem = plain(to.problem, _MAX_NOTE)
    run.state, run.holder, run.due = to.state, None, time.time() + to.delay
    run.note = plain(to.note, _MAX_NOTE) if to.note else run.problem
    if run.identity is None and run.state not in UNFINISHED:
        session.delete(run)


def retry(session: Session, run: Run, cause: str, *, is_fault: bool, at_once: bool = False) -> None:
    """An outage is waited out. A run that keeps failing by itself, or killing its workers, fails its check."""
    run.attempts += 1
    run.faults += is_fault
    # The next poll is a poll's retry.
    if run.faults < MAX_FAULTS and run.attempts < _MAX_ATTEMPTS and run.kind != kind_of(PollTask):
        move(session, run, Next("queued", cause, delay=0 if at_once else min(2**run.attempts, _LONGEST_DELAY)))
    elif run.commit and run.stage != "close":
        move(session, run, Next("queued", stage="close", problem=f"kernelbot gave up on this run. {cause}"))
    else:
        move(session, run, Next("failed", cause))


def cancel(session: Session, run: Run, reason: str) -> None:
    """Whoever is building it loses the lease and stops. A build that has ended is left to publish its result."""
    run.superseded = True
    if run.state == "waiting":
        move(session, run, Next("cancelled", reason))
    elif run.state in UNFINISHED and run.stage in ("start", "build"):
        move(session, run, Next("queued", stage="close", problem=reason))


def is_abandoned(run: Run) -> bool:
    return run.due < time.time() or _has_exited(run.holder or "")


def _has_exited(holder: str) -> bool:
    """On its own machine, a dead worker need not be waited for."""
    machine, pid, _ = holder.rsplit(" ", 2)
    if machine != _machine():
        return False
    try:
        os.kill(int(pid), 0)
        return Path("/proc", pid, "stat").read_bytes().rpartition(b") ")[2].startswith(b"Z")
    except OSError as error:
        return isinstance(error, ProcessLookupError)


@cache
def _machine() -> str:
    """Equal for processes that see each other's ids, which containers on one host do not."""
    name = socket.gethostname()
    with suppress(OSError):
        name += f"/{Path('/proc/sys/kernel/random/boot_id').read_text()[:8]}/{Path('/proc/self/ns/pid').stat().st_ino}"
    return name
