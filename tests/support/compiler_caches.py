"""The real ccache and sccache, and projects for them. They are not on PATH, as on most machines."""

import os
import re

import pytest

from tests.support import ROOT

PROGRAMS = ROOT / ".tools/compiler-caches/bin"

_CMAKE = """\
cmake_minimum_required(VERSION 3.21)
project(solver LANGUAGES HIP)
file(GLOB sources src/*.hip)
add_library(solver SHARED ${sources})
target_include_directories(solver PRIVATE include)
"""
CMAKE_BUILD = (
    "cmake -B build -G Ninja -DCMAKE_BUILD_TYPE=Release -DCMAKE_HIP_ARCHITECTURES=gfx90a && cmake --build build"
)


def put_on_path(monkeypatch, folder):
    if not (PROGRAMS / "sccache").exists():
        pytest.skip("needs ccache and sccache, which .ci/run installs")
    folder.mkdir()
    for program in ("ccache", "sccache"):
        (folder / program).symlink_to(PROGRAMS / program)
    for name in [name for name in os.environ if name.startswith(("CCACHE_", "SCCACHE_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PATH", str(folder), prepend=os.pathsep)
    return folder


def reuse(log):
    """For each build, how many objects came from the cache, and of how many."""
    return [(int(had), int(asked)) for had, asked in re.findall(r"compiler cache had (\d+) of (\d+)", log)]


def hip_source(number, length=4):
    """With a `length` in the hundreds, its array needs scratch."""
    return f"""\
#include <hip/hip_runtime.h>
#include "weights.h"

__global__ void smooth_{number}(float *x, const int *order) {{
  float window[{length}];
  for (int i = 0; i < {length}; i++) window[i] = WEIGHT * x[threadIdx.x + i * {number + 1}];
  x[threadIdx.x] = window[order[threadIdx.x] % {length}];
}}

void run_{number}(float *x, const int *order) {{ smooth_{number}<<<1, 256>>>(x, order); }}
"""


def cmake_project(files, source=hip_source):
    sources = {f"src/part_{number}.hip": source(number) for number in range(files)}
    return {"CMakeLists.txt": _CMAKE, "include/weights.h": "#define WEIGHT 0.5f\n", **sources}


# Without HIP's headers, a file compiles in a tenth of the time.

RUNTIME = """\
struct dim3 { unsigned x, y, z; };
extern "C" int hipLaunchKernel(const void *, dim3, dim3, void **, unsigned long, void *);
"""


def kernel(name, header="size.h"):
    body = "float w[SIZE]; for (int i = 0; i < SIZE; i++) w[i] = a[i]; *a = w[*at];"
    return f"#include <{header}>\n__attribute__((global)) void {name}(float *a, int *at) {{ {body} }}\n"


def hip_build(program, flags=""):
    flags += " --offload-arch=gfx90a -fPIC -include runtime.h -I$PWD/first -I$PWD/second"
    return f"for f in a b; do {program} gpu-hip -O2 {flags} -c $PWD/$f.hip -o $f.o; done; ld -shared a.o b.o -o app"


TWO_FILES = {"a.hip": kernel("a"), "b.hip": kernel("b"), "second/size.h": "#define SIZE 4\n", "runtime.h": RUNTIME}
