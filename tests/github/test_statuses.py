"""The commit status beside the check. A branch rule wants both to pass."""

import math

import pytest
from github import Auth

from kernelbot.github import accept_step, publishing, step
from kernelbot.github.client import connect
from kernelbot.github.errors import GitHubError, StatusBehind
from kernelbot.github.news import News
from kernelbot.github.publishing import Options
from kernelbot.github.state import CheckState
from kernelbot.github.target import ACCEPT_LABEL, Target
from kernelbot.model import documents
from tests.support import kernelbot
from tests.support.fake_github import Fault
from tests.support.fake_github.server import WITH_STATUSES, WRITE
from tests.support.fake_github.world import new_sha
from tests.support.verdicts import broken, failing, passing, saved, skipped, warning

PERMISSION = "Add `statuses: write` under `permissions:`"
ON = {"status": True, "permissions": WITH_STATUSES}


@pytest.fixture
def environ(job):
    return lambda payload, event_name="pull_request", permissions=WITH_STATUSES, **variables: (
        job(payload, event_name, permissions=permissions, **variables).environ
    )


@pytest.fixture(params=[False, True], ids=["public", "private"])
def any_pull(request, pull):
    pull.repository.private = request.param
    return pull


@pytest.mark.parametrize(
    ("result", "state"),
    [(passing, "success"), (warning, "success"), (skipped, "success"), (failing, "failure"), (broken, "error")],
)
def test_the_status_is_pending_and_then_says_what_the_check_says(pull, environ, tmp_path, result, state):
    run = environ(pull.event())
    step.start(run, status=True)
    assert pull.status() == "pending"

    step.publish(run, saved(result(), tmp_path), status=True)

    shown, check = pull.repository.statuses_of(pull.head)[-1], pull.check()
    assert (shown["state"], shown["target_url"]) == (state, check["html_url"])
    assert shown["description"] == check["output"]["title"]


def test_it_is_off_by_default(hub, pull, publish):
    publish(pull.event(), failing(), permissions=WITH_STATUSES)

    assert [path for _, path in hub.requests if "status" in path] == []


@pytest.mark.parametrize("status", [False, True])
def test_it_meets_the_rule_when_the_check_has_vanished(pull, publish, status):
    publish(pull.event(), passing(), status=status, permissions=WITH_STATUSES)

    pull.repository.supersede_suite(pull.head)

    assert pull.passes() == status


def test_each_key_and_a_merge_group_get_their_own(pull, publish):
    publish(pull.event(), failing(), key="a", **ON)
    publish(pull.enqueue(group := new_sha()), passing(), "merge_group", key="a", **ON)

    assert (pull.status("kernelbot / a"), pull.status()) == ("failure", None)
    assert pull.repository.status(group, "kernelbot / a") == "success"


@pytest.mark.parametrize("asked", [False, True], ids=["without-the-input", "with-it"])
def test_every_way_of_accepting_and_withdrawing_moves_it(pull, publish, environ, asked):
    publish(pull.event(), failing(), **ON)

    def passes_after(payload, event_name):
        accept_step.accept(environ(payload, event_name), status=asked)
        assert (pull.status() == "success") == (pull.check()["conclusion"] == "neutral")
        return pull.passes()

    pull.label(ACCEPT_LABEL)
    assert passes_after(pull.label_run(), "workflow_run")
    pull.unlabel(ACCEPT_LABEL)
    assert not passes_after(pull.label_run(), "workflow_run")
    assert passes_after(pull.say("/kernelbot accept It is faster."), "issue_comment")


def test_a_rerun_without_the_input_moves_it_and_the_next_commit_has_none(pull, publish, environ):
    publish(pull.event(), passing(), **ON)

    step.start(environ(pull.event()))
    assert pull.status() == "pending"
    publish(pull.event(), failing(), permissions=WITH_STATUSES)
    assert pull.status() == "failure"

    pull.push()
    publish(pull.event(), failing(), permissions=WITH_STATUSES)
    assert pull.status() is None


def test_a_status_that_is_not_ours_is_left_alone(pull, publish, environ):
    pull.repository.statuses[pull.head] = [{"context": "kernelbot", "state": "failure"}]
    publish(pull.event(), failing(), permissions=WITH_STATUSES)

    accept_step.accept(environ(pull.say("/kernelbot accept It is faster."), "issue_comment"))

    assert (pull.check()["conclusion"], pull.status()) == ("neutral", "failure")


def test_a_token_without_the_permission_reports_and_then_fails_naming_it(any_pull, publish):
    with pytest.raises(StatusBehind, match=PERMISSION):
        publish(any_pull.event(), passing(), status=True)

    assert (any_pull.check()["conclusion"], len(any_pull.comments), any_pull.status()) == ("success", 1, None)


def test_turning_it_off_again_ends_that_failure(any_pull, publish):
    with pytest.raises(StatusBehind):
        publish(any_pull.event(), failing(), status=True)

    publish(any_pull.event(), passing())

    assert any_pull.passes()


def test_an_accepting_job_without_the_permission_names_it_on_the_pull_request(any_pull, publish, environ):
    publish(any_pull.event(), failing(), **ON)
    said = any_pull.say("/kernelbot accept It is faster.")

    with pytest.raises(GitHubError, match=PERMISSION):
        accept_step.accept(environ(said, "issue_comment", WRITE))
    assert PERMISSION in any_pull.comments[-1]["body"]
    assert not any_pull.passes()

    accept_step.accept(environ(said, "issue_comment"))
    assert any_pull.passes()


def test_a_withdrawing_job_without_the_permission_names_it_on_the_pull_request(any_pull, publish, environ):
    publish(any_pull.event(), failing(), **ON)
    any_pull.label(ACCEPT_LABEL)
    accept_step.accept(environ(any_pull.label_run(), "workflow_run"))
    any_pull.unlabel(ACCEPT_LABEL)

    with pytest.raises(GitHubError, match=PERMISSION):
        accept_step.accept(environ(any_pull.label_run(), "workflow_run", WRITE))
    assert PERMISSION in any_pull.comments[-1]["body"]

    accept_step.accept(environ(any_pull.label_run(), "workflow_run"))
    assert any_pull.status() == "failure"


@pytest.mark.parametrize(("result", "state"), [(passing, "success"), (None, "error")])
def test_a_forks_own_run_needs_no_permission_and_the_relay_writes_it(hub, repository, environ, tmp_path, result, state):
    pull = repository.open_pull(fork=True)
    run = pull.run()
    own = environ(pull.event(), GITHUB_RUN_ID=run.id)
    hub.on("POST", "/statuses/", lambda: step.start(own, status=True))  # Between the relay's check and its status.

    step.start(environ(run.event(), "workflow_run"), status=True)
    step.publish(own, saved(passing(), tmp_path), status=True)
    assert pull.status() == "pending"

    if result:
        run.upload(documents.encode(result()))
    step.publish_run(environ(run.finish(), "workflow_run"), status=True)
    assert pull.status() == state


def test_the_relay_makes_up_for_a_job_that_did_not_get_as_far_as_the_status(hub, pull, environ, tmp_path):
    run = pull.run()
    own = environ(pull.event(), GITHUB_RUN_ID=run.id)
    step.start(own, status=True)
    hub.fail("POST", "/statuses/", Fault(404))
    with pytest.raises(StatusBehind):
        step.publish(own, saved(passing(), tmp_path), status=True)

    step.publish_run(environ(run.finish("failure"), "workflow_run"), status=True)

    assert pull.passes()


def test_a_run_that_was_overtaken_leaves_it(pull, environ, tmp_path):
    earlier, later = environ(pull.event()), environ(pull.event())
    step.publish(later, saved(failing(), tmp_path), status=True)

    step.start(earlier, status=True)
    step.publish(earlier, saved(passing(), tmp_path), status=True)

    assert [status["state"] for status in pull.repository.statuses_of(pull.head)] == ["failure"]


def test_a_status_that_lands_after_a_later_runs_is_put_right(hub, pull, publish):
    hub.on("POST", "/statuses/", lambda: publish(pull.event(), failing(), **ON))

    publish(pull.event(), passing(), **ON)

    assert (pull.check()["conclusion"], pull.status()) == ("failure", "failure")


@pytest.fixture
def client(hub, repository):
    return connect(hub.url, Auth.Token(hub.token(WITH_STATUSES)), repository.full_name, sleep=hub.sleep)


def test_a_lost_answer_writes_nothing_twice(hub, pull, client):
    hub.fail("POST", "/statuses/", Fault(502, stored=True))

    publishing.publish(client, Target(pull.head, 1), failing(), Options(status=True))

    assert len(pull.repository.statuses_of(pull.head)) == 1


def test_an_outage_of_statuses_is_an_error_and_the_comment_is_still_written(hub, pull, client):
    hub.fail("POST", "/statuses/", times=math.inf)

    with pytest.raises(GitHubError, match="does not follow its check"):
        publishing.publish(client, Target(pull.head, 1), failing(), Options(status=True))

    assert len(pull.comments) == 1


def test_a_title_is_cut_to_what_a_status_takes(pull, client):
    told = News("fail", "🚀" + "é" * 200, "Report")

    publishing.deliver(client, Target(pull.head), told, Options(status=True), lambda _: CheckState(verdict="fail"))

    assert pull.repository.statuses_of(pull.head)[0]["description"] == "é" * 139 + "…"


@pytest.mark.parametrize(("permissions", "code", "state"), [(WITH_STATUSES, 0, "failure"), (WRITE, 2, None)])
def test_the_publish_command_writes_it_on_request(pull, environ, tmp_path, permissions, code, state):
    done = kernelbot(
        "publish", saved(failing(), tmp_path), "--status", env=environ(pull.event(), permissions=permissions)
    )

    assert (done.returncode, pull.status()) == (code, state)
    assert (PERMISSION in done.stderr) == bool(code)
