"""From findings to a verdict."""

from typing import get_args

from kernelbot.model.result import Result, Severity, Verdict

_VERDICTS: dict[Severity, Verdict] = {"advice": "pass", "warn": "warn", "fail": "fail", "error": "error"}


def gravity(severity: Severity) -> int:
    return get_args(Severity).index(severity)


def verdict_of(result: Result) -> Verdict:
    """What a result's contents support, whatever its `verdict` claims."""
    if result.head.failure or not (result.pairs or result.skipped):
        return "error"
    severities: list[Severity] = [
        "warn" if finding.accepted and finding.severity == "fail" else finding.severity for finding in result.findings
    ]
    return _VERDICTS[max(severities, key=gravity, default="advice")]
