"""What a repository's page says of the builds of its keys, taken together."""

from collections.abc import Sequence
from typing import NamedTuple

from kernelbot.service.web.branch import Branch, BranchCommit


class Behind(NamedTuple):
    """Keys whose figures are older than the branch, for one reason."""

    keys: list[str]
    commits: list[BranchCommit]  # Oldest first: those whose build failed, or else those that gave no scan.


def tip(branches: Sequence[Branch]) -> BranchCommit | None:
    """The latest commit that any key has measured."""
    tips = (branch.measured[-1] for branch in branches if branch.measured)
    return max(tips, key=lambda commit: commit.position, default=None)


def behind(branches: Sequence[Branch]) -> list[Behind]:
    """A build that is under way or was cancelled leaves nothing behind, since another will follow."""
    found: dict[tuple[str, ...], Behind] = {}
    for branch in branches:
        later = branch.unmeasured_tip()
        commits = [each for each in later if each.has_failed] or [each for each in later if not each.attempt]
        if commits or (not branch.line and tip(branches)):
            found.setdefault(tuple(each.sha for each in commits), Behind([], commits)).keys.append(branch.key)
    return list(found.values())


def failed(branches: Sequence[Branch]) -> list[BranchCommit]:
    """The latest first."""
    found = {commit.sha: commit for branch in reversed(branches) for commit in branch.commits if commit.has_failed}
    return sorted(found.values(), key=lambda commit: commit.position, reverse=True)
