"""What the machine code of a kernel does. A result carries this, so that it can be judged again with no binary."""

from msgspec import Struct


class Function(Struct, frozen=True, omit_defaults=True):
    """One function of a kernel's call tree."""

    name: str  # Its symbol. Empty for code that has none.
    code_size: int
    frame: int = 0  # Its own scratch in bytes, spills included.
    spill_bytes: int = 0


class Facts(Struct, frozen=True, omit_defaults=True):
    """Of a kernel's whole call tree."""

    functions: tuple[Function, ...] = ()  # The kernel's own comes first.


class CodeChange(Struct, frozen=True):
    """A kernel whose code, or whose callees' code, differs between the sides."""

    base: Facts
    head: Facts


class Reading(Struct, frozen=True):
    """How much of the changed machine code was read."""

    bytes_read: int = 0
