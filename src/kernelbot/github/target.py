"""Where a result goes, and the names under which it goes there."""

import re
from typing import NamedTuple, Self

from msgspec import Struct, structs

from kernelbot.model.errors import BadSettings
from kernelbot.report.outline import ACCEPT_LABEL as ACCEPT_LABEL

CHECK_NAME = "kernelbot"
ARTIFACT_NAME = "kernelbot-result"
RESULT_FILE = "result.json"
SCAN_FILE = "scan.json"

# A key stands unescaped in an artifact's name, a check's name, an HTML comment and a code span.
KEY = re.compile(r"[A-Za-z0-9](?:[A-Za-z0-9 _.,+=()-]{0,62}[A-Za-z0-9_+)-])?")
_QUEUE_BRANCH = re.compile(r"(?:refs/heads/)?gh-readonly-queue/.+/pr-(\d+)-[0-9a-f]+")


class Attempt(NamedTuple):
    """Orders the runs that report on one commit."""

    id: int
    attempt: int = 1


class Target(Struct, frozen=True):
    commit: str  # Gets the check.
    pull: int | None = None
    queued: bool = False  # The commit is a merge group's, so the pull request lends its acceptance and gets no comment.
    merge_commit: str | None = None  # GitHub's test merge of the commit, where the event names it.
    run: Attempt | None = None
    key: str = ""  # Keeps the jobs of a matrix apart.

    def with_key(self, key: str) -> Self:
        key = key.strip()
        if key and not KEY.fullmatch(key):
            raise BadSettings(
                f"{key[:80]!r} cannot be a key. Use up to 64 letters, digits, spaces and `_.,+=()-`, "
                "such as `gfx90a-release`."
            )
        return structs.replace(self, key=key)

    @property
    def check_name(self) -> str:
        return f"{CHECK_NAME} / {self.key}" if self.key else CHECK_NAME

    @property
    def artifact_name(self) -> str:
        return f"{ARTIFACT_NAME}-{self.key}" if self.key else ARTIFACT_NAME


def queued_pull(branch: str) -> int | None:
    """The pull request that a merge group adds to the queue. Only the group's branch names it."""
    match = _QUEUE_BRANCH.fullmatch(branch)
    return int(match[1]) if match else None
