"""The kinds of finding, one row each. A row holds all that the settings, the judge, acceptances and reports know."""

from collections.abc import Callable
from operator import attrgetter
from typing import Literal

from msgspec import Struct

from kernelbot.model.result import Pair, Severity

Degree = Callable[[Pair], int]
"""How bad a finding is in one of its kernels. More is worse."""

Worse = Degree | Literal["breaches", "subject", "time", "totals", "never-accepted"]
"""How an acceptance tells that a finding got worse. It never covers another subject, nor another kernel.

- A `Degree`: it rose.
- "breaches": a figure by which its kernels break the policy got worse.
- "subject": there is no more to tell. It is there or is not, or its subject holds its figures.
- "time": a slowdown grew by more than the noise.
- "totals": the sum of a figure over one of head's images got worse.
"""


class Kind(Struct, frozen=True):
    code: str
    severity: Severity
    worse: Worse
    headline: str | None = None  # A sentence without its full stop, for a heading. It says more than a count.
    # For the judge.
    always: bool = False  # It is looked for even where there was no comparison.
    disassembled: bool = False  # It cannot be found without the disassembler.
    cause: bool = False  # It can explain why counters moved, so the findings about those need not guess.
    wide: bool = False  # It stands in for the rows that it explains.
    symptom: bool = False  # Unless it fails, `unoptimized` stands in for it.
    graded_as: str | None = None  # The code whose severity in the settings it takes, unless it has its own.
    # For the reports.
    suffix: str | None = None  # Follows the count in a heading, where it covers every kernel that regressed.
    doubt: str = "see below"  # For a kind with no headline: why a heading warns, though no kernel regressed.
    caveat: bool = False  # It changes how the rest is to be read, so it comes first among its like.
    titled: bool = False  # It comes straight after the heading, and its lead joins the title of the check.
    rows: Literal["table", "fold", "none"] = "fold"  # Where its kernels are listed. In the table, they replace it.
    # The figures that it is about, the most telling first: attributes of `Kernel`, or of `Facts` after "code.".
    columns: tuple[str, ...] = ()


def kind_of(code: str) -> Kind:
    """A stored result may hold a code from a later release."""
    return KINDS.get(code) or Kind(code, "warn", "never-accepted")


def _in_code(code: str, worse: Worse, headline: str, *columns: str) -> Kind:
    return Kind(code, "warn", worse, headline, disassembled=True, cause=True, columns=columns)


def _counted_in_code(code: str, fact: str, headline: str) -> Kind:
    """One of the `Facts` is both what it shows and how bad it is."""
    return _in_code(code, _fact(fact), headline, f"code.{fact}")


def _fact(name: str) -> Degree:
    count = attrgetter(name)
    return lambda pair: count(pair.code.head) if pair.code else 0


def _lanes(pattern: str) -> Degree:
    return lambda pair: len(getattr(pair.code.lanes, pattern)) if pair.code and pair.code.lanes else 0


def _loop_cost(pair: Pair) -> int:
    return sum(loop.percent for loop in pair.code.loops) + (pair.code.head.loop_spills or 0) if pair.code else 0


def _code_size(pair: Pair) -> int:
    """All that can be said of code that was not judged."""
    return pair.kernel.code_size or 0


# Causes are looked for first, then wide kinds. Otherwise this order holds, as it does in a report within one severity.
_ROWS = (
    Kind("device-runtime-symbol", "error", "never-accepted", always=True),
    Kind("build-failed", "error", "never-accepted", always=True),
    Kind("not-measured", "error", "never-accepted", always=True),
    Kind("offload-lost", "fail", "subject", "GPU offload was lost", wide=True, rows="none"),
    Kind("kernel-missing-from-image", "fail", "subject", "A GPU kernel is missing from the device image", always=True),
    Kind("binary-missing", "fail", "subject", "A binary with GPU kernels was not built", wide=True, rows="none"),
    Kind("shipped-regression", "fail", "subject", "GPU kernels regressed in the binary that you ship"),
    Kind("run-failed", "fail", "subject", "The run fails"),
    Kind("slower", "fail", "time", "A GPU kernel is slower"),
    Kind("trade", "warn", "breaches", "Waves were traded for an end to spills", wide=True, symptom=True),
    Kind("callee-regressed", "fail", "breaches", wide=True, graded_as="regression", suffix="through one function"),
    Kind(
        "image-wide-shift", "warn", "breaches", wide=True, symptom=True, rows="none", doubt="many kernels moved alike"
    ),
    Kind(
        "shared-registers",
        "warn",
        "breaches",
        wide=True,
        symptom=True,
        rows="none",
        doubt="several kernels now have the same registers",
    ),
    Kind("waves-lost", "warn", "breaches", "A GPU kernel runs fewer waves", wide=True, symptom=True),
    Kind("regression", "fail", "breaches", rows="table"),
    Kind("over-budget", "fail", "breaches", "A GPU kernel is over budget"),
    Kind("base-build-failed", "warn", "totals", caveat=True, always=True),
    Kind("gate-repaired", "warn", "subject", "The gate was broken, and this change mends it", always=True),
    Kind("not-timed", "warn", "subject", "The kernels were not timed", caveat=True),
    Kind("kernel-count-changed", "warn", "subject", caveat=True, titled=True, doubt="the kernel count changed"),
    Kind("kernel-set-changed", "warn", "subject", caveat=True, titled=True, doubt="kernels came and went"),
    Kind("target-set-changed", "warn", "subject", wide=True, rows="none", doubt="the GPU targets changed"),
    _counted_in_code("unoptimized", "unoptimized_size", "GPU code is no longer optimized"),
    Kind("execution-mode", "warn", "subject", "A GPU kernel runs with less parallelism", cause=True, symptom=True),
    Kind("less-parallel", "warn", "subject", "A GPU kernel runs fewer iterations at once", cause=True, symptom=True),
    Kind(
        "launch-bounds",
        "warn",
        "subject",
        "A GPU kernel's launch bounds or wave size changed",
        cause=True,
        symptom=True,
        columns=("wave_size", "max_workgroup"),
    ),
    Kind("data-movement", "warn", "subject", "A GPU kernel's launch copies more data"),
    _in_code("code-vanished", "subject", "A GPU kernel lost its body", "code.code_size", "code_size"),
    _in_code("device-runtime-call", "subject", "A GPU kernel now calls the Fortran runtime", "scratch"),
    _in_code("device-heap", "subject", "A GPU kernel now allocates memory", "code.allocates", "uses_heap"),
    Kind("host-call", "warn", "subject", "A GPU kernel now calls the host", cause=True, columns=("calls_host",)),
    _in_code("matrix-lost", "subject", "Matrix instructions are gone", "code.matrix"),
    _counted_in_code("atomic-emulated", "swap_loops", "A native atomic became a compare-and-swap loop"),
    _counted_in_code("system-scope", "system_flushes", "An atomic or fence widened to the system"),
    _counted_in_code("double-precision", "double", "Single-precision arithmetic became double"),
    _counted_in_code("precise-math", "precise_math", "Fast math became precise math"),
    _counted_in_code("flat-access", "flat", "Memory accesses became flat"),
    _counted_in_code("narrow-access", "loads", "Wide loads became narrow"),
    _counted_in_code("call-not-inlined", "function_count", "A function is no longer inlined"),
    _counted_in_code("waterfall-loop", "waterfalls", "A wave now loops over its lanes"),
    _in_code("strided-access", _lanes("strided"), "Memory accesses became strided"),
    _in_code("bank-conflicts", _lanes("conflicting"), "LDS accesses now share banks"),
    Kind("heavy-new-kernel", "warn", "subject", "A new GPU kernel is heavy"),
    Kind("loop-serialized", "warn", "subject", "A loop is no longer parallel"),
    Kind("flag-missing-in-project", "warn", "subject", "The project ships its kernels without the stabilizing flag"),
    Kind("flag-not-applied", "warn", "subject", doubt="the stabilizing flag was not applied"),
    Kind("toolchain-differs", "warn", "subject", caveat=True, doubt="the compilers differ"),
    Kind("figure-unknown", "warn", _code_size, "A figure of a changed kernel is unknown"),
    Kind("code-not-read", "warn", _code_size, "Changed machine code was not read", caveat=True),
    Kind("sources-not-used", "warn", "subject", "The sources were not used"),
    Kind("edit-without-effect", "warn", "subject", "The build compiled another copy of an edited file", caveat=True),
    Kind("unstable-build", "warn", "breaches", doubt="two builds of head differ"),
    Kind("conditional-parallel", "advice", "subject", "An `if` clause moved other GPU kernels", cause=True),
    _in_code("loop-cost", _loop_cost, "A loop does the same work at a higher cost"),
    Kind(
        "code-grew",
        "advice",
        _fact("code_size"),
        "A kernel's code grew several times",
        disassembled=True,
        columns=("code.code_size",),
    ),
    Kind("path-unmatched", "advice", "subject", "A pattern in `paths` matches no file", always=True),
    Kind("profile-unmatched", "advice", "subject", "No kernel was found in the profile"),
    Kind("rule-unmatched", "advice", "subject", "A rule matches no kernel"),
    Kind("settings-edited", "advice", "subject", "The change edits the settings", always=True),
)

KINDS = {kind.code: kind for kind in _ROWS}
