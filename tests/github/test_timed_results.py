"""Results with times, on their way from a fork to the check."""

import pytest
from msgspec import structs

from kernelbot.github import step
from kernelbot.model.documents import encode
from tests.support.timing import timed
from tests.support.verdicts import passing

PAIR = passing().pairs[0]


@pytest.fixture
def pull(repository):
    return repository.open_pull(fork=True)


@pytest.fixture
def follow(pull, job):
    def follow(result):
        (run := pull.run()).upload(encode(result))
        relay = job(run.finish(), "workflow_run")
        step.publish_run(relay.environ)
        return relay

    return follow


def taking(milliseconds, **how):
    return timed(passing(), {PAIR.base.symbol: 10}, {PAIR.head.symbol: milliseconds}, **how)


def test_a_forks_times_are_judged_again_from_its_runs(pull, follow):
    relay = follow(structs.replace(taking(10), timing=taking(20).timing))

    assert pull.check()["conclusion"] == "failure"
    assert "slower" in pull.check()["output"]["title"]
    assert relay.outputs["regressed"] == "1"


@pytest.mark.parametrize(("allowed", "conclusion"), [("", "failure"), ("policy.allow.time = 150", "success")])
def test_the_target_branchs_allowance_counts(pull, follow, allowed, conclusion):
    pull.repository.files["main"] = {".kernelbot.toml": allowed}

    follow(taking(20, settings="policy.allow.time = 200"))

    assert pull.check()["conclusion"] == conclusion


@pytest.mark.parametrize(("milliseconds", "conclusion"), [(20.2, "neutral"), (30, "failure")])
def test_an_accepted_slowdown_outlasts_noise_and_its_check(pull, follow, hear, milliseconds, conclusion):
    follow(taking(20))
    hear(pull.say("/kernelbot accept It is more accurate."))
    pull.repository.expire_checks()
    pull.push()

    follow(taking(milliseconds))

    assert pull.check()["conclusion"] == conclusion
