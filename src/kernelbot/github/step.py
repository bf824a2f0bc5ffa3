"""Whole steps of a workflow job: each reads the job's `GITHUB_*` variables, and tells the job what it did."""

import shlex
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from pathlib import Path

from github import Auth

from kernelbot.github import accepting, artifacts, job, news, publishing, repository, runs
from kernelbot.github.client import Client, connect
from kernelbot.github.errors import Forbidden, GitHubError, Rejected, Unavailable
from kernelbot.github.events import Event, read_event
from kernelbot.github.publishing import Options, Published, Unpublished
from kernelbot.github.target import ACCEPT_LABEL, Target
from kernelbot.model.errors import BadInput, BadSettings
from kernelbot.model.result import Result
from kernelbot.model.settings import CommentMode, Settings
from kernelbot.report.links import Links
from kernelbot.report.next_steps import BY_LABEL, HOW_TO_ACCEPT

_HOW_TO_ACCEPT = HOW_TO_ACCEPT.format(BY_LABEL)
_READ_ONLY = (
    "This run's token is read-only, as for a fork or Dependabot, so there is no check or comment from it. "
    "The report is in the job's summary. A workflow on `workflow_run` can publish it."
)


def start(environ: Mapping[str, str], key: str = "") -> None:
    event, client = _session(environ)
    target = event.target
    if event.workflow_run:
        target, pull = runs.target_of(client, event.workflow_run)
        if pull is None:
            return
    try:
        publishing.start(client, target.with_key(key), _options(event, None))
    except Forbidden:
        if not event.read_only:
            raise
    except (Unavailable, Rejected) as error:
        job.log("warning", f"The check does not show as in progress. {error}")


def publish(
    environ: Mapping[str, str],
    path: Path,
    key: str = "",
    comment: CommentMode | None = None,
    missing: str | None = None,
) -> Published:
    """Publish the result in `path`, or fail the check. `missing` is the reason to show if there is no such file."""

    def read(client: Client, target: Target) -> Result:
        if missing and not path.exists():
            raise BadInput(missing)
        return news.read_result(path)

    command = shlex.join(["kernelbot", "publish", str(path), *(["--key", key] if key else [])])
    later = f"The result stays in {path}. To publish it later, run `{command}` with the same GITHUB_* variables."
    return _publish(environ, key, comment, read, later)


def publish_artifact(environ: Mapping[str, str], key: str = "", comment: CommentMode | None = None) -> Published:
    """Publish the result that an earlier job of this run uploaded, or fail the check."""

    def read(client: Client, target: Target) -> Result:
        artifact = artifacts.by_key(client, target.run.id).get(target.key) if target.run else None
        if artifact is None:
            raise BadInput("The build left no result: it failed, ran out of time or was cancelled. Run it again.")
        return artifacts.read(client, artifact)

    later = "The result stays in this run's artifacts. To publish it later, re-run this job alone."
    return _publish(environ, key, comment, read, later)


def publish_run(environ: Mapping[str, str], key: str = "", comment: CommentMode | None = None) -> list[Published]:
    event, client = _session(environ)
    if event.workflow_run is None:
        raise BadSettings(f"This job runs on `{event.name}`, and follows no other run. Run it on `workflow_run`.")

    def options_for(_: Target, settings: Settings) -> Options:
        return _options(event, comment or settings.comment)

    keys = [event.target.with_key(key).key] if key else []
    done = []
    for published in runs.publish_run(client, event.workflow_run, options_for, keys):
        _tell(environ, published)
        done.append(published)
    return done


def label(environ: Mapping[str, str], key: str = "", comment: CommentMode | None = None) -> None:
    """Accept when the label is set, and withdraw when it is removed."""
    event, client = _session(environ)
    if event.label != ACCEPT_LABEL:
        return
    target, options = event.target.with_key(key), _options(event, comment or _comment_setting(client, event))
    if event.action == "labeled":
        done = accepting.accept(client, target, event.sender, event.at or datetime.now(UTC).isoformat(), None, options)
    else:
        done = accepting.withdraw(client, target, options)
    for published in done:
        _tell(environ, published)


def _publish(
    environ: Mapping[str, str],
    key: str,
    comment: CommentMode | None,
    read: Callable[[Client, Target], Result],
    later: str,
) -> Published:
    event, client = _session(environ)
    target, pull = runs.target_of(client, event.workflow_run) if event.workflow_run else (event.target, None)
    target = target.with_key(key)
    if event.workflow_run and pull is None:
        raise BadInput(f"The run of {target.commit} belongs to no open pull request, so there is nothing to publish.")

    def obtain() -> Result:
        result = read(client, target)
        if pull is None:
            return result
        return runs.vet(client, target, pull, result, repository.settings(client, pull.base.ref, target.commit))

    options = _options(event, comment or _comment_setting(client, event))
    try:
        published = publishing.settle(client, target, obtain, options)
    except Unpublished as error:
        _tell(environ, error.partly)
        if not event.read_only:
            raise type(error.cause)(f"{error} {later}") from error
        job.log("notice", _READ_ONLY)
        return error.partly
    _tell(environ, published)
    if isinstance(published.problem, GitHubError):
        raise type(published.problem)(f"{published.problem} {later}")
    return published


def _session(environ: Mapping[str, str]) -> tuple[Event, Client]:
    event = read_event(environ)
    token = environ.get("GITHUB_TOKEN", "").strip()
    if not token:
        raise BadSettings("GITHUB_TOKEN is not set. Add `GITHUB_TOKEN: ${{ github.token }}` to the step's `env:`.")
    return event, connect(event.api_url, Auth.Token(token), event.repository)


def _options(event: Event, comment: CommentMode | None) -> Options:
    run_url = event.workflow_run.html_url if event.workflow_run else event.run_url
    on_pull_request = event.target.pull or event.workflow_run
    links = Links(
        repository=f"{event.server_url}/{event.repository}",
        run=run_url,
        how_to_accept=_HOW_TO_ACCEPT if on_pull_request else None,
    )
    return Options(comment or "always", links, details_url=run_url, relayed=event.workflow_run is not None)


def _comment_setting(client: Client, event: Event) -> CommentMode | None:
    if event.base_ref is None or event.target.queued:
        return None
    try:
        return repository.settings(client, event.base_ref, event.target.commit).settings.comment
    except (GitHubError, BadSettings) as error:
        job.log("notice", f"The `comment` setting is left at its default. {error}")
        return None


def _tell(environ: Mapping[str, str], published: Published) -> None:
    job.write(environ, published.news, published.check_url, published.comment_url)
    if published.superseded:
        job.log("notice", "The check is left as it stands: it has a result already, or a later run has taken it over.")
