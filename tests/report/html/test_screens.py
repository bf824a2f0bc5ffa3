"""Both pages in light and dark, on a wide screen and on a phone, and with the keyboard alone."""

import pytest
from msgspec.structs import replace
from playwright.sync_api import expect

from tests.support.explorer import PHONE, WIDE, header, instances, mixed, names, open_kernel, page_of, search
from tests.support.layout import is_uncovered, label_of, out_of_view
from tests.support.results import crowd, judged, kernel, moved
from tests.support.timing import timed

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


def awkward():
    """Long names, paths and commands with nowhere to break, and more rows than a page holds."""
    unbroken = kernel("x" * 300, binary="lib/" + "y" * 200, file="z" * 200 + ".f90", target="gfx942:sramecc+:xnack-")
    pairs = [*instances().pairs, moved(unbroken, scratch=9000), *mixed().pairs, *crowd(120)]
    return replace(judged(pairs), reproduce="kernelbot compare --base main --build " + "w" * 300)


def every_column():
    """Each figure moves by many digits, in a timed kernel whose binary and target have long names."""
    base = kernel("flux", binary="build/library/src/libsolver_kernels.so.3.1", target="gfx942:sramecc+:xnack-")
    base = replace(base, vgpr=128, agpr=100, sgpr=100, lds=16384, scratch=10240, vgpr_spills=100, sgpr_spills=100)
    figures = {"vgpr": 512, "agpr": 256, "sgpr": 106, "lds": 65536, "scratch": 20480, "dynamic_stack": True}
    pair = moved(base, {"edited": True}, vgpr_spills=1000, sgpr_spills=1000, **figures)
    return timed([pair, *crowd(60)], {base.symbol: 12}, {base.symbol: 41}, target="gfx942")


def tab_to(page, locator):
    """Nothing on the way may have the focus unseen."""
    for _ in range(60):
        page.keyboard.press("Tab")
        focused = page.locator(":focus")
        expect(focused).to_have_css("outline-style", "solid")
        assert is_uncovered(focused), focused.text_content()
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
    assert out_of_view(page) == []

    for name in ("xxx", "double"):
        search(page, name)
        expect(open_kernel(page, name)).to_be_visible()
        assert out_of_view(page) == []
        assert page.evaluate(FAINT_TEXT) == []
        page.keyboard.press("Escape")


def test_no_column_is_cut_off_at_any_width(page, visit, kind):
    visit(page_of(kind, every_column()))
    assert page.locator("#kernels th").count() >= 14

    for width in (1280, 1000, 700, 390, 320, 1280):
        page.set_viewport_size({"width": width, "height": 800})
        page.evaluate("new Promise(requestAnimationFrame)")
        assert out_of_view(page) == [], width

    expect(page.locator("#kernels")).to_have_css("display", "table")


def test_each_figure_on_a_phone_bears_its_title(page, visit):
    page.set_viewport_size(PHONE)
    visit(page_of("result", every_column()))

    assert label_of(page.locator("#kernels td", has_text="10240 → 20480")) == "Scratch (B)"
    assert label_of(page.locator(".times td", has_text="12.0 → 41").first) == "Time"


def test_count_is_in_view_wherever_the_page_is_scrolled_to(page, show, kind):
    show(page_of(kind, awkward()))
    count = page.get_by_role("status")

    for top in [*range(0, 2000, 50), 100_000]:
        page.evaluate("top => scrollTo(0, top)", top)
        assert is_uncovered(count), top


@pytest.mark.parametrize("result", [judged(crowd(120)), every_column()], ids=["few-columns", "every-column"])
def test_headers_stay_in_view_on_a_wide_screen(page, visit, kind, result):
    visit(page_of(kind, result))

    page.locator("#kernels a.name").last.focus()

    assert is_uncovered(header(page, "Scratch"))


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
