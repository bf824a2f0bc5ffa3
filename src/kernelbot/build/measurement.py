"""What building one side gave."""

import hashlib

from msgspec import Struct, field

from kernelbot.model.metrics import counters
from kernelbot.model.result import Diagnostic, Failure, FlagState
from kernelbot.model.snapshot import Snapshot


class Measurement(Struct, frozen=True, kw_only=True):
    snapshot: Snapshot = field(default_factory=lambda: Snapshot(kernels=[]))
    code_objects: str | None = None  # The path of their archive.
    failure: Failure | None = None
    logged: Failure | None = None  # An error in the log of a build that exited 0.
    flag: FlagState = "unknown"
    refused: bool = False  # The linker was given the option, and did not know it.
    project_flag: bool | None = None
    serialized: tuple[Diagnostic, ...] = ()
    unmatched: tuple[str, ...] = ()  # The patterns of `binaries` that matched nothing.
    blanks: tuple[str, ...] = ()  # The empty files that a wildcard passed over.
    incremental: bool = False  # It was built in a kept checkout, and may never become a baseline.
    # In the cache.
    key: str = ""
    cached: bool = False
    complete: bool = False  # Two builds gave kernels in the same binaries, so it lacks none by accident.
    refreshed_for: tuple[str, ...] = ()  # The changes that have had their one rebuild of it.

    @property
    def usable(self) -> bool:
        return not (self.failure or self.refused)

    @property
    def binaries_with_kernels(self) -> set[str]:
        return {kernel.binary for kernel in self.snapshot.kernels}

    @property
    def compilers(self) -> set[str]:
        return {compiler for binary in self.snapshot.binaries for compiler in binary.compilers}

    @property
    def checksum(self) -> str:
        """Of the kernels' counters."""
        return hashlib.sha256(repr([counters(kernel) for kernel in self.snapshot.kernels]).encode()).hexdigest()

    def has_another_compiler_than(self, other: "Measurement") -> bool:
        """A device library brings the line of its own compiler, which comes and goes with what the kernels call."""
        return bool(self.compilers - other.compilers and other.compilers - self.compilers)
