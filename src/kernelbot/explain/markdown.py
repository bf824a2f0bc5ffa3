"""An explanation in GitHub's Markdown, to be pasted into a review."""

from collections.abc import Iterable, Iterator

from kernelbot.explain import listing
from kernelbot.explain.listing import Line
from kernelbot.explain.outline import Section, others, outline
from kernelbot.model.explanation import Explained, Explanation
from kernelbot.report.markdown import code_span, details, fenced, markdown_table, prose

_SENTENCE = 1500
_WIDTH = 120
_SOURCE_LINES = 40
_CHANGED_LINES = 10
_INSTRUCTIONS = 8  # Of each changed line.


def markdown(explanation: Explanation) -> str:
    blocks = [block for kernel in explanation.kernels for block in _kernel(kernel)]
    blocks += _section(others(explanation.others))
    blocks += [f"ℹ️ {prose(note, _SENTENCE)}" for note in explanation.notes]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _kernel(kernel: Explained) -> Iterator[str]:
    report = outline(kernel)
    yield f"### {code_span(report.name)} {prose(report.where, 300)}"
    yield from (prose(sentence, _SENTENCE) for sentence in report.answer)
    yield f"<sub>{prose(report.counters, _SENTENCE)}</sub>"
    for section in (*report.scratch, report.peak):
        yield from _section(section)
    yield _lines(listing.source_lines(kernel, _SOURCE_LINES, _WIDTH))
    yield from _section(report.spills)
    if kernel.base:
        changes = _lines(listing.assembly_lines(kernel, _CHANGED_LINES, _INSTRUCTIONS, _WIDTH))
        yield details("Assembly", f"{listing.assembly_caption(kernel)}\n\n{changes}".rstrip())


def _section(section: Section | None) -> Iterator[str]:
    if section:
        yield " ".join([f"**{section.title}.**", *(prose(each, _SENTENCE) for each in section.sentences)])
        yield markdown_table(section.table)


def _lines(lines: Iterable[Line]) -> str:
    texts = [line.text for line in lines]
    return fenced(texts) if texts else ""
