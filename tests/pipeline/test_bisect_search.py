"""The choice of commits, over many more histories than could be built."""

import random

import pytest

from tests.support.histories import random_parents, searched


def line(count):
    return {str(number): [str(number - 1) if number else "good"] for number in range(count)}


@pytest.mark.parametrize("seed", range(20))
def test_any_of_60_commits_is_found_in_at_most_10_builds(seed):
    parents = random_parents(seed)
    for culprit in parents:
        search, builds = searched(parents, culprit)
        assert (search.culprit, builds <= 10) == (culprit, True)


@pytest.mark.parametrize("seed", range(20))
def test_broken_commits_never_shift_the_blame(seed):
    parents = random_parents(seed)
    broken = set(random.Random(seed).sample(list(parents), 15))
    for culprit in parents:
        search, _ = searched(parents, culprit, broken)
        assert search.culprit in (culprit, None)
        assert culprit in search.suspects
        assert len(set(search.suspects) - broken) <= 1
        assert search.culprit or broken.intersection([culprit, *parents[culprit]])


def test_a_long_run_of_broken_commits_is_left_in_a_few_builds():
    search, builds = searched(line(1000), "100", set(map(str, range(400, 600))))
    assert (search.culprit, builds <= 20) == ("100", True)
