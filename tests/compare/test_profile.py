import pytest

from kernelbot.compare.judge import judge
from kernelbot.compare.profile import with_shares
from kernelbot.model.result import Comparison
from kernelbot.settings.schema import Policy
from tests.support.kernels import compare, kernel, region


def shares(kernels, profile):
    return [pair.share for pair in with_shares(compare(kernels, kernels).pairs, profile)]


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ((10, 20, 35), [1, 2, 3]),
        ((14, 27, 90), [1, 2, 3]),
        ((20,), [None, 1, None]),
        ((23, 38), [None, 1, 2]),
        ((22,), [None, None, None]),
        ((1, 2, 3, 4), [None, None, None]),
    ],
)
def test_regions_of_another_build_are_placed_or_left_unknown(lines, expected):
    profile = {region("step", line, inode=99).symbol: share for share, line in enumerate(lines, 1)}
    assert shares([region("step", line, str(line)) for line in (10, 20, 35)], profile) == expected


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("void axpy<float>(float*)", [9, None, None]),
        ("_Z4axpyIdEvPT_", [None, 9, None]),
        ("stencil", [None, None, 9]),
        ("axpy", [None, None, None]),
    ],
)
def test_demangled_mangled_and_truncated_names(name, expected):
    assert shares([kernel("_Z4axpyIfEvPT_"), kernel("_Z4axpyIdEvPT_"), kernel("_Z7stencilPd")], {name: 9}) == expected


@pytest.mark.parametrize(("profile", "verdict"), [({"k": 0.5}, "warn"), ({"k": 1.0}, "fail"), ({"other": 100}, "fail")])
def test_only_a_kernel_known_to_be_cold_warns(profile, verdict):
    pairs = with_shares(compare([kernel("k")], [kernel("k", scratch=900)]).pairs, profile)
    assert judge(Comparison(pairs=pairs), Policy(min_share=1, severity={"regression": "fail"})).verdict == verdict


def test_regressions_rank_by_share_of_time():
    pairs = compare([kernel("rare"), kernel("hot")], [kernel("rare", scratch=21_000), kernel("hot", scratch=64)]).pairs
    result = judge(Comparison(pairs=with_shares(pairs, {"rare": 2, "hot": 98})), Policy())
    assert "`hot`" in result.findings[0].message


@pytest.mark.parametrize(
    ("timed", "expected"),
    [
        ([(5, 0), (5, 1)], [None, 1, 2, None]),
        ([(105, 1), (115, 0)], [None, None, 1, 2]),
        ([(5, 0), (15, 0)], [None] * 4),
        ([(5, 0), (999_999_999, 0)], [None] * 4),
    ],
)
def test_regions_that_share_a_line_are_placed_only_where_their_spacing_fits_once(timed, expected):
    own = [(10, 0), (20, 0), (20, 1), (30, 0)]
    profile = {region("step", line, counter=rank).symbol: share for share, (line, rank) in enumerate(timed, 1)}
    assert shares([region("step", line, f"{line} {rank}", counter=rank) for line, rank in own], profile) == expected


def test_gccs_regions_keep_their_shares_through_an_insertion():
    def regions(*codes):
        return [kernel(f"step_._omp_fn.{2 * at}", code) for at, code in enumerate(codes)]

    pairs = compare(regions("a", "b"), regions("new", "a", "b")).pairs
    timed = with_shares(pairs, {"step_._omp_fn.0": 90, "step_._omp_fn.2": 10})
    assert {pair.head.fingerprint: pair.share for pair in timed} == {"new": None, "a": 90, "b": 10}


def test_crays_c_regions_are_placed_in_another_build():
    name = "__omp_offloading_73ac_{}_main_l{}_cce$noloop$form"
    assert shares([kernel(name.format(2, 35), line=35)], {name.format(1, 30): 9}) == [9]
