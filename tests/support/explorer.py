"""Pages to explore, and what a reader does on them. Every action here goes by the keyboard."""

from msgspec.structs import replace
from playwright.sync_api import expect

from kernelbot.model.result import Pair
from kernelbot.report.html import html, html_scan
from kernelbot.report.inventory import inventory
from tests.support.results import judged, kernel, moved

WIDE, PHONE = {"width": 1280, "height": 900}, {"width": 375, "height": 667}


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


def scan_page(kernels, sort="worst", top=None):
    return html_scan(inventory(kernels, sort, top))


def page_of(kind, result):
    """The result's page, or that of a scan of its head."""
    return html(result) if kind == "result" else scan_page([pair.head for pair in result.pairs])


def instances():
    """Two instances of a template whose names, of over 2,000 characters, differ in one word deep inside."""
    policies = "".join(f"N3lib27a_policy_of_little_note_{number:03}E" for number in range(40))
    symbols = [f"_ZN3lib6launchI{policies}{key}{policies.replace('little', 'lesser')}EEvv" for key in "fd"]
    return judged([moved(replace(kernel(), symbol=symbol), scratch=400) for symbol in symbols])


def ready(page):
    expect(page.get_by_role("status", include_hidden=True)).not_to_be_empty()


def names(page):
    return [name.removeprefix("m_flow::") for name in page.locator("#kernels a.name").all_text_contents()]


def search(page, text):
    page.get_by_role("searchbox").fill(text)


def header(page, title):
    return page.locator("#kernels th").filter(has_text=title).first


def sort_by(page, title):
    header(page, title).get_by_role("button").press("Enter")


def open_kernel(page, name):
    page.locator("#kernels a.name").filter(has_text=name).first.press("Enter")
    return page.get_by_role("dialog")


def values(view, section, label):
    """The cells of one line in a kernel's view."""
    header = view.page.get_by_role("rowheader", name=label, exact=True)
    return view.get_by_role("region", name=section).get_by_role("row").filter(has=header).get_by_role("cell")
