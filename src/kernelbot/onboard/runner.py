"""What the workflow must say so that its job finds what this machine built with."""

import glob
import re
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from kernelbot.action.inputs import ContainerChoice
from kernelbot.onboard.compilers import Compiler
from kernelbot.onboard.quoting import without_home

ROCM = Path("/opt/rocm")
LOADS_MODULES = re.compile(r"(?:^|[;&|\s])(?:module\s+(?:load|add|swap|restore)|ml|spack\s+load)\s")

_ENGINES: tuple[ContainerChoice, ...] = ("docker", "podman", "apptainer")
# The image has its own of these, and a mount would hide them.
_SYSTEM_PREFIXES = (Path("/"), Path("/usr"), Path("/usr/local"))
_IN_THE_IMAGE = re.compile(r"(ld-linux.*|lib(c|m|mvec|dl|rt|pthread|gcc_s|stdc\+\+|gomp|atomic|quadmath))\.so.*")


class Runner(NamedTuple):
    container: ContainerChoice
    toolchain: tuple[str, ...] = ()
    obstacle: str | None = None  # Why the build would fail in the default image, as a clause.


class Needs(NamedTuple):
    """What a build takes from this machine."""

    commands: str
    compilers: Sequence[Compiler]
    tools: Sequence[Path] = ()
    libraries: Sequence[str] = ()


def choose(needs: Needs, container: ContainerChoice | None, *, tried: bool) -> Runner:
    """Only a trial gives reason to do without the container, or to prefer the engine that is here."""
    obstacle = next(_obstacles(needs), None)
    if container is None and tried:
        engine = next((engine for engine in _ENGINES if shutil.which(engine)), None)
        obstacle = obstacle or (None if engine else "this machine has no Docker, Podman or Apptainer")
        container = "none" if obstacle else engine
    if container == "none":
        programs = [*(compiler.program for compiler in needs.compilers if compiler.program), *needs.tools]
        prefixes = [prefix_of(program) for program in programs if program.parent.name == "bin"]
        return Runner("none", _listed([each for each in prefixes if each not in _SYSTEM_PREFIXES]), obstacle)
    return Runner(container or "docker", _listed(list(filter(can_be_mounted, _folders(needs)))), obstacle)


def prefix_of(program: Path) -> Path:
    return program.parent.parent if program.parent.name == "bin" else program.parent


def can_be_mounted(folder: Path) -> bool:
    """A system's package also needs that system's libraries, and a home folder holds secrets."""
    is_packaged = folder in _SYSTEM_PREFIXES or any(folder.is_relative_to(top) for top in ("/usr/lib", "/usr/lib64"))
    return not (is_packaged or (Path.home() / ".local").is_relative_to(folder))


def folders_of(program: Path, version: str) -> list[Path]:
    """Its own, and that of the compiler behind it if it is a wrapper. LLVM's tell that with their version."""
    behind = [prefix_of(Path(folder.strip(), "driver")) for folder in re.findall(r"(?m)^InstalledDir: (.*)", version)]
    own = prefix_of(program)
    return [own, *(folder for folder in behind if not folder.resolve().is_relative_to(own.resolve()))]


def _folders(needs: Needs) -> list[Path]:
    return [folder for compiler in needs.compilers for folder in _beyond_rocm(compiler)]


def _beyond_rocm(compiler: Compiler) -> list[Path]:
    """The action mounts ROCm unasked, and its packages link their compilers into /usr/bin."""
    program = compiler.program
    if program is None or (ROCM / "bin" / program.name).resolve() == program.resolve():
        return []
    return folders_of(program, compiler.version)


def _obstacles(needs: Needs) -> Iterator[str]:
    if LOADS_MODULES.search(needs.commands):
        yield "the build loads modules, which a container lacks"
    for compiler in needs.compilers:
        for folder in _beyond_rocm(compiler):
            if not can_be_mounted(folder):
                yield f"{compiler.command} is installed in {folder}, which a container cannot be given"
    mounted = [folder.resolve() for folder in (*_folders(needs), ROCM)]
    for name in needs.libraries:
        pattern = glob.escape(Path(name).name)
        if not (_IN_THE_IMAGE.fullmatch(name) or any(any(folder.rglob(pattern)) for folder in mounted)):
            yield f"the build links {name}, which the default image lacks"


def _listed(folders: Sequence[Path]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(without_home(str(folder), "$HOME") for folder in folders))
