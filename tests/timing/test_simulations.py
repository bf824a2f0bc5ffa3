"""A few of the comparisons that `benchmarks/timing_noise.py` makes by the thousand."""

import pytest

from tests.timing.simulation import CONDITIONS, VICTIM, compared, is_alarm


@pytest.mark.parametrize("condition", CONDITIONS)
@pytest.mark.parametrize(("noise", "changed"), [(0.01, 0), (0.03, 500), (0.10, 20)])
def test_builds_that_are_equally_fast_raise_no_alarm(condition, noise, changed):
    assert not is_alarm(compared(0, noise, condition, changed=changed))


@pytest.mark.parametrize(("noise", "slowdown"), [(0.01, 0.15), (0.05, 0.4), (0.10, 1)])
def test_slowdown_is_found_among_500_kernels_beside_a_neighbour(noise, slowdown):
    comparison = compared(0, noise, "neighbour", slowdown, changed=20)
    assert [at for at, pair in enumerate(comparison.pairs) if pair.time.status == "slower"] == [VICTIM]
