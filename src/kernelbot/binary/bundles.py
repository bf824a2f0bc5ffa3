"""Clang's offload bundles, plain and compressed."""

import io
import re
import zlib
from collections import deque
from collections.abc import Callable, Iterator
from struct import Struct
from typing import TYPE_CHECKING, NamedTuple

from kernelbot.binary import elf, problems
from kernelbot.binary.problems import Corrupt, Unreadable
from kernelbot.binary.span import Span

if TYPE_CHECKING:
    from zstandard import ZstdDecompressor

MAGIC = b"__CLANG_OFFLOAD_BUNDLE__"
COMPRESSED_MAGIC = b"CCOB"
# The header of each version, and then the first bytes of a zlib or zstd stream.
COMPRESSED_START = re.compile(
    rb"CCOB(?:\x01\0[\0\1]\0.{12}|\x02\0[\0\1]\0.{16}|\x03\0[\0\1]\0.{24})(?:x|\(\xb5/\xfd)", re.DOTALL
)
# Containers and their entries are aligned to a page. Far more zeros than that are where something used to be.
MOST_PADDING = 1 << 16
LARGE_IMAGE = 64 << 20

_COUNT = Struct("<24xQ")
_ENTRY = Struct("<QQQ")
_VERSION = Struct("<4xHH")
_SIZES = {1: Struct("<8xI8x"), 2: Struct("<8xII8x"), 3: Struct("<8xQQ8x")}  # The total, from version 2, and inflated.
_ZLIB, _ZSTD = 0, 1
_ZSTD_BLOCK = Struct("<HB")
_LONGEST_HEADER = 1 << 19


class _Entry(NamedTuple):
    offset: int
    size: int
    is_image: bool


def read_plain(span: Span) -> tuple[list[Span], int]:
    """The device images of the bundle that starts `span`, and the bundle's length."""
    entries = _entries(span, span.size)
    images = [span.part(entry.offset, entry.size, "a bundle's entry") for entry in entries if entry.is_image]
    return images, entries[-1].offset + entries[-1].size


def _entries(span: Span, size: int) -> list[_Entry]:
    """The header at the start of `span`, and then the entries that it lists, in the order of their bytes."""
    (count,) = span.unpack(_COUNT, 0, "a bundle's header")
    entries, end = [], _COUNT.size
    for index in range(count):
        problems.ENTRIES.check(index + 1)
        offset, length, id_length = span.unpack(_ENTRY, end, "a bundle's header")
        for_host = span.part(end + _ENTRY.size, id_length, "a bundle's header").head(5) == b"host-"
        end += _ENTRY.size + id_length
        if length or not for_host:
            entries.append(_Entry(offset, length, not for_host))
    entries = sorted([_Entry(0, end, is_image=False), *entries])
    limits = [entry.offset for entry in entries[1:]] + [size]
    if not count or any(entry.offset + entry.size > limit for entry, limit in zip(entries, limits, strict=True)):
        raise Corrupt(f"the entries of the bundle at byte {span.position:,} overlap or run past its end")
    return entries


def new_decompressor() -> "ZstdDecompressor":
    import zstandard

    return zstandard.ZstdDecompressor(max_window_size=problems.INFLATED_IMAGE.most)


def read_ahead(images: Iterator[Span]) -> Iterator[Span]:
    """The other core inflates the next images while the caller reads this one."""
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(1) as pool:
        # With only one task waiting, the thread would not get the GIL to start it until the caller was done.
        coming = deque(pool.submit(next, images, None) for _ in range(2))
        while image := coming.popleft().result():
            coming.append(pool.submit(next, images, None))
            yield image


class Compressed:
    """A compressed bundle. It is inflated one image at a time, since the whole can take gigabytes."""

    def __init__(self, span: Span, decompressor: Callable[[], "ZstdDecompressor"]) -> None:
        version, self._method = span.unpack(_VERSION, 0, "a compressed bundle's header")
        if version not in _SIZES or self._method not in (_ZLIB, _ZSTD):
            raise Unreadable(
                f"has a compressed bundle of unknown version {version} or method {self._method}. "
                "Upgrade kernelbot, or build without --offload-compress."
            )
        *self._total, self.inflated_size = span.unpack(_SIZES[version], 0, "a compressed bundle's header")
        problems.INFLATED_BUNDLE.check(self.inflated_size)
        self._span, self._decompressor = span, decompressor
        self.length = _SIZES[version].size  # It gains the stream's once that is read: version 1 does not state it.

    def images(self) -> Iterator[Span]:
        yield from read_ahead(self._inflate())
        if self._total not in ([], [self.length]):
            raise self._corrupt("does not have its stated length")
        self._span.part(0, self.length, "a compressed bundle").release()

    def _inflate(self) -> Iterator[Span]:
        import zstandard

        stream = self._span.after(self.length)
        try:
            if self._method == _ZLIB:
                reader = _ZlibReader(stream)
                yield from self._split(reader.read)
                self.length += reader.consumed
            else:
                frame = _zstd_frame(stream)
                yield from self._split(self._decompressor().stream_reader(frame.view).read)
                self.length += frame.size
        except (zlib.error, zstandard.ZstdError) as error:
            raise self._corrupt(f"does not inflate ({error})") from error

    def _split(self, read: Callable[[int], bytes]) -> Iterator[Span]:
        ahead, done = io.BytesIO(start := read(_LONGEST_HEADER)), 0

        def take(size: int) -> bytes:
            data = ahead.read(size)
            if len(data) < size and len(data := data + read(size - len(data))) < size:
                raise self._corrupt("inflates to less than its stated size")
            return data

        for entry in [*self._layout(start), _Entry(self.inflated_size, 0, is_image=False)]:
            if entry.offset - done > MOST_PADDING or take(entry.offset - done).strip(b"\0"):
                raise self._corrupt("holds more than its entries")
            problems.INFLATED_IMAGE.check(entry.size)
            # A look at the start spares the memory for a large entry that is only filler.
            if (data := take(len(elf.MAGIC)) if entry.size > LARGE_IMAGE else b"") and len(set(data)) == 1:
                raise self._corrupt("holds an entry in no known format")
            data += take(entry.size - len(data))
            done = entry.offset + entry.size
            if entry.is_image:
                yield Span(data, 0, entry.size, self._span.position)
        if ahead.read(1) or read(1):
            raise self._corrupt("inflates to more than its stated size")

    def _layout(self, start: bytes) -> list[_Entry]:
        if start.startswith(MAGIC):
            return _entries(Span(start, 0, len(start), self._span.position), self.inflated_size)
        return [_Entry(0, self.inflated_size, is_image=True)]  # The bundler also compresses whole object files.

    def _corrupt(self, fault: str) -> Corrupt:
        return Corrupt(f"the compressed bundle at byte {self._span.position:,} {fault}")


class _ZlibReader:
    def __init__(self, stream: Span) -> None:
        self._stream = stream
        self._inflater = zlib.decompressobj()
        self.consumed = 0

    def read(self, size: int) -> bytes:
        parts = []
        while size and not self._inflater.eof:
            fed = self._stream.after(self.consumed).head(1 << 18)
            parts.append(self._inflater.decompress(fed, size))
            if not fed and not parts[-1]:
                raise zlib.error("the stream ends early")
            left = self._inflater.unused_data if self._inflater.eof else self._inflater.unconsumed_tail
            self.consumed += len(fed) - len(left)
            size -= len(parts[-1])
        return b"".join(parts)


def _zstd_frame(stream: Span) -> Span:
    """Step over the blocks of the frame that starts `stream`, which needs no inflating."""
    import zstandard

    header = stream.head(18)
    has_checksum = zstandard.get_frame_parameters(header).has_checksum
    size, last = zstandard.frame_header_size(header), False
    while not last:
        low, high = stream.unpack(_ZSTD_BLOCK, size, "a compressed bundle")
        if not low | high:  # Zeros would read as empty blocks without end.
            raise zstandard.ZstdError("a block is empty")
        last, repeats_one_byte = low & 1, low >> 1 & 3 == 1
        size += _ZSTD_BLOCK.size + (1 if repeats_one_byte else high << 13 | low >> 3)
    return stream.part(0, size + 4 * has_checksum, "a compressed bundle")
