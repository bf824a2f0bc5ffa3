"""Execution modes. AMD's front ends are not at hand, so their bytes are written into LLVM's real output."""

import subprocess

import pytest
from msgspec.structs import replace

from kernelbot.binary import elf
from kernelbot.binary.reading import code_objects
from kernelbot.binary.scan import scan
from tests.support.kernels import codes, compare, said

pytestmark = pytest.mark.needs("gpu-clang")

SOURCE = """
void step(int n, double *x) {
#pragma omp target teams distribute PARALLEL
  for (int i = 0; i < n; i++) x[i] *= 2;
}
"""


def build(folder, name, source, compiler="gpu-clang", targets=("gfx90a",)):
    (folder / name).write_text(source)
    flags = ["-O3", "-fopenmp", *(f"--offload-arch={target}" for target in targets), "-fPIC", "-shared"]
    subprocess.run([compiler, *flags, name, "-o", "app"], cwd=folder, check=True)
    return folder / "app"


@pytest.fixture(scope="module")
def parallel(tmp_path_factory):
    return build(tmp_path_factory.mktemp("parallel"), "k.c", SOURCE.replace("PARALLEL", "parallel for"))


@pytest.fixture(scope="module")
def serial(tmp_path_factory):
    return scan([build(tmp_path_factory.mktemp("serial"), "k.c", SOURCE.replace("PARALLEL", ""))])


def with_mode(binary, byte, folder, variable=b"_kernel_environment", at=2):
    [image], data = code_objects(binary), bytearray(binary.read_bytes())
    [table] = image.of_kind(elf.DYNSYM)
    [place] = [
        image.section(section).data.start + address - image.section(section).address
        for name, _, section, address, _ in table.data.table(elf.SYMBOL)
        if image.section(table.link).data.string(name).endswith(variable)
    ]
    data[place + at] = byte
    (path := folder / str(byte) / "app").parent.mkdir()
    path.write_bytes(data)
    return scan([path])


@pytest.mark.parametrize(
    ("byte", "mode"),
    [(2, "spmd"), (4, "no-loop"), (5, "spmd"), (6, "no-loop"), (7, "spmd"), (8, "spmd"), (9, "unknown-9")],
)
def test_dropping_the_parallel_loop_fails_from_every_mode(parallel, serial, tmp_path, byte, mode):
    base = with_mode(parallel, byte, tmp_path)
    result = compare(base, serial)

    assert (base.kernels[0].execution_mode, result.verdict) == (mode, "fail")
    assert "lost the parallel loop" in said(result, "execution-mode")
    assert codes(compare(base, base)) == []


def test_it_fails_from_an_old_scan_that_did_not_know_the_mode(parallel, serial, tmp_path):
    today = with_mode(parallel, 5, tmp_path)
    old = replace(today, kernels=[replace(today.kernels[0], execution_mode=None, tree_fingerprint=None)])

    assert (compare(old, serial).verdict, codes(compare(old, today))) == ("fail", [])


def test_it_fails_on_every_family(tmp_path):
    targets = ("gfx942", "gfx1030", "gfx1100", "gfx1201")
    sides = [
        scan([build(tmp_path, "k.c", SOURCE.replace("PARALLEL", word), targets=targets)])
        for word in ("parallel for", "")
    ]
    [finding] = [finding for finding in compare(*sides).findings if finding.code == "execution-mode"]

    assert (finding.severity, len(finding.pairs)) == ("fail", len(targets))


def test_a_change_to_or_from_an_unknown_mode_warns(parallel, tmp_path):
    known, unknown, other = (with_mode(parallel, byte, tmp_path) for byte in (2, 9, 10))

    assert [compare(*sides).verdict for sides in ((known, unknown), (unknown, known), (unknown, other))] == ["warn"] * 3
    assert "went from SPMD to `unknown-9` mode" in said(compare(known, unknown), "execution-mode")


@pytest.mark.needs("gpu-flang")
def test_amds_mode_is_read_from_the_variable_that_its_runtime_reads(tmp_path):
    loop = "!$omp target teams distribute parallel do\ndo i = 1, 99\nx(i) = i\nend do"
    source = f"subroutine step(x)\nreal :: x(99)\n{loop}\nend\n"
    binary = build(tmp_path, "k.f90", source, "gpu-flang")

    assert scan([binary]).kernels[0].execution_mode == "spmd"
    assert with_mode(binary, 4, tmp_path, b"_exec_mode", 0).kernels[0].execution_mode == "no-loop"
