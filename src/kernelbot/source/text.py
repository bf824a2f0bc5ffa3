"""What the readers of each language have in common."""

import zlib
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple


class Declaration(NamedTuple):
    """Of one variable, so that declaring its neighbour on the same line does not change it."""

    text: str
    uses: frozenset[str]  # The names in its type and bounds.


Scopes = Sequence[Mapping[str, Sequence[Declaration]]]
"""The declarations by name in a procedure and the blocks inside it, outermost first."""


class Extent(NamedTuple):
    last_line: int
    directive: str
    statements: tuple[int, ...]


def checksums(statements: Iterable[str], used: Iterable[str], scopes: Scopes) -> tuple[int, ...]:
    """Of the statements in order, then of the declarations that they lead to."""
    declarations: set[str] = set()
    seen: set[str] = set()
    waiting = set(used)
    while waiting:
        name = waiting.pop()
        seen.add(name)
        for declaration in next((scope[name] for scope in reversed(scopes) if name in scope), ()):
            declarations.add(declaration.text)
            waiting |= declaration.uses - seen
    return tuple(zlib.crc32("".join(text.split()).encode()) for text in (*statements, *sorted(declarations)))


def split_at_commas(pieces: Iterable[str], opening: str = "([{", closing: str = ")]}") -> list[list[str]]:
    """Characters or tokens, split at the commas outside brackets."""
    parts: list[list[str]] = [[]]
    depth = 0
    for piece in pieces:
        depth += (piece in opening) - (piece in closing)
        if piece == "," and depth <= 0:
            parts.append([])
        else:
            parts[-1].append(piece)
    return parts
