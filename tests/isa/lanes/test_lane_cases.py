"""Edits that are reduced from public reports, through `compare` and `explain`. The answers are model-labelled.

The swapped loops and the schedule are from kokkos/kokkos#6071 and ParRes/Kernels#554, and the tile from
iree-org/iree#17010.
"""

from pathlib import Path

import pytest

from kernelbot.model.findings import KINDS
from kernelbot.report.markdown import markdown
from tests.support import commit, kernelbot
from tests.support.explained import explained
from tests.support.machine_code import hip, inspected, judged
from tests.support.projects import settings
from tests.support.results import load

pytestmark = pytest.mark.needs("gpu-flang", "gpu-clang", "gpu-hip", "llvm-objdump-22")

CASES = Path(__file__).with_name("cases")
TRANSPOSE = 'extern "C" __global__ void k(const float *a, float *b, float *c, int n) {{ int i = THREAD; {} }}'


def project(folder, case):
    gate = {".kernelbot.toml": settings(build="sh build.sh", binaries=["app"], stabilize="off")}
    for side in "base", "head":
        commit(folder / "project", {path.name: path for path in (CASES / case / side).iterdir()} | gate, side)
    return folder / "project"


def compared(folder, case):
    kernelbot("compare", "--base", "HEAD~", "-o", folder / "result.json", cwd=project(folder, case))
    result = load(folder / "result.json")
    print(markdown(result))
    return result


@pytest.mark.parametrize(
    ("case", "code", "place", "seen", "fix"),
    [
        ("loops-swapped", "strided-access", ("m.f90", 12), "a run-time stride apart", "the first subscript"),
        ("fields-loops-swapped", "strided-access", ("flow.f90", 20), "a whole plane", "the first subscript"),
        ("schedule-blocked", "strided-access", ("k.c", 2), "128 B apart", "`schedule(static, 16)` gives"),
        ("lds-padding", "bank-conflicts", ("kernels.hip", 14), "`PAD` (kernels.hip:14), `1` → `0`", "Pad each row"),
    ],
)
def test_the_finding_has_the_line_and_the_fix(tmp_path, case, code, place, seen, fix):
    result = compared(tmp_path, case)

    [finding] = result.findings
    assert (result.verdict, finding.code, (finding.file, finding.line)) == ("warn", code, place)
    assert seen in finding.message
    assert fix in finding.advice


@pytest.mark.parametrize("case", ["harmless-transposed", "harmless-refactors"])
def test_a_harmless_edit_passes(tmp_path, case):
    result = compared(tmp_path, case)

    assert any(pair.code for pair in result.pairs)
    assert result.verdict == "pass"


@pytest.mark.parametrize(
    ("base", "head", "codes"),
    [
        ("b[i] = a[i];", "b[i] = a[i * n];", ["strided-access"]),
        ("b[i] = a[i];", "b[i] = a[i] + c[i * n];", []),
        ("b[i] = a[i * n];", "b[i * n] = a[i];", []),
        ("b[i] = a[(int)c[i]];", "b[i] = a[i * n] + c[i];", []),
        ("b[i] = a[i];", "b[i] = a[(int)c[i * n]];", []),
    ],
    ids=["turned", "new-work", "other-side", "was-unknown", "became-unknown"],
)
def test_only_an_access_that_was_contiguous_warns(tmp_path, base, head, codes):
    sides = (
        hip(tmp_path / name, TRANSPOSE.format(body), targets=["gfx942"]) for name, body in (("a", base), ("b", head))
    )
    result = judged(inspected(*sides))

    assert [one.code for one in result.findings if KINDS[one.code].cause and one.severity != "advice"] == codes


def test_explain_gives_the_line_of_each_access(tmp_path):
    repository = project(tmp_path, "fields-loops-swapped")
    [kernel] = explained("difference", "--base", "HEAD~", cwd=repository)["kernels"]

    assert any("apart at flow.f90:23" in sentence for sentence in kernel["answer"])
    assert [row["line"] for row in kernel["source"] if row["lanes"] == "strided"] == [23]
    assert "strided" not in {site["access"]["pattern"] for site in kernel["base"]["accesses"]}


@pytest.mark.parametrize("format", ["table", "markdown", "html"])
def test_explain_lists_strides_with_no_base(tmp_path, format):
    binary = hip(tmp_path, TRANSPOSE.format("float x = a[i];\nb[64 * i] = x;\n"), "-gline-tables-only", ["gfx1100"])
    printed = kernelbot("explain", "k", binary, "--format", format, cwd=tmp_path).stdout
    print(printed)

    assert "Strided accesses" in printed
    assert "256 B" in printed
    assert "contiguous" in printed
