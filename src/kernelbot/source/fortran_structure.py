"""The statements, branches and loops of a Fortran file or template."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

from kernelbot.model.explanation import EnclosureKind
from kernelbot.source import fortran
from kernelbot.source.fortran import BRACKETS, Fortran
from kernelbot.source.fortran_names import PROCEDURE, TYPE, names_in_code
from kernelbot.source.structure import ControlBlock, Statement, Structure
from kernelbot.source.text import split_at_commas

_LABELS = r"(?:\d+ +)?(?:\w+ *: *)?"
_OPENS_ARMS = re.compile(rf"{_LABELS}(?:if *\(.*\) *then$|(?P<select>select *(?:case|type|rank) *\())")
_NEXT_ARM = re.compile(
    r"else(?: *if *\(.*\) *then)?(?: +(?!where)\w+)?$"
    r"|(?:case|rank|class(?= +default)|(?:type|class) *is) *(?:\([^=]*\)|default)[ \w]*$"
)
_ENDS_ARMS = re.compile(r"(?:\d+ +)?end *(?:if|select)\b")
_GUARD = re.compile(rf"(?:\d+ +)?(?:(?:if|where) *{BRACKETS} *(?![ =]))?", re.IGNORECASE)
_PART = rf"(?:[a-z]|\$\{{[^}}]*\}}\$)(?:\w|\$\{{[^}}]*\}}\$)*(?: *{BRACKETS})?"
_VARIABLE = re.compile(rf"{_PART}(?: *% *{_PART})*", re.IGNORECASE)
_ASSIGNS = re.compile(r" *=(?![=>])")
_CALL = re.compile(r"call +[\w%]+ *\((.*)\)$", re.IGNORECASE)
_DEFINITIONS = ((TYPE, re.compile(r"end *type\b")), (re.compile(r"#: *def\b"), re.compile(r"#: *enddef\b")))


class _Open(NamedTuple):
    """A block whose end is still to come."""

    start: fortran.Statement | None  # None between `select` and its first case.
    kind: EnclosureKind = "branch"
    label: str | None = None  # Of the statement that ends a loop.


def fortran_structure(text: Fortran) -> Structure:
    code = ["".join(fortran.without_comment(line).split()).lower() for line in text.lines]
    statements = text.statements
    return Structure(code, _statements(statements), _blocks(statements), partial(_definition, statements))


def _statements(statements: Sequence[fortran.Statement]) -> Iterator[Statement]:
    arguments: list[str] = []
    for line, last_line, written, text in statements:
        if fortran.OPENS.match(text) and (heading := PROCEDURE.search(text)):
            arguments = re.findall(r"\w+", heading[2] or "")
        elif declares := tuple((name, one.text) for name, one in fortran.declarations(text)):
            yield Statement(line, last_line, declares=declares)
        elif text[0] not in "!#$":  # A directive names what the code may never use.
            yield _acting(Statement(line, last_line, frozenset(names_in_code(text))), written, arguments)


def _acting(statement: Statement, written: str, arguments: list[str]) -> Statement:
    action = _GUARD.sub("", written, count=1)
    if call := _CALL.match(action):
        passed = (_VARIABLE.fullmatch("".join(each).strip()) for each in split_at_commas(call[1]))
        return statement._replace(passes=tuple(_without_subscripts(each[0]) if each else None for each in passed))
    target = _VARIABLE.match(action)
    if not (target and _ASSIGNS.match(action, target.end())):
        return statement
    name = _without_subscripts(target[0])
    whole = name.lower().partition("%")[0]
    return statement._replace(
        assigns=(name,),
        updates=whole in names_in_code(action[target.end() :].lower()),
        argument=arguments.index(whole) if whole in arguments else None,
    )


def _without_subscripts(variable: str) -> str:
    return re.sub(rf"{BRACKETS}| ", "", variable)


def _blocks(statements: Sequence[fortran.Statement]) -> Iterator[ControlBlock]:
    """Each branch of an `#if` may open or close the same one."""
    still_open: list[_Open] = []
    before_ifs: list[list[_Open]] = []
    for statement in statements:
        if fortran.IF.match(statement.text):
            before_ifs.append(still_open[-fortran.DEEPEST :])
        elif before_ifs and fortran.ELSE.match(statement.text):
            still_open = list(before_ifs[-1])
        elif before_ifs and fortran.END_IF.match(statement.text):
            before_ifs.pop()
        else:
            yield from _closed_by(statement, still_open)
            still_open += _opened_by(statement)


def _opened_by(statement: fortran.Statement) -> list[_Open]:
    if loop := fortran.DO.match(statement.text):
        return [_Open(statement, "loop", loop["label"])]
    if arms := _OPENS_ARMS.match(statement.text):
        return [_Open(None if arms["select"] else statement)]
    return [_Open(statement)] if _NEXT_ARM.match(statement.text) else []


def _closed_by(statement: fortran.Statement, still_open: list[_Open]) -> Iterator[ControlBlock]:
    """It takes them off `still_open`. An `if` without `then` closes itself, and one label may close several loops."""
    line, last_line, written, text = statement
    if text.startswith("if") and not _OPENS_ARMS.match(text) and (guard := _GUARD.match(written)) and guard[0]:
        yield ControlBlock("branch", guard[0].strip(), line, last_line)
    while still_open and _closes(text, still_open[-1]):
        start, kind, label = still_open.pop()
        if start:
            yield ControlBlock(kind, start.written, start.line, last_line if kind == "loop" else line - 1)
        if not (label and still_open and still_open[-1].label == label):
            return


def _closes(text: str, block: _Open) -> bool:
    if block.kind == "loop":
        return block.label == text.partition(" ")[0] or bool(fortran.END_DO.match(text))
    return bool(_NEXT_ARM.match(text) or _ENDS_ARMS.match(text))


def _definition(statements: Sequence[fortran.Statement], line: int) -> range:
    onwards = statements[bisect_left(statements, line, key=lambda statement: statement.last_line) :]
    if not onwards:
        return range(0)
    first = last = onwards[0]
    if fortran.OPENS.match(first.text) or fortran.SEPARATE_PROCEDURE.match(first.text):
        last = _end_of_procedure(onwards)
    for start, end in _DEFINITIONS:
        if start.match(first.text):
            last = next((one for one in onwards if end.match(one.text)), first)
    return range(first.line, last.last_line + 1)


def _end_of_procedure(onwards: Sequence[fortran.Statement]) -> fortran.Statement:
    """It ends where its inner ones begin."""
    depth = 1
    for statement in onwards[1:]:
        depth += bool(fortran.OPENS.match(statement.text)) - bool(fortran.CLOSES.match(statement.text))
        if not depth or (depth == 1 and statement.text == "contains"):
            return statement
    return onwards[0]
