"""The launches that a scan finds in the host code of real compilers."""

import subprocess

import msgspec
import pytest

from kernelbot.binary.scan import scan
from kernelbot.model import names
from kernelbot.model.launch import AS_MANY_AS_FIT, Maps
from tests.support import BINARIES

HIP = """
#define KERNEL(name) __attribute__((global)) void name(float *x) { x[__builtin_amdgcn_workitem_id_x()] += __LINE__; }
struct dim3 { unsigned x, y, z; dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {} };
extern "C" int hipLaunchKernel(const void *, dim3, dim3, void **, unsigned long, void *);
extern "C" int __hipPushCallConfiguration(dim3, dim3, unsigned long = 0, void * = 0);
KERNEL(plain)
KERNEL(tiled)
KERNEL(twice)
KERNEL(chosen)
KERNEL(sized_by_caller)
KERNEL(in_loop)
KERNEL(left)
KERNEL(right)
KERNEL(direct)
KERNEL(escapes)
KERNEL(in_table)
KERNEL(never)
void (*table[])(float *) = {in_table};
__attribute__((noinline)) void through(void (*kernel)(float *), float *x) { kernel<<<1, 1024>>>(x); }
void run(float *x, int n, void **arguments) {
  plain<<<100, 256>>>(x);
  tiled<<<dim3(n, 2), dim3(16, 4, 2), 4096>>>(x);
  twice<<<1, 64>>>(x);
  twice<<<1, 128, n>>>(x);
  chosen<<<1, n > 3 ? 64 : 512>>>(x);
  sized_by_caller<<<7, n>>>(x);
  hipLaunchKernel((const void *)direct, dim3(3, 2), dim3(320), arguments, 512, nullptr);
}
void pass_on(float *x) {
  escapes<<<1, 64>>>(x);
  through(escapes, x);
  in_table<<<1, 64>>>(x);
}
void choose(float *x, int n) {
  if (n > 9) left<<<1, 64>>>(x); else right<<<1, 512>>>(x);
}
template <int Case> __attribute__((global)) void instance(float *x) { x[Case] = 0; }
#define CASE(number) case number: instance<number><<<5, 128, 2048>>>(x); break;
void dispatch(float *x, int n) {
  switch (n) { CASE(0) CASE(1) CASE(2) CASE(3) CASE(4) default: instance<5><<<5, 128, 2048>>>(x); }
}
void repeat(float *x, int n) { for (int i = 0; i < n; i++) in_loop<<<9, 192>>>(x + i); }
int main() {}
"""
UNKNOWN = (None, None, None)
HIP_LAUNCHES = {  # The workgroup, the groups and the dynamic LDS.
    "plain": {(256, 100, 0)},
    "tiled": {(128, None, 4096)},
    "twice": {(64, 1, 0), (128, 1, None)},
    "chosen": {(None, 1, 0)},
    "sized_by_caller": {(None, 7, 0)},
    "in_loop": {(192, 9, 0)},
    "left": {(64, 1, 0)},
    "right": {(512, 1, 0)},
    "direct": {(320, 6, 512)},
    "escapes": {(64, 1, 0), UNKNOWN},
    "in_table": {(64, 1, 0), UNKNOWN},
    "never": set(),
} | {f"instance<{case}>": {(128, 5, 2048)} for case in range(6)}
RUNTIME = """
int hipLaunchKernel, __hipPushCallConfiguration, __hipPopCallConfiguration;
int __hipRegisterFatBinary, __hipRegisterFunction, __hipUnregisterFatBinary;
""".replace(",", "() {} int").replace(";", "() {}")

FORTRAN = """
subroutine step(n, x, y, z)
  integer :: n, i
  real(8) :: x(:), y(:), z(n)
  !$omp target teams distribute parallel do thread_limit(128) num_teams(9) map(always, to: x) map(from: y) map(to: z)
  do i = 1, n
    y(i) = x(i) + z(i)
  end do
  !$omp target teams distribute parallel do
  do i = 1, n
    z(i) = 0
  end do
  !$omp target teams distribute parallel do num_teams(n)
  do i = 1, n
    z(i) = 1
  end do
end subroutine
"""
C = """
struct vector { int n; double *p; };
#pragma omp declare mapper(whole: struct vector v) map(v, v.p[:v.n])
void step(int n, double *x, double *y, struct vector w) {
#pragma omp target teams distribute parallel for map(always, to: x[:n]) map(from: y[:n]) map(mapper(whole), to: w)
  for (int i = 0; i < n; i++) y[i] = x[i] + w.p[i];
#pragma omp target parallel for num_threads(32)
  for (int i = 0; i < n; i++) y[i] = x[i];
}
"""


def built(folder, compiler, name, source, flags):
    (folder / name).write_text(source)
    subprocess.run([compiler, "--offload-arch=gfx90a", name, *flags.split(), "-o", "app"], cwd=folder, check=True)
    return folder / "app"


def sizes(kernel):
    return {(launch.workgroup, launch.groups, launch.lds) for launch in kernel.launches}


def by_name(path):
    return {
        names.readable(kernel.symbol).partition("(")[0].removeprefix("void "): sizes(kernel)
        for kernel in scan([path]).kernels
    }


@pytest.mark.needs("gpu-hip", "gpu-clang")
@pytest.mark.parametrize(
    "flags",
    [
        "-O3 -fPIC -shared",
        "-O2 -fPIC -shared -fno-omit-frame-pointer -s",
        "-Os -fPIE -pie -Xarch_host -fcf-protection -L. -lruntime",
        "-O2 -fno-pic -no-pie -L. -lruntime",
    ],
)
def test_hip_launches_have_their_constants_and_nothing_else(flags, tmp_path):
    (tmp_path / "runtime.c").write_text(RUNTIME)
    subprocess.run(["gpu-clang", "-w", "-shared", "runtime.c", "-o", "libruntime.so"], cwd=tmp_path, check=True)

    assert by_name(built(tmp_path, "gpu-hip", "app.hip", HIP, flags)) == HIP_LAUNCHES


@pytest.mark.needs("gpu-hip")
def test_unoptimized_host_code_gives_no_wrong_size(tmp_path):
    found = by_name(built(tmp_path, "gpu-hip", "app.hip", HIP, "-O0 -fPIC -shared"))

    assert {workgroup for launches in found.values() for workgroup, _, _ in launches} == {None}


@pytest.mark.needs("gpu-flang")
def test_flangs_regions_have_their_clauses_and_maps(tmp_path):
    path = built(tmp_path, "gpu-flang", "app.f90", FORTRAN, "-O2 -fopenmp -fPIC -shared")

    [clauses], [default], [unknown] = (each.launches for each in sorted(scan([path]).kernels, key=lambda k: k.line))

    assert (clauses.workgroup, clauses.groups) == (128, 9)
    assert clauses.maps == Maps(variables=3, to_device=2, from_device=1, always=1, descriptors=2)
    assert (default.workgroup, default.groups, default.source) == (256, AS_MANY_AS_FIT, "default")
    assert default.maps == Maps(variables=1, to_device=1, from_device=1)
    assert unknown.groups is None


@pytest.mark.needs("gpu-clang")
def test_clangs_regions_have_their_clauses_and_maps(tmp_path):
    path = built(tmp_path, "gpu-clang", "app.c", C, "-O2 -fopenmp -fPIC -shared")

    [mapped], [one_team] = (each.launches for each in sorted(scan([path]).kernels, key=lambda k: k.line))

    assert mapped.maps == Maps(variables=3, to_device=2, from_device=1, always=1, mappers=1)
    assert (one_team.workgroup, one_team.groups, one_team.maps) == (32, 1, Maps(variables=2, present=2))


@pytest.mark.parametrize("name", ["app-marked", "app-stripped", "app-fixed-address", "app-packed-relocations"])
def test_launches_are_found_however_the_program_is_linked_and_outlive_a_saved_scan(name, tmp_path):
    snapshot = scan([BINARIES / "registered" / name])
    (tmp_path / "scan.json").write_bytes(msgspec.json.encode(snapshot))

    assert all(kernel.launches and kernel.launches[0].maps for kernel in snapshot.kernels)
    assert scan([tmp_path / "scan.json"]) == snapshot


@pytest.mark.parametrize("options", [{"fingerprints": False}, {"host_code": 10}])
def test_a_ranking_and_a_binary_over_the_budget_have_no_launches(options):
    assert {kernel.launches for kernel in scan([BINARIES / "registered/app-marked"], **options).kernels} == {()}
