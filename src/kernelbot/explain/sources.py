"""The source files behind one build, as far as they are at hand, and the private arrays that they declare."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

from kernelbot.git.repository import GitError, Repository
from kernelbot.git.workspace import Checkout
from kernelbot.model.explanation import (
    DeclaredArray,
)
from kernelbot.model.source import Definition, PrivateArray, SourceGraph
from kernelbot.source.files import Files, is_source

# A default kind is left out, since a flag can change it.
_FORTRAN_TYPE = re.compile(
    r"\s*(real|integer|logical|complex)\s*(?:\*\s*(\d+)|\(\s*(?:kind\s*=\s*)?(\w+)\s*\))", re.IGNORECASE
)
_FORTRAN_KINDS = {"real32": 4, "real64": 8, "int32": 4, "int64": 8, "c_float": 4, "c_double": 8, "c_int": 4}
_C_TYPE = re.compile(r"\s*(?:(?:const|volatile|unsigned) +)*(\w+) +(?!\w+ +\w)[^*(=]*\[")
_C_SIZES = {"char": 1, "short": 2, "int": 4, "float": 4, "long": 8, "size_t": 8, "double": 8}


class SourceTree:
    def __init__(self, checkout: Checkout, built_at: float | None = None) -> None:
        """A file that was written after `built_at` may not be what the compiler read."""
        self.checkout = checkout
        self.outdated: set[str] = set()  # Of the files that were asked for.
        self._files, self._built_at = Files(checkout), built_at

    def file_of(self, path: str, working_folder: str) -> str | None:
        """The project's name for a path that a compiler recorded, perhaps in another checkout. None for a system's."""
        whole, working = PurePosixPath(path), PurePosixPath(working_folder)
        for top in reversed(whole.parents):
            # The build ran in its checkout, or in a folder beside it.
            is_checkout = working.is_relative_to(top) or (top.parent.name and working.is_relative_to(top.parent))
            if is_checkout and (file := str(whole.relative_to(top))) in self._files.tracked:
                return file
        if not whole.is_relative_to(working):
            return None
        # A template's marker names it from wherever the preprocessor ran.
        inside = str(whole.relative_to(working))
        return self._files.locate(inside) or path.partition("/checkout/")[2] or inside

    def has(self, path: str, working_folder: str) -> bool:
        return self.file_of(path, working_folder) in self._files.tracked

    def lines(self, file: str) -> list[str] | None:
        if file not in self._files.tracked or not (text := self._files.read(file)):
            return None
        if self._built_at is not None and (self.checkout.root / file).stat().st_mtime > self._built_at:
            self.outdated.add(file)
            return None
        return text.removesuffix("\n").split("\n")


def around(binary: Path, source: str | None, working_folder: str) -> SourceTree:
    """For a binary that somebody else built. `source` is its kernel's file, where the debug information gives that."""
    built_at = binary.stat().st_mtime
    starts = [Path(source).parent, Path(working_folder), binary.parent, Path.cwd()] if source else [binary.parent]
    trees = (SourceTree(checkout, built_at) for checkout in _checkouts(starts))
    found = (tree for tree in trees if source is None or tree.has(source, working_folder))
    return next(found, SourceTree(Checkout(binary.parent, [])))


def declared_arrays(own: Definition, graph: SourceGraph, sources: SourceTree) -> Iterator[DeclaredArray]:
    for owner in (own, *graph.reached(own)):
        for array in owner.arrays:
            if (lines := sources.lines(array.file)) and array.line <= len(lines):
                yield _described(array, owner, lines[array.line - 1])


def _checkouts(folders: Iterable[Path]) -> Iterator[Checkout]:
    """The repository that each folder is in, or else the sources in the folder itself."""
    for folder in folders:
        with suppress(GitError):
            repository = Repository.at(folder)
            yield Checkout(repository.root, repository.records("ls-files", "--recurse-submodules", "-z"))
        with suppress(OSError):
            yield Checkout(folder.resolve(), sorted(path.name for path in folder.iterdir() if is_source(path.name)))


def _described(array: PrivateArray, owner: Definition, line: str) -> DeclaredArray:
    each = _fortran_size(line) if array.bounds.startswith("(") else _c_size(line)
    return DeclaredArray(
        array.name + array.bounds,
        owner.name,
        array.file,
        array.line,
        " ".join(line.split()),
        array.elements,
        array.elements * each if array.elements and each else None,
        array.sized_at_run_time,
    )


def _fortran_size(declaration: str) -> int | None:
    if re.match(r"\s*double\s*precision", declaration, re.IGNORECASE):
        return 8
    if not (found := _FORTRAN_TYPE.match(declaration)):
        return None
    name, whole_size, kind = found.groups()
    if whole_size:
        return int(whole_size)
    size = int(kind) if kind.isdecimal() else _FORTRAN_KINDS.get(kind.lower())
    return size and size * (2 if name.lower() == "complex" else 1)


def _c_size(declaration: str) -> int | None:
    found = _C_TYPE.match(declaration)
    return _C_SIZES.get(found[1]) if found else None
