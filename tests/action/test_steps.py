"""The action's steps against the fake GitHub, from a depth-1 checkout of a private repository."""

import json
import math
import re
import shlex
import signal
import time
from pathlib import Path

import pytest

from tests.support import case, cliff, git, kernelbot, timing
from tests.support.fake_github import Fault
from tests.support.fake_github.server import READ
from tests.support.hosting import Project, prebuilt


def counting(tmp_path):
    """A build command, and how often it has run."""
    tally = tmp_path / "builds"
    tally.touch()
    return f"printf x >>{tally}; cp kernels.bin app", lambda: len(tally.read_text())


def merge_into_main(project, pull):
    git(project.folder, "switch", "main")
    git(project.folder, "merge", "--no-ff", "--message=Merged", pull.head)
    return project.repository.event(ref="refs/heads/main", after=git(project.folder, "rev-parse", "main"))


def test_merge_commit_is_compared_with_its_first_parent_and_not_a_stale_base(project, job):
    pull = project.open_pull({"README": "Only words."})
    stale = pull.base_commit
    tip = project.commit(prebuilt("scratch-grows", "head"))
    project.push(pull, {"README": "More words."})
    pull.base_commit = stale

    done = job("pull_request", pull.event()).run()

    assert (done.result()["base"]["commit"], done.result()["head"]["commit"]) == (tip, pull.merge_commit)
    assert pull.check()["conclusion"] == "success"
    assert not done.failed
    assert "artifact" not in done.outputs


def test_head_is_compared_with_the_merge_base_under_the_tips_policy(project, regressing, job):
    fork_point = regressing.base_commit
    project.commit({".kernelbot.toml": "[policy]\nreport-only = true"})

    done = job("pull_request", regressing.event(), variables={"GITHUB_SHA": regressing.head}).run()

    assert (done.result()["base"]["commit"], done.result()["head"]["commit"]) == (fork_point, regressing.head)
    assert (done.outputs["verdict"], done.outputs["regressed"]) == ("warn", "1")


def test_merge_base_is_found_without_a_remote(project, regressing, job):
    offline = job("pull_request", regressing.event(), variables={"GITHUB_SHA": regressing.head})
    git(offline.workspace, "fetch", "--unshallow", project.folder, "main", regressing.head)
    git(offline.workspace, "remote", "remove", "origin")

    assert offline.run().result()["base"]["commit"] == regressing.base_commit


def test_dispatch_compares_a_branch_with_the_default_branch_and_that_with_its_parent(project, regressing, job):
    event = project.repository.event(ref="refs/heads/change", after=regressing.head)
    job("workflow_dispatch", event).run()
    assert project.repository.check(regressing.head)["conclusion"] == "failure"

    on_main = merge_into_main(project, regressing)
    assert job("workflow_dispatch", on_main).run().result()["base"]["commit"] == regressing.base_commit


def test_private_submodule_is_fetched_and_no_credential_is_stored(hub, project, job, tmp_path):
    library = Project(hub, tmp_path / "library", prebuilt("scratch-grows", "base"), "org/library")

    def pin(commit, branch):
        project.commit({".gitmodules": '[submodule "lib"]\npath = lib\nurl = ../library.git'}, branch)
        (project.folder / "lib").mkdir(exist_ok=True)
        git(project.folder, "update-index", "--add", "--cacheinfo", f"160000,{commit},lib")
        git(project.folder, "commit", "--message=Pin")

    pin(git(library.folder, "rev-parse", "main"), "main")
    pin(library.commit(prebuilt("scratch-grows", "head")), "change")
    pull = project.open_pull({})
    building = job("pull_request", pull.event(), build="cp lib/kernels.bin app")
    objects_before = git(building.workspace, "count-objects", "-v")

    building.prepare()
    stored = b"".join(path.read_bytes() for path in Path(building.outputs["run"]).rglob("*") if path.is_file())
    building.wait(building.start_build())
    building.report()

    assert building.outputs["verdict"] == "fail"
    assert b"remote" in stored
    assert building.token.encode() not in stored
    assert b"extraheader" not in stored
    assert git(building.workspace, "count-objects", "-v") == objects_before
    assert git(building.workspace, "status", "--porcelain") == ""


def test_base_that_cannot_be_fetched_ends_the_check_with_the_reason(hub, regressing, job):
    hub.fail("GET", "/info/refs", Fault(403), times=math.inf)

    done = job("pull_request", regressing.event()).run()

    assert done.failed
    assert regressing.check()["conclusion"] == "failure"
    assert "contents: read" in regressing.check()["output"]["summary"]


def test_wrong_settings_end_the_check_with_the_reason(project, job):
    project.commit({".kernelbot.toml": 'biuld = "make"'})
    pull = project.open_pull({})

    assert job("pull_request", pull.event()).run().failed
    assert "Did you mean `build`" in pull.check()["output"]["summary"]


def test_reason_for_building_nothing_reaches_the_publishing_job(regressing, job):
    run = regressing.run()
    variables = {"GITHUB_RUN_ID": run.id}
    built = job("pull_request", regressing.event(), variables=variables, mode="build", binaries="/app").run()
    run.upload(Path(built.outputs["file"]).read_bytes(), built.outputs["artifact"])

    job("pull_request", regressing.event(), variables=variables, mode="publish").run()

    assert built.failed
    assert regressing.check()["conclusion"] == "failure"
    assert "give a path inside the repository" in regressing.check()["output"]["summary"]


def test_failed_build_shows_its_log_between_fences(project, job):
    pull = project.open_pull({"broken": ""})

    done = job(
        "pull_request", pull.event(), build="cp kernels.bin app; if [ -e broken ]; then echo ouch; false; fi"
    ).run()

    assert (done.outputs["verdict"], pull.check()["conclusion"]) == ("error", "failure")
    lines = done.log.splitlines()
    opening = lines[lines.index("::group::The build's output: head.log") + 1]
    closing = f"::{opening.removeprefix('::stop-commands::')}::"
    assert "ouch" in lines[lines.index(opening) : lines.index(closing)]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_cancelling_ends_the_build_and_the_check(regressing, job, tmp_path, number):
    pid = tmp_path / "pid"
    cancelled = job(
        "pull_request", regressing.event(), build=f"echo $BASHPID >{pid}.new; mv {pid}.new {pid}; exec sleep 99"
    )
    cancelled.prepare()
    step = cancelled.start_build()
    while not pid.exists() and step.poll() is None:
        time.sleep(0.05)
    assert regressing.check()["status"] == "in_progress"

    step.send_signal(number)
    cancelled.wait(step)
    cancelled.report()

    command_line = Path("/proc", pid.read_text().strip(), "cmdline")
    assert not (command_line.exists() and command_line.read_bytes())
    assert regressing.check()["conclusion"] == "failure"
    assert "cancelled" in regressing.check()["output"]["summary"]


def test_push_stores_the_baseline_and_a_merge_costs_no_build(project, job, tmp_path):
    build, builds = counting(tmp_path)
    pushed = project.repository.event(ref="refs/heads/main", after=git(project.folder, "rev-parse", "main"))

    assert not job("push", pushed, build=build).run().failed
    assert (builds(), project.repository.check_runs) == (1, [])

    pull = project.open_pull(prebuilt("scratch-grows", "head"))
    job("pull_request", pull.event(), build=build).run()
    assert builds() == 2

    job("push", merge_into_main(project, pull), build=build).run()
    assert builds() == 2


def test_push_uploads_its_scan_for_the_service(project, job):
    pushed = project.repository.event(ref="refs/heads/main", after=git(project.folder, "rev-parse", "main"))

    scan = Path(job("push", pushed, publisher="service").run().outputs["file"])

    assert (scan.name, len(json.loads(scan.read_text())["kernels"])) == ("scan.json", 3)


def test_fork_gets_summary_annotation_exit_code_and_artifact_but_never_sets_a_baseline(project, job, tmp_path):
    build, builds = counting(tmp_path)
    pull = project.open_pull(prebuilt("scratch-grows", "head"), fork=True)

    done = job("pull_request", pull.event(), build=build, key="gfx90a").run()

    assert done.statuses == [0, 0, 1]
    assert "m_flow::step" in done.job.summary
    assert "::error title=kernelbot::" in done.log
    assert done.outputs["artifact"] == "kernelbot-result-gfx90a"
    assert (done.workspace / ".kernelbot-upload/action.yml").is_file()
    assert (pull.comments, project.repository.check_runs) == ([], [])

    job("push", merge_into_main(project, pull), build=build).run()
    assert builds() == 3


def test_change_cannot_plant_the_upload_action(project, job, tmp_path):
    (tmp_path / "elsewhere").mkdir()
    git(project.folder, "switch", "--create", "change")
    (project.folder / ".kernelbot-upload").symlink_to(tmp_path / "elsewhere")

    done = job("pull_request", project.open_pull({}).event(), mode="build").run()

    assert list((tmp_path / "elsewhere").iterdir()) == []
    assert "actions/upload-artifact@" in (done.workspace / ".kernelbot-upload/action.yml").read_text()


def test_cache_can_be_turned_off(regressing, job, tmp_path):
    build, builds = counting(tmp_path)
    for _ in range(2):
        job("pull_request", regressing.event(), build=build, cache_dir="none").run()
    assert builds() == 4


@pytest.mark.parametrize(
    ("inputs", "fails", "checks", "uploads"),
    [
        ({}, False, 1, False),
        ({"fail_job": "always"}, True, 1, False),
        ({"mode": "build"}, True, 0, True),
        ({"mode": "build", "fail_job": "never"}, False, 0, True),
        ({"publisher": "service"}, False, 0, True),
    ],
)
def test_job_fails_only_where_no_check_carries_the_verdict(project, regressing, job, inputs, fails, checks, uploads):
    done = job("pull_request", regressing.event(), **inputs).run()

    assert done.outputs["verdict"] == "fail"
    assert done.failed == fails
    assert len(project.repository.check_runs) == len(regressing.comments) == checks
    assert ("artifact" in done.outputs) == uploads


@pytest.mark.parametrize(("side", "fails"), [("base", False), ("head", True)])
def test_missing_permission_is_named_and_the_job_becomes_the_gate(project, job, side, fails):
    pull = project.open_pull(prebuilt("scratch-grows", side))

    done = job("pull_request", pull.event(), READ).run()

    assert "checks: write" in done.log
    assert done.failed == fails


@pytest.mark.parametrize("event_name", ["pull_request_target", "workflow_run", "issue_comment"])
def test_building_is_refused_where_the_secrets_are(project, regressing, job, tmp_path, event_name):
    build, builds = counting(tmp_path)
    payloads = {"workflow_run": regressing.run().finish(), "issue_comment": regressing.say("/kernelbot accept Why")}

    done = job(event_name, payloads.get(event_name, regressing.event()), build=build).run()

    assert done.statuses == [2]
    assert f"does not build under `{event_name}`" in done.log
    assert (builds(), project.repository.check_runs) == (0, [])


@pytest.mark.parametrize(("publisher", "lacks_a_workflow"), [("action", True), ("service", False)])
def test_build_jobs_summary_advises_what_its_publisher_hears(regressing, job, publisher, lacks_a_workflow):
    summary = job("pull_request", regressing.event(), mode="build", publisher=publisher).run().job.summary

    assert "/kernelbot accept" in summary
    assert ("That works only once" in summary) == lacks_a_workflow


def test_comments_commands_work_in_a_clone_that_lacks_the_test_merge(project, regressing, job, tmp_path):
    job("pull_request", regressing.event()).run()
    git(project.folder, "switch", "main")
    git(tmp_path, "clone", "--no-local", project.folder, "clone")
    body = regressing.comments[0]["body"]
    fetch, compare = re.search("```text\n(.*)\n(.*)\n```", body).groups()
    explain = re.search(f"`{fetch}` · `(kernelbot explain .*?)`", body)[1]

    def run(command):
        return kernelbot(*shlex.split(command)[1:], cwd=tmp_path / "clone")

    assert "is not a commit" in run(compare).stderr
    git(tmp_path / "clone", *shlex.split(fetch)[1:])
    assert "1 GPU kernel regressed" in run(compare).stdout
    assert "m_flow::step" in run(explain).stdout


def test_other_labels_leave_the_check_alone(regressing, job):
    job("pull_request", regressing.event()).run()

    regressing.label("documentation")

    assert not job("workflow_run", regressing.label_run(), mode="accept").run().failed
    assert regressing.check()["conclusion"] == "failure"


@pytest.mark.parametrize("name", ["prepare", "setup"])
def test_token_in_an_input_is_published_nowhere(regressing, job, name):
    done = job("pull_request", regressing.event(), **{name: "true swordfish"}).run()

    assert done.outputs["verdict"] == "fail"
    assert "swordfish" not in json.dumps([done.result(), regressing.check(), regressing.comments, done.job.summary])


@pytest.mark.parametrize("fork", [False, True])
def test_credential_reaches_prepare_alone_and_never_a_forks(project, job, tmp_path, fork):
    pull = project.open_pull({"README": "Only words."}, fork=fork)
    search = (
        f"cat /proc/$PPID/environ - <(env) >>{tmp_path}/build; grep -rs swordfis[h] $RUNNER_TEMP >>{tmp_path}/build"
    )
    inputs = {"prepare": f"echo $MIRROR | tee {tmp_path}/prepare", "build": f"{search} || true; cp kernels.bin app"}

    done = job("pull_request", pull.event(), env={"MIRROR": "swordfish"}, prepare_secret="MIRROR", **inputs).run()

    assert (done.outputs["verdict"], (tmp_path / "prepare").read_text()) == ("pass", "\n" if fork else "swordfish\n")
    assert "swordfish" not in done.log + (tmp_path / "build").read_text()


def test_write_token_is_no_credential(regressing, job):
    careless = job("pull_request", regressing.event(), prepare="true", prepare_secret="MIRROR")
    careless.env = {"MIRROR": f"Bearer {careless.token}"}

    assert "holds the token that writes the check" in careless.run().log
    assert regressing.check()["conclusion"] == "failure"


def test_stored_credentials_are_warned_of(hub, regressing, job):
    careless = job("pull_request", regressing.event())
    git(careless.workspace, "config", f"http.{hub.web_url}/.extraheader", "AUTHORIZATION: basic c2VjcmV0")

    careless.prepare()

    assert "persist-credentials: false" in careless.log
    assert "c2VjcmV0" not in Path(careless.outputs["run"], "repository/.git/config").read_text()


def test_prebuilt_binary_and_saved_scan_are_judged_under_the_target_branchs_policy(project, job, tmp_path):
    base, head = case("scratch-grows")
    kernelbot("scan", base, "--format=json", "-o", tmp_path / "base.json")
    project.commit({".kernelbot.toml": ""})
    pull = project.open_pull({".kernelbot.toml": "[policy]\nreport-only = true"})

    done = job(
        "pull_request", pull.event(), build="", container="docker", base=str(tmp_path / "base.json"), head=str(head)
    ).run()

    assert (done.outputs["regressed"], pull.check()["conclusion"]) == ("1", "failure")
    assert done.result()["settings_edited"]


def test_prebuilt_binaries_are_timed_from_the_workflows_own_traces(project, job, tmp_path):
    pull, inputs = project.open_pull({"README": "Only words."}), {}
    for side, binary, milliseconds in zip(("base", "head"), timing.TWIN, (1, 3), strict=True):
        inputs |= {side: str(binary), f"{side}_runs": str(tmp_path / side)}
        for run in range(6):
            launches = (f"slower_25,{at * 10**7},{at * 10**7 + milliseconds * 10**6}\n" for at in range(9))
            (tmp_path / side / str(run)).mkdir(parents=True)
            (tmp_path / side / str(run) / "trace.csv").write_text("Name,Start,End\n" + "".join(launches))

    result = job("pull_request", pull.event(), **inputs).run().result()

    assert (result["findings"][0]["code"], pull.check()["conclusion"]) == ("slower", "failure")


def test_prebuilt_binary_that_is_missing_is_an_error(regressing, job):
    job("pull_request", regressing.event(), base="kernels.bin", head="not-built").run()

    assert regressing.check()["conclusion"] == "failure"
    assert "not-built" in regressing.check()["output"]["summary"]


def test_prebuilt_binaries_keep_their_proof_of_the_flag(regressing, job):
    base, head = (str(cliff.FIXTURES[name]) for name in ("12-flagged", "16-flagged"))

    stabilize = job("pull_request", regressing.event(), base=base, head=head).run().result()["stabilize"]

    assert (stabilize["base"], stabilize["head"]) == ("applied", "applied")
