"""The one comment that each key has on a pull request, and the `/kernelbot` commands in comments."""

import re
from contextlib import suppress
from typing import NamedTuple

from msgspec import structs

from kernelbot.github import checks, repository
from kernelbot.github.client import Client, TryAgain
from kernelbot.github.errors import GitHubError, NotFound, Refused
from kernelbot.github.payloads import Comment, PullRequest
from kernelbot.github.target import Target
from kernelbot.model.text import plain
from kernelbot.report.markdown import prose

# The number is the format. A comment of any format is ours to replace, so that an upgrade adds no second one.
_MARKER = "<!-- kernelbot 1 [{key}] -->"
_ANY_MARKER = re.compile(r"<!-- kernelbot \d+ \[(.*?)\]")

NO_REASON = "Say why the regression is acceptable: `/kernelbot accept REASON`."
NOTHING_FAILS = "Nothing fails on {}, so there is nothing to accept."
CLOSED = "This pull request is closed."

_COMMAND = re.compile(r"\s*/kernelbot(?:\s+(\w*)[:,.!]?(.*))?", re.IGNORECASE | re.DOTALL)
_COMMIT_FIRST = re.compile(r"`?(?:https?://\S+/commits?/)?([0-9a-f]{7,64})`?[:,.]?(?: (.*))?", re.IGNORECASE)
_MAX_ARGUMENT = 500
_MAX_REPLY = 2000


def write(client: Client, target: Target, summary: str, *, create: bool) -> str | None:
    """Show `summary` if the target is still the pull request's head, and give the comment's URL."""
    number = target.pull
    if number is None or target.queued:
        return None
    heading = f"**`{target.key}`**\n\n" if target.key else ""
    body = f"{_MARKER.format(key=target.key)}\n{heading}{summary}".strip()
    touched = False

    def step() -> Comment | None:
        nonlocal touched
        ours = _ours(client, number, target.key)
        if repository.pull_request(client, number).head.sha != target.commit:
            return None
        if not ours and create:
            touched = True
            created = client.send("POST", f"issues/{number}/comments", Comment, {"body": body})
            # Another publisher may have done the same. Both then keep the oldest.
            ours = _ours(client, number, target.key) or [created]
        if ours and ours[0].body.strip() != body:
            touched = True
            _edit(client, ours[0], body)
        for extra in ours[1:]:
            with suppress(NotFound):
                client.send("DELETE", f"issues/comments/{extra.id}", type(None))
        return ours[0] if ours else None

    comment = client.persist(step)
    if touched:
        with suppress(GitHubError):
            _yield_to_newer_head(client, target, number)
    return comment.html_url if comment else None


def reply(client: Client, number: int, question: str, text: str) -> None:
    """Post `text`, which is Markdown, unless the `question` of that name has its answer."""
    marker = f"<!-- kernelbot-reply {question} -->"

    def step() -> None:
        same = (it for it in client.pages(f"issues/{number}/comments", Comment) if it.body.startswith(marker))
        if not any(comment.user and client.is_me(comment.user.login) for comment in same):
            client.send("POST", f"issues/{number}/comments", Comment, {"body": f"{marker}\n{text}"})

    client.persist(step)


def _ours(client: Client, number: int, key: str) -> list[Comment]:
    """Oldest first. Anyone can copy the marker, so the author counts too."""
    return [
        comment
        for comment in client.pages(f"issues/{number}/comments", Comment)
        if (marker := _ANY_MARKER.match(comment.body)) and marker[1] == key
        if comment.user and client.is_me(comment.user.login)
    ]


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


class Words(NamedTuple):
    verb: str  # In lower case.
    argument: str  # One line.


def parse(body: str) -> Words | None:
    """The command that a comment begins with."""
    if not (match := _COMMAND.fullmatch(body)):
        return None
    return Words((match[1] or "").lower(), plain(" ".join((match[2] or "").split()), _MAX_ARGUMENT))


def reason(client: Client, pull: PullRequest, argument: str) -> str:
    """What follows the commit, if the argument of `accept` names one. That must be the head."""
    found = _COMMIT_FIRST.fullmatch(argument)
    if not found:
        return argument
    named, head = found[1].lower(), pull.head.sha
    if head.startswith(named):
        return found[2] or ""
    # A reason can also begin with a ticket's number, or with a word such as "defaced".
    may_be_a_word = named.isdecimal() or named.isalpha()
    if may_be_a_word and not any(past.startswith(named) for past in repository.past_heads(client, pull.number)):
        return argument
    raise Refused(
        f"Not accepted: `{named}` is not the head of this pull request. "
        f"Read the report on {head[:7]}, and comment `/kernelbot accept {head[:7]} REASON`."
    )


def answer(client: Client, number: int, question: str, by: str, problem: Exception) -> None:
    """Tell whoever asked why it was not done, once for each `question`."""
    reply(client, number, re.sub(r"\W+", "-", question), prose(f"`{by}`: {problem}", _MAX_REPLY))
