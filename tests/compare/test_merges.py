"""Kernels that were merged into a template, or moved out of a wrapper, stay paired. Strangers do not."""

import pytest

from kernelbot.model.names import readable, split
from tests.causes.test_causes import HERE
from tests.support import commit, kernelbot
from tests.support.results import load

MINI = (HERE / "cases/merged-into-template/base/mini.h").read_text()
GLOBAL = "__global__ __launch_bounds__(256) void"
TAKES = "(const volatile float *in, float *out)"
FOLD = """
  float c[WIDTH], sum = 0;
#pragma unroll
  for (int k = 0; k < WIDTH; k++) c[k] = in[LANE + 256 * k];
#pragma unroll
  for (int k = 0; k < WIDTH; k++) sum = sum * c[WIDTH - 1 - k] + c[k];
  out[LANE] = sum;
}
"""
MIRROR = """
  float row[WIDTH];
#pragma unroll
  for (int j = 0; j < WIDTH; j++) row[j] = in[THREAD * WIDTH + j];
#pragma unroll
  for (int j = 0; j < WIDTH; j++) ((volatile float *)out)[THREAD + 4096 * j] = row[WIDTH - 1 - j];
}
"""


def function(heading, width, body=FOLD):
    return f"{heading}{TAKES} {{\n  constexpr int WIDTH = {width};{body}"


def plain(**widths):
    return "".join(function(f"{GLOBAL} {name}", width) for name, width in widths.items())


def instances(name, *arguments):
    return "".join(f"template __global__ void {name}<{argument}>{TAKES};\n" for argument in arguments)


def template(name, width, body=FOLD, count=2):
    return function(f"template <int N> {GLOBAL} {name}", width, body) + instances(name, *range(count))


def wrappers(**arguments):
    body = function("template <int N> __device__ void fold", "16 + N")
    return body + "".join(f"{GLOBAL} {name}{TAKES} {{ fold<{n}>(in, out); }}\n" for name, n in arguments.items())


LAUNCHED = (
    function("__device__ void smooth", 16)
    + f"template <auto F> {GLOBAL} launch{TAKES} {{ F(in, out); }}\n"
    + instances("launch", "smooth")
)
OPERATIONS = (
    "struct add { static constexpr int n = 16; };\nstruct mul { static constexpr int n = 180; };\n"
    + function(f"template <class Op> {GLOBAL} binary", "Op::n")
    + instances("binary", "add", "mul")
)


@pytest.fixture
def results(tmp_path):
    def of(base, head):
        """With the sources, and of the binaries alone."""
        for name, text in ("base", base), ("head", head):
            commit(
                tmp_path / "repository", {"k.hip": MINI + f"{GLOBAL} clear(float *x) {{ x[LANE] = 0; }}\n" + text}, name
            )
        keep = f"cp app {tmp_path}/$(git log -1 --format=%s)"
        build = f"gpu-hip -O3 -std=c++17 --offload-arch=gfx942 -fPIC -shared k.hip -o app && {keep}"
        flags = "--base", "HEAD~1", "--head", "HEAD", "--build", build, "--binaries", "app", "--stabilize", "off"
        kernelbot("compare", *flags, "-o", tmp_path / "compare.json", cwd=tmp_path / "repository")
        kernelbot("diff", tmp_path / "base", tmp_path / "head", "-o", tmp_path / "diff.json")
        return load(tmp_path / "compare.json"), load(tmp_path / "diff.json")

    return of


def name(kernel):
    return "".join(split(readable(kernel.symbol))[:2])


def renamed(result):
    names = {name(pair.base): name(pair.head) for pair in result.pairs if pair.base and pair.head}
    return {old: new for old, new in names.items() if old != new}


@pytest.mark.needs("gpu-hip")
@pytest.mark.parametrize(
    ("base", "head", "paired", "verdicts"),
    [
        pytest.param(
            plain(fold_x=16, fold_y=20), template("fold_along", "170 + 4 * N"),
            {"fold_x": "fold_along<0>", "fold_y": "fold_along<1>"}, ("fail", "fail"), id="namesakes",
        ),
        pytest.param(
            plain(rows=16, columns=20), template("sweep", "170 + 4 * N"),
            {"rows": "sweep<0>", "columns": "sweep<1>"}, ("fail", "warn"), id="only the source tells",
        ),
        pytest.param(
            plain(fold_x=180, fold_y=16), template("fold_along", "17 + 164 * N"),
            {"fold_x": "fold_along<1>", "fold_y": "fold_along<0>"}, ("pass", "pass"), id="none is heavier",
        ),
        pytest.param(
            plain(add_f32=181, mul_f32=17), OPERATIONS,
            {"add_f32": "binary<add>", "mul_f32": "binary<mul>"}, ("fail", "fail"), id="arguments tell which",
        ),
        pytest.param(
            wrappers(first=0, second=4), template("fold", "170 + 4 * N"),
            {"first": "fold<0>", "second": "fold<1>"}, ("fail", "warn"), id="out of wrappers",
        ),
        pytest.param(
            LAUNCHED, plain(smooth=170),
            {"launch<&smooth(float const volatile*, float*)>": "smooth"}, ("fail", "fail"), id="out of a launcher",
        ),
        pytest.param(
            plain(fold_x=16, fold_y=20), template("mirror", "170 + N", MIRROR), {}, ("warn", "warn"), id="a stranger",
        ),
    ],
)  # fmt: skip
def test_what_took_a_kernels_place_is_held_against_it(results, base, head, paired, verdicts):
    with_sources, without = results(base, head)

    assert renamed(with_sources) == paired
    assert (with_sources.verdict, without.verdict) == verdicts
