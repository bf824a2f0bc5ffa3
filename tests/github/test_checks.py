import random

import pytest
from github import Auth
from msgspec import structs

from kernelbot.compare.judge import judge
from kernelbot.github import publishing, state, step
from kernelbot.github.checks import Button
from kernelbot.github.client import connect
from kernelbot.github.errors import Forbidden
from kernelbot.github.publishing import Options
from kernelbot.github.target import Attempt, Target
from kernelbot.model import documents
from kernelbot.model.result import Comparison, Figure
from kernelbot.settings.schema import Policy
from tests.support.fake_github import Fault
from tests.support.fake_github.server import WRITE
from tests.support.fake_github.world import new_sha
from tests.support.verdicts import broken, built_at, failing, passing, saved, skipped, warning


def standing(check):
    return check["status"], check["conclusion"]


@pytest.mark.parametrize(
    ("result", "conclusion"),
    [(passing, "success"), (skipped, "success"), (warning, "neutral"), (failing, "failure"), (broken, "failure")],
)
def test_the_started_check_ends_with_the_verdicts_conclusion(pull, job, result, conclusion):
    job = job(pull.event())
    step.start(job.environ)
    assert standing(pull.check()) == ("in_progress", None)

    step.publish(job.environ, saved(built_at(pull.merge_commit, result()), job.folder))

    [check] = pull.repository.check_runs
    assert standing(check) == ("completed", conclusion)


def test_a_later_job_publishes_the_runs_artifact(pull, job):
    run = pull.run()
    run.upload(documents.encode(passing()), "kernelbot-result-gfx942")
    run.upload(documents.encode(failing()), "kernelbot-result-gfx90a")

    step.publish_artifact(job(pull.event(), GITHUB_RUN_ID=run.id).environ, "gfx942")

    assert pull.check("kernelbot / gfx942")["conclusion"] == "success"


def test_a_later_job_fails_the_check_of_a_build_that_died_and_retracts_the_green_comment(pull, job, publish):
    publish(pull.event(), passing())
    pull.push()
    job = job(pull.event(), GITHUB_RUN_ID=pull.run().id)
    step.start(job.environ)

    step.publish_artifact(job.environ)

    assert standing(pull.check()) == ("completed", "failure")
    assert "The build left no result" in pull.comments[0]["body"]


def test_a_job_that_may_not_fetch_the_artifact_still_ends_the_check(pull, job):
    job = job(pull.event(), GITHUB_RUN_ID=pull.run().id, permissions=WRITE | {"actions": None})

    with pytest.raises(Forbidden, match="Add `actions: read`"):
        step.publish_artifact(job.environ)

    assert pull.check()["conclusion"] == "failure"


def test_concluding_leaves_the_result_that_the_run_gave(pull, publish):
    job = publish(pull.event(), passing())

    step.publish(job.environ, job.folder / "absent.json")

    assert pull.check()["conclusion"] == "success"
    assert "No GPU kernel regressed" in pull.comments[0]["body"]


def test_a_rerun_takes_the_old_success_down_while_it_builds(pull, publish):
    job = publish(pull.event(), passing())

    step.start(job.environ | {"GITHUB_RUN_ATTEMPT": "2"})

    assert standing(pull.check()) == ("in_progress", None)


def test_a_start_that_arrives_after_its_result_reopens_nothing(pull, publish):
    job = publish(pull.event(), passing())

    step.start(job.environ)

    assert standing(pull.check()) == ("completed", "success")


def test_a_run_that_a_later_one_cancelled_does_not_fail_its_check(pull, job, publish):
    cancelled = job(pull.event())
    step.start(cancelled.environ)
    publish(pull.event(), passing())

    step.publish(cancelled.environ, cancelled.folder / "absent.json")

    assert pull.check()["conclusion"] == "success"


def test_an_earlier_run_does_not_pass_the_check_of_a_later_one(client, pull):
    publishing.start(client, Target(pull.head, 1, run=Attempt(2)), Options())

    published = publishing.publish(client, Target(pull.head, 1, run=Attempt(1)), passing(), Options())

    assert published.superseded
    assert (standing(pull.check()), pull.comments) == (("in_progress", None), [])


def test_running_an_earlier_workflow_again_takes_the_check_over(client, pull):
    publishing.publish(client, Target(pull.head, 1, run=Attempt(2)), passing(), Options())
    again = Target(pull.head, 1, run=Attempt(1, attempt=2))

    publishing.start(client, again, Options())
    publishing.publish(client, again, failing(), Options())

    assert pull.check()["conclusion"] == "failure"


def test_old_annotations_do_not_linger_on_a_new_result(pull, publish):
    publish(pull.event(), failing())
    assert [(note["path"], note["start_line"]) for note in pull.check()["annotations"]] == [("flow.f90", 12)]

    publish(pull.event(), passing())

    assert (pull.check()["conclusion"], pull.check()["annotations"]) == ("success", [])


def test_a_check_that_github_will_not_update_is_replaced(hub, pull, job):
    job = job(pull.event())
    step.start(job.environ)
    hub.fail("PATCH", "/check-runs/", Fault(403, message="Check run status can only be updated internally"))

    step.publish(job.environ, saved(passing(), job.folder))

    assert standing(pull.check()) == ("completed", "success")


def test_another_apps_check_of_the_same_name_is_not_ours(hub, client, pull):
    other = connect(hub.url, Auth.Token(hub.token(login="other[bot]")), "org/solver")
    publishing.start(other, Target(pull.head, 1, run=Attempt(9)), Options())

    publishing.publish(client, Target(pull.head, 1, run=Attempt(1)), failing(), Options())

    assert [standing(check) for check in pull.repository.check_runs] == [
        ("in_progress", None),
        ("completed", "failure"),
    ]


def test_an_older_heads_result_neither_passes_nor_replaces_the_newer_ones(pull, publish):
    old_merge = pull.merge_commit
    pull.push()
    publish(pull.event(), failing())

    publish(pull.event(), built_at(old_merge, passing()))

    assert pull.check()["output"]["title"] == "1 GPU kernel regressed"
    assert "1 GPU kernel regressed" in pull.comments[0]["body"]


def test_an_earlier_test_merge_of_the_same_head_is_published(pull, publish):
    result = built_at(pull.merge_commit, passing())
    pull.merge_commit = new_sha()

    publish(pull.event(), result)

    assert pull.check()["conclusion"] == "success"


def test_the_base_commit_is_not_taken_for_head_under_pull_request_target(pull, publish):
    publish(pull.event(), built_at(pull.base_commit, passing()), "pull_request_target")

    assert pull.check()["conclusion"] == "failure"


def test_a_merge_group_gets_the_check_and_no_comment(pull, publish):
    publish(pull.enqueue(group := new_sha()), built_at(group, passing()), "merge_group")

    assert (pull.repository.check(group)["conclusion"], pull.check(), pull.comments) == ("success", None, [])


@pytest.mark.parametrize("event_name", ["push", "workflow_dispatch"])
def test_an_event_without_a_pull_request_checks_its_commit(repository, publish, event_name):
    job = publish(repository.event(), failing(), event_name)

    assert repository.check(job.environ["GITHUB_SHA"])["conclusion"] == "failure"


def test_an_app_gets_its_details_page_and_the_buttons_for_the_verdict(client, pull):
    accept = Button("Accept", "Accept these figures", "accept", ("fail",))
    options = Options(details_url="https://bot.example.org/runs/1", buttons=(accept,))

    for result, identifiers in [(failing(), ["accept"]), (broken(), [])]:
        publishing.publish(client, Target(pull.push(), 1), result, options)
        assert [button["identifier"] for button in pull.check()["actions"]] == identifiers
    assert pull.check()["details_url"] == options.details_url


def test_thousands_of_regressions_with_long_names_fit_githubs_limits(pull, publish):
    [pair] = (pair for pair in failing().pairs if pair.status == "regressed")
    names = (f"κ{random.Random(number).randbytes(300).hex()}" for number in range(2000))
    pairs = [
        structs.replace(
            pair, base=structs.replace(pair.base, symbol=name), head=structs.replace(pair.head, symbol=name)
        )
        for name in names
    ]

    publish(pull.event(), judge(Comparison(pairs=pairs), Policy()))

    assert pull.check()["output"]["title"] == "2,000 GPU kernels regressed"
    assert len(pull.comments) == 1


def test_a_failures_reason_stays_text(client, pull):
    publishing.conclude(client, Target(pull.head, 1), "<img src=x> @maintainer\n# [a](b)", Options())

    assert "&lt;img src=x> `@maintainer` \\# \\[a\\](b)" in pull.comments[0]["body"]


def test_state_of_format_1_stays_readable():
    text = (
        "<!-- kernelbot-state 1 KLUv/WAVAC0FAFKLIh5wp20D6EOUtqlhE22IJr9T8wGnHyFGxLZZ+Sz9f0OJxCp6UjrsD6Gm8urAlFcvVk"
        "dbHU3KEXlepd3wrv7Onj9YmlLr5xn16V+SIBLuhm1dy35XFDBgCr833OwIkme8WuHoKPN871kWF/xOkIgDBhYGFgAHHs8vbGBHHeZn5BF"
        "qzS85LgDJq7aOCAgAioyNUddgMSaGYoTOdfNzYatWAAW3Bw== -->"
    )

    recovered = state.recover(text)

    assert (recovered.run, recovered.pull, recovered.verdict) == (Attempt(7, 2), 1, "fail")
    assert recovered.acceptance.figures == (Figure("step", "gfx90a", "scratch", 400),)


@pytest.mark.parametrize("text", [None, "<!-- kernelbot-state 2 AAAA -->", "<!-- kernelbot-state 1 AAAA -->"])
def test_unknown_state_counts_as_none(text):
    assert state.recover(text) == state.CheckState()


def test_a_build_that_awaits_approval_blocks_until_it_starts(client, pull):
    publishing.conclude(client, Target(pull.head, 1, run=Attempt(1)), "It comes from a fork.", Options(), waiting=True)
    assert standing(pull.check()) == ("completed", "action_required")

    publishing.start(client, Target(pull.head, 1, run=Attempt(1, attempt=2)), Options())
    assert standing(pull.check()) == ("in_progress", None)


def test_the_check_ends_even_if_kernelbot_itself_fails(client, pull):
    def exhausted():
        raise MemoryError

    with pytest.raises(MemoryError):
        publishing.settle(client, Target(pull.head, 1), exhausted, Options())

    assert pull.check()["conclusion"] == "failure"
