"""What a C or C++ region, function, type or constant consists of, and what it uses."""

import re
from collections.abc import Iterator, Sequence
from functools import cache, partial
from typing import NamedTuple

from kernelbot.build.sources.c_family import CFamily, block_scopes, bracket_partners
from kernelbot.build.sources.reach import sizes
from kernelbot.build.sources.reach.c_names import KEYWORDS, Mention, Names, Viewpoint, mentions
from kernelbot.build.sources.reach.c_outline import Entity
from kernelbot.build.sources.reach.c_units import Units
from kernelbot.build.sources.reach.graph import ArrayFound, Body, Node, Origin, checksum
from kernelbot.build.sources.reach.macros import Macro, expand
from kernelbot.build.sources.text import Declaration, Scopes
from kernelbot.model.regions import EditKind

_KINDS: dict[str, EditKind] = {"class": "type", "alias": "type", "parameter": "parameter", "variable": "variable"}
_PRIVATE = re.compile(r"(?:private|reduction) *\(([^)]*)\)")
_NOT_PER_CALL = re.compile(r"\b(static|extern|typedef|constexpr|__shared__|__constant__|shared)\b")
_TEMPLATE_PARAMETER = re.compile(r"[<,] (?:[\w:.]+ )+(\w+)(?= [,=>])")


class Passage(NamedTuple):
    """Some tokens of a function, or all of them."""

    function: Entity
    span: range


class Bodies:
    def __init__(self, units: Units) -> None:
        self.units = units
        self.names = Names(units)
        self.node = cache(self._node)
        self.scopes = cache(_scopes_in)
        self._macro_mentions = cache(_macro_mentions)

    def passage(self, passage: Passage) -> Body:
        """With the declarations of the function's variables that it uses."""
        function, span = passage
        scopes = self.scopes(function)
        tokens = function.tokens[span.start : span.stop]
        mentioned = [(span.start + at, mention) for at, mention in mentions(tokens)]
        own = function.name_at
        free = [mention for at, mention in mentioned if at != own and not _local(scopes[at], mention)]
        outside = scopes[span.start]
        declarations = _closure([mention for _, mention in mentioned], outside)
        for declaration in declarations:
            free += (one for _, one in mentions(declaration.split(" ")) if not _local(outside, one))

        body = self._linked(function, free, function.lines[span.start])
        text = [token for at, token in enumerate(tokens, span.start) if at != own]
        body.checksum = checksum([" ".join(text), *declarations])
        body.arrays = list(self._arrays(passage))
        # A lambda that is defined outside the passage is lost with its variable's first value.
        calls = (mention for _, mention in mentioned if mention.arguments is not None)
        body.opaque |= any("auto" in one.uses for call in calls for one in _local(outside, call))
        return body

    def _node(self, entity: Entity) -> Node:
        tokens = entity.tokens
        has_value = entity.kind in ("parameter", "alias") and "=" in tokens
        value = _spelt(tokens[len(tokens) - tokens[::-1].index("=") :]).strip("{}") if has_value else None
        if entity.kind == "alias" and tokens[0] == "typedef" and tokens[-1] == entity.name:
            value = _spelt(tokens[1:-1])
        lookup = partial(self._lookup, entity, ())
        body = partial(self._body, entity)
        return Node(
            entity.qualified, _KINDS.get(entity.kind, "function"), Origin(entity.file, entity.line), body, value, lookup
        )

    def _body(self, entity: Entity) -> Body:
        if entity.kind == "function":
            return self.passage(Passage(entity, range(len(entity.tokens))))
        body = self._linked(entity, [one for _, one in mentions(entity.tokens) if one.name != entity.name], entity.line)
        body.checksum = checksum([" ".join(entity.tokens)])
        # Templates and operators use a class's members without naming the class.
        for name, members in self.names.members(entity).items():
            body.may_use += map(self.node, self.names.defined(members, Mention(name)))
        return body

    def _linked(self, entity: Entity, free: list[Mention], line: int) -> Body:
        body = Body()
        viewpoint = Viewpoint(entity.file, (*entity.scope, entity.name) if entity.kind == "class" else entity.scope)
        words = {mention.name for mention in free} | ({entity.macro} if entity.macro else set())
        governors = self.units.macros(entity.file).governors(line)
        expansion = expand(words, governors, partial(self.units.macros_for, entity.file))
        expansion.add_to(body)
        for macro in (*expansion.certain, *expansion.doubtful):
            if macro.node.name != entity.macro:
                free += self._macro_mentions(macro)
                body.opaque |= "##" in macro.text and not re.search(r"## *__VA_ARGS__", macro.text)

        hidden = _template_parameters(entity)
        used: list[Entity] = []
        unresolved = []
        for mention in dict.fromkeys(free):
            if mention.name in hidden and not mention.qualifiers and not mention.is_member:
                continue
            is_dependent = mention.is_member or hidden.intersection(mention.qualifiers[:1])
            meanings = [] if is_dependent else self.names.meanings(viewpoint, mention)
            self._link(body, meanings)
            used += meanings
            if not meanings:
                unresolved.append(mention)
        if entity.kind == "function":
            self._link_members(body, entity, used, unresolved)
        return body

    def _link_members(self, body: Body, function: Entity, used: list[Entity], unresolved: list[Mention]) -> None:
        """A member's name means something only in the classes that the function has to do with."""
        classes = self.units.named(function.file, function.scope[-1]) if function.scope else []
        owners = [function.owner] if function.owner else [one for one in classes if one.kind == "class"]
        body.uses += map(self.node, owners[:1] if "static" not in function.tokens[: function.name_at] else [])
        types, inherited = self.names.types([*owners, *used]), self.names.types(owners)
        for mention in unresolved:
            among = types if mention.is_member or mention.qualifiers else inherited
            members = [member for one in among for member in self.names.members(one).get(mention.name, ())]
            self._link(body, self.names.defined(members, mention))
        words = {one.name for one in types} | {
            one.name for one in unresolved if re.search(r"[a-z]\d$|[Cc]omplex", one.name)
        }
        if words:
            operators = self.names.operators(Viewpoint(function.file, function.scope), words - KEYWORDS)
            body.may_use += map(self.node, operators)

    def _link(self, body: Body, meanings: Sequence[Entity]) -> None:
        body.uses += (self.node(one) for one in meanings if one.kind == "prototype")
        body.link([self.node(one) for one in meanings if one.kind != "prototype"])

    def _arrays(self, passage: Passage) -> Iterator[ArrayFound]:
        function, span = passage
        tokens, scopes = function.tokens, self.scopes(function)
        clauses = [
            clause for token in tokens[span.start : span.stop] if token[0] in '#"' for clause in _PRIVATE.findall(token)
        ]
        private = set(re.findall(r"\w+", " ".join(clauses)))
        body_starts = next((at for at, around in enumerate(scopes) if around), len(tokens))
        seen = set()
        for at in range(body_starts, span.stop - 1):
            name = tokens[at]
            if tokens[at + 1] != "[" or not scopes[at] or (at not in span and name not in private):
                continue
            block = scopes[at][-1]
            for declaration in block.get(name, ()):
                kind, bracket, rest = declaration.text.partition(" = ")[0].partition(f" {name} [ ")
                is_declared_here = tokens[at - 1] in (",", kind.rpartition(" ")[2])
                if bracket and is_declared_here and (id(block), name) not in seen and not _NOT_PER_CALL.search(kind):
                    seen.add((id(block), name))
                    extents = [_spelt(extent.split(" ")) for extent in rest.removesuffix("]").split("] [ ")]
                    size = sizes.size(extents, partial(self._lookup, function, scopes[at]))
                    bounds = "".join(f"[{extent}]" for extent in extents)
                    yield ArrayFound(name, bounds, Origin(function.file, function.lines[at]), size)

    def _lookup(self, entity: Entity, scopes: Scopes, name: str) -> list[Node]:
        """For the bounds of arrays."""
        if local := _local(scopes, Mention(name)):
            kind, equals, value = local[0].text.partition(" = ")
            lookup = partial(self._lookup, entity, scopes)
            is_constant = equals and ("constexpr" in kind or not _names_a_variable(value, name, scopes))
            body = partial(Body, checksum([local[0].text]))
            origin = Origin(entity.file, entity.line)
            return [
                Node(name, "parameter" if is_constant else "variable", origin, body, _spelt(value.split(" ")), lookup)
            ]
        if macros := self.units.macros_for(entity.file, name):
            return [macro.node for macro in macros]
        if name in _template_parameters(entity):
            return []
        return [self.node(one) for one in self.names.meanings(Viewpoint(entity.file, entity.scope), Mention(name))]


def _scopes_in(function: Entity) -> list[Scopes]:
    """For each token. What stands before the name is left out, since `bounds(A * B)` would read as a declaration."""
    return [*[()] * function.name_at, *block_scopes(function.tokens[function.name_at :])]


def _macro_mentions(macro: Macro) -> list[Mention]:
    found = mentions(CFamily(macro.text.replace("#", " ")).tokens)
    return [mention for _, mention in found if mention.name in macro.names]


def _local(scopes: Scopes, mention: Mention) -> Sequence[Declaration]:
    if mention.is_member or mention.qualifiers:
        return ()
    return next((scope[mention.name] for scope in reversed(scopes) if mention.name in scope), ())


def _names_a_variable(value: str, own: str, scopes: Scopes) -> bool:
    declarations = (one for word in value.split(" ") if word != own for one in _local(scopes, Mention(word)))
    return any(" = " not in declaration.text for declaration in declarations)


def _closure(mentioned: list[Mention], scopes: Scopes) -> list[str]:
    texts: set[str] = set()
    waiting = list(dict.fromkeys(mentioned)) if scopes else []
    for mention in waiting:  # It grows on the way.
        for declaration in _local(scopes, mention):
            if declaration.text not in texts:
                texts.add(declaration.text)
                waiting += map(Mention, declaration.uses)
    return sorted(texts)


def _template_parameters(entity: Entity) -> set[str]:
    names = _template_parameters(entity.owner) if entity.owner else set()
    heading = entity.tokens[: entity.name_at or None]
    if "template" in heading:
        partners = bracket_partners([{"<": "(", ">": ")"}.get(token, token) for token in heading])
        opening = heading.index("template") + 1
        names |= set(_TEMPLATE_PARAMETER.findall(" ".join(heading[opening : partners.get(opening, opening) + 1])))
    return names


def _spelt(tokens: Sequence[str]) -> str:
    """With spaces only between words."""
    return re.sub(r"(?<!\w) | (?!\w)", "", " ".join(tokens))
