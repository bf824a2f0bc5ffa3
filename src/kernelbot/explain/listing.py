"""The runs, the source with its live registers, and the changes to the assembly, cut to the room that a format has."""

from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from typing import Literal, NamedTuple

from kernelbot.model.explanation import AssemblyChange, Explained, SourceRow
from kernelbot.model.text import counted, plain
from kernelbot.model.timing import duration
from kernelbot.report import times

_AROUND_PEAK = 4
_BAR = 16
_AXIS = 48
_LANES = len("conflicting ")


class ShownRow(NamedTuple):
    row: SourceRow
    after_gap: bool
    is_peak: bool

    @property
    def text(self) -> str:
        is_only_in_base = self.row.line is None and not self.row.edited
        return (self.row.text or "") + (f"  (line {self.row.base_line} of the base)" if is_only_in_base else "")

    @property
    def is_slow(self) -> bool:
        return self.row.lanes in ("strided", "conflicting")

    @property
    def mark(self) -> str:
        return "-" if self.row.line is None and self.row.edited else "+" if self.row.edited else " "


class StyledLine(NamedTuple):
    """Of fixed-width text."""

    text: str
    tone: Literal["", "title", "dim", "peak", "more", "fewer"] = ""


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


def source(kernel: Explained, most: int) -> dict[str, list[ShownRow]]:
    """By file. The peaks come first, with the origins of what is live there and the loops, and then the fullest."""
    rows, peak = kernel.source, kernel.head.peak
    of_peak = [at for at, row in enumerate(rows) if peak and (row.file, row.line) == (peak.file, peak.line)]
    named = {(one.file, one.line) for one in kernel.head.spills[:3]}
    named |= {(one.file, one.line) for one in kernel.head.accesses_that_are("strided", "conflicting")[:6]}
    if peak:
        named |= {(one.file, one.line) for one in peak.inlined_at} | {(one.file, one.line) for one in peak.values[:4]}
    base_peak = kernel.base.peak.vgpr if kernel.base and kernel.base.peak else None
    of_base_peak = [at for at, row in enumerate(rows) if base_peak and row.base_vgpr == base_peak][:1]

    def rank(at: int) -> tuple[bool, int, int]:
        distance = min((abs(at - each) for each in of_peak), default=len(rows))
        is_named = (rows[at].file, rows[at].line) in named or at in of_base_peak
        return not (is_named or distance <= _AROUND_PEAK), -(rows[at].vgpr or 0), distance

    kept = set(sorted(range(len(rows)), key=rank)[:most])
    shown = [
        ShownRow(rows[at], at - 1 not in kept or _is_apart(rows[at - 1], rows[at]), at in of_peak)
        for at in sorted(kept)
    ]
    return {file: list(its) for file, its in groupby(shown, lambda each: each.row.file)}


def _is_apart(above: SourceRow, row: SourceRow) -> bool:
    both = (above.line, row.line), (above.base_line, row.base_line)
    return any(first and second and second - first > 1 for first, second in both)


def fullest(kernel: Explained) -> int:
    return max((max(row.vgpr or 0, row.base_vgpr or 0) for row in kernel.source), default=0) or 1


def has_lanes(kernel: Explained) -> bool:
    return any(row.lanes for row in kernel.source)


def source_lines(kernel: Explained, most: int, width: int) -> Iterator[StyledLine]:
    has_base, scale = any(row.base_vgpr is not None for row in kernel.source), fullest(kernel)
    lanes = _LANES if has_lanes(kernel) else 0
    titles = f"{'Line':>5}  {'Base  Head' if has_base else 'Live'}  {'':{_BAR}} " + "Lanes".ljust(lanes)[:lanes]
    for file, rows in source(kernel, most).items():
        yield StyledLine(f"{titles}  {plain(file, 200)}", "title")
        for at, shown in enumerate(rows):
            row = shown.row
            if shown.after_gap and at:
                yield StyledLine(f"{'⋮':>5}", "dim")
            counts = [row.base_vgpr, row.vgpr] if has_base else [row.vgpr]
            figures = "  ".join(f"{'' if count is None else count:>4}" for count in counts)
            bar = "█" * -(-(row.vgpr or 0) * _BAR // scale)
            pattern = (row.lanes or "").ljust(lanes)
            text = f"{row.line or '':>5}  {figures}  {bar:{_BAR}} {pattern}{shown.mark} {shown.text}"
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
