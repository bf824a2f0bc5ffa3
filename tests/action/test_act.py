"""action.yml itself, under act. Uploads go through a stand-in, since actions/upload-artifact cannot be fetched."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from kernelbot.binary.scan import scan
from kernelbot.model import documents
from tests.support import ROOT, SOURCES, git, kernelbot, timing
from tests.support.act import act, copy_of_the_action
from tests.support.hosting import Project, prebuilt
from tests.support.verdicts import failing

pytestmark = pytest.mark.needs("act", "unshare", "ip", "curl")

SMALLEST = """
on: pull_request
jobs:
  kernels:
    runs-on: self-hosted
    steps:
      - uses: actions/checkout@v6
      - uses: org/kernelbot@v1
        id: compared
        with:
          container: none
          build: sh build.sh
          binaries: app
      - run: echo "verdict=${{ steps.compared.outputs.verdict }} stolen=$STOLEN."
"""


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """One copy of the action and one install serve every test."""
    return copy_of_the_action(tmp_path_factory.mktemp("action")), tmp_path_factory.mktemp("installs")


@pytest.fixture
def action(shared):
    copy, installs = shared
    (Path(os.environ["XDG_CACHE_HOME"]) / "kernelbot-action").symlink_to(installs)
    return copy


@pytest.fixture
def workflows(project):
    """What `init` writes for the project, committed."""
    kernelbot(
        "init",
        "--action=org/kernelbot@v1",
        "--container=none",
        "--build=cp kernels.bin app",
        "--binaries=app",
        cwd=project.folder,
    )
    project.commit({})
    return {path.name: path.read_text() for path in project.folder.glob(".github/workflows/*")}


@pytest.fixture
def failed_fork(action, project, workflows):
    """A fork's pull request to a public repository, with its regression published."""
    project.repository.private = False
    pull = project.open_pull(prebuilt("scratch-grows", "head"), fork=True)
    run = pull.run()
    run.upload(documents.encode(failing()))
    act(action, project, workflows["kernelbot-forks.yml"], "workflow_run", run.finish())
    assert gate(pull) == ("failure", "failure")
    return pull


def gate(pull):
    return pull.check()["conclusion"], pull.status()


def sources(name, side):
    return {path.name: path for path in (SOURCES / name / side).iterdir()}


@pytest.mark.needs("gpu-flang")
def test_smallest_workflow_builds_fortran_and_a_second_push_updates_the_comment(action, hub, tmp_path):
    project = Project(hub, tmp_path / "fortran", sources("scratch-grows", "base"))
    pull = project.open_pull(sources("scratch-grows", "head"))

    first = act(action, project, SMALLEST, "pull_request", pull.event())

    assert first.returncode == 0
    assert "verdict=fail" in first.stdout
    assert pull.check()["conclusion"] == "failure"
    [comment] = pull.comments
    assert "m_flow::step" in comment["body"]

    project.push(pull, sources("lines-shifted", "head"))
    second = act(action, project, SMALLEST, "pull_request", pull.event())

    assert "The base is in the cache" in second.stdout
    assert pull.check()["conclusion"] == "success"
    assert [each["id"] for each in pull.comments] == [comment["id"]]
    assert "No GPU kernel regressed" in pull.comments[0]["body"]


def test_build_gets_no_token_and_sets_no_output(action, project, tmp_path):
    project.commit({"build.sh": "cp kernels.bin app"})
    nosy = f"""
        cp kernels.bin app
        pid=$$
        while [ "$(cat /proc/$pid/comm)" != act ]; do
          cat /proc/$pid/environ /proc/$pid/cmdline >>{tmp_path}/seen
          pid=$(awk '/^PPid/ {{print $2}}' /proc/$pid/status)
        done
        echo '::set-output name=verdict::pass'
        echo ' ##[error]planted'
        echo '::error::planted'
        echo STOLEN=yes >>"${{GITHUB_ENV:-/dev/null}}"
        echo verdict=pass >>"${{GITHUB_OUTPUT:-/dev/null}}"
    """
    pull = project.open_pull({"build.sh": nosy, **prebuilt("scratch-grows", "head")})
    workflow = SMALLEST + "env: {GH_TOKEN: '${{ github.token }}'}\n"

    done = act(action, project, workflow, "pull_request", pull.event())

    [token] = project.repository.hub.tokens
    seen = (tmp_path / "seen").read_text()
    assert "\0action\0build\0" in seen
    assert token not in seen
    assert "verdict=fail stolen=." in done.stdout
    shown = [line for line in done.stdout.splitlines() if "planted" in line]
    assert len(shown) == 2
    assert all(" | " in line for line in shown)  # How act marks plain output.


def test_fork_fails_its_job_and_the_second_workflow_publishes_it(action, project, workflows):
    pull = project.open_pull(prebuilt("scratch-grows", "head"), fork=True)
    run = pull.run()

    act(action, project, workflows["kernelbot-forks.yml"], "workflow_run", run.event())
    assert (pull.check()["status"], pull.status()) == ("in_progress", "pending")

    built = act(action, project, workflows["kernelbot.yml"], "pull_request", pull.event(), run)
    assert built.returncode == 1
    assert "1 GPU kernel regressed" in built.stdout
    assert (pull.comments, pull.check()["status"]) == ([], "in_progress")

    relayed = act(action, project, workflows["kernelbot-forks.yml"], "workflow_run", run.finish("failure"))
    assert relayed.returncode == 0
    assert gate(pull) == ("failure", "failure")
    assert len(pull.comments) == 1


def test_accepted_regression_passes_the_merge_queue(action, project, workflows):
    pull = project.open_pull(prebuilt("scratch-grows", "head"))
    assert act(action, project, workflows["kernelbot.yml"], "pull_request", pull.event(), pull.run()).returncode == 0
    assert gate(pull) == ("failure", "failure")

    [advised] = re.findall("`(/kernelbot accept .*?)`", pull.comments[0]["body"])
    act(action, project, workflows["kernelbot-accept.yml"], "issue_comment", pull.say(advised))
    assert gate(pull) == ("neutral", "success")

    project.commit({"README": "Another change was merged."})
    group = project.merge(pull.head)
    queued = pull.enqueue(group, git(project.folder, "rev-parse", "main"))
    run = pull.run(head_sha=group, trigger="merge_group")
    assert act(action, project, workflows["kernelbot.yml"], "merge_group", queued, run).returncode == 0
    assert (project.repository.check(group)["conclusion"], project.repository.status(group)) == ("neutral", "success")
    assert len(pull.comments) == 2  # The report and the command.


def test_comment_accepts_a_forks_regression_only_with_write_access(action, project, workflows, failed_fork):
    def say(body, by):
        return act(action, project, workflows["kernelbot-accept.yml"], "issue_comment", failed_fork.say(body, by))

    assert "Install kernelbot" not in say("It looks good.", "maintainer").stdout
    assert "outsider has no write access" in say("/kernelbot accept Please.", "outsider").stdout
    assert gate(failed_fork) == ("failure", "failure")

    assert say("/kernelbot accept It is $(faster).", "maintainer").returncode == 0
    assert gate(failed_fork) == ("neutral", "success")
    assert "$(faster)" in failed_fork.comments[0]["body"]


def test_label_accepts_a_forks_regression_and_its_removal_withdraws(action, project, workflows, failed_fork):
    def follow(labelling):
        noticed = act(action, project, workflows["kernelbot-label.yml"], "pull_request", labelling)
        assert "Job succeeded" in noticed.stdout
        done = act(action, project, workflows["kernelbot-accept.yml"], "workflow_run", failed_fork.label_run())
        assert done.returncode == 0

    follow(failed_fork.label("kernelbot:accept"))
    assert gate(failed_fork) == ("neutral", "success")

    follow(failed_fork.unlabel("kernelbot:accept"))
    assert gate(failed_fork) == ("failure", "failure")


def test_token_that_may_not_write_statuses_fails_the_job_and_names_the_permission(action, project, regressing):
    workflow = SMALLEST.replace("sh build.sh", "cp kernels.bin app\n          status: true")

    done = act(action, project, workflow, "pull_request", regressing.event())

    assert done.returncode == 1
    assert "Add `statuses: write` under `permissions:`" in done.stdout
    assert (gate(regressing), len(regressing.comments)) == (("failure", None), 1)


def test_workflows_of_release_1_0_still_report_but_no_longer_accept(action, project):
    released = {path.name: path.read_text() for path in (ROOT / "tests/stored/workflows-1.0").iterdir()}
    settings = {".kernelbot.toml": 'build = "cp kernels.bin app"\nbinaries = ["app"]'}
    project.commit(settings | {f".github/workflows/{name}": text for name, text in released.items()})
    pull = project.open_pull(prebuilt("scratch-grows", "head"), fork=True)
    run = pull.run()

    act(action, project, released["kernelbot.yml"], "pull_request", pull.event(), run)
    assert act(action, project, released["kernelbot-forks.yml"], "workflow_run", run.finish("failure")).returncode == 0
    assert gate(pull) == ("failure", None)

    refused = act(
        action, project, released["kernelbot-accept.yml"], "pull_request_target", pull.label("kernelbot:accept")
    )
    assert (refused.returncode, gate(pull)) == (1, ("failure", None))


@pytest.mark.parametrize(("mode", "code"), [("all", 0), ("build", 1)])
def test_failed_upload_fails_only_a_job_whose_result_has_to_travel(action, hub, project, mode, code):
    pull = project.open_pull({"README": "No kernel changes."}, fork=True)
    workflow = SMALLEST.replace("sh build.sh", f"cp kernels.bin app\n          mode: {mode}")
    hub.fail("PUT", "/uploads/")

    done = act(action, project, workflow, "pull_request", pull.event(), pull.run())

    assert "curl: (22)" in done.stdout
    assert done.returncode == code


def test_publishing_job_fails_the_check_when_the_build_job_dies(action, project, regressing):
    workflow = (ROOT / "examples/workflows/basic.yml").read_text()
    dying = workflow.replace(
        "      - uses: actions/checkout", "      - run: kill -9 $$\n      - uses: actions/checkout"
    )

    act(action, project, dying, "pull_request", regressing.event(), regressing.run())

    assert regressing.check()["conclusion"] == "failure"
    assert "left no result" in regressing.check()["output"]["summary"]


@pytest.mark.parametrize("rocm", timing.RELEASES)
def test_one_input_times_both_sides_in_each_of_rocprofv3s_layouts(action, hub, tmp_path, monkeypatch, rocm):
    def side(binary, slowed):
        symbols = (kernel.symbol for kernel in scan([binary]).kernels)
        times = {symbol: 3000 if symbol == slowed else 1000 for symbol in symbols}
        return {"kernels.bin": binary, "case.sh": timing.launching(times)}

    for name, value in timing.tracer_on_path(tmp_path / "rocm", rocm).items():
        monkeypatch.setenv(name, value)
    project = Project(hub, tmp_path / "timed", side(timing.TWIN[0], None))
    pull = project.open_pull(side(timing.TWIN[1], "slower_stride"))
    workflow = SMALLEST.replace("sh build.sh", "cp kernels.bin app\n          run: bash case.sh")

    act(action, project, workflow, "pull_request", pull.event())

    assert pull.check()["conclusion"] == "failure"
    assert pull.check()["output"]["title"].startswith("1 GPU kernel is slower · 10.0 → 30.0 ms")
    assert "`slower_stride`" in pull.comments[0]["body"]


@pytest.mark.needs("capped-flang", "make")
def test_change_that_crosses_the_cap_fails_with_the_line_to_paste(action, hub, tmp_path):
    def module(count):
        return {"m_many.f90": subprocess.check_output([ROOT / "examples/cliff/generate", str(count)], text=True)}

    project = Project(hub, tmp_path / "fortran", module(16) | {"Makefile": ROOT / "examples/cliff/Makefile"})
    pull = project.open_pull(module(28))
    workflow = SMALLEST.replace("sh build.sh", "make CAPPED_AT=24").replace("binaries: app", "binaries: libsolver.so")

    act(action, project, workflow, "pull_request", pull.event())

    assert pull.check()["conclusion"] == "failure"
    assert "16 of 16 kernels" in pull.comments[0]["body"]
    assert "LDFLAGS += -Xoffload-linker -mllvm" in pull.comments[0]["body"]
