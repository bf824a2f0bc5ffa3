"""The few fields that kernelbot reads from GitHub's answers and events, which often stray from the published schema."""

from datetime import datetime

from msgspec import Struct


class Account(Struct, frozen=True):
    login: str = ""


class Repo(Struct, frozen=True):
    id: int | None = None
    full_name: str = ""
    default_branch: str | None = None


class Label(Struct, frozen=True):
    name: str


class BranchTip(Struct, frozen=True):
    sha: str = ""
    ref: str = ""
    repo: Repo | None = None  # None once a fork is deleted.


class PullRequest(Struct, frozen=True):
    number: int
    head: BranchTip
    base: BranchTip = BranchTip()
    state: str = "open"
    labels: tuple[Label, ...] = ()
    updated_at: str | None = None
    merged_at: str | None = None

    @property
    def from_fork(self) -> bool:
        head, base = self.head.repo, self.base.repo
        return base is not None and (head is None or (head.id, head.full_name) != (base.id, base.full_name))


class MergeGroup(Struct, frozen=True):
    head_sha: str
    head_ref: str = ""
    base_sha: str | None = None
    base_ref: str = ""


class WorkflowRun(Struct, frozen=True):
    id: int
    event: str
    head_sha: str
    head_branch: str | None = None
    head_repository: Repo | None = None
    path: str | None = None
    run_attempt: int = 1
    conclusion: str | None = None
    html_url: str | None = None

    @property
    def file(self) -> str:
        """The name of its workflow's file."""
        return (self.path or "").partition("@")[0].removeprefix(".github/workflows/")


class Artifact(Struct, frozen=True):
    id: int
    name: str


class Comment(Struct, frozen=True):
    id: int
    body: str = ""
    user: Account | None = None
    html_url: str = ""
    created_at: datetime | None = None


class App(Struct, frozen=True):
    slug: str = ""


class CheckOutput(Struct, frozen=True):
    title: str | None = None
    summary: str | None = None
    text: str | None = None
    annotations_count: int = 0


class CheckRun(Struct, frozen=True):
    id: int
    name: str = ""
    status: str = ""
    conclusion: str | None = None
    external_id: str | None = None
    details_url: str | None = None
    html_url: str | None = None
    app: App | None = None
    output: CheckOutput | None = None

    @property
    def completed(self) -> bool:
        return self.status == "completed"
