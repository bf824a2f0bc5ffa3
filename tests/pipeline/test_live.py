"""Whole comparisons with real compilers."""

import json
from collections import Counter

import pytest

from tests.support import ROOT, case_repository, commit, git
from tests.support.projects import codes, compare

pytestmark = pytest.mark.needs("gpu-flang", "gpu-clang", "gpu-clang++", "gpu-hip")

EXPECTED = json.loads((ROOT / "tests/fixtures/expected.json").read_text())
DIAGNOSES = {"regression", "image-wide-shift", "shared-registers"}
BUILD = ("--build", "sh build.sh", "--binaries", "app")
FLANG = "gpu-flang -O3 -fopenmp --offload-arch=gfx90a"
DISABLE = "--stabilize-option=-openmp-opt-disable"
CMAKE = """\
cmake_minimum_required(VERSION 3.20)
project(flow C)
add_executable(app filter.c)
target_compile_options(app PRIVATE -O3 -Werror -fopenmp --offload-arch=gfx90a)
target_link_options(app PRIVATE -O3 -fopenmp --offload-arch=gfx90a)
"""
MAKEFILE = f"app: flow.o main.o\n\t{FLANG} $^ -o $@\n%.o: %.f90\n\t{FLANG} -Werror -c $<\n"


def states(result):
    return result["stabilize"]["base"], result["stabilize"]["head"]


def lds(result, side):
    return {pair[side]["lds"] for pair in result["pairs"] if pair.get(side)}


def builds(result):
    return result["stderr"].count("Building the")


def on_both_sides(repository, case, files):
    case_repository(repository, case)
    git(repository, "switch", "main")
    commit(repository, files)
    git(repository, "switch", "change")
    git(repository, "merge", "--no-edit", "main")


@pytest.mark.parametrize("name", EXPECTED)
def test_case(tmp_path, name):
    case_repository(tmp_path, name)
    result, expected = compare(tmp_path, *BUILD, "--stabilize", "off"), EXPECTED[name]
    assert result["verdict"] == expected["verdict"]
    assert set(codes(result)) >= set(expected["findings"])
    assert set(codes(result)) & DIAGNOSES == set(expected["findings"]) & DIAGNOSES
    assert ("conditional-parallel" in codes(result)) == (name == "if-clause")

    endings = {ending for pair in expected["pairs"] for ending in pair[:2] if ending}

    def ending(kernel):
        return kernel and next(ending for ending in endings if kernel["symbol"].endswith(ending))

    found = Counter((ending(pair["base"]), ending(pair["head"]), pair["status"]) for pair in result["pairs"])
    assert found == Counter(map(tuple, expected["pairs"]))
    for kernel in filter(None, (pair["head"] for pair in result["pairs"])):
        line = (tmp_path / kernel["file"]).read_text().split("\n")[kernel["line"] - 1]
        assert "omp target" in line or "__global__" in line
    regressed = {pair["edited"] for pair in result["pairs"] if pair["status"] == "regressed"}
    assert regressed <= {name not in ("image-wide", "shared-registers")}
    assert not any(pair.get("edited") for pair in result["pairs"] if pair["status"] == "unchanged")


@pytest.mark.parametrize(
    ("name", "call", "kernel", "line"),
    [
        ("runtime-modulo", "_FortranAModuloReal8", "m_flow::step", 9),
        ("runtime-assign", "_FortranAAssign", "m_flow::copy", 8),
    ],
)
def test_runtime_call_in_a_kernel(tmp_path, name, call, kernel, line):
    case_repository(tmp_path, name)
    result = compare(tmp_path, *BUILD)
    [finding] = result["findings"]
    assert (result["verdict"], finding["code"]) == ("error", "device-runtime-symbol")
    assert (finding["file"], finding["line"]) == ("flow.f90", line)
    assert call in finding["message"]
    assert kernel in finding["message"]


def test_fix_for_a_base_that_does_not_link_can_merge(tmp_path):
    _, broken = case_repository(tmp_path, "runtime-modulo")
    git(tmp_path, "revert", "--no-edit", broken)
    result = compare(tmp_path, *BUILD, "--stabilize", "off", base=broken)
    assert (result["verdict"], result["exit"]) == ("warn", 0)
    assert "base-build-failed" in codes(result)


@pytest.mark.needs("make", "cmake")
@pytest.mark.parametrize(
    ("case", "files", "build"),
    [
        ("lines-shifted", {"Makefile": MAKEFILE}, "make"),
        (
            "shared-registers",
            {"CMakeLists.txt": CMAKE},
            "cmake -B b -DCMAKE_C_COMPILER=gpu-clang; make -C b; mv b/app .",
        ),
    ],
    ids=["make", "cmake"],
)
def test_flag_reaches_a_project_that_knows_nothing_of_it(tmp_path, case, files, build):
    on_both_sides(tmp_path, case, files)
    without = compare(tmp_path, "--build", build, "--binaries", "app")
    applied = compare(tmp_path, "--build", build, "--binaries", "app", DISABLE)
    assert (states(without), without["verdict"]) == (("unsupported", "unsupported"), "pass")
    assert (states(applied), applied["verdict"]) == (("applied", "applied"), "pass")
    assert lds(applied, "base") == lds(applied, "head") != lds(without, "head")
    assert applied["head"]["project_flag"] is False


def test_flag_reaches_hip_beside_the_users_own_override(tmp_path):
    case_repository(tmp_path, "hip-occupancy")
    build = "gpu-hip -O3 --offload-arch=gfx90a -fPIC -shared kernels.hip"
    flags = ("--setup", "export CCC_OVERRIDE_OPTIONS='#+-o +app'", "--stabilize-option=-attributor-max-iterations=512")
    assert states(compare(tmp_path, "--build", build, "--binaries", "app", *flags)) == ("applied", "applied")


def test_projects_own_value_stands(tmp_path):
    case_repository(tmp_path, "lines-shifted")
    commit(
        tmp_path, {"build.sh": f"{FLANG} *.f90 -o app -Xoffload-linker -mllvm -Xoffload-linker -openmp-opt-disable=0"}
    )
    result = compare(tmp_path, *BUILD, DISABLE)
    assert max(lds(result, "head")) < min(lds(result, "base"))
    assert (result["base"]["project_flag"], result["head"]["project_flag"]) == (False, True)


def test_flag_that_a_build_drops_is_not_applied_unless_placed_by_hand(tmp_path):
    case_repository(tmp_path, "lines-shifted")
    commit(tmp_path, {"build.sh": f"{FLANG} *.f90 -o app $KERNELBOT_LINK_FLAGS"})
    result = compare(tmp_path, "--build", "env -u FCC_OVERRIDE_OPTIONS sh build.sh", "--binaries", "app", DISABLE)
    assert states(result) == ("not-applied", "applied")
    assert "flag-not-applied" in codes(result)


def test_unknown_compiler_is_refused_once_and_then_remembered(tmp_path):
    case_repository(tmp_path, "scratch-grows")
    first, second = compare(tmp_path, *BUILD), compare(tmp_path, *BUILD)
    assert states(first) == states(second) == ("unsupported", "unsupported")
    assert (first["verdict"], builds(first), builds(second)) == ("fail", 3, 1)


@pytest.mark.parametrize(
    ("flags", "wasted"), [((), 1), (("--compiler", "gpu-flang"), 0), (("--setup", "export FC=gpu-flang"), 0)]
)
def test_require_refuses_a_compiler_without_the_option(tmp_path, flags, wasted):
    case_repository(tmp_path, "scratch-grows")
    result = compare(tmp_path, *BUILD, "--stabilize", "require", *flags)
    assert (result["exit"], builds(result)) == (2, wasted)
    assert "does not take -attributor-max-pi-accesses=16384" in result["stderr"]


def test_refusal_inside_a_configure_step_is_found(tmp_path):
    case_repository(tmp_path, "scratch-grows")
    result = compare(tmp_path, "--build", "sh build.sh 2>config.log || cp /bin/true app", "--binaries", "app")
    assert (states(result), result["kernel_count"]) == (("unsupported", "unsupported"), {"base": 3, "head": 3})


def test_refusal_by_the_base_alone_takes_the_flag_from_head_too(tmp_path):
    case_repository(tmp_path, "lines-shifted")
    # Head stands for a newer compiler, in which the unknown option does what `-openmp-opt-disable` does.
    newer = 'FCC_OVERRIDE_OPTIONS=$(echo "$FCC_OVERRIDE_OPTIONS" | sed s/-attributor-max[^\\ ]*/-openmp-opt-disable/)'
    commit(tmp_path, {"build.sh": f"{newer} {FLANG} flow.f90 main.f90 -o app"})
    result = compare(tmp_path, *BUILD)
    assert (builds(result), lds(result, "head")) == (4, lds(result, "base"))
    assert "applied" not in states(result)


def test_driver_that_ignores_the_variables_and_lacks_the_option_is_unsupported(tmp_path):
    case_repository(root := tmp_path / "project", "lines-shifted")
    (tmp_path / "flang").write_text('#!/bin/sh\nexec env -u FCC_OVERRIDE_OPTIONS gpu-flang "$@"\n')
    (tmp_path / "flang").chmod(0o755)
    build = f"{tmp_path}/flang -O1 -fopenmp --offload-arch=gfx90a flow.f90 main.f90 -o app"
    result = compare(root, "--build", build, "--binaries", "app")
    assert (states(result), result["verdict"], builds(result)) == (("unsupported", "unsupported"), "pass", 2)


def test_array_in_firstprivate_is_blamed_only_where_there_is_one(tmp_path):
    case_repository(tmp_path, "runtime-assign")
    assert "firstprivate" not in json.dumps(compare(tmp_path, *BUILD, "--stabilize", "off"))
