"""Finds the OpenMP clause behind a call that the device link cannot resolve."""

import re
from pathlib import Path

from msgspec.structs import replace

from kernelbot.build.sources.fortran import Fortran
from kernelbot.model.result import Failure

_CONTINUATION = re.compile(r"&[^\n]*\n\s*(?:!\$omp\s*)?&?", re.IGNORECASE)
_FIRSTPRIVATE = re.compile(r"^\s*!\$omp\b.*?\bfirstprivate\s*\(([^)]*)\)", re.IGNORECASE | re.MULTILINE)


def blamed(failure: Failure, root: Path) -> Failure:
    """flang copies a `firstprivate` array with the runtime's assignment."""
    if not ((failure.missing_symbol or "").startswith("_FortranAAssign") and failure.file and failure.line):
        return failure
    source = (root / failure.file).read_text(encoding="utf-8-sig", errors="replace")
    if not (extent := Fortran(source, fixed_form=False).region(failure.line)):
        return failure
    lines = source.split("\n")
    above = _CONTINUATION.sub(" ", "\n".join(lines[: failure.line - 1]))
    region = _CONTINUATION.sub(" ", "\n".join(lines[failure.line - 1 : extent.last_line]))
    names = (name.strip() for listed in _FIRSTPRIVATE.findall(region) for name in listed.split(","))
    arrays = [name for name in names if _is_array(name, above)]
    return replace(failure, clause=f"firstprivate({', '.join(arrays)})") if arrays else failure


def _is_array(name: str, above: str) -> bool:
    """By the nearest declaration."""
    entity = re.compile(rf"(?:^|,)\s*{re.escape(name)}\b\s*(\()?", re.IGNORECASE)
    for line in reversed(above.split("\n")):
        attributes, _, entities = line.partition("!")[0].partition("::")
        if declared := entity.search(entities):
            return bool(declared[1]) or "dimension" in attributes.lower()
    return False
