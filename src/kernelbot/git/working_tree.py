"""Makes a commit of the user's working tree, and writes nothing into their repository."""

import os
import shutil
import tempfile
from pathlib import Path
from typing import NamedTuple

from kernelbot.git.repository import GITLINK, Repository

COMPILED = (".o", ".obj", ".bc", ".mod", ".smod")
"""Left over from another build, these would let Make skip the sources that they came from."""

BUILD_FOLDER_SIGNS = ("CMakeCache.txt", "build.ninja")

_IDENTITY = {f"GIT_{role}_{part}": "kernelbot" for role in ("AUTHOR", "COMMITTER") for part in ("NAME", "EMAIL")}


class WorkingTree(NamedTuple):
    commit: str
    untracked: list[Path]  # Those of its files that only the user's folder has, as absolute paths.


def commit(repository: Repository, store: Repository) -> WorkingTree:
    """Commits, in `store` alone, what `git add --all` would add in the repository and in its submodules."""
    index = Path(tempfile.mkdtemp(dir=store.root)) / "index"
    if (original := repository.path("index")).exists():
        shutil.copy2(original, index)
    env = {"GIT_INDEX_FILE": str(index), "GIT_OBJECT_DIRECTORY": str(store.path("objects")), **_IDENTITY}

    def update_index(option: str, paths: list[str]) -> None:
        if paths:
            listed = os.fsencode("".join(f"{path}\0" for path in paths))
            repository.git("update-index", option, "-z", "--stdin", stdin=listed, env=env)

    overlooked = _overlooked(repository, env)
    update_index("--no-assume-unchanged", overlooked)
    update_index("--no-skip-worktree", overlooked)
    repository.git("add", "--update", env=env)
    new_files = _without_build_products(repository.records("ls-files", "--others", "--exclude-standard", "-z", env=env))
    update_index("--add", new_files)
    untracked = [repository.root / path for path in new_files]
    for path in repository.index(env).submodules:
        if submodule := repository.submodule(path):
            inner = commit(submodule, store)
            repository.git("update-index", "--cacheinfo", f"{GITLINK},{inner.commit},{path}", env=env)
            untracked += inner.untracked
    tree, parent = repository.git("write-tree", env=env), repository.commit("HEAD")
    if tree == repository.tree(parent):
        return WorkingTree(parent, untracked)
    made = repository.git("commit-tree", "--no-gpg-sign", "-p", parent, "-m", "Working tree", tree, env=env)
    return WorkingTree(made, untracked)


def _overlooked(repository: Repository, env: dict[str, str]) -> list[str]:
    """The files whose edits git was told to ignore. Those that a sparse checkout leaves out are not deleted."""
    tagged = (record.partition(" ") for record in repository.records("ls-files", "-v", "-z", env=env))
    return [path for tag, _, path in tagged if tag == "h" or (tag in "Ss" and os.path.lexists(repository.root / path))]


def _without_build_products(untracked: list[str]) -> list[str]:
    """Git lists a nested repository with a closing slash. Those are left out as well."""
    parts = (path.rpartition("/") for path in untracked)
    build_folders = tuple(f"{folder}/" for folder, _, name in parts if name in BUILD_FOLDER_SIGNS)
    products = (*COMPILED, *BUILD_FOLDER_SIGNS, "/")
    return [path for path in untracked if not (path.endswith(products) or path.startswith(build_folders))]
