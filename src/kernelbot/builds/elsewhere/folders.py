"""A folder of sources as it is on disk, be it a git checkout or not, and what differs between two."""

import filecmp
import os
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Self

from kernelbot.git import changes
from kernelbot.git.changes import FileChange
from kernelbot.git.folders import files_under
from kernelbot.git.repository import GitError, Repository
from kernelbot.git.workspace import BUILD_FOLDER_SIGNS, Checkout
from kernelbot.model.paths import BUILD_FILE
from kernelbot.source.files import LINE_MARKER, is_source


class SourceFolder(NamedTuple):
    checkout: Checkout
    repository: Repository | None = None
    commit: str | None = None  # None unless the files are just that commit's.

    @classmethod
    def at(cls, root: Path, apart: Path | None = None) -> Self:
        """`apart` is the other side's, which may lie inside. Raises GitError."""
        if not (root / ".git").exists():
            files = [file for file, _ in files_under(root) if is_within(root / file, root, apart)]
            return cls(Checkout(root, _written_by_hand(root, files, _is_text)))
        repository = Repository(root)
        tracked = repository.records("ls-files", "--recurse-submodules", "-z")
        new = _written_by_hand(root, repository.records("ls-files", "--others", "--exclude-standard", "-z"), is_source)
        is_clean = not new and _is_clean(repository)
        present = [file for file in dict.fromkeys(tracked) if os.path.lexists(root / file)]
        return cls(Checkout(root, [*present, *new], new), repository, repository.commit("HEAD") if is_clean else None)

    @property
    def root(self) -> Path:
        return self.checkout.root

    def differs(self, file: str, other: "SourceFolder") -> bool:
        with suppress(OSError):
            return not filecmp.cmp(self.root / file, other.root / file, shallow=False)
        return True


class Differences(NamedTuple):
    store: Repository
    head_tree: str
    files: list[FileChange]


def is_within(path: Path, root: Path, apart: Path | None) -> bool:
    return path.is_relative_to(root) and not (apart and root in apart.parents and path.is_relative_to(apart))


def differences(base: SourceFolder, head: SourceFolder, also: Collection[str], scratch: Path) -> Differences:
    """Of their sources and build files, and of `also`. The two need share no history, and neither is written to."""
    store = Repository(scratch)
    store.git("init", "--quiet", "--template=")
    store.git("config", "core.compression", "0")
    old, new = (
        _tree(store, side.root, [file for file in side.checkout.files if _is_text(file) or file in also])
        for side in (base, head)
    )
    return Differences(store, new, list(changes.changes(store, old, new)))


def _is_clean(repository: Repository) -> bool:
    """The checkout may be a download, so none of its filters runs, and nothing is fetched for it."""
    filters = (repository.ask("config", "--name-only", "--get-regexp", r"^filter\.") or "").splitlines()
    env = {"GIT_ALLOW_PROTOCOL": "", "GIT_CONFIG_COUNT": str(len(filters))}
    for number, name in enumerate(filters):
        env |= {f"GIT_CONFIG_KEY_{number}": name, f"GIT_CONFIG_VALUE_{number}": ""}
    with suppress(GitError):
        repository.run(
            "diff", "--quiet", "--no-ext-diff", "--no-textconv", "--ignore-submodules=dirty", "HEAD", env=env
        )
        return True
    return False


def _tree(store: Repository, root: Path, files: Iterable[str]) -> str:
    """A link may lead anywhere on the machine, so none is followed."""
    paths = {file: root / file for file in files if "\n" not in file}
    paths = {file: path for file, path in paths.items() if not path.is_symlink() and os.access(path, os.R_OK)}
    paths = {file: path for file, path in paths.items() if path.is_file()}
    listed = os.fsencode("".join(f"{path}\n" for path in paths.values()))
    blobs = store.git("hash-object", "-w", "--no-filters", "--stdin-paths", stdin=listed).split()
    entries = "".join(f"100644 {blob}\t{file}\0" for blob, file in zip(blobs, paths, strict=True))
    store.git("read-tree", "--empty")
    store.git("update-index", "-z", "--index-info", stdin=os.fsencode(entries))
    return store.git("write-tree")


def _is_text(file: str) -> bool:
    return is_source(file) or file.endswith((".in", ".py")) or bool(BUILD_FILE.fullmatch(file))


def _written_by_hand(root: Path, files: list[str], is_wanted: Callable[[str], bool]) -> list[str]:
    """Of files that git does not vouch for, those that lie in no build folder and come from no template."""
    parts = (file.rpartition("/") for file in files)
    built = tuple(f"{folder}/" for folder, _, name in parts if name in BUILD_FOLDER_SIGNS)
    wanted = (file for file in files if is_wanted(file) and not file.startswith(built) and "CMakeFiles/" not in file)
    return sorted(file for file in wanted if not _is_generated(root / file))


def _is_generated(path: Path) -> bool:
    with suppress(OSError):
        if path.is_file():
            with path.open(errors="replace") as text:
                return bool(LINE_MARKER.match(text.readline(4096)))
    return True
