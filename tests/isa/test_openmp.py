"""The findings in OpenMP kernels, where the runtime's code lies among the user's."""

import subprocess

import pytest
from msgspec.structs import replace

from tests.support.machine_code import found_in, inspected, judged

pytestmark = pytest.mark.needs("gpu-flang", "gpu-clang", "llvm-objdump-22")

FORTRAN = {
    "literal": ("y(i) = 0.3*x(i)/(1.1 + x(i))", "y(i) = 0.3d0*x(i)/(1.1d0 + x(i))", "double-precision", "`0.5d0`"),
    "temporary": (
        "do k = 1, m\nq(k, i) = q(k, i) + q(m + 1 - k, i)\nend do",
        "q(:, i) = q(:, i) + q(m:1:-1, i)",
        "device-heap",
        "array expression",
    ),
    "ordered": (
        "!$omp atomic\nslot(1) = slot(1) + i",
        "!$omp atomic seq_cst\nslot(1) = slot(1) + i",
        "system-scope",
        "`seq_cst`",
    ),
    "outlined": ("y(i) = mix(x(i))", "!dir$ noinline\ny(i) = mix(x(i))", "call-not-inlined", "forceinline"),
    "component": ("y(i) = 2*x(i)", "f(slot(i))%v(i) = 2*x(i)", "flat-access", "derived types"),
}
C = {
    "literal": (
        "y[i] = 0.3f * x[i] / (1.1f + x[i]);",
        "y[i] = 0.3 * x[i] / (1.1 + x[i]);",
        "double-precision",
        "`0.5f`",
    ),
    "allocated": (
        "y[i] = x[i];",
        "float *t = malloc(4 * m); for (int k = 0; k < m; k++) t[k] = x[k]; y[i] = t[slot[i]]; free(t);",
        "device-heap",
        "`malloc`",
    ),
    "ordered": (
        "#pragma omp atomic\nslot[0] += i;",
        "#pragma omp atomic seq_cst\nslot[0] += i;",
        "system-scope",
        "`seq_cst`",
    ),
    "outlined": ("y[i] = mix(x[i]);", "[[clang::noinline]] y[i] = mix(x[i]);", "call-not-inlined", "always_inline"),
    "table": ("y[i] = 2 * x[i];", "((float **)slot)[i][m] = 2 * x[i];", "flat-access", "mapped struct"),
}
PROGRAMS = {
    "kernels.f90": (
        "gpu-flang",
        FORTRAN,
        "module m_k\ntype field\nreal, pointer :: v(:)\nend type\ncontains\nreal function mix(v)\n"
        "!$omp declare target\nreal, value :: v\nmix = (v*v + 1.5)*(v - 2.5)*(v + 3.5)\nend function\n"
        "KERNELS\nend module\n",
        "subroutine NAME(n, m, x, y, q, slot, f)\ninteger :: n, m, i, k, slot(n)\nreal :: x(n), y(n), q(m, n)\n"
        "type(field) :: f(n)\n!$omp target teams distribute parallel do private(k)\ndo i = 1, n\nBODY\nend do\nend\n",
    ),
    "kernels.c": (
        "gpu-clang",
        C,
        "void *malloc(unsigned long), free(void *);\n"
        "static float mix(float v) { return (v * v + 1.5f) * (v - 2.5f) * (v + 3.5f); }\nKERNELS",
        "void NAME(int n, int m, float *x, float *y, int *slot) {\n"
        "#pragma omp target teams distribute parallel for is_device_ptr(x, y, slot)\n"
        "for (int i = 0; i < n; i++) {\nBODY\n}\n}\n",
    ),
}


@pytest.mark.needs("gfortran", "x86_64-linux-gnu-accel-amdgcn-amdhsa-gcc-12")
def test_gccs_kernels_are_read_with_the_region_that_they_start(tmp_path):
    for side, half in enumerate(("0.3", "0.3d0")):
        loop = f"!$omp target teams distribute parallel do\ndo i = 1, 99\nx(i) = {half}*x(i)\nend do"
        (tmp_path / "main.f90").write_text(f"real :: x(99) = 1\n{loop}\nprint *, x\nend\n")
        offload = ["-foffload=amdgcn-amdhsa", "-foffload-options=amdgcn-amdhsa=-march=gfx906"]
        subprocess.run(["gfortran", "-O2", "-fopenmp", *offload, "main.f90", "-o", str(side)], cwd=tmp_path, check=True)
    comparison = inspected(tmp_path / "0", tmp_path / "1")
    [(base, head)] = [(pair.code.base, pair.code.head) for pair in comparison.pairs]
    assert (base.single > head.single, base.double < head.double, head.unoptimized_size) == (True, True, 0)
    assert [*map(list, found_in(judged(comparison, edited=False)).values())] == [["double-precision"]]


@pytest.mark.parametrize("file", PROGRAMS)
def test_each_finding_gives_its_fix_in_the_kernels_language(tmp_path, file):
    compiler, cases, whole, kernel = PROGRAMS[file]
    for side in (0, 1):
        kernels = (kernel.replace("NAME", name).replace("BODY", case[side]) for name, case in cases.items())
        (tmp_path / file).write_text(whole.replace("KERNELS", "".join(kernels)))
        flags = ["-O3", "-fopenmp", "--offload-arch=gfx90a", "-fPIC", "-shared"]
        subprocess.run([compiler, *flags, file, "-o", f"{side}.so"], cwd=tmp_path, check=True)
    result = judged(inspected(tmp_path / "0.so", tmp_path / "1.so"))
    found = {name: [*codes] for symbol, codes in found_in(result).items() for name in cases if f"{name}_l" in symbol}
    assert found == {name: [case[2]] for name, case in cases.items()}
    advice = {finding.code: f"{finding.message} {finding.advice}" for finding in result.findings}
    assert [words for *_, code, words in cases.values() if words not in advice[code]] == []
    assert "mix`, which the base had inlined" in advice["call-not-inlined"]


def test_a_temporary_is_told_from_what_the_runtime_allocates_for_itself(tmp_path):
    loop, temporary = FORTRAN["temporary"][:2]
    clauses = {"reduced": "reduction(+:s)", "conditional": "if(n > 9)"}
    kernel = (
        "subroutine {}(n, m, q, s)\nreal :: q(m, n), s\n!$omp target teams distribute parallel do private(k) {}\n"
        "do i = 1, n\n{}\ns = s + q(1, i)\nend do\nend\n"
    )
    bodies = {"with_temporary": temporary, "without": loop}
    for side in (0, 1):
        kernels = (
            kernel.format(f"{name}_{body}", *((clause, bodies[body]) if side else ("", loop)))
            for name, clause in clauses.items()
            for body in bodies
        )
        (tmp_path / "kernels.f90").write_text("".join(kernels))
        flags = ["-O3", "-fopenmp", "--offload-arch=gfx90a", "-fPIC", "-shared"]
        subprocess.run(["gpu-flang", *flags, "kernels.f90", "-o", f"{side}.so"], cwd=tmp_path, check=True)
    comparison = inspected(tmp_path / "0.so", tmp_path / "1.so")
    for edited in (None, True):
        found = found_in(judged(comparison, edited=edited))
        allocating = [symbol for symbol, codes in found.items() if "device-heap" in codes]
        assert ["with_temporary" in symbol for symbol in allocating] == [True, True]
    # A reduction also ends no-loop mode, which explains no allocation.
    pairs = [replace(pair, base=replace(pair.base, execution_mode="no-loop")) for pair in comparison.pairs]
    assert "device-heap" in [finding.code for finding in judged(replace(comparison, pairs=pairs)).findings]


@pytest.mark.needs("capped-clang")
@pytest.mark.parametrize("compiler", ["gpu-clang", "capped-clang"])
def test_integer_division_is_no_floating_point_work(tmp_path, compiler):
    indices = [
        "i % m",
        "(short)i / (short)m",
        "i * big % (big + m)",
        "i * big / (big + 1) + i / m + (short)i % (short)m",
    ]
    loop = "#pragma omp target teams distribute parallel for is_device_ptr(x)\nfor (int i = 0; i < n; i++)"
    regions = "".join(f"{loop} x[i] = x[{index}] + STEP;\n" for index in indices)
    (tmp_path / "kernels.c").write_text(f"void run(int n, int m, long big, int *x) {{\n{regions}}}\n")
    for step in "12":
        flags = ["-O3", "-fopenmp", "--offload-arch=gfx90a", "-fPIC", "-shared", f"-DSTEP={step}"]
        subprocess.run([compiler, *flags, "kernels.c", "-o", step], cwd=tmp_path, check=True)
    heads = [pair.code.head for pair in inspected(tmp_path / "1", tmp_path / "2").pairs]
    assert [(head.single, head.fast_math, head.math_loops) for head in heads] == [(0, 0, 0)] * len(indices)
