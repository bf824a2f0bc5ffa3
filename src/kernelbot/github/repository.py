"""What kernelbot asks of a repository, besides its own checks and comments."""

import base64
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from typing import Any, NamedTuple
from urllib.parse import quote

from msgspec import Struct

from kernelbot.github.client import Client
from kernelbot.github.errors import NotFound
from kernelbot.github.payloads import Account, App, CheckOutput, CheckRun, Label, PullRequest
from kernelbot.github.target import CHECK_NAME
from kernelbot.github.workflows import WorkflowFile, is_workflow, parse
from kernelbot.model.errors import BadSettings
from kernelbot.settings.file import Salvaged, salvage
from kernelbot.settings.schema import SETTINGS_FILE, Settings

_SHA = re.compile(r"[0-9a-f]{40,64}")
_MOST_FILES = 3000  # GitHub lists no more of a pull request's files.

HEADS_IN_A_REQUEST = 100

# The REST API takes a request for each commit's checks, and does not tell which commit a force push replaced.
_PAST_HEADS = """
query($owner: String!, $name: String!, $number: Int!, $check: String!, $count: Int!, $before: String) {
  repository(owner: $owner, name: $name) {
    pullRequest(number: $number) {
      timelineItems(last: $count, before: $before, itemTypes: [PULL_REQUEST_COMMIT, HEAD_REF_FORCE_PUSHED_EVENT]) {
        pageInfo { hasPreviousPage startCursor }
        nodes {
          ... on PullRequestCommit { commit { ...head } }
          ... on HeadRefForcePushedEvent { beforeCommit { ...head } }
        }
      }
    }
  }
}
fragment head on Commit {
  oid
  checkSuites(first: 3, filterBy: {checkName: $check}) {
    nodes {
      app { slug }
      checkRuns(first: 3, filterBy: {checkName: $check, checkType: LATEST}) { nodes { databaseId externalId text } }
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


class PastHead(NamedTuple):
    commit: str
    check_runs: list[CheckRun]  # Of one name, with no more than their author, their ids and their text.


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


def workflows(client: Client) -> list[WorkflowFile]:
    """Those of the default branch."""
    owner, name = client.repository.split("/")
    folder = client.query(_WORKFLOWS, dict, owner=owner, name=name)["repository"]["object"] or {}
    texts = {entry["name"]: (entry["object"] or {}).get("text") for entry in folder.get("entries", ())}
    return [parse(file, text.encode()) for file, text in texts.items() if text and is_workflow(file)]


def workflow(client: Client, file: str, branch: str) -> WorkflowFile | None:
    with suppress(NotFound):
        found = client.get(f"contents/.github/workflows/{quote(file)}", _Contents, ref=f"refs/heads/{branch}")
        return parse(file, base64.b64decode(found.content))
    return None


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


def past_heads(client: Client, number: int, check_name: str = CHECK_NAME) -> Iterator[PastHead]:
    """The commits that may have been the pull request's head, newest first."""
    owner, name = client.repository.split("/")
    asked = {"owner": owner, "name": name, "number": number, "check": check_name, "count": HEADS_IN_A_REQUEST}
    cursor = None
    while True:
        items = client.query(_PAST_HEADS, dict, **asked, before=cursor)["repository"]["pullRequest"]["timelineItems"]
        for node in reversed(_nodes(items)):
            if commit := node.get("commit") or node.get("beforeCommit"):
                yield PastHead(commit["oid"], list(_check_runs(commit)))
        if not items["pageInfo"]["hasPreviousPage"]:
            return
        cursor = items["pageInfo"]["startCursor"]


def label_removals(client: Client, number: int, label: str) -> list[datetime]:
    return [event.created_at for event in label_events(client, number, label) if event.event == "unlabeled"]


def label_events(client: Client, number: int, label: str) -> list[IssueEvent]:
    return [event for event in _events(client, number) if event.label == Label(label)]


def force_pushes(client: Client, number: int) -> list[datetime]:
    return [event.created_at for event in _events(client, number) if event.event == "head_ref_force_pushed"]


def _events(client: Client, number: int) -> Iterator[IssueEvent]:
    return client.pages(f"issues/{number}/events", IssueEvent)


def _check_runs(commit: dict[str, Any]) -> Iterator[CheckRun]:
    for suite in _nodes(commit["checkSuites"]):
        app = App((suite["app"] or {}).get("slug", ""))
        for run in _nodes(suite["checkRuns"]):
            yield CheckRun(
                run["databaseId"], external_id=run["externalId"], app=app, output=CheckOutput(text=run["text"])
            )


def _nodes(connection: dict[str, Any] | None) -> list[dict[str, Any]]:
    """GraphQL gives null for whatever the token may not see."""
    return [node for node in (connection or {}).get("nodes") or () if node]
