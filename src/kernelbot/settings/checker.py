"""Turns TOML into a struct, and says exactly what is wrong with it.

The struct's fields give the keys, the tables, the lists and the choices. A *path* is a key behind the names of its
tables, such as `policy.rule.allow`.
"""

import difflib
import re
import tomllib
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Generic, Literal, NamedTuple, TypeVar, get_args, get_origin

import msgspec
from msgspec import Struct, structs

from kernelbot.model.errors import BadSettings

Root = TypeVar("Root", bound=Struct)

MAX_BYTES = 1 << 20
_STRAY = " \t\N{NO-BREAK SPACE}"  # With one of these at either end, a path or a pattern would match nothing.

Broken = dict[str, str]
"""What is wrong, by path."""


class _Key(NamedTuple):
    stored_as: str
    kind: Any
    required: bool = False


def decode(data: bytes, name: str) -> dict[str, Any]:
    """Error messages call the file `name`."""
    if len(data) > MAX_BYTES:
        raise BadSettings(f"{name} is larger than {MAX_BYTES >> 20} MiB. Check that it is the settings file.")
    try:
        return tomllib.loads(data.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        raise BadSettings(f"{name} is not UTF-8 text. Save it as UTF-8.") from error
    except (ValueError, RecursionError) as error:  # Also for a number of thousands of digits.
        raise BadSettings(f"{name} is not valid TOML: {error}.{_typing_hint(data)}") from error


@dataclass(frozen=True)
class Checker(Generic[Root]):
    root: type[Root]
    # By path, for what a type cannot say. A check gets a value as typed, or a finished table, and returns what to keep.
    # Its error goes on from the key's name, as in "cannot be `x`".
    checks: Mapping[str, Callable[[Any], object]] = field(default_factory=dict)
    # By the path of each field that is a dictionary: the keys that it may hold.
    entries: Mapping[str, Iterable[str]] = field(default_factory=dict)
    # By path: why a key that people would expect does not exist.
    absent: Mapping[str, str] = field(default_factory=dict)

    def parse(self, data: bytes, name: str) -> Root:
        table = decode(data, name)
        try:
            return self.convert(table)
        except BadSettings as error:
            raise BadSettings(f"{name}: {error}") from error

    def convert(self, table: Mapping[str, object], broken: Broken | None = None) -> Root:
        """Raises at the first mistake. With `broken`, it notes each there and leaves that key out."""
        converted: Root = self._value(table, self.root, "", broken)
        return converted

    def _value(self, value: Any, kind: Any, path: str, broken: Broken | None) -> Any:
        if get_origin(kind) is tuple:
            return tuple(self._items(value, get_args(kind)[0], path, broken))
        if path in self._tables:
            return self._checked(self._table(value, kind, path, broken), path)
        if get_origin(kind) is Literal:
            return _choice(str(value), get_args(kind), path)
        if isinstance(value, str):
            value = value.strip(_STRAY)
        if not isinstance(value, list | dict):
            value = self._checked(value, path)
        try:
            return msgspec.convert(value, kind, strict=False)  # People put numbers in quotes.
        except msgspec.ValidationError as error:
            raise BadSettings(f"`{path}` has a wrong value. {str(error).replace(' | null', '')}.") from error

    def _checked(self, value: object, path: str) -> object:
        try:
            return self.checks[path](value) if path in self.checks else value
        except BadSettings as error:
            raise BadSettings(f"`{path}` {error}" if path else str(error)) from error

    def _items(self, value: Any, kind: Any, path: str, broken: Broken | None) -> Iterator[object]:
        """One item needs no brackets. A table in a list stands or falls whole: half a rule means another thing."""
        for number, item in enumerate(value if isinstance(value, list | tuple) else [value], 1):
            try:
                yield self._value(item, kind, path, None)
            except BadSettings as error:
                if path not in self._tables:
                    raise
                _note(broken, f"{path}.{number}", BadSettings(f"In [[{path}]] number {number}: {error}"))

    def _table(self, table: Any, kind: Any, path: str, broken: Broken | None) -> object:
        if not isinstance(table, Mapping):
            raise BadSettings(f"`{path}` has a wrong value. It is a table: write its keys under [{path}].")
        keys, seen = self._tables[path], set()
        values: dict[str, object] = {}
        for spelling, value in table.items():
            key = spelling.replace("_", "-")
            inner = _join(path, key)
            try:
                if key not in keys:
                    raise BadSettings(f"`{_join(path, spelling)}` is not a setting. {self._suggestion(path, key)}")
                if key in seen:
                    values.pop(keys[key].stored_as, None)
                    raise BadSettings(f"`{inner}` is given twice, in two spellings. Keep one.")
                seen.add(key)
                values[keys[key].stored_as] = self._value(value, keys[key].kind, inner, broken)
            except BadSettings as error:
                _note(broken, inner, error)
        if missing := [key for key, wanted in keys.items() if wanted.required and wanted.stored_as not in values]:
            raise BadSettings(f"`{path}` is incomplete. It needs `{missing[0]}`.")
        return values if get_origin(kind) is dict else kind(**values)

    def _suggestion(self, path: str, key: str) -> str:
        if reason := self.absent.get(_join(path, key)):
            return reason
        # In TOML a key typed at the end of the file lands in the last table, so look in the others too.
        homes = [other for other, keys in self._tables.items() if key in keys]
        if "" in homes:
            return f"Did you mean `{key}`, above the first [table]?"
        if homes:
            home = next((other for other in homes if other.startswith(path)), homes[0])
            parent, _, name = home.rpartition(".")
            is_list = get_origin(self._tables[parent][name].kind) is tuple
            return f"It belongs in a [[{home}]] table." if is_list else f"Did you mean `{home}.{key}`?"
        return f"Did you mean `{_join(path, _nearest(key, self._tables[path]))}`?"

    @cached_property
    def _tables(self) -> dict[str, dict[str, _Key]]:
        """The keys of every table, by its path."""
        return dict(self._tables_below(self.root, ""))

    def _tables_below(self, kind: Any, path: str) -> Iterator[tuple[str, dict[str, _Key]]]:
        if get_origin(kind) is tuple:
            yield from self._tables_below(get_args(kind)[0], path)
        elif get_origin(kind) is dict:
            yield path, {name.replace("_", "-"): _Key(name, get_args(kind)[1]) for name in self.entries[path]}
        elif isinstance(kind, type) and issubclass(kind, Struct):
            keys = {each.encode_name: _Key(each.name, each.type, each.required) for each in structs.fields(kind)}
            yield path, keys
            for name, key in keys.items():
                yield from self._tables_below(key.kind, _join(path, name))


def command(value: object) -> object:
    """A check for text that a shell will read."""
    if "\N{NO-BREAK SPACE}" in str(value):
        raise BadSettings("holds a non-breaking space, which a shell takes for a letter. Retype its spaces.")
    return value


def textual(check: Callable[[str], str]) -> Callable[[object], str]:
    """Makes a check of a function that cleans a text, or refuses it in whole sentences."""

    def checked(value: object) -> str:
        try:
            return check(str(value).strip())
        except BadSettings as error:
            raise BadSettings(f"is wrong. {error}") from error

    return checked


def _note(broken: Broken | None, path: str, error: BadSettings) -> None:
    if broken is None:
        raise error
    broken[path] = str(error)


def _join(path: str, key: str) -> str:
    return f"{path}.{key}" if path else key


def _choice(value: str, choices: tuple[str, ...], path: str) -> str:
    if (choice := value.strip().lower()) not in choices:
        guess = "".join(f" Did you mean `{close}`?" for close in difflib.get_close_matches(choice[:100], choices, n=1))
        raise BadSettings(f"`{path}` cannot be `{value}`.{guess} It takes {', '.join(choices)}.")
    return choice


def _nearest(word: str, choices: Iterable[str]) -> str:
    return difflib.get_close_matches(word.lower()[:100], list(choices), n=1, cutoff=0)[0]


def _typing_hint(data: bytes) -> str:
    if re.search("[“”‘’\N{NO-BREAK SPACE}]", data.decode(errors="replace")):
        return " It holds curly quotes or non-breaking spaces: retype them as plain ones."
    if re.search(b"\r(?!\n)", data):
        return " Its lines end in a carriage return alone: save it with Unix or Windows line ends."
    return ' Write each setting as key = "value".'
