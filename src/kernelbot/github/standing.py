"""Finds the acceptance that stands for a pull request, in a few requests however many commits it has.

It is in the check that was accepted, until GitHub deletes that, and in the comment, until someone deletes that.
"""

import logging
from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import islice

from kernelbot.github import checks, commands, comments, repository
from kernelbot.github.client import ACTIONS_LOGIN, Client
from kernelbot.github.errors import GitHubError
from kernelbot.github.payloads import Comment
from kernelbot.github.repository import HEADS_IN_A_REQUEST, IssueEvent
from kernelbot.github.state import CheckState
from kernelbot.github.target import ACCEPT_LABEL, Target
from kernelbot.model.result import Acceptance

_log = logging.getLogger(__name__)

_Requests = set[tuple[str, datetime]]
"""Who asked for an acceptance, and when."""


def find(client: Client, target: Target) -> Acceptance | None:
    """The newest acceptance of the target's key, unless it was withdrawn."""
    number = target.pull
    if number is None:
        return None
    events, said = repository.label_events(client, number, ACCEPT_LABEL), comments.listed(client, number)
    removals = [event.created_at for event in events if event.event == "unlabeled"]
    requests = {request for request in _requests(events, said) if not any(at > request[1] for at in removals)}

    def standing(states: Iterable[CheckState]) -> list[Acceptance]:
        # A commit can belong to several pull requests, and each answers for itself.
        found = (state.acceptance for state in states if state.pull == number)
        return [acceptance for acceptance in found if acceptance and not withdrawn(acceptance.at, removals)]

    own, past = checks.latest(client, target), _past_states(client, number, target.check_name)
    found = standing([own.state] if own else [])
    found += standing(state for states in islice(past, HEADS_IN_A_REQUEST) for state in states)
    recorded = comments.recorded(client, said).get(target.key)
    if recorded and _is_genuine(client, recorded, requests) and not withdrawn(recorded.at, removals):
        found.append(recorded)
    if requests and not found:
        found = next(filter(None, map(standing, past)), [])
    return max(found, key=_time, default=None)  # The first of equals, since a check has room for more figures.


def is_spent(client: Client, target: Target, at: datetime) -> bool:
    """Whether the label that was set at `at` has accepted an earlier result, or someone has accepted since."""
    if target.pull is None:
        return False

    def spends(key: str, acceptance: Acceptance | None, *, is_the_same_result: bool) -> bool:
        if acceptance is None or target.key not in ("", key):
            return False
        return _time(acceptance) > at or (_time(acceptance) == at and not is_the_same_result)

    for check in checks.of_every_key(client, target.commit):
        state = check.state
        is_older = state.finished is not None and state.finished <= at
        if state.pull == target.pull and spends(check.key, state.acceptance, is_the_same_result=is_older):
            return True
    said = comments.listed(client, target.pull)
    requests = _requests(repository.label_events(client, target.pull, ACCEPT_LABEL), said)
    return any(
        spends(key, each, is_the_same_result=each.commit == target.commit) and _is_genuine(client, each, requests)
        for key, each in comments.recorded(client, said).items()
    )


def withdrawn(accepted_at: str, removals: list[datetime]) -> bool:
    return any(removal > datetime.fromisoformat(accepted_at) for removal in removals)


def _past_states(client: Client, number: int, check_name: str) -> Iterator[list[CheckState]]:
    try:
        yield from checks.on_past_heads(client, number, check_name)
    except GitHubError as error:
        _log.warning("The checks of earlier commits could not be searched for an acceptance. %s", error)


def _requests(events: Iterable[IssueEvent], said: Iterable[Comment]) -> _Requests:
    labels = {(event.actor.login, event.created_at) for event in events if event.actor and event.event == "labeled"}
    spoken = (comment for comment in said if (words := commands.parse(comment.body)) and words.verb == "accept")
    return labels | {
        (comment.user.login, comment.created_at) for comment in spoken if comment.user and comment.created_at
    }


def _is_genuine(client: Client, recorded: Acceptance, requests: _Requests) -> bool:
    """Another workflow may post a fork's text under our name. So GitHub must show that a maintainer asked just then.

    An App's name is its own, and its buttons leave no such trace.
    """
    if client.login not in (None, ACTIONS_LOGIN) and f"{client.login}".endswith("[bot]"):
        return True
    try:
        return (recorded.by, _time(recorded)) in requests and repository.can_write(client, recorded.by)
    except ValueError:
        return False


def _time(acceptance: Acceptance) -> datetime:
    return datetime.fromisoformat(acceptance.at)
