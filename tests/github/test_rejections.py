"""Whatever GitHub rejects, the check ends with the right conclusion."""

import pytest

from kernelbot.github import step
from kernelbot.github.errors import Rejected
from kernelbot.github.target import ACCEPT_LABEL
from tests.support.fake_github.rejections import CHECK_FAULTS, reject
from tests.support.verdicts import broken, failing, passing, saved


@pytest.fixture
def build(pull, job):
    def build(result):
        run = job(pull.event())
        step.start(run.environ)
        assert pull.check()["status"] == "in_progress"
        step.publish(run.environ, saved(result, run.folder))
        return run

    return build


@pytest.mark.parametrize("fault", CHECK_FAULTS)
def test_each_verdict_is_concluded_and_a_regression_can_be_accepted(hub, pull, wake, build, fault):
    reject(hub, "check-runs", CHECK_FAULTS[fault])
    for result, conclusion in [(passing(), "success"), (broken(), "failure"), (failing(), "failure")]:
        pull.push()
        build(result)
        assert pull.check()["conclusion"] == conclusion
    assert "m_flow::step" in pull.comments[0]["body"]

    pull.label(ACCEPT_LABEL)
    wake()

    assert pull.check()["conclusion"] == "neutral"


def test_rejected_annotations_cost_nothing_else_and_the_log_says_why(hub, pull, build, caplog):
    reject(hub, "check-runs", CHECK_FAULTS["annotations"])

    build(failing())

    assert "m_flow::step" in pull.check()["output"]["summary"]
    assert pull.check()["details_url"]
    assert "422 Validation Failed" in caplog.text


def test_an_acceptance_outlasts_a_push_although_the_report_was_rejected(hub, pull, wake, build):
    reject(hub, "check-runs", CHECK_FAULTS["report"])
    build(failing())
    assert "did not take the full report" in pull.check()["output"]["summary"]
    pull.label(ACCEPT_LABEL)
    wake()
    pull.push()

    build(failing())

    assert pull.check()["conclusion"] == "neutral"


def test_publishing_again_finds_the_plainer_check(hub, pull, build):
    reject(hub, "check-runs", CHECK_FAULTS["annotations"])
    run = build(failing())
    before = len(hub.requests)

    step.publish(run.environ, saved(failing(), run.folder))

    assert {method for method, path in hub.requests[before:] if "check-runs" in path} == {"GET"}


def test_a_rejected_comment_does_not_go_on_showing_the_last_pass(hub, pull, build):
    build(passing())
    reject(hub, "comments", lambda body: "m_flow" in body["body"])
    pull.push()

    build(failing())

    [comment] = pull.comments
    assert "1 GPU kernel regressed" in comment["body"]
    assert pull.check()["html_url"] in comment["body"]


def test_where_no_comment_is_taken_the_check_still_ends(hub, pull, build):
    reject(hub, "comments", lambda body: True)

    with pytest.raises(Rejected, match="422"):
        build(failing())

    assert pull.check()["conclusion"] == "failure"


def test_where_no_check_is_taken_the_job_fails_and_the_comment_is_written(hub, pull, job):
    reject(hub, "check-runs", lambda body: True)
    run = job(pull.event())
    step.start(run.environ)

    with pytest.raises(Rejected, match="422"):
        step.publish(run.environ, saved(failing(), run.folder))

    assert "1 GPU kernel regressed" in pull.comments[0]["body"]
