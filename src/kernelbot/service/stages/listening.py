"""Finds the command in a comment."""

from datetime import datetime
from typing import cast

from msgspec import Struct
from sqlalchemy.orm import Session

from kernelbot.github import commands
from kernelbot.github.payloads import Account
from kernelbot.service.store import runs
from kernelbot.service.store.tasks import Command, Id, Verb


class ListedComment(Struct, frozen=True):
    id: Id
    created_at: datetime
    body: str | None = None
    user: Account | None = None
    updated_at: datetime | None = None
    html_url: str = ""


def notice(session: Session, repository_id: int, pull: int, comment: ListedComment) -> None:
    """Queues the command that a comment begins with. An edited comment may no longer be its author's word."""
    words = commands.parse(comment.body or "")
    if not words or not comment.user or comment.updated_at not in (None, comment.created_at):
        return
    verb = cast(Verb, words.verb) if words.verb in ("accept", "rerun", "approve") else "help"
    command = Command(verb, comment.user.login, comment.created_at, pull, argument=words.argument)
    runs.add(session, repository_id, command, f"comment {comment.id}")
