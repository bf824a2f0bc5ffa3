"""Offloaded regions in Fortran: free and fixed form, and templates for fypp or the C preprocessor."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from kernelbot.build.sources.text import Declaration, Extent, checksums, split_at_commas

_SENTINEL = "!$omp"
_CODE = re.compile(r"""(?:[^!'"]+|'[^']*'?|"[^"]*"?)*""")
_SENTENCE = re.compile(r"""(?:[^;'"]+|'[^']*'?|"[^"]*"?)+""")
_NAME = re.compile(r"(?<![\w%])[a-z]\w*")
_LINE_MARKER = re.compile(r"#\s*(line\s+)?\d")

_DO = re.compile(r"(?:\d+ +)?(?:\w+ *: *)?do(?: *(?P<label>\d+)\b|(?= *$| +[a-z,$])|(?=(?:while|concurrent) *\())")
_END_DO = re.compile(r"(\d+ +)?end *do\b")
_TARGET = re.compile(r"!\$omp *(target(?! *(data|enter|exit|update))|(begin )?metadirective.*\btarget\b)")
_END_TARGET = re.compile(r"!\$omp *end *target(?! *data)")
_ON_A_LOOP = re.compile(r"!\$omp *target *(teams *)?(distribute|loop|simd|parallel *(do|loop))")
_MACRO = re.compile(r"(?:[$@]: *|\$\{ *|(?P<block>#: *(?:call|block) +))?[a-z_]\w* *(?:\(.*\))?(?: *\}\$)?")
_END_MACRO = re.compile(r"(?:[$@]: *)?(?:\w+_)?end_\w+ *(?:\(.*\))?|#: *end(?:call|block)\b.*")
_KEYWORDS = ("block", "continue", "contains", "else", "return", "exit", "cycle")

_TYPE = r"(?:integer|real|double *precision|(?:double *)?complex|logical|character|type(?= *\()|class(?= *\())"
_BRACKETS = r"\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)"
_KIND = rf"(?: *\* *\d+| *\*? *{_BRACKETS})?"
_PREFIXES = rf"(?:(?:pure|impure|elemental|recursive|non_recursive|module|attributes *\(\w+\)|{_TYPE}{_KIND}) *)*"
_OPENS = re.compile(rf"{_PREFIXES}(?:subroutine +[\w$]|function +[\w${{}}]+ *\()|program +\w+$|(?:\w+ *: *)?block$")
_SEPARATE_PROCEDURE = re.compile(r"module +procedure +\w+$")
_CLOSES = re.compile(r"(\d+ +)?end( *(subroutine|function|program|procedure|block(?! *data))\b.*)?$")
_ATTRIBUTE = r"(?:dimension|allocatable|pointer|target|value|volatile|contiguous|save|parameter)"
_DECLARES = re.compile(rf"((?:{_TYPE}|{_ATTRIBUTE})(?![a-z_])(?! *=).*?)::(.*)")
_DECLARES_PLAINLY = re.compile(rf"({_TYPE}{_KIND} *|{_ATTRIBUTE} +)([a-z].*)|(parameter) *\((.*)\)$")

_Scope = defaultdict[str, list[Declaration]]


class _Statement(NamedTuple):
    line: int
    last_line: int
    written: str  # On one line, without comments.
    text: str  # The same in lower case.


class Fortran:
    def __init__(self, source: str, fixed_form: bool) -> None:
        lines = source.split("\n")
        self._statements = list(_statements(_in_free_form(lines) if fixed_form else lines))
        self._scopes = list(_scopes(self._statements))

    def region(self, line: int) -> Extent | None:
        start = bisect_left(self._statements, line, key=lambda statement: statement.last_line)
        if start == len(self._statements) or not self._starts_a_region(start, line):
            return None
        statements = self._statements[start : self._end(start) + 1]
        # Whether a loop's closing directive is spelt out makes no difference to the kernel.
        texts = [statement.text for statement in statements if not _END_TARGET.match(statement.text)]
        used = {name for text in texts for name in _NAME.findall(text)}
        directive = statements[0].written if texts[0].startswith(_SENTINEL) else ""
        return Extent(statements[-1].last_line, directive, checksums(texts, used, self._scopes[start]))

    def _starts_a_region(self, index: int, line: int) -> bool:
        first, _, _, text = self._statements[index]
        is_macro = _MACRO.fullmatch(text) and not text.startswith("end") and text not in _KEYWORDS
        return first <= line and bool(_TARGET.match(text) or _DO.match(text) or is_macro)

    def _end(self, start: int) -> int:
        """The index of the region's last statement."""
        opening = self._statements[start].text
        if _DO.match(opening):
            return self._end_of_loop(start)
        macro = _MACRO.fullmatch(opening)
        if macro or _ON_A_LOOP.match(opening) or "metadirective" in opening:
            for index in self._following(start + 1, stop_at_regions=False):
                text = self._statements[index].text
                if _DO.match(text):
                    return self._end_of_loop(index)
                if not (text.startswith(("#", "!")) or _MACRO.fullmatch(text)):
                    break
        end = start
        for end in self._following(start + 1):
            text = self._statements[end].text
            if _END_TARGET.match(text) or (macro and _END_MACRO.fullmatch(text)):
                break
            if end == start + 1 and _OPENS.match(text):  # A `block` needs no closing directive.
                return max(self._following(end + 1, stop_at_regions=False))
        return end

    def _end_of_loop(self, start: int) -> int:
        labels: list[str | None] = []
        end = start
        skipping = 0  # How deep in an `#else`, whose `do` lines may repeat those of its `#if`.
        for end in self._following(start):
            text = self._statements[end].text
            if skipping or re.match(r"#:? *el(se|if)", text):
                skipping += bool(re.match(r"#:? *if", text) or not skipping) - bool(re.match(r"#:? *endif", text))
            elif loop := _DO.match(text):
                labels.append(loop["label"])
            elif (label := text.partition(" ")[0]) in labels:
                del labels[labels.index(label) :]
            elif _END_DO.match(text):
                labels.pop()
            if not labels:
                break
        return end

    def _following(self, start: int, stop_at_regions: bool = True) -> Iterator[int]:
        """Up to the end of the procedure or block, so that a misread statement spoils no other region."""
        for index in range(start, len(self._statements)):
            if len(self._scopes[index]) < len(self._scopes[start]):
                return
            if stop_at_regions and _TARGET.match(self._statements[index].text):
                return
            yield index


def _in_free_form(lines: list[str]) -> list[str]:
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


def _code(line: str) -> str:
    match = _CODE.match(line)
    return match[0].rstrip() if match else ""


def _statements(lines: list[str]) -> Iterator[_Statement]:
    first, pending = 0, ""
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
        pending += code.lstrip()[1:] if code.lstrip().startswith("&") else f" {code}"
        if pending.endswith(("&", "\\")):
            pending = pending[:-1]
            continue
        for sentence in _SENTENCE.findall(pending):
            if written := " ".join(sentence.split()):
                yield _Statement(first, number, written, written.lower())
        pending = ""


def _scopes(statements: list[_Statement]) -> Iterator[tuple[_Scope, ...]]:
    """For each statement, the procedures and blocks that it is in. A module's variables are no part of those."""
    scopes: tuple[_Scope, ...] = ()
    interfaces = 0
    for _, _, _, text in statements:
        interfaces += bool(re.match(r"(abstract +)?interface\b(?! *[=(])", text))
        interfaces -= bool(re.match(r"end *interface\b", text))
        if _OPENS.match(text) or (_SEPARATE_PROCEDURE.match(text) and not interfaces):
            scopes = (*scopes, defaultdict(list))
        elif scopes:
            for name, declaration in _declarations(text):
                scopes[-1][name].append(declaration)
        yield scopes
        if _CLOSES.match(text):
            scopes = scopes[:-1]


def _declarations(text: str) -> Iterator[tuple[str, Declaration]]:
    match = _DECLARES.match(text) if "::" in text else _DECLARES_PLAINLY.match(text)
    if not match:
        return
    kind, entities = (group for group in match.groups() if group is not None)
    for characters in split_at_commas(entities):
        entity = "".join(characters).strip()
        if name := _NAME.match(entity):
            yield name[0], Declaration(f"{kind} {entity}", frozenset(_NAME.findall(f"{kind} {entity}")))
