"""What a change did to the attributes and array statements of a kernel, and of the functions that it calls."""

import re
from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from kernelbot.model.constructs import Construct
from kernelbot.model.source import Definition, Edit

_MOST_LISTED = 16
_ATTRIBUTES = ("register-limit", "inlining")


def traced(
    counterparts: Iterable[tuple[Definition | None, Definition]], edits: Sequence[Edit]
) -> tuple[Construct, ...]:
    """What changed comes first. Of the rest, only array statements in edited code can have become a cause."""
    edited = {edit.name.rpartition("::")[2] for edit in edits}
    found = (construct for was, now in counterparts for construct in _of_definition(was, now, edited))
    return tuple(sorted(dict.fromkeys(found), key=lambda construct: construct.fate == "kept"))[:_MOST_LISTED]


def _of_definition(was: Definition | None, now: Definition, edited: set[str]) -> Iterator[Construct]:
    before = {_spelling(one): one for one in was.constructs} if was else {}
    after = {_spelling(one): one for one in now.constructs}
    for spelling, construct in after.items():
        if construct.kind not in _ATTRIBUTES:
            if was is None or was.checksum != now.checksum:
                yield replace(construct, fate="kept" if spelling in before else "added")
        elif was is None:  # The attributes of a new function change nothing that was there.
            continue
        elif spelling not in before:
            yield replace(construct, fate="added")
        elif not edited.isdisjoint(re.findall(r"\w+", construct.text)):
            yield replace(construct, fate="revalued")
    gone = (one for spelling, one in before.items() if spelling not in after and one.kind in _ATTRIBUTES)
    yield from (replace(one, fate="dropped") for one in gone)


def _spelling(construct: Construct) -> str:
    return "".join(construct.text.lower().split())
