"""Which of several files that define one name went into a binary."""

import os
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cache, cached_property
from pathlib import PurePosixPath

from kernelbot.binary import elf, reading
from kernelbot.model.errors import BadInput
from kernelbot.source.files import Files

_FILE_SYMBOL = 4  # STT_FILE, with local binding.
_SCRIPT = re.compile(r"(^|/)(CMakeLists\.txt|meson\.build|(GNU)?[Mm]akefile[.\w]*|[^/]*\.(cmake|mk|sh))$")


class Built:
    def __init__(self, files: Files) -> None:
        self._files = files
        self._linked_names = cache(self._read_linked_names)

    def among(
        self, files: Iterable[str], binary: str | None, units: Callable[[str], Sequence[str]] = lambda file: [file]
    ) -> list[str]:
        """The best trace of the build goes first, and one that fits no file says nothing.

        `units` gives the files that a compiler would be run on to read a header.
        """
        left = list(dict.fromkeys(files))

        def is_linked(file: str) -> bool:
            return binary is not None and PurePosixPath(file).name in self._linked_names(binary)

        for shows in (is_linked, self._has_its_own_object, self._has_an_object, self._is_in_a_script):
            if len(left) > 1:
                left = [file for file in left if any(map(shows, units(file)))] or left
        return left

    def _read_linked_names(self, binary: str) -> set[str]:
        """Clang leaves each source's name in the symbol table, without its folder. Flang does not."""
        path = self._files.root / binary
        with suppress(BadInput), reading.blaming(path):
            if (span := reading.load(path)).head(len(elf.ELF64)) == elf.ELF64:
                host = elf.parse(span)
                return {
                    host.section(table.link).data.string(name).decode(errors="replace").rpartition("/")[2]
                    for table in host.of_kind(elf.SYMTAB)
                    for name, kind, *_ in table.data.table(elf.SYMBOL)
                    if kind == _FILE_SYMBOL
                }
        return set()

    def _has_its_own_object(self, file: str) -> bool:
        """One beside the source, or one whose name repeats the source's folder and name, as CMake's do."""
        beside = str(PurePosixPath(file).with_suffix(".o"))
        return _ending(beside) in self._objects or _ending(f"{file}.o") in self._objects

    def _has_an_object(self, file: str) -> bool:
        path = PurePosixPath(file)
        return f"{path.name}.o" in self._objects or f"{path.stem}.o" in self._objects

    def _is_in_a_script(self, file: str) -> bool:
        """A script names it, or has a wildcard that may take it in."""
        wildcard = f"*{PurePosixPath(file).suffix}"
        return wildcard in self._script_words or file in self._script_words

    @cached_property
    def _objects(self) -> set[str]:
        paths = [re.sub(r"CMakeFiles/[^/]+\.dir/", "", file) for file in self._files.untracked if file.endswith(".o")]
        return {*map(_ending, paths), *(PurePosixPath(path).name for path in paths)}

    @cached_property
    def _script_words(self) -> set[str]:
        words = set()
        for script, text in self._files.sources(_SCRIPT):
            for word in re.findall(r"[\w./*+-]+", re.sub(r"#.*", "", text)):
                if "*" in word:
                    words.add(f"*{PurePosixPath(word).suffix}")
                else:
                    beside = PurePosixPath(script).parent / word.lstrip("/")
                    words |= {os.path.normpath(word.lstrip("/")), os.path.normpath(beside)}
        return words


def _ending(path: str) -> str:
    return "/".join(path.split("/")[-2:])
