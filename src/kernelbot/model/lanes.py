"""How the addresses of loads and stores move from one lane of a wave to the next."""

from typing import Literal, get_args

from msgspec import Struct

Pattern = Literal["strided", "conflicting", "gapped", "unknown", "contiguous", "spread", "uniform"]
"""The worst first. `conflicting` and `spread` are of LDS, and its banks.

`gapped` lies between good and bad: the lanes skip a little memory, or a few of them share a bank.
"""

PATTERNS: tuple[Pattern, ...] = get_args(Pattern)


class Access(Struct, frozen=True, omit_defaults=True, gc=False):
    pattern: Pattern
    stores: bool = False
    in_lds: bool = False
    stride: int | None = None  # The bytes between neighbouring lanes, where that is a constant.
    subscript: int | None = None  # Of a Fortran array with a descriptor, the one that the lanes run over, from 1.
    ways: int | None = None  # At least so many lanes take turns at one bank.

    @property
    def distance(self) -> str:
        """Between neighbouring lanes, as in "128 B apart"."""
        if self.stride is not None:
            return f"{self.stride:,} B"
        if self.subscript:
            return "a whole column" if self.subscript == 2 else "a whole plane"
        return "a run-time stride"


class LaneChange(Struct, frozen=True, omit_defaults=True, gc=False):
    """Head's accesses that took the place of good ones. Those of one array, direction and stride count once."""

    strided: tuple[Access, ...] = ()
    conflicting: tuple[Access, ...] = ()
