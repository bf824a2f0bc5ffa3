"""kpack, in which ROCm ships its libraries: their code objects lie in archives, and each library says in which."""

from collections.abc import Iterator, Sequence
from struct import Struct
from typing import Annotated, NamedTuple, TypeVar

import msgspec

from kernelbot.binary import bundles, problems
from kernelbot.binary.elf import Elf
from kernelbot.binary.problems import Corrupt, Unreadable
from kernelbot.binary.span import Span

MAGIC = b"KPAK"
REFERENCE_SECTION = b".rocm_kpack_ref"

_HEADER = Struct("<4xIQ")  # The version, and where the table starts. It takes up the rest of the file.
_NUMBER = Struct("<I")
_LONGEST_FRAME_HEADER = 18
_PLAIN, _ZSTD = "none", "zstd-per-kernel"

_Count = Annotated[int, msgspec.Meta(ge=0)]
_Path = Annotated[str, msgspec.Meta(pattern=r"^[^\x00]+$", max_length=4096)]
_Document = TypeVar("_Document")


class Reference(msgspec.Struct, frozen=True, rename={"library": "kernel_name", "paths": "kpack_search_paths"}):
    """What a library holds in place of its code objects."""

    library: str  # What its archives call it.
    paths: Annotated[list[_Path], msgspec.Meta(min_length=1, max_length=256)]


class Entry(NamedTuple):
    """One code object. Entries sort in the order that their library had them."""

    library: str
    bundle: int
    target: str
    ordinal: int
    size: int | None  # Inflated.


class _Listed(msgspec.Struct, gc=False):
    ordinal: _Count
    original_size: _Count | None = None


class _Blob(msgspec.Struct, gc=False):
    offset: _Count
    size: _Count


class _Table(msgspec.Struct):
    toc: dict[str, dict[str, _Listed]]  # By `LIBRARY#BUNDLE` and target.
    compression_scheme: str = _PLAIN
    blobs: list[_Blob] = []
    zstd_offset: _Count = 0
    zstd_size: _Count = 0


def is_archive(span: Span) -> bool:
    return span.head(len(MAGIC)) == MAGIC


def reference(host: Elf) -> Reference | None:
    section = host.named(REFERENCE_SECTION)
    if not section or host.is_split_debug:
        return None
    return _decode(section.data, Reference, "the reference to its kpack archives")


class KpackFile:
    """It may hold the code objects of many libraries, mostly for one target."""

    def __init__(self, span: Span) -> None:
        if not is_archive(span):
            raise Unreadable("is not a kpack archive. Install or download it again.")
        version, table_at = span.unpack(_HEADER, 0, "the kpack archive's header")
        if version != 1:
            raise Unreadable(f"is a kpack archive of unknown version {version}. Upgrade kernelbot.")
        self._data = span.part(0, table_at, "the kpack archive")
        self._table = table = _decode(span.after(table_at), _Table, "the kpack archive's table")
        if table.compression_scheme not in (_PLAIN, _ZSTD):
            raise Unreadable("is a kpack archive with an unknown compression. Upgrade kernelbot.")
        problems.IMAGES.check(sum(map(len, table.toc.values())))
        entries = (_entry(key, *item) for key, targets in table.toc.items() for item in targets.items())
        self.entries = sorted(entries, key=lambda entry: entry[:4])

    def located(self, entries: Sequence[Entry]) -> list[tuple[Span, int]]:
        """The stored bytes of each entry, and their size once inflated."""
        is_plain = self._table.compression_scheme == _PLAIN
        stored = self._blobs() if is_plain else self._frames()
        # An ordinal that was changed would show one code object twice and hide another.
        ordinals = {entry.ordinal for entry in self.entries if entry.ordinal < len(stored)}
        if len(ordinals) < len(self.entries):
            raise Corrupt("the kpack archive's table does not list the code objects that it holds")
        located = []
        for entry in entries:
            span = stored[entry.ordinal]
            size = span.size if is_plain else _inflated_size(span, entry)
            if entry.size not in (None, size):
                raise Corrupt(f"the code object at byte {span.position:,} does not have its stated size")
            problems.INFLATED_IMAGE.check(size)
            located.append((span, size))
        self._data.release()
        return located

    def images(self, located: Sequence[tuple[Span, int]]) -> Iterator[Span]:
        if self._table.compression_scheme == _PLAIN:
            return (span for span, _ in located)
        return bundles.read_ahead(_inflate(frame, size) for frame, size in located)

    def _blobs(self) -> list[Span]:
        return [self._data.part(blob.offset, blob.size, "a code object") for blob in self._table.blobs]

    def _frames(self) -> list[Span]:
        """A count, and then each frame behind its size."""
        data = self._data.part(self._table.zstd_offset, self._table.zstd_size, "the compressed code objects")
        (count,), end = data.unpack(_NUMBER, 0, "the count of code objects"), _NUMBER.size
        problems.IMAGES.check(count)
        frames = []
        for _ in range(count):
            (size,) = data.unpack(_NUMBER, end, "a compressed code object")
            frames.append(data.part(end + _NUMBER.size, size, "a compressed code object"))
            end += _NUMBER.size + size
        return frames


def _decode(span: Span, kind: type[_Document], what: str) -> _Document:
    problems.KPACK_TABLE.check(span.size)
    try:
        return msgspec.msgpack.decode(span.view, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise Corrupt(f"{what} cannot be decoded") from error


def _entry(key: str, target: str, listed: _Listed) -> Entry:
    """The first archives did not number a library's bundles."""
    library, mark, bundle = key.rpartition("#")
    if not (mark and bundle.isdecimal() and len(bundle) < 10):
        library, bundle = key, "0"
    return Entry(library, int(bundle), target, listed.ordinal, listed.original_size)


def _inflated_size(frame: Span, entry: Entry) -> int:
    """A frame need not state it."""
    import zstandard

    try:
        size = zstandard.frame_content_size(frame.head(_LONGEST_FRAME_HEADER))
    except zstandard.ZstdError as error:
        raise Corrupt(f"the code object at byte {frame.position:,} is not compressed with zstd") from error
    return (entry.size or 0) if size < 0 else size


def _inflate(frame: Span, size: int) -> Span:
    import zstandard

    try:
        reader = zstandard.ZstdDecompressor(max_window_size=problems.INFLATED_IMAGE.most).stream_reader(frame.view)
        # A look at the start spares the memory for a large entry that is only filler.
        start = reader.read(len(MAGIC)) if size > bundles.LARGE_IMAGE else b""
        if len(set(start)) == 1:
            raise Corrupt(f"the device image at byte {frame.position:,} is in no known format")
        data = start + reader.read(size + 1 - len(start))
    except zstandard.ZstdError as error:
        raise Corrupt(f"the code object at byte {frame.position:,} does not inflate ({error})") from error
    if len(data) != size:
        raise Corrupt(f"the code object at byte {frame.position:,} does not have its stated size")
    frame.release()
    return Span(data, 0, size, frame.position)
