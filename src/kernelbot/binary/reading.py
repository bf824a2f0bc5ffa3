"""All that one file holds, and where its code objects lie: in the file, or in kpack archives."""

import glob
import mmap
import os
import stat
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path, PurePath
from typing import NamedTuple

from msgspec.structs import replace

from kernelbot.binary import containers, elf, host, kpack, problems
from kernelbot.binary.codeobject import CodeObject, Reader
from kernelbot.binary.containers import Walk
from kernelbot.binary.elf import Elf
from kernelbot.binary.problems import Unmeasured, Unreadable
from kernelbot.binary.span import Span
from kernelbot.model.errors import BadInput
from kernelbot.model.launch import Launch
from kernelbot.model.snapshot import Binary, Kernel, needs_the_flag
from kernelbot.model.text import plain

_ANY_TARGET = "@GFXARCH@"
_TARGETS = ("gfx*", "amdgcnspirv")


class Source(NamedTuple):
    """A file that holds code objects of a binary, and a walk over them."""

    path: Path
    found: Iterator[containers.Found]


class Contents(NamedTuple):
    binary: Binary
    kernels: list[Kernel]
    unmeasured: Unmeasured | None


@contextmanager
def blaming(path: Path) -> Iterator[None]:
    """Put the file's name to whatever goes wrong in reading it."""
    try:
        yield
    except Unreadable as error:
        raise BadInput(f"{path} {error}") from error
    except FileNotFoundError as error:
        raise BadInput(f"{path} does not exist. Check the path, and that the build has finished.") from error
    except OSError as error:
        raise BadInput(f"{path} cannot be read: {error.strerror}. Check the path and its permissions.") from error


def load(path: Path) -> Span:
    """The mapping lasts as long as any span of it."""
    status = path.stat()
    if not stat.S_ISREG(status.st_mode) and not stat.S_ISFIFO(status.st_mode):
        raise Unreadable("is a device or a socket. Name a binary, a folder or a saved scan.")
    mappable = stat.S_ISREG(status.st_mode) and status.st_size
    with path.open("rb") as file:
        data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if mappable else file.read()
    return Span(data, 0, len(data))


def host_of(span: Span) -> Elf | None:
    """The executable, library or object file that `span` is."""
    head = span.head(len(containers.CODE_OBJECT_START))
    return elf.parse(span) if head.startswith(elf.ELF64) and head != containers.CODE_OBJECT_START else None


def read(span: Span, sources: Sequence[Source], reader: Reader, reached: Callable[[int], None]) -> Contents:
    """`sources` are those of the file `span`. `reached` is told how far into the first the reading has come."""
    objects: list[CodeObject] = []
    unmeasured, count = None, 0
    for source in sources:
        with blaming(source.path):
            for found in source.found:
                if isinstance(found, Unmeasured):
                    unmeasured = unmeasured or found
                    continue
                objects.append(reader.read(found))
                problems.IMAGES.check(len(objects))
                problems.KERNELS.check(count := count + len(objects[-1].kernels))
                if source is sources[0]:
                    reached(found.span.position)
    kernels = [kernel for each in objects for kernel in each.kernels]
    # The host's table also lists the kernels of images that were not read.
    registered = _registered(span, kernels) if objects and not unmeasured else ()
    objects = [each for each in objects if each.kernels]
    compilers = {line for each in objects for line in each.compilers}
    marks = set.intersection(*(each.marks for each in objects)) if objects else ()
    binary = Binary(reader.binary, tuple(sorted(compilers)), registered, tuple(sorted(marks)))
    return Contents(binary, kernels, unmeasured)


class Sources:
    """Gives out each code object of an archive once, so ask for libraries before archives."""

    def __init__(self) -> None:
        self._given: set[tuple[Path, str]] = set()  # An archive's real path, and a library in it.

    def of(self, path: Path, span: Span) -> list[Source]:
        """Empty if all of the file's code objects went to others."""
        walk = Walk()
        if kpack.is_archive(span):
            archive, real = kpack.KpackFile(span), path.resolve()
            left = [entry for entry in archive.entries if (real, entry.library) not in self._given]
            return [Source(path, walk.packed(archive, left))] if left or not archive.entries else []
        host = host_of(span)
        if not host or not (reference := kpack.reference(host)):
            return [Source(path, walk.file(span))]
        packed = _packed(reference, path)
        places = {(archive_path.resolve(), reference.library) for archive_path in packed}
        if places <= self._given:  # A copy of a library, as a wheel has in place of a link.
            return []
        self._given |= places
        sources = [Source(archive_path, walk.packed(*its)) for archive_path, its in packed.items()]
        return [Source(path, walk.host(host)), *sources]


def code_objects(path: Path) -> Iterator[Elf]:
    """Those of one binary, one at a time and in the order of its scan. Raises BadInput."""
    with blaming(path):
        file = load(path)
        sources = Sources().of(path, file)
    for source in sources:
        with blaming(source.path):
            for found in source.found:
                if isinstance(found, Elf):
                    yield found
                    found.span.release()
                    file.release()  # One compressed bundle can take hundreds of megabytes.


def with_launches(contents: Contents, span: Span, budget: int) -> Contents:
    """Each kernel with the launches that the host code of the file `span` has for it."""
    launches = _launches(span, budget) if contents.kernels else {}
    if not launches:
        return contents
    return contents._replace(kernels=[_launched(each, launches.get(each.symbol, ())) for each in contents.kernels])


def _launched(kernel: Kernel, launches: tuple[Launch, ...]) -> Kernel:
    if needs_the_flag(kernel) and (bound := kernel.max_workgroup):  # OpenMP's runtime obeys the bound.
        launches = tuple(replace(each, workgroup=each.workgroup and min(each.workgroup, bound)) for each in launches)
    return replace(kernel, launches=launches)


def _launches(span: Span, budget: int) -> dict[str, tuple[Launch, ...]]:
    linked = host_of(span)
    if not (linked and linked.linked and linked.machine == elf.EM_X86_64 and find_spec("iced_x86")):
        return {}
    from kernelbot.binary import launches  # Its decoder takes a while to load, and is installed only on x86-64.

    return launches.read(linked, budget)


def _registered(span: Span, kernels: list[Kernel]) -> tuple[str, ...]:
    names = host.registered(linked) if (linked := host_of(span)) else ()
    if not names:
        return ()
    # A target that only the binary's HIP code was built for is not missing the OpenMP kernels.
    with_openmp = {kernel.target for kernel in kernels if kernel.symbol.startswith("__omp_offloading_")}
    return names if all(kernel.target in with_openmp for kernel in kernels) else ()


def _packed(reference: kpack.Reference, library: Path) -> dict[Path, tuple[kpack.KpackFile, list[kpack.Entry]]]:
    """As when the library runs, the first archive that has a bundle for a target supplies it."""
    packed = {}
    seen: set[tuple[int, str]] = set()
    paths = _archives(reference, library.resolve().parent)
    for path in paths:
        with blaming(path):
            archive = kpack.KpackFile(load(path))
        if own := [entry for entry in archive.entries if entry.library == reference.library]:
            packed[path] = archive, [entry for entry in own if (entry.bundle, entry.target) not in seen]
            seen.update((entry.bundle, entry.target) for entry in own)
    if not packed:
        raise Unreadable(
            f"keeps its kernels in kpack archives, but those in {paths[0].parent} hold none for "
            f"`{plain(reference.library, 200)}`. Install the archives of the same build."
        )
    return packed


def _archives(reference: kpack.Reference, folder: Path) -> list[Path]:
    """The paths are places to look in. Nothing says for which targets there should be an archive."""
    found = [path for pattern in reference.paths for path in _matches(pattern, folder)]
    names = {path.name for path in found}
    for pattern in reference.paths:
        if not found or (_ANY_TARGET not in pattern and PurePath(pattern).name not in names):
            missing = plain(os.path.normpath(folder / pattern).replace(_ANY_TARGET, _TARGETS[0]), 500)
            raise Unreadable(
                f"keeps its kernels in a kpack archive, and {missing} is missing. "
                "Install the package for your GPU, or copy the hidden .kpack folder along with the library."
            )
    return list(dict.fromkeys(found))


def _matches(pattern: str, folder: Path) -> list[Path]:
    """A link that leads nowhere counts, so that reading it fails. A pipe would block."""
    wildcards = {glob.escape(pattern).replace(_ANY_TARGET, targets, 1) for targets in _TARGETS}
    names = sorted(name for each in wildcards for name in glob.glob(each, root_dir=folder))  # noqa: PTH207
    paths = [(folder / name).parent.resolve() / PurePath(name).name for name in names]
    return [path for path in paths if path.is_file() or not path.exists()]
