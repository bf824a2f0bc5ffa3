"""Small projects that are built by their own commands. In each, head gives a kernel a large private array."""

import json
import subprocess

from tests.support import commit, git, kernelbot

_BARE = """\
#define __global__ __attribute__((global))
#define __device__ __attribute__((device))
#define LANE __builtin_amdgcn_workitem_id_x()
struct dim3 { unsigned x, y, z; };
extern "C" int hipLaunchKernel(const void *, dim3, dim3, void **, unsigned long, void *);
"""
_WITH_HEADERS = "#include <hip/hip_runtime.h>\n#define LANE threadIdx.x\n"
_KERNELS = """\
#include "gpu.h"
#include "size.h"

__global__ void smooth(const float *in, float *out, const int *order) {
  float window[WIDTH];
  for (int k = 0; k < WIDTH; k++) window[k] = in[LANE + k];
  out[LANE] = window[order[LANE] % WIDTH];
}

__global__ void scale(float *out) { out[LANE] *= 2; }
"""
_MODULE = """\
module m_flow
  use m_size
  implicit none
contains
  subroutine smooth(n, q, order)
    integer :: n, order(n), i, k
    real(8) :: q(n + width), window(width)

    !$omp target teams distribute parallel do private(window, k)
    do i = 1, n
      do k = 1, width
        window(k) = q(i + k)
      end do
      q(i) = window(order(i))
    end do
  end subroutine

  subroutine halve(n, q)
    integer :: n, i
    real(8) :: q(n)

    !$omp target teams distribute parallel do
    do i = 1, n
      q(i) = q(i)/2
    end do
  end subroutine
end module
"""
_IGNORED = {".gitignore": "app\nbuild/\n*.o\n*.d\n*.mod\n"}


def hip(*, real=False):
    """The base's files, and those that head changes. Only a header of macros differs."""
    gpu = _WITH_HEADERS if real else _BARE
    base = _IGNORED | {"src/gpu.h": gpu, "src/size.h": "#define WIDTH 2\n", "src/kernels.hip": _KERNELS}
    return base, {"src/size.h": "#define WIDTH 300\n"}


def fortran():
    size = "module m_size\n  integer, parameter :: width = {}\nend module\n"
    base = _IGNORED | {"src/size.f90": size.format(2), "src/flow.f90": _MODULE}
    return base, {"src/size.f90": size.format(300)}


HIP = "gpu-hip -O3 --offload-arch=gfx90a -fPIC -shared src/kernels.hip -o app"
FORTRAN = "gpu-flang -O3 -fopenmp --offload-arch=gfx90a -fPIC -shared src/size.f90 src/flow.f90 -o app"


def run(command, folder):
    subprocess.run(["bash", "-ec", command], cwd=folder, check=True, capture_output=True)


def checkouts(folder, base, head, build=None):
    """The repository `origin` with the branches `main` and `change`, and their shallow clones `base` and `head`."""
    commit(folder / "origin", base)
    git(folder / "origin", "switch", "-c", "change")
    commit(folder / "origin", head)
    for side, branch in (("base", "main"), ("head", "change")):
        clone(folder, side, branch)
        if build:
            run(build, folder / side)
    return folder


def clone(folder, name, branch):
    git(folder, "clone", "--depth=1", "--branch", branch, (folder / "origin").as_uri(), name)


def diff(folder, *arguments):
    done = kernelbot("diff", *arguments, "--format=json", cwd=folder)
    assert done.stdout, done.stderr
    return json.loads(done.stdout)


def pair_of(result, name):
    [pair] = [pair for pair in result["pairs"] if name in (pair["head"] or pair["base"])["symbol"]]
    return pair
