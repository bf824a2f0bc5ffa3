"""One row of what `kernelbot doctor` prints."""

from typing import Literal, NamedTuple

State = Literal["ok", "warning", "problem"]
"""A problem would break the next run. A warning weakens it, or is about what cannot be seen from here."""


class Observation(NamedTuple):
    subject: str
    state: State
    message: str
    fix: str | None = None
