"""The changes that a build tool cannot be trusted to follow, and that therefore need a new checkout.

Make compares times and nothing else. CMake and Meson keep the options of their first run. None of them removes the
object or module file of a source that is gone.
"""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path

from kernelbot.build import patterns
from kernelbot.build.file_kinds import BUILD_FILE, COMPILER_FLAG, DOCUMENT
from kernelbot.build.incremental.dependents import modules_in
from kernelbot.build.incremental.state import State, environment
from kernelbot.build.sources.files import FORTRAN_NAME, is_source
from kernelbot.git.repository import Repository
from kernelbot.git.working_tree import COMPILED
from kernelbot.git.workspace import Blob
from kernelbot.model.settings import SETTINGS_FILE, Settings

_STEERS_A_BUILD = re.compile(
    r"(.*/)?([^/]*\.(mak|m4|patch|diff|ninja|gmk)|meson(_options\.txt|\.options)|\.gitattributes|\.gitmodules)"
)
_SHELL_SCRIPT = (".sh", ".bash")
# A line of a build file or command that runs the files which it names, or takes options from them.
_READS = re.compile(
    r"^\s*-?s?include\b|\$\(\s*(shell|file|cat|<)|`|\bfile\s*\(\s*(READ|STRINGS)|(^|[;&|])\s*(source|\.)\s|\s@[\w$.]",
    re.IGNORECASE,
)
_RUN_BY_A_COMMAND = re.compile(
    r"(?:\b(?:sh|bash|python[\d.]*|perl)\s+(?:-\w+\s+)*|\s-[fCP]\s*|-(?:file|toolchain)[= ]|_FILE=)([^\s;&|]+)"
    r"|(?:^|[;&|])\s*([\w.-]*/[\w./-]+)",
    re.MULTILINE,
)
_VARIABLE = re.compile(r"\$[({]\w+[)}]|\$\w+|%")
_READS_A_VARIABLE = re.compile(r"""(?:\$[({]?|\bENV\{|\bifn?def\s+|\b(?:environ|getenv)\W+(?:get\W+)?)(\w+)""")
# These differ from one terminal or job to the next. The toolchain stands for the search paths.
_OF_THE_SESSION = re.compile(
    r"_|(OLD)?PWD|SHLVL|TERM.*|COLUMNS|LINES|DISPLAY|HOST(NAME)?|TMP(DIR)?|(LD_LIBRARY_)?PATH|(SSH|SLURM|PBS|LSB|XDG)_.*"
)
_WORD = re.compile(r"[\w.*/+-]+")
_LARGEST_TEXT = 1 << 22


def is_document(path: str) -> bool:
    return bool(DOCUMENT.search(path)) and not is_source(path)


@dataclass
class Doubts:
    """Of the step from what the checkout at `root` holds to the files that are `wanted`."""

    root: Path
    held: State
    wanted: Mapping[str, Blob]
    untracked: Collection[str]
    store: Repository
    settings: Settings

    def first(self) -> str | None:
        """A clause for the user."""
        return next(self._all(), None)

    def _all(self) -> Iterator[str]:
        for name in sorted({name for name, _ in environment().items() ^ self.held.environment.items()}):
            if not _OF_THE_SESSION.fullmatch(name) and name in self._variables:
                yield f"the build reads the variable {name}, and it changed"
        for path in sorted(self.held.files.keys() | self.wanted.keys()):
            old, new = self.held.files[path].blob if path in self.held.files else None, self.wanted.get(path)
            if old == new or is_document(path) or path == SETTINGS_FILE:  # The settings choose the checkout.
                continue
            if any(blob and not blob.is_file for blob in (old, new)):
                yield f"the link or submodule {path} changed"
            elif self._steers_the_build(path):
                yield f"{path} steers the build, and it changed"
            elif path not in self.untracked and self._is_committed_product(path):
                yield f"{path} may be a product of the build, and it changed"
            elif new is None and self._may_have_left_products(path):
                yield f"{path} is gone, and what was built from it would stay"
            elif old and new and (doubt := self._of_an_edit(path, new)):
                yield doubt

    def _steers_the_build(self, path: str) -> bool:
        if path.endswith(_SHELL_SCRIPT):  # Most of them run tests or jobs.
            return _is_among(path, self._named)
        if BUILD_FILE.fullmatch(path) or _STEERS_A_BUILD.fullmatch(path):
            return True
        if is_source(path):  # A Makefile may include `arch.inc`, but it only lists `*.f90`.
            return path.endswith(".inc") and _is_among(path, self._read)
        return not path.endswith(".d") and _is_among(path, self._read)

    def _is_committed_product(self, path: str) -> bool:
        is_new_binary = path not in self.held.files and patterns.leads_to(path, self.settings.binaries)
        return path.endswith(COMPILED) or path in self.held.products or (is_new_binary and not is_source(path))

    def _may_have_left_products(self, path: str) -> bool:
        return is_source(path) or _is_among(path, self._named)

    def _of_an_edit(self, path: str, new: Blob) -> str | None:
        is_fortran = FORTRAN_NAME.search(path)
        if not is_fortran and (is_source(path) or path in self.untracked):
            return None
        if not (before := self._text(path)):
            return None
        after = self.store.run("cat-file", "blob", new.name).decode(errors="replace")
        if not is_fortran:
            differ = COMPILER_FLAG.findall(before) != COMPILER_FLAG.findall(after)
            return f"the compiler flags in {path} changed" if differ else None
        lost = min(modules_in(before) - modules_in(after), default=None)
        return lost and f"{path} no longer defines {lost}, whose module file would stay"

    @cached_property
    def _commands(self) -> str:
        return "\n".join(filter(None, (self.settings.prepare, self.settings.setup, self.settings.build)))

    @cached_property
    def _lines(self) -> list[str]:
        """Of the commands and the build files, without comments."""
        texts = [self._commands, *(self._text(path) for path in self.held.files if BUILD_FILE.fullmatch(path))]
        lines = (line for text in texts for line in text.replace("\\\n", " ").splitlines())
        return [line for line in lines if not line.lstrip().startswith("#")]

    @cached_property
    def _named(self) -> set[str]:
        return _names_in(self._lines)

    @cached_property
    def _variables(self) -> set[str]:
        return {name for line in self._lines for name in _READS_A_VARIABLE.findall(line)}

    @cached_property
    def _read(self) -> set[str]:
        """The files that the build runs, or takes options from."""
        run = ("".join(found) for found in _RUN_BY_A_COMMAND.findall(self._commands))
        return _names_in([*run, *filter(_READS.search, self._lines)])

    def _text(self, path: str) -> str:
        """Empty for a file that is no text."""
        with suppress(OSError):
            if (self.root / path).stat().st_size <= _LARGEST_TEXT:
                data = (self.root / path).read_bytes()
                return "" if b"\0" in data else data.decode(errors="replace")
        return ""


def _names_in(lines: Iterable[str]) -> set[str]:
    """The words that may be paths. A variable becomes a wildcard, and where a path begins is left open."""
    words = (word for line in lines for word in _WORD.findall(_VARIABLE.sub("*", line)))
    return {re.sub(r"^([.*]*/)+", "", word) for word in words if word.strip("*./-")}


def _is_among(path: str, names: Iterable[str]) -> bool:
    rooted = f"/{path}"
    return any(fnmatchcase(rooted, f"*/{name}") if "*" in name else rooted.endswith(f"/{name}") for name in names)
