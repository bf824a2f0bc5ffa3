"""Text for a terminal or a log. Tables are padded here, since importing rich takes longer than a small diff."""

import textwrap
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from click import style

from kernelbot.model.result import Finding, Result
from kernelbot.model.text import counted, place, plain
from kernelbot.report.headline import around_lead
from kernelbot.report.links import NO_LINKS
from kernelbot.report.outline import Outline, outline
from kernelbot.report.table import Cell, Column, Table

if TYPE_CHECKING:
    from kernelbot.report.inventory import Inventory

_COLOURS = {"pass": "green", "good": "green", "advice": "cyan", "warn": "yellow"}
_COLOURS |= dict.fromkeys(("fail", "error", "bad"), "red")
_MOST_FINDINGS = 20
_MOST_ROWS = 20
_MOST_INSTANCES = 3
_MOST_LOG_LINES = 30
_LONGEST_COMMAND = 3000


def terminal(result: Result, width: int = 100) -> str:
    """The report in colour, with sentences wrapped to `width`."""
    return "\n\n".join(filter(None, _blocks(result, width))) + "\n"


def terminal_scan(report: "Inventory") -> str:
    heading, caption = style(report.heading, bold=True), style(report.caption, bold=True)
    blocks = [heading, terminal_table(report.totals), caption, terminal_table(report.worst), _explain(report.explain)]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _blocks(result: Result, width: int) -> Iterator[str]:
    report = outline(result, NO_LINKS)
    heading = style(f"{result.verdict.upper()}: {report.heading}", fg=_COLOURS[result.verdict], bold=True)
    tally, footer = " · ".join(report.tally), " · ".join(report.footer).replace("`", "")
    if report.is_clean:
        counts = [*(fold.title for fold in report.details), *report.tally]
        yield " · ".join(filter(None, [heading, *counts, footer and style(plain(footer), dim=True)]))
        yield from _rest(report, width)
        yield _explain(report.explain, report.to_set_first)
        return
    yield heading
    yield from _findings(report.first, width)
    if report.main:
        yield terminal_table(report.main.table(_MOST_ROWS))
    yield "\n".join(wrapped(advice, width, "- ") for advice in report.first_advice)
    yield from _findings(report.later, width)
    yield from (wrapped(notice, width) for notice in report.notices)
    yield from _rest(report, width)
    yield "\n".join(filter(None, [tally, footer and style(wrapped(footer, width), dim=True)]))
    yield _explain(report.explain, report.to_set_first)


def _explain(command: str | None, to_set_first: str | None = None) -> str:
    """Neither wrapped nor cut, so that it can be pasted."""
    if not command or len(command) > _LONGEST_COMMAND:
        return ""
    caption = " ".join(filter(None, [to_set_first, "To explain the worst kernel:"]))
    return f"{caption}\n  " + "\n".join(map(plain, command.split("\n")))


def _rest(report: Outline, width: int) -> Iterator[str]:
    yield "\n".join(wrapped(sentence, width) for sentence in (report.speed_ups, report.whole_run) if sentence)
    yield from _findings(report.folded, width)
    for fold in report.details:
        yield style(fold.title, bold=True) + "\n" + terminal_table(fold.table(_MOST_ROWS))


def _findings(findings: Sequence[Finding], width: int) -> Iterator[str]:
    for finding in findings[:_MOST_FINDINGS]:
        label = f"{'accepted' if finding.accepted else finding.severity}: {plain(finding.code, 60)}"
        where = plain(f" {place(finding.file, finding.line)}", 200) if finding.file else ""
        lines = [style(label, fg=_COLOURS[finding.severity]) + (where and style(where, dim=True))]
        message, lead = wrapped(finding.message, width, "  "), around_lead(finding)[1]
        lines += [message.replace(lead, style(lead, bold=True), 1) if lead else message] if message else []
        lines += [wrapped(finding.advice, width, "  ")] if finding.advice else []
        lines += [f"  | {plain(line, 300)}" for line in finding.log[:_MOST_LOG_LINES]]
        if len(finding.log) > _MOST_LOG_LINES:
            lines.append(f"  | … and {counted(len(finding.log) - _MOST_LOG_LINES, 'more line')}")
        yield "\n".join(lines)
    if len(findings) > _MOST_FINDINGS:
        yield f"… and {counted(len(findings) - _MOST_FINDINGS, 'more finding')}."


def wrapped(prose: str, width: int, lead: str = "") -> str:
    # Lines break only at spaces, where `plain` has made sure that no workflow command starts.
    return textwrap.fill(
        plain(prose, 1500),
        width,
        initial_indent=lead,
        subsequent_indent=" " * len(lead),
        break_long_words=False,
        break_on_hyphens=False,
    )


def terminal_table(content: Table) -> str:
    """Names go last, so that a long one cannot push the figures off a narrow screen."""
    if not content.columns[0].cells:
        return content.rest
    columns = [_padded(column) for column in sorted(_unfolded(content), key=lambda column: column.kind == "kernel")]
    above, titles, *rows = ("  ".join(cells).rstrip() for cells in zip(*columns, strict=True))
    return "\n".join(
        [*(style(line, bold=True) for line in (above, titles) if line), *rows, *filter(None, [content.rest])]
    )


def _unfolded(content: Table) -> list[Column]:
    """With a template's worst instances beneath its row."""
    columns = [column._replace(cells=list(column.cells)) for column in content.columns]
    for fold in reversed(content.folds):
        for column, inner in zip(columns, fold.table.columns, strict=True):
            cells = inner.cells[:_MOST_INSTANCES]
            is_name = column.kind == "kernel"
            cells = [cell._replace(text=f"  {cell.text}", place="") for cell in cells] if is_name else cells
            if (more := fold.size - len(cells)) > 0:
                cells.append(Cell(f"  … and {counted(more, 'more instance')}" if is_name else ""))
            column.cells[fold.row + 1 : fold.row + 1] = cells
    return columns


def _padded(column: Column) -> list[str]:
    if column.kind == "kernel":
        return ["", column.title, *map(_kernel, column.cells)]
    widest = max((len(cell.text) for cell in column.cells), default=0)
    above, _, below = column.title.partition(" ")
    titles = [above, below] if below and len(column.title) > widest else ["", column.title]
    width = max(widest, *map(len, titles))
    pad = str.rjust if column.kind == "figure" else str.ljust
    return [_toned(pad(cell.text, width), cell) for cell in (*map(Cell, titles), *column.cells)]


def _kernel(cell: Cell) -> str:
    return cell.text + (cell.place and " " + style(cell.place, dim=True)) + (cell.note and f" ({cell.note})")


def _toned(text: str, cell: Cell) -> str:
    return style(text, fg=_COLOURS[cell.tone], bold=cell.tone == "bad") if cell.tone else text
