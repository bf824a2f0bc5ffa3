"""What `kernelbot compare` adds to head's build when the base is cached, for 500 Fortran kernels.

Needs gpu-flang on PATH. Both sides are compiled once. The timed runs then use a build command that only copies the
finished binary, so all of their time is kernelbot's: start-up, checkouts, the probe, reading, mapping and judging.
"""

import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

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


def run(folder: Path, command: str) -> None:
    subprocess.run(command, shell=True, cwd=folder, check=True, stdout=subprocess.DEVNULL)


def commit_side(project: Path, side: str, first_factor: int) -> None:
    for number in range(MODULES):
        (project / f"m_{number}.f90").write_text(module(number, first_factor if number == 0 else 2))
    (project / "side").write_text(side)
    run(project, f"git add . && git -c user.name=benchmark -c user.email= commit -qm {side}")
    run(project, f"gpu-flang -O2 -fopenmp --offload-arch=gfx90a -fPIC -shared *.f90 -J .. -o ../{side}.so")


def main() -> None:
    if not shutil.which("gpu-flang"):
        sys.exit("gpu-flang is not on PATH. See scripts/install-toolchain.")
    with tempfile.TemporaryDirectory() as folder:
        project = Path(folder, "project")
        run(Path(folder), "git init -q project")
        commit_side(project, "base", 2)
        commit_side(project, "head", 3)
        command = [sys.executable, "-m", "kernelbot", "compare", "--base", "HEAD~", "--head", "HEAD"]
        command += ["--build", f"cp {folder}/$(cat side).so app", "--binaries", "app", "--compiler", "gpu-flang"]
        command += ["--cache-dir", f"{folder}/cache", "--logs", f"{folder}/logs", "--format", "markdown"]
        times = []
        for _ in range(1 + RUNS):
            began = time.perf_counter()
            done = subprocess.run(command, cwd=project, capture_output=True, text=True, check=True)
            times.append(time.perf_counter() - began)
        assert "The base is in the cache" in done.stderr
        print(done.stdout)
        warm = times[1:]
        print(f"warm base: median {statistics.median(warm):.2f} s, {min(warm):.2f} to {max(warm):.2f} s in {RUNS} runs")


if __name__ == "__main__":
    main()
