"""What GitHub knows of a branch's commits: whether they are still on it, and where each came from."""

from datetime import datetime
from urllib.parse import quote

from msgspec import Struct

from kernelbot.github.client import Client
from kernelbot.github.errors import NotFound
from kernelbot.github.payloads import PullRequest


class _Object(Struct, frozen=True):
    sha: str


class _Ref(Struct):
    object: _Object


class _Comparison(Struct):
    status: str


class _Signature(Struct, frozen=True):
    name: str | None = None
    date: datetime | None = None


class _GitCommit(Struct, frozen=True):
    message: str = ""
    author: _Signature | None = None
    committer: _Signature | None = None


class ListedCommit(Struct, frozen=True):
    sha: str
    commit: _GitCommit
    parents: tuple[_Object, ...] = ()

    @property
    def first_parent(self) -> str | None:
        return self.parents[0].sha if self.parents else None


def tip(client: Client, branch: str) -> str | None:
    try:
        return client.get(f"git/ref/heads/{quote(branch)}", _Ref).object.sha
    except NotFound:
        return None


def contains(client: Client, tip: str, commit: str) -> bool:
    """Asked this way round, the answer for an ancestor holds no diff."""
    try:
        return commit == tip or client.get(f"compare/{tip}...{commit}", _Comparison).status == "behind"
    except NotFound:  # The two have no ancestor in common, or the commit is gone.
        return False


def log(client: Client, commit: str) -> list[ListedCommit]:
    """The commit and its latest ancestors, as many as one request gives."""
    return client.get("commits", list[ListedCommit], sha=commit, per_page="100")


def merged_pull(client: Client, commit: str, repository_id: int, branch: str) -> PullRequest | None:
    """The pull request that brought a commit in, whether by a merge, a squash or a rebase.

    GitHub may also list open ones, and in a fork those of its parent.
    """
    listed = client.pages(f"commits/{commit}/pulls", PullRequest)
    merged = [pull for pull in listed if pull.merged_at and pull.base.repo and pull.base.repo.id == repository_id]
    return max(merged, key=lambda pull: pull.base.ref == branch, default=None)
