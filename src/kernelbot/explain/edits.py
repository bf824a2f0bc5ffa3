"""Which line of the base became which of head, and which of the edits reached one kernel.

The kernel's own lines are set against each other first, and so is each definition that the change reached it through.
That holds wherever they moved, and whatever was inserted around them. The rest of each file follows.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from difflib import SequenceMatcher
from pathlib import PurePosixPath
from typing import NamedTuple

from kernelbot.compare.matching.edits import EditTracer
from kernelbot.explain.reading import KernelCode
from kernelbot.model.explanation import EditedLine, Place, SourceEdit
from kernelbot.model.result import Pair
from kernelbot.model.source import Definition, Edit, Region
from kernelbot.source.text import checksum

_Lines = Sequence[Place]


class _Hunk(NamedTuple):
    old: _Lines
    new: _Lines


class Changes(NamedTuple):
    partners: dict[Place, Place]  # Head's line for each of the base's that has one.
    edits: tuple[SourceEdit, ...]
    foreign: set[Place]  # Head's lines that were edited for the sake of something else.


NO_CHANGES = Changes({}, (), set())


def changes(base: KernelCode, head: KernelCode, pair: Pair | None) -> Changes:
    differ = _Differ(base, head)
    found: list[tuple[str | None, _Hunk]] = []
    if (old := _own_lines(base)) and (new := _own_lines(head)):
        found += ((None, hunk) for hunk in differ.hunks(old, new))
        found += _declarations(base, head, differ)
    for edit in _through(base, head, pair):
        found += ((edit.name, hunk) for hunk in _of_definition(edit, base, head, differ))
    # The scanners may have missed one. A line that has code in this kernel is its own.
    others = [hunk for files in _files(base, head) for hunk in differ.hunks(*files)]
    found += ((None, hunk) for hunk in differ.with_code(others))
    is_untouched = pair is not None and pair.edited is False
    edits = [] if is_untouched else [_edit(name, hunk, base, head) for name, hunk in found if hunk.old or hunk.new]
    own = {line for _, hunk in found for line in hunk.new} | _with_code(head)
    return Changes(differ.partners, tuple(edits), {line for hunk in others for line in hunk.new} - own)


class _Differ:
    """Blind to layout and comments. It takes each line once."""

    def __init__(self, base: KernelCode, head: KernelCode) -> None:
        self._base, self._head = base, head
        self._old_seen: set[Place] = set()
        self._new_seen: set[Place] = set()
        self.partners: dict[Place, Place] = {}

    def hunks(self, old: _Lines, new: _Lines) -> list[_Hunk]:
        old, new = [one for one in old if one not in self._old_seen], [one for one in new if one not in self._new_seen]
        self._old_seen.update(old)
        self._new_seen.update(new)
        if old == new and _texts(self._base, old) == _texts(self._head, new):
            self.partners |= zip(old, new, strict=True)
            return []
        before, after = list(map(self._base.sources.code, old)), list(map(self._head.sources.code, new))
        found = []
        for kind, old_start, old_end, new_start, new_end in SequenceMatcher(_is_empty, before, after).get_opcodes():
            hunk = _Hunk(old[old_start:old_end], new[new_start:new_end])
            if kind != "equal":
                hunk = _Hunk([*filter(self._base.sources.code, hunk.old)], [*filter(self._head.sources.code, hunk.new)])
                found += [hunk] if hunk.old or hunk.new else []
            if len(hunk.old) == len(hunk.new):  # Otherwise nothing tells which line became which.
                self.partners |= zip(hunk.old, hunk.new, strict=True)
        return found

    def with_code(self, hunks: Sequence[_Hunk]) -> Iterator[_Hunk]:
        """Their lines that have machine code, but for those that only moved."""
        before = _computing(self._base, (line for hunk in hunks for line in hunk.old))
        after = _computing(self._head, (line for hunk in hunks for line in hunk.new))
        added: dict[str, list[Place]] = {}
        for line in (line for hunk in hunks for line in hunk.new if line in after):
            added.setdefault(self._head.sources.code(line), []).append(line)
        moved: dict[Place, Place] = {}
        for line in (line for hunk in hunks for line in hunk.old if line in before):
            if same := added.get(self._base.sources.code(line)):
                moved[line] = same.pop(0)
        arrived = set(moved.values())
        self.partners = {old: new for old, new in self.partners.items() if new not in arrived} | moved
        before, after = before - moved.keys(), after - arrived
        for old, new in hunks:
            if len(old) == len(new):
                both = [(was, now) for was, now in zip(old, new, strict=True) if was in before or now in after]
                yield _Hunk(
                    [was for was, _ in both if was not in moved], [now for _, now in both if now not in arrived]
                )
            else:
                yield _Hunk([line for line in old if line in before], [line for line in new if line in after])


def _is_empty(code: str) -> bool:
    return not code


def _texts(side: KernelCode, lines: _Lines) -> list[str]:
    return list(map(side.sources.text, lines))


def _with_code(side: KernelCode) -> set[Place]:
    return {Place(line.file, line.line) for line in side.dissected.pressure}


def _computing(side: KernelCode, lines: Iterable[Place]) -> set[Place]:
    """A procedure's heading and its declarations have code too, in each of its kernels."""
    return {line for line in _with_code(side).intersection(lines) if side.sources.uses(line)}


def _places(file: str, lines: Iterable[int]) -> list[Place]:
    return [Place(file, line) for line in lines]


def _region(side: KernelCode) -> Region | None:
    kernel = side.dissected.kernel
    return next((one for one in side.snapshot.regions if (one.file, one.line) == (kernel.file, kernel.line)), None)


def _own_lines(side: KernelCode) -> _Lines:
    """A function's heading may begin above its name."""
    region = _region(side)
    if not (region and (structure := side.sources.structure(region.file))):
        return []
    return _places(region.file, range(min([region.line, *structure.definition(region.line)]), region.last_line + 1))


def _declarations(base: KernelCode, head: KernelCode, differ: _Differ) -> Iterator[tuple[str, _Hunk]]:
    """Of the variables that a region takes from the procedure around it, where they differ."""
    before, after = _declared_for(base), _declared_for(head)
    for name in {**after, **before}:
        (was, old), (now, new) = before.get(name, (None, [])), after.get(name, (None, []))
        # A variable that the region only now uses, or no longer, may have been declared just so all along.
        if (was and not _declares(head, was, name, now)) or (now and not _declares(base, now, name, was)):
            yield from ((name, hunk) for hunk in _naming(name, differ.hunks(old, new), base, head))


def _declared_for(side: KernelCode) -> dict[str, tuple[int, _Lines]]:
    """By variable, the checksum and the lines of the last declaration above the region that the region counts."""
    region = _region(side)
    structure = side.sources.structure(region.file) if region else None
    if not (region and structure):
        return {}
    return {
        name: (checksum([text]), _places(region.file, range(statement.line, statement.last_line + 1)))
        for statement in structure.statements
        if statement.line < region.line
        for name, text in statement.declares
        if checksum([text]) in region.statements
    }


def _declares(side: KernelCode, declaration: int, name: str, own: int | None) -> bool:
    """`own` is the declaration of that name which its region uses."""
    if own is not None:
        return own == declaration
    structure = side.sources.structure(side.dissected.kernel.file or "")
    declared = (each for statement in (structure.statements if structure else ()) for each in statement.declares)
    return any(other == name and checksum([text]) == declaration for other, text in declared)


def _through(base: KernelCode, head: KernelCode, pair: Pair | None) -> Sequence[Edit]:
    """Two binaries are compared without their sources, which may be found for this kernel all the same."""
    if pair and pair.edited is not None:
        return pair.edited_through
    return EditTracer(base.snapshot, head.snapshot).trace(base.dissected.kernel, head.dissected.kernel).through


def _of_definition(edit: Edit, base: KernelCode, head: KernelCode, differ: _Differ) -> list[_Hunk]:
    was = _counterpart(edit, base, head)
    old = _definition(base, was.file, was.line) if was and was.file else []
    new = _definition(head, edit.file, edit.line)
    if not new or (was and not old):  # Its text is not at hand.
        return []
    hunks = differ.hunks(old, new)
    if edit.kind in ("parameter", "variable"):  # Its statement may define others too.
        return _naming(edit.name.rpartition("::")[2], hunks, base, head)
    return hunks


def _counterpart(edit: Edit, base: KernelCode, head: KernelCode) -> Definition | None:
    """It may have moved to another module or namespace. Of several overloads, it is one that head has no more."""
    kept = {(one.name, one.checksum) for one in head.used}
    name = edit.name.rpartition("::")[2]
    namesakes = [one for one in base.used if one.name.rpartition("::")[2] == name]

    def distance(one: Definition) -> tuple[int, ...]:
        return (one.name, one.checksum) in kept, one.name != edit.name, one.file != edit.file, abs(one.line - edit.line)

    nearest = min(namesakes, key=distance, default=None)
    return nearest if nearest and (nearest.name == edit.name or not distance(nearest)[0]) else None


def _definition(side: KernelCode, file: str, line: int) -> _Lines:
    structure = side.sources.structure(file)
    return _places(file, structure.definition(line)) if structure else []


def _naming(name: str, hunks: list[_Hunk], base: KernelCode, head: KernelCode) -> list[_Hunk]:
    """Those that hold a name, or all if none does."""
    word = re.compile(rf"\b{re.escape(name)}\b", re.IGNORECASE)
    return [hunk for hunk in hunks if any(map(word.search, _texts(base, hunk.old) + _texts(head, hunk.new)))] or hunks


def _files(base: KernelCode, head: KernelCode) -> Iterator[tuple[_Lines, _Lines]]:
    """Those with code on either side, by path or else by name. Two binaries may come from two folders."""
    before, after = (list(dict.fromkeys(line.file for line in side.dissected.pressure)) for side in (base, head))
    left = [file for file in before if file not in after]
    pairs = []
    for file in after:
        namesakes = (
            [] if file in before else [one for one in left if PurePosixPath(one).name == PurePosixPath(file).name]
        )
        pairs.append((left.pop(left.index(namesakes[0])) if len(namesakes) == 1 else file, file))
    for old, new in [*pairs, *zip(left, left, strict=True)]:
        if (was := base.sources.lines(old)) and (now := head.sources.lines(new)):
            yield _places(old, range(1, len(was) + 1)), _places(new, range(1, len(now) + 1))


def _edit(through: str | None, hunk: _Hunk, base: KernelCode, head: KernelCode) -> SourceEdit:
    old = tuple(EditedLine(line.line, base.sources.text(line)) for line in hunk.old)
    new = tuple(EditedLine(line.line, head.sources.text(line)) for line in hunk.new)
    return SourceEdit(through, (hunk.new or hunk.old)[0].file, (hunk.old or hunk.new)[0].file, old, new)
