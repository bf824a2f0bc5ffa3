"""Edits to a launch, through `kernelbot compare`. Several are reduced from commits of ggml, Kokkos and MFC.

The answers are model-labelled.
"""

from pathlib import Path

import pytest

from kernelbot.report.markdown import markdown
from tests.support import commit, kernelbot
from tests.support.results import load

CASES = Path(__file__).parent / "cases"

# The verdict, the status of the first pair, the findings about launches, and words of the report.
ANSWERS = {
    "small-block-lds-grows": ("fail", "regressed", {"regression"}, "restore 4 waves at its launch of 64 threads"),
    "launch-lds-dropped": ("pass", "improved", set(), "| 2 → 7 |"),
    "bounds-match-launch": ("pass", "changed", set(), "No GPU kernel regressed"),
    "bounds-below-launch": ("fail", "changed", {"launch-bounds"}, "with 512 threads, and its bound is 256"),
    "block-size-on-host": ("pass", "changed", set(), "1,024 → 256 threads"),
    "repair-costs-sibling": ("warn", "regressed", {"trade", "waves-lost"}, "waves 4 → 3 at its launch of 64 threads"),
    "collapse-dropped": ("warn", "changed", {"less-parallel"}, "Write `collapse(3)` again"),
    "concurrent-nest-split": ("warn", "changed", {"loop-serialized"}, "from 2 ranges to 1"),
    "num-teams": ("warn", "changed", {"less-parallel"}, "will now run in 4 teams"),
    "map-always": ("warn", "changed", {"data-movement"}, "now copies `x` and `y`"),
    "descriptor-maps": ("warn", "changed", {"data-movement", "flat-access"}, "3 more array descriptors"),
    "allocate-per-call": ("pass", "unchanged", set(), "allocates 1 more variable on the device"),
}


@pytest.mark.needs("gpu-flang", "gpu-hip")
@pytest.mark.parametrize("name", ANSWERS)
def test_the_report_speaks_of_the_launch(name, tmp_path):
    verdict, status, codes, words = ANSWERS[name]
    for side in "base", "head":
        commit(tmp_path / "repository", {path.name: path for path in (CASES / name / side).iterdir()}, side)
    flags = "--base", "HEAD~1", "--head", "HEAD", "--build", "sh build.sh", "--binaries", "app", "--stabilize", "off"

    kernelbot("compare", *flags, "-o", tmp_path / "result.json", cwd=tmp_path / "repository")

    result = load(tmp_path / "result.json")
    assert (result.verdict, result.pairs[0].status) == (verdict, status)
    assert {finding.code for finding in result.findings if finding.severity != "advice"} == codes
    assert words in markdown(result)
