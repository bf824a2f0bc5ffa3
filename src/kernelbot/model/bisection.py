"""A search for the first commit at which the policy fails."""

from typing import Literal

from msgspec import Struct

from kernelbot.model.result import Result
from kernelbot.model.snapshot import FORMAT

Outcome = Literal["pass", "fail", "skip"]
"""Against the good commit. A warning passes, and a commit that cannot be measured is skipped."""


class Commit(Struct, frozen=True):
    commit: str
    subject: str
    author: str
    date: str  # The author's, as YYYY-MM-DD.


class Step(Struct, frozen=True):
    commit: str
    outcome: Outcome
    reason: str | None = None  # Why it was skipped, as a clause.


class Bisection(Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    commit: str | None  # None where nobody is blamed.
    good: str
    bad: str
    name: str | None = None  # Only the kernels that match it counted.
    suspects: tuple[Commit, ...]  # Oldest first: `commit` alone, those that it may be, or none if `bad` passes.
    skipped: tuple[str, ...]
    steps: tuple[Step, ...]  # In the order in which they were taken.
    notes: tuple[str, ...] = ()  # Sentences, in which backticks enclose code.
    result: Result | None  # Of `commit` against `good`.

    @property
    def saw_a_failure(self) -> bool:
        """At the newest suspect, which descends from the others."""
        return bool(self.suspects) and Step(self.suspects[-1].commit, "fail") in self.steps
