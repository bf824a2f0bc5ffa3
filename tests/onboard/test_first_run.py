"""`init --try`, then `doctor` and `compare` with no edit, for each build system. No build file names a GPU compiler."""

import json

import pytest

from kernelbot.settings import file
from tests.support import SOURCES, commit, git, kernelbot
from tests.support.machine import typed
from tests.support.projects import compare

CMAKE = """cmake_minimum_required(VERSION 3.20)
project(flow Fortran)
option(FLOW_ENABLE_MPI "" OFF)
option(FLOW_ENABLE_OFFLOAD "" OFF)
set(FLOW_GPU_ARCH "" CACHE STRING "")
if(FLOW_ENABLE_MPI)
  find_package(MPI REQUIRED)
endif()
if(FLOW_ENABLE_OFFLOAD)
  add_compile_options(-O2 -fopenmp --offload-arch=${FLOW_GPU_ARCH})
  add_link_options(-fopenmp --offload-arch=${FLOW_GPU_ARCH})
endif()
add_library(physics STATIC src/flow.f90)
add_executable(${PROJECT_NAME} src/main.f90 src/flow.f90)
"""
PLAIN_CMAKE = """cmake_minimum_required(VERSION 3.21)
project(flow Fortran)
add_compile_options(-O2)
add_executable(solver src/flow.f90 src/main.f90)
"""
PRESETS = {
    "version": 3,
    "configurePresets": [
        {"name": "common", "hidden": True, "binaryDir": "out/${presetName}"},
        {"name": "cpu", "inherits": "common"},
        {"name": "a100", "inherits": "common", "cacheVariables": {"CMAKE_Fortran_COMPILER": "nvfortran"}},
        {
            "name": "mi300",
            "inherits": "common",
            "cacheVariables": {"CMAKE_Fortran_FLAGS": "-fopenmp --offload-arch=gfx942"},
        },
    ],
}
SCRIPT = """#!/bin/sh
set -e
case "$1" in
  --gpu) flags="-fopenmp --offload-arch=${GPU_ARCH}" ;;
  --debug) flags=-g ;;
esac
out=bin
mkdir -p $out
${FC:-gfortran} -O2 $flags src/flow.f90 src/main.f90 -o $out/solver
"""
MAKE = """FC = gfortran
FFLAGS = -O2
ifeq ($(GPU),amd)
  FFLAGS += -fopenmp --offload-arch=gfx908
else ifeq ($(GPU),nvidia)
  FFLAGS += -mp=gpu
endif
solver: src/flow.f90 src/main.f90
\t$(FC) $(FFLAGS) $^ -o $@
"""
MESON = """project('flow', 'fortran')
executable('solver', 'src/flow.f90', 'src/main.f90')
"""
AUTOCONF = """AC_INIT([flow], [1])
AM_INIT_AUTOMAKE([foreign subdir-objects])
AC_PROG_FC
AC_ARG_ENABLE([offload], [], [FCFLAGS="-O2 -fopenmp --offload-arch=gfx90a"])
AC_CONFIG_FILES([Makefile])
AC_OUTPUT
"""
AUTOMAKE = "bin_PROGRAMS = solver\nsolver_SOURCES = src/flow.f90 src/main.f90\n"
MAIN = "use m_flow\nreal(8) :: x(8), y(8)\ncall step(8, x, y)\nend\n"


def project(files, binary, target, *tools, top="", main="src/main.f90", choice=None):
    files = files | {f"{top}{main}": MAIN}
    return pytest.param(
        files, f"{top}src/flow.f90", binary, target, choice, marks=pytest.mark.needs("gpu-flang", *tools)
    )


PROJECTS = {
    "cmake": project({"CMakeLists.txt": CMAKE}, "build/flow", "gfx90a", "cmake", choice="OFFLOAD=ON"),
    "presets": project(
        {"CMakeLists.txt": PLAIN_CMAKE, "CMakePresets.json": json.dumps(PRESETS)},
        "build/solver",
        "gfx942",
        "cmake",
        choice="mi300",
    ),
    "subfolder": project(
        {"the code/CMakeLists.txt": PLAIN_CMAKE, "docs/Makefile": "html:\n\tsphinx-build . out\n"},
        "build/solver",
        "gfx90a",
        "cmake",
        top="the code/",
    ),
    "script": project({"build.sh": SCRIPT}, "bin/solver", "gfx90a", choice="--gpu"),
    "make": project({"Makefile": MAKE}, "solver", "gfx908", "make", choice="GPU=amd"),
    "meson": project({"meson.build": MESON}, "build/solver", "gfx90a", "meson", "ninja"),
    "fpm": project({"fpm.toml": 'name = "flow"\n'}, "build/*/app/flow", "gfx90a", "fpm", main="app/main.f90"),
    "autotools": project(
        {"configure.ac": AUTOCONF, "Makefile.am": AUTOMAKE},
        "solver",
        "gfx90a",
        "automake",
        "make",
        choice="--enable-offload",
    ),
}


@pytest.mark.parametrize(("files", "source", "binary", "target", "choice"), PROJECTS.values(), ids=PROJECTS)
def test_first_pull_request_shows_its_regression(tmp_path, engines, files, source, binary, target, choice):
    commit(tmp_path, files | {source: SOURCES / "scratch-grows/base/flow.f90"})

    done = kernelbot("init", "--try", "--target", target, "--action=lab/kernelbot@v1", cwd=tmp_path)
    if choice:
        (command,) = (line for line in done.stderr.splitlines() if "kernelbot init" in line and choice in line)
        done = typed(command, tmp_path)

    assert f"The build has 3 kernels for {target}." in done.stdout, done.stderr
    assert file.load(tmp_path / ".kernelbot.toml").binaries == (binary,)
    assert git(tmp_path, "status", "--short").splitlines() == ["?? .github/", "?? .kernelbot.toml"]
    examined = kernelbot("doctor", cwd=tmp_path)
    assert examined.returncode == 0, examined.stdout

    commit(tmp_path)
    git(tmp_path, "switch", "--create", "change")
    commit(tmp_path, {source: SOURCES / "scratch-grows/head/flow.f90"})
    result = compare(tmp_path)

    regressed = [
        (pair["head"]["file"], pair["head"]["line"]) for pair in result["pairs"] if pair["status"] == "regressed"
    ]
    assert (result["verdict"], regressed) == ("fail", [(source, 16)])


@pytest.mark.needs("gpu-hip", "make")
def test_hip_sources_get_the_hip_compiler(tmp_path, engines):
    makefile = "libflow.so: kernels.hip\n\t$(CXX) -O3 -fPIC -shared $^ -o $@\n"
    commit(tmp_path, {"Makefile": makefile, "kernels.hip": SOURCES / "hip-occupancy/base/kernels.hip"})

    done = kernelbot("init", "--try", "--target=gfx90a", cwd=tmp_path)
    assert "binaries  libflow.so" in done.stdout, done.stderr

    commit(tmp_path)
    git(tmp_path, "switch", "--create", "change")
    commit(tmp_path, {"kernels.hip": SOURCES / "hip-occupancy/head/kernels.hip"})
    assert compare(tmp_path)["verdict"] == "fail"
