"""The lambdas and functions in a demangled name, which a launcher was handed as the body of its kernel.

No launcher is known by name. One that wraps a lambda in its own has the wrapped one among its template's arguments, so
the author's is the innermost.
"""

import re
from typing import NamedTuple

# Here and in `_MARK` each branch begins with a literal, which lets `re` skip to the next candidate.
BRACKET = re.compile(r"operator(?:\(\)|<=>|<<?=?|>>?=?|->)|<|>|\(|\)")
"""A bracket, or an operator that only looks like one."""

_CLOSURE = re.compile(r"::(?:'lambda(?P<number>\d{0,9})'|\$_(?P<unnamed>\d{1,9}))")
_QUALIFIERS = r"(?: const| volatile| &&?)*"
_CALL = "::operator()"
# A space ends a return type or an argument, unless it belongs to the name of a function that holds something.
_MARK = re.compile(rf"{BRACKET.pattern}|{_CLOSURE.pattern}| (?<=\) )(?:const|volatile|&&?){_QUALIFIERS}(?=::)| |&")
_ADDRESS = re.compile(r"(?<=[< ])&(?=\w)")


class Closure(NamedTuple):
    """The type of one lambda expression."""

    number: int  # From 0, among the lambdas that have its signature in the function or lambda around it.
    signature: str | None  # Such as `(int, double&)`. None where the compiler numbered them all in one row.


class Lambda(NamedTuple):
    holder: str  # The function, with its template's arguments and its parameters.
    path: tuple[Closure, ...]  # The lambdas around it, outermost first, and then itself.
    arguments: str = ""  # Those that the generic ones among the lambdas around it were called with.


def lambdas_in(name: str) -> list[Lambda]:
    """Those that are template arguments, each before any whose holder takes it."""
    found: dict[Lambda, None] = {}
    starts = [0]  # Where the name that is being read began, inside each bracket that is open.
    for mark in _MARK.finditer(name):
        if mark[0] in ("<", "("):
            starts.append(mark.end())
        elif mark[0] in (">", ")"):
            starts = starts[:-1] or [0]
        elif mark[0] in (" ", "&") and not name.endswith("operator", 0, mark.start()):
            starts[-1] = mark.end()
        elif mark.lastgroup and len(starts) > 1 and (one := _lambda_at(name, starts[-1], mark.start())):
            found[one] = None
            starts[-1] = len(name)  # The rest of its path has been read.
    return list(found)


def lambda_called(function: str) -> Lambda | None:
    """The one whose `operator()` a function is."""
    closure = function.rpartition(_CALL)[0]
    return next(reversed(lambdas_in(f"<{closure}>")), None)


def passed_functions(name: str) -> list[str]:
    """`void draw<int>(int*)` for `run<&void draw<int>(int*), 4>()`. Only a template has its return type."""
    start = name.find("<")
    arguments = split_arguments(name[start : _after_brackets(name, start)]) if _ADDRESS.search(name) else ()
    return [argument[1:] for argument in arguments if argument.startswith("&") and argument.endswith(")")]


def split_arguments(brackets: str) -> tuple[str, ...]:
    """`<a, b<c, d>>` gives `a` and `b<c, d>`. It serves parameters too."""
    arguments: list[str] = []
    depth = 0
    for piece in brackets[1:-1].split(", ") if brackets[1:-1] else ():
        arguments.append(f"{arguments.pop()}, {piece}" if depth else piece)
        depth += sum((found in ("<", "(")) - (found in (">", ")")) for found in BRACKET.findall(piece))
    return tuple(arguments)


def last_parentheses(function: str) -> str:
    """Its own parameters, with their scopes. Empty for `main` and for a function of C."""
    depth, start, found = 0, 0, ""
    for bracket in BRACKET.finditer(function):
        start = start if depth else bracket.start()
        depth += (bracket[0] in ("<", "(")) - (bracket[0] in (">", ")"))
        if bracket[0] == ")" and not depth:
            found = function[start : bracket.end()]
    return found


def _lambda_at(name: str, start: int, at: int) -> Lambda | None:
    """`name[start:at]` is the holder. None where the path leads on to something else, such as a local class."""
    holder, path, arguments = name[start:at], [], ""
    while holder and at > 0 and (closure := _CLOSURE.match(name, at)):
        signature_at = _after_brackets(name, closure.end(), "<")
        at = _after_brackets(name, signature_at, "(")
        if closure["unnamed"]:
            path.append(Closure(int(closure["unnamed"]), None))
        else:
            path.append(Closure(int(closure["number"] or -1) + 1, name[signature_at:at]))
        if not name.startswith(_CALL, at):
            return Lambda(holder, tuple(path), arguments)
        parameters_at = _after_brackets(name, at + len(_CALL), "<")
        arguments += name[at + len(_CALL) : parameters_at]
        at = name.find("::", _after_brackets(name, parameters_at, "("))
    return None


def _after_brackets(name: str, at: int, opening: str = "<") -> int:
    """`at` itself, unless such a bracket opens there."""
    depth = 0
    for bracket in BRACKET.finditer(name, at) if name.startswith(opening, at) else ():
        depth += (bracket[0] in ("<", "(")) - (bracket[0] in (">", ")"))
        if not depth:
            return bracket.end()
    return at
