"""Which commits an event compares."""

from collections.abc import Callable
from typing import NamedTuple

from kernelbot.git.clone import Clone
from kernelbot.git.repository import GitError
from kernelbot.github.events import Event
from kernelbot.model.errors import BadSettings


class Commits(NamedTuple):
    base: str
    head: str | None  # None where the base is only to be stored.
    gate: str  # Its settings judge.


def _pull_request(event: Event, clone: Clone) -> Commits:
    """GitHub's test merge against its first parent, or else head against the merge base. Never one of each."""
    parents = clone.repository.parents(clone.commit(event.sha)) if event.sha else []
    if parents[1:] == [event.target.commit]:
        return Commits(clone.commit(parents[0]), event.sha, gate=parents[0])
    head = clone.commit(event.target.commit)
    try:
        tip = clone.tip(event.base_ref or "")
    except GitError:
        # The event's own word for the tip may be stale, so it serves only where the branch cannot be asked.
        if not (event.stated_base and clone.repository.has(event.stated_base)):
            raise
        tip = event.stated_base
    return Commits(clone.merge_base(tip, head), head, gate=tip)


def _merge_group(event: Event, clone: Clone) -> Commits:
    base = clone.commit(event.base_sha or "")
    return Commits(base, clone.commit(event.target.commit), gate=base)


def _dispatch(event: Event, clone: Clone) -> Commits:
    head = clone.commit(event.sha)
    tip = clone.tip(event.default_branch or "")
    base = clone.merge_base(tip, head)
    if base == head:  # The default branch has this commit already.
        if not (parents := clone.repository.parents(head)):
            raise GitError(f"{head[:7]} is the first commit, so there is nothing to compare it with.")
        base = clone.commit(parents[0])
    return Commits(base, head, gate=tip)


def _push(event: Event, clone: Clone) -> Commits:
    commit = clone.commit(event.sha)
    return Commits(commit, None, gate=commit)


_CHOOSERS: dict[str, Callable[[Event, Clone], Commits]] = {
    "pull_request": _pull_request,
    "merge_group": _merge_group,
    "workflow_dispatch": _dispatch,
    "push": _push,
}


def require_known(event: Event) -> None:
    if event.name not in _CHOOSERS:
        raise BadSettings(f"kernelbot has nothing to build on `{event.name}`. Run it on {', '.join(_CHOOSERS)}.")


def fetch(event: Event, clone: Clone) -> Commits:
    """`mode: flags` needs only a gate, which on any other event is the event's own commit."""
    return _CHOOSERS.get(event.name, _push)(event, clone)
