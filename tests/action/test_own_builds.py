"""The action in a workflow that builds the project itself."""

import shutil

import pytest

from tests.support import git
from tests.support.hosting import Project
from tests.support.own_builds import FORTRAN, HIP, fortran, hip, pair_of, run
from tests.support.runner import ActionJob

pytestmark = pytest.mark.needs("gpu-hip", "gpu-flang")

ACCEPTED = "-attributor-max-iterations=512"  # Upstream LLVM lacks the real option.


@pytest.fixture
def project(hub, tmp_path):
    return Project(hub, tmp_path / "solver", hip()[0])


@pytest.fixture
def pull(project):
    project.commit({"README": "The test merge has this, and the pull request's own commit does not."})
    return project.open_pull(hip()[1])


def built(project, folder, commit):
    run(HIP, project.check_out(folder, commit))
    return folder / "app"


def annotated(pull):
    return [(one["path"], one["start_line"]) for one in pull.check()["annotations"]]


@pytest.mark.parametrize("commit", ["merge_commit", "head"])
def test_binaries_in_two_checkouts_are_annotated(project, pull, tmp_path, commit):
    job = ActionJob(project, tmp_path, "pull_request", pull.event(), base="base/app", head="head/app")
    built(project, job.workspace / "base", pull.base_commit)
    built(project, job.workspace / "head", getattr(pull, commit))

    result = job.run().result()

    assert (pull.check()["conclusion"], annotated(pull)) == ("failure", [("src/kernels.hip", 4)])
    assert "window[WIDTH]" in pull.check()["output"]["summary"]
    assert (result["base"]["commit"], result["head"]["commit"]) == (pull.base_commit, getattr(pull, commit))


def test_artifacts_of_other_jobs_take_the_named_sources_or_only_heads(project, pull, tmp_path):
    binaries = [built(project, tmp_path / commit, commit) for commit in (pull.base_commit, pull.merge_commit)]

    def compared(**inputs):
        job = ActionJob(project, tmp_path, "pull_request", pull.event(), base="base.so", head="head.so", **inputs)
        project.check_out(job.workspace / "old", pull.base_commit)
        for binary, name in zip(binaries, ("base.so", "head.so"), strict=True):
            shutil.copy(binary, job.workspace / name)
        return pair_of(job.run().result(), "smooth")

    assert compared(base_source="old", head_source=".")["arrays"][0]["declaration"] == "window[WIDTH]"
    alone = compared()
    assert (alone["base"]["file"], alone["head"]["file"], alone.get("edited")) == (None, "src/kernels.hip", None)
    assert compared(base_source=".", head_source="old")["head"]["file"] is None
    assert f"the checkout is at {pull.base_commit[:7]}" in pull.check()["output"]["summary"]


def test_flags_reach_the_workflows_own_build_step(hub, tmp_path):
    settings = f'compiler = "gpu-flang"\nstabilize-option = "{ACCEPTED}"\n'
    project = Project(hub, tmp_path / "solver", fortran()[0] | {".kernelbot.toml": settings})
    pull = project.open_pull(fortran()[1] | {".kernelbot.toml": 'stabilize = "off"\n'})
    exported = tmp_path / "exported"
    env = {"GITHUB_ENV": str(exported), "FCC_OVERRIDE_OPTIONS": "+-DOWN"}

    exporting = ActionJob(project, tmp_path, "pull_request", pull.event(), env=env, mode="flags").run()
    job = ActionJob(project, tmp_path, "pull_request", pull.event(), base="base/app", head="app")
    project.check_out(job.workspace / "base", git(project.folder, "rev-parse", "main"))
    for folder in (job.workspace / "base", job.workspace):
        run(f'while read -r line; do export "$line"; done <{exported}; {FORTRAN}', folder)
    stabilize = job.run().result()["stabilize"]

    assert (exporting.failed, stabilize["base"], stabilize["head"]) == (False, "applied", "applied")
    assert "FCC_OVERRIDE_OPTIONS=#+-DOWN ^" in exported.read_text()


def test_compiler_that_refuses_the_flag_gets_none_on_any_event(project, tmp_path):
    env = {"GITHUB_ENV": str(tmp_path / "exported")}
    event = project.repository.event(schedule="0 0 * * *")
    variables = {"GITHUB_SHA": git(project.folder, "rev-parse", "main")}

    job = ActionJob(
        project, tmp_path, "schedule", event, None, env, variables, mode="flags", compiler="gpu-flang"
    ).run()

    assert (job.failed, (tmp_path / "exported").read_text()) == (False, "KERNELBOT_LINK_FLAGS=\n")
    assert "does not take" in job.log
