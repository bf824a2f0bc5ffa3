"""Which compiler a draft names. Each that works here is the real flang under another name."""

import shutil

import pytest

from kernelbot.settings import file
from tests.support import commit, kernelbot

pytestmark = pytest.mark.needs("gpu-flang")

FLANG = f'PATH=/usr/bin:/bin exec {shutil.which("gpu-flang")} "$@"'
FOR_THE_CPU = "case $* in *offload*) exit 1 ;; esac"
FILES = {"CMakeLists.txt": "project(flow Fortran)\n", "flow.f90": "!$omp target\n"}


@pytest.fixture
def chosen(tmp_path, machine):
    def init(files, *flags, **env):
        commit(project := tmp_path / "project", FILES | files)
        kernelbot("init", *flags, cwd=project, env=machine.env | {"ROCM_PATH": str(tmp_path / "rocm")} | env)
        settings = file.load(project / ".kernelbot.toml")
        assert f"-DCMAKE_Fortran_COMPILER={settings.compiler} " in settings.build
        return settings.compiler

    return init


def test_compiler_that_cannot_build_a_kernel_is_passed_over(chosen, machine):
    machine.install(**{"amdflang": FOR_THE_CPU, "flang": "exit 0", "flang-22": FLANG})

    assert chosen({}) == "flang-22"


def test_rocm_is_found_off_the_path_and_comes_first(chosen, machine, tmp_path):
    machine.install(flang=FLANG)
    machine.install(tmp_path / "rocm", amdflang=FLANG)

    assert chosen({}) == str(tmp_path / "rocm/bin/amdflang")


def test_compiler_in_the_environment_wins(chosen, machine):
    machine.install(amdflang=FLANG, mine=FLANG)

    assert chosen({}, FC="mine") == "mine"


def test_compiler_in_the_home_folder_is_written_without_its_path(tmp_path, machine):
    machine.install(tmp_path / "me/afar", amdflang=FLANG)
    commit(project := tmp_path / "project", FILES)
    env = machine.env | {"HOME": str(tmp_path / "me"), "FC": str(tmp_path / "me/afar/bin/amdflang")}

    kernelbot("init", "--action=lab/kernelbot@v1", "--container=none", cwd=project, env=env)

    settings, workflow = file.load(project / ".kernelbot.toml"), project / ".github/workflows/kernelbot.yml"
    assert settings.compiler == '"$HOME/afar/bin/amdflang"'
    assert f"-DCMAKE_Fortran_COMPILER={settings.compiler} " in settings.build
    assert 'toolchain: "$HOME/afar"' in workflow.read_text()
    assert 'amdflang": ' in kernelbot("doctor", cwd=project, env=env).stdout


def test_compiler_that_setup_loads_is_found(chosen, machine, tmp_path):
    machine.install(tmp_path / "module", flang=FLANG)

    assert chosen({}, f"--setup=PATH={tmp_path}/module/bin:$PATH") == "flang"


@pytest.mark.parametrize("name", ["flang-22", "mpif90"])
def test_compiler_that_the_project_names_is_kept_if_it_works(chosen, machine, name):
    machine.install(**{"amdflang": FLANG, name: FLANG})

    assert chosen({"cmake/Defaults.cmake": f"set(USUAL_COMPILER {name})"}) == name


@pytest.mark.needs("gfortran", "x86_64-linux-gnu-accel-amdgcn-amdhsa-gcc-12")
def test_gcc_is_taken_where_there_is_no_llvm(chosen, machine):
    machine.install(gfortran=f'PATH=/usr/bin:/bin exec {shutil.which("gfortran")} "$@"')

    assert chosen({}) == "gfortran"
