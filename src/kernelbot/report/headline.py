"""A result in one line: whether to act."""

from collections import Counter

from kernelbot.model.result import Result
from kernelbot.model.text import plain
from kernelbot.model.wording import counted

COUNT_WARNINGS = ("kernel-count-changed", "kernel-set-changed")

# Failures that say more than a number of regressed kernels does, the gravest first.
_FAILURES = {
    "offload-lost": "GPU offload was lost",
    "kernel-missing-from-image": "A GPU kernel is missing from the device image",
}


def title(result: Result) -> str:
    """The heading with the count warning, for a check run."""
    return plain(" · ".join(filter(None, (heading(result), _count_warning(result)))), 255)


def heading(result: Result) -> str:
    if result.verdict == "error":
        return _error(result)
    if result.skipped:
        return "Nothing was built: this change cannot affect the GPU kernels"
    relaxed = result.report_only and result.verdict != "pass"
    return _outcome(result) + (" (report only)" if relaxed else "")


def _error(result: Result) -> str:
    for name, side in (("head", result.head), ("the base", result.base)):
        if side.failure:
            problem = "could not be read" if side.failure.cause == "unreadable" else "did not build"
            return f"GPU kernels were not compared: {name} {problem}"
    return "GPU kernels were not compared"


def _outcome(result: Result) -> str:
    # In report-only mode, what would fail has the severity of a warning.
    failures = {each.code: each for each in result.findings if each.severity == "fail" or result.report_only}
    for code, words in _FAILURES.items():
        if code in failures:
            return words + (" (accepted)" if failures[code].accepted else "")
    if result.base.failure:
        return "GPU kernels were not compared: the base did not build"
    waivers = Counter(pair.waiver for pair in result.pairs if pair.status == "regressed")
    if result.verdict == "fail" and not waivers[None]:
        return "A GPU kernel is over budget" if "over-budget" in failures else "The GPU kernels break the policy"
    if waivers:
        notes = [each if len(waivers) == 1 else f"{count:,} {each}" for each, count in waivers.most_common() if each]
        return f"{counted(waivers.total(), 'GPU kernel')} regressed" + (f" ({', '.join(notes)})" if notes else "")
    warnings = [each.code for each in result.findings if each.severity != "advice"]
    # A count warning alone needs no announcing: it comes straight after the heading.
    more = set(warnings).difference(COUNT_WARNINGS)
    return "No GPU kernel regressed" + (f", with {counted(len(warnings), 'warning')}" if more else "")


def _count_warning(result: Result) -> str | None:
    codes = {finding.code for finding in result.findings}
    base, head = result.kernel_count.base, result.kernel_count.head
    if "kernel-count-changed" in codes:
        differs = base is not None and head is not None and base != head
        return "Kernel count changed" + (f", {base:,} → {head:,}" if differs else " in an image")
    return "Kernel set changed" if "kernel-set-changed" in codes else None
