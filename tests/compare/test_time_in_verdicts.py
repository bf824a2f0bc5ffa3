"""How a kernel's time bears on its counters, on the order of findings, and on acceptances."""

import pytest

from kernelbot.compare.acceptance import accept, figures
from kernelbot.compare.judge import judge
from kernelbot.model.result import Acceptance, Comparison, Pair, Shipped
from kernelbot.settings.schema import Policy
from tests.support.kernels import codes, kernel, said
from tests.support.results import moved
from tests.support.timing import timed

STEADY = [Pair("unchanged", kernel(f"same{at}", f"same{at}"), kernel(f"same{at}", f"same{at}")) for at in range(4)]
LEVEL = {pair.kernel.symbol: 10 for pair in STEADY}


def edited(name, before=None, **figures):
    return moved(kernel(name, name, **before or {}), fingerprint="new", code_size=404, **figures)


def run(pairs, settings="", noise=0.002, **milliseconds):
    """Each kernel that is named takes 10 ms in the base."""
    return timed(
        [*pairs, *STEADY], LEVEL | dict.fromkeys(milliseconds, 10), LEVEL | milliseconds, settings, noise=noise
    )


def consent(result):
    assert result.verdict == "fail"
    return Acceptance("maintainer", "2026-01-01T00:00:00Z", None, "0" * 40, figures(result))


class TestWaiver:
    HALVED = edited("k", vgpr=128)

    def test_a_kernel_that_is_no_slower_only_warns_for_its_counters(self):
        result = run([self.HALVED], k=10)

        assert (result.verdict, result.pairs[0].waiver, codes(result)) == ("warn", "timed", ["regression"])
        assert "It was timed as no slower (" in said(result, "regression")
        assert judge(result, Policy()) == result

    @pytest.mark.parametrize(
        ("settings", "times"),
        [("", {}), ("", {"k": 14}), ("", {"k": (5, 10)}), ("[policy.budget]\noccupancy = 6", {"k": 10})],
        ids=["never launched", "slower", "launched less", "over budget"],
    )
    def test_nothing_else_is_waived(self, settings, times):
        result = run([self.HALVED], settings, **times)

        assert (result.verdict, result.pairs[0].waiver) == ("fail", None)

    def test_another_target_is_not_waived(self):
        assert run([self.HALVED, edited("k", {"target": "gfx942"}, vgpr=128)], k=10).verdict == "fail"

    def test_the_build_as_shipped_is_not_waived(self):
        shipped = moved(self.HALVED.head, vgpr=256).head
        builds = Shipped((Pair("changed", self.HALVED.head, shipped),), (Pair("changed", self.HALVED.base, shipped),))
        result = timed(Comparison(pairs=[self.HALVED, *STEADY], shipped=builds), LEVEL | {"k": 10}, LEVEL | {"k": 10})

        assert (result.verdict, codes(result)[0]) == ("fail", "shipped-regression")

    def test_a_fall_to_generic_mode_that_costs_nothing_only_warns(self):
        pairs = [edited("k", {"execution_mode": "spmd"}, execution_mode="generic")]

        assert [run(pairs, **times).verdict for times in ({}, {"k": 10})] == ["fail", "warn"]


@pytest.mark.parametrize(
    ("times", "words"), [({"k": 7}, "It was timed as faster: "), ({}, "The run did not launch it")]
)
def test_a_trade_gives_the_answer(times, words):
    trade = edited("k", {"vgpr": 128, "vgpr_spills": 40}, vgpr=168, vgpr_spills=0)

    assert words in said(run([trade], **times), "trade")


def test_the_regression_that_lost_most_time_comes_first():
    result = run([edited("a", scratch=4000), edited("b", scratch=100), edited("c", scratch=9000)], a=12, b=30)
    regressions = [finding for finding in result.findings if finding.code == "regression"]

    assert codes(result)[0] == "slower"
    assert [result.pairs[finding.pairs[0]].kernel.symbol for finding in regressions] == ["b", "a", "c"]


class TestAcceptance:
    PAIRS = edited("a"), edited("b")

    @pytest.mark.parametrize(
        ("later", "verdict"),
        [({"a": 14.1}, "warn"), ({"a": 14.5}, "warn"), ({"a": 12}, "warn"), ({"a": 16}, "fail"), ({"b": 12}, "fail")],
    )
    def test_a_slowdown_stays_accepted_until_it_is_clearly_worse(self, later, verdict):
        accepted = consent(run(self.PAIRS, a=14, b=10))

        assert accept(run(self.PAIRS, **{"a": 14, "b": 10} | later), accepted).verdict == verdict

    def test_it_outlasts_the_noise_of_reruns(self):
        accepted = consent(run(self.PAIRS, noise=0.02, a=14, b=10.6))
        reruns = (run(self.PAIRS, noise=0.02, a=14 + seed * 1e-9, b=10.6) for seed in range(1, 30))

        assert {accept(result, accepted).verdict for result in reruns} == {"warn"}

    def test_slower_copies_are_held_to_their_time(self):
        accepted = consent(run([], copies=20))

        assert [accept(run([], copies=time), accepted).verdict for time in (20.2, 30)] == ["warn", "fail"]

    def test_counters_that_time_excused_stay_excused_when_a_rerun_cannot_tell(self):
        def pairs(scratch):
            return edited("a"), edited("b", scratch=scratch)

        accepted = consent(run(pairs(400), a=14, b=10))

        assert [accept(run(pairs(size), a=14), accepted).verdict for size in (400, 900)] == ["warn", "fail"]

    def test_accepting_counters_does_not_cover_a_slowdown_that_nobody_saw(self):
        pairs = [edited("a", scratch=400)]

        assert accept(run(pairs, a=14), consent(run(pairs))).verdict == "fail"
