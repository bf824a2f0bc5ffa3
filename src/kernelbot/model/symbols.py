"""The parts of a kernel's symbol: what names it, and what changes from build to build."""

import re
from functools import lru_cache
from typing import Literal, NamedTuple

Language = Literal["fortran", "openmp", "hip"]

GCC_VARIANT = "._omp_fn"
CRAY_VARIANT = "_cce$"

_OPENMP = re.compile(
    r"__omp_offloading_([0-9a-f]+)_([0-9a-f]+)_(.+)_l(\d{1,9})(?:_(\d{1,9}))?(_debug__|_cce\$[\w$]*)?", re.DOTALL
)
# The linker numbers the regions of static functions that share a name.
_GCC = re.compile(r"(.+?)[.$]_omp_fn[.$](\d{1,9})(?:[.$]lto_priv[.$]\d+)?", re.DOTALL)
_CRAY = re.compile(r"(.+)_\$ck_L(\d{1,9})_(\d{1,9})(.*)", re.DOTALL)
_RDC_HASH = re.compile(r"(?:\.intern\.|\.static\.|__intern__|__static__)[0-9a-f]+")
_ROCPRIM_VERSION = re.compile(r"ROCPRIM_\d+_NS")
_LAMBDA_NUMBER = re.compile(r"E\d+_")
_UNNAMED_TYPE = re.compile(r"3\$_\d|4\$_\d\d")  # A lambda that other files cannot see.


class Symbol(NamedTuple):
    procedure: str  # Still mangled. For a kernel that is not an offloaded region, the symbol without its RDC hash.
    line: int | None = None
    counter: int = 0  # Orders several regions on one line. GCC names no line, and counts through the whole procedure.
    variant: str = ""  # Cray emits twins of a region, such as `_cce$noloop$form`. GCC's regions have `GCC_VARIANT`.
    device: int | None = None  # With `inode`, the source file's identity on the machine that compiled it.
    inode: int | None = None

    @property
    def form(self) -> str:
        """The variant, unless it only says that the build had debug information."""
        return self.variant.removesuffix("_debug__")

    @property
    def is_region(self) -> bool:
        """Of OpenMP or OpenACC. Its symbol gives only its place, which changes with the code above it."""
        return self.line is not None or self.variant == GCC_VARIANT


@lru_cache(maxsize=1 << 14)  # Reading, pairing and judging each ask about the same symbols.
def parse(symbol: str) -> Symbol:
    if match := _OPENMP.fullmatch(symbol):
        device, inode, procedure, line, counter, variant = match.groups()
        return Symbol(procedure, int(line), int(counter or 0), variant or "", int(device, 16), int(inode, 16))
    if "$ck_L" in symbol and (match := _CRAY.fullmatch(symbol)):
        procedure, line, counter, variant = match.groups()
        return Symbol(procedure, int(line), int(counter), variant)
    if "_omp_fn" in symbol and (match := _GCC.fullmatch(symbol)):
        return Symbol(match[1], None, int(match[2]), GCC_VARIANT)
    return Symbol(_RDC_HASH.sub("", symbol) if "intern" in symbol or "static" in symbol else symbol)


def language(symbol: str, file: str | None) -> Language:
    """Flang starts the name of a module's procedure with `_Q`, and ends that of any other with `_`."""
    parts, suffix = parse(symbol), (file or "").rpartition(".")[2].lower()
    is_external = not file and parts.is_region and parts.procedure.endswith("_")
    if suffix.startswith("f") or parts.procedure.startswith("_Q") or is_external or "$ck_L" in symbol:
        return "fortran"
    return "openmp" if parts.is_region else "hip"


def is_outlined(symbol: str) -> bool:
    """The compiler moves the body of a region into functions of its own."""
    return "omp_par" in symbol or "omp_outlined" in symbol or parse(symbol).line is not None


def stable_name(symbol: str) -> str:
    """What is left of a symbol without file id, line, counter, RDC hash, lambda numbers and rocPRIM version."""
    parts = parse(symbol)
    name = parts.procedure
    if name.startswith("_Z"):
        name = _ROCPRIM_VERSION.sub("ROCPRIM_NS", name)
        if "Ul" in name:
            name = _LAMBDA_NUMBER.sub("E_", name)
        if "$_" in name:
            name = _UNNAMED_TYPE.sub("$_", name)
    return name + parts.variant
