"""How a function uses its stack, as far as its listing shows. `s32` is the stack pointer, and `s33` the frame's."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from kernelbot.isa import spellings
from kernelbot.isa.spellings import Dialect

_NUMBER = r"(0x[0-9a-f]+|\d+)\b"
_KERNEL_FRAME = re.compile(rf"\ts_movk?_[bi]32 s32, {_NUMBER}")
_CALLER_FRAME = re.compile(rf"\ts_addk?_(?:co_)?[iu]32 s32, (?:s32, )?{_NUMBER}")
# A kernel adds its wave's offset to the descriptor of the stack. A callee finds that in `s[0:3]`.
_DESCRIPTOR = re.compile(r"\ts_add_u32 s(\d+), s\1, s\d+ (?:.*\n){1,12}?\ts_addc_u32 s\d+, s\d+, 0 ")
_PROLOGUE = 4000  # Characters.
_ACCESS = re.compile(r"\t((?:buffer|scratch)_(load|store)_\w+) ([^/]*)")
_FAR_SLOT = re.compile(rf"\ts_(?:add_(?:co_)?[iu]32|movk?_[bi]32) (s\d+), (?:s3[23], )?{_NUMBER}")
_OFFSET = re.compile(r"offset:(\d+)")
_FIXED_BASES = ("s32", "s33", "0", "off")
_POINTER_READ = re.compile(r"\t(?!buffer_|scratch_)\w+ [^,\n]+,[^/\n]* s3[23]\b")


class StackUse(NamedTuple):
    """`stated` is in the stack pointer's units, and the other sizes are bytes for each lane."""

    stated: int | None  # The frame that the prologue sets aside. A function that calls nothing sets none.
    reached: int  # The end of the last slot at a fixed place.
    spilled: int
    indexed: bool  # It computes addresses in its frame, which may therefore go on beyond `reached`.
    buffer_accesses: Counter[str]  # The mnemonics that look like global accesses, and are not.


class Access(NamedTuple):
    """A load from the stack, or a store to it."""

    position: int  # In the listing.
    mnemonic: str
    stores: bool
    slots: range  # Of 4 bytes each. Empty where the place is computed.
    indexes_frame: bool


def use_in(listing: str, dialect: Dialect, mnemonics: Counter[str]) -> StackUse:
    meanings = {name for mnemonic in mnemonics for name in spellings.meaning(mnemonic)}
    if not meanings & {"stack", "calls"} and " s32" not in listing:
        return StackUse(None, 0, 0, False, Counter())
    is_callee = _is_callee(listing, dialect)
    frame = (_CALLER_FRAME if is_callee else _KERNEL_FRAME).search(listing)
    stated = int(frame[1], 0) if frame and (is_callee or "calls" in meanings) else None
    found = list(accesses(listing, dialect))
    indexed = (is_callee and bool(_POINTER_READ.search(listing))) or any(access.indexes_frame for access in found)
    reached = max((access.slots.stop for access in found), default=0)
    buffer_accesses = Counter(access.mnemonic for access in found if access.mnemonic.startswith("buffer"))
    return StackUse(stated, reached, 4 * len(spill_slots(found)), indexed, buffer_accesses)


def accesses(listing: str, dialect: Dialect) -> Iterator[Access]:
    descriptor = _descriptor(listing, _is_callee(listing, dialect)) if dialect.buffer_stack else None
    for access in _ACCESS.finditer(listing):
        mnemonic, direction, operands = access.groups()
        if mnemonic.startswith("buffer") and not (descriptor and descriptor in operands):
            continue
        place = _place(listing, access, dialect)
        slots = range(0) if place is None else range(place, place + max(spellings.width(mnemonic), 4), 4)
        indexes_frame = place is None and (" s32" in operands or " s33" in operands)
        yield Access(access.start(), mnemonic, direction == "store", slots, indexes_frame)


def spill_slots(found: Sequence[Access]) -> set[int]:
    """Those that are both written and read at a fixed place. An array is indexed on one side."""
    stored = {slot for access in found if access.stores for slot in access.slots}
    return {slot for access in found if not access.stores for slot in access.slots if slot in stored}


def _is_callee(listing: str, dialect: Dialect) -> bool:
    return f": {dialect.encoding.entry[::-1].hex().upper()}" in listing[: listing.find("\n", 2)]


def _descriptor(listing: str, is_callee: bool) -> str | None:
    if is_callee:
        return "s[0:3]"
    found = _DESCRIPTOR.search(listing, 0, _PROLOGUE)
    return f"s[{found[1]}:{int(found[1]) + 3}]" if found else None


def _place(listing: str, access: re.Match[str], dialect: Dialect) -> int | None:
    """Where in the frame it goes, unless that is computed."""
    if "off," not in access[3]:
        return None
    base = access[3].rpartition(", ")[2].split()[0]
    offset = int(stated[1]) if (stated := _OFFSET.search(access[3])) else 0
    if base in _FIXED_BASES:
        return offset
    # A slot beyond the reach of an offset gets a register of its own just before.
    for register, distance in reversed(_FAR_SLOT.findall(listing, max(access.start() - 800, 0), access.start())):
        if register == base:
            return offset + int(distance, 0) // (64 if dialect.buffer_stack else 1)
    return None
