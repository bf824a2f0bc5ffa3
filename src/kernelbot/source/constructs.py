"""Finds the attributes that steer register allocation, and the Fortran statements that may call the runtime."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Literal

from kernelbot.model.constructs import Construct, ConstructKind

_LONGEST = 120
_DEEPEST = 4  # Of macros inside one another.

_ATTRIBUTE = re.compile(
    r"\b_*(?:(?P<limit>amdgpu_[a-z_]*[a-z]|launch_bounds|maxnreg|reqd_work_group_size)"
    r"|noinline|forceinline|always_inline|flatten)_*\b"
)
_WORD = re.compile(r"\b[A-Za-z_]\w*")

_STRING = re.compile(r""""[^"]*"|'[^']*'""")
_ASSIGNMENT = re.compile(r"(?:\d+ )?(?:(?:if|where) *\( *\) *)?([a-z][\w%() ]*?) *=(?![=>]) *(.*)")
_DESIGNATOR = re.compile(r"[a-z]\w* *(?:\( *\) *)?(?:% *\w+ *(?:\( *\) *)?)*")
_FIRSTPRIVATE = re.compile(r"\b(?:firstprivate|local_init) *\(([^)]*)\)")
_ARRAY_INTRINSIC = re.compile(
    r"\b(?:all|any|count|(?:c|eo)shift|dot_product|findloc|matmul|m(?:ax|in)(?:loc|val)|norm2|(?:un)?pack|product"
    r"|reshape|spread|sum|transfer|transpose) *\("
)

Macros = Sequence[tuple[str, str]]
"""The name and text of each that some code may expand."""

Variable = Literal["scalar", "array", "allocatable"]
"""What a Fortran name is. An allocatable one is an array too."""


def attributes(heading: str, file: str, line: int, macros: Macros) -> Iterator[Construct]:
    """In all that stands before a C function's body."""
    for word in _WORD.finditer(heading):
        if found := _attribute_behind(word[0], macros):
            kind: ConstructKind = "register-limit" if found["limit"] else "inlining"
            text = _short(word[0] + _arguments(heading[word.end() :]))
            name = None if found[0] == word[0] else found[0]
            yield Construct(kind, text, file, line, name)


def array_statement(written: str, file: str, line: int, variable: Callable[[str], Variable]) -> Construct | None:
    """Of one Fortran statement, or directive."""
    text = _STRING.sub("", written.lower())
    clauses = (name.strip() for listed in _FIRSTPRIVATE.findall(text) for name in listed.split(","))
    if arrays := [name for name in clauses if variable(name) != "scalar"]:
        return Construct("firstprivate", _short(f"firstprivate({', '.join(arrays)})"), file, line)
    kind = _array_assignment(text, variable) or ("array-expression" if _ARRAY_INTRINSIC.search(text) else None)
    return Construct(kind, _short(written), file, line) if kind else None


def _attribute_behind(word: str, macros: Macros) -> re.Match[str] | None:
    words = [word]
    for _ in range(_DEEPEST):
        if found := next(filter(None, map(_ATTRIBUTE.fullmatch, words)), None):
            return found
        words = [inner for name, text in macros if name in words for inner in _WORD.findall(text)]
    return None


def _arguments(following: str) -> str:
    """The parentheses that it starts with, if any."""
    text = following.lstrip()
    return text[: _outline(text).find(")") + 1] if text.startswith("(") else ""


def _array_assignment(text: str, variable: Callable[[str], Variable]) -> ConstructKind | None:
    assignment = _ASSIGNMENT.fullmatch(_outline(text))
    if not (assignment and _DESIGNATOR.fullmatch(assignment[1])):
        return None
    left, right = (text[slice(*assignment.span(side))] for side in (1, 2))
    if not _is_array(left, variable):
        return None
    is_copy = _DESIGNATOR.fullmatch(assignment[2]) and _is_array(right, variable)
    return "array-copy" if is_copy or (left.isidentifier() and variable(left) == "allocatable") else "array-expression"


def _is_array(designator: str, variable: Callable[[str], Variable]) -> bool:
    """A section, or a whole array by its name. The types of components are not known."""
    if designator.isidentifier():
        return variable(designator) != "scalar"
    lists = (designator[slice(*found.span(1))] for found in re.finditer(r"\(( *)\)", _outline(designator)))
    return any(":" in _outline(subscripts) for subscripts in lists)


def _outline(text: str) -> str:
    """With spaces for all that is inside parentheses."""
    characters, depth = [], 0
    for character in text:
        depth -= character == ")"
        characters.append(" " if depth > 0 else character)
        depth += character == "("
    return "".join(characters)


def _short(text: str) -> str:
    text = " ".join(text.split())
    return text if len(text) <= _LONGEST else text[: _LONGEST - 1] + "…"
