"""The view lives in the address, so a link, a reload, Back and Forward all restore it."""

from html import escape

import pytest
from playwright.sync_api import expect

from kernelbot.report.html import html
from tests.support.explorer import header, mixed, names, open_kernel, page_of, ready, search, sort_by
from tests.support.results import crowd, judged

pytestmark = pytest.mark.needs("chromium")


def seen(page):
    """The controls, the table and the open kernel."""
    return {
        "search": page.locator("#search").input_value(),
        "target": page.locator("#target").input_value(),
        "statuses": [box.input_value() for box in page.locator("#statuses :checked").all()],
        "sorted": [
            (each.text_content(), each.get_attribute("aria-sort")) for each in page.locator("[aria-sort]").all()
        ],
        "count": page.locator("#count").text_content(),
        "rows": names(page),
        "open": page.locator("dialog[open] h2").all_text_contents(),
    }


def test_link_and_reload_restore_the_view(page, show, kind):
    text = page_of(kind, mixed())
    show(text)
    search(page, "m_flow::")
    page.get_by_label("Target").select_option("gfx90a")
    sort_by(page, "Kernel")
    open_kernel(page, "tile")
    before = seen(page)
    assert (before["rows"], before["open"]) == (["damp", "flux", "probe", "rest", "tile"], ["m_flow::tile"])

    page.reload()
    ready(page)
    assert seen(page) == before

    show(text, page.evaluate("location.hash"))
    assert seen(page) == before


def test_back_and_forward_keep_the_controls_and_the_table_in_step(page, show, kind):
    show(page_of(kind, mixed()))
    steps = [
        lambda: page.get_by_role("searchbox").press_sequentially("::"),
        lambda: sort_by(page, "Scratch"),
        lambda: page.get_by_label("Target").select_option("gfx942"),
        lambda: open_kernel(page, "halo"),
        lambda: page.keyboard.press("Escape"),
        lambda: page.get_by_role("button", name="Clear filters").press("Enter"),
    ]
    views = [seen(page)]
    for step in steps:
        step()
        views.append(seen(page))
        assert views[-1] != views[-2]

    for view in reversed(views[:-1]):
        page.go_back()
        assert seen(page) == view
    for view in views[1:]:
        page.go_forward()
        assert seen(page) == view


def test_back_from_another_page_restores_the_view(page, show):
    show(html(mixed()))
    page.get_by_label("3 regressed").press("Space")
    search(page, "damp")
    page.locator("#figure").select_option("sgpr")
    before = seen(page)
    assert before["rows"] == ["damp"]
    assert "regressed" not in before["statuses"]

    page.goto("about:blank")
    page.go_back()
    ready(page)

    assert seen(page) == before
    expect(page.locator("#figure")).to_have_value("sgpr")


def test_link_to_a_filtered_table_lands_on_it(page, show, kind):
    show(page_of(kind, judged(crowd(400))), "#q=part7&sort=name")

    expect(page.get_by_role("searchbox")).to_be_in_viewport()
    expect(page.locator("#kernels a.name").first).to_be_in_viewport()


def test_page_of_the_table_is_in_the_address_until_a_filter_changes(page, visit, kind):
    visit(page_of(kind, judged(crowd(250))), "#sort=name&page=3")
    assert len(names(page)) == 50

    page.get_by_role("button", name="Previous page").press("Enter")
    assert page.url.endswith("#sort=name&page=2")

    search(page, "part")
    assert page.url.endswith("#q=part&sort=name")


@pytest.mark.parametrize(
    "fragment",
    [
        "#kernel=99&finding=99&page=99&sort=height&target=gfx1&figure=x&status=lost",
        "#kernel=-1&finding=length&page=0&sort=__proto__&figure=constructor",
        "#%E0%A4%A&&=&q",
    ],
)
def test_values_that_the_page_does_not_know_are_dropped(page, visit, fragment):
    visit(html(mixed()))
    usual = seen(page)

    visit(html(mixed()), fragment)

    assert seen(page) == usual


def test_search_with_the_signs_of_an_address_survives_a_reload(page, visit):
    visit(html(mixed()))
    search(page, text := "f<a&, b+c> #1 %2C=é")

    page.reload()

    expect(page.get_by_role("searchbox")).to_have_value(text)


def test_held_key_changes_the_address_when_it_is_released(page, visit):
    visit(html(mixed()), "#q=flux" + "x" * 20)
    page.get_by_role("searchbox").press("End")

    for _ in range(20):
        page.keyboard.down("Backspace")
    assert page.evaluate("location.hash") == "#q=flux" + "x" * 19

    page.keyboard.up("Backspace")
    assert page.evaluate("location.hash") == "#q=flux"
    assert names(page) == ["flux"]


def test_page_works_in_the_frame_of_a_notebook(page, tmp_path):
    notebook = tmp_path / "notebook.html"
    notebook.write_text(f'<meta charset="utf-8"><iframe srcdoc="{escape(html(mixed()))}"></iframe>', encoding="utf-8")
    page.goto(notebook.as_uri())
    frame = page.frames[1]

    sort_by(frame, "Kernel")

    expect(header(frame, "Kernel")).to_have_attribute("aria-sort", "ascending")
