"""`loop-cost` on each family, beside the edits that only look like it. All the kernels are built together, once."""

import subprocess

import pytest
from msgspec.structs import replace

from kernelbot.compare.judge import judge
from kernelbot.model.result import Diagnostic, FlagChange, Side
from kernelbot.settings.schema import Policy
from tests.support.machine_code import TARGETS, hip, inspected, judged
from tests.support.timing import timed

pytestmark = pytest.mark.needs("gpu-hip", "llvm-objdump-22")


def loop(body, unroll=1, before="", bound="n"):
    return f'float s = 0; {before} _Pragma("unroll {unroll}") for (int k = 0; k < {bound}; k++) {{ {body} }} y[i] = s;'


ROW = "x[k * 4096ul + i]"
SUM = f"s += {ROW};"
DIVIDED = "s += x[(k + i) / (k + m)];"
HORNER = "float v = x[i], t[8] = {};"
EACH = '_Pragma("unroll") for (int j = 0; j < 8; j++)'
POWERS = f"{EACH} t[j] = t[j] * (v + j) + x[k]; s = t[0] * t[1] * t[2] * t[3] * t[4] * t[5] * t[6] * t[7];"
BITS = f"int b = __builtin_bit_cast(int, {ROW});"
DPP = "b += __builtin_amdgcn_update_dpp(0, b, 0x100 + {0}, 15, 15, true);"
PERMUTE = "b += __builtin_amdgcn_ds_bpermute((i + {0}) * 4, b);"
ADD = "__hip_atomic_fetch_add(slot + i, {}, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);"

COSTLIER = {
    "less_unrolled": (loop(SUM, 8, bound=1024), loop(SUM, 1, bound=1024), "waits for memory 1 → 8"),
    "remainder_too": (loop(SUM, 8), loop(SUM, 1), "did in one pass what now takes 8"),
    "rolled": (loop(SUM, 8, bound=8), loop(SUM, 1, bound=8), "a loop of 8 passes whole"),
    "unfused": (
        loop(POWERS, before=HORNER),
        loop(f'_Pragma("clang fp contract(off)") {POWERS}', before=HORNER),
        "fused multiply-adds 8 → 0",
    ),
    "divided": (loop("s += x[(k + i) >> 3];"), loop(DIVIDED), "integer divisions 0 → 1"),
    "shuffled": (
        *(loop(BITS + "".join(map(step.format, (8, 4, 2, 1))) + "s += b;") for step in (DPP, PERMUTE)),
        "(`ds_bpermute`) 0 → 4",
    ),
    "atomic_inside": (
        loop(f"c += {ROW} > 0;", before='int c = 0; _Pragma("clang loop vectorize(disable) interleave(disable)")')
        + ADD.format("c"),
        loop(ADD.format(f"{ROW} > 0")),
        "atomics 0 → 1",
    ),
}
HARMLESS = {
    "more_unrolled": (loop(SUM, 1), loop(SUM, 8)),
    "unrolled_whole": (loop(SUM, 1, bound=8), loop(SUM, 8, bound=8)),
    "new_terms": (loop(SUM), loop(f"float v = {ROW}; s += v * (v * (v * (v + 2) + 3) + 4) / m;")),
    "new_array": (loop(SUM), loop(f"s += {ROW} * slot[k * 4096ul + i];")),
    "array_gone": (loop(f"s += {ROW} + x[(k + m) * 4096ul + i];"), loop(SUM)),
    "gather": (loop(SUM), loop("s += x[slot[k * 4096ul + i]];")),
    "first_atomic": (loop(SUM), loop(f"{SUM} if (s < 0) {ADD.format(1)}")),
    "hoisted": (loop(DIVIDED), loop("s += x[k + q];", before="unsigned q = i / m;")),
    "cheap_loop_gone": (loop(DIVIDED, before=f"for (int k = 0; k < m; k++) {SUM}"), loop(DIVIDED)),
}


@pytest.fixture(scope="module")
def comparison(tmp_path_factory):
    parameters = "const float *__restrict x, float *__restrict y, int *__restrict slot, int n, unsigned m"
    sources = (
        "".join(
            f'extern "C" __global__ __launch_bounds__(256) void {name}({parameters}) {{\n'
            f"unsigned i = THREAD;\n{case[side]}\n}}\n"
            for name, case in (COSTLIER | HARMLESS).items()
        )
        for side in (0, 1)
    )
    return inspected(*(hip(tmp_path_factory.mktemp("side"), source) for source in sources))


def only(comparison, name, targets=TARGETS):
    pairs = [pair for pair in comparison.pairs if pair.kernel.symbol == name and pair.kernel.target in targets]
    return replace(comparison, pairs=pairs)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(("edited", "severity"), [(False, "warn"), (True, "advice"), (None, "advice")])
@pytest.mark.parametrize("name", COSTLIER)
def test_a_costlier_loop_says_what_grew_and_warns_only_if_the_source_is_unchanged(
    comparison, name, edited, severity, target
):
    [finding] = judged(only(comparison, name, [target]), edited=edited).findings
    assert (finding.code, finding.severity) == ("loop-cost", severity)
    assert COSTLIER[name][2] in finding.message


@pytest.mark.parametrize("name", HARMLESS)
def test_new_work_and_cheaper_loops_give_nothing(comparison, name):
    result = judged(only(comparison, name), edited=True)
    assert all(pair.code for pair in result.pairs)
    assert result.findings == ()


def test_flags_are_named_beside_an_edit_too(comparison):
    flags = (FlagChange("-fno-unroll-loops", False, "Makefile", 3),)
    [finding] = judged(only(comparison, "less_unrolled"), flag_changes=flags, edited=True).findings
    assert "now passes `-fno-unroll-loops` (Makefile:3)" in finding.message


@pytest.mark.parametrize(("settings", "codes"), [("", []), ("[policy.severity]\nloop-cost = 'fail'", ["loop-cost"])])
def test_a_regression_stands_in_for_it_unless_it_must_fail(comparison, settings, codes):
    [pair] = only(comparison, "divided", ["gfx942"]).pairs
    spilling = replace(comparison, pairs=[replace(pair, head=replace(pair.head, scratch=400))])
    found = [finding.code for finding in judged(spilling, settings, edited=False).findings]
    assert found == ["regression", *codes]


def test_it_is_the_cause_of_a_slower_kernel(comparison):
    pairs = [replace(pair, edited=True) for pair in only(comparison, "divided", ["gfx90a"]).pairs]
    slower = timed(pairs, {"divided": 10}, {"divided": 20}, "").findings[0]
    assert slower.code == "slower"
    assert "integer divisions 0 → 1" in slower.message


class TestRefusal:
    def findings(self, comparison, before, after):
        [pair] = only(comparison, "new_terms", ["gfx942"]).pairs
        pair = replace(pair, head=replace(pair.head, file="k.hip", line=10))
        base, head = (
            Side(not_unrolled=tuple(Diagnostic(*where, "loop not unrolled") for where in side))
            for side in (before, after)
        )
        return judge(replace(comparison, pairs=[pair], base=base, head=head), Policy()).findings

    def test_a_new_one_warns_at_its_line(self, comparison):
        [finding] = self.findings(comparison, [], [("k.hip", 12)])
        assert (finding.code, finding.severity, finding.line, finding.pairs) == ("loop-cost", "warn", 12, (0,))

    @pytest.mark.parametrize("before", [("k.hip", 11), ("renamed.hip", 12)])
    def test_one_that_only_moved_is_not_new(self, comparison, before):
        assert self.findings(comparison, [before], [("k.hip", 12)]) == ()

    def test_one_in_host_code_does_not_count(self, comparison):
        assert self.findings(comparison, [], [("main.cpp", 12)]) == ()


@pytest.mark.needs("gpu-flang")
def test_a_fortran_loop_that_gains_a_division_is_told_so_in_fortran(tmp_path):
    for side, divisor in ("base", "8"), ("head", "k + m"):
        (tmp_path / "sum.f90").write_text(
            "module sums\ncontains\nsubroutine total(x, y, n, m)\ninteger :: n, m, i, k\nreal :: x(n), y(n), s\n"
            "!$omp target teams distribute parallel do private(s, k)\ndo i = 1, n\ns = 0\n"
            f"do k = 1, m\ns = s + x((i + k)/({divisor}))\nend do\ny(i) = s\nend do\nend\nend\n"
        )
        flags = "-O3", "-fopenmp", "--offload-arch=gfx90a", "-fPIC", "-shared"
        subprocess.run(["gpu-flang", *flags, "sum.f90", "-o", side], cwd=tmp_path, check=True)
    [finding] = judged(inspected(tmp_path / "base", tmp_path / "head"), edited=True).findings
    assert "integer divisions 0 → " in finding.message
    assert "`parameter`" in finding.advice
