"""Sets the lines of two builds side by side, and with them their instructions."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping
from typing import NamedTuple

from kernelbot.explain.edits import Changes
from kernelbot.explain.functions import renamed
from kernelbot.explain.reading import KernelCode
from kernelbot.isa.instructions import normalised
from kernelbot.model.explanation import AssemblyChange, InstructionCount, Place, SourceRow
from kernelbot.model.lanes import Pattern
from kernelbot.model.text import place

_CONTEXT = 3  # Lines without code, around those that have some.


class Aligned(NamedTuple):
    rows: tuple[SourceRow, ...]
    assembly: tuple[AssemblyChange, ...]


def aligned(base: KernelCode | None, head: KernelCode, changes: Changes) -> Aligned:
    rows = tuple(_Rows(base, head, changes))
    if base is None:
        return Aligned(rows, ())
    by_line = bool(base.dissected.pressure and head.dissected.pressure) and all(row.text is not None for row in rows)
    of_base = {Place(row.base_file or row.file, row.base_line): row for row in rows if row.base_line and by_line}
    of_head = {Place(row.file, row.line): row for row in rows if row.line and by_line}
    before, after = (
        _instructions(base, of_base, renamed(base.dissected, head.dissected)),
        _instructions(head, of_head, {}),
    )
    found = [_change(key, before[key], after[key]) for key in {**after, **before} if before[key] != after[key]]
    return Aligned(rows, tuple(sorted(found, key=_size, reverse=True)))


class _Rows:
    """The lines with code and those around them, file by file, the fullest first."""

    def __init__(self, base: KernelCode | None, head: KernelCode, changes: Changes) -> None:
        self._base, self._head, self._changes = base, head, changes
        self._before, self._after = _pressure(base), _pressure(head)
        self._was = {new: old for old, new in changes.partners.items()}
        self._removed = {Place(edit.base_file, one.line) for edit in changes.edits for one in edit.old}
        self._written = {Place(edit.file, one.line) for edit in changes.edits for one in edit.new}
        self._lanes: dict[Place, Pattern] = {}
        for site in head.dissected.accesses:
            if site.file and site.line:
                self._lanes.setdefault(Place(site.file, site.line), site.access.pattern)

    def __iter__(self) -> Iterator[SourceRow]:
        only_in_base = self._only_in_base()
        became = (new for old, new in self._changes.partners.items() if old in self._before)
        for file in dict.fromkeys(line.file for line in (*self._after, *became, *only_in_base)):
            written = range(len(self._head.sources.lines(file) or ()) + 1)
            rows = []
            for number in sorted({*written, *(line.line for line in self._after if line.file == file)}):
                line = Place(file, number)
                rows += [self._row(file, self._was.get(line), line)] if number else []
                rows += (self._row(file, old, None) for old in only_in_base.get(line, ()))
            yield from (row for row in _near_code(rows) if not self._is_foreign(row))

    def _only_in_base(self) -> dict[Place, list[Place]]:
        """By the line of head that they follow, which is 0 for the top of a file."""
        partners = self._changes.partners
        found: dict[Place, list[Place]] = defaultdict(list)
        anchor, file = Place("", 0), None
        for old in sorted({*partners, *self._before, *self._removed}, key=lambda line: (line.file, line.line)):
            if old.file != file:
                anchor, file = Place(old.file, 0), old.file
            if old in partners:
                anchor = partners[old]
            else:
                found[anchor].append(old)
        return found

    def _row(self, file: str, old: Place | None, new: Place | None) -> SourceRow:
        side, line = (self._head, new) if new else (self._base, old)
        assert side
        assert line
        return SourceRow(
            file,
            new.line if new else None,
            old.line if old else None,
            side.sources.text(line) if side.sources.lines(line.file) else None,
            self._after.get(new) if new else None,
            self._before.get(old) if old else None,
            new in self._written if new else old in self._removed,
            self._lanes.get(new) if new else None,
            old.file if old and old.file != file else None,
        )

    def _is_foreign(self, row: SourceRow) -> bool:
        return row.base_vgpr is None and Place(row.file, row.line or 0) in self._changes.foreign


def _pressure(side: KernelCode | None) -> dict[Place, int]:
    return {Place(line.file, line.line): line.vgpr for line in side.dissected.pressure} if side else {}


def _near_code(rows: list[SourceRow]) -> list[SourceRow]:
    with_code = (at for at, row in enumerate(rows) if row.vgpr is not None or row.base_vgpr is not None)
    near = {at + distance for at in with_code for distance in range(-_CONTEXT, _CONTEXT + 1)}
    return [row for at, row in enumerate(rows) if at in near]


def _instructions(
    side: KernelCode, rows: Mapping[Place, SourceRow], names: Mapping[str, str]
) -> defaultdict[Hashable, Counter[str]]:
    """By row, or by head's name for their function where they have none."""
    found: defaultdict[Hashable, Counter[str]] = defaultdict(Counter)
    for function in side.functions:
        for instruction, places in zip(function.body.flow.instructions, function.places, strict=True):
            row = rows.get(places[0]) if places else None
            found[row or names.get(function.name, function.name)].update(normalised(instruction.text))
    return found


def _change(key: Hashable, before: Counter[str], after: Counter[str]) -> AssemblyChange:
    counts = [InstructionCount(text, before[text], after[text]) for text in after | before]
    changed = sorted((one for one in counts if one.base != one.head), key=lambda one: -abs(one.head - one.base))
    title, text = str(key), None
    if isinstance(key, SourceRow):
        of_base = f"{place(key.base_file or key.file, key.base_line)} of the base"
        title, text = place(key.file, key.line) if key.line else of_base, key.text and key.text.strip()
    return AssemblyChange(title, text, before.total(), after.total(), tuple(changed))


def _size(change: AssemblyChange) -> int:
    return sum(abs(one.head - one.base) for one in change.instructions)
