"""What there is to say about a commit, in the pieces that the check, the comment and the job each take."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import IO, get_args

from msgspec import Struct, structs

from kernelbot.compare.acceptance import sources, withdraw
from kernelbot.compare.verdict import verdict_of
from kernelbot.model import documents
from kernelbot.model.documents import Document
from kernelbot.model.errors import BadInput
from kernelbot.model.metrics import METRICS
from kernelbot.model.result import Acceptance, Figure, Finding, KernelCount, Pair, Result, Verdict
from kernelbot.model.shortening import short_names
from kernelbot.model.text import code
from kernelbot.report import headline
from kernelbot.report.annotations import Annotation, annotations
from kernelbot.report.links import Links
from kernelbot.report.markdown import markdown, prose

MAX_RESULT_BYTES = 512 << 20
_MAX_REASON = 2000

_MOST_LINES = 40
_MAX_BYTES = 4000  # Beside a report of 60,000.
_WIDTH = 300


class News(Struct, frozen=True):
    verdict: Verdict
    title: str  # Plain text.
    summary: str  # Markdown.
    annotations: tuple[Annotation, ...] = ()
    kernel_count: KernelCount = KernelCount(None, None)
    regressed: int | None = None
    quiet: bool = False  # It passes, no kernel moved, and no advice names one.
    waiting: bool = False  # Nothing is built until someone approves.


def of_result(result: Result, links: Links, acceptance: Acceptance | None = None) -> News:
    """`acceptance` is the one that stands, whether or not it covers this result."""
    measured = result.verdict != "error" and not result.skipped
    worse = sum(map(_is_worse, result.pairs))
    moved = any(pair.status != "unchanged" for pair in result.pairs)
    named = any(finding.pairs for finding in result.findings)
    return News(
        result.verdict,
        headline.title(result),
        markdown(result, links) + (carried_over(result, acceptance) if acceptance else ""),
        tuple(annotations(result)),
        result.kernel_count,
        regressed=worse if measured else None,
        quiet=result.verdict == "pass" and not moved and not named,
    )


def unmeasured(reason: str, links: Links) -> News:
    """`reason` is plain text, in whole sentences."""
    title = "GPU kernels were not compared"
    log = f" See [the run's log]({links.run})." if links.run else ""
    return News("error", title, f"### ⛔ {title}\n\n{prose(reason, _MAX_REASON)}{log}\n")


def awaiting_approval(reason: str) -> News:
    title = "Waiting for approval"
    return News("error", title, f"### ⏸️ {title}\n\n{prose(reason, _MAX_REASON)}\n", waiting=True)


def plainer(news: News, report_url: str | None) -> News:
    """For when GitHub rejects the report itself."""
    where = f"It is with [the run]({report_url})." if report_url else "The run's log gives the reason."
    summary = f"### {prose(news.title, 255)}\n\nGitHub did not take the full report here. {where}\n"
    return structs.replace(news, summary=summary, annotations=())


def believable(result: Result) -> Result:
    """A file may claim anything. It gets no acceptance of its own, and no greener verdict than its contents support."""
    result = withdraw(result)
    return structs.replace(result, verdict=max(result.verdict, verdict_of(result), key=get_args(Verdict).index))


def read_result(path: Path) -> Result:
    try:
        with path.open("rb") as file:
            return decode(file, path.stat().st_size, Result, str(path))
    except OSError as error:
        raise BadInput(f"{path} cannot be read: {error.strerror}. Check that the build left a result.") from error


def decode(file: IO[bytes], size: int, kind: type[Document], name: str) -> Document:
    """`size` is what the file claims to hold. A pipe claims nothing, so the read has a limit too."""
    if size > MAX_RESULT_BYTES or len(data := file.read(MAX_RESULT_BYTES + 1)) > MAX_RESULT_BYTES:
        raise BadInput(f"{name} is larger than {MAX_RESULT_BYTES >> 20} MiB. Split the binaries over several keys.")
    return documents.decode(data, kind, name)


def lines(result: Result) -> tuple[str, ...]:
    """What accepting the result would cover, as a Markdown list."""
    return _listed(sources(result))


def carried_over(result: Result, acceptance: Acceptance) -> str:
    """The figures that were accepted earlier, as far as they concern this result. Markdown, to follow its report."""
    # A finding's words are those of this result, so they cannot stand for what was accepted then.
    breaches = {figure: source for figure, source in sources(result).items() if isinstance(source, Pair)}
    owed = {(figure.subject, figure.target, figure.metric): pair for figure, pair in breaches.items()}
    places = {figure: (figure.subject, figure.target, figure.metric) for figure in acceptance.figures}
    listed = "\n".join(_listed({figure: owed[place] for figure, place in places.items() if place in owed}))
    summary = f"What was accepted at {prose(acceptance.commit[:7], 7)}"
    return listed and f"\n<details><summary>{summary}</summary>\n\n{listed}\n\n</details>\n"


def _is_worse(pair: Pair) -> bool:
    is_slower = pair.time is not None and pair.time.status == "slower"
    return pair.status == "regressed" or is_slower or bool(pair.origin and pair.breaches)


def _listed(figures: Mapping[Figure, Pair | Finding]) -> tuple[str, ...]:
    """A line for each kernel and target, and for each finding that is more than its kernels' breaches."""
    groups: dict[int, list[Figure]] = defaultdict(list)
    for figure, source in figures.items():
        groups[id(source)].append(figure)
    shown = [(figures[group[0]], group) for group in list(groups.values())[:_MOST_LINES]]
    short = short_names(source.kernel for source, _ in shown if isinstance(source, Pair))
    found, room = [], _MAX_BYTES
    for source, group in shown:
        text = _breaches(source, group, short) if isinstance(source, Pair) else f"{code(source.code)}: {source.message}"
        line = f"- {prose(text, _WIDTH)}"
        if (room := room - len(line.encode())) < 0:
            break
        found.append(line)
    rest = len(groups) - len(found)
    return (*found, f"- … and {rest:,} more, as in the full report") if rest else tuple(found)


def _breaches(pair: Pair, figures: list[Figure], short: Mapping[str, str]) -> str:
    kernel = pair.kernel
    values = ", ".join(_value(figure) for figure in figures)
    line = f" (line {kernel.line})" if kernel.line else ""
    return f"{code(short[kernel.symbol])}{line} in {code(kernel.binary)} on {kernel.target}: {values}"


def _value(figure: Figure) -> str:
    """Under the metric's name in the settings."""
    metric, name = METRICS[figure.metric], figure.metric.replace("_", "-")
    return name if metric.key == "dynamic_stack" else f"{name} {figure.value:,} {metric.unit}".rstrip()
