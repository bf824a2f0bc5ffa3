"""The runs, the edits, the source with its live registers, and the changed assembly, cut to a format's room."""

import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Literal, NamedTuple

from kernelbot.model.explanation import AssemblyChange, Explained, SourceEdit, SourceRow
from kernelbot.model.text import counted, place, plain
from kernelbot.model.timing import duration
from kernelbot.report import times

_AROUND_PEAK = 4
_BAR = 16
_AXIS = 48
_LONGEST_EDIT = 600  # Of one line.
_LANES = len("conflicting ")


class ShownRow(NamedTuple):
    row: SourceRow
    text: str  # With less indentation.
    after_gap: bool
    is_peak: bool

    @property
    def number(self) -> str:
        return str(self.row.line or f"base {self.row.base_line}")

    @property
    def is_slow(self) -> bool:
        return self.row.lanes in ("strided", "conflicting")

    @property
    def mark(self) -> str:
        return "-" if self.row.line is None and self.row.edited else "+" if self.row.edited else " "


class EditRow(NamedTuple):
    number: str
    mark: Literal["-", "+"]
    text: str


class StyledLine(NamedTuple):
    """Of fixed-width text."""

    text: str
    tone: Literal["", "title", "dim", "peak", "more", "fewer", "added", "removed"] = ""


def run_lines(kernel: Explained) -> Iterator[StyledLine]:
    """Both sides' runs on one axis."""
    if kernel.time is None:
        return
    plot = times.plot(kernel.time)
    yield StyledLine("Time in each run. A digit counts the runs on one spot.", "title")
    for side, runs, typical in (("base", plot.base, kernel.time.base), ("head", plot.head, kernel.time.head)):
        spots = Counter(round(at * (_AXIS - 1)) for at in runs)
        lane = "".join("·●23456789"[min(spots[spot], 9)] for spot in range(_AXIS))
        yield StyledLine(f"{side}  {lane}  {duration(typical)}")
    yield StyledLine(f"      {plot.low}{plot.high:>{_AXIS - len(plot.low)}}", "dim")


def edit_title(edit: SourceEdit) -> str:
    where = place(edit.file, edit.new[0].line) if edit.new else f"{place(edit.base_file, edit.old[0].line)} of the base"
    moved = f", from {place(edit.base_file, None)}" if edit.base_file != edit.file else ""
    return plain(f"{where}{moved}" + (f", through {edit.through}" if edit.through else ""), 300)


def edit_rows(edit: SourceEdit, most: int | None = None) -> list[EditRow]:
    """The `most` lines of each side."""
    lines: list[tuple[str, Literal["-", "+"], str]] = [(f"base {one.line}", "-", one.text) for one in edit.old[:most]]
    lines += [(f"head {one.line}", "+", one.text) for one in edit.new[:most]]
    texts = _dedented([text for _, _, text in lines])
    return [EditRow(number, mark, text) for (number, mark, _), text in zip(lines, texts, strict=True)]


def edit_lines(kernel: Explained, most: int, width: int) -> Iterator[StyledLine]:
    """About `most` lines, but one of each side for every edit. A long line is wrapped, lest its change be cut off."""
    each = max(most // (2 * len(kernel.edits) or 1), 1)
    every = [edit_rows(edit, each) for edit in kernel.edits]
    digits = max((len(row.number) for rows in every for row in rows), default=0)
    for edit, rows in zip(kernel.edits, every, strict=True):
        yield StyledLine(edit_title(edit), "title")
        for number, mark, text in rows:
            lead = f"{number:{digits}} {mark} "
            parts = textwrap.wrap(plain(text, _LONGEST_EDIT), max(width - len(lead) - 2, 20), break_on_hyphens=False)
            for at, part in enumerate(parts):
                yield StyledLine(plain((" " * len(lead) if at else lead) + part), "added" if mark == "+" else "removed")
        if rest := len(edit.old) + len(edit.new) - len(rows):
            yield StyledLine(f"… and {counted(rest, 'more line')}, in the HTML and the JSON.", "dim")


def _dedented(texts: Sequence[str], of_code: Sequence[str] = ()) -> list[str]:
    """Without the indentation that the lines `of_code` share, or else all. A level takes two spaces at most."""

    def depth(text: str) -> int:
        return len(text) - len(text.lstrip())

    least = min(map(depth, filter(None, of_code or texts)), default=0)
    levels = sorted({max(depth(text), least) for text in texts if text} | {least})
    kept = {level: min(level - least, 2 * rank) for rank, level in enumerate(levels)}
    return [" " * kept.get(depth(text), 0) + text.lstrip() for text in texts]


def source(kernel: Explained, most: int) -> dict[str, list[ShownRow]]:
    """By file. The peaks come first, with the origins of what is live there and the loops, and then the fullest."""
    rows, peak = kernel.source, kernel.head.peak
    of_peak = [at for at, row in enumerate(rows) if peak and (row.file, row.line) == (peak.file, peak.line)]
    named = {(one.file, one.line) for one in kernel.head.spills[:3]}
    named |= {(one.file, one.line) for one in kernel.head.accesses_that_are("strided", "conflicting")[:6]}
    if peak:
        named |= {(one.file, one.line) for one in peak.inlined_at} | {(one.file, one.line) for one in peak.values[:4]}
        named |= {(one.file, one.line) for one in peak.within}
        named |= {(at.file, at.line) for one in peak.within[-1:] if (at := one.outside_at)}
    base_peak = kernel.base.peak.vgpr if kernel.base and kernel.base.peak else None
    of_base_peak = [at for at, row in enumerate(rows) if base_peak and row.base_vgpr == base_peak][:1]

    def rank(at: int) -> tuple[bool, int, int]:
        distance = min((abs(at - each) for each in of_peak), default=len(rows))
        is_named = (rows[at].file, rows[at].line) in named or at in of_base_peak
        return not (is_named or distance <= _AROUND_PEAK), -(rows[at].vgpr or 0), distance

    kept = set(sorted(range(len(rows)), key=rank)[:most])
    shown = {}
    for file, group in groupby(sorted(kept), lambda at: rows[at].file):
        its = list(group)
        texts = _dedented([rows[at].text or "" for at in its], [rows[at].text or "" for at in its if rows[at].vgpr])
        shown[file] = [
            ShownRow(rows[at], text, at - 1 not in kept or _is_apart(rows[at - 1], rows[at]), at in of_peak)
            for at, text in zip(its, texts, strict=True)
        ]
    return shown


def _is_apart(above: SourceRow, row: SourceRow) -> bool:
    first, second = (above.line, row.line) if above.line and row.line else (above.base_line, row.base_line)
    return bool(first and second and second - first > 1)


def fullest(kernel: Explained) -> int:
    return max((max(row.vgpr or 0, row.base_vgpr or 0) for row in kernel.source), default=0) or 1


def has_lanes(kernel: Explained) -> bool:
    return any(row.lanes for row in kernel.source)


def source_lines(kernel: Explained, most: int, width: int) -> Iterator[StyledLine]:
    has_base, scale = any(row.base_vgpr is not None for row in kernel.source), fullest(kernel)
    lanes = _LANES if has_lanes(kernel) else 0
    files = source(kernel, most)
    digits = max([5, *(len(shown.number) for rows in files.values() for shown in rows)])
    titles = f"{'Line':>{digits}}  {'Base  Head' if has_base else 'Live'}  {'':{_BAR}} " + "Lanes".ljust(lanes)[:lanes]
    for file, rows in files.items():
        yield StyledLine(f"{titles}  {plain(file, 200)}", "title")
        for at, shown in enumerate(rows):
            row = shown.row
            if shown.after_gap and at:
                yield StyledLine(f"{'⋮':>{digits}}", "dim")
            counts = [row.base_vgpr, row.vgpr] if has_base else [row.vgpr]
            figures = "  ".join(f"{'' if count is None else count:>4}" for count in counts)
            bar = "█" * -(-(row.vgpr or 0) * _BAR // scale)
            pattern = (row.lanes or "").ljust(lanes)
            text = f"{shown.number:>{digits}}  {figures}  {bar:{_BAR}} {pattern}{shown.mark} {shown.text}"
            text = plain(text, width - len("  ◀ peak")).rstrip()
            if shown.is_peak:
                yield StyledLine(f"{text}  ◀ peak", "peak")
            else:
                yield StyledLine(text, "more" if shown.is_slow else "" if row.vgpr else "dim")
    if len(kernel.source) > most:
        yield StyledLine(f"{len(kernel.source) - most:,} more lines are in the HTML and the JSON.", "dim")


def assembly_lines(kernel: Explained, most: int, each: int, width: int) -> Iterator[StyledLine]:
    """The `most` changed lines, with so many instructions of `each`."""
    for change in kernel.assembly[:most]:
        yield StyledLine(plain(f"{heading(change)}   {change.text or ''}".rstrip(), width), "title")
        for one in change.instructions[:each]:
            gain = one.head - one.base
            text = plain(f"{'+' if gain > 0 else '-'}{abs(gain):>6}  {one.text}", width)
            yield StyledLine(text, "more" if gain > 0 else "fewer")
        if rest := change.instructions[each:]:
            yield StyledLine(f"{'':9}… and {counted(len(rest), 'more kind')}", "dim")
    if rest_of_lines := kernel.assembly[most:]:
        yield StyledLine(f"… and {counted(len(rest_of_lines), 'more change')}, in the HTML and the JSON.", "dim")


def heading(change: AssemblyChange) -> str:
    return f"{change.title}: {change.base:,} → {counted(change.head, 'instruction')}"


def assembly_caption(kernel: Explained) -> str:
    if not kernel.assembly:
        return "Both builds have the same instructions, apart from their order, addresses and register numbers."
    return "Instructions that head has more or fewer of, without addresses and register numbers. `v[2]` is two VGPRs."
