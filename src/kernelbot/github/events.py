"""The event that started a workflow, read from the runner's `GITHUB_*` variables."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec import Struct

from kernelbot.github.payloads import Account, MergeGroup, PullRequest, Repo, WorkflowRun
from kernelbot.github.target import Attempt, Target, queued_pull
from kernelbot.model.errors import BadInput, BadSettings


class Remark(NamedTuple):
    """A new comment on a pull request."""

    id: int
    pull: int
    by: str
    at: str
    body: str


class Event(Struct, frozen=True, kw_only=True):
    name: str
    repository: str  # As owner/name.
    api_url: str
    server_url: str
    sha: str  # What a default checkout holds.
    ref: str
    default_branch: str | None
    base_ref: str | None  # The branch that a pull request or merge group targets.
    base_sha: str | None  # A merge group's parent.
    stated_base: str | None  # What a pull request gives as its base commit. It can be stale.
    from_fork: bool
    read_only: bool  # Whether GitHub withholds write permissions, whatever the workflow asks for.
    remark: Remark | None
    workflow_run: WorkflowRun | None  # The run that this one follows.
    run_url: str | None
    target: Target  # After a workflow run, `runs.target_of` knows more.


class _Issue(Struct, frozen=True):
    number: int = 0
    pull_request: dict[str, object] | None = None  # Only a pull request has this.


class _Comment(Struct, frozen=True):
    id: int = 0
    user: Account | None = None
    created_at: str | None = None
    body: str | None = None


class _Payload(Struct, frozen=True):
    action: str | None = None
    repository: Repo = Repo()
    sender: Account = Account()
    pull_request: PullRequest | None = None
    merge_group: MergeGroup | None = None
    workflow_run: WorkflowRun | None = None
    issue: _Issue = _Issue()
    comment: _Comment = _Comment()


_SUBJECTS = {
    "pull_request": "pull_request",
    "pull_request_target": "pull_request",
    "merge_group": "merge_group",
    "workflow_run": "workflow_run",
}


def read_event(environ: Mapping[str, str]) -> Event:
    name = environ.get("GITHUB_EVENT_NAME", "")
    repository = _required(environ, "GITHUB_REPOSITORY")
    payload = _payload(environ, name)
    pull, group = payload.pull_request, payload.merge_group
    server_url = (environ.get("GITHUB_SERVER_URL") or "https://github.com").rstrip("/")
    from_fork = _is_from_a_fork(payload)
    by_dependabot = "dependabot[bot]" in (environ.get("GITHUB_ACTOR"), payload.sender.login)
    run = _run(environ)
    return Event(
        name=name,
        repository=repository,
        api_url=(environ.get("GITHUB_API_URL") or "https://api.github.com").rstrip("/"),
        server_url=server_url,
        sha=environ.get("GITHUB_SHA", ""),
        ref=environ.get("GITHUB_REF", ""),
        default_branch=payload.repository.default_branch,
        base_ref=(pull.base.ref if pull else group.base_ref.removeprefix("refs/heads/") if group else None) or None,
        base_sha=group.base_sha if group else None,
        stated_base=(pull.base.sha or None) if pull else None,
        from_fork=from_fork,
        read_only=name in ("pull_request", "push") and (from_fork or by_dependabot),
        remark=_remark(payload) if name == "issue_comment" else None,
        workflow_run=payload.workflow_run,
        run_url=f"{server_url}/{repository}/actions/runs/{run.id}" if run else None,
        target=_target(environ, payload, run),
    )


def _is_from_a_fork(payload: _Payload) -> bool:
    if followed := payload.workflow_run:
        return followed.head_repository is None or followed.head_repository.id != payload.repository.id
    return payload.pull_request is not None and payload.pull_request.from_fork


def _remark(payload: _Payload) -> Remark | None:
    """Others can edit a comment, so only a new one is its author's word."""
    issue, comment = payload.issue, payload.comment
    if payload.action != "created" or issue.pull_request is None or not (comment.user and comment.created_at):
        return None
    return Remark(comment.id, issue.number, comment.user.login, comment.created_at, comment.body or "")


def _target(environ: Mapping[str, str], payload: _Payload, run: Attempt | None) -> Target:
    if pull := payload.pull_request:
        # Under pull_request_target, GITHUB_SHA is a commit of the base.
        merge_commit = environ.get("GITHUB_SHA") if environ.get("GITHUB_EVENT_NAME") == "pull_request" else None
        return Target(pull.head.sha, pull.number, merge_commit=merge_commit, run=run)
    if group := payload.merge_group:
        return Target(group.head_sha, queued_pull(group.head_ref), queued=True, run=run)
    if followed := payload.workflow_run:
        return Target(followed.head_sha, run=Attempt(followed.id, followed.run_attempt))
    return Target(_required(environ, "GITHUB_SHA"), run=run)


def _payload(environ: Mapping[str, str], event_name: str) -> _Payload:
    subject = _SUBJECTS.get(event_name)
    if not subject and not environ.get("GITHUB_EVENT_PATH"):
        return _Payload()
    path = Path(_required(environ, "GITHUB_EVENT_PATH"))
    try:
        payload = msgspec.json.decode(path.read_text(encoding="utf-8-sig"), type=_Payload)
    except (OSError, UnicodeDecodeError, msgspec.DecodeError) as error:
        raise BadInput(f"The event in {path} cannot be read: {error}. Check GITHUB_EVENT_PATH.") from error
    if subject and not getattr(payload, subject):
        raise BadInput(f"{path} is not a {event_name} event: it has no `{subject}`. Check GITHUB_EVENT_PATH.")
    return payload


def _run(environ: Mapping[str, str]) -> Attempt | None:
    number, attempt = environ.get("GITHUB_RUN_ID", ""), environ.get("GITHUB_RUN_ATTEMPT", "")
    return Attempt(int(number), int(attempt) if attempt.isdecimal() else 1) if number.isdecimal() else None


def _required(environ: Mapping[str, str], name: str) -> str:
    if not environ.get(name):
        raise BadSettings(f"{name} is not set. Run this in a GitHub Actions job, or set the variable as a job has it.")
    return environ[name]
