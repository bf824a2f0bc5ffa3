"""Who accepted a regression, when and why, and what became of its pull request."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import ColumnElement, Select, func, select
from sqlalchemy.orm import Session

from kernelbot.service.store.tables import Commit, Decision, Outcome, Point, Run
from kernelbot.service.web import query
from kernelbot.service.web.runs import Summary, matching, shown_runs, summaries

_ROWS = 25


class AcceptanceRow(NamedTuple):
    decision: Decision
    summary: Summary | None  # Of the run whose result was accepted, while that is kept.
    withdrawal: Decision | None
    merged: Commit | None  # The last commit that its pull request put on the default branch.
    falls_short: bool  # That commit breaks the policy, and no acceptance covers it.


class AcceptanceList(NamedTuple):
    rows: list[AcceptanceRow]
    page: query.Page


def listing(session: Session, repository_id: int, search: str) -> AcceptanceList:
    wanted = _decisions(repository_id, "accept")
    if search:
        wanted = wanted.where(_found_by(repository_id, search))
    page = query.page(session.scalar(select(func.count()).select_from(wanted.order_by(None).subquery())) or 0, _ROWS)
    found = session.scalars(wanted.offset(page.start).limit(page.size)).all()
    return AcceptanceList(_described(session, repository_id, found), page)


def _found_by(repository_id: int, search: str) -> ColumnElement[bool]:
    """By its own words, by those of the commit that was accepted, or by those of a commit that was merged."""
    own = matching(search, Decision.pull, Decision.commit, Decision.by, Decision.reason)
    if re.fullmatch(r"#[0-9]+", search):
        return own
    accepted = select(Run.commit).where(Run.repository_id == repository_id, ~Run.is_push)
    accepted = accepted.where(matching(search, Run.pull, Run.commit, Run.subject, Run.author))
    merged = select(Commit.pull).where(Commit.repository_id == repository_id)
    merged = merged.where(matching(search, Commit.pull, Commit.sha, Commit.subject, Commit.author))
    return own | Decision.commit.in_(accepted) | Decision.pull.in_(merged)


def _decisions(repository_id: int, verb: str) -> Select[Decision]:
    """The latest first."""
    of_verb = select(Decision).where(Decision.repository_id == repository_id, Decision.verb == verb)
    return of_verb.order_by(Decision.at.desc(), Decision.run_id.desc())


def _described(session: Session, repository_id: int, found: Sequence[Decision]) -> list[AcceptanceRow]:
    """Removing the label withdraws whatever was accepted on its pull request before."""
    pulls, heads = {each.pull for each in found}, {each.commit for each in found}
    withdrawals = session.scalars(_decisions(repository_id, "withdraw").where(Decision.pull.in_(pulls))).all()[::-1]
    checked = shown_runs(repository_id).where(Run.commit.in_(heads), ~Run.is_push, Run.state == "done")
    runs = summaries(session, session.scalars(checked).all())
    merges = _merges(session, repository_id, pulls)
    failing = select(Point.commit).join(Outcome).where(Point.repository_id == repository_id, Outcome.verdict == "fail")
    uncovered = set(session.scalars(failing.where(Outcome.acceptances.is_(None), ~Outcome.stale)))

    def described(decision: Decision) -> AcceptanceRow:
        # A command is a run too, so the numbers tell which results came before it.
        results = (each for each in runs if each.run.commit == decision.commit and each.run.id < decision.run_id)
        later = (each for each in withdrawals if each.pull == decision.pull and each.at >= decision.at)
        merged = merges.get(decision.pull)
        falls_short = merged is not None and merged.sha in uncovered
        return AcceptanceRow(decision, next(results, None), next(later, None), merged, falls_short)

    return list(map(described, found))


def _merges(session: Session, repository_id: int, pulls: set[int]) -> dict[int | None, Commit]:
    merged = select(Commit).where(Commit.repository_id == repository_id, Commit.pull.in_(pulls), ~Commit.dropped)
    found = session.scalars(merged).all()
    parents = {(each.pull, each.parent) for each in found}
    return {each.pull: each for each in found if (each.pull, each.sha) not in parents}
