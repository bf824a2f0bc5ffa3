"""Finds each kernel's file and line in the checkout that was just built."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from msgspec.structs import replace

from kernelbot.build.sources.c_family import CFamily
from kernelbot.build.sources.fortran import Fortran
from kernelbot.build.sources.text import Extent, Text
from kernelbot.git.workspace import Checkout
from kernelbot.model import names, symbols
from kernelbot.model.errors import BadInput
from kernelbot.model.regions import Region
from kernelbot.model.result import Failure
from kernelbot.model.snapshot import Kernel, Snapshot

_MAX_SOURCE_BYTES = 1 << 25
_INODE_MASK = 0xFFFFFFFF  # Some compilers keep only these bits.
_FORTRAN_NAME = re.compile(r"\.(f(90|95|03|08|18|77|or|tn|pp|ypp)?|fy90|inc)(\.\w+)?$", re.IGNORECASE)
_FIXED_FORM_NAME = re.compile(r"\.(f|for|ftn|f77)$", re.IGNORECASE)
_C_NAME = re.compile(r"\.(c|cc|cpp|cxx|c\+\+|h|hh|hpp|hxx|hip|cu|cuh|inl|ipp|tpp|tcc)(\.\w+)?$", re.IGNORECASE)
_FREE_FORM_SIGN = re.compile(r"^ {0,4}(module|subroutine|program|function|end|use|implicit)\b", re.I | re.MULTILINE)
_LINE_MARKER = re.compile(r'#\s*(?:line\s+)?(\d+)\s+"([^"]+)"')
_FORTRAN_PROCEDURE = re.compile(r"\b(?:subroutine|function|program|procedure)[ \t]+(\w+)", re.IGNORECASE)


class _Place(NamedTuple):
    file: str
    line: int
    extent: Extent | None


class Sources:
    """Reads a file only when a kernel leads to it. A kernel whose place is in doubt gets none."""

    def __init__(self, checkout: Checkout) -> None:
        self._root = checkout.root
        self._tracked = set(checkout.files)
        self._texts: dict[str, Text] = {}
        self._debug_lines: dict[str, dict[str, tuple[str, int]]] = {}

    def mapped(self, snapshot: Snapshot) -> Snapshot:
        places: dict[tuple[str, str], _Place | None] = {}
        kernels = []
        for kernel in snapshot.kernels:
            key = kernel.binary, kernel.symbol
            if key not in places:
                places[key] = self._region(kernel.symbol) or self._function(kernel)
            place = places[key]
            kernels.append(replace(kernel, file=place.file, line=place.line) if place else kernel)
        regions = {Region(file, line, *extent) for file, line, extent in filter(None, places.values()) if extent}
        return replace(snapshot, kernels=kernels, regions=tuple(sorted(regions, key=lambda r: (r.file, r.line))))

    def placed(self, failure: Failure) -> Failure:
        """Gives a failure that names a kernel the kernel's place."""
        place = self._region(failure.kernel) if failure.kernel else None
        return replace(failure, file=place.file, line=place.line) if place else failure

    def locate(self, path: str) -> str | None:
        """The tracked file that a compiler means, from whichever folder it ran in."""
        normal = PurePosixPath(os.path.normpath(path))
        if normal.is_absolute():
            # A compute node may mount the checkout elsewhere, but under the same two folders.
            inside = str(normal).partition(f"/{self._root.parent.name}/{self._root.name}/")[2]
            return inside if inside in self._tracked else None
        ending = "/".join(part for part in normal.parts if part != "..")
        if ending in self._tracked:
            return ending
        files = [file for file in self._by_name[normal.name] if file.endswith(f"/{ending}")]
        return files[0] if len(files) == 1 else None

    def _region(self, symbol: str) -> _Place | None:
        parts = symbols.parse(symbol)
        if parts.line is None:
            return None
        # The symbol's device number is the compute node's, so only the inode counts.
        path = None if parts.inode is None else self._by_inode.get(parts.inode & _INODE_MASK)
        origin = (path, parts.line) if path is None or path in self._tracked else self._origin(path, parts.line)
        if origin[0] and (extent := self._text(origin[0]).region(origin[1])):
            return _Place(origin[0], origin[1], extent)
        if path in self._tracked and path and self._mentions(path, symbol):
            return _Place(path, parts.line, None)
        files = self._files_that_mention(symbol)
        found = [_Place(file, parts.line, extent) for file in files if (extent := self._text(file).region(parts.line))]
        # A generated file's lines are a template's only if it is a plain copy.
        if path and path not in self._tracked and _is_source(path):
            generated = self._text(path).region(parts.line)
            found = [place for place in found if generated is None or place.extent == generated]
        return found[0] if len(found) == 1 else None

    def _function(self, kernel: Kernel) -> _Place | None:
        if symbols.parse(kernel.symbol).line is not None:
            return None
        path, line = self._debug_information(kernel.binary).get(kernel.symbol, ("", 0))
        if not (file := self.locate(path) if path else None):
            definitions = self._kernel_functions.get(_plain_name(kernel.symbol), []) if self._kernel_functions else []
            if path or len(definitions) != 1:
                return None
            file, line = definitions[0]
        text = self._text(file)
        return _Place(file, line, text.function(line) if isinstance(text, CFamily) else None)

    def _origin(self, generated: str, line: int) -> tuple[str | None, int]:
        """Follows the line markers that the compiler could not."""
        above = self._read(generated).split("\n")[: line - 1] if _is_source(generated) else []
        for distance, text in enumerate(reversed(above)):
            if marker := _LINE_MARKER.match(text):
                return self.locate(marker[2]), int(marker[1]) + distance
        return None, line

    def _mentions(self, file: str, symbol: str) -> bool:
        return _plain_name(symbol).lower() in self._read(file).lower()

    def _files_that_mention(self, symbol: str) -> list[str]:
        name = _plain_name(symbol)
        return self._fortran_procedures.get(name.lower()) or self._c_functions.get(name, [])

    def _debug_information(self, binary: str) -> dict[str, tuple[str, int]]:
        if binary not in self._debug_lines:
            from kernelbot.binary import debuginfo  # It is slow to import, and OpenMP has no need of it.

            self._debug_lines[binary] = {}
            with suppress(BadInput):
                self._debug_lines[binary] = debuginfo.locations(self._root / binary)
        return self._debug_lines[binary]

    def _text(self, file: str) -> Text:
        if file not in self._texts:
            source = self._read(file)
            if _is_fortran(file, source):
                fixed_form = bool(_FIXED_FORM_NAME.search(file)) and not _FREE_FORM_SIGN.search(source)
                self._texts[file] = Fortran(source, fixed_form)
            else:
                self._texts[file] = CFamily(source)
        return self._texts[file]

    def _read(self, file: str) -> str:
        path = self._root / file
        with suppress(OSError):
            if path.is_file() and not path.is_symlink() and path.stat().st_size <= _MAX_SOURCE_BYTES:
                return path.read_text(encoding="utf-8-sig", errors="replace")
        return ""

    def _sources(self, name: re.Pattern[str]) -> Iterator[tuple[str, str]]:
        return ((file, self._read(file)) for file in sorted(self._tracked) if name.search(file))

    @cached_property
    def _by_name(self) -> defaultdict[str, list[str]]:
        files = defaultdict(list)
        for file in self._tracked:
            files[file.rpartition("/")[2]].append(file)
        return files

    @cached_property
    def _by_inode(self) -> dict[int, str]:
        files: dict[int, str] = {}
        for folder, children, file_names in os.walk(self._root):
            children[:] = set(children) - {".git"}
            for path in (Path(folder, name) for name in file_names):
                file = str(path.relative_to(self._root))
                with suppress(OSError):
                    inode = path.lstat().st_ino & _INODE_MASK
                    if file in self._tracked or inode not in files:  # Of hard links, the tracked one counts.
                        files[inode] = file
        return files

    @cached_property
    def _fortran_procedures(self) -> dict[str, list[str]]:
        files = defaultdict(list)
        for file, source in self._sources(_FORTRAN_NAME):
            for name in {name.lower() for name in _FORTRAN_PROCEDURE.findall(source)}:
                files[name].append(file)
        return files

    @cached_property
    def _c_functions(self) -> dict[str, list[str]]:
        files = defaultdict(list)
        for file, source in self._sources(_C_NAME):
            for name in set(re.findall(r"\b(\w+)\s*\(", source)) if "omp target" in source else ():
                files[name].append(file)
        return files

    @cached_property
    def _kernel_functions(self) -> dict[str, list[tuple[str, int]]]:
        definitions = defaultdict(list)
        for file, source in self._sources(_C_NAME):
            if re.search(r"__global__|\(\(global\)\)", source) and isinstance(text := self._text(file), CFamily):
                for name, line in text.kernel_functions():
                    definitions[name].append((file, line))
        return definitions


def _is_source(file: str) -> bool:
    return bool(_FORTRAN_NAME.search(file) or _C_NAME.search(file))


def _is_fortran(file: str, source: str) -> bool:
    """Included files of both languages end in `.inc` or `.h`."""
    if file.endswith((".inc", ".h")) or not _is_source(file):
        return bool(re.search(r"^\s*([!c*]\$omp|end *(do|subroutine)\b)", source, re.IGNORECASE | re.MULTILINE))
    return bool(_FORTRAN_NAME.search(file))


def _plain_name(symbol: str) -> str:
    """The procedure's own name, without scopes, template arguments and parameters."""
    name, count = names.readable(symbol).replace("(anonymous namespace)", ""), 1
    while count:
        name, count = re.subn(r"<[^<>]*>|\([^()]*\)|\[[^][]*\]| #\d+", "", name)
    return re.split(r"[: ]", re.sub(r"( const| volatile| &+)+$", "", name))[-1]
