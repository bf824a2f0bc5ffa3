"""The private arrays that a kernel's source declares, with those of the functions that it uses."""

import re
from collections.abc import Iterator

from kernelbot.model.definitions import Definition, PrivateArray, SourceGraph
from kernelbot.model.explanation import DeclaredArray
from kernelbot.pipeline.explaining.project import Project

# A default kind is left out, since a flag can change it.
_FORTRAN_TYPE = re.compile(
    r"\s*(real|integer|logical|complex)\s*(?:\*\s*(\d+)|\(\s*(?:kind\s*=\s*)?(\w+)\s*\))", re.IGNORECASE
)
_FORTRAN_KINDS = {"real32": 4, "real64": 8, "int32": 4, "int64": 8, "c_float": 4, "c_double": 8, "c_int": 4}
_C_TYPE = re.compile(r"\s*(?:(?:const|volatile|unsigned) +)*(\w+) +(?!\w+ +\w)[^*(=]*\[")
_C_SIZES = {"char": 1, "short": 2, "int": 4, "float": 4, "long": 8, "size_t": 8, "double": 8}


def declared_arrays(own: Definition, graph: SourceGraph, project: Project) -> Iterator[DeclaredArray]:
    for owner in (own, *graph.reached(own)):
        for array in owner.arrays:
            if (lines := project.lines(array.file)) and array.line <= len(lines):
                yield _described(array, owner, lines[array.line - 1])


def _described(array: PrivateArray, owner: Definition, line: str) -> DeclaredArray:
    each = _fortran_size(line) if array.bounds.startswith("(") else _c_size(line)
    return DeclaredArray(
        array.name + array.bounds,
        owner.name,
        array.file,
        array.line,
        " ".join(line.split()),
        array.elements,
        array.elements * each if array.elements and each else None,
        array.sized_at_run_time,
    )


def _fortran_size(declaration: str) -> int | None:
    if re.match(r"\s*double\s*precision", declaration, re.IGNORECASE):
        return 8
    if not (found := _FORTRAN_TYPE.match(declaration)):
        return None
    name, whole_size, kind = found.groups()
    if whole_size:
        return int(whole_size)
    size = int(kind) if kind.isdecimal() else _FORTRAN_KINDS.get(kind.lower())
    return size and size * (2 if name.lower() == "complex" else 1)


def _c_size(declaration: str) -> int | None:
    found = _C_TYPE.match(declaration)
    return _C_SIZES.get(found[1]) if found else None
