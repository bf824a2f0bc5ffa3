"""This machine's compilers for AMD GPUs, and which GPU to build for."""

import os
import re
import shlex
import shutil
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from kernelbot.action import image
from kernelbot.builds.probe import environment_after
from kernelbot.builds.shell.job import Ending, Script, evaluated
from kernelbot.git.folders import scratch_folder
from kernelbot.model.errors import BadSettings

USUAL = "gfx90a"
NAME = re.compile(r"\bgfx\d[\da-f]{2,3}\b")

_NODES = Path("/sys/class/kfd/kfd/topology/nodes")


ASSUMED = "assumed"
"""The reason for a compiler that nobody named, where none was found."""

_LIMIT_SECONDS = 120
_GCC_FLAGS = ["-fopenmp", "-foffload=amdgcn-amdhsa"]
_DEVICE_ONLY = ["-c", "--offload-device-only", "-nogpuinc"]


def of_this_machine(nodes: Path = _NODES) -> str | None:
    """The driver lists each processor. It gives gfx90a as 90010, and a CPU as 0."""
    versions: Counter[int] = Counter()
    for file in sorted(nodes.glob("*/properties")):
        with suppress(OSError):  # In a batch job, the GPUs of other jobs cannot be read.
            versions.update(map(int, re.findall(r"(?m)^gfx_target_version ([1-9]\d*)", file.read_text())))
    for version, _ in versions.most_common(1):
        return f"gfx{version // 10000}{version // 100 % 100:x}{version % 100:x}"
    return None


class Language(NamedTuple):
    name: str
    variable: str  # Of the environment, which names its compiler.
    usual: str  # ROCm's compiler.
    driver: str  # A pattern for the names of LLVM's, without a prefix or a version.
    sample_file: str
    sample: str
    wrappers: tuple[str, ...] = ()  # These add MPI to another compiler.
    others: tuple[str, ...] = ()  # Cray's and GCC's, which build for the GPU on some machines.

    def is_driver(self, word: str) -> bool:
        return bool(re.fullmatch(rf"([\w.]+-)*(?:{self.driver})(-[\d.]+)?", word.rpartition("/")[2]))


_REGION = "int main(void) {\n#pragma omp target\n;\n}\n"
FORTRAN = Language(
    "Fortran",
    "FC",
    "amdflang",
    r"(amd)?flang(-new)?",
    "a.f90",
    "!$omp target\n!$omp end target\nend\n",
    wrappers=("ftn", "mpif90", "mpifort"),
    others=("ftn", "gfortran"),
)
HIP = Language("HIP", "HIPCXX", "hipcc", r"hipcc|(?<=-)hip", "a.hip", "__attribute__((global)) void probe() {}\n")
CXX = Language("C++", "CXX", "amdclang++", r"(amd)?clang\+\+", "a.cpp", _REGION, ("mpicxx",), ("CC", "g++"))
C = Language("C", "CC", "amdclang", r"(amd)?clang", "a.c", _REGION, ("mpicc",), ("cc", "gcc"))

LANGUAGES = (FORTRAN, HIP, CXX, C)
"""Of those in one program, the first is the likeliest to link it."""

WRAPPERS = tuple(name for language in LANGUAGES for name in language.wrappers)


class Compiler(NamedTuple):
    language: Language
    command: str
    reason: str  # Why this one, as a phrase.
    program: Path | None = None  # None where this machine lacks it.
    version: str = ""  # All that `--version` prints.
    works: bool = False  # It built a tiny kernel.

    @property
    def is_gcc(self) -> bool:
        return "Free Software Foundation" in self.version or bool(re.match(r"gfortran|gcc|g\+\+", self.command))

    def offload_flags(self, target: str) -> list[str]:
        if self.language is HIP:
            return [f"--offload-arch={target}"]
        if self.is_gcc:
            return [*_GCC_FLAGS, f"-foffload-options=-march={target}"]
        if "Cray" in self.version:
            return ["-fopenmp"]  # A module chooses the target.
        return ["-fopenmp", f"--offload-arch={target}"]


@dataclass
class BuildHost:
    """As a build's shell finds it once `setup` has run in `folder`."""

    folder: Path
    setup: str | None = None
    _tried: dict[tuple[Language, str], Compiler] = field(default_factory=dict)

    @cached_property
    def environment(self) -> dict[str, str]:
        try:
            return os.environ | environment_after(self.setup, self.folder)
        except BadSettings as error:
            raise BadSettings(f"{error} Correct --setup.") from error

    @property
    def can_be_set_up(self) -> bool:
        try:
            return bool(self.environment)
        except BadSettings:
            return False

    def which(self, name: str) -> Path | None:
        found = shutil.which(name, path=self.environment.get("PATH"))
        return Path(os.path.normpath(Path(found).absolute())) if found else None

    def by_name(self, command: str) -> str:
        """A compiler that is on PATH goes by its name, which outlasts its version."""
        path = Path(re.split(r"[\s;]", command)[0])
        return command.replace(str(path), path.name, 1) if self.which(path.name) == path else command

    def compiler(self, language: Language, mentioned: Sequence[str]) -> Compiler:
        """`mentioned` are the words of the build files, which may name one."""
        if found := (
            self.named(language, mentioned)
            or self._working(language, chain(self._installed(language), language.others), "found here")
        ):
            return found
        # A plain `flang` or `clang` in a build file is as often for the CPU, or for another maker's GPU.
        special = (word for word in mentioned if language.is_driver(word) and not re.match("flang|clang|/", word))
        return self.given(language, next(special, language.usual), ASSUMED)

    def named(self, language: Language, mentioned: Sequence[str]) -> Compiler | None:
        command = self.environment.get(language.variable, "").strip()
        # CMake wants clang in HIPCXX, where other builds want the hipcc that adds HIP's flags and library to it.
        if command and not (language is HIP and CXX.is_driver(command)):
            return self.given(language, command, f"named in ${language.variable}")
        named = (word for word in mentioned if language.is_driver(word) or word in language.wrappers)
        return self._working(language, named, "named by the project")

    def given(self, language: Language, command: str, reason: str) -> Compiler:
        if (language, command) not in self._tried:
            self._tried[language, command] = self._examined(Compiler(language, command, reason))
        return self._tried[language, command]._replace(reason=reason)

    def version(self, command: str) -> str:
        with scratch_folder(None) as scratch:
            return self._run(f"{command} --version", scratch)[1]

    def _working(self, language: Language, commands: Iterable[str], reason: str) -> Compiler | None:
        compilers = (self.given(language, command, reason) for command in commands)
        return next((compiler for compiler in compilers if compiler.works), None)

    def _installed(self, language: Language) -> Iterator[str]:
        """ROCm's come first. One that is not on PATH goes by its path."""
        rocm = [folder / below for folder in image.rocm(self.environment) for below in ("bin", "llvm/bin")]
        folders = [*map(Path, os.get_exec_path(self.environment)), *rocm]
        programs = [
            program
            for folder in filter(Path.is_absolute, folders)
            for program in sorted(folder.glob("*"), key=lambda path: (len(path.name), path.name))
            if language.is_driver(program.name) and os.access(program, os.X_OK)
        ]
        for program in sorted(programs, key=lambda program: program.name != language.usual):
            yield program.name if self.which(program.name) == program else shlex.quote(str(program))

    def _examined(self, compiler: Compiler) -> Compiler:
        language, command = compiler.language, compiler.command
        if not (program := self.which(program_of(command))):
            return compiler
        # The action puts only a toolchain's `bin` on PATH, and a relative path would not lead there from a checkout.
        if program.parent.name != "bin" or "/" in command:
            command = command.replace(program_of(command), str(program), 1)
            compiler = compiler._replace(command=command)
        compiler = compiler._replace(program=program, version=self.version(command))
        # A GCC has libraries for only a few targets, its default among them.
        flags = _GCC_FLAGS if compiler.is_gcc else compiler.offload_flags(USUAL)
        flags = [*flags, *(_DEVICE_ONLY if language is HIP else [])]
        with scratch_folder(None) as scratch:
            (scratch / language.sample_file).write_text(language.sample)
            succeeded, _ = self._run(f"{command} {shlex.join(flags)} {language.sample_file} -o sample", scratch)
            built = scratch / "sample"
            return compiler._replace(works=succeeded and built.exists() and b"amdgcn" in built.read_bytes())

    def _run(self, command: str, scratch: Path) -> tuple[bool, str]:
        lines = [f"{{ {evaluated(self.setup)}\n}} >/dev/null 2>&1", f"cd {shlex.quote(str(scratch))}", command]
        job = Script("\n".join(lines), self.folder, scratch, _LIMIT_SECONDS)
        return job.run() == Ending("exited", 0), job.log.read_text(errors="replace")


def program_of(command: str) -> str:
    """The compiler in a command such as `ccache amdflang -g`."""
    try:
        words = shlex.split(command)
    except ValueError:
        return command
    return next((word for word in words if Path(word).name not in ("ccache", "sccache")), command)
