"""Five seconds to know whether to act."""

import csv
import io

import click
import pytest
from msgspec.structs import replace

from kernelbot.model.code import Reading, Unread
from kernelbot.model.findings import KINDS
from kernelbot.model.result import Finding, Pair
from kernelbot.model.source import Edit
from kernelbot.report.headline import title
from kernelbot.report.html import html
from kernelbot.report.links import Links
from kernelbot.report.markdown import markdown
from kernelbot.report.records import pairs_csv
from kernelbot.report.terminal import terminal
from kernelbot.settings.schema import Policy
from tests.support.results import HEAD_COMMIT, judged, kernel, moved

SLOWER = moved(kernel(execution_mode="no-loop"), execution_mode="spmd")
REGRESSED = moved(kernel("flux", 40), scratch=400)


def with_finding(finding, verdict):
    return replace(judged([moved(kernel())]), findings=(finding,), verdict=verdict)


def test_a_warning_that_moved_no_counter_heads_the_report():
    result = judged([SLOWER, moved(kernel("flux", 40))])
    heading, first, *_, tally, _ = markdown(result).split("\n\n")

    assert title(result) == "1 warning: a GPU kernel runs with less parallelism"
    assert heading == f"### ⚠️ {title(result)}"
    assert first.startswith("⚠️ `m_flow::step` (m_flow.fpp:10) fell from no-loop to SPMD")
    assert tally == "1 with equal figures · 1 unchanged"


def test_a_warning_stands_above_the_table_of_a_failure():
    result = judged([SLOWER, REGRESSED])

    assert title(result) == "1 GPU kernel regressed, with 1 warning"
    for text in markdown(result), click.unstyle(terminal(result)):
        assert text.index("no-loop") < text.index("Scratch")


@pytest.mark.parametrize("code", [*KINDS, "from-a-later-release"])
def test_no_title_hides_a_warning(code):
    result = with_finding(Finding(code, "warn", "Kernel count changed, 1 → 2 (`app`). More."), "warn")

    assert "warning" in title(result) or title(result).endswith("· Kernel count changed, 1 → 2")
    assert "Kernel count changed" in markdown(result).split("\n\n")[1]


def test_ordinary_work_is_one_line_which_says_what_was_not_read():
    reading = Reading(unread=(Unread("no-disassembler", (0,)),))
    policy = Policy(severity={"code-not-read": "advice"})
    result = judged([moved(kernel(), vgpr=48), moved(kernel("flux", 40))], policy, reading=reading)
    line, folded = markdown(result).split("\n\n", 1)

    assert line.startswith(
        "✅ **No GPU kernel regressed.** 1 small change · 1 unchanged. Changed machine code was not read."
    )
    assert (folded.count("<details>"), folded.startswith("<details>"), folded.endswith("</details>\n")) == (
        1,
        True,
        True,
    )
    assert title(result) == "No GPU kernel regressed · Changed machine code was not read"
    assert all("llvm-objdump" in text for text in (folded, terminal(result), html(result)))


def test_one_function_heads_the_report_and_its_kernels_are_folded():
    evidence = {"edited": True, "edited_itself": False, "edited_through": (Edit("util::eos", "src/util.f90", 3),)}
    result = judged([moved(kernel(f"k{at}", 10 + at), evidence, scratch=520) for at in range(4)])
    shown, _, folded = markdown(result, Links("https://github.example/o/r")).partition("<details>")

    assert shown.startswith("### ❌ 4 GPU kernels regressed, through one function\n")
    assert f"`util::eos` ([util.f90:3](https://github.example/o/r/blob/{HEAD_COMMIT}/src/util.f90#L3))" in shown
    assert (folded.startswith("<summary>The 4 kernels"), folded.count("**0 → 520 B**")) == (True, 4)


def test_a_copy_that_is_worse_than_its_origin_is_a_regressed_row():
    first = moved(kernel())
    copy = Pair("added", None, kernel(line=11, scratch=808), copy="copy 2 of 2", origin=first.base.symbol)
    text = markdown(judged([first, copy]))

    assert text.startswith("### ❌ 1 GPU kernel regressed\n")
    assert "(copy 2 of 2, new) | **0 → 808 B** |" in text


def test_a_finding_gets_its_place_if_its_message_has_none():
    assert "Slow. (a.f90:9)" in markdown(
        with_finding(Finding("trade", "warn", "Slow.", file="src/a.f90", line=9), "warn")
    )


@pytest.mark.parametrize("lead", ["Not its start", "a `b", "a "])
def test_a_lead_that_does_not_fit_is_not_stressed(lead):
    text = markdown(with_finding(Finding("trade", "warn", "a `b @c` d", lead=lead, pairs=(-5, 99)), "warn"))

    assert "⚠️ a `b @c` d\n" in text


def test_footer_names_the_policy_file():
    assert "policy from `../.kernelbot.toml`" in markdown(judged([moved(kernel())], settings_file="../.kernelbot.toml"))


def test_csv_says_which_findings_name_a_kernel():
    result = judged([SLOWER, REGRESSED, moved(kernel("clear", 70))])
    rows = csv.DictReader(io.StringIO(b"".join(pairs_csv(result.pairs, result.findings)).decode()))

    assert [row["findings"] for row in rows] == ["execution-mode", "regression", ""]
