import os
import subprocess
import sys
import threading

import pytest

from kernelbot.build.shell.job import Stopped
from kernelbot.model.errors import KernelbotError
from kernelbot.pipeline.sandbox import isolated
from kernelbot.pipeline.sandbox.container import Container
from kernelbot.pipeline.sandbox.isolated import Site, Task
from tests.support import commit
from tests.support.projects import eventually, is_running


@pytest.fixture
def task(tmp_path):
    base = commit(tmp_path / "project", {"README": "Base"})
    return Task(
        tmp_path / "project", base, commit(tmp_path / "project", {"README": "Head"}), options=("--binaries=app",)
    )


def engine(tmp_path, script):
    """A `docker` that only runs `script`."""
    (tmp_path / "docker").write_text(f"#!/bin/sh\n{script}\n")
    (tmp_path / "docker").chmod(0o755)
    return {"PATH": f"{tmp_path}:{os.environ['PATH']}"}


def test_build_gets_the_given_environment_and_not_the_callers(task, tmp_path, monkeypatch):
    monkeypatch.setenv("OF_THE_CALLER", "1")
    site = Site(tmp_path / "site", {"PATH": os.environ["PATH"], "GIVEN": "1", "GITHUB_TOKEN": "x"}, print)

    isolated.compare(task._replace(options=(*task.options, "--build=env")), site)

    names = {line.partition("=")[0] for line in isolated.logs(site)[-1].read_text().splitlines()}
    assert names & {"OF_THE_CALLER", "GIVEN", "GITHUB_TOKEN"} == {"GIVEN"}


def test_childs_refusal_is_raised_in_its_own_words(task, tmp_path):
    with pytest.raises(KernelbotError, match=r"^`build` is not set"):
        isolated.compare(task, Site(tmp_path / "site", os.environ, print))


def test_build_ends_when_the_caller_is_killed_outright(task, tmp_path):
    pid, work = tmp_path / "pid", tmp_path / "work"
    options = (*task.options, f"--build=sleep 600 & echo $! >{pid}; wait", f"--work-dir={work}")
    script = f"""
import os
from pathlib import PosixPath
from kernelbot.pipeline.sandbox.isolated import Site, Task, compare
compare({task._replace(options=options)!r}, Site({tmp_path / "site"!r}, os.environ, print))
"""
    with subprocess.Popen([sys.executable, "-c", script]) as caller:
        eventually(lambda: pid.exists() and pid.read_text())
        caller.kill()

    eventually(lambda: not is_running(pid) and not any(work.iterdir()))


def test_container_that_is_killed_gives_no_result(task, tmp_path):
    site = Site(
        tmp_path / "site", engine(tmp_path, "echo Out of memory; exit 137"), print, Container("docker", "image")
    )

    with pytest.raises(KernelbotError, match=r"exited with 137.*Out of memory"):
        isolated.compare(task, site)


def test_cancelling_removes_the_container(task, tmp_path):
    environment = engine(
        tmp_path, f'echo "$@" >>{tmp_path}/commands; [ "$1" = rm ] || {{ echo started; exec sleep 99; }}'
    )
    cancel = threading.Event()
    site = Site(tmp_path / "site", environment, lambda _: cancel.set(), Container("docker", "image"), cancel)

    with pytest.raises(Stopped):
        isolated.compare(task, site)

    run, remove = map(str.split, (tmp_path / "commands").read_text().splitlines())
    assert remove == ["rm", "--force", run[run.index("--name") + 1]]
