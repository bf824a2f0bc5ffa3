"""What the machine code of a kernel does. A result carries this, so that it can be judged again with no binary."""

from typing import Literal

from msgspec import Struct

from kernelbot.model.lanes import LaneChange
from kernelbot.model.loops import LoopChange
from kernelbot.model.symbols import is_outlined

INLINE_THE_BODY = (
    "The compiler inlines a body only up to a size. Compile that file with `-mllvm -openmp-opt-inline-device`, "
    "which lifts the limit, or split the loop."
)


class Function(Struct, frozen=True, omit_defaults=True, gc=False):
    """One function of a kernel's call tree."""

    name: str  # Its symbol. Empty for code that has none, and for the kernel's own function.
    code_size: int
    frame: int = 0  # Its own scratch in bytes, spills included. A lower bound for a callee that is not `deepest`.
    spill_bytes: int = 0  # The registers that it saves for its caller count too.
    deepest: bool = False  # It is on the chain of calls whose frames add up to the most.
    work: int = 0  # As in `Facts`.


class Facts(Struct, frozen=True, omit_defaults=True, gc=False):
    """Of a kernel's whole call tree. The numbers count instructions in the code, not how often they run."""

    functions: tuple[Function, ...] = ()  # The kernel's own comes first.
    more_functions: int = 0  # Those of a large tree that are not listed, which are the lightest.
    code_size: int = 0
    unoptimized_size: int = 0  # Of the functions that look like `-O0`.
    allocates: bool = False  # It reaches the device's allocator, and not only for the OpenMP runtime's own needs.
    open_calls: bool = False  # It calls code that could not be followed, so the tree is not whole.

    work: int = 0  # Vector instructions, but for those that only move a value.
    half: int = 0  # Arithmetic of each precision, without what integer division takes.
    single: int = 0
    double: int = 0
    widenings: int = 0  # Conversions from single to double precision.
    matrix: int = 0
    fast_math: int = 0  # Divisions and square roots that go by the hardware's approximation.
    precise_math: int = 0  # Those that go by the correctly rounded sequence.
    special: int = 0  # Exponentials, logarithms, sines and cosines.
    math_loops: int = 0  # Loops that compute with floating-point values, or compare them.
    loop_spills: int | None = None  # Spills and reloads in the loop that has most. None where there is no loop.

    loads: int = 0  # Through global and flat addresses.
    loaded_bytes: int = 0
    stores: int = 0
    stored_bytes: int = 0
    flat: int = 0  # Loads, stores and atomics through a flat address.
    flat_stores: int = 0
    direct: int = 0  # Those that say whether they go to global memory or to LDS.
    lds_accesses: int = 0

    atomics: int = 0  # Native ones.
    float_atomics: int = 0  # Those of them on floating-point values.
    swap_loops: int = 0
    device_syncs: int = 0  # Atomics and fences that stay within the device.
    system_flushes: int = 0  # Write-backs and invalidations of a cache, for the sake of the whole system.

    waterfalls: int = 0
    uniform_uses: int = 0  # Instructions outside a waterfall that need one value for the whole wave.

    @property
    def function_count(self) -> int:
        return len(self.functions) + self.more_functions

    @property
    def calls_its_body(self) -> bool:
        """Whether an OpenMP kernel leaves most of its own work to an outlined function that was not inlined."""
        outlined = sum(function.work for function in self.functions[1:] if is_outlined(function.name))
        return bool(outlined) and outlined > self.functions[0].work


class CodeChange(Struct, frozen=True, omit_defaults=True, gc=False):
    """A kernel whose code, or whose callees' code, differs between the sides."""

    base: Facts
    head: Facts
    loops: tuple[LoopChange, ...] = ()  # What adds most comes first.
    lanes: LaneChange | None = None  # None where no access is known to have got worse.


Obstacle = Literal["no-disassembler", "disassembler-failed", "unknown-target", "saved-scan", "objects-lost", "budget"]


class Unread(Struct, frozen=True, omit_defaults=True):
    """Kernels whose code differs, or may differ, and was not read."""

    obstacle: Obstacle
    pairs: tuple[int, ...]  # Positions in `Comparison.pairs`.
    detail: str = ""  # What the disassembler did, as a clause.


class Reading(Struct, frozen=True):
    """How much of the changed machine code was read."""

    bytes_read: int = 0  # Of both sides. Functions with equal code count once.
    budget: int = 0
    disassembler: str | None = None  # Its file's name.
    unread: tuple[Unread, ...] = ()
    lanes_unread: tuple[int, ...] = ()  # The pairs that were read, but whose lanes were past their own budget.
