"""The CPU time and the room that it takes to follow an edit through a large project, at a tenth and at full size.

    python -m benchmarks.tracing

Needs no compiler: the kernels' symbols are written as a compiler would write them. The edit is to the function at
the bottom of a call tree that every kernel shares, which is the most work for the comparison.
"""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import msgspec

from kernelbot.compare.matching.match import match
from tests.support.traced import edited, mapped

FILES, KERNELS_A_FILE, STATEMENTS, DEPTH = 300, 2, 100, 50

Project = tuple[dict[str, str], list[str]]


def fortran(count: int) -> Project:
    helpers = "".join(f"function f{n}(x)\nreal :: x\nf{n} = f{n + 1}(x)\nend function\n" for n in range(DEPTH))
    files = {"util.f90": f"module util\ncontains\n{helpers}function f{DEPTH}(x)\nf{DEPTH} = 2*x\nend function\nend\n"}
    for n in range(count):
        body = "".join(f"a(i) = a(i) + {n}.{step}*f0(a(i + {step}))\n" for step in range(STATEMENTS))
        region = f"!$omp target teams loop ! @@_QMm{n}Pstep\ndo i = 1, n\n{body}end do\n"
        procedure = f"subroutine step(a, n)\nreal :: a(n)\n{region * KERNELS_A_FILE}end subroutine\n"
        files[f"m{n}.f90"] = f"module m{n}\nuse util\nuse m{n // 2 - 1}\ncontains\n{procedure}end module\n"
    return files, []


def hip(count: int) -> Project:
    """Each kernel is a template with twenty instances."""
    helpers = "".join(f"template <class T> T f{n}(T x) {{ return f{n + 1}(x); }}\n" for n in range(DEPTH))
    files, symbols = {"util.h": f"float f{DEPTH}(float x) {{ return 2*x; }}\n{helpers}"}, []
    for n in range(count):
        body = "".join(f"a[N] += {n}.{step} * f0(a[{step}]);\n" for step in range(STATEMENTS))
        names = [f"step{n}_{kernel}" for kernel in range(KERNELS_A_FILE)]
        kernels = "".join(f"template <int N> __global__ void {name}(float *a) {{\n{body}}}\n" for name in names)
        files[f"k{n}.hip"] = f'#include "util.h"\n{kernels}'
        symbols += (f"_Z{len(name)}{name}ILi{size}EEvPf" for name in names for size in range(20))
    return files, symbols


def table(count: int) -> Project:
    """One statement, continued over 200 lines for each file that the other projects have."""
    rows = "".join(f"{n}.1, {n}.2, {n}.3, {n}.4, &\n" for n in range(200 * count))
    helper = "function f(x)\nf = 2*x\nend function\n"
    region = "!$omp target ! @@step\nx = f(values(1))\n!$omp end target\n"
    step = f"subroutine step(x)\nuse util\n{region * KERNELS_A_FILE}end\n"
    values = f"real, parameter :: values(*) = [ &\n{rows}0.]\n"
    return {"util.f90": f"module util\n{values}contains\n{helper}end\n", "step.f90": step}, []


def measure(name: str, project: Callable[[int], Project], count: int) -> None:
    files, symbols = project(count)
    with tempfile.TemporaryDirectory() as folder:
        base = mapped(Path(folder, "base"), files, symbols=symbols)
        began = time.process_time()
        head = mapped(Path(folder, "head"), edited(files, "2*x", "3*x"), symbols=symbols)
        mapping = time.process_time() - began
    began = time.process_time()
    pairs = match(base, head, {})
    pairing = time.process_time() - began
    assert all(len(pair.edited_through) == 1 for pair in pairs)
    lines = sum(text.count("\n") for text in files.values())
    size = len(msgspec.msgpack.encode(head.graph)) / 1000
    print(f"| {name}, {lines:,} lines, {len(pairs):,} kernels | {mapping:.2f} s | {pairing:.2f} s | {size:,.0f} kB |")


if __name__ == "__main__":
    print("| Project | Mapping one side | Pairing | Graph, uncompressed |\n|---|---|---|---|")
    for language, make in (("Fortran", fortran), ("HIP", hip), ("A Fortran table", table)):
        for files in (FILES // 10, FILES):
            measure(language, make, files)
