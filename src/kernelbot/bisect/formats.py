"""A bisection in each of its formats: the answer, and then the report of the commit that it blames."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from click import style

from kernelbot.model.bisection import Bisection, Commit
from kernelbot.model.result import Result
from kernelbot.model.text import code, counted, plain
from kernelbot.report import formats
from kernelbot.report.markdown import prose
from kernelbot.report.records import json_of
from kernelbot.report.terminal import wrapped

FORMATS = ("table", "markdown", "json", "html")

_MOST_LISTED = 20
_WIDTH = 1500  # Of a sentence.


class Answer(NamedTuple):
    """In all of it, backticks enclose code."""

    heading: str
    commits: list[str]
    sentences: list[str]


def rendered(bisection: Bisection, format: str, width: int) -> Iterable[bytes]:
    """In pieces of UTF-8. A table has colours, and sentences of `width`."""
    said, result = answer(bisection), bisection.result
    if format == "json":
        return [json_of(bisection) + b"\n"]
    if format == "html":
        return [_html(said, result).encode()]
    blocks = _markdown(said) if format == "markdown" else _terminal(said, width)
    text = "\n\n".join(filter(None, blocks)) + "\n"
    return [text.encode(), *([b"\n", *formats.rendered(result, format, width)] if result else [])]


def _html(said: Answer, result: Result | None) -> str:
    from kernelbot.report import html  # Importing jinja2 is slow.

    if result is None:
        return html.page("bisect:bisect.html", title=said.heading, said=said, result=None)
    return html.page_around(result, "bisect:bisect.html", title=said.heading, said=said)


def answer(bisection: Bisection) -> Answer:
    reasons = {step.commit: step.reason for step in bisection.steps}
    commits = [_line(one, reasons.get(one.commit)) for one in bisection.suspects[:_MOST_LISTED]]
    if rest := len(bisection.suspects[_MOST_LISTED:]):
        commits.append(f"… and {counted(rest, 'more commit')}")
    return Answer(_heading(bisection), commits, [*_sentences(bisection), *bisection.notes])


def _heading(bisection: Bisection) -> str:
    fails = f"fails for {code(plain(bisection.name, 200))}" if bisection.name else "fails"
    if bisection.commit:
        return f"{bisection.commit[:7]} is the first commit that {fails}"
    if bisection.saw_a_failure:
        return f"The first commit that {fails} is one of these {len(bisection.suspects):,}"
    if bisection.suspects:
        return f"No commit that could be measured {fails}"
    return f"Nothing {fails} at {bisection.bad[:7]}"


def _sentences(bisection: Bisection) -> Iterator[str]:
    against = f"against {bisection.good[:7]}"
    if bisection.commit:
        skipped = f", of which {len(bisection.skipped):,} could not be measured" if bisection.skipped else ""
        yield f"Found by trying {counted(len(bisection.steps), 'commit')} {against}{skipped}."
    elif bisection.saw_a_failure:
        yield f"The last of them fails {against}. Nobody is blamed, since the others could not be measured."
    elif bisection.suspects:
        yield f"Those above could not be measured, and all before them pass {against}. Give --bad a commit that builds."
    elif bisection.steps:
        yield (
            f"It passes {against}, so there is nothing to find. "
            'To search for a warning, raise its finding to `"fail"` under `[policy.severity]`, and give --config.'
        )


def _line(commit: Commit, reason: str | None) -> str:
    line = f"{commit.commit[:7]} {plain(commit.subject, 200)} ({plain(commit.author, 100)}, {commit.date})"
    return f"{line}: {reason}" if reason else line


def _terminal(said: Answer, width: int) -> Iterator[str]:
    commits = (wrapped(line, width, "  ") for line in said.commits)
    yield "\n".join([style(plain(said.heading), bold=True), *commits])
    yield "\n".join(wrapped(sentence, width) for sentence in said.sentences)


def _markdown(said: Answer) -> Iterator[str]:
    yield f"## {prose(said.heading, _WIDTH)}"
    yield "\n".join(f"- {prose(line, _WIDTH)}" for line in said.commits)
    yield from (prose(sentence, _WIDTH) for sentence in said.sentences)
