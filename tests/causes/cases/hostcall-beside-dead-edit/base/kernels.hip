#define __global__ __attribute__((global))
#define __device__ __attribute__((device))
#define __shared__ __attribute__((shared))
#define __launch_bounds__(n) __attribute__((amdgpu_flat_work_group_size(1, n)))
#define THREAD (__builtin_amdgcn_workgroup_id_x() * 256 + __builtin_amdgcn_workitem_id_x())
struct dim3 { unsigned x, y, z; };
extern "C" int hipLaunchKernel(const void *, dim3, dim3, void **, unsigned long, void *);

// Stands in for the device library's assert, which reads the hostcall buffer from the hidden arguments.
__device__ inline void report(unsigned code) {
  unsigned *mailbox = ((unsigned **)__builtin_amdgcn_implicitarg_ptr())[10];
  __hip_atomic_store(mailbox, code, __ATOMIC_RELEASE, __HIP_MEMORY_SCOPE_SYSTEM);
  __builtin_trap();
}

__global__ __launch_bounds__(256) void gather(const unsigned *index, const float *in, float *out, unsigned n) {
  unsigned i = THREAD, j = index[i];
#ifndef NDEBUG
  if (j >= n) report(j);
#endif
#ifdef POISON
  out[i + n] = 0;
#endif
  out[i] = in[j];
}
