"""One cause is said once, and so is one template."""

from kernelbot.model.families import template_of
from kernelbot.model.findings import kind_of
from kernelbot.model.result import Finding, Result
from kernelbot.report.times import pairs_of

_SUMMARIZING = ("regression", "callee-regressed", "slower")


def unrepeated(result: Result) -> list[Finding]:
    """The findings, less those that a slowdown quotes as its cause, or that a family's summary counts."""
    slower = [finding for finding in result.findings if finding.code == "slower"]
    failing = {at for finding in slower if finding.severity == "fail" for at in finding.pairs}

    def is_quoted(finding: Finding) -> bool:
        if not finding.pairs or finding.code == "slower":
            return False
        if kind_of(finding.code).rows == "table":
            return failing.issuperset(finding.pairs)
        return finding.severity == "warn" and any(finding.message in each.message for each in slower)

    return [finding for finding in result.findings if not (is_quoted(finding) or _is_summed_up(result, finding))]


def _is_summed_up(result: Result, finding: Finding) -> bool:
    """It is about instances that lose a wave or so, while others of their templates fail."""
    if (finding.code, finding.severity) != ("waves-lost", "warn"):
        return False
    failures = (each for each in result.findings if each.severity == "fail" and each.code in _SUMMARIZING)
    summed = {template_of(pair.kernel) for each in failures for pair in pairs_of(result, each)} - {None}
    return bool(summed) and all(template_of(pair.kernel) in summed for pair in pairs_of(result, finding))
