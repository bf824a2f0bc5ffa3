"""Code objects reach the disassembler: from a build, from the cache, and through a launcher."""

import shutil

import pytest

from kernelbot.builds.cache import default_folder
from tests.support import case
from tests.support.projects import codes, settings

pytestmark = pytest.mark.needs("llvm-objdump-22")


@pytest.fixture
def edited(project):
    base, head = case("hip-occupancy")
    project.change_both({"kernels.bin": base})
    project.change({"kernels.bin": head})
    return project


def was_read(result):
    return any("code" in pair for pair in result["pairs"]) and "code-not-read" not in codes(result)


def test_cached_base_is_read_as_a_built_one_is(edited):
    built, cached = (edited.compare("--launcher", "env") for _ in range(2))
    assert (cached["base"]["cached"], was_read(cached), cached["pairs"]) == (True, True, built["pairs"])


def test_base_that_has_lost_its_code_objects_is_built_again(edited):
    edited.compare()
    shutil.rmtree(default_folder() / "baselines-code")
    results = [edited.compare() for _ in range(2)]
    assert [(each["base"]["cached"], was_read(each)) for each in results] == [(False, True), (True, True)]


def test_disassembler_is_that_of_the_toolchain_which_setup_loads(edited, tmp_path):
    (tmp_path / "rocm/llvm/bin").mkdir(parents=True)
    (tmp_path / "rocm/llvm/bin/llvm-objdump-99").symlink_to(shutil.which("llvm-objdump-22"))
    result = edited.compare("--setup", f"export ROCM_PATH={tmp_path}/rocm")
    assert (was_read(result), result["reading"]["disassembler"]) == (True, "llvm-objdump-99")


def test_flags_that_the_build_gains_and_loses_are_listed_and_moved_ones_are_not(project):
    cmake = "add_compile_options(-O3 -ffast-math -DNDEBUG)  # not -fcommented\n"
    project.change_both({"CMakeLists.txt": cmake, "README": "Use -fold.\n"})
    project.change({"CMakeLists.txt": "add_compile_options(\n  -O0)\n", "flags.cmake": "-DNDEBUG", "README": "-fnew"})
    project.change({".kernelbot.toml": settings(**project.settings, setup="export FFLAGS=-munsafe-fp-atomics")})
    assert {(each["flag"], each["dropped"], each["line"]) for each in project.compare()["flag_changes"]} == {
        ("-O3", True, None),
        ("-ffast-math", True, None),
        ("-O0", False, 2),
        ("-munsafe-fp-atomics", False, 5),
    }


def test_flags_of_settings_that_both_sides_were_built_with_are_no_change(project):
    project.change_settings(setup="export FFLAGS=-munsafe-fp-atomics")
    assert project.compare("--setup", "true")["flag_changes"] == []
