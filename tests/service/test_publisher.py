"""Workflow runs that the service publishes."""

import dataclasses
import math
import random

import pytest
from msgspec import structs

from kernelbot.binary.scan import scan
from kernelbot.github import step
from kernelbot.service.store.tables import Point, Report
from kernelbot.settings.schema import Policy
from tests.support import case
from tests.support.fake_github import Fault, apps
from tests.support.fake_github.world import new_sha
from tests.support.service import finished
from tests.support.verdicts import failing, passing, saved

LISTED = '[[publisher]]\nrepository = "org/solver"\n'
OUTAGE = Fault.rate_limit(3000)  # Too long for a client to wait out.


@pytest.fixture
def repository(rig):
    return rig.repository()


@pytest.fixture
def pull(repository):
    return repository.open_pull(fork=True)


def publish(rig, run, document=None, **options):
    rig.deliver("workflow_run", finished(run, document, **options))
    rig.work()


def test_forks_pull_request_gets_the_apps_check_and_comment(rig, pull, database):
    publish(rig, pull.run(), failing())
    check, (comment,), (run,) = pull.check(), pull.comments, rig.runs("workflow")
    assert (check["conclusion"], check["app"]["slug"]) == ("failure", "kernelbot")
    assert [button["label"] for button in check["actions"]] == ["Accept", "Rerun"]
    assert check["details_url"] == f"http://kernelbot.test/runs/{run.id}"
    assert comment["user"]["login"] == "kernelbot[bot]"
    assert "1 GPU kernel regressed" in comment["body"]
    assert f"/kernelbot accept {pull.head[:7]} REASON" in comment["body"]
    assert (run.state, run.pull, [report.verdict for report in rig.rows(Report)]) == ("done", pull.number, ["fail"])


def test_bases_policy_judges_and_not_the_forks(rig, repository, pull):
    repository.files["main"] = {".kernelbot.toml": 'build = "make"'}
    lenient = failing(policy=Policy(report_only=True))
    assert lenient.verdict != "fail"
    publish(rig, pull.run(), lenient)
    assert pull.check()["conclusion"] == "failure"


@pytest.mark.parametrize("conclusion", ["success", "failure", "cancelled", "timed_out"])
def test_run_without_a_result_fails_the_check(rig, pull, conclusion):
    publish(rig, pull.run(), conclusion=conclusion)
    assert pull.check()["conclusion"] == "failure"
    assert "left no result" in pull.check()["output"]["summary"]


def test_other_workflows_are_left_alone(rig, pull):
    publish(rig, pull.run(path=".github/workflows/docs.yml"))
    assert (pull.check(), rig.runs("workflow")) == (None, [])


def test_operator_names_the_workflow_and_the_keys_that_must_report(rig, pull):
    rig.configure(LISTED + 'workflow = "gpu.yaml"\nkeys = ["gfx90a", "gfx942"]')
    publish(rig, pull.run(path=".github/workflows/gpu.yaml"), passing(), key="gfx90a")
    conclusions = {check["name"]: check["conclusion"] for check in pull.repository.check_runs}
    assert conclusions == {"kernelbot / gfx90a": "success", "kernelbot / gfx942": "failure"}
    assert pull.check("kernelbot / gfx90a")["details_url"].endswith("?key=gfx90a")


def test_repeated_and_reordered_deliveries_change_nothing(rig, pull):
    rig.configure(LISTED)
    old = pull.run()
    old_events = [old.event(), finished(old, failing())]
    pull.push()
    new = pull.run()
    new_events = [new.event(), finished(new, passing())]
    for number, event in 2 * list(enumerate(reversed(old_events + new_events))):
        rig.deliver("workflow_run", event, f"delivery-{number}")
        rig.deliver("workflow_run", event)
        rig.work()
    (comment,) = pull.comments
    assert "No GPU kernel regressed" in comment["body"]
    assert [(check["head_sha"], check["conclusion"]) for check in pull.repository.check_runs] == [
        (new.head_sha, "success"),
        (old.head_sha, "failure"),
    ]


def test_open_check_is_ended_although_the_last_delivery_is_lost(rig, pull):
    rig.configure(LISTED)
    run = pull.run()
    rig.deliver("workflow_run", run.event())
    rig.work()
    assert pull.check()["status"] == "in_progress"
    finished(run, passing())
    rig.hurry()
    rig.work()
    assert pull.check()["conclusion"] == "success"


def test_open_check_fails_when_its_run_is_deleted(rig, pull):
    rig.configure(LISTED)
    rig.deliver("workflow_run", pull.run().event())
    rig.work()
    pull.repository.runs.clear()
    for _ in range(5):
        rig.hurry()
        rig.work()
    assert pull.check()["conclusion"] == "failure"
    assert "gave up" in pull.check()["output"]["summary"]
    assert [run.state for run in rig.runs("follow")] == ["failed"]


def test_run_that_github_held_for_approval_is_published_once_it_has_run(rig, pull):
    run = pull.run()
    publish(rig, run, conclusion="action_required")
    assert pull.check() is None
    publish(rig, run, passing())
    assert pull.check()["conclusion"] == "success"


@pytest.mark.parametrize("after_a_cancelled_run", [False, True])
def test_service_stays_out_where_the_action_published(rig, repository, tmp_path, after_a_cancelled_run):
    pull = repository.open_pull()
    if after_a_cancelled_run:
        repository.files["main"] = {".kernelbot.toml": 'comment = "never"'}
        publish(rig, pull.run(), conclusion="cancelled")
    run = pull.run()
    job = rig.hub.job(tmp_path, "pull_request", pull.event(), GITHUB_RUN_ID=run.id)
    step.publish(job.environ, saved(passing(), tmp_path), comment="always")
    publish(rig, run)
    assert [comment["user"]["login"] for comment in pull.comments] == ["github-actions[bot]"]
    assert [check["conclusion"] for check in repository.check_runs] == after_a_cancelled_run * ["failure"] + ["success"]
    assert "publisher: service" in rig.runs("workflow")[-1].note


def test_outage_of_any_length_loses_nothing(rig, pull):
    rig.hub.fail("*", "/repos/", OUTAGE, times=math.inf)
    publish(rig, pull.run(), passing())
    for _ in range(10):
        rig.hurry()
        rig.work()
    assert [(run.state, run.attempts) for run in rig.runs("workflow")] == [("queued", 11)]
    assert "kernelbot_runs_retrying 1.0" in rig.web.get("/metrics").text
    rig.hub.interceptors.clear()
    rig.hurry()
    rig.work()
    assert (pull.check()["conclusion"], len(pull.comments)) == ("success", 1)


@pytest.mark.parametrize("seed", range(8))
def test_faults_and_lost_deliveries_end_in_one_comment_and_no_false_green(rig, pull, seed):
    rig.configure(LISTED)
    chance, expected, events = random.Random(seed), {}, []
    for _ in range(4):
        result = chance.choice([passing(), failing(), None])
        expected[pull.push()] = "success" if result is passing() else "failure"
        run = pull.run()
        events += [run.event(), finished(run, result)]
    faults = [OUTAGE, dataclasses.replace(OUTAGE, stored=True), *8 * [None]]
    rig.hub.on("*", "/repos/", lambda: chance.choice(faults), times=math.inf)
    for event in chance.sample(events, 5):
        rig.deliver("workflow_run", event)
        rig.hurry()
        rig.work()
        assert {expected[it["head_sha"]] for it in pull.repository.check_runs if it["conclusion"] == "success"} <= {
            "success"
        }
    rig.hub.interceptors.clear()
    rig.hurry()
    rig.poll()
    assert {commit: pull.repository.check(commit)["conclusion"] for commit in expected} == expected
    (comment,) = pull.comments
    assert comment["body"].endswith(pull.check()["output"]["summary"].strip())


def test_missing_permission_is_named_and_granting_it_is_enough(rig, pull):
    permissions = rig.hub.bot.installations["org"].permissions
    permissions["checks"] = "read"
    publish(rig, pull.run(), passing())
    assert "Give the App the permission `checks: write`" in rig.runs("workflow")[0].note
    permissions["checks"] = "write"
    rig.hurry()
    rig.work()
    assert (pull.check()["conclusion"], len(pull.comments)) == ("success", 1)


def test_another_key_than_the_apps_is_refused_and_explained(rig, pull):
    (rig.folder / "app.pem").write_text(apps.private_key("another"))
    publish(rig, pull.run(), passing())
    (run,) = rig.runs("workflow")
    assert (pull.check(), run.state, run.faults) == (None, "queued", 0)
    assert "Check the App's id and private key" in run.note


def test_revoked_token_is_replaced(rig, pull):
    publish(rig, pull.run(), failing())
    rig.hub.tokens.clear()
    publish(rig, pull.run(), passing())
    rig.hurry()
    rig.work()
    assert pull.check()["conclusion"] == "success"


def test_merge_group_gets_a_check_without_buttons_or_comment(rig, repository, pull):
    group = pull.enqueue()["merge_group"]
    run = repository.run(group["head_sha"], group["head_ref"].removeprefix("refs/heads/"), trigger="merge_group")
    publish(rig, run, failing())
    check = repository.check(group["head_sha"])
    assert (check["conclusion"], check["actions"], pull.comments) == ("failure", [], [])
    assert "updates the pull request" in check["output"]["summary"]


def test_only_the_default_branch_itself_feeds_the_history(rig, repository, pull):
    snapshot, commit = scan([case("scratch-grows")[0]]), new_sha()
    publish(rig, repository.run(commit, message="Tune the flux\n\nAt length."), snapshot, key="gfx90a")
    publish(rig, repository.run(new_sha(), "topic"), snapshot)
    publish(rig, repository.run(new_sha(), source=pull.source), snapshot)
    assert [(it.commit, it.key, it.subject) for it in rig.rows(Point)] == [(commit, "gfx90a", "Tune the flux")]
    assert repository.check_runs == []


def test_unreadable_scan_is_noted_and_the_other_keys_are_kept(rig, repository):
    run, snapshot = repository.run(new_sha()), scan([case("scratch-grows")[0]])
    finished(run, structs.replace(snapshot, format=99), key="later")
    publish(rig, run, snapshot, key="now")
    assert [point.key for point in rig.rows(Point)] == ["now"]
    assert "format 99" in rig.runs("workflow")[0].note
