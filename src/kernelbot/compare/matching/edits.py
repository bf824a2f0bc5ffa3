"""Whether a change reached a kernel's source, and through what.

The scanners' graph names what was edited. Only the compiler's evidence shows that nothing was.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from functools import cache, cached_property
from typing import NamedTuple

from kernelbot.compare.matching import constructs
from kernelbot.compare.matching.evidence import group
from kernelbot.compare.matching.variants import has_other_arguments
from kernelbot.model.constructs import Construct
from kernelbot.model.metrics import counters
from kernelbot.model.snapshot import Kernel, Snapshot, code_differs, needs_the_flag
from kernelbot.model.source import Array, CompilerEvidence, Definition, Edit, PrivateArray, SourceGraph, name_checksum
from kernelbot.model.symbols import stable_name

_MOST_LISTED = 32  # Of each kernel's edits and arrays, the nearest first.

_Counterparts = tuple[Definition | None, Definition]


class Trace(NamedTuple):
    edited: bool | None
    itself: bool | None = None
    through: tuple[Edit, ...] = ()
    arrays: tuple[Array, ...] = ()
    kept_arrays: tuple[Array, ...] = ()  # Those of known size that the kernel and its edited functions had before.
    constructs: tuple[Construct, ...] = ()


_NOT_EDITED = Trace(False, False)
_NOTHING_FOUND = Trace(None, False)


class EditTracer:
    """Sets the kernels of two snapshots against each other."""

    def __init__(self, base: Snapshot, head: Snapshot) -> None:
        self.has_sources = bool(base.graph and head.graph)
        self._regions = [{(one.file, one.line): one.statements for one in side.regions} for side in (base, head)]
        self._graphs = _Graphs(base.graph, head.graph) if base.graph and head.graph else None
        before, after = (side.graph.evidence if side.graph else None for side in (base, head))
        self._builds = _Builds(before, after) if before and after else None

    def trace(self, base: Kernel, head: Kernel) -> Trace:
        builds = self._builds
        if builds and builds.read_the_same_text(head):
            return _NOT_EDITED
        # An edit to a clause may change the launch alone, so one that a scanner is sure of needs no other proof.
        certain = self._scanned(base, head, doubtful=False)
        if certain.edited and (not builds or builds.has_changed(head.file, *(edit.file for edit in certain.through))):
            return certain
        if has_other_arguments(base, head):
            # The launch that chooses them is host code, and a flag may choose them too.
            return Trace(bool(self._graphs and self._graphs.has_edits) or None, False)
        moved = counters(base) != counters(head) or base.code_size != head.code_size
        differs = self._was_generated_differently(base, head, moved=moved)
        if differs is False:
            return _NOT_EDITED
        if builds and builds.were_built_differently:
            return Trace(None)
        is_proved = bool(differs and builds and builds.were_built_alike and builds.has_edits)
        if (is_proved or moved) and (possible := self._scanned(base, head, doubtful=True)).edited:
            return possible
        return Trace(is_proved or None)

    def _was_generated_differently(self, base: Kernel, head: Kernel, *, moved: bool) -> bool | None:
        differs = code_differs(base, head)
        if differs is False and not moved:
            return False
        if needs_the_flag(head):  # Its machine code also moves with its neighbours.
            return self._builds.bitcode_differs(base, head) if self._builds else None
        # An `assert` holds its own line number.
        return True if differs and (moved or base.line == head.line) else None

    def _scanned(self, base: Kernel, head: Kernel, *, doubtful: bool) -> Trace:
        old, new = (
            regions.get((one.file or "", one.line or 0))
            for regions, one in zip(self._regions, (base, head), strict=True)
        )
        # A lambda that was found on one side alone must not be held against its launcher on the other.
        found = {one.launcher_file is not None and own is not None for one, own in ((base, old), (head, new))}
        if len(found) > 1 and stable_name(base.symbol) == stable_name(head.symbol):
            return _NOTHING_FOUND
        if self._graphs and (roots := self._graphs.roots(base, head)):
            return self._graphs.compare(*roots, doubtful)
        # Without a graph, only a kernel's own lines are known.
        return Trace(True, True) if old and new and old != new else _NOTHING_FOUND


class _Builds:
    """What the compilers' evidence says of two builds."""

    def __init__(self, base: CompilerEvidence, head: CompilerEvidence) -> None:
        self._base, self._head = base, head
        self._changed = set(filter(self._differs, base.texts.keys() | head.texts.keys()))
        self._sources = base.options.keys() & head.options.keys() - {""}
        self._read_the_same_outside = _agree(base.outside, head.outside)
        self.were_built_alike = (
            bool(self._sources) and self._read_the_same_outside and _agree(base.options, head.options)
        )
        # Depfiles give no commands, and without them it is not known how a side was built.
        have_commands = all(side.options.keys() - {""} for side in (base, head))
        self.were_built_differently = have_commands and not self.were_built_alike
        # A flag can choose which files are read, and a build file can change a generated one as a flag would.
        rewritten = self._changed & base.texts.keys() & head.texts.keys()
        self.has_edits = bool(rewritten if base.build_files == head.build_files else rewritten - head.generated)

    def read_the_same_text(self, kernel: Kernel) -> bool:
        """A kernel whose source was not read comes from a compiler that left no record, or from a built library."""
        sides = self._base, self._head
        was_compiled = all(
            kernel.file in side.branches if kernel.file else side.branches and self._sources for side in sides
        )
        return was_compiled and not self._changed and self._read_the_same_outside

    def has_changed(self, *files: str | None) -> bool:
        return not self._changed.isdisjoint(files)

    def bitcode_differs(self, base: Kernel, head: Kernel) -> bool | None:
        old, new = (
            side.bitcode.get(kernel.target.partition(":")[0], {}).get(kernel.symbol)
            for side, kernel in ((self._base, base), (self._head, head))
        )
        return None if old is None or new is None else old != new

    def _differs(self, file: str) -> bool:
        """Branches of an `#if` that neither build took do not count."""
        if self._base.texts.get(file) == self._head.texts.get(file):
            return False
        old, new = self._base.branches.get(file), self._head.branches.get(file)
        if not old or not new:
            return True
        taken = {branch.digest for branch in (*old, *new) if branch.may_be_compiled}
        before, after = ([one.digest for one in branches if one.digest in taken] for branches in (old, new))
        return before != after


class _Graphs:
    """What the scanners' graphs say of two sources."""

    def __init__(self, base: SourceGraph, head: SourceGraph) -> None:
        self._base, self._head = base, head
        self.compare = cache(self._compare)
        self.has_edits = any(head.files.get(file, checksum) != checksum for file, checksum in base.files.items())

    def roots(self, base: Kernel, head: Kernel) -> tuple[int, int] | None:
        old, new = self._base.position(base.binary, base.symbol), self._head.position(head.binary, head.symbol)
        return None if old is None or new is None else (old, new)

    def _compare(self, base_root: int, head_root: int, doubtful: bool) -> Trace:
        """With `doubtful`, an edit also counts in what the kernel only may use, and inside an `#if`."""
        old, new = self._base.definitions[base_root], self._head.definitions[head_root]
        if head_root not in self._touched and _signature(old, self._base)[2:] == _signature(new, self._head)[2:]:
            return _NOTHING_FOUND
        pairs = _counterparts(self._base.reached(old, doubtful), self._head.reached(new, doubtful))
        edited = self._is_edited(old, new, doubtful)
        itself = edited and (new.written is None or old.written != new.written)
        through = list(self._template_edits(old, new))
        for was, now in pairs:
            if self._is_edited(was, now, doubtful):
                through += [_edit(was, now), *self._template_edits(was, now)]
        if not edited and not through:
            return _NOTHING_FOUND
        owners = [(old, new, None), *((was, now, now.name) for was, now in pairs if now.arrays)]
        found = [array for owner in owners for array in _changed_arrays(*owner, self._base, self._head)]
        kept = [array for owner in owners for array in _kept_arrays(*owner)]
        edits = tuple(dict.fromkeys(through))
        arrays = tuple(found[:_MOST_LISTED]), tuple(kept[:_MOST_LISTED])
        return Trace(True, itself, edits[:_MOST_LISTED], *arrays, constructs.traced([(old, new), *pairs], edits))

    def _is_edited(self, was: Definition | None, now: Definition, doubtful: bool = True) -> bool:
        """Text that differs with no edit to its template comes from the build's flags."""
        if now.file is None:
            return False
        if was is None:
            is_new = name_checksum(now.name) not in self._base.names
            return is_new and self._base.files.get(now.file) != self._head.files.get(now.file)
        if was.checksum == now.checksum or (not doubtful and _unconditional(was) == _unconditional(now)):
            return False
        return was.written != now.written or now.written is None or any(self._template_edits(was, now))

    def _template_edits(self, was: Definition | None, now: Definition) -> Iterator[Edit]:
        if was and was.checksum != now.checksum:
            before = [self._base.definitions[at] for at in was.expands]
            after = [self._head.definitions[at] for at in now.expands]
            yield from (_edit(*pair) for pair in _counterparts(before, after) if self._is_edited(*pair))

    @cached_property
    def _touched(self) -> set[int]:
        """Head's definitions from which a difference can be reached. The others need no walk."""
        known = {_signature(one, self._base) for one in self._base.definitions}
        users = defaultdict(list)
        waiting = []
        for at, one in enumerate(self._head.definitions):
            for used in (*one.uses, *one.may_use):
                users[used].append(at)
            if _signature(one, self._head) not in known:
                waiting.append(at)
        touched = set(waiting)
        while waiting:
            fresh = set(users[waiting.pop()]) - touched
            touched |= fresh
            waiting += fresh
        return touched


def _agree(base: dict[str, int], head: dict[str, int]) -> bool:
    """Where both have a value."""
    return all(head.get(key, value) == value for key, value in base.items())


def _unconditional(definition: Definition) -> int:
    return definition.checksum if definition.unconditional is None else definition.unconditional


def _signature(definition: Definition, graph: SourceGraph) -> tuple[Hashable, ...]:
    used = (graph.definitions[at] for at in (*definition.uses, *definition.may_use))
    links = frozenset((one.file, one.name, one.checksum) for one in used)
    return definition.file, definition.name, definition.checksum, links


def _counterparts(base: list[Definition], head: list[Definition]) -> list[_Counterparts]:
    """Each of head's, after the base's that it was. A definition may have moved to another module or namespace."""
    keys: list[Callable[[Definition], Hashable]] = [
        lambda one: (one.name, one.checksum),
        lambda one: (one.name, one.kind),
        lambda one: (one.name.rpartition("::")[2], one.checksum),
        lambda one: one.name.rpartition("::")[2],
    ]
    partners: dict[int, Definition] = {}
    left = head
    for key in keys:
        for old, new in group(base, left, key) if base and left else ():
            partners.update(zip(map(id, new), old, strict=False))
        taken = set(map(id, partners.values()))
        base, left = [one for one in base if id(one) not in taken], [one for one in left if id(one) not in partners]
    return [(partners.get(id(one)), one) for one in head]


def _edit(was: Definition | None, now: Definition) -> Edit:
    values = (was.value, now.value) if was and was.value and now.value and was.value != now.value else ()
    return Edit(now.name, now.file or "", now.line, now.kind, *values)


def _changed_arrays(
    was: Definition | None, now: Definition, owner: str | None, base: SourceGraph, head: SourceGraph
) -> Iterator[Array]:
    """Those that are new or resized. One that only has a new name is neither."""
    before = was.arrays if was else ()
    by_name = {array.name: array for array in before}
    names = {array.name for array in now.arrays}
    renamed = [_size(array, base) for array in before if array.name not in names]
    sizes = {(array.name, _size(array, base)) for array in before}
    for array in now.arrays:
        size = _size(array, head)
        if array.name not in by_name and size in renamed:
            renamed.remove(size)
        elif (array.name, size) not in sizes:
            yield _described(by_name.get(array.name), array, owner)


def _kept_arrays(was: Definition | None, now: Definition, owner: str | None) -> Iterator[Array]:
    """Those of known size in code that was edited. A new index can move one from registers to scratch."""
    if was and (owner is None or was.checksum != now.checksum):
        by_name = {array.name: array for array in was.arrays}
        yield from (
            _described(by_name[one.name], one, owner) for one in now.arrays if one.elements and one.name in by_name
        )


def _described(was: PrivateArray | None, now: PrivateArray, owner: str | None) -> Array:
    return Array(
        now.name + now.bounds,
        now.file,
        now.line,
        was=was.name + was.bounds if was else None,
        owner=owner,
        sized_at_run_time=now.sized_at_run_time,
        elements=now.elements,
        elements_was=was.elements if was else None,
        element_size=now.element_size,
    )


def _size(array: PrivateArray, graph: SourceGraph) -> Hashable:
    """Equal for arrays of one size."""
    if array.elements is not None:
        return array.elements
    named = [graph.definitions[at] for at in array.sized_by]
    constants = [other for one in named for other in (one, *graph.reached(one))]
    return "".join(array.bounds.split()), array.sized_at_run_time, frozenset(one.checksum for one in constants)
