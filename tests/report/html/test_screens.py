"""Both pages in light and dark, on a wide screen and on a phone, and with the keyboard alone."""

import pytest
from msgspec.structs import replace
from playwright.sync_api import expect

from tests.support.explorer import PHONE, WIDE, header, instances, mixed, names, open_kernel, page_of, search
from tests.support.results import crowd, judged, kernel, moved

pytestmark = pytest.mark.needs("chromium")

# Text whose contrast with what lies behind it is under 4.5, which is what WCAG asks for.
FAINT_TEXT = """() => {
  const luminance = (colour) => colour.match(/[\\d.]+/g).slice(0, 3)
    .map((byte) => byte / 255).map((v) => (v <= 0.04045 ? v / 12.92 : ((v + 0.055) / 1.055) ** 2.4))
    .reduce((sum, v, at) => sum + v * [0.2126, 0.7152, 0.0722][at], 0.05);
  const behind = (node) => {
    const colour = getComputedStyle(node).backgroundColor;
    return colour === "rgba(0, 0, 0, 0)" ? behind(node.parentElement) : colour;
  };
  const hasText = (node) => [...node.childNodes].some((child) => child.nodeType === 3 && child.data.trim());
  return [...document.body.querySelectorAll("*")].filter((node) => node.checkVisibility() && hasText(node)).filter((node) => {
    const ratio = luminance(getComputedStyle(node)[node instanceof SVGElement ? "fill" : "color"]) / luminance(behind(node));
    return Math.max(ratio, 1 / ratio) < 4.5;
  }).map((node) => node.textContent);
}"""  # noqa: E501
IS_UNCOVERED = """node => {
  const box = node.getClientRects()[0];
  return node.contains(document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2));
}"""


def awkward():
    """Long names, paths and commands with nowhere to break, and more rows than a page holds."""
    unbroken = kernel("x" * 300, binary="lib/" + "y" * 200, file="z" * 200 + ".f90", target="gfx942:sramecc+:xnack-")
    pairs = [*instances().pairs, moved(unbroken, scratch=9000), *mixed().pairs, *crowd(120)]
    return replace(judged(pairs), reproduce="kernelbot compare --base main --build " + "w" * 300)


def overflow(locator):
    return locator.evaluate("node => node.scrollWidth - node.clientWidth")


def tab_to(page, locator):
    """Nothing on the way may have the focus unseen."""
    for _ in range(60):
        page.keyboard.press("Tab")
        focused = page.locator(":focus")
        expect(focused).to_have_css("outline-style", "solid")
        assert focused.evaluate(IS_UNCOVERED), focused.text_content()
        if locator.evaluate("node => node === document.activeElement"):
            return
    pytest.fail(f"Tab does not reach {locator}")


@pytest.mark.parametrize("size", [WIDE, PHONE], ids=["wide", "phone"])
@pytest.mark.parametrize(("scheme", "paper"), [("light", "rgb(255, 255, 255)"), ("dark", "rgb(16, 19, 24)")])
def test_page_and_kernel_are_legible_with_no_sideways_scroll(page, visit, kind, size, scheme, paper):
    page.set_viewport_size(size)
    page.emulate_media(color_scheme=scheme)
    visit(page_of(kind, awkward()))
    expect(page.locator("body")).to_have_css("background-color", paper)
    assert overflow(page.locator("html")) == 0

    for name in ("xxx", "double"):
        search(page, name)
        view = open_kernel(page, name)
        assert overflow(view) == overflow(page.locator("html")) == 0
        assert page.evaluate(FAINT_TEXT) == []
        page.keyboard.press("Escape")


def test_phone_shows_a_rows_figures_without_scrolling_the_table(page, visit, kind):
    page.set_viewport_size(PHONE)
    visit(page_of(kind, awkward()))

    assert overflow(page.locator("#listing .scroll")) == 0


def test_table_that_is_wider_than_a_small_window_scrolls_by_itself(page, visit, kind):
    visit(page_of(kind, awkward()))

    page.set_viewport_size({"width": 700, "height": 800})

    expect(page.locator("#listing .scroll")).to_have_css("overflow-x", "auto")
    assert overflow(page.locator("#listing .scroll")) > overflow(page.locator("html")) == 0


def test_count_is_in_view_wherever_the_page_is_scrolled_to(page, show, kind):
    show(page_of(kind, awkward()))
    count = page.get_by_role("status")

    for top in [*range(0, 2000, 50), 100_000]:
        page.evaluate("top => scrollTo(0, top)", top)
        assert count.evaluate(IS_UNCOVERED), top


def test_headers_stay_in_view_on_a_wide_screen(page, visit, kind):
    visit(page_of(kind, judged(crowd(120))))

    page.locator("#kernels a.name").last.focus()

    expect(header(page, "Scratch")).to_be_in_viewport()


def test_search_box_stays_put_while_the_rows_go(page, show, kind):
    show(page_of(kind, awkward()), "#sort=name")
    before = page.get_by_role("searchbox").bounding_box()["y"]

    search(page, "nothing")

    assert page.get_by_role("searchbox").bounding_box()["y"] == pytest.approx(before, abs=1)


def test_tab_reaches_the_search_a_column_and_a_kernel_and_escape_leads_back(page, show, kind):
    show(page_of(kind, mixed()))

    tab_to(page, page.get_by_role("searchbox"))
    page.keyboard.type("gfx90a")
    tab_to(page, header(page, "Kernel").get_by_role("button"))
    page.keyboard.press("Enter")
    assert names(page) == ["damp", "flux", "probe", "rest", "tile"]

    tab_to(page, link := page.locator("#kernels").get_by_role("link", name="m_flow::tile"))
    page.keyboard.press("Enter")
    tab_to(page, page.get_by_role("button", name="Copy the symbol"))
    page.keyboard.press("Escape")

    expect(page.get_by_role("dialog")).to_be_hidden()
    expect(link).to_be_focused()


def test_closing_a_kernel_that_a_link_opened_puts_the_focus_on_its_row(page, show, kind):
    show(page_of(kind, mixed()), "#kernel=2")

    page.get_by_role("button", name="Close").press("Enter")

    expect(page.locator("#kernels").get_by_role("link", name="m_flow::tile")).to_be_focused()
