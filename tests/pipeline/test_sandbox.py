import os
import subprocess
import sys
import threading

import pytest
from msgspec.structs import replace

from kernelbot.build.shell.job import Stopped
from kernelbot.model.errors import KernelbotError
from kernelbot.pipeline.request import Request
from kernelbot.pipeline.sandbox import host
from kernelbot.pipeline.sandbox.container import Container
from kernelbot.pipeline.sandbox.site import Site
from tests.support import commit
from tests.support.projects import eventually, is_running


@pytest.fixture
def task(tmp_path):
    base = commit(tmp_path / "project", {"README": "Base"})
    head = commit(tmp_path / "project", {"README": "Head"})
    return Request(tmp_path / "project", base, head, overrides={"binaries": ["app"]})


def given(task, **overrides):
    return replace(task, overrides=task.overrides | overrides)


def engine(tmp_path, script):
    """A `docker` that only runs `script`."""
    (tmp_path / "docker").write_text(f"#!/bin/sh\n{script}\n")
    (tmp_path / "docker").chmod(0o755)
    return {"PATH": f"{tmp_path}:{os.environ['PATH']}"}


def test_build_gets_the_given_environment_and_not_the_callers(task, tmp_path, monkeypatch):
    monkeypatch.setenv("OF_THE_CALLER", "1")
    site = Site(tmp_path / "site", {"PATH": os.environ["PATH"], "GIVEN": "1", "GITHUB_TOKEN": "x"}, print)

    host.compare(given(task, build="env"), site)

    names = {line.partition("=")[0] for line in site.logs()[-1].read_text().splitlines()}
    assert names & {"OF_THE_CALLER", "GIVEN", "GITHUB_TOKEN"} == {"GIVEN"}


def test_childs_refusal_is_raised_in_its_own_words(task, tmp_path):
    with pytest.raises(KernelbotError, match=r"^`build` is not set"):
        host.compare(task, Site(tmp_path / "site", os.environ, print))


def test_build_ends_when_the_caller_is_killed_outright(task, tmp_path):
    pid, work = tmp_path / "pid", tmp_path / "work"
    request = given(task, build=f"sleep 600 & echo $! >{pid}; wait", work_dir=str(work))
    script = f"""
import os
from pathlib import PosixPath
from kernelbot.pipeline.request import Request
from kernelbot.pipeline.sandbox.host import Site, compare
compare({request!r}, Site({tmp_path / "site"!r}, os.environ, print))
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
        host.compare(task, site)


def test_cancelling_removes_the_container(task, tmp_path):
    environment = engine(
        tmp_path, f'echo "$@" >>{tmp_path}/commands; [ "$1" = rm ] || {{ echo started; exec sleep 99; }}'
    )
    cancel = threading.Event()
    site = Site(tmp_path / "site", environment, lambda _: cancel.set(), Container("docker", "image"), cancel)

    with pytest.raises(Stopped):
        host.compare(task, site)

    run, remove = map(str.split, (tmp_path / "commands").read_text().splitlines())
    assert remove == ["rm", "--force", run[run.index("--name") + 1]]
