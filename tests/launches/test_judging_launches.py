"""Occupancy, bounds and maps at the launch. A gfx90a compute unit has 4 SIMDs of 512 VGPRs, and 64 KiB of LDS."""

import msgspec
import pytest
from msgspec.structs import replace

from kernelbot.compare.acceptance import accept, figures
from kernelbot.compare.judge import judge
from kernelbot.compare.matching.match import match
from kernelbot.compare.profile import with_workgroups
from kernelbot.model.launch import AS_MANY_AS_FIT, Launch, Maps
from kernelbot.model.result import Acceptance, Comparison, Result
from kernelbot.model.source import RegionLoops
from kernelbot.model.timing import Activity, RunSummary, Timing
from kernelbot.report.markdown import markdown
from kernelbot.settings.schema import Policy
from kernelbot.source import directives
from kernelbot.source.c_text import CText
from kernelbot.source.fortran import Fortran
from kernelbot.timing import profiles
from tests.support.kernels import codes, compare, kernel, loop, region, said, snapshot


def launched(*threads, dynamic=0, **more):
    launches = tuple(Launch(each, lds=dynamic) for each in threads)
    return [kernel("sweep", **{"max_workgroup": 1024} | more, launches=launches)]


def mapped(**counts):
    return [region("step", 9, execution_mode="spmd", launches=(Launch(256, AS_MANY_AS_FIT, 0, maps=Maps(**counts)),))]


def nest_of(shared, serial=""):
    return RegionLoops(tuple(shared.split()), tuple(serial.split()))


def accepted(result):
    return Acceptance("maintainer", "2026-01-01T00:00:00Z", None, "a" * 40, figures(result))


@pytest.mark.parametrize(
    ("vgprs", "settings", "verdict", "found"),
    [
        ((64, 72), "", "warn", ["waves-lost"]),  # 8 waves to 7.
        ((128, 168), "", "warn", ["waves-lost"]),  # 4 to 3.
        ((168, 176), "", "fail", ["regression"]),  # 3 to 2 is a third.
        ((64, 72), "[policy]\nallow.occupancy = 0", "fail", ["regression"]),
        ((64, 72), "[[policy.rule]]\nkernel = 'sweep'\nallow.occupancy = 0", "fail", ["regression"]),
        ((64, 72), "[policy]\nallow.occupancy = 1", "pass", []),
        ((64, 72), "[policy]\nbudget.occupancy = 8", "fail", ["regression"]),
        ((64, 72), "[policy]\nbudget.occupancy = 4", "warn", ["waves-lost"]),
        ((64, 72), "[policy]\nseverity.waves-lost = 'off'", "pass", []),
    ],
)
@pytest.mark.parametrize("threads", [(), (256,)])
def test_a_fall_of_under_a_third_only_warns_by_default(vgprs, settings, verdict, found, threads):
    result = compare(*(launched(*threads, vgpr=each, max_workgroup=256) for each in vgprs), settings)

    assert (result.verdict, codes(result)) == (verdict, found)


def test_a_slight_fall_beside_new_scratch_fails():
    assert compare(launched(256, vgpr=64), launched(256, vgpr=72, scratch=256)).verdict == "fail"


def test_one_register_too_many_halves_the_waves_of_the_largest_block():
    result = compare(launched(1024, vgpr=64), launched(1024, vgpr=72))

    assert (result.verdict, result.pairs[0].head.occupancy) == ("fail", 7)
    assert "waves 8 → 4 at its launch of 1,024 threads" in said(result, "regression")
    assert "8 fewer would restore 8 waves" in said(result, "regression")
    assert msgspec.json.decode(msgspec.json.encode(result), type=Result) == result


def test_dynamic_lds_alone_can_fail():
    result = compare(launched(256), launched(256, dynamic=32768))

    assert result.verdict == "fail"
    assert "256 threads with 0 → 32,768 B of dynamic LDS" in markdown(result)


def test_a_fall_that_rounding_hides_is_told_in_workgroups():
    result = compare(launched(64, lds=16384), launched(64, lds=32768))

    assert "workgroups on a compute unit 4 → 2" in said(result, "regression")


@pytest.mark.parametrize(
    ("base", "head", "words"),
    [
        ({"lds": 4096}, {"lds": 32000}, "if launched with 64 to 512 threads: waves 8 → 4 at 512"),
        ({"vgpr": 72}, {"vgpr": 128}, "if launched with 64 to 512 threads"),  # One block of 1,024 fits either way.
    ],
)
def test_an_assumed_block_size_never_fails(base, head, words):
    result = compare(launched(None, **base), launched(None, **head))

    assert result.verdict == "warn"
    assert words in said(result, "waves-lost")


def test_a_fall_at_every_block_size_fails_with_no_launch():
    assert compare(launched(vgpr=64), launched(vgpr=128)).verdict == "fail"


@pytest.mark.parametrize(
    ("base", "head", "status"),
    [
        (launched(256), launched(128), "changed"),
        (launched(256), launched(None), "unchanged"),
        (launched(), launched(256), "unchanged"),
        (launched(256, dynamic=None), launched(256, dynamic=60000), "unchanged"),
    ],
)
def test_only_a_launch_that_is_known_on_both_sides_differs(base, head, status):
    result = compare(base, head)

    assert (result.verdict, result.pairs[0].status) == ("pass", status)


@pytest.mark.parametrize(
    ("threads", "verdict"), [((256,), "pass"), ((256, None), "warn"), ((), "warn"), ((256, 512), "fail")]
)
def test_a_lower_bound_is_held_against_the_launches(threads, verdict):
    result = compare(launched(*threads), launched(*threads, max_workgroup=256))

    assert (result.verdict, codes(result)) == (verdict, [] if verdict == "pass" else ["launch-bounds"])


def test_a_launch_that_outgrows_its_bound_fails_unless_the_bases_did_too():
    fitting, broken = launched(256, max_workgroup=256), launched(512, max_workgroup=256)

    assert "launch exceeds its bound" in markdown(compare(fitting, broken))
    assert [compare(base, broken).verdict for base in (fitting, broken)] == ["fail", "pass"]


def test_a_launch_that_fits_another_target_may_be_meant_for_that_one():
    other = launched(512, target="gfx942")

    assert compare(launched(512) + other, launched(512, max_workgroup=256) + other).verdict == "warn"


def test_a_workgroup_below_one_wave_warns():
    assert "leaves 32 of a wave's 64 lanes idle" in said(compare(launched(256), launched(32)), "less-parallel")


def test_a_trace_gives_the_launch_that_the_code_does_not():
    runs = (RunSummary((Activity("sweep", 10, 1e-3, 1e-3, 64, 1, workgroup=64),)),) * 2

    result = compare(launched(None, lds=4096), launched(None, lds=32000), timing=Timing(runs, runs))

    assert "waves 4 → 1 at its traced launch of 64 threads" in said(result, "regression")


def test_a_profile_gives_it_too_and_keeps_it_when_it_is_reduced(tmp_path):
    (tmp_path / "trace.csv").write_text("Kernel_Name,Start,End,Workgroup_Size\nsweep,0,10,64\n")
    (tmp_path / "hot.csv").write_bytes(profiles.written(profiles.durations({tmp_path / "trace.csv": "trace"}, "trace")))
    pairs = match(snapshot(launched(None, lds=4096)), snapshot(launched(None, lds=32000)))

    pairs = with_workgroups(pairs, profiles.read_profile(tmp_path / "hot.csv").workgroups)

    assert "4 → 1 at its profiled launch of 64 threads" in said(judge(Comparison(pairs=pairs), Policy()), "regression")


def test_an_acceptance_is_of_the_waves_at_the_launch():
    result, worse = (compare(launched(256), launched(256, dynamic=size)) for size in (16384, 32768))

    assert [accept(each, accepted(result)).verdict for each in (result, worse)] == ["warn", "fail"]


def test_an_acceptance_from_before_launches_were_read_still_holds():
    earlier = accepted(compare(launched(vgpr=64), launched(vgpr=96), "[policy]\nallow.occupancy = 0"))
    same, worse = (compare(launched(1024, vgpr=64), launched(1024, vgpr=vgprs)) for vgprs in (96, 128))

    assert [accept(each, earlier).verdict for each in (same, worse)] == ["warn", "fail"]


def test_a_slight_fall_that_the_settings_make_grave_is_accepted_only_so_far():
    grave = "[policy]\nseverity.waves-lost = 'fail'"
    result, worse = (compare(launched(256, vgpr=64), launched(256, vgpr=vgprs), grave) for vgprs in (72, 80))

    assert [accept(each, accepted(result)).verdict for each in (result, worse)] == ["warn", "fail"]


@pytest.mark.parametrize(
    ("head", "words"),
    [
        ({"variables": 2, "to_device": 2, "from_device": 2}, "1 more variable back"),
        ({"variables": 2, "to_device": 2, "from_device": 1, "mappers": 1}, "runs a mapper"),
        ({"variables": 2, "to_device": 2, "from_device": 1, "always": 2}, "copies 2 more variables"),
        ({"variables": 3, "to_device": 3, "from_device": 2, "descriptors": 1}, None),  # It uses one more array.
        ({"variables": 2, "to_device": 1, "from_device": 1}, None),
    ],
)
def test_a_map_warns_only_if_the_same_variables_cost_more(head, words):
    result = compare(mapped(variables=2, to_device=2, from_device=1), mapped(**head))

    assert words in said(result, "data-movement") if words else codes(result) == []


@pytest.mark.parametrize(
    ("before", "after", "verdict"),
    [
        (nest_of("j i"), nest_of("j", "i"), "warn"),
        (nest_of("j i"), nest_of("cell", "m"), "pass"),
        (nest_of("l k j i"), nest_of("l k j", "i"), "pass"),
    ],
)
def test_a_smaller_collapse_warns_unless_the_nest_was_flattened_or_is_still_deep(before, after, verdict):
    one = loop("step", 9, ["x = 1"])

    base, head = ([one._replace(source=replace(one.source, nest=nest))] for nest in (before, after))

    assert compare(base, head).verdict == verdict


@pytest.mark.parametrize(
    ("source", "nest"),
    [
        ("!$omp target teams loop collapse(2)\ndo j=1,n\ndo i=1,n\ndo k=1,3\nenddo\nenddo\nenddo", nest_of("j i", "k")),
        ("!$omp target teams distribute parallel do\ndo 1 j=1,n\ndo 1 i=1,n\n1 continue", nest_of("j", "i")),
        ("$:GPU_LOOP(collapse=2, private='[x]')\ndo j=1,n\ndo i=1,n\nenddo\nenddo", nest_of("j i")),
        (
            "do concurrent (j=1:n, i=lo(1):n, m(i) == 1) reduce(+:s)\nenddo",
            RegionLoops(("j", "i"), is_do_concurrent=True),
        ),
        ("!$omp target teams distribute\ndo j=1,n\n!$omp parallel do\ndo i=1,n\nenddo\nenddo", None),
        ("!$omp target teams loop collapse(depth)\ndo j=1,n\nenddo", None),
        ("$:GPU_LOOP_3D()\ndo j=1,n\nenddo", None),
        (
            "#pragma omp target teams loop collapse(2)\nfor (j = 0;;) for (long i = 0;;) for (k = 0;;) a();",
            nest_of("j i", "k"),
        ),
        ("#pragma omp target teams distribute\nfor (;;) {\n#pragma omp parallel for\nfor (;;) a(); }", None),
    ],
)
def test_the_loops_of_a_region(source, nest):
    assert (CText(source) if source[0] == "#" else Fortran(source, fixed_form=False)).region(1).nest == nest


@pytest.mark.parametrize(
    ("clauses", "sizes"),
    [("", (256, AS_MANY_AS_FIT)), ("THREAD_LIMIT(128) num_teams( 4 )", (128, 4)), ("num_threads(2*n)", (None, 0))],
)
def test_a_directive_tells_the_launch_where_the_host_code_does_not(clauses, sizes):
    launch = directives.launch(f"!$omp target teams distribute parallel do {clauses}")

    assert (launch.workgroup, launch.groups) == sizes
