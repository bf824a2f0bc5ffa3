"""All that one file holds."""

import mmap
import stat
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from kernelbot.binary import containers, elf, forking, host, problems
from kernelbot.binary.codeobject import CodeObject, Reader
from kernelbot.binary.elf import Elf
from kernelbot.binary.problems import Unmeasured, Unreadable
from kernelbot.binary.span import Span
from kernelbot.model.errors import BadInput
from kernelbot.model.snapshot import Binary, Kernel

_NOTES_WORTH_A_PROCESS = 8 << 20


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
            for found in _read_all(source.found, reader, reached if source is sources[0] else lambda position: None):
                if isinstance(found, Unmeasured):
                    unmeasured = unmeasured or found
                else:
                    objects.append(found)
                    problems.IMAGES.check(len(objects))
                    problems.KERNELS.check(count := count + len(found.kernels))
    kernels = [kernel for each in objects for kernel in each.kernels]
    # The host's table also lists the kernels of images that were not read.
    registered = _registered(span, kernels) if objects and not unmeasured else ()
    objects = [each for each in objects if each.kernels]
    compilers = {line for each in objects for line in each.compilers}
    marks = set.intersection(*(each.marks for each in objects)) if objects else ()
    binary = Binary(reader.binary, tuple(sorted(compilers)), registered, tuple(sorted(marks)))
    return Contents(binary, kernels, unmeasured)


def _read_all(
    walk: Iterator[containers.Found], reader: Reader, reached: Callable[[int], None]
) -> Iterator[CodeObject | Unmeasured]:
    mapped: list[Elf] = []
    for found in walk:
        if isinstance(found, Unmeasured):
            yield found
        elif found.span.inflated_from is None:
            mapped.append(found)
            found.span.release()
            problems.IMAGES.check(len(mapped))
        else:
            yield from (*_read_mapped(reader, mapped, reached), reader.read(found))
            mapped = []
            reached(found.span.position)
    yield from _read_mapped(reader, mapped, reached)


def _read_mapped(reader: Reader, images: list[Elf], reached: Callable[[int], None]) -> list[CodeObject]:
    """Code objects that need no inflating can be read in any order, so a second process takes the later ones."""
    notes = sum(section.data.size for image in images for section in image.of_kind(elf.NOTE))
    forks = len(images) > 1 and notes >= _NOTES_WORTH_A_PROCESS and forking.can_fork()
    objects: list[CodeObject] = []
    for found in forking.from_both_ends(reader.read, images) if forks else map(reader.read, images):
        reached(images[min(len(objects) * (2 if forks else 1), len(images) - 1)].span.position)
        objects.append(found)
    return objects


def _registered(span: Span, kernels: list[Kernel]) -> tuple[str, ...]:
    names = host.registered(linked) if (linked := host_of(span)) else ()
    if not names:
        return ()
    # A target that only the binary's HIP code was built for is not missing the OpenMP kernels.
    with_openmp = {kernel.target for kernel in kernels if kernel.symbol.startswith("__omp_offloading_")}
    return names if all(kernel.target in with_openmp for kernel in kernels) else ()
