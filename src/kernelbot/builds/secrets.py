"""Masks secrets in all that leaves a build: its log, a line of it, or a command that is kept.

A secret is known by its value, where a variable, a credential or a command gives it away, or else by its shape.
"""

import base64
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self
from urllib.parse import quote, unquote

from kernelbot.settings.schema import Settings

MASK = "***"

_SECRET_WORD = r"""(?:\w*(?:TOKENS?|SECRETS?|PASSWORD|PASSWD|PASSPHRASE|(?:API|ACCESS|PRIVATE|DEPLOY)KEY)
    | CREDENTIALS? | CREDS | PASS | PAT | AUTH | KEYS? | COOKIE | JWT | DSN | WEBHOOK | (?<=[_-])PWD?)"""
_SECRET_NAME = re.compile(rf"(?:.*[_.-])?{_SECRET_WORD}(?:[_.-].*|\d+)?", re.VERBOSE | re.IGNORECASE)
# These say where a secret is, or hold a key that unlocks nothing.
_HARMLESS_NAME = re.compile(
    r"""(?:.*[_.-])?(?:FILE|PATH|DIR|SOCK|USER|USERNAME|HOST|TYPE|METHOD|(?:CACHE|PUBLIC|SORT|INPUT|KERNELBOT)[_-]KEY)
      | GIT_CONFIG_KEY_\d+ | --key""",
    re.VERBOSE | re.IGNORECASE,
)
_HARMLESS_VALUE = re.compile(r".{,3}|\d{,5}|true|false|none|null|auto|gfx\w{3,5}([:,;].*)?|\$.*|\*+", re.IGNORECASE)

# Each names what it hides `secret`. What stands before it is in every match, in lower case, and saves most searches.
_SHAPES = tuple(
    (sign, re.compile(pattern, re.MULTILINE))
    for sign, pattern in (
        ("://", r"://[^\s/:@]*:(?P<secret>[^\s/]+)@"),
        ("://", r"(?<=[ps])://(?P<secret>[^\s/:@]{8,})@"),
        ("://", r"[?&](?i:[\w-]{,30}(?:token|key|secret|password|signature|credential)|sig)=(?P<secret>[^\s&\"'<>]+)"),
        ("://hooks.slack.com", r"://hooks\.slack\.com/\w+/(?P<secret>[\w/]+)"),
        ("authorization:", r"(?i)authorization: ?(?:(?:bearer|basic|token) )?(?P<secret>[\w.~+/=-]{6,})"),
        ("-token:", r"(?i)-token: ?(?P<secret>[\w.~+/=-]{6,})"),
        ("key:", r"(?i)api-?key: ?(?P<secret>[\w.~+/=-]{6,})"),
        ("bearer ", r"Bearer (?P<secret>[\w.~+/=-]{12,})"),
        ("x-access-token:", r"x-access-token:(?P<secret>[^\s@]+)"),
        ("_", r"(?P<secret>(?:gh[pousr]|github_pat)_\w{20,}|\b(?:hf|npm|[sr]k_live|dckr_pat)_[A-Za-z0-9-]{24,})"),
        ("-", r"\b(?P<secret>(?:gl(?:pat|dt|rt|cbt|ptt)|xox[abprs]|pypi(?=-Ag)|sk(?=-[\w-]{32}))-[\w-]{16,})"),
        ("ia", r"(?P<secret>A[KS]IA[A-Z0-9]{16})\b"),
        ("aiza", r"(?P<secret>AIza[\w-]{35})"),
        ("eyj", r"(?P<secret>eyJ(?<![\w-]eyJ)[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*)"),
        ("private key", r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----\s*+(?P<secret>(?:[\w+/=:,.\\\s]|-(?!--))*[\w+/=])"),
        # A line of a key, for a reader that gets one line at a time.
        ("", r"^[ \t]*+(?P<secret>(?=[A-Za-z0-9+][A-Za-z0-9+/=]{63,75}\r?$)(?=.*\d)(?=.*[a-z])(?=.*[A-Z])\S+)"),
    )
)
_VALUE = r"""(?:"([^"]+)"|'([^']+)'|([^\s"';&|)]+))"""
_ASSIGNMENT = re.compile(rf"(?<![\w.-])([\w.-]{{3,80}}+)={_VALUE}")
_OPTION = re.compile(rf"(?<!\S)(--[\w-]+|password|login|token)[ \t]+(?!-)(?={_VALUE})")
_LOGIN = re.compile(r"""(?<!\S)(?:-u|--user)[ =]*["']?[^\s:"']*:([^\s"']+)|\b(?:sshpass|login)\b[^\n;|]*? -p ?(\S+)""")
_WORD = re.compile(r"[\w$~./+-]++(?!=[^\s=])")
_PATH_OR_OPTION = re.compile(r"(?!//)[$~./-].*|.*\.\w{1,4}")
_LETTER_MEETS_DIGIT = re.compile(r"[A-Za-z](?=\d)|\d(?=[A-Za-z])")
_PLATFORM = re.compile(r"gfx\d|x86_64|ppc64|amd64|aarch64|mi\d{3}", re.IGNORECASE)
_SHORTEST_FRAGMENT = 8  # A shorter value is masked only where it is a whole word.


@dataclass(frozen=True, repr=False)
class Secrets:
    """With no values it still masks the shapes that it knows."""

    values: frozenset[str] = frozenset()

    @classmethod
    def of(
        cls, environment: Mapping[str, str], commands: Iterable[str | None] = (), credentials: Iterable[str] = ()
    ) -> Self:
        """The values of variables that look secret, what the commands spell out, and the given credentials."""
        found = [value for name, value in environment.items() if _is_secret(name, value)]
        found += [secret for value in environment.values() for secret in _by_shape(value)]
        found += [secret for command in commands if command for secret in _inline(command)]
        return cls(frozenset([*found, *credentials]))

    @classmethod
    def of_build(cls, settings: Settings, credentials: Iterable[str] = ()) -> Self:
        """Those of this process's environment, and of the commands that the settings hold."""
        return cls.of(os.environ, (settings.prepare, settings.setup, settings.build, settings.launcher), credentials)

    def __or__(self, other: "Secrets") -> "Secrets":
        return Secrets(self.values | other.values)

    def mask(self, text: str) -> str:
        """The lines stay as many as they were. Mask a text before it is cut short, since half a secret is not known."""
        if self._known:
            text = self._known.sub(MASK, text)
        for shape in _shapes_for(text):
            text = shape.sub(_without_secret, text)
        return _ASSIGNMENT.sub(_without_value, text) if "=" in text else text

    @cached_property
    def _known(self) -> re.Pattern[str] | None:
        spellings = sorted({each for value in self.values for each in _spellings(value)}, key=len, reverse=True)
        patterns = [
            re.escape(each) if len(each) >= _SHORTEST_FRAGMENT else rf"(?<![^\W_]){re.escape(each)}(?![^\W_])"
            for each in spellings
        ]
        return re.compile("|".join(patterns)) if patterns else None


def _is_secret(name: str, value: str) -> bool:
    return bool(_SECRET_NAME.fullmatch(name)) and not (
        _HARMLESS_NAME.fullmatch(name) or _HARMLESS_VALUE.fullmatch(value.strip())
    )


def _by_shape(text: str) -> Iterator[str]:
    for shape in _shapes_for(text):
        yield from (found["secret"] for found in shape.finditer(text) if not found["secret"].startswith("$"))


def _shapes_for(text: str) -> list[re.Pattern[str]]:
    lowered = text.lower()
    return [shape for sign, shape in _SHAPES if sign in lowered]


def _inline(command: str) -> Iterator[str]:
    """A workflow's `${{ secrets.X }}` arrives as plain text, so any word that looks generated counts too."""
    yield from _by_shape(command)
    for name, *spellings in (*_ASSIGNMENT.findall(command), *_OPTION.findall(command)):
        if _is_secret(name, value := "".join(spellings)):
            yield value
    yield from (value for value in map("".join, _LOGIN.findall(command)) if not _HARMLESS_VALUE.fullmatch(value))
    for word in _WORD.findall(command):
        if not _PATH_OR_OPTION.fullmatch(word):
            yield from filter(_looks_generated, re.split(r"[./]", word))


def _looks_generated(word: str) -> bool:
    if len(word) < _SHORTEST_FRAGMENT or "$" in word or _PLATFORM.search(word):
        return False
    return len(_LETTER_MEETS_DIGIT.findall(word)) >= 3 or (len(word) >= 12 and sum(map(str.isdigit, word)) >= 3)


def _spellings(value: str) -> set[str]:
    """Each line of a key on its own, and the forms that a URL or a header gives a value."""
    lines = [line.strip() for line in value.splitlines() if line.strip()]
    if len(lines) != 1:
        return {line for line in lines if len(line) > 3 and not line.startswith("-----")}
    raw = os.fsencode(lines[0])
    encoded = (base64.b64encode(each).decode().rstrip("=") for each in (raw, raw + b"\n"))
    return {lines[0], *unquote(lines[0]).splitlines(), quote(raw, safe=""), *encoded} - {""}


def _without_secret(found: re.Match[str]) -> str:
    if found["secret"].startswith("$"):  # A command names a variable there.
        return found[0]
    before, after = found.string[found.start() : found.start("secret")], found.string[found.end("secret") : found.end()]
    return before + re.sub(r"[^\r\n]+", MASK, found["secret"]) + after


def _without_value(assignment: re.Match[str]) -> str:
    """As `env`, `set -x` and Make print them. A name in lower case is more likely a line of quoted source."""
    name, value = assignment[1], "".join(assignment.groups("")[1:])
    if (name.isupper() or name.startswith("--")) and "\n" not in value and _is_secret(name, value):
        return f"{name}={MASK}"
    return assignment[0]
