"""What the runs of both sides took on a GPU. A result carries this, so that it can be judged again with no trace."""

import re
from typing import Annotated, Literal

from msgspec import Meta, Struct
from xxhash import xxh64_hexdigest

from kernelbot.model.launch import Launch

ALLOWANCE_KEY = "time"
"""In the `allow` tables of the settings."""

DEFAULT_ALLOWANCE = 5
"""The percent by which a kernel may slow down."""

LEAST_FAILING_SHARE = 0.5
"""A slowdown that adds less than this percent to the run's GPU time only warns."""

COPIES, TOTAL, REGROUPED, UNSCANNED = "copies", "total", "regrouped", "kernel "
"""The subjects of slowdowns that are not one pair's. The last is followed by a name."""

TRACE_VARIABLE = "KERNELBOT_TRACE"

ROUND: tuple[Literal["base", "head"], ...] = ("base", "head", "head", "base")
"""In this order, a steady drift of the machine weighs on both sides alike."""

LEAST_RUNS = 2
"""Of each side. With fewer, the noise is unknown."""

CONVINCING_RUNS = 6
"""Of each side. A neighbour that comes and goes at random meets all of head's and none of the base's once in 4,096."""

MOST_RUNS = 8
"""Of each side, where kernelbot makes them."""

MOST_KERNELS = 2000
"""That a run's summary names."""

_LONGEST_NAME = 160
_DIGEST_LENGTH = 16

Seconds = Annotated[float, Meta(ge=0, le=1e12)]
Ratio = Annotated[float, Meta(ge=0, le=1e6)]
Count = Annotated[int, Meta(ge=0, le=(1 << 63) - 1)]

TimeStatus = Literal["slower", "faster", "same", "unsure"]

RunCause = Literal[
    "failed",  # It exited with an error, or crashed.
    "timeout",
    "no-trace",  # It ended well, and launched no kernel.
    "bad-trace",
    "no-tracer",
    "machine",  # The launcher, the disk or the lock failed, which says nothing of the program.
]


class Activity(Struct, frozen=True, gc=False, omit_defaults=True):
    """All the launches of one kernel in one run, or all its copies, over all ranks."""

    name: str  # The trace's, without `.kd`, after `summary_name`.
    launches: Count
    seconds: Seconds  # For each launch shape, the median launch times their number. Warm-up is left out.
    summed: Seconds  # The plain sum, which another job on the GPU inflates. Warm-up is left out too.
    work: Count = 0  # Work-items or bytes, over all launches. 0 where the trace does not give them.
    shapes: Count = 0  # A digest of its grids and workgroups, and of how often each was launched.
    workgroup: Count = 0  # The work-items in its largest workgroup.
    lds: Count | None = None  # The most dynamic LDS of such a workgroup, where the trace gives it.


class RunSummary(Struct, frozen=True, omit_defaults=True):
    """What is kept of one run's traces."""

    kernels: tuple[Activity, ...]  # In the order of their first launches.
    copies: Activity | None = None  # With the kernels that HIP copies and fills memory with.
    unlisted: Activity | None = None  # The shortest kernels together, where there were over `MOST_KERNELS`.
    processes: int = 1
    target: str | None = None  # The GPU's, such as `gfx90a`.
    gpu: str | None = None  # Its product name.
    wall: Seconds | None = None  # Under the tracer. None for a trace that was made elsewhere.


class RunFailure(Struct, frozen=True, omit_defaults=True):
    cause: RunCause
    summary: str  # A clause, such as "`run` exited with status 139".
    log: tuple[str, ...] = ()  # Its last lines, masked.

    @property
    def is_its_own(self) -> bool:
        """Whether the program is to blame, if the other side's works."""
        return self.cause in ("failed", "timeout", "no-trace")


class Time(Struct, frozen=True, gc=False, omit_defaults=True):
    """How the two sides compare in one kernel, in the copies or in the whole run."""

    base: float  # Its typical total in one run, in seconds. 0 on a side that never launched it.
    head: float
    status: TimeStatus
    share: float = 0  # Percent of the GPU time of head's run.
    low: Ratio = 0  # With `high`, the range of `head / base` that the noise leaves open.
    high: Ratio = 0
    base_launches: int = 0
    head_launches: int = 0
    base_runs: tuple[float, ...] = ()  # The seconds in each run.
    head_runs: tuple[float, ...] = ()
    grid_ratio: float | None = None  # Of the work-items or bytes in an average launch, where they differ.
    workgroups: tuple[int, int] | None = None  # The largest of the base and of head, where they differ.
    by_sums: bool = False  # Its launches are uneven, so the seconds are plain sums.
    less_work: bool = False  # Head launched fewer work-items, so a lower total is no speed-up.
    regrouped: bool = False  # It was split, merged or swapped, so `status` is that of `Timing.regrouped`.
    clears: bool = False  # It is `same` or `faster` with the same launches, and this very target is known to have run.
    launches: tuple[Launch, Launch] | None = None  # That of each side with the largest workgroup.

    @property
    def lost(self) -> float:
        """The seconds that a slowdown adds to one run."""
        return self.head - self.base if self.status == "slower" else 0

    @property
    def at_least(self) -> int:
        """Head's time in thousandths of the base's, if all the noise was against it."""
        return int(1000 * self.low)

    @property
    def tolerated(self) -> int:
        """What `at_least` may reach on a later push, once this slowdown is accepted."""
        return int(1000 * self.high * (1 + DEFAULT_ALLOWANCE / 100))


class Timing(Struct, frozen=True, omit_defaults=True):
    # Evidence, which judging keeps.
    base: tuple[RunSummary, ...] = ()
    head: tuple[RunSummary, ...] = ()
    base_failure: RunFailure | None = None
    head_failure: RunFailure | None = None
    not_timed: str | None = None  # A clause on why nothing was compared, such as "the change edits `run`".
    identical: bool = False  # Nothing was run, because the two sides' files are the same.
    folders: tuple[str, str] | None = None  # Where the base's and head's traces lay, if they were made elsewhere.
    # Judgement, which judging replaces along with each pair's `time`. None where there was nothing to compare.
    total: Time | None = None  # Kernels and copies.
    rest: Time | None = None  # The total, had each speed-up and each slowdown that fails or is allowed not happened.
    copies: Time | None = None
    regrouped: Time | None = None  # All the kernels that were split, merged, swapped, added or dropped.
    unscanned: tuple[tuple[str, Time], ...] = ()  # By name, the kernels that are in no pair, such as a library's.
    not_launched: int = 0  # Head's changed and new kernels that its runs never launched.

    @property
    def gpu(self) -> str | None:
        return next((run.gpu or run.target for run in (*self.head, *self.base) if run.gpu or run.target), None)

    @property
    def wall(self) -> tuple[float, float] | None:
        """The median seconds of a whole run of the base, and of head."""
        base, head = (sorted(run.wall for run in runs if run.wall is not None) for runs in (self.base, self.head))
        return (_median(base), _median(head)) if base and head else None


def summary_name(name: str) -> str:
    """The name of a template's instance can take kilobytes, in each of sixteen runs."""
    return name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - _DIGEST_LENGTH - 1]}…{name_key(name)}"


def name_key(name: str) -> str:
    """Equal for a name and its `summary_name`, and for the spellings of different demanglers."""
    if name[-_DIGEST_LENGTH - 1 : -_DIGEST_LENGTH] == "…":
        return name[-_DIGEST_LENGTH:]
    return xxh64_hexdigest(re.sub(r"^void |\s", "", name).encode(errors="replace"))


def duration(seconds: float) -> str:
    """`41 ms`."""
    unit, scale = _unit(seconds)
    return f"{_figure(seconds / scale)} {unit}"


def durations(base: float, head: float) -> str:
    """`12.0 → 41.3 ms`."""
    unit, scale = _unit(max(base, head))
    return f"{_figure(base / scale)} → {_figure(head / scale)} {unit}"


def _unit(seconds: float) -> tuple[str, float]:
    return ("s", 1) if seconds >= 1 else ("ms", 1e-3) if seconds >= 1e-3 else ("µs", 1e-6)


def _figure(number: float) -> str:
    return f"{number:,.{0 if number >= 100 or not number else 1 if number >= 10 else 2 if number >= 0.1 else 4}f}"


def _median(ordered: list[float]) -> float:
    return (ordered[len(ordered) // 2] + ordered[(len(ordered) - 1) // 2]) / 2
