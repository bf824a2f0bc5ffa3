"""One run of a project's case, under the stand-in for rocprofv3."""

import shlex
import shutil
import subprocess
import sys
import threading

import pytest

from kernelbot.builds.shell.job import Stopped
from kernelbot.timing import running
from kernelbot.timing.lock import GpuBusy, gpu_lock
from kernelbot.timing.running import Case, run_once
from tests.support.timing import RELEASES, launching, tracer_on_path

CASE = launching({"_Z4axpyPd": 200, "MEMORY_COPY_HOST_TO_DEVICE": 50})


@pytest.fixture
def run(tmp_path, monkeypatch):
    def once(command, rocm="7.0", log=None, **case):
        for name, value in tracer_on_path(tmp_path / "bin", rocm).items() if rocm else ():
            monkeypatch.setenv(name, value)
        (tmp_path / "check out").mkdir(exist_ok=True)
        outcome = run_once(Case(command, **case), tmp_path / "check out", tmp_path / "work dir", log=log)
        assert list((tmp_path / "work dir").iterdir()) == []
        return outcome

    return once


@pytest.mark.parametrize("rocm", RELEASES)
def test_case_is_wrapped_in_each_release_of_the_tracer(rocm, run):
    summary = run(CASE, rocm)

    assert [(each.name, each.launches, each.seconds) for each in summary.kernels] == [("_Z4axpyPd", 10, 0.002)]
    assert (summary.copies.seconds, summary.target, summary.gpu) == (0.0005, "gfx90a", "Stand-in GPU")
    assert summary.wall > 0


def test_case_runs_in_the_checkout_after_setup_through_the_launcher_and_never_on_the_cpu(run, tmp_path):
    command = f'echo "$CHOSEN $LAUNCHED $OMP_TARGET_OFFLOAD" >seen; {CASE}'
    run(command, setup="export CHOSEN=rocm OMP_TARGET_OFFLOAD=DEFAULT", launcher="env LAUNCHED=yes bash")
    assert (tmp_path / "check out/seen").read_text() == "rocm yes MANDATORY\n"


def test_case_that_names_the_folder_is_not_wrapped_and_finds_it_empty_each_time(run):
    command = 'cd "$KERNELBOT_TRACE"; test -z "$STAND_IN_LAUNCHES$(ls -A)"; printf "name,start,end\\nk,0,3000" >own.csv'
    assert [run(command).kernels[0].seconds for _ in range(2)] == [3e-6, 3e-6]


def test_ranks_that_the_case_traces_itself_add_up(run):
    rank = f'rocprofv3 --kernel-trace -d "$KERNELBOT_TRACE" -- bash -c {shlex.quote(CASE)}'
    summary = run(f"for rank in 1 2 3; do {rank}; done")
    assert (summary.processes, summary.kernels[0].launches) == (3, 30)


@pytest.mark.parametrize(
    ("command", "cause", "words"),
    [
        (f"{CASE}; exit 3", "failed", "exited with status 3"),
        (f"false; {CASE}", "failed", "exited with status 1"),
        ("kill -SEGV $$", "failed", "was ended by SIGSEGV"),
        ("true", "no-trace", "left no trace of a GPU kernel"),
        ('printf "name,start,end\\nstep,0,3000\\nst" >"$KERNELBOT_TRACE/1.csv"', "bad-trace", "line 3 is cut short"),
        (': >"$KERNELBOT_TRACE/1_results.db"', "bad-trace", "$KERNELBOT_TRACE/1_results.db is empty"),
    ],
)
def test_run_that_goes_wrong_names_its_cause(command, cause, words, run):
    failure = run(command)
    assert (failure.cause, words in failure.summary) == (cause, True), failure


def test_hang_is_asked_to_end_before_it_is_killed(run, tmp_path):
    # The shell outlives its child, which may get the signal first.
    failure = run(": $KERNELBOT_TRACE; trap ': >asked; exit' TERM; while :; do sleep 1 & wait; done", limit="3s")
    assert (failure.cause, (tmp_path / "check out/asked").exists()) == ("timeout", True)


@pytest.mark.skipif(bool(shutil.which("rocprofv3")), reason="This machine has the real one.")
def test_tracer_is_looked_for_in_rocm_too(run, tmp_path):
    setup = f"export ROCM_PATH={tmp_path}/rocm"
    assert run(CASE, rocm=None, setup=setup).cause == "no-tracer"
    tracer_on_path(tmp_path / "rocm/bin")
    assert run(CASE, rocm=None, setup=setup).kernels[0].launches == 10


def test_launcher_that_starts_nothing_is_not_the_programs_fault(run):
    failure = run(CASE, launcher="false")
    assert (failure.cause, failure.is_its_own) == ("machine", False)


def test_trace_on_a_full_disk_is_not_believed(run, monkeypatch):
    monkeypatch.setattr(running, "has_room", lambda folder: False)
    failure = run(CASE)
    assert (failure.cause, failure.summary) == ("machine", "the disk was full")


def test_secrets_are_masked_in_the_failure_and_the_log(run, tmp_path, monkeypatch):
    monkeypatch.setenv("DEPLOY_KEY", "correct-horse")
    (tmp_path / "key").write_text("correct-horse")
    command = f"echo got $(cat {tmp_path}/key) $LICENSE_KEY https://me:hunter22@example.invalid; exit 1"
    failure = run(command, setup="export LICENSE_KEY=$(echo elpats-yrettab | rev)", log=tmp_path / "run.log")

    assert "got *** *** https://me:***@example.invalid" in failure.log
    assert "got *** *** https://me:***@example.invalid" in (tmp_path / "run.log").read_text()


@pytest.mark.parametrize(
    ("first", "second", "waits"),
    [("", "", True), ("0", "", True), ("", "1", True), ("0,1", "1", True), ("GPU-a1", "0", True), ("0", "1", False)],
)
def test_jobs_wait_for_each_other_unless_they_have_different_gpus(first, second, waits, tmp_path):
    one, other = ({"KERNELBOT_LOCK_DIR": str(tmp_path), "ROCR_VISIBLE_DEVICES": each} for each in (first, second))
    with gpu_lock(one):
        try:
            with gpu_lock(other, limit=0):
                assert not waits
        except GpuBusy:
            assert waits
    with gpu_lock(other, limit=0):
        pass


def test_lock_is_open_to_other_users_and_freed_when_its_holder_is_killed(tmp_path):
    environ = {"KERNELBOT_LOCK_DIR": str(tmp_path)}
    hold = f"from kernelbot.timing.lock import *\nwith gpu_lock({environ}): print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", hold], umask=0o077, **pipes) as holder:
        holder.stdout.readline()
        with gpu_lock(environ, waiting=holder.kill, limit=60):
            assert holder.wait() == -9
    assert [path.stat().st_mode & 0o444 for path in tmp_path.iterdir()] == [0o444]


def test_wait_for_the_lock_can_be_stopped(tmp_path):
    environ, stop = {"KERNELBOT_LOCK_DIR": str(tmp_path)}, threading.Event()
    with gpu_lock(environ), pytest.raises(Stopped), gpu_lock(environ, waiting=stop.set, stop=stop):
        pass
