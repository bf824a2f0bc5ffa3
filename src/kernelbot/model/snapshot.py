"""What one build holds."""

from typing import Annotated, NamedTuple

from msgspec import Meta, Struct

from kernelbot.model.launch import Launch
from kernelbot.model.source import Region, SourceGraph

FORMAT = 1
"""The version of saved scans and results."""

MARK_PREFIX = "__kernelbot_"
"""Starts the symbols that kernelbot has the device linker define, as proof that its flags arrived."""

LONGEST_STUB = 16
"""In bytes. Code no longer than this only ends the kernel."""

ExecutionMode = Annotated[str, Meta(pattern=r"\A[a-z0-9-]{1,20}\Z")]
"""How an OpenMP kernel runs: `no-loop`, `spmd`, `bare`, `generic-spmd` or `generic`. Byte 9 would be `unknown-9`."""

Enumerators = tuple[tuple[str, str], ...]
"""Each as it is demangled and as it is written, such as `(format)39` and `FORMAT_FP4`."""


class Image(NamedTuple):
    """Names all the kernels of one binary and target."""

    binary: str
    target: str


class HiddenArguments(Struct, frozen=True, gc=False):
    """Which of them a kernel is passed."""

    hostcall: bool
    heap: bool | None  # Code objects before version 5 have no such argument.


# Large libraries hold 400,000 of these. The garbage collector does not track them, and each field costs 3 MB.
class Kernel(Struct, frozen=True, gc=False, omit_defaults=True):
    """One metadata record. None is a value that the binary does not give, and never means zero."""

    symbol: str
    binary: str
    target: str
    vgpr: int | None  # On gfx90a and its successors this count includes the AGPRs.
    agpr: int | None
    sgpr: int | None
    vgpr_spills: int | None
    sgpr_spills: int | None
    scratch: int | None
    lds: int | None
    dynamic_stack: bool | None
    occupancy: int | None
    code_size: int | None
    file: str | None  # Relative to the repository.
    line: int | None
    fingerprint: str | None = None  # Of its own function's bytes. None where they are too few to tell it from others.
    # With the counters above, these decide occupancy.
    allocated_vgpr: int | None = None
    wave_size: int | None = None
    min_workgroup: int | None = None
    max_workgroup: int | None = None
    wgp_mode: bool | None = None
    execution_mode: ExecutionMode | None = None
    hidden_arguments: HiddenArguments | None = None  # Unknown where the compiler passes them all, as at `-O0`.
    one_thread: bool | None = None  # Of a generic-SPMD kernel: whether only one thread of each team works.
    # Of its code and that of all it calls, wherever they lie. It equals `fingerprint` where that says as much.
    tree_fingerprint: str | None = None
    always_traps: bool = False  # It has no other way to end, like an instance that must never be launched.
    launches: tuple[Launch, ...] = ()  # The distinct ones in the host's code. Empty where none was found.
    enumerators: Enumerators = ()  # Those of its template's arguments that the sources or debug information name.
    # Where `file` and `line` are those of a lambda or function that the `__global__` function only runs: the file of
    # the latter, or "" if that is not known.
    launcher_file: str | None = None

    @property
    def entry_file(self) -> str | None:
        """The file of the function that the symbol names."""
        return self.file if self.launcher_file is None else self.launcher_file or None

    @property
    def calls_host(self) -> bool | None:
        return self.hidden_arguments.hostcall if self.hidden_arguments else None

    @property
    def uses_heap(self) -> bool | None:
        return self.hidden_arguments.heap if self.hidden_arguments else None

    @property
    def is_stub(self) -> bool:
        """Whether it has no body."""
        return self.always_traps or (self.code_size is not None and self.code_size <= LONGEST_STUB)

    @property
    def image(self) -> Image:
        return Image(self.binary, self.target)


class Binary(Struct, frozen=True):
    """An executable, library, archive or code object that was read, whether or not it held kernels."""

    path: str  # As in `Kernel.binary`.
    compilers: tuple[str, ...] = ()  # The version lines of its code objects, sorted and distinct.
    registered: tuple[str, ...] = ()  # Symbols of the OpenMP kernels that its host code launches.
    marks: tuple[str, ...] = ()  # The `MARK_PREFIX` symbols that every one of its code objects defines.


class Snapshot(Struct, frozen=True, kw_only=True):
    """Every kernel of one build, in the order of its binaries. As JSON, this is a saved scan."""

    format: int = FORMAT
    binaries: tuple[Binary, ...] = ()
    kernels: list[Kernel]
    regions: tuple[Region, ...] = ()
    graph: SourceGraph | None = None  # Like `regions`, known only where the sources were at hand.


def code_differs(base: Kernel, head: Kernel) -> bool | None:
    """Whether the machine code of two call trees differs in more than where it lies. None where that is not known.

    A scan from before release 1.3 has only the kernel's own bytes, which move with its neighbours and omit its callees.
    """
    if base.tree_fingerprint and head.tree_fingerprint:
        return base.tree_fingerprint != head.tree_fingerprint
    if base.code_size is None or head.code_size is None:
        return None
    if base.code_size != head.code_size or base.code_size <= LONGEST_STUB:
        return base.code_size != head.code_size
    if base.fingerprint and head.fingerprint and (_stands_alone(base) or _stands_alone(head)):
        return base.fingerprint != head.fingerprint
    return None


def needs_the_flag(kernel: Kernel) -> bool:
    """The cliff comes from the shared state of LLVM's OpenMP runtime, which HIP, GCC and Cray's Fortran do not use."""
    return kernel.symbol.startswith("__omp_offloading_")


def _stands_alone(kernel: Kernel) -> bool:
    return kernel.tree_fingerprint == kernel.fingerprint
