"""The committed binaries of each case give the answers in fixtures/expected.json."""

import json
from collections import Counter

import pytest

from kernelbot.binary.scan import scan
from kernelbot.compare.judge import judge
from kernelbot.model import documents
from kernelbot.model.result import Result
from kernelbot.settings.schema import Policy
from tests.support import ROOT, case
from tests.support.kernels import codes, compare

EXPECTED = json.loads((ROOT / "tests/fixtures/expected.json").read_text())


def result_of(name):
    return compare(*(scan([path]) for path in case(name)))


@pytest.mark.parametrize("name", EXPECTED)
def test_case_gives_its_verdict_findings_and_pairs(name):
    result, expected = result_of(name), EXPECTED[name]
    endings = {ending for pair in expected["pairs"] for ending in pair[:2] if ending}

    def ending(kernel):
        return kernel and next(ending for ending in endings if kernel.symbol.endswith(ending))

    assert result.verdict == expected["verdict"]
    # The new kernel of `shared-registers` runs one wave.
    assert set(codes(result)) - {"heavy-new-kernel"} == set(expected["findings"])
    assert Counter((ending(p.base), ending(p.head), p.status) for p in result.pairs) == Counter(
        map(tuple, expected["pairs"])
    )


@pytest.mark.parametrize("name", EXPECTED)
def test_a_saved_result_is_judged_again_to_the_same(name):
    result = result_of(name)
    assert judge(documents.decode(documents.encode(result), Result, name), Policy()) == result


def test_undoing_a_regression_is_an_improvement():
    result = compare(*(scan([path]) for path in reversed(case("if-clause"))))
    assert (result.verdict, [pair.status for pair in result.pairs]) == ("pass", ["improved"])


@pytest.mark.parametrize(
    ("name", "code", "words"),
    [
        ("scratch-grows", "regression", "`m_flow::step` regressed on gfx90a: scratch 0 → 4,104 B."),
        ("if-clause", "regression", "limited by VGPRs: 32 fewer would restore 7 waves"),
        ("image-wide", "image-wide-shift", "6 of 6 kernels (`app`, gfx90a) each gained 592 B of LDS"),
        ("shared-registers", "shared-registers", "280 VGPRs with 32 AGPRs. They make indirect or recursive calls"),
        ("kernel-dropped", "kernel-missing-from-image", "launches `m_flow::damp` (line 22)"),
        ("kernel-inserted", "kernel-count-changed", "3 → 4 (`app`, gfx90a)"),
        ("offload-lost", "offload-lost", "-fdo-concurrent-to-openmp=device"),
    ],
)
def test_finding_gives_its_evidence(name, code, words):
    [finding] = [finding for finding in result_of(name).findings if finding.code == code]
    assert words in f"{finding.message} {finding.advice}"
