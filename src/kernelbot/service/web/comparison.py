"""The two ends of a comparison: what a visitor typed for each, and how they compare."""

import re
from typing import NamedTuple

import msgspec
from sqlalchemy import exists
from sqlalchemy.orm import Session

from kernelbot.model.result import Result
from kernelbot.model.snapshot import Snapshot
from kernelbot.model.text import code, plain
from kernelbot.service.history import outcomes, timeline
from kernelbot.service.history.timeline import MeasuredCommit
from kernelbot.service.store.tables import KnownRepository, Report, Run
from kernelbot.service.web import runs
from kernelbot.service.web.branch import Branch, BranchCommit

_REMOTE = re.compile(r"^(?:refs/heads/|(?:refs/remotes/)?origin/)")


class NoSnapshot(Exception):
    """Says in prose why a text names nothing that can be compared."""


class End(NamedTuple):
    commit: BranchCommit
    name: str  # That of a branch, or else the start of the commit.
    # For the branch of a pull request, which is not in the history.
    run: Run | None = None
    snapshot: Snapshot | None = None


def named(session: Session, repository: KnownRepository, branch: Branch, typed: str) -> End:
    """A branch's name gives its latest commit that was measured. No pull request can take a name of the history."""
    name = _REMOTE.sub("", typed)
    if name in (repository.default_branch, "HEAD"):
        return End(branch.measured[-1], repository.default_branch)
    if not branch.starting_with(typed) and (end := _of_pull_request(session, repository.id, branch.key, name)):
        return end
    commit = stored(branch, typed)
    if not commit.entry:
        raise NoSnapshot(f"{_shown(typed)} was not measured, so it has no snapshot to compare.")
    return End(commit, commit.sha[:10])


def stored(branch: Branch, typed: str) -> BranchCommit:
    """The one commit of the history that begins with the text."""
    found = branch.starting_with(typed)
    if not found and branch.was_dropped(typed):
        raise NoSnapshot(f"A force push took {_shown(typed)} off the branch, so it is no part of the history.")
    if not found:
        raise NoSnapshot(
            f"No stored commit begins with {_shown(typed)}. Give at least four characters of a commit that was built, "
            "or the name of the default branch or of a pull request's."
        )
    if len(found) > 1:
        raise NoSnapshot(f"{len(found):,} stored commits begin with {_shown(typed)}. Give more of its characters.")
    return found[0]


def with_a_pull_request(session: Session, branch: Branch, base: End, head: End) -> tuple[Result, MeasuredCommit | None]:
    """The result, and the commit whose policy judged it, which is always one of the history."""
    policy_of, settings = outcomes.policy(session, base.commit.entry or head.commit.entry or branch.line[-1])
    old, new = (_snapshot(session, end) for end in (base, head))
    return outcomes.compare_snapshots(base.commit.sha, old, head.commit.sha, new, settings), policy_of


def _of_pull_request(session: Session, repository_id: int, key: str, name: str) -> End | None:
    is_its_branch = Run.task.contains(f'"head_branch":{msgspec.json.encode(name).decode()}', autoescape=True)
    has_report = exists().where(Report.run_id == Run.id, Report.key == key)
    run = session.scalar(runs.shown_runs(repository_id).where(is_its_branch, has_report, ~Run.is_push).limit(1))
    if run is None:
        return None
    result = runs.result(session.get_one(Report, (run.id, key)))
    if result is None or result.kernel_count.head is None:
        raise NoSnapshot(f"The latest run of {_shown(name)}, run {run.id}, left no snapshot to compare.")
    snapshot = Snapshot(binaries=result.head.binaries, kernels=[pair.head for pair in result.pairs if pair.head])
    return End(BranchCommit(run.commit or "", run.subject or "", run.author, run.created, run.id), name, run, snapshot)


def _snapshot(session: Session, end: End) -> Snapshot:
    if end.snapshot is not None:
        return end.snapshot
    assert end.commit.entry
    return timeline.contents(session, end.commit.entry).snapshot


def _shown(typed: str) -> str:
    return code(plain(typed, 64))
