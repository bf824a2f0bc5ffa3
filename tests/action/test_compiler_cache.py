"""Who fills the compiler cache and who reads it. test_image.py has the mounts."""

import re

import pytest

from tests.support import compiler_caches, kernelbot
from tests.support.compiler_caches import CMAKE_BUILD, TWO_FILES, cmake_project, hip_build, hip_source, kernel, reuse
from tests.support.hosting import Project
from tests.support.runner import ActionJob

pytestmark = pytest.mark.needs("gpu-hip")

INPUTS = {"build": hip_build("ccache"), "binaries": "app", "stabilize": "off"}


@pytest.fixture(autouse=True)
def programs(monkeypatch, tmp_path):
    compiler_caches.put_on_path(monkeypatch, tmp_path / "bin")


@pytest.fixture
def project(hub, tmp_path):
    return Project(hub, tmp_path / "solver", TWO_FILES)


@pytest.mark.needs("cmake", "ninja")
def test_cmake_project_compiles_only_the_edited_file_and_keeps_its_causes(hub, tmp_path, real_hip):
    project, cache = Project(hub, tmp_path / "solver", cmake_project(2)), tmp_path / "cache"
    pull = project.open_pull({"src/part_1.hip": hip_source(1, length=400)})
    inputs = {"build": CMAKE_BUILD, "binaries": "build/libsolver.so", "cache_dir": str(cache)}

    done = ActionJob(project, tmp_path, "pull_request", pull.event(), **inputs).run()

    assert reuse(done.log) == [(0, 2), (1, 2)]
    pairs = [
        (pair["head"]["file"], pair["head"]["line"], pair["status"], pair["edited"]) for pair in done.result()["pairs"]
    ]
    assert sorted(pairs) == [("src/part_0.hip", 4, "unchanged", False), ("src/part_1.hip", 4, "regressed", True)]
    assert "window[400]" in pull.comments[0]["body"]

    assert len(list(cache.rglob("*.kernelbot"))) == 2  # The base's alone.
    assert kernelbot("cache", "--cache-dir", cache, "objects").stdout.splitlines()[1].split()[:2] == ["objects", "1"]
    assert "Removed objects: 1 entry" in kernelbot("cache", "--cache-dir", cache, "--clear", "objects").stdout
    assert list((cache / "objects").iterdir()) == []


def test_merged_change_is_built_again_so_that_the_next_one_finds_its_objects(project, tmp_path):
    def run(event_name, payload):
        return reuse(ActionJob(project, tmp_path, event_name, payload, **INPUTS).run().log)

    assert run("pull_request", project.open_pull({"b.hip": kernel("c")}).event()) == [(0, 2), (1, 2)]
    merged = project.commit({"b.hip": kernel("c")})
    assert run("push", project.repository.event(ref="refs/heads/main", after=merged)) == [(1, 2)]
    assert run("pull_request", project.open_pull({"a.hip": kernel("d")}, branch="next").event()) == [(1, 2)]


def test_projects_own_folder_keeps_its_own_bound_and_gets_only_the_bases_objects(project, tmp_path):
    own, log = tmp_path / "own", tmp_path / "ccache.log"
    env = {"CCACHE_DIR": str(own), "CCACHE_MAXSIZE": "77G", "CCACHE_LOGFILE": str(log)}
    pull = project.open_pull({"b.hip": kernel("c")})

    done = ActionJob(project, tmp_path, "pull_request", pull.event(), env=env, **INPUTS).run()

    assert (reuse(done.log), len(list(own.rglob("*.kernelbot")))) == ([(0, 2), (1, 2)], 2)
    assert set(re.findall(r"max_size = (\d+)", log.read_text())) == {"77"}


def test_folder_in_the_workspace_is_not_taken_for_the_projects_cache(project, tmp_path):
    pull = project.open_pull({"b.hip": kernel("c")})
    job = ActionJob(project, tmp_path, "pull_request", pull.event(), **INPUTS)
    job.env = {"CCACHE_DIR": str(job.workspace / ".ccache")}

    assert reuse(job.run().log) == [(0, 2), (1, 2)]
    assert not (job.workspace / ".ccache").exists()
