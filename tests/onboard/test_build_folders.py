"""What `init` learns from a build folder. CMake is real, and its build copies a committed fixture."""

import json
import os
import shutil
import subprocess

import pytest

from kernelbot.settings.file import load
from tests.support import case, commit, kernelbot

pytestmark = pytest.mark.needs("cmake", "make")

KERNELS, OTHER_KERNELS = case("scratch-grows")
CMAKE = """cmake_minimum_required(VERSION 3.21)
project(flow NONE)
option(FLOW_GPU "" OFF)
option(FLOW_CHECKS "" ON)
option(FLOW_FAST "" TRUE)
set(FLOW_ORDER 5 CACHE STRING "")
set(FLOW_TABLES ${PROJECT_SOURCE_DIR}/tables CACHE PATH "")
set(FLOW_OUT ${CMAKE_BINARY_DIR})
if(INTO_SOURCES)
  set(FLOW_OUT ${CMAKE_SOURCE_DIR}/bin)
endif()
if(FLOW_GPU)
  add_custom_target(copy ALL cmake -E copy ${CMAKE_SOURCE_DIR}/kernels.bin ${FLOW_OUT}/app)
endif()
"""
GPU = "-DFLOW_GPU=ON"
BUILD = '&& cmake --build {} -j "$(nproc)"'


@pytest.fixture
def project(tmp_path, monkeypatch, engines):
    monkeypatch.setenv("HOME", str(tmp_path / "me"))
    commit(root := tmp_path / "me/my flow", {"CMakeLists.txt": CMAKE, ".gitignore": "build*\n"})
    shutil.copy(KERNELS, root / "kernels.bin")
    (root / "kernels.bin").chmod(0o755)
    commit(root)
    return root


def build(project, folder, *options):
    for command in (["cmake", "-S", ".", "-B", folder, *options], ["cmake", "--build", folder]):
        subprocess.run(command, cwd=project, check=True, capture_output=True)


def learnt(project, *flags, cwd=None):
    done = kernelbot("init", "--force", *flags, cwd=cwd or project)
    assert done.returncode == 0, done.stderr
    return load(project / ".kernelbot.toml"), done.stdout


@pytest.mark.parametrize(
    ("folder", "name"), [("build-mi250", "build-mi250"), ("out/gpu", "out/gpu"), (".", "."), ("../beside", "build")]
)
def test_command_has_what_was_chosen_and_none_of_the_defaults(project, folder, name):
    build(project, folder, GPU, "-DFLOW_CHECKS=OFF", "-DFLOW_FAST=ON", "-DEXTRA=a b", "-DCMAKE_INSTALL_PREFIX=/opt/x")

    settings, said = learnt(project, "--try")

    options = f"-DEXTRA='a b' -DFLOW_CHECKS=OFF {GPU}"
    assert settings.build == f"cmake -S . -B {name} {options} {BUILD.format(name)}"
    assert settings.binaries == (os.path.normpath(f"{name}/app"),)
    assert "has 3 kernels for gfx90a. The command comes from its CMakeCache.txt." in said
    assert "differ" not in said


def test_build_folder_that_is_a_link_to_scratch_is_followed(project, tmp_path):
    (tmp_path / "scratch").mkdir()
    (project / "build").symlink_to(tmp_path / "scratch")
    build(project, "build", GPU)

    settings, _ = learnt(project, "--try")

    assert (settings.build, settings.binaries) == (f"cmake -S . -B build {GPU} {BUILD.format('build')}", ("build/app",))


def test_optimized_build_with_kernels_wins_and_the_others_are_named(project):
    build(project, "build-old", GPU)
    build(project, "build-new", GPU, "-DFLOW_ORDER=7")
    build(project, "build-debug", GPU, "-DCMAKE_BUILD_TYPE=Debug")
    build(project, "build-cpu")

    settings, said = learnt(project)

    assert (settings.binaries, "-DFLOW_ORDER=7" in settings.build) == (("build-new/app",), True)
    assert ("--build-folder build-old" in said, "build-cpu" in said) == (True, False)
    assert learnt(project, cwd=project / "build-old")[0].binaries == ("build-old/app",)
    assert "This is a debug build" in learnt(project, "--build-folder=build-debug")[1]
    assert (
        "no program or library with AMD" in kernelbot("init", "--force", "--build-folder=build-cpu", cwd=project).stderr
    )


def test_no_credential_or_home_path_reaches_the_files(project, tmp_path, monkeypatch):
    monkeypatch.setenv("DEPLOY_TOKEN", "from-the-shell")
    private = {
        "LICENSE_KEY": "first-secret",
        "MIRROR": "https://me:second-secret@mirror.example/a",
        "UPLOAD": "from-the-shell",
        "FLAGS": "-O3 -DAPI_TOKEN=third-secret -I /home/colleague/include --password fourth-secret -g",
        "ROOTS": "/users/colleague/a;/opt/b",
        "DATA": f"{tmp_path}/me/data",
        "TABLES": f"-I{project}/tables",
    }
    build(project, "build", GPU, *(f"-D{name}={value}" for name, value in private.items()))

    settings, said = learnt(project, "--try", "--action=lab/kernelbot@v1")

    options = f"""-DDATA="$HOME/data" -DFLAGS='-O3 -g' {GPU} -DROOTS=/opt/b -DTABLES="-I$PWD/tables\""""
    assert settings.build == f"cmake -S . -B build {options} {BUILD.format('build')}"
    written = said + "".join(path.read_text() for path in [project / ".kernelbot.toml", *project.glob(".github/*/*")])
    assert not any(word in written for word in ("-secret", "from-the-shell", "colleague", str(tmp_path / "me")))
    assert all(name in said for name in ("LICENSE_KEY", "MIRROR", "UPLOAD", "in FLAGS", "in ROOTS", "DATA from $HOME"))


def test_recorded_value_stays_text(project):
    value = f'{project}/$(touch ran) `touch ran` "a" \\b'
    build(project, "build", GPU, f"-DODD={value}")
    settings, _ = learnt(project)
    shutil.rmtree(project / "build")

    subprocess.run(["bash", "-c", settings.build], cwd=project, check=True, capture_output=True)

    assert not (project / "ran").exists()
    assert f"ODD:UNINITIALIZED={value}\n" in (project / "build/CMakeCache.txt").read_text()


def test_project_that_was_built_at_another_path_is_understood(project):
    build(project, "build", GPU, f"-DTABLES={project}/tables")
    moved = project.rename(project.with_name("moved"))

    assert f'{GPU} -DTABLES="$PWD/tables" ' in learnt(moved)[0].build


def test_input_that_git_does_not_have_is_named_and_the_projects_script_is_offered(project):
    commit(project, {"flow.sh": "#!/bin/sh", "README.md": "Run `./flow.sh build --gpu`."})
    build(project, "build/staging/0123abcd45", GPU)
    assert "./flow.sh" not in learnt(project)[1]
    (project / "build/fftw").mkdir()
    build(project, "build/staging/0123abcd45", f"-DFFTW_ROOT={project}/build/fftw")

    settings, said = learnt(project)

    assert "FFTW_ROOT names build/fftw, which a fresh checkout lacks" in said
    assert ("--build './flow.sh build --gpu'" in said, settings.binaries) == (True, ("build/staging/*/app",))


def test_packages_that_were_found_give_their_prefix(project, tmp_path, monkeypatch):
    (package := tmp_path / "fftw/lib/cmake/fftw").mkdir(parents=True)
    (package / "fftw-config.cmake").write_text("find_file(FFTW_CONFIG fftw-config.cmake ${CMAKE_CURRENT_LIST_DIR})")
    commit(project, {"CMakeLists.txt": f"{CMAKE}find_package(fftw)\nfind_program(SHELL sh)\nfind_package(gone QUIET)"})
    monkeypatch.setenv("CMAKE_PREFIX_PATH", str(tmp_path / "fftw"))
    build(project, "build", GPU)

    assert f"-B build {GPU} -DCMAKE_PREFIX_PATH={tmp_path}/fftw &&" in learnt(project)[0].build


def test_compiler_is_the_one_for_the_language_of_the_kernels(project, machine):
    machine.install(fortran="echo flang", hipcc="echo HIP", cc="echo clang")
    names = {"C": "cc", "CXX": "hipcc", "Fortran": "fortran"}
    compilers = [f"-DCMAKE_{language}_COMPILER={machine.prefix}/bin/{name}" for language, name in names.items()]

    for kernels, compiler in ((KERNELS, "fortran"), (case("hip-occupancy")[0], "hipcc")):
        shutil.copyfile(kernels, project / "kernels.bin")
        build(project, "build", GPU, *compilers)

        assert learnt(project)[0].compiler == f"{machine.prefix}/bin/{compiler}"


def test_make_records_nothing_so_a_trial_with_other_kernels_is_pointed_out(project):
    makefile = "FROM = kernels.bin\napp: $(FROM)\n\tinstall $(FROM) app\n"
    commit(project, {"CMakeLists.txt": None, "Makefile": makefile, "other.bin": OTHER_KERNELS})
    subprocess.run(["make", "FROM=other.bin"], cwd=project, check=True, capture_output=True)

    settings, said = learnt(project, "--try")

    assert (settings.build, settings.binaries) == ('make -j "$(nproc)"', ("app",))
    assert "Its kernels differ from those of your own build." in said


@pytest.mark.parametrize(
    ("file", "more", "words"),
    [
        ("CMakePresets.json", ["-DFLOW_ORDER=7"], "--preset mi250 -B build/mi250 -DFLOW_ORDER=7 &&"),
        ("CMakePresets.json", ["-DFLOW_FAST=ON"], f"-S . -B build/mi250 {GPU} &&"),
        ("CMakeUserPresets.json", [], f"-S . -B build/mi250 -DFLOW_FAST=OFF {GPU} &&"),
    ],
    ids=["added to", "overruled", "ignored by git"],
)
def test_preset_is_named_where_a_checkout_has_it_and_it_gives_this_build(project, file, more, words):
    common = {"name": "common", "hidden": True, "binaryDir": "${sourceDir}/build/${presetName}"}
    own = {"name": "mi250", "inherits": "common", "cacheVariables": {"FLOW_GPU": "ON", "FLOW_FAST": "OFF"}}
    presets = json.dumps({"version": 3, "configurePresets": [common, {"name": "cpu", "inherits": "common"}, own]})
    commit(project, {file: presets, ".gitignore": "build\nCMakeUserPresets.json\n"})
    build(project, "build/mi250", "--preset=mi250", *more)

    assert words in learnt(project)[0].build


@pytest.mark.parametrize(
    ("given", "flags", "words"),
    [
        ("-DGPU_TARGETS=gfx90a:xnack+;gfx908", ["--target=gfx942"], "-DGPU_TARGETS=gfx942 "),
        ("-DGPU_TARGETS=native", [], "-DGPU_TARGETS=gfx90a "),
        ("-DFLAGS=-march=native --offload-arch=native", [], "'-march=native --offload-arch=gfx90a'"),
    ],
)
def test_target_is_one_that_a_runner_without_a_gpu_can_build_for(project, given, flags, words):
    build(project, "build", GPU, given)

    assert words in learnt(project, *flags)[0].build


@pytest.mark.needs("ninja")
def test_program_that_is_written_among_the_sources_belongs_to_its_build_folder(project):
    build(project, "build", GPU, "-DINTO_SOURCES=1", "-GNinja")

    settings, _ = learnt(project)

    assert (settings.build.startswith("cmake -S . -G Ninja -B build "), settings.binaries) == (True, ("bin/app",))


def test_kernels_that_the_project_did_not_build_teach_nothing(project, tmp_path):
    for sign, library in (("venv/pyvenv.cfg", "venv/lib/libtorch.so"), ("rocm/amdgcn/a.bc", "rocm/lib/libblas.so")):
        for name in (sign, library):
            (project / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(KERNELS, project / name)
    shutil.copytree(project, other := project.with_name("other"))
    build(other, "../other-build", GPU)
    (project / "build").mkdir()
    (project / "build/CMakeCache.txt").write_bytes(b"\0\xff")

    assert "kernels for" not in learnt(project)[1]


def test_draft_gives_way_to_a_build_that_was_made_since(project):
    assert "build the project once in your own way" in kernelbot("init", cwd=project).stdout
    build(project, "build", GPU)

    kernelbot("init", "--try", cwd=project)

    assert GPU in load(project / ".kernelbot.toml").build
    assert list(project.glob("*.orig")) == []
