"""The tokens of C, C++ and HIP: where a region or a kernel function ends, and what a function declares for itself."""

import re
import sys
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property

from kernelbot.model.source import RegionLoops
from kernelbot.source import directives
from kernelbot.source.text import CONDITION, Declaration, Extent, checksums, declarations_of, split_at_commas

_COMMENT = r"//[^\n]*|/\*.*?\*/"
_STRING = r'''"(?:\\.|[^"\\\n])*"'''
_TOKEN = re.compile(
    rf"""(?P<comment>{_COMMENT})|\#(?:\\\n|{_STRING}|{_COMMENT}|[^\n])*"""
    rf"""|R"(?P<fence>\w*)\(.*?\)(?P=fence)"|{_STRING}|'(?:\\.|[^'\\\n])*'|\d[\w.']*|\w+|::|->|\S""",
    re.DOTALL,
)
_TARGET = re.compile(
    r"""(# ?pragma |_Pragma\(")omp (target\b(?! (data|enter|exit|update))|metadirective.*\btarget\b)"""
)
_LINE_MARKER = re.compile(r"#\s*(line\s+)?\d")
_DEEPEST = 256
_LONGEST_TYPE = 12  # In tokens, with the `for (` before it and the variable after it.
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_HEADED = ("for", "while", "if", "switch")
_NOT_A_TYPE = {*_HEADED, "return", "else", "do", "goto", "case", "delete", "throw", "new", "using", "namespace"}
_NOT_ITS_NAME = ("__launch_bounds__", "__attribute__", "decltype", "alignas")

_Scope = defaultdict[str, list[Declaration]]


class CText:
    def __init__(self, source: str) -> None:
        self.tokens: list[str] = []
        self.lines: list[int] = []
        line, position = 1, 0
        for match in _TOKEN.finditer(source):
            line += source.count("\n", position, match.start())
            position = match.start()
            token = match[0]
            if match["comment"] or (token[0] == "#" and _LINE_MARKER.match(token)):
                continue
            self.tokens.append(_one_line(token) if token[0] == "#" else sys.intern(token))
            self.lines.append(line)
        self.partners = bracket_partners(self.tokens)

    @cached_property
    def scopes(self) -> list[tuple[_Scope, ...]]:
        return list(_block_scopes(self.tokens))

    def variables(self) -> dict[str, Declaration]:
        """The first declaration of each name, in any block."""
        blocks = {id(block): block for blocks in self.scopes for block in blocks[-1:]}
        return {name: found[0] for block in reversed(blocks.values()) for name, found in block.items() if found}

    def region(self, line: int) -> Extent | None:
        start = bisect_left(self.lines, line)
        if self.lines[start : start + 1] != [line]:
            return None
        first = self.tokens[start]
        directive = "".join(self.tokens[start : start + 4]) if first == "_Pragma" else first
        if _TARGET.match(directive):
            directive = re.sub(r'^_Pragma\("(.*)"\)$', r"#pragma \1", directive)
        elif first.isidentifier() and first not in _NOT_A_TYPE:
            directive = ""  # A macro stands for it.
        else:
            return None
        end = self.end_of_statement(start)
        return Extent(
            self.lines[end], directive, checksums(self.excerpt(start, end)), self._nest(directive, start, end)
        )

    def _nest(self, directive: str, start: int, end: int) -> RegionLoops | None:
        inner = [token for token in self.tokens[start + 1 : end + 1] if token[0] in '#"']
        if not (collapse := directives.collapse(directive, inner)):
            return None
        headers = (self.tokens[at + 2 : at + _LONGEST_TYPE] for at in range(start, end) if self.tokens[at] == "for")
        variables = tuple(header[header.index("=") - 1] if "=" in header else "" for header in headers)
        return RegionLoops(variables[:collapse], variables[collapse:]) if variables else None

    def excerpt(self, start: int, end: int) -> list[str]:
        """The statements from one token to another, and then the declarations of the variables that they use."""
        tokens = self.tokens[start : end + 1]
        used = {name for token in tokens for name in re.findall(r"[A-Za-z_]\w*", token)}
        return [*_statements(tokens), *declarations_of(used, self.scopes[start])]

    def function(self, line: int) -> Extent | None:
        """The function whose heading is at a line, without its name."""
        start = bisect_left(self.lines, line)
        while 0 < start < len(self.tokens) and self.tokens[start - 1][0] not in ";{}#":
            start -= 1
        if (heading := self._heading(start)) is None:
            return None
        name, end = heading
        return Extent(self.lines[end], "", checksums(_statements(self._without(name, start, end))))

    def _without(self, name: int, start: int, end: int) -> list[str]:
        return [*self.tokens[start:name], *self.tokens[name + 1 : end + 1]]

    def _heading(self, index: int) -> tuple[int, int] | None:
        """Where the name and the closing brace are of the definition that goes on at `index`."""
        name = None
        while index < len(self.tokens) and self.tokens[index] not in ";}":
            token = self.tokens[index]
            if token == "{":
                return None if name is None else (name, self.partners.get(index, index))
            if token == "(" and self.tokens[index - 1].isidentifier() and self.tokens[index - 1] not in _NOT_ITS_NAME:
                name = index - 1
            index = self.partners.get(index, index) + 1
        return None

    def end_of_statement(self, index: int) -> int:
        last = len(self.tokens) - 1
        open_ifs = 0
        while index < last:
            token, end = self.tokens[index], self.partners.get(index, index)
            if token == "if":
                open_ifs += 1
            elif token in ("{", ";"):
                if not (open_ifs and self.tokens[end + 1 : end + 2] == ["else"]):
                    return end
                open_ifs -= 1
            elif token == "}":
                return index - 1
            index = end + 1
        return last


def _one_line(directive: str) -> str:
    return " ".join(re.sub(rf"\\\n|{_COMMENT}", " ", directive, flags=re.DOTALL).split())


def bracket_partners(tokens: Sequence[str]) -> dict[int, int]:
    """Where each bracket closes. Each branch of an `#if` may open or close the same one."""
    partners = {}
    stacks: dict[str, list[int]] = {closer: [] for closer in _CLOSERS.values()}
    before_ifs = []
    for index, token in enumerate(tokens):
        if token in _CLOSERS:
            stacks[_CLOSERS[token]].append(index)
        elif token in stacks:
            if stacks[token]:
                partners[stacks[token].pop()] = index
        elif token[0] == "#" and (condition := CONDITION.match(token)):
            if condition[1] == "if":
                before_ifs.append(_innermost(stacks))
            elif before_ifs and condition[1] == "el":
                stacks = _innermost(before_ifs[-1])
            elif before_ifs:
                before_ifs.pop()
    return partners


def _innermost(stacks: dict[str, list[int]]) -> dict[str, list[int]]:
    return {closer: stack[-_DEEPEST:] for closer, stack in stacks.items()}


def _statements(tokens: Sequence[str]) -> Iterator[str]:
    start = 0
    for index, token in enumerate(tokens, 1):
        if token[0] in ";{}#" or index == len(tokens) or tokens[index][0] == "#":
            yield " ".join(tokens[start:index])
            start = index


def _block_scopes(tokens: Sequence[str]) -> Iterator[tuple[_Scope, ...]]:
    """For each token, the blocks of the function that it is in."""
    outer: list[tuple[_Scope, ...]] = []
    scopes: tuple[_Scope, ...] = ()
    sentence: list[str] = []
    parentheses = 0
    for token in tokens:
        yield scopes
        if token == "(":
            parentheses += 1
        elif token == ")" and parentheses:
            parentheses -= 1
        if token == "{":
            _declare(scopes, [sentence])  # Such as `double w[3] = {`.
            outer.append(scopes)
            if scopes or "(" in sentence:
                scopes = (*scopes, defaultdict(list))
                _declare(scopes, _parameters(sentence))
        elif token == "}":
            scopes = outer.pop() if outer else ()
        elif token == ";" and not parentheses:
            _declare(scopes, [sentence])
        else:
            if token[0] != "#":
                sentence.append(token)
            continue
        sentence, parentheses = [], 0


def _parameters(heading: list[str]) -> list[list[str]]:
    partners = bracket_partners(heading)
    groups = [start for start in sorted(partners) if heading[start] == "("]
    if not groups or heading[0] in _HEADED:
        return []
    inside = (heading[start + 1 : partners[start]] for start in groups)
    return [parameter for group in inside for parameter in split_at_commas(group, "([{<", ")]}>")]


def _declare(scopes: tuple[_Scope, ...], sentences: list[list[str]]) -> None:
    for sentence in sentences if scopes else ():
        for name, declaration in declarations(sentence):
            if declaration not in scopes[-1][name]:
                scopes[-1][name].append(declaration)


def declarations(sentence: list[str]) -> Iterator[tuple[str, Declaration]]:
    """A type and then names. The value that a variable starts with is the host's affair, unless it is a constant."""
    if sentence[:1] == ["using"] and sentence[2:3] == ["="]:
        yield sentence[1], Declaration(" ".join(sentence), frozenset(sentence))
    depth, first_name = 0, 0
    for index, token in enumerate(sentence):
        if not depth and token in ("=", "(", "[", ","):
            break
        if not (depth or token.isidentifier() or token in ("*", "&", "::", "<")):
            return
        depth += (token == "<") - (token == ">")
        first_name = index
    if depth or not first_name or sentence[0] in _NOT_A_TYPE or sentence[first_name - 1] == "::":
        return
    while sentence[first_name - 1] in ("*", "&") and first_name > 1:
        first_name -= 1
    kind = sentence[:first_name]
    for declarator in split_at_commas(sentence[first_name:]):
        if "=" in declarator and not {"const", "constexpr"}.intersection(kind):
            declarator = declarator[: declarator.index("=")]
        if names := [token for token in declarator if token.isidentifier()]:
            yield names[0], Declaration(" ".join([*kind, *declarator]), frozenset(names).union(kind))
