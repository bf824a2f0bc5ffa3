"""`explain` with the traces of both sides' runs."""

import shlex
from collections import Counter

import pytest

from tests.support import kernelbot
from tests.support.explained import explained
from tests.support.timing import TWIN, recording, write_trace

pytestmark = pytest.mark.needs("gpu-hip")


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """Four recorded runs of each side, as flags."""
    folder, made = tmp_path_factory.mktemp("runs"), Counter()
    for side, launches in recording("quiet")[:8]:
        made[side] += 1
        write_trace(folder / side / str(made[side]) / "1", launches, "6.4", database=False)
    return ["--base-runs", folder / "base", "--head-runs", folder / "head"]


def test_the_command_that_diff_offers_leads_with_the_time_and_plots_the_runs(runs):
    _, *offered = shlex.split(kernelbot("diff", *TWIN, *runs).stdout.splitlines()[-1])

    lines = kernelbot(*offered).stdout.splitlines()

    assert lines[2].startswith("`slower_stride` is slower: 0.8")
    base, head = (line.split()[1] for line in lines if line.startswith(("base  ", "head  ")))
    assert len(base.rstrip("·")) < len(head) - len(head.lstrip("·"))
    assert "4 runs each" in "\n".join(lines)


def test_kernels_come_by_time_lost_even_with_equal_code(runs):
    first, second = explained("*", *TWIN, *runs, "--top", 2)["kernels"]

    assert (first["name"], second["name"]) == ("slower_stride", "slower_launched_twice")
    assert second["answer"][0].endswith("It is launched 40 times, where the base had 20.")
    assert len(second["time"]["base_runs"]) == len(second["time"]["head_runs"]) == 4


def test_page_plots_the_runs(runs):
    assert (
        'aria-label="The base: 4 runs from ' in kernelbot("explain", "faster_20", *TWIN, *runs, "--format=html").stdout
    )


def test_runs_need_two_binaries(runs):
    done = kernelbot("explain", "slower", TWIN[1], *runs)

    assert (done.returncode, "go with two binaries" in done.stderr) == (2, True)
