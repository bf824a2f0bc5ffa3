import math

import pytest
from msgspec import structs

from kernelbot.compare import acceptance
from kernelbot.compare.judge import judge
from kernelbot.github import accepting, publishing, step
from kernelbot.github.errors import Refused
from kernelbot.github.publishing import Options
from kernelbot.github.target import ACCEPT_LABEL, Target
from kernelbot.model.result import Acceptance, Comparison, Side
from kernelbot.settings.schema import Policy
from tests.support import results
from tests.support.fake_github import Fault
from tests.support.fake_github.routing import timestamp
from tests.support.fake_github.world import new_sha
from tests.support.verdicts import broken, failing, passing, saved


@pytest.fixture
def label(pull, wake):
    def label(by="maintainer"):
        pull.label(ACCEPT_LABEL, by=by)
        wake()

    return label


@pytest.fixture
def accepted(pull, publish, label):
    publish(pull.event(), failing(64))
    label()
    return pull


def test_the_label_turns_the_check_neutral_and_the_report_says_who_accepted_what(accepted):
    [comment] = accepted.comments
    assert accepted.check()["conclusion"] == "neutral"
    assert accepted.check()["output"]["title"] == "Accepted by maintainer: 1 GPU kernel regressed"
    assert "Accepted by `maintainer`" in comment["body"]
    assert "m_flow::step" in comment["body"]
    assert ACCEPT_LABEL not in comment["body"]


@pytest.mark.parametrize("force", [False, True], ids=["push", "force-push"])
@pytest.mark.parametrize(("more_scratch", "conclusion"), [(0, "neutral"), (64, "neutral"), (100, "failure")])
def test_it_carries_over_as_far_as_its_figures_go(accepted, publish, force, more_scratch, conclusion):
    accepted.comments.clear()
    accepted.push(force=force)

    publish(accepted.event(), failing(more_scratch))

    assert accepted.check()["conclusion"] == conclusion


def test_another_kernels_regression_fails_although_the_label_is_on(accepted, publish):
    accepted.push()
    pairs = [*failing().pairs, *(pair for pair in failing(symbol="other").pairs if pair.status == "regressed")]

    publish(accepted.event(), judge(Comparison(pairs=pairs), Policy()))

    assert accepted.check()["conclusion"] == "failure"
    assert accepted.check()["output"]["title"] == "2 GPU kernels regressed (1 accepted)"


def test_it_outlasts_pushes_that_passed_broke_or_never_ran(accepted, publish):
    for result in (passing(), broken()):
        accepted.push()
        publish(accepted.event(), result)
    accepted.push()
    accepted.push()

    publish(accepted.event(), failing())

    assert accepted.check()["conclusion"] == "neutral"
    assert "Accepted by `maintainer`" in accepted.comments[0]["body"]


def test_a_rerun_of_the_commit_keeps_it_through_a_failed_attempt(accepted, job):
    for result, conclusion in [(broken(), "failure"), (failing(), "neutral")]:
        rerun = job(accepted.event())
        step.start(rerun.environ)
        assert accepted.check()["conclusion"] is None
        step.publish(rerun.environ, saved(result, rerun.folder))
        assert accepted.check()["conclusion"] == conclusion


@pytest.mark.parametrize(("more_scratch", "conclusion"), [(64, "neutral"), (100, "failure")])
def test_the_merge_group_honours_it(accepted, publish, more_scratch, conclusion):
    publish(accepted.enqueue(group := new_sha()), failing(more_scratch), "merge_group")

    assert accepted.repository.check(group)["conclusion"] == conclusion


def test_a_pull_request_stacked_on_an_accepted_one_inherits_nothing(accepted, publish):
    stacked = accepted.repository.open_pull(accepted.head, branch="more")
    stacked.label(ACCEPT_LABEL, by="triager")
    stacked.push()

    publish(stacked.event(), failing())

    assert stacked.check()["conclusion"] == "failure"


@pytest.mark.parametrize("person", ["triager", "outsider"])
def test_someone_without_write_access_cannot_accept(pull, publish, label, person):
    publish(pull.event(), failing())

    with pytest.raises(Refused, match=f"{person} has no write access"):
        label(by=person)

    pull.push()
    publish(pull.event(), failing())
    assert {check["conclusion"] for check in pull.repository.check_runs} == {"failure"}


def test_an_error_cannot_be_accepted(pull, publish, label):
    publish(pull.event(), broken())

    with pytest.raises(Refused, match="an error cannot be accepted"):
        label()

    assert pull.check()["conclusion"] == "failure"


def test_a_label_set_before_there_is_a_result_accepts_nothing(hub, pull, job, wake):
    hub.sleep(-60)
    pull.label(ACCEPT_LABEL)
    with pytest.raises(Refused, match="no result yet"):
        wake()
    build = job(pull.event())
    step.start(build.environ)
    with pytest.raises(Refused, match="has not finished"):
        wake()
    step.publish(build.environ, saved(failing(), build.folder))
    with pytest.raises(Refused, match="finished only after"):
        wake()

    assert pull.check()["conclusion"] == "failure"


def test_a_label_does_not_accept_what_was_pushed_before_its_job_ran(hub, pull, publish, wake):
    publish(pull.event(), failing())
    hub.sleep(-60)
    pull.label(ACCEPT_LABEL)
    pull.push()
    publish(pull.event(), failing(500))

    with pytest.raises(Refused, match="finished only after"):
        wake()

    assert pull.check()["conclusion"] == "failure"


def test_removing_the_label_withdraws_it(accepted, publish, wake):
    accepted.unlabel(ACCEPT_LABEL)
    wake()

    assert accepted.check()["conclusion"] == "failure"
    assert "Accepted" not in accepted.comments[0]["body"]
    accepted.label(ACCEPT_LABEL, by="triager")
    accepted.push()
    publish(accepted.event(), failing())
    assert accepted.check()["conclusion"] == "failure"


def test_setting_the_label_again_accepts_the_new_figures(accepted, publish, label):
    accepted.push()
    publish(accepted.event(), failing(500))

    accepted.unlabel(ACCEPT_LABEL)
    label()

    assert accepted.check()["conclusion"] == "neutral"


def test_one_label_accepts_every_finished_key(pull, publish, label):
    results = {"a": failing(), "b": passing(), "c": broken(), "d": failing()}
    for key, result in results.items():
        publish(pull.event(), result, key=key)

    with pytest.raises(Refused, match="`kernelbot / c` measured nothing"):
        label()

    conclusions = [pull.check(f"kernelbot / {key}")["conclusion"] for key in results]
    assert conclusions == ["neutral", "success", "failure", "neutral"]


def test_an_acceptance_that_the_result_brings_along_is_dropped(pull, publish):
    claimed = Acceptance("maintainer", timestamp(0), None, pull.head, acceptance.figures(failing()))

    publish(pull.event(), acceptance.accept(failing(), claimed))

    assert pull.check()["conclusion"] == "failure"
    assert "Accepted" not in pull.comments[0]["body"]


def test_a_failed_look_up_leaves_the_regression_failing(hub, accepted, client):
    hub.fail("GET", "/events", Fault(502), times=math.inf)

    publishing.publish(client, Target(accepted.push(), 1), failing(), Options())

    assert accepted.check()["conclusion"] == "failure"


def test_a_command_accepts_with_a_reason_and_without_the_label(hub, client, pull):
    options, target = Options(), Target(pull.head, 1)
    publishing.publish(client, target, failing(), options)

    accepting.accept(client, target, "maintainer", timestamp(hub.now()), "Needed for <b>accuracy", options)
    assert "Needed for &lt;b>accuracy" in pull.comments[0]["body"]

    publishing.publish(client, structs.replace(target, commit=pull.push()), failing(), options)
    assert pull.check()["conclusion"] == "neutral"
    assert "Needed for &lt;b>accuracy" in pull.comments[0]["body"]


def test_a_check_that_a_push_event_wrote_can_be_accepted(pull, publish, label):
    publish(pull.repository.event(after=pull.head), failing(), "push")

    label()

    assert pull.check()["conclusion"] == "neutral"


def test_a_label_set_just_after_a_new_result_shows_what_it_accepted(pull, publish, label):
    publish(pull.event(), failing())
    pull.push()
    publish(pull.event(), failing(500))

    label()

    for text in (pull.comments[0]["body"], pull.check()["output"]["summary"]):
        assert f"at {pull.head[:7]}.\n\n- `m_flow::step` (line 12) in " in text
        assert "on gfx90a: scratch 4,604 B\n" in text
        assert "Check that it is the one that you read." in text


def test_a_result_that_had_time_to_be_read_gets_no_such_caution(hub, pull, publish, label):
    publish(pull.event(), failing())
    hub.sleep(600)

    label()

    assert "scratch 4,104 B" in pull.comments[0]["body"]
    assert "that you read" not in pull.comments[0]["body"]


@pytest.mark.parametrize("more_scratch", [0, 100])
def test_a_later_report_shows_the_figure_that_was_accepted_and_not_its_own(accepted, publish, more_scratch):
    then = accepted.head
    accepted.push()

    publish(accepted.event(), failing(more_scratch))

    receipt = accepted.comments[0]["body"].partition(f"What was accepted at {then[:7]}")[2]
    assert "on gfx90a: scratch 4,168 B" in receipt


def test_what_a_crowd_of_regressions_was_accepted_for_is_listed_and_counted(pull, publish, label):
    publish(pull.event(), results.judged(results.crowd(1000), head=Side()))

    label()

    assert pull.check()["conclusion"] == "neutral"
    assert "- … and 160 more" in pull.comments[0]["body"]
