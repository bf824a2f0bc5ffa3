"""What a run is asked to do. These are stored as JSON, so a new field needs a default."""

from datetime import datetime
from typing import Annotated, Literal, Self

from msgspec import Meta, Struct, structs

from kernelbot.github.payloads import PullRequest, WorkflowRun

Sha = Annotated[str, Meta(pattern=r"^[0-9a-f]{40,64}\Z")]
Id = Annotated[int, Meta(ge=0, le=2**63 - 1)]
Verb = Literal["accept", "withdraw", "rerun", "approve", "help"]

_LONGEST_LINE = 200


class Author(Struct, frozen=True):
    name: str | None = None


class HeadCommit(Struct, frozen=True):
    message: str = ""
    timestamp: datetime | None = None
    author: Author | None = None

    @property
    def subject(self) -> str:
        return first_line(self.message)

    @property
    def author_name(self) -> str | None:
        return first_line(self.author.name) if self.author and self.author.name else None


class ListedRun(WorkflowRun, frozen=True):
    id: Id
    head_sha: Sha
    status: str | None = "completed"
    created_at: datetime | None = None
    head_commit: HeadCommit | None = None


class _Task(Struct, frozen=True, tag=lambda name: name.removesuffix("Task").lower(), omit_defaults=True):
    pass


class WorkflowTask(_Task, frozen=True):
    """Publish a finished workflow run, or keep its snapshot."""

    run: ListedRun


class FollowTask(_Task, frozen=True):
    """Show a workflow run's checks as in progress, and watch until it ends."""

    run: ListedRun


class BuildTask(_Task, frozen=True):
    commit: str
    branch: str  # The one that the change is for. Without `pull`, the commit is on it and is built alone.
    pull: int | None = None
    from_fork: bool = False
    queued_on: str | None = None  # The base of a merge group.
    head_branch: str | None = None  # The pull request's own, which may be a fork's.

    @classmethod
    def of(cls, pull: PullRequest) -> Self:
        return cls(pull.head.sha, pull.base.ref, pull.number, pull.from_fork, head_branch=pull.head.ref)

    def is_same_build(self, other: Self) -> bool:
        return structs.replace(self, head_branch=other.head_branch) == other


class CommandTask(_Task, frozen=True):
    verb: Verb
    by: str
    at: datetime
    pull: int | None = None  # A button names only its commit.
    commit: str | None = None  # A comment names only its pull request.
    argument: str = ""
    check: str | None = None  # The name of the check whose button was pressed.
    is_label: bool = False


class PullTask(_Task, frozen=True):
    """Catch up with a pull request as it is now, so that the order of deliveries cannot matter."""

    number: Id


class BranchesTask(_Task, frozen=True):
    """Catch up with the default branch and the merge queue."""


class PollTask(_Task, frozen=True):
    """Catch up with the whole repository."""


Task = WorkflowTask | FollowTask | BuildTask | CommandTask | PullTask | BranchesTask | PollTask


def first_line(text: str) -> str:
    """As a column can hold it: PostgreSQL takes no NUL."""
    return text.strip().partition("\n")[0].rstrip()[:_LONGEST_LINE].replace("\0", " ")


def kind_of(task: type[Task]) -> str:
    return str(task.__struct_config__.tag)
