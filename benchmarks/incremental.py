"""What `kernelbot compare --incremental` adds to the project's own incremental build, after an edit to one file.

    python -m benchmarks.incremental [--runs N] [make] [cmake] [ninja]

Needs gpu-flang on PATH, and what `make test` installs. The project has 24 Fortran modules. Each edit is built twice, in
turn: by the project's own command in a folder of its own, and by kernelbot. The build command also times itself inside
kernelbot, which gives the overhead without the noise of two compilations. The goal is at most 2 s.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.support import commit, kernelbot, modules

MODULES = 24


def measure(folder: Path, tool: str, runs: int) -> None:
    ours, theirs, clock = folder / "project", folder / "own", folder / "clock"
    commit(ours, modules.project(MODULES))
    shutil.copytree(ours, theirs)
    build = f"date +%s.%N >{clock}; {modules.BUILDS[tool]}; date +%s.%N >>{clock}"

    def own() -> float:
        began = time.perf_counter()
        subprocess.run(modules.BUILDS[tool], shell=True, cwd=theirs, check=True, capture_output=True)
        return time.perf_counter() - began

    def compare(*flags: str) -> tuple[float, dict]:
        began = time.perf_counter()
        done = kernelbot("compare", "--base=main", "--build", build, "--binaries=build/solver", *flags, cwd=ours)
        seconds = time.perf_counter() - began
        assert done.returncode == 0, done.stdout + done.stderr
        return seconds, json.loads(done.stdout)

    full = own()
    compare("--incremental", "--format=json")
    rows = []
    for run in range(runs):
        for root in (ours, theirs):
            (root / "m_7.f90").write_text(modules.module(7, factor=3 + run))
        alone, (whole, result) = own(), compare("--incremental", "--format=json")
        assert (result["base"]["cached"], result["head"]["incremental"]) == (True, True)
        assert [pair.get("edited") for pair in result["pairs"]].count(True) == 1
        began, ended = map(float, clock.read_text().split())
        rows.append((alone, whole, whole - alone, whole - (ended - began)))
    alone, whole, more, overhead = map(statistics.median, zip(*rows, strict=True))
    print(
        f"{tool}: a full build {full:.1f} s. Medians of {runs} edits: its own build {alone:.2f} s, "
        f"kernelbot {whole:.2f} s, which is {more:.2f} s more; {overhead:.2f} s outside the build"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("tools", nargs="*", default=["make", "cmake"])
    parser.add_argument("--runs", type=int, default=5)
    arguments = parser.parse_args()
    if not shutil.which("gpu-flang"):
        sys.exit("gpu-flang is not on PATH. See scripts/install-toolchain.")
    os.environ |= {f"GIT_{who}_{part}": "benchmark" for who in ("AUTHOR", "COMMITTER") for part in ("NAME", "EMAIL")}
    for name in arguments.tools:
        with tempfile.TemporaryDirectory() as scratch:
            os.environ |= {"XDG_CACHE_HOME": scratch, "XDG_STATE_HOME": scratch}
            measure(Path(scratch), name, arguments.runs)
