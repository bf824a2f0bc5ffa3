import json

import pytest
import yaml

from kernelbot.model import settings_file
from tests.support import case_repository, commit, git, kernelbot

CMAKE = """cmake_minimum_required(VERSION 3.20)
set(CMAKE_Fortran_COMPILER gpu-flang)
project(flow Fortran)
# add_executable(old old.f90)
add_executable(solver flow.f90 main.f90)
target_compile_options(solver PRIVATE -fopenmp --offload-arch=gfx90a)
target_link_options(solver PRIVATE -fopenmp --offload-arch=gfx90a)
"""
MAKE = """FC = gpu-flang
PROGRAM := solver
.PHONY: all
all: $(PROGRAM)
$(PROGRAM): flow.f90 main.f90
\t$(FC) -O3 -fopenmp --offload-arch=gfx90a $^ -o $@
"""


def settings(folder):
    return settings_file.load(folder / ".kernelbot.toml")


@pytest.mark.needs("gpu-flang", "make", "cmake")
@pytest.mark.parametrize("files", [{"CMakeLists.txt": CMAKE}, {"Makefile": MAKE}], ids=["cmake", "make"])
def test_settings_work_as_written(tmp_path, files):
    case_repository(tmp_path, "lines-shifted")
    commit(tmp_path, files)

    kernelbot("init", cwd=tmp_path)
    done = kernelbot("compare", "--base=HEAD", "--format=json", cwd=tmp_path)

    assert settings(tmp_path).compiler == "gpu-flang"
    assert json.loads(done.stdout)["kernel_count"] == {"base": 3, "head": 3}


@pytest.mark.parametrize(
    ("files", "build", "binaries"),
    [
        ({"fpm.toml": 'name = "flow"'}, "fpm build", ("build/*/app/*",)),
        ({"meson.build": "subdir('app')", "app/meson.build": "executable('flow', 'a.c')"}, "meson", ("build/**/flow",)),
        ({"CMakeLists.txt": "add_library(gpu SHARED a.hip)", "Makefile": "all:"}, "cmake", ("build/**/libgpu.so",)),
        ({"build.sh": "hipcc -c a.hip -o a.o\r\nhipcc a.o -o bin/app\r\n"}, "bash build.sh", ("bin/app",)),
        ({"configure.ac": ""}, "autoreconf", ()),
    ],
)
def test_build_system_is_recognised(tmp_path, files, build, binaries):
    commit(tmp_path, files)

    kernelbot("init", cwd=tmp_path)

    assert settings(tmp_path).build.startswith(build)
    assert settings(tmp_path).binaries == binaries


def test_what_cannot_be_guessed_is_said(tmp_path):
    commit(tmp_path, {"src/flow.f90": ""})

    done = kernelbot("init", "--build", './mfc.sh build --gpu "a\\b"', cwd=tmp_path / "src")

    assert settings(tmp_path).build == './mfc.sh build --gpu "a\\b"'
    assert "binaries  could not be guessed" in done.stdout


def test_nothing_is_overwritten_without_force(tmp_path):
    commit(tmp_path, {"Makefile": MAKE, ".kernelbot.toml": 'build = "mine"'})

    assert "Kept      .kernelbot.toml" in kernelbot("init", cwd=tmp_path).stdout
    assert settings(tmp_path).build == "mine"
    assert "Replaced  .kernelbot.toml" in kernelbot("init", "--force", cwd=tmp_path).stdout
    assert settings(tmp_path).build.startswith("make")


def test_workflow_follows_the_default_branch(tmp_path):
    commit(tmp_path / "origin")
    git(tmp_path / "origin", "branch", "--move", "1.10")
    git(tmp_path, "clone", "origin", "clone")
    git(tmp_path / "clone", "switch", "--create", "add-kernelbot")

    kernelbot("init", cwd=tmp_path / "clone")

    workflow = yaml.safe_load((tmp_path / "clone/.github/workflows/kernelbot.yml").read_text())
    assert workflow[True]["push"]["branches"] == ["1.10"]  # YAML reads `on` as true.
