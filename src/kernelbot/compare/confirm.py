"""Holds a regression against a second build of both sides."""

from collections import Counter
from collections.abc import Hashable, Iterator

from msgspec.structs import replace

from kernelbot.compare.matching.binaries import stable_path
from kernelbot.model import symbols
from kernelbot.model.result import Pair


def mark_unstable(first: list[Pair], second: list[Pair]) -> list[Pair]:
    """The first pairs, marked with the breaches that the second ones lack. Both must have been judged."""
    again = dict(zip(_identities(second), second, strict=True))
    marked = []
    for identity, pair in zip(_identities(first), first, strict=True):
        # A kernel that the second build does not show has not been cleared.
        repeated = again[identity].breaches if identity in again else pair.breaches
        marked.append(replace(pair, unstable=tuple(key for key in pair.breaches if key not in repeated)))
    return marked


def _identities(pairs: list[Pair]) -> Iterator[Hashable]:
    """The same sources give the same lines, under new file ids."""
    seen: Counter[Hashable] = Counter()
    for pair in pairs:
        kernel = pair.kernel
        symbol = symbols.parse(kernel.symbol)._replace(device=None, inode=None)
        place = stable_path(kernel.binary), kernel.target, kernel.file, symbol, pair.base is None, pair.head is None
        seen[place] += 1
        yield place, seen[place]
