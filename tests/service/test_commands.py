"""Comments, buttons and the label, here on a repository whose workflow builds."""

import json
import time

import pytest

from kernelbot.github.target import ACCEPT_LABEL
from kernelbot.service.store.tables import Decision, Report
from tests.support.built import conclusion, said
from tests.support.fake_github.rejections import CHECK_FAULTS, reject
from tests.support.service import finished
from tests.support.verdicts import broken, failing, passing


@pytest.fixture
def pull(rig):
    return rig.repository().open_pull(fork=True)


@pytest.fixture
def send(rig):
    def send(event, payload):
        rig.deliver(event, payload)
        rig.work()

    return send


@pytest.fixture
def publish(pull, send):
    return lambda result, **options: send("workflow_run", finished(pull.run(), result, **options))


@pytest.fixture
def say(pull, send):
    return lambda text, by="maintainer": send("issue_comment", pull.say(text, by))


def test_accept_turns_the_check_neutral_and_records_who_when_and_why(rig, pull, publish, say, database):
    publish(failing())
    link = pull.check()["details_url"]
    say("/kernelbot accept The limiter needs it")
    (decision,), (report,), (comment,) = rig.rows(Decision), rig.rows(Report), said(pull)
    assert (conclusion(pull), pull.check()["details_url"]) == ("neutral", link)
    assert (decision.by, decision.reason, decision.commit) == ("maintainer", "The limiter needs it", pull.head)
    assert decision.at == pytest.approx(time.time(), abs=60)
    assert "Accepted by `maintainer`" in comment
    assert (report.verdict, json.loads(report.acceptance)["reason"]) == ("warn", "The limiter needs it")


def test_acceptance_covers_the_same_figures_and_no_worse_ones(pull, publish, say):
    publish(failing())
    say("/kernelbot accept Known")
    pull.push(force=True)
    publish(failing())
    assert conclusion(pull) == "neutral"
    pull.push()
    publish(failing(more_scratch=400))
    assert conclusion(pull) == "failure"


@pytest.mark.parametrize(
    "text", ["  /kernelbot   accept  a b\r\n", "/Kernelbot Accept: a b", "/kernelbot\N{NO-BREAK SPACE}accept\r\na\r\nb"]
)
def test_command_is_understood_as_people_type_it(rig, publish, say, text):
    publish(failing())
    say(text)
    assert [decision.reason for decision in rig.rows(Decision)] == ["a b"]


@pytest.mark.parametrize(
    "text", ["> /kernelbot accept a", "Try /kernelbot accept a", "`/kernelbot rerun`", "/kernelbots"]
)
def test_mention_of_a_command_is_none(rig, say, text):
    say(text)
    assert rig.runs("command") == []


def test_reason_stays_text(pull, publish, say, database):
    publish(failing())
    say("/kernelbot accept @everyone <img src=x> \0 [a](http://example.invalid)" + 5000 * "x")
    (comment,) = said(pull)
    assert conclusion(pull) == "neutral"
    assert [markup for markup in (" @everyone", " <img", " [a](", 600 * "x") if markup in comment] == []


@pytest.mark.parametrize("by", ["outsider", "triager"])
def test_people_without_write_access_get_nothing_done_or_said(rig, pull, publish, say, send, by):
    publish(failing())
    for text in ("/kernelbot accept Please", "/kernelbot rerun", "/kernelbot what"):
        say(text, by)
    for button in ("accept", "rerun"):
        send("check_run", pull.repository.press(pull.check(), button, by))
    assert (conclusion(pull), len(said(pull)), rig.rows(Decision)) == ("failure", 1, [])
    assert [run.attempt for run in pull.repository.runs.values()] == [1]


@pytest.mark.parametrize(
    ("result", "text", "answer"),
    [
        (failing, "/kernelbot accept", "Say why"),
        (broken, "/kernelbot accept Fine", "an error cannot be accepted"),
        (passing, "/kernelbot accept Fine", "nothing to accept"),
        (None, "/kernelbot accept Fine", "no result yet"),
        (None, "/kernelbot rerun", "none to run again"),
        (failing, "/kernelbot approve", "Nothing here waits"),
        (failing, "/kernelbot acept Fine", "The commands are"),
        (failing, "/kernelbot", "The commands are"),
    ],
)
def test_refusal_is_answered_once(rig, pull, publish, say, result, text, answer):
    if result:
        publish(result())
    before = conclusion(pull)
    say(text)
    rig.poll()
    assert sum(answer in comment for comment in said(pull)) == 1
    assert (conclusion(pull), rig.rows(Decision)) == (before, [])


def test_result_that_came_after_the_comment_is_not_accepted(rig, pull, publish, send):
    rig.hub.sleep(-5)
    early = pull.say("/kernelbot accept Whatever comes")
    publish(failing())
    send("issue_comment", early)
    assert conclusion(pull) == "failure"


def test_button_accepts_its_own_key_and_a_comment_every_key(rig, pull, send, say):
    run = pull.run()
    for key in ("a", "b", "c"):
        event = finished(run, failing(), key)
    send("workflow_run", event)
    send("check_run", pull.repository.press(pull.check("kernelbot / b"), "accept"))
    assert [report.verdict for report in rig.rows(Report)] == ["fail", "warn", "fail"]
    say("/kernelbot accept All of them")
    assert [pull.check(f"kernelbot / {key}")["conclusion"] for key in "abc"] == 3 * ["neutral"]


def test_button_on_an_older_commit_is_refused(pull, publish, send):
    publish(failing())
    press = pull.repository.press(pull.check(), "accept")
    pull.push()
    publish(failing(more_scratch=400))
    send("check_run", press)
    assert conclusion(pull) == "failure"
    assert "no longer the head" in said(pull)[-1]


def test_label_accepts_and_its_removal_withdraws(rig, pull, publish, send):
    publish(failing())
    send("pull_request", pull.label(ACCEPT_LABEL))
    assert conclusion(pull) == "neutral"
    send("pull_request", pull.unlabel(ACCEPT_LABEL, by="triager"))
    assert conclusion(pull) == "failure"
    assert [decision.verb for decision in rig.rows(Decision)] == ["accept", "withdraw"]
    assert [(report.verdict, report.acceptance) for report in rig.rows(Report)] == [("fail", None)]


@pytest.mark.parametrize("way", ["comment", "button", "github"])
def test_rerun_runs_the_workflow_again_once(rig, pull, publish, say, send, way):
    publish(None, conclusion="cancelled")
    (run,) = pull.repository.runs.values()
    for _ in range(2):
        if way == "comment":
            say("/kernelbot rerun")
        elif way == "button":
            send("check_run", pull.repository.press(pull.check(), "rerun"))
        else:
            send("check_suite", pull.repository.event(action="rerequested", check_suite={"head_sha": pull.head}))
    assert (run.attempt, run.conclusion) == (2, None)
    send("workflow_run", finished(run, passing()))
    assert (conclusion(pull), len(said(pull)), rig.rows(Decision)[0].verb) == ("success", 1, "rerun")


def test_app_that_may_only_read_actions_publishes_and_explains_why_it_cannot_rerun(rig, pull, publish, say):
    rig.hub.bot.installations["org"].permissions["actions"] = "read"
    publish(passing())
    say("/kernelbot rerun")
    assert conclusion(pull) == "success"
    assert "`actions: write`" in said(pull)[-1]


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        ("{short} It pays", "It pays"),
        ("`{short}`: It pays", "It pays"),
        ("{upper} It pays", "It pays"),
        ("https://github.com/org/solver/pull/1/commits/{head} It pays", "It pays"),
        ("{head}", None),
        ("1234567 is the ticket", "1234567 is the ticket"),
        ("Effaced by the next change", "Effaced by the next change"),
    ],
)
def test_accept_may_name_the_head(rig, pull, publish, say, words, reason):
    publish(failing())
    assert f"`/kernelbot accept {pull.head[:7]} REASON`" in said(pull)[0]
    say("/kernelbot accept " + words.format(head=pull.head, short=pull.head[:7], upper=pull.head.upper()))
    assert (conclusion(pull), [decision.reason for decision in rig.rows(Decision)]) == ("neutral", [reason])
    assert "on gfx90a: scratch 4,104 B" in said(pull)[0]
    assert "REASON" not in said(pull)[0]


@pytest.mark.parametrize("read", ["1a2b3c4", "1234567", "defaced"])
def test_accept_that_names_an_earlier_head_is_refused(rig, publish, say, pull, read):
    pull.push(read.ljust(40, "0"))
    publish(failing())
    pull.push()
    publish(failing(more_scratch=400))
    say(f"/kernelbot accept {read} It pays")
    assert (conclusion(pull), rig.rows(Decision)) == ("failure", [])
    assert f"`{read}` is not the head" in said(pull)[-1]


@pytest.mark.parametrize("fault", CHECK_FAULTS)
def test_check_that_github_rejects_ends_plainer_and_can_be_accepted(rig, pull, publish, say, fault):
    reject(rig.hub, "check-runs", CHECK_FAULTS[fault])
    publish(failing())
    assert (conclusion(pull), [run.state for run in rig.runs("workflow")]) == ("failure", ["done"])
    say("/kernelbot accept It pays")
    assert conclusion(pull) == "neutral"
