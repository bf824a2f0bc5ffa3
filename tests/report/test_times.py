"""A timed result leads with its time, in every format."""

import csv
import io

import click
import pytest
from playwright.sync_api import expect

from kernelbot.compare import acceptance
from kernelbot.model.result import Acceptance, Pair
from kernelbot.model.timing import Timing
from kernelbot.report.annotations import annotations
from kernelbot.report.headline import title
from kernelbot.report.html import html
from kernelbot.report.markdown import markdown
from kernelbot.report.records import pairs_csv
from kernelbot.report.terminal import terminal
from tests.support.browser import browser, page  # noqa: F401
from tests.support.explorer import PHONE, names, open_kernel, ready
from tests.support.results import HEAD_COMMIT, kernel, moved
from tests.support.timing import judged_with, timed

STEADY = {"rest": 50, "clear": 30, "norm": 20}


def pair(name, line=10, target="gfx90a", **figures):
    return moved(kernel(symbol=name, line=line, target=target), **figures)


def result_of(pairs, base, head, **how):
    """Beside three kernels that stay as they are."""
    return timed([*pairs, *map(pair, STEADY)], base | STEADY, head | STEADY, noise=0, **how)


def slowdowns():
    pairs = [pair("halo", 11, code_size=500), pair("damp", 12, code_size=300), pair("idle", 13, code_size=600)]
    pairs += [pair("flux", 14, target, code_size=800) for target in ("gfx90a", "gfx942")]
    return result_of(pairs, {"halo": 1, "flux": 12, "damp": 20}, {"halo": 9, "flux": 41, "damp": 10})


def texts(result):
    return markdown(result).replace("**", ""), click.unstyle(terminal(result, width=1000))


def test_heading_and_title_give_the_kernels_their_time_and_its_share():
    assert title(slowdowns()) == "2 GPU kernels are slower · 13.0 → 50.0 ms together, 31% of the run's GPU time"
    assert (
        markdown(slowdowns())
        .split("\n\n")[1]
        .startswith("❌ `flux` (m_flow.fpp:14) takes **3.4 times as long**: 12.0 → 41.0 ms, 26% of the run's GPU time.")
    )


def test_report_gives_speed_ups_totals_what_never_ran_and_the_gpu():
    for text in texts(slowdowns()):
        assert "`damp` (m_flow.fpp:12) is faster: 20.0 → 10.0 ms" in text
        assert "GPU time 133 → 160 ms (+20%, slower), wall time under the tracer 1.13 → 1.16 s." in text
        assert "The run never launched 1 changed kernel." in text
        assert "AMD Instinct MI210, 4 runs each" in text
        assert "6 timed" in text


def test_everything_is_ranked_by_time_lost_and_not_by_its_ratio():
    result = slowdowns()
    fold = markdown(result).partition("6 timed")[2]
    rows = list(csv.DictReader(io.StringIO(b"".join(pairs_csv(result.pairs, result.findings)).decode())))

    assert fold.index("`flux`") < fold.index("`halo`") < fold.index("`damp`") < fold.index("`rest`")
    assert [(row["name"], row["time"], row["head_seconds"]) for row in rows[:2]] == [
        ("flux", "slower", "0.041"),
        ("halo", "slower", "0.009"),
    ]
    assert [note.title for note in annotations(result)] == [
        "kernelbot: slower (12.0 → 41.0 ms, 26% of the run's GPU time)",
        "kernelbot: slower (1.00 → 9.00 ms, 5.6% of the run's GPU time)",
    ]
    assert "kernelbot explain flux" in terminal(result)


def test_slower_kernel_with_equal_code_is_not_counted_as_unchanged():
    result = result_of([pair("flux")], {"flux": 12}, {"flux": (24, 40)})

    assert all("\n3 unchanged" in text and "20 → 40" in text for text in texts(result))


def test_slowdown_stands_above_the_count_warning():
    result = result_of([pair("flux", code_size=800), Pair("added", None, kernel())], {"flux": 12}, {"flux": 41})

    assert title(result).endswith("of the run's GPU time · Kernel count changed, 4 → 5")
    assert all(text.index("as long") < text.index("Kernel count changed") for text in texts(result))


def test_cause_of_a_slowdown_is_said_and_counted_once():
    serial = moved(kernel(symbol="flux", execution_mode="no-loop"), execution_mode="spmd")
    result = result_of([serial], {"flux": 12}, {"flux": 41})

    assert "warning" not in title(result)
    assert all(text.count("fell from no-loop") == 1 for text in texts(result))


def test_heading_counts_the_other_kernels_that_block():
    result = result_of([pair("flux", scratch=400), pair("idle", 20, scratch=900)], {"flux": 12}, {"flux": 41})

    assert title(result).startswith("1 GPU kernel is slower, and 1 other kernel regressed · 12.0 → 41.0 ms")
    assert "| `flux` m_flow.fpp:10 | **12.0 → 41.0 ms** | **0 → 400 B** |" in markdown(result)


def test_regression_that_is_no_slower_says_so():
    result = result_of([pair("flux", scratch=400)], {"flux": 12}, {"flux": 12})

    assert title(result) == "1 GPU kernel regressed (no slower)"


@pytest.mark.parametrize(
    ("base", "head", "expected"),
    [
        ({"copies": 10}, {"copies": 25}, "The copies take longer · 10.0 → 25.0 ms, 20% of the run's GPU time"),
        ({"gemm": 10}, {"gemm": 25}, "1 GPU kernel is slower · 10.0 → 25.0 ms, 20% of the run's GPU time"),
        ({}, {"gemm": 25}, "The run takes more GPU time · 100 → 125 ms"),
    ],
)
def test_title_of_time_that_is_in_no_compared_kernel(base, head, expected):
    assert title(result_of([], base, head)) == expected


def test_accepted_slowdown_keeps_its_figures():
    failed = slowdowns()
    consent = Acceptance("maintainer", "2026-03-04T10:00:00Z", None, HEAD_COMMIT, acceptance.figures(failed))

    assert title(acceptance.accept(failed, consent)).startswith("2 GPU kernels are slower (accepted) · 13.0 → 50.0 ms")


def test_pass_credits_a_speed_up_in_its_one_line():
    result = result_of([pair("flux", code_size=300)], {"flux": 12}, {"flux": 6})

    assert title(result) == "No GPU kernel regressed · 1 faster"
    assert "`flux` (m_flow.fpp:10) is faster: 12.0 → 6.00 ms" in markdown(result).split("\n")[0]


def test_less_work_is_no_speed_up():
    result = result_of([pair("flux")], {"flux": (12, 20)}, {"flux": (6, 10)})

    assert all("less work" in text and "faster" not in text for text in texts(result))


def test_identical_builds_say_that_nothing_was_run():
    assert "not run, since the builds are identical" in markdown(judged_with([pair("flux")], Timing(identical=True)))


@pytest.mark.needs("chromium")
def test_page_plots_both_sides_runs_and_fits_a_phone(page):  # noqa: F811
    result = slowdowns()
    page.set_viewport_size(PHONE)
    page.set_content(html(result))
    ready(page)
    description = "The base: 4 runs from 12.0 ms to 12.0 ms. Head: 4 runs from 41.0 ms to 41.0 ms."

    plot = page.get_by_role("region", name="Time").get_by_role("img").first
    expect(plot).to_have_accessible_name(description)
    base, head = (dots.bounding_box() for dots in plot.locator(".dots").all())
    assert 0 < base["x"] < head["x"] < PHONE["width"]
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    assert names(page)[:2] == ["flux", "halo"]
    expect(open_kernel(page, "flux").get_by_role("img").first).to_have_accessible_name(description)
