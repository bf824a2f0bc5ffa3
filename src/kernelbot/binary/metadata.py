"""The notes in which a code object describes its kernels."""

from collections.abc import Sequence
from functools import cache
from struct import Struct as Layout
from typing import Annotated

import msgspec
from msgspec import Meta, Raw, Struct, field

from kernelbot.binary.elf import Elf
from kernelbot.binary.problems import Corrupt
from kernelbot.binary.span import Span
from kernelbot.model import processors
from kernelbot.model.snapshot import HiddenArguments

Count = Annotated[int, Meta(ge=0, le=1 << 40)]

_MSGPACK_NOTE = (b"AMDGPU", 32)
_YAML_NOTE = (b"AMD", 10)
_ISA_NOTE = (b"AMD", 3)
_HOSTCALL, _HEAP, _EITHER = b"hidden_hostcall_buffer", b"hidden_heap_v1", b"hidden_h"
# A kernel that has all of these was given every hidden argument, as at `-O0` or beside an indirect call.
_RARE = (b"hidden_completion_action", b"hidden_default_queue", b"hidden_multigrid_sync_arg")
_FIRST_VERSION_WITH_HEAP = 5
_ISA = Layout("<4xIII")
_FEATURE_BITS = {"sramecc": 10, "xnack": 8}  # Two bits each of `e_flags`: unsupported, any, off, on.
_VERSION_2_KEYS = {
    "NumVGPRs": ".vgpr_count",
    "NumSGPRs": ".sgpr_count",
    "NumSpilledVGPRs": ".vgpr_spill_count",
    "NumSpilledSGPRs": ".sgpr_spill_count",
    "PrivateSegmentFixedSize": ".private_segment_fixed_size",
    "GroupSegmentFixedSize": ".group_segment_fixed_size",
    "IsDynamicCallStack": ".uses_dynamic_stack",
    "WavefrontSize": ".wavefront_size",
    "MaxFlatWorkGroupSize": ".max_flat_workgroup_size",
    "ReqdWorkGroupSize": ".reqd_workgroup_size",
}
# Version 2 leaves these out when they are zero or false.
_OMITTED_IN_VERSION_2: dict[str, object] = dict.fromkeys(
    ("NumVGPRs", "NumSGPRs", "NumSpilledVGPRs", "NumSpilledSGPRs", "IsDynamicCallStack"), 0
)


# The decoder steps over every other key. `.args` alone is most of a note.
class Record(Struct, gc=False):
    name: str = field(name=".name")
    symbol: Raw = field(name=".symbol", default=Raw())  # Nearly always the name and `.kd`, so decoded on demand.
    vgpr: Count | None = field(name=".vgpr_count", default=None)
    agpr: Count | None = field(name=".agpr_count", default=None)
    sgpr: Count | None = field(name=".sgpr_count", default=None)
    vgpr_spills: Count | None = field(name=".vgpr_spill_count", default=None)
    sgpr_spills: Count | None = field(name=".sgpr_spill_count", default=None)
    scratch: Count | None = field(name=".private_segment_fixed_size", default=None)
    lds: Count | None = field(name=".group_segment_fixed_size", default=None)
    dynamic_stack: bool | None = field(name=".uses_dynamic_stack", default=None)
    wave_size: Count | None = field(name=".wavefront_size", default=None)
    max_workgroup: Count | None = field(name=".max_flat_workgroup_size", default=None)
    required_workgroup: tuple[Count, Count, Count] | None = field(name=".reqd_workgroup_size", default=None)


class _Note(Struct):
    records: list[Record] = field(name="amdhsa.kernels", default_factory=list)
    target: str = field(name="amdhsa.target", default="")


class _Arguments(Struct, gc=False):
    encoded: Raw = field(name=".args", default=Raw())


class _ArgumentsNote(Struct):
    records: list[_Arguments] = field(name="amdhsa.kernels", default_factory=list)


class _YamlKernel(Struct):
    Name: str
    CodeProps: dict[str, object] = {}
    Attrs: dict[str, object] = {}


class _YamlNote(Struct):
    Version: list[int]
    Kernels: list[_YamlKernel] = []


_decode = msgspec.msgpack.Decoder(_Note, strict=False).decode
_shared = cache(HiddenArguments)
_decode_arguments = msgspec.msgpack.Decoder(_ArgumentsNote).decode


def read(image: Elf) -> tuple[str, list[Record]]:
    """The target, and the records of all notes: a partitioned or relocatable link leaves several."""
    records, stated = [], ""
    try:
        for owner, kind, content in image.notes():
            if (owner, kind) == _MSGPACK_NOTE:
                note = _decode(content.view)
                records += note.records
                stated = note.target or stated
            elif (owner, kind) == _YAML_NOTE:
                records += _version_2(content)
            elif (owner, kind) == _ISA_NOTE:
                stated = "gfx{}{}{:x}".format(*content.unpack(_ISA, 0, "a note"))
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise Corrupt(f"the code object at byte {image.span.position:,} has bad metadata ({error})") from error
    return _processor(image, stated) + _features(image), records


def hidden_arguments(image: Elf, count: int) -> Sequence[HiddenArguments | None] | None:
    """Whether each of the `count` records that `read` gave has the hidden argument for host calls, and for the heap."""
    notes = [content.head(content.size) for owner, kind, content in image.notes() if (owner, kind) == _MSGPACK_NOTE]
    if not notes:
        return None
    no_heap = False if image.abi_version + 2 >= _FIRST_VERSION_WITH_HEAP else None
    if not any(_EITHER in note for note in notes):
        return [_shared(False, no_heap)] * count
    arguments = [bytes(record.encoded) for note in notes for record in _decode_arguments(note).records]
    found = [
        None if all(rare in each for rare in _RARE) else _shared(_HOSTCALL in each, _HEAP in each or no_heap)
        for each in arguments
    ]
    return found if len(found) == count else None


def function_of(record: Record) -> str:
    """The kernel's name in the symbol table, with a character for each byte."""
    try:
        symbol = msgspec.msgpack.decode(record.symbol, type=str) if record.symbol else record.name
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise Corrupt(f"a kernel has bad metadata ({error})") from error
    return symbol.removesuffix(".kd").encode().decode("latin-1")


def _version_2(content: Span) -> list[Record]:
    import yaml

    try:
        # Every scalar stays a string, so that a kernel may be called `on` or `null`.
        document = yaml.load(content.head(content.size).rstrip(b"\0"), yaml.BaseLoader)
    except yaml.YAMLError as error:
        raise ValueError("not YAML") from error
    records = []
    for kernel in msgspec.convert(document, _YamlNote, strict=False).Kernels:
        stated = (_OMITTED_IN_VERSION_2 if kernel.CodeProps else {}) | kernel.CodeProps | kernel.Attrs
        fields = {key: stated[old] for old, key in _VERSION_2_KEYS.items() if old in stated}
        records.append(msgspec.convert(fields | {".name": kernel.Name}, Record, strict=False))
    return records


def _processor(image: Elf, stated: str) -> str:
    """The stated target varies in form and can be missing, so it serves only for a processor that is not listed."""
    number = image.flags & 0xFF
    _, gfx, tail = stated.partition(":")[0].partition("gfx")
    return processors.NAMES.get(number) or gfx + tail or f"unknown-{number:#04x}"


def _features(image: Elf) -> str:
    if image.abi_version + 2 < 4:  # Earlier versions cannot tell "any" from "on".
        return ""
    return "".join(("", "", f":{name}-", f":{name}+")[image.flags >> bits & 3] for name, bits in _FEATURE_BITS.items())
