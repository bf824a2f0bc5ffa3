"""Finds the acceptance that stands for a pull request."""

from collections.abc import Iterator
from datetime import datetime

from msgspec import structs

from kernelbot.github import checks, repository
from kernelbot.github.client import Client
from kernelbot.github.payloads import Label
from kernelbot.github.target import Target
from kernelbot.model.result import Acceptance
from kernelbot.report.outline import ACCEPT_LABEL


def find(client: Client, target: Target, *, without_label: bool) -> Acceptance | None:
    """The acceptance on the newest of the pull request's heads that has one, unless it was withdrawn."""
    if target.pull is None:
        return None
    pull = repository.pull_request(client, target.pull)
    if not without_label and Label(ACCEPT_LABEL) not in pull.labels:
        return None
    removals = repository.label_removals(client, pull.number, ACCEPT_LABEL)
    for commit in _heads(client, pull.number, pull.head.sha if target.queued else target.commit):
        check = checks.latest(client, structs.replace(target, commit=commit))
        # A commit can belong to several pull requests, and each answers for itself.
        acceptance = check.state.acceptance if check and check.state.pull == pull.number else None
        if acceptance and not withdrawn(acceptance.at, removals):
            return acceptance
    return None


def is_spent(client: Client, target: Target, at: datetime) -> bool:
    """Whether the label that was set at `at` has accepted an earlier result, or someone has accepted since."""
    for commit in _heads(client, target.pull, target.commit) if target.pull else ():
        for check in checks.of_every_key(client, commit):
            state = check.state
            if state.acceptance and state.pull == target.pull and target.key in ("", check.key):
                accepted_at = datetime.fromisoformat(state.acceptance.at)
                is_the_same_result = commit == target.commit and state.finished and state.finished <= at
                if accepted_at > at or (accepted_at == at and not is_the_same_result):
                    return True
    return False


def withdrawn(accepted_at: str, removals: list[datetime]) -> bool:
    return any(removal > datetime.fromisoformat(accepted_at) for removal in removals)


def _heads(client: Client, number: int, first: str) -> Iterator[str]:
    yield first
    yield from (commit for commit in repository.past_heads(client, number) if commit != first)
