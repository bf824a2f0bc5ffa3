"""`explain` on builds that exist already: which kernels it takes, what it can see, and what it refuses."""

import json
import os
import shlex
import shutil
import subprocess

import msgspec
import pytest

from kernelbot.explain.formats import FORMATS, rendered
from kernelbot.model.explanation import Explanation
from tests.support import BINARIES, ROOT, SOURCES, case, kernelbot
from tests.support.explained import explained
from tests.support.machine_code import hip

pytestmark = pytest.mark.needs("gpu-hip")

BASE, HEAD = case("hip-occupancy")
HEAVY = """\
__device__ __attribute__((always_inline)) double folded(const volatile double *in) {
  double c[60], sum = 0;
  _Pragma("unroll") for (int k = 0; k < 60; k++) c[k] = in[THREAD + 256 * k];
  _Pragma("unroll") for (int k = 0; k < 60; k++) sum = sum * c[59 - k] + c[k];
  return sum;
}
__global__ __launch_bounds__(256) void heavy(const volatile double *in, double *out) { out[THREAD] = folded(in); }
"""


def chosen(explanation):
    return [(kernel["name"], kernel["head"]["target"]) for kernel in explanation["kernels"]]


def line_of(binary, text):
    lines = (binary.parent / "kernels.hip").read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if text in line)


def test_without_debug_information_it_says_what_that_would_add():
    explanation = explained("stencil", BASE, HEAD, "--target", "gfx90a")
    [kernel] = explanation["kernels"]

    assert (kernel["head"]["pressure"], kernel["source"]) == ([], [])
    assert kernel["base"]["peak"]["vgpr"] < 110 < 350 < kernel["head"]["peak"]["vgpr"]
    assert [change["title"] for change in kernel["assembly"]] == ["stencil"]
    assert "`-g`" in explanation["notes"][0]


def test_with_debug_information_it_finds_the_source_from_any_folder(tmp_path):
    binary = hip(tmp_path / "project", HEAVY, "-g", ["gfx90a"])
    explanation = explained("heavy", binary, cwd=tmp_path)
    [kernel] = explanation["kernels"]
    peak = kernel["head"]["peak"]

    assert (kernel["base"], explanation["notes"]) == (None, [])
    assert (peak["file"], peak["line"]) == ("kernels.hip", line_of(binary, "sum * c"))
    assert peak["inlined_at"] == [{"file": "kernels.hip", "line": line_of(binary, "void heavy")}]
    assert (peak["values"][0]["how"], peak["values"][0]["line"]) == ("loaded", line_of(binary, "c[k] = in"))
    assert any("sum * c" in row["text"] for row in kernel["source"])


def test_a_source_that_was_edited_after_the_build_is_not_shown(tmp_path):
    binary = hip(tmp_path, HEAVY, "-g", ["gfx90a"])
    os.utime(tmp_path / "kernels.hip", (binary.stat().st_mtime + 5,) * 2)
    explanation = explained("heavy", binary)

    assert {row["text"] for row in explanation["kernels"][0]["source"]} == {None}
    assert "edited after the binary was built" in explanation["notes"][0]


@pytest.mark.parametrize(
    ("name", "kernel", "words"), [("image-wide", "advect", "each gained"), ("shared-registers", "smooth", "each rose")]
)
def test_without_sources_too_a_kernel_that_moved_with_others_gets_their_finding(name, kernel, words):
    reported, own = explained(kernel, *case(name))["kernels"][0]["answer"]

    assert words in reported
    assert own.endswith("It moved with the others, so start with what they share.")


def test_the_worst_matches_are_explained_and_the_rest_listed():
    explanation = explained("*", HEAD, "--target", "gfx90a", "--top", "1")

    assert chosen(explanation) == [("stencil", "gfx90a")]
    assert [kernel["symbol"][:9] for kernel in explanation["others"]] == ["_Z6horner"] * 2


def test_between_builds_what_did_not_move_is_only_listed():
    assert {name for name, _ in chosen(explained("*", BASE, HEAD))} == {"stencil"}


@pytest.mark.parametrize(("line", "found"), [(11, 11), (17, 16), (900, 24)])
def test_a_line_takes_the_nearest_region(line, found):
    [kernel] = explained("m_flow::step", "--line", line, case("scratch-grows")[1])["kernels"]

    assert kernel["head"]["symbol"].endswith(f"_l{found}")


@pytest.mark.parametrize("binary", [ROOT / "tests/fixtures/kpack/head", BINARIES / "containers/app.hsaco", HEAD])
def test_the_command_that_a_scan_prints_works(binary):
    printed = kernelbot("scan", binary).stdout
    command = printed[printed.index("kernelbot explain") :].splitlines()[0]

    [kernel] = explained(*shlex.split(command)[2:])["kernels"]

    assert 0 < kernel["head"]["peak"]["vgpr"] <= kernel["head"]["kernel"]["vgpr"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["stencl", HEAD], "The nearest names are `stencil`, `horner`"),
        (["stencil", HEAD, "--target", "gfx908"], "Give --target one of: gfx1100, gfx90a, gfx942"),
        (["stencil"], "Give a binary after NAME"),
        ([" ", HEAD], "NAME is empty"),
        (["stencil", HEAD, HEAD, HEAD], "Give one build or two"),
        (["stencil", HEAD, "--base", "main"], "--base is for building from the sources"),
        (["stencil", HEAD, "--head-source", "."], "go with two binaries"),
        (["*", ROOT / "tests/stored/scan-1.json"], "is a saved scan"),
        (["stencil", SOURCES / "hip-occupancy/head/kernels.hip"], "kernels.hip"),
    ],
)
def test_what_cannot_be_explained_is_refused_with_the_way_out(arguments, words):
    done = kernelbot("explain", *arguments)

    assert (done.returncode, done.stdout) == (2, "")
    assert words in " ".join(done.stderr.split())


def test_the_output_never_replaces_the_binary(tmp_path):
    binary = shutil.copy(HEAD, tmp_path)

    assert "is also an input" in kernelbot("explain", "stencil", binary, "-o", binary).stderr
    assert (tmp_path / "app").read_bytes() == HEAD.read_bytes()


def test_without_a_disassembler_it_says_where_to_get_one(tmp_path):
    done = kernelbot("explain", "stencil", HEAD, env={"PATH": str(tmp_path), "ROCM_PATH": str(tmp_path)})

    assert done.returncode == 2
    assert "no llvm-objdump was found" in done.stderr


def test_the_json_keeps_the_keys_of_its_first_release():
    def keys(value, path=""):
        if isinstance(value, list):
            return {key for item in value for key in keys(item, path)}
        items = value.items() if isinstance(value, dict) else ()
        return {found for key, item in items for found in (f"{path}.{key}", *keys(item, f"{path}.{key}"))}

    stored = json.loads((ROOT / "tests/stored/outputs/explain-1.json").read_text())

    assert keys(stored) <= keys(explained("stencil", BASE, HEAD, "--target", "gfx90a"))


def test_an_explanation_of_the_first_release_opens_whole():
    stored = (ROOT / "tests/stored/outputs/explain-1.json").read_bytes()

    explanation = msgspec.json.decode(stored, type=Explanation)

    assert explanation.kernels[0].head.peak.vgpr == json.loads(stored)["kernels"][0]["head"]["peak"]["vgpr"]
    for format in FORMATS:
        assert b"stencil" in rendered(explanation, format, 100)


@pytest.mark.needs("gfortran", "x86_64-linux-gnu-accel-amdgcn-amdhsa-gcc-12")
def test_of_gccs_kernels_no_frame_is_claimed_and_its_runtime_is_left_out(tmp_path):
    sources = [SOURCES / "scratch-grows/head" / file for file in ("flow.f90", "main.f90")]
    offload = ["-fopenmp", "-foffload=amdgcn-amdhsa", "-foffload-options=amdgcn-amdhsa=-march=gfx906 -lm"]
    subprocess.run(["gfortran", "-O3", *offload, *sources, "-o", "app"], cwd=tmp_path, check=True, capture_output=True)

    printed = kernelbot("explain", "step", tmp_path / "app", "--top", "1").stdout

    assert "└ m_flow::step" in printed
    assert "Frame" not in printed
    assert "gomp_" not in printed
