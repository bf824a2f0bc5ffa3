"""Offloaded regions in Fortran: free and fixed form, and templates for fypp or the C preprocessor."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from kernelbot.model.source import RegionLoops
from kernelbot.source import directives
from kernelbot.source.text import Declaration, Extent, checksums, declarations_of, split_at_commas

_SENTINEL = "!$omp"
_CODE = re.compile(r"""(?:[^!'"]+|'[^']*'?|"[^"]*"?)*""")
_SENTENCE = re.compile(r"""(?:[^;'"]+|'[^']*'?|"[^"]*"?)+""")
_NAME = re.compile(r"(?<![\w%])[a-z]\w*")
_LINE_MARKER = re.compile(r"#\s*(line\s+)?\d")

DO = re.compile(r"(?:\d+ +)?(?:\w+ *: *)?do(?: *(?P<label>\d+)\b|(?= *$| +[a-z,$])|(?=(?:while|concurrent) *\())")
END_DO = re.compile(r"(\d+ +)?end *do\b")
TARGET = re.compile(r"!\$omp *(target(?! *(data|enter|exit|update))|(begin )?metadirective.*\btarget\b)")
END_TARGET = re.compile(r"!\$omp *end *target(?! *data)")
_ON_A_LOOP = re.compile(r"!\$omp *target *(teams *)?(distribute|loop|simd|parallel *(do|loop))")
_MACRO = re.compile(r"(?:[$@]: *|\$\{ *|(?P<block>#: *(?:call|block) +))?[a-z_]\w* *(?:\(.*\))?(?: *\}\$)?")
_END_MACRO = re.compile(r"(?:[$@]: *)?(?:\w+_)?end_\w+ *(?:\(.*\))?|#: *end(?:call|block)\b.*")
IF = re.compile(r"#:? *if")
ELSE = re.compile(r"#:? *el(se|if)")
END_IF = re.compile(r"#:? *endif")
_KEYWORDS = ("block", "continue", "contains", "else", "return", "exit", "cycle")

_TYPE = r"(?:integer|real|double *precision|(?:double *)?complex|logical|character|type(?= *\()|class(?= *\())"
BRACKETS = r"\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)"
_CONCURRENT = re.compile(rf"\bdo\b[ \d,]*concurrent *({BRACKETS})")
_RANGE = re.compile(r"[(,:] *(\w+) *=(?!=)[^:=]*:")
_COUNTER = re.compile(r"\b([a-z]\w*) *=(?!=)")
_END_DIRECTIVE = re.compile(r"!\$omp *end")
_KIND = rf"(?: *\* *\d+| *\*? *{BRACKETS})?"
_PREFIXES = rf"(?:(?:pure|impure|elemental|recursive|non_recursive|module|attributes *\(\w+\)|{_TYPE}{_KIND}) *)*"
OPENS = re.compile(rf"{_PREFIXES}(?:subroutine +[\w$]|function +[\w${{}}]+ *\()|program +\w+$|(?:\w+ *: *)?block$")
SEPARATE_PROCEDURE = re.compile(r"module +procedure +\w+$")
CLOSES = re.compile(r"(\d+ +)?end( *(subroutine|function|program|procedure|block(?! *data))\b.*)?$")
INTERFACE = re.compile(r"(abstract +)?interface\b(?! *[=(])")
END_INTERFACE = re.compile(r"end *interface\b")
_ATTRIBUTE = r"(?:dimension|allocatable|pointer|target|value|volatile|contiguous|save|parameter)"
_DECLARES = re.compile(rf"((?:{_TYPE}|{_ATTRIBUTE})(?![a-z_])(?! *=).*?)::(.*)")
_DECLARES_PLAINLY = re.compile(rf"({_TYPE}{_KIND} *|{_ATTRIBUTE} +)([a-z].*)|(parameter) *\((.*)\)$")
DEEPEST = 64  # Of procedures and blocks inside one another.

_Scope = defaultdict[str, list[Declaration]]


class Statement(NamedTuple):
    line: int
    last_line: int
    written: str  # On one line, without comments.
    text: str  # The same in lower case.


class Fortran:
    def __init__(self, source: str, fixed_form: bool) -> None:
        lines = source.split("\n")
        self.lines = in_free_form(lines) if fixed_form else lines
        self.statements = list(_statements(self.lines))

    @cached_property
    def _scopes(self) -> list[tuple[_Scope, ...]]:
        return list(_scopes(self.statements))

    def region(self, line: int) -> Extent | None:
        start = bisect_left(self.statements, line, key=lambda statement: statement.last_line)
        if start == len(self.statements) or not self.starts_a_region(start, line):
            return None
        statements = self.statements[start : self.end(start) + 1]
        # Whether a loop's closing directive is spelt out makes no difference to the kernel.
        texts = [statement.text for statement in statements if not END_TARGET.match(statement.text)]
        used = {name for text in texts for name in _NAME.findall(text)}
        directive = statements[0].written if texts[0].startswith(_SENTINEL) else ""
        variables = declarations_of(used, self._scopes[start])
        return Extent(statements[-1].last_line, directive, checksums([*texts, *variables]), _nest(texts))

    def starts_a_region(self, index: int, line: int) -> bool:
        first, _, _, text = self.statements[index]
        is_macro = _MACRO.fullmatch(text) and not text.startswith("end") and text not in _KEYWORDS
        return first <= line and bool(TARGET.match(text) or DO.match(text) or is_macro)

    def end(self, start: int) -> int:
        """The index of the region's last statement."""
        opening = self.statements[start].text
        if DO.match(opening):
            return self._end_of_loop(start)
        macro = _MACRO.fullmatch(opening)
        if macro or _ON_A_LOOP.match(opening) or "metadirective" in opening:
            for index in self._following(start + 1, stop_at_regions=False):
                text = self.statements[index].text
                if DO.match(text):
                    return self._end_of_loop(index)
                if not (text.startswith(("#", "!")) or _MACRO.fullmatch(text)):
                    break
        end = start
        for end in self._following(start + 1):
            text = self.statements[end].text
            if END_TARGET.match(text) or (macro and _END_MACRO.fullmatch(text)):
                return end
            if end == start + 1 and OPENS.match(text):  # A `block` needs no closing directive.
                return max(self._following(end + 1, stop_at_regions=False))
        return start if macro else end  # A macro that nothing closes holds the whole region.

    def _end_of_loop(self, start: int) -> int:
        labels: list[str | None] = []
        end = start
        skipping = 0  # How deep in an `#else`, whose `do` lines may repeat those of its `#if`.
        for end in self._following(start):
            text = self.statements[end].text
            if skipping:
                if IF.match(text):
                    skipping += 1
                elif END_IF.match(text):
                    skipping -= 1
            elif ELSE.match(text):
                skipping = 1
            elif loop := DO.match(text):
                labels.append(loop["label"])
            elif (label := text.partition(" ")[0]) in labels:
                del labels[labels.index(label) :]
            elif END_DO.match(text):
                labels.pop()
            if not labels:
                break
        return end

    def _following(self, start: int, stop_at_regions: bool = True) -> Iterator[int]:
        """Up to the end of the procedure or block, so that a misread statement spoils no other region."""
        for index in range(start, len(self.statements)):
            if len(self._scopes[index]) < len(self._scopes[start]):
                return
            if stop_at_regions and TARGET.match(self.statements[index].text):
                return
            yield index


def _nest(texts: list[str]) -> RegionLoops | None:
    """Of a region's statements. Under `#else` a loop may be opened twice."""
    loops = [_loop_variables(text) for text in texts if DO.match(text)]
    if not loops or any(map(ELSE.match, texts)):
        return None
    inner = [text for text in texts[1:] if text.startswith(_SENTINEL) and not _END_DIRECTIVE.match(text)]
    is_concurrent = bool(_CONCURRENT.search(texts[0]))
    collapse = len(loops[0]) if is_concurrent else directives.collapse(texts[0], inner)
    variables = tuple(variable for loop in loops for variable in loop)
    return RegionLoops(variables[:collapse], variables[collapse:], is_concurrent) if collapse else None


def _loop_variables(loop: str) -> list[str]:
    header = _CONCURRENT.search(loop)
    return _RANGE.findall(header[1]) if header else _COUNTER.findall(loop)[:1]


def in_free_form(lines: list[str]) -> list[str]:
    """Fixed form, line for line. Lines may be of any length, as with `-ffixed-line-length-none`."""
    free: list[str] = []
    last_code = 0
    for raw in lines:
        line = re.sub(r"^(\d*)\t([1-9]?)", lambda tab: f"{tab[1]:5}{tab[2]:1}", raw.rstrip())
        if len(line) <= 80 and re.fullmatch(r"\w*\d", line[72:]) and line[71] == " ":
            line = line[:72]  # A card's sequence number.
        sentinel = _SENTINEL if line[:5].lower() in ("!$omp", "c$omp", "*$omp") else ""
        if line.lstrip().startswith("#") and line[:6] != "     #":
            free.append(line)
        elif not sentinel and (line[:1] in "cC*!" or not _code(line).strip()):
            free.append("")
        else:
            if line[5:6].strip("0 ") and free:
                free[last_code] += "&"
            last_code = len(free)
            free.append(f"{sentinel or line[:5]} {_code(line[6:])}")
    return free


def without_comment(line: str) -> str:
    """A directive is none."""
    start = re.match(r"\s*(?:!\$|!dir\$|#(?!!))?", line, re.IGNORECASE)
    assert start
    return "" if line.lstrip().startswith("#!") else start[0] + _code(line[start.end() :])


def _code(line: str) -> str:
    match = _CODE.match(line)
    return match[0].rstrip() if match else ""


def _statements(lines: list[str]) -> Iterator[Statement]:
    first = 0
    pending: list[str] = []  # The lines of a statement that is continued.
    for number, raw in enumerate(lines, 1):
        line = raw.strip()
        if line[:5].lower() == _SENTINEL:
            code = _code(line[5:]) if pending else f"{_SENTINEL} {_code(line[5:])}"
        elif line.lower().startswith("!dir$"):
            code = line
        elif line.startswith("#"):
            code = "" if line.startswith("#!") or _LINE_MARKER.match(line) else line
        else:
            code = _code(line.removeprefix("!$ "))  # OpenMP's conditional compilation.
        if not code:
            continue
        first = first if pending else number
        code = code.lstrip()[1:] if code.lstrip().startswith("&") else f" {code}"
        if code.endswith(("&", "\\")):
            pending.append(code[:-1])
            continue
        for sentence in _SENTENCE.findall("".join([*pending, code])):
            if written := " ".join(sentence.split()):
                yield Statement(first, number, written, written.lower())
        pending = []


def _scopes(statements: list[Statement]) -> Iterator[tuple[_Scope, ...]]:
    """For each statement, the procedures and blocks that it is in. A module's variables are no part of those."""
    scopes: tuple[_Scope, ...] = ()
    interfaces = 0
    for _, _, _, text in statements:
        if INTERFACE.match(text):
            interfaces += 1
        elif END_INTERFACE.match(text):
            interfaces -= 1
        if OPENS.match(text) or (SEPARATE_PROCEDURE.match(text) and not interfaces):
            scopes = (*scopes[-DEEPEST:], defaultdict(list))
        elif scopes:
            for name, declaration in declarations(text):
                scopes[-1][name].append(declaration)
        yield scopes
        if CLOSES.match(text):
            scopes = scopes[:-1]


def declarations(text: str) -> Iterator[tuple[str, Declaration]]:
    for name, kind, entity in declared(text):
        yield name, Declaration(f"{kind} {entity}", frozenset(_NAME.findall(f"{kind} {entity}")))


def declared(text: str) -> Iterator[tuple[str, str, str]]:
    """Each name that a statement declares, its type and attributes, and the name with its bounds and value."""
    match = _DECLARES.match(text) if "::" in text else _DECLARES_PLAINLY.match(text)
    if not match:
        return
    kind, entities = (group for group in match.groups() if group is not None)
    for characters in split_at_commas(entities):
        entity = "".join(characters).strip()
        if name := _NAME.match(entity):
            yield name[0], kind, entity
