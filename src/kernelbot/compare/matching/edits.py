"""Whether a change reached a kernel's source, and through what."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from functools import cache, cached_property
from typing import NamedTuple

from kernelbot.compare.matching.evidence import group
from kernelbot.model.source import Array, Definition, Edit, PrivateArray, SourceGraph, name_checksum

_MOST_LISTED = 32  # Of each kernel's edits and arrays, the nearest first.

_Counterparts = tuple[Definition | None, Definition]


class Trace(NamedTuple):
    edited: bool | None
    itself: bool | None = None
    through: tuple[Edit, ...] = ()
    arrays: tuple[Array, ...] = ()
    kept_arrays: tuple[Array, ...] = ()  # Those of known size that the kernel and its edited functions had before.


class Reach:
    def __init__(self, base: SourceGraph, head: SourceGraph) -> None:
        self._base, self._head = base, head
        self.trace = cache(self._trace)
        self.has_edits = any(head.files.get(file, checksum) != checksum for file, checksum in base.files.items())

    def _trace(self, base_root: int, head_root: int, code_changed: bool) -> Trace:
        """An edit to one of several overloads counts only if the code changed, and no other edit explains that."""
        old, new = self._base.definitions[base_root], self._head.definitions[head_root]
        if head_root not in self._touched and _signature(old, self._base)[2:] == _signature(new, self._head)[2:]:
            return Trace(False, False)
        certain = self._compare(old, new, doubtful=False)
        if certain.edited:
            return certain
        possible = self._compare(old, new, doubtful=True)
        if possible.edited is False and certain.edited is False:
            return possible
        return possible if possible.edited and code_changed else Trace(None, certain.itself)

    def _compare(self, old: Definition, new: Definition, *, doubtful: bool) -> Trace:
        before, after = self._base.reached(old, doubtful), self._head.reached(new, doubtful)
        pairs = _counterparts(before, after)
        edited = self._is_edited(old, new)
        itself = edited and (new.written is None or old.written != new.written)
        through = list(self._template_edits(old, new))
        in_doubt = old.checksum != new.checksum or len(before) != len(after) or old.opaque or new.opaque
        for was, now in pairs:
            in_doubt |= now.opaque or was is None or was.checksum != now.checksum
            if self._is_edited(was, now):
                through += [_edit(was, now), *self._template_edits(was, now)]
        if not edited and not through:
            return Trace(None if in_doubt else False, itself)
        owners = [(old, new, None), *((was, now, now.name) for was, now in pairs if now.arrays)]
        found = [array for owner in owners for array in changed_arrays(*owner, self._base, self._head)]
        kept = [array for owner in owners for array in kept_arrays(*owner)]
        edits = tuple(dict.fromkeys(through))
        return Trace(True, itself, edits[:_MOST_LISTED], tuple(found[:_MOST_LISTED]), tuple(kept[:_MOST_LISTED]))

    def _is_edited(self, was: Definition | None, now: Definition) -> bool:
        """Text that differs with no edit to its template comes from the build's flags."""
        if now.file is None:
            return False
        if was is None:
            is_new = name_checksum(now.name) not in self._base.names
            return is_new and self._base.files.get(now.file) != self._head.files.get(now.file)
        if was.checksum == now.checksum:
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
            if one.opaque or _signature(one, self._head) not in known:
                waiting.append(at)
        touched = set(waiting)
        while waiting:
            fresh = set(users[waiting.pop()]) - touched
            touched |= fresh
            waiting += fresh
        return touched


def _signature(definition: Definition, graph: SourceGraph) -> tuple[Hashable, ...]:
    used = (graph.definitions[at] for at in (*definition.uses, *definition.may_use))
    links = frozenset((one.file, one.name, one.checksum) for one in used)
    return definition.file, definition.name, definition.checksum, definition.opaque, links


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


def changed_arrays(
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


def kept_arrays(was: Definition | None, now: Definition, owner: str | None) -> Iterator[Array]:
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
    )


def _size(array: PrivateArray, graph: SourceGraph) -> Hashable:
    """Equal for arrays of one size."""
    if array.elements is not None:
        return array.elements
    named = [graph.definitions[at] for at in array.sized_by]
    constants = [other for one in named for other in (one, *graph.reached(one))]
    return "".join(array.bounds.split()), array.sized_at_run_time, frozenset(one.checksum for one in constants)
