"""An explanation for a terminal or a log."""

from collections.abc import Iterable, Iterator

from click import style

from kernelbot.explain import listing
from kernelbot.explain.listing import Line
from kernelbot.explain.outline import Section, others, outline
from kernelbot.model.explanation import Explained, Explanation
from kernelbot.report.terminal import terminal_table, wrapped

_SOURCE_LINES = 24
_CHANGED_LINES = 5
_INSTRUCTIONS = 5  # Of each changed line.


def terminal(explanation: Explanation, width: int) -> str:
    blocks = [block for kernel in explanation.kernels for block in _kernel(kernel, width)]
    blocks += [_section(others(explanation.others), width)]
    blocks += [wrapped(note, width, "note: ") for note in explanation.notes]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _kernel(kernel: Explained, width: int) -> Iterator[str]:
    report = outline(kernel)
    yield f"{style(report.name, bold=True, fg='cyan')} {style(report.where, dim=True)}"
    yield from (wrapped(sentence, width) for sentence in report.answer)
    yield style(wrapped(report.counters, width), dim=True)
    yield from (_section(section, width) for section in (*report.scratch, report.peak))
    yield _lines(listing.source_lines(kernel, _SOURCE_LINES, width))
    yield _section(report.spills, width)
    if kernel.base:
        yield style("Assembly", bold=True, underline=True) + "\n" + wrapped(listing.assembly_caption(kernel), width)
        yield _lines(listing.assembly_lines(kernel, _CHANGED_LINES, _INSTRUCTIONS, width))


def _section(section: Section | None, width: int) -> str:
    if section is None:
        return ""
    said = [style(section.title, bold=True, underline=True), *(wrapped(each, width) for each in section.sentences)]
    return "\n".join([*said, terminal_table(section.table)]).rstrip()


def _lines(lines: Iterable[Line]) -> str:
    colours = {"peak": "red", "more": "red", "fewer": "green"}
    return "\n".join(
        style(text, fg=colours.get(tone), bold=tone in ("title", "peak") or None, dim=tone == "dim" or None)
        for text, tone in lines
    )
