"""Why a file gives no figures. Every message here continues a sentence that starts with the file's name."""

from enum import Enum
from typing import NamedTuple

GIB = 1 << 30


class Unreadable(Exception):
    """The file cannot be trusted to give all of its kernels."""


class Corrupt(Unreadable):
    def __init__(self, fault: str) -> None:
        super().__init__(f"is truncated or corrupt: {fault}. Build, copy or download it again.")


class Limit(NamedTuple):
    most: int
    what: str

    def check(self, amount: int) -> None:
        if amount > self.most:
            raise Unreadable(
                f"is past kernelbot's limit of {self.most:,} {self.what}. "
                "If the file is sound, build it for fewer targets or in smaller parts."
            )


INFLATED_FILE = Limit(64 * GIB, "inflated bytes in one file")
INFLATED_BUNDLE = Limit(16 * GIB, "inflated bytes in one bundle")
INFLATED_IMAGE = Limit(GIB, "inflated bytes in one code object")
NESTING = Limit(8, "containers inside one another")
ENTRIES = Limit(4096, "entries in one bundle")
KPACK_TABLE = Limit(64 << 20, "bytes in the table of a kpack archive")
IMAGES = Limit(200_000, "code objects in one file")
KERNELS = Limit(5_000_000, "kernels in one file")


class Unmeasured(Enum):
    """Sound content that has no figures. It is an error only where nothing beside it has kernels."""

    UNLINKED = (
        "holds only LLVM bitcode or other intermediate code. Registers are allocated at link time: "
        "scan the linked executable or library, built without JIT."
    )
    SPIRV = (
        "holds only SPIR-V. Registers are allocated when it is loaded: "
        "build with --offload-arch set to a processor, such as gfx90a."
    )
    CUDA = "holds only CUDA code, for NVIDIA GPUs. Scan the build for AMD GPUs."
    FOREIGN = "holds device code for no AMD GPU. Build with --offload-arch set to an AMD processor, such as gfx90a."
    SPLIT_DEBUG = "is a split debug file, which holds no code. Scan the binary that it was split from."
    THIN_ARCHIVE = "is a thin archive, which only names its members. Scan those, or the binary linked from them."
    VERSION_1 = "holds only code objects of version 1, which have no metadata. Build it with a current compiler."
    NOT_ELF64 = "is a 32-bit or big-endian ELF file, which ROCm does not run. Scan the build for AMD GPUs."


KPACK_OUT_OF_REACH = (
    "has had its kernels split out, and gives no way to their kpack archive. "
    "Scan the library where it is installed, or the archive itself."
)
