"""The source of kernels, and how a change reached it."""

from typing import Literal

from msgspec import Struct

EditKind = Literal["function", "macro", "list", "parameter", "type", "variable"]


class Region(Struct, frozen=True):
    """The source of the kernels at one file and line."""

    file: str
    line: int
    last_line: int
    directive: str  # The OpenMP directive on one line, or empty.
    # A checksum for each line of the region and of the declarations it uses, blind to layout and comments.
    statements: tuple[int, ...]


class Edit(Struct, frozen=True):
    """An edited place outside a kernel's own lines, through which the change reached the kernel."""

    name: str  # For people, such as `util::eos` or `nw`.
    file: str
    line: int
    kind: EditKind = "function"
    # Of a parameter, a short macro or a list, as written. Both are None unless both are known and they differ.
    was: str | None = None
    value: str | None = None


class Array(Struct, frozen=True, omit_defaults=True):
    """An array of which each work-item has its own copy, and which the change added, resized or may have moved."""

    declaration: str  # Such as `w(64)` or `t[100]`.
    file: str
    line: int
    was: str | None = None  # Its declaration in the base. None for a new one.
    owner: str | None = None  # The `Edit.name` of the function that declares it. None is the kernel itself.
    sized_at_run_time: bool = False
    elements: int | None = None  # None where the bounds could not be worked out.
    elements_was: int | None = None
