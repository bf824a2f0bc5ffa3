"""Which kernels the stabilizing flag is for."""

from kernelbot.model.snapshot import Kernel


def needs_the_flag(kernel: Kernel) -> bool:
    """The cliff comes from the shared state of OpenMP's device runtime, which HIP's kernels do not touch."""
    symbol = kernel.symbol
    if symbol.startswith("_Z"):  # Nearly every kernel of a large library, and a thousand characters to search.
        return False
    return symbol.startswith("__omp_offloading_") or "$ck_L" in symbol or "_omp_fn" in symbol
