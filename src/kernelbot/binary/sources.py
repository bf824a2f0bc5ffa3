"""Where a binary's code objects lie: in the file itself, and in the kpack archives that it refers to."""

import glob
import os
from collections.abc import Iterator
from pathlib import Path, PurePath

from kernelbot.binary import kpack, reading
from kernelbot.binary.containers import Walk
from kernelbot.binary.elf import Elf
from kernelbot.binary.problems import Unreadable
from kernelbot.binary.reading import Source, blaming
from kernelbot.binary.span import Span
from kernelbot.model.text import plain

_ANY_TARGET = "@GFXARCH@"
_TARGETS = ("gfx*", "amdgcnspirv")


class Sources:
    """Gives out each code object of an archive once, so ask for libraries before archives."""

    def __init__(self) -> None:
        self._given: set[tuple[Path, str]] = set()  # An archive's real path, and a library in it.

    def of(self, path: Path, span: Span) -> list[Source]:
        """Empty if all of the file's code objects went to others."""
        walk = Walk()
        if kpack.is_archive(span):
            archive, real = kpack.Archive(span), path.resolve()
            left = [entry for entry in archive.entries if (real, entry.library) not in self._given]
            return [Source(path, walk.packed(archive, left))] if left or not archive.entries else []
        host = reading.host_of(span)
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
        file = reading.load(path)
        sources = Sources().of(path, file)
    for source in sources:
        with blaming(source.path):
            for found in source.found:
                if isinstance(found, Elf):
                    yield found
                    found.span.release()
                    file.release()  # One compressed bundle can take hundreds of megabytes.


def _packed(reference: kpack.Reference, library: Path) -> dict[Path, tuple[kpack.Archive, list[kpack.Entry]]]:
    """As when the library runs, the first archive that has a bundle for a target supplies it."""
    packed = {}
    seen: set[tuple[int, str]] = set()
    paths = _archives(reference, library.resolve().parent)
    for path in paths:
        with blaming(path):
            archive = kpack.Archive(reading.load(path))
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
