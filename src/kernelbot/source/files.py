"""The files of a checkout that was just built: those that git tracks, and those that the build wrote."""

import os
import posixpath
import re
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path, PurePosixPath

from kernelbot.binary import elf, reading
from kernelbot.git.workspace import Checkout
from kernelbot.model.errors import BadInput
from kernelbot.source.c_text import CText
from kernelbot.source.fortran import Fortran

_MAX_SOURCE_BYTES = 1 << 25
_FILE_SYMBOL = 4  # STT_FILE, with local binding.
INODE_MASK = 0xFFFFFFFF  # Some compilers keep only these bits.
FORTRAN_NAME = re.compile(r"\.(f(90|95|03|08|18|77|or|tn|pp|ypp)?|fy90|inc)(\.\w+)?$", re.IGNORECASE)
_FIXED_FORM_NAME = re.compile(r"\.(f|for|ftn|f77)$", re.IGNORECASE)
C_NAME = re.compile(r"\.(c|cc|cpp|cxx|c\+\+|h|hh|hpp|hxx|hip|cu|cuh|inl|ipp|tpp|tcc)(\.\w+)?$", re.IGNORECASE)
_FREE_FORM_SIGN = re.compile(r"^ {0,4}(module|subroutine|program|function|end|use|implicit)\b", re.I | re.MULTILINE)
LINE_MARKER = re.compile(r'#\s*(?:line\s+)?(\d+)\s+"([^"]+)"')


class Files:
    def __init__(
        self,
        checkout: Checkout,
        compiled: Iterable[str] = (),
        former_roots: Iterable[str] = (),
        apart: Path | None = None,
    ) -> None:
        """`compiled` holds the absolute paths of all that the compilers are known to have read.

        `former_roots` are where the checkout lay when they did, if that was elsewhere. `apart` is a folder below the
        root that holds another side's checkout.
        """
        self.root = checkout.root
        self._roots = (str(self.root), *former_roots)
        self._apart = apart
        self.tracked = set(checkout.files)
        self.checksums: dict[str, int] = {}  # Of the files read so far.
        self._texts: dict[str, Fortran | CText] = {}
        self.compiled = set(filter(None, map(self.inside, compiled)))
        self._linked = cache(self._read_linked)

    def inside(self, path: str) -> str | None:
        """An absolute path's place in the checkout. A compute node may mount that elsewhere, under the same names."""
        normal = os.path.normpath(path)
        below = (normal.removeprefix(f"{root}/") for root in self._roots if normal.startswith(f"{root}/"))
        return next(below, None) or normal.partition(f"/{self.root.parent.name}/{self.root.name}/")[2] or None

    def locate(self, path: str) -> str | None:
        """The tracked file that a compiler means, from whichever folder it ran in."""
        normal = PurePosixPath(os.path.normpath(path))
        if normal.is_absolute():
            inside = self.inside(path)
            return inside if inside in self.tracked else None
        ending = "/".join(part for part in normal.parts if part != "..")
        if ending in self.tracked:
            return ending
        files = [file for file in self._tracked_by_name[normal.name] if file.endswith(f"/{ending}")]
        return files[0] if len(files) == 1 else None

    def included(self, spelling: str, by: str) -> list[str]:
        """The files that an include line may mean, since the compiler's search path is not known."""
        namesakes = self._by_name[spelling.rpartition("/")[2]]
        beside = posixpath.normpath(posixpath.join(posixpath.dirname(by), spelling))
        if beside in namesakes:
            return [beside]
        ending = "/".join(part for part in spelling.split("/") if part not in ("..", "."))
        files = [file for file in namesakes if file != by and f"/{file}".endswith(f"/{ending}")]
        files = [file for file in files if file in self.compiled] or files
        return [file for file in files if file in self.tracked] or files

    def built(
        self, twins: Iterable[str], binary: str | None, units: Callable[[str], Sequence[str]] = lambda file: [file]
    ) -> list[str]:
        """Which of several files that define one name were built. A sign that fits none of them says nothing.

        `units` gives the files that a compiler would be run on to read a header.
        """
        left = list(dict.fromkeys(twins))
        left = [file for file in left if file in self.compiled] or left
        if len(left) < 2:
            return left
        for signs in (self._linked(binary) if binary else set(), *self._sources_with_objects):
            left = [file for file in left if signs and not signs.isdisjoint(units(file))] or left
        return left

    def shown(self, file: str) -> str | None:
        """The file to send a reader to: itself, or the `.in` file that the build filled in."""
        if file in self.tracked:
            return file
        templates = [one for one in self._by_name[f"{file.rpartition('/')[2]}.in"] if one in self.tracked]
        return templates[0] if len(templates) == 1 else None

    def text(self, file: str) -> Fortran | CText:
        if file not in self._texts:
            source = self.read(file)
            if _is_fortran(file, source):
                self._texts[file] = Fortran(source, is_fixed_form(file, source))
            else:
                self._texts[file] = CText(source)
        return self._texts[file]

    def read(self, file: str) -> str:
        path = self.root / file
        with suppress(OSError):
            if path.is_file() and not path.is_symlink() and path.stat().st_size <= _MAX_SOURCE_BYTES:
                source = path.read_text(encoding="utf-8-sig", errors="replace")
                self.checksums[file] = zlib.crc32(source.encode())
                return source
        return ""

    def sources(self, name: re.Pattern[str]) -> Iterator[tuple[str, str]]:
        return ((file, self.read(file)) for file in sorted(self.tracked) if name.search(file))

    def _read_linked(self, binary: str) -> set[str]:
        """Clang leaves each source's name in the symbol table, without its folder. Flang does not."""
        path = self.root / binary
        with suppress(BadInput), reading.blaming(path):
            if (span := reading.load(path)).head(len(elf.ELF64)) == elf.ELF64:
                host = elf.parse(span)
                names = {
                    host.section(table.link).data.string(name).decode(errors="replace").rpartition("/")[2]
                    for table in host.of_kind(elf.SYMTAB)
                    for name, kind, *_ in table.data.table(elf.SYMBOL)
                    if kind == _FILE_SYMBOL
                }
                return {file for name in names for file in self._by_name[name]}
        return set()

    @cached_property
    def _sources_with_objects(self) -> tuple[set[str], set[str]]:
        """First those whose object repeats their folder and name, and then those whose object has only their name."""
        objects = [re.sub(r"CMakeFiles/[^/]+\.dir/", "", file) for file in self.untracked if file.endswith(".o")]
        sources = list(filter(is_source, self.by_inode.values())) if objects else []

        def having(parts: int) -> set[str]:
            endings = {tuple(path.removesuffix(".o").split("/")[-parts:]) for path in objects}
            stems = ((file, stem) for file in sources for stem in (file, file.rpartition(".")[0]))
            return {file for file, stem in stems if tuple(stem.split("/")[-parts:]) in endings}

        return having(2), having(1)

    @cached_property
    def _by_name(self) -> defaultdict[str, list[str]]:
        return _by_name([*sorted(self.tracked), *self.untracked])

    @cached_property
    def _tracked_by_name(self) -> defaultdict[str, list[str]]:
        """Needs no walk through the folders."""
        return _by_name(sorted(self.tracked))

    @cached_property
    def untracked(self) -> list[str]:
        return sorted(set(self.by_inode.values()) - self.tracked)

    @cached_property
    def by_inode(self) -> dict[int, str]:
        files: dict[int, str] = {}
        for folder, children, file_names in os.walk(self.root):
            children[:] = [child for child in children if child != ".git" and Path(folder, child) != self._apart]
            for path in (Path(folder, name) for name in file_names):
                file = str(path.relative_to(self.root))
                with suppress(OSError):
                    inode = path.lstat().st_ino & INODE_MASK
                    if file in self.tracked or inode not in files:  # Of hard links, the tracked one counts.
                        files[inode] = file
        return files


def is_source(file: str) -> bool:
    return bool(FORTRAN_NAME.search(file) or C_NAME.search(file))


def storable(file: str) -> str:
    """JSON cannot carry a name that is not UTF-8."""
    return os.fsencode(file).decode(errors="backslashreplace")


def is_fixed_form(file: str, source: str) -> bool:
    return bool(_FIXED_FORM_NAME.search(file)) and not _FREE_FORM_SIGN.search(source)


def nearest(files: Iterable[str], other: str) -> list[str]:
    """The files whose folders share the most names with another path."""
    parts = set(other.split("/"))
    shared = {file: len(parts.intersection(file.split("/")[:-1])) for file in files}
    most = max(shared.values(), default=0)
    return [file for file, count in shared.items() if count == most]


def _by_name(files: list[str]) -> defaultdict[str, list[str]]:
    named = defaultdict(list)
    for file in files:
        named[file.rpartition("/")[2]].append(file)
    return named


def _is_fortran(file: str, source: str) -> bool:
    """Included files of both languages end in `.inc` or `.h`."""
    if file.endswith((".inc", ".h")) or not is_source(file):
        return bool(re.search(r"^\s*([!c*]\$omp|end *(do|subroutine)\b)", source, re.IGNORECASE | re.MULTILINE))
    return bool(FORTRAN_NAME.search(file))
