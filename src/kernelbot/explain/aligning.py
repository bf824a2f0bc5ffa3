"""Sets the lines of two builds side by side, and with them their instructions."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from difflib import SequenceMatcher
from pathlib import PurePosixPath
from typing import NamedTuple

from kernelbot.explain.reading import KernelCode
from kernelbot.isa.instructions import normalised
from kernelbot.model.explanation import AssemblyChange, InstructionCount, Place, SourceRow
from kernelbot.model.lanes import Pattern
from kernelbot.model.text import place

_CONTEXT = 3  # Lines without code, around those that have some.


class _File(NamedTuple):
    name: str
    text: list[str] | None
    pressure: dict[int, int]
    lanes: dict[int, Pattern]


class Aligned(NamedTuple):
    rows: tuple[SourceRow, ...]
    assembly: tuple[AssemblyChange, ...]


def aligned(base: KernelCode | None, head: KernelCode) -> Aligned:
    rows: list[SourceRow] = []
    of_base: dict[Place, SourceRow] = {}
    by_line = base is not None and bool(base.dissected.pressure and head.dissected.pressure)
    for old, new in _paired(_files(base, head) if base else [], _files(head, base)):
        its_rows = _near_code(list(_rows(old, new)))
        of_base |= {Place(old.name, row.base_line): row for row in its_rows if old and row.base_line}
        rows += its_rows
        by_line &= all(file.text is not None for file in (old, new) if file)
    if base is None:
        return Aligned(tuple(rows), ())
    of_head = {Place(row.file, row.line): row for row in rows if row.line}
    before, after = _instructions(base, of_base if by_line else {}), _instructions(head, of_head if by_line else {})
    changes = [_change(key, before[key], after[key]) for key in {**after, **before} if before[key] != after[key]]
    return Aligned(tuple(rows), tuple(sorted(changes, key=_size, reverse=True)))


def _files(side: KernelCode, other: KernelCode | None) -> list[_File]:
    """The fullest first. A file in which only the other side has code is there to be compared with."""
    pressure: dict[str, dict[int, int]] = defaultdict(dict)
    for line in side.dissected.pressure:
        pressure[line.file][line.line] = line.vgpr
    lanes: dict[str, dict[int, Pattern]] = defaultdict(dict)
    for site in side.dissected.accesses:
        if site.file and site.line:
            lanes[site.file].setdefault(site.line, site.access.pattern)
    files = [_File(name, side.sources.lines(name), lines, lanes[name]) for name, lines in pressure.items()]
    of_other = dict.fromkeys(line.file for line in other.dissected.pressure) if other and files else ()
    without_code = (name for name in of_other if name not in pressure)
    return files + [_File(name, text, {}, {}) for name in without_code if (text := _own(side, name))]


def _own(side: KernelCode, file: str) -> list[str] | None:
    """Two binaries may come from two folders of one project, whose files then tell nothing of each other."""
    namesakes = (line for line in side.dissected.pressure if PurePosixPath(line.file).name == PurePosixPath(file).name)
    return None if any(namesakes) else side.sources.lines(file)


def _paired(base: list[_File], head: list[_File]) -> Iterator[tuple[_File | None, _File | None]]:
    """By path, or else by name."""
    left = {file.name: file for file in base}
    same_path = {file.name: left.pop(file.name, None) for file in head}
    for file in head:
        namesakes = [name for name in left if PurePosixPath(name).name == PurePosixPath(file.name).name]
        yield same_path[file.name] or (left.pop(namesakes[0]) if len(namesakes) == 1 else None), file
    yield from ((file, None) for file in left.values())


def _rows(old: _File | None, new: _File | None) -> Iterator[SourceRow]:
    def row(before: int | None, after: int | None, edited: bool) -> SourceRow:
        file, line = (new, after) if after else (old, before)
        assert file is not None
        assert line is not None
        return SourceRow(
            (new or file).name,
            after,
            before,
            file.text[line - 1].expandtabs().rstrip() if file.text and line <= len(file.text) else None,
            new.pressure.get(after) if new and after else None,
            old.pressure.get(before) if old and before else None,
            edited,
            new.lanes.get(after) if new and after else None,
        )

    if old and new and old.text and new.text:
        matcher = SequenceMatcher(None, _without_spaces(old.text), _without_spaces(new.text))
        for kind, old_start, old_end, new_start, new_end in matcher.get_opcodes():
            befores, afters = range(old_start + 1, old_end + 1), range(new_start + 1, new_end + 1)
            if len(befores) == len(afters):
                yield from (row(before, after, kind != "equal") for before, after in zip(befores, afters, strict=True))
            else:  # Nothing tells which line became which.
                yield from (row(before, None, True) for before in befores)
                yield from (row(None, after, True) for after in afters)
        return
    yield from (row(None, line, False) for line in _numbers(new))
    yield from (row(line, None, False) for line in _numbers(old))


def _without_spaces(lines: list[str]) -> list[str]:
    return ["".join(line.split()) for line in lines]


def _numbers(file: _File | None) -> Sequence[int]:
    return sorted({*range(1, len(file.text or ()) + 1), *file.pressure}) if file else []


def _near_code(rows: list[SourceRow]) -> list[SourceRow]:
    with_code = (at for at, row in enumerate(rows) if row.vgpr is not None or row.base_vgpr is not None)
    near = {at + distance for at in with_code for distance in range(-_CONTEXT, _CONTEXT + 1)}
    return [row for at, row in enumerate(rows) if at in near]


def _instructions(side: KernelCode, rows: dict[Place, SourceRow]) -> defaultdict[Hashable, Counter[str]]:
    """By row, or by function where they have none."""
    found: defaultdict[Hashable, Counter[str]] = defaultdict(Counter)
    for function in side.functions:
        for instruction, places in zip(function.body.flow.instructions, function.places, strict=True):
            row = rows.get(places[0]) if places else None
            found[row or function.name].update(normalised(instruction.text))
    return found


def _change(key: Hashable, before: Counter[str], after: Counter[str]) -> AssemblyChange:
    counts = [InstructionCount(text, before[text], after[text]) for text in after | before]
    changed = sorted((one for one in counts if one.base != one.head), key=lambda one: -abs(one.head - one.base))
    title, text = str(key), None
    if isinstance(key, SourceRow):
        title = place(key.file, key.line) if key.line else f"{place(key.file, key.base_line)} of the base"
        text = key.text and key.text.strip()
    return AssemblyChange(title, text, before.total(), after.total(), tuple(changed))


def _size(change: AssemblyChange) -> int:
    return sum(abs(one.head - one.base) for one in change.instructions)
