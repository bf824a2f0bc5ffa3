"""`compare` in a project that has a compiler cache of its own."""

import pytest

from tests.support import commit, compiler_caches, git
from tests.support.compiler_caches import TWO_FILES, hip_build, kernel, reuse
from tests.support.projects import compare

pytestmark = pytest.mark.needs("gpu-hip")


@pytest.mark.parametrize("program", ["ccache", "sccache"])
def test_sides_and_runs_share_objects_and_confirm_takes_none(tmp_path, monkeypatch, program):
    compiler_caches.put_on_path(monkeypatch, tmp_path / "bin")
    root = tmp_path / "project"
    commit(root, TWO_FILES)
    git(root, "switch", "-c", "change")
    commit(root, {"b.hip": kernel("b").replace("SIZE", "400")})
    flags = ["--build", hip_build(program), "--binaries", "app", "--stabilize", "off", "--work-dir", tmp_path / "work"]

    first, second = compare(root, *flags), compare(root, *flags, "--confirm")

    assert (reuse(first["stderr"]), reuse(second["stderr"])) == ([(0, 2), (1, 2)], [(2, 2)])
    assert second["stderr"].count("Building the") == 3
    for result in (first, second):
        pairs = sorted((pair["head"]["file"], pair["status"], pair["edited"]) for pair in result["pairs"])
        assert pairs == [("a.hip", "unchanged", False), ("b.hip", "regressed", True)]
    assert list((tmp_path / "work").iterdir()) == []
