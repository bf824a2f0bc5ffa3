"""A kernel has one short name on all of a repository's pages, and a search finds it by that name."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import NamedTuple

from kernelbot.model.names import readable, split
from kernelbot.model.shortening import short_names
from kernelbot.model.snapshot import Kernel
from kernelbot.model.text import plain
from kernelbot.report.table import place


class Names(NamedTuple):
    short: Mapping[str, str]  # By symbol.
    spellings: Mapping[str, tuple[str, ...]]  # By symbol, in lower case: all that a person may have copied.

    def finds(self, search: str, kernel: Kernel) -> bool:
        """By name, symbol or file. `*` stands for anything, and so does the `…` of a name that was shortened."""
        pieces = search.lower().replace("…", "*").split("*")
        shown = f"{self.short[kernel.symbol]} {place(kernel)}"
        source = f"{kernel.file}:{kernel.line or ''}" if kernel.file else ""
        return any(_holds(text, pieces) for text in (shown.lower(), source.lower(), *self.spellings[kernel.symbol]))


def names_of(kernels: Iterable[Kernel]) -> Names:
    """What tells an instance apart depends on its siblings, so pass them all, and not only those in view."""
    return _names(frozenset(kernel.symbol for kernel in kernels))


@lru_cache(maxsize=4)  # The names of a library of templates take seconds, and few commits change them.
def _names(symbols: frozenset[str]) -> Names:
    short = {symbol: plain(name) for symbol, name in short_names(sorted(symbols)).items()}
    return Names(short, {symbol: _spellings(symbol) for symbol in symbols})


def _spellings(symbol: str) -> tuple[str, ...]:
    whole = readable(symbol)
    return "".join(split(whole)).lower(), whole.lower(), symbol.lower()


def _holds(text: str, pieces: list[str]) -> bool:
    at = 0
    for piece in pieces:
        if (found := text.find(piece, at)) < 0:
            return False
        at = found + len(piece)
    return True
