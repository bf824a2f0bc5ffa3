"""Bytes that are read in place."""

import mmap
from collections.abc import Iterator
from struct import Struct
from typing import Any, NamedTuple

from kernelbot.binary.problems import Corrupt

_SEARCH_STEP = 8 << 20


class Span(NamedTuple):
    """A range of a mapped file or of inflated bytes. Every offset into it is checked."""

    buffer: mmap.mmap | bytes
    start: int
    size: int
    inflated_from: int | None = None  # Where the compressed bundle starts in the file.

    @property
    def position(self) -> int:
        """In the file, for messages and progress."""
        return self.start if self.inflated_from is None else self.inflated_from

    @property
    def view(self) -> memoryview:
        return memoryview(self.buffer)[self.start : self.start + self.size]

    def part(self, offset: int, size: int, what: str) -> "Span":
        if offset < 0 or size < 0 or offset + size > self.size:
            raise Corrupt(f"{what} runs past the end of the data that starts at byte {self.position:,}")
        return Span(self.buffer, self.start + offset, size, self.inflated_from)

    def after(self, offset: int) -> "Span":
        offset = min(offset, self.size)
        return Span(self.buffer, self.start + offset, self.size - offset, self.inflated_from)

    def head(self, size: int) -> bytes:
        return self.buffer[self.start : self.start + min(size, self.size)]

    def unpack(self, layout: Struct, offset: int, what: str) -> tuple[Any, ...]:
        return layout.unpack_from(self.buffer, self.part(offset, layout.size, what).start)

    def table(self, layout: Struct) -> Iterator[tuple[Any, ...]]:
        if self.size % layout.size:
            raise Corrupt(f"the table at byte {self.position:,} ends in the middle of a row")
        return layout.iter_unpack(self.view)

    def string(self, offset: int) -> bytes:
        end = self.buffer.find(b"\0", self.start + offset, self.start + self.size) if offset < self.size else -1
        if end < 0:
            raise Corrupt(f"a name runs past the end of the strings at byte {self.position:,}")
        return self.buffer[self.start + offset : end]

    def search(self, *patterns: bytes) -> Iterator[int]:
        """The offsets of the patterns, in order, without holding the whole range in memory."""
        end = self.start + self.size
        for low in range(self.start, end, _SEARCH_STEP):
            found = []
            for pattern in patterns:
                at, high = low - 1, min(low + _SEARCH_STEP + len(pattern) - 1, end)
                while (at := self.buffer.find(pattern, at + 1, high)) >= 0:
                    found.append(at - self.start)
            Span(self.buffer, low, min(_SEARCH_STEP, end - low)).release()
            yield from sorted(found)

    def release(self) -> None:
        """Give the file's pages back, so that memory does not grow with the file. They can still be read."""
        if isinstance(self.buffer, mmap.mmap) and self.size:
            slack = self.start % mmap.PAGESIZE
            self.buffer.madvise(mmap.MADV_DONTNEED, self.start - slack, self.size + slack)
