"""Chooses among a project's build files, and makes a guess of each."""

import posixpath
import re
import shlex
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from kernelbot.model.paths import ENTRY_FILES
from kernelbot.onboard.compilers import HIP, LANGUAGES, WRAPPERS, BuildHost, Compiler
from kernelbot.onboard.guessing import autotools, cmake, fpm, make, meson, script
from kernelbot.onboard.guessing.build_file import BuildFile
from kernelbot.onboard.guessing.guards import uncommented
from kernelbot.onboard.guessing.project import Project, is_aside

ASSIGNMENTS = r"""(?:\w+=(?:'[^']*'|"[^"]*"|\S*)\s+)*"""
"""A pattern for the variables that a shell command may start with."""

# A folder with several is built by the first, since the later ones are often generated or only wrap it.
_SYSTEMS = (cmake.SYSTEM, fpm.SYSTEM, meson.SYSTEM, autotools.SYSTEM, make.SYSTEM, script.SYSTEM)
_TOOLS = {
    "cmake": ("CMakeLists.txt", "CMakePresets.json"),
    "make": ("GNUmakefile", "Makefile", "makefile"),
    "meson": (),
    "fpm": (),
    "autoreconf": (),
    "ninja": (),
}
_BUILDS_SOMETHING = re.compile(
    r"\$[({]\w*(MAKE|FC|F90|CC|CXX|COMP\w*)[)}]|\bmake\b|\.(o|f90|c|cpp|hip)\b|^include", re.I | re.M
)


class Guess(NamedTuple):
    file: str | None = None  # The build file that it comes from.
    build: str | None = None
    binaries: tuple[str, ...] = ()
    compilers: Sequence[Compiler] = ()  # The one for the kernels first.
    tools: Sequence[str] = ()


def guesses(
    project: Project, machine: BuildHost, target: str | None, preferred: str, *, insists: bool = False
) -> Iterator[Guess]:
    """The likeliest first. `preferred` is the folder that the user is in."""
    found = [
        BuildFile(project, machine, target, system, file, insists)
        for file in sorted(project.files)
        for system in _SYSTEMS
        if re.fullmatch(ENTRY_FILES[system.name], posixpath.basename(file))
    ]
    usable = [
        each for each in found if each.lines and (each.offloading or each.folder == "." or not project.offloading)
    ]
    return map(_guess, sorted(usable, key=lambda each: _rank(each, preferred)))


def for_command(build: str, project: Project, machine: BuildHost) -> Guess:
    """A build that the user gives has only the compilers that it, the environment or its files name."""
    words = re.findall(r"[\w./+-]+", build)
    tools = tools_of(build)
    places = {posixpath.normpath(word) for word in [".", *words]}
    files = places | {
        posixpath.normpath(f"{place}/{name}") for place in places for tool in tools for name in _TOOLS[tool]
    }
    mentioned = re.findall(r"[\w./+-]+", uncommented("\n".join(map(project.read, sorted(files)))))
    compilers = []
    for language in sorted(LANGUAGES, key=lambda language: language not in project.offloading.values()):
        if command := next(filter(language.is_driver, words), None):
            compilers.append(machine.given(language, command, "named in the build"))
        elif language in project.offloading.values() and (named := machine.named(language, mentioned)):
            compilers.append(named)
    wrappers = [name for name in WRAPPERS if name in {*words, *mentioned} and machine.which(name)]
    return Guess(build=build, compilers=compilers, tools=[*tools, *wrappers])


def tools_of(build: str) -> list[str]:
    """The build tools that a command runs by name, and does not merely mention."""
    commands = re.findall(rf"(?:^|[;&|\n(])\s*{ASSIGNMENTS}([\w./+-]+)", build)
    return [tool for tool in _TOOLS if tool in commands]


def _rank(found: BuildFile, preferred: str) -> tuple[int, ...]:
    is_script = found.system is script.SYSTEM
    is_recipe = is_script and script.is_for_amd(found.text)
    is_idle = found.system is make.SYSTEM and not _BUILDS_SOMETHING.search(found.text)
    return (
        preferred == "." or found.folder != preferred,
        is_aside(found.file),
        is_idle,
        not is_recipe,
        found.file.count("/"),
        is_script,
        HIP in found.offloaded,
        -len(found.offloading),
        _SYSTEMS.index(found.system),
        len(found.file),
    )


def _guess(found: BuildFile) -> Guess:
    words, products, folder, tools, compilers = found.system.command(found)
    moved = [] if folder == "." else ["cd", shlex.quote(folder), "&&"]
    paths = (posixpath.normpath(posixpath.join(folder, product)) for product in products)
    binaries = tuple(dict.fromkeys(path for path in paths if not path.startswith(("/", ".."))))
    return Guess(found.file, " ".join([*moved, *words]), binaries, compilers or found.compilers, tools)
