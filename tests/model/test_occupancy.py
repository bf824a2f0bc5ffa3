import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from kernelbot.binary.scan import scan
from kernelbot.model.metrics import LDS, SCRATCH, SGPR, VGPR
from kernelbot.model.occupancy import occupancy, occupancy_steps, savings
from tests.support.containers import CONTAINERS
from tests.support.occupancy_sweep import sweep

REAL = scan([CONTAINERS / "app.hsaco"]).kernels[0]


def kernel(**figures):
    return replace(REAL, **{"allocated_vgpr": None, "lds": 0, "max_workgroup": 256} | figures)


@pytest.mark.needs("gpu-hip")
@pytest.mark.parametrize(
    "configuration",
    [
        *("gfx803", "gfx908", "gfx90a", "gfx950", "gfx1010", "gfx1030 -mcumode", "gfx1100", "gfx11-generic"),
        *("gfx1100 -mwavefrontsize64", "gfx1201 -mwavefrontsize64 -mcumode", "gfx1250"),
    ],
)
def test_occupancy_equals_the_remarks_of_clang(configuration, tmp_path):
    outcomes = sweep(configuration, 40, tmp_path)

    assert len({outcome.clang for outcome in outcomes}) > 3
    assert [each for each in outcomes if each.clang != each.kernelbot and not each.has_minimum_workgroup] == []


@pytest.mark.parametrize("unknown", [{"target": "gfx99z"}, {"vgpr": None}, {"sgpr": None}, {"lds": None}])
def test_a_missing_figure_leaves_occupancy_unknown(unknown):
    assert occupancy(kernel(**unknown)) is None
    assert savings(kernel(**unknown), 8) == {}
    assert occupancy_steps(kernel(**unknown), VGPR) == []


def test_agprs_are_not_counted_twice():
    assert occupancy(kernel(vgpr=256, agpr=128)) == 2


@pytest.mark.parametrize(
    ("figures", "waves", "expected"),
    [
        ({"vgpr": 176}, 3, {VGPR: 8}),
        ({"vgpr": 176}, 2, {}),
        ({"vgpr": 176}, 9, {}),
        ({"sgpr": 104}, 8, {SGPR: 4}),
        ({"vgpr": 300, "lds": 33000}, 2, {VGPR: 44, LDS: 232}),
        ({"target": "gfx1100", "wave_size": 32, "vgpr": 97}, 16, {VGPR: 1}),
        pytest.param({"allocated_vgpr": 264}, 2, {}, id="padded for waves_per_eu"),
        pytest.param({"allocated_vgpr": 264, "lds": 33000}, 2, {LDS: 232}, id="padded because of LDS"),
    ],
)
def test_savings_name_every_limiting_resource(figures, waves, expected):
    assert savings(kernel(**figures), waves) == expected


def test_the_staircase_holds_the_other_resources():
    assert occupancy_steps(kernel(lds=16384), VGPR) == [(128, 4), (168, 3), (256, 2), (512, 1)]
    assert occupancy_steps(kernel(target="gfx906"), SGPR) == [(80, 10), (88, 9), (100, 8), (112, 7)]
    assert occupancy_steps(kernel(target="gfx1100", wave_size=32), SGPR) == occupancy_steps(kernel(), SCRATCH) == []


@given(
    target=st.sampled_from(["gfx906", "gfx90a", "gfx950", "gfx1010", "gfx1100", "gfx1250"]),
    vgpr=st.integers(1, 256),
    sgpr=st.integers(1, 108),
    lds=st.integers(0, 65536),
    max_workgroup=st.integers(1, 1024),
    wave_size=st.sampled_from([32, 64]),
    wgp_mode=st.booleans(),
)
def test_savings_are_enough_and_no_more(**figures):
    before = kernel(**figures)
    waves = occupancy(before) + 1

    cuts = savings(before, waves)

    after = replace(before, **{metric.key: metric.of(before) - cut for metric, cut in cuts.items()})
    assert (occupancy(after) >= waves) == (occupancy(replace(before, vgpr=1, sgpr=1, lds=0)) >= waves)
    for metric in cuts:
        assert occupancy(replace(after, **{metric.key: metric.of(after) + 1})) < waves
    for metric in (VGPR, LDS):
        assert (
            next(step.waves for step in occupancy_steps(before, metric) if metric.of(before) <= step.up_to) == waves - 1
        )
