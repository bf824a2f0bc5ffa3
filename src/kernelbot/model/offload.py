"""Which kernels the stabilizing flag is for."""

from kernelbot.model.snapshot import Kernel


def needs_the_flag(kernel: Kernel) -> bool:
    """The cliff comes from the shared state of LLVM's OpenMP runtime, which HIP, GCC and Cray's Fortran do not use."""
    return kernel.symbol.startswith("__omp_offloading_")
