"""All that one file holds."""

import mmap
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from kernelbot.binary import codeobject, containers, elf, host, problems
from kernelbot.binary.problems import Unmeasured, Unreadable
from kernelbot.binary.span import Span
from kernelbot.model.errors import BadInput
from kernelbot.model.snapshot import Binary, Kernel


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
    with path.open("rb") as file:
        data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if status.st_size else file.read()
    return Span(data, 0, len(data))


def read(span: Span, name: str, reached: Callable[[int], None]) -> Contents:
    """`reached` is told how far into the file the reading has come."""
    reader = codeobject.KernelReader(name)
    kernels: list[Kernel] = []
    compilers: set[str] = set()
    marks: set[str] | None = None
    unmeasured, images = None, 0
    for found in containers.Walk().file(span):
        if isinstance(found, Unmeasured):
            unmeasured = unmeasured or found
            continue
        problems.IMAGES.check(images := images + 1)
        if more := reader.read(found):
            kernels += more
            problems.KERNELS.check(len(kernels))
            compilers |= codeobject.compilers(found)
            marks = codeobject.marks(found) if marks is None else marks and marks & codeobject.marks(found)
        found.span.release()
        reached(found.span.position)
    # The host's table also lists the kernels of images that were not read.
    registered = _registered(span, kernels) if images and not unmeasured else ()
    binary = Binary(name, tuple(sorted(compilers)), registered, tuple(sorted(marks or ())))
    return Contents(binary, kernels, unmeasured)


def _registered(span: Span, kernels: list[Kernel]) -> tuple[str, ...]:
    if span.head(len(elf.MAGIC)) != elf.MAGIC or not (names := host.registered(elf.parse(span))):
        return ()
    # A target that only the binary's HIP code was built for is not missing the OpenMP kernels.
    with_openmp = {kernel.target for kernel in kernels if kernel.symbol.startswith("__omp_offloading_")}
    return names if all(kernel.target in with_openmp for kernel in kernels) else ()
