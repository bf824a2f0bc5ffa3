"""The builds that a project's files offer, on a machine with no compiler. test_first_run.py builds such drafts."""

import json

import pytest

from kernelbot.git.repository import Repository
from kernelbot.model.errors import BadInput
from kernelbot.onboard import compilers, drafts
from kernelbot.onboard.compilers import BuildHost
from kernelbot.onboard.project import Project
from tests.support import commit

FORTRAN = {"src/flow.f90": "!$omp target teams loop\n"}
HIP = {"src/flow.hip": "__global__ void flow() {}\n"}
FLAGS = "-fopenmp --offload-arch=gfx942"
CMAKE = "project(flow Fortran)\nadd_executable(flow src/flow.f90)\n"
MAKE = "flow: src/flow.f90\n\t$(FC) $(FFLAGS) $^ -o $@\n"


@pytest.fixture
def offered(tmp_path, machine, monkeypatch):
    monkeypatch.setenv("PATH", machine.env["PATH"])
    monkeypatch.setenv("ROCM_PATH", str(tmp_path / "no-rocm"))

    def all_for(files, here="."):
        commit(root := tmp_path / "project", files)
        return drafts.offered(Project(Repository.at(root)), BuildHost(root), "gfx942", here)

    return all_for


def presets(**variables):
    listed = [{"name": name, "cacheVariables": values} for name, values in variables.items()]
    return {"CMakePresets.json": json.dumps({"version": 3, "configurePresets": listed})}


def options_of(found):
    """Those of each choice but the plain build."""
    return [draft.title.split()[2] for draft in found[1:]]


@pytest.mark.parametrize(
    ("files", "build", "binaries"),
    [
        (
            {"CMakeLists.txt": f"{CMAKE}# add_executable(old old.f90)\n", "Makefile": "all:\n\tmake -C build"},
            "cmake -S . -B build -DCMAKE_BUILD_TYPE=Release -DCMAKE_Fortran_COMPILER=amdflang "
            f"""-DCMAKE_Fortran_FLAGS='{FLAGS}' && cmake --build build -j "$(nproc)\"""",
            ("build/**/flow",),
        ),
        ({"Makefile": MAKE}, f"make FC='amdflang -O2 {FLAGS}'", ("flow",)),
        (
            {"fpm.toml": 'name = "flow"'},
            f"fpm build --profile release --compiler amdflang --flag '-O3 {FLAGS}'",
            ("build/*/app/*",),
        ),
        (
            {"meson.build": "project('a', 'fortran')\nsubdir('src')", "src/meson.build": "executable('flow', 'a.f90')"},
            "FC=amdflang meson setup build -Dbuildtype=release && meson configure build "
            f"-Dfortran_args='{FLAGS}' -Dfortran_link_args='{FLAGS}' && meson compile -C build",
            ("build/**/flow",),
        ),
        (
            {"configure.ac": "AC_PROG_FC", "Makefile.am": "bin_PROGRAMS = flow"},
            f"autoreconf --install && ./configure FC='amdflang -O2 {FLAGS}' && make",
            ("flow",),
        ),
        (
            {"tools/build.sh": "$FC -c src/flow.f90 -o flow.o\n$FC flow.o -o bin/flow\n"},
            f"FC='amdflang -O2 {FLAGS}' bash tools/build.sh",
            ("bin/flow",),
        ),
    ],
    ids=["cmake", "make", "fpm", "meson", "autotools", "script"],
)
def test_project_without_gpu_options_has_one_build_with_the_compiler_and_the_flags(offered, files, build, binaries):
    (found,) = offered(FORTRAN | files)

    assert (found.build, found.binaries) == (build, binaries)


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"CMakeLists.txt": f'{CMAKE}option(FAST "Offload to AMD GPUs" OFF)'}, " -DFAST=ON "),
        ({"CMakeLists.txt": f'{CMAKE}option(${{PROJECT_NAME}}_USE_GPU "")'}, " -Dflow_USE_GPU=ON "),
        ({"CMakeLists.txt": CMAKE, "cmake/Gpu.cmake": 'set(ON_A cpu CACHE STRING "cpu, cuda or amd")'}, " -DON_A=amd "),
        ({"Makefile": f"include gpu.mk\n{MAKE}", "gpu.mk": "ifdef ACCEL\nendif"}, " ACCEL=1 "),
        ({"Makefile": f"ifeq ($(KIND),intel)\nelse ifeq ($(KIND),amd)\nendif\n{MAKE}"}, " KIND=amd "),
        ({"Makefile": f"{MAKE}gpu: flow\n"}, "make gpu "),
        (
            {"meson.build": "project('a', 'fortran')", "meson.options": "option('offload', type: 'feature')"},
            " -Doffload=enabled ",
        ),
        ({"fpm.toml": 'name = "flow"\n[features]\nmi300.flags = "-O3"\ndebug.flags = "-g"'}, " --features mi300 "),
        ({"configure.ac": "AC_ARG_ENABLE([cuda])\nAC_ARG_ENABLE([gpu])"}, " --enable-gpu "),
        ({"build.sh": 'case "$1" in\n cpu) ;;\n rocm) ;;\nesac\n$FC a.f90'}, "build.sh rocm"),
        (
            {"build.sh": '. "$1" # See\necho "Give one of hosts/"', "hosts/a.conf": "", "hosts/b.conf": "FC=amdflang"},
            "build.sh hosts/b.conf",
        ),
        ({"CMakeLists.txt": f"{CMAKE}{FLAGS}", "hosts/toolchain.cmake": FLAGS}, "_FILE=hosts/toolchain.cmake "),
    ],
)
def test_own_gpu_option_is_a_choice_beside_the_plain_build(offered, files, words):
    plain, chosen = offered(FORTRAN | files)

    assert (words in plain.build, words in chosen.build) == (False, True)
    assert "--offload-arch" not in plain.build


def test_rival_options_are_never_combined_and_only_declared_ones_are_offered(offered):
    cmake = f"""{CMAKE}
    option(FLOW_OpenACC "Build with OpenACC" OFF)
    option(FLOW_OpenMP  "Build with OpenMP"  OFF)
    option(FLOW_UNIFIED "Unified CPU and GPU memory" OFF)
    if(FLOW_OpenACC AND ARGS_OFFLOAD)
      add_compile_options(-fopenmp --offload-arch=${{ARCH}})
    endif()"""

    found = offered(FORTRAN | {"CMakeLists.txt": cmake})

    assert options_of(found) == ["-DFLOW_OpenACC=ON", "-DFLOW_OpenMP=ON"]
    assert [draft.build.count("-DFLOW_") for draft in found] == [0, 1, 1]
    assert not any("ARGS" in draft.build or "-DARCH" in draft.build for draft in found)


def test_hip_option_gets_no_openmp_flags_and_the_options_below_it_are_no_choices(offered):
    names = ("MATH_OPENMP", "MATH_CUDA", "MATH_HIP", "MATH_HIP_GRAPHS", "MATH_HIP_NO_VMM", "MATH_WEBGPU", "GPU_MPI")
    cmake = "project(math C CXX)\nadd_subdirectory(src)\n" + "".join(f'option({name} "" OFF)\n' for name in names)
    sources = {"src/add.cu": "__global__ void add() {}", "src/vendor.h": "#include <hip/hip_runtime.h>", "a.c": ""}

    found = offered(sources | {"CMakeLists.txt": cmake, "src/CMakeLists.txt": "enable_language(HIP)"})

    assert options_of(found) == ["-DMATH_HIP=ON"]
    assert "-DMATH_HIP=ON -DCMAKE_BUILD_TYPE=Release -DCMAKE_HIP_ARCHITECTURES=gfx942 &&" in found[1].build


@pytest.mark.parametrize(
    "files",
    [
        {"CMakeLists.txt": f'{CMAKE}option(USE_GPU "" ON)\noption(NO_GPU "" OFF)\noption(USE_CUDA_GPU "" OFF)'},
        {"CMakeLists.txt": f'{CMAKE}option(FLOW_TESTS "Build the tests of the GPU code" OFF)'},
        {"Makefile": f"KIND = amd\nifeq ($(KIND),amd)\nelse ifeq ($(KIND),nvidia)\nendif\n{MAKE}"},
        {"Makefile": f"PLATFORM = $(shell hipconfig --platform)\nifeq ($(PLATFORM),amd)\nendif\n{MAKE}"},
        {"CMakeLists.txt": CMAKE, "scripts/build-docs.sh": "sphinx-build docs"},
        {"CMakeLists.txt": CMAKE} | presets(amd64={}, gpu={"CMAKE_Fortran_COMPILER": "nvfortran"}, a={"HIP": False}),
    ],
)
def test_what_is_on_already_or_is_not_for_an_amd_gpu_is_no_choice(offered, files):
    assert len(offered(FORTRAN | files)) == 1


def test_presets_for_the_gpu_are_choices_and_keep_their_values(offered):
    files = presets(default={}, big={"CMAKE_Fortran_FLAGS": FLAGS, "CMAKE_BUILD_TYPE": "RelWithDebInfo"}, rocm={})

    found = offered(FORTRAN | files | {"CMakeLists.txt": CMAKE})

    assert options_of(found) == ["--preset=big", "--preset=rocm"]
    assert found[1].build.startswith("cmake -S . --preset big -B build -DCMAKE_Fortran_COMPILER=amdflang &&")


def test_scripts_are_choices_beside_the_build_tool(offered):
    readme = (
        "Run `./flow build`, or `./flow build --gpu omp -j 8`, or `./flow build --gpu cuda`, or `./gone build --gpu`."
    )
    files = {"CMakeLists.txt": CMAKE, "ci/build-lumi.sh": "amdflang a.f90", "flow": "#!/bin/sh", "README.md": readme}

    found = offered(FORTRAN | files)

    assert [draft.build for draft in found[1:]] == ["bash ci/build-lumi.sh", "./flow build --gpu omp -j 8"]


@pytest.mark.parametrize(
    "cmake",
    [
        "project(flow Fortran)\necbuild_add_executable( TARGET flow SOURCES src/flow.f90 )",
        f"{CMAKE}if(OTHER)\nadd_executable(other other.f90)\nendif()",
        f"{CMAKE}add_library(physics SHARED physics.f90)",
    ],
)
def test_binaries_are_left_to_the_trial_unless_there_is_only_one(offered, cmake):
    assert offered(FORTRAN | {"CMakeLists.txt": cmake})[0].binaries == ()


@pytest.mark.parametrize(
    ("sources", "makefile", "words"),
    [
        (FORTRAN, f"FC = gfortran -cpp $(EXTRA)\n{MAKE}", f"make FC='amdflang -O2 {FLAGS} -cpp $(EXTRA)'"),
        (FORTRAN, f"FC := $(shell command -v gfortran)\n{MAKE}", f"make FC='amdflang -O2 {FLAGS}'"),
        (FORTRAN, f"FFLAGS = -fopenmp --offload-arch=$(ARCH)\n{MAKE}", "make ARCH=gfx942 FC=amdflang"),
        (FORTRAN, f"FC = mpif90\n{MAKE}", f"OMPI_FC=amdflang MPICH_FC=amdflang make FC='mpif90 -O2 {FLAGS}'"),
        (HIP, "CC = hipcc\na: a.hip\n\t$(CC) $^", """make -j "$(nproc)" CC='hipcc --offload-arch=gfx942'"""),
    ],
)
def test_makefile_gets_the_compiler_and_the_target(offered, sources, makefile, words):
    assert offered(sources | {"Makefile": makefile})[0].build == words


def test_flags_that_cmake_would_overwrite_go_with_the_compiler(offered):
    (found,) = offered(FORTRAN | {"CMakeLists.txt": f'{CMAKE}set(CMAKE_Fortran_FLAGS "-O3")'})

    assert "-DCMAKE_Fortran_COMPILER='amdflang;-fopenmp;--offload-arch=gfx942'" in found.build


@pytest.mark.parametrize(
    ("cmake", "variables"),
    [
        ("project(flow HIP)", "-DCMAKE_HIP_ARCHITECTURES=gfx942 &&"),
        ("project(flow CXX)\nfind_package(hip)", "-DGPU_TARGETS=gfx942 -DCMAKE_CXX_COMPILER=hipcc &&"),
    ],
)
def test_hip_gets_a_target_since_a_runner_may_have_no_gpu(offered, cmake, variables):
    assert f"Release {variables}" in offered(HIP | {"CMakeLists.txt": cmake})[0].build


def test_broken_presets_are_named(offered):
    with pytest.raises(BadInput, match=r"CMakePresets\.json cannot be read.*--build"):
        offered(FORTRAN | {"CMakeLists.txt": CMAKE, "CMakePresets.json": '{"version": 3,}'})


@pytest.mark.parametrize(
    "files",
    [
        presets(rocm={}) | {"CMakeLists.txt": f'{CMAKE}option(USE_GPU "" OFF)\n'},
        {"Makefile": f"FC = gfortran -cpp\nifdef GPU\nendif\n{MAKE}"},
    ],
)
def test_build_files_saved_on_windows_give_the_same_choices(offered, files):
    clean = offered(FORTRAN | files)

    assert offered({name: "\ufeff" + text.replace("\n", " \r\n") for name, text in files.items()}) == clean


@pytest.mark.parametrize(
    ("here", "chosen"), [(".", ["acc/Makefile", "gpu/Makefile"]), ("examples/gpu", ["examples/gpu/Makefile"])]
)
def test_builds_with_kernels_are_the_choices_unless_the_user_is_in_one(offered, here, chosen):
    files = {f"{folder}/Makefile": "app: app.f90" for folder in ("cpu", "examples/gpu", "gpu", "acc")}
    files |= {f"{folder}/app.f90": FORTRAN["src/flow.f90"] for folder in ("examples/gpu", "gpu", "acc")}
    files |= {"cpu/app.f90": "!$omp target update to(x)", "Makefile": "html:\n\tsphinx-build docs out"}

    assert [draft.file for draft in offered(files, here)] == chosen


def test_do_concurrent_is_offloaded_only_where_nothing_else_is(offered):
    files = {"Makefile": MAKE, "src/loops.f90": "do concurrent (i = 1:n)"}

    assert "-fdo-concurrent-to-openmp=device" in offered(files)[0].build
    assert "-fdo-concurrent" not in offered(FORTRAN)[0].build


def test_project_without_a_build_file_has_no_draft(offered):
    assert offered(FORTRAN) == []


def test_target_of_this_machine_is_its_commonest_gpu(tmp_path):
    assert compilers.of_this_machine(tmp_path) is None
    for node, version in enumerate([0, 0, 0, 110000, 90010, 90010]):
        (tmp_path / str(node)).mkdir()
        (tmp_path / f"{node}/properties").write_text(f"simd_count 4\ngfx_target_version {version}\n")

    assert compilers.of_this_machine(tmp_path) == "gfx90a"
