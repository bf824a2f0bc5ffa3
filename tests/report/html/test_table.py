"""The table of a result or a scan: its filters, its order and its limits."""

import pytest
from playwright.sync_api import expect

from kernelbot.model.result import Failure, KernelCount, Pair, Result, Side
from kernelbot.model.shortening import short_names
from kernelbot.report.html import html
from kernelbot.report.links import Links
from tests.support import case, kernelbot, printed
from tests.support.explorer import header, mixed, names, open_kernel, page_of, scan_page, search, sort_by, values
from tests.support.results import HEAD_COMMIT, crowd, judged, kernel, moved

pytestmark = pytest.mark.needs("chromium")


def unjudged(pairs):
    return Result(pairs=pairs, verdict="fail", kernel_count=KernelCount(1, 1), findings=())


def test_rows_come_worst_first_and_filter_by_status(page, show):
    show(html(mixed()))
    assert names(page) == ["tile", "flux", "halo", "probe", "damp"]

    page.get_by_label("1 unchanged").press("Space")
    page.get_by_label("3 regressed").press("Space")

    assert names(page) == ["probe", "damp", "rest"]
    expect(page.get_by_role("status")).to_have_text("3 of 6 kernels")


def test_rows_filter_by_target_and_words(page, show, kind):
    show(page_of(kind, mixed()))

    page.get_by_label("Target").press("End")
    assert names(page) == ["halo"]

    page.get_by_label("Target").press("Home")
    search(page, "FLUX src/m_flow.fpp")
    assert names(page) == ["flux"]

    search(page, "m_flow::rest")
    assert names(page) == ["rest"]  # A search finds an unchanged kernel too.

    search(page, "nothing")
    expect(page.get_by_role("status")).to_have_text("0 of 6 kernels")
    expect(page.get_by_text("No kernel matches.")).to_be_visible()


def test_column_sorts_worst_first_then_the_other_way_then_not_at_all(page, show, kind):
    show(page_of(kind, mixed()))
    usual = names(page)

    sort_by(page, "Scratch")
    assert names(page)[0] == "halo"
    expect(header(page, "Scratch")).to_have_attribute("aria-sort", "descending")

    page.keyboard.press("Enter")
    assert names(page)[-1] == "halo"

    page.keyboard.press("Enter")
    assert names(page) == usual


def test_rows_link_to_the_source_and_the_history(page, visit):
    visit(html(mixed(), Links("https://github.example/owner/solver", history=lambda pair: f"/past/{pair.kernel.lds}")))
    row = page.locator("#kernels tbody tr").first

    source = f"https://github.example/owner/solver/blob/{HEAD_COMMIT}/src/m_flow.fpp#L10"
    expect(row.get_by_role("link", name="m_flow.fpp:10")).to_have_attribute("href", source)
    expect(row.get_by_role("link", name="History")).to_have_attribute("href", "/past/40000")


def test_20_000_kernels_are_paged_and_all_within_reach(page, visit, kind):
    visit(page_of(kind, unjudged(crowd(20_000))))
    expect(page.get_by_role("status")).to_have_text(f"20,000 of 20,000 {'rows' if kind == 'result' else 'kernels'}")
    assert page.locator("*").count() < 5000
    first = names(page)

    page.get_by_role("button", name="Next page").press("Enter")
    expect(page.get_by_role("navigation", name="Pages")).to_contain_text("2 / 200")
    assert names(page) != first

    search(page, "part4999")
    assert names(page) == ["part4999"] * 4


def test_many_unchanged_kernels_are_counted_and_not_listed(page, visit):
    visit(html(unjudged([Pair("unchanged", kernel(), kernel())] * 6000)))

    expect(page.get_by_text("This page leaves out 6,000 unchanged.")).to_be_visible()


def test_scan_obeys_sort_and_top_and_says_what_it_leaves_out(page, visit):
    kernels = [kernel(f"k{lds}", lds=lds) for lds in (64, 512, 128, 256)]
    visit(scan_page(kernels, sort="lds", top=2))

    assert names(page) == ["k512", "k256"]
    expect(page.get_by_role("status")).to_have_text("2 of 2 listed kernels")
    expect(page.get_by_text("This page leaves out 2 lighter kernels")).to_be_visible()


def test_scan_of_a_binary_opens_a_kernel_with_the_compilers_figures(page, show):
    show(kernelbot("scan", case("hip-occupancy")[1], "--format", "html").stdout)
    search(page, "gfx90a")

    view = open_kernel(page, "stencil")

    expect(values(view, "Figures", "AGPR")).to_have_text("210")
    expect(view.get_by_role("img")).to_have_accessible_name("Occupancy against VGPR (incl. AGPR): 1 wave at 466")
    expect(view.get_by_role("figure")).to_contain_text("210 fewer VGPRs would give 2 waves.")


def test_failed_build_shows_its_log(page, show):
    show(html(judged([], head=Side(failure=Failure("link-error", "it does not link", ("undefined: f",))))))

    expect(page.get_by_role("heading")).to_contain_text("head did not build")
    expect(page.locator("pre")).to_have_text("undefined: f")


def test_filter_takes_every_name_that_is_printed(page, visit, kind):
    every = printed.kernels()
    visit(page_of(kind, judged([moved(one, scratch=96) for one in every])))
    shown = short_names(every)

    for one, text in printed.printed_names(every):
        search(page, text)
        assert page.locator("#kernels a.name").all_text_contents() == [shown[one.symbol]], text

    search(page, "SSM_scan_f32<128,16,2>")
    assert names(page) == ["ssm_scan_f32<128, 16, 2>"]
