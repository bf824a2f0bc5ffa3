"""Kernels of many shapes and sizes, and what `kernelbot explain` says of them."""

import json

from tests.support import kernelbot
from tests.support.machine_code import TARGETS, hip

_SHAPES = """\
#define UNROLLED(n) _Pragma("unroll") for (int k = 0; k < n; k++)

template <class T, int N> __device__ __attribute__((always_inline)) T relaxed(const T *in, int i, int steps) {
  T w[N], sum = 0;
  UNROLLED(N) w[k] = in[i + k * steps];
  for (int step = 0; step < steps; step++)
    UNROLLED(N) w[k] = w[k] * w[(k + 1) % N] + in[step];
  UNROLLED(N) sum += w[k];
  return sum;
}

template <class T, int N> __device__ __attribute__((noinline)) T called(const T *in, int i, int steps) {
  return relaxed<T, N>(in, i, steps);
}

template <class T, int N> __device__ __attribute__((noinline)) T looked_up(const T *in, int i, int steps) {
  T table[N];
  for (int k = 0; k < N; k++) table[k] = in[i + k];
  return table[steps % N] + called<T, N>(in, i, steps) * table[i % N];
}

template <class T, int N> __global__ void held(T *out, const T *in, int steps) {
  out[THREAD] = relaxed<T, N>(in, THREAD, steps);
}

template <class T, int N> __global__ __launch_bounds__(256) void branching(T *out, const T *in, int steps) {
  int i = THREAD;
  out[i] = in[i] > 0 ? relaxed<T, N>(in, i, steps) : 1 / relaxed<T, N / 2>(in, i + 1, steps);
}

template <class T, int N> __global__ void calling(T *out, const T *in, int steps) {
  T before = in[THREAD];
  out[THREAD] = called<T, N>(in, THREAD, steps) * before;
}

template <class T, int N> __global__ void nested(T *out, const T *in, int steps) {
  out[THREAD] = looked_up<T, N>(in, THREAD, steps);
}

template <class T, int N> __global__ void tiled(T *out, const T *in, int steps) {
  __shared__ T tile[256 + N];
  T sums[N] = {};
  for (int step = 0; step < steps; step++) {
    tile[THREAD % 256] = in[THREAD + step];
    __builtin_amdgcn_s_barrier();
    UNROLLED(N) sums[k] += tile[THREAD % 256 + k] * in[step];
  }
  UNROLLED(N) out[THREAD + k * steps] = sums[k];
}
"""


def of_many_shapes(folder, flags="", sizes=(6, 14, 30, 52, 90), targets=TARGETS):
    """A library with ten kernels for each size and target. The largest spill."""
    instances = [
        f"template __global__ void {shape}<{kind}, {size}>({kind} *, const {kind} *, int);"
        for shape in ("held", "branching", "calling", "nested", "tiled")
        for kind in ("float", "double")
        for size in sizes
    ]
    return hip(folder, _SHAPES + "\n".join(instances) + "\n", flags, targets)


def explained(*arguments, cwd=None):
    done = kernelbot("explain", *arguments, "--format", "json", cwd=cwd)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def every_side(binary, targets=TARGETS):
    """A target at a time, since of kernels that are alike on two targets only one is explained."""
    runs = (explained("*", binary, "--target", target, "--top", 1000) for target in targets)
    return [kernel["head"] for run in runs for kernel in run["kernels"]]
