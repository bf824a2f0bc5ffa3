"""What an address asks of a list: the text to search for, a choice among filters, and the page."""

from collections.abc import Collection, Sequence
from typing import NamedTuple, TypeVar

from flask import request

Item = TypeVar("Item")

_LONGEST_SEARCH = 20_000  # A template instance's whole name can be pasted.


class Page(NamedTuple):
    number: int  # From 1.
    size: int
    total: int  # The rows that match, on all pages.

    @property
    def start(self) -> int:
        return (self.number - 1) * self.size

    @property
    def stop(self) -> int:
        return min(self.start + self.size, self.total)

    def of(self, rows: Sequence[Item]) -> Sequence[Item]:
        return rows[self.start : self.stop]


def page(total: int, size: int) -> Page:
    """The nearest one that exists."""
    last = -(-total // size)
    return Page(max(min(request.args.get("page", 1, int), last), 1), size, total)


def text(parameter: str = "q") -> str:
    """PostgreSQL takes no NUL."""
    return " ".join(request.args.get(parameter, "")[:_LONGEST_SEARCH].replace("\0", " ").split())


def choice(parameter: str, choices: Collection[str]) -> str:
    """Empty unless it is one of the choices."""
    return chosen if (chosen := request.args.get(parameter, "")) in choices else ""
