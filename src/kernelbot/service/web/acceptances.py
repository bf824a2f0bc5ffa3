"""Who accepted a regression, when and why."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from sqlalchemy import Select, func, select
from sqlalchemy.orm import Session

from kernelbot.service.store.tables import Decision, Run
from kernelbot.service.web import query
from kernelbot.service.web.runs import Summary, matching, shown_runs, summaries

_ROWS = 25


class Accepted(NamedTuple):
    decision: Decision
    summary: Summary | None  # Of the run whose result was accepted, while that is kept.
    withdrawal: Decision | None


class AcceptanceList(NamedTuple):
    rows: list[Accepted]
    page: query.Page


def listing(session: Session, repository_id: int, search: str) -> AcceptanceList:
    wanted = _decisions(repository_id, "accept")
    if search:
        wanted = wanted.where(matching(search, Decision.pull, Decision.commit, Decision.by, Decision.reason))
    page = query.page(session.scalar(select(func.count()).select_from(wanted.order_by(None).subquery())) or 0, _ROWS)
    found = session.scalars(wanted.offset(page.start).limit(page.size)).all()
    return AcceptanceList(_described(session, repository_id, found), page)


def standing(session: Session, repository_id: int, pulls: Collection[int]) -> dict[int, Accepted]:
    """The latest acceptance of each pull request, unless it was withdrawn."""
    found = session.scalars(_decisions(repository_id, "accept").where(Decision.pull.in_(pulls))).all()
    latest = {each.decision.pull: each for each in reversed(_described(session, repository_id, found))}
    return {pull: each for pull, each in latest.items() if not each.withdrawal}


def _decisions(repository_id: int, verb: str) -> Select[Decision]:
    """The latest first."""
    of_verb = select(Decision).where(Decision.repository_id == repository_id, Decision.verb == verb)
    return of_verb.order_by(Decision.at.desc(), Decision.run_id.desc())


def _described(session: Session, repository_id: int, found: Sequence[Decision]) -> list[Accepted]:
    """Removing the label withdraws whatever was accepted on its pull request before."""
    pulls, commits = {each.pull for each in found}, {each.commit for each in found}
    withdrawals = session.scalars(_decisions(repository_id, "withdraw").where(Decision.pull.in_(pulls))).all()[::-1]
    checked = shown_runs(repository_id).where(Run.commit.in_(commits), ~Run.is_push, Run.state == "done")
    runs = summaries(session, session.scalars(checked).all())

    def described(decision: Decision) -> Accepted:
        # A command is a run too, so the numbers tell which results came before it.
        results = (each for each in runs if each.run.commit == decision.commit and each.run.id < decision.run_id)
        later = (each for each in withdrawals if each.pull == decision.pull and each.at >= decision.at)
        return Accepted(decision, next(results, None), next(later, None))

    return list(map(described, found))
