"""One cause gives one finding, which names it."""

import pytest
from msgspec.structs import replace

from kernelbot.compare.acceptance import accept, figures
from kernelbot.model.code import CodeChange, Facts
from kernelbot.model.result import Acceptance, Comparison, FlagChange, Pair, Side
from kernelbot.model.snapshot import Binary
from kernelbot.model.source import Edit
from tests.support.kernels import codes, kernel, said
from tests.support.machine_code import TARGETS, hip, inspected, judged

needs_tools = pytest.mark.needs("gpu-hip", "llvm-objdump-22")

MANY = """
template <int N> __global__ void divide(float *x, float *y) { y[THREAD] = x[THREAD] / y[THREAD + N]; }
__global__ void add(float *x, int *slot) {
  __hip_atomic_fetch_add(x + slot[THREAD], 1.0f, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
}
""" + "".join(f"void *used{n} = (void *)divide<{n}>;\n" for n in range(12))


def dropped(*flags):
    return tuple(FlagChange(flag, True, "Makefile", 3) for flag in flags)


@pytest.fixture(scope="module")
def fast(tmp_path_factory):
    return hip(tmp_path_factory.mktemp("fast"), MANY, "-ffast-math -munsafe-fp-atomics")


@pytest.fixture(scope="module")
def plain(fast, tmp_path_factory):
    return inspected(fast, hip(tmp_path_factory.mktemp("plain"), MANY))


@needs_tools
def test_each_dropped_flag_is_one_finding_that_names_it(plain):
    result = judged(plain, flag_changes=dropped("-Wall", "-ffast-math", "-munsafe-fp-atomics"), edited=False)
    assert codes(result) == ["atomic-emulated", "precise-math"]
    assert len(result.findings[1].pairs) == 12 * len(TARGETS)
    assert "source is unchanged. The build no longer passes `-ffast-math` (Makefile:3)." in said(result, "precise-math")
    assert "pass `-munsafe-fp-atomics` again" in said(result, "atomic-emulated")


@needs_tools
def test_two_symptoms_of_one_flag_are_one_finding_unless_one_must_fail(plain):
    evidence = {"flag_changes": dropped("-ffast-math"), "edited": False}
    result = judged(plain, **evidence)
    assert codes(result) == ["precise-math"]
    assert "also came compare-and-swap loops in `add`" in said(result, "precise-math")
    gated = judged(plain, '[policy.severity]\natomic-emulated = "fail"\n', **evidence)
    assert (gated.verdict, codes(gated)) == ("fail", ["atomic-emulated", "precise-math"])


@needs_tools
def test_a_shared_edit_is_named_and_is_where_the_finding_points(plain):
    result = judged(plain, edited=True, edited_through=(Edit("quotient", "util.h", 7),))
    assert "reaches them through `quotient` (util.h:7)" in said(result, "precise-math")
    assert {(finding.file, finding.line) for finding in result.findings} == {("util.h", 7)}


@needs_tools
def test_a_finding_can_be_switched_off_and_a_kernel_ignored(plain):
    assert "precise-math" not in codes(judged(plain, '[policy.severity]\nprecise-math = "off"\n'))
    assert codes(judged(plain, '[[policy.rule]]\nkernel = "add"\nignore = true\n')) == ["precise-math"]


@needs_tools
def test_an_acceptance_holds_when_a_kernel_is_mended_and_not_when_the_finding_spreads(plain):
    gate = '[policy.severity]\nprecise-math = "fail"\n'
    pairs = [replace(pair, code=None) if "ILi0E" in pair.head.symbol else pair for pair in plain.pairs]
    wide, narrow = judged(plain, gate), judged(replace(plain, pairs=pairs), gate)
    for first, second, verdict in ((wide, narrow, "warn"), (narrow, wide, "fail")):
        assert accept(second, Acceptance("ada", "2026-01-01T00:00:00Z", None, "c", figures(first))).verdict == verdict


@needs_tools
def test_unoptimized_stands_in_for_the_other_warnings_and_its_repair_is_quiet(fast, tmp_path):
    slow = hip(tmp_path, MANY, "-O0")
    result = judged(inspected(fast, slow), flag_changes=(FlagChange("-O0", False, "Makefile", 3),), edited=False)
    [warning] = [finding for finding in result.findings if finding.severity == "warn"]
    assert (warning.code, len(warning.pairs)) == ("unoptimized", 13 * len(TARGETS))
    assert "drop `-O0`" in warning.advice
    assert judged(inspected(slow, fast), edited=False).verdict == "pass"


@needs_tools
def test_a_call_to_the_host_and_an_emptied_kernel_need_no_disassembler(tmp_path):
    source = """
    __global__ void checked(int *x) { x[THREAD] = 1; if (DEBUG) *((int **)__builtin_amdgcn_implicitarg_ptr())[10] = 1; }
    __global__ void emptied(float *x) { if (!DEBUG) x[THREAD] /= x[THREAD + 1]; }
    """
    comparison = inspected(*(hip(tmp_path / debug, source, f"-DDEBUG={debug}") for debug in "01"), disassembler=None)
    assert codes(judged(comparison, edited=False)) == ["code-vanished", "host-call", "code-not-read"]
    assert [finding.severity for finding in judged(comparison, edited=True).findings] == ["warn", "warn", "advice"]


@needs_tools
def test_a_kernel_that_was_split_has_not_vanished(tmp_path):
    body = "x[THREAD] /= x[THREAD + 1];"
    whole, split = f"__global__ void k(float *x) {{ {body} }}", "__global__ void k(float *x) {}"
    head = hip(tmp_path / "head", f"{split} __global__ void part(float *x) {{ x[0] = 1; {body} }}", targets=["gfx942"])
    assert "code-vanished" not in codes(judged(inspected(hip(tmp_path / "base", whole, targets=["gfx942"]), head)))


def test_a_new_compiler_warns_of_three_symptoms_at_most():
    changes = [
        ({"matrix": 4}, {}),
        ({"atomics": 2}, {"swap_loops": 2}),
        ({"single": 9}, {"double": 9}),
        ({"direct": 4}, {"flat": 4}),
        ({"uniform_uses": 1}, {"waterfalls": 1}),
    ]
    pairs = [
        Pair(
            "unchanged",
            kernel(f"k{at}"),
            kernel(f"k{at}"),
            code=CodeChange(Facts(**before, code_size=400), Facts(**after, code_size=400)),
        )
        for at, (before, after) in enumerate(changes * 100)
    ]
    for version, warnings in (("21", 5), ("22", 3)):
        base, head = (Side(binaries=(Binary("app", (f"clang version {each}",)),)) for each in ("21", version))
        found = [one for one in judged(Comparison(base=base, head=head, pairs=pairs)).findings if one.pairs]
        assert [one.severity for one in found] == ["warn"] * warnings + ["advice"] * (5 - warnings)
