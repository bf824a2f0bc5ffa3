"""From paths to a snapshot: binaries, the files of folders, and saved scans."""

import codecs
import os
import re
import stat
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from kernelbot.binary import codeobject, containers, kpack, reading
from kernelbot.binary.codeobject import Reader
from kernelbot.binary.problems import Unmeasured, Unreadable
from kernelbot.binary.reading import Contents, Sources, blaming
from kernelbot.binary.span import Span
from kernelbot.model import documents
from kernelbot.model.errors import BadInput
from kernelbot.model.snapshot import Binary, Kernel, Snapshot
from kernelbot.model.source import Region

QUICK_HOST_CODE = 256 << 10
"""The most bytes of launching functions that a scan reads in one binary. Each MiB takes about a second."""

BUILT_HOST_CODE = 16 << 20
"""The same after a build, which took far longer, and whose scan is kept."""

_HEAD = 256
_LFS_POINTER = b"version https://git-lfs."
_PROGRAM_SUFFIXES = ("", ".x", ".exe", ".out")
_LIBRARY_NAME = re.compile(r"\.(?:so(?:\.\d+)*|a|co|hsaco|hipfb|kpack)$")


class _File(NamedTuple):
    path: Path
    name: str
    folder: Path | None  # The argument that it was found in.
    size: int


def scan(
    paths: Sequence[Path],
    *,
    root: Path | None = None,
    progress: Callable[[int, int], None] | None = None,
    fingerprints: bool = True,
    host_code: int = QUICK_HOST_CODE,
) -> Snapshot:
    """Read binaries, folders and saved scans. `progress` is told the bytes done and their total.

    Only a comparison needs `fingerprints`. Without them no machine code, hidden arguments or launches are read.
    The launches of a binary that has more than `host_code` for them stay unknown.
    """
    files = [file for path in paths for file in _files(path, root)]
    files = _each_once(files) if len(paths) > 1 else files
    total, done = sum(file.size for file in files), 0

    def reached(position: int) -> None:
        if progress:
            progress(min(done + position, total), total)

    read: dict[_File, Contents] = {}
    parts: dict[Path, Contents] = {}
    regions: list[Region] = []
    sources = Sources()
    for file, span in _archives_last(files):
        match _read(file, span, sources, Reader(file.name, fingerprints), reached):
            case Snapshot() as saved if len(files) == 1:
                return saved
            case Snapshot() as saved:
                parts |= _parts_of(saved, file.path)
                regions += saved.regions
            case Contents() as contents:
                launched = reading.with_launches(contents, span, host_code) if fingerprints else contents
                read[file] = parts[file.path] = launched
        done += file.size
        reached(0)
    _refuse_unmeasured(read)
    named = _named_apart(parts)
    kernels = [kernel for part in named for kernel in part.kernels]
    return Snapshot(binaries=tuple(part.binary for part in named), kernels=kernels, regions=tuple(regions))


def files_in(folder: Path) -> list[str]:
    """Relative and sorted. Links are followed, and a file that is also reached without one goes by its own name."""
    top = folder.resolve()
    # A link up the tree would bring in the folder's neighbours.
    seen = {str(path) for path in (top, *top.parents)}
    links: deque[str] = deque()

    def walk(prefix: str, real_folder: str) -> Iterator[str]:
        with blaming(folder / prefix), os.scandir(real_folder) as listing:
            entries = sorted(listing, key=lambda entry: entry.name)
        for entry in entries:
            if entry.is_symlink():
                links.append(prefix + entry.name)
            elif entry.name != ".git":
                yield from visit(prefix + entry.name, entry)

    def visit(name: str, real: os.DirEntry[str] | Path) -> Iterator[str]:
        if os.fspath(real) not in seen:
            seen.add(os.fspath(real))
            if real.is_dir():
                yield from walk(f"{name}/", os.fspath(real))
            elif real.is_file():
                yield name

    files = list(walk("", str(top)))
    while links:
        link = links.popleft()
        with blaming(folder / link):
            files += visit(link, Path(os.path.realpath(folder / link)))
    return sorted(files)


def _files(argument: Path, root: Path | None) -> list[_File]:
    with blaming(argument):
        if not argument.is_dir():
            name = os.path.relpath(argument, root or argument.parent)
            return [_File(argument, _as_text(name), None, argument.stat().st_size)]
    prefix = f"{os.path.relpath(argument, root or argument)}/".removeprefix("./")
    files = []
    for name in files_in(argument):
        with blaming(path := argument / name):
            files.append(_File(path, _as_text(prefix + name), argument, path.stat().st_size))
    return files


def _as_text(name: str) -> str:
    """A file's name can be any bytes, and JSON cannot."""
    return os.fsencode(name).decode(errors="backslashreplace")


def _each_once(files: list[_File]) -> list[_File]:
    """A pattern such as `libfoo.so*` names one library three times."""
    chosen: dict[str, _File] = {}
    for file in sorted(files, key=lambda file: file.path.is_symlink()):
        chosen.setdefault(os.path.realpath(file.path), file)
    kept = set(chosen.values())
    return [file for file in dict.fromkeys(files) if file in kept]


def _archives_last(files: list[_File]) -> Iterator[tuple[_File, Span]]:
    """The kernels of a kpack archive go by the name of their library, wherever that is scanned too."""
    archives = []
    for file in files:
        span = _load(file)
        if kpack.is_archive(span) and file.path.is_file():  # A pipe cannot be read again.
            archives.append(file)
        else:
            yield file, span
    yield from ((file, _load(file)) for file in archives)


def _load(file: _File) -> Span:
    with blaming(file.path):
        return reading.load(file.path)


def _read(
    file: _File, span: Span, sources: Sources, reader: Reader, reached: Callable[[int], None]
) -> Contents | Snapshot | None:
    with blaming(file.path):
        if containers.recognises(span.head(_HEAD)):
            own = sources.of(file.path, span)
            return reading.read(span, own, reader, reached) if own else None
        if file.folder is None and span.head(_HEAD).removeprefix(codecs.BOM_UTF8).lstrip().startswith(b"{"):
            return _corrected(documents.decode(span.head(span.size), Snapshot, str(file.path)))
        _refuse_other(span, file)
        return None


def _refuse_other(span: Span, file: _File) -> None:
    """In a folder only a file's name can tell that it should have been a binary."""
    expected = file.folder is None or _LIBRARY_NAME.search(file.path.name)
    if span.head(len(_LFS_POINTER)) == _LFS_POINTER and (expected or not file.path.suffix):
        raise Unreadable("is a Git LFS pointer, not the file itself. Run `git lfs pull`.")
    # A link that fails can leave such a program behind. Empty scripts and markers often have the same mode.
    is_program = (
        file.path.suffix in _PROGRAM_SUFFIXES and file.path.name[0] != "."
    ) and file.path.stat().st_mode & stat.S_IXUSR
    if (expected or is_program) and not any(span.head(_HEAD)):
        problem = "starts with nothing but zeros" if span.size else "is empty"
        raise Unreadable(f"{problem}. Check that the build or the download finished.")
    if file.folder is None or file.path.suffix in (".hsaco", ".kpack"):
        raise Unreadable(
            "is not an ELF binary, an archive, an offload bundle or a saved scan in UTF-8. "
            "Name the linked executable or library, and unpack it if it is in a package."
        )


def _refuse_unmeasured(read: dict[_File, Contents]) -> None:
    """A build tree holds intermediate files beside the binaries made from them. Alone, they are an error."""
    with_kernels = {file.folder for file, contents in read.items() if file.folder and contents.kernels}
    for file, contents in read.items():
        if contents.unmeasured and not contents.kernels and file.folder not in with_kernels:
            # This is no sign of device code, and would hide that the folder has lost its kernels.
            if file.folder and contents.unmeasured is Unmeasured.NOT_ELF64:
                continue
            raise BadInput(f"{file.path} {contents.unmeasured.value}")


def _parts_of(saved: Snapshot, path: Path) -> dict[Path, Contents]:
    kernels: dict[str, list[Kernel]] = {binary.path: [] for binary in saved.binaries}
    for kernel in saved.kernels:
        kernels.setdefault(kernel.binary, []).append(kernel)
    binaries = {binary.path: binary for binary in saved.binaries}
    return {
        Path(f"{path}/{name}"): Contents(binaries.get(name) or Binary(name), its_kernels, None)
        for name, its_kernels in kernels.items()
    }


def _named_apart(parts: dict[Path, Contents]) -> list[Contents]:
    """If two binaries share a name, all are named from the folder that they have in common."""
    if len({part.binary.path for part in parts.values()}) == len(parts):
        return list(parts.values())
    common = os.path.commonpath([os.path.normpath(path.absolute()) for path in parts])
    return [_renamed(part, _as_text(os.path.relpath(path, common))) for path, part in parts.items()]


def _renamed(part: Contents, name: str) -> Contents:
    return Contents(replace(part.binary, path=name), [replace(kernel, binary=name) for kernel in part.kernels], None)


def _corrected(saved: Snapshot) -> Snapshot:
    """Release 1.0 misread some binaries. Its scans are put right, so that each still equals its own."""
    if any(kernel.hidden_arguments or kernel.tree_fingerprint for kernel in saved.kernels):  # Of later releases.
        return saved
    by_gcc = {binary.path for binary in saved.binaries if codeobject.is_gcc(binary.compilers)}
    kernels = []
    for kernel in saved.kernels:
        kernels += _by_gcc(kernel) if kernel.binary in by_gcc else [_sized(kernel)]
    return replace(saved, kernels=kernels)


def _by_gcc(kernel: Kernel) -> list[Kernel]:
    """The release that took GCC's scratch for true also fingerprinted only the shell that starts a region."""
    return [kernel] if kernel.scratch is None else codeobject.without_gcc_constants([replace(kernel, fingerprint=None)])


def _sized(kernel: Kernel) -> Kernel:
    """An empty kernel shares its neighbour's address, and both got the size of one. An empty kernel has no VGPRs."""
    if kernel.vgpr == 0 and kernel.fingerprint:
        return replace(kernel, code_size=0, fingerprint=None)
    return replace(kernel, code_size=None) if kernel.code_size == 0 and kernel.vgpr else kernel
