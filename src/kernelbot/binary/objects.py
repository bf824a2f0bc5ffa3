"""The code objects of one side, fetched when their code is to be read: from its binaries, or from an archive."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from struct import Struct
from typing import NamedTuple, Protocol

import msgspec

from kernelbot.binary import containers, elf, problems, reading
from kernelbot.binary.elf import Elf
from kernelbot.binary.problems import Unreadable
from kernelbot.binary.span import Span
from kernelbot.model.errors import BadInput
from kernelbot.model.snapshot import Snapshot

ARCHIVE_LIMIT = 256 << 20
"""The most compressed bytes in one archive. The code objects that come after are left out."""

# An archive is a zstd frame for each code object, then the index in msgpack, then this: where the index starts.
_TRAILER = Struct("<Q8s")
_MAGIC = b"KBCODE\0\1"
_Index = dict[str, list[tuple[int, int]]]  # For each binary, the offsets and sizes of its frames.
_ESCAPED_BYTE = re.compile(rb"\\x([89a-f][0-9a-f])")


class CodeObjects(Protocol):
    def of(self, binary: str) -> Iterator[Elf]:
        """Those of a `Kernel.binary`, one at a time and in the order of the scan. What is lost is left out."""


class OnDisk(NamedTuple):
    """The binaries themselves."""

    root: Path  # What `Kernel.binary` is relative to.

    def of(self, binary: str) -> Iterator[Elf]:
        with suppress(OSError, BadInput):
            yield from reading.code_objects(self._path(binary))

    def _path(self, binary: str) -> Path:
        """A scan writes the bytes of a name that are not UTF-8 as escapes."""
        if (self.root / binary).exists():
            return self.root / binary
        return self.root / os.fsdecode(_ESCAPED_BYTE.sub(lambda byte: bytes([int(byte[1], 16)]), binary.encode()))


def scanned_at(path: Path) -> OnDisk | None:
    """Those of `scan([path])`. None for a saved scan, and for a pipe, which cannot be read twice."""
    with suppress(OSError):
        if path.is_dir():
            return OnDisk(path)
        if path.is_file() and containers.recognises(reading.load(path).head(256)):
            return OnDisk(path.parent)
    return None


class Archive(NamedTuple):
    """A file that `store` wrote. It need not exist any more."""

    path: Path

    def of(self, binary: str) -> Iterator[Elf]:
        import zstandard

        with suppress(OSError, Unreadable, msgspec.DecodeError, UnicodeDecodeError, zstandard.ZstdError):
            file = reading.load(self.path)
            for offset, size in _index(file).get(binary, ()):
                frame = file.part(offset, size, "a code object")
                problems.INFLATED_IMAGE.check(zstandard.frame_content_size(frame.view))
                data = zstandard.decompress(frame.view)
                frame.release()
                yield elf.parse(Span(data, 0, len(data)))


def _index(file: Span) -> _Index:
    end = file.size - _TRAILER.size
    start, magic = file.unpack(_TRAILER, end, "the trailer")
    return (
        msgspec.msgpack.decode(file.part(start, end - start, "the index").view, type=_Index) if magic == _MAGIC else {}
    )


def store(root: Path, snapshot: Snapshot, path: Path, limit: int = ARCHIVE_LIMIT) -> Archive:
    """Keep the code objects of a snapshot that was scanned with this `root`. Raises OSError if it cannot write."""
    import zstandard

    compressor = zstandard.ZstdCompressor(level=1, write_checksum=True)
    binaries = dict.fromkeys(kernel.binary for kernel in snapshot.kernels)
    images = ((binary, image) for binary in binaries for image in OnDisk(root).of(binary))
    index: _Index = {}
    with path.open("wb") as file:
        for binary, image in images:
            frame = compressor.compress(image.span.view)
            if file.tell() + len(frame) > limit:
                break
            index.setdefault(binary, []).append((file.tell(), len(frame)))
            file.write(frame)
        file.write(msgspec.msgpack.encode(index) + _TRAILER.pack(file.tell(), _MAGIC))
    return Archive(path)
