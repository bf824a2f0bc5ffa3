"""Reads a build file with those that it includes, and notes for each line which options lead to it."""

import posixpath
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

from kernelbot.onboard.compilers import HIP, Language
from kernelbot.onboard.guessing.project import Project

Options = Mapping[str, str]
"""Values, by the name of a variable that a user may set."""

ON = "<on>"
"""The value of an option that only has to be set. Each build system has its own word for that."""

_DEEPEST_INCLUDE = 20


FLAG = re.compile(r"--offload-arch(?![= ]\W?sm_)|-fopenmp-targets=(?:amdgcn|\$)|--amdgpu-target")
GCC_FLAG = re.compile(r"-foffload=amdgcn")

_HIP_LANGUAGE = re.compile(r"(?i)(enable_language|find_package)\s*\(\s*hip\b")
# A message, a cleaning rule and an object's prerequisites name flags and sources that no build may use.
_IDLE = re.compile(r"(?i)\s*[-@]*(rm\b|\$[({](rm|info|warning|error)\b|echo\b|message\s*\(|\S+\.o\s*:(?!=))")
# The plainest first.
_OF_OPENMP = ("offload", "offloading", "omptarget", "target")
_OF_HIP = ("hip",)
_OF_EITHER = ("amdgpu", "rocm", "amd", "gpu", "gpus", "device", "accelerator")
_FILLER = {"enable", "enabled", "use", "with", "build", "openmp", "omp", "backend", "model", "vendor", "compiler"}
_FILLER |= {"support", "mode", "type", "on", "yes", "true", "y", "1"}
_AGAINST = {"no", "disable", "without", "have", "has", "cuda", "nvidia", "intel", "sycl", "acc", "test", "debug"}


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


def only(lines: Iterable[Line], is_settable: Callable[[str], bool]) -> list[Line]:
    """Forgets the conditions on variables that are the build's own."""
    return [Line(text, {name: needs[name] for name in filter(is_settable, needs)}) for text, needs in lines]


def choose(lines: Sequence[Line], flag: re.Pattern[str], offloading: Mapping[str, Language]) -> dict[str, str]:
    """The fewest that reach an offload flag and a source with kernels. Failing that, one whose name says so."""
    lines = [line for line in lines if not _IDLE.match(line.text)]
    stems = {PurePosixPath(file).stem for file in offloading}
    with_flag = [line.needs for line in lines if flag.search(line.text)]
    if HIP in offloading.values():
        with_flag += [line.needs for line in lines if _HIP_LANGUAGE.search(line.text)]
    with_source = [line.needs for line in lines if stems.intersection(re.findall(r"([\w+-]+)\.\w", line.text))]
    chosen: dict[str, str] = {}
    for ways in (with_flag, with_source):
        possible = [way for way in ways if all(chosen.get(name, value) == value for name, value in way.items())]
        chosen |= min(possible, key=lambda way: len(way.keys() - chosen.keys()), default={})
    return chosen or by_name([line.needs for line in lines], offloading.values())


def by_name(conditions: Iterable[Options], languages: Collection[Language]) -> dict[str, str]:
    """The one option that reads most like `ENABLE_OFFLOAD=ON` or `BACKEND=hip`, if any does."""
    openmp = set(languages) != {HIP}
    signs = [*(_OF_OPENMP if openmp else ()), *(_OF_HIP if HIP in languages else ()), *_OF_EITHER]
    ranked = []
    for name, value in dict.fromkeys(option for condition in conditions for option in condition.items()):
        first, *others = _words(name) or [""]
        # The first of several words may be the project's name.
        words = {*others, *_words(value)} | ({first} if first in signs or not others else set())
        if words == {"target"} or first in _AGAINST or not words <= {*signs, *_FILLER}:
            continue
        ranked += [(signs.index(word), name, value) for word in words if word in signs]
    return {name: value for _, name, value in sorted(ranked)[:1]}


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


def _starts(pattern: str, text: str) -> re.Match[str] | None:
    return re.match(pattern, text.strip(), re.IGNORECASE)


def _words(text: str) -> list[str]:
    return re.findall(r"[a-z0-9]+", text.replace(ON, "on").lower())
