"""One kernel's change, as a symptom sees it."""

from typing import Literal, NamedTuple

from kernelbot.model import symbols
from kernelbot.model.code import Facts
from kernelbot.model.result import FlagChange, Pair
from kernelbot.model.snapshot import Kernel

Language = Literal["fortran", "openmp", "hip"]

_UNREAD = Facts()


class Change(NamedTuple):
    pair: Pair
    was: Kernel
    flags: tuple[FlagChange, ...]  # The changes to the build that are known to give the symptom.
    added_size: int  # The code of the kernels that its image gained, and that may have been split from it.

    @property
    def base(self) -> Facts:
        """All zeros where the code was not read."""
        return self.pair.code.base if self.pair.code else _UNREAD

    @property
    def head(self) -> Facts:
        return self.pair.code.head if self.pair.code else _UNREAD

    @property
    def kernel(self) -> Kernel:
        return self.pair.kernel

    @property
    def imposed(self) -> bool:
        """It came from outside the kernel's source, so it is not work that the author added."""
        return self.pair.edited is False or (self.pair.edited is None and bool(self.flags))

    @property
    def gained_runtime(self) -> bool:
        """The OpenMP runtime keeps its state in LDS. Its general paths come with that, and allocate for themselves."""
        more_lds = (self.kernel.lds or 0) > (self.was.lds or 0) or self.head.lds_accesses > self.base.lds_accesses
        return more_lds and self.language != "hip"

    @property
    def language(self) -> Language:
        symbol = symbols.parse(self.kernel.symbol)
        suffix = (self.kernel.file or "").rpartition(".")[2].lower()
        if suffix.startswith("f") or symbol.procedure.startswith("_Q") or "$ck_L" in self.kernel.symbol:
            return "fortran"
        return "openmp" if symbol.is_region else "hip"

    def in_language(self, *, fortran: str, hip: str, openmp: str | None = None) -> str:
        """OpenMP in C and C++ takes HIP's words, unless it has its own."""
        return {"fortran": fortran, "hip": hip, "openmp": openmp or hip}[self.language]


class Sign(NamedTuple):
    seen: str  # Continues a sentence that starts with the kernel's name.
    fix: str
    meant: bool = False  # It looks like work that the author added, so it is only advice.
