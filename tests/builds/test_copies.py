"""An edit goes unmeasured where the build compiles a copy of the file from outside its checkout."""

import pytest

from kernelbot.builds import record
from kernelbot.builds.copies import read_elsewhere
from kernelbot.builds.recipe import Measurement
from kernelbot.git.changes import changes
from kernelbot.git.repository import Repository
from tests.support import case_repository, commit, git
from tests.support.projects import codes, compare


@pytest.mark.parametrize(
    ("place", "text", "is_copy"),
    [
        ("installed/sizes.h", "old", True),
        ("installed/src/sizes.h", "older", True),
        ("installed/src/sizes.h", "new", False),
        ("library/sizes.h", "another's", False),
    ],
)
def test_a_namesake_is_a_copy_by_its_text_or_its_folders(tmp_path, place, text, is_copy):
    for version in "old", "new":
        commit(tmp_path / "project", {"src/sizes.h": version})
    (outside := tmp_path / place).parent.mkdir(parents=True)
    outside.write_text(text)
    store, head = Repository(tmp_path / "project"), Measurement(outside=record.digests([str(outside)]))

    found = read_elsewhere(store, list(changes(store, "HEAD~1", "HEAD")), head)

    assert found == ({"src/sizes.h": str(outside)} if is_copy else {})


@pytest.mark.needs("gpu-hip")
def test_a_build_of_a_stale_copy_is_not_green(tmp_path):
    case_repository(root := tmp_path / "project", "hip-occupancy")
    (copy := tmp_path / "installed/kernels.hip").parent.mkdir()
    copy.write_text(git(root, "show", "main:kernels.hip") + "\n")

    result = compare(
        root, "--build", f"gpu-hip -O1 --offload-arch=gfx90a -fPIC -shared {copy} -o app", "--binaries", "app"
    )

    assert (result["verdict"], codes(result)) == ("warn", ["edit-without-effect"])
    assert result["read_elsewhere"] == {"kernels.hip": str(copy)}
