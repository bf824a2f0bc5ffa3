"""The findings that name a cause, on pairs laid out by hand. tests/causes has them on compiled code."""

import pytest
from msgspec.structs import replace

from kernelbot.compare.acceptance import accept, figures
from kernelbot.compare.diagnoses.shifts import fits_the_cap
from kernelbot.model.code import CodeChange, Facts, Function
from kernelbot.model.result import Acceptance, FlagChange, Pair
from kernelbot.model.source import Array, Edit
from kernelbot.settings.file import parse
from tests.support.kernels import codes, said
from tests.support.results import judged as judged_under
from tests.support.results import kernel, moved

EOS, WIDTH = Edit("util::eos", "util.f90", 3), Edit("nw", "sizes.f90", 2, "parameter")
THROUGH_EOS = {"edited": True, "edited_itself": False, "edited_through": (EOS,)}
BARE_IF = "!$omp target teams distribute parallel do if(n > 9)"


def judged(pairs, settings="", **comparison):
    return judged_under(pairs, parse(settings.encode()).policy, **comparison)


def hip(name="fold", **figures):
    return kernel(symbol=name, file="k.hip", **figures)


def several(count, evidence=None, **figures):
    return [moved(kernel(f"part{at}", 10 * at + 10), evidence, **figures) for at in range(count)]


def tree(*frames):
    """From the name, frame and spilled bytes of each function."""
    return Facts(tuple(Function(name, 400, frame, spilled, deepest=True) for name, frame, spilled in frames))


TRADE = moved(kernel(vgpr=128, vgpr_spills=40), vgpr=200, vgpr_spills=0)
EXAMPLES = {
    "execution-mode": [moved(kernel(execution_mode="spmd"), execution_mode="generic-spmd")],
    "launch-bounds": [moved(hip(), max_workgroup=64)],
    "callee-regressed": several(2, THROUGH_EOS, scratch=520),
    "trade": [TRADE],
}


@pytest.mark.parametrize("code", EXAMPLES)
class TestEachFinding:
    def test_can_be_regraded_and_accepted(self, code):
        failed = judged(EXAMPLES[code], f"[policy.severity]\n{code} = 'fail'")
        consent = Acceptance("maintainer", "2026-01-01T00:00:00Z", None, "0" * 40, figures(failed))

        assert (codes(failed), failed.verdict, accept(failed, consent).verdict) == ([code], "fail", "warn")
        assert judged(EXAMPLES[code], f"[policy.severity]\n{code} = 'advice'").verdict == "pass"

    def test_heeds_a_rule_that_ignores(self, code):
        assert codes(judged(EXAMPLES[code], "[[policy.rule]]\nkernel = '*'\nignore = true")) == []

    def test_hides_no_regression_when_off(self, code):
        result = judged(EXAMPLES[code], f"[policy.severity]\n{code} = 'off'")

        assert result.verdict == ("fail" if code in ("trade", "callee-regressed") else "pass")


class TestExecutionMode:
    @pytest.mark.parametrize(
        ("before", "after", "verdict"),
        [
            ({"execution_mode": "no-loop"}, {"execution_mode": "spmd"}, "warn"),
            ({"execution_mode": "generic-spmd"}, {"execution_mode": "generic"}, "fail"),
            ({"execution_mode": "generic"}, {"execution_mode": "spmd"}, "pass"),
            ({"execution_mode": None}, {"execution_mode": "generic"}, "pass"),
            ({"execution_mode": "spmd"}, {"max_workgroup": 1, "lds": 0, "vgpr": 40}, "fail"),
            ({"execution_mode": "spmd"}, {"execution_mode": "generic-spmd", "one_thread": True}, "fail"),
            ({"execution_mode": "generic-spmd", "one_thread": False}, {"one_thread": True}, "fail"),
            ({"execution_mode": "generic-spmd"}, {"one_thread": True}, "pass"),
        ],
    )
    def test_only_a_fall_counts(self, before, after, verdict):
        assert judged([moved(kernel(**before), **after)]).verdict == verdict

    def test_a_cold_kernel_only_warns(self):
        pair = moved(kernel(execution_mode="spmd"), {"share": 0.1}, execution_mode="generic")

        assert judged([pair], "[policy]\nmin-share = 1").verdict == "warn"

    def test_a_dropped_flag_is_one_finding_that_names_it(self):
        pairs = [moved(kernel(f"k{at}", execution_mode="no-loop"), execution_mode="spmd", vgpr=44) for at in range(400)]
        flag = FlagChange("-fopenmp-assume-teams-oversubscription", dropped=True, file="Makefile")
        result = judged(pairs, flag_changes=(flag,))

        assert codes(result) == ["execution-mode"]
        assert all(words in said(result, "execution-mode") for words in ("399 more kernels", flag.flag))

    def test_a_kernel_that_it_names_is_not_improved(self):
        pair = moved(kernel(execution_mode="spmd", vgpr=200), execution_mode="generic", vgpr=8)

        assert judged([pair]).pairs[0].status == "changed"


class TestLaunchBounds:
    def test_openmp_obeys_a_lower_bound(self):
        assert judged([moved(kernel(max_workgroup=1024), max_workgroup=256)]).verdict == "pass"

    @pytest.mark.parametrize(
        ("vgpr", "scratch", "found"),
        [(200, 0, []), (200, 300, ["regression", "launch-bounds"]), (30, 300, ["regression"])],
    )
    def test_a_raised_bound_counts_where_it_took_registers_that_were_needed(self, vgpr, scratch, found):
        pair = moved(hip(vgpr=vgpr), max_workgroup=1024, vgpr=min(vgpr, 128), scratch=scratch)

        assert codes(judged([pair])) == found

    @pytest.mark.parametrize(("vgpr", "status"), [(83, "changed"), (20, "changed"), (120, "regressed")])
    def test_occupancy_is_compared_in_work_items(self, vgpr, status):
        result = judged([moved(hip(target="gfx1151", wave_size=32, vgpr=83), wave_size=64, vgpr=vgpr)])

        assert result.pairs[0].status == status
        assert "work-items for each SIMD 512 →" in said(result, "launch-bounds")


class TestTrade:
    @pytest.mark.parametrize(
        ("pair", "settings"),
        [
            (TRADE, "[policy.budget]\noccupancy = 4"),
            (TRADE, "[policy.allow]\nvgpr-spills = 40"),
            (moved(TRADE.base, vgpr=200, vgpr_spills=1), ""),
            (moved(TRADE.base, vgpr=200, vgpr_spills=0, scratch=100), ""),
            (moved(kernel(vgpr=128, scratch=900, dynamic_stack=True), vgpr=200, scratch=0), ""),
            (replace(TRADE, code=CodeChange(tree(("", 160, 160)), tree(("", 0, 0), ("f", 160, 160)))), ""),
        ],
    )
    def test_anything_else_still_fails(self, pair, settings):
        assert codes(judged([pair], settings))[:1] == ["regression"]

    def test_spills_of_an_outlined_body_count(self):
        change = CodeChange(tree(("", 0, 0), ("k..omp_par", 400, 400)), tree(("", 0, 0)))

        assert codes(judged([moved(kernel(vgpr=128, scratch=400), {"code": change}, vgpr=200, scratch=0)])) == ["trade"]


class TestCallees:
    def test_a_frame_that_grew_names_its_function_without_sources(self):
        change = CodeChange(tree(("", 0, 0), ("_Z3eosd", 0, 0)), tree(("", 0, 0), ("_Z3eosd", 520, 0)))

        assert "3 kernels regressed through `eos`" in said(
            judged(several(3, {"code": change}, scratch=520)), "callee-regressed"
        )

    @pytest.mark.parametrize(
        "evidence",
        [{"edited_itself": True}, {"arrays": (Array("w(64)", "m.f90", 9),)}, {"edited_through": (EOS, WIDTH)}],
    )
    def test_a_function_is_not_blamed_where_something_else_may_be_the_cause(self, evidence):
        assert set(codes(judged(several(3, THROUGH_EOS | evidence, scratch=520)))) == {"regression"}

    def test_it_is_graded_as_regressions_are(self):
        assert judged(EXAMPLES["callee-regressed"], "[policy.severity]\nregression = 'warn'").verdict == "warn"

    def test_a_parameter_is_one_finding_too(self):
        result = judged(several(30, THROUGH_EOS | {"edited_through": (WIDTH,)}, scratch=520))

        assert "through `nw` (sizes.f90:2)" in said(result, "regression")


@pytest.mark.parametrize(
    ("head", "words"),
    [
        ([("", 600, 0)], "600 B of scratch in its own variables"),
        ([("", 0, 0), ("k..omp_par.2", 600, 600)], "600 B of scratch in its own spills"),
        (
            [("", 200, 0), ("_QMutilPeos", 400, 400)],
            "400 B in the spills of `util::eos` and 200 B in its own variables",
        ),
        ([("", 0, 0), ("", 600, 0)], "in the variables of a function that it calls"),
    ],
)
def test_scratch_is_split(head, words):
    pair = moved(kernel(), {"code": CodeChange(tree(("", 0, 0)), tree(*head))}, scratch=600)

    assert words in said(judged([pair]), "regression")
    assert "array" not in said(judged([pair]), "regression")


@pytest.mark.parametrize(("elements", "named"), [(64, True), (3, False)])
def test_an_old_array_is_named_only_if_its_size_fits(elements, named):
    array = Array("w(n)", "m.f90", 9, "w(n)", elements=elements, elements_was=elements)

    assert ("`w(n)`" in said(judged([moved(kernel(), {"arrays": (array,)}, scratch=520)]), "regression")) == named


class TestBaselines:
    def test_scratch_that_falls_beside_a_dynamic_stack_is_no_improvement(self):
        result = judged([moved(kernel(scratch=656, dynamic_stack=True), scratch=192)])

        assert (result.pairs[0].status, result.verdict, codes(result)) == ("changed", "pass", ["figure-unknown"])

    @pytest.mark.parametrize(("scratch", "verdict"), [(4000, "warn"), (4100, "fail")])
    def test_a_copy_is_held_against_its_origin(self, scratch, verdict):
        first = moved(kernel(scratch=4000), scratch=0)
        result = judged([first, Pair("added", None, kernel(line=11, scratch=scratch), origin=first.base.symbol)])

        assert (result.verdict, [pair.status for pair in result.pairs]) == (verdict, ["changed", "added"])
        assert "heavy-new-kernel" not in codes(result)

    @pytest.mark.parametrize(("scratch", "found"), [(200, []), (2000, ["heavy-new-kernel"])])
    def test_a_kernel_whose_base_had_no_body_is_new(self, scratch, found):
        assert codes(judged([moved(hip(code_size=4, vgpr=0), code_size=900, vgpr=100, scratch=scratch)])) == found

    def test_size_zero_in_an_old_scan_excuses_nothing(self):
        assert judged([moved(hip(code_size=0), code_size=900, scratch=200)]).verdict == "fail"

    def test_a_figure_that_only_head_has_is_no_change(self):
        result = judged([moved(kernel(agpr=None, dynamic_stack=None), agpr=0, dynamic_stack=False)])

        assert (result.pairs[0].status, result.verdict) == ("unchanged", "pass")


class TestShifts:
    def test_a_gain_does_not_warn(self):
        assert judged(several(5, vgpr=32)).verdict == "pass"

    def test_kernels_that_were_all_edited_are_no_shift(self):
        assert codes(judged(several(5, {"edited": True}, vgpr=48))) == []

    @pytest.mark.parametrize(
        ("pairs", "fits"),
        [
            (several(16, lds=512, scratch=80), True),
            (several(7, lds=512, scratch=80), False),
            (several(16, lds=592, scratch=80), False),
            (several(16, lds=512), False),
            ([moved(hip(f"k{at}"), lds=512, scratch=80) for at in range(16)], False),
        ],
    )
    def test_the_cap_is_named_only_where_it_fits(self, pairs, fits):
        assert fits_the_cap(pairs) == fits
        assert ("Attributor" in said(judged(pairs), "image-wide-shift")) == fits

    @pytest.mark.parametrize(
        ("was", "code"), [(BARE_IF.partition(" if")[0], "conditional-parallel"), (None, "image-wide-shift")]
    )
    def test_only_a_new_if_clause_is_blamed_for_its_neighbours(self, was, code):
        culprit = moved(kernel(line=7), {"edited": True, "directive": BARE_IF, "base_directive": was}, lds=64)
        result = judged([culprit, *several(4, {"edited": False}, lds=48)])

        assert (result.verdict, codes(result)) == ("warn", [code])


class TestUnoptimized:
    AT_O0 = CodeChange(Facts(code_size=400), Facts(code_size=4000, unoptimized_size=4000))

    @pytest.mark.parametrize(
        ("mode", "found"), [("generic-spmd", ["unoptimized"]), ("generic", ["execution-mode", "unoptimized"])]
    )
    def test_stands_in_for_warnings_and_never_for_failures(self, mode, found):
        assert codes(judged([moved(kernel(execution_mode="spmd"), {"code": self.AT_O0}, execution_mode=mode)])) == found

    def test_stands_in_for_advice(self):
        result = judged([moved(kernel(), {"code": self.AT_O0}, vgpr=200)])

        assert said(result, "regression").endswith("Start with the warning about it.")
