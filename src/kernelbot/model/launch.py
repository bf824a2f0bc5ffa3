"""How a kernel is launched. None is a value that is known only at run time."""

from collections.abc import Sequence
from typing import Annotated, Literal

from msgspec import Meta, Struct

OPENMP_WORKGROUP = 256
"""The threads that LLVM's OpenMP runtime gives a team on an AMD GPU, where no clause asks for another number."""

AS_MANY_AS_FIT = 0
"""The teams of a region without `num_teams`: the runtime fills the GPU."""

Size = Annotated[int, Meta(ge=1, le=1 << 53)]
Amount = Annotated[int, Meta(ge=0, le=1 << 53)]

LaunchSource = Literal["host", "directive", "default", "trace", "profile", "required", "assumed"]
"""What gave the size of a workgroup: a constant in the host's code or in the directive, `OPENMP_WORKGROUP`, this
comparison's run, the profile, `reqd_work_group_size`, or nothing at all."""


class Maps(Struct, frozen=True, gc=False, omit_defaults=True):
    """Counts of the variables that a target region maps. Compilers seldom keep their names."""

    variables: int = 0  # All but those that are passed by value.
    to_device: int = 0
    from_device: int = 0
    always: int = 0  # Those that are copied even if they are on the device already.
    present: int = 0  # Those that have to be there already.
    descriptors: int = 0  # Fortran's array descriptors, which flang copies on every launch.
    mappers: int = 0


class Launch(Struct, frozen=True, gc=False, omit_defaults=True):
    workgroup: Size | None = None  # Its work-items.
    groups: Amount | None = None  # HIP's blocks, or OpenMP's teams.
    lds: Amount | None = None  # Dynamic, in bytes.
    source: LaunchSource = "host"
    maps: Maps | None = None
    width: Size | None = None  # The x extent of a HIP block.
    allocations: int = 0  # Variables that the launching function allocates on the device, and frees again.


class Waves(Struct, frozen=True, gc=False, omit_defaults=True):
    """The launches at which a pair's occupancy is judged, and its waves on a SIMD there."""

    base: int
    head: int
    base_launch: Launch
    head_launch: Launch
    losing_sizes: tuple[int, ...] = ()  # Where the launch is unknown, and only these sizes of workgroup lose.

    @property
    def launch_differs(self) -> bool:
        return (self.base_launch.workgroup, self.base_launch.lds) != (self.head_launch.workgroup, self.head_launch.lds)


class Collapse(Struct, frozen=True, gc=False, omit_defaults=True):
    """A region shares out the iterations of fewer loops, and runs one that it shared out serially."""

    base: int
    head: int
    is_do_concurrent: bool = False

    @property
    def is_grave(self) -> bool:
        """Three loops together fill a GPU on any grid that is worth offloading."""
        return self.head < 3


def values_of(launches: Sequence[Launch], field: str) -> set[object] | None:
    """None unless the field is known in every launch."""
    values = {getattr(launch, field) for launch in launches}
    return values if values and None not in values else None


def differing_fields(base: Sequence[Launch], head: Sequence[Launch]) -> list[str]:
    """What is unknown on either side is no difference."""
    if base == head:
        return []
    values = {
        field: (values_of(base, field), values_of(head, field)) for field in ("workgroup", "groups", "lds", "maps")
    }
    return [field for field, (before, after) in values.items() if before and after and before != after]


def launch_moved(base: Launch, head: Launch) -> str:
    """`256 → 64 threads`, or `128 threads with 20,480 → 0 B of dynamic LDS`."""
    threads, lds = (
        " → ".join(f"{value or 0:,}" for value in dict.fromkeys(values))
        for values in ((base.workgroup, head.workgroup), (base.lds, head.lds))
    )
    return f"{threads} threads" + (f" with {lds} B of dynamic LDS" if base.lds or head.lds else "")
