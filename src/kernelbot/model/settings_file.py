"""Reads `.kernelbot.toml`, and says exactly what is wrong with one."""

import difflib
import re
import tomllib
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar, get_args

import msgspec
from msgspec.structs import fields

from kernelbot.model.errors import BadSettings
from kernelbot.model.findings import KINDS
from kernelbot.model.metrics import METRICS
from kernelbot.model.settings import (
    SETTINGS_FILE,
    ChosenSeverity,
    CommentMode,
    Policy,
    Rule,
    Settings,
    ShippedMode,
    StabilizeMode,
    seconds,
)

T = TypeVar("T")

MAX_BYTES = 1 << 20

_TABLES: dict[str, type[msgspec.Struct]] = {"": Settings, "policy.": Policy, "policy.rule.": Rule}
_KEYS = {prefix: [field.encode_name for field in fields(table)] for prefix, table in _TABLES.items()}
_METRIC_KEYS = [key.replace("_", "-") for key in METRICS]
_KEYS |= {f"{prefix}{name}.": _METRIC_KEYS for prefix in ("policy.", "policy.rule.") for name in ("allow", "budget")}
# What could not be measured stays an error, whatever the settings say.
_KEYS["policy.severity."] = [kind.code for kind in KINDS.values() if kind.severity != "error"]
_CHOICES = {"stabilize": get_args(StabilizeMode), "comment": get_args(CommentMode), "as-shipped": get_args(ShippedMode)}
_CHOICES |= {f"policy.severity.{code}": get_args(ChosenSeverity) for code in KINDS}
_COMMANDS = {"build", "setup", "prepare", "compiler", "launcher"}
_LISTS = {"binaries", "paths", "policy.rule"}


def parse(data: bytes, name: str = SETTINGS_FILE) -> Settings:
    """Validate `data`, which error messages call `name`."""
    return parse_toml(data, name, _convert)


def parse_toml(data: bytes, name: str, convert: Callable[[dict[str, Any]], T]) -> T:
    if len(data) > MAX_BYTES:
        raise BadSettings(f"{name} is larger than {MAX_BYTES >> 20} MiB. Check that it is the settings file.")
    try:
        return convert(tomllib.loads(data.decode("utf-8-sig")))
    except UnicodeDecodeError as error:
        raise BadSettings(f"{name} is not UTF-8 text. Save it as UTF-8.") from error
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise BadSettings(f"{name} is not valid TOML: {error}.{_typing_hint(data)}") from error
    except BadSettings as error:
        raise BadSettings(f"{name}: {error}") from error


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
    checked = _convert(given)
    return msgspec.structs.replace(settings, **{name: getattr(checked, name) for name in given})


def _convert(table: Mapping[str, object]) -> Settings:
    try:
        settings = msgspec.convert(_checked_table(table, ""), Settings)
    except msgspec.ValidationError as error:
        problem, _, where = str(error).partition(" - at `$.")
        raise BadSettings(f"`{where.rstrip('`')}` has a wrong value. {problem.replace(' | null', '')}.") from error
    seconds(settings.timeout)
    for number, rule in enumerate(settings.policy.rules, 1):
        if not (rule.kernel or rule.file or rule.target or rule.binary):
            raise BadSettings(f"`policy.rule` {number} names no `kernel`, `file`, `target` or `binary`. Give it one.")
    return settings


def _checked_table(table: Mapping[str, object], prefix: str) -> dict[str, object]:
    checked: dict[str, object] = {}
    for spelling, value in table.items():
        key = spelling.replace("_", "-")
        if key not in _KEYS[prefix]:
            raise BadSettings(f"`{prefix}{spelling}` is not a setting. {_suggestion(key, prefix)}")
        name = key.replace("-", "_") if key in _METRIC_KEYS else key
        if name in checked:
            raise BadSettings(f"`{prefix}{key}` is given twice, in two spellings. Keep one.")
        checked[name] = _checked_value(value, prefix + key)
    return checked


def _checked_value(value: Any, path: str) -> object:
    if path in _LISTS:
        return [_checked_item(item, path) for item in (value if isinstance(value, list | tuple) else [value])]
    return _checked_item(value, path)


def _checked_item(value: Any, path: str) -> object:
    if isinstance(value, dict) and f"{path}." in _KEYS:
        return _checked_table(value, f"{path}.")
    if path in _COMMANDS and "\N{NO-BREAK SPACE}" in str(value):
        raise BadSettings(f"`{path}` holds a non-breaking space, which a shell takes for a letter. Retype its spaces.")
    if path in _CHOICES:
        return _checked_choice(str(value), path)
    if path.rpartition(".")[2] in _METRIC_KEYS:
        return _checked_limit(value, path)
    return str(value) if path == "timeout" else value


def _checked_choice(value: str, path: str) -> str:
    if (choice := value.strip().lower()) not in _CHOICES[path]:
        guess, choices = nearest(value, _CHOICES[path]), ", ".join(_CHOICES[path])
        raise BadSettings(f"`{path}` cannot be `{value}`. Did you mean `{guess}`? It takes {choices}.")
    return choice


def _checked_limit(value: object, path: str) -> object:
    is_allowance = ".allow." in path
    if isinstance(value, str) and re.fullmatch("[0-9]{1,18}", value):
        return int(value)
    if isinstance(value, int) and value >= 0 and (path.endswith("dynamic-stack") or not isinstance(value, bool)):
        return int(value)
    if is_allowance and value == "any":
        return value
    accepted = 'a whole number from 0, or "any"' if is_allowance else "a whole number from 0"
    raise BadSettings(f"`{path}` cannot be `{value!r}`. It takes {accepted}.")


def _suggestion(key: str, prefix: str) -> str:
    if prefix == "policy.severity." and key in KINDS:
        return "It means that nothing was measured, so its severity is fixed."
    # In TOML a key typed at the end of the file lands in the last table, so look in the others too.
    if homes := [other for other, keys in _KEYS.items() if key in keys]:
        if not homes[0]:
            return f"Did you mean `{key}`, above the first [table]?"
        return f"Did you mean `{min(homes, key=lambda home: not home.startswith(prefix))}{key}`?"
    return f"Did you mean `{prefix}{nearest(key, _KEYS[prefix])}`?"


def nearest(word: str, choices: Iterable[str]) -> str:
    return difflib.get_close_matches(word.lower()[:100], list(choices), n=1, cutoff=0)[0]


def _typing_hint(data: bytes) -> str:
    if re.search("[“”‘’\N{NO-BREAK SPACE}]", data.decode(errors="replace")):
        return " It holds curly quotes or non-breaking spaces: retype them as plain ones."
    return ' Write each setting as key = "value".'
