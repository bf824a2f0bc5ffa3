"""The kinds of finding, one row each. The settings, the judge and the reports all read this table."""

from typing import NamedTuple

from kernelbot.model.result import Severity


class Kind(NamedTuple):
    code: str
    severity: Severity
    wide: bool = False  # It stands in for the rows that it explains.
    headline: str | None = None  # Heads the report where it fails, since it says more than a count of kernels.
    caveat: bool = False  # It changes how the table is to be read, so it stands above it.
    always: bool = False  # It is looked for even where there was no comparison.
    disassembled: bool = False  # It cannot be found without the disassembler.


# Wide kinds are looked for first, and otherwise this order holds. So it does in a report, within one severity.
_ROWS = (
    Kind("device-runtime-symbol", "error", always=True),
    Kind("build-failed", "error", always=True),
    Kind("not-measured", "error", always=True),
    Kind("offload-lost", "fail", wide=True, headline="GPU offload was lost"),
    Kind("kernel-missing-from-image", "fail", headline="A GPU kernel is missing from the device image", always=True),
    Kind("binary-missing", "fail", wide=True, headline="A binary with GPU kernels was not built"),
    Kind("shipped-regression", "fail", headline="GPU kernels regressed in the binary that you ship"),
    Kind("callee-regressed", "fail", wide=True),
    Kind("image-wide-shift", "warn", wide=True),
    Kind("shared-registers", "warn", wide=True),
    Kind("regression", "fail"),
    Kind("over-budget", "fail", headline="A GPU kernel is over budget"),
    Kind("base-build-failed", "warn", caveat=True, always=True),
    Kind("gate-repaired", "warn", always=True),
    Kind("kernel-count-changed", "warn", caveat=True),
    Kind("kernel-set-changed", "warn", caveat=True),
    Kind("target-set-changed", "warn", wide=True),
    Kind("unoptimized", "warn", disassembled=True),
    Kind("execution-mode", "warn"),
    Kind("launch-bounds", "warn"),
    Kind("code-vanished", "warn", disassembled=True),
    Kind("device-heap", "warn", disassembled=True),
    Kind("host-call", "warn"),
    Kind("matrix-lost", "warn", disassembled=True),
    Kind("atomic-emulated", "warn", disassembled=True),
    Kind("system-scope", "warn", disassembled=True),
    Kind("double-precision", "warn", disassembled=True),
    Kind("precise-math", "warn", disassembled=True),
    Kind("flat-access", "warn", disassembled=True),
    Kind("narrow-access", "warn", disassembled=True),
    Kind("call-not-inlined", "warn", disassembled=True),
    Kind("waterfall-loop", "warn", disassembled=True),
    Kind("trade", "warn"),
    Kind("heavy-new-kernel", "warn"),
    Kind("loop-serialized", "warn"),
    Kind("flag-missing-in-project", "warn"),
    Kind("flag-not-applied", "warn"),
    Kind("toolchain-differs", "warn", caveat=True),
    Kind("figure-unknown", "warn"),
    Kind("unstable-build", "warn"),
    Kind("conditional-parallel", "advice"),
    Kind("code-grew", "advice", disassembled=True),
    Kind("code-not-read", "advice"),
    Kind("edit-without-effect", "advice"),
    Kind("path-unmatched", "advice", always=True),
    Kind("rule-unmatched", "advice"),
    Kind("settings-edited", "advice", always=True),
)

KINDS = {kind.code: kind for kind in _ROWS}
