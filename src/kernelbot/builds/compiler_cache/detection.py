"""Whether a build can reach a compiler cache, and whether it is likely to use one."""

import os
import re
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path

from kernelbot.builds.compiler_cache.store import FOLDER_VARIABLES
from kernelbot.git import submodules
from kernelbot.git.repository import Repository
from kernelbot.model.paths import DOCUMENT

_BY_PATH = re.compile(r"(?<![\w$})./-])/[\w./+-]*ccache(?![\w./+-])")
_NAMED = re.compile(r"\bs?ccache(?![\w./-])|/lib(64)?/ccache/")
_COMMAND_VARIABLE = re.compile(r"CC|CXX|HIPCC|HIPCXX|CMAKE_\w+_COMPILER_LAUNCHER")


def installed(commands: Iterable[str | None], environment: Mapping[str, str]) -> dict[str, str]:
    """The path of each program: the one that the build spells out, or else the one on PATH."""
    on_path = (shutil.which(program, path=environment.get("PATH")) for program in FOLDER_VARIABLES)
    spelt_out = (path for text in _texts(commands, environment) for path in _BY_PATH.findall(text))
    paths = (path for path in (*on_path, *spelt_out) if path and Path(path).is_file() and os.access(path, os.X_OK))
    return {Path(path).name: path for path in paths if Path(path).name in FOLDER_VARIABLES}


def is_named(commands: Iterable[str | None], environment: Mapping[str, str]) -> bool:
    """A folder of links that pass for compilers is named on PATH."""
    return any(map(_NAMED.search, _texts(commands, environment))) or any(
        Path(folder).name == "ccache" for folder in os.get_exec_path(environment)
    )


def is_used_by(repository: Repository, commit: str) -> bool:
    """By its own files, or because kernelbot puts it into CMake's and Meson's builds."""
    naming = repository.ask("grep", "-lIE", "ccache([^[:alnum:]_./-]|$)", commit) or ""
    files = (line.partition(":")[2] for line in naming.splitlines())
    return not all(map(DOCUMENT.search, files)) or any(
        file.rpartition("/")[2] in ("CMakeLists.txt", "meson.build")
        for file in submodules.tracked_files(repository, commit)
    )


def _texts(commands: Iterable[str | None], environment: Mapping[str, str]) -> list[str]:
    return [
        *filter(None, commands),
        *(value for name, value in environment.items() if _COMMAND_VARIABLE.fullmatch(name)),
    ]
