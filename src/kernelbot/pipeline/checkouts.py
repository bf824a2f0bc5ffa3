"""Where to look for the sources of two builds that somebody else made. It reads no source yet."""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from kernelbot.git.repository import GitError, Repository
from kernelbot.model.errors import BadInput
from kernelbot.model.text import plain
from kernelbot.pipeline.given import Build, Given, printable


class Lead(NamedTuple):
    root: Path | None
    is_named: bool = False
    is_pinned: bool = False  # It is a checkout of the very commit that the workflow compares.
    problem: str | None = None  # With a root, that was refused.


def leads(base: Build, head: Build) -> tuple[Lead, Lead]:
    """Raises BadInput for a named folder that is not there."""
    old, new = _named(base.given, head.given), _named(head.given, base.given)
    before, after = _lead(base, old, "the base", head.given.commits), _lead(head, new, "head", ())
    if before.root is None or before.root != after.root or (old and new):
        return before, after
    # At most one of them was built from the files as they are now, and only its owner can say which.
    shared = Lead(None, problem="both binaries lie in one checkout")
    return before if old else shared, after if after.is_named else shared


def _named(given: Given, other: Given) -> Path | None:
    """Reports name a file from the top of its repository, unless both sides are folders of one."""
    if not given.source:
        return None
    if not (folder := Path(given.source).resolve()).is_dir():
        source, build = (plain(printable(path)) for path in (given.source, given.build))
        raise BadInput(f"{source} is not a folder. Name the one that holds the sources of {build}.")
    around, is_shared = _checkout(folder), other.source and _checkout(Path(other.source)) == _checkout(folder)
    return around.root if around and not is_shared and _tracks(around, folder) else folder


def _lead(build: Build, named: Path | None, side: str, other_sides: tuple[str, ...]) -> Lead:
    given = build.given
    if build.measurement.snapshot.graph:
        return Lead(None)
    if not build.measurement.snapshot.kernels:
        return Lead(None, problem=f"{side} has no kernels")
    if named:
        repository = Repository(named) if (named / ".git").exists() else None
    elif build.code is None:
        return Lead(None, problem=f"{side} is a saved scan")
    elif (repository := _checkout(given.path)) is None:
        return Lead(None, problem=f"{side} lies in no git checkout")
    root = repository.root if repository else named
    commit = repository.ask("rev-parse", "HEAD") if repository and given.commits else None
    if commit in given.commits:
        return Lead(root, is_named=True, is_pinned=True)
    # Annotations go on head's lines. The base may be any commit of its branch.
    if commit and (commit in other_sides or not other_sides):
        problem = f"the checkout is at {commit[:7]}, and {side} is {given.commits[0][:7]}"
        return Lead(root if named else None, bool(named), problem=problem)
    binary = given.path / build.measurement.snapshot.kernels[0].binary if given.path.is_dir() else given.path
    if repository and not named and _tracks(repository, binary):
        return Lead(None, problem=f"{side} is a committed file")
    return Lead(root, bool(named))


def _checkout(path: Path) -> Repository | None:
    with suppress(GitError):
        return Repository.at(path)
    return None


def _tracks(repository: Repository, path: Path) -> bool:
    return bool(repository.ask("ls-files", "--", f":(literal){path.resolve()}"))
