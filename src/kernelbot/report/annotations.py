"""Notes for the lines of a change."""

from collections import defaultdict
from typing import Literal, NamedTuple

from kernelbot.model.families import Template, template_of
from kernelbot.model.result import Finding, Result
from kernelbot.model.text import plain
from kernelbot.report import times
from kernelbot.report.links import in_repository
from kernelbot.report.repeats import unrepeated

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
    """The gravest findings that have a place in head's source: one of each kind for a line.

    All that is said of a template at its own line makes one annotation.
    """
    found: dict[tuple[str, int, str | Template], dict[str, Finding]] = defaultdict(dict)
    for finding in unrepeated(result):
        if finding.file and in_repository(finding.file) and finding.line and 0 < finding.line < 2**31:
            topic = _template_there(result, finding) or finding.code
            found[finding.file, finding.line, topic].setdefault(finding.code, finding)
    return [_annotation(result, file, line, list(its.values())) for (file, line, _), its in list(found.items())[:MOST]]


def _template_there(result: Result, finding: Finding) -> Template | None:
    template = next((template_of(pair.kernel) for pair in times.pairs_of(result, finding)), None)
    return template if template and (template.file, template.line) == (finding.file, finding.line) else None


def _annotation(result: Result, file: str, line: int, findings: list[Finding]) -> Annotation:
    gravest = findings[0]
    title = plain(f"kernelbot: {gravest.code}{_time(result, gravest)}", 255)
    message = " ".join(part for finding in findings for part in (finding.message, finding.advice) if part)
    return Annotation(plain(file), line, _level(gravest, result), title, plain(message, 2000))


def _time(result: Result, finding: Finding) -> str:
    return f" ({cost})" if finding.code == "slower" and (cost := times.cost_of(result, [finding])) else ""


def _level(finding: Finding, result: Result) -> Level:
    if finding.accepted or finding.severity == "advice":
        return "notice"
    return "failure" if finding.severity != "warn" and result.verdict in ("fail", "error") else "warning"
