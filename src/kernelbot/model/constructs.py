"""Pieces of source that cost far more than they look. A scanner finds them, and machine code blames one."""

from typing import Literal

from msgspec import Struct

ConstructKind = Literal[
    "register-limit",  # An attribute that steers the register allocator.
    "inlining",  # An attribute that forces or forbids it.
    "array-copy",  # Flang leaves these to its runtime: one array assigned to another, or any to an allocatable one.
    "array-expression",  # Any other Fortran statement on whole arrays or sections.
    "firstprivate",  # That clause, with an array.
]

Fate = Literal["kept", "added", "dropped", "revalued"]
"""What a change did to a construct. It is revalued where a macro, constant or function that it names was edited."""


class Construct(Struct, frozen=True, omit_defaults=True):
    kind: ConstructKind
    text: str  # As written.
    file: str
    line: int  # In the base, for one that was dropped.
    attribute: str | None = None  # Its name, where a macro spells it.
    fate: Fate = "kept"
