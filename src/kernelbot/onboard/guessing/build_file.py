"""What the guess for every build system starts from, and what it gives."""

import posixpath
import re
import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from kernelbot.model.paths import BuildSystem
from kernelbot.onboard import compilers as targets
from kernelbot.onboard.compilers import ASSUMED, FORTRAN, HIP, LANGUAGES, BuildHost, Compiler, Language
from kernelbot.onboard.guessing import guards
from kernelbot.onboard.guessing.guards import ON, Line, Options
from kernelbot.onboard.guessing.project import Project, is_aside

JOBS = '-j "$(nproc)"'

_VARIABLE = r"""["']?\$[({]?(\w+)"""
_TAKES_TARGET = re.compile(rf"(?:--offload-arch=|--amdgpu-target=|-Xopenmp-target\S*\s+-march=){_VARIABLE}")
_SEES_TO_MPI = re.compile(
    r"""(?i)(find_package|dependency)\s*\(\s*'?mpi\b|\bmpi(f90|fort|cc|cxx|c\+\+|\s*=)|\w_MPI\(|-lmpi"""
)
_TAKES_TRIPLE = re.compile(rf"-fopenmp-targets={_VARIABLE}")


class BuildCommand(NamedTuple):
    words: Sequence[str]  # Quoted for the shell already.
    products: Sequence[str] = ()  # Patterns for the programs that the build file declares.
    folder: str = "."  # Where the command runs, and what `products` are relative to.
    tools: Sequence[str] = ()  # The programs that it needs, besides the compilers.
    compilers: Sequence[Compiler] = ()  # Where they are not the build file's.


class System(NamedTuple):
    name: BuildSystem
    read: Callable[[Project, str], list[Line]]  # Gives none for a file that cannot start a build.
    command: Callable[["BuildFile"], BuildCommand]
    declares_fortran: bool = False  # Its files build Fortran only if they name that language.


@dataclass(frozen=True)
class BuildFile:
    project: Project
    machine: BuildHost
    chosen_target: str | None
    system: System
    file: str
    insists: bool = False  # It passes the offload flags even where the project seems to have its own.
    preset: str = ""  # The values that it is run with, which may name compilers.

    @property
    def folder(self) -> str:
        return posixpath.dirname(self.file) or "."

    @cached_property
    def lines(self) -> list[Line]:
        return self.system.read(self.project, self.file)

    @cached_property
    def text(self) -> str:
        return "\n".join(line.text for line in self.lines)

    @cached_property
    def offloading(self) -> dict[str, Language]:
        """The sources with kernels that it may build: those below it, or else those elsewhere that it names."""
        sources = self.project.with_kernels if is_aside(self.file) else self.project.offloading
        everywhere = {file: language for file, language in sources.items() if self._may_build(language)}
        folder = self.folder
        if found := {file: everywhere[file] for file in everywhere if _is_below(file, folder)}:
            return found
        own = (file.removeprefix(folder) for file in self.project.files if _is_below(file, folder))
        names = set(re.findall(r"[\w.+-]+", self.text)) - {name for file in own for name in file.split("/")}
        return {file: everywhere[file] for file in everywhere if names.intersection(file.split("/"))}

    @property
    def offloaded(self) -> set[Language]:
        return set(self.offloading.values())

    @cached_property
    def compilers(self) -> list[Compiler]:
        """For the languages with kernels first. Another language may link them, so it gets a GPU compiler too."""
        files = (file for file in self.project.files if _is_below(file, self.folder) and not is_aside(file))
        present = set(filter(self._may_build, self.project.languages(files)))
        words = re.findall(r"(?<![\w./+)}-])[\w./+-]+", f"{self.preset}\n{self.text}")
        needed = self.offloaded or present
        languages = sorted(needed | present, key=lambda language: (language not in needed, LANGUAGES.index(language)))
        found = (self.machine.compiler(each, words, with_mpi=each in self._lacking_mpi) for each in languages)
        return [each for each in found if each.language in needed or each.works or each.reason != ASSUMED]

    @cached_property
    def target(self) -> str:
        named = targets.NAME.search(self.text)
        return self.chosen_target or (named and named[0]) or targets.of_this_machine() or targets.USUAL

    @cached_property
    def has_own_flags(self) -> bool:
        return not self.insists and bool(self._flag.search(self.text))

    @property
    def make_jobs(self) -> list[str]:
        """Neither Automake nor most Makefiles state the order of Fortran's modules."""
        return [] if any(compiler.language is FORTRAN for compiler in self.compilers) else [JOBS]

    def flags(self, compiler: Compiler) -> list[str]:
        """What makes it build kernels, for a project that does not see to that."""
        if not (compiler.works or compiler.language in self.offloaded):
            return []
        loops = compiler.language is FORTRAN and self.project.concurrent and not compiler.is_gcc
        return compiler.offload_flags(self.target) + (["-fdo-concurrent-to-openmp=device"] if loops else [])

    def driver(self, compiler: Compiler, *, with_flags: bool) -> str:
        """Flags that are part of the compiler's name reach each compile and link, and replace none of the project's.

        Few builds know how to have flang optimize. A level of their own comes later on the line, and wins.
        """
        flags = self.flags(compiler) if with_flags else []
        return " ".join([compiler.command, *(["-O2", *flags] if flags else [])])

    @cached_property
    def switches(self) -> Options:
        return guards.choose(self.lines, self._flag, self.offloading)

    def options(self, on: str) -> dict[str, str]:
        """The project's own, with `on` as the build system spells it."""
        flags = " ".join(self.flags(self.compilers[0])) if self.compilers else ""
        values = {name: flags if name.endswith("FLAGS") else on for name, value in self.switches.items() if value == ON}
        return {**self.switches, **values}

    def target_variables(self) -> dict[str, str]:
        """A runner may have no GPU to detect, so each is set that has no AMD target for its default."""
        values = dict.fromkeys(_TAKES_TRIPLE.findall(self.text), "amdgcn-amd-amdhsa")
        return values | {name: self.target for name in _TAKES_TARGET.findall(self.text) if self.lacks_target(name)}

    def lacks_target(self, variable: str) -> bool:
        default = re.search(rf"\b{re.escape(variable)}\b.*{targets.NAME.pattern}", self.text)
        return bool(self.chosen_target) or not default

    @cached_property
    def _lacking_mpi(self) -> set[Language]:
        """A build that does not look for MPI expects the compiler to bring it."""
        files = (file for file in self.project.using_mpi if _is_below(file, self.folder) and not is_aside(file))
        return set() if _SEES_TO_MPI.search(self.text) else self.project.languages(files)

    def _may_build(self, language: Language) -> bool:
        return not (language is FORTRAN and self.system.declares_fortran) or self._names_fortran

    @cached_property
    def _names_fortran(self) -> bool:
        return "fortran" in self.text.lower()

    @property
    def _flag(self) -> re.Pattern[str]:
        is_gcc = any(compiler.is_gcc for compiler in self.compilers[:1] if compiler.language is not HIP)
        return guards.GCC_FLAG if is_gcc else guards.FLAG


def assignments(values: Mapping[str, str], prefix: str = "") -> list[str]:
    return [f"{prefix}{name}={shlex.quote(value)}" for name, value in values.items()]


def _is_below(file: str, folder: str) -> bool:
    return folder == "." or file.startswith(f"{folder}/")
