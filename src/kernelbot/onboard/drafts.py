"""The builds that a project's files offer: the plain one, and one for each GPU option, preset and script."""

import os
import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from kernelbot.model.paths import ENTRY_FILES
from kernelbot.onboard.build_tools import autotools, cmake, fpm, gpu_options, make, meson, script
from kernelbot.onboard.build_tools.build_file import PLAIN, BuildFile
from kernelbot.onboard.compilers import LANGUAGES, WRAPPERS, BuildHost, Compiler
from kernelbot.onboard.project import Project, is_aside, is_below
from kernelbot.onboard.quoting import spelt

ASSIGNMENTS = r"""(?:\w+=(?:'[^']*'|"[^"]*"|\S*)\s+)*"""
"""A pattern for the variables that a shell command may start with."""

# A folder with several is built by the first, since the later ones are often generated or only wrap it.
_BUILD_TOOLS = (cmake.TOOL, fpm.TOOL, meson.TOOL, autotools.TOOL, make.TOOL, script.TOOL)
_PROGRAMS = {
    "cmake": ("CMakeLists.txt", "CMakePresets.json"),
    "make": ("GNUmakefile", "Makefile", "makefile"),
} | dict.fromkeys(("meson", "fpm", "autoreconf", "ninja"), ())
_BUILDS_SOMETHING = re.compile(
    r"\$[({]\w*(MAKE|FC|F90|CC|CXX|COMP\w*)[)}]|\bmake\b|\.(o|f90|c|cpp|hip)\b|^include", re.I | re.M
)


class Draft(NamedTuple):
    build: str | None = None
    binaries: tuple[str, ...] = ()
    compilers: Sequence[Compiler] = ()  # The one for the kernels first.
    file: str | None = None  # The build file that it comes from.
    title: str = ""  # What tells it from the other choices.
    notes: Sequence[str] = ()


def offered(project: Project, machine: BuildHost, target: str | None, preferred: str) -> list[Draft]:
    """The plain build is first. The builds in the folder `preferred` hide all others."""
    found = [
        BuildFile(project, machine, target, tool, file)
        for tool in _BUILD_TOOLS
        for file in sorted(project.files)
        if re.fullmatch(ENTRY_FILES[tool.name], name := posixpath.basename(file))
        or (tool is make.TOOL and re.match(r"[Mm]akefile\.", name) and gpu_options.is_gpu_switch(name))
    ]
    found = [each for each in found if each.text and (each.offloaded or not project.offloading or _is_general(each))]
    best = min((_rank(each, preferred) for each in found), default=())
    found = [each for each in found if _rank(each, preferred) == best]
    drafts = [draft for each in found if not any(_hides(other, each) for other in found) for draft in _drafts(each)]
    documented = script.documented(project) if preferred == "." else []
    drafts += [for_command(each, project, machine)._replace(title="From the project's docs") for each in documented]
    return list({draft.build: draft for draft in drafts}.values())


def for_command(build: str, project: Project, machine: BuildHost) -> Draft:
    """A build that the user gives has only the compilers that it, the environment or its files name."""
    words = re.findall(r"[\w./+-]+", os.path.expandvars(build))
    mentioned = _mentioned(build, project)
    compilers = []
    for language in sorted(LANGUAGES, key=lambda language: language not in project.offloading.values()):
        if command := next(filter(language.is_driver, words), None):
            compilers.append(machine.given(language, command, "named in the build"))
        elif language in project.offloading.values() and (named := machine.named(language, mentioned)):
            compilers.append(named)
    return Draft(build, compilers=compilers)


def tools_of(build: str) -> list[str]:
    """The build tools that a command runs by name, and does not merely mention."""
    commands = re.findall(rf"(?:^|[;&|\n(])\s*{ASSIGNMENTS}([\w./+-]+)", build)
    return [tool for tool in _PROGRAMS if tool in commands]


def wrappers_of(build: str, project: Project) -> list[str]:
    return [name for name in WRAPPERS if name in _mentioned(build, project)]


def _mentioned(build: str, project: Project) -> list[str]:
    """The words of a command, and of the files that it runs."""
    words = re.findall(r"[\w./+-]+", build)
    places = {posixpath.normpath(word) for word in [".", *words]}
    entries = {f"{place}/{name}" for place in places for tool in tools_of(build) for name in _PROGRAMS[tool]}
    return words + re.findall(r"[\w./+-]+", "\n".join(map(project.code, sorted(places | entries))))


def _is_general(found: BuildFile) -> bool:
    return found.folder == "." or (found.tool is script.TOOL and gpu_options.mentions_amd(found.text))


def _rank(found: BuildFile, preferred: str) -> tuple[bool, ...]:
    is_idle = found.tool is make.TOOL and not _BUILDS_SOMETHING.search(found.text)
    return preferred == "." or found.folder != preferred, is_aside(found.file), is_idle


def _hides(first: BuildFile, second: BuildFile) -> bool:
    """A script stays on offer beside a build tool, and further down too if it is written for AMD."""
    if first.tool is script.TOOL or not is_below(second.file, first.folder):
        return False
    if second.tool is script.TOOL:
        return first.folder != second.folder and not _is_general(second)
    return first.folder != second.folder or _BUILD_TOOLS.index(first.tool) < _BUILD_TOOLS.index(second.tool)


def _drafts(found: BuildFile) -> Iterator[Draft]:
    for choice in (PLAIN, *found.choices):
        chosen = replace(found, choice=choice) if choice.options else found
        build, products = found.tool.draft(chosen)
        # Of several programs, only a build can tell which are made and hold kernels.
        paths = [posixpath.normpath(product) for product in products]
        binaries = tuple(paths) if len(paths) == 1 and re.fullmatch(r"\w[\w ./*+-]*(?<!\.o)", paths[0]) else ()
        what = f"{found.file} with {' '.join(spelt(choice.options))}" if choice.options else f"{found.file} as it is"
        title = f"{what} ({choice.description})" if choice.description else what
        yield Draft(build, binaries, chosen.compilers, found.file, title)
