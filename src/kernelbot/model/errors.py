"""Errors that users are meant to read. Each names the input, the cause and the next step."""

from collections.abc import Iterable

from kernelbot.model.text import plain


class KernelbotError(Exception):
    """Ends a command with its message and exit code 2."""


class BadInput(KernelbotError):
    """A binary, saved scan, result or profile cannot be read."""


class NoKernels(BadInput):
    def __init__(self, paths: Iterable[object]) -> None:
        super().__init__(
            f"{plain(', '.join(map(str, paths)), 300)}: no AMD GPU kernels were found. Check that the build offloads"
            " (--offload-arch=gfx…), and scan the linked executable or library."
        )


class BadSettings(KernelbotError):
    """A setting is unknown, missing or has a wrong value."""


def message_of(error: Exception) -> str:
    """What a user is told. An error that nothing foresaw gets one line."""
    if isinstance(error, KernelbotError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    if isinstance(error, MemoryError):
        return "There is not enough memory. Give it more, or fewer binaries at once."
    cause = " ".join(f"{type(error).__name__}: {error}".split())[:300]
    return f"It failed with {cause}. Please report this, with the output under KERNELBOT_TRACEBACK=1."
