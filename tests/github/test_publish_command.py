import json
import math
import subprocess
import sys

import pytest
from msgspec import structs

from kernelbot.github.news import MAX_RESULT_BYTES
from tests.support import case, kernelbot
from tests.support.fake_github import FakeGitHub, Fault
from tests.support.fake_github.server import WRITE
from tests.support.fake_github.world import new_sha
from tests.support.verdicts import built_at, failing, passing, saved, warning


def run(job, result, *arguments):
    return kernelbot("publish", saved(result, job.folder), *arguments, env=job.environ, cwd=job.folder)


def test_a_plain_diff_gets_one_comment_and_a_failed_check_and_exits_0(hub, pull, job):
    job = job(pull.event())
    kernelbot("diff", *case("scratch-grows"), "--format", "json", "-o", job.folder / "result.json")

    done = kernelbot("publish", "result.json", env=job.environ, cwd=job.folder)

    assert done.returncode == 0, done.stderr
    [comment], check = pull.comments, pull.check()
    assert (check["conclusion"], check["output"]["title"]) == ("failure", "1 GPU kernel regressed")
    assert check["output"]["summary"].strip() in comment["body"]
    assert check["output"]["summary"] in job.summary
    assert job.outputs == {
        "verdict": "fail",
        "base-kernels": "3",
        "head-kernels": "3",
        "regressed": "1",
        "comment-url": comment["html_url"],
        "check-url": check["html_url"],
    }
    assert {path.removeprefix("/repos/org/solver/") for _, path in hub.requests} == {
        "pulls/1",
        "issues/1/comments",
        "issues/1/events",
        "/graphql",
        "check-runs",
        f"commits/{pull.head}/check-runs",
    }


def test_a_result_with_only_the_promised_keys_is_published(pull, job):
    job = job(pull.event())
    kernel = dict.fromkeys(["vgpr", "agpr", "sgpr", "vgpr_spills", "sgpr_spills", "lds", "dynamic_stack", "occupancy"])
    kernel |= {"symbol": "step", "binary": "app", "target": "gfx90a", "code_size": None, "file": None, "line": None}
    result = {
        "format": 1,
        "verdict": "fail",
        "kernel_count": {"base": 1, "head": 1},
        "stabilize": {"option": None, "base": "off", "head": "off"},
        "pairs": [{"status": "regressed", "base": kernel | {"scratch": 0}, "head": kernel | {"scratch": 400}}],
        "findings": [{"code": "regression", "severity": "fail", "message": "Scratch grew."}],
    }
    (job.folder / "result.json").write_text(json.dumps(result))

    assert kernelbot("publish", job.folder / "result.json", env=job.environ).returncode == 0
    assert pull.check()["conclusion"] == "failure"
    assert "0 → 400 B" in pull.comments[0]["body"]


def test_enterprise_urls_are_used_for_requests_and_links(tmp_path):
    with FakeGitHub(prefix="/api/v3") as hub:
        pull = hub.repository().open_pull()
        job = hub.job(tmp_path, "pull_request", pull.event(), GITHUB_SERVER_URL="https://git.example.org")

        assert run(job, built_at(pull.head, failing())).returncode == 0

    assert f"https://git.example.org/org/solver/blob/{pull.head}/flow.f90#L12" in pull.comments[0]["body"]


def test_the_count_warning_leads_the_comment_and_stands_in_the_title(pull, job):
    run(job(pull.event()), warning(), "--key", "gfx90a")

    check = pull.check("kernelbot / gfx90a")
    assert check["conclusion"] == "neutral"
    assert "Kernel count changed, 3 → 4" in check["output"]["title"]
    assert "Kernel count changed, 3 → 4" in pull.comments[0]["body"].split("\n\n")[2]


def test_the_settings_file_can_turn_the_comment_off(pull, job):
    job = job(pull.event())
    (job.folder / ".kernelbot.toml").write_text('comment = "never"')

    run(job, failing())

    assert (pull.comments, pull.check()["conclusion"]) == ([], "failure")


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda path: path.unlink(), "No such file"),
        (lambda path: path.write_bytes(path.read_bytes()[:200]), "is not a result"),
        (lambda path: path.open("wb").truncate(MAX_RESULT_BYTES + 1), "larger than 512 MiB"),
    ],
    ids=["missing", "truncated", "oversized"],
)
def test_an_unusable_result_fails_the_check_and_exits_2(pull, job, spoil, cause):
    job = job(pull.event())
    spoil(path := saved(passing(), job.folder))

    done = kernelbot("publish", path, env=job.environ)

    assert (done.returncode, pull.check()["conclusion"], job.outputs["verdict"]) == (2, "failure", "error")
    assert cause in done.stderr
    assert cause in pull.check()["output"]["summary"]


def test_a_result_of_another_commit_is_refused(pull, job):
    done = run(job(pull.event()), built_at(other := new_sha(), passing()))

    assert (done.returncode, pull.check()["conclusion"]) == (2, "failure")
    assert f"The result is for commit {other}, not for {pull.head}" in done.stderr


def test_a_verdict_greener_than_the_contents_is_not_believed(pull, job):
    job = job(pull.event())
    run(job, structs.replace(failing(), verdict="pass"))

    assert (pull.check()["conclusion"], job.outputs["verdict"]) == ("failure", "fail")


@pytest.mark.parametrize("origin", [{"fork": True}, {"author": "dependabot[bot]"}], ids=["fork", "dependabot"])
def test_with_a_read_only_token_the_job_is_the_gate(repository, job, origin):
    pull = repository.open_pull(**origin)
    regressed = job(pull.event())

    done = run(regressed, failing())

    assert (done.returncode, pull.check(), pull.comments) == (1, None, [])
    assert "::error file=flow.f90,line=12,title=kernelbot%3A regression::" in done.stdout
    assert "1 GPU kernel regressed" in regressed.summary
    assert (regressed.outputs["verdict"], regressed.outputs["check-url"]) == ("fail", "")
    assert run(job(pull.event()), passing()).returncode == 0


@pytest.mark.parametrize(("lacking", "checks", "comments"), [("checks", 0, 1), ("pull-requests", 1, 0)])
def test_a_missing_permission_names_its_line_and_the_rest_is_published(pull, job, lacking, checks, comments):
    job = job(pull.event(), permissions=WRITE | {lacking: None})

    done = run(job, failing())

    assert done.returncode == 2
    assert f"Add `{lacking}: write` under `permissions:`" in done.stderr
    assert (len(pull.repository.check_runs), len(pull.comments)) == (checks, comments)
    assert "1 GPU kernel regressed" in job.summary


def test_when_github_stays_away_the_result_can_be_published_later(hub, pull, job):
    job = job(pull.event())
    hub.fail("*", "", Fault.rate_limit(3000), times=math.inf)

    done = run(job, failing(), "--key", "release build")

    assert done.returncode == 2
    assert f"kernelbot publish {job.folder}/result.json --key 'release build'" in done.stderr
    assert "1 GPU kernel regressed" in job.summary
    hub.interceptors.clear()
    assert kernelbot("publish", job.folder / "result.json", "--key", "release build", env=job.environ).returncode == 0
    assert pull.check("kernelbot / release build")["conclusion"] == "failure"


@pytest.mark.parametrize(
    ("variables", "arguments", "message"),
    [
        ({"GITHUB_TOKEN": ""}, [], "GITHUB_TOKEN is not set"),
        ({"GITHUB_TOKEN": "expired"}, [], "401 Bad credentials"),
        ({"GITHUB_REPOSITORY": ""}, [], "GITHUB_REPOSITORY is not set"),
        ({"GITHUB_API_URL": "api/v3"}, [], "is not the URL of GitHub's API"),
        ({"GITHUB_EVENT_NAME": "merge_group"}, [], "is not a merge_group event"),
        ({}, ["--key", "a --> b"], "cannot be a key"),
    ],
)
def test_a_wrong_set_up_exits_2_with_its_cause(pull, job, variables, arguments, message):
    done = run(job(pull.event(), **variables), passing(), *arguments)

    assert (done.returncode, pull.check()) == (2, None)
    assert message in done.stderr


def test_the_event_and_the_summary_need_no_pygithub():
    modules = "kernelbot.github.events, kernelbot.github.job, kernelbot.cli.publish"
    code = f"import sys, {modules}; print('github' in sys.modules)"

    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
