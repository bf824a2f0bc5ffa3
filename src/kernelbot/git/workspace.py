"""Checkouts of kernelbot's own, which borrow the user's git objects and never write to them."""

import os
import shutil
import tempfile
import threading
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from kernelbot.git import submodules
from kernelbot.git.folders import remove
from kernelbot.git.repository import GITLINK, GitError, Repository
from kernelbot.git.submodules import Submodule

COMPILED = (".o", ".obj", ".bc", ".mod", ".smod")
"""Left over from another build, these would let Make skip the sources that they came from."""

BUILD_FOLDER_SIGNS = ("CMakeCache.txt", "build.ninja")

_IDENTITY = {f"GIT_{role}_{part}": "kernelbot" for role in ("AUTHOR", "COMMITTER") for part in ("NAME", "EMAIL")}


class Checkout(NamedTuple):
    root: Path
    files: list[str]  # Those of its commit, in submodules too.
    untracked: Sequence[str] = ()  # Those of them that come from the user's working tree alone, oldest first.


class Blob(NamedTuple):
    """What a commit has at one path."""

    mode: str
    name: str  # Empty for a submodule, whose files stand for it.

    @property
    def is_file(self) -> bool:
        return self.mode.startswith("100")

    @property
    def is_submodule(self) -> bool:
        return self.mode == GITLINK


class WorkingTree(NamedTuple):
    commit: str
    untracked: list[Path]  # Those of its files that only the user's folder has, as absolute paths.


class Workspace:
    """`store` sees the objects of the user's repository and of all its submodules, and takes the new ones."""

    def __init__(self, user: Repository, folder: Path) -> None:
        self.user = user
        self.folder = folder
        self._lenders = sorted(set(_object_folders(user)))
        self._format = user.git("rev-parse", "--show-object-format")
        self.origin = submodules.without_credentials(user.ask("config", "remote.origin.url") or str(user.root))
        self._is_partial = user.ask("config", "remote.origin.promisor") == "true"
        self._fetching = threading.Lock()
        self._untracked: dict[str, list[str]] = {}  # By commit.
        self.store = self._new_repository(folder / "store", self.origin)
        self._lenders.append(self.store.path("objects"))

    def commit(self, ref: str | None) -> str:
        """None is the working tree."""
        if ref:
            return self.user.commit(ref)
        commit, untracked = commit_working_tree(self.user, self.store)
        untracked.sort(key=lambda path: path.lstat().st_mtime_ns)
        self._untracked[commit] = [str(path.relative_to(self.user.root)) for path in untracked]
        return commit

    def untracked(self, commit: str) -> Sequence[str]:
        """The files of a commit that come from the user's working tree alone, oldest first."""
        return self._untracked.get(commit, ())

    def blobs(self, commit: str, origin: str | None = None) -> dict[str, Blob]:
        """All that a checkout of `commit` would hold, by path."""
        origin = origin or self.origin
        records = (record.partition("\t") for record in self.store.records("ls-tree", "-r", "-z", commit))
        blobs = {path: Blob(*columns.split()[::2]) for columns, _, path in records}
        has_submodules = any(blob.is_submodule for blob in blobs.values())
        for submodule in submodules.pinned(self.store, commit, origin) if has_submodules else ():
            blobs[submodule.path] = Blob(GITLINK, "")
            self._fetch(submodule)
            if self.store.has(submodule.commit):
                inner = self.blobs(submodule.commit, submodule.url or origin)
                blobs |= {f"{submodule.path}/{path}": blob for path, blob in inner.items()}
        return blobs

    @contextmanager
    def checkout(self, commit: str, name: str) -> Iterator[Checkout]:
        """In a folder of its own, which takes the build's other files too, and is removed afterwards."""
        folder = Path(tempfile.mkdtemp(prefix=f"{name}-", dir=self.folder))
        try:
            yield self.fill(folder / "checkout", commit)
        finally:
            remove(folder)

    def fill(self, root: Path, commit: str, only: Collection[str] | None = None) -> Checkout:
        """Makes `root` a checkout of `commit`. One that an earlier run made needs `only` some files written."""
        repository = self._new_repository(root, self.origin)
        tags = self.user.run("for-each-ref", "--format=%(objectname) %(refname)", "refs/tags")
        (root / ".git/packed-refs").write_bytes(tags)  # Builds call `git describe`.
        return Checkout(root, self._fill(repository, commit, self.origin, only), self.untracked(commit))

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

    def _fill(self, repository: Repository, commit: str, origin: str, only: Collection[str] | None) -> list[str]:
        repository.git("read-tree", "--reset", *(["-u"] if only is None else []), "--no-recurse-submodules", commit)
        repository.git("update-ref", "--no-deref", "HEAD", commit)
        files, has_submodules = repository.index()
        if only and (listed := "".join(f"{file}\0" for file in files if file in only)):
            repository.git("checkout-index", "--force", "--index", "-z", "--stdin", stdin=os.fsencode(listed))
        for submodule in submodules.pinned(repository, commit, origin) if has_submodules else ():
            if submodule.url and only is None:
                repository.git("config", "--add", "submodule.active", f":(literal){submodule.path}")
            self._fetch(submodule)
            if self.store.has(submodule.commit):
                url, prefix = submodule.url or origin, f"{submodule.path}/"
                inner = self._new_repository(repository.root / submodule.path, url)
                its_own = only and {path.removeprefix(prefix) for path in only if path.startswith(prefix)}
                files += [prefix + file for file in self._fill(inner, submodule.commit, url, its_own)]
        return files

    def _fetch(self, submodule: Submodule) -> None:
        path, commit, url = submodule
        if url is None or self.store.has(commit):
            return
        no_passwords = {"GIT_TERMINAL_PROMPT": "0", "GIT_ASKPASS": "true"}
        env = submodules.FETCH_ENVIRONMENT | no_passwords
        try:
            with self._fetching:
                self.store.git("config", "credential.helper", "")
                self.store.git("fetch", "--quiet", "--depth=1", "--no-tags", "--", url, commit, env=env)
        except GitError as error:
            raise GitError(
                f"Submodule {path!r} needs commit {commit}, which your checkout lacks. {error} "
                "Run `git submodule update --init --recursive`, and fetch that commit in the submodule."
            ) from error


def commit_working_tree(repository: Repository, store: Repository) -> WorkingTree:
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
            inner = commit_working_tree(submodule, store)
            repository.git("update-index", "--cacheinfo", f"{GITLINK},{inner.commit},{path}", env=env)
            untracked += inner.untracked
    tree, parent = repository.git("write-tree", env=env), repository.commit("HEAD")
    if tree == repository.tree(parent):
        return WorkingTree(parent, untracked)
    made = repository.git("commit-tree", "--no-gpg-sign", "-p", parent, "-m", "Working tree", tree, env=env)
    return WorkingTree(made, untracked)


def _object_folders(repository: Repository) -> Iterator[Path]:
    yield repository.path("objects")
    # Submodules that only the base uses, or that are not checked out, are still kept here.
    for folder, children, files in os.walk(repository.path("modules")):
        if "HEAD" in files and "objects" in children:
            yield Path(folder, "objects")
            children[:] = {"modules"}.intersection(children)
    for path in repository.index().submodules:
        if submodule := repository.submodule(path):
            yield from _object_folders(submodule)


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
