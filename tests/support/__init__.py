"""What tests of several parts share."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
SOURCES = ROOT / "tests/fixtures/sources"
BINARIES = ROOT / "tests/fixtures/binaries"


def case(name):
    """The base and head binaries of a case."""
    return BINARIES / name / "base/app", BINARIES / name / "head/app"


def kernelbot(*arguments, cwd=None, env=None):
    """Run the command as a user does. `env` adds to the environment."""
    command = [sys.executable, "-m", "kernelbot", *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, env=os.environ | (env or {}), capture_output=True, text=True, check=False)


def git(repository, *arguments):
    command = ["git", "-C", repository, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()


def commit(repository, files=None, message="Change"):
    """Write `files` (None deletes one) and commit everything, in a new repository if need be."""
    if not (repository / ".git").exists():
        repository.mkdir(parents=True, exist_ok=True)
        git(repository, "init", "-b", "main")
    for name, content in (files or {}).items():
        path = repository / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            path.unlink()
        elif isinstance(content, Path):
            shutil.copy(content, path)
        else:
            path.write_text(content)
    git(repository, "add", "--all")
    git(repository, "commit", "--allow-empty", "-m", message)
    return git(repository, "rev-parse", "HEAD")


def case_repository(repository, name):
    """A case's sources as a repository: the base on `main`, and head on `change`, which is checked out."""
    base, head = ({path.name: path for path in (SOURCES / name / side).iterdir()} for side in ("base", "head"))
    base_commit = commit(repository, base, "Base")
    git(repository, "switch", "-c", "change")
    return base_commit, commit(repository, dict.fromkeys(base) | head, "Head")
