"""The build that a project's files lead to, on a machine with no compiler. test_first_run.py builds such guesses."""

import json

import pytest

from kernelbot.git.repository import Repository
from kernelbot.model.errors import BadInput
from kernelbot.onboard import compilers
from kernelbot.onboard.compilers import BuildHost
from kernelbot.onboard.guessing.guess import guesses
from kernelbot.onboard.guessing.project import Project
from tests.support import commit

FORTRAN = {"src/flow.f90": "!$omp target teams loop\n"}
HIP = {"src/flow.hip": "__global__ void flow() {}\n"}
FLAGS = "-fopenmp --offload-arch=gfx942"
CMAKE = "project(flow Fortran)\nadd_executable(flow src/flow.f90)\n"
SET_FLAGS = "add_compile_options(-fopenmp --offload-arch=gfx908)\n"
MAKE = "flow: src/flow.f90\n\t$(FC) $(FFLAGS) $^ -o $@\n"


@pytest.fixture
def guess(tmp_path, machine, monkeypatch):
    monkeypatch.setenv("PATH", machine.env["PATH"])
    monkeypatch.setenv("ROCM_PATH", str(tmp_path / "no-rocm"))

    def first(files, here="."):
        commit(root := tmp_path / "project", files)
        return next(guesses(Project(Repository.at(root)), BuildHost(root), "gfx942", here), None)

    return first


def presets(**variables):
    listed = [{"name": name, "cacheVariables": values} for name, values in variables.items()]
    return {"CMakePresets.json": json.dumps({"version": 3, "configurePresets": listed})}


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
            "FC=amdflang meson setup build --buildtype release && meson configure build "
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
def test_build_without_gpu_flags_gets_the_compiler_and_the_flags(guess, files, build, binaries):
    found = guess(FORTRAN | files)

    assert (found.build, found.binaries) == (build, binaries)


@pytest.mark.parametrize(
    ("files", "option"),
    [
        ({"CMakeLists.txt": f'{CMAKE}option(FAST "" OFF)\nif(FAST)\n{SET_FLAGS}endif()'}, " -DFAST=ON "),
        (
            {
                "CMakeLists.txt": f"{CMAKE}include(Backends)",
                "cmake/Backends.cmake": f'if(WHERE STREQUAL "a100")\nelseif(WHERE STREQUAL "mi")\n{SET_FLAGS}endif()',
            },
            " -DWHERE=mi ",
        ),
        ({"Makefile": f"ifdef ACCEL\ninclude gpu.mk\nendif\n{MAKE}", "gpu.mk": f"FFLAGS = {FLAGS}"}, " ACCEL=1 "),
        ({"Makefile": f"FFLAGS = -fopenmp --offload-arch=$(ARCH)\n{MAKE}"}, " ARCH=gfx942 "),
        (
            {"meson.build": f"project('a', 'fortran')\nif get_option('fast').enabled()\nx = '{FLAGS}'\nendif"},
            " -Dfast=enabled ",
        ),
        ({"fpm.toml": f'name = "flow"\n[features]\nmi300.flags = "{FLAGS}"'}, " --features mi300 "),
        ({"configure.ac": f"AC_ARG_ENABLE([cuda])\nAC_ARG_ENABLE([gpu], [], [F='{FLAGS}'])"}, " --enable-gpu "),
        ({"build.sh": f'case "$1" in\n cpu) ;;\n amd|rocm) F="{FLAGS}" ;;\nesac\n$FC $F'}, "build.sh rocm"),
        (
            {"build.sh": '. "$1" # See\necho "Give one of hosts/"', "hosts/a.conf": "", "hosts/b.conf": "FC=amdflang"},
            "build.sh hosts/b.conf",
        ),
    ],
)
def test_own_offload_option_is_used_in_place_of_our_flags(guess, files, option):
    build = guess(FORTRAN | files).build

    assert option in build
    assert "--offload-arch" not in build


@pytest.mark.parametrize(
    ("option", "is_set"),
    [("FLOW_ENABLE_OFFLOAD", True), ("USE_GPU", True), ("USE_CUDA_GPU", False), ("NO_GPU", False), ("GPU_MPI", False)],
)
def test_option_that_guards_no_flag_counts_by_its_name(guess, option, is_set):
    build = guess(FORTRAN | {"CMakeLists.txt": f'{CMAKE}option({option} "" OFF)\nif({option})\nendif()'}).build

    assert (f"-D{option}=ON" in build) == is_set


def test_option_that_selects_the_source_is_set_although_other_rules_name_it(guess):
    rules = "flow.o: types.mod\nclean:\n\t-rm -f flow.o\n"
    makefile = f"ifeq ($(KIND),one)\nOBJ = host.o\nelse ifeq ($(KIND),two)\nOBJ = flow.o\nendif\n{rules}"

    assert " KIND=two " in guess(FORTRAN | {"Makefile": makefile}).build


@pytest.mark.parametrize(
    ("assignment", "words"),
    [
        ("FC = gfortran -cpp $(EXTRA)", f"make FC='amdflang -O2 {FLAGS} -cpp $(EXTRA)'"),
        ("FC := $(shell command -v gfortran)", f"make FC='amdflang -O2 {FLAGS}'"),
        ("FC = mpif90", f"OMPI_FC=amdflang MPICH_FC=amdflang make FC='mpif90 -O2 {FLAGS}'"),
        ("FC = nvfortran\nFFLAGS = -O3 -mp=gpu -Minfo -DX", f"make FFLAGS='-O3 -DX' FC='amdflang -O2 {FLAGS}'"),
    ],
)
def test_compiler_of_a_makefile_is_replaced_and_what_it_needs_is_kept(guess, assignment, words):
    assert guess(FORTRAN | {"Makefile": f"{assignment}\n{MAKE}"}).build == words


def test_flags_that_cmake_would_overwrite_go_with_the_compiler(guess):
    build = guess(FORTRAN | {"CMakeLists.txt": f'{CMAKE}set(CMAKE_Fortran_FLAGS "-O3")'}).build

    assert "-DCMAKE_Fortran_COMPILER='amdflang;-fopenmp;--offload-arch=gfx942'" in build


@pytest.mark.parametrize(
    ("cmake", "variables"),
    [
        ("project(flow HIP)", "-DCMAKE_HIP_ARCHITECTURES=gfx942 &&"),
        ("project(flow CXX)\nfind_package(hip)", "-DGPU_TARGETS=gfx942 -DCMAKE_CXX_COMPILER=hipcc &&"),
    ],
)
def test_hip_gets_a_target_since_a_runner_may_have_no_gpu(guess, cmake, variables):
    assert f"Release {variables}" in guess(HIP | {"CMakeLists.txt": cmake}).build


AMD = {"CMAKE_Fortran_COMPILER": "amdflang"}


@pytest.mark.parametrize(
    ("files", "words"),
    [
        (presets(amd=AMD, big=AMD | {"F": FLAGS}), "--preset big "),
        (presets(a={"F": "--offload-arch=gfx90a"}, b={"F": FLAGS}), "--preset b "),
        (presets(a={"F": FLAGS, "CMAKE_BUILD_TYPE": "Debug"}, b={"F": FLAGS}), "--preset b "),
        (presets(default={}, amd=AMD), "--preset amd -B build -DCMAKE_BUILD_TYPE=Release -DUSE_GPU=ON "),
        (presets(amd64={}, gpu={"CMAKE_Fortran_COMPILER": "nvfortran"}, default={}), "--preset default "),
        (presets(intel={}), "-S . -B build "),
    ],
)
def test_preset_for_an_optimized_build_on_the_gpu_is_chosen(guess, files, words):
    cmake = f'{CMAKE}option(USE_GPU "" OFF)\nif(USE_GPU)\nendif()'

    assert words in guess(FORTRAN | files | {"CMakeLists.txt": cmake}).build


def test_broken_presets_are_named(guess):
    with pytest.raises(BadInput, match=r"CMakePresets\.json cannot be read.*--build"):
        guess(FORTRAN | {"CMakeLists.txt": CMAKE, "CMakePresets.json": '{"version": 3,}'})


def test_build_files_saved_on_windows_give_the_same_guess(guess):
    files = presets(default={}) | {"CMakeLists.txt": f'{CMAKE}option(FAST "" OFF)\nif(FAST)\n{SET_FLAGS}endif()\n'}
    clean = guess(FORTRAN | files)

    assert guess({name: "\ufeff" + text.replace("\n", " \r\n") for name, text in files.items()}) == clean


@pytest.mark.parametrize(("here", "chosen"), [(".", "gpu/Makefile"), ("examples/gpu", "examples/gpu/Makefile")])
def test_of_several_builds_the_one_with_kernels_wins_unless_the_user_is_in_another(guess, here, chosen):
    kernel = FORTRAN["src/flow.f90"]
    files = {f"{folder}/Makefile": "app: app.f90" for folder in ("cpu", "examples/gpu", "gpu")}
    files |= {"cpu/app.f90": "!$omp target update to(x)", "gpu/app.f90": kernel, "examples/gpu/app.f90": kernel}

    assert guess(files | {"Makefile": "html:\n\tsphinx-build docs out"}, here).file == chosen


def test_do_concurrent_is_offloaded_only_where_nothing_else_is(guess):
    files = {"Makefile": MAKE, "src/loops.f90": "do concurrent (i = 1:n)"}

    assert "-fdo-concurrent-to-openmp=device" in guess(files).build
    assert "-fdo-concurrent" not in guess(FORTRAN).build


def test_project_without_a_build_file_has_no_guess(guess):
    assert guess(FORTRAN) is None


def test_target_of_this_machine_is_its_commonest_gpu(tmp_path):
    assert compilers.of_this_machine(tmp_path) is None
    for node, version in enumerate([0, 0, 0, 110000, 90010, 90010]):
        (tmp_path / str(node)).mkdir()
        (tmp_path / f"{node}/properties").write_text(f"simd_count 4\ngfx_target_version {version}\n")

    assert compilers.of_this_machine(tmp_path) == "gfx90a"
