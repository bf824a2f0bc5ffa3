"""The default branch as the pages tell it: the commits that were measured, and between them those that were not."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from kernelbot.service.history import outcomes, timeline
from kernelbot.service.history.coverage import Accepted
from kernelbot.service.history.outcomes import Harm
from kernelbot.service.history.timeline import MeasuredCommit
from kernelbot.service.store.commits import unbuilt_before
from kernelbot.service.store.tables import Commit, Outcome, Point, Run
from kernelbot.service.web import timings
from kernelbot.service.web.runs import Summary, shown_runs, summaries
from kernelbot.service.web.timings import TimedRun

_SHORTEST_PREFIX = 4


class StoredOutcome(NamedTuple):
    """Columns of `Outcome`. A page reads a thousand, for which the ORM's objects are slow."""

    verdict: str
    title: str
    harm: str | None
    acceptances: str | None
    stale: bool


class _Known(NamedTuple):
    """Columns of `Commit`."""

    sha: str
    position: int | None
    committed: float
    subject: str
    author: str | None
    asked: float | None = None
    parent: str | None = None
    pull: int | None = None
    pull_head: str | None = None
    dropped: bool = False


class BranchCommit(NamedTuple):
    sha: str
    subject: str
    author: str | None
    time: float
    run: int | None  # The latest that built it, while that is kept.
    position: int = 0  # A commit that was not built has that of the next one that was.
    key: str = ""
    pull: int | None = None  # The pull request that GitHub says it came from.
    pull_head: str | None = None  # The head of that when it was merged.
    entry: MeasuredCommit | None = None  # None unless it was measured.
    outcome: StoredOutcome | None = None  # None also for the oldest, and until a worker has compared it.
    attempt: Summary | None = None  # Says why it was not measured, if a build of it did not end well.
    skipped: Sequence["BranchCommit"] = ()  # Those without a snapshot whose changes first show in it, oldest first.

    @property
    def is_worse(self) -> bool:
        return bool(self.outcome and self.outcome.harm)

    @property
    def harm(self) -> Harm | None:
        return outcomes.harm_of(self.outcome.harm) if self.outcome else None

    @property
    def acceptances(self) -> list[Accepted]:
        return outcomes.acceptances_of(self.outcome.acceptances) if self.outcome else []

    @property
    def is_one_change(self) -> bool:
        """Whether any commits that it stands for belong to its own pull request, as after a rebase."""
        return all(self.pull and each.pull == self.pull for each in self.skipped)

    @property
    def has_failed(self) -> bool:
        return self.attempt is not None and self.attempt.state == "failed"

    def matches(self, search: str) -> bool:
        if re.fullmatch(r"#[0-9]+", search):
            return search == f"#{self.pull}" or f"({search})" in self.subject
        return (
            self.sha.startswith(search.lower())
            or search.casefold() in f"{self.subject}\n{self.author or ''}".casefold()
        )


class Pushes:
    """What is known of a branch's commits whatever the key."""

    def __init__(self, session: Session, repository_id: int) -> None:
        built = (Run.repository_id == repository_id, Run.is_push, Run.state != "ignored")
        latest = select(func.max(Run.id)).where(*built).group_by(Run.commit)
        self.runs = dict(session.execute(latest.with_only_columns(Run.commit, func.max(Run.id))).all())
        unsound = session.scalars(shown_runs(repository_id).where(Run.id.in_(latest), Run.state != "done")).all()
        self.attempts = {each.run.commit or "": each for each in reversed(summaries(session, unsound))}
        ours = select(*(getattr(Commit, name) for name in _Known._fields)).where(Commit.repository_id == repository_id)
        self.known = {row.sha: _Known(*row) for row in session.execute(ours.order_by(Commit.id))}
        for sha, attempt in self.attempts.items():  # A run that has not begun has not enrolled its commit.
            if sha not in self.known or self.known[sha].position is None:
                run, position = attempt.run, round(attempt.pushed * 1000)
                known = self.known.get(sha) or _Known(sha, None, attempt.pushed, run.subject or "", run.author)
                self.known[sha] = known._replace(position=position)
        self.unbuilt = {sha: each for sha, each in self.known.items() if each.position is None}

    def unasked(self) -> int:
        """How many measured or failed commits GitHub has yet to be asked about."""
        waiting = {sha for sha, attempt in self.attempts.items() if attempt.unfinished}
        return sum(not (each.asked or each.dropped or sha in waiting) for sha, each in self.known.items())


class Branch:
    """One key's line of it. The lists have the oldest commit first."""

    def __init__(self, session: Session, repository_id: int, key: str, pushes: Pushes | None = None) -> None:
        self.key, self.line = key, timeline.line(session, repository_id, key)
        self.pushes = pushes or Pushes(session, repository_id)
        columns = select(Point.id, *(getattr(Outcome, name) for name in StoredOutcome._fields)).join(Outcome)
        rows = session.execute(columns.where(*timeline.on_line(repository_id, key)))
        self.commits = list(self._with_unbuilt(self._placed({point: StoredOutcome(*rest) for point, *rest in rows})))
        self.measured = [commit for commit in self.commits if commit.entry]
        self._timed = timings.by_commit(session, repository_id, key)
        self._places = {commit.sha: place for place, commit in enumerate(self.commits)}

    def __getitem__(self, sha: str) -> BranchCommit:
        return self.commits[self._places[sha]]

    def starting_with(self, typed: str) -> list[BranchCommit]:
        return [each for each in self.commits if _begins(each.sha, typed)]

    def was_dropped(self, typed: str) -> bool:
        """Whether a force push took such a commit off the branch."""
        return any(each.dropped and _begins(sha, typed) for sha, each in self.pushes.known.items())

    def before(self, commit: BranchCommit) -> BranchCommit | None:
        """The nearest that was measured."""
        return _first_measured(reversed(self.commits[: self._places[commit.sha]]))

    def after(self, commit: BranchCommit) -> BranchCommit | None:
        """The nearest that was measured."""
        return _first_measured(self.commits[self._places[commit.sha] + 1 :])

    def between(self, base: BranchCommit, head: BranchCommit) -> Sequence[BranchCommit]:
        """Those after `base`, up to and with `head`. Empty unless `base` is the older."""
        return self.commits[self._places[base.sha] + 1 : self._places[head.sha] + 1]

    def unmeasured_tip(self) -> Sequence[BranchCommit]:
        return self.between(self.measured[-1], self.commits[-1]) if self.measured else self.commits

    def timed_run(self, commit: BranchCommit) -> TimedRun | None:
        """That of this very commit in a merge queue, or else that of the head that was merged."""
        return self._timed.get(commit.sha) or self._timed.get(commit.pull_head or "")

    @property
    def uncompared(self) -> int:
        return sum(commit.outcome is None or commit.outcome.stale for commit in self.measured[1:])

    def _placed(self, judged: dict[int, StoredOutcome]) -> list[BranchCommit]:
        """Before the line begins, only a build that went wrong is worth a row."""
        pushes, measured = self.pushes, {entry.commit for entry in self.line}
        found = [self._measured(entry, judged.get(entry.id)) for entry in self.line]
        for sha, known in pushes.known.items():
            if known.position is None or known.dropped or sha in measured:
                continue
            if sha in pushes.attempts or (self.line and known.position > self.line[0].position):
                found.append(self._unmeasured(known, known.position))
        return sorted(found, key=lambda commit: commit.position)

    def _with_unbuilt(self, placed: list[BranchCommit]) -> Iterator[BranchCommit]:
        unbuilt, skipped, has_begun = dict(self.pushes.unbuilt), list[BranchCommit](), False
        for commit in placed:
            known = self.pushes.known.get(commit.sha)
            before = list(unbuilt_before(known.parent, unbuilt)) if known and has_begun else []
            for each in reversed(before):
                skipped.append(self._unmeasured(unbuilt.pop(each.sha), commit.position))
                yield skipped[-1]
            if commit.entry:
                yield commit._replace(skipped=skipped) if skipped and has_begun else commit
                skipped, has_begun = [], True
            else:
                skipped.append(commit)
                yield commit

    def _measured(self, entry: MeasuredCommit, outcome: StoredOutcome | None) -> BranchCommit:
        known = self.pushes.known.get(entry.commit)
        origin = (known.pull, known.pull_head) if known else (None, None)
        described = entry.commit, entry.subject, entry.author, entry.committed, self.pushes.runs.get(entry.commit)
        return BranchCommit(*described, entry.position, self.key, *origin, entry, outcome)

    def _unmeasured(self, known: _Known, position: int) -> BranchCommit:
        attempt = self.pushes.attempts.get(known.sha)
        # The builder learns these only when it fetches the commit.
        subject, author = (attempt.run.subject, attempt.run.author) if attempt else (None, None)
        described = known.sha, subject or known.subject, author or known.author, known.committed
        run = self.pushes.runs.get(known.sha)
        return BranchCommit(*described, run, position, self.key, known.pull, known.pull_head, attempt=attempt)


def _begins(sha: str, typed: str) -> bool:
    return len(typed) >= _SHORTEST_PREFIX and sha.startswith(typed.lower())


def _first_measured(commits: Iterable[BranchCommit]) -> BranchCommit | None:
    return next((commit for commit in commits if commit.entry), None)
