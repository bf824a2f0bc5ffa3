"""Catches up with GitHub by asking. A webhook only says where to look, so the order of deliveries cannot matter."""

import re
import time
from contextlib import suppress
from datetime import UTC, datetime
from typing import cast
from urllib.parse import quote

from msgspec import Struct
from sqlalchemy.orm import Session

from kernelbot.github import commands, repository
from kernelbot.github.branches import tip as branch_tip
from kernelbot.github.errors import NotFound
from kernelbot.github.payloads import Account, PullRequest
from kernelbot.github.target import ACCEPT_LABEL, queued_pull
from kernelbot.service.stages import builder, publisher, recording
from kernelbot.service.stages.claim import Claim
from kernelbot.service.store import runs
from kernelbot.service.store.runs import WEEK, Next
from kernelbot.service.store.tables import UNFINISHED, KnownRepository, Run
from kernelbot.service.store.tasks import (
    BranchesTask,
    BuildTask,
    CommandTask,
    Id,
    ListedRun,
    PollTask,
    PullTask,
    Sha,
    Verb,
)

QUEUE_BRANCHES = "refs/heads/gh-readonly-queue/"

_OVERLAP = 120  # Clocks differ, and GitHub's lists lag.
_ON_PULL = re.compile(r"/pull/(\d+)#")
_GROUP = re.compile(rf"{QUEUE_BRANCHES}(?P<branch>.+)/pr-\d+-(?P<base>[0-9a-f]{{40,64}})")


class _Object(Struct):
    sha: Sha


class _Ref(Struct):
    ref: str
    object: _Object


class ListedComment(Struct, frozen=True):
    id: Id
    created_at: datetime
    body: str | None = None
    user: Account | None = None
    updated_at: datetime | None = None
    html_url: str = ""


def poll(claim: Claim, _: PollTask) -> Next:
    """Results go into the queue before the commands that may be about them."""
    began = time.time()
    since = max((claim.repository.polled or 0) - _OVERLAP, began - WEEK)
    if claim.builder:
        with claim.write() as session:
            runs.add(session, claim.repository.id, BranchesTask())
    else:
        _poll_workflow(claim)
    _poll_pulls(claim, since)
    _poll_comments(claim, since)
    with claim.write() as session:
        session.get_one(KnownRepository, claim.repository.id).polled = began
    recording.follow_branch(claim)
    return Next()


def pull(claim: Claim, task: PullTask) -> Next:
    now = repository.pull_request(claim.client, task.number)
    labelled = repository.label_events(claim.client, task.number, ACCEPT_LABEL) if now.state == "open" else []
    with claim.write() as session:
        if now.state != "open":
            builder.replace_builds(session, claim, now.number, None, "The pull request was closed.")
        elif claim.builder and not builder.current_build(session, claim.repository.id, BuildTask.of(now)):
            builder.replace_builds(session, claim, now.number, BuildTask.of(now), builder.OVERTAKEN)
        for event in labelled:
            if event.actor and _is_new(claim, event.created_at):
                verb: Verb = "accept" if event.event == "labeled" else "withdraw"
                command = CommandTask(verb, event.actor.login, event.created_at, now.number, is_label=True)
                runs.add(session, claim.repository.id, command, f"label {event.id}")
    return Next()


def branches(claim: Claim, _: BranchesTask) -> Next:
    client, default = claim.client, claim.repository.default_branch
    wanted = [
        BuildTask(ref.object.sha, group["branch"], queued_pull(ref.ref), queued_on=group["base"])
        for ref in client.get(f"git/matching-refs/{QUEUE_BRANCHES.removeprefix('refs/')}", list[_Ref])
        if (group := _GROUP.fullmatch(ref.ref))
    ]
    if tip := branch_tip(client, default):
        wanted.append(BuildTask(tip, default))
    with claim.write() as session:
        for run, task in runs.builds(session, claim.repository.id, Run.state.in_(UNFINISHED)):
            if task.queued_on and task not in wanted:
                runs.cancel(session, run, "The merge group was dissolved.")
            # One that has begun goes on, or a busy branch would never get a baseline.
            elif task.pull is None and task not in wanted and run.state == "queued":
                runs.cancel(session, run, "The branch moved on before this commit was built.")
        for task in wanted:
            runs.add(session, claim.repository.id, task, f"{'group' if task.pull else 'push'} {task.commit}")
    return Next()


def notice(session: Session, repository_id: int, pull: int, comment: ListedComment) -> None:
    """Queues the command that a comment begins with. An edited comment may no longer be its author's word."""
    words = commands.parse(comment.body or "")
    if not words or not comment.user or comment.updated_at not in (None, comment.created_at):
        return
    verb = cast(Verb, words.verb) if words.verb in ("accept", "rerun", "approve") else "help"
    command = CommandTask(verb, comment.user.login, comment.created_at, pull, argument=words.argument)
    runs.add(session, repository_id, command, f"comment {comment.id}")


def _poll_workflow(claim: Claim) -> None:
    """The list goes by when a run was created, which may be long before it ends or is run again."""
    path, listed = f"actions/workflows/{quote(claim.publisher.workflow)}/runs", []
    with suppress(NotFound):
        created = f">={_timestamp(time.time() - WEEK + _OVERLAP)}"
        listed = list(claim.client.pages(path, ListedRun, "workflow_runs", created=created))
    with claim.write() as session:
        for run in reversed(listed):
            publisher.notice(session, claim.service.config, claim.repository, run)


def _poll_pulls(claim: Claim, since: float) -> None:
    listed = {each.number: each for each in claim.client.pages("pulls", PullRequest, state="open")}
    with claim.write() as session:
        unfinished = runs.builds(session, claim.repository.id, Run.state.in_(UNFINISHED))
        numbers = {task.pull for _, task in unfinished if task.pull} - listed.keys()
        for number, each in listed.items():
            updated = datetime.fromisoformat(each.updated_at).timestamp() if each.updated_at else since
            to_build = claim.builder and updated > time.time() - WEEK
            if updated >= since or (
                to_build and not builder.current_build(session, claim.repository.id, BuildTask.of(each))
            ):
                numbers.add(number)
        for number in sorted(numbers):
            runs.add(session, claim.repository.id, PullTask(number))


def _poll_comments(claim: Claim, since: float) -> None:
    listed = list(claim.client.pages("issues/comments", ListedComment, since=_timestamp(since)))
    with claim.write() as session:
        for comment in listed:
            if (on_pull := _ON_PULL.search(comment.html_url)) and _is_new(claim, comment.created_at):
                notice(session, claim.repository.id, int(on_pull[1]), comment)


def _is_new(claim: Claim, at: datetime) -> bool:
    """Of an older command there may be no record, although it was carried out."""
    return at.timestamp() >= max(int(claim.repository.watched_since), time.time() - WEEK)


def _timestamp(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%SZ}"
