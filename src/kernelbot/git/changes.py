"""What differs between two commits, inside submodules too."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from kernelbot.git.repository import GITLINK, Repository
from kernelbot.model.edits import Edits, FileEdit, Hunk
from kernelbot.settings import paths

_HUNK = re.compile(rb"^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@", re.MULTILINE)


class FileChange(NamedTuple):
    """A path is None on the side that lacks the file."""

    base_path: str | None
    head_path: str | None
    base_object: str
    head_object: str
    is_submodule: bool  # One whose two versions cannot be compared, so that anything in it may have changed.

    @property
    def paths(self) -> list[str]:
        return [path for path in (self.base_path, self.head_path) if path]

    def contents(self, store: Repository) -> tuple[bytes, bytes]:
        """In the base and in head. Empty where the file is lacking."""
        base = store.run("cat-file", "blob", self.base_object) if self.base_path and not self.is_submodule else b""
        head = store.run("cat-file", "blob", self.head_object) if self.head_path and not self.is_submodule else b""
        return base, head


def changes(store: Repository, base: str, head: str, prefix: str = "") -> Iterator[FileChange]:
    records = iter(store.records("diff-tree", "-r", "-z", "--find-renames", "--ignore-submodules=none", base, head))
    for record in records:
        base_mode, head_mode, old, new, status = record.removeprefix(":").split()
        base_path = prefix + next(records)
        head_path = prefix + next(records) if status.startswith("R") else base_path
        if base_mode == head_mode == GITLINK and base_path == head_path and store.has(old) and store.has(new):
            yield from changes(store, old, new, f"{base_path}/")
        else:
            sides = (None if status == "A" else base_path, None if status == "D" else head_path)
            yield FileChange(*sides, old, new, GITLINK in (base_mode, head_mode))


def affect_kernels(changed: Sequence[FileChange], patterns: Sequence[str]) -> bool:
    """By the `paths` setting."""
    names = (path for change in changed for path in change.paths)
    return paths.affects_kernels(patterns, names) or any(change.is_submodule for change in changed)


def edits(store: Repository, changed: Sequence[FileChange], files: set[str]) -> Edits:
    """What became of `files` of the base."""
    return {
        change.base_path: FileEdit(change.head_path, _hunks(store, change) if change.head_path else ())
        for change in changed
        if change.base_path and change.base_path in files and not change.is_submodule
    }


def _hunks(store: Repository, change: FileChange) -> tuple[Hunk, ...]:
    # Each option that shapes the hunks is spelt out, since the user's git settings apply here too.
    shape = ("--unified=0", "--inter-hunk-context=0", "--histogram", "--ignore-all-space", "--text")
    plain = ("--no-color", "--no-ext-diff", "--no-textconv")
    diff = store.run("diff", *shape, *plain, change.base_object, change.head_object)
    return tuple(Hunk(*(int(number or 1) for number in numbers)) for numbers in _HUNK.findall(diff))
