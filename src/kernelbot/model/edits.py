"""What git says a change did to the sources."""

from collections.abc import Mapping
from typing import NamedTuple


class Hunk(NamedTuple):
    """The numbers of an `@@ -a,b +c,d @@` line in a diff without context."""

    base_start: int
    base_count: int
    head_start: int
    head_count: int


class FileEdit(NamedTuple):
    head_path: str | None  # None for a deleted file.
    hunks: tuple[Hunk, ...]


Edits = Mapping[str, FileEdit]
"""By path in the base. A file that is absent was not edited."""


def follow(edits: Edits, file: str, line: int) -> tuple[str, int] | None:
    """Where a line of the base stands in head. A rewritten line counts only if its hunk kept its length."""
    if file not in edits:
        return file, line
    head_path, hunks = edits[file]
    if head_path is None:
        return None
    shift = 0
    for hunk in hunks:
        # A hunk that removes nothing names the line before the insertion.
        if line < hunk.base_start + (hunk.base_count == 0):
            break
        if line < hunk.base_start + hunk.base_count and hunk.base_count != hunk.head_count:
            return None
        shift += hunk.head_count - hunk.base_count
    return head_path, line + shift
