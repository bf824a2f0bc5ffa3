"""HIP kernels and their sources: renamed, moved, rewritten, or known only by what the sources tell."""

import os

import pytest

from tests.support import kernelbot
from tests.support.explained import explained
from tests.support.machine_code import HIP_PRELUDE, hip

pytestmark = pytest.mark.needs("gpu-hip")

NEIGHBOUR = "__global__ void scale(double *out) {\n  out[THREAD] *= FACTOR;\n}\n"
SOLVER = """\
#define UNROLLED _Pragma("unroll")
__device__ __attribute__((noinline)) double damped(double x) { return x / (1 + x * x); }
__global__ __launch_bounds__(256) void NAME(const volatile double *in, double *out, int model) {
  double left = in[THREAD];
  double right = in[THREAD + 1];
  double sum = damped(left);
  if (model == 1) {
    double c[66];
    UNROLLED for (int k = 0; k < 66; k++) c[k] = in[THREAD + 256 * k];
    UNROLLED for (int k = 0; k < 66; k++) sum = sum * c[65 - k] + c[k];
  } else if (model == 2) {
    double d[74];
    UNROLLED for (int k = 0; k < 74; k++) d[k] = in[THREAD + 512 * k];
    UNROLLED for (int k = 0; k < 74; k++) sum = sum * d[73 - k] - d[k];
  } else {
    sum += right;
  }
  LAST
  out[THREAD] = sum * left + right;
}
"""
BASE = SOLVER.replace("NAME", "solve").replace("LAST", "sum /= in[7];") + NEIGHBOUR.replace("FACTOR", "2")
HEAD = NEIGHBOUR.replace("FACTOR", "3") + SOLVER.replace("NAME", "solve_flux").replace("  LAST\n", "")


@pytest.fixture(scope="module", params=["-g", ""], ids=["with lines", "without"])
def builds(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("builds")
    base, head = (hip(folder / side, text, request.param, ["gfx90a"]) for side, text in (("a", BASE), ("b", HEAD)))
    return base, head, f"--base-source={base.parent}", f"--head-source={head.parent}"


with_lines = pytest.mark.parametrize("builds", ["-g"], indirect=True)


def test_a_renamed_kernel_is_set_against_its_old_code(builds):
    [kernel] = explained("solve_flux", *builds)["kernels"]
    printed = kernelbot("explain", "solve_flux", *builds).stdout

    assert kernel["base"]["functions"][0]["name"] == "solve"
    moved = sum(abs(one["head"] - one["base"]) for change in kernel["assembly"] for one in change["instructions"])
    assert 0 < moved < 100
    assert printed.splitlines()[0].endswith("was solve")
    assert not any(line.startswith("solve ") for line in printed.splitlines())
    removed = [one["text"].strip() for edit in kernel["edits"] for one in edit["old"]]
    assert [text.partition("(")[0] for text in removed] == ["__global__ __launch_bounds__", "sum /= in[7];"]


@with_lines
def test_a_line_that_only_the_base_has_is_labelled(builds):
    line = next(at for at, text in enumerate((builds[0].parent / "kernels.hip").open(), 1) if "in[7]" in text)
    printed = kernelbot("explain", "solve_flux", *builds, "--format", "markdown").stdout

    rows = [row.split()[:2] for row in printed.splitlines() if row.endswith("sum /= in[7];") and ":" not in row]
    assert rows == [["base", str(line)]] * 2
    assert f"kernels.hip:{line} of the base: " in printed
    assert "*= 3" not in printed


@with_lines
def test_branches_are_set_aside_until_a_wave_is_gained(builds):
    [kernel] = explained("solve_flux", builds[1])["kernels"]
    peak = kernel["head"]["peak"]

    assert [one["heading"] for one in peak["within"]] == ["else if (model == 2)", "if (model == 1)"]
    assert peak["vgpr"] >= 148 > peak["within"][0]["outside"] >= 132 > 30 > peak["within"][1]["outside"]
    named = {one["variable"]: one["vgpr"] for one in peak["values"] if one["variable"] and not one["are_operands"]}
    assert named.items() >= {("left", 2), ("right", 2)}
    assert named["d"] >= 144


def test_a_source_whose_checksum_differs_is_not_shown_whatever_its_time(tmp_path):
    binary, source = hip(tmp_path, HEAD, "-g", ["gfx90a"]), tmp_path / "kernels.hip"
    source.write_text("// A new line.\n" + source.read_text())
    os.utime(source, (1, 1))

    explanation = explained("scale", binary)

    assert {row["text"] for row in explanation["kernels"][0]["source"]} == {None}
    assert "was edited after the binary was built" in explanation["notes"][0]


def test_one_binary_is_asked_by_what_only_its_sources_tell(tmp_path):
    source = """\
template <class F> __global__ void launch(F body) { body(THREAD); }
void advance(double *u) {
  auto first = [=] __device__(int i) { u[i] += 1; };
  auto second = [=] __device__(int i) { u[i] = 1 / u[i]; };
  void *kept[] = {(void *)launch<decltype(first)>, (void *)launch<decltype(second)>};
  hipLaunchKernel(kept[u != 0], {}, {}, 0, 0, 0);
}
enum Format { NARROW, WIDE };
template <Format F> __global__ void convert(double *u) { u[THREAD] += F + 2; }
template __global__ void convert<NARROW>(double *);
template __global__ void convert<WIDE>(double *);
"""
    binary = hip(tmp_path, source, "-gline-tables-only", ["gfx90a"])
    first = HIP_PRELUDE.count("\n") + 3

    for line in first, first + 1:
        [kernel] = explained("advance", binary, "--line", line)["kernels"]
        assert kernel["head"]["kernel"]["line"] == kernel["head"]["functions"][0]["line"] == line
    assert [kernel["name"] for kernel in explained("convert<WIDE>", binary)["kernels"]] == ["convert<WIDE>"]


def test_a_block_that_holds_the_bulk_of_a_kernel_is_not_named_for_its_peak(tmp_path):
    steps = "    sum = sum * sum + right;\n" * 120
    source = (
        HEAD.replace("  if (model == 1) {", "  if (model > 0) {\n" + steps + "  if (model == 1) {")
        .replace("  out[THREAD] = sum *", "  }\n  out[THREAD] = sum *")
        .replace("c[66]", "c[74]")
        .replace("k < 66", "k < 74")
        .replace("c[65 -", "c[73 -")
    )

    [kernel] = explained("solve_flux", hip(tmp_path, source, "-g", ["gfx90a"]))["kernels"]

    assert {one["heading"] for one in kernel["head"]["peak"]["within"]} == {"if (model == 1)", "else if (model == 2)"}
