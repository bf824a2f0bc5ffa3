"""What a C, C++ or HIP file defines outside its functions.

This is no parser. It steps over each function's body and takes a heading apart by pattern, without knowing which names
are types. That is enough to name what changed; whether anything did is for the compiler to say.
"""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from io import StringIO
from itertools import accumulate
from typing import Literal, NamedTuple

from kernelbot.source.c_text import CText, bracket_partners, declarations
from kernelbot.source.text import split_at_commas

OPERATOR = "operator"
"""The name of every overloaded operator."""

_DEEPEST = 40  # Of namespaces and classes inside one another.
_DEPTH_OF_A_MACRO = 8
_CLASS_KEYS = frozenset({"struct", "class", "union", "enum"})
_ATTRIBUTES = frozenset({"__attribute__", "__launch_bounds__", "__declspec", "__align__", "alignas", "_Pragma"})
_ASSERTIONS = frozenset({"static_assert", "_Static_assert"})
_NOT_A_NAME = _ATTRIBUTES | _ASSERTIONS | {"decltype", "noexcept", "requires", "sizeof", "throw", "explicit", "final"}


def _nested(opening: str, closing: str, other: str = "") -> str:
    """A pattern for brackets, to a depth that headings seldom pass."""
    pattern = "(?!)"
    for _ in range(5):
        pattern = rf"{opening}(?:[^{opening}{closing}()]++|{other}{pattern})*+{closing}"
    return pattern


PARENTHESES = _nested(r"\(", r"\)")
ANGLES = _nested("<", ">", f"<=|{PARENTHESES}|")

_NOT_CODE = re.compile(r"""/(?:/.*|\*(?s:.*?)\*/)|"(?:(?<=R")(\w*)\((?s:.*?)\)\1|(?:\\.|[^"\\\n])*)"|'\\?.'""")
_DIRECTIVE = re.compile(r"#[^\n]*(?:(?<=\\)\n[^\n]*)*")
_NO_BOUNDARIES = str.maketrans("{};#", "[]:$")
_BOUNDARY = re.compile(r"[{};]")
_BRACE_OR_CONDITION = re.compile(r"\{|\}|#[ \t]*(?:if|el|endif)")  # With `[{}]` it takes twice as long.
_PREAMBLE = re.compile(rf"(?:\s+|{_DIRECTIVE.pattern}|(?:public|private|protected)\s*:)*+")
_CALL = re.compile(rf"(\w+)\s*({PARENTHESES})")
# What stands outside a heading's brackets: a word with the parentheses that follow it, or a sign.
_PART = re.compile(
    rf"{_DIRECTIVE.pattern}|{PARENTHESES}|\[[^]]*\]|(?P<sign>::|->|[=:,])"
    rf"|(?P<word>operator\b|\w+)(?:(?<=\boperator)\s*(?:\(\s*\))?[^(]*|\s*{ANGLES})?\s*(?P<parentheses>{PARENTHESES})?"
)

EntityKind = Literal["function", "prototype", "class", "alias", "parameter", "variable", "include"]

Expander = Callable[[str, list[str]], str | None]
"""The text that a macro call with these arguments gives, if the macro defines something."""

_Part = re.Match[str]


@dataclass(eq=False)
class Entity:
    kind: EntityKind
    name: str
    scope: tuple[str, ...]  # The namespaces and classes around it.
    file: str
    line: int  # Of its name.
    text: str  # Without comments. For a class, its heading and fields.
    name_at: int = 0  # Where a function's name is in the text.
    parameters: str = ""  # Of a function, with the parentheses.
    owner: "Entity | None" = None
    members: list["Entity"] = field(default_factory=list)
    macro: str | None = None  # The one whose call defines it.
    enumerators: list["Enumerator"] = field(default_factory=list)  # Of an `enum`, those whose value is in no doubt.

    @property
    def qualified(self) -> str:
        return "::".join((*self.scope, self.name))

    def line_at(self, position: int) -> int:
        """Of a place in a function's text."""
        return self.line + self.text.count("\n", 0, position) - self.text.count("\n", 0, self.name_at)


class Enumerator(NamedTuple):
    entity: Entity
    given: str  # Its value, or the latest one above it.
    steps: int  # From that one.


class Code:
    """A file without its comments, line for line, in which every brace and semicolon is one of the code's own."""

    def __init__(self, source: str) -> None:
        self._plain = _NOT_CODE.sub(_disarmed, source)

    @cached_property
    def text(self) -> str:
        return _DIRECTIVE.sub(lambda found: "#" + found[0][1:].translate(_NO_BOUNDARIES), self._plain)

    def directives(self) -> Iterator[tuple[int, str]]:
        """Each on one line, with its number."""
        for found in _DIRECTIVE.finditer(self._plain):
            yield self.line_at(found.start()), " ".join(found[0].replace("\\\n", " ").split())

    def line_at(self, position: int) -> int:
        return bisect_right(self._line_starts, position)

    @cached_property
    def closing_braces(self) -> dict[int, int]:
        marks = list(_BRACE_OR_CONDITION.finditer(self.text))
        partners = bracket_partners([mark[0] for mark in marks])
        return {marks[opening].start(): marks[closing].start() for opening, closing in partners.items()}

    @cached_property
    def _line_starts(self) -> list[int]:
        return list(accumulate(map(len, StringIO(self._plain + "\n", newline="\n")), initial=0))


@dataclass(frozen=True)
class _Context:
    scope: tuple[str, ...] = ()
    owner: Entity | None = None
    depth: int = 0


def outline(file: str, code: Code, expander: Expander) -> list[Entity]:
    reader = _Reader(file, code, expander, [])
    reader.read(0, len(code.text), _Context())
    return reader.entities


@dataclass
class _Reader:
    file: str
    code: Code
    expander: Expander
    entities: list[Entity]
    call: tuple[str, int] | None = None  # The macro that gave the code, and the line where it was called.

    def read(self, at: int, end: int, context: _Context) -> None:
        text = self.code.text
        while context.depth < _DEEPEST and (preamble := _PREAMBLE.match(text, at, end)) and preamble.end() < end:
            at = preamble.end()
            if (call := _CALL.match(text, at, end)) and self._expand(call, context):
                at = call.end()
                continue
            stop, parts = self._heading(at, end)
            words = [part["word"] or part["sign"] for part in parts]
            close = self.code.closing_braces.get(stop, stop)
            if close == stop:
                self._statement(at, stop, parts, words, context)
            elif "namespace" in words or words == ["extern", "C"]:
                names = words[words.index("namespace") + 1 :] if "namespace" in words and "inline" not in words else []
                self.read(
                    stop + 1,
                    close,
                    _Context((*context.scope, *filter(str.isidentifier, names)), None, context.depth + 1),
                )
            elif (name := _function_name(parts)) is not None:
                self._function("function", at, close + 1, parts[: name + 1], context)
            elif not _CLASS_KEYS.isdisjoint(words):
                close = self._class(at, stop, parts, end, context)
            at = close + 1

    def _expand(self, call: re.Match[str], context: _Context) -> bool:
        arguments = (
            ["".join(part).strip() for part in split_at_commas(call[2][1:-1], "(", ")")] if call[1].isupper() else []
        )
        if not arguments or not (text := self.expander(call[1], arguments)):
            return False
        origin = self.call or (call[1], self.code.line_at(call.start()))
        code = Code(text.replace("\n", " "))
        inner = _Context(context.scope, context.owner, context.depth + _DEPTH_OF_A_MACRO)
        _Reader(self.file, code, self.expander, self.entities, origin).read(0, len(code.text), inner)
        return True

    def _heading(self, start: int, end: int) -> tuple[int, list[_Part]]:
        """Where a declaration's body opens or the declaration ends, and its parts up to there or to its value."""
        text, at = self.code.text, start
        parts: list[_Part] = []
        has_value = False
        unclosed = 0
        while boundary := _BOUNDARY.search(text, at, end):
            stop = boundary.start()
            unclosed += text.count("(", at, stop) - text.count(")", at, stop)
            if not has_value and (unclosed <= 0 or boundary[0] != "{"):
                parts = [part for part in _PART.finditer(text, start, stop) if part.lastgroup]
                has_value = any(part["sign"] == "=" for part in parts)
            if boundary[0] != "{" or not (has_value or unclosed > 0 or _initializes(parts)):
                return stop, parts
            at = self.code.closing_braces.get(stop, stop) + 1
            if text[at : at + 1] == ";" or text[at : at + 80].lstrip().startswith("{"):
                return text.find(text[at : at + 80].lstrip()[0], at), parts
        return end, []

    def _add(self, kind: EntityKind, name: str, at: int, text: str, context: _Context) -> Entity:
        macro, line = self.call or (None, self.code.line_at(at))
        entity = Entity(kind, name, context.scope, self.file, line, text, owner=context.owner, macro=macro)
        self.entities.append(entity)
        if context.owner:
            context.owner.members.append(entity)
        return entity

    def _function(self, kind: EntityKind, start: int, end: int, parts: list[_Part], context: _Context) -> None:
        """The last of the parts is its name."""
        *before, name = parts
        entity = self._add(kind, name["word"], name.start(), self.code.text[start:end], context)
        entity.name_at, entity.parameters = name.start() - start, name["parentheses"]
        qualifiers: list[str] = []
        while len(before) > 1 and before.pop()["sign"] == "::" and before[-1]["word"]:
            qualifiers.insert(0, before.pop()["word"])
        entity.scope = (*context.scope, *qualifiers)

    def _class(self, start: int, opening: int, parts: list[_Part], end: int, context: _Context) -> int:
        """Gives where it ends."""
        close, owner = self.code.closing_braces[opening], context.owner
        words = [part["word"] or part["sign"] for part in parts]
        before_bases = parts[: words.index(":")] if ":" in words else parts
        own = next((one for one in reversed(before_bases) if one["word"] not in (None, *_NOT_A_NAME)), parts[0])
        stop, after = self._heading(close + 1, end)
        trailing = [part["word"] for part in after if part["word"] and part["word"] not in _NOT_A_NAME]
        name = trailing[0] if own["word"] in _CLASS_KEYS and trailing else own["word"] or ""
        entity = self._add("class", name, own.start(), self.code.text[start:opening], context)
        inside = _Context((*context.scope, name), entity, context.depth + 1)
        if "enum" in words:
            home = inside if "class" in words or "struct" in words else context
            entity.enumerators = self._enumerators(opening, close, home)
        else:
            self.read(opening + 1, close, inside)
        for other in trailing:
            if owner and "typedef" not in words:
                owner.text += f" {name} {other};"
            elif other != name:
                self._add("alias" if "typedef" in words else "variable", other, close, f"{name} {other}", context)
        if owner and name in _CLASS_KEYS:  # The fields of a nameless union are its owner's.
            owner.text += entity.text
        return stop if self.code.text[stop : stop + 1] == ";" else close

    def _enumerators(self, opening: int, close: int, context: _Context) -> list[Enumerator]:
        at, value, steps = opening + 1, "0", -1
        known, is_counted = [], True
        for characters in split_at_commas(self.code.text[at:close]):
            item = "".join(characters)
            name, _, given = (part.strip() for part in _DIRECTIVE.sub("", item).partition("="))
            # Below an `#if` or the call of a macro, it is not known how many came before.
            is_counted = name.isidentifier() and "#" not in item and (is_counted or bool(given))
            if name.isidentifier():
                value, steps = (given, 0) if given else (value, steps + 1)
                text = f"{name} = {value} + {steps}" if steps else f"{name} = {value}"
                entity = self._add("parameter", name, at + item.index(name), text, context)
                known += [Enumerator(entity, value, steps)] if is_counted else []
            at += len(item) + 1
        return known

    def _statement(self, start: int, stop: int, parts: list[_Part], words: list[str], context: _Context) -> None:
        text = self.code.text[start:stop]
        is_forward = len(words) > 1 and words[-2] in _CLASS_KEYS
        if "using" in words:
            if "=" in words:
                self._add("alias", words[words.index("=") - 1], start, text, context)
        elif "typedef" in words:
            pointer = re.search(r"\(\s*\*\s*(\w+)", text)
            self._add("alias", pointer[1] if pointer else words[-1], start, text, context)
        elif (name := _function_name(parts)) is not None:
            self._function("prototype", start, stop, parts[: name + 1], context)
        elif not words or is_forward or "friend" in words or words[0] in _ASSERTIONS:
            return
        elif context.owner and "static" not in words:
            context.owner.text += f" {text};"
        else:
            kind: EntityKind = "parameter" if "const" in words or "constexpr" in words else "variable"
            for variable, declaration in declarations(_plain_declaration(text)):
                self._add(kind, variable, start, declaration.text, context)


def _disarmed(found: re.Match[str]) -> str:
    text = found[0]
    return " " + "\n" * text.count("\n") if text[0] == "/" else text.translate(_NO_BOUNDARIES)


def _function_name(parts: list[_Part]) -> int | None:
    """Macros that take arguments may stand before the name, and initializers or a return type after it."""
    name = None
    for at, part in enumerate(parts):
        word, parentheses = part["word"], part["parentheses"]
        if part["sign"] in ("=", ":", "->") or word == "requires":
            break
        if parentheses and word not in _NOT_A_NAME and not parentheses.startswith("(*"):
            if name is None or not word.isupper():
                name = at
        elif word and name is not None and parts[name]["word"].isupper() and word not in ("const", "noexcept"):
            name = None  # As in `struct ALIGNED(16) Pair`, or after a macro call that ends without a semicolon.
    return name


def _initializes(parts: list[_Part]) -> bool:
    """Whether a brace after these gives a value, as in `int n{4}` and `Cell(int m) : n{m}`."""
    if not parts:
        return False
    if _function_name(parts) is not None:
        return any(part["sign"] == ":" for part in parts) and not parts[-1]["parentheses"]
    return not any(part["word"] in (*_CLASS_KEYS, "namespace", "extern") or part["parentheses"] for part in parts)


def _plain_declaration(text: str) -> list[str]:
    """Its tokens without attributes, and with `= {4}` for `{4}`."""
    plain = _CALL.sub(lambda call: " " if call[1] in _ATTRIBUTES else call[0], re.sub(r"\[\[.*?\]\]", " ", text))
    tokens = [token for token in CText(plain).tokens if token[0] != "#"]
    if "{" in tokens and "=" not in tokens[: tokens.index("{")]:
        tokens.insert(tokens.index("{"), "=")
    return tokens
