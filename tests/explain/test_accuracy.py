"""Live registers and frames against what the compiler says."""

import statistics

import pytest

from tests.support.explained import every_side, of_many_shapes
from tests.support.machine_code import TARGETS

pytestmark = pytest.mark.needs("gpu-hip", "gpu-clang")


def test_registers_and_frames_agree_with_the_compiler(tmp_path):
    sides = every_side(of_many_shapes(tmp_path))
    assert (len(sides), {side["target"] for side in sides}) == (200, set(TARGETS))

    shares = [side["peak"]["vgpr"] / side["kernel"]["vgpr"] for side in sides]
    assert max(shares) <= 1
    assert statistics.median(shares) >= 0.9

    with_scratch = [side for side in sides if side["kernel"]["scratch"]]
    assert len(with_scratch) >= 40
    for side in with_scratch:
        frames = sum(function["frame"] for function in side["functions"] if function["deepest"])
        assert frames + side["other_scratch"] == side["kernel"]["scratch"]
        assert 0 <= side["other_scratch"] <= 16
