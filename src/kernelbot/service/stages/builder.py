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
from kernelbot.report import headline
from kernelbot.service.stages import build_folder, recording
from kernelbot.service.stages.claim import Claim
from kernelbot.service.store import runs
from kernelbot.service.store.database import pack, unpack
from kernelbot.service.store.runs import Next
from kernelbot.service.store.tables import UNFINISHED, Decision, Report, Run
from kernelbot.service.store.tasks import BuildTask
from kernelbot.settings.schema import CommentMode

OVERTAKEN = "The pull request changed, so this build was cancelled."

_APPROVE = Button("Approve", "Build this commit of the fork", "approve", ("error",))
_FETCH_ATTEMPTS = 3


def current_build(session: Session, repository_id: int, task: BuildTask) -> Run | None:
    """The run that stands for a pull request, if it is of this very commit and base."""
    standing = runs.builds(session, repository_id, Run.pull == task.pull, ~Run.superseded)
    return next((run for run, its_task in standing if its_task.is_same_build(task)), None)


def replace_builds(session: Session, claim: Claim, pull: int, task: BuildTask | None, reason: str) -> None:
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


def is_approved(session: Session, repository_id: int, task: BuildTask) -> bool:
    same = (Decision.repository_id == repository_id, Decision.commit == task.commit, Decision.pull == task.pull)
    return not task.from_fork or bool(session.scalar(select(Decision.run_id).where(*same, Decision.verb == "approve")))


def start(claim: Claim, task: BuildTask) -> Next:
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


def build(claim: Claim, task: BuildTask) -> Next:
    if _stored_result(claim):  # The worker died just after storing it.
        return Next("queued", stage="publish")
    try:
        with build_folder.opened(claim) as folder:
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
        problem = build_folder.secrets_of(claim.service).mask(str(error))
        return Next("queued", stage="publish", problem=problem) if task.pull else Next("failed", problem)


def publish(claim: Claim, task: BuildTask) -> Next:
    def obtain() -> Result:
        if result := _stored_result(claim):
            return result
        raise BadInput(claim.run.problem or "The build left no result.")

    comment = comment_mode(claim, task.branch, task.commit)
    claim.keep(publishing.settle(claim.client, _target(claim.run, task), obtain, _options(claim, task, comment)))
    return Next()


def close(claim: Claim, task: BuildTask) -> None:
    if task.pull:
        publishing.conclude(claim.client, _target(claim.run, task), claim.run.problem or "", _options(claim, task))


def _compare(claim: Claim, task: BuildTask, folder: build_folder.BuildFolder) -> Next:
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


def _target(run: Run, task: BuildTask, attempt: int = 1) -> Target:
    # Runs on one commit are ordered by their time, since a new database would count from 1 again.
    order = targets.Attempt(int(run.created * 1e6), attempt)
    return Target(task.commit, task.pull, queued=task.queued_on is not None, run=order)


def _options(claim: Claim, task: BuildTask, comment: CommentMode = "never") -> Options:
    return claim.options(comment=comment, target=_target(claim.run, task))
