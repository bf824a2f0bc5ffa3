"""A comparison of two builds, and the verdict on it."""

from collections.abc import Iterable
from typing import Literal

from msgspec import Struct, field
from msgspec.structs import replace

from kernelbot.model.code import CodeChange, Reading
from kernelbot.model.constructs import Construct
from kernelbot.model.launch import Collapse, Waves
from kernelbot.model.occupancy import LaunchedKernel, at_launch
from kernelbot.model.own_builds import Sources
from kernelbot.model.snapshot import FORMAT, Binary, Kernel, code_differs
from kernelbot.model.source import Array, Edit
from kernelbot.model.timing import Time, Timing

Verdict = Literal["pass", "warn", "fail", "error"]
Severity = Literal["advice", "warn", "fail", "error"]
Status = Literal["unchanged", "changed", "improved", "regressed", "added", "removed", "uncompared"]
FlagState = Literal["applied", "unsupported", "not-applied", "off", "unknown"]

Waiver = Literal["ignored", "cold", "unstable", "timed", "slight", "accepted"]
"""Why a pair that breaks the policy does not fail: a rule, the profile, a second build, its time, that it is not
known to have lost a third of its waves, or a maintainer."""

Cause = Literal[
    "device-runtime-symbol",
    "dynamic-stack-allocation",
    "compiler-crash",
    "not-implemented",
    "device-libraries",
    "compile-error",
    "link-error",
    "timeout",
    "killed",
    "unreadable",  # The build succeeded, but its binaries are missing or cannot be read.
    "unknown",
]

EXIT_CODES: dict[Verdict, int] = {"pass": 0, "warn": 0, "fail": 1, "error": 2}
INTERRUPTED = 130


class Diagnostic(Struct, frozen=True):
    """A compiler's warning that loops were serialized, or not unrolled."""

    file: str | None
    line: int | None
    message: str


class Failure(Struct, frozen=True):
    """Why a side has no snapshot."""

    cause: Cause
    summary: str  # A clause in plain text, such as "the build did not end within 2h".
    log: tuple[str, ...] = ()  # The few lines that matter.
    missing_symbol: str | None = None
    kernel: str | None = None  # A symbol.
    file: str | None = None
    line: int | None = None
    repeated: bool | None = None  # Whether a second build failed in the same way. None where there was none.
    clause: str | None = None  # The OpenMP clause that makes the call to `missing_symbol`.
    statements: tuple[Construct, ...] = ()  # Or else the kernel's copies of arrays, one of which is likely to.


class Side(Struct, frozen=True):
    """What is known of base or head, apart from its kernels."""

    label: str = ""  # For people: a short commit, "working tree" or a path.
    commit: str | None = None
    binaries: tuple[Binary, ...] = ()
    failure: Failure | None = None
    serialized: tuple[Diagnostic, ...] = ()
    project_flag: bool | None = None  # Whether the project passes the stabilizing option itself.
    cached: bool = False
    logged: Failure | None = None  # An error in the log of a build that exited 0 all the same.
    incremental: bool = False  # It was built in a kept checkout.
    not_unrolled: tuple[Diagnostic, ...] = ()


class Stabilize(Struct, frozen=True, omit_defaults=True):
    option: str | None
    base: FlagState
    head: FlagState
    needed: bool = True  # HIP kernels, for instance, do without the flag.
    required: bool = False


class FlagChange(Struct, frozen=True):
    """A compiler flag that the change adds to the build, or drops from it."""

    flag: str
    dropped: bool
    file: str = ""  # Empty where only the compilers' record shows it.
    line: int | None = None  # In head.


class RuntimeSource(Struct, frozen=True):
    """Edited device code that the program compiles when it runs, so that no binary holds it."""

    file: str
    line: int
    checksum: int  # Of head's code, blind to layout.


class Pair(Struct, frozen=True, gc=False, omit_defaults=True):
    status: Status
    base: Kernel | None
    head: Kernel | None
    # Evidence, which judging keeps.
    edited: bool | None = None  # Whether the change reached the kernel's source, in its own lines or elsewhere.
    directive: str | None = None  # Head's OpenMP directive, where the counters moved.
    share: float | None = None  # Percent of GPU time. None is unknown, not cold.
    unstable: tuple[str, ...] = ()  # Keys of the metrics whose difference a second build did not repeat.
    # Judgement, which judging replaces along with the status.
    breaches: tuple[str, ...] = ()  # Keys of the metrics that break the policy.
    waiver: Waiver | None = None
    explained_by: str | None = None  # The code of the wide finding that stands in for this row.
    # More evidence.
    edited_through: tuple[Edit, ...] = ()
    arrays: tuple[Array, ...] = ()
    copy: str | None = None  # Tells apart the kernels that one line expands to, such as "copy 2 of 3".
    origin: str | None = None  # For an added copy or variant, the symbol of the base's kernel that it was split from.
    code: CodeChange | None = None  # None where the machine code is equal, or was not read.
    edited_itself: bool | None = None  # Whether the change edits the kernel's own lines or declarations.
    base_directive: str | None = None  # The base's OpenMP directive, where it differs from `directive`.
    time: Time | None = None  # Judgement too, made from `Comparison.timing`.
    collapse: Collapse | None = None
    profiled_workgroup: int | None = None  # The work-items in its largest workgroup, by the profile.
    waves: Waves | None = None  # Judgement too. None where the compiler's occupancy was judged.
    edited_line: int | None = None  # The first of the kernel's own lines in head that the change wrote.
    constructs: tuple[Construct, ...] = ()  # Of the edited code.

    @property
    def kernel(self) -> Kernel:
        """Head's kernel, or the base's where it was removed."""
        kernel = self.head or self.base
        assert kernel is not None
        return kernel

    @property
    def code_differs(self) -> bool:
        """Whether the machine code of the two kernels, or of what they call, is known to differ."""
        base, head = self.base, self.head
        if base is None or head is None:
            return False
        # Before release 1.3 a scan could give size 0 to a kernel that has code.
        return self.code is not None or bool(code_differs(base, head) and base.code_size and head.code_size)

    def __post_init__(self) -> None:
        if self.base is None and self.head is None:
            raise ValueError("a pair needs a base or a head kernel")


class Paste(Struct, frozen=True):
    """The stabilizing flag, written for the project's build system."""

    text: str
    file: str | None = None  # Where it goes. None is the link command, wherever that stands.


class Shipped(Struct, frozen=True):
    """The builds without kernelbot's flag. Their pairs are unjudged, and leave out the images where nothing moved."""

    cost: tuple[Pair, ...] = ()  # From head with the flag to head without it.
    change: tuple[Pair, ...] | None = None  # From the base to head, both without it. None if that base is lacking.
    base_failure: Failure | None = None
    head_failure: Failure | None = None


class Repair(Struct, frozen=True):
    """A setting that fails on the target branch's own commit, and that the change mends."""

    key: str
    problem: str


class Finding(Struct, frozen=True):
    """In `message` and `advice`, backticks enclose code and everything else is plain text."""

    code: str
    severity: Severity
    message: str  # What happened, with the evidence.
    advice: str | None = None  # What to try.
    subject: str = ""  # What it is about, in words that the next push will repeat.
    pairs: tuple[int, ...] = ()  # Positions in `Result.pairs`.
    file: str | None = None
    line: int | None = None
    log: tuple[str, ...] = ()
    accepted: bool = False
    lead: str = ""  # The words that `message` begins with, where they are to stand out.
    metric: str | None = None  # The key of the figure in which its kernels moved alike, if that is what it says.
    counted: tuple[int, ...] = ()  # The pairs that it only counts, and holds nothing against. Positions, as in `pairs`.


class Figure(Struct, frozen=True, array_like=True):
    """One thing that fails a result: a kernel's metric, or a finding with its code in place of the metric."""

    subject: str
    target: str
    metric: str
    value: int


class Acceptance(Struct, frozen=True):
    """A maintainer's consent to the figures of one finished result."""

    by: str
    at: str  # ISO 8601.
    reason: str | None
    commit: str
    figures: tuple[Figure, ...]


class KernelCount(Struct, frozen=True):
    """None for a side that was not measured."""

    base: int | None
    head: int | None


class Comparison(Struct, frozen=True, kw_only=True):
    """Everything that was measured: all that judging needs besides a policy."""

    base: Side = Side()
    head: Side = Side()
    stabilize: Stabilize = Stabilize(None, "unknown", "unknown")
    settings_edited: bool = False
    skipped: bool = False  # Nothing was built, because the change touches none of `paths`.
    reproduce: str | None = None  # A command line.
    settings_file: str | None = None  # The one that `diff` took its policy from.
    repairs: tuple[Repair, ...] = ()
    unmatched_paths: tuple[str, ...] = ()  # The patterns of `paths` that match no tracked file.
    unmatched_profile: bool = False  # There was a profile, and it gave no kernel a share.
    missing_binaries: tuple[str, ...] = ()  # The base built them and head did not, with no sign that this was meant.
    shipped: Shipped | None = None
    paste: Paste | None = None
    flag_changes: tuple[FlagChange, ...] = ()
    runtime_sources: tuple[RuntimeSource, ...] = ()
    # For each edited file that head's compiler did not read, the copy outside the checkout that it read instead.
    read_elsewhere: dict[str, str] = field(default_factory=dict)
    reading: Reading | None = None  # None where no machine code was looked at.
    timing: Timing | None = None  # None where no run was asked for.
    sources: Sources | None = None  # Of binaries that somebody else built. None where kernelbot built them.
    pairs: list[Pair]


class Result(Comparison, frozen=True):
    """A judged comparison. Findings are ordered with the gravest first."""

    verdict: Verdict
    kernel_count: KernelCount
    findings: tuple[Finding, ...]
    format: int = FORMAT
    report_only: bool = False
    acceptance: Acceptance | None = None


def count_kernels(pairs: Iterable[Pair]) -> int:
    """As headings and sentences count them: a kernel is one, however many targets and binaries hold it."""
    return len({pair.kernel.symbol for pair in pairs})


def as_judged(pairs: list[Pair]) -> list[Pair]:
    """The pairs, where a copy or variant has its origin for a base, and a kernel whose base had no body has none."""
    judged = list(pairs)
    if copies := [at for at, pair in enumerate(pairs) if pair.origin and not pair.base]:
        wanted = {pairs[at].origin for at in copies}
        origins = {(p.kernel.image, p.base.symbol): p.base for p in pairs if p.base and p.base.symbol in wanted}
        for at in copies:
            judged[at] = replace(pairs[at], base=origins.get((pairs[at].kernel.image, pairs[at].origin or "")))
    resized = [at for at, p in enumerate(judged) if p.base and p.head and p.base.code_size != p.head.code_size]
    for at in resized:
        if (base := judged[at].base) and _is_empty(base) and not _is_empty(judged[at].kernel):
            judged[at] = replace(judged[at], base=None)
    return judged


def uncompared(pair: Pair) -> Pair:
    """Where the base was not measured, head's kernels are neither new nor old."""
    return replace(pair, status="uncompared")


def as_launched(pair: Pair) -> Pair:
    """With the occupancy that was judged, in place of the compiler's. Such a pair is for showing, not for storing."""
    if not (pair.waves and pair.base and pair.head) or isinstance(pair.head, LaunchedKernel):
        return pair
    base, head = at_launch(pair.base, pair.waves.base_launch), at_launch(pair.head, pair.waves.head_launch)
    return replace(pair, base=base, head=head)


def _is_empty(kernel: Kernel) -> bool:
    # A result that release 1.0 stored can give size 0 to the neighbour of an empty kernel.
    return not kernel.vgpr if kernel.code_size == 0 else kernel.is_stub
