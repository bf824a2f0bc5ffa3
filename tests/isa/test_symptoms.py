"""Each finding on each family, beside the edits that look like it. All the kernels are built together, once."""

import pytest

from kernelbot.model.result import FlagChange
from tests.support.machine_code import TARGETS, found_in, hip, inspected, judged

pytestmark = pytest.mark.needs("gpu-hip", "llvm-objdump-22")

SHARED = """
typedef _Float16 Half4 __attribute__((ext_vector_type(4)));
typedef _Float16 Half8 __attribute__((ext_vector_type(8)));
typedef _Float16 Half16 __attribute__((ext_vector_type(16)));
typedef float Float4 __attribute__((ext_vector_type(4)));
typedef float Float8 __attribute__((ext_vector_type(8)));
typedef float Float16 __attribute__((ext_vector_type(16)));
#if defined(__GFX12__)
#define MATRIX ((Float8 *)y)[i] = __builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12(AB(Half8), ((Float8 *)y)[i])
#elif defined(__GFX11__)
#define MATRIX ((Float8 *)y)[i] = __builtin_amdgcn_wmma_f32_16x16x16_f16_w32(AB(Half16), ((Float8 *)y)[i])
#else
#define MATRIX ((Float4 *)y)[i] = __builtin_amdgcn_mfma_f32_16x16x16f16(AB(Half4), ((Float4 *)y)[i], 0, 0, 0)
#endif
#define AB(type) ((type *)x)[i], ((type *)x)[i + n]
#define ADD(p, v, order, scope) __hip_atomic_fetch_add(p, v, __ATOMIC_##order, __HIP_MEMORY_SCOPE_##scope)
#define FENCE(scope) __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, scope)
#define HIDDEN(slot) ((int **)__builtin_amdgcn_implicitarg_ptr())[slot]
#define ROW(wave) __builtin_amdgcn_make_buffer_rsrc((void *)(x + (wave) * 4096ul), 0, 16384, 0x20000)
#define UNIFORM __builtin_amdgcn_readfirstlane
#define APART static __device__ __attribute__((noinline))
#define MIX(name) float name(float v) { return (v * v + 1.5f) * (v - 2.5f) * (v + 3.5f); }
static __device__ MIX(mix_inline)
APART MIX(mix)
APART MIX(fresh)
APART __attribute__((optnone)) MIX(mix_debug)
APART MIX(mix_release)
APART float scale_single(float v) { return 0.3f * v; }
APART float scale_double(float v) { return 0.3 * v; }
extern "C" __device__ __attribute__((noinline)) void *__ockl_dm_alloc(unsigned long size) {
  static __device__ char pool[4096];
  return pool + size;
}
"""
EIGHT = "for (unsigned long k = i * 8ul, j = 0; j < 8; j++)"
FORMULA = "y[i] = x[i] / (1 + x[i] * x[i]) + __builtin_sqrtf(x[i + n]);"
NO_SCOPES = ("gfx90a", "gfx942", "gfx1201")  # On gfx1100 the scopes compile alike.

# For each kernel: its body in the base and in head, then the finding and the targets that have the effect.
SLOW = {
    "optnone": ("y[i] = mix_release(x[i]);", "y[i] = mix_debug(x[i]);", "unoptimized"),
    "emptied": (FORMULA, "", "code-vanished"),
    "trapped": (FORMULA, "y[i] = x[i]; __builtin_trap();", "code-vanished"),
    "result_unused": (FORMULA, "if (x[i] > 1) __builtin_amdgcn_s_sleep(1);", "code-vanished"),
    "folded": (FORMULA, "y[i] = 0;", "code-vanished"),
    "heap_argument": ("y[i] = x[i];", "y[i] = x[i] + *HIDDEN(12);", "device-heap"),
    "heap_call": ("y[i] = x[i];", "y[i] = *(float *)__ockl_dm_alloc(n);", "device-heap"),
    "fallback": ("MATRIX;", "for (int k = 0; k < 4; k++) y[4 * i + k] += x[i + k] * x[i + n + k];", "matrix-lost"),
    "remote_atomic": (
        "[[clang::atomic(no_remote_memory, no_fine_grained_memory, ignore_denormal_mode)]] "
        "{ ADD(y + slot[i], x[i], RELAXED, AGENT); }",
        "[[clang::atomic(remote_memory, fine_grained_memory)]] { ADD(y + slot[i], x[i], RELAXED, AGENT); }",
        "atomic-emulated",
        ("gfx90a", "gfx1100"),
    ),
    "short_atomic": (
        "ADD(slot + i, 1, RELAXED, AGENT);",
        "ADD((short *)slot + i, (short)1, RELAXED, AGENT);",
        "atomic-emulated",
    ),
    "wider_atomic": (
        "ADD(slot + i, 1, SEQ_CST, AGENT);",
        "ADD(slot + i, 1, SEQ_CST, SYSTEM);",
        "system-scope",
        NO_SCOPES,
    ),
    "ordered_atomic": (
        "ADD(slot + i, 1, RELAXED, AGENT);",
        "ADD(slot + i, 1, SEQ_CST, SYSTEM);",
        "system-scope",
        NO_SCOPES,
    ),
    "wider_fence": (
        'y[i] = x[i]; FENCE("agent"); slot[i] = 1;',
        'y[i] = x[i]; FENCE(""); slot[i] = 1;',
        "system-scope",
        NO_SCOPES,
    ),
    "one_literal": (FORMULA + "y[i + n] = 0.3f * x[i];", FORMULA + "y[i + n] = 0.3 * x[i];", "double-precision"),
    "literal_in_callee": ("y[i] = scale_single(x[i]);", "y[i] = scale_double(x[i]);", "double-precision"),
    "retyped": (
        "y[i] = x[i] * x[i + n] + 1;",
        "((double *)y)[i] = ((double *)x)[i] * ((double *)x)[i + n] + 1;",
        "double-precision",
    ),
    "division": ("y[i] = x[i] * __builtin_amdgcn_rcpf(x[i + n]);", "y[i] = x[i] / x[i + n];", "precise-math"),
    "root": ("y[i] = __builtin_amdgcn_sqrtf(x[i]);", "y[i] = __builtin_sqrtf(x[i]);", "precise-math"),
    "pointer_table": (
        "y[i] = x[i] + x[i + n];",
        "float **p = (float **)slot + 3 * i; *p[0] = *p[1] + *p[2];",
        "flat-access",
    ),
    "one_pointer": ("y[i] = 2 * x[i];", "y[i] = 2 * ((float **)slot)[i][n];", "flat-access"),
    "either_memory": (
        "__shared__ float t[256]; t[i % 256] = x[i]; __builtin_amdgcn_s_barrier(); y[i] = t[n % 256];",
        "__shared__ float t[256]; float *p = slot[i] ? t : y; p[i % 256] = x[i]; __builtin_amdgcn_s_barrier(); "
        "y[i] = p[n % 256];",
        "flat-access",
    ),
    "bounds_inside": (
        f"{EIGHT} y[k + j] = 2 * x[k + j];",
        f"{EIGHT} if (k + j < n) y[k + j] = 2 * x[k + j];",
        "narrow-access",
    ),
    "no_longer_inline": ("y[i] = mix_inline(x[i]);", "y[i] = mix(x[i]);", "call-not-inlined"),
    "descriptor": (
        "slot[i] = __builtin_amdgcn_raw_buffer_load_b32(ROW(UNIFORM(i / 64)), i % 64 * 4, 0, 0);",
        "slot[i] = __builtin_amdgcn_raw_buffer_load_b32(ROW(i / 64), i % 64 * 4, 0, 0);",
        "waterfall-loop",
    ),
    "long_index": ("y[i / n + i % n] = x[i];", "long w = i + (long)m * m; y[w / n + w % n] = x[i];", "code-grew"),
}
ROLLED = {
    "unrolling_lost": tuple(
        f'float s = 0; _Pragma("unroll {times}") for (int k = 0; k < 256; k++) s += x[i + k * 4096ul]; y[i] = s;'
        for times in (64, 1)
    ),
    "one_row": (
        '_Pragma("unroll") for (int r = 0; r < 32; r++) y[i + r * n] = x[i + r * m] * x[i + r * m] + r;',
        "float top = 0; for (unsigned k = i; k < n; k += 256) if (x[k] > top) top = x[k]; y[i] = top;",
    ),
}
HARMLESS = {
    **ROLLED,
    "simpler_formula": (FORMULA, "y[i] = x[i] + x[i + n];"),
    "deleted_loop": (f"y[i] = 2 * x[i]; {EIGHT} y[k + j + n] = x[k + j] / x[j];", "y[i] = 2 * x[i];"),
    "larger_formula": ("y[i] = 2 * x[i];", FORMULA),
    "new_float_atomic": (
        "ADD(slot, 1, RELAXED, AGENT);",
        "ADD(slot, 1, RELAXED, AGENT); ADD(y, x[i], RELAXED, AGENT);",
    ),
    "new_system_fence": ("ADD(slot + i, 1, RELAXED, AGENT);", 'ADD(slot + i, 1, RELAXED, AGENT); y[i] = 1; FENCE("");'),
    "new_double_sum": ("y[i] = 2 * x[i];", "y[i] = 2 * x[i]; ((double *)slot)[i] += x[i];"),
    "integer_division_gone": (
        "((double *)y)[i] = ((double *)x)[i / n];",
        "((double *)y)[i] = 3 * ((double *)x)[i] * ((double *)x)[i + n];",
    ),
    "long_division_gone": ("y[i] = x[(long)i * m / n];", "y[i] = x[i] / m;"),
    "new_division": ("y[i] = __builtin_amdgcn_rcpf(x[i]);", "y[i] = __builtin_amdgcn_rcpf(x[i]) + x[i] / m;"),
    "new_pointer_table": ("y[i] = 2 * x[i];", "y[i] = 2 * x[i] + *((float **)slot)[i];"),
    "new_helper": ("y[i] = 2 * x[i];", "y[i] = 2 * x[i] + fresh(x[i + n]);"),
    "new_narrow_loads": (
        f"{EIGHT} y[k + j] = 2 * x[k + j];",
        f"{EIGHT} y[k + j] = 2 * x[k + j] + x[j * n + i];",
    ),
    "new_lane_index": ("y[i] = x[i];", "Float16 t = ((Float16 *)x)[i]; t[slot[i] % 16] = 0; ((Float16 *)y)[i] = t;"),
    "new_printf": ("y[i] = x[i];", "y[i] = x[i]; *HIDDEN(10) = i;"),
}


@pytest.fixture(scope="module")
def comparison(tmp_path_factory):
    parameters = "const float *__restrict x, float *__restrict y, int *slot, unsigned n, unsigned m"
    sources = (
        "".join(
            f'extern "C" __global__ __launch_bounds__(256) void {name}({parameters}) {{\n'
            f"unsigned i = THREAD;\n{case[side]}\n}}\n"
            for name, case in (SLOW | HARMLESS).items()
        )
        for side in (0, 1)
    )
    return inspected(*(hip(tmp_path_factory.mktemp("side"), SHARED + source) for source in sources))


@pytest.mark.parametrize("edited", [None, True, False])
@pytest.mark.parametrize("name", SLOW)
def test_a_slow_form_in_place_of_a_fast_one_gives_its_finding_and_no_other(comparison, name, edited):
    code, targets = (*SLOW[name][2:], TARGETS)[:2]
    assert found_in(judged(comparison, edited=edited))[name] == {code: set(targets)}


@pytest.mark.parametrize("edited", [None, True])
@pytest.mark.parametrize("name", sorted(HARMLESS.keys() - {"unrolling_lost"}))
def test_added_work_gives_no_finding(comparison, name, edited):
    assert sum(pair.code is not None for pair in comparison.pairs if pair.kernel.symbol == name) == len(TARGETS)
    assert found_in(judged(comparison, edited=edited))[name] == {}


@pytest.mark.parametrize("name", ROLLED)
def test_work_that_is_still_in_a_loop_has_not_vanished(comparison, name):
    assert found_in(judged(comparison, edited=False))[name].keys() <= {"loop-cost"}


def test_a_dropped_flag_warns_of_a_host_call_whatever_else_was_edited(comparison):
    result = judged(comparison, flag_changes=(FlagChange("-DNDEBUG", True, "Makefile", 1),), edited=True)
    assert found_in(result)["new_printf"] == {"host-call": set(TARGETS)}


@pytest.mark.parametrize(
    ("name", "code", "targets"),
    [
        ("new_printf", "host-call", TARGETS),
        ("new_system_fence", "system-scope", NO_SCOPES),
    ],
)
def test_the_same_work_warns_where_the_source_is_unchanged(comparison, name, code, targets):
    assert found_in(judged(comparison, edited=False))[name] == {code: set(targets)}
