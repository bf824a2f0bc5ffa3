"""Which changes a build tool can be trusted to follow, and which need a new checkout.

Make compares times and nothing else. CMake and Meson keep the options of their first run. None of them removes the
object or module file of a source that is gone.
"""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path, PurePosixPath

from kernelbot.builds import products
from kernelbot.builds.incremental.checkouts import State, environment
from kernelbot.git.repository import GitError, Repository
from kernelbot.git.workspace import COMPILED, Blob
from kernelbot.model.paths import BUILD_FILE, COMPILER_FLAG, DOCUMENT
from kernelbot.settings.schema import SETTINGS_FILE, Settings
from kernelbot.source.files import FORTRAN_NAME, is_source

_INCLUDE = re.compile(r"""\s*(?:#[:\s]*)?include\s*["'<]([^"'>]+)""", re.IGNORECASE)
_MODULE = re.compile(r"^[ \t]*(?:module|submodule[ \t]*\([^)]*\))[ \t]+(\w+)[ \t]*(?:[!;\r]|$)", re.I | re.MULTILINE)
_USE = re.compile(r"\s*(?:use\b\s*(?:,\s*\w+\s*)?(?:::)?|submodule\s*\()\s*(\w+)", re.IGNORECASE)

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


def modules_in(source: str) -> set[str]:
    return {name.lower() for name in _MODULE.findall(source)}


def includers(root: Path, changed: Iterable[str]) -> set[str]:
    """The sources that include one of `changed`, at any depth."""
    spellings = defaultdict(list)
    for file, line in _lines(root, "include"):
        if found := _INCLUDE.match(line):
            parts = [part for part in PurePosixPath(found[1]).parts if part != ".."]
            spellings[found[1].rpartition("/")[2]].append(("/" + "/".join(parts), file))
    reached, waiting = set(), list(changed)
    while waiting:
        path = waiting.pop()
        for ending, file in spellings[path.rpartition("/")[2]]:
            if f"/{path}".endswith(ending) and file not in reached:
                reached.add(file)
                waiting.append(file)
    return reached


def behind_their_modules(root: Path, times: Mapping[str, int], since: int) -> set[str]:
    """The sources whose object is older than a module file that they use, and those that use theirs in turn.

    `times` has what the builds wrote. A compiler writes a module file only when its content changes.
    """
    modules = _newest(times, ".mod")
    if not (rewritten := {name: time for name, time in modules.items() if time > since}):
        return set()
    objects = _newest(times, ".o")
    users: dict[str, set[str]] = defaultdict(set)  # By module.
    defined: dict[str, set[str]] = defaultdict(set)  # By file.
    for file, line in _lines(root, "use", "module"):
        if FORTRAN_NAME.search(file):
            defined[file] |= modules_in(line)
            if used := _USE.match(line):
                users[used[1].lower()].add(file)
    waiting = [
        file for name, time in rewritten.items() for file in users[name] if objects.get(_stem(file), time) < time
    ]
    behind = set()
    while waiting:
        if (file := waiting.pop()) not in behind:
            behind.add(file)
            waiting += [user for name in defined[file] for user in users[name]]
    return behind


def not_compiled(edited: Iterable[str], before: Mapping[str, int], after: Mapping[str, int]) -> list[str]:
    """The sources that have an object of their name, and none that the build wrote between these two listings."""
    objects = {path: time for path, time in after.items() if path.endswith(".o")}
    stale = set(map(_stem, objects)) - {_stem(path) for path, time in objects.items() if time != before.get(path)}
    return sorted(path for path in edited if is_source(path) and _stem(path) in stale)


def _newest(times: Mapping[str, int], suffix: str) -> dict[str, int]:
    """By stem, since a build may put its products anywhere."""
    return {
        _stem(path): times[path] for path in sorted((p for p in times if p.endswith(suffix)), key=times.__getitem__)
    }


def _stem(path: str) -> str:
    return path.rpartition("/")[2].partition(".")[0].lower()


def _lines(root: Path, *words: str) -> Iterator[tuple[str, str]]:
    """Those of the sources that hold one of the words. Git finds a word ten times as fast as a pattern."""
    plain = ("--no-color", "--no-line-number", "--no-column", "--full-name")  # Whatever the user's git settings say.
    try:
        found = Repository(root).run("grep", "--recurse-submodules", *plain, "-zIiF", *(f"-e{word}" for word in words))
    except GitError:  # Nothing matches.
        return
    for record in found.split(b"\n"):
        file, _, line = map(os.fsdecode, record.partition(b"\0"))
        if is_source(file):
            yield file, line.removeprefix("\ufeff")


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
        is_new_binary = path not in self.held.files and products.leads_to(path, self.settings.binaries)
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
