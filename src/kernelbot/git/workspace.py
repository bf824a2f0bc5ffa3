"""Checkouts of kernelbot's own, which borrow the user's git objects and never write to them."""

import os
import re
import shutil
import subprocess
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from kernelbot.git.repository import GITLINK, GitError, Repository
from kernelbot.model.errors import KernelbotError

COMPILED = (".o", ".obj", ".bc", ".mod", ".smod")
"""Left over from another build, these would let Make skip the sources that they came from."""

_BUILD_FOLDER_SIGNS = ("CMakeCache.txt", "build.ninja")
_IDENTITY = {f"GIT_{role}_{part}": "kernelbot" for role in ("AUTHOR", "COMMITTER") for part in ("NAME", "EMAIL")}


class Checkout(NamedTuple):
    root: Path
    files: list[str]  # Those that git tracks, in submodules too.


@contextmanager
def scratch_folder(parent: Path | None) -> Iterator[Path]:
    """A new folder under `parent`, or under the temporary folder, that is removed afterwards."""
    try:
        if parent:
            parent.mkdir(parents=True, exist_ok=True)
        folder = Path(tempfile.mkdtemp(prefix="kernelbot-", dir=parent)).resolve()
    except OSError as error:
        raise KernelbotError(f"{error.filename} cannot be made: {error.strerror}. Set `work-dir`.") from error
    try:
        (folder / ".gitignore").write_text("*\n")  # It may lie inside the working tree.
        yield folder
    finally:
        remove(folder)


def remove(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    if folder.exists():  # Package managers make their folders read-only.
        subprocess.run(["chmod", "-R", "u+rwX", folder], capture_output=True)
        shutil.rmtree(folder, ignore_errors=True)


class Workspace:
    """`store` sees the objects of the user's repository and of all its submodules, and takes the new ones."""

    def __init__(self, user: Repository, folder: Path) -> None:
        self.user = user
        self.folder = folder
        self._lenders = sorted(set(_object_folders(user)))
        self._format = user.git("rev-parse", "--show-object-format")
        self._origin = _without_credentials(user.ask("config", "remote.origin.url") or str(user.root))
        self._is_partial = user.ask("config", "remote.origin.promisor") == "true"
        self._fetching = threading.Lock()
        self.store = self._new_repository(folder / "store", self._origin)
        self._lenders.append(self.store.path("objects"))

    def commit_working_tree(self, repository: Repository) -> str:
        """A commit, in the store alone, of what `git add --all` would add there and in the submodules."""
        index = Path(tempfile.mkdtemp(dir=self.folder)) / "index"
        if (original := repository.path("index")).exists():
            shutil.copy2(original, index)
        env = {"GIT_INDEX_FILE": str(index), "GIT_OBJECT_DIRECTORY": str(self._lenders[-1]), **_IDENTITY}
        repository.git("add", "--update", env=env)
        untracked = repository.records("ls-files", "--others", "--exclude-standard", "-z", env=env)
        new_files = os.fsencode("".join(f"{path}\0" for path in _without_build_products(untracked)))
        repository.git("update-index", "--add", "-z", "--stdin", stdin=new_files, env=env)
        for path in repository.index(env)[1]:
            if submodule := repository.submodule(path):
                entry = f"{GITLINK},{self.commit_working_tree(submodule)},{path}"
                repository.git("update-index", "--cacheinfo", entry, env=env)
        tree, parent = repository.git("write-tree", env=env), repository.commit("HEAD")
        if tree == repository.tree(parent):
            return parent
        return repository.git("commit-tree", "--no-gpg-sign", "-p", parent, "-m", "Working tree", tree, env=env)

    def check_out(self, commit: str, root: Path) -> Checkout:
        repository = self._new_repository(root, self._origin)
        tags = self.user.run("for-each-ref", "--format=%(objectname) %(refname)", "refs/tags")
        (root / ".git/packed-refs").write_bytes(tags)  # Builds call `git describe`.
        return Checkout(root, self._fill(repository, commit))

    def _new_repository(self, root: Path, origin: str) -> Repository:
        root.mkdir(parents=True, exist_ok=True)
        repository = Repository(root)
        repository.git("init", "--quiet", "--template=", f"--object-format={self._format}")
        repository.git("config", "remote.origin.url", origin)
        if self._is_partial:
            repository.git("config", "remote.origin.promisor", "true")
        (root / ".git/objects/info/alternates").write_bytes(b"".join(bytes(path) + b"\n" for path in self._lenders))
        cuts = [path for objects in self._lenders if (path := objects.with_name("shallow")).exists()]
        if cuts:
            (root / ".git/shallow").write_bytes(b"".join(path.read_bytes() for path in cuts))
        return repository

    def _fill(self, repository: Repository, commit: str) -> list[str]:
        repository.git("read-tree", "--reset", "-u", "--no-recurse-submodules", commit)
        repository.git("update-ref", "--no-deref", "HEAD", commit)
        files, submodules = repository.index()
        for path, pinned in submodules.items():
            url = _submodule_url(repository, path)
            if url and not self.store.has(pinned):
                self._fetch(path, url, pinned)
            if self.store.has(pinned):
                submodule = self._new_repository(repository.root / path, url or self._origin)
                files += [f"{path}/{file}" for file in self._fill(submodule, pinned)]
        return files

    def _fetch(self, path: str, url: str, commit: str) -> None:
        # The change chooses the URL, so it gets the protocols that git allows a submodule, and no stored password.
        env = {"GIT_PROTOCOL_FROM_USER": "0", "GIT_TERMINAL_PROMPT": "0", "GIT_ASKPASS": "true"}
        self.store.git("config", "credential.helper", "")
        try:
            with self._fetching:
                self.store.git("fetch", "--quiet", "--depth=1", "--no-tags", "--", url, commit, env=env)
        except GitError as error:
            raise GitError(
                f"Submodule {path!r} needs commit {commit}, which your checkout lacks. {error} "
                "Run `git submodule update --init --recursive`, and fetch that commit in the submodule."
            ) from error


def _object_folders(repository: Repository) -> Iterator[Path]:
    yield repository.path("objects")
    # Submodules that only the base uses, or that are not checked out, are still kept here.
    for folder, children, files in os.walk(repository.path("modules")):
        if "HEAD" in files and "objects" in children:
            yield Path(folder, "objects")
            children[:] = {"modules"}.intersection(children)
    for path in repository.index()[1]:
        if submodule := repository.submodule(path):
            yield from _object_folders(submodule)


def _submodule_url(repository: Repository, path: str) -> str | None:
    """None for a submodule that `git submodule update --init` would leave out."""
    entries = repository.ask("config", "-z", "--file", ".gitmodules", "--get-regexp", r"^submodule\..*\.path$") or ""
    for entry in entries.split("\0"):
        key, _, value = entry.partition("\n")
        if value == path:
            section = key.removesuffix(".path")
            repository.ask("--literal-pathspecs", "submodule", "init", "--", path)  # Resolves a relative URL.
            if repository.ask("config", f"{section}.update") != "none":
                return repository.ask("config", f"{section}.url")
    return None


def _without_credentials(url: str) -> str:
    return re.sub(r"^(https?://)[^/]*@", r"\1", url)


def _without_build_products(untracked: list[str]) -> list[str]:
    """Git lists a nested repository with a closing slash. Those are left out as well."""
    parts = (path.rpartition("/") for path in untracked)
    build_folders = tuple(f"{folder}/" for folder, _, name in parts if name in _BUILD_FOLDER_SIGNS)
    products = (*COMPILED, *_BUILD_FOLDER_SIGNS, "/")
    return [path for path in untracked if not (path.endswith(products) or path.startswith(build_folders))]
