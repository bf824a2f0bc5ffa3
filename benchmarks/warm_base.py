"""What kernelbot adds to head's build when the base is cached, for 500 Fortran kernels.

    python -m benchmarks.warm_base

Needs gpu-flang on PATH, and what `make test` installs. Both sides are compiled once. The timed runs then use a build
command that only copies the finished binary, so all of their time is kernelbot's: start-up, checkouts, the probe,
reading, mapping and judging, and for the action also fetching from the fake GitHub and publishing to it.
"""

import contextlib
import io
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from tests.support import hosting, kernelbot
from tests.support.fake_github import FakeGitHub
from tests.support.runner import ActionJob

MODULES, PROCEDURES, LOOPS = 10, 10, 5
RUNS = 7


def module(number: int, factor: int) -> str:
    lines = [f"module m_{number}", "contains"]
    for procedure in range(PROCEDURES):
        lines += [f"subroutine s_{number}_{procedure}(n, x)", "integer :: n, i", "real(8) :: x(n)"]
        for loop in range(LOOPS):
            body = f"x(i) = {factor + loop}*x(i) + {number * PROCEDURES + procedure}"
            lines += ["!$omp target teams distribute parallel do", "do i = 1, n", body, "end do"]
        lines.append("end subroutine")
    return "\n".join([*lines, "end module", ""])


def sources(side: str, first_factor: int) -> dict[str, str]:
    return {f"m_{n}.f90": module(n, first_factor if n == 0 else 2) for n in range(MODULES)} | {"side": side}


def compile_side(project: Path) -> None:
    """In a copy, since kernelbot refuses binaries that were compiled from the user's own files."""
    copy = shutil.copytree(project, project.with_name(f"copy-{(project / 'side').read_text()}"))
    command = "gpu-flang -O2 -fopenmp --offload-arch=gfx90a -fPIC -shared *.f90 -o ../$(cat side).so"
    subprocess.run(command, shell=True, cwd=copy, check=True)


def measure(name: str, runs: list[Callable[[], str]]) -> None:
    """Each run gives its log. The first fills the cache."""
    times = []
    for run in runs:
        began = time.perf_counter()
        with contextlib.redirect_stdout(io.StringIO()):
            log = run()
        times.append(time.perf_counter() - began)
    assert "The head has 500 kernels" in log
    assert "The base is in the cache" in log
    warm = times[1:]
    print(f"{name}: median {statistics.median(warm):.2f} s, {min(warm):.2f} to {max(warm):.2f} s in {len(warm)} runs")


def main(folder: Path, hub: FakeGitHub) -> None:
    project = hosting.Project(hub, folder / "project", sources("base", 2))
    compile_side(project.folder)
    pull = project.open_pull(sources("head", 3))
    compile_side(project.folder)
    inputs = {"build": f"cp {folder}/$(cat side).so app", "binaries": "app", "compiler": "gpu-flang"}

    flags = ["--base=main", "--head=change", *(f"--{name}={value}" for name, value in inputs.items())]
    measure("compare", [lambda: kernelbot("compare", *flags, cwd=project.folder).stderr] * (1 + RUNS))
    jobs = [ActionJob(project, folder, "pull_request", pull.event(), **inputs) for _ in range(1 + RUNS)]
    measure("the action", [lambda job=job: job.run().log for job in jobs])


if __name__ == "__main__":
    if not shutil.which("gpu-flang"):
        sys.exit("gpu-flang is not on PATH. See scripts/install-toolchain.")
    with tempfile.TemporaryDirectory() as scratch, FakeGitHub(blueprints=[hosting.api]) as github:
        os.environ |= {"XDG_CACHE_HOME": scratch, "XDG_STATE_HOME": scratch}
        os.environ |= {
            f"GIT_{who}_{part}": "benchmark" for who in ("AUTHOR", "COMMITTER") for part in ("NAME", "EMAIL")
        }
        main(Path(scratch), github)
