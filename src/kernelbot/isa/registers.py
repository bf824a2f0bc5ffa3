"""Sets of vector registers, as the bits of an integer: the VGPRs, and above them the AGPRs."""

import re
from collections.abc import Iterator

Registers = int

_FILE = 256
_VGPRS = (1 << _FILE) - 1
_NAME = re.compile(r"(?<![\w:])([va])(?:(\d+)\b|\[(\d+):(\d+)\])")

ARGUMENTS: Registers = (1 << 32) - 1
"""A call passes its arguments and results in these."""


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
