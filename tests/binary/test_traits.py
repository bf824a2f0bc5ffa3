"""What a scan learns beside the counters."""

import subprocess

import pytest
from msgspec.structs import replace

from kernelbot.binary.scan import scan
from kernelbot.model import documents
from tests.support import BINARIES, SOURCES
from tests.support.kernels import codes, compare, said

GCC = "x86_64-linux-gnu-accel-amdgcn-amdhsa-gcc-12"
HIP = """
#define KERNEL extern "C" __attribute__((global)) void
KERNEL empty() { __builtin_unreachable(); }
KERNEL plain(float *x) { x[__builtin_amdgcn_workitem_id_x()] *= 2; }
KERNEL calls(long *x) { *x = ((long *)__builtin_amdgcn_implicitarg_ptr())[10]; }
KERNEL allocates(long *x) { *x = ((long *)__builtin_amdgcn_implicitarg_ptr())[12]; }
"""
OPENMP = """
void step(int n, double *x) {
#pragma omp target teams distribute parallel for
  for (int i = 0; i < n; i++) x[i] *= 2;
#pragma omp target teams distribute
  for (int i = 0; i < n; i++) x[i] *= 3;
#pragma omp target teams distribute
  for (int i = 0; i < n; i++)
#pragma omp parallel for
    for (int j = 0; j < n; j++) x[i * n + j] *= 4;
}
"""


def built(folder, name, source, compiler, *flags):
    (folder / name).write_text(source)
    subprocess.run([compiler, "-O3", *flags, "--offload-arch=gfx90a", name, "-o", "app"], cwd=folder, check=True)
    return scan([folder / "app"]).kernels


@pytest.mark.needs("gpu-hip")
def test_hidden_arguments_and_the_size_of_an_empty_kernel(tmp_path):
    empty, plain, calls, allocates = built(tmp_path, "k.hip", HIP, "gpu-hip", "--offload-device-only")

    assert [(k.calls_host, k.uses_heap) for k in (plain, calls, allocates)] == [(0, 0), (1, 0), (0, 1)]
    assert (empty.code_size, empty.fingerprint) == (0, None)
    assert plain.code_size > 16


@pytest.mark.needs("gpu-hip")
@pytest.mark.parametrize("winner", [0, 1])
def test_an_old_scan_that_gave_two_kernels_one_size_equals_its_binary(tmp_path, winner):
    kernels = built(tmp_path, "k.hip", HIP, "gpu-hip", "--offload-device-only")
    today, shared = (
        scan([tmp_path / "app"]),
        {key: getattr(kernels[winner], key) for key in ("code_size", "fingerprint")},
    )
    old = [
        replace(k, hidden_arguments=None, tree_fingerprint=None, **shared if at < 2 else {})
        for at, k in enumerate(kernels)
    ]
    (tmp_path / "scan.json").write_bytes(documents.encode(replace(today, kernels=old)))
    saved = scan([tmp_path / "scan.json"])

    for sides in (saved, today), (today, saved):
        result = compare(*sides, "[policy.allow]\ncode-size = 0")
        assert (result.verdict, {pair.status for pair in result.pairs}) == ("pass", {"unchanged"})


@pytest.mark.needs("gpu-hip")
def test_hidden_arguments_say_nothing_at_o0(tmp_path):
    kernels = built(tmp_path, "k.hip", HIP, "gpu-hip", "--offload-device-only", "-O0")

    assert {(kernel.calls_host, kernel.uses_heap) for kernel in kernels} == {(None, None)}


@pytest.mark.needs("gpu-clang")
def test_execution_modes(tmp_path):
    kernels = built(tmp_path, "k.c", OPENMP, "gpu-clang", "-fopenmp", "-fPIC", "-shared")

    assert [(kernel.execution_mode, kernel.one_thread) for kernel in kernels] == [
        ("spmd", None), ("generic-spmd", True), ("generic-spmd", False),
    ]  # fmt: skip


@pytest.mark.parametrize(("name", "traits"), [("v2", (None, None)), ("v4", (False, None)), ("v5", (False, False))])
def test_what_an_old_code_object_cannot_say_is_unknown(name, traits):
    (kernel,) = scan([BINARIES / f"versions/app-{name}.co"]).kernels

    assert (kernel.execution_mode, kernel.calls_host, kernel.uses_heap) == (None, *traits)


def built_by_gcc(name, folder):
    for side in "base", "head":
        sources = [SOURCES / name / side / file for file in ("flow.f90", "main.f90")]
        flags = "-O3", "-fopenmp", "-foffload=amdgcn-amdhsa", "-foffload-options=amdgcn-amdhsa=-march=gfx906 -lm"
        subprocess.run(["gfortran", *flags, *sources, "-o", side], cwd=folder, check=True, capture_output=True)
    return folder / "base", folder / "head"


@pytest.fixture(scope="module")
def by_gcc(tmp_path_factory):
    return built_by_gcc("scratch-grows", tmp_path_factory.mktemp("gcc"))


@pytest.mark.needs("gfortran", GCC)
def test_region_that_gcc_inserts_does_not_shift_its_neighbours(tmp_path):
    result = compare(*(scan([path]) for path in built_by_gcc("kernel-inserted", tmp_path)))
    numbers = {pair.head.symbol[-1]: pair.base and pair.base.symbol[-1] for pair in result.pairs}

    assert numbers == {"0": None, "2": "0", "4": "2", "6": "4"}
    assert "figure-unknown" not in codes(result)


@pytest.mark.needs("gfortran", GCC)
def test_gcc_gives_no_scratch_and_its_fingerprints_cover_the_region(by_gcc):
    base, head = (scan([path]).kernels for path in by_gcc)

    assert [kernel.symbol for kernel in head] == [f"__m_flow_MOD_step._omp_fn.{number}" for number in (4, 2, 0)]
    assert {(kernel.scratch, kernel.lds, kernel.vgpr_spills) for kernel in base + head} == {(None, None, None)}
    assert [old.fingerprint == new.fingerprint for old, new in zip(base, head, strict=True)] == [True, False, True]


@pytest.mark.needs("gfortran", GCC)
def test_a_region_that_gcc_changed_warns(by_gcc):
    base, head = (scan([path]) for path in by_gcc)
    result = compare(base, head)

    assert (result.verdict, compare(base, base).verdict) == ("warn", "pass")
    assert "`m_flow::step [region 2]` changed on gfx906:xnack-, where scratch could" in said(result, "figure-unknown")


@pytest.mark.needs("gfortran", GCC)
def test_gccs_constants_in_an_old_scan_are_unknown_too(by_gcc, tmp_path):
    today = scan(by_gcc[:1])
    old = [
        replace(kernel, scratch=512, lds=1536, fingerprint="shell", tree_fingerprint=None) for kernel in today.kernels
    ]
    old.append(replace(old[0], symbol="_init_array"))
    (tmp_path / "scan.json").write_bytes(documents.encode(replace(today, kernels=old)))
    saved = scan([tmp_path / "scan.json"])

    assert saved.kernels == [replace(kernel, fingerprint=None, tree_fingerprint=None) for kernel in today.kernels]
    assert {pair.status for pair in compare(saved, today).pairs} == {"unchanged"}
