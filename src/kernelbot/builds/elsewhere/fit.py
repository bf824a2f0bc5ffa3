"""Whether a folder holds the sources that some binaries were built from.

One commit's text must never be shown for another's binary, so any evidence against the folder rules it out.
"""

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from enum import IntEnum
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from kernelbot.builds.elsewhere.binaries import Binaries
from kernelbot.builds.elsewhere.folders import SourceFolder, is_within
from kernelbot.builds.elsewhere.objects import ObjectFiles
from kernelbot.builds.elsewhere.tools import written_at
from kernelbot.model import names, symbols
from kernelbot.model.own_builds import Match
from kernelbot.model.snapshot import Kernel, Snapshot
from kernelbot.model.text import code, plain
from kernelbot.source.files import INODE_MASK, Files, is_source, storable
from kernelbot.source.mapping import SourceMapper, plain_name

_NO_SUCH_FILE = 0xDEADF17E  # The device in a region's symbol, where a line marker names a file that was not there.
_DIRECTIVE = re.compile(r"\bomp +target\b", re.IGNORECASE)


class _Trace(IntEnum):
    """How much of a kernel some sources have."""

    NOTHING = 0
    NAME = 1
    STATEMENT = 2  # Its line holds what may be a region, such as a loop or a macro.
    ALL = 3


class Fit:
    """One build against one folder. Each objection is a clause in which backticks enclose code."""

    def __init__(self, binaries: Binaries, folder: SourceFolder, other: SourceFolder | None = None) -> None:
        """`other` holds the sources of the other side."""
        self.binaries, self.folder, self._other = binaries, folder, other
        self._apart = other.root if other else None
        self._files = Files(folder.checkout, apart=self._apart)
        self.objects = ObjectFiles(binaries, self._files)

    @cached_property
    def snapshot(self) -> Snapshot:
        """With each kernel's place and the graph of its source."""
        root, scanned = self.folder.root, self.binaries.snapshot
        # The mapper finds a binary from the top of the sources.
        files = {binary: self.binaries.file(binary) for binary in self.binaries.kernels if self.binaries.on_disk}
        paths = {binary: storable(str(file)).removeprefix(f"{root}/") for binary, file in files.items()}
        mapper = SourceMapper(
            self.folder.checkout,
            record=self.objects.record,
            use_debug_information=bool(self.binaries.compiled),
            former_roots=[self._compiled_in] if self._compiled_in else [],
            apart=self._apart,
        )
        mapped = mapper.mapped(replace(scanned, kernels=list(_renamed(scanned.kernels, paths))))
        assert mapped.graph
        back = {path: binary for binary, path in paths.items()}
        roots = {back.get(path, path): its for path, its in mapped.graph.kernels.items()}
        return replace(mapped, kernels=list(_renamed(mapped.kernels, back)), graph=replace(mapped.graph, kernels=roots))

    @cached_property
    def match(self) -> Match:
        files = {kernel.file for kernel in self.snapshot.kernels if kernel.file}
        return "checksums" if files and all(map(self._checksums.get, files)) else self.marks or "names"

    @cached_property
    def marks(self) -> Match | None:
        """What shows that the build ran on this very folder, though not that its files are still the same."""
        placed = [kernel for kernel in self.snapshot.kernels if kernel.file]
        if placed and all(kernel.symbol in self.objects.makers for kernel in placed):
            return "objects"
        return "inodes" if placed and all(map(self._has_the_inode, placed)) else None

    @cached_property
    def unproved(self) -> set[str]:
        """The files that a report may name or quote, and that the binaries hold no checksum of."""
        return set().union(*self._shown.values()) - self._checksums.keys()

    @property
    def holds_the_binaries(self) -> bool:
        return is_within(self.binaries.path, self.folder.root, self._apart)

    @property
    def was_built_here(self) -> bool:
        return self.holds_the_binaries or self.marks is not None

    @cached_property
    def unproved_differences(self) -> set[str]:
        """The files whose text would be wrong, had the two sides' sources been swapped."""
        return {file for file in self.unproved if self._other and self.folder.differs(file, self._other)}

    def objections(self) -> Iterator[str]:
        """Those that hold whatever anybody says of the folder."""
        for file in sorted(file for file, agrees in self._checksums.items() if not agrees):
            yield f"{_path(file)} is not the text that the compiler read, by the binary's checksum of it"
        yield from self._by_names_and_lines()
        if not any(kernel.file for kernel in self.snapshot.kernels) and not any(self._shown.values()):
            yield "none of the kernels is written there"

    def signs_of_a_swap(self) -> Iterator[str]:
        """Both sides may have been built in one folder, one after the other, so a mark of that is not enough."""
        if not (self._other and self.unproved_differences) or self.marks:
            return
        swapped = Fit(self.binaries, self._other, self.folder)
        has_marks = swapped._has_marks_of_the_build or (swapped.holds_the_binaries and not self.holds_the_binaries)
        if has_marks and not any(swapped.later_edits()) and not any(swapped.objections()):
            yield "the binary belongs to the other side's sources"

    def doubts(self) -> Iterator[str]:
        """Signs that the binaries only came to lie in the folder. Whoever names it knows better."""
        if not self.unproved:
            return
        if self._compiled_in and self._compiled_in.startswith("/") and not self._is_root(self._compiled_in):
            yield f"the binary was compiled in {_path(self._compiled_in)}"
        if changed := self.objects.with_other_code():
            yield f"the object files there hold other code for {_name(min(changed))}"
        for path, inputs in sorted(self.objects.inputs.items()):
            if inputs and not any(is_within(file, self.folder.root, self._apart) for file in inputs.files):
                yield f"{_path(path.name)} was compiled from another folder's files"
        for kernel in self.snapshot.kernels:
            if kernel.file and self._has_the_inode(kernel) is False and kernel.symbol not in self.objects.makers:
                yield f"{_name(kernel.symbol)} was compiled from another copy of {_path(kernel.file)}"
        for kernel in self._untraced:
            # A library's kernels have its namespace.
            if "::" not in names.split(names.readable(kernel.symbol))[0] and not self._mentions.holders(kernel):
                yield f"{_name(kernel.symbol)} is not written there"

    def later_edits(self) -> Iterator[str]:
        for file, built_at in sorted(self._read_at().items()):
            if not self._checksums.get(file) and _is_after(written_at(self.folder.root / file), built_at):
                yield f"{_path(file)} was written after the binary was built"

    @property
    def is_newer_than_the_build(self) -> bool:
        """As a checkout is that was made afterwards. Its files' times then tell nothing."""
        if self.holds_the_binaries and not self.folder.repository:
            return False
        files = (self.folder.root / file for file in (".git", ".git/config", *self.folder.checkout.files))
        return min(map(written_at, files)) > self.built_at

    @cached_property
    def built_at(self) -> int:
        return max(written_at(self.binaries.file(binary)) for binary in self.binaries.kernels)

    @property
    def _has_marks_of_the_build(self) -> bool:
        """Where the folder has none, this takes no scanner to tell."""
        inodes = {symbols.parse(kernel.symbol).inode for kernel in self.binaries.snapshot.kernels} - {None}
        has_inode = any(inode & INODE_MASK in self._files.by_inode for inode in inodes if inode)
        return self._is_root(self._compiled_in) or bool((has_inode or self.objects.makers) and self.marks)

    def _is_root(self, folder: str | None) -> bool:
        return folder is not None and Path(folder).resolve() == self.folder.root

    @cached_property
    def _compiled_in(self) -> str | None:
        """The path that the folder had for the compiler, by the line tables: that under which most sources are its."""
        mains = {Path(file.path) for file in self.binaries.compiled if file.is_main}
        if any(is_within(path, self.folder.root, self._apart) for path in mains):
            return str(self.folder.root)
        votes: Counter[str] = Counter()
        for path in mains:
            votes.update(str(top) for top in path.parents if str(path.relative_to(top)) in self._files.tracked)
        return max(votes, key=lambda top: (votes[top], -len(top)), default=None)

    @cached_property
    def _checksums(self) -> dict[str, bool]:
        """Whether each file that the binaries hold an MD5 of still has it."""
        top, recorded = self._compiled_in, defaultdict(set)
        for path, md5, _ in self.binaries.compiled if top else ():
            file = path if top == "." else path.removeprefix(f"{top}/")
            if md5 and file in self._files.tracked:
                recorded[file].add(md5)
        return {file: md5s <= _md5s(self.folder.root / file) for file, md5s in recorded.items()}

    @cached_property
    def _shown(self) -> dict[str, set[str]]:
        """By binary, the files that a report may name or quote."""
        graph, shown = self.snapshot.graph, defaultdict[str, set[str]](set)
        assert graph
        for kernel in self.snapshot.kernels:
            shown[kernel.binary].update(filter(None, [kernel.file]))
        for binary, roots in graph.kernels.items():
            reached = set(waiting := list(roots.values()))
            while waiting:
                one = graph.definitions[waiting.pop()]
                shown[binary].update(filter(None, [one.file, *(array.file for array in one.arrays)]))
                waiting += (fresh := {*one.uses, *one.may_use, *one.expands} - reached)
                reached |= fresh
        return shown

    def _read_at(self) -> dict[str, int]:
        """The latest time at which the compiler can have read each file. A copy of a binary is newer than its build."""
        times = [(file, self.binaries.file(binary)) for binary, files in self._shown.items() for file in files]
        makers = self.objects.makers
        times += [(one.file, makers[one.symbol]) for one in self.snapshot.kernels if one.file and one.symbol in makers]
        shown = {self.folder.root / file: file for file, _ in times}
        for path, inputs in self.objects.inputs.items():
            times += [(shown[file], path) for file in (inputs.files & shown.keys() if inputs else ())]
        earliest: dict[str, int] = {}
        for file, product in set(times):
            earliest[file] = min(earliest.get(file, 1 << 63), written_at(product))
        return earliest

    def _has_the_inode(self, kernel: Kernel) -> bool | None:
        """Whether the file that a region's symbol names is its source here, or one that the build wrote here."""
        parts = symbols.parse(kernel.symbol)
        if parts.inode is None or parts.device == _NO_SUCH_FILE:
            return None
        file = self._files.by_inode.get(parts.inode & INODE_MASK)
        return file is not None and (file == kernel.file or (file not in self._files.tracked and is_source(file)))

    def _by_names_and_lines(self) -> Iterator[str]:
        others = _Mentions(Files(self._other.checkout), self._untraced) if self._other else None
        for kernel in self._untraced:
            line, trace = symbols.parse(kernel.symbol).line, self._mentions.trace(kernel)
            lacks_its_line = trace == _Trace.NAME and self._mentions.has_directives(kernel)
            if lacks_its_line or (others and trace < others.trace(kernel) > _Trace.NAME):
                name = _name(kernel.symbol)
                yield f"the region of {name} is not at line {line} there" if trace else f"{name} is not written there"

    @cached_property
    def _untraced(self) -> list[Kernel]:
        """Those that were not found at a directive or a function. Of a template's instances, one."""
        directives = {(region.file, region.line) for region in self.snapshot.regions if region.directive}
        untraced = {}
        for kernel in self.snapshot.kernels:
            line = symbols.parse(kernel.symbol).line
            is_traced = (kernel.file, kernel.line) in directives or (kernel.file and kernel.line != line)
            if not (is_traced or self._checksums.get(kernel.file or "")):
                untraced[plain_name(kernel.symbol), line] = kernel
        return list(untraced.values())

    @cached_property
    def _mentions(self) -> "_Mentions":
        return _Mentions(self._files, self._untraced)


class _Mentions:
    """Where some kernels' names stand in a folder's sources."""

    def __init__(self, files: Files, kernels: Iterable[Kernel]) -> None:
        self._files = files
        self._by_name = defaultdict(list)
        wanted = {plain_name(kernel.symbol).lower() for kernel in kernels}
        for file in filter(is_source, sorted(files.tracked) if wanted else ()):
            for name in wanted.intersection(re.findall(r"\w+", files.read(file).lower())):
                self._by_name[name].append(file)

    def holders(self, kernel: Kernel) -> list[str]:
        return self._by_name[plain_name(kernel.symbol).lower()]

    def has_directives(self, kernel: Kernel) -> bool:
        return any(_DIRECTIVE.search(self._files.read(file)) for file in self.holders(kernel))

    def trace(self, kernel: Kernel) -> _Trace:
        holders, line = self.holders(kernel), symbols.parse(kernel.symbol).line
        if not holders or line is None:
            return _Trace.ALL if holders else _Trace.NOTHING
        files = dict.fromkeys([*holders, *self._fragments(holders)])
        regions = list(filter(None, (self._files.text(file).region(line) for file in files)))
        if not regions:
            return _Trace.NAME
        return _Trace.ALL if any(region.directive for region in regions) else _Trace.STATEMENT

    def _fragments(self, holders: list[str]) -> Iterator[str]:
        """A region may stand in a file that its procedure includes."""
        for holder in holders:
            for spelling in re.findall(r"""(?i)\binclude\s*["']([^"']+)""", self._files.read(holder)):
                yield from self._files.included(spelling, holder)


def _renamed(kernels: list[Kernel], binaries: dict[str, str]) -> Iterator[Kernel]:
    return (replace(kernel, binary=binaries.get(kernel.binary, kernel.binary)) for kernel in kernels)


def _is_after(written: int, built: int) -> bool:
    """No compiler runs within one tick of the clock, but a copy does. Whole seconds are an archive's, or too coarse."""
    return written > built or (written == built and built % 10**9 > 0)


def _md5s(path: Path) -> set[bytes]:
    """Git may have checked the file out with other line endings than the build's."""
    try:
        text = path.read_bytes() if path.is_file() else b""
    except OSError:
        return set()
    unix = text.replace(b"\r\n", b"\n")
    return {hashlib.md5(each, usedforsecurity=False).digest() for each in (text, unix, unix.replace(b"\n", b"\r\n"))}


def _path(path: str) -> str:
    return code(plain(storable(path), 200))


def _name(symbol: str) -> str:
    return code(plain(plain_name(symbol), 100))
