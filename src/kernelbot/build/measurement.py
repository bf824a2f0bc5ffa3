"""What building one side gave."""

from typing import Literal

from msgspec import Struct, field

from kernelbot.model.result import Diagnostic, Failure, FlagState
from kernelbot.model.snapshot import Snapshot

Treatment = Literal["flagged", "withheld", "off"]
"""What is done with the stabilizing option. It is withheld from both sides when either's compiler refuses it."""


class Measurement(Struct, frozen=True):
    snapshot: Snapshot = field(default_factory=lambda: Snapshot(kernels=[]))
    failure: Failure | None = None
    flag: FlagState = "unknown"
    refused: bool = False  # The linker was given the option, and did not know it.
    project_flag: bool | None = None
    serialized: tuple[Diagnostic, ...] = ()
    cached: bool = False

    @property
    def compilers(self) -> set[str]:
        return {compiler for binary in self.snapshot.binaries for compiler in binary.compilers}

    def has_another_compiler_than(self, other: "Measurement") -> bool:
        """A device library brings the line of its own compiler, which comes and goes with what the kernels call."""
        return bool(self.compilers - other.compilers and other.compilers - self.compilers)
