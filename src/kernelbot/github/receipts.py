"""An acceptance's figures in words, so that people can see what they agreed to."""

from collections import defaultdict
from collections.abc import Mapping

from kernelbot.compare.acceptance import sources
from kernelbot.model import names
from kernelbot.model.metrics import METRICS
from kernelbot.model.result import Acceptance, Figure, Finding, Pair, Result
from kernelbot.model.wording import code
from kernelbot.report.markdown import prose

_MOST_LINES = 40
_MAX_BYTES = 4000  # Beside a report of 60,000.
_WIDTH = 300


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


def _listed(figures: Mapping[Figure, Pair | Finding]) -> tuple[str, ...]:
    """A line for each kernel and target, and for each finding that is more than its kernels' breaches."""
    groups: dict[int, list[Figure]] = defaultdict(list)
    for figure, source in figures.items():
        groups[id(source)].append(figure)
    shown = [(figures[group[0]], group) for group in list(groups.values())[:_MOST_LINES]]
    short = names.short_names(source.kernel.symbol for source, _ in shown if isinstance(source, Pair))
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
