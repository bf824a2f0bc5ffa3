"""What the view of one kernel holds: its names, its machine code and the command that explains it."""

import json
import shlex

import pytest
from msgspec.structs import replace
from playwright.sync_api import expect

from kernelbot.model.names import readable
from kernelbot.model.result import Pair
from kernelbot.report.html import html
from tests.support import case, kernelbot, machine_code
from tests.support.explorer import header, instances, mixed, names, open_kernel, page_of, search, values
from tests.support.results import judged, kernel

pytestmark = pytest.mark.needs("chromium")

DEPOSIT = 'extern "C" __global__ void deposit(float *y) { __scoped_atomic_fetch_add(y + THREAD, 2.f, 0, 1); }'


def copied(page, what):
    """By its button, and pasted into the search box."""
    button = page.get_by_role("dialog").get_by_role("button", name=f"Copy {what}")
    button.press("Enter")
    expect(button).to_have_text("Copied")
    page.keyboard.press("Escape")
    page.get_by_role("searchbox").press("Control+V")
    return page.get_by_role("searchbox").input_value()


@pytest.fixture(scope="module")
def emulated_atomic(tmp_path_factory):
    flags = ("-munsafe-fp-atomics", "")
    sides = (machine_code.hip(tmp_path_factory.mktemp("side"), DEPOSIT, each, ["gfx90a"]) for each in flags)
    return machine_code.judged(machine_code.inspected(*sides))


@pytest.mark.needs("gpu-hip")
def test_finding_about_instructions_shows_in_the_table_the_chart_and_the_facts(page, show, emulated_atomic):
    show(html(emulated_atomic))
    expect(header(page, "Compare-and-swap loops")).to_be_visible()
    expect(page.locator("#kernels td.warn")).to_have_text("0 → 1")
    expect(page.locator("#points svg")).to_have_accessible_name("Compare-and-swap loops before and after, for 1 kernel")

    view = open_kernel(page, "deposit")

    expect(view.get_by_role("article")).to_contain_text("atomic-emulated")
    expect(view.get_by_role("img")).to_have_accessible_name("Compare-and-swap loops: 0 in base, 1 in head")
    expect(values(view, "Machine code", "Native atomics")).to_have_text(["1", "0"])
    expect(values(view, "Machine code", "Compare-and-swap loops")).to_have_text(["0", "1"])


def test_view_says_why_the_code_was_not_read(page, visit, tmp_path):
    scans = [tmp_path / "base.json", tmp_path / "head.json"]
    for binary, saved in zip(case("scratch-grows"), scans, strict=True):
        kernelbot("scan", binary, "-o", saved)
    visit(kernelbot("diff", *scans, "--format", "html").stdout)

    facts = open_kernel(page, "m_flow::step").get_by_role("region", name="Machine code")

    expect(facts).to_contain_text("It was not read: a saved scan holds no code.")


def test_renamed_kernel_shows_and_is_found_by_its_earlier_name(page, show):
    renamed = Pair("changed", kernel("sweep"), kernel("advect", scratch=400))
    show(html(judged([renamed, *mixed().pairs])))

    search(page, "sweep")

    assert names(page) == ["advect"]
    expect(open_kernel(page, "advect").get_by_text("was m_flow::sweep").first).to_be_visible()


def test_long_name_is_short_in_the_table_and_whole_in_the_view_the_clipboard_and_the_search(page, show, kind):
    result = instances()
    whole = readable(result.pairs[1].kernel.symbol)
    assert len(whole) > 2000
    show(page_of(kind, result), "#open=0")
    listed = page.locator("#kernels .instance a.name").all_text_contents()
    assert sorted(("float" in name, "double" in name, len(name) <= 120) for name in listed) == [
        (False, True, True),
        (True, False, True),
    ]

    view = open_kernel(page, "double")

    expect(view.get_by_role("region", name="Whole name").locator("pre")).to_have_text(whole)
    assert copied(page, "the whole name") == whole
    assert ["double" in name for name in names(page)] == [True]


def test_search_reaches_the_end_of_a_name_and_the_symbol(page, visit):
    result = instances()
    visit(html(judged([*result.pairs, *mixed().pairs])))

    search(page, "lesser_note_039>")
    expect(page.get_by_role("status")).to_have_text("2 of 8 kernels")

    search(page, result.pairs[0].kernel.symbol)
    assert ["float" in name for name in names(page)] == [True]


@pytest.mark.needs("llvm-objdump")
@pytest.mark.parametrize("name", ["hip-occupancy", "scratch-grows"])
def test_copied_command_explains_that_kernel_alone(page, visit, kind, name):
    command = ["diff", *case(name)] if kind == "result" else ["scan", case(name)[1]]
    visit(kernelbot(*command, "--format", "html").stdout)
    symbol = open_kernel(page, "").get_by_role("region", name="Symbol").locator("pre").inner_text()

    program, *arguments = shlex.split(copied(page, "the explain command"))

    explained = json.loads(kernelbot(*arguments, "--format", "json").stdout)["kernels"]
    assert (program, [each["head"]["symbol"] for each in explained]) == ("kernelbot", [symbol])


def test_command_is_copied_as_it_was_typed(page, visit):
    flags = shlex.join(["--base", "main", "--build", "make CXXFLAGS='-DREAL= ::half' <!--"])
    visit(html(replace(mixed(), reproduce=f"kernelbot compare {flags}")))

    open_kernel(page, "flux")

    assert copied(page, "the explain command").endswith(flags)


def test_text_is_selected_where_the_browser_withholds_the_clipboard(page, visit):
    page.add_init_script("delete Navigator.prototype.clipboard")  # As on a page that came by plain HTTP.
    visit(html(mixed()))
    button = open_kernel(page, "flux").get_by_role("button", name="Copy the whole name")

    button.press("Enter")

    expect(button).to_have_text("Selected")
    assert page.evaluate("getSelection().toString().trim()") == "m_flow::flux"
