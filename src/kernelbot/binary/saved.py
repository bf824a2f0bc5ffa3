"""Scans that release 1.0 saved, put right where it misread a binary, so that each still equals its own."""

from msgspec.structs import replace

from kernelbot.binary import gcc
from kernelbot.model.snapshot import Kernel, Snapshot


def corrected(saved: Snapshot) -> Snapshot:
    if any(kernel.hidden_arguments for kernel in saved.kernels):  # Only later releases write that.
        return saved
    by_gcc = {binary.path for binary in saved.binaries if gcc.compiled(binary.compilers)}
    kernels = []
    for kernel in saved.kernels:
        kernels += gcc.corrected([kernel]) if kernel.binary in by_gcc else [_sized(kernel)]
    return replace(saved, kernels=kernels)


def _sized(kernel: Kernel) -> Kernel:
    """An empty kernel shares its neighbour's address, and both got the size of one. An empty kernel has no VGPRs."""
    if kernel.vgpr == 0 and kernel.fingerprint:
        return replace(kernel, code_size=0, fingerprint=None)
    return replace(kernel, code_size=None) if kernel.code_size == 0 and kernel.vgpr else kernel
