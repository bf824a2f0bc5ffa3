"""Index expressions whose stride is known, against what is read from their machine code."""

import random
import subprocess
from collections import Counter
from itertools import pairwise
from math import gcd
from pathlib import Path

import pytest

from kernelbot.model.lanes import Access
from tests.support.lanes import accesses_in
from tests.support.machine_code import hip

pytestmark = pytest.mark.needs("gpu-hip", "llvm-objdump-22")

TARGETS = ("gfx908", "gfx90a", "gfx942", "gfx1030", "gfx1100", "gfx1201")
RUN_TIME = {"n": 1_000_003, "m": 2_000_003, "k": 5}
SIZES = {"float": 4, "double": 8}


def index(dice, depth):
    """It reads the same in C and in Python, but for division. `t` is the thread, and never negative."""
    if depth == 0:
        return dice.choice(["t", "t", "t", "(t % n)", "(t % 1000)", "(t & 255)", "(t + k)", "smaller(t, n)"])
    inner = index(dice, depth - 1)
    shared = dice.choice(["k", "7", "k * m", "(t / n) * m", "(t / 1000) * n", "(t >> 8) * 4096"])
    factor = dice.choice(["2", "3", "8", "17", "64", "100", "m"])
    return dice.choice(
        [f"({inner} + {shared})", f"({shared} - {inner})", f"({inner} * {factor})", f"({inner} * {factor} + t)"]
    )


def stride_of(expression, **changed):
    values = RUN_TIME | changed | {"smaller": min}
    places = [eval(expression.replace("/", "//"), values | {"t": lane}) for lane in range(32)]
    [step] = {abs(after - before) for before, after in pairwise(places)}
    return step


def expected_in_memory(expression, size):
    step = stride_of(expression) * size
    if step != stride_of(expression, m=3_000_017) * size:
        return Access("strided")
    if step <= size:
        return Access("contiguous" if step else "uniform")
    return Access("strided" if step >= max(32, 4 * size) else "gapped", stride=step)


def test_the_stride_of_a_random_index_is_found_or_unknown(tmp_path):
    dice = random.Random(20)
    cases = [(index(dice, dice.randint(0, 3)), dice.choice([*SIZES]), dice.choice(["int", "long"])) for _ in range(48)]
    source = "#define smaller(a, b) ((a) < (b) ? (a) : (b))\n"
    for number, (expression, real, integer) in enumerate(cases):
        parameters = f"const {real} *in, {real} *out, {integer} n, {integer} m, {integer} k"
        apart = "__attribute__((noinline))" * (number % 3 == 0)
        source += f"""
            static __device__ {apart} {real} get{number}({parameters}, {integer} t) {{ return in[{expression}]; }}
            extern "C" __global__ void k{number}({parameters}) {{
              {real} sum = 0;
              _Pragma("nounroll") for (; k < 9; k++) sum += get{number}(in, out, n, m, k, (int)THREAD) * k;
              out[THREAD] = sum;
            }}"""
    outcomes, wrong = Counter(), []
    for kernel, accesses in accesses_in(hip(tmp_path, source, targets=TARGETS)):
        expression, real, integer = cases[int(kernel.symbol[1:])]
        expected = expected_in_memory(expression, SIZES[real])
        for access in (access for access in accesses if not access.stores):
            outcomes[access.pattern] += 1
            if access.pattern != "unknown" and access != expected:
                wrong.append((kernel.symbol, kernel.target, integer, expression, expected, access))

    assert wrong == []
    assert min(outcomes[pattern] for pattern in ("contiguous", "gapped", "strided")) >= 2 * len(TARGETS)
    assert outcomes["unknown"] * 10 <= outcomes.total(), outcomes


def test_a_column_of_a_tile_shares_as_many_banks_as_its_row_has_factors_of_two(tmp_path):
    rows = [8, 16, 24, 32, 33, 34, 40, 64, 65]
    source = "".join(
        f"""extern "C" __global__ void k{row}(float *x, int column) {{
              __shared__ float tile[64][{row}];
              int lane = __builtin_amdgcn_workitem_id_x();
              tile[column][lane] = x[lane];
              __builtin_amdgcn_s_barrier();
              x[lane] = tile[lane][column];
            }}\n"""
        for row in rows
    )
    found = list(accesses_in(hip(tmp_path, source, targets=TARGETS)))

    assert len(found) == len(rows) * len(TARGETS)
    for kernel, accesses in found:
        written, read = (access for access in accesses if access.in_lds)
        ways = gcd(int(kernel.symbol[1:]), 32)
        assert written.pattern == "spread"
        assert (read.pattern, read.ways or 1) == ({1: "spread", 2: "gapped"}.get(ways, "conflicting"), ways)


def test_an_index_is_followed_through_spills_and_agprs(tmp_path):
    source = """
        extern "C" __global__ __launch_bounds__(64) void k(float *x, int n) {
          int t = THREAD, far = t * n;
          asm volatile("" :: "v"(t), "v"(far));
          asm volatile("" ::: CLOBBERED);
          x[far] = x[t];
        }""".replace("CLOBBERED", ", ".join(f'"v{number}"' for number in range(256)))
    for kernel, accesses in accesses_in(hip(tmp_path, source, targets=TARGETS)):
        assert kernel.vgpr_spills or kernel.agpr, kernel.target
        assert accesses == [Access("contiguous"), Access("strided", stores=True)], kernel.target


def test_a_gather_is_unknown_and_a_packed_record_is_contiguous(tmp_path):
    source = """
        extern "C" __global__ void gather(float *x, const int *slot) { x[slot[THREAD] * 64] = 1; }
        extern "C" __global__ void record(volatile double *x) { for (int k = 0; k < 5; k++) x[5 * THREAD + k] = k; }"""
    patterns = {"gather": {"unknown"}, "record": {"contiguous"}}
    for kernel, accesses in accesses_in(hip(tmp_path, source, targets=TARGETS)):
        assert {access.pattern for access in accesses if access.stores} == patterns[kernel.symbol]


@pytest.mark.needs("gpu-flang", "capped-flang")
@pytest.mark.parametrize(
    ("compiler", "target", "order"),
    [("gpu-flang", "gfx90a", 1), ("gpu-flang", "gfx90a", 2), ("capped-flang", "gfx942", 2)],
)
def test_fortran_as_solvers_write_it(tmp_path, compiler, target, order):
    flags = f"-O3 -w -DORDER={order} -fopenmp --offload-arch={target} -fdo-concurrent-to-openmp=device -fPIC -shared"
    subprocess.run(
        [compiler, *flags.split(), Path(__file__).with_name("solver.F90"), "-o", "app"], cwd=tmp_path, check=True
    )
    found = {kernel.symbol.split("P")[-1].rpartition("_l")[0]: its for kernel, its in accesses_in(tmp_path / "app")}
    strided = {name: [one for one in its if one.pattern == "strided"] for name, its in found.items()}

    assert not [name for name, its in found.items() if any(one.pattern == "unknown" for one in its)]
    counts = {"allocatables": 3, "assumed_shape": 2, "fields": 3, "by_reference": 3, "reduced": 1, "stepping": 2}
    counts["by_hand"] = 1
    # Flang 22 shares out only the first range of a `do concurrent`.
    assert {name: len(its) for name, its in strided.items() if its} == (counts if order == 2 else {"concurrent": 2})
    assert {one.subscript for one in strided["assumed_shape"] + strided["fields"]} == ({3} if order == 2 else set())
