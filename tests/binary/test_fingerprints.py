"""What a scan alone says of a kernel's call tree."""

import subprocess

import pytest
from msgspec.structs import replace

from kernelbot.binary.scan import scan
from kernelbot.model.snapshot import code_differs
from tests.support.machine_code import TARGETS, hip, inspected

pytestmark = pytest.mark.needs("gpu-hip")

PROGRAM = """
#define APART extern "C" __device__ __attribute__((noinline))
#define KERNEL extern "C" __global__ void
__device__ float table[64];
APART float leaf(float v) { return v * FACTOR + table[(int)v]; }
APART float middle(float v) { return leaf(v) + leaf(v + 1); }
APART __attribute__((noreturn)) void refuse(volatile float *x) { while (x[THREAD] < 1) x[0] = 2; __builtin_trap(); }
#ifdef NEIGHBOUR
__device__ float more[999];
APART float between(float v) { return v / more[(int)v]; }
KERNEL neighbour(float *x) { x[THREAD] = between(x[THREAD]); }
#endif
KERNEL calls(float *x) { x[THREAD] = middle(x[THREAD]); }
struct Shape { __device__ virtual float area(float v) { return v * FACTOR; } };
__device__ Shape shape;
KERNEL calls_virtual(float *x, Shape *any) { x[THREAD] = any->area(x[THREAD]); }
KERNEL reads(float *x) { x[THREAD] *= table[THREAD]; }
KERNEL alone(float *x) { x[THREAD] *= 3; }
KERNEL traps(volatile float *x) { while (x[THREAD] < 1) x[0] = 2; __builtin_trap(); }
KERNEL traps_in_callee(float *x) { refuse(x); }
KERNEL checks(float *x) { if (x[THREAD] < 0) __builtin_trap(); x[THREAD] *= 3; }
KERNEL polls(volatile float *x) { for (;;) x[THREAD] *= 3; }
"""


@pytest.fixture(scope="module")
def scans(tmp_path_factory):
    flags = {"base": "-DFACTOR=3.5f", "moved": "-DFACTOR=3.5f -DNEIGHBOUR", "callee": "-DFACTOR=4.5f"}
    binaries = {name: hip(tmp_path_factory.mktemp(name), PROGRAM, its_flags) for name, its_flags in flags.items()}
    return {name: {(k.symbol, k.target): k for k in scan([binary]).kernels} for name, binary in binaries.items()}


def answers(base, head):
    return {(name, code_differs(kernel, head[name, target])) for (name, target), kernel in base.items()}


def test_code_that_only_moved_is_equal(scans):
    base, moved = scans["base"], scans["moved"]
    assert sum(kernel.fingerprint != moved[key].fingerprint for key, kernel in base.items()) >= len(TARGETS)
    assert {answer for _, answer in answers(base, moved)} == {False}


def test_a_change_in_a_callee_shows_in_its_callers_alone(scans):
    base, head = scans["base"], scans["callee"]
    assert all(base["calls", target].fingerprint == head["calls", target].fingerprint for target in TARGETS)
    assert answers(base, head) == {(name, name.startswith("calls")) for name, _ in base}


@pytest.mark.parametrize("head", ["base", "moved", "callee"])
def test_an_old_scan_knows_only_the_kernels_that_refer_to_nothing(scans, head):
    old = {key: replace(kernel, tree_fingerprint=None, always_traps=False) for key, kernel in scans["base"].items()}
    unknown = ("calls", "calls_virtual", "reads", "traps_in_callee")
    assert answers(old, scans[head]) == {(name, None if name in unknown else False) for name, _ in old}
    assert code_differs(old["checks", "gfx942"], scans[head]["alone", "gfx942"])


def test_a_kernel_that_can_only_trap_is_a_stub(scans):
    stubs = {key for key, kernel in scans["base"].items() if kernel.is_stub}
    assert stubs == {(name, target) for name in ("traps", "traps_in_callee") for target in TARGETS}


def assembled(path, instructions, declaration):
    """Two kernels that state no size."""
    code = """
    .text
    .globl {name}
    .p2align 8
    {declaration}
    {name}:
    .rept {count}
    v_add_f32 v0, v0, v1
    .endr
    s_endpgm
    .rodata
    .p2align 6
    .amdhsa_kernel {name}
    .amdhsa_next_free_vgpr 8
    .amdhsa_next_free_sgpr 8
    .amdhsa_accum_offset 8
    .end_amdhsa_kernel
    """
    record = (
        "{{.name: {0}, .symbol: {0}.kd, .vgpr_count: 8, .sgpr_count: 8, .kernarg_segment_size: 0, "
        ".kernarg_segment_align: 4, .group_segment_fixed_size: 0, .private_segment_fixed_size: 0, "
        ".wavefront_size: 64, .max_flat_workgroup_size: 256}}"
    )
    counts = {"tuned": instructions, "kept": 20}
    kernels = "".join(code.format(name=k, count=n, declaration=declaration.format(k)) for k, n in counts.items())
    metadata = f"amdhsa.version: [1, 2]\namdhsa.kernels: [{', '.join(map(record.format, counts))}]"
    path.with_suffix(".s").write_text(f"{kernels}\n.amdgpu_metadata\n{metadata}\n.end_amdgpu_metadata\n")
    command = ["gpu-hip", "--target=amdgcn-amd-amdhsa", "-mcpu=gfx942", "-w", path.with_suffix(".s"), "-o", path]
    subprocess.run(command, check=True)
    return path


@pytest.mark.needs("llvm-objdump-22")
@pytest.mark.parametrize("declaration", [".type {},@function", ""])
def test_assembly_without_a_size_is_measured_and_read(tmp_path, declaration):
    base, head = (assembled(tmp_path / f"{count}.co", count, declaration) for count in (90, 120))
    tuned, kept = inspected(base, head).pairs

    assert (tuned.base.code_size, tuned.head.code_size, kept.head.code_size) == (4 * 91, 4 * 121, 4 * 21)
    assert (code_differs(tuned.base, tuned.head), code_differs(kept.base, kept.head)) == (True, False)
    assert (tuned.code.base.single, tuned.code.head.single, kept.code) == (90, 120, None)
