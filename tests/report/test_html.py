import pytest
from playwright.sync_api import expect

from kernelbot.model.result import Failure, KernelCount, Pair, Result, Side
from kernelbot.report.html import html
from kernelbot.report.links import Links
from tests.support import case, kernelbot
from tests.support.browser import browser, page  # noqa: F401
from tests.support.results import HEAD_COMMIT, crowd, judged, kernel, moved, of_case

# ruff: noqa: F811
pytestmark = pytest.mark.needs("chromium")


def mixed():
    return judged(
        [
            moved(kernel("flux", vgpr=130), vgpr=176),
            moved(kernel("halo", target="gfx942"), scratch=96),
            moved(kernel("tile", lds=8192), lds=40000),
            moved(kernel("damp", scratch=500), scratch=0),
            moved(kernel("rest")),
            Pair("added", None, kernel("probe", sgpr=None)),
        ]
    )


def names(page):
    return [name.removeprefix("m_flow::") for name in page.locator("#kernels a.name").all_inner_texts()]


def test_rows_come_worst_first_and_filter_by_status_target_and_words(page):
    page.set_content(html(mixed()))
    assert names(page) == ["tile", "flux", "halo", "probe", "damp"]

    page.get_by_label("1 unchanged").check()
    page.get_by_label("3 regressed").uncheck()
    assert names(page) == ["probe", "damp", "rest"]

    page.get_by_label("3 regressed").check()
    page.locator("#target").select_option("gfx942")
    assert names(page) == ["halo"]

    page.locator("#target").select_option("")
    page.get_by_role("searchbox").fill("FLUX m_flow.fpp")
    assert names(page) == ["flux"]

    page.get_by_role("searchbox").fill("nothing")
    expect(page.get_by_role("status")).to_have_text("0 of 6 kernels")


def test_column_sorts_by_harm_from_the_keyboard_and_then_the_other_way(page):
    page.set_content(html(mixed()))
    header = page.get_by_role("columnheader", name="Scratch")
    header.get_by_role("button").focus()

    page.keyboard.press("Enter")
    assert (names(page)[0], names(page)[-1]) == ("halo", "damp")
    expect(header).to_have_attribute("aria-sort", "descending")

    page.keyboard.press("Enter")
    assert (names(page)[0], names(page)[-1]) == ("damp", "halo")


@pytest.mark.parametrize(
    ("name", "description", "advice"),
    [
        (
            "flux",
            "VGPR (incl. AGPR): 3 waves at 130 in base, 2 waves at 176 in head",
            "8 fewer VGPRs would give 3 waves",
        ),
        ("tile", "LDS (B): 8 waves at 8192 in base, 1 wave at 40000 in head", "31808 B less LDS would give 8 waves"),
    ],
)
def test_regressed_kernel_opens_on_the_staircase_of_its_limiting_resource(page, name, description, advice):
    page.set_content(html(mixed()))
    page.locator("#kernels").get_by_role("link", name=f"m_flow::{name}").press("Enter")
    figure = page.locator("#kernel figure")

    expect(figure.get_by_role("img")).to_have_accessible_name(f"Occupancy against {description}")
    expect(figure).to_contain_text(advice)
    on_the_stairs = """svg => [...svg.querySelectorAll('circle')].map(dot =>
        svg.querySelector('.stairs').isPointInStroke(new DOMPoint(dot.cx.baseVal.value, dot.cy.baseVal.value)))"""
    assert figure.get_by_role("img").evaluate(on_the_stairs) == [True, True]

    page.keyboard.press("Escape")
    expect(figure).to_be_hidden()


def test_plot_follows_the_chosen_figure(page):
    page.set_content(html(mixed()))
    page.locator("#metric").select_option(label="Scratch")

    assert set(page.locator("#points circle title").all_text_contents()) == {
        "m_flow::tile: 0 → 0, and 1 more",
        "m_flow::halo: 0 → 96",
        "m_flow::damp: 500 → 0",
    }


def test_rows_link_to_the_source(page):
    page.set_content(html(mixed(), Links("https://github.example/owner/solver")))

    source = f"https://github.example/owner/solver/blob/{HEAD_COMMIT}/src/m_flow.fpp#L10"
    expect(page.locator("#kernels a.place").first).to_have_attribute("href", source)


def test_20_000_changed_kernels_are_paged_and_all_within_reach(page):
    page.set_content(html(Result(pairs=crowd(20_000), verdict="fail", kernel_count=KernelCount(1, 1), findings=())))
    expect(page.get_by_role("status")).to_have_text("20,000 of 20,000 kernels")
    assert page.locator("*").count() < 5000

    page.get_by_role("button", name="Next").click()
    expect(page.locator("#page")).to_have_text("2 / 200")

    page.get_by_role("searchbox").fill("part4999")
    assert names(page) == ["part4999"] * 4


def test_many_unchanged_kernels_are_counted_and_not_listed(page):
    same = Pair("unchanged", kernel(), kernel())
    page.set_content(html(Result(pairs=[same] * 6000, verdict="pass", kernel_count=KernelCount(1, 1), findings=())))

    expect(page.locator("#unlisted")).to_contain_text("leaves out 6,000 unchanged")


def test_rows_behind_a_wide_finding_are_listed(page):
    page.set_content(html(of_case("image-wide")))

    expect(page.get_by_role("cell", name="image-wide-shift")).to_have_count(6)


def test_failed_build_shows_its_log(page):
    page.set_content(html(judged([], head=Side(failure=Failure("link-error", "it does not link", ("undefined: f",))))))

    expect(page.get_by_role("heading")).to_contain_text("head did not build")
    expect(page.locator("pre")).to_have_text("undefined: f")


def test_page_follows_the_colour_scheme_and_fits_a_phone(page):
    page.set_viewport_size({"width": 360, "height": 700})
    page.set_content(html(mixed()))
    expect(page.locator("body")).to_have_css("background-color", "rgb(255, 255, 255)")

    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(16, 19, 24)")
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_scan_as_a_page(page):
    page.set_content(kernelbot("scan", case("hip-occupancy")[1], "--format", "html").stdout)

    expect(page.get_by_role("cell", name="horner<float, 16>").first).to_be_visible()
