"""A built checkout as one archive, and throwaway copies of it for timed runs.

A program may hold the path at which it was built, so a copy is always unpacked at that path.
"""

import hashlib
import os
import stat
import tarfile
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from io import BufferedIOBase
from itertools import count
from pathlib import Path
from typing import BinaryIO

import zstandard

from kernelbot.builds import record
from kernelbot.builds.recipe import Measurement
from kernelbot.builds.shell.job import Stopped
from kernelbot.git.folders import locked, remove
from kernelbot.model.errors import KernelbotError

LOCK = "lock"
"""Beside a checkout. Whoever holds it has the checkout's path to themselves."""

SET_ASIDE = "set-aside"
"""Where a checkout that `--incremental` keeps lies while a copy takes its place."""


class TreeLost(KernelbotError):
    """The archive is gone, or is not the one that the build wrote. Only another build helps."""


def pack(root: Path, archive: Path) -> str:
    """Gives the archive's digest. Raises OSError."""

    def without_the_record(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
        return None if member.name == f"./{record.FOLDER}" else member

    archive.parent.mkdir(parents=True, exist_ok=True)
    try:
        with archive.open("w+b") as file:
            compressing = zstandard.ZstdCompressor(level=1, threads=-1).stream_writer(file, closefd=False)
            with compressing as stream, tarfile.open(fileobj=stream, mode="w|") as tar:
                tar.add(root, ".", filter=without_the_record)
            return _digest(file)
    except BaseException:
        with suppress(OSError):
            archive.unlink()
        raise


def is_intact(built: Measurement) -> bool:
    with suppress(TreeLost), _opened(built):
        return True
    return False


@contextmanager
def unpacked(
    built: Measurement, stop: threading.Event | None = None, waiting: Callable[[], object] = lambda: None
) -> Iterator[Path]:
    """A copy at `built.tree_root`, which is removed afterwards. Raises TreeLost, and Stopped once `stop` is set.

    Another run may be using the same cached base. Then `waiting` is called once, and this one waits for its turn.
    """
    root = Path(built.tree_root or "")
    if not (root.is_absolute() and root.name == "checkout" and root.parent.name.startswith("kernelbot-")):
        raise TreeLost("The built tree was not kept.")
    with ExitStack() as held:
        try:
            held.enter_context(_claimed(root.parent, stop or threading.Event(), waiting))
            held.enter_context(vacated(root))
            with _opened(built) as archive:
                _extract(archive, root)
        except (OSError, tarfile.TarError, zstandard.ZstdError) as error:
            reason = error.strerror if isinstance(error, OSError) else error
            raise TreeLost(f"The built tree cannot be unpacked at {root}: {reason}.") from error
        yield root


@contextmanager
def _opened(built: Measurement) -> Iterator[BinaryIO]:
    if not (built.tree and Path(built.tree).is_file() and os.access(built.tree, os.R_OK)):
        raise TreeLost("The built tree is no longer kept.")
    with Path(built.tree).open("rb") as archive:
        if _digest(archive) != built.tree_digest:
            raise TreeLost("The kept tree is not the one that was built.")
        archive.seek(0)
        yield archive


def _digest(archive: BufferedIOBase) -> str:
    archive.seek(0)
    return hashlib.file_digest(archive, "sha256").hexdigest()


@contextmanager
def _claimed(folder: Path, stop: threading.Event, waiting: Callable[[], object]) -> Iterator[None]:
    for attempt in count():
        if lock := own_and_locked(folder):
            with lock:
                yield
            return
        if attempt == 0:
            waiting()
        if stop.wait(0.2):
            raise Stopped


def own_and_locked(folder: Path) -> BinaryIO | None:
    """The folder's name is no secret, so in a shared temporary folder somebody else may have made it first."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with suppress(FileExistsError):
        folder.mkdir(mode=0o700)
    try:
        status = folder.lstat()
        if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.geteuid() or status.st_mode & 0o022:
            raise TreeLost(f"The built tree has to run in {folder}, which is now somebody else's.")
        return locked(folder / LOCK)
    except FileNotFoundError:  # The run before has just removed it.
        return None


@contextmanager
def vacated(root: Path) -> Iterator[None]:
    """Frees the path for the block. The folder around it goes too, unless it holds a kept checkout."""
    folder, aside = root.parent, root.with_name(SET_ASIDE)
    is_kept = (folder / LOCK).is_symlink()
    if is_kept and not aside.exists():
        root.rename(aside)
    remove(root)  # A run that was killed leaves its copy.
    if not is_kept:
        (folder / ".gitignore").write_text("*\n")  # It may lie inside the working tree.
    try:
        yield
    finally:
        remove(root)
        with suppress(OSError):
            if is_kept:
                aside.rename(root)
            else:
                _remove_with_the_lock_last(folder)


def _remove_with_the_lock_last(folder: Path) -> None:
    for path in sorted(folder.iterdir(), key=lambda path: path.name == LOCK):
        if path.is_dir() and not path.is_symlink():
            remove(path)
        else:
            path.unlink()
    folder.rmdir()


def _extract(archive: BinaryIO, root: Path) -> None:
    root.mkdir()
    stream = zstandard.ZstdDecompressor().stream_reader(archive, closefd=False)
    with stream, tarfile.open(fileobj=stream, mode="r|") as tar:
        tar.extraction_filter = lambda member, _: member  # Python's own filters are missing before 3.11.4.
        tar.extractall(root, _confined(tar, root))


def _confined(tar: tarfile.TarFile, root: Path) -> Iterator[tarfile.TarInfo]:
    """A link may lead anywhere, as in any checkout, but nothing is written through one that leads outside."""
    inside = root.resolve()
    for member in tar:
        path = root / member.name
        reached = [path.parent if member.issym() else path, *([root / member.linkname] if member.islnk() else [])]
        is_replacing = not member.isdir() and os.path.lexists(path)
        if is_replacing or not all(Path(os.path.realpath(each)).is_relative_to(inside) for each in reached):
            raise tarfile.TarError(f"{member.name!r} leads out of it")
        if not member.isdev():
            member.uid, member.gid, member.uname, member.gname = os.geteuid(), os.getegid(), "", ""
            member.mode &= 0o777
            yield member
