"""What a C, C++ or HIP file defines outside its functions."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

from kernelbot.source.c_family import CFamily, bracket_partners, declarations
from kernelbot.source.reach.c_headings import (
    ASSERTIONS,
    ATTRIBUTES,
    CLASS_KEYS,
    NOT_A_NAME,
    Heading,
    Tokens,
    qualifiers,
)
from kernelbot.source.text import split_at_commas

_DEEPEST = 40  # Of namespaces and classes inside one another.
_DEPTH_OF_A_MACRO = 8

EntityKind = Literal["function", "prototype", "class", "alias", "parameter", "variable"]


@dataclass(eq=False)
class Entity:
    kind: EntityKind
    name: str
    scope: tuple[str, ...]  # The namespaces and classes around it.
    file: str
    line: int
    tokens: list[str]  # For a class, its heading and fields.
    lines: Sequence[int] = ()  # Of a function's tokens.
    name_at: int = 0  # Where a function's name is among them.
    owner: "Entity | None" = None
    members: list["Entity"] = field(default_factory=list)
    macro: str | None = None  # The one whose call defines it.

    @property
    def qualified(self) -> str:
        return "::".join((*self.scope, self.name))


Expander = Callable[[str, list[list[str]]], list[str] | None]
"""The tokens that a macro call with these arguments gives, if the macro defines something."""


_Within = tuple[tuple[str, ...], Entity | None]


class COutline:
    def __init__(self, file: str, text: CFamily, expander: Expander) -> None:
        self.entities: list[Entity] = []
        self._file, self._expander = file, expander
        self._read(Tokens(text.tokens, text.lines, text.partners, None), 0, len(text.tokens), (), None, 0)

    def _read(self, text: Tokens, at: int, end: int, scope: tuple[str, ...], owner: Entity | None, depth: int) -> None:
        tokens = text.tokens
        while at < end and depth < _DEEPEST:
            if tokens[at][0] in "#;}:" or tokens[at] in ("public", "private", "protected"):
                at += 1
            elif expansion := self._expansion(text, at):
                self._read(expansion, 0, len(expansion.tokens), scope, owner, depth + _DEPTH_OF_A_MACRO)
                at = text.partners[at + 1] + 1
            else:
                heading = text.heading(at, end)
                words = [tokens[index] for index in heading.plain]
                close = text.partners.get(heading.stop, heading.stop)
                if close == heading.stop:
                    self._statement(text, at, heading, scope, owner)
                elif "namespace" in words or (words[-2:-1] == ["extern"] and words[-1][0] == '"'):
                    names = words[words.index("namespace") + 1 :] if "namespace" in words else []
                    inner = scope if "inline" in words else (*scope, *filter(str.isidentifier, names))
                    self._read(text, heading.stop + 1, close, inner, None, depth + 1)
                elif (name := text.function_name(heading)) is not None:
                    self._function("function", text, at, name, close, scope, owner)
                else:
                    close = self._class(text, at, heading, end, scope, owner, depth)
                at = close + 1

    def _expansion(self, text: Tokens, at: int) -> Tokens | None:
        close = text.partners.get(at + 1)
        if not close or text.tokens[at + 1] != "(":
            return None
        tokens = self._expander(text.tokens[at], split_at_commas(text.tokens[at + 2 : close], "(", ")"))
        macro = text.macro or text.tokens[at]
        return Tokens(tokens, [text.lines[at]] * len(tokens), bracket_partners(tokens), macro) if tokens else None

    def _add(self, kind: EntityKind, text: Tokens, name: str, at: int, tokens: list[str], place: _Within) -> Entity:
        entity = Entity(kind, name, place[0], self._file, text.lines[at], tokens, owner=place[1], macro=text.macro)
        self.entities.append(entity)
        if entity.owner:
            entity.owner.members.append(entity)
        return entity

    def _function(
        self,
        kind: EntityKind,
        text: Tokens,
        start: int,
        name: int,
        last: int,
        scope: tuple[str, ...],
        owner: Entity | None,
    ) -> None:
        place = (*scope, *qualifiers(text.tokens, name)), owner
        entity = self._add(kind, text, text.tokens[name], name, text.tokens[start : last + 1], place)
        entity.lines, entity.name_at = text.lines[start : last + 1], name - start

    def _class(
        self,
        text: Tokens,
        start: int,
        heading: Heading,
        end: int,
        scope: tuple[str, ...],
        owner: Entity | None,
        depth: int,
    ) -> int:
        """Gives the index of its last token."""
        tokens, close = text.tokens, text.partners[heading.stop]
        words = [tokens[index] for index in heading.plain]
        before_bases = heading.plain[: words.index(":")] if ":" in words else heading.plain
        named = [index for index in before_bases if tokens[index].isidentifier() and tokens[index] not in NOT_A_NAME]
        named = [index for index in named if tokens[index] != "final"] or [start]
        if not set(words).intersection(CLASS_KEYS):
            return close
        after = text.heading(close + 1, end)
        trailing = [tokens[index] for index in after.plain if tokens[index].isidentifier()]
        own = tokens[named[-1]]
        name = trailing[0] if own in CLASS_KEYS and trailing else own
        entity = self._add("class", text, name, named[-1], tokens[start : heading.stop], (scope, owner))
        if "enum" in words:
            is_scoped = "class" in words or "struct" in words
            self._enumerators(text, heading.stop, ((*scope, name), entity) if is_scoped else (scope, owner))
        else:
            self._read(text, heading.stop + 1, close, (*scope, name), entity, depth + 1)
        for other in trailing:
            if owner and "typedef" not in words:
                owner.tokens += [name, other]
            elif other != name:
                self._add(
                    "alias" if "typedef" in words else "variable", text, other, close, [name, other], (scope, owner)
                )
        if owner and name in CLASS_KEYS:  # The fields of a nameless union are its owner's.
            owner.tokens += entity.tokens
        return after.stop if tokens[after.stop : after.stop + 1] == [";"] else close

    def _enumerators(self, text: Tokens, opening: int, place: _Within) -> None:
        at, value, steps = opening + 1, ["0"], -1
        for part in split_at_commas(text.tokens[at : text.partners[opening]]):
            words = [token for token in part if token[0] != "#"]
            if words:
                value, steps = (words[2:], 0) if "=" in words else (value, steps + 1)
                tokens = [words[0], "=", *value, *(["+", str(steps)] if steps else [])]
                self._add("parameter", text, words[0], at + part.index(words[0]), tokens, place)
            at += len(part) + 1

    def _statement(
        self, text: Tokens, start: int, heading: Heading, scope: tuple[str, ...], owner: Entity | None
    ) -> None:
        tokens = [token for token in text.tokens[start : heading.stop] if token[0] != "#"]
        words = [text.tokens[index] for index in heading.plain]
        place = scope, owner
        if "using" in words:
            if "=" in words:
                self._add("alias", text, words[words.index("using") + 1], start, tokens, place)
        elif "typedef" in words:
            for name in _typedef_names(tokens):
                self._add("alias", text, name, start, tokens, place)
        elif (name_at := text.function_name(heading)) is not None:
            if words[0] != "template" or tokens[1] == "<":  # Else it asks for an instance.
                self._function("prototype", text, start, name_at, heading.stop - 1, scope, owner)
        else:
            self._variables(text, start, tokens, words, place)

    def _variables(self, text: Tokens, start: int, tokens: list[str], words: list[str], place: _Within) -> None:
        is_forward = len(words) > 1 and words[-2] in CLASS_KEYS
        if is_forward or any(word in words for word in ("friend", *ASSERTIONS)):
            return
        if (owner := place[1]) and "static" not in words:
            owner.tokens += tokens
            return
        kind: EntityKind = "parameter" if "const" in words or "constexpr" in words else "variable"
        for name, declaration in declarations(_plain_declaration(tokens)):
            self._add(kind, text, name, start, declaration.text.split(" "), place)


def _without_attributes(tokens: list[str]) -> Iterator[str]:
    partners, at = bracket_partners(tokens), 0
    while at < len(tokens):
        if tokens[at] in ATTRIBUTES:
            at = partners.get(at + 1, at)
        elif tokens[at : at + 2] == ["[", "["]:
            at = partners.get(at, at)
        else:
            yield tokens[at]
        at += 1


def _plain_declaration(tokens: list[str]) -> list[str]:
    """With `= {4}` for `{4}`."""
    plain = list(_without_attributes(tokens))
    if "{" in plain and "=" not in plain[: plain.index("{")]:
        plain.insert(plain.index("{"), "=")
    return plain


def _typedef_names(tokens: list[str]) -> list[str]:
    plain = list(_without_attributes(tokens))
    pointers = [plain[at + 2] for at in range(len(plain) - 2) if plain[at : at + 2] == ["(", "*"]]
    return pointers[:1] or [name for name, _ in declarations(plain)] or plain[-1:]
