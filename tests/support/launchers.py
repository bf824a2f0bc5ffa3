"""A small portability layer, and code that uses it in the ways that Kokkos, RAJA, AMReX and rocRAND are used."""

HIP = "gpu-hip -O1 -std=c++20 --offload-arch=gfx90a -fPIC -shared {} -o app"

LAYER = """\
#pragma once
#ifdef REAL_HIP
#include <hip/hip_runtime.h>
#else
#define __global__ __attribute__((global))
#define __device__ __attribute__((device))
#define __host__ __attribute__((host))
struct dim3 { unsigned x, y, z; dim3(unsigned x = 1) : x(x), y(1), z(1) {} };
extern "C" int hipLaunchKernel(const void *, dim3, dim3, void **, unsigned long, void *);
extern "C" int __hipPushCallConfiguration(dim3, dim3, unsigned long = 0, void * = 0);
#endif
#define LAYER_GPU 1
#define LAYER_LAMBDA [=] __host__ __device__
#if LAYER_GPU
#define LAYER_LOOP(n, i, block) \\
  if (n > 9) layer::each(n, [=] __device__(int i) block); else layer::on_host(n, [=](int i) block)
#else
#define LAYER_LOOP(n, i, block) for (int i = 0; i < n; i++) block
#endif
namespace layer {
using Index = long;
template <int Threads, class Body> __global__ void launch(Body body) { body(); }
template <int Threads = 256, class F> void each(int n, F f) {
  launch<Threads><<<n, Threads>>>([=] __device__() { f(__builtin_amdgcn_workitem_id_x()); });
}
template <class F> void on_host(int n, F f) { f(n); }
template <class F> struct Driver { F f; };
template <class D> __global__ void drive(D driver) { driver.f(1, 2); }
template <class F> void each_pair(F f) { drive<<<1, 64>>>(Driver<F>{f}); }
template <auto Body, class... Arguments> __global__ void trampoline(Arguments... arguments) { Body(1, arguments...); }
}
"""

USES = """\
#include "layer.h"
#define DIM 3
void advance(int n, double *u) {
  layer::on_host(n, [&](int i) { u[i] = 0; });
  layer::each(n, [=] __device__(int i) { u[i] = 1; });  // advance [lambda 2]
  layer::each_pair(LAYER_LAMBDA(const int i, int j) { u[i] = j; });  // advance [lambda(int, int)]
#if DIM == 2
  layer::each(n, [=] __device__(int i) { u[i] = 2; });
#elif defined(LAYER_GPU) && DIM > 2
  layer::each(n, [=] __device__(int i) { u[i] = 3; });  // advance [lambda 3]
#else
  layer::each(n, [=] __device__(int i) { u[i] = 4; });
#endif
  LAYER_LOOP(n, i, {  // advance [lambda 4]
    u[i] = 5;
  });
  layer::each(n, [=] __device__(layer::Index i) { u[i] = 6; });  // advance [lambda(long)]
  layer::each(n,
              [=] __device__(int i) {  // advance [lambda 6]
                u[i] = [](int k) { return k + 7; }(i);
              });
}
void finish(double *u) { layer::each(1, [=] __device__(int i) { u[i] = 8; }); }  // finish(double*) [lambda]
void finish(float *u) { layer::each(1, [=] __device__(int i) { u[i] = 9; }); }  // finish(float*) [lambda]
namespace { namespace flow {
struct Field {
  float *u;
  Field(float *v) { layer::each(1, [=] __device__(int i) { v[i] = 10; }); }  // flow::Field::Field [lambda]
  void operator()(int n) const {
    auto v = u;
    layer::each(n, [=] __device__(auto i) { v[i] = 11; });  // flow::Field::operator() [lambda]
  }
};
template <class T> void scale(T *u) {
  layer::each(1, [=] __device__(int i) { u[i] *= 12; });  // flow::scale<float> [lambda]; flow::scale<int> [lambda]
}
} }
template <class T> __device__ void draw(int i, T *u) { u[i] = 13; }  // draw<float> [via trampoline]
__device__ void smooth(int i, float *u) { u[i] = 14; }  // smooth [via trampoline]
__device__ float clip(float x) { return x + 15; }
template <float (*Op)(float)> __global__ void unary(float *u) { *u = Op(*u); }  // unary<&clip>
enum format { Q4 = 2, Q5, ALSO_Q5 = Q5, FP4 = 1 << 3, FP8 };
namespace io { enum class Side : char { left = -1, right }; }
template <format F, io::Side S, unsigned long N>
__global__ void product(int *u) { *u = F + N; }  // product<Q5, left, 128>; product<FP8, right, 16>
__global__ void fill(float *u) { *u = 16; }  // fill(float*)
__global__ void fill(float *u, int n) { *u = n; }  // fill(float*, int)
int main() {
  float *u = nullptr;
  int *k = nullptr;
  flow::Field{u}(1), flow::scale(u), flow::scale(k);
  [&] {
    layer::each(1, [=] __device__(int i) { u[i] = 17; });  // main [lambda 1.1]
  }();
  layer::trampoline<draw<float>><<<1, 1>>>(u), layer::trampoline<smooth><<<1, 1>>>(u), unary<clip><<<1, 1>>>(u);
  product<Q5, io::Side::left, 128><<<1, 1>>>(k), product<FP8, io::Side::right, 16><<<1, 1>>>(k);
}
"""

PROJECT = {"layer.h": LAYER, "uses.hip": USES}

LINES = {
    name: number
    for number, line in enumerate(USES.split("\n"), 1)
    for name in filter(None, line.partition("// ")[2].split("; "))
}
"""Each kernel's name among all the others, and its line."""
