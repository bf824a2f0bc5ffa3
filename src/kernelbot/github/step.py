"""Whole steps of a workflow job: each reads the job's `GITHUB_*` variables, and tells the job what it did."""

import shlex
from collections.abc import Callable, Mapping
from pathlib import Path

from kernelbot.github import artifacts, job, news, publishing, repository, runs
from kernelbot.github.client import Client
from kernelbot.github.errors import Forbidden, GitHubError, Rejected, StatusBehind, Unavailable
from kernelbot.github.publishing import Options, Published, Unpublished
from kernelbot.github.session import Session
from kernelbot.github.target import Target
from kernelbot.model.errors import BadInput, BadSettings
from kernelbot.model.result import Result
from kernelbot.settings.schema import CommentMode, Settings

_READ_ONLY = (
    "This run's token is read-only, as for a fork or Dependabot, so there is no check or comment from it. "
    "The report is in the job's summary. A workflow on `workflow_run` can publish it."
)


def start(environ: Mapping[str, str], key: str = "", status: bool = False) -> None:
    session = Session.of(environ, status=status)
    event, client = session.event, session.client
    target = event.target
    if event.workflow_run:
        target, pull = runs.target_of(client, event.workflow_run)
        if pull is None or not (key or runs.has_keyless_job(client, event.workflow_run, pull)):
            return
    try:
        publishing.start(client, target.with_key(key), session.options())
    except (Forbidden, StatusBehind):
        if not event.read_only:
            raise
    except (Unavailable, Rejected) as error:
        job.log("warning", f"The check does not show as in progress. {error}")


def publish(
    environ: Mapping[str, str],
    path: Path,
    key: str = "",
    comment: CommentMode | None = None,
    status: bool = False,
    missing: str | None = None,
) -> Published:
    """Publish the result in `path`, or fail the check. `missing` is the reason to show if there is no such file."""

    def read(client: Client, target: Target) -> Result:
        if missing and not path.exists():
            raise BadInput(missing)
        return news.read_result(path)

    flags = [*(["--key", key] if key else []), *(["--status"] if status else [])]
    command = shlex.join(["kernelbot", "publish", str(path), *flags])
    later = f"The result stays in {path}. To publish it later, run `{command}` with the same GITHUB_* variables."
    return _publish(Session.of(environ, comment, status), key, read, later)


def publish_artifact(
    environ: Mapping[str, str], key: str = "", comment: CommentMode | None = None, status: bool = False
) -> Published:
    """Publish the result that an earlier job of this run uploaded, or fail the check."""

    def read(client: Client, target: Target) -> Result:
        artifact = artifacts.by_key(client, target.run.id).get(target.key) if target.run else None
        if artifact is None:
            raise BadInput("The build left no result: it failed, ran out of time or was cancelled. Run it again.")
        return artifacts.read(client, artifact)

    later = "The result stays in this run's artifacts. To publish it later, re-run this job alone."
    return _publish(Session.of(environ, comment, status), key, read, later)


def publish_run(
    environ: Mapping[str, str], key: str = "", comment: CommentMode | None = None, status: bool = False
) -> list[Published]:
    session = Session.of(environ, comment, status)
    event, client = session.event, session.client
    if event.workflow_run is None:
        raise BadSettings(f"This job runs on `{event.name}`, and follows no other run. Run it on `workflow_run`.")

    def options_for(target: Target, settings: Settings) -> Options:
        return session.options_for_a_result(target, comment or settings.comment)

    keys = [event.target.with_key(key).key] if key else []
    done = []
    for published in runs.publish_run(client, event.workflow_run, options_for, keys):
        session.tell(published)
        done.append(published)
    return done


def _publish(session: Session, key: str, read: Callable[[Client, Target], Result], later: str) -> Published:
    event, client = session.event, session.client
    target, pull = runs.target_of(client, event.workflow_run) if event.workflow_run else (event.target, None)
    target = target.with_key(key)
    if event.workflow_run and pull is None:
        raise BadInput(f"The run of {target.commit} belongs to no open pull request, so there is nothing to publish.")

    def obtain() -> Result:
        result = read(client, target)
        if pull is None:
            return result
        return runs.vet(client, target, pull, result, repository.settings(client, pull.base.ref, target.commit))

    options = session.options_for_a_result(target, session.comment_mode(event.base_ref, target))
    try:
        published = publishing.settle(client, target, obtain, options)
    except Unpublished as error:
        session.tell(error.partly)
        wrote_the_check = error.partly.check_url and not error.partly.superseded  # Dependabot's token can be raised.
        if not event.read_only or (wrote_the_check and isinstance(error.cause, StatusBehind)):
            raise type(error.cause)(f"{error} {later}") from error
        job.log("notice", _READ_ONLY)
        return error.partly
    session.tell(published)
    if isinstance(published.problem, GitHubError):
        raise type(published.problem)(f"{published.problem} {later}")
    return published
