"""The commits that lead from one to another."""

from collections.abc import Sequence

from kernelbot.git.repository import Repository
from kernelbot.model.bisection import Commit


def parents_between(repository: Repository, old: str, new: str) -> dict[str, list[str]]:
    """For each commit that `new` has and `old` lacks. Parents come before their children."""
    lines = repository.git("rev-list", "--topo-order", "--reverse", "--parents", new, f"^{old}", "--").splitlines()
    return {commit: parents for commit, *parents in map(str.split, lines)}


def is_ancestor(repository: Repository, old: str, new: str) -> bool:
    return repository.ask("merge-base", "--is-ancestor", old, new) is not None


def described(repository: Repository, commits: Sequence[str]) -> tuple[Commit, ...]:
    shape = ("--no-walk=unsorted", "--encoding=UTF-8", "--format=%s%x00%aN%x00%as")
    printed = repository.run("rev-list", *shape, "--stdin", stdin="\n".join(commits).encode())
    # Each has a line that names the commit, and then the one that was asked for.
    lines = printed.decode(errors="replace").split("\n")[1::2]
    return tuple(Commit(commit, *line.split("\0")) for commit, line in zip(commits, lines, strict=True))
