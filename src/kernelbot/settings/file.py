"""Reads `.kernelbot.toml`."""

import re
import tomllib
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from kernelbot.model.errors import BadSettings
from kernelbot.model.findings import KINDS
from kernelbot.model.metrics import DYNAMIC_STACK, METRICS
from kernelbot.model.timing import ALLOWANCE_KEY
from kernelbot.settings import checker
from kernelbot.settings.checker import MAX_BYTES, Broken, Checker
from kernelbot.settings.schema import SETTINGS_FILE, Rule, Settings, seconds

_MOST_PARSED = 4 << 20  # Characters, over all attempts.
_ERROR_LINE = re.compile(r"\(at line (\d+), column \d+\)$")
_HEADER = re.compile(r"\s*(\[|[\w.]+\]+\s*$)")  # Also one that lacks its opening brackets.
_RULE = re.compile(r"[\s\[]*policy\s*\.\s*rule\s*\]")
_PART_OF_RULE = re.compile(r"\s*\[\s*policy\s*\.\s*rule\s*\.")


class Salvaged(NamedTuple):
    settings: Settings
    # The error for each key that was left out, such as `timeout`, `policy.allow.scrach`, or `policy.rule.2` for the
    # second rule. The key "" stands for whatever is no TOML at all.
    broken: Broken


def parse(data: bytes, name: str = SETTINGS_FILE) -> Settings:
    """Validate `data`, which error messages call `name`."""
    return _CHECKER.parse(data, name)


def salvage(data: bytes, name: str = SETTINGS_FILE) -> Salvaged:
    """All that is sound in a file which `parse` may refuse."""
    unreadable = {}
    try:
        table = checker.decode(data, name)
    except BadSettings as error:
        unreadable[""] = str(error)
        table = readable_part(data.decode("utf-8-sig", errors="replace")) if len(data) <= MAX_BYTES else {}
    broken: Broken = {}
    settings = _CHECKER.convert(table, broken)
    # TOML allows an empty key, which must not pass for the whole file.
    return Salvaged(settings, unreadable | {key or '""': f"{name}: {problem}" for key, problem in broken.items()})


def load(path: Path) -> Settings:
    return parse(read(path), str(path))


def read(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(MAX_BYTES + 1)
    except OSError as error:
        raise BadSettings(f"{path} cannot be read: {error.strerror}. Check the path.") from error


def override(settings: Settings, values: Mapping[str, object]) -> Settings:
    """Lay flags or action inputs over a file, by field name. None and empty values were not given."""
    given = {name: value for name, value in values.items() if value not in (None, "", (), [])}
    checked = _CHECKER.convert(given)
    return msgspec.structs.replace(settings, **{name: getattr(checked, name) for name in given})


def _timeout(text: str) -> str:
    seconds(text)
    return text


def _rule(rule: Rule) -> Rule:
    if not (rule.kernel or rule.file or rule.target or rule.binary):
        raise BadSettings("names no `kernel`, `file`, `target` or `binary`. Give it one.")
    return rule


def _percent(value: object) -> object:
    return _limit(ALLOWANCE_KEY, True, value.removesuffix("%").strip() if isinstance(value, str) else value)


def _limit(metric: str, is_allowance: bool, value: object) -> object:
    if isinstance(value, str) and re.fullmatch("[0-9]{1,18}", value):
        return int(value)
    if isinstance(value, int) and value >= 0 and (metric == DYNAMIC_STACK.key or not isinstance(value, bool)):
        return int(value)
    if is_allowance and value == "any":
        return value
    accepted = 'a whole number from 0, or "any"' if is_allowance else "a whole number from 0"
    raise BadSettings(f"cannot be `{value!r}`. It takes {accepted}.")


_ALLOW_TABLES = ("policy.allow", "policy.rule.allow")
_LIMIT_TABLES = (*_ALLOW_TABLES, "policy.budget", "policy.rule.budget")
# What could not be measured stays an error, whatever the settings say.
_FIXED = [code for code, kind in KINDS.items() if kind.severity == "error"]

_CHECKER = Checker(
    Settings,
    checks={
        **dict.fromkeys(("build", "setup", "prepare", "compiler", "launcher", "run"), checker.command),
        "timeout": checker.textual(_timeout),
        "policy.rule": _rule,
        **{f"{table}.{ALLOWANCE_KEY}": _percent for table in _ALLOW_TABLES},
        **{
            f"{table}.{metric.replace('_', '-')}": partial(_limit, metric, table in _ALLOW_TABLES)
            for table in _LIMIT_TABLES
            for metric in METRICS
        },
    },
    entries={
        **{table: [*METRICS, *([ALLOWANCE_KEY] if table in _ALLOW_TABLES else [])] for table in _LIMIT_TABLES},
        "policy.severity": [c for c in KINDS if c not in _FIXED],
    },
    absent={
        f"policy.severity.{code}": "It means that nothing was measured, so its severity is fixed." for code in _FIXED
    },
)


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
