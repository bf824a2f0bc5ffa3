"""The default branch as the pages tell it: the commits that were measured, and between them those that were not."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from kernelbot.service.history import timeline
from kernelbot.service.history.timeline import MeasuredCommit
from kernelbot.service.store.tables import Outcome, Point, Run
from kernelbot.service.web import timings
from kernelbot.service.web.runs import Summary, shown_runs, summaries
from kernelbot.service.web.timings import TimedRun

# The subjects that GitHub gives to a merge and to a squash.
_MERGED = re.compile(r"^Merge pull request #([0-9]{1,15}) |\(#([0-9]{1,15})\)$")
_SHORTEST_PREFIX = 4


class BranchCommit(NamedTuple):
    sha: str
    subject: str
    author: str | None
    time: float
    run: int | None  # The latest that built it, while that is kept.
    entry: MeasuredCommit | None = None  # None unless it was measured.
    outcome: Outcome | None = None  # None also for the oldest, and until a worker has compared it.
    attempt: Summary | None = None  # Says why it was not measured.
    pull_head: str | None = None  # The head of its pull request when that was merged.

    @property
    def pull(self) -> int | None:
        """The pull request that its subject names."""
        merged = _MERGED.search(self.subject)
        return int(merged[1] or merged[2]) if merged else None

    @property
    def is_worse(self) -> bool:
        return bool(self.outcome and self.outcome.harm)

    @property
    def has_failed(self) -> bool:
        return self.attempt is not None and self.attempt.state == "failed"

    def matches(self, search: str) -> bool:
        if re.fullmatch(r"#[0-9]+", search):
            return search == f"#{self.pull}"
        return (
            self.sha.startswith(search.lower())
            or search.casefold() in f"{self.subject}\n{self.author or ''}".casefold()
        )


class Branch:
    """One key's line of it. The lists have the oldest commit first."""

    def __init__(self, session: Session, repository_id: int, key: str) -> None:
        self.key, self.line = key, timeline.line(session, repository_id, key)
        built = (Run.repository_id == repository_id, Run.is_push, Run.state != "ignored")
        latest = select(func.max(Run.id)).where(*built).group_by(Run.commit)
        runs = dict(session.execute(latest.with_only_columns(Run.commit, func.max(Run.id))).all())
        of_line = select(Outcome).join(Point).where(*timeline.on_line(repository_id, key))
        outcomes = {each.point_id: each for each in session.scalars(of_line)}
        self.measured = [
            BranchCommit(it.commit, it.subject, it.author, it.committed, runs.get(it.commit), it, outcomes.get(it.id))
            for it in self.line
        ]
        kept = select(Point.commit).where(*timeline.on_line(repository_id, key))
        lacking = shown_runs(repository_id).where(Run.id.in_(latest), Run.state != "done", Run.commit.not_in(kept))
        attempts = summaries(session, session.scalars(lacking).all())
        self.commits = sorted([*self.measured, *map(_unmeasured, reversed(attempts))], key=_position)
        self._timed = timings.by_commit(session, repository_id, key)
        self._places = {commit.sha: place for place, commit in enumerate(self.commits)}

    def __getitem__(self, sha: str) -> BranchCommit:
        return self.commits[self._places[sha]]

    def starting_with(self, typed: str) -> list[BranchCommit]:
        prefix = typed.lower()
        return [each for each in self.commits if each.sha.startswith(prefix) and len(prefix) >= _SHORTEST_PREFIX]

    def before(self, commit: BranchCommit) -> BranchCommit | None:
        """The nearest that was measured."""
        return _first_measured(reversed(self.commits[: self._places[commit.sha]]))

    def after(self, commit: BranchCommit) -> BranchCommit | None:
        """The nearest that was measured."""
        return _first_measured(self.commits[self._places[commit.sha] + 1 :])

    def between(self, base: BranchCommit, head: BranchCommit) -> Sequence[BranchCommit]:
        """Those after `base`, up to and with `head`. Empty unless `base` is the older."""
        return self.commits[self._places[base.sha] + 1 : self._places[head.sha] + 1]

    def skipped_before(self, commit: BranchCommit) -> Sequence[BranchCommit]:
        """The commits without a snapshot whose changes first show in this one."""
        return self.between(base, commit)[:-1] if (base := self.before(commit)) else []

    def unmeasured_tip(self) -> Sequence[BranchCommit]:
        return self.between(self.measured[-1], self.commits[-1]) if self.measured else self.commits

    def timed_run(self, commit: BranchCommit) -> TimedRun | None:
        """That of this very commit in a merge queue, or else that of the head that was merged."""
        return self._timed.get(commit.sha) or self._timed.get(commit.pull_head or "")

    def uncompared(self) -> int:
        return sum(commit.outcome is None for commit in self.measured[1:])


def _unmeasured(attempt: Summary) -> BranchCommit:
    run = attempt.run
    return BranchCommit(run.commit or "", run.subject or "", run.author, attempt.pushed, run.id, attempt=attempt)


def _position(commit: BranchCommit) -> float:
    return commit.entry.position if commit.entry else round(commit.time * 1000)


def _first_measured(commits: Iterable[BranchCommit]) -> BranchCommit | None:
    return next((commit for commit in commits if commit.entry), None)
