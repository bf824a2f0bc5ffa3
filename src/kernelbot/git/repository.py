"""Runs git."""

import os
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

from kernelbot.model.bisection import Commit
from kernelbot.model.errors import KernelbotError
from kernelbot.model.text import plain

GITLINK = "160000"
"""The mode of a submodule's entry in a tree."""

GIT_LOCATIONS = (
    "GIT_DIR",
    "GIT_COMMON_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_PREFIX",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
)
"""Git sets these for its hooks. They would turn every git command back to the user's repository."""

# No program of the repository's choosing runs, and nothing is written on the side.
_CONFIG: tuple[str, ...] = ("core.hooksPath=/dev/null", "core.fsmonitor=false", "core.splitIndex=false", "gc.auto=0")
# No edit is overlooked.
_CONFIG += ("core.ignoreStat=false", "core.sparseCheckout=false")


class GitError(KernelbotError):
    """A git command failed."""


class Entries(NamedTuple):
    files: list[str]
    submodules: dict[str, str]  # The commit of each, by its path.


@dataclass(frozen=True)
class Repository:
    root: Path

    @classmethod
    def at(cls, path: Path) -> Self:
        """The repository that `path` is in."""
        path = path.resolve()
        for folder in (path, *path.parents):
            if (folder / ".git").exists():
                return cls(folder)
        raise GitError(f"{path} is not in a git repository. Run kernelbot inside your project's checkout.")

    def run(self, *arguments: str | Path, stdin: bytes = b"", env: Mapping[str, str] | None = None) -> bytes:
        """`env` adds to the environment."""
        # Git refuses to discover another user's repository, as in a container, but opens one that is named.
        command: list[str | Path] = ["git", "--no-optional-locks", "--git-dir=.git", "--work-tree=."]
        command += [word for setting in _CONFIG for word in ("-c", setting)]
        inherited = {name: value for name, value in os.environ.items() if name not in GIT_LOCATIONS}
        try:
            done = subprocess.run(
                [*command, *arguments],
                cwd=self.root,
                env={**inherited, **(env or {})},
                input=stdin,
                capture_output=True,
            )
        except OSError as error:
            raise GitError(f"git cannot be run in {self.root}: {error.strerror}. Install git.") from error
        if done.returncode:
            reason = plain(" ".join(done.stderr.decode(errors="replace").split()), 500)
            raise GitError(f"`git {arguments[0]}` failed in {self.root}: {reason}")
        return done.stdout

    def git(self, *arguments: str | Path, stdin: bytes = b"", env: Mapping[str, str] | None = None) -> str:
        return os.fsdecode(self.run(*arguments, stdin=stdin, env=env)).removesuffix("\n")

    def ask(self, *arguments: str | Path) -> str | None:
        """For commands that fail when there is no answer."""
        try:
            return self.git(*arguments)
        except GitError:
            return None

    def records(self, *arguments: str | Path, env: Mapping[str, str] | None = None) -> list[str]:
        """For commands that were given `-z`."""
        return self.git(*arguments, env=env).split("\0")[:-1]

    def has(self, ref: str) -> bool:
        return self._resolve(ref) is not None

    def commit(self, ref: str) -> str:
        if commit := self._resolve(ref):
            return commit
        hint = f"Did you mean `origin/{ref}`?" if self.has(f"origin/{ref}") else "Check the name, or fetch it."
        raise GitError(f"`{ref}` is not a commit in {self.root}. {hint}")

    def tree(self, commit: str) -> str:
        return self.git("rev-parse", f"{commit}^{{tree}}")

    def parents(self, commit: str) -> list[str]:
        """Read from the commit itself, which names them even where a shallow clone lacks them."""
        header = self.git("cat-file", "commit", commit).partition("\n\n")[0]
        return [line.removeprefix("parent ") for line in header.split("\n") if line.startswith("parent ")]

    def read(self, commit: str, path: str) -> bytes | None:
        """A file of a commit, through symbolic links. None if it has no such file."""
        answer = self.run("cat-file", "--batch", "--follow-symlinks", stdin=os.fsencode(f"{commit}:{path}\n"))
        header, _, content = answer.partition(b"\n")
        return content[:-1] if header.split()[1:2] == [b"blob"] else None

    def path(self, name: str) -> Path:
        """Where a file of the git folder is, also for submodules and linked work trees."""
        return (self.root / self.git("rev-parse", "--git-path", name)).resolve()

    def size(self, commit: str, path: str) -> int:
        """Of what `read` would give."""
        answer = self.git("cat-file", "--batch-check", "--follow-symlinks", stdin=os.fsencode(f"{commit}:{path}\n"))
        return int(answer.split()[2]) if answer.split()[1:2] == ["blob"] else 0

    def index(self, env: Mapping[str, str] | None = None) -> Entries:
        return _entries(self.records("ls-files", "--stage", "-z", env=env), commit_column=1)

    def entries(self, commit: str) -> Entries:
        return _entries(self.records("ls-tree", "-r", "-z", commit), commit_column=2)

    def submodule(self, path: str) -> "Repository | None":
        """None unless it is checked out."""
        return Repository(self.root / path) if (self.root / path / ".git").exists() else None

    def _resolve(self, ref: str) -> str | None:
        return self.ask("rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}")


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


def _entries(records: list[str], commit_column: int) -> Entries:
    entries = Entries([], {})
    for record in records:
        columns, _, path = record.partition("\t")
        if columns.startswith(GITLINK):
            entries.submodules[path] = columns.split()[commit_column]
        else:
            entries.files.append(path)
    return entries
