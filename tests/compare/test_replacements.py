"""A kernel stays itself under another target's features, and under another name in the same place."""

import subprocess

import pytest

from kernelbot.compare.acceptance import accept, figures
from kernelbot.model.result import Acceptance
from tests.support import kernelbot
from tests.support.kernels import codes, compare, kernel, region, said

HALF = {"vgpr": 128}


def targets(result):
    return {(pair.base and pair.base.target, pair.head and pair.head.target) for pair in result.pairs}


class TestTargetFeatures:
    @pytest.mark.parametrize(
        ("was", "now"),
        [("gfx90a", "gfx90a:xnack-"), ("gfx90a:xnack+", "gfx90a"), ("gfx90a:xnack-", "gfx90a:sramecc+:xnack+")],
    )
    def test_a_regression_fails_and_the_change_of_target_warns(self, was, now):
        result = compare([kernel("k", target=was)], [kernel("k", target=now, **HALF)])

        assert (result.verdict, codes(result)) == ("fail", ["regression", "target-set-changed"])
        assert f"built for {now} in place of {was}" in said(result, "target-set-changed")
        assert compare([kernel("k", target=was)], [kernel("k", target=now)]).verdict == "warn"

    @pytest.mark.parametrize(
        ("was", "now", "paired"),
        [
            (":xnack+ :xnack-", ":sramecc+:xnack- :sramecc+:xnack+", {(0, 1), (1, 0)}),
            (":xnack+ :xnack-", ":xnack-", {(0, None), (1, 0)}),
            ("", ":xnack+ :xnack-", {(None, 0), (0, 1)}),
        ],
    )
    def test_each_takes_the_nearest(self, was, now, paired):
        old, new = (dict(enumerate(f"gfx90a{features}" for features in side.split(" "))) for side in (was, now))
        result = compare(*([kernel("k", target=target) for target in side.values()] for side in (old, new)))

        assert targets(result) == {(old.get(before), new.get(after)) for before, after in paired}

    def test_a_kernel_may_change_its_binary_too(self):
        def build(target, home, **figures):
            stay = [kernel(f"in_{binary}", binary=binary, target=target) for binary in ("app", "lib")]
            return [*stay, kernel("k", binary=home, target=target, **figures)]

        assert compare(build("gfx90a", "app"), build("gfx90a:xnack-", "lib", **HALF)).verdict == "fail"

    def test_it_can_be_accepted(self):
        result = compare([kernel("k")], [kernel("k", target="gfx90a:xnack-", **HALF)])

        assert accept(result, Acceptance("m", "2026-01-01", None, "0" * 40, figures(result))).verdict == "warn"


def hip(names, **figures):
    """The words in capitals have the figures. `:` begins other parameters than a pointer, and `.` an instance."""
    for word in names.split():
        name, _, parameters = word.partition(":")
        name, _, width = name.partition(".")
        template = f"ILi{width}EEv" if width else ""
        symbol = f"_Z{len(name)}{name.lower()}{template}{parameters or 'Pf'}"
        yield kernel(symbol, word, **figures if name.isupper() else {})


class TestRenamedWithoutSources:
    @pytest.mark.parametrize(
        ("before", "after", "verdict"),
        [
            ("smooth", "BLUR", "fail"),
            ("fill smooth copy", "fill BLUR copy", "fail"),
            ("fill smooth copy", "fill BLUR copy extra", "fail"),
            ("fill smooth.3 smooth.5", "fill BLUR.3 BLUR.5", "fail"),
            ("fill smooth copy", "fill extra SMOOTH_WIDE:Pfi copy", "fail"),
            # These are other kernels.
            ("fill smooth copy", "fill copy BLUR", "warn"),
            ("fill smooth copy", "fill BLUR:Pdi copy", "warn"),
            ("fill smooth copy", "fill BLUR extra copy", "warn"),
            ("fill smooth.3", "fill BLUR.5", "warn"),
        ],
    )
    def test_half_the_waves_fail_in_the_same_place(self, before, after, verdict):
        assert compare(list(hip(before)), list(hip(after, **HALF))).verdict == verdict

    def test_a_slightly_heavier_stranger_is_a_new_kernel(self):
        assert codes(compare(list(hip("smooth")), list(hip("BLUR", vgpr=80)))) == ["kernel-set-changed"]

    @pytest.mark.parametrize(
        ("name", "line", "verdict"), [("relax", 23, "fail"), ("relax", 50, "warn"), ("_QMm_otherPrelax", 23, "warn")]
    )
    def test_regions_go_by_their_lines_whatever_the_links_order(self, name, line, verdict):
        base = [region("first", 10, "a"), region("damp", 20, "b"), region("last", 30, "c")]
        head = [region("last", 35, "c", 2), region("first", 12, "a", 2), region(name, line, "b2", 2, **HALF)]

        assert compare(base, head).verdict == verdict

    def test_the_advice_names_what_it_was(self):
        result = compare(list(hip("smooth")), list(hip("BLUR", **HALF)))

        assert "It is held against `smooth`, whose place it takes." in said(result, "regression")
        assert "held against" not in said(compare([region("a", 9)], [region("a", 12, inode=2, **HALF)]), "regression")


SOURCE = """
#define __global__ __attribute__((global)) __attribute__((amdgpu_flat_work_group_size(1, 256)))
#define LANE __builtin_amdgcn_workitem_id_x()
struct dim3 { unsigned x, y, z; };
extern "C" int hipLaunchKernel(const void *, dim3, dim3, void **, unsigned long, void *);
__global__ void clear(float *x) { x[LANE] = 0; }
__global__ void NAME(const volatile float *in, float *out) {
  float c[WIDTH], sum = 0;
#pragma unroll
  for (int k = 0; k < WIDTH; k++) c[k] = in[LANE + 256 * k];
#pragma unroll
  for (int k = 0; k < WIDTH; k++) sum = sum * c[WIDTH - 1 - k] + c[k];
  out[LANE] = sum;
}
__global__ void fill(float *x) { x[LANE] = 1; }
"""


@pytest.mark.needs("gpu-hip")
def test_diff_fails_a_compiled_kernel_that_changed_its_name_its_target_and_its_waves(tmp_path):
    (tmp_path / "k.hip").write_text(SOURCE)
    for name, width, target in ("fold", 16, "gfx90a"), ("gather", 110, "gfx90a:xnack-"):
        flags = f"-DNAME={name}", f"-DWIDTH={width}", f"--offload-arch={target}"
        subprocess.run(["gpu-hip", "-O3", "-fPIC", "-shared", *flags, "k.hip", "-o", name], cwd=tmp_path, check=True)

    done = kernelbot("diff", tmp_path / "fold", tmp_path / "gather")

    assert done.returncode == 1
    assert all(words in " ".join(done.stdout.split()) for words in ("8 → 4", "gfx90a:xnack- in place of gfx90a"))
