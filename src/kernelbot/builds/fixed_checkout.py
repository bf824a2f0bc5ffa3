"""A checkout's path that is the same in every build of a project, since a compiler cache goes by paths."""

import hashlib
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from kernelbot.builds import trees
from kernelbot.git.folders import remove, scratch_folder

_MOST_AT_ONCE = 16


@contextmanager
def fixed_root(parent: Path | None, project: str) -> Iterator[Path]:
    """The first of the project's paths that no other build holds. All that is put there is removed afterwards."""
    parent = (parent or Path(tempfile.gettempdir())).resolve()
    name = hashlib.sha256(os.fsencode(f"{os.geteuid()} {project}")).hexdigest()[:12]
    for number in range(_MOST_AT_ONCE):
        folder, lock = parent / f"kernelbot-{name}-{number}", None
        with suppress(OSError, trees.TreeLost):
            lock = trees.own_and_locked(folder)
        if lock is None:
            continue
        with lock:
            root = folder / "checkout"
            if root.exists():  # Its run was killed, and its build may still be writing there.
                remove(folder)
                continue
            with trees.vacated(root):
                yield root
            return
    with scratch_folder(parent) as folder:
        yield folder / "checkout"
