"""The `/kernelbot` commands in comments, as the action and the service both read and answer them."""

import re
from typing import NamedTuple

from kernelbot.github import comments, repository
from kernelbot.github.client import Client
from kernelbot.github.errors import Refused
from kernelbot.github.payloads import PullRequest
from kernelbot.model.text import plain
from kernelbot.report.markdown import prose

NO_REASON = "Say why the regression is acceptable: `/kernelbot accept REASON`."
NOTHING_FAILS = "Nothing fails on {}, so there is nothing to accept."
CLOSED = "This pull request is closed."

_COMMAND = re.compile(r"\s*/kernelbot(?:\s+(\w*)[:,.!]?(.*))?", re.IGNORECASE | re.DOTALL)
_COMMIT_FIRST = re.compile(r"`?(?:https?://\S+/commits?/)?([0-9a-f]{7,64})`?[:,.]?(?: (.*))?", re.IGNORECASE)
_MAX_ARGUMENT = 500
_MAX_REPLY = 2000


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
    if may_be_a_word and not any(past.commit.startswith(named) for past in repository.past_heads(client, pull.number)):
        return argument
    raise Refused(
        f"Not accepted: `{named}` is not the head of this pull request. "
        f"Read the report on {head[:7]}, and comment `/kernelbot accept {head[:7]} REASON`."
    )


def answer(client: Client, number: int, question: str, by: str, problem: Exception) -> None:
    """Tell whoever asked why it was not done, once for each `question`."""
    comments.reply(client, number, re.sub(r"\W+", "-", question), prose(f"`{by}`: {problem}", _MAX_REPLY))
