"""Finds the command in a comment."""

import re
from datetime import datetime
from typing import cast

from msgspec import Struct
from sqlalchemy.orm import Session

from kernelbot.github.payloads import Account
from kernelbot.model.text import plain
from kernelbot.service.store import runs
from kernelbot.service.store.tasks import Command, Id, Verb

_COMMAND = re.compile(r"\s*/kernelbot(?:\s+(\w*)[:,.!]?(.*))?", re.IGNORECASE | re.DOTALL)
_MAX_ARGUMENT = 500


class ListedComment(Struct, frozen=True):
    id: Id
    created_at: datetime
    body: str | None = None
    user: Account | None = None
    updated_at: datetime | None = None
    html_url: str = ""


def notice(session: Session, repository_id: int, pull: int, comment: ListedComment) -> None:
    """Queues the command that a comment begins with. An edited comment may no longer be its author's word."""
    match = _COMMAND.fullmatch(comment.body or "")
    if not match or not comment.user or comment.updated_at not in (None, comment.created_at):
        return
    word = (match[1] or "").lower()
    verb = cast(Verb, word) if word in ("accept", "rerun", "approve") else "help"
    argument = plain(" ".join((match[2] or "").split()), _MAX_ARGUMENT)
    command = Command(verb, comment.user.login, comment.created_at, pull, argument=argument)
    runs.add(session, repository_id, command, f"comment {comment.id}")
