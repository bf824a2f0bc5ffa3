"""The parts of a kernel's symbol: what names it, and what changes from build to build."""

import re
from functools import lru_cache
from typing import NamedTuple

_OPENMP = re.compile(r"__omp_offloading_([0-9a-f]+)_([0-9a-f]+)_(.+)_l(\d{1,9})(?:_(\d{1,9}))?(_debug__)?", re.DOTALL)
_CRAY = re.compile(r"(.+)_\$ck_L(\d{1,9})_(\d{1,9})(.*)", re.DOTALL)
_RDC_HASH = re.compile(r"(?:\.intern\.|\.static\.|__intern__|__static__)[0-9a-f]+")
_ROCPRIM_VERSION = re.compile(r"ROCPRIM_\d+_NS")
_LAMBDA_NUMBER = re.compile(r"E\d+_")
_UNNAMED_TYPE = re.compile(r"3\$_\d|4\$_\d\d")  # A lambda that other files cannot see.


class Symbol(NamedTuple):
    procedure: str  # Still mangled. For a kernel that is not an offloaded region, the symbol without its RDC hash.
    line: int | None = None
    counter: int = 0  # Orders several regions on one line.
    variant: str = ""  # Cray emits twins of a region, such as `_cce$noloop$form`.
    device: int | None = None  # With `inode`, the source file's identity on the machine that compiled it.
    inode: int | None = None


@lru_cache(maxsize=1 << 14)  # Reading, pairing and judging each ask about the same symbols.
def parse(symbol: str) -> Symbol:
    if match := _OPENMP.fullmatch(symbol):
        device, inode, procedure, line, counter, variant = match.groups()
        return Symbol(procedure, int(line), int(counter or 0), variant or "", int(device, 16), int(inode, 16))
    if "$ck_L" in symbol and (match := _CRAY.fullmatch(symbol)):
        procedure, line, counter, variant = match.groups()
        return Symbol(procedure, int(line), int(counter), variant)
    return Symbol(_RDC_HASH.sub("", symbol) if "intern" in symbol or "static" in symbol else symbol)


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
