"""What a C or C++ region, function, type or constant consists of, and what it uses."""

import re
from collections.abc import Iterator, Sequence
from functools import cache, partial

from kernelbot.model.source import EditKind
from kernelbot.source import graph
from kernelbot.source.c_family import CFamily
from kernelbot.source.graph import ArrayFound, Body, Node, SourceLine, checksum
from kernelbot.source.macros import Macro, expand
from kernelbot.source.reach.c_locals import (
    Excerpt,
    closure,
    constant_value,
    local,
    private_arrays,
    scopes_in,
    spelt,
    template_parameters,
)
from kernelbot.source.reach.c_names import KEYWORDS, CNames, Mention, Viewpoint, mentions
from kernelbot.source.reach.c_outline import Entity
from kernelbot.source.reach.c_units import CUnits
from kernelbot.source.text import Scopes

_KINDS: dict[str, EditKind] = {"class": "type", "alias": "type", "parameter": "parameter", "variable": "variable"}
_VECTOR_TYPE = re.compile(r"[a-z]\d$|[Cc]omplex")  # Such as `float4`, for which projects define operators.


class CBodies:
    def __init__(self, units: CUnits) -> None:
        self._units = units
        self._names = CNames(units)
        self.node = cache(self._node)
        self._scopes = cache(scopes_in)
        self._macro_mentions = cache(_macro_mentions)

    def excerpt(self, excerpt: Excerpt) -> Body:
        """With the declarations of the function's variables that it uses."""
        function, span = excerpt
        scopes = self._scopes(function)
        tokens = function.tokens[span.start : span.stop]
        mentioned = [(span.start + at, mention) for at, mention in mentions(tokens)]
        own = function.name_at
        free = [mention for at, mention in mentioned if at != own and not local(scopes[at], mention)]
        outside = scopes[span.start]
        declarations = closure([mention for _, mention in mentioned], outside)
        for declaration in declarations:
            free += (one for _, one in mentions(declaration.split(" ")) if not local(outside, one))

        body = self._linked(function, free, function.lines[span.start])
        text = [token for at, token in enumerate(tokens, span.start) if at != own]
        body.checksum = checksum([" ".join(text), *declarations])
        body.arrays = list(self._arrays(excerpt))
        # A lambda that is defined outside the excerpt is lost with its variable's first value.
        calls = (mention for _, mention in mentioned if mention.arguments is not None)
        body.opaque |= any("auto" in one.uses for call in calls for one in local(outside, call))
        return body

    def _node(self, entity: Entity) -> Node:
        tokens = entity.tokens
        has_value = entity.kind in ("parameter", "alias") and "=" in tokens
        value = spelt(tokens[len(tokens) - tokens[::-1].index("=") :]).strip("{}") if has_value else None
        if entity.kind == "alias" and tokens[0] == "typedef" and tokens[-1] == entity.name:
            value = spelt(tokens[1:-1])
        lookup = partial(self._lookup, entity, ())
        body = partial(self._body, entity)
        return Node(
            entity.qualified,
            _KINDS.get(entity.kind, "function"),
            SourceLine(entity.file, entity.line),
            body,
            value,
            lookup,
        )

    def _body(self, entity: Entity) -> Body:
        if entity.kind == "function":
            return self.excerpt(Excerpt(entity, range(len(entity.tokens))))
        body = self._linked(entity, [one for _, one in mentions(entity.tokens) if one.name != entity.name], entity.line)
        body.checksum = checksum([" ".join(entity.tokens)])
        # Templates and operators use a class's members without naming the class.
        for name, members in self._names.members(entity).items():
            body.may_use += map(self.node, self._names.defined(members, Mention(name)))
        return body

    def _linked(self, entity: Entity, free: list[Mention], line: int) -> Body:
        body = Body()
        viewpoint = Viewpoint(entity.file, (*entity.scope, entity.name) if entity.kind == "class" else entity.scope)
        words = {mention.name for mention in free} | ({entity.macro} if entity.macro else set())
        governors = self._units.macros(entity.file).governors(line)
        expansion = expand(words, governors, partial(self._units.macros_for, entity.file))
        expansion.add_to(body)
        for macro in expansion.all:
            if macro.node.name != entity.macro:
                free += self._macro_mentions(macro)
                body.opaque |= "##" in macro.text and not re.search(r"## *__VA_ARGS__", macro.text)

        hidden = template_parameters(entity)
        used: list[Entity] = []
        unresolved = []
        for mention in dict.fromkeys(free):
            if mention.name in hidden and not mention.qualifiers and not mention.is_member:
                continue
            is_dependent = mention.is_member or hidden.intersection(mention.qualifiers[:1])
            meanings = [] if is_dependent else self._names.meanings(viewpoint, mention)
            self._link(body, meanings)
            used += meanings
            if not meanings:
                unresolved.append(mention)
        if entity.kind == "function":
            self._link_members(body, entity, used, unresolved)
        return body

    def _link_members(self, body: Body, function: Entity, used: list[Entity], unresolved: list[Mention]) -> None:
        """A member's name means something only in the classes that the function has to do with."""
        classes = self._units.named(function.file, function.scope[-1]) if function.scope else []
        owners = [function.owner] if function.owner else [one for one in classes if one.kind == "class"]
        body.uses += map(self.node, owners[:1] if "static" not in function.tokens[: function.name_at] else [])
        types, inherited = self._names.types([*owners, *used]), self._names.types(owners)
        for mention in unresolved:
            among = types if mention.is_member or mention.qualifiers else inherited
            members = [member for one in among for member in self._names.members(one).get(mention.name, ())]
            self._link(body, self._names.defined(members, mention))
        words = {one.name for one in types} | {one.name for one in unresolved if _VECTOR_TYPE.search(one.name)}
        if words:
            operators = self._names.operators(Viewpoint(function.file, function.scope), words - KEYWORDS)
            body.may_use += map(self.node, operators)

    def _link(self, body: Body, meanings: Sequence[Entity]) -> None:
        body.uses += (self.node(one) for one in meanings if one.kind == "prototype")
        body.link([self.node(one) for one in meanings if one.kind != "prototype"])

    def _arrays(self, excerpt: Excerpt) -> Iterator[ArrayFound]:
        function, scopes = excerpt.function, self._scopes(excerpt.function)
        for at, extents in private_arrays(excerpt, scopes):
            size = graph.size(extents, partial(self._lookup, function, scopes[at]))
            bounds = "".join(f"[{extent}]" for extent in extents)
            yield ArrayFound(function.tokens[at], bounds, SourceLine(function.file, function.lines[at]), size)

    def _lookup(self, entity: Entity, scopes: Scopes, name: str) -> list[Node]:
        """For the bounds of arrays."""
        if declared := local(scopes, Mention(name)):
            value = constant_value(declared[0], scopes)
            body, lookup = partial(Body, checksum([declared[0].text])), partial(self._lookup, entity, scopes)
            return [Node(name, "parameter" if value else "variable", None, body, value, lookup)]
        if macros := self._units.macros_for(entity.file, name):
            return [macro.node for macro in macros]
        if name in template_parameters(entity):
            return []
        return [self.node(one) for one in self._names.meanings(Viewpoint(entity.file, entity.scope), Mention(name))]


def _macro_mentions(macro: Macro) -> list[Mention]:
    found = mentions(CFamily(macro.text.replace("#", " ")).tokens)
    return [mention for _, mention in found if mention.name in macro.names]
