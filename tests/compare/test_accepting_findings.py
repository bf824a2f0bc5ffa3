"""A finding that was raised to `fail` and accepted stays so on the next push, unless it spreads or gets worse."""

import pytest
from msgspec.structs import replace

from kernelbot.compare.acceptance import accept, figures
from kernelbot.compare.judge import judge
from kernelbot.model import documents
from kernelbot.model.code import CodeChange, Facts, Function, Reading, Unread
from kernelbot.model.result import Acceptance, Comparison, Failure, Figure, Pair, Result, Side
from kernelbot.model.source import Edit
from kernelbot.settings.schema import Policy
from tests.support.kernels import kernel, region

PLAIN = Facts(functions=(Function("", 900),), code_size=900, work=90, loads=4, loaded_bytes=64, stores=1, direct=5)


def in_code(base, head):
    """The evidence for a kernel whose facts change, by a degree from 1."""
    return lambda n: ({}, {}, {"code": CodeChange(replace(PLAIN, **base), replace(PLAIN, **head(n)))})


# For each finding, by its degree: the figures of the base and of head, and the pair's evidence.
SYMPTOMS = {
    "atomic-emulated": in_code({"atomics": 4}, lambda n: {"atomics": 4 - n, "swap_loops": n}),
    "system-scope": in_code({"device_syncs": 4}, lambda n: {"system_flushes": n}),
    "double-precision": in_code({"single": 40}, lambda n: {"double": 40 * n, "widenings": 4}),
    "precise-math": in_code({"fast_math": 4}, lambda n: {"fast_math": 4 - n, "precise_math": n, "single": 20 * n}),
    "flat-access": in_code({}, lambda n: {"direct": 0, "flat": 5 * n}),
    "narrow-access": in_code({}, lambda n: {"loads": 16 * n}),
    "waterfall-loop": in_code({"uniform_uses": 4}, lambda n: {"waterfalls": n}),
    "call-not-inlined": in_code({}, lambda n: {"functions": (*PLAIN.functions, *[Function("eos", 99, work=30)] * n)}),
    "unoptimized": in_code({}, lambda n: {"unoptimized_size": 400 * n}),
    "code-grew": in_code({}, lambda n: {"code_size": 9000 * n}),
    "execution-mode": lambda n: (
        {"execution_mode": "spmd"},
        {"execution_mode": ["generic-spmd", "generic"][n - 1]},
        {},
    ),
    "launch-bounds": lambda n: ({}, {"max_workgroup": 256 >> n}, {}),
    "trade": lambda n: ({"vgpr_spills": 50, "occupancy": 8}, {"occupancy": 8 // (2 * n)}, {}),
    "callee-regressed": lambda n: ({}, {"scratch": 400 * n}, {"edited_through": (Edit("eos", "eos.hip", 5),)}),
}


def judged(pairs, code, **comparison):
    """As a publisher does, from the JSON of a result that another policy judged."""
    stored = documents.encode(judge(Comparison(pairs=pairs, **comparison), Policy()))
    return judge(documents.decode(stored, Result, "result"), Policy(severity={code: "fail"}))


def push(code, names="ab", degree=1, line=10):
    base, head, evidence = SYMPTOMS[code](degree)
    pairs = [
        Pair("changed", kernel(name, **base), kernel(name, line=line, **head), edited=False, **evidence)
        for name in names
    ]
    return judged(pairs, code)


def consent(result, code):
    assert code in {finding.code for finding in result.findings if finding.severity == "fail"}
    return Acceptance("maintainer", "2026-01-01T00:00:00Z", None, "0" * 40, figures(result))


@pytest.mark.parametrize("code", SYMPTOMS)
def test_it_covers_the_same_kernels_and_no_more(code):
    accepted = consent(push(code), code)
    later = [push(code, "ba", line=25), push(code, "a"), push(code, "abc"), push(code, "ac"), push(code, degree=2)]

    assert [accept(result, accepted).verdict for result in later] == ["warn", "warn", "fail", "fail", "fail"]


def test_regressions_stay_accepted_when_they_turn_out_to_share_a_callee():
    accepted = (
        consent(push("callee-regressed", "a"), "regression"),
        consent(push("callee-regressed", "b"), "regression"),
    )
    both = replace(accepted[0], figures=accepted[0].figures + accepted[1].figures)

    assert accept(push("callee-regressed"), both).verdict == "warn"


def test_a_finding_about_hundreds_of_kernels_fits_in_a_check_run():
    def crowd(count, degree=1):
        return push("atomic-emulated", [f"k{at}" for at in range(count)], degree)

    accepted = consent(crowd(450), "atomic-emulated")

    assert len(accepted.figures) == 2
    assert [accept(crowd(count), accepted).verdict for count in (450, 3, 451)] == ["warn", "warn", "fail"]
    assert accept(crowd(450, degree=2), accepted).verdict == "fail"
    # Release 1.2 stored only their number.
    assert accept(crowd(450, degree=2), replace(accepted, figures=accepted.figures[:1])).verdict == "warn"


def test_a_degree_of_nothing_does_not_cover_everything():
    def unread(size):
        pairs = [Pair("unchanged", kernel("k", "a"), kernel("k", "b", code_size=size))]
        return judged(pairs, "code-not-read", reading=Reading(unread=(Unread("no-disassembler", (0,)),)))

    accepted = consent(unread(None), "code-not-read")

    assert [accept(unread(size), accepted).verdict for size in (None, 9000)] == ["warn", "fail"]


@pytest.mark.parametrize("strange", [{"code": "from-the-future"}, {"pairs": (0, 99)}])
def test_a_finding_that_cannot_be_understood_is_not_accepted(strange):
    result = push("flat-access")
    result = replace(result, findings=(replace(result.findings[0], **strange),))

    assert accept(result, consent(result, result.findings[0].code)).verdict == "fail"


def test_a_copy_that_is_worse_than_its_origin_is_accepted_for_its_figures():
    def split(*scratches, line=10):
        origin = region("step", 10)
        copies = [region("step", line, counter=at, scratch=scratch) for at, scratch in enumerate(scratches, 1)]
        pairs = [Pair("added", None, copy, origin=origin.symbol) for copy in copies]
        return judged([Pair("unchanged", origin, region("step", line)), *pairs], "regression")

    accepted = consent(split(400, 0), "regression")
    later = [split(400, 0, line=30), split(300, 0), split(500, 0), split(400, 100)]

    assert [accept(result, accepted).verdict for result in later] == ["warn", "warn", "fail", "fail"]


def test_without_a_base_what_is_accepted_is_heads_own_figures():
    def alone(*kernels):
        failure = Failure("timeout", "the build did not end within 2h", repeated=True)
        return judged([Pair("added", None, each) for each in kernels], "regression", base=Side(failure=failure))

    accepted = consent(alone(kernel("a", scratch=100), kernel("b")), "base-build-failed")
    later = [
        alone(kernel("a", scratch=80, vgpr=42), kernel("b")),
        alone(kernel("a", scratch=100), kernel("b", scratch=400)),
        alone(kernel("a", scratch=100), kernel("b", vgpr=200)),
        alone(kernel("a", scratch=100), kernel("b"), kernel("c")),
    ]

    assert [accept(result, accepted).verdict for result in later] == ["warn", "fail", "fail", "fail"]


def test_code_that_was_not_read_is_accepted_until_there_is_more_of_it():
    def unread(*sizes):
        pairs = [Pair("unchanged", kernel(f"k{at}"), kernel(f"k{at}", code_size=n)) for at, n in enumerate(sizes)]
        reading = Reading(unread=(Unread("no-disassembler", tuple(range(len(sizes)))),))
        return judged(pairs, "atomic-emulated", reading=reading)

    accepted = consent(unread(500), "code-not-read")
    later = [unread(500), unread(600), unread(500, 500)]

    assert [accept(result, accepted).verdict for result in later] == ["warn", "fail", "fail"]


def test_a_finding_that_release_1_0_accepted_as_a_whole_stays_accepted():
    pairs = [Pair("unchanged", kernel("a"), kernel("a")), Pair("added", None, kernel("a", target="gfx942"))]
    stored = Figure("20a31a4e307a094e", "", "target-set-changed", 0)

    result = accept(judged(pairs, "target-set-changed"), Acceptance("m", "2026-01-01", None, "0" * 40, (stored,)))

    assert result.verdict == "warn"
