"""Work for a second core."""

import io
import mmap
import os
import pickle
import signal
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NoReturn, TypeVar

Item = TypeVar("Item")
T = TypeVar("T")


def can_fork() -> bool:
    """A child would inherit the locks that other threads hold, but not the threads that release them."""
    return threading.active_count() == 1 and (os.cpu_count() or 1) > 1


def from_both_ends(work: Callable[[Item], T], items: Sequence[Item]) -> Iterator[T]:
    """Like `map`, while a copy of this process works backwards from the last item until the two meet.

    Whatever stops the child, this process does what is left, so errors are raised where they belong.
    """
    taken = mmap.mmap(-1, len(items))  # Shared. At worst both take the item at which they meet.

    def take(indexes: Iterable[int]) -> Iterator[tuple[int, T]]:
        for index in indexes:
            if taken[index]:
                return
            taken[index] = True
            yield index, work(items[index])

    done = 0
    with _in_child(take(reversed(range(len(items))))) as sent:
        for _, result in take(range(len(items))):
            done += 1
            yield result
        later: dict[int, T] = dict(sent)
    yield from (later[index] if index in later else work(items[index]) for index in range(done, len(items)))


@contextmanager
def _in_child(values: Iterator[object]) -> Iterator[Iterator[Any]]:
    """Run `values` in a copy of this process, and give those that it sends."""
    reading, writing = os.pipe()
    with os.fdopen(reading, "rb") as pipe:
        try:
            if not (child := os.fork()):
                pipe.close()
                _send(values, writing)
        except OSError:
            child = 0
        os.close(writing)
        try:
            yield _receive(pickle.Unpickler(pipe))
        finally:
            if child:
                os.kill(child, signal.SIGKILL)
                os.waitpid(child, 0)


def _send(values: Iterator[object], descriptor: int) -> NoReturn:
    try:
        # One pickler, so that the values go on sharing their strings. A buffer, since nobody reads until the end.
        pickler = pickle.Pickler(buffer := io.BytesIO(), pickle.HIGHEST_PROTOCOL)
        for value in values:
            pickler.dump(value)
        with os.fdopen(descriptor, "wb") as pipe:
            pipe.write(buffer.getbuffer())
    finally:
        os._exit(0)


def _receive(unpickler: pickle.Unpickler) -> Iterator[Any]:
    with suppress(EOFError, pickle.UnpicklingError):
        while True:
            yield unpickler.load()
