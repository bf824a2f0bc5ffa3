"""What a draft for any build tool starts from, and what a tool's records give."""

import posixpath
import re
import shlex
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from kernelbot.model.paths import BuildSystem
from kernelbot.onboard import compilers as targets
from kernelbot.onboard.build_tools import gpu_options
from kernelbot.onboard.compilers import ASSUMED, FORTRAN, HIP, LANGUAGES, BuildHost, Compiler, Language
from kernelbot.onboard.project import Project, is_aside, is_below
from kernelbot.onboard.quoting import Options

OFFLOAD_FLAG = re.compile(r"--offload-arch(?![= ]\W?sm_)|-fopenmp-targets=(?:amdgcn|\$)|--amdgpu-target")

_TAKES_TARGET = re.compile(r"""(?:--offload-arch=|--amdgpu-target=|-Xopenmp-target\S*\s+-march=)["']?\$[({]?(\w+)""")


class Record(NamedTuple):
    """How a build folder was configured. The paths are as they were then."""

    file: str  # Below the build folder.
    entry: str  # The project's file that the build starts from.
    source: Path
    folder: Path
    options: Options
    compilers: Mapping[Language, str]
    command: Callable[[str, str, Options], str]  # From the source's folder, the build's and the options.
    other_configurations: frozenset[str] = frozenset()  # The subfolders that `command` does not build.


class Choice(NamedTuple):
    options: Options
    description: str = ""  # In the project's words.
    settles: str = ""  # What a preset or a file sets by itself.


PLAIN = Choice({})


class Command(NamedTuple):
    build: str
    products: Sequence[str] = ()  # Patterns for the programs that the build file declares.


class BuildTool(NamedTuple):
    name: BuildSystem
    read: Callable[[Project, str], str]  # Gives nothing for a file that cannot start a build.
    choices: Callable[["BuildFile"], Iterable[Choice]]
    draft: Callable[["BuildFile"], Command]
    declares_fortran: bool = False  # Its files build Fortran only if they name that language.


@dataclass(frozen=True)
class BuildFile:
    project: Project
    machine: BuildHost
    chosen_target: str | None
    tool: BuildTool
    file: str
    choice: Choice = PLAIN

    @property
    def folder(self) -> str:
        return posixpath.dirname(self.file) or "."

    @cached_property
    def text(self) -> str:
        """With the files that belong to it, and without comments."""
        return self.tool.read(self.project, self.file)

    @cached_property
    def choices(self) -> list[Choice]:
        """OpenMP alone is for the CPU, unless the sources have its directives for a GPU."""
        is_all_hip = self.offloaded == {HIP}
        distinct = {str(choice.options): choice for choice in self.tool.choices(self)}
        return [each for name, each in distinct.items() if not (is_all_hip and gpu_options.is_for_directives(name))]

    @cached_property
    def offloaded(self) -> set[Language]:
        """The languages of the kernels that it may build: those below it, or else those elsewhere that it names."""
        sources = self.project.with_kernels if is_aside(self.file) else self.project.offloading
        sources = {file: language for file, language in sources.items() if self._may_build(language)}
        if not (found := {sources[file] for file in sources if is_below(file, self.folder)}):
            own = (file.removeprefix(self.folder) for file in self.project.below(self.folder))
            names = set(re.findall(r"[\w.+-]+", self.text)) - {name for file in own for name in file.split("/")}
            found = {sources[file] for file in sources if names.intersection(file.split("/"))}
        if gpu_options.is_for_hip(chosen := str(self.choice.options)):
            return {HIP}
        return found - {HIP} if gpu_options.is_for_directives(chosen) else found

    @cached_property
    def compilers(self) -> list[Compiler]:
        """For the languages with kernels first. Another language may link them, so it gets a GPU compiler too."""
        present = set(filter(self._may_build, self.project.languages(self.project.below(self.folder))))
        needed = self.offloaded or present
        words = re.findall(r"(?<![\w./+)}-])[\w./+-]+", f"{self.choice.settles} {self.text}")
        others = set() if needed == {HIP} else present - {HIP}
        languages = sorted(needed | others, key=lambda each: (each not in needed, LANGUAGES.index(each)))
        found = (self.machine.compiler(each, words) for each in languages)
        return [each for each in found if each.language in needed or each.works or each.reason != ASSUMED]

    @cached_property
    def target(self) -> str:
        named = targets.NAME.search(f"{self.choice.settles} {self.text}")
        return self.chosen_target or (named and named[0]) or targets.of_this_machine() or targets.USUAL

    @cached_property
    def has_own_flags(self) -> bool:
        """A project with GPU options may set its flags in ways that cannot be seen, so its plain build gets none."""
        text = f"{self.choice.settles} {self.text}"
        if any(compiler.is_gcc for compiler in self.compilers[:1]):
            return "-foffload=amdgcn" in text
        return bool(OFFLOAD_FLAG.search(text) or (not self.choice.options and self.choices))

    def flags(self, compiler: Compiler) -> list[str]:
        """What makes it build kernels, for a project that does not see to that."""
        if self.has_own_flags or not (compiler.works or compiler.language in self.offloaded):
            return []
        loops = compiler.language is FORTRAN and self.project.concurrent and not compiler.is_gcc
        return compiler.offload_flags(self.target) + (["-fdo-concurrent-to-openmp=device"] if loops else [])

    def driver(self, compiler: Compiler) -> str:
        """Flags that are part of the compiler's name reach each compile and link, and replace none of the project's.

        Few builds know how to have flang optimize. A level of their own comes later on the line, and wins.
        """
        flags = self.flags(compiler)
        return " ".join([compiler.command, *(["-O2"] if flags and compiler.language is not HIP else []), *flags])

    def target_variables(self) -> dict[str, str]:
        """A runner may have no GPU to detect, so each is set that has no AMD target for its default."""
        return {name: self.target for name in _TAKES_TARGET.findall(self.text) if self.lacks_target(name)}

    def lacks_target(self, variable: str) -> bool:
        return bool(self.chosen_target) or not re.search(rf"\b{variable}\b.*{targets.NAME.pattern}", self.text)

    def _may_build(self, language: Language) -> bool:
        return not (language is FORTRAN and self.tool.declares_fortran) or self._names_fortran

    @cached_property
    def _names_fortran(self) -> bool:
        return "fortran" in self.text.lower()


def switches(declared: Iterable[tuple[str, str | None, str]]) -> list[Choice]:
    """From the spelling, value and description of each option. Descriptions count only where no name tells."""
    options = [(f"{name} {value or ''}", Choice({name: value}, text)) for name, value, text in declared]
    named = [choice for option, choice in options if gpu_options.is_gpu_switch(option)]
    described = [choice for option, choice in options if gpu_options.is_gpu_switch(f"{option} {choice.description}")]
    return named or described


def run_in(folder: str, *words: str) -> str:
    return " ".join(words if folder == "." else ["cd", shlex.quote(folder), "&&", *words])
