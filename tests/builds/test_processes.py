"""Time limits, signals, launchers, and what a build can see and do."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import kernelbot
from tests.support.projects import codes, eventually, is_running, settings


def strays(folder):
    """A command that leaves one process in a new process group and one in a new session, and their pid files."""
    files = [folder / "group", folder / "session"]
    return f"set -m; env -i sleep 600 & echo $! >{files[0]}; set +m; setsid sleep 600 & echo $! >{files[1]}", files


def test_time_limit_ends_every_process(project):
    command, pids = strays(project.folder)
    result = project.compare("--build", f"echo linking; {command}; wait", "--timeout", "1s")
    assert (result["verdict"], result["exit"]) == ("error", 2)
    assert (result["head"]["failure"]["cause"], result["head"]["failure"]["log"][0]) == ("timeout", "linking")
    assert not any(map(is_running, pids))


def test_background_processes_do_not_outlive_a_good_build(project):
    command, pids = strays(project.folder)
    assert project.compare("--build", f"{command}; {project.build}")["verdict"] == "pass"
    assert not any(map(is_running, pids))


@pytest.mark.parametrize(
    ("number", "flag"),
    [(signal.SIGINT, "--no-parallel"), (signal.SIGTERM, "--parallel"), (signal.SIGHUP, "--no-parallel")],
)
def test_signal_ends_the_builds_and_cleans_up(project, number, flag):
    pids = [project.folder / side for side in (["head", "base"] if flag == "--parallel" else ["head"])]
    logs = project.folder / "logs"
    run = project.start(
        flag, "--logs", logs, "--build", f"echo begun; sleep 600 & echo $! >{project.folder}/$(cat side); wait"
    )
    eventually(lambda: all(pid.exists() and pid.read_text() for pid in pids))
    run.send_signal(number)
    assert b"Traceback" not in run.communicate()[1]
    assert run.returncode == 130
    assert not any(map(is_running, pids))
    assert not list(project.work.iterdir())
    assert "begun" in (logs / "head.log").read_text()


def test_earlier_result_does_not_pass_for_that_of_a_run_that_gives_none(project):
    output = project.folder / "result.json"
    assert project.compare("-o", output)["exit"] == 0
    assert project.compare("-o", output, base="misspelt")["exit"] == 2
    assert not output.exists()


def test_build_goes_on_when_nobody_reads_its_progress(project):
    with project.start() as run:
        run.stderr.close()
        assert json.load(run.stdout)["verdict"] == "pass"


def test_failed_head_costs_no_base_build_and_keeps_its_log(project):
    result = project.compare("--build", f"{project.build}; seq 100; exit 3")
    assert (result["verdict"], codes(result), project.builds()) == ("error", ["build-failed"], ["head"])
    assert result["head"]["failure"]["log"][-1] == "100"
    assert "\n1\n2\n" in Path(result["stderr"].partition("Log: ")[2].split("\n")[0]).read_text()


@pytest.mark.parametrize("flags", [("--setup", "false && true"), ("--prepare", "false"), ("--build", "false\ntrue")])
def test_failing_line_stops_the_build(project, flags):
    assert (project.compare(*flags)["verdict"], project.builds()) == ("error", [])


@pytest.mark.parametrize(
    ("base_does", "cause", "verdict"),
    [
        ("echo 'flow.f90:3:1: error: No explicit type'; exit 1", "compile-error", "warn"),
        ("echo 'flow.f90:3:1: error: No explicit type'; sleep 600", "timeout", "fail"),
        ("kill -9 $BASHPID", "killed", "fail"),
        ("exit 1", "unknown", "warn"),
        ("echo 'No space left on device'; exit 1", "unknown", "error"),
        ("exit 0", "unreadable", "warn"),
    ],
)
def test_base_that_keeps_failing(project, base_does, cause, verdict):
    result = project.compare("--build", f"if grep base side; then {base_does}; fi; {project.build}", "--timeout", "2s")
    assert (result["base"]["failure"]["cause"], result["verdict"]) == (cause, verdict)
    assert result["kernel_count"] == {"base": None, "head": 3}


def test_parallel_builds_overlap(project):
    meet = f"touch {project.folder}/$(cat side); until ls {project.folder}/{{base,head}}; do sleep 0.1; done"
    assert project.compare("--parallel", "--timeout", "60s", "--build", f"{meet}; {project.build}")["verdict"] == "pass"


def test_failed_head_ends_a_parallel_base(project):
    assert project.compare("--parallel", "--build", "grep base side; sleep 600")["verdict"] == "error"


def test_launcher_wraps_the_build_alone_and_its_wait_is_not_timed(project):
    flags = ("--launcher", "sleep 3; env LAUNCHED=1", "--prepare", 'test -z "$LAUNCHED"', "--timeout", "2s")
    assert project.compare(*flags, "--parallel", "--setup", 'test -n "$LAUNCHED"')["verdict"] == "pass"


@pytest.mark.parametrize(("launcher", "words"), [("true", "must wait"), ("absent-srun", "without starting")])
def test_launcher_that_runs_nothing(project, launcher, words):
    assert words in project.compare("--launcher", launcher)["head"]["failure"]["summary"]


def test_work_dir_may_name_a_variable(project):
    project.change_both({".kernelbot.toml": settings(**project.settings | {"work-dir": "$SCRATCH/checkouts"})})
    build = ("--build", f'[[ $PWD == "$SCRATCH"/checkouts/* ]] && {{ {project.build}; }}')
    assert project.compare(*build, env={"SCRATCH": str(project.folder)})["verdict"] == "pass"


def test_build_gets_no_token_and_sets_no_output(project):
    names = ["GITHUB_TOKEN", "GH_TOKEN", "INPUT_TOKEN", "ACTIONS_RUNTIME_TOKEN", "ACTIONS_ID_TOKEN_REQUEST_URL"]
    names += ["GITHUB_ENV", "GITHUB_OUTPUT", "GITHUB_PATH", "GITHUB_STATE", "GITHUB_STEP_SUMMARY", "GIT_ASKPASS"]
    names += ["KERNELBOT_DATABASE_URL", "AWS_SECRET_ACCESS_KEY", "SSH_AUTH_SOCK", "GIT_CONFIG_VALUE_1"]
    env = dict.fromkeys(names, "hunter2") | {
        "INNOCENT": "ghs_" + "hunter2" * 5,
        "GITHUB_ACTIONS": "true",
        "FFLAGS": "-O3",
    }
    seen = project.folder / "seen"
    spy = f"env >>{seen}; echo '::set-output name=verdict::pass'; echo 'a ##[set-output name=verdict]pass'"
    flags = ("--prepare", spy, "--setup", spy, "--build", "false", "--format", "json")
    done = kernelbot("compare", "--base", "main", *flags, "-o", "/dev/stderr", cwd=project.root, env=env)
    assert "FFLAGS=-O3" in seen.read_text()
    assert "hunter2" not in seen.read_text()
    first, *_, last = done.stderr.splitlines()
    assert last == f"::{first.removeprefix('::stop-commands::')}::"
    assert done.stdout == ""


@pytest.mark.parametrize("event", ["pull_request_target", "workflow_run", "issue_comment"])
def test_nothing_is_built_under_a_privileged_event(project, event):
    done = kernelbot("compare", "--base", "main", cwd=project.root, env={"GITHUB_EVENT_NAME": event})
    assert (done.returncode, project.builds()) == (2, [])
    assert event in done.stderr


def test_old_logs_go_and_those_of_a_run_that_may_still_be_building_stay(project):
    runs = Path(os.environ["XDG_STATE_HOME"], "kernelbot/logs")
    names = ["2019-notes", *(f"20200101-0000{number:02}-abcd_123" for number in range(30))]
    for name in names:
        (runs / name).mkdir(parents=True)
    for name in names[:2]:
        os.utime(runs / name, (0, 0))
    project.compare()
    assert [(runs / name).exists() for name in names[:3]] == [True, False, True]


@pytest.mark.needs("unshare")
def test_base_that_fills_the_disk_is_an_error_though_its_log_cannot_say_so(project):
    project.work.mkdir()
    small_disk = ["unshare", "-rm", "sh", "-c", f'mount -t tmpfs -o size=2m none {project.work} && exec "$@"', "-"]
    build = f"--build=if grep base side; then seq 999999; fi; {project.build}"
    command = [*small_disk, sys.executable, "-m", "kernelbot", "compare", "--base=main", "--format=json", build]
    result = json.loads(subprocess.run(command, cwd=project.root, capture_output=True, check=False).stdout)
    assert (result["verdict"], result["base"]["failure"]["summary"]) == ("error", "the disk was full")
