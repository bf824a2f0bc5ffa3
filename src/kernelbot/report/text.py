"""Small pieces of wording, and the cleaning that every untrusted string goes through."""

import re
from collections.abc import Sequence

from kernelbot.model.metrics import DYNAMIC_STACK, Metric

MISSING = "-"

# A runner obeys `::name::` at the start of a line and `##[name]` anywhere. `<!--` could forge a hidden comment.
_COMMAND = re.compile(r"(?<!\S)(?=::)|(?<=##)(?=\[)|(?<=<)(?=!--)")
_CODE = re.compile(r"`([^`]*)`")


def plain(text: str, width: int | None = None) -> str:
    """One line, on which no terminal or runner will act, of at most `width` characters."""
    text = text[: None if width is None else width + 1]
    if not text.isprintable():
        text = "".join(map(_visible, text))
    if "::" in text or "##[" in text or "<!--" in text:
        text = _COMMAND.sub(r"\\", text)
    return text if width is None or len(text) <= width else text[: width - 1] + "…"


def _visible(character: str) -> str:
    if character.isprintable():
        return character
    return " " if character.isspace() else character.encode("unicode_escape").decode()


def spans(prose: str) -> list[tuple[str, bool]]:
    """The parts of a sentence, each with whether backticks marked it as code. None holds a backtick."""
    parts = _CODE.split(prose)
    return [(part.replace("`", "'"), index % 2 == 1) for index, part in enumerate(parts) if part.strip() or part == " "]


def some_of(names: Sequence[str], most: int = 3) -> str:
    return ", ".join(names) if len(names) <= most else f"{names[0]} +{len(names) - 1}"


def figures(metric: Metric, *values: int | None) -> str:
    """A value such as `28 B`, or a move such as `28 → 140 B`."""
    words = [_figure(metric, value) for value in dict.fromkeys(values)]
    return " → ".join(words) + (f" {metric.unit}" if metric.unit and values[-1] is not None else "")


def _figure(metric: Metric, value: int | None) -> str:
    if value is None:
        return MISSING
    return ("yes" if value else "no") if metric is DYNAMIC_STACK else str(value)
