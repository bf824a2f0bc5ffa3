"""The statements, branches and loops of a file of C, C++ or HIP."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import pairwise

from kernelbot.model.explanation import EnclosureKind
from kernelbot.source.c_text import CText, declarations
from kernelbot.source.structure import ControlBlock, Statement, Structure

_HEADED: dict[str, EnclosureKind] = {"if": "branch", "for": "loop", "while": "loop"}
_COMPOUND = frozenset("+-*/%&|^")
_LONGEST_HEADING = 60  # In tokens.


def c_structure(text: CText, lines: Sequence[str]) -> Structure:
    code = _code(text, lines)
    return Structure(code, _statements(text), _blocks(text, lines), partial(_definition, text, lines))


def _code(text: CText, lines: Sequence[str]) -> list[str]:
    code = [""] * len(lines)
    for token, line in zip(text.tokens, text.lines, strict=True):
        if token[0] == "#" and len(continued := _continued(lines, line)) > 1:
            code[line - 1 : continued[-1]] = ("".join(lines[each - 1].split()) for each in continued)
        else:
            code[line - 1] += token.replace(" ", "")
    return code


def _continued(lines: Sequence[str], first: int) -> range:
    """The lines of a directive."""
    last = first
    while last < len(lines) and lines[last - 1].rstrip().endswith("\\"):
        last += 1
    return range(first, last + 1)


def _statements(text: CText) -> Iterator[Statement]:
    """What is in the brackets of an `if` or a `for` is a statement by itself, and assigns nothing worth a name."""
    tokens, start = text.tokens, 0
    for at, token in enumerate(tokens):
        if at < start:
            continue
        if token in _HEADED and (end := text.partners.get(at + 1)) and tokens[at + 1] == "(":
            yield Statement(text.lines[at], text.lines[end], _names(tokens[at:end]))
            start = end + 1
        elif token[0] in ";{}#":
            if start < at:
                yield _statement(tokens[start:at], text.lines[start], text.lines[at - 1])
            start = at + 1


def _names(tokens: Sequence[str]) -> frozenset[str]:
    return frozenset(filter(str.isidentifier, tokens))


def _statement(tokens: list[str], line: int, last_line: int) -> Statement:
    declares = tuple((name, one.text) for name, one in declarations(tokens))
    signs = [at for at in range(1, len(tokens)) if _assigns(tokens, at)]
    targets = [_target(tokens[: at - (tokens[at - 1] in _COMPOUND)]) for at in signs]
    assigns = tuple(dict.fromkeys(filter(None, targets)))
    read = _names(tokens[signs[0] :] if signs else ())
    updates = bool(assigns) and (tokens[signs[0] - 1] in _COMPOUND or re.split(r"\W", assigns[0])[0] in read)
    return Statement(line, last_line, read if declares else _names(tokens), declares, assigns, updates)


def _assigns(tokens: list[str], at: int) -> bool:
    return tokens[at] == "=" and tokens[at - 1] not in "=!<>[" and tokens[at + 1 : at + 2] != ["="]


def _target(tokens: list[str]) -> str:
    """The variable at the end, with its members and without its subscripts."""
    parts: list[str] = []
    depth = 0
    for token in reversed(tokens):
        if token in ")]([" or depth:
            depth += (token in ")]") - (token in "([")
            if depth < 0 or (parts and parts[-1].isidentifier()):
                break
        elif token in (".", "->") or (token.isidentifier() and not (parts and parts[-1].isidentifier())):
            parts.append(token)
        else:
            break
    return "".join(reversed(parts)) if parts and parts[-1].isidentifier() else ""


def _blocks(text: CText, lines: Sequence[str]) -> Iterator[ControlBlock]:
    """An `if constexpr` is no branch to the machine."""
    tokens = text.tokens

    def block(kind: EnclosureKind, start: int, heading_end: int, end: int) -> ControlBlock:
        written = " ".join(lines[text.lines[start] - 1 : text.lines[heading_end]])
        words = tokens[start : heading_end + 1]
        heading = re.search(r"\s*".join(map(re.escape, words[:_LONGEST_HEADING])), written)
        last = end - (tokens[end] == "}")  # That line may begin the next arm.
        return ControlBlock(
            kind, " ".join((heading[0] if heading else words[0]).split()), text.lines[start], text.lines[last]
        )

    for at, (token, following) in enumerate(pairwise(tokens)):
        if token in _HEADED and following == "(":
            close = text.partners.get(at + 1, len(tokens))
            if tokens[close + 1 : close + 2] not in ([], [";"]):
                start = at - (token == "if" and tokens[at - 1] == "else")
                yield block(_HEADED[token], start, close, text.end_of_statement(close + 1))
        elif token == "do" or (token == "else" and following != "if"):
            yield block("loop" if token == "do" else "branch", at, at, text.end_of_statement(at + 1))
        elif (token == "case" or (token, following) == ("default", ":")) and ":" in tokens[at : at + _LONGEST_HEADING]:
            colon = tokens.index(":", at)
            yield block("branch", at, colon - 1, _end_of_case(text, colon))


def _end_of_case(text: CText, index: int) -> int:
    while index + 1 < len(text.tokens) and text.tokens[index + 1] not in ("case", "default", "}"):
        index = text.partners.get(index + 1, index + 1)
    return index


def _definition(text: CText, lines: Sequence[str], line: int) -> Sequence[int]:
    """A class is without the bodies of its functions."""
    tokens, start = text.tokens, bisect_left(text.lines, line)
    if start == len(tokens):
        return ()
    if tokens[start][0] == "#":
        return _continued(lines, text.lines[start])
    while start and tokens[start - 1][0] not in ";{}#":
        start -= 1
    end = text.end_of_statement(start)
    whole = set(range(text.lines[start], text.lines[end] + 1))
    braces = [at for at in range(start, end) if tokens[at] == "{"]
    if braces and "(" not in tokens[start : braces[0]]:
        for at in (at for at in braces[1:] if tokens[at - 1] in (")", "const", "noexcept")):
            whole -= set(range(text.lines[at], text.lines[text.partners.get(at, at)] + 1))
    return sorted(whole)
