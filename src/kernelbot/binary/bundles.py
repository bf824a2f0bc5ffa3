"""Clang's offload bundles, plain and compressed."""

import io
import re
import zlib
from collections import deque
from collections.abc import Callable, Iterator
from struct import Struct
from typing import NamedTuple

from kernelbot.binary import problems
from kernelbot.binary.problems import Corrupt, Unreadable
from kernelbot.binary.span import Span

MAGIC = b"__CLANG_OFFLOAD_BUNDLE__"
COMPRESSED_MAGIC = b"CCOB"
# The header of each version, and then the first bytes of a zlib or zstd stream.
COMPRESSED_START = re.compile(
    rb"CCOB(?:\x01\0[\0\1]\0.{12}|\x02\0[\0\1]\0.{16}|\x03\0[\0\1]\0.{24})(?:x|\(\xb5/\xfd)", re.DOTALL
)

_COUNT = Struct("<24xQ")
_ENTRY = Struct("<QQQ")
_VERSION = Struct("<4xHH")
_SIZES = {1: Struct("<8xI8x"), 2: Struct("<8xII8x"), 3: Struct("<8xQQ8x")}
_ZLIB, _ZSTD = 0, 1
_ZSTD_BLOCK = Struct("3s")
_STEP = 1 << 16


class Entry(NamedTuple):
    offset: int
    size: int
    for_host: bool


def read_plain(span: Span) -> tuple[list[Span], int]:
    """The device images of the bundle that starts `span`, and the bundle's length."""
    entries = _entries(span, span.size)
    images = [span.part(entry.offset, entry.size, "a bundle's entry") for entry in entries if not entry.for_host]
    return images, entries[-1].offset + entries[-1].size


def _entries(span: Span, size: int) -> list[Entry]:
    """The header at the start of `span`, and then the entries that it lists, in the order of their bytes."""
    (count,) = span.unpack(_COUNT, 0, "a bundle's header")
    problems.ENTRIES.check(count)
    entries, end = [], _COUNT.size
    for _ in range(count):
        offset, length, id_length = span.unpack(_ENTRY, end, "a bundle's header")
        for_host = span.part(end + _ENTRY.size, id_length, "a bundle's header").head(5) == b"host-"
        end += _ENTRY.size + id_length
        if length or not for_host:
            entries.append(Entry(offset, length, for_host))
    entries = sorted([Entry(0, end, for_host=True), *entries])
    limits = [entry.offset for entry in entries[1:]] + [size]
    if not count or any(entry.offset + entry.size > limit for entry, limit in zip(entries, limits, strict=True)):
        raise Corrupt(f"the entries of the bundle at byte {span.position:,} overlap or run past its end")
    return entries


class Compressed:
    """A compressed bundle. It is inflated one image at a time, since the whole can take gigabytes."""

    def __init__(self, span: Span) -> None:
        version, self._method = span.unpack(_VERSION, 0, "a compressed bundle's header")
        if version not in _SIZES or self._method not in (_ZLIB, _ZSTD):
            raise Unreadable(
                f"has a compressed bundle of unknown version {version} or method {self._method}. "
                "Upgrade kernelbot, or build without --offload-compress."
            )
        header = _SIZES[version]
        *total, self.inflated_size = span.unpack(header, 0, "a compressed bundle's header")
        problems.INFLATED_BUNDLE.check(self.inflated_size)
        self._position = span.position
        self._fault = f"the compressed bundle at byte {span.position:,} does not inflate to its stated size"
        size = total[0] - header.size if total else self._measure(span.after(header.size))
        self._payload = span.part(header.size, size, "a compressed bundle")
        self.length: int = header.size + size

    def images(self) -> Iterator[Span]:
        """The other core inflates the next image while the caller reads this one."""
        from concurrent.futures import ThreadPoolExecutor

        images = self._inflate_images()
        with ThreadPoolExecutor(1) as pool:
            # With only one task waiting, the thread would not get the GIL to start it until the caller was done.
            coming = deque(pool.submit(next, images, None) for _ in range(2))
            while image := coming.popleft().result():
                coming.append(pool.submit(next, images, None))
                yield image
        self._payload.release()

    def _inflate_images(self) -> Iterator[Span]:
        import zstandard

        try:
            if self._method == _ZLIB:
                yield from self._split(_ZlibReader(self._payload).read)
            else:
                decompressor = zstandard.ZstdDecompressor(max_window_size=problems.INFLATED_IMAGE.most)
                yield from self._split(decompressor.stream_reader(self._payload.view).read)
        except (zlib.error, zstandard.ZstdError) as error:
            raise Corrupt(f"{self._fault} ({error})") from error

    def _split(self, read: Callable[[int], bytes]) -> Iterator[Span]:
        ahead, done = io.BytesIO(first := read(_HEADER_ROOM)), 0

        def take(size: int) -> Span:
            nonlocal done
            problems.INFLATED_IMAGE.check(size)
            data = ahead.read(size)
            data += read(size - len(data)) if len(data) < size else b""
            if len(data) < size:
                raise Corrupt(self._fault)
            done += size
            return Span(data, 0, size, self._position)

        header = Span(first, 0, len(first), self._position)
        if first.startswith(MAGIC):
            entries = _entries(header, self.inflated_size)
        elif first.startswith((b"\x7fELF", COMPRESSED_MAGIC)):  # The bundler compresses whole objects too.
            entries = [Entry(0, self.inflated_size, for_host=False)]
        else:
            raise Corrupt(f"the compressed bundle at byte {self._position:,} holds no bundle")
        for entry in entries:
            take(entry.offset - done)
            image = take(entry.size)
            if not entry.for_host:
                yield image
        take(self.inflated_size - done)
        if ahead.read(1) or read(1):
            raise Corrupt(self._fault)

    def _measure(self, stream: Span) -> int:
        """Version 1 does not state its length, so find where its stream ends."""
        if self._method == _ZSTD:
            return _zstd_frame_size(stream)
        reader, inflated = _ZlibReader(stream), 0
        try:
            while inflated <= self.inflated_size and (data := reader.read(_STEP)):
                inflated += len(data)
        except zlib.error as error:
            raise Corrupt(f"{self._fault} ({error})") from error
        return reader.consumed


_HEADER_ROOM = 1 << 19


class _ZlibReader:
    def __init__(self, stream: Span) -> None:
        self._stream = stream
        self._inflater = zlib.decompressobj()
        self.consumed = 0

    def read(self, size: int) -> bytes:
        parts = []
        while size and not self._inflater.eof:
            fed = self._stream.after(self.consumed).head(_STEP)
            parts.append(self._inflater.decompress(fed, size))
            if not fed and not parts[-1]:
                raise zlib.error("the stream ends early")
            left = self._inflater.unused_data if self._inflater.eof else self._inflater.unconsumed_tail
            self.consumed += len(fed) - len(left)
            size -= len(parts[-1])
        return b"".join(parts)


def _zstd_frame_size(stream: Span) -> int:
    """Step over a frame's blocks (RFC 8878, section 3.1.1), which needs no inflating."""
    import zstandard

    try:
        size = zstandard.frame_header_size(stream.head(18))
        has_checksum = zstandard.get_frame_parameters(stream.head(18)).has_checksum
    except zstandard.ZstdError as error:
        raise Corrupt(f"the compressed bundle at byte {stream.position:,} holds no zstd frame") from error
    last = False
    while not last:
        block = int.from_bytes(stream.unpack(_ZSTD_BLOCK, size, "a compressed bundle")[0], "little")
        last, repeats_one_byte = bool(block & 1), block >> 1 & 3 == 1
        size += _ZSTD_BLOCK.size + (1 if repeats_one_byte else block >> 3)
    return size + 4 * has_checksum
