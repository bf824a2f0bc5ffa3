"""Reads a build file with those that it includes, and notes for each line which options lead to it."""

import posixpath
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

from kernelbot.onboard.guessing.project import Project

Options = Mapping[str, str]
"""Values, by the name of a variable that a user may set."""

ON = "<on>"
"""The value of an option that only has to be set. Each build system has its own word for that."""

_DEEPEST_INCLUDE = 20


class Line(NamedTuple):
    text: str
    needs: Options  # A condition that is not understood counts as met.


class Syntax(NamedTuple):
    """Each pattern matches at the start of a line. The first two and `include` capture what follows the keyword."""

    opening: str
    alternative: str  # With or without a condition of its own.
    closing: str
    include: str
    meeting: Callable[[str], Options]  # From a condition to what makes it true.
    spellings: Callable[[str, Project], Iterable[str]]  # From what is included to the paths that it may have.


def uncommented(text: str) -> str:
    """Also joins continued lines."""
    return re.sub(r"(?m)(^|(?<=\s))#.*", "", re.sub(r"\\[ \t]*\n", " ", text))


def read(project: Project, file: str, syntax: Syntax) -> list[Line]:
    top, seen = posixpath.dirname(file), {file}

    def with_includes(file: str, outer: Options, depth: int) -> Iterator[Line]:
        for line in _guarded(project.read(file), outer, syntax):
            yield line
            if (match := _starts(syntax.include, line.text)) and depth < _DEEPEST_INCLUDE:
                for included in found(match[1], posixpath.dirname(file)):
                    yield from with_includes(included, line.needs, depth + 1)

    def found(name: str, folder: str) -> Iterator[str]:
        for spelling in syntax.spellings(name, project):
            paths = (posixpath.normpath(posixpath.join(start, spelling)) for start in (folder, top, ""))
            if path := next((path for path in paths if path in project.files and path not in seen), None):
                seen.add(path)
                yield path

    return list(with_includes(file, {}, 0))


def _guarded(source: str, outer: Options, syntax: Syntax) -> Iterator[Line]:
    open_conditions = [outer]
    for text in uncommented(source).splitlines():
        if match := _starts(syntax.opening, text):
            open_conditions.append(syntax.meeting(match[1]))
        elif (match := _starts(syntax.alternative, text)) and open_conditions[1:]:
            open_conditions[-1] = syntax.meeting(match[1] or "")
        elif _starts(syntax.closing, text) and open_conditions[1:]:
            open_conditions.pop()
        yield Line(text, {name: value for condition in open_conditions for name, value in condition.items()})


def only(lines: Iterable[Line], is_settable: Callable[[str], bool]) -> list[Line]:
    """Forgets the conditions on variables that are the build's own."""
    return [Line(text, {name: needs[name] for name in filter(is_settable, needs)}) for text, needs in lines]


def _starts(pattern: str, text: str) -> re.Match[str] | None:
    return re.match(pattern, text.strip(), re.IGNORECASE)
