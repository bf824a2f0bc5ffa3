"""A template is one thing: one row, one sentence and one annotation."""

import re
from itertools import product

import pytest
from click import unstyle

from kernelbot.model.families import families
from kernelbot.model.result import Pair
from kernelbot.report.annotations import annotations
from kernelbot.report.markdown import markdown
from kernelbot.report.terminal import terminal
from tests.report.test_markdown import tables
from tests.support.results import judged, kernel, moved
from tests.support.timing import timed

TYPES, ROWS = (2, 8, 39), (8, 16, 32, 64, 128)
FAILS, SLIGHT, LIGHTER = {"vgpr": 256}, {"vgpr": 160}, {"vgpr": 64}  # From 4 waves to 2, 3 and 8.


def instance(kind, rows, checked, name="product", **figures):
    symbol = f"_Z{len(name)}{name}IL6format{kind}ELi{rows}ELb{checked}EEvPf"
    named = (("(format)39", "FORMAT_FP4"),) if kind == 39 else ()
    return kernel(symbol=symbol, file=f"{name}.hip", line=3, enumerators=named, **{"vgpr": 128} | figures)


def family(fate, **figures):
    """30 instances. `fate` gives the figures of each in head."""
    every = product(TYPES, ROWS, (0, 1))
    return [moved(instance(*arguments, **figures), {"edited": True}, **fate(*arguments) or {}) for arguments in every]


def summary(pairs):
    result = judged(pairs)
    return families(result.pairs, [0])[0].summary


def mixed(kind, rows, checked):
    return {39: FAILS if rows > 16 else SLIGHT, 2: LIGHTER if checked else None}.get(kind)


def test_the_comment_has_one_row_and_one_sentence_with_the_instances_folded_beneath():
    text = markdown(judged([*family(mixed), moved(kernel(), scratch=64)]))
    main, instances = tables(text)

    assert [row["Kernel"].split()[0] for row in main] == ["`product<…>`", "`m_flow::step`"]
    assert main[0]["Waves/SIMD"] == "**4 → 2**"
    assert [row["Waves/SIMD"] for row in instances] == ["**4 → 2**"] * 6 + ["**4 → 3**"] * 4 + ["4 → 8"] * 5
    assert text.index("<details>") < text.index(instances[1]["Kernel"])
    assert text.count("30 instances: 10 lose waves (4 only slightly) and 5 are lighter.") == 1
    assert "The worst, `product<FORMAT_FP4, 32, false>` (product.hip:3), is limited by VGPRs" in text
    assert "⚠️" not in text


def test_the_terminal_shows_the_worst_instances_beneath_the_row():
    lines = unstyle(terminal(judged(family(mixed)))).split("\n")
    [at] = [at for at, line in enumerate(lines) if "product<…> product.hip:3" in line]

    assert all("    product<FORMAT_FP4, " in line for line in lines[at + 1 : at + 4])
    assert lines[at + 4].strip() == "… and 12 more instances"


def test_a_family_has_one_annotation_whatever_its_findings():
    def fate(kind, rows, checked):
        return {"vgpr": 256, "vgpr_spills": 0} if kind == 8 else {"scratch": 400} if kind == 39 else None

    result = judged(family(fate, vgpr_spills=40))
    [annotation] = annotations(result)

    assert {finding.code for finding in result.findings} == {"regression", "trade"}
    assert annotation.level == "failure"
    assert "30 instances: 20 are worse." in annotation.message
    assert "stopped spilling" in annotation.message


def test_a_family_that_only_loses_a_wave_warns_in_one_sentence():
    result = judged(family(lambda kind, rows, checked: SLIGHT if checked else None))
    [finding] = result.findings

    assert (result.verdict, finding.code) == ("warn", "waves-lost")
    assert finding.message.startswith("`product<…>`, 30 instances: 15 lose waves. The worse ones are those with `true`")


def test_another_kernels_lost_wave_is_not_hidden_by_a_failing_family():
    text = markdown(judged([*family(mixed), moved(kernel(vgpr=128), **SLIGHT)]))

    assert "⚠️ `m_flow::step` (m\\_flow.fpp:10) lost waves" in text.replace("m_flow.fpp", "m\\_flow.fpp")


def test_two_templates_are_two_families():
    text = markdown(judged([*family(mixed), *family(lambda *_: FAILS, name="reduce")]))

    assert {row["Kernel"].split()[0] for row in tables(text)[0]} == {"`product<…>`", "`reduce<…>`"}
    assert "`reduce<…>`, 30 instances: all lose waves. The worst" in text


def test_an_instance_counts_once_by_its_worst_target():
    pairs = [*family(lambda *_: LIGHTER), *family(mixed, target="gfx942")]

    assert "30 instances: 10 lose waves (4 only slightly) and 20 are lighter." in summary(pairs)


@pytest.mark.parametrize("pair_of", [lambda one: Pair("added", None, one), lambda one: Pair("removed", one, None)])
def test_instances_that_came_or_went_share_a_row(pair_of):
    result = judged([moved(kernel()), *(pair_of(instance(2, rows, 0, vgpr=rows)) for rows in ROWS)])
    [row], instances = tables(markdown(result))

    assert (row["Kernel"].split()[0], row["VGPR (incl. AGPR)"], len(instances)) == ("`product<…>`", "128", 5)


@pytest.mark.parametrize(
    ("is_worse", "shared"),
    [
        (lambda kind, rows, checked: kind == 39, "are those with `FORMAT_FP4` as template argument 1."),
        (lambda kind, rows, checked: rows >= 32, "are those with `32` or `64` or `128` as template argument 2."),
        (lambda kind, rows, checked: rows >= 16, "are those with 16 or more as template argument 2."),
        (
            lambda kind, rows, checked: kind == 8 and checked,
            "are those with `8` as template argument 1 and `true` as template argument 3.",
        ),
        (
            lambda kind, rows, checked: kind == 8 and (rows, checked) != (32, 1),
            "all have `8` as template argument 1, as 1 other does.",
        ),
        (lambda kind, rows, checked: (kind + rows // 8 + checked) % 2 == 0, None),
        (lambda *arguments: arguments == (8, 64, 1), None),
        (lambda *_: True, None),
    ],
)
def test_the_shared_argument_is_named_only_where_it_sets_the_worse_apart(is_worse, shared):
    said = summary(family(lambda *arguments: FAILS if is_worse(*arguments) else None))

    assert (said.partition(" The worse ones ")[2] or None) == shared


def test_instances_that_are_slower_share_one_finding():
    pairs = family(lambda kind, rows, checked: FAILS if kind == 39 else None)
    base = {pair.kernel.symbol: 10 for pair in pairs[18:22]}
    result = timed(pairs, base, base | dict.fromkeys(list(base)[2:], 30), noise=0)
    [slower] = [finding for finding in result.findings if finding.code == "slower"]

    assert len(slower.pairs) == 2
    assert markdown(result).count("30 instances: 10 are worse.") == 1
    assert len(annotations(result)) == 1


def test_the_sentence_says_that_those_which_ran_are_no_slower():
    pairs = family(lambda kind, rows, checked: SLIGHT if kind == 39 else None)
    times = {pair.kernel.symbol: 10 for pair in pairs[18:26]}

    assert "Of the worse ones 6 ran, and are no slower." in markdown(timed(pairs, times, times, noise=0))


def test_a_templates_name_stays_text_in_the_title_of_its_fold():
    text = markdown(judged(family(mixed, name="x</code><b>@team</b>")))

    assert "<b>" not in re.sub("`[^`]*`", "", text)
