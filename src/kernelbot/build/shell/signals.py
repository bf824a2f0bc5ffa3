"""How a process that runs builds is told to end."""

import ctypes
import signal
from collections.abc import Callable
from functools import partial

_ENDING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_PR_SET_PDEATHSIG = 1


def interrupt_once() -> None:
    """The first ending signal raises KeyboardInterrupt. Later ones do nothing, or they would cut the cleaning short.

    GitHub's runner cancels with SIGINT, then SIGTERM, and may have started this process with either ignored. Only an
    ignored SIGHUP stays so, for `nohup`.
    """

    def interrupt(*_: object) -> None:
        for number in _ENDING:
            signal.signal(number, lambda *_: None)  # A child would inherit SIG_IGN.
        raise KeyboardInterrupt

    for number in _ENDING:
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, interrupt)


def ending_with_parent() -> Callable[[], object]:
    """A `preexec_fn`. The child gets SIGTERM when its parent dies, and more than once if the parent has threads."""
    return partial(ctypes.CDLL(None).prctl, _PR_SET_PDEATHSIG, signal.SIGTERM.value)
