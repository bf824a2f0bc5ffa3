"""Finds the source of each C, C++ or HIP kernel, and the functions, types, constants and macros that it names.

Names are matched by spelling and scope. Where only types could tell, each candidate is one that the kernel may use.
"""

import re
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property, partial
from itertools import groupby

from kernelbot.model import names
from kernelbot.model.source import EditKind
from kernelbot.source import constructs
from kernelbot.source.c_outline import ANGLES, OPERATOR, Code, Entity, outline
from kernelbot.source.c_text import CText, declarations
from kernelbot.source.files import C_NAME, Files
from kernelbot.source.graph import ArrayFound, Content, Node, SourceLine, array_size
from kernelbot.source.macros import Macro, Macros, expand, included
from kernelbot.source.text import checksum, split_at_commas, unconditional

_MOST_INCLUDERS = 4  # A header must compile in each of them, so any one shows what it relies on.
_MOST_NAMESAKES = 4  # Of a member whose class is not known.
_MOST_EXPANDED = 500_000  # Characters for one file, so that macros which multiply still end.
_COMPILED = re.compile(r"\.(c|cc|cpp|cxx|c\+\+|hip|cu)$", re.IGNORECASE)
_KERNEL_MARK = re.compile(r"\b_*global_*\b|[A-Z]_(GLOBAL|KERNEL)\b")  # The macro may be another project's.
_DEVICE_MARK = re.compile(r"device|DEVICE|constexpr|_(LAMBDA|FUNCTION|INLINE|HD)\b")
_LAMBDA = re.compile(r"::(?:'lambda\d*'|\$_\d+)")
_ARGUMENT_NAME = re.compile(r"(?<![\w'$])[A-Za-z_]\w*\b(?!::|')")

_WORD = re.compile(r"[A-Za-z_]\w*")
_MENTION = re.compile(r"(\.|->|::|) ?(?:template )?([A-Za-z_]\w*+(?: ?:: ?\w++)*+)")
_TEMPLATE_PARAMETER = re.compile(r"[<,](?:\s*[\w:.]+\s)+\s*(\w+)\s*(?=[,=>])")
_AFTER_A_TYPE = r" (?:(?<=\w )(?<!return )(?<!else )[*&]*|(?<=[\w>][*&] )|(?<=[>,] )[*&]+|(?<=> )(?=\w+ ?[=;{]))"
_LOCAL = re.compile(_AFTER_A_TYPE + r"(\w++) ?[=;,:()[{]")
_INCLUDE_LINE = re.compile(r"#\s*include[^\n]*")
_PRIVATE = re.compile(r"(?:private|reduction) *\(([^)]*)\)")
_DECLARATION = re.compile(rf"(?<=[;{{}}])(?:\s*#.*)*+\s*+(?=((?:[\w:]++(?:{ANGLES})?[\s*]++)+\w+\s*[\[,=][^;]*))")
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


class CKernels:
    def __init__(self, files: Files) -> None:
        self._index = _Index(files)
        self._definitions = _Definitions(self._index)
        self._root = cache(self._make_root)
        self._lambdas = cache(self._find_lambdas)

    def definition(self, binary: str, symbol: str) -> SourceLine | None:
        """Of a `__global__` function, where one alone fits its symbol."""
        whole, arguments, taken = names.split(names.readable(symbol))
        *scope, name = whole.split("::")
        found = self._index.built(name, self._is_kernel, binary)
        for fits in (
            lambda one: one.scope[-1:] == tuple(scope[-1:]),
            lambda one: ("template" in one.text[: one.name_at]) == bool(arguments),
            lambda one: _count(one.parameters) == _count(taken),
        ):
            if len(found) > 1:
                found = list(filter(fits, found)) or found
        return SourceLine(found[0].file, found[0].line) if len(found) == 1 else None

    def root(self, binary: str, symbol: str, origin: SourceLine | None, is_region: bool) -> Node | None:
        """A kernel with no origin may still run a lambda of this project, as those of Kokkos and RAJA do."""
        readable = names.readable(symbol).replace("(anonymous namespace)::", "")
        hosts = tuple(dict.fromkeys(_name_before(readable, found.start()) for found in _LAMBDA.finditer(readable)))
        if origin is None:
            is_ours = any(self._index.built(host, _is_function, binary) for host in hosts)
            return self._root(binary, None, None, hosts, ()) if is_ours else None
        name, arguments, _ = names.split(readable)
        around = [
            one
            for one in self._index.outline(origin.file)
            if _is_function(one) and one.line_at(0) <= origin.line <= one.line_at(len(one.text))
        ]
        if not around:
            return None
        function = next((one for one in around if one.name == name.rpartition("::")[2]), around[0])
        line = origin.line if is_region and not function.macro else None
        given = tuple(sorted(set(_ARGUMENT_NAME.findall(arguments))))
        return self._root(binary, function, line, () if is_region else hosts, given)

    def defined(self) -> set[str]:
        return self._index.defined()

    def _is_kernel(self, function: Entity) -> bool:
        heading = function.text[: function.name_at]
        macros = (macro for word in _WORD.findall(heading) for macro in self._index.macros_for(function.file, word))
        return _is_function(function) and any(map(_KERNEL_MARK.search, (heading, *(one.text for one in macros))))

    def _make_root(
        self, binary: str, function: Entity | None, line: int | None, hosts: tuple[str, ...], given: tuple[str, ...]
    ) -> Node:
        """`hosts` hold the lambdas among its template's arguments, and `given` names the other arguments."""

        def content() -> Content:
            made = Content()
            if function:
                made = self._definitions.region(function, line) if line else self._definitions.whole(function)
            for host in hosts:
                functions = self._index.built(host, _is_function, binary)
                made.link([node for one in functions for node in self._lambdas(one)])
            for name in given:
                classes = self._index.built(name, _is_class, binary)
                found = classes or ([] if hosts else self._index.built(name, _is_function, binary))
                made.link(list(map(self._definitions.node, found)), certain=bool(classes))
            return made

        if function is None:
            return Node("", "function", None, content)
        return Node(function.qualified, "function", SourceLine(function.file, line or function.line_at(0)), content)

    def _find_lambdas(self, function: Entity) -> list[Node]:
        if "LAMBDA" not in function.text and not re.search(r"\]\s*[\w({]", function.text):
            return []
        text, above = self._definitions.tokens(function), function.line_at(0) - 1
        spans = list(_lambda_spans(text))
        marked = [span for span in spans if _DEVICE_MARK.search(" ".join(text.tokens[slice(*span)]).partition("{")[0])]
        return [
            Node(
                f"{function.qualified}::lambda",
                "function",
                SourceLine(function.file, above + text.lines[start]),
                partial(self._definitions.excerpt, function, start, end),
            )
            for start, end in marked or spans
        ]


class _Index:
    """What the project's files define, and what each of them can see of the others."""

    def __init__(self, files: Files) -> None:
        self.files = files
        self.code = cache(lambda file: Code(files.read(file)))
        self.macros = cache(self._read_macros)
        self.macros_for = cache(self._macros_for)
        self.outline = cache(self._outline)
        self.built = cache(self._built)
        self.meanings = cache(self._meanings)
        self.macros_named: dict[str, list[tuple[str, Macro]]] = defaultdict(list)  # Of the files read so far.
        self._entities: dict[str, list[Entity]] = defaultdict(list)  # By name, of the files outlined so far.
        self._bodies = cache(self._bodies_of)
        self._classes: set[str] = set()
        self._includes = cache(self._read_includes)
        self._visible = cache(self._read_visible)
        self._includers = cache(self._read_includers)
        self._expanded: Counter[str] = Counter()
        self._sources = sorted(filter(C_NAME.search, files.tracked))
        self._compiled = [file for file in self._sources if file in files.compiled] or self._sources
        self._outlined: set[str] = set()
        self._outline_all(self._compiled)

    def _built(self, name: str, fits: Callable[[Entity], bool], binary: str | None = None) -> list[Entity]:
        """The definitions of a name that fit, in the files that were built."""
        if name not in self._entities:  # The compiler's record lacks what came from a compiler cache.
            self._outline_all([file for file, text in self._not_compiled.items() if name in text])
        found = list(filter(fits, self._entities.get(name, ())))
        files = self.files.built((one.file for one in found), binary, self._includers)
        return [one for one in found if one.file in files]

    def defined(self) -> set[str]:
        return {one.qualified for entities in self._entities.values() for one in entities} | self.macros_named.keys()

    def is_member(self, entity: Entity) -> bool:
        return bool(entity.owner) or any(name in self._classes for name in entity.scope[-1:])

    def defines(self, name: str) -> bool:
        return name in self._entities

    def _meanings(self, file: str, scope: tuple[str, ...], before: str, name: str) -> list[Entity]:
        """What a name may mean in a scope, after `.`, `->`, a qualifier or nothing. Several for overloads."""
        candidates = [one for one in self.seen_from(file, name) if one.kind == "class" or one.scope[-1:] != (name,)]
        if before in (".", "->"):
            found = [one for one in candidates if one.owner]
        elif before == "std":
            found = []
        elif before:
            found = [one for one in candidates if one.scope[-1:] == (before,)] or candidates
        else:
            around = [one for one in candidates if scope[: len(one.scope)] == one.scope]
            deepest = max((len(one.scope) for one in around), default=0)
            # Or else what `using namespace`, an argument's namespace or a base class may bring in.
            found = [one for one in around if len(one.scope) == deepest] or [one for one in candidates if not one.owner]
            found = found or (candidates if scope else [])
        bodies = [body for one in found if one.kind == "prototype" for body in self._bodies(one)]
        defaults = [one for one in found if one.kind == "prototype" and "=" in one.parameters]
        return list(dict.fromkeys([*(one for one in found if one.kind != "prototype"), *bodies, *defaults]))

    def seen_from(self, file: str, name: str) -> list[Entity]:
        """In the file and what it includes, or else in what its includers give it."""
        for with_includers in (False, True):
            visible = self._visible(file, with_includers)
            if found := [one for one in self._entities.get(name, ()) if one.file in visible]:
                return found
        return []

    def _bodies_of(self, prototype: Entity) -> list[Entity]:
        def fits(one: Entity) -> bool:
            is_visible = one.file == prototype.file or "static" not in one.text[: one.name_at]
            return _is_function(one) and one.scope[-1:] == prototype.scope[-1:] and is_visible

        return self._built(prototype.name, fits)

    def _macros_for(self, file: str, name: str) -> Sequence[Macro]:
        for with_includers in (False, True) if name in self.macros_named else ():
            visible = self._visible(file, with_includers)
            if found := [macro for home, macro in self.macros_named[name] if home in visible]:
                return found
        return ()

    def _outline_all(self, sources: Sequence[str]) -> None:
        """With all that they include, whatever its name ends in. Macros come first, since they can define things."""
        files = _closure([file for file in sources if file not in self._outlined], self._includes)
        self._outlined.update(files)
        for file in files:
            self.outline(file)

    def _outline(self, file: str) -> list[Entity]:
        self._visible(file, False)
        entities = outline(file, self.code(file), partial(self._expand, file))
        for entity in entities:
            self._entities[entity.name].append(entity)
        self._classes.update(entity.name for entity in entities if _is_class(entity))
        return entities

    def _expand(self, file: str, name: str, arguments: list[str]) -> str | None:
        macro = next(iter(self.macros_for(file, name)), None)
        if not macro or macro.parameters is None or self._expanded[file] > _MOST_EXPANDED:
            return None
        if not re.search(r"[{;]", macro.text) and not re.match(r"(?!__)\w+ *\(", macro.text):
            return None
        values = dict(zip(macro.parameters, arguments, strict=False))
        values["__VA_ARGS__"] = ", ".join(arguments[len(macro.parameters) :])
        text = re.sub(r" *## *|#", "", _WORD.sub(lambda word: values.get(word[0], word[0]), macro.text))
        self._expanded[file] += len(text)
        return text

    def _read_macros(self, file: str) -> Macros:
        macros = Macros(file, self.code(file).directives())
        for name, definitions in macros.named.items():
            self.macros_named[name] += ((file, macro) for macro in definitions)
        return macros

    def included_by(self, line: str, file: str) -> list[str]:
        spelling = included(line, lambda name: [macro for _, macro in self.macros_named.get(name, ())])
        return self.files.included(spelling, file) if spelling else []

    def _read_includes(self, file: str) -> list[str]:
        return [other for line in self.macros(file).includes for other in self.included_by(line, file)]

    def _read_visible(self, file: str, with_includers: bool) -> dict[str, None]:
        if with_includers and not _COMPILED.search(file):
            return _closure([file, *self.files.built(self._includers(file), None)[:_MOST_INCLUDERS]], self._includes)
        return _closure([file], self._includes)

    def _read_includers(self, file: str) -> list[str]:
        """The files that a compiler is run on, and that are this one or include it."""
        return sorted(filter(_COMPILED.search, _closure([file], lambda one: self._direct_includers.get(one, ()))))

    @cached_property
    def _direct_includers(self) -> dict[str, list[str]]:
        includers = defaultdict(list)
        for file in _closure(self._compiled, self._includes):
            for other in self._includes(file):
                includers[other].append(file)
        return includers

    @cached_property
    def _not_compiled(self) -> dict[str, str]:
        units = filter(_COMPILED.search, set(self._sources).difference(self._compiled))
        return {file: self.files.read(file) for file in sorted(units)}


class _Definitions:
    """What a region, function, type or constant consists of, and what it uses."""

    def __init__(self, index: _Index) -> None:
        self._index = index
        self.node = cache(self._make_node)
        self.tokens = cache(lambda function: CText(function.text))
        self._variables = cache(lambda function: self.tokens(function).variables())
        self._words_of_class = cache(self._read_words_of_class)
        self._arrays = cache(lambda function: list(self._read_arrays(function)))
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
        private = set(_WORD.findall(" ".join(_PRIVATE.findall(" ".join(statements)))))
        content.arrays = [
            array
            for line, array in self._arrays(function)
            if line in lines or (line < lines.start and array.name in private)
        ]
        return content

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
        own = set(_LOCAL.findall(text)) if _is_function(entity) else {entity.name}
        for mention, choices, is_known in self._meanings(
            entity, sure | mentions | _mentions_of(expansion.doubtful, entity), own
        ):
            # A prototype is among them for its default arguments, and is no rival of its body.
            for _, alike in groupby(choices, lambda one: one.kind == "prototype"):
                content.link(list(map(self.node, alike)), certain=is_known and mention in sure)
        if entity.owner and _is_function(entity) and "static" not in entity.text[: entity.name_at]:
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
                    near = [one for one in found if one.file == user.file or not _COMPILED.search(one.file)]
                    yield (before, name), near, False

    def _read_words_of_class(self, file: str, name: str) -> set[str]:
        """Among them are its bases and the types of its fields."""
        classes = filter(_is_class, self._index.seen_from(file, name))
        return {word for one in classes for word in _WORD.findall(one.text)}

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


def _is_function(entity: Entity) -> bool:
    return entity.kind == "function"


def _is_class(entity: Entity) -> bool:
    return entity.kind == "class"


def _is_called_without_a_name(member: Entity) -> bool:
    """An operator, or a constructor for the device. Those for the host would lead through the whole project."""
    is_constructor = member.scope[-1:] == (member.name,) and _DEVICE_MARK.search(member.text, 0, member.name_at)
    return _is_function(member) and (member.name == OPERATOR or bool(is_constructor))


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


def _count(parameters: str) -> int:
    inside = parameters[1:-1].strip()
    return len(split_at_commas(inside, "([{<", ")]}>")) if inside not in ("", "void") else 0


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


def _closure(files: Sequence[str], following: Callable[[str], Sequence[str]]) -> dict[str, None]:
    waiting, seen = list(files), dict.fromkeys(files)
    for file in waiting:  # It grows on the way.
        for other in following(file):
            if other not in seen:
                seen[other] = None
                waiting.append(other)
    return seen


def _lambda_spans(text: CText) -> Iterator[tuple[int, int]]:
    """The outermost ones. Portability layers spell the captures as a macro, such as `KOKKOS_LAMBDA`."""
    tokens, partners = text.tokens, text.partners
    at = 1
    while at < len(tokens):
        captures = tokens[at] == "[" and tokens[at - 1] in ("(", ",", "=", "return")
        if captures or tokens[at].endswith("LAMBDA"):
            body = at
            while body < len(tokens) and tokens[body] not in "{;)":
                body = partners.get(body, body) + 1
            if body in partners:
                yield at, partners[body]
                at = partners[body]
        at += 1


def _name_before(readable: str, end: int) -> str:
    """`step` for the end of `flow::step<int>(double*) const`."""
    text, depth = readable[:end].removesuffix(" const"), 0
    at = len(text)
    while at and (depth or text[at - 1] in ")>"):
        at -= 1
        depth += (text[at] in ")>") - (text[at] in "(<")
    return re.split(r"\W", text[max(at - 200, 0) : at])[-1]
