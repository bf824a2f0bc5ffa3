"""The compiler cache of the service's builder, whose runs each have a new folder."""

import pytest

from tests.support import compiler_caches
from tests.support.built import BUILDER
from tests.support.compiler_caches import TWO_FILES, hip_build, kernel, reuse
from tests.support.projects import settings

pytestmark = pytest.mark.needs("gpu-hip")


def test_later_runs_reuse_the_bases_objects_but_a_fork_none_that_credentials_may_have_fetched(rig, monkeypatch):
    compiler_caches.put_on_path(monkeypatch, rig.folder / "programs")
    monkeypatch.setenv("MESH_TOKEN", "hush-hush")
    rig.configure(BUILDER + 'prepare-secret = ["MESH_TOKEN"]')
    gate = settings(build=hip_build("ccache"), binaries="app", stabilize="off")
    project = rig.project(TWO_FILES | {".kernelbot.toml": gate})

    for branch in ("first", "second"):
        rig.deliver("pull_request", project.open_pull({"b.hip": kernel(branch)}, branch=branch).event("opened"))
        rig.work()
    fork = project.open_pull({"b.hip": kernel("third")}, branch="third", fork=True)
    rig.deliver("pull_request", fork.event("opened"))
    rig.work()
    rig.deliver("issue_comment", fork.say(f"/kernelbot approve {fork.head}"))
    rig.work()

    logs = [run.log for run in sorted(rig.runs("build"), key=lambda run: run.id) if run.log]
    assert list(map(reuse, logs)) == [[(0, 2), (1, 2)], [(1, 2)], [(0, 2)]]
    assert list((rig.folder / "work").iterdir()) == []
