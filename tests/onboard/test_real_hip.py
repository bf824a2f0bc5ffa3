"""A project is built in its own way with real hipcc. `init --try` and `compare` then work with no edit."""

import subprocess

import pytest

from kernelbot.settings.file import load
from tests.support import commit, git, kernelbot
from tests.support.machine import typed
from tests.support.projects import compare

SOURCE = """#include <hip/hip_runtime.h>
__global__ void smooth(float *x, int n) {
  float window[%d];
  for (int i = 0; i < sizeof window / sizeof *window; i++) window[i] = x[i * n];
  x[threadIdx.x] = window[(n + threadIdx.x) %% (sizeof window / sizeof *window)];
}
int main() { smooth<<<1, 64>>>(nullptr, 1); }
"""
HIP_LANGUAGE = """cmake_minimum_required(VERSION 3.21)
project(flow NONE)
option(FLOW_HIP "" OFF)
option(FLOW_MPI "" OFF)
if(FLOW_HIP)
  enable_language(HIP)
  set_source_files_properties(flow.cpp PROPERTIES LANGUAGE HIP)
  add_executable(flow flow.cpp)
endif()
"""
AS_CXX = "cmake_minimum_required(VERSION 3.21)\nproject(flow CXX)\nadd_executable(flow flow.cpp)\n"
MESON = {
    "meson.build": """project('flow', 'cpp')
hipcc = [find_program('hipcc'), '-O3', '--offload-arch=' + get_option('arch'), '@INPUT@', '-o', '@OUTPUT@']
custom_target(input: 'flow.cpp', output: 'flow', command: hipcc, build_by_default: true)
""",
    "meson_options.txt": "option('arch', type: 'string', value: 'gfx90a')\n",
}
AUTOTOOLS = {
    "configure.ac": "AC_INIT([flow], [1])\nAM_INIT_AUTOMAKE([foreign no-dependencies])\nAC_SUBST([CXX])\n"
    "AC_ARG_VAR([CXX], [])\nAC_ARG_VAR([CXXFLAGS], [])\nAC_ARG_WITH([order])\nAC_OUTPUT([Makefile])\n",
    "Makefile.am": "all-local:\n\t$(CXX) $(CXXFLAGS) $(srcdir)/flow.cpp -o flow\n",
}


def project(files, own, words, binary, *tools):
    return pytest.param(files, own, words, binary, marks=pytest.mark.needs(*tools))


PROJECTS = {
    "hip-language": project(
        {"CMakeLists.txt": HIP_LANGUAGE},
        "cmake -B out -DFLOW_HIP=ON -DCMAKE_HIP_ARCHITECTURES=gfx942 -DCMAKE_BUILD_TYPE=Release && cmake --build out",
        "cmake -S . -B out -DCMAKE_BUILD_TYPE=Release -DCMAKE_HIP_ARCHITECTURES=gfx942 -DFLOW_HIP=ON ",
        "out/flow",
        "cmake",
    ),
    "hipcc-in-cmake": project(
        {"CMakeLists.txt": AS_CXX},
        "export HCC_AMDGPU_TARGET=gfx942; CXX=hipcc cmake -B out -G 'Ninja Multi-Config' && "
        "cmake --build out --config Release",
        "export HCC_AMDGPU_TARGET=gfx942; cmake -S . -G 'Ninja Multi-Config' -B out -DCMAKE_CXX_COMPILER=hipcc && "
        "cmake --build out --config Release",
        "out/Release/flow",
        "cmake",
        "ninja",
    ),
    "meson": project(
        MESON,
        "touch ../my.ini && CXXFLAGS=-Wall meson setup out --native-file ../my.ini --buildtype release && "
        "meson configure out -Darch=gfx942 && ninja -C out",
        "meson setup out -Dbuildtype=release -Darch=gfx942 -Dcpp_args=-Wall -Dcpp_link_args=-Wall --native-file=/",
        "out/flow",
        "meson",
        "ninja",
    ),
    "autotools": project(
        AUTOTOOLS,
        "autoreconf -i && mkdir out && cd out && "
        "CXX=hipcc ../configure --with-order=5 --prefix /opt/flow CXXFLAGS='-O3 --offload-arch=gfx942' && make",
        "autoreconf --install && mkdir -p out && cd out && "
        "../configure --with-order=5 CXXFLAGS='-O3 --offload-arch=gfx942' CXX=hipcc && make",
        "out/flow",
        "automake",
    ),
    "make": project(
        {"gpu/Makefile": "CC = hipcc\nall: program\nprogram:\n\t$(CC) -O3 ../flow.cpp -o flow\n"},
        "make -C gpu CC='hipcc --offload-arch=gfx942'",
        """make -C gpu -j "$(nproc)" CC='hipcc --offload-arch=gfx942'""",
        "gpu/flow",
        "make",
    ),
}


@pytest.mark.parametrize(("files", "own", "words", "binary"), PROJECTS.values(), ids=PROJECTS)
def test_own_build_is_learnt(tmp_path, real_hip, engines, files, own, words, binary):
    commit(root := tmp_path / "flow", files | {"flow.cpp": SOURCE % 2, ".gitignore": "out\nautom4te.cache\n"})
    subprocess.run(["bash", "-ec", own], cwd=root, check=True)

    done = kernelbot("init", "--try", cwd=root)

    assert "The build has 1 kernel for gfx942." in done.stdout, done.stderr
    settings = load(root / ".kernelbot.toml")
    assert (settings.build[: len(words)], settings.binaries) == (words, (binary,))

    git(root, "add", ".kernelbot.toml")
    git(root, "commit", "--message=Add kernelbot")
    git(root, "switch", "--create", "change")
    (root / "flow.cpp").write_text(SOURCE % 200)
    result = compare(root)

    assert (result["verdict"], [pair["head"]["file"] for pair in result["pairs"]]) == ("fail", ["flow.cpp"])


@pytest.mark.needs("cmake")
def test_option_for_the_hip_language_is_offered_and_its_command_works(tmp_path, real_hip, engines):
    commit(tmp_path, {"CMakeLists.txt": HIP_LANGUAGE, "flow.cpp": SOURCE % 2})
    offered = kernelbot("init", "--try", "--target=gfx942", cwd=tmp_path).stderr.splitlines()
    (command,) = (line for line in offered if "kernelbot init" in line and "-DFLOW_HIP=ON" in line)

    assert "The build has 1 kernel for gfx942." in typed(command, tmp_path).stdout
