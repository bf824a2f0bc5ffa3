"""Errors that users are meant to read. Each names the input, the cause and the next step."""


class KernelbotError(Exception):
    """Ends a command with its message and exit code 2."""


class BadInput(KernelbotError):
    """A binary, saved scan, result or profile cannot be read."""


class BadSettings(KernelbotError):
    """A setting is unknown, missing or has a wrong value."""
