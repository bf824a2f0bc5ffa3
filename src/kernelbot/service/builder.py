"""The stages of a run that the service builds itself. Only `build` runs the project's code."""

from uuid import uuid4

from msgspec import structs
from sqlalchemy import select
from sqlalchemy.orm import Session

from kernelbot.git.repository import GitError
from kernelbot.github import publishing, repository
from kernelbot.github import target as targets
from kernelbot.github.checks import Button
from kernelbot.github.errors import GitHubError
from kernelbot.github.publishing import Options
from kernelbot.github.target import Target
from kernelbot.model.errors import BadInput, BadSettings, KernelbotError
from kernelbot.model.result import Result
from kernelbot.model.settings import CommentMode
from kernelbot.report import headline
from kernelbot.service import history, runs, workshop
from kernelbot.service.database import pack, unpack
from kernelbot.service.runs import Next
from kernelbot.service.tables import UNFINISHED, Decision, Report, Run
from kernelbot.service.tasks import Build
from kernelbot.service.work import Work

OVERTAKEN = "The pull request changed, so this build was cancelled."

_APPROVE = Button("Approve", "Build this commit of the fork", "approve", ("error",))
_FETCH_ATTEMPTS = 3


def current_build(session: Session, repository_id: int, task: Build) -> Run | None:
    """The run that stands for a pull request, if it is of this very commit and base."""
    standing = runs.builds(session, repository_id, Run.pull == task.pull, ~Run.superseded)
    return next((run for run, its_task in standing if its_task == task), None)


def replace_builds(session: Session, work: Work, pull: int, task: Build | None, reason: str) -> None:
    for run, older in runs.builds(session, work.repository.id, Run.pull == pull, ~Run.superseded):
        # A result still stands when its pull request is reopened.
        if not older.queued_on and (task or run.state in UNFINISHED):
            runs.cancel(session, run, reason)
    if task:
        runs.add(session, work.repository.id, task, f"build {uuid4()}")


def comment_mode(work: Work, branch: str, commit: str) -> CommentMode:
    try:
        return repository.settings(work.client, branch, commit).comment
    except BadSettings:  # A build fails on them too, and says so.
        return "always"


def is_approved(session: Session, repository_id: int, task: Build) -> bool:
    same = (Decision.repository_id == repository_id, Decision.commit == task.commit, Decision.pull == task.pull)
    return not task.from_fork or bool(session.scalar(select(Decision.run_id).where(*same, Decision.verb == "approve")))


def start(work: Work, task: Build) -> Next:
    if task.pull is None:
        return Next("queued", stage="build")
    with work.read() as session:
        approved = is_approved(session, work.repository.id, task)
    if approved:
        publishing.start(work.client, _target(work.run, task), _options(work, task))
        return Next("queued", stage="build")
    reason = (
        "This commit comes from a fork, and building it runs its code. Someone with write access reads it, and then "
        f"presses Approve or comments `/kernelbot approve {task.commit}`."
    )
    options = structs.replace(work.options(), buttons=(_APPROVE,))
    publishing.conclude(work.client, _target(work.run, task, attempt=0), reason, options, waiting=True)
    return Next("waiting", "It waits for someone with write access to approve the fork's commit.")


def build(work: Work, task: Build) -> Next:
    if _stored_result(work):  # The worker died just after storing it.
        return Next("queued", stage="publish")
    try:
        with workshop.opened(work) as shop:
            return _compare(work, task, shop) if task.pull else _record(work, task, shop)
    except KernelbotError as error:
        work.sleep(1)  # A service manager signals the build along with the worker, which then gives the run back.
        may_pass = isinstance(error, GitError) and work.run.faults + 1 < _FETCH_ATTEMPTS
        if may_pass or isinstance(error, GitHubError):
            raise
        return Next("queued", stage="publish", problem=str(error)) if task.pull else Next("failed", str(error))


def publish(work: Work, task: Build) -> Next:
    def obtain() -> Result:
        if result := _stored_result(work):
            return result
        raise BadInput(work.run.problem or "The build left no result.")

    comment = comment_mode(work, task.branch, task.commit)
    work.keep(publishing.settle(work.client, _target(work.run, task), obtain, _options(work, task, comment)))
    return Next()


def close(work: Work, task: Build) -> None:
    if task.pull:
        publishing.conclude(work.client, _target(work.run, task), work.run.problem or "", _options(work, task))


def _compare(work: Work, task: Build, shop: workshop.Workshop) -> Next:
    result = shop.compare(task)
    report = Report(
        run_id=work.run.id, key="", verdict=result.verdict, title=headline.title(result), result=pack(result)
    )
    with work.write() as session:
        session.add(report)
    return Next("queued", stage="publish")


def _record(work: Work, task: Build, shop: workshop.Workshop) -> Next:
    snapshot = shop.baseline(task.commit)
    if snapshot is None:
        return Next("ignored", "The commit has no `build` and `binaries` in .kernelbot.toml.")
    commit = history.Commit(task.commit, *shop.subject_and_time(task.commit), work.run.created)
    history.record(work.service.database, work.service.config, work.repository.id, "", commit, snapshot)
    return Next()


def _stored_result(work: Work) -> Result | None:
    with work.read() as session:
        packed = session.scalar(select(Report.result).where(Report.run_id == work.run.id))
    return unpack(packed, Result) if packed else None


def _target(run: Run, task: Build, attempt: int = 1) -> Target:
    # Runs on one commit are ordered by their time, since a new database would count from 1 again.
    order = targets.Attempt(int(run.created * 1e6), attempt)
    return Target(task.commit, task.pull, queued=task.queued_on is not None, run=order)


def _options(work: Work, task: Build, comment: CommentMode = "never") -> Options:
    options = work.options(comment=comment)
    return structs.replace(options, buttons=()) if task.queued_on else options
