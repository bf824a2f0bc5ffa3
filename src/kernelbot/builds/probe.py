"""Learns, without building the project, which compiler it uses and whether that takes the stabilizing option."""

import hashlib
import os
import re
import shlex
import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from string import Template
from typing import NamedTuple

from kernelbot.builds import stabilize
from kernelbot.builds.compiler_cache import detection
from kernelbot.builds.secrets import Secrets
from kernelbot.builds.shell.environment import Variables, dumped, dumping, steering, without_secrets
from kernelbot.builds.shell.job import Ending, Script, evaluated
from kernelbot.git.folders import scratch_folder
from kernelbot.model.errors import BadSettings
from kernelbot.settings.schema import Settings

_LIMIT_SECONDS = 300
_COMPILER_NAME = re.compile(r"([\w.+-]*-)?((amd)?(flang(-new)?|clang(\+\+)?)|hipcc|hip)(-[\d.]+)?")
_COMPILER_VARIABLES = ("FC", "HIPCXX", "CXX", "CC")
_SEARCH_PATHS = ("PATH", "LD_LIBRARY_PATH", "ROCM_PATH")


class _Sample(NamedTuple):
    file: str
    flags: str
    source: str


_FORTRAN = _Sample("probe.f90", "-fopenmp", "!$omp target\n!$omp end target\nend\n")
_C = _Sample("probe.c", "-fopenmp -x c", "int main(void) {\n#pragma omp target\n;\n}\n")
_HIP = _Sample(
    "probe.hip", "-x hip -c --offload-device-only -nogpuinc -nogpulib", "__attribute__((global)) void probe() {}\n"
)


class Toolchain(NamedTuple):
    compiler: str | None = None  # A command. None where kernelbot cannot tell which the build uses.
    identity: str | None = None  # Its version line, then a checksum. None if it does not run here.
    takes_option: bool | None = None  # None where a tiny link showed neither a refusal nor the option's arrival.
    variables: Variables = ()  # Those that may steer the build, once `setup` has run.
    problem: str | None = None  # What `setup` or the compiler said, where that failed.
    program: str | None = None  # The compiler's path. With the next, it leads to the disassembler.
    search_paths: tuple[tuple[str, str], ...] = ()  # Names and values, once `setup` has run. They are never stored.
    compiler_caches: tuple[tuple[str, str], ...] = ()  # The name and path of ccache and sccache, if they are installed.
    names_compiler_cache: bool = False  # The commands or the variables do.


def probe(
    settings: Settings, folder: Path, known: Toolchain | None = None, credentials: Mapping[str, str] | None = None
) -> Toolchain:
    """Runs `setup` once, in `folder`. The tiny link is saved where the toolchain proves to be `known`."""
    credentials, commands = credentials or {}, (settings.prepare, settings.setup, settings.build, settings.launcher)
    with scratch_folder(None) as scratch:
        secrets = Secrets.of_build(settings, credentials.values())
        shell = _Shell(folder, scratch, without_secrets(os.environ, credentials), secrets)
        try:
            shell = shell.after(settings.setup)
        except BadSettings as error:
            # It may still work on a compute node, where these variables steer the build all the same.
            return Toolchain(variables=steering(shell.environment, commands, folder), problem=str(error))
        compiler = settings.compiler or _guess(settings.build or "", shell.environment)
        found = Toolchain(
            compiler,
            variables=steering(shell.environment, commands, folder),
            program=_program(compiler or "", shell),
            search_paths=tuple((name, shell.environment[name]) for name in _SEARCH_PATHS if name in shell.environment),
            compiler_caches=tuple(detection.installed(commands, shell.environment).items()),
            names_compiler_cache=detection.is_named(commands, shell.environment),
        )
        if compiler is None:
            return found
        succeeded, version = shell.run(f"{compiler} --version")
        if not succeeded:
            return found._replace(problem=shell.secrets.mask(f"`{compiler} --version` failed: {_complaint(version)}"))
        found = found._replace(identity=_identity(compiler, version.replace(str(folder), ""), shell))
        if known and (known.compiler, known.identity, known.variables) == (compiler, found.identity, found.variables):
            return found._replace(takes_option=known.takes_option)
        if settings.stabilize == "off":
            return found
        return found._replace(takes_option=_takes(compiler, version, settings.stabilize_option, shell))


def environment_after(setup: str | None, folder: Path) -> dict[str, str]:
    """As a build's shell has it once `setup` has run in `folder`. Raises BadSettings."""
    with scratch_folder(None) as scratch:
        shell = _Shell(folder, scratch, without_secrets(os.environ), Secrets.of(os.environ, [setup]))
        return shell.after(setup).environment


class _Shell(NamedTuple):
    cwd: Path
    scratch: Path
    environment: dict[str, str]
    secrets: Secrets

    def run(self, script: str) -> tuple[bool, str]:
        job = Script(script, self.cwd, self.scratch, _LIMIT_SECONDS, environment=self.environment)
        return job.run() == Ending("exited", 0), job.log.read_text(errors="replace")

    def after(self, setup: str | None) -> "_Shell":
        """Raises BadSettings."""
        if not setup:
            return self
        last, done = self.scratch / "last", self.scratch / "done"
        succeeded, output = self.run(f"trap {shlex.quote(dumping(last))} EXIT\n{evaluated(setup)}\n{dumping(done)}")
        secrets = self.secrets | Secrets.of(dumped(last) | dumped(done))
        if not (succeeded and dumped(done)):
            raise BadSettings(f"`setup` failed: {_complaint(secrets.mask(output))}")
        return self._replace(environment=dumped(done), secrets=secrets)


def _guess(build: str, environment: dict[str, str]) -> str | None:
    """An LLVM compiler that the build command names, or else the environment. Fortran's comes first."""
    for words in (re.findall(r"[\w./+-]+", build), [environment.get(name, "") for name in _COMPILER_VARIABLES]):
        named = [word for word in words if _COMPILER_NAME.fullmatch(word.rpartition("/")[2])]
        if installed := [word for word in named if shutil.which(word, path=environment.get("PATH"))]:
            return min(installed, key=lambda compiler: "flang" not in compiler)
    return None


def _program(compiler: str, shell: _Shell) -> str | None:
    name = Template(next(iter(compiler.split()), "").strip('"')).safe_substitute(shell.environment)
    return str(shell.cwd / name) if "/" in name else shutil.which(name, path=shell.environment.get("PATH"))


def _identity(compiler: str, version: str, shell: _Shell) -> str:
    """Nightly compilers share version lines, and a wrapper script adds flags, so the program itself counts too."""
    checksum = hashlib.sha256(version.encode())
    with suppress(OSError), Path(_program(compiler, shell) or "").open("rb") as file:
        checksum.update(file.read(1 << 20) + str(file.seek(0, os.SEEK_END)).encode())
    first_line = shell.secrets.mask(version).strip().partition("\n")[0]
    return f"{first_line} [{checksum.hexdigest()[:12]}]"


def _takes(compiler: str, version: str, option: str, shell: _Shell) -> bool | None:
    if re.search("flang|fortran", version, re.IGNORECASE):
        samples = [_FORTRAN]
    else:
        samples = [_HIP] if "hip" in compiler.rpartition("/")[2] else [_C, _HIP]
    for sample in samples:
        source, program = shell.scratch / sample.file, shell.scratch / "probe"
        source.write_text(sample.source)
        files = shlex.join([str(source), "-o", str(program)])
        link = f"{compiler} {sample.flags} --offload-arch=gfx90a {files}"
        succeeded, output = shell.run(f"{stabilize.exports(option)}\n{link}")
        if succeeded and program.exists() and stabilize.mark(option).encode() in program.read_bytes():
            return True
        # The flang of ROCm 7.0 and 7.1 ignores the override variables, so only its command line draws a refusal.
        if succeeded:
            output = shell.run(f"{link} {shlex.join(stabilize.link_flags(option))}")[1]
        if any(stabilize.is_refusal(line, option) for line in output.splitlines()):
            return False
        if succeeded:
            return None
    return None


def _complaint(output: str) -> str:
    """Lmod follows its error with a page of hints."""
    lines = output.strip().splitlines() or ["it printed nothing"]
    return next((line for line in lines if "error" in line.lower()), lines[-1])
