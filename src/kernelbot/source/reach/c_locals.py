"""What a C or C++ function declares for itself."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from kernelbot.source.c_family import block_scopes, bracket_partners, declarations
from kernelbot.source.reach.c_names import Mention, parameters
from kernelbot.source.reach.c_outline import Entity
from kernelbot.source.text import Declaration, Scopes

_PRIVATE = re.compile(r"(?:private|reduction) *\(([^)]*)\)")
_NOT_PER_CALL = re.compile(r"\b(static|extern|typedef|constexpr|__shared__|__constant__|shared)\b")
_TEMPLATE_PARAMETER = re.compile(r"[<,] (?:[\w:.]+ )+(\w+)(?= [,=>])")


class Excerpt(NamedTuple):
    """Some tokens of a function, or all of them."""

    function: Entity
    tokens: range


def scopes_in(function: Entity) -> list[Scopes]:
    """For each token. What stands before the name is left out, since `bounds(A * B)` would read as a declaration."""
    heading = {name: [one] for parameter in parameters(function) for name, one in declarations(parameter)}
    inside = block_scopes(function.tokens[function.name_at :])
    return [*[()] * function.name_at, *(scopes or (heading,) for scopes in inside)]


def local(scopes: Scopes, mention: Mention) -> Sequence[Declaration]:
    if mention.is_member or mention.qualifiers:
        return ()
    return next((scope[mention.name] for scope in reversed(scopes) if mention.name in scope), ())


def closure(mentioned: list[Mention], scopes: Scopes) -> list[str]:
    """The declarations of some variables, and of those that these name."""
    texts: set[str] = set()
    waiting = list(dict.fromkeys(mentioned)) if scopes else []
    for mention in waiting:  # It grows on the way.
        for declaration in local(scopes, mention):
            if declaration.text not in texts:
                texts.add(declaration.text)
                waiting += map(Mention, declaration.uses)
    return sorted(texts)


def constant_value(declaration: Declaration, scopes: Scopes) -> str | None:
    """None for a variable, and for a `const` that takes its value from one."""
    kind, _, value = declaration.text.partition(" = ")
    used = (one for word in value.split(" ") for one in local(scopes, Mention(word)))
    is_constant = "constexpr" in kind or all(" = " in one.text for one in used)
    return spelt(value.split(" ")) if value and is_constant else None


def private_arrays(excerpt: Excerpt, scopes: list[Scopes]) -> Iterator[tuple[int, list[str]]]:
    """Where each is declared and its extents: those in the excerpt, and those that its directives make private."""
    tokens = excerpt.function.tokens
    directives = " ".join(tokens[at] for at in excerpt.tokens if tokens[at][0] in '#"')
    private = set(re.findall(r"\w+", " ".join(_PRIVATE.findall(directives))))
    body = next((at for at in range(excerpt.function.name_at, len(tokens)) if tokens[at] == "{"), len(tokens))
    seen = set()
    for at in range(body + 1, excerpt.tokens.stop - 1):
        name = tokens[at]
        if tokens[at + 1] != "[" or (at not in excerpt.tokens and name not in private):
            continue
        block = scopes[at][-1]
        for declaration in block.get(name, ()):
            kind, bracket, rest = declaration.text.partition(" = ")[0].partition(f" {name} [ ")
            is_declared_here = tokens[at - 1] in (",", kind.rpartition(" ")[2])
            if bracket and is_declared_here and (id(block), name) not in seen and not _NOT_PER_CALL.search(kind):
                seen.add((id(block), name))
                yield at, [spelt(extent.split(" ")) for extent in rest.removesuffix("]").split("] [ ")]


def template_parameters(entity: Entity) -> set[str]:
    names = template_parameters(entity.owner) if entity.owner else set()
    heading = entity.tokens[: entity.name_at or None]
    if "template" in heading:
        partners = bracket_partners([{"<": "(", ">": ")"}.get(token, token) for token in heading])
        opening = heading.index("template") + 1
        names |= set(_TEMPLATE_PARAMETER.findall(" ".join(heading[opening : partners.get(opening, opening) + 1])))
    return names


def spelt(tokens: Sequence[str]) -> str:
    """With spaces only between words."""
    return re.sub(r"(?<!\w) | (?!\w)", "", " ".join(tokens))
