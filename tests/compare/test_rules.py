from fnmatch import fnmatchcase

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kernelbot.compare.policy import terms
from kernelbot.model.result import Failure, Side
from kernelbot.settings.schema import Policy, Rule
from tests.support.kernels import codes, compare, kernel, region, said

KERNELS = [kernel("scale"), region("step", 10), kernel("_ZN6solver4axpyIfEEvPT_", binary="lib/libblas.so")]


def rules(*patterns):
    return "".join(f"[[policy.rule]]\n{pattern}\nignore = true\n" for pattern in patterns)


PATTERNS = st.lists(st.sampled_from(["a", "B", "ab", "c", "*", "?", "[ab]", "[!a]", "[", "]"]), min_size=1, max_size=5)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(PATTERNS.map("".join), max_size=60), st.text("aBbc[]", min_size=1, max_size=6))
def test_the_last_of_many_globs_that_fits_a_name_wins(patterns, name):
    policy = Policy(rules=tuple(Rule(pattern, budget={"lds": at}) for at, pattern in enumerate(patterns)))
    fitting = [at for at, pattern in enumerate(patterns) if pattern == name or fnmatchcase(name, pattern)]

    assert terms(policy, kernel(name)).budget.get("lds") == max(fitting, default=None)


@pytest.mark.parametrize("crowd", [0, 2000])
@pytest.mark.parametrize(
    "pattern",
    [
        *("kernel = 'scal?'", "kernel = 'M_Flow::Step'", "kernel = 'solver::axpy'", "kernel = '*axpy<float>'"),
        *("kernel = '_ZN6solver*'", "binary = './lib/'", "binary = 'libblas.so'", "target = 'gfx9*'", "kernel = '*'"),
    ],
)
def test_each_spelling_finds_its_kernel_however_many_rules_there_are(pattern, crowd):
    others = (f"kernel = 'other{at}'" for at in range(crowd))
    findings = compare(KERNELS, KERNELS, rules(pattern, *others)).findings

    assert [line.partition(":")[0] for each in findings for line in each.log] == [f"rule {n + 2}" for n in range(crowd)]
    assert len(findings) == bool(crowd)


def test_each_rule_that_matched_nothing_is_named_as_advice():
    result = compare(
        KERNELS, KERNELS, rules("kernel = 'scael*'", "kernel = 'scale'", "kernel = 'scale'\nbinary = 'lib'")
    )

    assert (result.verdict, codes(result)) == ("pass", ["rule-unmatched"])
    assert '`kernel = "scael*"` (rule 1); `kernel = "scale", binary = "lib"` (rule 3).' in said(
        result, "rule-unmatched"
    )


def test_a_rule_for_a_file_is_judged_only_where_files_are_known():
    mapped, typo = [kernel("scale", file="src/scale.hip")], rules("file = 'scr'")

    assert codes(compare(KERNELS, KERNELS, typo)) == []
    assert codes(compare(mapped, mapped, typo)) == ["rule-unmatched"]


@pytest.mark.parametrize(
    ("base", "head", "sides"),
    [
        (KERNELS, KERNELS[1:], {}),
        ([], KERNELS[1:], {"base_side": Side(failure=Failure("compile-error", "it failed"))}),
        (KERNELS[1:], [], {"head_side": Side(failure=Failure("compile-error", "it failed"))}),
        (KERNELS[1:], [], {}),
        ([], [], {"skipped": True}),
    ],
)
def test_a_rule_is_not_blamed_for_a_kernel_that_was_removed_or_not_measured(base, head, sides):
    assert "rule-unmatched" not in codes(compare(base, head, rules("kernel = 'scale'"), **sides))
