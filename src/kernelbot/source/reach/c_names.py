"""What the names in some C++ mean, as far as that can be told without knowing types."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

from kernelbot.source.c_family import bracket_partners
from kernelbot.source.reach.c_headings import OPERATOR, qualifiers
from kernelbot.source.reach.c_outline import Entity
from kernelbot.source.reach.c_units import CUnits
from kernelbot.source.text import split_at_commas

KEYWORDS = frozenset({
    "auto", "bool", "break", "case", "char", "class", "const", "constexpr", "continue", "default", "do", "double",
    "else", "enum", "extern", "false", "float", "for", "if", "inline", "int", "long", "namespace", "nullptr",
    "operator", "private", "public", "return", "short", "signed", "sizeof", "static", "struct", "switch", "template",
    "this", "true", "typedef", "typename", "union", "unsigned", "using", "void", "volatile", "while",
})  # fmt: skip
_DIRECTIVE_WORD = re.compile(r"(?<![\w.#])[A-Za-z_]\w*")


class Mention(NamedTuple):
    name: str
    qualifiers: tuple[str, ...] = ()
    is_member: bool = False
    arguments: int | None = None  # Of a call.


class Viewpoint(NamedTuple):
    file: str
    scope: tuple[str, ...]


def mentions(tokens: Sequence[str]) -> Iterator[tuple[int, Mention]]:
    partners = bracket_partners(tokens)
    for at, token in enumerate(tokens):
        if token[0] == "#" or (token[0] == '"' and at > 1 and tokens[at - 2] == "_Pragma"):
            yield from ((at, Mention(name)) for name in _DIRECTIVE_WORD.findall(token))
        elif token.isidentifier() and token not in KEYWORDS:
            before = tokens[at - 1 - (at > 1 and tokens[at - 1] == "template")] if at else ""
            is_call = at + 1 in partners and tokens[at + 1] == "("
            count = _count(tokens[at + 2 : partners[at + 1]]) if is_call else None
            scopes = qualifiers(tokens, at) if before == "::" else ()
            yield at, Mention(token, scopes, before in (".", "->"), count)


def _count(arguments: Sequence[str]) -> int | None:
    """None where a `<` or a pack makes the commas hard to count."""
    if "<" in arguments or "..." in "".join(arguments) or "__VA_ARGS__" in arguments:
        return None
    return len(split_at_commas(arguments)) if arguments else 0


def parameters(function: Entity) -> list[list[str]]:
    tokens = function.tokens
    opening = next((at for at in range(function.name_at, len(tokens)) if tokens[at] == "("), 0)
    inside = tokens[opening + 1 : bracket_partners(tokens).get(opening, opening)]
    return split_at_commas(inside, "([{<", ")]}>") if inside and inside != ["void"] else []


class CNames:
    def __init__(self, units: CUnits) -> None:
        self._units = units
        self.meanings = cache(self._meanings)
        self.members = cache(self._members)
        self._parameters = cache(parameters)
        self._bodies = cache(self._bodies_of)
        self._types_in = cache(self._read_types_in)

    def _meanings(self, viewpoint: Viewpoint, mention: Mention) -> list[Entity]:
        """Several for overloads and specializations. None for a name of the language, or of another project."""
        candidates = self._units.named(viewpoint.file, mention.name)
        constructors = [one for one in candidates if one.kind != "class" and one.scope[-1:] == (one.name,)]
        candidates = [one for one in candidates if one not in constructors]
        if mention.qualifiers:
            depth = len(mention.qualifiers)
            exact = [one for one in candidates if one.scope[-depth:] == mention.qualifiers]
            # A macro may have opened the outer namespaces.
            found = exact or [one for one in candidates if one.scope and one.scope[-1] == mention.qualifiers[-1]]
            if not found and mention.qualifiers[0] != "std":
                found = [one for one in candidates if not one.owner and not self._is_type(viewpoint, mention)]
            found = self._innermost(found, viewpoint, depth) or found
        else:
            # Then what `using namespace` or an argument's namespace may bring in.
            found = self._innermost(candidates, viewpoint, 0) or [one for one in candidates if not one.owner]
        return self.defined(found, mention)

    def defined(self, entities: Iterable[Entity], mention: Mention) -> list[Entity]:
        """The definitions that fit a call, in place of prototypes. A prototype stays where it has default arguments."""
        found = [one for one in entities if self._takes(one, mention.arguments)]
        prototypes = [one for one in found if one.kind == "prototype"]
        found = [one for one in found if one.kind != "prototype"]
        counts = {len(self._parameters(one)) for one in found if one.kind == "function"}
        for prototype in prototypes:
            if (count := len(self._parameters(prototype))) not in counts:
                counts.add(count)
                found += self._bodies(prototype, count)
        return found + [one for one in prototypes if any("=" in parameter for parameter in self._parameters(one))]

    def types(self, entities: Iterable[Entity]) -> list[Entity]:
        """The classes among these, and those that their declarations lead to."""
        waiting = list(dict.fromkeys(entities))
        seen = set(waiting)
        for entity in waiting:  # It grows on the way.
            fresh = [other for other in self._types_in(entity) if other not in seen]
            seen.update(fresh)
            waiting += fresh
        return [entity for entity in waiting if entity.kind == "class"]

    def operators(self, viewpoint: Viewpoint, words: set[str]) -> list[Entity]:
        """Those outside classes that take one of the types among some words."""
        free = (one for one in self._units.named(viewpoint.file, OPERATOR) if one.kind == "function" and not one.owner)
        return [one for one in free if any(words.intersection(taken[:-1]) for taken in self._parameters(one))]

    def _members(self, owner: Entity) -> dict[str, list[Entity]]:
        members: dict[str, list[Entity]] = {}
        for member in owner.members:
            members.setdefault(member.name, []).append(member)
        return members

    def _read_types_in(self, entity: Entity) -> list[Entity]:
        tokens = entity.tokens[: entity.name_at] if entity.kind in ("function", "prototype") else entity.tokens
        viewpoint = Viewpoint(entity.file, (*entity.scope, entity.name))
        found = (one for _, mention in mentions(tokens) for one in self.meanings(viewpoint, mention))
        return [one for one in dict.fromkeys(found) if one.kind in ("class", "alias")]

    def _is_type(self, viewpoint: Viewpoint, mention: Mention) -> bool:
        """Or a template's parameter, which by habit starts with a capital."""
        last = mention.qualifiers[-1]
        return last[0].isupper() or bool(self._units.named(viewpoint.file, last))

    def _innermost(self, candidates: list[Entity], viewpoint: Viewpoint, qualified: int) -> list[Entity]:
        outer = {one: one.scope[: len(one.scope) - qualified] for one in candidates}
        around = [one for one in candidates if viewpoint.scope[: len(outer[one])] == outer[one]]
        deepest = max((len(outer[one]) for one in around), default=0)
        return [one for one in around if len(outer[one]) == deepest]

    def _bodies_of(self, prototype: Entity, count: int) -> list[Entity]:
        def fits(one: Entity) -> bool:
            is_alike = one.kind == "function" and one.scope[-1:] == prototype.scope[-1:]
            return is_alike and len(self._parameters(one)) == count

        def links(one: Entity) -> bool:
            return fits(one) and "static" not in one.tokens[: one.name_at]

        near = list(filter(fits, self._units.named(prototype.file, prototype.name)))
        return near or self._units.anywhere(prototype.name, links)

    def _takes(self, entity: Entity, count: int | None) -> bool:
        if count is None or entity.kind not in ("function", "prototype") or entity.name == OPERATOR:
            return True
        taken = self._parameters(entity)
        if any("..." in "".join(parameter) for parameter in taken):
            return True
        return sum("=" not in parameter for parameter in taken) <= count <= len(taken)
