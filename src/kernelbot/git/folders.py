"""Folders of kernelbot's own."""

import fcntl
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from kernelbot.model.errors import BadSettings


@contextmanager
def scratch_folder(parent: Path | None) -> Iterator[Path]:
    """A new folder under `parent`, or under the temporary folder, that is removed afterwards."""
    try:
        if parent:
            parent.mkdir(parents=True, exist_ok=True)
        folder = Path(tempfile.mkdtemp(prefix="kernelbot-", dir=parent)).resolve()
    except OSError as error:
        raise BadSettings(f"{error.filename} cannot be made: {error.strerror}. Set `work-dir`.") from error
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


def locked(path: Path) -> BinaryIO | None:
    """The file, locked until it is closed. None where somebody else holds it, or has just removed it."""
    lock = path.open("ab")
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if os.path.samestat(os.fstat(lock.fileno()), path.stat()):
            return lock
    except (BlockingIOError, FileNotFoundError):
        pass
    lock.close()
    return None


def files_under(root: Path) -> Iterator[tuple[str, os.stat_result]]:
    """By their paths from `root`, without git's own. No link is followed."""
    for folder, children, names in os.walk(root):
        children[:] = set(children) - {".git"}
        prefix = f"{folder}/".removeprefix(f"{root}/")
        for name in names:
            with suppress(OSError):  # A build may be running there.
                yield prefix + name, os.lstat(f"{folder}/{name}")


def disk_use(folder: Path) -> int:
    return sum(status.st_size for _, status in files_under(folder))
