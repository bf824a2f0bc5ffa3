"""A result from a fork is judged again and rendered, whatever mix of evidence it holds."""

import random

import pytest
from msgspec.structs import replace

from kernelbot.compare.judge import judge
from kernelbot.compare.policy import blocks
from kernelbot.model.code import CodeChange, Facts, Function
from kernelbot.model.result import FlagChange, Pair
from kernelbot.model.source import Array, Edit
from kernelbot.report.headline import title
from kernelbot.report.markdown import markdown
from kernelbot.report.terminal import terminal
from kernelbot.settings.schema import Policy
from tests.support.results import judged, kernel

FIGURES = {
    "vgpr": (None, 0, 40, 128, 300),
    "scratch": (None, 0, 80, 520),
    "lds": (None, 0, 512),
    "vgpr_spills": (None, 0, 40),
    "occupancy": (None, 0, 2, 8),
    "dynamic_stack": (None, False, True),
    "code_size": (None, 0, 4, 900),
    "wave_size": (None, 0, 32, 64),
    "max_workgroup": (None, 0, 1, 256, 1024),
    "execution_mode": (None, "no-loop", "spmd", "generic-spmd", "generic"),
    "one_thread": (None, False, True),
    "fingerprint": (None, "a", "b"),
    "file": (None, "a.f90"),
}
TREES = Facts(), Facts((Function("", 9, 0, 0, True), Function("", 9, 400, 400, True))), Facts((Function("f", 9, 90),))
EVIDENCE = {
    "edited": (None, False, True),
    "edited_itself": (None, False, True),
    "edited_through": ((), (Edit("f", "f.c", 1),), (Edit("n", "f.c", 2, "parameter", "1", "2"),)),
    "arrays": ((), (Array("w(n)", "a.f90", 2, "w(n)", "f", True),), (Array("w(64)", "a.f90", 2, elements=64),)),
    "directive": (None, "target parallel do if(x)", "target"),
    "base_directive": (None, "target parallel do"),
    "origin": (None, kernel("k0").symbol, "absent"),
    "code": (None, *(CodeChange(base, head) for base in TREES for head in TREES)),
    "share": (None, 0.1),
}
POLICIES = Policy(), Policy(min_share=1, budget={"scratch": 100, "occupancy": 4}, allow={"code_size": 9, "vgpr": 0})
WIDE_OFF = dict.fromkeys(("trade", "callee-regressed", "image-wide-shift", "shared-registers"), "off")


def drawn(draw, choices, share):
    return {key: draw.choice(values) for key, values in choices.items() if draw.random() < share}


def any_pairs(draw):
    before, after, evidence = drawn(draw, FIGURES, 0.3), drawn(draw, FIGURES, 0.3), drawn(draw, EVIDENCE, 0.5)
    for number in range(draw.randint(1, 6)):
        base = replace(kernel(f"k{number}"), **before | drawn(draw, FIGURES, 0.05))
        head = replace(base, **after | drawn(draw, FIGURES, 0.05))
        sides = draw.choice([(base, head)] * 6 + [(None, head), (base, None)])
        yield Pair("changed", *sides, **evidence | drawn(draw, EVIDENCE, 0.1))


@pytest.mark.parametrize("seed", range(4))
def test_every_breach_is_reported_and_no_title_hides_a_finding(seed):
    draw = random.Random(seed)
    for _ in range(250):
        policy, flags = draw.choice(POLICIES), draw.choice([(), (FlagChange("-O3", True, "Makefile"),)])
        result = judged(list(any_pairs(draw)), policy, flag_changes=flags)
        breaking = [pair for pair in result.pairs if blocks(pair)]

        assert judge(result, policy) == result
        assert result.verdict == "fail" or all(pair.explained_by == "trade" for pair in breaking)
        assert not breaking or judge(result, replace(policy, severity=WIDE_OFF)).verdict == "fail"
        assert result.verdict == "pass" or title(result) != "No GPU kernel regressed"
        assert "None" not in (markdown(result) + terminal(result)).replace("None of", "")
