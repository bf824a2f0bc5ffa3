import pytest

from kernelbot.compare.diagnoses import in_order
from kernelbot.model.findings import KINDS
from tests.support.kernels import codes, compare, image, kernel, loop, said

ONE = [kernel("one")]


def test_every_diagnosis_has_a_row_in_the_table_of_findings():
    assert {kind.code for kind, _ in in_order()} <= set(KINDS)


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
        assert "waves 4 → 3, VGPR spills 40 → 0" in said(result, "trade")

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
