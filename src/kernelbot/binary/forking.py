"""Work for a second core."""

import os
import pickle
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NoReturn, TypeVar

T = TypeVar("T")


def can_fork() -> bool:
    """A child would inherit the locks that other threads hold, but not the threads that release them."""
    return threading.active_count() == 1 and (os.cpu_count() or 1) > 1


@contextmanager
def in_child(work: Callable[[], T]) -> Iterator[Callable[[], T]]:
    """Start `work` in a copy of this process, and give a function that waits for its result.

    Whatever stops the child, that function does the work itself, so errors are raised where they belong.
    """
    reading, writing = os.pipe()
    with os.fdopen(reading, "rb") as pipe:
        try:
            if not (child := os.fork()):
                pipe.close()
                _send(work, writing)
        except OSError:
            child = 0
        os.close(writing)

        def result() -> T:
            try:
                done: T = pickle.load(pipe)
            except (EOFError, pickle.UnpicklingError):
                return work()
            return done

        try:
            yield result
        finally:
            if child:
                os.kill(child, signal.SIGKILL)
                os.waitpid(child, 0)


def _send(work: Callable[[], object], descriptor: int) -> NoReturn:
    try:
        with os.fdopen(descriptor, "wb") as pipe:
            pipe.write(pickle.dumps(work(), pickle.HIGHEST_PROTOCOL))
    finally:
        os._exit(0)
