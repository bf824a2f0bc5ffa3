"""Call trees, what counts as changed, and whose scratch it is."""

import re
import subprocess

import pytest

from tests.support.machine_code import HIP_PRELUDE, TARGETS, hip, inspected, judged

pytestmark = pytest.mark.needs("gpu-hip", "llvm-objdump-22")

PROGRAM = """
#define APART extern "C" __device__ __attribute__((noinline))
__device__ float table[64];
APART float leaf(float v) { return v * FACTOR + table[(int)v]; }
APART float middle(float v) { return leaf(v) + leaf(v + 1); }
#ifdef NEIGHBOUR
__device__ float more[999];
APART float between(float v) { return v / more[(int)v]; }
extern "C" __global__ void neighbour(float *x) { x[THREAD] = between(x[THREAD]); }
#endif
extern "C" __global__ void calls(float *x) { x[THREAD] = middle(x[THREAD]); }
extern "C" __global__ void alone(float *x) { x[THREAD] *= table[THREAD]; }
"""


def build(folder, flags="", targets=TARGETS):
    return hip(folder, PROGRAM, f"-DFACTOR=3.5f {flags}", targets)


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return build(tmp_path_factory.mktemp("base"))


def read(comparison):
    return [pair for pair in comparison.pairs if pair.code]


def test_code_that_only_moved_is_never_disassembled(base, tmp_path):
    comparison = inspected(base, build(tmp_path, "-DNEIGHBOUR"), disassembler=None)
    assert sum(pair.base.fingerprint != pair.head.fingerprint for pair in comparison.pairs if pair.base) >= 4
    assert comparison.reading.unread == ()


def test_saved_scans_warn_where_only_a_callee_changed(base, tmp_path):
    result = judged(inspected(base, build(tmp_path, "-DFACTOR=4.5f"), objects=(None, None)))
    [finding] = result.findings
    assert (result.verdict, finding.code) == ("warn", "code-not-read")
    assert {result.pairs[at].head.symbol for at in finding.pairs} == {"calls"}


def test_a_kernel_with_equal_bytes_is_read_when_its_callee_changed(base, tmp_path):
    pairs = read(inspected(base, build(tmp_path, "-DFACTOR=4.5f")))
    assert sorted((pair.head.symbol, pair.head.target) for pair in pairs) == sorted(("calls", each) for each in TARGETS)
    assert all(pair.base.fingerprint == pair.head.fingerprint for pair in pairs)
    assert {tuple(one.name for one in pair.code.head.functions) for pair in pairs} == {("", "middle", "leaf")}


@pytest.mark.parametrize("target", TARGETS)
def test_callees_without_symbols_are_followed_by_address(tmp_path, target):
    named, stripped = (
        build(tmp_path / name, f"-DNEIGHBOUR {flags}", [target])
        for name, flags in (("named", ""), ("stripped", "-DFACTOR=4.5f -Xoffload-linker --strip-all"))
    )
    [pair] = read(inspected(named, stripped))
    assert [one.name for one in pair.code.head.functions] == ["", "", ""]
    assert [one.code_size for one in pair.code.head.functions] == [one.code_size for one in pair.code.base.functions]


def test_calls_are_followed_in_an_object_that_was_not_linked(tmp_path):
    (tmp_path / "kernels.hip").write_text(HIP_PRELUDE + PROGRAM)
    for name, factor in (("base.o", "3.5f"), ("head.o", "4.5")):
        options = ["--offload-device-only", "--no-gpu-bundle-output", "--offload-arch=gfx942", "-ffunction-sections"]
        subprocess.run(
            ["gpu-hip", "-O3", *options, f"-DFACTOR={factor}", "-S", "kernels.hip"], cwd=tmp_path, check=True
        )
        [assembly] = tmp_path.glob("*.s")
        assemble = ["gpu-hip", "--target=amdgcn-amd-amdhsa", "-mcpu=gfx942", "-c", assembly, "-o", tmp_path / name]
        subprocess.run(assemble, check=True)
    comparison = inspected(tmp_path / "base.o", tmp_path / "head.o")
    assert [[one.name for one in pair.code.head.functions] for pair in read(comparison)] == [["", "middle", "leaf"]]
    assert [finding.code for finding in judged(comparison).findings] == ["double-precision"]


def test_a_table_of_functions_is_followed(tmp_path):
    source = """
    __device__ float twice(float v) { return v * FACTOR; }
    __device__ float less(float v) { return v - 1; }
    __device__ float (*steps[])(float) = {twice, less};
    __global__ void run(float *x, int k) { x[THREAD] = steps[k](x[THREAD]); }
    """
    sides = (hip(tmp_path / factor, source, f"-DFACTOR={factor}") for factor in ("3.5f", "4.5f"))
    trees = [[one.name for one in pair.code.head.functions] for pair in read(inspected(*sides))]
    assert trees == [["", "_Z5twicef", "_Z4lessf"]] * len(TARGETS)


def test_namesakes_in_several_code_objects_are_each_read_from_their_own(tmp_path):
    for side, second in (("base", "0.3f"), ("head", "0.3")):
        (folder := tmp_path / side).mkdir()
        unit = "static __global__ void k(float *x) {{ x[THREAD] *= {}; }}\nvoid *{} = (void *)k;\n"
        (folder / "second.hip").write_text(HIP_PRELUDE + unit.format(second, "second"))
        hip(folder, unit.format("0.7f", "first"), "second.hip", ["gfx942"])
    comparison = inspected(tmp_path / "base/app", tmp_path / "head/app")
    assert [pair.code and pair.code.head.double for pair in comparison.pairs] in ([None, 1], [1, None])


STACKS = """
#define APART extern "C" __device__ __attribute__((noinline))
APART float indexed(float *x, int j) { float t[SIZE]; for (int k = 0; k < j; k++) t[k] = x[k]; return t[(int)*x]; }
APART float caller(float *x, int j) { float t[90]; for (int k = j; k--;) t[k] = indexed(x, k); return t[(int)*x]; }
APART float crowded(volatile float *x) {
  float t[SIZE], sum = 0;
  _Pragma("unroll") for (int k = 0; k < SIZE; k++) t[k] = x[k];
  _Pragma("unroll") for (int k = SIZE; k--;) x[k] = sum += t[k];
  return sum;
}
extern "C" __global__ void arrays(float *x, int j) {
  float t[70];
  for (int k = 0; k < j; k++) t[k] = caller(x, k);
  x[THREAD] = t[(int)*x];
}
extern "C" __global__ void spills(float *x) { x[THREAD] = crowded(x + THREAD); }
"""


@pytest.mark.parametrize("target", TARGETS)
def test_frames_and_spills_are_those_that_the_compiler_reports(tmp_path, target):
    base = hip(tmp_path / "base", STACKS, "-DSIZE=8", [target])
    head = hip(tmp_path / "head", STACKS, "-DSIZE=200 -save-temps", [target])
    assembly = next(head.parent.glob(f"*{target}.s")).read_text()
    frames = {name: int(size) for name, size in re.findall(r"\.set (?:\.L)?(\w+)\.private_seg_size, (\d+)", assembly)}
    spilled = sum(
        map(int, re.findall(r"(\d+)-byte Folded Spill", re.search(r"(?s)\ncrowded:.*?func_end", assembly)[0]))
    )
    arrays, spills = (pair.code.head.functions for pair in read(inspected(base, head)))
    assert [(one.frame, one.deepest) for one in arrays] == [(frames[n], True) for n in ("arrays", "caller", "indexed")]
    assert [one.spill_bytes for one in (arrays[0], arrays[2], spills[0])] == [0, 0, 0]
    assert spilled > 100
    assert spills[1].spill_bytes == pytest.approx(spilled, abs=16)
    assert spills[1].frame == pytest.approx(frames["crowded"], abs=16)
