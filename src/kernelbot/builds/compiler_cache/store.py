"""Where ccache and sccache keep a project's objects, and what one build may do with them."""

import hashlib
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Self

from msgspec import Struct

from kernelbot.git.folders import files_under

MAX_OBJECT_BYTES = 10 << 30

FOLDER_VARIABLES = {"ccache": "CCACHE_DIR", "sccache": "SCCACHE_DIR"}
"""By program."""

_PROJECT_NAME = re.compile(r"[0-9a-f]{32}")


class CompilerCache(Struct, frozen=True):
    """As one build gets it."""

    folders: dict[str, Path]  # By program. A build may name its own, unless these are mounted.
    writable: bool = True
    automatic: bool = False  # CMake and Meson get it unasked, and a container gets its folders.
    own: tuple[str, ...] = ()  # The programs whose folder is the project's, and has a bound of its own.
    mounted: bool = False  # The build runs in a container, where nothing else lasts.
    checkouts: Path | None = None  # Where the checkout goes, if the work folder is new in each run.

    @classmethod
    def of(cls, objects: Path, origin: str, *, has_credentials: bool, writable: bool, automatic: bool) -> Self:
        """A head can read all of its folder. So no other repository shares that, nor what credentials have fetched."""
        project = hashlib.sha256(os.fsencode(f"{origin} {has_credentials}")).hexdigest()[:32]
        return cls({program: objects / project / program for program in FOLDER_VARIABLES}, writable, automatic)


def projects(objects: Path) -> list[Path]:
    """The folders there that kernelbot made."""
    return sorted(path for path in objects.glob("*") if _PROJECT_NAME.fullmatch(path.name) and not path.is_symlink())


def trim(objects: Path, capacity: int = MAX_OBJECT_BYTES) -> None:
    """The files used longest ago go. Each program bounds only its own folder, and does without a file that is gone."""
    files = [(project / file, status) for project in projects(objects) for file, status in files_under(project)]
    used = 0
    for path, status in sorted(files, key=lambda file: file[1].st_mtime_ns, reverse=True):
        used += status.st_size
        if used > capacity:
            with suppress(OSError):
                path.unlink()


def shut_out(environment: Mapping[str, str], scratch: Path) -> dict[str, str]:
    """The environment of a sandbox, in which `prepare`, `setup` and `run` write to no lasting cache."""
    kept = {
        name: value
        for name, value in environment.items()
        if not name.startswith("SCCACHE_") or name == "SCCACHE_CACHE_SIZE"
    }
    folders = {variable: str(scratch / program) for program, variable in FOLDER_VARIABLES.items()}
    read_only = {"CCACHE_READONLY": "kernelbot", "SCCACHE_LOCAL_RW_MODE": "READ_ONLY", "SCCACHE_CONF": os.devnull}
    return read_only | kept | folders
