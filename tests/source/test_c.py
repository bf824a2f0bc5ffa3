"""Which edits reach a C, C++ or HIP kernel, and through what."""

import pytest

from kernelbot.compare.matching.match import match
from kernelbot.model.source import Edit
from tests.support.traced import arrays, mapped, named, pairs_after, reach

HIP = "gpu-hip -O1 --offload-arch=gfx90a -fPIC -shared -Iinclude {} -o app"
STEP = "_ZN4flow4stepIN2op5TwiceEEEvPfP4Celli"
PROJECT = {
    "include/hip.h": """\
#pragma once
#define __global__ __attribute__((global))
#define __device__ __attribute__((device))
struct dim3 { unsigned x, y, z; };
extern "C" int hipLaunchKernel(const void *, dim3, dim3, void **, unsigned long, void *);
extern "C" int __hipPushCallConfiguration(int, int, unsigned long = 0, void * = 0);
""",
    "include/util.h": """\
#ifndef UTIL_H
#define UTIL_H
#include <hip.h>
#define TILE (2 * HALF)
#define HALF 16
#define SPARE 1
#define CLIPPED(x) util::clip(x)
#define UNARY(name, sign) __device__ inline float signed_##name(float x) { return sign x; }
typedef unsigned Index;
using Real = float;
enum Phase { solid, fluid };
struct State { Real rho; };
struct Cell {
  State inside;
  __device__ Real mass() const { return 3 * inside.rho; }
  __device__ Real volume() const;
  void print() const { int calls = 1; }
};
__device__ inline Real Cell::volume() const { return 11; }
struct Stranger { __device__ float mass() const { return 12; } };
namespace util {
constexpr int order = 3, unused = 1;
__device__ inline float clip(float x) { return x < 0.5f ? 0 : x; }
template <class T> __device__ T eos(T x) {
  T t[4] = {x};
  return CLIPPED(t[order]);
}
__device__ inline float limit(float x) { return x + 4; }
__device__ inline double limit(double x) { return x + 8; }
__device__ inline float mix(float x) { return x + 21; }
__device__ inline float mix(float x, float y) { return x + 22; }
}
namespace other {
__device__ inline float eos(float x) { return 5 * x; }
}
UNARY(minus, -)
UNARY(plus, +)
constexpr int n = 99;
#endif
""",
    "flow.hip": """\
#include "util.h"
namespace flow {
template <class Op> __global__ void step(Real *a, Cell *c, int n) {
  Index i = __builtin_amdgcn_workitem_id_x();
  Real w[TILE];
  w[i] = util::eos(a[i]) + util::limit(a[n]) + util::mix(a[0], a[1]) + signed_minus(a[2]);
  a[i] = Op()(w[fluid]) + c[i].mass() + c->volume();
}
}
namespace op {
struct Twice { __device__ float operator()(float x) const { return 2 * x; } };
struct Thrice { __device__ float operator()(float x) const { return 13 * x; } };
}
template __global__ void flow::step<op::Twice>(Real *, Cell *, int);
""",
    "attic/util.h": "namespace util { float clip(float x) { return 14; } }\n",
}


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("w[i] =", "w[i] +=", "itself"),
        ("= {x}", "= {x, x}", "util::eos"),
        ("0.5f", "0.6f", "util::clip"),
        ("x + 22", "x + y", "maybe util::mix"),
        ("HALF 16", "HALF 32", "HALF"),
        ("util::clip(x)", "util::clip(-x)", "CLIPPED"),
        ("order = 3", "order = 2", "util::order"),
        ("solid, fluid", "solid, gas, fluid", "fluid"),
        ("typedef unsigned", "typedef long", "Index"),
        ("Real = float", "Real = double", "Real"),
        ("Real rho;", "Real rho, e;", "State"),
        ("3 * inside", "4 * inside", "Cell::mass"),
        ("return 11", "return 10", "Cell::volume"),
        ("(minus, -)", "(minus, 1 -)", "signed_minus"),
        ("return sign x", "return sign x * x", "signed_minus UNARY"),
        ("x + 8", "x + 9", "maybe util::limit"),
        ("2 * x", "x + x", "maybe op::Twice::operator"),
        ("calls = 1", "calls = 2", None),
        ("13 * x", "x", None),
        ("5 * x", "x", None),
        ("x + 21", "x", "maybe util::mix"),
        ("return 12", "return 0", None),
        ("return 14", "return 0", None),
        ("(plus, +)", "(plus, 1 +)", None),
        ("SPARE 1", "SPARE 2", None),
        ("unused = 1", "unused = 2", None),
        ("n = 99", "n = 98", None),
        ("  T t[4] = {x};", "// Why.\n\nT t [4]={ x }; /* Because. */", None),
        ("(2 * HALF)", "(2*\\\n HALF) // Why.", None),
    ],
)
def test_edit(tmp_path, old, new, expected):
    assert named(tmp_path, PROJECT, old, new, symbols=[STEP]) == [expected]


@pytest.mark.needs("gpu-hip")
@pytest.mark.parametrize("flags", ["", "-g"])
def test_the_compilers_own_kernel_is_traced_the_same_way(tmp_path, flags):
    [pair] = pairs_after(tmp_path, PROJECT, "HALF 16", "HALF 32", build=HIP.format(f"{flags} flow.hip"))
    assert pair.head.symbol == STEP
    assert pair.edited_through == (Edit("HALF", "include/util.h", 5, "macro", was="16", value="32"),)
    assert arrays(pair) == [(None, "w[TILE]", "w[TILE]", 64)]


def test_functor_of_an_instance_counts_where_the_code_changed(tmp_path):
    [pair] = pairs_after(tmp_path, PROJECT, "2 * x", "x + x", "13 * x", "x", symbols=[STEP], figures={"vgpr": 48})
    assert reach(pair) == "op::Twice::operator"


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("w[TILE]", "w[n]", [(None, "w[TILE]", "w[n]", "at run time")]),
        ("Real w[TILE]", "constexpr int k = 1 << 3; Real u[k][2], w[TILE]", [(None, None, "u[k][2]", 16)]),
        ("Real w[TILE]", "const int p = 2, q = p + 1; Real u[p * q], w[TILE]", [(None, None, "u[p*q]", 6)]),
        ("Real w[TILE]", "const int p = 2 * n; Real u[p], w[TILE]", [(None, None, "u[p]", "at run time")]),
        ("Real w[TILE]", "auto f = [] { int u[7]; }; Real w[TILE]", [(None, None, "u[7]", 7)]),
        ("t[4]", "t[util::order + 2]", [("util::eos", "t[4]", "t[util::order+2]", 5)]),
        ("Real w[TILE]", "__shared__ Real s[64]; static const int k[2] = {1, 2}; Real w[TILE]", []),
        ("int n)", "int n, float given[3])", []),
    ],
)
def test_private_arrays(tmp_path, old, new, expected):
    [pair] = pairs_after(tmp_path, PROJECT, old, new, symbols=[STEP])
    assert pair.edited
    assert arrays(pair) == expected


@pytest.mark.parametrize(
    ("kind", "size"), [("Real", 4), ("const double", 8), ("unsigned long int", 8), ("Index", 4), ("Cell", None)]
)
def test_size_of_an_element(tmp_path, kind, size):
    [pair] = pairs_after(tmp_path, PROJECT, "Real w[TILE]", f"{kind} w[9]", symbols=[STEP])
    assert [array.element_size for array in pair.arrays] == [size]


OPENMP = {
    "eos.h": "double eos(double x);\n",
    "eos.c": '#include "eos.h"\nstatic double bias(void) { return 1; }\n'
    "double eos(double x) { return 2 * x + bias(); }\n",
    "other.c": "static double eos(double x) { return 3 * x; }\nstatic double bias(void) { return 4; }\n",
    "flow.c": """\
#include "eos.h"
#define WIDTH 8
void step(int n, double *a) {
  double w[WIDTH], host[2];
  a[0] = 5;
#pragma omp target teams distribute parallel for private(w) // @@step
  for (int i = 0; i < n; i++) a[i] = eos(w[i]);
  a[0] = 6;
}
""",
}


@pytest.mark.parametrize(
    ("old", "new", "expected", "grown"),
    [
        ("2 * x", "x", "eos", []),
        ("return 1", "return 0", "bias", []),
        ("WIDTH 8", "WIDTH 80", "WIDTH", [(None, "w[WIDTH]", "w[WIDTH]", 80)]),
        ("double *a", "float *a", "itself", []),
        ("3 * x", "x", None, []),
        ("return 4", "return 0", None, []),
        ("= 5", "= 0", None, []),
        ("= 6", "= 0", None, []),
        ("host[2]", "host[20]", None, []),
    ],
)
def test_openmp_region(tmp_path, old, new, expected, grown):
    [pair] = pairs_after(tmp_path, OPENMP, old, new)
    assert (reach(pair), arrays(pair)) == (expected, grown)


@pytest.mark.needs("gpu-hip")
@pytest.mark.parametrize("launcher", ["tracked", "another project's"])
def test_lambda_is_part_of_the_kernel_that_runs_it(tmp_path, launcher):
    each = {"include/each.h": '#include "hip.h"\ntemplate <class F> __global__ void each(F f) { f(); }\n'}
    files = {
        "include/hip.h": PROJECT["include/hip.h"],
        "a.hip": '#include "each.h"\n'
        "void fill(double *x) { each<<<1, 1>>>([=] __device__() { x[0] = 1; }); }\n"
        "void copy(double *x) { int k = 2; each<<<1, 1>>>([=] __device__() { x[0] = x[1]; }); }\n",
    }
    files, untracked = (files | each, {}) if launcher == "tracked" else (files, each)
    edits = "x[0] = 1", "x[0] = x[2] / x[3]", "k = 2", "k = 3"
    pairs = pairs_after(tmp_path, files, *edits, build=HIP.format("a.hip"), untracked=untracked)
    assert {"fill" in pair.head.symbol: reach(pair) for pair in pairs} == {True: "itself", False: False}


@pytest.mark.needs("gpu-hip")
def test_kernels_that_a_macro_defines(tmp_path):
    source = (
        "#define FILL(name, value) __global__ void fill_##name(int *x) { *x = value; }\nFILL(one, 1)\nFILL(two, 2)\n"
    )
    files = {"include/hip.h": PROJECT["include/hip.h"], "a.hip": f'#include "hip.h"\n{source}'}
    pairs = pairs_after(tmp_path, files, "two, 2", "two, 3", build=HIP.format("a.hip"))
    assert [(pair.head.line, reach(pair)) for pair in pairs] == [(3, False), (4, "itself")]


FILL = "__global__ void fill(int *x) { *x = 1; }\n"


@pytest.mark.needs("gpu-hip")
def test_symbol_table_tells_the_built_header_from_its_twin(tmp_path):
    files = {"include/hip.h": PROJECT["include/hip.h"], "a.h": FILL, "b.h": FILL}
    files |= {"a.cu": '#include "a.h"\n', "b.hip": '#include "hip.h"\n#include "b.h"\n'}
    assert [kernel.file for kernel in mapped(tmp_path, files, HIP.format("b.hip")).kernels] == ["b.h"]


@pytest.mark.parametrize(
    ("more", "untracked", "file"),
    [
        ({}, {}, None),
        ({}, {"build/b.o": ""}, "src/b.hip"),
        ({"src/a.cu": "static void fill(int *x) { *x = 1; }\n"}, {"build/a.o": ""}, "src/b.hip"),
        ({"src/a.cu": FILL.replace("int *x", "int *x, int n")}, {}, "src/b.hip"),
        ({"src/a.cu": f"namespace old {{ {FILL} }}"}, {}, "src/b.hip"),
    ],
)
def test_other_signs_of_which_twin_was_built(tmp_path, more, untracked, file):
    files = {"src/a.cu": FILL, "src/b.hip": FILL} | more
    assert [kernel.file for kernel in mapped(tmp_path, files, None, ["_Z4fillPi"], untracked).kernels] == [file]


@pytest.mark.parametrize(
    ("definitions", "expected"),
    [
        ("#if A\nint f(int x) {\n#else\nint f(int x) noexcept {\n#endif\nreturn 2 * x; }", "f"),
        ("struct B { int n; B(int x) : n{x} {} }; int f(int x) { return 2 * x; }", "f"),
        ('extern "C" { [[nodiscard]] static inline auto f(int x) -> int { return 2 * x; } }', "f"),
        ("namespace a::b { int f(int x) { return 2 * x; } } using namespace a::b;", "a::b::f"),
        ("template <int N = (1 > 2), class T = int> T f(T x) { return 2 * x; }", "f"),
        ("int f(int x, int y = 2 * x);\nint f(int x, int y) { return y; }", "f"),
        ("struct B { static int g(int x) { return 2 * x; } };\nstruct D : B {};\n#define f(x) D::g(x)", "maybe B::g"),
        ("typedef struct { int v[2 * x]; } Row; int f(int x) { Row r; return r.v[x]; }", "Row"),
        ("int g_1(int x) { return 2 * x; }\n#define f(x) g_##x(x)", None),
        ("struct V {}; V operator+(V a, V b) { return 2 * x; } int f(int x) { V v; v + v; }", None),
    ],
)
def test_ways_to_a_function(tmp_path, definitions, expected):
    files = {"a.hip": f"{definitions}\n__global__ void fill(int *p) {{ *p = f(1); }}\n"}
    assert named(tmp_path, files, "2 * x", "9 * x", symbols=["_Z4fillPi"]) == [expected]


@pytest.mark.parametrize(("launch", "expected"), [("tile<128>", True), ("tile<TILE>", None)])
def test_instance_with_other_arguments_is_not_untouched(tmp_path, launch, expected):
    source = "template <int N> __global__ void tile(int *x) { *x = N; }\nvoid run(int *x) { tile<TILE><<<1, 1>>>(x); }"
    base = mapped(tmp_path / "base", {"a.hip": source}, symbols=["_Z4tileILi64EEvPi"])
    head = mapped(tmp_path / "head", {"a.hip": source.replace("tile<TILE>", launch)}, symbols=["_Z4tileILi128EEvPi"])
    assert [pair.edited for pair in match(base, head, {})] == [expected]


def test_header_sees_what_its_includer_defined_before_it(tmp_path):
    files = {"a.hip": '#define N 4\nconst int M = 5;\n#include "a.h"\n', "a.h": FILL.replace("1", "N + M")}
    [pair] = pairs_after(tmp_path, files, "N 4", "N 6", "M = 5", "M = 7", symbols=["_Z4fillPi"])
    assert reach(pair) == "N M"


@pytest.mark.parametrize(("template", "expected"), [("config.h.in", "N"), ("notes.txt", None)])
def test_header_that_the_build_wrote(tmp_path, template, expected):
    files = {"a.hip": '#include "config.h"\n' + FILL.replace("1", "N"), template: "#define N 4\n"}
    build = f"mkdir build && cp {template} build/config.h"
    assert named(tmp_path, files, "N 4", "N 6", symbols=["_Z4fillPi"], build=build) == [expected]
