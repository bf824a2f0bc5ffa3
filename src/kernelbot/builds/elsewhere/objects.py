"""The object files that a build's binaries were linked from, where those still lie in the sources' folder."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace
from xxhash import xxh3_64_intdigest

from kernelbot.binary import metadata, reading
from kernelbot.binary.elf import Elf
from kernelbot.binary.problems import Unreadable
from kernelbot.builds.elsewhere.binaries import Binaries
from kernelbot.builds.elsewhere.tools import Inputs, build_folder, written_at
from kernelbot.model.errors import BadInput
from kernelbot.model.paths import COMPILER_FLAG
from kernelbot.model.record import CompilerRecord, Link
from kernelbot.model.snapshot import needs_the_flag
from kernelbot.model.source import CompilerEvidence, FlagSet
from kernelbot.source.bitcode import call_tree_digests
from kernelbot.source.files import Files, storable

_OFFLOAD_SECTION = b".llvm.offloading"
_REGION = re.compile(rb"__omp_offloading_[\w$]+")
_PRIVATE_VALUE = re.compile(r"(?<=^-D)(\w+)=(?!\d{1,6}$).*")  # It may be a secret, or new in each commit.


class ObjectFiles:
    """A HIP object holds the very code objects of its binary. One of OpenMP holds bitcode and the kernels' names."""

    def __init__(self, binaries: Binaries, files: Files) -> None:
        self._binaries, self._root = binaries, files.root
        self._by_code: dict[int, list[Path]] = defaultdict(list)
        self._by_region: dict[str, list[Path]] = defaultdict(list)
        self._with_bitcode: list[Path] = []
        self._hip_kernels: set[str] = set()
        for file in files.untracked if binaries.on_disk else ():
            if file.endswith((".o", ".obj")):
                with suppress(BadInput, OSError):
                    self._index(files.root / file)
        self.makers: dict[str, Path] = {}  # By the symbols of the kernels that each gave.
        self._linked: set[Path] = set()
        for binary in binaries.kernels if self._by_code or self._by_region else ():
            for symbols, candidates in self._parts(binary):
                if earlier := [one for one in candidates if written_at(one) <= written_at(binaries.file(binary))]:
                    self._linked.add(maker := max(earlier, key=written_at))
                    self.makers |= dict.fromkeys(symbols, maker)

    @property
    def are_all_there(self) -> bool:
        return all(kernel.symbol in self.makers for kernel in self._binaries.snapshot.kernels)

    def with_other_code(self) -> set[str]:
        """The HIP kernels that were compiled in this folder, but not to the code that the binaries hold."""
        return self._hip_kernels & {kernel.symbol for kernel in self._binaries.snapshot.kernels} - self.makers.keys()

    @cached_property
    def inputs(self) -> dict[Path, Inputs | None]:
        return {path: self._binaries.tools.inputs(path) for path in self._used}

    @cached_property
    def record(self) -> CompilerRecord:
        """With what the compilers read only if all of that is known, and is still as they read it."""
        if not self.are_all_there:
            return CompilerRecord()
        known = [one for one in self.inputs.values() if one and max(map(written_at, one.files)) <= one.listed_at]
        read = (str(file) for one in known for file in one.files) if len(known) == len(self.inputs) else ()
        return CompilerRecord(headers=frozenset(read), links=(Link(()),))

    def completed(self, evidence: CompilerEvidence, clang: Path | None) -> CompilerEvidence:
        """With the objects' options, and with their bitcode as `clang` reads it."""
        commands = {self._name(path): self._binaries.tools.options(path) for path in self._used}
        words = {name: self._words(text) for name, text in commands.items() if text and all(commands.values())}
        by_flags = defaultdict(list)
        for name, its in sorted(words.items()):
            flags = (_PRIVATE_VALUE.sub(r"\1", word) for word in its if COMPILER_FLAG.fullmatch(word))
            by_flags[frozenset(flags)].append(name)
        with_bitcode = sorted(self._used.intersection(self._with_bitcode))
        return replace(
            evidence,
            options={name: xxh3_64_intdigest(os.fsencode(" ".join(its))) for name, its in words.items()},
            flags=tuple(FlagSet(flags, tuple(names)) for flags, names in by_flags.items()),
            bitcode=call_tree_digests(with_bitcode, clang) if clang and with_bitcode else {},
        )

    @cached_property
    def _used(self) -> set[Path]:
        """An OpenMP kernel may also call into an object that has no kernel."""
        if self._linked.isdisjoint(self._with_bitcode):
            return self._linked
        folders = set(map(build_folder, self._linked))
        ended = max(written_at(self._binaries.file(binary)) for binary in self._binaries.kernels)
        return self._linked | {
            path for path in self._with_bitcode if build_folder(path) in folders and written_at(path) <= ended
        }

    def _index(self, path: Path) -> None:
        data = path.read_bytes() if path.is_file() else b""
        if _OFFLOAD_SECTION in data:
            self._with_bitcode.append(path)
            for symbol in set(_REGION.findall(data)):
                self._by_region[symbol.decode()].append(path)
        elif b".hip_fatbin" in data:
            for image in reading.code_objects(path):
                self._by_code[xxh3_64_intdigest(image.span.view)].append(path)
                self._hip_kernels.update(_kernels_of(image))

    def _parts(self, binary: str) -> Iterator[tuple[Iterable[str], list[Path]]]:
        """Kernels that came from one object, and the objects that it may have been."""
        for kernel in filter(needs_the_flag, self._binaries.kernels[binary]):
            yield [kernel.symbol], self._by_region.get(kernel.symbol, [])
        for image in self._binaries.images(binary) if self._by_code else ():
            yield _kernels_of(image), self._by_code.get(xxh3_64_intdigest(image.span.view), [])

    def _name(self, path: Path) -> str:
        """The two sides' build folders may differ in name."""
        return storable(os.path.relpath(path, build_folder(path) or self._root))

    def _words(self, command: str) -> list[str]:
        """Without the strings, such as a version, and the folder, which differ from one checkout to the next."""
        return [word for word in command.replace(str(self._root), "").split() if '"' not in word]


def _kernels_of(image: Elf) -> list[str]:
    with suppress(Unreadable):
        return [record.name for record in metadata.read(image)[1]]
    return []
