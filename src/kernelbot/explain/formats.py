"""An explanation for a terminal, for a review in Markdown, as one page, and as JSON."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from click import style

from kernelbot.explain import listing, peak
from kernelbot.explain.listing import ShownRow, StyledLine
from kernelbot.explain.outline import KernelOutline, TitledTable, others, outline
from kernelbot.model.explanation import Explained, Explanation
from kernelbot.model.text import plain
from kernelbot.report.markdown import code_span, details, fenced, markdown_table, prose
from kernelbot.report.records import json_of
from kernelbot.report.terminal import terminal_table, wrapped

FORMATS = ("table", "markdown", "json", "html")

_EDITS = "Edits that reached it"
_SENTENCE = 1500
_MARKDOWN_WIDTH = 120
_COLOURS = {"peak": "red", "more": "red", "fewer": "green", "removed": "red", "added": "green"}


class _Drawn(NamedTuple):
    """One kernel of the page."""

    kernel: Explained
    report: KernelOutline
    source: dict[str, list[ShownRow]]
    scale: int  # The VGPRs of a full bar.
    goal: int | None  # The VGPRs with which another wave fits.
    has_base: bool  # The base has lines too.


def rendered(explanation: Explanation, format: str, width: int) -> bytes:
    """A table has colours, and lines of `width`."""
    match format:
        case "json":
            return json_of(explanation) + b"\n"
        case "html":
            return _html(explanation).encode()
    blocks = _markdown(explanation) if format == "markdown" else _terminal(explanation, width)
    return ("\n\n".join(filter(None, blocks)) + "\n").encode()


def _terminal(explanation: Explanation, width: int) -> Iterator[str]:
    for kernel in explanation.kernels:
        report = outline(kernel)
        yield f"{style(report.name, bold=True, fg='cyan')} {style(report.where, dim=True)}"
        yield from (wrapped(sentence, width) for sentence in report.answer)
        yield style(wrapped(report.counters, width), dim=True)
        yield _coloured(listing.run_lines(kernel))
        if kernel.edits:
            yield _underlined(_EDITS) + "\n" + _coloured(listing.edit_lines(kernel, most=32, width=width))
        yield from (_terminal_section(section, width) for section in (*report.scratch, report.peak))
        yield _coloured(listing.source_lines(kernel, most=24, width=width))
        yield _terminal_section(report.accesses, width)
        yield _terminal_section(report.spills, width)
        if kernel.base:
            yield _underlined("Assembly") + "\n" + wrapped(listing.assembly_caption(kernel), width)
            yield _coloured(listing.assembly_lines(kernel, most=5, each=5, width=width))
    yield _terminal_section(others(explanation.others), width)
    yield from (wrapped(note, width, "note: ") for note in explanation.notes)


def _terminal_section(section: TitledTable | None, width: int) -> str:
    if section is None:
        return ""
    said = [_underlined(section.title), *(wrapped(each, width) for each in section.sentences)]
    below = (wrapped(each, width) for each in section.below)
    return "\n".join([*said, terminal_table(section.table), *below]).rstrip()


def _underlined(title: str) -> str:
    return style(title, bold=True, underline=True)


def _coloured(lines: Iterable[StyledLine]) -> str:
    return "\n".join(
        style(text, fg=_COLOURS.get(tone), bold=tone in ("title", "peak") or None, dim=tone == "dim" or None)
        for text, tone in lines
    )


def _markdown(explanation: Explanation) -> Iterator[str]:
    for kernel in explanation.kernels:
        report = outline(kernel)
        yield f"### {code_span(report.name)} {prose(report.where, 300)}"
        yield from (prose(sentence, _SENTENCE) for sentence in report.answer)
        yield f"<sub>{prose(report.counters, _SENTENCE)}</sub>"
        yield _fenced(listing.run_lines(kernel))
        if kernel.edits:
            yield f"**{_EDITS}.**"
            yield _fenced(listing.edit_lines(kernel, most=60, width=_MARKDOWN_WIDTH))
        for section in (*report.scratch, report.peak):
            yield from _markdown_section(section)
        yield _fenced(listing.source_lines(kernel, most=40, width=_MARKDOWN_WIDTH))
        yield from _markdown_section(report.accesses)
        yield from _markdown_section(report.spills)
        if kernel.base:
            changes = _fenced(listing.assembly_lines(kernel, most=10, each=8, width=_MARKDOWN_WIDTH))
            yield details("Assembly", f"{listing.assembly_caption(kernel)}\n\n{changes}".rstrip())
    yield from _markdown_section(others(explanation.others))
    yield from (f"ℹ️ {prose(note, _SENTENCE)}" for note in explanation.notes)


def _markdown_section(section: TitledTable | None) -> Iterator[str]:
    if section:
        yield " ".join([f"**{section.title}.**", *(prose(each, _SENTENCE) for each in section.sentences)])
        yield markdown_table(section.table)
        yield " ".join(prose(each, _SENTENCE) for each in section.below)


def _fenced(lines: Iterable[StyledLine]) -> str:
    texts = [line.text for line in lines]
    return fenced(texts) if texts else ""


def _html(explanation: Explanation) -> str:
    from kernelbot.report.html import page  # Importing jinja2 is slow.

    return page(
        "explain:explain.html",
        title=plain(explanation.kernels[0].name, 100),
        styles=["explain:explain.css"],
        scripts=["tables.js"],
        edits_title=_EDITS,
        kernels=list(map(_drawn, explanation.kernels)),
        others=others(explanation.others, most=200),
        notes=explanation.notes,
        listing=listing,
    )


def _drawn(kernel: Explained) -> _Drawn:
    goal = peak.goal(kernel.head.kernel)
    return _Drawn(
        kernel,
        outline(kernel),
        listing.source(kernel, most=5000),
        max(listing.fullest(kernel), goal or 0),
        goal,
        any(row.base_vgpr is not None for row in kernel.source),
    )
