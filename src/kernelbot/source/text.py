"""What the readers of each language have in common."""

import re
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from kernelbot.model.source import RegionLoops

CONDITION = re.compile(r"#\s*(if|el|endif)")
"""Starts a line of the C preprocessor that opens, divides or closes a conditional."""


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
    nest: RegionLoops | None = None


def checksum(texts: Iterable[str]) -> int:
    """Blind to layout."""
    return zlib.crc32("\n".join("".join(text.split()) for text in texts).encode())


def checksums(texts: Iterable[str]) -> tuple[int, ...]:
    return tuple(checksum([text]) for text in texts)


def declarations_of(used: Iterable[str], scopes: Scopes) -> list[str]:
    """Those of some variables, and of the variables that these name."""
    declarations: set[str] = set()
    seen: set[str] = set()
    waiting = set(used)
    while waiting:
        name = waiting.pop()
        seen.add(name)
        for declaration in next((scope[name] for scope in reversed(scopes) if name in scope), ()):
            declarations.add(declaration.text)
            waiting |= declaration.uses - seen
    return sorted(declarations)


def unconditional(lines: Iterable[str]) -> Iterator[str]:
    """The lines or statements that no `#if` among them encloses."""
    depth = 0
    for line in lines:
        if condition := CONDITION.match(line.lstrip()):
            depth = max(depth + (condition[1] == "if") - (condition[1] == "endif"), 0)
        elif not depth:
            yield line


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
