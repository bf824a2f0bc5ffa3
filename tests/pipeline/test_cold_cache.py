"""Whatever the cache holds, the verdict is that of clean builds."""

import pytest

from tests.support import case, case_repository, commit, git
from tests.support.histories import History
from tests.support.projects import BASE, REGRESSED, compare

KERNEL = """#include "tuning.h"
struct dim3 { unsigned x, y, z; };
extern "C" int hipLaunchKernel(const void *, dim3, dim3, void **, unsigned long, void *);
__attribute__((global)) void smooth(double *x, int n) {
  double w[WIDTH];
  for (int k = 0; k < WIDTH; k++) w[k] = x[k * n];
  x[0] = w[n %% WIDTH] + %s;
}
"""


def test_variable_that_only_the_build_reads(project):
    project.change_both({"build.sh": f'if [ -n "$DEBUG" ]; then cp {REGRESSED} app; else cp kernels.bin app; fi'})
    project.change({"kernels.bin": REGRESSED})
    verdicts = [project.compare("--build", "sh build.sh", env=env)["verdict"] for env in ({"DEBUG": "1"}, {})]
    assert verdicts == ["pass", "fail"]


def test_jobs_of_a_matrix_keep_their_own_bases(project):
    project.change_both({"build.sh": "cp $GFX.bin app", "one.bin": BASE, "two.bin": case("hip-occupancy")[0]})
    results = [project.compare("--build", "sh build.sh", env={"GFX": gfx}) for gfx in ("one", "two", "one")]
    assert [(each["verdict"], each["base"]["cached"]) for each in results] == [("pass", False)] * 2 + [("pass", True)]


def test_bisect_does_not_take_commits_that_were_built_under_another_variable(tmp_path, monkeypatch):
    history = History(tmp_path)
    history.good = history.add({"debug.sh": f'test -z "$DEBUG" || cp {REGRESSED} app'})
    _, culprit, _ = history.add(), history.add({"heavy": ""}), history.add()
    flags = "--build", f"{history.build}; sh debug.sh"
    with monkeypatch.context() as debugging:
        debugging.setenv("DEBUG", "1")
        assert history.bisect(*flags)["commit"] is None
    assert history.bisect(*flags)["commit"] == culprit


@pytest.mark.needs("gpu-hip")
def test_header_outside_is_upgraded_and_a_kernel_gets_a_harmless_edit(tmp_path):
    root, header = tmp_path / "project", tmp_path / "include/tuning.h"
    header.parent.mkdir()
    header.write_text("#define WIDTH 2\n")
    commit(root, {"smooth.hip": KERNEL % 1})
    git(root, "switch", "-c", "change")
    build = f"gpu-hip -O3 --offload-arch=gfx90a -fPIC -shared -I{header.parent} smooth.hip -o app"
    flags = "--build", build, "--binaries", "app", "--stabilize", "off"
    commit(root, {"smooth.hip": KERNEL % 2})
    assert compare(root, *flags)["verdict"] == "pass"

    header.write_text("#define WIDTH 200\n")
    first, second = compare(root, *flags), compare(root, *flags)

    assert f"{header} has changed" in first["stderr"]
    assert [(each["verdict"], each["base"]["cached"]) for each in (first, second)] == [("pass", False), ("pass", True)]


@pytest.mark.needs("gpu-hip")
def test_regression_against_a_recorded_base_costs_one_build(tmp_path):
    case_repository(tmp_path, "hip-occupancy")
    flags = "--build", "sh build.sh", "--binaries", "app", "--stabilize", "off"
    compare(tmp_path, *flags, "--head", "main")

    result = compare(tmp_path, *flags)

    assert (result["verdict"], result["base"]["cached"]) == ("fail", True)
