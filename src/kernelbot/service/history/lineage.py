"""Holds the stored commits against GitHub's: which are still on the branch, and which pull request each came from."""

import time
from collections.abc import Iterator, Set
from itertools import islice
from typing import NamedTuple

from sqlalchemy import insert, select, update
from sqlalchemy.orm import Session

from kernelbot.github import branches
from kernelbot.github.branches import ListedCommit
from kernelbot.github.client import Client
from kernelbot.service.config import Config
from kernelbot.service.history import outcomes, timeline
from kernelbot.service.store import commits
from kernelbot.service.store.database import Database
from kernelbot.service.store.tables import Commit, DroppedPoint, KnownRepository, Outcome, Point
from kernelbot.service.store.tasks import first_line

AT_A_TIME = 40  # A long history that was stored without its lineage must not use up the rate limit.
_MOST_IN_A_PUSH = 100
_LAG = 600  # For so many seconds after a merge, GitHub may not name its pull request yet.


class _Answer(NamedTuple):
    """Columns of `Commit`."""

    sha: str
    committed: float
    subject: str
    author: str | None
    parent: str | None
    pull: int | None
    pull_head: str | None
    asked: float


def ask(database: Database, client: Client, repository: KnownRepository) -> None:
    """Stores what GitHub says now. Call this outside any transaction, and `settle` after it."""
    with database.write() as session:
        commits.enrol(session, repository.id)
    with database.read() as session:
        placed, last_tip = commits.placed(session, repository.id), session.get_one(KnownRepository, repository.id).tip
        harmful = select(Point.commit).join(Outcome).where(Outcome.harm.is_not(None))
        urgent = set(session.scalars(harmful.where(Point.repository_id == repository.id)))
    if not placed or not (tip := branches.tip(client, repository.default_branch)):
        return
    remote = _Remote(client, repository, tip)
    if tip != last_tip:
        changed = list(_changed_sides(remote, placed))
        with database.write() as session:
            session.get_one(KnownRepository, repository.id).tip = tip
            for commit in changed:
                _set_dropped(session, commit, dropped=not commit.dropped)
    due = sorted(filter(_is_due, placed), key=lambda commit: commit is not placed[0] and commit.sha not in urgent)
    for commit in due[:AT_A_TIME]:
        older = {each.sha for each in placed[placed.index(commit) + 1 :] if not each.dropped}
        pushed = islice(remote.first_parents(commit.sha, older), _MOST_IN_A_PUSH) if remote.contains(commit.sha) else ()
        answers = list(map(remote.answer, pushed))
        with database.write() as session:
            _set_dropped(session, commit, dropped=not answers)
            _store(session, commit, answers)


def settle(database: Database, config: Config, repository_id: int) -> set[str]:
    """Takes the dropped commits out of the lines, and puts back those that have returned. Gives the keys changed."""
    ours = Commit.repository_id == repository_id
    with database.read() as session:
        dropped = select(Commit.sha).where(ours, Commit.dropped)
        points = select(Point.key, Point.commit).where(Point.repository_id == repository_id, Point.commit.in_(dropped))
        gone = session.execute(points.order_by(Point.position.desc())).all()
        returned = select(DroppedPoint.key, Commit).join(Commit).where(ours, ~Commit.dropped)
        back = session.execute(returned.order_by(Commit.position)).all()
    for key, sha in gone:
        timeline.drop(database, repository_id, key, sha)
    for key, commit in back:
        timeline.restore(database, config, key, commit)
    return {key for key, _ in (*gone, *back)}


class _Remote:
    """The branch on GitHub, at one tip."""

    def __init__(self, client: Client, repository: KnownRepository, tip: str) -> None:
        self._client, self._repository, self._tip = client, repository, tip
        self._listed: dict[str, ListedCommit] = {}  # All are on the branch.

    def contains(self, sha: str) -> bool:
        return sha in self._listed or branches.contains(self._client, self._tip, sha)

    def first_parents(self, sha: str, older: Set[str]) -> Iterator[ListedCommit]:
        """The commit, and its first parents back to the `older` ones. Before the oldest lies no history to tell."""
        at: str | None = sha
        while at:
            if at not in self._listed:  # The commits of one merged branch can fill a whole list.
                self._listed |= {each.sha: each for each in branches.log(self._client, at)}
            yield self._listed[at]
            at = self._listed[at].first_parent
            # After `git pull`, the commit that was the tip before is behind the second parent.
            if not older or at in older or at in self._ancestry(self._ancestry({sha}) & older):
                return

    def _ancestry(self, start: Set[str]) -> set[str]:
        found, todo = set(start), list(start)
        while todo:
            if listed := self._listed.get(todo.pop()):
                todo += (new := {parent.sha for parent in listed.parents} - found)
                found |= new
        return found

    def answer(self, listed: ListedCommit) -> _Answer:
        pull = branches.merged_pull(self._client, listed.sha, self._repository.id, self._repository.default_branch)
        author, committer = listed.commit.author, listed.commit.committer
        return _Answer(
            listed.sha,
            committer.date.timestamp() if committer and committer.date else time.time(),
            first_line(listed.commit.message),
            first_line(author.name) if author and author.name else None,
            listed.first_parent,
            pull.number if pull else None,
            pull.head.sha if pull else None,
            time.time(),
        )


def _changed_sides(remote: _Remote, latest_first: list[Commit]) -> Iterator[Commit]:
    """Those that left the branch or came back. Before one that was on it and still is, all is as it was."""
    for commit in latest_first:
        if commit.asked or commit.dropped:
            if remote.contains(commit.sha) == commit.dropped:
                yield commit
            elif not commit.dropped:
                return


def _is_due(commit: Commit) -> bool:
    if commit.dropped or commit.pull:
        return False
    return commit.asked is None or commit.asked < (commit.position or 0) / 1000 + _LAG < time.time()


def _set_dropped(session: Session, commit: Commit, *, dropped: bool) -> None:
    commit.dropped = dropped
    session.execute(update(Commit).where(Commit.id == commit.id).values(dropped=dropped))


def _store(session: Session, commit: Commit, answers: list[_Answer]) -> None:
    for answer in answers:
        stored = commits.find(session, commit.repository_id, answer.sha)
        change = update(Commit).where(Commit.id == stored.id) if stored else insert(Commit)
        session.execute(change.values(repository_id=commit.repository_id, **answer._asdict()))
    if any(answer.pull for answer in answers):
        outcomes.mark_stale(session, commit.repository_id, commit.position or 0)
