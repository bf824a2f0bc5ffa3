"""Small pieces of wording."""

import re
from collections.abc import Sequence

from kernelbot.model.metrics import DYNAMIC_STACK, Metric

MISSING = "-"

_CODE = re.compile(r"`([^`]*)`")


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
