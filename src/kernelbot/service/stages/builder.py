"""The stages of a run that the service builds itself. The build gets neither the App's key nor any token."""

import hashlib
import os
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from uuid import uuid4

from msgspec import structs
from sqlalchemy import select
from sqlalchemy.orm import Session

from kernelbot.builds import cache
from kernelbot.builds.shell.job import Stopped
from kernelbot.git.clone import Clone
from kernelbot.git.folders import remove
from kernelbot.git.repository import GitError
from kernelbot.github import publishing, repository
from kernelbot.github import target as targets
from kernelbot.github.checks import Button
from kernelbot.github.errors import GitHubError
from kernelbot.github.publishing import Options
from kernelbot.github.target import Target
from kernelbot.model.errors import BadInput, BadSettings, KernelbotError
from kernelbot.model.result import Result
from kernelbot.model.snapshot import Snapshot
from kernelbot.pipeline.request import Request
from kernelbot.pipeline.sandbox import host
from kernelbot.pipeline.sandbox.site import Site, inert
from kernelbot.report import headline
from kernelbot.service.config import BuilderConfig
from kernelbot.service.environment import state_folder
from kernelbot.service.stages import recording
from kernelbot.service.stages.claim import Claim
from kernelbot.service.store import runs
from kernelbot.service.store.database import pack, unpack
from kernelbot.service.store.runs import Next
from kernelbot.service.store.tables import UNFINISHED, Decision, Report, Run
from kernelbot.service.store.tasks import Author, Build, HeadCommit
from kernelbot.settings.schema import CommentMode

_KEPT_LINES = 200
_KEPT_LOG_BYTES = 256 << 10
_END_A_STALLED_FETCH = {"GIT_HTTP_LOW_SPEED_LIMIT": "1", "GIT_HTTP_LOW_SPEED_TIME": "300"}

OVERTAKEN = "The pull request changed, so this build was cancelled."

_APPROVE = Button("Approve", "Build this commit of the fork", "approve", ("error",))
_FETCH_ATTEMPTS = 3


class BuildFolder:
    def __init__(self, claim: Claim, builder: BuilderConfig, folder: Path) -> None:
        service, repository = claim.service, claim.repository
        self._builder = builder
        self._said: deque[str] = deque(maxlen=_KEPT_LINES)
        self._site = Site(folder / "site", os.environ, self._said.append, builder.sandbox, claim.cancel)
        self._cache = Path(service.config.cache_dir or cache.default_folder() / "service") / str(repository.id)
        server = service.environment.server_url
        token = service.app.reading_token(repository, builder.submodules, claim.sleep)
        url = repository.clone_url or f"{server}/{repository.name}.git"
        clone = Clone.create(folder / "repository", url, server, token)
        self._clone = replace(clone, environment=clone.environment | _END_A_STALLED_FETCH)

    def compare(self, task: Build) -> Result:
        head = self._clone.commit(task.commit)
        if task.queued_on:
            base = gate = self._clone.commit(task.queued_on)
        else:
            gate = self._clone.tip(task.branch)
            base = self._clone.merge_base(gate, head)
        request = structs.replace(self._request(base, head, gate), change=f"#{task.pull}")
        return host.compare(request, self._site, own_branch=not task.from_fork)

    def baseline(self, commit: str) -> Snapshot | None:
        return host.store_baseline(self._request(self._clone.commit(commit)), self._site, promote=True)

    def described(self, commit: str) -> HeadCommit:
        facts = self._clone.repository.git("log", "-1", "--format=%ct%n%an%n%s", self._clone.commit(commit))
        seconds, author, subject = f"{facts}\n\n".split("\n")[:3]
        return HeadCommit(inert(subject), datetime.fromtimestamp(int(seconds), UTC), Author(inert(author)))

    def log(self) -> str:
        lines = list(self._said)
        for path in self._site.logs():
            with path.open("rb") as file:
                left_out = file.seek(max(path.stat().st_size - _KEPT_LOG_BYTES, 0))
                lines += ["", f"== {inert(path.name)}" + (f", less its first {left_out:,} bytes" if left_out else "")]
                lines += map(inert, file.read(_KEPT_LOG_BYTES).decode(errors="replace").splitlines())
        return "\n".join(lines)

    def _request(self, base: str, head: str | None = None, gate: str | None = None) -> Request:
        for error in (error for commit in (base, head) if commit for error in self._clone.submodules(commit)):
            self._said.append(inert(f"A submodule is missing. {error}"))
        builder, repository = self._builder, self._clone.repository.root
        overrides = {name: getattr(builder, name) for name in ("setup", "launcher", "timeout", "parallel")}
        overrides["work_dir"] = str(self._site.folder / "checkouts")
        return Request(repository, base, head, gate, overrides=overrides, cache=self._cache)


@contextmanager
def opened(claim: Claim) -> Iterator[BuildFolder]:
    """Afterwards the log is stored and the folder removed."""
    if claim.builder is None:
        raise BadSettings(f"The worker's configuration has no [[builder]] for {claim.repository.name}. Add one.")
    parent = Path(claim.service.config.work_dir or state_folder() / "work")
    _remove_leftovers(claim, parent)
    folder, opened_folder = parent / _folder_name(claim.run), None
    try:
        folder.mkdir(0o700, parents=True)
    except OSError as error:
        raise BadSettings(f"{folder} cannot be made: {error.strerror}. Check the service's `work-dir`.") from error
    try:
        yield (opened_folder := BuildFolder(claim, claim.builder, folder.resolve()))
    finally:
        try:
            if opened_folder:
                log = opened_folder.log()
                with suppress(Stopped), claim.write() as session:
                    session.get_one(Run, claim.run.id).log = log
        finally:
            remove(folder)


def _folder_name(run: Run) -> str:
    """Each attempt has its own, since the build of the last one may still be ending."""
    return f"kernelbot-run-{run.id}-{hashlib.sha256(f'{run.holder}'.encode()).hexdigest()[:8]}"


def _remove_leftovers(claim: Claim, parent: Path) -> None:
    """Those of killed workers. The folders are listed first, so that none is taken from a run that starts just now."""
    folders = list(parent.glob("kernelbot-run-*"))
    with claim.read() as session:
        in_use = set(map(_folder_name, runs.running(session)))
    for folder in folders:
        if folder.name not in in_use:
            remove(folder)


def current_build(session: Session, repository_id: int, task: Build) -> Run | None:
    """The run that stands for a pull request, if it is of this very commit and base."""
    standing = runs.builds(session, repository_id, Run.pull == task.pull, ~Run.superseded)
    return next((run for run, its_task in standing if its_task == task), None)


def replace_builds(session: Session, claim: Claim, pull: int, task: Build | None, reason: str) -> None:
    for run, older in runs.builds(session, claim.repository.id, Run.pull == pull, ~Run.superseded):
        # A result still stands when its pull request is reopened.
        if not older.queued_on and (task or run.state in UNFINISHED):
            runs.cancel(session, run, reason)
    if task:
        runs.add(session, claim.repository.id, task, f"build {uuid4()}")


def comment_mode(claim: Claim, branch: str, commit: str) -> CommentMode:
    try:
        return repository.settings(claim.client, branch, commit).settings.comment
    except BadSettings:  # A build fails on them too, and says so.
        return "always"


def is_approved(session: Session, repository_id: int, task: Build) -> bool:
    same = (Decision.repository_id == repository_id, Decision.commit == task.commit, Decision.pull == task.pull)
    return not task.from_fork or bool(session.scalar(select(Decision.run_id).where(*same, Decision.verb == "approve")))


def start(claim: Claim, task: Build) -> Next:
    if task.pull is None:
        return Next("queued", stage="build")
    with claim.read() as session:
        approved = is_approved(session, claim.repository.id, task)
    if approved:
        publishing.start(claim.client, _target(claim.run, task), _options(claim, task))
        return Next("queued", stage="build")
    reason = (
        "This commit comes from a fork, and building it runs its code. Someone with write access reads it, and then "
        f"presses Approve or comments `/kernelbot approve {task.commit}`."
    )
    options = structs.replace(claim.options(), buttons=(_APPROVE,))
    publishing.conclude(claim.client, _target(claim.run, task, attempt=0), reason, options, waiting=True)
    return Next("waiting", "It waits for someone with write access to approve the fork's commit.")


def build(claim: Claim, task: Build) -> Next:
    if _stored_result(claim):  # The worker died just after storing it.
        return Next("queued", stage="publish")
    try:
        with opened(claim) as folder:
            head = folder.described(task.commit)
            with claim.write() as session:
                run = session.get_one(Run, claim.run.id)
                run.subject, run.author = head.subject, head.author_name
            return _compare(claim, task, folder) if task.pull else recording.from_build(claim, task, head, folder)
    except KernelbotError as error:
        claim.sleep(1)  # A service manager signals the build along with the worker, which then gives the run back.
        may_pass = isinstance(error, GitError) and claim.run.faults + 1 < _FETCH_ATTEMPTS
        if may_pass or isinstance(error, GitHubError):
            raise
        return Next("queued", stage="publish", problem=str(error)) if task.pull else Next("failed", str(error))


def publish(claim: Claim, task: Build) -> Next:
    def obtain() -> Result:
        if result := _stored_result(claim):
            return result
        raise BadInput(claim.run.problem or "The build left no result.")

    comment = comment_mode(claim, task.branch, task.commit)
    claim.keep(publishing.settle(claim.client, _target(claim.run, task), obtain, _options(claim, task, comment)))
    return Next()


def close(claim: Claim, task: Build) -> None:
    if task.pull:
        publishing.conclude(claim.client, _target(claim.run, task), claim.run.problem or "", _options(claim, task))


def _compare(claim: Claim, task: Build, folder: BuildFolder) -> Next:
    result = folder.compare(task)
    report = Report(
        run_id=claim.run.id, key="", verdict=result.verdict, title=headline.title(result), result=pack(result)
    )
    with claim.write() as session:
        session.add(report)
    return Next("queued", stage="publish")


def _stored_result(claim: Claim) -> Result | None:
    with claim.read() as session:
        packed = session.scalar(select(Report.result).where(Report.run_id == claim.run.id))
    return unpack(packed, Result) if packed else None


def _target(run: Run, task: Build, attempt: int = 1) -> Target:
    # Runs on one commit are ordered by their time, since a new database would count from 1 again.
    order = targets.Attempt(int(run.created * 1e6), attempt)
    return Target(task.commit, task.pull, queued=task.queued_on is not None, run=order)


def _options(claim: Claim, task: Build, comment: CommentMode = "never") -> Options:
    return claim.options(comment=comment, target=_target(claim.run, task))
