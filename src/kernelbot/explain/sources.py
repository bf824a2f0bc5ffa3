"""The source files behind one build, as far as they are at hand."""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath

from kernelbot.git.repository import GitError, Repository
from kernelbot.git.workspace import Checkout
from kernelbot.isa.linetable import Lines
from kernelbot.model.explanation import Place
from kernelbot.source.c_structure import c_structure
from kernelbot.source.files import Files, is_source
from kernelbot.source.fortran import Fortran
from kernelbot.source.fortran_structure import fortran_structure
from kernelbot.source.structure import Statement, Structure


class SourceTree:
    def __init__(
        self, checkout: Checkout, built_at: float | None = None, compiled: Lines | None = None, needs_md5: bool = False
    ) -> None:
        """A file is not shown if it was written after `built_at`, or if its MD5 is not the one that was `compiled`."""
        self.checkout = checkout
        self.outdated: set[str] = set()  # Of the files that were asked for.
        self._files, self._built_at, self._compiled, self._needs_md5 = Files(checkout), built_at, compiled, needs_md5
        self.lines, self.structure = cache(self._read_lines), cache(self._read_structure)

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

    def text(self, line: Place) -> str:
        lines = self.lines(line.file) or ()
        return lines[line.line - 1].expandtabs().rstrip() if line.line <= len(lines) else ""

    def code(self, line: Place) -> str:
        """Without its comment and its spaces."""
        structure = self.structure(line.file)
        return structure.code[line.line - 1] if structure and line.line <= len(structure.code) else ""

    def uses(self, line: Place) -> set[str]:
        """The names that the statements there compute with."""
        structure = self.structure(line.file)
        return structure.uses(line.line) if structure else set()

    def action(self, line: Place) -> Statement | None:
        """The assignment or call there."""
        structure = self.structure(line.file)
        return structure.action(line.line) if structure else None

    def _read_structure(self, file: str) -> Structure | None:
        if not (lines := self.lines(file)):
            return None
        text = self._files.text(file)
        return fortran_structure(text) if isinstance(text, Fortran) else c_structure(text, lines)

    def _read_lines(self, file: str) -> list[str] | None:
        if file not in self._files.tracked or not (text := self._files.read(file)):
            return None
        if not self._was_compiled(file):
            self.outdated.add(file)
            return None
        return text.removesuffix("\n").split("\n")

    def _was_compiled(self, file: str) -> bool:
        path, compiled = self.checkout.root / file, self._compiled
        namesakes = (each for each in compiled.md5s if each.endswith(f"/{path.name}")) if compiled else ()
        md5s = {
            compiled.md5s[each]
            for each in namesakes
            if compiled and self.file_of(each, compiled.working_folder) == file
        }
        if md5s and hashlib.md5(path.read_bytes(), usedforsecurity=False).digest() not in md5s:
            return False
        if self._needs_md5:
            return bool(md5s)
        return self._built_at is None or path.stat().st_mtime <= self._built_at


def source_of(lines: Lines | None) -> str | None:
    """The file of a kernel's own function."""
    return next((frames[-1].file for frames in lines.frames if frames), None) if lines else None


def around(binary: Path, lines: Lines | None, *, needs_md5: bool) -> SourceTree:
    """For a binary that somebody else built. `lines` are those of its kernel's own function."""
    source, working_folder = source_of(lines), lines.working_folder if lines else ""
    starts = [Path(source).parent, Path(working_folder), binary.parent, Path.cwd()] if source else [binary.parent]
    trees = (SourceTree(checkout, binary.stat().st_mtime, lines, needs_md5) for checkout in _checkouts(starts))
    found = (tree for tree in trees if source is None or tree.has(source, working_folder))
    return next(found, nowhere())


def nowhere() -> SourceTree:
    return SourceTree(Checkout(Path(), []))


def _checkouts(folders: Iterable[Path]) -> Iterator[Checkout]:
    """The repository that each folder is in, or else the sources in the folder itself."""
    for folder in folders:
        with suppress(GitError):
            repository = Repository.at(folder)
            yield Checkout(repository.root, repository.records("ls-files", "--recurse-submodules", "-z"))
        with suppress(OSError):
            yield Checkout(folder.resolve(), sorted(path.name for path in folder.iterdir() if is_source(path.name)))
