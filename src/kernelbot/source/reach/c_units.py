"""What each C, C++ or HIP file can see of the others."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property, partial

from kernelbot.source.built import Built
from kernelbot.source.c_family import CFamily, directives
from kernelbot.source.files import C_NAME, Files
from kernelbot.source.macros import Macro, Macros
from kernelbot.source.reach.c_outline import COutline, Entity

_COMPILED = re.compile(r"\.(c|cc|cpp|cxx|c\+\+|hip|cu)$", re.IGNORECASE)
_DEFINED_WORD = re.compile(r"(?:(?<=[\w>)])\s+|[*&]\s*|::)(\w+)(?=\s*\()|\b(?:struct|class) +(\w+)")
_KERNEL_MACRO = re.compile(r"# *define +(\w+)\((?:\\\n|[^\n])*?(?:__global__|\(\(global\)\))")
_MOST_INCLUDERS = 4  # A header must compile in each of them, so any one shows what it relies on.
_MOST_EXPANDED = 100_000  # Tokens for one file, so that macros which multiply still end.


class CUnits:
    def __init__(self, files: Files, built: Built) -> None:
        self.files = files
        self.built = built
        self.text = cache(self._text)
        self.macros = cache(self._macros)
        self.includes = cache(self._includes)
        self.visible = cache(self._visible)
        self.includers = cache(self._includers)
        self.outline = cache(self._outline)
        self.macros_for = cache(self._macros_for)
        self.entities: dict[str, list[Entity]] = defaultdict(list)  # By name, of the files outlined so far.
        self.macros_named: dict[str, list[tuple[str, Macro]]] = defaultdict(list)
        self._outlined = cache(self._outline_all)
        self._expanded: Counter[str] = Counter()

    def named(self, file: str, name: str) -> list[Entity]:
        """In the file and what it includes, or else in what its includers give it."""
        for surroundings in (False, True):
            visible = self._outlined(file, surroundings)
            if found := [entity for entity in self.entities.get(name, ()) if entity.file in visible]:
                return found
        return []

    def anywhere(self, name: str, fits: Callable[[Entity], bool], binary: str | None = None) -> list[Entity]:
        """The definitions of a name that fit, in the files that were built."""
        found = [one for file in self._mentions.get(name, ()) for one in self.outline(file) if one.name == name]
        found = list(filter(fits, found)) or list(filter(fits, self._from_kernel_macros.get(name, ())))
        files = self.built.among((entity.file for entity in found), binary, self.includers)
        return [entity for entity in found if entity.file in files]

    def _text(self, file: str) -> CFamily:
        text = self.files.text(file)
        return text if isinstance(text, CFamily) else CFamily("")

    def _macros(self, file: str) -> Macros:
        macros = Macros(file, directives(self.files.read(file)))
        for name, definitions in macros.named.items():
            self.macros_named[name] += ((file, macro) for macro in definitions)
        return macros

    def _includes(self, file: str) -> list[str]:
        return [other for spelling in self.macros(file).includes for other in self.files.included(spelling, file)]

    def _visible(self, file: str, surroundings: bool) -> dict[str, None]:
        waiting = [file]
        if surroundings and not _COMPILED.search(file):
            waiting += self.built.among(self.includers(file), None)[:_MOST_INCLUDERS]
        seen = dict.fromkeys(waiting)
        for one in waiting:  # It grows on the way.
            for other in self.includes(one):
                if other not in seen:
                    seen[other] = None
                    waiting.append(other)
        return seen

    def _includers(self, file: str) -> list[str]:
        """The files that a compiler is run on, and that are this one or include it."""
        waiting, seen = [file], {file}
        for one in waiting:  # It grows on the way.
            fresh = set(self._included_by.get(one, ())) - seen
            seen |= fresh
            waiting += fresh
        return sorted(filter(_COMPILED.search, seen))

    def _macros_for(self, file: str, name: str) -> Sequence[Macro]:
        for surroundings in (False, True):
            visible = self.visible(file, surroundings)
            if found := [macro for home, macro in self.macros_named.get(name, ()) if home in visible]:
                return found
        return ()

    def _outline_all(self, file: str, surroundings: bool) -> dict[str, None]:
        visible = self.visible(file, surroundings)
        for other in visible:
            self.outline(other)
        return visible

    def _outline(self, file: str) -> list[Entity]:
        entities = COutline(file, self.text(file), partial(self._expand, file)).entities
        for entity in entities:
            self.entities[entity.name].append(entity)
        return entities

    def _expand(self, file: str, name: str, arguments: list[list[str]]) -> list[str] | None:
        macro = next(iter(self.macros_for(file, name)), None)
        if not macro or macro.parameters is None or self._expanded[file] > _MOST_EXPANDED:
            return None
        if not re.search(r"[{;]", macro.text) and not re.match(r"(?!__)\w+ *\(", macro.text):
            return None
        values = dict(zip(macro.parameters, arguments, strict=False))
        values["__VA_ARGS__"] = [token for rest in arguments[len(macro.parameters) :] for token in (",", *rest)][1:]
        tokens = list(_substituted(macro.text, values))
        self._expanded[file] += len(tokens)
        return tokens

    @cached_property
    def _included_by(self) -> dict[str, list[str]]:
        includers = defaultdict(list)
        for file in filter(C_NAME.search, self.files.tracked):
            for other in self.includes(file):
                includers[other].append(file)
        return includers

    @cached_property
    def _from_kernel_macros(self) -> dict[str, list[Entity]]:
        """What the macros that define kernels give: those names need stand in no file."""
        macros = {name for _, source in self.files.sources(C_NAME) for name in _KERNEL_MACRO.findall(source)}
        entities = defaultdict(list)
        for file, source in self.files.sources(C_NAME) if macros else ():
            for entity in self.outline(file) if any(macro in source for macro in macros) else ():
                if entity.macro:
                    entities[entity.name].append(entity)
        return entities

    @cached_property
    def _mentions(self) -> dict[str, list[str]]:
        """The files in which a name stands as it would in a definition."""
        files = defaultdict(list)
        for file, source in self.files.sources(C_NAME):
            for name in {function or kind for function, kind in _DEFINED_WORD.findall(source)}:
                files[name].append(file)
        return files


def _substituted(text: str, values: dict[str, list[str]]) -> Iterator[str]:
    joined = re.sub(r" *## *", "$$", text).replace("#", "")
    spelt = re.sub(r"\w+", lambda word: " ".join(values.get(word[0], [word[0]])), joined)
    yield from CFamily(spelt.replace("$$", "")).tokens
