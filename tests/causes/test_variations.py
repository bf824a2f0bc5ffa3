"""Other edits of the kinds that the cases stand for."""

import pytest

from kernelbot.report.markdown import markdown
from tests.causes.test_causes import compared

HINT = "__attribute__((amdgpu_waves_per_eu(12)))"


def report(name, folder, base=None, head=None):
    """Of a case in which these texts are replaced, on each side."""

    def read(path):
        text = path.read_text()
        for old, new in ({"base": base, "head": head}[path.parent.name] or {}).items():
            text = text.replace(old, new)
        return text

    return markdown(compared(name, folder, read))


def before_the_kernel(text, definition=""):
    return {HINT: "", "__global__ __launch": f"{definition}\n__global__ {text} __launch"}


@pytest.mark.needs("gpu-hip")
@pytest.mark.parametrize(
    ("base", "head", "says"),
    [
        (None, before_the_kernel("__attribute__((amdgpu_num_vgpr(64)))"), "adds `amdgpu_num_vgpr(64)`"),
        (None, before_the_kernel("TUNED", f"#define TUNED {HINT}"), "adds `amdgpu_waves_per_eu` through `TUNED`"),
        (
            before_the_kernel(HINT.replace("12", "WAVES"), "constexpr int WAVES = 4;"),
            before_the_kernel(HINT.replace("12", "WAVES"), "constexpr int WAVES = 12;"),
            "edits a value of `amdgpu_waves_per_eu(WAVES)`",
        ),
        (None, {"waves_per_eu(12)": "waves_per_eu(2, 2)"}, "adds `amdgpu_waves_per_eu(2, 2)`"),
    ],
)
def test_any_attribute_that_changes_the_allocation_is_named(tmp_path, base, head, says):
    text = report("waves-hint", tmp_path, base, head)

    assert says in text
    assert "unroll less" not in text


@pytest.mark.needs("gpu-hip")
def test_an_attribute_that_keeps_a_heavy_function_out_of_line_is_named(tmp_path):
    heavy = {"state ^= state >> 17;": "volatile unsigned kept[64]; kept[state % 64] = state; state ^= kept[7];"}
    text = report("call-not-inlined", tmp_path, head=heavy)

    assert "adds `noinline`" in text


@pytest.mark.needs("gpu-hip")
def test_a_dropped_attribute_is_named(tmp_path):
    text = report("launch-bound-dropped", tmp_path)

    assert "drops `__launch_bounds__(256)`" in text


@pytest.mark.needs("gpu-hip")
def test_an_attribute_that_changes_nothing_is_not_blamed_for_a_larger_array(tmp_path):
    text = report("waves-hint", tmp_path, head={"waves_per_eu(12)": "waves_per_eu(1)", "N = 48": "N = 110"})

    assert "u[N]" in text
    assert "waves_per_eu" not in text


@pytest.mark.needs("gpu-flang", "gpu-clang")
def test_a_slice_assignment_is_named_where_its_call_does_not_link(tmp_path):
    alone = {" runtime.o": ""}
    text = report("slice-copy-with-runtime", tmp_path, alone, alone)

    assert "Head did not link" in text
    assert "Write `w(0:last) = linear(:, i)` (flow.f90:20) as a loop" in text


@pytest.mark.needs("gpu-flang")
def test_the_flag_that_is_advised_inlines_the_body_again(tmp_path):
    text = report("body-not-inlined", tmp_path, head={"-O3": "-O3 -mllvm -openmp-opt-inline-device"})

    assert "loop body" not in text
    assert "scratch" not in text.lower()
