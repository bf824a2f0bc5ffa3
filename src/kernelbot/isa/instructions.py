"""A function's listing, an instruction at a time, with the vector registers that each reads and writes."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from kernelbot.isa import spellings

Registers = int

_FILE = 256
_VGPRS = (1 << _FILE) - 1
_NAME = re.compile(r"(?<![\w:])([va])(?:(\d+)\b|\[(\d+):(\d+)\])")

ARGUMENTS: Registers = (1 << 32) - 1
"""A call passes its arguments and results in these."""


_BRANCH = re.compile(r"s_c?branch\w* (\d+)$")

# What differs between two compilations of the same work, and what stands in for it.
_INCIDENTAL = [
    (re.compile(r"\b([vas])\[(\d+):(\d+)\]"), lambda found: f"{found[1]}[{int(found[3]) - int(found[2]) + 1}]"),
    (re.compile(r"\b([vas])\d+\b(?:\.[lh])?"), lambda found: found[1]),
    (re.compile(r"^(s_c?branch\w*|s_call\w*) .*"), lambda found: found[1]),
    (re.compile(r"^(s_load\w* .*), (?:-?0x[0-9a-f]+|null)$"), lambda found: found[1]),
    (re.compile(r" offset[01]?:\S+|_e(?:32|64)\b"), lambda found: ""),
]


def registers_in(operands: str) -> Registers:
    found = 0
    for kind, single, first, last in _NAME.findall(operands):
        count = 1 if single else int(last) - int(first) + 1
        found |= ((1 << count) - 1) << (int(single or first) + (_FILE if kind == "a" else 0))
    return found


def numbers(registers: Registers) -> Iterator[int]:
    while registers:
        lowest = registers & -registers
        yield lowest.bit_length() - 1
        registers ^= lowest


def count(registers: Registers, processor: str) -> int:
    """As `.vgpr_count` does. gfx908 has a file for each kind, and its successors put the AGPRs after the VGPRs."""
    vgprs, agprs = (registers & _VGPRS).bit_count(), (registers >> _FILE).bit_count()
    if not agprs or processor == "gfx908":
        return max(vgprs, agprs)
    return vgprs + -vgprs % 4 + agprs


class Instruction(NamedTuple):
    offset: int  # From the start of its function.
    text: str

    @property
    def reads(self) -> Registers:
        return _use(self.text)[0]

    @property
    def writes(self) -> Registers:
        return _use(self.text)[1]

    @property
    def branch_target(self) -> int | None:
        """A branch counts words from the next instruction, in 16 bits without a sign."""
        if not (branch := _BRANCH.match(self.text)):
            return None
        words = int(branch[1])
        return self.offset + 4 + 4 * (words - 0x10000 if words >= 0x8000 else words)


def halves(text: str) -> list[str]:
    """RDNA issues some instructions in twos."""
    return text.split(" :: ")


@lru_cache(maxsize=1 << 14)
def _use(text: str) -> tuple[Registers, Registers]:
    reads = writes = 0
    for half in halves(text):
        first, _, others = half.partition(",")
        target = 0 if spellings.WRITES_NOTHING.match(half) else registers_in(first)
        reads |= registers_in(others if target and not spellings.UPDATES.match(half) else half)
        writes |= target
    return reads, writes


@lru_cache(maxsize=1 << 14)
def normalised(text: str) -> tuple[str, ...]:
    """Without addresses and register numbers, so `v[4:5]` is `v[2]`. What only schedules is left out."""
    for pattern, stand_in in _INCIDENTAL:
        text = pattern.sub(stand_in, text)
    return tuple(half for half in halves(text.replace("v_dual_", "v_")) if not spellings.SCHEDULING.match(half))
