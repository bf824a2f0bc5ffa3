"""The one comment that each key has on a pull request, and replies.

The comment also holds the last acceptance, hidden in its first line, since GitHub deletes check runs after a while.
"""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import NamedTuple

from msgspec import structs

from kernelbot.github import checks, repository, state
from kernelbot.github.client import Client, TryAgain
from kernelbot.github.errors import GitHubError, NotFound
from kernelbot.github.payloads import Comment
from kernelbot.github.target import Target
from kernelbot.model.result import Acceptance

# The number is the format. A comment of any format is ours to replace, so that an upgrade adds no second one.
_MARKER = "<!-- kernelbot 1 [{key}] -->"
_ANY_MARKER = re.compile(r"<!-- kernelbot \d+ \[(.*?)\]")
_MAX_BYTES = 65_000
_ONLY_A_RECORD = "This comment holds the figures that were accepted, since GitHub deletes old checks."
_NO_ROOM = "The check has the full report. It does not fit here beside the figures that were accepted."


class _Content(NamedTuple):
    text: str  # Markdown.
    record: str = ""  # A hidden acceptance.


def write(client: Client, target: Target, summary: str, *, create: bool) -> str | None:
    """Show `summary` if the target is still the pull request's head, and give the comment's URL."""
    number = target.pull
    if number is None or target.queued:
        return None

    def revise(shown: _Content | None) -> _Content | None:
        if not (shown or create) or repository.pull_request(client, number).head.sha != target.commit:
            return None
        return _Content(summary, shown.record if shown else "")

    comment, touched = _update(client, number, target.key, revise)
    if touched:
        with suppress(GitHubError):
            _yield_to_newer_head(client, target, number)
    return comment.html_url if comment else None


def record(client: Client, target: Target, acceptance: Acceptance) -> None:
    """Keep `acceptance` in the comment, whichever commit that shows. Without a comment, one line holds it."""
    if target.pull is not None and not target.queued:
        hidden = state.hide_acceptance(acceptance)
        _update(
            client, target.pull, target.key, lambda shown: _Content(shown.text if shown else _ONLY_A_RECORD, hidden)
        )


def recorded(client: Client, everyones: Iterable[Comment]) -> dict[str, Acceptance]:
    """By key. Every workflow comments under the same name, so this is only a claim."""
    firsts = {key: _content(ours[0], key) for key, ours in _ours(client, everyones).items()}
    return {key: found for key, first in firsts.items() if (found := state.recover_acceptance(first.record))}


def listed(client: Client, number: int) -> list[Comment]:
    """Everyone's, oldest first."""
    return list(client.pages(f"issues/{number}/comments", Comment))


def reply(client: Client, number: int, question: str, text: str) -> None:
    """Post `text`, which is Markdown, unless the `question` of that name has its answer."""
    marker = f"<!-- kernelbot-reply {question} -->"

    def step() -> None:
        if not any(comment.body.startswith(marker) and _is_ours(client, comment) for comment in listed(client, number)):
            client.send("POST", f"issues/{number}/comments", Comment, {"body": f"{marker}\n{text}"})

    client.persist(step)


def _update(
    client: Client, number: int, key: str, revise: Callable[[_Content | None], _Content | None]
) -> tuple[Comment | None, bool]:
    """Write what `revise` makes of the key's comment, if anything. Gives the comment, and whether it was changed."""
    touched = False

    def of_the_key() -> list[Comment]:
        return _ours(client, listed(client, number)).get(key, [])

    def step() -> Comment | None:
        nonlocal touched
        ours = of_the_key()
        content = revise(_content(ours[0], key) if ours else None)
        if content is None:
            return None
        body = _body(content, key)
        if not ours:
            touched = True
            created = client.send("POST", f"issues/{number}/comments", Comment, {"body": body})
            # Another publisher may have done the same. Both then keep the oldest.
            ours = of_the_key() or [created]
        if ours[0].body.strip() != body:
            touched = True
            _edit(client, ours[0], body)
        for extra in ours[1:]:
            with suppress(NotFound):
                client.send("DELETE", f"issues/comments/{extra.id}", type(None))
        return ours[0]

    return client.persist(step), touched


def _body(content: _Content, key: str) -> str:
    top = f"{_MARKER.format(key=key)}{content.record}\n{_heading(key)}"
    if content.record and len(f"{top}{content.text}".encode()) > _MAX_BYTES:
        title = content.text.partition("\n")[0]
        return f"{top}{title}\n\n{_NO_ROOM}"
    return f"{top}{content.text}".strip()


def _content(comment: Comment, key: str) -> _Content:
    """Only the first line can hold a record, since a report quotes the build."""
    first_line, _, rest = comment.body.replace("\r\n", "\n").partition("\n")
    return _Content(rest.removeprefix(_heading(key)), first_line.partition("] -->")[2])


def _heading(key: str) -> str:
    return f"**`{key}`**\n\n" if key else ""


def _ours(client: Client, everyones: Iterable[Comment]) -> dict[str, list[Comment]]:
    """By key, oldest first. Anyone can copy the marker, so the author counts too."""
    found: dict[str, list[Comment]] = {}
    for comment in everyones:
        if (marker := _ANY_MARKER.match(comment.body)) and _is_ours(client, comment):
            found.setdefault(marker[1], []).append(comment)
    return found


def _is_ours(client: Client, comment: Comment) -> bool:
    return comment.user is not None and client.is_me(comment.user.login)


def _edit(client: Client, comment: Comment, body: str) -> None:
    try:
        client.send("PATCH", f"issues/comments/{comment.id}", Comment, {"body": body})
    except NotFound as error:
        raise TryAgain("the comment was deleted") from error


def _yield_to_newer_head(client: Client, target: Target, number: int) -> None:
    """An edit cannot be made conditional, so one that a newer result overtook is undone from that result's check."""
    newer = structs.replace(target, commit=repository.pull_request(client, number).head.sha)
    if newer != target and (check := checks.latest(client, newer)) and check.run.completed:
        write(client, newer, check.output.summary or "", create=False)
