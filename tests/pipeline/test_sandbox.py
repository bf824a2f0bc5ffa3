import os
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import pytest
from msgspec.structs import replace

from kernelbot.builds.shell.job import Stopped
from kernelbot.model.errors import KernelbotError
from kernelbot.pipeline.request import Request
from kernelbot.pipeline.sandbox import host
from kernelbot.pipeline.sandbox.containers import Container
from kernelbot.pipeline.sandbox.site import Site
from tests.support import cliff, commit
from tests.support.projects import eventually, is_running


@pytest.fixture
def task(tmp_path):
    base = commit(tmp_path / "project", {"README": "Base"})
    head = commit(tmp_path / "project", {"README": "Head"})
    return Request(tmp_path / "project", base, head, overrides={"build": "true", "binaries": ["app"]})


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
    with pytest.raises(KernelbotError, match=r"^/dev/null/work cannot be made"):
        host.compare(given(task, work_dir="/dev/null/work"), Site(tmp_path / "site", os.environ, print))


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


def test_reply_of_another_kind_is_an_error(task, tmp_path):
    script = """for last; do :; done; echo '{"outcome": 1}' >$last/reply.json"""
    site = Site(tmp_path / "site", engine(tmp_path, script), print, Container("docker", "image"))

    with pytest.raises(KernelbotError, match="cannot be read"):
        host.compare(task, site)


def test_pull_request_and_its_merge_cost_one_build_for_each_treatment(project, tmp_path):
    build = f"{cliff.KIND}; echo $(cat side)-$kind >>{tmp_path}/builds; {cliff.BUILD}"
    project.change_both(cliff.sources(12))
    project.change(cliff.sources(16))
    overrides = {"build": build, "stabilize": "auto"}
    request = Request(project.root, project.base, project.head, overrides=overrides, cache=tmp_path / "cache")

    def site():
        return Site(Path(tempfile.mkdtemp(dir=tmp_path)), os.environ, print)

    assert host.compare(request, site(), own_branch=True).verdict == "warn"
    assert project.builds() == ["head-flagged", "base-flagged", "head-plain"]
    merged = replace(request, base=project.head, head=None)
    assert len(host.store_baseline(merged, site(), promote=True).kernels) == 16

    project.change(cliff.sources(28))
    assert host.compare(replace(merged, head=project.head), site()).verdict == "fail"
    assert project.builds() == ["head-flagged", "head-plain"]


def test_filed_head_is_no_baseline_off_the_default_branch(project, tmp_path):
    request = Request(project.root, project.base, project.head, cache=tmp_path / "cache")
    host.compare(request, Site(tmp_path / "one", os.environ, print), own_branch=True)
    project.builds()

    host.store_baseline(
        replace(request, base=project.head, head=None), Site(tmp_path / "two", os.environ, print), promote=False
    )

    assert project.builds() == ["head"]


@pytest.mark.parametrize("base_has_settings", [True, False])
def test_each_job_has_one_container_and_the_cache_takes_no_word_of_heads(project, tmp_path, base_has_settings):
    if not base_has_settings:
        project.change_both({".kernelbot.toml": None})
    project.change_settings(setup="true")
    # This engine isolates nothing. It notes each container's task and mounts.
    script = f"""for last; do :; done; echo "$*" >>{tmp_path}/mounts
        grep -o '"type":"[a-z]*ing"' $last/request.json | cut -d'"' -f4 >>{tmp_path}/tasks
        sed -i 's#"/kernelbot"#"{tmp_path}"#g' $last/request.json; exec {sys.executable} -m kernelbot sandbox $last"""
    site = Site(tmp_path / "site", engine(tmp_path, script), print, Container("docker", "image"))

    result = host.compare(Request(project.root, project.base, project.head, cache=tmp_path / "cache"), site)

    assert (tmp_path / "tasks").read_text().split() == ["probing", "probing", "building", "building", "inspecting"]
    assert (result.verdict, f"{tmp_path}/cache" in (tmp_path / "mounts").read_text()) == ("pass", False)
    assert (tmp_path / "cache/baselines").exists() == base_has_settings
