"""The filters of a repository's runs."""

import re
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, SQLColumnExpression, exists, false, func, or_, select, true
from sqlalchemy.orm import Session

from kernelbot.service.store.tables import UNFINISHED, Report, Run
from kernelbot.service.web import asking
from kernelbot.service.web.summaries import Summary, shown_runs, summaries

_ROWS = 25
_PULL = re.compile(r"#([0-9]{1,15})")


class Filter(NamedTuple):
    label: str
    condition: ColumnElement[bool]


def _has_report(condition: ColumnElement[bool]) -> ColumnElement[bool]:
    return exists().where(Report.run_id == Run.id, condition)


OUTCOMES = {
    "": Filter("Any outcome", Run.state != "ignored"),
    "fail": Filter("Broke the policy", _has_report(Report.verdict == "fail")),
    "accepted": Filter("Accepted", _has_report(Report.acceptance.is_not(None))),
    "warn": Filter("Warned", _has_report(Report.verdict == "warn")),
    "pass": Filter("Passed", _has_report(Report.verdict == "pass") & ~_has_report(Report.verdict != "pass")),
    "error": Filter("Could not measure", (Run.state == "failed") | _has_report(Report.verdict == "error")),
    "unfinished": Filter("Unfinished", Run.state.in_(UNFINISHED)),
    "cancelled": Filter("Cancelled", Run.state == "cancelled"),
    "ignored": Filter("Needed nothing", Run.state == "ignored"),
}
ORIGINS = {
    "": Filter("Any branch", true()),
    "pull": Filter("Pull requests", ~Run.is_push),
    "push": Filter("Default branch", Run.is_push.is_(True)),
}


class RunList(NamedTuple):
    rows: list[Summary]
    page: asking.Page


def listing(session: Session, repository_id: int, outcome: str, origin: str, search: str) -> RunList:
    wanted = shown_runs(repository_id).where(OUTCOMES[outcome].condition, ORIGINS[origin].condition)
    if search:
        wanted = wanted.where(matching(search, Run.pull, Run.commit, Run.author, Run.subject))
    page = asking.page(session.scalar(select(func.count()).select_from(wanted.order_by(None).subquery())) or 0, _ROWS)
    return RunList(summaries(session, session.scalars(wanted.offset(page.start).limit(page.size)).all()), page)


def latest(session: Session, repository_id: int, most: int) -> list[Summary]:
    wanted = shown_runs(repository_id).where(OUTCOMES[""].condition)
    return summaries(session, session.scalars(wanted.limit(most)).all())


def matching(
    search: str, pull: SQLColumnExpression[Any], commit: SQLColumnExpression[Any], *texts: SQLColumnExpression[Any]
) -> ColumnElement[bool]:
    """`#12` is that pull request alone. Anything else is its number, the start of a commit, or a part of a text."""
    number = _PULL.fullmatch("#" + search.removeprefix("#"))
    is_pull = pull == int(number[1]) if number else false()
    if number and search.startswith("#"):
        return or_(is_pull, *(text.contains(f"({search})") for text in texts))
    words = (text.icontains(search, autoescape=True) for text in texts)
    return or_(is_pull, commit.startswith(search.lower(), autoescape=True), *words)
