"""The kinds of finding, one row each. The settings, the judge and the reports all read this table."""

from typing import Literal, NamedTuple

from kernelbot.model.result import Severity


class Kind(NamedTuple):
    code: str
    severity: Severity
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
    caveat: bool = False  # It changes how the rest is to be read, so it comes first among its like.
    titled: bool = False  # It comes straight after the heading, and its lead joins the title of the check.
    rows: Literal["table", "fold", "none"] = "fold"  # Where its kernels are listed. In the table, they replace it.


def _in_code(code: str, headline: str, severity: Severity = "warn") -> Kind:
    return Kind(code, severity, headline, disassembled=True, cause=True)


# Causes are looked for first, then wide kinds. Otherwise this order holds, as it does in a report within one severity.
_ROWS = (
    Kind("device-runtime-symbol", "error", always=True),
    Kind("build-failed", "error", always=True),
    Kind("not-measured", "error", always=True),
    Kind("offload-lost", "fail", "GPU offload was lost", wide=True, rows="none"),
    Kind("kernel-missing-from-image", "fail", "A GPU kernel is missing from the device image", always=True),
    Kind("binary-missing", "fail", "A binary with GPU kernels was not built", wide=True, rows="none"),
    Kind("shipped-regression", "fail", "GPU kernels regressed in the binary that you ship"),
    Kind("trade", "warn", "Waves were traded for an end to spills", wide=True, symptom=True),
    Kind("callee-regressed", "fail", wide=True, graded_as="regression", suffix="through one function"),
    Kind("image-wide-shift", "warn", wide=True, symptom=True, rows="none"),
    Kind("shared-registers", "warn", wide=True, symptom=True, rows="none"),
    Kind("regression", "fail", rows="table"),
    Kind("over-budget", "fail", "A GPU kernel is over budget"),
    Kind("base-build-failed", "warn", caveat=True, always=True),
    Kind("gate-repaired", "warn", "The gate was broken, and this change mends it", always=True),
    Kind("kernel-count-changed", "warn", caveat=True, titled=True),
    Kind("kernel-set-changed", "warn", caveat=True, titled=True),
    Kind("target-set-changed", "warn", wide=True, rows="none"),
    _in_code("unoptimized", "GPU code is no longer optimized"),
    Kind("execution-mode", "warn", "A GPU kernel runs with less parallelism", cause=True, symptom=True),
    Kind("launch-bounds", "warn", "A GPU kernel's launch bounds or wave size changed", cause=True, symptom=True),
    _in_code("code-vanished", "A GPU kernel lost its body"),
    _in_code("device-heap", "A GPU kernel now allocates memory"),
    Kind("host-call", "warn", "A GPU kernel now calls the host", cause=True),
    _in_code("matrix-lost", "Matrix instructions are gone"),
    _in_code("atomic-emulated", "A native atomic became a compare-and-swap loop"),
    _in_code("system-scope", "An atomic or fence widened to the system"),
    _in_code("double-precision", "Single-precision arithmetic became double"),
    _in_code("precise-math", "Fast math became precise math"),
    _in_code("flat-access", "Memory accesses became flat"),
    _in_code("narrow-access", "Wide loads became narrow"),
    _in_code("call-not-inlined", "A function is no longer inlined"),
    _in_code("waterfall-loop", "A wave now loops over its lanes"),
    Kind("heavy-new-kernel", "warn", "A new GPU kernel is heavy"),
    Kind("loop-serialized", "warn", "A loop is no longer parallel"),
    Kind("flag-missing-in-project", "warn", "The project ships its kernels without the stabilizing flag"),
    Kind("flag-not-applied", "warn"),
    Kind("toolchain-differs", "warn", caveat=True),
    Kind("figure-unknown", "warn", "A figure of a changed kernel is unknown"),
    Kind("unstable-build", "warn"),
    Kind("conditional-parallel", "advice", "An `if` clause moved other GPU kernels", cause=True),
    Kind("code-grew", "advice", "A kernel's code grew several times", disassembled=True),
    Kind("code-not-read", "advice", "Changed machine code was not read", caveat=True),
    Kind("edit-without-effect", "advice", "An edited kernel's code did not change"),
    Kind("path-unmatched", "advice", "A pattern in `paths` matches no file", always=True),
    Kind("profile-unmatched", "advice", "No kernel was found in the profile"),
    Kind("rule-unmatched", "advice", "A rule matches no kernel"),
    Kind("settings-edited", "advice", "The change edits the settings", always=True),
)

KINDS = {kind.code: kind for kind in _ROWS}


def kind_of(code: str) -> Kind:
    """A stored result may hold a code from a later release."""
    return KINDS.get(code) or Kind(code, "warn")
