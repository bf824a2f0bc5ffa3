"""A pull request that edits one of 40 HIP files, through the action with a warm base, against a full build.

    python -m benchmarks.compiler_cache

Needs what `.ci/run` installs. The project is plain CMake with the HIP language, and says nothing of a compiler cache.
The pull request is all three steps of the action with `container: none`: fetching from the fake GitHub, the probe,
configuring, compiling, linking, judging and publishing. The full build is the build command alone, in the push that
fills the empty cache. It includes the run of the preprocessor that ccache adds to each file.
"""

import contextlib
import io
import os
import re
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from tests.support import ROOT, git, hosting
from tests.support.compiler_caches import CMAKE_BUILD, PROGRAMS, cmake_project, hip_source, reuse
from tests.support.fake_github import FakeGitHub
from tests.support.runner import ActionJob

FILES = 40
TILES = (8, 12, 16)
MOST = 0.15
ROCM = ROOT / ".tools/hip/rocm"


class Cost(NamedTuple):
    wall: float
    cpu: float


def source(number: int, length: int = 4) -> str:
    """One small kernel, and a tiled product in three sizes."""
    launches = "".join(f"  product_{number}<{tile}><<<1, 256>>>(a, b, c, n);\n" for tile in TILES)
    return f"""{hip_source(number, length)}
template <int T> __global__ __launch_bounds__(256) void product_{number}(float *a, float *b, float *c, int n) {{
  float sum[T][T] = {{}};
  for (int k = 0; k < n; k++)
#pragma unroll
    for (int i = 0; i < T; i++)
#pragma unroll
      for (int j = 0; j < T; j++) sum[i][j] += a[(threadIdx.x * T + i) * n + k] * b[k * n + blockIdx.x * T + j];
#pragma unroll
  for (int i = 0; i < T * T; i++) c[i * n + threadIdx.x] = tanhf(sum[i / T][i % T]);
}}

void multiply_{number}(float *a, float *b, float *c, int n) {{
{launches}}}
"""


def cpu_seconds() -> float:
    """The fake GitHub runs in this process, and does not count."""
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def measure(name: str, work: Callable[[], object]) -> Cost:
    began = Cost(time.perf_counter(), cpu_seconds())
    with contextlib.redirect_stdout(io.StringIO()):
        work()
    cost = Cost(time.perf_counter() - began.wall, cpu_seconds() - began.cpu)
    print(f"{name}: {cost.wall:.1f} s, and {cost.cpu:.1f} s of CPU", flush=True)
    return cost


def main(folder: Path, hub: FakeGitHub) -> None:
    project = hosting.Project(hub, folder / "project", cmake_project(FILES, source))
    inputs = {"build": f"TIMEFORMAT='took %R %U %S'; time {{ {CMAKE_BUILD}; }}", "binaries": "build/libsolver.so"}

    pushed = project.repository.event(ref="refs/heads/main", after=git(project.folder, "rev-parse", "main"))
    push = ActionJob(project, folder, "push", pushed, **inputs)
    measure("The push that fills the cache", push.run)
    assert reuse(push.log) == [(0, FILES)], push.log
    wall, user, system = map(float, re.findall(r"^took (\S+) (\S+) (\S+)$", push.log, re.MULTILINE)[0])
    full = Cost(wall, user + system)
    print(f"Its full build alone: {full.wall:.1f} s, and {full.cpu:.1f} s of CPU")

    pull = project.open_pull({"src/part_7.hip": source(7, length=400)})
    job = ActionJob(project, folder, "pull_request", pull.event(), **inputs)
    change = measure("The pull request", job.run)
    assert (reuse(job.log), job.result()["base"]["cached"]) == ([(FILES - 1, FILES)], True), job.log
    assert job.outputs["regressed"] == "1", job.log

    wall, cpu = change.wall / full.wall, change.cpu / full.cpu
    print(f"That is {wall:.1%} of a full build, and {cpu:.1%} of its CPU time. The target is at most {MOST:.0%}.")
    sys.exit(wall > MOST)


if __name__ == "__main__":
    if not ((ROCM / "bin/hipcc").exists() and (PROGRAMS / "ccache").exists()):
        sys.exit("hipcc or ccache is not in .tools. See .ci/run.")
    with tempfile.TemporaryDirectory() as scratch, FakeGitHub(blueprints=[hosting.api]) as github:
        Path(scratch, "ccache").symlink_to(PROGRAMS / "ccache")
        os.environ |= {"PATH": f"{scratch}:{ROCM}/bin:{os.environ['PATH']}", "HIPCXX": f"{ROCM}/llvm/bin/clang++"}
        os.environ |= dict.fromkeys(("ROCM_PATH", "HIP_PATH", "CMAKE_PREFIX_PATH"), str(ROCM))
        os.environ |= {"XDG_CACHE_HOME": f"{scratch}/cache", "XDG_STATE_HOME": f"{scratch}/state"}
        os.environ |= {
            f"GIT_{who}_{part}": "benchmark" for who in ("AUTHOR", "COMMITTER") for part in ("NAME", "EMAIL")
        }
        main(Path(scratch), github)
