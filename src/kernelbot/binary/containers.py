"""Finds the code objects in a file. Containers are known by content and walked by their declared sizes."""

import re
from collections.abc import Callable, Generator, Iterator, Sequence
from functools import cache, partial
from struct import Struct

from kernelbot.binary import bundles, elf, kpack, problems
from kernelbot.binary.elf import Elf, Section
from kernelbot.binary.problems import Corrupt, Unmeasured, Unreadable
from kernelbot.binary.span import Span

ARCHIVE_MAGIC = b"!<arch>\n"
_OFFLOAD_MAGIC = b"\x10\xff\x10\xad"
CODE_OBJECT_START = elf.ELF64 + bytes([1, elf.OS_AMDHSA])

_UNMEASURED_MAGICS = {
    b"BC\xc0\xde": Unmeasured.UNLINKED,
    b"\xde\xc0\x17\x0b": Unmeasured.UNLINKED,
    b"\x03\x02\x23\x07": Unmeasured.SPIRV,
    b"\x50\xed\x55\xba": Unmeasured.CUDA,
    b"!<thin>\n": Unmeasured.THIN_ARCHIVE,
    elf.MAGIC + b"\x01": Unmeasured.NOT_ELF64,
    elf.MAGIC + b"\x02\x02": Unmeasured.NOT_ELF64,
}
_UNMEASURED_SECTIONS = {
    b".nv_fatbin": Unmeasured.CUDA,
    b"__nv_relfatbin": Unmeasured.CUDA,
    b".gnu.offload_lto_.opts": Unmeasured.UNLINKED,
}
_UNMEASURED_IMAGE_KINDS = {3: Unmeasured.CUDA, 5: Unmeasured.CUDA, 6: Unmeasured.SPIRV}
_CONTAINER_SECTIONS = (b".hip_fatbin", b".llvm.offloading")

_OFFLOAD_HEADER = Struct("<4xIQQQ")
_OFFLOAD_ENTRY = Struct("<H22xQQ")
_MEMBER = Struct("16s32x10s2s")
_PADDING = re.compile(rb"\0{0,%d}" % bundles.MOST_PADDING)

Found = Elf | Unmeasured
_Reader = Callable[["Walk", Span, int], Generator[Found, None, int]]


def recognises(head: bytes) -> bool:
    return head.startswith((*_CONTAINERS, *_UNMEASURED_MAGICS, elf.MAGIC, ARCHIVE_MAGIC, kpack.MAGIC))


class Walk:
    """One pass over one file. It yields each code object, and a reason for each part that has no figures."""

    def __init__(self) -> None:
        self._inflated = 0
        # A fresh window of 128 MB takes longer to map than to fill, so the bundles at one depth take turns with one.
        self._decompressor = cache(lambda depth: bundles.new_decompressor())

    def file(self, span: Span, depth: int = 0) -> Iterator[Found]:
        """Anything that `recognises` accepts."""
        problems.NESTING.check(depth)
        head = span.head(len(bundles.MAGIC))
        if reasons := [reason for magic, reason in _UNMEASURED_MAGICS.items() if head.startswith(magic)]:
            yield from reasons
        elif head.startswith(kpack.MAGIC):
            archive = kpack.KpackFile(span)
            yield from self.packed(archive, archive.entries, depth + 1)
        elif head.startswith(elf.MAGIC):
            yield from self._elf(elf.parse(span), depth + 1)
        elif head.startswith(ARCHIVE_MAGIC):
            for member in _members(span):
                if recognises(member.head(len(bundles.MAGIC))):
                    yield from self.file(member, depth + 1)
                member.release()
        else:
            yield from self._containers(span, depth + 1)

    def packed(self, archive: kpack.KpackFile, entries: Sequence[kpack.Entry], depth: int = 1) -> Iterator[Found]:
        located = archive.located(entries)
        self._count_inflated(sum(size for _, size in located))
        for image in archive.images(located):
            yield from self._image(image, depth)

    def host(self, library: Elf) -> Iterator[Found]:
        """What stayed in a library whose HIP code went to kpack archives, such as its OpenMP kernels."""
        for section in library.sections:
            if section.name != b".hip_fatbin":
                yield from self._section(section, 1)

    def _count_inflated(self, size: int) -> None:
        self._inflated += size
        problems.INFLATED_FILE.check(self._inflated)

    def _elf(self, image: Elf, depth: int) -> Iterator[Found]:
        fatbin = image.named(b".hip_fatbin")
        if image.is_split_debug:
            yield Unmeasured.SPLIT_DEBUG
        elif image.machine == elf.EM_AMDGPU:
            yield Unmeasured.VERSION_1 if image.named(b".hsatext") else image
        elif image.machine == elf.EM_CUDA:
            yield Unmeasured.CUDA
        elif image.os_abi == elf.OS_AMDHSA:
            raise Corrupt(f"the code object at byte {image.span.position:,} names another machine")
        elif image.named(kpack.REFERENCE_SECTION) or (fatbin and fatbin.kind == elf.NOBITS):
            raise Unreadable(problems.KPACK_OUT_OF_REACH)
        else:
            for section in image.sections:
                yield from self._section(section, depth)

    def _section(self, section: Section, depth: int) -> Iterator[Found]:
        if section.name in _CONTAINER_SECTIONS:
            yield from self._containers(section.data, depth)
        elif section.name in _UNMEASURED_SECTIONS:
            yield _UNMEASURED_SECTIONS[section.name]
        elif section.name.startswith(bundles.MAGIC):  # An unlinked object has a section for each target.
            if b"-amd" in section.name:
                yield from self._image(section.data, depth)
            elif b"_host-" not in section.name:
                yield Unmeasured.FOREIGN
        elif section.kind == elf.PROGBITS and section.flags & (elf.ALLOCATED | elf.EXECUTABLE) == elf.ALLOCATED:
            yield from self._embedded(section.data, depth)

    def _embedded(self, data: Span, depth: int) -> Iterator[Found]:
        """Cray, GCC and older LLVM put bare code objects among the host's data."""
        end = 0
        for offset in data.search(CODE_OBJECT_START, bundles.COMPRESSED_MAGIC):
            if offset < end:
                continue
            candidate = data.after(offset)
            if bundles.COMPRESSED_START.match(candidate.view):
                end = offset + (yield from self._compressed(candidate, depth))
            elif image := _code_object_at(candidate):
                end = offset + image.span.size
                yield from self._elf(image, depth)

    def _containers(self, span: Span, depth: int) -> Iterator[Found]:
        """The linker lays the containers of all translation units end to end."""
        while span.size:
            head = span.head(len(bundles.MAGIC))
            read = next((read for magic, read in _CONTAINERS.items() if head.startswith(magic)), None)
            if read is None:
                raise Corrupt(f"a bundle of device code should start at byte {span.position:,}")
            span = span.after((yield from read(self, span, depth)))
            padding = _PADDING.match(span.view)
            span = span.after(padding.end() if padding else 0)

    def _bundle(self, span: Span, depth: int) -> Generator[Found, None, int]:
        images, length = bundles.read_plain(span)
        for image in images:
            yield from self._image(image, depth)
        return length

    def _compressed(self, span: Span, depth: int) -> Generator[Found, None, int]:
        bundle = bundles.Compressed(span, partial(self._decompressor, depth))
        self._count_inflated(bundle.inflated_size)
        for image in bundle.images():
            yield from self._image(image, depth)
        return bundle.length

    def _offload_binary(self, span: Span, depth: int) -> Generator[Found, None, int]:
        version, length, entries_at, size_or_count = span.unpack(_OFFLOAD_HEADER, 0, "an offload binary's header")
        if version not in (1, 2):
            raise Unreadable(f"has an offload binary of unknown version {version}. Upgrade kernelbot.")
        count = 1 if version == 1 else size_or_count
        problems.ENTRIES.check(count)
        whole = span.part(0, length, "an offload binary")
        if not count or length < _OFFLOAD_HEADER.size:
            raise Corrupt(f"the offload binary at byte {span.position:,} is empty")
        entries = whole.part(entries_at, count * _OFFLOAD_ENTRY.size, "an offload binary's entry")
        rows = list(entries.table(_OFFLOAD_ENTRY))
        if list(whole.after(max(1, *(offset + size for _, offset, size in rows))).search(_OFFLOAD_MAGIC)):
            raise Corrupt(f"the offload binary at byte {span.position:,} runs into the next")
        for kind, offset, size in rows:
            image = whole.part(offset, size, "an offload binary's image")
            if kind in _UNMEASURED_IMAGE_KINDS and image.head(8) != CODE_OBJECT_START:
                yield _UNMEASURED_IMAGE_KINDS[kind]
            elif size or version == 1:  # From version 2, an entry can hold only strings.
                yield from self._image(image, depth)
        return int(length)

    def _image(self, span: Span, depth: int) -> Iterator[Found]:
        """What a container says is device code."""
        if not recognises(span.head(len(bundles.MAGIC))):
            raise Corrupt(f"the device image at byte {span.position:,} is in no known format")
        found = None
        for found in self.file(span, depth):
            if found is Unmeasured.NOT_ELF64:
                raise Corrupt(f"the ELF header at byte {span.position:,} is not valid")
            yield found
        if found is None:
            yield Unmeasured.FOREIGN


_CONTAINERS: dict[bytes, _Reader] = {
    bundles.MAGIC: Walk._bundle,
    bundles.COMPRESSED_MAGIC: Walk._compressed,
    _OFFLOAD_MAGIC: Walk._offload_binary,
}


def _code_object_at(candidate: Span) -> Elf | None:
    """The first bytes also occur by chance, as in programs that write code objects. A whole section table does not."""
    try:
        image = elf.parse(candidate)
    except Corrupt:
        return None
    return image if image.machine == elf.EM_AMDGPU and image.of_kind(elf.NOTE) else None


def _members(archive: Span) -> Iterator[Span]:
    offset = len(ARCHIVE_MAGIC)
    while offset < archive.size:
        name, size, end_mark = archive.unpack(_MEMBER, offset, "an archive member's header")
        if end_mark != b"`\n" or not size.strip().isdigit():
            raise Corrupt(f"the archive member at byte {archive.position + offset:,} has no valid header")
        member = archive.part(offset + _MEMBER.size, int(size), "an archive member")
        if name.startswith(b"#1/") and name[3:].strip().isdigit():  # BSD puts a long name before the content.
            yield member.after(int(name[3:]))
        elif name.rstrip() not in (b"/", b"//", b"/SYM64/"):  # The tables of symbols and names.
            yield member
        offset += _MEMBER.size + member.size + member.size % 2
