"""The pull request comment, in GitHub's Markdown."""

import re
from collections.abc import Iterable, Iterator, Sequence
from html import escape
from typing import NamedTuple
from urllib.parse import quote

from kernelbot.model.result import Finding, Result
from kernelbot.model.text import counted, place, plain
from kernelbot.report.headline import around_lead
from kernelbot.report.inventory import Inventory
from kernelbot.report.links import NO_LINKS, Links
from kernelbot.report.listings import Context
from kernelbot.report.outline import GUIDE_PAGE, GUIDE_TITLE, Outline, outline
from kernelbot.report.table import Cell, Column, Table, spans

_ICONS = {"pass": "✅", "advice": "💡", "warn": "⚠️", "fail": "❌", "error": "⛔"}
_FOOTER_WIDTH = 300  # Of each fact.

# No escape stops GitHub from making a mention, reference, link, emoji or formula of these. A code span does.
_ACTIVE_WORD = re.compile(r"[@$]|#\d|://|www\.|gh-\d|(?<!\w):[\w+-]+:", re.IGNORECASE)
_MARKUP = re.compile(r"[\\*\[\]~#]|(?<![^\W_])_|_(?![^\W_])")
_BLOCK_START = re.compile(r"^ ?(?:(?=[-+=>])|\d+(?=[.)](?!\d)))")


class _Room(NamedTuple):
    rows: int  # Of each table.
    findings: int  # Before the main table, and again after it.
    log_lines: int
    width: int  # Of a sentence.


_ROOMS = (_Room(20, 20, 30, 1500), _Room(10, 8, 10, 800), _Room(3, 3, 4, 400), _Room(0, 1, 0, 200))


def markdown(result: Result, links: Links = NO_LINKS, limit: int = 60_000) -> str:
    """The fullest report that fits in `limit` bytes of UTF-8."""
    report = outline(result, links)
    for room in _ROOMS:
        text = "\n\n".join(filter(None, _blocks(report, room))) + "\n"
        if len(text.encode()) <= limit:
            return text
    text = f"### {_ICONS[result.verdict]} {report.heading}\n\nThe rest of the report does not fit here.\n"
    return text.encode()[:limit].decode(errors="ignore")


def markdown_scan(report: Inventory) -> str:
    blocks = [
        f"### {report.heading}",
        markdown_table(report.totals),
        f"**{report.caption}**",
        markdown_table(report.worst),
        _folded_command("How to explain the worst kernel", report.explain, _ROOMS[0]),
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _blocks(report: Outline, room: _Room) -> Iterator[str]:
    context, result = report.context, report.context.result
    if report.is_clean and result.verdict == "pass":
        yield from _all_clear(report, room)
        return
    yield f"### {_ICONS[result.verdict]} {report.heading}"
    yield from _findings(report.first, context, room)
    if report.main:
        yield markdown_table(report.main.table(room.rows))
    yield "\n".join(f"- {prose(advice, room.width)}" for advice in report.first_advice if room.rows)
    yield from _findings(report.later, context, room)
    yield from (f"ℹ️ {prose(notice, room.width)}" for notice in report.notices)
    yield f"{_ICONS['pass']} {prose(report.speed_ups, room.width)}" if report.speed_ups else ""
    yield f"⏱️ {prose(report.whole_run, room.width)}" if report.whole_run else ""
    yield from (details(fold.title, markdown_table(fold.table(room.rows))) for fold in report.details)
    if report.folded:
        summary = ". ".join([counted(len(report.folded), "note"), *report.gist]).replace("`", "")
        yield details(summary, "\n\n".join(_findings(report.folded, context, room)))
    yield " · ".join(report.tally)
    yield _folded_command("How to reproduce", "\n".join(filter(None, [_fetch(context), result.reproduce])), room)
    yield _long_explain(report, room)
    yield _footer(report)


def _all_clear(report: Outline, room: _Room) -> Iterator[str]:
    """One line, and one fold for the rest."""
    counts = " · ".join([*(fold.title for fold in report.details), *report.tally])
    said = [f"{prose(sentence, 200)}." for sentence in (counts, *report.gist) if sentence]
    said += [prose(sentence, room.width) for sentence in (report.speed_ups, report.whole_run) if sentence]
    yield " ".join(filter(None, [_ICONS["pass"], f"**{report.heading}.**", *said, _footer(report)]))
    if report.folded or report.details:
        tables = (f"**{fold.title}**\n\n{markdown_table(fold.table(room.rows))}" for fold in report.details)
        yield details("Details", "\n\n".join([*_findings(report.folded, report.context, room), *tables]))
    yield _long_explain(report, room)


def _findings(findings: Sequence[Finding], context: Context, room: _Room) -> Iterator[str]:
    for finding in findings[: room.findings]:
        yield _finding(finding, context, room)
        if lines := [plain(line, 300) for line in finding.log[: room.log_lines]]:
            cut = len(finding.log) - len(lines)
            yield fenced([*lines, f"… and {counted(cut, 'more line')}"] if cut else lines)
    if len(findings) > room.findings:
        yield f"… and {counted(len(findings) - room.findings, 'more finding')}."


def _finding(finding: Finding, context: Context, room: _Room) -> str:
    before, lead, after = (prose(part, room.width) for part in around_lead(finding))
    message, where = before + (lead and f"**{lead}**") + after, plain(place(finding.file, finding.line), 200)
    words = " ".join(filter(None, [message, prose(finding.advice or "", room.width)]))
    if finding.file and where not in f"{finding.message} {finding.advice}":
        words += f" ({_text(where)})"
    if url := context.links.source(context.result.head.commit, finding.file, finding.line):
        text = _text(where)
        words, found = re.subn(rf"(?<=\(){re.escape(text)}(?=[);])", lambda _: _link(text, url), words, count=1)
        words += "" if found else f" ({_link('source', url)})"
    return f"{'☑️ **Accepted:**' if finding.accepted else _ICONS[finding.severity]} {words}"


def _footer(report: Outline) -> str:
    context, links = report.context, report.context.links
    facts = [prose(fact, _FOOTER_WIDTH) for fact in report.footer]
    facts += [_link(text, url) for text, url in (("full report", links.report), ("log", links.run)) if url]
    facts += [code_span(fetch)] if report.explain and (fetch := _fetch(context)) else []
    facts += [code_span(plain(report.explain))] if report.explain and _fits_the_footer(report.explain) else []
    offers_a_command = report.explain or not report.is_clean
    facts += [prose(report.to_set_first, _FOOTER_WIDTH)] if report.to_set_first and offers_a_command else []
    facts += [_guide(links)] if context.result.verdict == "fail" else []
    facts += [prose(report.how_to_accept, 500)] if report.how_to_accept else []
    return f"<sub>{' · '.join(facts)}</sub>" if facts else ""


def _fetch(context: Context) -> str | None:
    """No clone has GitHub's test merge or a fork's commit, and only a whole id can be fetched."""
    head, command = context.result.head.commit or "", context.result.reproduce or ""
    is_needed = context.links.repository and f"--head {head[:12]}" in command and re.fullmatch("[0-9a-f]{40,64}", head)
    return f"git fetch origin {head}" if is_needed else None


def _guide(links: Links) -> str:
    page = _link(GUIDE_TITLE, links.guide) if links.guide else f"{GUIDE_TITLE} (kernelbot's `{GUIDE_PAGE}`)"
    return f"guide: {page}"


def _fits_the_footer(command: str) -> bool:
    return len(command) <= _FOOTER_WIDTH and "\n" not in command


def _long_explain(report: Outline, room: _Room) -> str:
    is_shown = report.explain and _fits_the_footer(report.explain)
    return "" if is_shown else _folded_command("How to explain the worst kernel", report.explain, room)


def _folded_command(title: str, command: str | None, room: _Room) -> str:
    """Whole or not at all, since a part would do something else."""
    return details(title, fenced(command.split("\n"))) if command and len(command) <= 2 * room.width else ""


def details(summary: str, body: str) -> str:
    return f"<details><summary>{summary}</summary>\n\n{body}\n\n</details>"


def markdown_table(content: Table) -> str:
    if not content.columns[0].cells:
        return content.rest
    lines = [
        [column.title for column in content.columns],
        ["--:" if column.kind == "figure" else "---" for column in content.columns],
        *([_cell(cell, column) for cell, column in zip(row, content.columns, strict=True)] for row in content.rows()),
    ]
    folds = (details(f"{_html_code(fold.name)}: {fold.title}", markdown_table(fold.table)) for fold in content.folds)
    return "\n\n".join(filter(None, ["\n".join(f"| {' | '.join(cells)} |" for cells in lines), content.rest, *folds]))


def _html_code(text: str) -> str:
    """For a fold's title, where Markdown does not count. GitHub makes no links or mentions in this element either."""
    return f"<code>{escape(text)}</code>"


def _cell(cell: Cell, column: Column) -> str:
    text = code_span(cell.text) if cell.text and column.kind in ("kernel", "code") else _text(cell.text)
    if cell.place:
        text += " " + (_link(_text(cell.place), cell.url) if cell.url else _text(cell.place))
    if cell.note:
        text += f" ({_text(cell.note)})"
    # A pipe ends a cell even inside a code span.
    text = text.replace("|", "\\|")
    return f"**{text}**" if cell.tone == "bad" else text


def prose(sentence: str, width: int) -> str:
    """Untrusted words, in which backticks enclose code, as inline Markdown that stays text."""
    text = "".join(f"`{part}`" if is_code else _text(part) for part, is_code in spans(plain(sentence, width)))
    return _BLOCK_START.sub(r"\g<0>\\", re.sub("^ +", " ", text))


def _text(text: str) -> str:
    words = text.replace("`", "'").split(" ")
    return " ".join(f"`{word}`" if _ACTIVE_WORD.search(word) else _escaped(word) for word in words)


def _escaped(word: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", word).replace("&", "&amp;").replace("<", "&lt;")


def code_span(text: str) -> str:
    fence = _fence([text], 1)
    return f"{fence} {text} {fence}" if "`" in text or not text else f"`{text}`"


def fenced(lines: Sequence[str]) -> str:
    fence = _fence(lines, 3)
    return "\n".join([f"{fence}text", *map(plain, lines), fence])


def _fence(texts: Iterable[str], shortest: int) -> str:
    return "`" * max([shortest, *(len(run) + 1 for text in texts for run in re.findall("`+", text))])


def _link(text: str, url: str) -> str:
    return f"[{text}]({quote(url, safe=':/?#&=%+@')})"
