"""Tables in which a row holds the base's figure and head's."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Generic, Literal, TypeVar

from kernelbot.model.explanation import Dissected, Explained
from kernelbot.report.table import Column, Table, column
from kernelbot.report.text import MISSING

Item = TypeVar("Item")


class SideBySide(Generic[Item]):
    """Items with equal keys share a row. Head's come first, and then those that only the base has."""

    def __init__(self, sides: Sequence[Iterable[tuple[Hashable, Item]]], most: int) -> None:
        """`sides` are head alone, or the base and head."""
        self._sides = [_numbered(side) for side in sides]
        keys = list({**self._sides[-1], **self._sides[0]})
        self._keys, self._unlisted = keys[:most], len(keys[most:])

    def texts(
        self, title: str, kind: Literal["code", "text"], text: Callable[[Item], str], of_base: str | None = None
    ) -> Column:
        """`of_base` stands in for the text of an item that head lacks."""
        head, base = self._sides[-1], self._sides[0]
        texts = (
            text(head[key]) if key in head else text(base[key]) if of_base is None else of_base for key in self._keys
        )
        return column(title, kind, texts)

    def figures(self, title: str, figure: Callable[[Item], object], unit: str = "") -> Column:
        def cell(key: Hashable) -> str:
            values = [str(figure(side[key])) if key in side else MISSING for side in self._sides]
            return " → ".join(dict.fromkeys(values)) + (f" {unit}" if unit and values[-1] != MISSING else "")

        return column(title, "figure", map(cell, self._keys))

    def table(self, columns: list[Column]) -> Table:
        return Table(columns, f"… and {self._unlisted:,} more." if self._unlisted else "")


def in_head(kernel: Explained, side: Dissected, file: str | None, line: int | None) -> Hashable:
    """A key that a line of the base shares with the line that it became."""
    name = file and file.rpartition("/")[2]
    if side is kernel.head or name is None:
        return name, line
    became = (row.line for row in kernel.source if row.base_line == line and row.file.rpartition("/")[2] == name)
    return name, next(became, None) or f"was {line}"


def _numbered(items: Iterable[tuple[Hashable, Item]]) -> dict[Hashable, Item]:
    """Two functions may share a name."""
    seen: Counter[Hashable] = Counter()
    found: dict[Hashable, Item] = {}
    for key, item in items:
        found[key, seen[key]] = item
        seen[key] += 1
    return found
