"""How one side is built, and what that gave."""

from typing import Literal, NamedTuple

from msgspec import Struct, field
from xxhash import xxh3_128_hexdigest

from kernelbot.model.metrics import counters
from kernelbot.model.result import Diagnostic, Failure, FlagState
from kernelbot.model.snapshot import Snapshot
from kernelbot.settings.schema import Settings

SideName = Literal["base", "head"]

Treatment = Literal["flagged", "withheld", "off"]
"""What is done with the stabilizing option. It is withheld from both sides when either's compiler refuses it."""

Take = Literal["first", "refreshing", "confirming"]
"""Why a side is measured. Only the first take may come from the cache.

A cached base that is in doubt is built again to refresh it. `confirm` builds both sides again.
"""


class Recipe(NamedTuple):
    side: SideName
    commit: str
    tree: str
    settings: Settings  # The gate's, with this side's own commands.
    own_binaries: tuple[str, ...]  # Where this side's file says that its binaries are.
    treatment: Treatment = "flagged"
    take: Take = "first"
    line_tables: bool = False  # For `explain`. Such a build never gates.
    keep_tree: str | None = None  # Where a good build's checkout is to be written as an archive, for timed runs.

    @property
    def all_binaries(self) -> tuple[str, ...]:
        return (*self.settings.binaries, *self.own_binaries)

    @property
    def manner(self) -> str:
        flag = "with the stabilizing flag" if self.treatment == "flagged" else "without the stabilizing flag"
        return f"{flag}, and with line tables" if self.line_tables else flag


class Measurement(Struct, frozen=True, kw_only=True):
    snapshot: Snapshot = field(default_factory=lambda: Snapshot(kernels=[]))
    code_objects: str | None = None  # The path of their archive.
    failure: Failure | None = None
    logged: Failure | None = None  # An error in the log of a build that exited 0.
    flag: FlagState = "unknown"
    refused: bool = False  # The linker was given the option, and did not know it.
    project_flag: bool | None = None  # Whether the project's own links pass the option. None without their record.
    shipped: Snapshot | None = None  # Linked again without the flag, where the project lacks it and the build allows.
    outside: dict[str, str] | None = None  # Digests of what the compilers read outside the checkout, if all is known.
    variables: tuple[tuple[str, str], ...] = ()  # As in its `Toolchain`.
    tree: str | None = None  # The path of the built checkout's archive.
    tree_root: str | None = None  # Where it was built, and so where it has to run.
    tree_digest: str | None = None
    serialized: tuple[Diagnostic, ...] = ()
    unmatched: tuple[str, ...] = ()  # The patterns of `binaries` that matched nothing.
    blanks: tuple[str, ...] = ()  # The empty files that a wildcard passed over.
    incremental: bool = False  # It was built in a kept checkout, and may never become a baseline.
    # In the cache.
    cached: bool = False
    code_digest: str | None = None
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
        return xxh3_128_hexdigest(repr([counters(kernel) for kernel in self.snapshot.kernels]).encode())

    def has_another_compiler_than(self, other: "Measurement") -> bool:
        """A device library brings the line of its own compiler, which comes and goes with what the kernels call."""
        return bool(self.compilers - other.compilers and other.compilers - self.compilers)
