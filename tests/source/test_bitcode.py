"""Which differences change the digest of a kernel's bitcode."""

import os
import subprocess
from pathlib import Path

import pytest

from kernelbot.model import symbols
from kernelbot.source.bitcode import call_tree_digests

pytestmark = pytest.mark.needs("gpu-clang", "gpu-flang")

C = """\
#pragma omp declare target
void __assert_fail(const char *, const char *, unsigned, const char *);
float elsewhere(float);
static const float weights[] = {1, 2, 3};
static __attribute__((noinline)) float scale(float x, int i) { return weights[i] * x; }
#pragma omp end declare target
void step(float *x, int n) {
#pragma omp target teams distribute parallel for
  for (int i = 0; i < n; i++) {
    if (x[i] < 0) __assert_fail("x[i] >= 0", __FILE__, __LINE__, __func__);
#pragma unroll 2
    for (int k = 0; k < n; k++) x[i] += scale(x[k], k);
  }
}
void linked(float *x) {
#pragma omp target
  *x = elsewhere(*x);
}
"""
FORTRAN = """\
subroutine step(a, b, n)
real :: a(n), b(:, :)
!$omp target teams distribute parallel do
do i = 1, n
  if (a(i) < 0) error stop
  a(i) = sum(b(:, i)) + norm2(b(:, i))
end do
end
"""


@pytest.fixture(scope="module")
def clang():
    resources = subprocess.check_output(["gpu-clang", "-print-resource-dir"], text=True).strip()
    return Path(resources).parents[2] / "bin/clang"


def digests(clang, folder, name, text, flags="-O1 -g"):
    folder.mkdir()
    (folder / name).write_text(text)
    compiler = "gpu-clang" if name.endswith(".c") else "gpu-flang"
    subprocess.run(
        [compiler, *flags.split(), "-fopenmp", "--offload-arch=gfx90a", "-c", folder / name], cwd=folder, check=True
    )
    found = call_tree_digests(folder.glob("*.o"), clang)
    return {symbols.parse(symbol).procedure: digest for symbol, digest in found["gfx90a"].items()}


@pytest.mark.parametrize(("name", "text", "flags"), [("a.c", C, "-O1 -g"), ("a.f90", FORTRAN, "-O1")])
def test_another_folder_and_other_lines_change_nothing(tmp_path, clang, name, text, flags):
    before = digests(clang, tmp_path / "base", name, text, flags)
    assert len(before) == 1, "a kernel that calls a function which is not at hand has no digest"
    assert digests(clang, tmp_path / "a longer name", name, "\n" * 100 + text, flags) == before


@pytest.mark.parametrize(("old", "new"), [("2, 3}", "2, 4}"), ("unroll 2", "unroll 4"), ("noinline", "noinline, cold")])
def test_what_a_kernel_refers_to_counts(tmp_path, clang, old, new):
    before = digests(clang, tmp_path / "base", "a.c", C, "-O0")
    assert digests(clang, tmp_path / "head", "a.c", C.replace(old, new), "-O0") != before


def test_damaged_object_gives_nothing(tmp_path, clang):
    digests(clang, tmp_path / "base", "a.c", C)
    whole = (tmp_path / "base/a.o").read_bytes()
    for length in (10, 60, 2000):
        (tmp_path / "cut.o").write_bytes(whole[: whole.index(b"\x10\xff\x10\xad") + length])
        assert call_tree_digests([tmp_path / "cut.o"], clang) == {}
    os.mkfifo(tmp_path / "pipe.o")
    assert call_tree_digests([tmp_path / "pipe.o", tmp_path / "absent.o"], clang) == {}
