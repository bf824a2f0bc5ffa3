"""What a project's C, C++ and HIP files define, and what each of them can see of the others."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from functools import cache, cached_property, partial

from kernelbot.source.c_outline import Code, Entity, outline
from kernelbot.source.files import C_NAME, Files
from kernelbot.source.macros import Macro, Macros, included

_MOST_INCLUDERS = 4  # A header must compile in each of them, so any one shows what it relies on.
_MOST_EXPANDED = 500_000  # Characters for one file, so that macros which multiply still end.
COMPILED = re.compile(r"\.(c|cc|cpp|cxx|c\+\+|hip|cu)$", re.IGNORECASE)
WORD = re.compile(r"[A-Za-z_]\w*")


class Index:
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
            return is_function(one) and one.scope[-1:] == prototype.scope[-1:] and is_visible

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
        if file not in self._outlined:
            self._visible(file, False)  # It reads the macros.
        entities = outline(file, self.code(file), partial(self._expand, file))
        for entity in entities:
            self._entities[entity.name].append(entity)
        self._classes.update(entity.name for entity in entities if is_class(entity))
        return entities

    def _expand(self, file: str, name: str, arguments: list[str]) -> str | None:
        macro = next(iter(self.macros_for(file, name)), None)
        if not macro or macro.parameters is None or self._expanded[file] > _MOST_EXPANDED:
            return None
        if not re.search(r"[{;]", macro.text) and not re.match(r"(?!__)\w+ *\(", macro.text):
            return None
        values = dict(zip(macro.parameters, arguments, strict=False))
        values["__VA_ARGS__"] = ", ".join(arguments[len(macro.parameters) :])
        text = re.sub(r" *## *|#", "", WORD.sub(lambda word: values.get(word[0], word[0]), macro.text))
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
        if with_includers and not COMPILED.search(file):
            return _closure([file, *self.files.built(self._includers(file), None)[:_MOST_INCLUDERS]], self._includes)
        return _closure([file], self._includes)

    def _read_includers(self, file: str) -> list[str]:
        """The files that a compiler is run on, and that are this one or include it."""
        return sorted(filter(COMPILED.search, _closure([file], lambda one: self._direct_includers.get(one, ()))))

    @cached_property
    def _direct_includers(self) -> dict[str, list[str]]:
        includers = defaultdict(list)
        for file in _closure(self._compiled, self._includes):
            for other in self._includes(file):
                includers[other].append(file)
        return includers

    @cached_property
    def _not_compiled(self) -> dict[str, str]:
        units = filter(COMPILED.search, set(self._sources).difference(self._compiled))
        return {file: self.files.read(file) for file in sorted(units)}


def is_function(entity: Entity) -> bool:
    return entity.kind == "function"


def is_class(entity: Entity) -> bool:
    return entity.kind == "class"


def _closure(files: Sequence[str], following: Callable[[str], Sequence[str]]) -> dict[str, None]:
    waiting, seen = list(files), dict.fromkeys(files)
    for file in waiting:  # It grows on the way.
        for other in following(file):
            if other not in seen:
                seen[other] = None
                waiting.append(other)
    return seen
