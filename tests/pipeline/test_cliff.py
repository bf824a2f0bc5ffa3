"""The cliff itself, linked by AMD's own LLVM with its cap lowered to 24."""

import json
import subprocess

import pytest

from tests.support import ROOT, commit, git
from tests.support.cliff import FLAG
from tests.support.projects import codes, compare

pytestmark = pytest.mark.needs("capped-flang", "make")

EXAMPLE = ROOT / "examples/cliff"
MAKEFILE = (EXAMPLE / "Makefile").read_text()
CMAKE = """\
cmake_minimum_required(VERSION 3.20)
project(solver NONE)
set(CMAKE_Fortran_COMPILER capped-flang)
set(CMAKE_Fortran_COMPILER_WORKS TRUE)
enable_language(Fortran)
add_library(solver SHARED m_many.f90)
target_compile_options(solver PRIVATE -O3 -fopenmp --offload-arch=gfx90a)
target_link_options(solver PRIVATE -O3 -fopenmp --offload-arch=gfx90a)
"""


def module(count):
    return {"m_many.f90": subprocess.check_output([EXAMPLE / "generate", str(count)], text=True)}


def change(folder, before, after, files):
    commit(folder, module(before) | files)
    git(folder, "switch", "-c", "change")
    commit(folder, module(after))


def compared(folder, build="make", binaries="libsolver.so"):
    flags = ("--build", build, "--binaries", binaries, "--compiler", "capped-flang")
    result = compare(folder, *flags, env={"CAPPED_AT": "24"})
    return result, result["stderr"].count("Building the")


def said(result, code):
    return next(finding for finding in result["findings"] if finding["code"] == code)


def test_crossing_without_the_flag_fails_and_the_line_to_paste_mends_it(tmp_path):
    change(tmp_path, 16, 28, {"CMakeLists.txt": CMAKE})
    how = "cmake -B b && make -C b", "b/libsolver.so"
    result, builds = compared(tmp_path, *how)

    assert (result["verdict"], codes(result), builds) == ("fail", ["shipped-regression", "kernel-count-changed"], 2)
    assert {pair["status"] for pair in result["pairs"]} == {"unchanged", "added"}
    finding = said(result, "shipped-regression")
    assert all(words in finding["message"] for words in ("16 of 16", "512 B of LDS", "80 B of scratch", "cap"))
    assert "CMakeLists.txt" in finding["advice"]

    commit(tmp_path, {"CMakeLists.txt": CMAKE + finding["log"][0] + "\n"})
    mended = compare(
        tmp_path, "--build", how[0], "--binaries", how[1], "--compiler", "capped-flang", "--as-shipped", "always",
        env={"CAPPED_AT": "24"},
    )  # fmt: skip
    assert (mended["verdict"], codes(mended), mended["shipped"]["cost"]) == ("warn", ["kernel-count-changed"], [])


def test_crossing_with_the_flag_warns_in_two_builds(tmp_path):
    change(tmp_path, 16, 28, {"Makefile": f"{MAKEFILE}LDFLAGS += {FLAG}\n"})
    result, builds = compared(tmp_path)

    assert (result["verdict"], codes(result), builds) == ("warn", ["kernel-count-changed"], 2)
    assert "None of the 16 untouched kernels moved" in said(result, "kernel-count-changed")["message"]


def test_below_the_cap_warns_in_two_builds(tmp_path):
    change(tmp_path, 8, 12, {"Makefile": MAKEFILE})
    result, builds = compared(tmp_path)

    assert (result["verdict"], codes(result), builds) == ("warn", ["kernel-count-changed"], 2)
    assert "as the project ships it, and is no worse" in said(result, "kernel-count-changed")["message"]
    assert "cap" not in json.dumps(result["findings"])


def test_already_beyond_the_cap_warns_with_the_cost(tmp_path):
    change(tmp_path, 28, 30, {"Makefile": MAKEFILE})
    result, builds = compared(tmp_path)

    assert (result["verdict"], codes(result), builds) == (
        "warn",
        ["kernel-count-changed", "flag-missing-in-project"],
        2,
    )
    finding = said(result, "flag-missing-in-project")
    assert all(words in finding["message"] for words in ("80 B of scratch", "The base pays that too"))
    assert finding["log"] == [f"LDFLAGS += {FLAG}"]


def test_edit_that_crosses_the_cap_with_no_new_kernel_fails_though_a_changelog_names_the_flag(tmp_path):
    [text] = module(16).values()
    inner = "      !$omp parallel do\n      do i = 1, n\n        y(i) = 3*x(i)*j + y(i)\n      end do\n"
    commit(tmp_path, {"m_many.f90": text, "Makefile": MAKEFILE, "CHANGELOG": f"Large builds may need {FLAG}\n"})
    git(tmp_path, "switch", "-c", "change")
    commit(tmp_path, {"m_many.f90": text.replace(inner, inner * 13)})

    result, builds = compared(tmp_path)

    assert (codes(result)[0], result["kernel_count"], builds) == ("shipped-regression", {"base": 16, "head": 16}, 2)
