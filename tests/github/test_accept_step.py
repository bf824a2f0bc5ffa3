"""Accepting on a fork's pull request, by comment and by label."""

import pytest
from github import Auth

from kernelbot.github import accept_step, publishing, step
from kernelbot.github.client import connect
from kernelbot.github.errors import Refused
from kernelbot.github.publishing import Options
from kernelbot.github.target import ACCEPT_LABEL, Target
from kernelbot.model import documents
from kernelbot.model.errors import BadSettings
from tests.support.verdicts import broken, failing, passing


@pytest.fixture
def pull(hub):
    return hub.repository().open_pull(fork=True)


@pytest.fixture
def build(pull, job):
    """A run of the fork's head, and the workflow that publishes it."""

    def build(result, key=""):
        run = pull.run()
        run.upload(documents.encode(result), Target(pull.head, key=key).artifact_name)
        step.publish_run(job(run.finish(), "workflow_run").environ)

    return build


def replies(pull):
    return [comment["body"] for comment in pull.comments if comment["body"].startswith("<!-- kernelbot-reply")]


@pytest.mark.parametrize(
    "command",
    [
        "/kernelbot accept It is faster.",
        " /Kernelbot  ACCEPT:\r\nIt is\r\nfaster.\r\n",
        "/kernelbot accept {} It is faster.",
    ],
)
def test_a_comment_accepts_and_the_report_gives_its_reason(pull, build, hear, command):
    build(failing())

    hear(pull.say(command.format(pull.head[:7])))

    assert pull.check()["conclusion"] == "neutral"
    assert f"at {pull.head[:7]}: It is faster." in pull.comments[0]["body"]
    assert "To accept" not in pull.comments[0]["body"]
    assert replies(pull) == []


@pytest.mark.parametrize(("more_scratch", "conclusion"), [(0, "neutral"), (100, "failure")])
def test_a_comment_carries_over_without_the_label_as_far_as_its_figures_go(pull, build, hear, more_scratch, conclusion):
    build(failing())
    hear(pull.say("/kernelbot accept It is faster."))
    pull.push(force=True)

    build(failing(more_scratch))

    assert pull.check()["conclusion"] == conclusion


def test_a_reason_stays_text(pull, build, hear):
    build(failing())

    hear(pull.say("/kernelbot accept <img src=x> for @everyone"))

    assert "&lt;img src=x> for `@everyone`" in pull.comments[0]["body"]


@pytest.mark.parametrize("person", ["triager", "outsider"])
def test_a_comment_without_write_access_is_neither_obeyed_nor_answered(pull, build, hear, person):
    build(failing())

    hear(pull.say("/kernelbot accept Please.", by=person))

    assert (pull.check()["conclusion"], replies(pull)) == ("failure", [])


@pytest.mark.parametrize("body", ["Try /kernelbot accept X", "> /kernelbot accept X", "/kernelbots accept X"])
def test_a_comment_that_only_mentions_the_command_does_nothing(pull, build, hear, body):
    build(failing())

    hear(pull.say(body))

    assert (pull.check()["conclusion"], replies(pull)) == ("failure", [])


def test_an_edited_comment_and_one_on_an_issue_do_nothing(pull, build, hear):
    build(failing())
    said = pull.say("/kernelbot accept It is faster.")

    hear(said | {"action": "edited"})
    hear(said | {"issue": {"number": pull.number}})

    assert pull.check()["conclusion"] == "failure"


@pytest.mark.parametrize(
    ("result", "command", "answer"),
    [
        (failing, "/kernelbot accept", "Say why"),
        (failing, "/kernelbot rerun", "re-run the workflow"),
        (failing, "/kernelbot accept 0123abc It is faster.", "is not the head"),
        (passing, "/kernelbot accept It is faster.", "nothing to accept"),
        (broken, "/kernelbot accept It is faster.", "an error cannot be accepted"),
    ],
)
def test_a_refusal_is_answered_once_on_the_pull_request(pull, build, hear, result, command, answer):
    build(result())
    before, said = pull.check()["conclusion"], pull.say(command)

    for _ in range(2):
        with pytest.raises(Refused, match=answer):
            hear(said)

    [reply] = replies(pull)
    assert answer in reply
    assert pull.check()["conclusion"] == before


def test_a_closed_pull_request_is_not_accepted(pull, build, hear):
    build(failing())
    pull.state = "closed"

    with pytest.raises(Refused, match="closed"):
        hear(pull.say("/kernelbot accept It is faster."))


def test_a_comment_does_not_accept_what_was_pushed_before_its_job_ran(hub, pull, build, hear):
    hub.sleep(-60)
    said = pull.say("/kernelbot accept It is faster.")
    pull.push()
    build(failing(500))

    with pytest.raises(Refused, match="finished only after"):
        hear(said)

    assert pull.check()["conclusion"] == "failure"


def test_a_force_push_cannot_swap_an_older_result_in(pull, build, hear):
    build(failing(500))
    worse = pull.head
    pull.push()
    build(failing())
    said = pull.say("/kernelbot accept It is faster.")
    pull.push(worse, force=True, later=5)

    with pytest.raises(Refused, match="older than the last force push"):
        hear(said)

    assert pull.check()["conclusion"] == "failure"


@pytest.mark.parametrize(("key", "conclusions"), [("", ["neutral", "neutral"]), ("b", ["failure", "neutral"])])
def test_a_job_accepts_its_own_key_or_else_every_key(pull, build, hear, key, conclusions):
    for each in "ab":
        build(failing(), each)

    hear(pull.say("/kernelbot accept It is faster."), key=key)

    assert [pull.check(f"kernelbot / {each}")["conclusion"] for each in "ab"] == conclusions


def test_the_services_check_is_left_to_the_service(hub, pull, hear, wake):
    app = connect(hub.url, Auth.Token(hub.token(login="kernelbot[bot]")), "org/solver")
    publishing.publish(app, Target(pull.head, pull.number), failing(), Options())

    hear(pull.say("/kernelbot accept It is faster."))
    pull.label(ACCEPT_LABEL)
    wake()

    assert (pull.check()["conclusion"], replies(pull)) == ("failure", [])


def test_the_label_accepts_in_the_name_of_whoever_set_it_and_its_removal_withdraws(hub, pull, build, wake):
    build(failing())
    pull.label(ACCEPT_LABEL)
    hub.requests.clear()

    wake()
    assert pull.check()["output"]["title"] == "Accepted by maintainer: 1 GPU kernel regressed"
    assert [path for _, path in hub.requests if "/actions/" in path] == []

    pull.unlabel(ACCEPT_LABEL)
    wake()
    assert pull.check()["conclusion"] == "failure"


def test_a_run_that_follows_no_label_of_ours_accepts_nothing(pull, build, job):
    build(failing())
    pull.label("performance")
    claims = {"sender": {"login": "maintainer"}, "label": {"name": ACCEPT_LABEL}}

    accept_step.accept(job(pull.label_run() | claims, "workflow_run").environ)

    assert pull.check()["conclusion"] == "failure"


def test_only_the_one_who_set_the_label_last_counts(pull, build, wake):
    build(failing())
    pull.label(ACCEPT_LABEL)
    pull.unlabel(ACCEPT_LABEL)
    pull.label(ACCEPT_LABEL, by="triager")

    with pytest.raises(Refused, match="triager has no write access"):
        wake()

    assert pull.check()["conclusion"] == "failure"


def test_a_label_that_was_removed_before_its_job_ran_accepts_nothing(pull, build, wake):
    build(failing())
    pull.label(ACCEPT_LABEL)
    pull.unlabel(ACCEPT_LABEL)

    wake()

    assert pull.check()["conclusion"] == "failure"


def test_a_label_that_is_still_on_does_not_accept_a_later_push(pull, build, wake):
    build(failing())
    pull.label(ACCEPT_LABEL)
    wake()
    pull.push()
    build(failing(500))

    wake()
    assert (pull.check()["conclusion"], replies(pull)) == ("failure", [])

    pull.unlabel(ACCEPT_LABEL)
    pull.label(ACCEPT_LABEL)
    wake()
    assert pull.check()["conclusion"] == "neutral"


def test_a_label_set_before_the_result_is_refused_on_the_pull_request(hub, pull, build, wake):
    hub.sleep(-60)
    pull.label(ACCEPT_LABEL)
    build(failing())

    with pytest.raises(Refused, match="finished only after"):
        wake()

    [reply] = replies(pull)
    assert "Accept again" in reply
    assert pull.check()["conclusion"] == "failure"


def test_a_label_accepts_only_its_own_pull_request(pull, build, wake):
    build(failing())
    pull.repository.open_pull(pull.head, fork=True, base="release").label(ACCEPT_LABEL)

    with pytest.raises(Refused, match="no result yet"):
        wake()

    assert pull.check()["conclusion"] == "failure"


def test_a_refusal_on_another_pull_request_of_the_branch_does_not_stand_in_the_way(pull, build, wake):
    build(failing())
    pull.repository.open_pull(pull.head, fork=True, base="release").label(ACCEPT_LABEL, by="triager")
    pull.label(ACCEPT_LABEL)

    with pytest.raises(Refused, match="triager"):
        wake()

    assert pull.check()["conclusion"] == "neutral"


def test_removing_the_label_withdraws_what_a_comment_accepted(pull, build, hear, wake):
    build(failing())
    hear(pull.say("/kernelbot accept It is faster."))
    pull.label(ACCEPT_LABEL)
    pull.unlabel(ACCEPT_LABEL)

    wake()

    assert pull.check()["conclusion"] == "failure"


@pytest.mark.parametrize("event_name", ["pull_request_target", "pull_request"])
def test_a_job_on_another_event_accepts_nothing_and_says_what_to_do(pull, build, job, event_name):
    pull.repository.private = True
    build(failing())

    with pytest.raises(BadSettings, match="kernelbot init"):
        accept_step.accept(job(pull.label(ACCEPT_LABEL), event_name).environ)

    assert pull.check()["conclusion"] == "failure"
