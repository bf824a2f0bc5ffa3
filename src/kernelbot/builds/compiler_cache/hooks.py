"""Puts `launcher.bash` between a build and its compiler cache, and reads what it noted."""

import hashlib
import os
import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

from kernelbot.builds import record
from kernelbot.builds.compiler_cache.server import private_address
from kernelbot.builds.compiler_cache.store import FOLDER_VARIABLES, MAX_OBJECT_BYTES, CompilerCache
from kernelbot.builds.shell.commands import Instruments
from kernelbot.git.workspace import Checkout
from kernelbot.model.paths import DOCUMENT

_PROGRAMS = {
    "ccache/kernelbot-ccache": "launcher.bash",
    "sccache/sccache": "launcher.bash",
    "meson/meson": "meson.bash",
    "start": "start.bash",
}
_COMPILED_ALONE = re.compile(r"\.(c|cc|cpp|cxx|hip|cu|f|f90)$", re.IGNORECASE)


@dataclass(frozen=True)
class Hooks:
    checkout: Checkout
    programs: Mapping[str, str]  # The path of each that is known to be installed.
    cache: CompilerCache | None  # Without one, everything is compiled.
    workspace: Path  # Nothing in it outlasts the run.
    bypassed: bool = False

    @property
    def _notes(self) -> Path:
        return self.checkout.root / record.FOLDER

    @property
    def _folder(self) -> Path:
        return self._notes / "cache"

    @contextmanager
    def installed(self) -> Iterator[Instruments]:
        """Raises OSError."""
        for name, source in _PROGRAMS.items():
            (self._folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self._folder / name).write_bytes(files(__package__).joinpath(source).read_bytes())
            (self._folder / name).chmod(0o700)
        sccache = str(self._folder / "sccache/sccache")
        with private_address() as hooked, private_address() as unhooked:
            (self._folder / "settings").write_bytes(os.fsencode(_assignments(self._settings() | hooked)))
            folder, automatic = shlex.quote(str(self._folder)), "yes" if self.cache and self.cache.automatic else "''"
            named = (shlex.quote(self.programs.get(program, "")) for program in ("ccache", "sccache"))
            yield Instruments(
                f"{_assignments(unhooked, 'export ')}. {folder}/start {folder} {automatic} {' '.join(named)}",
                closing=f"[ ! -e {folder}/../sccache.started ] || {shlex.quote(sccache)} --stop-server >/dev/null 2>&1",
                replaced={self.programs["sccache"]: sccache}
                if "sccache" in self.programs and " " not in sccache
                else {},
            )

    def counts(self) -> tuple[int, int]:
        """How many objects were reused, and how many the cache was asked for."""
        reused, compiled = (len(list(self._notes.glob(f"*.{kind}"))) for kind in ("reused", "compiled"))
        return reused, reused + compiled

    def confuses_kernels(self) -> bool:
        """Whether a reused OpenMP kernel has the name of another source's, so that the linker keeps only one.

        The name holds its file's inode, which another file may have been given since.
        """
        sources = defaultdict(set)
        reused = list(record.noted_regions(self._notes, "reused"))
        for region, source in (*reused, *record.noted_regions(self._notes, "compiled")):
            sources[region].add(source)
        return any(len(sources[region]) > 1 for region, _ in reused)

    def _settings(self) -> dict[str, str]:
        cache = None if self.bypassed else self.cache
        scratch = self.checkout.root.parent
        settings = {
            "bypassed": _yes(not cache),
            "writable": _yes(bool(cache and cache.writable)),
            "mounted": _yes(not cache or cache.mounted),
            "scratch": str(scratch),
            "workspace": str(self.workspace),
            "layout": _layout(self.checkout.files),
        }
        for program in FOLDER_VARIABLES:
            settings[f"{program}_folder"] = str(cache.folders[program] if cache else scratch / program)
            settings[f"{program}_capacity"] = "" if cache and program in cache.own else f"{MAX_OBJECT_BYTES >> 30}G"
        return settings


def _layout(tracked: list[str]) -> str:
    """Changes when a file comes or goes that an `#include` could find in place of another."""
    names = Counter(file.rpartition("/")[2] for file in tracked)
    includable = (
        file
        for file in sorted(tracked)
        if names[file.rpartition("/")[2]] > 1 or not (_COMPILED_ALONE.search(file) or _is_prose(file))
    )
    return hashlib.sha256(os.fsencode("\0".join(includable))).hexdigest()[:16]


def _is_prose(file: str) -> bool:
    return bool(DOCUMENT.search(file.rpartition("/")[2]))


def _assignments(values: Mapping[str, str], prefix: str = "") -> str:
    return "".join(f"{prefix}{name}={shlex.quote(value)}\n" for name, value in values.items())


def _yes(is_so: bool) -> str:
    return "yes" if is_so else ""
