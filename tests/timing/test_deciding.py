"""What the runs decide, and what the findings then say. Times are the milliseconds of a kernel in one run."""

from operator import mul

import hypothesis
import msgspec
import pytest
from hypothesis import strategies as st
from msgspec.structs import replace

from kernelbot.compare.acceptance import accept, figures
from kernelbot.compare.judge import judge
from kernelbot.compare.matching.match import match
from kernelbot.compare.timing import wants_round
from kernelbot.compare.timing.noise import student
from kernelbot.model.result import Acceptance, Pair, Result
from kernelbot.model.timing import Activity, RunFailure, RunSummary, Timing, summary_name
from kernelbot.settings.schema import Policy
from tests.support.kernels import codes, kernel, region, said, snapshot
from tests.support.timing import judged_with, runs, timed, timing

CALM = {f"calm{number}": 10 for number in range(9)}
"""Kernels that the change leaves alone."""


def pair(symbol, base=None, **head):
    """Its code changes, unless `code` says "old"."""
    before = kernel(symbol, "old", **base or {})
    after = kernel(
        symbol, head.pop("code", "new"), **(base or {}) | {k: v for k, v in head.items() if k != "code_size"}
    )
    return Pair("changed", before, replace(after, code_size=head.get("code_size", before.code_size)))


def new(symbol):
    return Pair("added", None, kernel(symbol, "new"))


def gone(symbol):
    return Pair("removed", kernel(symbol, "old"), None)


def beside_calm(pairs):
    return [*pairs, *(pair(symbol, code="old") for symbol in CALM)]


def compared(pairs, base, head, settings="", **how):
    return timed(beside_calm(pairs), base | CALM, head | CALM, settings, **how)


def slowdowns(result):
    """The severity of each, by its subject or its first kernel."""
    found = [each for each in result.findings if each.code == "slower"]
    return {each.subject or result.pairs[each.pairs[0]].kernel.symbol: each.severity for each in found}


def status(result, at=0):
    return result.pairs[at].time.status


def scaled(summaries, *factors):
    """Every launch of each run takes that many times as long."""

    def slowed(run, factor):
        kernels = (replace(each, seconds=each.seconds * factor, summed=each.summed * factor) for each in run.kernels)
        return replace(run, kernels=tuple(kernels))

    return tuple(map(slowed, summaries, factors))


@pytest.mark.parametrize(
    ("risk", "freedom", "value"), [(0.025, 1, 12.706), (5e-4, 2, 31.599), (0.005, 5, 4.032), (5e-4, 14, 4.140)]
)
def test_students_values_are_those_of_the_tables(risk, freedom, value):
    assert student(risk, freedom) == pytest.approx(value, rel=5e-4)


@pytest.mark.parametrize(
    ("head", "expected"), [(34, "slower"), (11, "slower"), (10.3, "same"), (9.7, "same"), (8, "faster")]
)
def test_kernel_is_held_to_five_percent(head, expected):
    result = compared([pair("k")], {"k": 10}, {"k": head})

    assert status(result) == expected
    assert (result.pairs[0].time.base, result.pairs[0].time.head) == pytest.approx((0.01, head / 1000), rel=0.01)
    assert result.verdict == ("fail" if expected == "slower" else "pass")


def test_finding_leads_with_the_time_and_its_share_and_then_gives_the_cause():
    result = compared([pair("k", {"vgpr": 64}, vgpr=128)], {"k": 12}, {"k": 41}, noise=0)
    assert said(result, "slower").startswith(
        "`k` takes 3.4 times as long: 12.0 → 41.0 ms, 31% of the run's GPU time. It is limited by VGPRs"
    )


@pytest.mark.parametrize(
    ("changed", "head", "words"),
    [
        ({}, 20, "Its code changed, but kernelbot knows no cause"),
        ({"code": "old"}, 20, "Its code is unchanged, and kernelbot knows no cause"),
        ({"code": "old"}, (20, 40), "It is launched 40 times, where the base had 20."),
        ({"code": "old"}, (20, 20, 131072), "Its launches have 2.0 times as many work-items."),
    ],
)
def test_cause_is_what_is_known(changed, head, words):
    assert words in said(compared([pair("k", **changed)], {"k": 10}, {"k": head}), "slower")


def test_slowdowns_rank_by_time_lost_and_a_trifle_only_warns():
    base, head = {"small": 0.1, "tripled": 1, "large": 50}, {"small": 0.5, "tripled": 3, "large": 60}
    result = compared([pair(symbol) for symbol in base], base, head)
    assert list(slowdowns(result).items()) == [("large", "fail"), ("tripled", "fail"), ("small", "warn")]


def test_tick_of_the_clock_is_no_slowdown():
    assert status(compared([pair("k")], {"k": (1.088, 1000)}, {"k": (1.184, 1000)}, noise=0)) == "same"


@pytest.mark.parametrize(
    ("settings", "verdict"),
    [
        ("[policy]\nallow.time = 100", "pass"),
        ("[policy]\nallow.time = 50", "fail"),
        ('[policy]\nallow.time = "any"', "pass"),
        ('[[policy.rule]]\nkernel = "k"\nallow.time = 100', "pass"),
        ('[[policy.rule]]\nkernel = "k"\nallow.time = "any"', "pass"),
        ('[[policy.rule]]\nkernel = "k"\nignore = true', "pass"),
        ('[[policy.rule]]\nkernel = "calm1"\nallow.time = 100', "fail"),
    ],
)
def test_allowance_holds_for_the_kernel_and_its_part_in_the_total(settings, verdict):
    assert compared([pair("k")], {"k": 50}, {"k": 90}, settings).verdict == verdict


def test_many_trifles_add_up_to_a_failure():
    small = [f"k{number}" for number in range(40)]
    result = compared(list(map(pair, small)), dict.fromkeys(small, 0.3), dict.fromkeys(small, 0.6))
    assert [subject for subject, severity in slowdowns(result).items() if severity == "fail"] == ["total"]


def test_case_that_takes_twice_the_steps_is_one_finding():
    result = timed(beside_calm([]), CALM, dict.fromkeys(CALM, (20, 40)))
    assert "The same holds for 8 more kernels" in said(result, "slower")


def test_speed_up_excuses_neither_a_slowdown_nor_a_new_kernel():
    assert slowdowns(compared([pair("a"), pair("b")], {"a": 10, "b": 50}, {"a": 15, "b": 5})) == {"a": "fail"}
    result = compared([new("extra"), pair("b")], {"b": 50}, {"b": 5, **CALM, "extra": 20})
    assert slowdowns(result) == {"total": "fail"}
    assert "Head also launches `extra`" in said(result, "slower")


def test_new_kernel_within_the_runs_allowance_passes():
    assert "slower" not in codes(compared([new("extra")], {}, {"extra": 3}))


REGROUPINGS = {
    "split": ([pair("a", code_size=100), new("b")], {"a": 30}, {"a": 10, "b": 20}),
    "merged": ([pair("a", code_size=90000), gone("b")], {"a": 10, "b": 20}, {"a": 30}),
    "renamed": ([gone("a"), new("b")], {"a": 30}, {"b": 30}),
    "swapped": ([pair("a", code="old"), pair("b", code="old")], {"a": 30}, {"b": 30}),
    "partly swapped": (
        [pair("a", code="old"), pair("b", code="old")],
        {"a": (20, 20), "b": (10, 10)},
        {"a": (5, 5), "b": (25, 25)},
    ),
}


@pytest.mark.parametrize("how", REGROUPINGS)
def test_time_that_only_moved_passes_and_is_no_speed_up(how):
    result = compared(*REGROUPINGS[how])
    assert (slowdowns(result), status(result, 0), status(result, 1)) == ({}, "same", "same")
    assert not result.pairs[0].time.clears


@pytest.mark.parametrize("how", REGROUPINGS)
def test_time_that_moved_and_grew_fails_whatever_else_got_faster(how):
    pairs, base, head = REGROUPINGS[how]
    head = {name: (1.4 * each[0], each[1]) if isinstance(each, tuple) else 1.4 * each for name, each in head.items()}
    result = timed(beside_calm([*pairs, pair("other")]), base | CALM | {"other": 50}, head | CALM | {"other": 5})
    assert slowdowns(result) == {"regrouped": "fail"}


def test_loops_of_one_procedure_share_their_time_wherever_they_are_launched():
    first, second, merged = region("step", 10, "a"), region("step", 20, "b"), region("step", 10, "ab", inode=2)
    pairs = beside_calm([Pair("changed", first, merged), Pair("removed", second, None)])
    result = timed(pairs, {first.symbol: 10, **CALM, second.symbol: 20}, {merged.symbol: 29, **CALM})
    assert slowdowns(result) == {}


def test_unrelated_kernel_that_went_excuses_nothing():
    pairs = beside_calm([pair("a", code_size=90000), gone("b")])
    assert slowdowns(timed(pairs, {"a": 10, **CALM, "b": 20}, {"a": 29, **CALM})) == {"a": "fail"}


@pytest.mark.parametrize(
    ("base", "words"), [({"copies": (5, 10)}, "where the base made 10"), ({}, "where the base made 0")]
)
def test_copies_are_judged(base, words):
    result = compared([], base, {"copies": (15, 30)})
    assert slowdowns(result) == {"copies": "fail"}
    assert f"Head makes 30 copies, {words}." in said(result, "slower")


def test_kernel_of_a_library_is_judged_by_its_name():
    result = compared([], {"rocblas_gemm": 10}, {"rocblas_gemm": 20})
    assert slowdowns(result) == {"kernel rocblas_gemm": "fail"}


@pytest.mark.parametrize(
    ("head", "expected"), [((5, 10), "same"), ((8, 10), "unsure"), ((5, 20, 32768), "unsure"), ((15, 10), "slower")]
)
def test_less_work_is_no_speed_up_and_clears_nothing(head, expected):
    result = compared([pair("k", scratch=512)], {"k": 10}, {"k": head})

    assert (status(result), result.verdict) == (expected, "fail")
    assert ("not-timed" in codes(result)) == (expected == "unsure")
    assert result.timing.total.status != "faster"


def test_changed_kernel_that_heads_case_leaves_out_is_named():
    result = compared([pair("k")], {"k": 50}, {})
    assert "gives less work to `k`" in said(result, "not-timed")
    assert (result.timing.not_launched, result.timing.total.status) == (1, "same")


@pytest.mark.parametrize("head", [10, 7])
def test_counters_only_warn_for_a_kernel_that_is_no_slower(head):
    result = compared([pair("k", scratch=512)], {"k": 10}, {"k": head})
    assert (result.verdict, result.pairs[0].waiver) == ("warn", "timed")


def test_time_waives_no_budget_no_other_target_and_no_kernel_that_never_ran():
    heavier = pair("k", scratch=512)
    elsewhere = pair("k", {"target": "gfx942"}, scratch=512)
    assert compared([heavier], {"k": 10}, {"k": 10}, "[policy]\nbudget.scratch = 256").verdict == "fail"

    result = compared([heavier, elsewhere, pair("idle", scratch=512)], {"k": 10}, {"k": 10})
    assert [(bool(each.time), each.waiver) for each in result.pairs[:3]] == [
        (True, "timed"),
        (False, None),
        (False, None),
    ]
    assert (result.verdict, result.timing.not_launched) == ("fail", 1)


@pytest.mark.parametrize(("targets", "ran_on", "clears"), [(1, None, True), (2, None, False), (1, "gfx1100", False)])
def test_time_clears_only_the_code_that_is_known_to_have_run(targets, ran_on, clears):
    pairs = [pair("k"), pair("k", {"target": "gfx942"})][:targets]
    assert compared(pairs, {"k": 10}, {"k": 10}, target=ran_on).pairs[0].time.clears is clears


def test_each_trace_is_joined_to_its_own_sides_scan():
    """A loop was inserted, so head's line 20 is the base's line 10."""
    base = [region("step", 10, "a"), region("step", 20, "b")]
    head = [region("step", 20, "a"), region("step", 30, "b")]
    times = ({each.symbol: time for each, time in zip(side, (10, 90), strict=True)} for side in (base, head))
    result = timed(match(snapshot(base), snapshot(head)), *times)
    assert [each.time.status for each in result.pairs] == ["same", "same"]


LONG = "_Z1kIJ" + "i" * 200 + "EEvv"


@pytest.mark.parametrize(
    ("symbol", "traced"),
    [
        ("_Z4axpyPdi", "axpy(double*, int)"),
        (LONG, LONG),
        (LONG, f"void k<{', '.join(['int'] * 200)}>()"),
        ("__omp_offloading_fe00_1__QMmPstep_l9", "__omp_offloading_32_2f3c6__QMmPstep_l9"),
    ],
)
def test_name_is_found_as_a_tracer_spells_it(symbol, traced):
    assert status(compared([pair(symbol)], {summary_name(traced): 10}, {summary_name(traced): 20})) == "slower"


def test_neighbour_that_met_only_heads_runs_is_not_the_changes_fault():
    pairs, times = beside_calm([pair("k")]), {"k": 10} | CALM
    measured = Timing(runs(times, 2, seed=1), scaled(runs(times, 2, seed=2), 1.3, 1.3))
    result = judged_with(pairs, measured)

    assert (codes(result), status(result)) == (["not-timed"], "unsure")
    assert wants_round(pairs, measured, Policy())


def test_equal_code_that_is_slower_in_six_runs_out_of_six_fails():
    result = timed(beside_calm([]), CALM, dict.fromkeys(CALM, 13), count=6)
    assert (result.verdict, {each.time.status for each in result.pairs}) == ("fail", {"slower"})


def test_slowdown_is_found_beside_a_neighbour_that_comes_and_goes():
    base, head = runs({"k": 10} | CALM, seed=1), runs({"k": 12} | CALM, seed=2)
    result = judged_with(beside_calm([pair("k")]), Timing(scaled(base, 1, 1.5, 1, 1), scaled(head, 1.5, 1, 1.5, 1)))
    assert slowdowns(result) == {"k": "fail"}
    assert "not-timed" not in codes(result)


def with_sums(summaries, symbol, factor):
    def changed(each):
        return replace(each, summed=each.summed * factor) if each.name == symbol else each

    return tuple(replace(run, kernels=tuple(map(changed, run.kernels))) for run in summaries)


@pytest.mark.parametrize(("count", "expected"), [(2, "unsure"), (6, "slower")])
def test_slowdown_in_a_minority_of_launches_is_not_cleared(count, expected):
    measured = timing({"k": 10} | CALM, {"k": 10} | CALM, count)
    measured = Timing(with_sums(measured.base, "k", 3), with_sums(measured.head, "k", 5))
    assert status(judged_with(beside_calm([pair("k")]), measured)) == expected


def test_median_that_flips_between_two_kinds_of_launch_is_no_slowdown():
    measured = timing({"k": 1} | CALM, {"k": 19} | CALM)
    measured = Timing(with_sums(measured.base, "k", 10), with_sums(measured.head, "k", 10 / 19))
    assert slowdowns(judged_with(beside_calm([pair("k")]), measured)) == {}


def test_one_stray_run_does_not_hide_a_slowdown_for_ever():
    measured = timing({"k": 10}, {"k": 15}, 8)
    measured = replace(measured, base=scaled(measured.base, 30, *[1] * 7))
    assert status(judged_with([pair("k")], measured)) == "slower"


CRASH = RunFailure("failed", "`run` was ended by SIGSEGV", ("Memory access fault",))
NO_TRACER = RunFailure("no-tracer", "`rocprofv3` was not found")
ONE_RUN = runs({"k": 10}, 1)


@pytest.mark.parametrize(
    ("measured", "expected", "words"),
    [
        (Timing(ONE_RUN, head_failure=CRASH), "run-failed", "fails on head: `run` was ended by SIGSEGV."),
        (Timing(ONE_RUN, head_failure=RunFailure("no-trace", "no kernel")), "run-failed", "no kernel"),
        (Timing(ONE_RUN, head_failure=RunFailure("machine", "the disk was full")), "not-timed", "On head, the disk"),
        (Timing(base_failure=CRASH, head_failure=CRASH), "not-timed", "On the base, `run` was ended"),
        (Timing(base_failure=NO_TRACER), "not-timed", "Put ROCm's `bin` on `PATH`"),
        (Timing(ONE_RUN, head_failure=CRASH, not_timed="the change edits `run`"), "not-timed", "edits `run`"),
        (Timing(ONE_RUN, runs({"k": 30}, 1)), "not-timed", "One run cannot tell"),
        (Timing(runs({"k": 10}), runs({"k": 30}, gpu="AMD Instinct MI250X")), "not-timed", "different GPUs"),
        (timing({"other": 10}, {"other": 10}), "not-timed", "none of the compared kernels, but `other`"),
        (timing({"k": 10}, {"k": 11}, noise=0.2), "not-timed", "the noise hides"),
        (Timing(), "not-timed", "Nothing was timed"),
    ],
)
def test_run_without_an_answer_is_never_silent(measured, expected, words):
    result = judged_with([pair("k")], measured)
    assert codes(result) == [expected]
    assert words in said(result, expected)


@pytest.mark.parametrize(
    ("pairs", "measured", "wanted"),
    [
        ([pair("k")], Timing(), True),
        ([pair("k")], Timing(identical=True), False),
        ([pair("k")], Timing(ONE_RUN, head_failure=CRASH), False),
        ([pair("k")], timing({"k": 10}, {"k": 10}, 2), False),
        ([pair("k")], timing({"k": 10}, {"k": 11}, 6, noise=0.2), True),
        ([pair("k")], timing({"k": 10}, {"k": 11}, 8, noise=0.2), False),
        ([pair("k")], timing({"k": 10}, {"k": 11}, 2, noise=0.2, wall=300), False),
        (beside_calm([pair("k")]), timing({"k": 10} | CALM, {"k": 20} | CALM, 2), False),
        # Nothing vouches for the machine in these, so a failure is confirmed.
        ([pair("k")], timing({"k": 10}, {"k": 20}, 4), True),
        ([pair("k")], timing({"k": 10}, {"k": 20}, 6), False),
        (beside_calm([pair("k", code="old")]), timing({"k": 10} | CALM, {"k": 20} | CALM, 4), True),
    ],
)
def test_rounds_are_added_only_while_an_answer_is_open(pairs, measured, wanted):
    assert wants_round(pairs, measured, Policy()) is wanted


def test_stored_result_is_judged_again_from_its_summaries():
    result = compared([pair("k")], {"k": 10}, {"k": 20})
    forged = msgspec.json.encode(result).replace(b'"status":"slower"', b'"status":"same","clears":true')
    assert judge(msgspec.json.decode(forged, type=Result), Policy()) == result
    assert not any(each.time for each in judge(replace(result, timing=None), Policy()).pairs)


def pushed(head, seed, noise=0.01):
    base = {"a": 30, "b": 30, "c": 30, "copies": 10}
    measured = Timing(runs(base | CALM, 6, noise, seed), runs(base | head | CALM, 6, noise, -seed))
    return judged_with(beside_calm([pair("a"), pair("b"), pair("c")]), measured)


def verdict_once_accepted(first, later):
    assert first.verdict == "fail"
    return accept(later, Acceptance("maintainer", "2026-01-01T00:00:00Z", None, "0" * 40, figures(first))).verdict


@pytest.mark.parametrize("slowdown", [{"a": 45, "b": 31.8}, {"copies": 20}])
def test_accepted_slowdown_stays_accepted_through_noise(slowdown):
    """The noise decides whether `b`, which is 6% slower, is called so."""
    results = [pushed(slowdown, seed) for seed in range(1, 9)]
    assert {verdict_once_accepted(first, later) for first in results for later in results} == {"warn"}


@pytest.mark.parametrize("later", [{"a": 60}, {"a": 45, "c": 36}, {"a": 45, "copies": 20}])
def test_acceptance_covers_nothing_that_is_clearly_worse(later):
    assert verdict_once_accepted(pushed({"a": 45}, 1), pushed(later, 2)) == "fail"


def test_smaller_workgroup_is_given_as_the_cause():
    measured = timing({"k": 10} | CALM, {"k": 20} | CALM)
    head = tuple(
        replace(run, kernels=(replace(run.kernels[0], workgroup=64, shapes=1), *run.kernels[1:]))
        for run in measured.head
    )
    result = judged_with(beside_calm([pair("k", code="old")]), replace(measured, head=head))
    assert "Its workgroups went from 256 to 64 work-items. Its code is unchanged." in said(result, "slower")


_SECONDS = st.sampled_from([0, 5e-324, 1e-9, 1e-3, 2e-3, 1e12])
_COUNTS = st.sampled_from([0, 1, 20, 2**63 - 1])
_ACTIVITIES = st.builds(
    Activity, st.sampled_from(["a", "b", "c", "copies", "`…"]), _COUNTS, _SECONDS, _SECONDS, _COUNTS
)
_SUMMARIES = st.builds(RunSummary, st.lists(_ACTIVITIES, max_size=4).map(tuple), *[st.none() | _ACTIVITIES] * 2)
_SIDES = st.builds(mul, st.lists(_SUMMARIES, min_size=1, max_size=2).map(tuple), st.sampled_from([1, 2, 8]))


@hypothesis.settings(max_examples=150, derandomize=True, deadline=None, database=None)
@hypothesis.given(_SIDES, _SIDES)
def test_any_summaries_that_a_fork_could_send_give_a_result_that_opens(base, head):
    result = judged_with([pair("a"), new("b"), gone("c")], Timing(base, head))
    assert msgspec.json.decode(msgspec.json.encode(result), type=Result).verdict == result.verdict
    figures(result)


def test_one_launch_more_and_one_less_do_not_make_a_swap():
    base, head = {"a": (10, 1000), "b": (50, 1000)}, {"a": (20, 1001), "b": (30, 999)}
    assert slowdowns(compared([pair("a"), pair("b")], base, head)) == {"a": "fail"}


@pytest.mark.parametrize(("terms", "base"), [("ignore = true", {}), ("allow.time = 200", {"a": 20})])
def test_rule_follows_the_time_to_a_new_kernel(terms, base):
    result = compared([gone("a"), new("b")], base, {"b": 50}, f'[[policy.rule]]\nkernel = "b"\n{terms}')
    assert slowdowns(result) == {}


def test_kernel_that_head_has_and_no_longer_launches_is_no_speed_up():
    result = compared([pair("k", code="old")], {"k": 50}, {})
    assert (codes(result), result.timing.total.status) == (["not-timed"], "same")
