"""Why a kernel costs what it does, in one build or between two. As JSON, this is what `explain` writes.

A `file` is relative to the repository. It is None, with its line, where a build has no line tables.
"""

from typing import Literal

from msgspec import Struct

from kernelbot.model.lanes import Access, Pattern
from kernelbot.model.result import Finding
from kernelbot.model.snapshot import FORMAT, Kernel
from kernelbot.model.text import place
from kernelbot.model.timing import Time

Making = Literal["loaded", "computed", "set", "held", "other"]
"""How a value got into its register."""

EnclosureKind = Literal["branch", "loop"]

MAKINGS: dict[Making, str] = {
    "loaded": "loaded",
    "computed": "computed",
    "set": "set from constants or scalars",
    "held": "held by a caller",
    "other": "passed in, or set on another path",
}


class Place(Struct, frozen=True):
    file: str
    line: int


class Callee(Struct, frozen=True):
    """One function of a call tree, the kernel's own among them."""

    name: str
    code_size: int
    frame: int  # Its own scratch in bytes, spills included. A lower bound for one that is not `deepest`.
    spill_bytes: int
    vgpr: int  # The most that are live in it.
    depth: int  # The calls from the kernel to it.
    deepest: bool  # It is on the chain of calls whose frames add up to the most.
    file: str | None
    line: int | None

    @property
    def variable_bytes(self) -> int:
        return self.frame - self.spill_bytes


class DeclaredArray(Struct, frozen=True):
    """An array of which each work-item has its own copy."""

    name: str  # With its bounds, such as `w(512)`.
    owner: str  # The function that declares it.
    file: str
    line: int
    declaration: str  # The text of that line.
    elements: int | None
    size: int | None  # In bytes, where the size of its type is known.
    sized_at_run_time: bool

    @property
    def stem(self) -> str:
        return self.name.partition("(")[0].partition("[")[0]


class LinePressure(Struct, frozen=True):
    file: str
    line: int
    vgpr: int  # The most VGPRs and AGPRs that are live on the line, or in what is inlined there.


class LiveValues(Struct, frozen=True):
    """Those at the peak that belong to one variable, or else that have one origin."""

    vgpr: int
    how: Making
    file: str | None
    line: int | None
    last_line: int | None = None  # Where the origin is a stretch of lines.
    variable: str | None = None  # What their statement assigns. Several on one line are joined by commas.
    are_operands: bool = False  # They are not the variable, but addresses and terms that go into it.

    @property
    def origin(self) -> str:
        """Such as `loaded at flow.f90:25`."""
        stretch = f"–{self.last_line}" if self.last_line else ""
        return MAKINGS[self.how] + (f" at {place(self.file, self.line)}{stretch}" if self.file else "")


class Enclosure(Struct, frozen=True):
    """A branch or loop of the source that holds a peak."""

    kind: EnclosureKind
    heading: str  # Such as `else if (relativity) then`.
    file: str
    line: int
    last_line: int
    outside: int  # The most VGPRs that are live outside it, and outside those before it.
    outside_at: Place | None


class Peak(Struct, frozen=True):
    vgpr: int
    function: str
    file: str | None
    line: int | None
    inlined_at: tuple[Place, ...]  # From the innermost call outwards.
    values: tuple[LiveValues, ...]  # The most first.
    within: tuple[Enclosure, ...] = ()  # The first holds this peak, and each further one the peak that is left.


class SpillSite(Struct, frozen=True):
    """The instructions that spill and reload in one loop, apart from its inner loops."""

    function: str
    depth: int  # 1 is an outermost loop of its function, and 0 is all that is in none.
    file: str | None
    line: int | None
    stores: int
    reloads: int


class AccessSite(Struct, frozen=True):
    """The loads, or the stores, of one line that have one pattern."""

    function: str
    file: str | None
    line: int | None
    access: Access
    instructions: int


class Dissected(Struct, frozen=True):
    """One kernel in one build."""

    symbol: str
    target: str
    kernel: Kernel
    functions: tuple[Callee, ...]  # Each before those that it calls, and the kernel's own first.
    other_scratch: int | None  # The kernel's scratch, less the frames of the `deepest` functions.
    arrays: tuple[DeclaredArray, ...]
    pressure: tuple[LinePressure, ...]  # The peak's line first, and then from the fullest down.
    peak: Peak | None
    spills: tuple[SpillSite, ...]
    accesses: tuple[AccessSite, ...] = ()  # The worst pattern first.
    removed_arrays: tuple[DeclaredArray, ...] = ()  # The source declares them, and the compiled code has none.
    calls_its_body: bool = False  # Most of its work is in an outlined function that was not inlined.

    def accesses_that_are(self, *patterns: Pattern) -> list[AccessSite]:
        return [site for site in self.accesses if site.access.pattern in patterns]


class SourceRow(Struct, frozen=True):
    """A line of head, of the base, or of both."""

    file: str
    line: int | None
    base_line: int | None
    text: str | None  # None where the source is not at hand.
    vgpr: int | None  # None for a line without code.
    base_vgpr: int | None
    edited: bool
    lanes: Pattern | None = None  # The worst among head's accesses on the line.
    base_file: str | None = None  # Where `base_line` is in another file.


class EditedLine(Struct, frozen=True):
    line: int
    text: str


class SourceEdit(Struct, frozen=True):
    """Neighbouring lines that the change wrote or removed, and that the kernel depends on."""

    through: str | None  # The function, macro, parameter, type or variable. None for lines of the kernel's own code.
    file: str
    base_file: str
    old: tuple[EditedLine, ...]
    new: tuple[EditedLine, ...]


class InstructionCount(Struct, frozen=True):
    text: str  # Without addresses and register numbers.
    base: int
    head: int


class AssemblyChange(Struct, frozen=True):
    """The instructions of one line whose numbers differ. Without lines, those of one function."""

    title: str
    text: str | None  # Of the source.
    base: int  # All of its instructions.
    head: int
    instructions: tuple[InstructionCount, ...]  # The largest change first.


class Explained(Struct, frozen=True):
    name: str
    answer: tuple[str, ...]  # Sentences, in which backticks enclose code.
    base: Dissected | None
    head: Dissected
    source: tuple[SourceRow, ...]
    assembly: tuple[AssemblyChange, ...]  # The largest change first.
    time: Time | None = None  # Of the gated builds, where a run launched it.
    findings: tuple[Finding, ...] = ()  # The report's that name it, without their `pairs`.
    edits: tuple[SourceEdit, ...] = ()  # Its own lines first, and then the nearest.


class Explanation(Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    kernels: tuple[Explained, ...]  # The worst first.
    others: tuple[Kernel, ...]  # Those that the name matches too, the worst first.
    notes: tuple[str, ...]  # What could not be seen, and what would show it.
