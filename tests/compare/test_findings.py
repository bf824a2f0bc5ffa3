import re

import pytest

from kernelbot.compare.diagnoses import in_order
from kernelbot.compare.judge import judge
from kernelbot.model.findings import KINDS
from kernelbot.model.result import Comparison, Diagnostic, Failure, KernelCount, Side, Stabilize
from kernelbot.model.settings import Policy
from kernelbot.model.snapshot import Binary
from tests.support import ROOT
from tests.support.kernels import codes, compare, kernel, loop, region, snapshot

ONE = [kernel("one")]
APPLIED = Stabilize("-option", "applied", "applied")


def image(count, moved=0, **figures):
    """`count` kernels, of which the first `moved` have these figures."""
    return [kernel(f"k{at}", **figures if at < moved else {}) for at in range(count)]


def said(result, code):
    [finding] = [finding for finding in result.findings if finding.code == code]
    return f"{finding.message} {finding.advice}"


def test_every_finding_is_documented():
    pages = "".join(path.read_text() for path in ROOT.glob("docs/*.md"))
    assert {kind.code for kind, _ in in_order()} <= set(re.findall(r"^### `(.+)`", pages, re.MULTILINE)) <= set(KINDS)


class TestWideFindings:
    @pytest.mark.parametrize(("count", "moved", "wide"), [(5, 3, True), (6, 3, False), (2, 2, False)])
    def test_shift_needs_three_kernels_and_more_than_half(self, count, moved, wide):
        result = compare(image(count), image(count, moved, scratch=112))
        assert codes(result) == (["image-wide-shift"] if wide else ["regression"] * moved)

    def test_harmless_shift_warns(self):
        result = compare(image(4), image(4, 4, lds=512))
        assert (result.verdict, codes(result)) == ("warn", ["image-wide-shift"])

    def test_kernel_outside_the_shift_keeps_its_own_finding(self):
        result = compare(image(5), [*image(4, 4, lds=512), kernel("k4", scratch=900)])
        assert codes(result) == ["regression", "image-wide-shift"]

    def test_a_few_sgprs_do_not_explain_a_regression(self):
        result = compare(image(4), [*image(3, 3, sgpr=32), kernel("k3", sgpr=32, scratch=900)])
        assert codes(result) == ["regression", "image-wide-shift"]

    def test_edited_kernel_is_not_lost_in_a_shift(self):
        base = [loop(name, 10 * at + 10, [name]) for at, name in enumerate("abcd")]
        head = [loop(name, 10 * at + 10, [name], lds=512) for at, name in enumerate("abc")]
        result = compare(base, [*head, loop("d", 40, ["d", "w = 0"], lds=512, scratch=900)])
        assert codes(result) == ["regression", "image-wide-shift"]

    def test_switching_a_wide_finding_off_brings_back_its_rows(self):
        result = compare(image(3), image(3, 3, scratch=112), "[policy.severity]\nimage-wide-shift = 'off'")
        assert (result.verdict, codes(result)) == ("fail", ["regression"] * 3)

    def test_shared_registers_are_one_finding(self):
        result = compare(image(12), image(12, 5, vgpr=400, agpr=144))
        assert codes(result) == ["shared-registers"]
        assert "400 VGPRs with 144 AGPRs. That is consistent with" in said(result, "shared-registers")

    def test_instances_of_one_template_are_no_shared_signature(self):
        base, head = ([kernel(f"_Z4axpyI{type}EvPT_", vgpr=vgpr) for type in "fd"] for vgpr in (40, 48))
        assert compare(base, head).verdict == "pass"

    def test_two_kernels_that_gained_one_register_are_no_shared_signature(self):
        assert compare(image(5), image(5, 2, vgpr=41)).verdict == "pass"

    def test_new_target_is_one_finding_and_its_kernels_are_not_new(self):
        result = compare(image(9), image(9) + image(9, 9, target="gfx942", scratch=5000))
        assert codes(result) == ["kernel-count-changed", "target-set-changed"]
        assert {pair.explained_by for pair in result.pairs if pair.status == "added"} == {"target-set-changed"}


class TestCounts:
    def test_image_counts_that_cancel_out_still_warn(self):
        def build(first, second):
            return image(first, first, binary="a") + image(second, second, binary="b")

        assert "2 → 3 in `a` and 3 → 2 in `b`" in said(compare(build(2, 3), build(3, 2)), "kernel-count-changed")

    def test_warning_says_whether_the_flag_guarded_the_comparison(self):
        assert "Both sides were linked with" in said(
            compare(image(2), image(3), stabilize=APPLIED), "kernel-count-changed"
        )

    def test_one_binary_of_two_loses_its_kernels(self):
        head = snapshot([kernel("k", binary="a")], [Binary("a"), Binary("b")])
        result = compare([kernel("k", binary="a"), kernel("j", binary="b")], head)
        assert (result.verdict, result.findings[0].code) == ("fail", "offload-lost")

    def test_binary_that_a_change_removes_has_not_lost_offload(self):
        result = compare([kernel("k", binary="a"), kernel("j", binary="b")], [kernel("k", binary="a")])
        assert (result.verdict, codes(result)) == ("warn", ["kernel-count-changed"])

    @pytest.mark.parametrize("settings", ["", "[policy.severity]\nkernel-missing-from-image = 'fail'"])
    def test_kernel_that_the_base_lacked_too_only_warns(self, settings):
        def build(line):
            held, dropped = region("step", line), region("damp", line + 10)
            return snapshot([held], [Binary("app", registered=(held.symbol, dropped.symbol))])

        result = compare(build(9), build(14), settings)
        assert (result.verdict, codes(result)) == ("warn", ["kernel-missing-from-image"])


class TestKernels:
    @pytest.mark.parametrize(
        ("figures", "heavy"),
        [({"scratch": 1024}, False), ({"scratch": 1025}, True), ({"vgpr_spills": 1}, True),
         ({"sgpr_spills": 90}, False), ({"dynamic_stack": True}, True), ({"vgpr": 300}, True)],
    )  # fmt: skip
    def test_heavy_new_kernel(self, figures, heavy):
        assert ("heavy-new-kernel" in codes(compare(ONE, [*ONE, kernel("new", **figures)]))) == heavy

    def test_trade_shows_both_sides(self):
        result = compare([kernel("k", vgpr=128, vgpr_spills=40)], [kernel("k", vgpr=168)])
        assert "makes a trade: waves 4 → 3, for VGPR spills 40 → 0" in said(result, "regression")

    @pytest.mark.parametrize(
        ("clause", "advised"),
        [
            ("if(on)", True),
            ("IF (n > 1)", True),
            ("if(target: on)", False),
            ("if (target :on)", False),
            ("map(dif(1))", False),
        ],
    )
    def test_conditional_parallel(self, clause, advised):
        head = loop("step", 9, ["a"], directive=f"!$omp target teams distribute parallel do {clause}", vgpr=104)
        assert ("conditional-parallel" in codes(compare([loop("step", 9, ["a"])], [head]))) == advised

    def test_many_regressions_are_counted_past_the_worst(self):
        result = compare(image(50), [kernel(f"k{at}", scratch=100 + 40 * at) for at in range(50)])
        assert "`k49`" in result.findings[0].message
        assert result.findings[-1].message == "30 more kernels regressed."

    def test_change_on_an_unknown_processor_is_not_green(self):
        base, head = ([kernel("k", target="gfx9999", vgpr=vgpr)] for vgpr in (40, 200))
        assert (compare(base, head).verdict, compare(base, base).verdict) == ("warn", "pass")

    def test_figure_that_disappears_is_not_unchanged(self):
        assert codes(compare(ONE, [kernel("one", vgpr_spills=None)])) == ["figure-unknown"]


class TestBuilds:
    @pytest.mark.parametrize(
        ("cause", "verdict"),
        [("compile-error", "warn"), ("compiler-crash", "warn"), ("timeout", "error"), ("unknown", "error")],
    )
    def test_failed_base(self, cause, verdict):
        result = compare(
            [],
            [kernel("k", scratch=9000)],
            "[policy.budget]\nscratch = 0",
            base_side=Side(failure=Failure(cause, "it broke")),
        )
        assert (result.verdict, codes(result), result.kernel_count) == (
            verdict,
            ["base-build-failed"],
            KernelCount(None, 1),
        )

    def test_failed_base_and_no_kernels_in_head_is_an_error(self):
        assert compare([], [], base_side=Side(failure=Failure("link-error", "it broke"))).verdict == "error"

    def test_skipped_change_passes_with_no_counts(self):
        result = judge(Comparison(skipped=True, pairs=[]), Policy())
        assert (result.verdict, result.kernel_count) == ("pass", KernelCount(None, None))

    @pytest.mark.parametrize(
        ("before", "after", "base_flag", "head_flag", "warns"),
        [(2, 2, True, False, True), (450, 451, False, False, True), (449, 450, False, False, False),
         (460, 460, False, False, False), (450, 451, True, True, False)],
    )  # fmt: skip
    def test_flag_missing_in_project(self, before, after, base_flag, head_flag, warns):
        sides = {"base_side": Side(project_flag=base_flag), "head_side": Side(project_flag=head_flag)}
        result = compare(image(before), image(after), stabilize=APPLIED, **sides)
        assert ("flag-missing-in-project" in codes(result)) == warns

    @pytest.mark.parametrize(
        ("base", "head", "verdict"),
        [
            ("unsupported", "unsupported", "pass"),
            ("not-applied", "not-applied", "warn"),
            ("applied", "unknown", "warn"),
        ],
    )
    def test_only_a_flag_that_should_have_arrived_warns(self, base, head, verdict):
        assert compare(ONE, ONE, stabilize=Stabilize("-option", base, head)).verdict == verdict

    @pytest.mark.parametrize(
        ("compilers", "differs"), [(("flang 23",), True), (("clang 15", "flang 22"), False), ((), False)]
    )
    def test_toolchain_differs_but_not_for_a_device_library(self, compilers, differs):
        base, head = (snapshot(ONE, [Binary("app", side)]) for side in (("flang 22",), compilers))
        assert codes(compare(base, head)) == ["toolchain-differs"] * differs

    def test_only_new_serialization_warnings_show(self):
        old, moved, new = (
            Diagnostic(file, line, "serialized") for file, line in (("a.f90", 5), ("a.f90", 9), ("b.f90", 7))
        )
        base = Side(serialized=(old,))
        assert codes(compare(ONE, ONE, base_side=base, head_side=Side(serialized=(moved,)))) == []
        result = compare(ONE, ONE, base_side=base, head_side=Side(serialized=(moved, new)))
        assert "than in the base: `b.f90:7`." in said(result, "loop-serialized")
