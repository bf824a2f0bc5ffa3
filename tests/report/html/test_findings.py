"""Findings lead to their kernels, and charts open on the figure that a finding is about."""

import re

import pytest
from msgspec.structs import replace
from playwright.sync_api import expect

from kernelbot.model.result import Finding, Pair
from kernelbot.report.html import html
from tests.support.explorer import mixed, names, open_kernel
from tests.support.results import judged, kernel, moved, of_case

pytestmark = pytest.mark.needs("chromium")


def card(page, code):
    return page.locator("main > .finding").filter(has_text=code).first


def test_finding_opens_its_kernel_which_shows_that_finding_and_no_other(page, show):
    heavy = Pair("added", None, kernel("halo", scratch=4000))
    show(html(judged([moved(kernel("flux"), scratch=96), heavy])))
    link = card(page, "heavy-new-kernel").get_by_role("link", name="m_flow::halo")

    link.press("Enter")

    view = page.get_by_role("dialog", name="m_flow::halo")
    expect(view.get_by_role("article")).to_have_text([re.compile("warn heavy-new-kernel.*4,000 B of scratch")])
    expect(view.get_by_role("img")).to_have_accessible_name("Scratch (B): 4000 in head")
    page.keyboard.press("Escape")
    expect(link).to_be_focused()


def test_wide_finding_lists_its_kernels_whatever_was_filtered(page, show):
    show(html(of_case("image-wide")), "#q=reset")

    card(page, "image-wide-shift").get_by_role("link", name="Show all 6 in the table").press("Enter")

    expect(page.locator("#kernels tbody tr")).to_contain_text(["image-wide-shift"] * 6)
    expect(page.get_by_role("status")).to_have_text("6 of 7 kernels")
    expect(page.locator("#kernels a.name").first).to_be_in_viewport()

    page.get_by_role("button", name="Finding: image-wide-shift").press("Enter")
    expect(page.get_by_role("status")).to_have_text("7 of 7 kernels")


def test_count_warning_leads_to_the_kernels_that_came(page, show):
    show(html(of_case("image-wide")))

    card(page, "kernel-count-changed").get_by_role("link", name="Show the added kernels").press("Enter")

    assert names(page) == ["m_probe::reset"]


def test_each_count_warning_lists_its_own_kernels_and_none_of_a_new_target(page, visit):
    stays = [moved(kernel(name, binary=binary)) for name, binary in (("flux", "solver"), ("halo", "tool"))]
    grown = [Pair("added", None, kernel(name, binary="solver")) for name in ("more", "most")]
    swapped = [Pair("added", None, kernel("new", binary="tool")), Pair("removed", kernel("old", binary="tool"), None)]
    new_target = [Pair("added", None, kernel(f"port{n}", binary="tool", target="gfx942")) for n in range(3)]
    visit(html(judged([*stays, *grown, *swapped, *new_target])))

    for code, link, listed in [
        ("kernel-count-changed", "Show the added kernels (2)", ["more", "most"]),
        ("kernel-set-changed", "Show the added and removed kernels (2)", ["new", "old"]),
        ("target-set-changed", "Show all 3 in the table", ["port0", "port1", "port2"]),
    ]:
        card(page, code).get_by_role("link", name=link).press("Enter")
        assert sorted(names(page)) == listed


def test_link_counts_kernels_as_its_finding_does_and_not_their_targets(page, visit):
    pairs = [moved(kernel(name, target=target), scratch=96) for name in "ab" for target in ("gfx90a", "gfx942")]
    visit(html(judged(pairs)))

    card(page, "regression").get_by_role("link", name="Show all 2 in the table").press("Enter")

    assert sorted(names(page)) == ["a", "a", "b", "b"]


def test_count_warning_of_an_earlier_release_does_not_claim_the_kernels_that_it_links_to(page, visit):
    result = of_case("image-wide")
    visit(html(replace(result, findings=tuple(replace(each, counted=()) for each in result.findings))))

    card(page, "kernel-count-changed").get_by_role("link", name="Show all that this report has as added").press("Enter")

    assert names(page) == ["m_probe::reset"]


def test_heading_of_a_warning_says_why(page, visit):
    visit(html(judged([moved(kernel("flux")), Pair("added", None, kernel("halo"))])))

    expect(page.get_by_role("heading", level=1)).to_have_text(re.compile("warn .*count", re.IGNORECASE))


def test_failure_stands_above_a_crowd_of_warnings(page, visit):
    result = judged([moved(kernel(), scratch=400)])
    warnings = [Finding("flat-access", "warn", f"Warning {number}.") for number in range(8)]
    visit(html(replace(result, findings=(*result.findings, *warnings))))

    expect(page.locator(".finding:visible .kind")).to_have_text(["fail regression"] + ["warn flat-access"] * 5)
    page.get_by_text("More warnings (3)").press("Enter")
    expect(page.get_by_text("Warning 7.")).to_be_visible()


def test_charts_open_on_lds_for_a_finding_about_lds_though_scratch_is_what_fails(page, show):
    show(html(of_case("image-wide")))
    expect(card(page, "image-wide-shift")).to_contain_text("each gained 592 B of LDS")
    expect(page.locator("#points svg")).to_have_accessible_name("LDS (B) before and after, for 6 kernels")

    first, second = open_kernel(page, "m_flow::advect").get_by_role("img").all()

    expect(first).to_have_accessible_name("Occupancy against LDS (B): 8 waves at 0 in base, 8 waves at 592 in head")
    expect(second).to_have_accessible_name("Scratch (B): 0 in base, 64 in head")


@pytest.mark.parametrize(
    ("name", "description", "advice"),
    [
        ("flux", "VGPR (incl. AGPR): 3 waves at 130 in base, 2 waves at 176 in head", "8 fewer VGPRs would give 3"),
        ("tile", "LDS (B): 8 waves at 8192 in base, 1 wave at 40000 in head", "31808 B less LDS would give 8 waves"),
    ],
)
def test_lost_waves_open_on_the_steps_of_the_resource_that_cost_them(page, show, name, description, advice):
    show(html(mixed()))

    figure = open_kernel(page, name).get_by_role("figure")

    expect(figure.get_by_role("img")).to_have_accessible_name(f"Occupancy against {description}")
    expect(figure).to_contain_text(advice)
    on_the_steps = """svg => [...svg.querySelectorAll('circle')].map(dot =>
        svg.querySelector('.steps').isPointInStroke(new DOMPoint(dot.cx.baseVal.value, dot.cy.baseVal.value)))"""
    assert figure.get_by_role("img").evaluate(on_the_steps) == [True, True]


@pytest.mark.parametrize(
    ("change", "title", "values"),
    [
        ({"max_workgroup": 64}, "Largest workgroup", "256 in base, 64 in head"),
        ({"dynamic_stack": True, "scratch": 16}, "Dynamic stack", "no in base, yes in head"),  # Scratch seems to fall.
        ({"vgpr_spills": 40}, "Spills", "0 in base, 40 in head"),
    ],
)
def test_other_findings_open_on_their_own_figure(page, visit, change, title, values):
    visit(html(judged([moved(kernel(symbol="fold", scratch=520), **change)])))
    expect(page.locator("#points svg")).to_have_accessible_name(f"{title} before and after, for 1 kernel")

    chart = open_kernel(page, "fold").get_by_role("img")

    expect(chart).to_have_accessible_name(f"{title}: {values}")


def test_plot_follows_the_chosen_figure_and_a_dot_opens_its_kernel(page, show):
    show(html(mixed()))
    page.locator("#figure").select_option(label="Scratch")

    assert set(page.locator("#points circle title").all_text_contents()) == {
        "m_flow::tile: 0 → 0, and 1 more",
        "m_flow::halo: 0 → 96",
        "m_flow::damp: 500 → 0",
    }
    page.locator("#points circle.improved").click()
    expect(page.get_by_role("dialog", name="m_flow::damp")).to_be_visible()
