"""Reads around the syntax errors of a settings file."""

import re
import tomllib
from typing import Any

_MOST_PARSED = 4 << 20  # Characters, over all attempts.
_ERROR_LINE = re.compile(r"\(at line (\d+), column \d+\)$")
_HEADER = re.compile(r"\s*(\[|[\w.]+\]+\s*$)")  # Also one that lacks its opening brackets.
_RULE = re.compile(r"[\s\[]*policy\s*\.\s*rule\s*\]")
_PART_OF_RULE = re.compile(r"\s*\[\s*policy\s*\.\s*rule\s*\.")


def readable_part(text: str) -> dict[str, Any]:
    """The table that is left without the statements that are no TOML. Empty if they take too long to find."""
    lines = text.replace("\r\n", "\n").split("\n")
    end = len(lines)
    for _ in range(_MOST_PARSED // (len(text) + 1000)):
        try:
            table = tomllib.loads("\n".join(lines[:end]))
        except (ValueError, RecursionError) as error:
            # An open quote or bracket is noticed only later, so go back until what comes before is sound.
            found = _ERROR_LINE.search(str(error))
            end = min(end, int(found[1]) if found else end) - 1
            continue
        if end == len(lines):
            return table
        del lines[_spoilt_by(end, lines)]
        end = len(lines)
    return {}


def _spoilt_by(bad: int, lines: list[str]) -> slice:
    """Keys without their header would land in another table, and a rule without a pattern would cover more kernels."""
    headers = [at for at, line in enumerate(lines) if _HEADER.match(line) and not _PART_OF_RULE.match(line)]
    start = max((at for at in headers if at <= bad), default=None)
    if start is None or not (start == bad or _RULE.match(lines[start])):
        return slice(bad, bad + 1)
    return slice(start, min((at for at in headers if at > bad), default=len(lines)))
