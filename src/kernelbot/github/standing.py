"""Finds the acceptance that stands for a pull request."""

from collections.abc import Iterator
from datetime import datetime

from msgspec import structs

from kernelbot.github import checks, repository
from kernelbot.github.client import Client
from kernelbot.github.payloads import Label
from kernelbot.github.target import ACCEPT_LABEL, Target
from kernelbot.model.result import Acceptance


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


def withdrawn(accepted_at: str, removals: list[datetime]) -> bool:
    return any(removal > datetime.fromisoformat(accepted_at) for removal in removals)


def _heads(client: Client, number: int, first: str) -> Iterator[str]:
    yield first
    yield from (commit for commit in repository.past_heads(client, number) if commit != first)
