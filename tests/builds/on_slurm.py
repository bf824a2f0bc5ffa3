"""Launchers against a real Slurm. Only scripts/test-slurm runs these, since it starts the cluster."""

import signal
import subprocess

import pytest

from tests.support import case_repository
from tests.support.projects import Project, compare, eventually, is_running

both_launchers = pytest.mark.parametrize("launcher", ["srun", "sbatch --wait"])


def queue():
    return subprocess.run(["squeue", "-h", "-o", "%T"], capture_output=True, text=True, check=True).stdout.split()


@pytest.fixture
def project(tmp_path):
    yield Project(tmp_path)
    eventually(lambda: not queue())


@pytest.mark.needs("gpu-flang")
@pytest.mark.parametrize("launcher", ["srun", "sbatch --wait --export=PATH"])
def test_flag_and_source_mapping_survive_the_launcher(tmp_path, launcher):
    case_repository(tmp_path / "project", "scratch-grows")
    result = compare(
        tmp_path / "project",
        *("--build", 'test -n "$SLURM_JOB_ID" && sh build.sh', "--prepare", 'test -z "$SLURM_JOB_ID"'),
        *("--binaries", "app", "--launcher", launcher, "--parallel", "--work-dir", tmp_path / "shared"),
        "--stabilize-option=-attributor-max-iterations=512",
    )
    assert (result["stabilize"]["base"], result["stabilize"]["head"]) == ("applied", "applied")
    regressed = [pair["head"] for pair in result["pairs"] if pair["status"] == "regressed"]
    assert [(kernel["file"], kernel["line"]) for kernel in regressed] == [("flow.f90", 16)]


@both_launchers
def test_failure_shows_the_jobs_log(project, launcher):
    result = project.compare("--launcher", launcher, "--build", "echo no rule to make app; exit 2")
    assert result["head"]["failure"]["summary"] == "the build exited with status 2"
    assert "no rule to make app" in result["head"]["failure"]["log"]


def test_time_in_the_queue_does_not_count(project):
    assert project.compare("--launcher", "srun --begin=now+4", "--timeout", "2s", "--parallel")["verdict"] == "pass"


@pytest.mark.parametrize("launcher", ["srun", "sbatch --wait", "sbatch --wait -J named", "sbatch --wait --quiet"])
@pytest.mark.parametrize(("hold", "state"), [("", "RUNNING"), ("--begin=now+1hour", "PENDING")])
def test_cancelling_cancels_the_jobs(project, launcher, hold, state):
    run = project.start("--launcher", f"{launcher} {hold}", "--build", "sleep 600", "--parallel")
    eventually(lambda: queue() == [state, state])
    run.send_signal(signal.SIGTERM)
    assert run.wait() == 130
    eventually(lambda: not queue())
    assert not list(project.work.iterdir())


@both_launchers
def test_time_limit_cancels_the_job(project, launcher):
    pid = project.folder / "pid"
    result = project.compare("--launcher", launcher, "--build", f"echo $BASHPID >{pid}; sleep 600", "--timeout", "1s")
    assert result["head"]["failure"]["cause"] == "timeout"
    eventually(lambda: not is_running(pid))


@both_launchers
def test_job_that_slurm_ends_counts_as_killed(project, launcher):
    result = project.compare("--launcher", launcher, "--build", 'scancel "$SLURM_JOB_ID"; sleep 600')
    assert (result["verdict"], result["head"]["failure"]["cause"]) == ("error", "killed")


def test_sbatch_without_wait_is_explained_and_its_job_cancelled(project):
    result = project.compare("--launcher", "sbatch", "--build", "sleep 600")
    assert "sbatch --wait" in result["head"]["failure"]["summary"]


def test_refused_submission_shows_slurms_reason(project):
    result = project.compare("--launcher", "sbatch --wait -p absent")
    assert "invalid partition" in "\n".join(result["head"]["failure"]["log"])
