"""What a region, lambda, function, type or constant of C, C++ or HIP consists of, and what it uses.

Names are matched by spelling and scope. Where only types could tell, each candidate is one that the kernel may use.
"""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from itertools import groupby

from kernelbot.model.source import EditKind
from kernelbot.source import constructs
from kernelbot.source.c_index import COMPILED, WORD, Index, is_class, is_function
from kernelbot.source.c_outline import ANGLES, OPERATOR, Entity
from kernelbot.source.c_text import CText, declarations
from kernelbot.source.graph import ArrayFound, Content, Node, SourceLine, array_size, constant_value
from kernelbot.source.macros import Macro, expand
from kernelbot.source.text import checksum, split_at_commas, unconditional

_MOST_NAMESAKES = 4  # Of a member whose class is not known.
_DEVICE_MARK = re.compile(r"device|DEVICE|constexpr|_(LAMBDA|FUNCTION|INLINE|HD)\b")
_MENTION = re.compile(r"(\.|->|::|) ?(?:template )?([A-Za-z_]\w*+(?: ?:: ?\w++)*+)")
_TEMPLATE_PARAMETER = re.compile(r"[<,](?:\s*[\w:.]+\s)+\s*(\w+)\s*(?=[,=>])")
_AFTER_A_TYPE = r" (?:(?<=\w )(?<!return )(?<!else )[*&]*|(?<=[\w>][*&] )|(?<=[>,] )[*&]+|(?<=> )(?=\w+ ?[=;{]))"
_LOCAL = re.compile(_AFTER_A_TYPE + r"(\w++) ?[=;,:()[{]")
_INCLUDE_LINE = re.compile(r"#\s*include[^\n]*")
_PRIVATE = re.compile(r"(?:private|reduction) *\(([^)]*)\)")
_DECLARATION = re.compile(rf"(?<=[;{{}}])(?:\s*#.*)*+\s*+(?=((?:[\w:]++(?:{ANGLES})?[\s*]++)+\w+\s*[\[,=][^;]*))")
# Such as `std::array<T, 3> w`, or `Array2D<T, -1, 1, 0, 2> w` with both bounds of each dimension.
_ARRAY_OBJECT = re.compile(rf"[Aa]rray(?P<rank>[1-9]D)?\s*(?P<arguments>{ANGLES})\s+(?P<name>\w+)\s*[;={{]")
_NOT_PER_CALL = re.compile(r"\b(static|extern|typedef|constexpr|__shared__|__constant__|shared)\b")
_ELEMENT_SIZES = {"char": 1, "short": 2, "int": 4, "unsigned": 4, "float": 4, "long": 8, "size_t": 8, "double": 8}
_KINDS: dict[str, EditKind] = {
    "class": "type",
    "alias": "type",
    "parameter": "parameter",
    "variable": "variable",
    "include": "macro",
}

_Mention = tuple[str, str]  # A name after its qualifier, a sign such as `->`, or nothing.
_Mentions = dict[_Mention, None]  # In order.


class Definitions:
    def __init__(self, index: Index) -> None:
        self._index = index
        self.node = cache(self._make_node)
        self.tokens = cache(lambda function: CText(function.text))
        self._variables = cache(lambda function: self.tokens(function).variables())
        self._words_of_class = cache(self._read_words_of_class)
        self._arrays = cache(lambda function: [*self._read_arrays(function), *self._read_array_objects(function)])
        self._fragment = cache(self._make_fragment)

    def whole(self, entity: Entity) -> Content:
        """A function's own name is no part of it."""
        end_of_name = entity.name_at + len(entity.name) if entity.kind == "function" else 0
        text = entity.text[: entity.name_at] + entity.text[end_of_name:] if end_of_name else entity.text
        content = self._content(entity, text.split("\n"), entity.line)
        if entity.kind in ("function", "include"):
            content.arrays = [array for _, array in self._arrays(entity)]
        content.may_use += map(self.node, filter(_is_called_without_a_name, entity.members))
        return content

    def region(self, function: Entity, line: int) -> Content:
        text = self.tokens(function)
        start = min(bisect_left(text.lines, line - function.line_at(0) + 1), len(text.tokens) - 1)
        return self.excerpt(function, start, text.end_of_statement(start))

    def excerpt(self, function: Entity, start: int, end: int) -> Content:
        """Some of a function's tokens, with the declarations of the variables that they use."""
        text, above = self.tokens(function), function.line_at(0) - 1
        statements, lines = text.excerpt(start, end), range(above + text.lines[start], above + text.lines[end] + 1)
        content = self._content(function, statements, lines.start)
        private = set(WORD.findall(" ".join(_PRIVATE.findall(" ".join(statements)))))
        content.arrays = [
            array
            for line, array in self._arrays(function)
            if line in lines or (line < lines.start and array.name in private)
        ]
        return content

    def enumerators(self, enum: Entity) -> dict[int, str]:
        """By value. Of several with one value, the first is the proper name."""
        names: dict[int, str] = {}
        for entity, given, steps in enum.enumerators:
            if (start := constant_value(given, partial(self._lookup, entity))) is not None:
                names.setdefault(start + steps, entity.name)
        return names

    def _make_node(self, entity: Entity) -> Node:
        value = None
        if entity.kind in ("parameter", "alias") and "=" in entity.text:
            value = _spelt(entity.text.rpartition("=")[2]).strip("{}")
        elif entity.kind == "alias" and entity.text.startswith("typedef") and "(" not in entity.text:
            value = _spelt(entity.text.removeprefix("typedef").rpartition(entity.name)[0])
        origin, content = SourceLine(entity.file, entity.line), partial(self.whole, entity)
        name = entity.name if entity.kind == "include" else entity.qualified
        return Node(name, _KINDS.get(entity.kind, "function"), origin, content, value, partial(self._lookup, entity))

    def _make_fragment(self, file: str, scope: tuple[str, ...]) -> Entity:
        """A file that is included in the midst of a function."""
        return Entity("include", file.rpartition("/")[2], scope, file, 1, f";{self._index.code(file).text}")

    def _content(self, entity: Entity, lines: list[str], line: int) -> Content:
        source = "\n".join(lines)
        text = " ".join(source.split())
        certain = " ".join(" ".join(unconditional(lines)).split()) if "#" in text else text
        content = Content(checksum([text]), unconditional=None if certain == text else checksum([certain]))
        for directive in (" ".join(found.split()) for found in _INCLUDE_LINE.findall(source)):
            fragments = [self._fragment(file, entity.scope) for file in self._index.included_by(directive, entity.file)]
            content.link(list(map(self.node, fragments)), certain=directive in certain)

        mentions = _mentions(text)
        macros = self._index.macros_named.keys() & {entity.macro, *(name for _, name in mentions)}
        governors = self._index.macros(entity.file).governors(line)
        expansion = expand(macros, governors, partial(self._index.macros_for, entity.file))
        expansion.add_to(content)
        if entity.kind in ("function", "prototype"):
            texts = [(macro.node.name, macro.text) for macro in expansion.all]
            content.constructs += constructs.attributes(source.partition("{")[0], entity.file, line, texts)

        sure = (mentions if certain == text else _mentions(certain)) | _mentions_of(expansion.certain, entity)
        own = set(_LOCAL.findall(text)) if is_function(entity) else {entity.name}
        for mention, choices, is_known in self._meanings(
            entity, sure | mentions | _mentions_of(expansion.doubtful, entity), own
        ):
            # A prototype is among them for its default arguments, and is no rival of its body.
            for _, alike in groupby(choices, lambda one: one.kind == "prototype"):
                content.link(list(map(self.node, alike)), certain=is_known and mention in sure)
        if entity.owner and is_function(entity) and "static" not in entity.text[: entity.name_at]:
            content.uses.append(self.node(entity.owner))
        return content

    def _meanings(
        self, user: Entity, mentions: _Mentions, own: set[str]
    ) -> Iterator[tuple[_Mention, list[Entity], bool]]:
        """A member is known by its class, where that is named. Otherwise only a rare name tells which it may be."""
        scope = (*user.scope, user.name) if user.kind == "class" else user.scope
        words = {
            *scope,
            *(name for _, name in mentions),
            *(self._words_of_class(user.file, scope[-1]) if scope else ()),
        }
        for before, name in mentions:
            if self._index.defines(name) and (before or name not in own):
                found = self._index.meanings(user.file, scope, before, name)
                if known := [one for one in found if not self._index.is_member(one) or one.scope[-1] in words]:
                    yield (before, name), known, True
                elif before and len(found) <= _MOST_NAMESAKES:
                    near = [one for one in found if one.file == user.file or not COMPILED.search(one.file)]
                    yield (before, name), near, False

    def _read_words_of_class(self, file: str, name: str) -> set[str]:
        """Among them are its bases and the types of its fields."""
        classes = filter(is_class, self._index.seen_from(file, name))
        return {word for one in classes for word in WORD.findall(one.text)}

    def _read_arrays(self, function: Entity) -> Iterator[tuple[int, ArrayFound]]:
        lookup = partial(self._lookup, function)
        for statement in _DECLARATION.finditer(function.text) if "[" in function.text else ():
            if "[" not in statement[1] or _NOT_PER_CALL.search(statement[1].partition("=")[0]):
                continue
            for name, declaration in declarations(CText(statement[1]).tokens):
                kind, bracket, rest = declaration.text.partition(" = ")[0].partition(f" {name} [ ")
                if bracket:
                    extents = [_spelt(extent) for extent in rest.removesuffix("]").split("] [ ")]
                    bounds, line = "".join(f"[{extent}]" for extent in extents), function.line_at(statement.start(1))
                    size, each = array_size(extents, lookup), _element_size(kind, lookup)
                    yield line, ArrayFound(name, bounds, SourceLine(function.file, line), size, each)

    def _read_array_objects(self, function: Entity) -> Iterator[tuple[int, ArrayFound]]:
        """Unlike a plain array, one that is `constexpr` is copied in each call, since its methods take its address."""
        lookup, text = partial(self._lookup, function), function.text
        for found in _ARRAY_OBJECT.finditer(text, function.name_at + len(function.name) + len(function.parameters)):
            kind, *bounds = (_spelt("".join(one)) for one in split_at_commas(found["arguments"][1:-1], "(<", ")>"))
            before = text[max(text.rfind(sign, 0, found.start()) for sign in ";{}") + 1 : found.start()]
            ranges = list(zip(bounds[::2], bounds[1::2], strict=False))
            if found["rank"]:
                extents = [f"({high}) - ({low}) + 1" for low, high in ranges]
                bounds = [f"{low}:{high}" for low, high in ranges]
            else:
                extents = bounds = bounds if len(bounds) == 1 else []
            if extents and not _NOT_PER_CALL.search(before.replace("constexpr", "")):
                origin = SourceLine(function.file, function.line_at(found.start()))
                size, each = array_size(extents, lookup), _element_size(kind, lookup)
                yield origin.line, ArrayFound(found["name"], "".join(f"[{one}]" for one in bounds), origin, size, each)

    def _lookup(self, entity: Entity, name: str) -> list[Node]:
        """For the bounds and types of arrays."""
        if macros := self._index.macros_for(entity.file, name):
            return [macro.node for macro in macros]
        if entity.kind == "function":
            if name in _TEMPLATE_PARAMETER.findall(entity.text, 0, entity.name_at):
                return []
            if name in self._variables(entity):
                return [self._local(entity, name)]
        return list(map(self.node, self._index.meanings(entity.file, entity.scope, "", name)))

    def _local(self, function: Entity, name: str) -> Node:
        """A `const` that takes its value from a variable is a variable."""
        variables = self._variables(function)
        kind, _, given = variables[name].text.partition(" = ")
        is_constant = "constexpr" in kind or all(
            " = " in variables[word].text for word in given.split() if word in variables
        )
        value = _spelt(given) if given and is_constant else None
        content, lookup = partial(Content, checksum([name, value or ""])), partial(self._lookup, function)
        return Node(name, "parameter" if value else "variable", None, content, value, lookup)


def _is_called_without_a_name(member: Entity) -> bool:
    """An operator, or a constructor for the device. Those for the host would lead through the whole project."""
    is_constructor = member.scope[-1:] == (member.name,) and _DEVICE_MARK.search(member.text, 0, member.name_at)
    return is_function(member) and (member.name == OPERATOR or bool(is_constructor))


def _mentions(text: str) -> _Mentions:
    mentions: _Mentions = {}
    for sign, path in dict.fromkeys(_MENTION.findall(text)):
        if "::" in path:
            parts = path.replace(" ", "").split("::")
            mentions |= dict.fromkeys(zip([sign, *parts], parts, strict=False))
        else:
            mentions[sign, path] = None
    return mentions


def _mentions_of(macros: Sequence[Macro], user: Entity) -> _Mentions:
    """A macro that defines the user has been expanded already."""
    others = (macro for macro in macros if macro.node.name != user.macro)
    return {mention: None for macro in others for mention in _mentions(macro.text) if mention[1] in macro.names}


def _spelt(text: str) -> str:
    """With spaces only between words."""
    return re.sub(r"(?<!\w) | (?!\w)", "", " ".join(text.split()))


def _element_size(kind: str, lookup: Callable[[str], Sequence[Node]]) -> int | None:
    """Of a type of the language, or of an alias for one."""
    name = kind.rpartition(" ")[2]
    if name not in _ELEMENT_SIZES and name.isidentifier() and len(aliases := lookup(name)) == 1:
        name = aliases[0].value or ""
    words = {*kind.split(), *name.split()}
    return _ELEMENT_SIZES.get(next((word for word in ("long", "short") if word in words and name == "int"), name))
