import pytest
from msgspec.structs import replace

from kernelbot.compare.judge import judge
from kernelbot.model.findings import KINDS
from kernelbot.model.result import Comparison, Diagnostic, Failure, Finding, KernelCount, Side, Stabilize
from kernelbot.model.snapshot import Binary
from kernelbot.report.headline import heading
from kernelbot.report.markdown import markdown
from kernelbot.report.records import pairs_csv
from kernelbot.report.terminal import terminal
from kernelbot.settings.schema import Policy
from tests.support.kernels import codes, compare, image, kernel, region, said, snapshot

ONE = [kernel("one")]
APPLIED = Stabilize("-option", "applied", "applied")


def regions(count, **figures):
    return [region(f"k{at}", 10, **figures) for at in range(count)]


class TestCounts:
    def test_image_counts_that_cancel_out_still_warn(self):
        def build(first, second):
            return image(first, first, binary="a") + image(second, second, binary="b")

        assert "2 → 3 (`a`, gfx90a) and 3 → 2 (`b`, gfx90a)" in said(
            compare(build(2, 3), build(3, 2)), "kernel-count-changed"
        )

    def test_warning_says_whether_the_flag_guarded_the_comparison(self):
        assert "Both sides were linked with" in said(
            compare(regions(2), regions(3), stabilize=APPLIED), "kernel-count-changed"
        )

    def test_one_binary_of_two_loses_its_kernels(self):
        head = snapshot([kernel("k", binary="a")], [Binary("a"), Binary("b")])
        result = compare([kernel("k", binary="a"), kernel("j", binary="b")], head)
        assert (result.verdict, result.findings[0].code) == ("fail", "offload-lost")

    def test_binary_that_a_change_removes_has_not_lost_offload(self):
        result = compare([kernel("k", binary="a"), kernel("j", binary="b")], [kernel("k", binary="a")])
        assert (result.verdict, codes(result)) == ("warn", ["kernel-count-changed"])

    @pytest.mark.parametrize("settings", ["", "[policy.severity]\nkernel-missing-from-image = 'fail'"])
    def test_kernel_that_the_base_lacked_too_only_warns(self, settings):
        def build(line):
            held, dropped = region("step", line), region("damp", line + 10)
            return snapshot([held], [Binary("app", registered=(held.symbol, dropped.symbol))])

        result = compare(build(9), build(14), settings)
        assert (result.verdict, codes(result)) == ("warn", ["kernel-missing-from-image"])


class TestBuilds:
    @pytest.mark.parametrize(
        ("cause", "verdict"),
        [("compile-error", "warn"), ("compiler-crash", "warn"), ("timeout", "error"), ("unknown", "error")],
    )
    def test_failed_base(self, cause, verdict):
        result = compare(
            [],
            [kernel("k", scratch=9000)],
            "[policy.budget]\nscratch = 0",
            base_side=Side(failure=Failure(cause, "it broke")),
        )
        assert (result.verdict, codes(result), result.kernel_count) == (
            verdict,
            ["base-build-failed"],
            KernelCount(None, 1),
        )

    def test_failed_base_and_no_kernels_in_head_is_an_error(self):
        assert compare([], [], base_side=Side(failure=Failure("link-error", "it broke"))).verdict == "error"

    def test_skipped_change_passes_with_no_counts(self):
        result = judge(Comparison(skipped=True, pairs=[]), Policy())
        assert (result.verdict, result.kernel_count) == ("pass", KernelCount(None, None))

    @pytest.mark.parametrize(
        ("before", "after", "base_flag", "head_flag", "warns"),
        [(2, 2, True, False, True), (450, 451, False, False, True), (449, 450, False, False, False),
         (460, 460, False, False, False), (450, 451, True, True, False)],
    )  # fmt: skip
    def test_flag_missing_in_project(self, before, after, base_flag, head_flag, warns):
        sides = {"base_side": Side(project_flag=base_flag), "head_side": Side(project_flag=head_flag)}
        result = compare(regions(before), regions(after), stabilize=APPLIED, **sides)
        assert ("flag-missing-in-project" in codes(result)) == warns

    @pytest.mark.parametrize(
        ("base", "head", "verdict"),
        [
            ("unsupported", "unsupported", "pass"),
            ("not-applied", "not-applied", "warn"),
            ("applied", "unknown", "warn"),
        ],
    )
    def test_only_a_flag_that_should_have_arrived_warns(self, base, head, verdict):
        assert compare(ONE, ONE, stabilize=Stabilize("-option", base, head)).verdict == verdict

    @pytest.mark.parametrize(
        ("compilers", "differs"), [(("flang 23",), True), (("clang 15", "flang 22"), False), ((), False)]
    )
    def test_toolchain_differs_but_not_for_a_device_library(self, compilers, differs):
        base, head = (snapshot(ONE, [Binary("app", side)]) for side in (("flang 22",), compilers))
        assert codes(compare(base, head)) == ["toolchain-differs"] * differs

    def test_only_new_serialization_warnings_show(self):
        old, moved, new = (
            Diagnostic(file, line, "serialized") for file, line in (("a.f90", 5), ("a.f90", 9), ("b.f90", 7))
        )
        base = Side(serialized=(old,))
        assert codes(compare(ONE, ONE, base_side=base, head_side=Side(serialized=(moved,)))) == []
        result = compare(ONE, ONE, base_side=base, head_side=Side(serialized=(moved, new)))
        assert "than in the base: `b.f90:7`." in said(result, "loop-serialized")


class TestWithoutABase:
    def test_no_kernel_has_a_status(self):
        result = compare([], [kernel("k")], base_side=Side(failure=Failure("compile-error", "it broke")))

        assert [pair.status for pair in result.pairs] == ["uncompared"]
        assert b"".join(pairs_csv(result.pairs)).split(b"\n")[1].startswith(b",k,")
        assert "added" not in markdown(result) + terminal(result)

    @pytest.mark.parametrize(("repeated", "code"), [(None, "not-measured"), (True, "base-build-failed")])
    def test_one_that_cannot_be_read_is_no_failed_build(self, repeated, code):
        failure = Failure("unreadable", "old holds no code", repeated=repeated)
        result = compare([], [kernel("k")], base_side=Side(failure=failure))

        assert codes(result) == [code]
        assert "the base could not be read" in heading(result)
        assert "build" not in result.findings[0].message


def test_a_count_warning_counts_only_the_images_that_it_speaks_of():
    base = [kernel("a"), kernel("b", binary="tool")]
    head = [kernel("a"), kernel("new"), kernel("other", binary="tool", vgpr=8), kernel("a", target="gfx942")]
    result = compare(base, head)
    counted = {each.code: [result.pairs[at].kernel.symbol for at in each.counted] for each in result.findings}

    assert (counted["kernel-count-changed"], sorted(counted["kernel-set-changed"])) == (["new"], ["b", "other"])


@pytest.mark.parametrize("kind", [kind for kind in KINDS.values() if kind.severity == "warn"], ids=lambda k: k.code)
def test_a_heading_that_warns_says_why(kind):
    plain = compare([kernel("k")], [kernel("k")])
    side = Side(failure=Failure("compile-error", "it broke")) if kind.code == "base-build-failed" else plain.base
    result = replace(plain, base=side, verdict="warn", findings=(Finding(kind.code, "warn", "Words."),))

    assert heading(result).partition(": ")[2] not in ("", "see below")
