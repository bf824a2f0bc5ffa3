"""What kernelbot asks of a repository, besides its own checks and comments."""

import base64
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from urllib.parse import quote

from msgspec import Struct

from kernelbot.github.client import Client
from kernelbot.github.errors import NotFound
from kernelbot.github.payloads import Account, Label, PullRequest
from kernelbot.model.errors import BadSettings
from kernelbot.settings.file import Salvaged, salvage
from kernelbot.settings.schema import SETTINGS_FILE, Settings

_SHA = re.compile(r"[0-9a-f]{40,64}")
_MOST_FILES = 3000  # GitHub lists no more of a pull request's files.

# The REST API does not tell which commit a force push replaced.
_PAST_HEADS = """
query($owner: String!, $name: String!, $number: Int!) {
  repository(owner: $owner, name: $name) {
    pullRequest(number: $number) {
      timelineItems(last: 50, itemTypes: [PULL_REQUEST_COMMIT, HEAD_REF_FORCE_PUSHED_EVENT]) {
        nodes {
          ... on PullRequestCommit { commit { oid } }
          ... on HeadRefForcePushedEvent { beforeCommit { oid } }
        }
      }
    }
  }
}
"""

# The REST API takes a request for each file.
_WORKFLOWS = """
query($owner: String!, $name: String!) {
  repository(owner: $owner, name: $name) {
    object(expression: "HEAD:.github/workflows") {
      ... on Tree { entries { name object { ... on Blob { text } } } }
    }
  }
}
"""


class _Contents(Struct):
    encoding: str = ""
    content: str = ""


class _Permission(Struct):
    permission: str


class _File(Struct):
    filename: str
    previous_filename: str | None = None


class _Parent(Struct):
    sha: str


class _Commit(Struct):
    parents: list[_Parent]


class IssueEvent(Struct):
    event: str
    created_at: datetime
    id: int = 0
    actor: Account | None = None
    label: Label | None = None


def pull_request(client: Client, number: int) -> PullRequest:
    return client.get(f"pulls/{number}", PullRequest)


def settings(client: Client, base_ref: str, head_commit: str) -> Salvaged:
    """The settings at the tip of the base branch, so that a change cannot loosen its own gate, or else head's.

    A fault in the base's is noted, for a change may be its repair. One in head's raises BadSettings.
    """
    with suppress(NotFound):
        return settings_at(client, f"refs/heads/{base_ref}")
    with suppress(NotFound):
        own = settings_at(client, head_commit)
        if own.broken:
            raise BadSettings(next(iter(own.broken.values())))
        return own
    return Salvaged(Settings(), {})


def settings_at(client: Client, ref: str) -> Salvaged:
    file, name = client.get(f"contents/{SETTINGS_FILE}", _Contents, ref=ref), f"{SETTINGS_FILE} at {ref}"
    if file.encoding != "base64":
        problem = f"{name} is not a plain file of up to 1 MiB. Check that it is the settings file."
        return Salvaged(Settings(), {"": problem})
    return salvage(base64.b64decode(file.content), name)


def workflows(client: Client) -> list[str]:
    """The texts of those on the default branch."""
    owner, name = client.repository.split("/")
    folder = client.query(_WORKFLOWS, dict, owner=owner, name=name)["repository"]["object"] or {}
    files = (entry["object"] for entry in folder.get("entries", ()) if entry["name"].endswith((".yml", ".yaml")))
    return [file["text"] for file in files if file and file.get("text")]


def can_write(client: Client, login: str) -> bool:
    try:
        answer = client.get(f"collaborators/{quote(login, safe='')}/permission", _Permission)
    except NotFound:
        return False
    # This field folds the role maintain into write, and triage into read.
    return answer.permission in ("write", "admin")


def changed_files(client: Client, number: int) -> list[str] | None:
    """With both names of a renamed file. None if there are too many to list."""
    files = list(client.pages(f"pulls/{number}/files", _File))
    if len(files) >= _MOST_FILES:
        return None
    return [name for file in files for name in (file.filename, file.previous_filename) if name]


def parents(client: Client, commit: str) -> list[str]:
    """Empty for a commit that GitHub does not have."""
    if _SHA.fullmatch(commit):
        with suppress(NotFound):
            return [parent.sha for parent in client.get(f"git/commits/{commit}", _Commit).parents]
    return []


def past_heads(client: Client, number: int) -> Iterator[str]:
    """The last commits that may have been the pull request's head, newest first."""
    owner, name = client.repository.split("/")
    data = client.query(_PAST_HEADS, dict, owner=owner, name=name, number=number)
    for node in reversed(data["repository"]["pullRequest"]["timelineItems"]["nodes"]):
        if commit := node and (node.get("commit") or node.get("beforeCommit")):
            yield commit["oid"]


def label_removals(client: Client, number: int, label: str) -> list[datetime]:
    return [event.created_at for event in label_events(client, number, label) if event.event == "unlabeled"]


def label_events(client: Client, number: int, label: str) -> list[IssueEvent]:
    return [event for event in _events(client, number) if event.label == Label(label)]


def force_pushes(client: Client, number: int) -> list[datetime]:
    return [event.created_at for event in _events(client, number) if event.event == "head_ref_force_pushed"]


def _events(client: Client, number: int) -> Iterator[IssueEvent]:
    return client.pages(f"issues/{number}/events", IssueEvent)
