"""A maintainer accepts a finished result's regressions, or takes that back. Neither needs more than the check run."""

import re
from collections.abc import Callable, Iterable
from datetime import datetime

from msgspec import structs

from kernelbot.github import checks, publishing, repository, standing, statuses
from kernelbot.github.checks import Check
from kernelbot.github.client import Client
from kernelbot.github.errors import GitHubError, Refused
from kernelbot.github.news import News, plainer
from kernelbot.github.publishing import Options, Published
from kernelbot.github.state import CheckState
from kernelbot.github.target import Target
from kernelbot.model.result import Acceptance
from kernelbot.report.markdown import prose
from kernelbot.report.outline import ACCEPT_LABEL, HOW_TO_ACCEPT

_HINT = re.compile("(?: · )?" + HOW_TO_ACCEPT.removesuffix("{}.") + r"[^<\n]*")
_TIME_TO_READ = 60  # In seconds.
_MAX_REASON = 500
_MAX_TITLE = 255


def accept(client: Client, target: Target, by: str, at: str, reason: str | None, options: Options) -> list[Published]:
    """Accept what failed on the target's commit at the time `at` (ISO 8601). With no key, that is every key."""
    require_write_access(client, by)
    if standing.withdrawn(at, _removals(client, target)):
        return []
    found = _checks(client, target)
    forced = _last_force_push(client, target)
    obstacles = {check.run.name: _obstacle(check, datetime.fromisoformat(at), forced) for check in found}

    def accept_one(check: Check) -> Published | None:
        if check.state.verdict != "fail" or obstacles[check.run.name]:
            return None
        acceptance = Acceptance(by, at, reason and reason[:_MAX_REASON], target.commit, check.state.figures)
        return _amend(client, target, check, acceptance, options)

    published = _for_each(found, accept_one)
    problems = [f"The check `{name}` {obstacle}." for name, obstacle in obstacles.items() if obstacle]
    if problems or not found:
        problem = " ".join(problems) or "There is no result yet."
        raise Refused(f"Not accepted on {target.commit[:7]}. {problem} Accept again once the report is there to read.")
    return published


def withdraw(client: Client, target: Target, options: Options) -> list[Published]:
    """Fail again whatever was accepted before the label was last removed."""
    removals = _removals(client, target)

    def withdraw_one(check: Check) -> Published | None:
        if check.state.verdict != "fail":
            return None
        if check.state.acceptance and standing.withdrawn(check.state.acceptance.at, removals):
            return _amend(client, target, check, None, options)
        statuses.catch_up(client, target.with_key(check.key), check, create=options.status)
        return None

    return _for_each(_checks(client, target), withdraw_one) if removals else []


def require_write_access(client: Client, by: str) -> None:
    if not repository.can_write(client, by):
        raise Refused(f"{by} has no write access to {client.repository}. Ask someone who has to accept the regression.")


def _for_each(found: Iterable[Check], change: Callable[[Check], Published | None]) -> list[Published]:
    """Every key gets its turn before an error of GitHub's is raised."""
    done, failures = [], []
    for check in found:
        try:
            done.append(change(check))
        except GitHubError as error:
            failures.append(error)
    if failures:
        raise failures[0]
    return [published for published in done if published]


def _removals(client: Client, target: Target) -> list[datetime]:
    return repository.label_removals(client, target.pull, ACCEPT_LABEL) if target.pull else []


def _last_force_push(client: Client, target: Target) -> datetime | None:
    """Where the target is the head. Such a push can bring back a result other than the one that was read."""
    if target.pull is None or not (pushes := repository.force_pushes(client, target.pull)):
        return None
    return max(pushes) if repository.pull_request(client, target.pull).head.sha == target.commit else None


def _checks(client: Client, target: Target) -> list[Check]:
    found = checks.of_every_key(client, target.commit)
    return [check for check in found if target.key in ("", check.key) and check.state.pull in (None, target.pull)]


def _obstacle(check: Check, at: datetime, forced: datetime | None) -> str | None:
    if not check.run.completed:
        return "has not finished"
    if check.state.finished is None:
        return "was written by another version of kernelbot, and needs to run again"
    if check.state.verdict == "error":
        return "measured nothing, and an error cannot be accepted"
    if check.state.verdict == "fail" and check.state.finished > at:
        return "finished only after it was accepted"
    if check.state.verdict == "fail" and forced and check.state.finished < forced:
        return "is older than the last force push, and needs to run again"
    return None


def _amend(client: Client, target: Target, check: Check, acceptance: Acceptance | None, options: Options) -> Published:
    state = structs.replace(check.state, acceptance=acceptance, pull=target.pull)
    news = _accepted(state, acceptance) if acceptance else _withdrawn(state)

    def decide(now: Check | None) -> CheckState | None:
        # A rerun may have started since the check was read.
        read = check.state
        same_result = now and structs.replace(now.state, acceptance=read.acceptance, status=read.status) == read
        return state if same_result else None

    options = structs.replace(options, details_url=options.details_url or check.run.details_url)
    return publishing.deliver(client, target.with_key(check.key), news, options, decide, acceptance)


def _withdrawn(state: CheckState) -> News:
    news = News("fail", state.title, state.summary)
    return news if state.summary else plainer(news, None)


def _accepted(state: CheckState, acceptance: Acceptance) -> News:
    """The result is gone by now, so its report is kept as it was, under a new heading."""
    _, _, report = state.summary.partition("\n")
    who = f"Accepted by `{acceptance.by}` on {acceptance.at[:10]} at {acceptance.commit[:7]}"
    notice = prose(f"{who}: {acceptance.reason}" if acceptance.reason else f"{who}.", 2 * _MAX_REASON)
    heading = f"### ☑️ Accepted: {prose(state.title, _MAX_TITLE)}"
    blocks = heading, notice, "\n".join(state.owed), _haste(state, acceptance), _HINT.sub("", report).lstrip()
    summary = "\n\n".join(filter(None, blocks))
    return News("warn", f"Accepted by {acceptance.by}: {state.title}"[:_MAX_TITLE], summary)


def _haste(state: CheckState, acceptance: Acceptance) -> str:
    """A page that is open goes on showing the result that a newer one has replaced."""
    at = datetime.fromisoformat(acceptance.at)
    if state.finished is None or (age := (at - state.finished).total_seconds()) >= _TIME_TO_READ:
        return ""
    return f"This result was only {age:.0f} s old when it was accepted. Check that it is the one that you read."
