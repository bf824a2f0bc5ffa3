"""Notes for the lines of a change."""

from typing import Literal, NamedTuple

from kernelbot.model.result import Finding, Result
from kernelbot.model.text import plain
from kernelbot.report import times
from kernelbot.report.links import in_repository

Level = Literal["notice", "warning", "failure"]

# GitHub shows ten errors and ten warnings from one step of a job.
MOST = 10


class Annotation(NamedTuple):
    file: str
    line: int
    level: Level
    title: str
    message: str


def annotations(result: Result) -> list[Annotation]:
    """The gravest findings that have a place in head's source: one of each kind for a line."""
    found: dict[tuple[str, int, str], Annotation] = {}
    for finding in times.unrepeated(result):
        if finding.file and in_repository(finding.file) and finding.line and 0 < finding.line < 2**31:
            title = plain(f"kernelbot: {finding.code}{_time(result, finding)}", 255)
            message = plain(f"{finding.message} {finding.advice or ''}".strip(), 2000)
            annotation = Annotation(plain(finding.file), finding.line, _level(finding, result), title, message)
            found.setdefault((finding.file, finding.line, finding.code), annotation)
    return list(found.values())[:MOST]


def _time(result: Result, finding: Finding) -> str:
    return f" ({cost})" if finding.code == "slower" and (cost := times.cost_of(result, [finding])) else ""


def _level(finding: Finding, result: Result) -> Level:
    if finding.accepted or finding.severity == "advice":
        return "notice"
    return "failure" if finding.severity != "warn" and result.verdict in ("fail", "error") else "warning"
