"""The macros, conditions and lists of one file, for the C preprocessor and for fypp."""

import ast
import math
import re
import warnings
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from itertools import product
from typing import NamedTuple

from kernelbot.model.source import EditKind
from kernelbot.source.graph import Content, Node, SourceLine
from kernelbot.source.text import checksum

FYPP = "$"
"""Starts each name that fypp looks up, to keep it apart from a Fortran variable of the same spelling."""

_WORD = re.compile(r"(?<!\w)[A-Za-z_]\w*")
_STRING = re.compile(r""""[^"]*"|'[^']*'""")
_INLINE = re.compile(r"[$@#]\{(.*?)\}[$@#]")
_DIRECTIVE = re.compile(r"#(:?) *(\w+) *(.*)")
_DEFINE = re.compile(r"(\w+)(\([^)]*\))? *(.*)")
_INCLUDE = re.compile(r"""(?:#:? *)?include(?:_next)? *["'<]([^"'>]+)["'>]""", re.IGNORECASE)
_COMPUTED_INCLUDE = re.compile(r"# *include +(\w+)")
_LASTING_PRAGMA = re.compile(r"(clang (fp|optimize|attribute)|GCC optimize|STDC|pack|float_control|omp begin)\b")
_OPENING = ("if", "ifdef", "ifndef", "for", "call", "block")
_CLOSING = ("endif", "endfor", "endcall", "endblock")
_RANGE = re.compile(r"range *(\(.*)\)")
_LONGEST_LIST = 10_000


@dataclass(eq=False)
class Macro:
    """A macro, or a line such as `#if` or `#:for` that governs the lines below it."""

    node: Node
    text: str  # What it expands to, or its condition or list.
    names: frozenset[str]  # Those that it uses.
    governors: tuple["Macro", ...]
    parameters: tuple[str, ...] | None = None  # Of a macro that takes arguments, or the variables of a loop.

    @property
    def is_fypps(self) -> bool:
        """Of one that governs lines."""
        return self.node.kind == "list" or self.node.name.startswith("#:")


class Expansion(NamedTuple):
    certain: list[Macro]
    doubtful: list[Macro]  # Those with several definitions, and conditions: which branch holds is not known.

    @property
    def all(self) -> list[Macro]:
        return [*self.certain, *self.doubtful]

    def add_to(self, content: Content) -> None:
        content.uses += (macro.node for macro in self.certain)
        content.may_use += (macro.node for macro in self.doubtful)


@dataclass
class _Open:
    """The conditions and loops that are open at a line. An `#else` depends on each condition before it."""

    chains: list[list[Macro]] = field(default_factory=list)

    def __iter__(self) -> Iterator[Macro]:
        return (macro for chain in self.chains[-32:] for macro in chain[-32:])


class Macros:
    def __init__(self, file: str, lines: Iterable[tuple[int, str]]) -> None:
        """`lines` are numbered, without comments or continuations, and need hold only directives and fypp's macros."""
        self.named: dict[str, list[Macro]] = defaultdict(list)
        self.includes: list[str] = []  # The lines, as written.
        self.bodies: list[range] = []  # The lines of each `#:def`, which are no code where they stand.
        self._file = file
        self._open = {"": _Open(), ":": _Open(), "pragma": _Open()}
        self._starts: list[int] = [0]
        self._governors: list[tuple[Macro, ...]] = [()]
        remaining = iter(lines)
        for line, text in remaining:
            if _INCLUDE.match(text) or _COMPUTED_INCLUDE.match(text):
                self.includes.append(text)
            elif directive := _DIRECTIVE.match(text):
                colon, word, rest = directive.groups()
                self._read(line, colon, word, rest, remaining)

    def governors(self, line: int) -> tuple[Macro, ...]:
        return self._governors[bisect_right(self._starts, line) - 1]

    def _read(self, line: int, colon: str, word: str, rest: str, remaining: Iterator[tuple[int, str]]) -> None:
        define = _DEFINE.match(rest)
        if word == "define" and define:
            name, brackets, text = define.groups()
            text = re.sub(r"/\*.*?\*/", "", text).strip()
            parameters = tuple(re.findall(r"\w+", brackets)) if brackets else None
            self.named[name].append(self._macro(name, line, text, names_in(text), parameters))
        elif word == "def" and define:
            body = list(_up_to_enddef(remaining))
            self.bodies.append(range(line, body[-1][0] + 1 if body else line + 1))
            texts = [rest, *(text for _, text in body[:-1])]
            names = {name for text in (f"#:{rest}", *texts[1:]) for name in names_in(text)}
            parameters = tuple(FYPP + name for name in re.findall(r"[(,] *\**(\w+)", rest))
            self.named[FYPP + define[1]].append(self._macro(define[1], line, "\n".join(texts), names, parameters))
        elif word == "set":
            targets, _, value = rest.partition("=")
            for name in _WORD.findall(targets):
                self.named[FYPP + name].append(self._macro(name, line, value.strip(), names_in(f"#:{value}")))
        else:
            self._govern(line, colon, word, rest)

    def _govern(self, line: int, colon: str, word: str, rest: str) -> None:
        chains = self._open[colon].chains
        text = f"#{colon}{word} {rest}"
        if word == "for":
            variables, _, items = rest.partition(" in ")
            loop = tuple(_WORD.findall(variables))
            chains.append([self._macro(", ".join(loop), line, items.strip(), names_in(f"#:{items}"), loop, "list")])
        elif word in _OPENING:
            chains.append([self._macro(f"#{colon}{word}", line, rest, names_in(text))])
        elif word.startswith("elif") and chains:
            chains[-1].append(self._macro(f"#{colon}{word}", line, rest, names_in(text)))
        elif word in _CLOSING and chains:
            chains.pop()
        elif word == "pragma" and _LASTING_PRAGMA.match(rest):
            self._open["pragma"].chains.append([self._macro("#pragma", line, rest, ())])
        else:
            return
        self._starts.append(line + 1)
        self._governors.append(tuple(macro for opened in self._open.values() for macro in opened))

    def _macro(
        self,
        name: str,
        line: int,
        text: str,
        names: Iterable[str],
        parameters: tuple[str, ...] | None = None,
        kind: EditKind = "macro",
    ) -> Macro:
        value = text if parameters is None or kind == "list" else None
        node = Node(name, kind, SourceLine(self._file, line), lambda: Content(checksum([str(parameters), text])), value)
        return Macro(node, text, frozenset(names).difference(parameters or ()), self._governors[-1], parameters)


def included(line: str, named: Callable[[str], Sequence[Macro]]) -> str | None:
    """The file that an include line names, itself or through a macro."""
    if (computed := _COMPUTED_INCLUDE.match(line)) and len(macros := named(computed[1])) == 1:
        line = f"#include {macros[0].text}"
    match = _INCLUDE.match(line)
    return match[1] if match else None


@lru_cache(maxsize=1 << 14)
def names_in(text: str) -> frozenset[str]:
    """Each word of a line, and with `FYPP` before it each that fypp evaluates."""
    evaluated = _INLINE.findall(text) if "{" in text else []
    if text.startswith(("#:", "$:")):
        evaluated.append(_STRING.sub("", text[2:]))
    elif text.startswith("@:"):  # Its arguments are plain text.
        evaluated.append(text[2:].partition("(")[0])
    return frozenset([*_WORD.findall(text), *(FYPP + name for code in evaluated for name in _WORD.findall(code))])


def expand(names: Iterable[str], governors: Iterable[Macro], named: Callable[[str], Sequence[Macro]]) -> Expansion:
    """The macros that some lines use, also through other macros."""
    expansion = Expansion([], [])
    waiting, doubtful = sorted(names), list(governors)
    asked = set(waiting)

    def fresh_names(macro: Macro) -> list[str]:
        fresh = sorted(macro.names - asked)
        asked.update(fresh)
        return fresh

    for name in waiting:  # It grows on the way.
        choices = named(name)
        if len(choices) == 1:
            expansion.certain.append(choices[0])
            waiting += fresh_names(choices[0])
            doubtful += choices[0].governors
        else:
            doubtful += choices
    seen = set(expansion.certain)
    for macro in doubtful:  # So does this.
        if macro not in seen:
            seen.add(macro)
            expansion.doubtful.append(macro)
            doubtful += (*macro.governors, *(other for name in fresh_names(macro) for other in named(name)))
    return expansion


def loop_values(
    loops: Sequence[Macro], copies: int, named: Callable[[str], Sequence[Macro]]
) -> list[tuple[Node, ...]] | None:
    """For each copy, a node for its item of each list. None unless the lists are literal and account for every copy."""
    lists = [_items(loop, named) for loop in loops]
    return list(product(*lists)) if math.prod(map(len, lists)) == copies else None


def _up_to_enddef(lines: Iterator[tuple[int, str]]) -> Iterator[tuple[int, str]]:
    depth = 1
    for line, text in lines:
        yield line, text
        if re.match(r"#: *def\b", text):
            depth += 1
        elif re.match(r"#: *enddef\b", text):
            depth -= 1
        if not depth:
            return


def _items(loop: Macro, named: Callable[[str], Sequence[Macro]]) -> list[Node]:
    settings = named(FYPP + loop.text)
    holder = settings[0] if len(settings) == 1 else loop
    variables = loop.parameters or ()
    nodes = []
    for item in _literal(holder.text):
        values = item if len(variables) > 1 and isinstance(item, tuple | list) else [item]
        text = ", ".join(f"{variable}={value}" for variable, value in zip(variables, values, strict=False))
        nodes.append(Node(loop.node.name, "list", holder.node.origin, partial(Content, checksum([text])), text))
    return nodes


@lru_cache(maxsize=256)
def _literal(text: str) -> Sequence[object]:
    """Empty where only fypp could tell. Nothing in a template is ever run."""
    counted = _RANGE.fullmatch(text)
    try:
        with warnings.catch_warnings(action="ignore"):
            items = ast.literal_eval(f"{counted[1]},)" if counted else text) if len(text) <= _LONGEST_LIST else None
        if counted and items:
            return range(*items)[:_LONGEST_LIST]
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        return ()
    return items if isinstance(items, list | tuple) else ()
