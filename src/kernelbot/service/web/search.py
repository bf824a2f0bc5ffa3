"""Finds kernels by whatever a page or a report calls them."""

import re
from collections.abc import Iterable
from functools import cache

from kernelbot.model.selection import Typed
from kernelbot.model.snapshot import Kernel
from kernelbot.report.table import place

# What a row says beside a kernel's name and place, such as `(copy 2 of 3)`. History keeps none of it.
_REMARK = re.compile(r" \((?![^()]*[.:/]\w+\))[^()]*\)(?= History$|$)|(?<=.) History$|^(?:was|Renamed from) ")
_JOINT = re.compile(r" (?:in|for|on|·)(?= )")


class Search:
    """A name, with any of its file, line, binary and target: `step flow.f90:18 in solver for gfx90a`."""

    def __init__(self, text: str) -> None:
        self._text = _REMARK.sub("", text)
        self._words = [(word, _pieces(word)) for word in _JOINT.sub(" ", self._text).split()]
        self._typed = cache(Typed)

    def among(self, kernels: Iterable[tuple[int, Kernel]]) -> set[int]:
        """The tracks of those that it finds."""
        return {track for track, kernel in kernels if self._finds(kernel)}

    def _finds(self, kernel: Kernel) -> bool:
        where = f"{place(kernel)} {kernel.file or ''}:{kernel.line or ''} {kernel.binary} {kernel.target}".lower()
        name = " ".join(word for word, pieces in self._words if not _holds(where, pieces))
        # A word of a name may also occur in a path.
        return not name or any(self._typed(each).is_in_name_of(kernel) for each in {name, self._text})


def _pieces(word: str) -> list[str]:
    return word.strip("(),`").lower().removeprefix("./").split("*")


def _holds(text: str, pieces: list[str]) -> bool:
    at = 0
    for piece in pieces:
        if (found := text.find(piece, at)) < 0:
            return False
        at = found + len(piece)
    return True
