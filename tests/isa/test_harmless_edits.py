"""A few of the seeds that benchmarks/harmless_edits.py runs by the hundred."""

import pytest

from tests.support import harmless

pytestmark = pytest.mark.needs("gpu-hip", "gpu-clang", "gpu-flang", "llvm-objdump-22")


@pytest.mark.parametrize(("language", "seed"), [("hip", 0), ("hip", 3), ("hip", 2), ("c", 0), ("c", 1), ("fortran", 0)])
def test_ordinary_work_raises_no_alarm(tmp_path, language, seed):
    for _, result in harmless.results(harmless.sample(language, seed), tmp_path):
        assert any("code" in pair for pair in result["pairs"])
        assert harmless.alarms(result) == []


@pytest.mark.needs("capped-clang", "capped-flang")
@pytest.mark.parametrize(("language", "seed"), [("c", 2), ("fortran", 1)])
def test_nor_does_it_through_amds_llvm(tmp_path, language, seed):
    for _, result in harmless.results(harmless.sample(language, seed, capped=True), tmp_path):
        assert any("code" in pair for pair in result["pairs"])
        assert harmless.alarms(result) == []


@pytest.mark.parametrize(("language", "seed"), [("hip", 2), ("c", 0), ("fortran", 0)])
def test_nor_do_new_indices_tiles_and_launches(tmp_path, language, seed):
    for _, result in harmless.results(harmless.grid_sample(language, seed, kernels=6), tmp_path):
        assert any("code" in pair for pair in result["pairs"])
        assert harmless.alarms(result) == []
