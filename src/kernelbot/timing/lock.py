"""Keeps two jobs on one machine, whoever runs them, from timing on one GPU at once."""

import fcntl
import os
import re
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from kernelbot.builds.shell.job import Stopped
from kernelbot.model.errors import KernelbotError

FOLDER_VARIABLE = "KERNELBOT_LOCK_DIR"

_FOLDER = "/tmp"  # Not `TMPDIR`, which each job may have for itself.
_POLL_SECONDS = 0.2
_NUMBERS = re.compile(r"\d{1,3}(,\d{1,3})*")


class GpuBusy(KernelbotError):
    """The lock could not be had. The message is a clause."""


@contextmanager
def gpu_lock(
    environ: Mapping[str, str],
    waiting: Callable[[], None] = lambda: None,
    limit: float = 3600,
    stop: threading.Event | None = None,
) -> Iterator[None]:
    """Holds the GPUs that `environ` shows to a run. `waiting` is called once, if another job has one of them.

    The system drops the lock when its holder dies.
    """
    folder = Path(environ.get(FOLDER_VARIABLE) or _FOLDER)
    pinned = _pinned(environ)
    # Jobs on different GPUs share the machine's lock. All take their locks in one order, so they cannot deadlock.
    wanted = {"gpus": fcntl.LOCK_SH if pinned else fcntl.LOCK_EX} | {f"gpu{number}": fcntl.LOCK_EX for number in pinned}
    deadline, has_waited = time.monotonic() + limit, False
    with ExitStack() as held:
        for name, mode in wanted.items():
            path = folder / f"kernelbot-{name}.lock"
            try:
                held.callback(os.close, descriptor := _opened(path))
                while not _locks(descriptor, mode):
                    if time.monotonic() >= deadline:
                        raise GpuBusy(f"another job held the GPU for over {limit / 60:.0f} minutes")
                    if not has_waited:
                        has_waited = True
                        waiting()
                    if (stop or threading.Event()).wait(_POLL_SECONDS):
                        raise Stopped
            except OSError as error:
                advice = f"set `{FOLDER_VARIABLE}` to a folder that all of this machine's jobs share"
                raise GpuBusy(f"the lock {path} cannot be taken ({error.strerror}); {advice}") from error
        yield


def _pinned(environ: Mapping[str, str]) -> list[int]:
    """Nothing where it may be any GPU. A UUID does not say which number it has, and HIP's variable binds only HIP."""
    devices = environ.get("ROCR_VISIBLE_DEVICES", "").replace(" ", "")
    return sorted(set(map(int, devices.split(",")))) if _NUMBERS.fullmatch(devices) else []


def _opened(path: Path) -> int:
    """Reading is enough to lock. In `/tmp`, Linux refuses `O_CREAT` on another user's file."""
    flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
    with suppress(FileExistsError):
        descriptor = os.open(path, flags | os.O_CREAT | os.O_EXCL, 0o444)
        os.fchmod(descriptor, 0o444)  # Whatever the umask.
        return descriptor
    return os.open(path, flags)


def _locks(descriptor: int, mode: int) -> bool:
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
