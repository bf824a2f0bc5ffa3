import pytest

from kernelbot.compare.confirm import mark_unstable
from kernelbot.compare.judge import judge
from kernelbot.model.result import Comparison
from kernelbot.settings.schema import Policy
from tests.support.kernels import codes, compare, kernel, region


def judged(before, after, settings=""):
    result = compare([region("step", 9, **before)], [region("step", 9, **after)], settings)
    return result.pairs[0].status, result.verdict


@pytest.mark.parametrize(
    ("before", "after", "status"),
    [
        ({"vgpr": 40}, {"vgpr": 64}, "changed"),
        ({"vgpr": 64}, {"vgpr": 81}, "regressed"),
        ({"scratch": 380}, {"scratch": 412}, "changed"),
        ({"scratch": 380}, {"scratch": 413}, "regressed"),
        ({}, {"vgpr_spills": 8}, "changed"),
        ({}, {"vgpr_spills": 9}, "regressed"),
        ({}, {"sgpr_spills": 500}, "changed"),
        ({}, {"dynamic_stack": True}, "regressed"),
        ({}, {"code_size": 90_000}, "changed"),
        ({"scratch": 9000, "vgpr": 512}, {"scratch": 9000, "vgpr": 512}, "unchanged"),
    ],
)
def test_default_policy_and_its_mirror(before, after, status):
    assert judged(before, after) == (status, "fail" if status == "regressed" else "pass")
    assert judged(after, before) == ("improved" if status == "regressed" else status, "pass")


@pytest.mark.parametrize(
    ("settings", "verdict"),
    [
        ("[policy.allow]\nscratch = 100", "pass"),
        ("[policy.allow]\nscratch = 99", "fail"),
        ("[policy.allow]\nscratch = 'any'", "pass"),
        ("[policy]\nreport-only = true", "warn"),
        ("[policy.severity]\nregression = 'warn'", "warn"),
        ("[[policy.rule]]\nkernel = 'm_flow::step'\nignore = true", "pass"),
        ("[[policy.rule]]\nkernel = 'M_Flow::*'\nallow = {scratch = 100}", "pass"),
        ("[[policy.rule]]\nkernel = 'm_flow::ste'\nignore = true", "fail"),
        ("[[policy.rule]]\nfile = 'src/*.fpp'\nignore = true", "pass"),
        ("[[policy.rule]]\nfile = './src/'\nignore = true", "pass"),
        ("[[policy.rule]]\nfile = 'tests/*'\nignore = true", "fail"),
        ("[[policy.rule]]\ntarget = 'gfx90a'\nbinary = 'app'\nignore = true", "pass"),
        ("[[policy.rule]]\nkernel = '*'\ntarget = 'gfx942'\nignore = true", "fail"),
        ("[[policy.rule]]\nkernel = '*'\nignore = true\n[[policy.rule]]\nkernel = '*step'\nignore = false", "fail"),
    ],
)
def test_settings_decide_on_100_more_bytes_of_scratch(settings, verdict):
    place = {"file": "src/m_flow.fpp", "target": "gfx90a:xnack-"}
    assert judged(place, place | {"scratch": 100}, settings)[1] == verdict


@pytest.mark.parametrize("pattern", ["horner", "horner<float, 16>", "horner<*", "_Z6horner*"])
def test_rule_names_a_template_kernel(pattern):
    base, head = ([kernel("_Z6hornerIfLi16EEvPVKT_PS0_", scratch=scratch)] for scratch in (0, 100))
    assert compare(base, head, f"[[policy.rule]]\nkernel = '{pattern}'\nignore = true").verdict == "pass"


@pytest.mark.parametrize(
    ("before", "after", "verdict"),
    [(40, 48, "pass"), (40, 49, "fail"), (56, 56, "pass"), (60, 56, "pass"), (56, 57, "fail")],
)
def test_budget_never_fails_what_the_base_had(before, after, verdict):
    assert judged({"vgpr": before}, {"vgpr": after}, "[policy.budget]\nvgpr = 48")[1] == verdict


def test_code_size_can_be_limited():
    assert judged({}, {"code_size": 900}, "[policy.allow]\ncode-size = 100") == ("regressed", "fail")


def test_new_kernel_under_the_occupancy_budget_fails():
    result = compare([kernel("old")], [kernel("old"), kernel("new", vgpr=200)], "[policy.budget]\noccupancy = 4")
    assert (result.verdict, result.findings[0].code) == ("fail", "over-budget")
    assert "2 waves against a budget of 4" in result.findings[0].message


def test_count_change_can_block_or_be_silent():
    sides = [kernel("old")], [kernel("old"), kernel("new")]
    assert compare(*sides, "[policy.severity]\nkernel-count-changed = 'fail'").verdict == "fail"
    assert compare(*sides, "[policy.severity]\nkernel-count-changed = 'off'").verdict == "pass"


def test_report_only_does_not_excuse_an_error():
    assert compare([], [], "[policy]\nreport-only = true").verdict == "error"


@pytest.mark.parametrize(("again", "verdict", "code"), [(396, "warn", "unstable-build"), (460, "fail", "regression")])
def test_second_build_decides_whether_a_regression_is_noise(again, verdict, code):
    first, second = (
        compare([region("step", 9, inode=inode, scratch=380)], [region("step", 9, inode=inode + 1, scratch=scratch)])
        for inode, scratch in ((1, 448), (3, again))
    )
    result = judge(Comparison(pairs=mark_unstable(first.pairs, second.pairs)), Policy())
    assert (result.verdict, codes(result)) == (verdict, [code])


def test_one_noisy_figure_does_not_excuse_another_that_repeats():
    first, second = (compare([kernel("k")], [kernel("k", vgpr=200, scratch=scratch)]) for scratch in (100, 0))
    assert judge(Comparison(pairs=mark_unstable(first.pairs, second.pairs)), Policy()).verdict == "fail"
