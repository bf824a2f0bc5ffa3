"""The source files behind one build, as far as they are at hand, and the private arrays that they declare."""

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
    return DeclaredArray(
        array.name + array.bounds,
        owner.name,
        array.file,
        array.line,
        " ".join(line.split()),
        array.elements,
        array.elements * array.element_size if array.elements and array.element_size else None,
        array.sized_at_run_time,
    )
