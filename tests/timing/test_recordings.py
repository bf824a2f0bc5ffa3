"""Times from a real GPU: alone, beside a job that never rests, and beside one that comes and goes."""

from collections import Counter
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from kernelbot.binary.scan import scan
from kernelbot.compare.matching.match import match
from kernelbot.compare.timing import wants_round
from kernelbot.model.timing import Timing
from kernelbot.settings.schema import Policy
from kernelbot.timing.summaries import summarize
from tests.support.timing import TWIN, judged_with, recording, write_trace

SLOWDOWNS = {"slower_10", "slower_25", "slower_stride", "slower_launched_twice"}

pytestmark = pytest.mark.parametrize("name", ["quiet", "steady", "bursts"])


@cache
def pairs():
    return match(*(scan([path]) for path in TWIN))


@cache
def summaries(name):
    with TemporaryDirectory() as folder:
        for number, (_, launches) in enumerate(recording(name)):
            write_trace(Path(folder, str(number), "1"), launches, "6.4", database=False)
        return [(side, summarize(Path(folder, str(number)), "")) for number, (side, _) in enumerate(recording(name))]


def windows(runs, count):
    """Each stretch in which both sides have `count` runs."""
    for start in range(len(runs) - 2 * count + 1):
        window = runs[start : start + 2 * count]
        yield Timing(*(tuple(run for side, run in window if side == wanted) for wanted in ("base", "head")))


def statuses(result):
    return {pair.kernel.symbol: pair.time.status for pair in result.pairs}


@pytest.mark.parametrize("count", [2, 4, 8])
def test_every_window_fails_the_four_slowdowns_and_nothing_else(name, count):
    answers = Counter()
    for timing in windows(summaries(name), count):
        result = judged_with(pairs(), timing)
        failing = [finding for finding in result.findings if finding.severity == "fail"]

        assert {symbol for symbol, status in statuses(result).items() if status == "slower"} == SLOWDOWNS
        assert sorted(result.pairs[at].kernel.symbol for each in failing for at in each.pairs) == sorted(SLOWDOWNS)
        assert len(failing) == len(SLOWDOWNS)
        assert {symbol for symbol, status in statuses(result).items() if status == "faster"} == {"faster_20"}
        answers.update(statuses(result).values())
    assert answers["unsure"] < 0.05 * answers.total()


@pytest.mark.parametrize("count", [2, 4, 8])
def test_nothing_is_slower_with_the_bases_times_on_both_sides(name, count):
    own = [run for side, run in summaries(name) if side == "base"]
    dealt = [(("base", "head", "head", "base")[number % 4], run) for number, run in enumerate(own)]
    answers = Counter()
    for timing in windows(dealt, count):
        result = judged_with(pairs(), timing)
        assert "slower" not in {finding.code for finding in result.findings}
        answers.update(statuses(result).values())
    assert answers["slower"] == answers["faster"] == 0
    assert answers["unsure"] < 0.05 * answers.total()


def test_two_runs_each_are_enough(name):
    assert not any(wants_round(pairs(), timing, Policy()) for timing in windows(summaries(name), 2))
