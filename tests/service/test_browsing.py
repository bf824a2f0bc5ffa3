"""A maintainer's questions, asked in Chromium with the keyboard alone: in light and dark, on a desk and on a phone."""

import re

import pytest
from msgspec.structs import replace
from playwright.sync_api import expect

from kernelbot.binary.scan import scan
from kernelbot.model.snapshot import Snapshot
from tests.support import case, results
from tests.support.browser import browser, page  # noqa: F401
from tests.support.history import HOME, Branch, accept, publish, sha
from tests.support.results import kernel
from tests.support.service import Rig
from tests.support.visitor import Visitor

pytestmark = pytest.mark.needs("chromium")


def build(side, solver, *others):
    """A real program, beside a large HIP library and a solver that nears the cliff."""
    program = scan([case("if-clause")[side]])
    library = [replace(kernel(binary="libhip.so", file="hip/blas.hip"), symbol=f"hip_{n}") for n in range(600)]
    parts = [kernel(f"part{n}", file=f"src/m_{n // 10}.f90") for n in range(solver)]
    return Snapshot(kernels=[*program.kernels, *library, *parts, *others])


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """The address of a repository with a past."""
    with Rig(tmp_path_factory.mktemp("rig")) as rig:
        branch = Branch(rig)
        branch.push(0, build(0, 509, kernel("damp", binary="tool"), kernel("probe", binary="tool", line=90)))
        merged = branch.repository.open_pull()
        publish(rig, merged, results.of_case("if-clause"), message="Keep small grids on the host")
        accept(rig, merged, "It runs once.")
        later = kernel("probe", binary="tool", line=90)
        merged.title, merged.author = "Keep small grids on the host", "contributor"
        branch.merge(merged, 1, build(1, 509, later))
        branch.push(2, build(1, 510, later), "Add a loop")
        branch.push(3, None, "Move the constants", author="contributor")
        for number in range(30):
            branch.ran(100 + number, pull=100 + number)
        publish(rig, branch.repository.open_pull(), results.of_case("if-clause"), message="Try it again")
        rig.start("serve", "--no-worker")
        yield rig.url + HOME


@pytest.fixture(params=[("light", 1280), ("dark", 375)], ids=["light desk", "dark phone"])
def visitor(request, home, page):  # noqa: F811
    expect.set_options(timeout=30_000)
    visitor = Visitor(page, *request.param)
    visitor.open(home)
    return visitor


def test_what_got_worse_and_who_did_it(visitor):
    tab = visitor.tab
    first = tab.get_by_role("article").first
    expect(first.get_by_role("heading")).to_be_in_viewport()
    expect(first).to_contain_text("Keep small grids on the host (#1) by contributor")
    visitor.follow("1 GPU kernel regressed", first)
    expect(tab.get_by_role("region", name="Commit")).to_contain_text("The machine code was not read.")
    expect(tab.get_by_role("row", name="m_flow::step")).to_contain_text("66 → 104")


def test_what_changed_between_two_commits(visitor):
    tab = visitor.tab
    visitor.follow("Commits")
    visitor.type(tab.get_by_label("From"), sha(1)[:7])
    visitor.submit("Compare")
    expect(tab.get_by_role("region", name="Range")).to_contain_text("The machine code was not read.")
    expect(tab.get_by_role("main")).to_contain_text("509 → 510")
    visitor.type(tab.get_by_label("From"), "beef")
    visitor.submit("Compare")
    expect(tab.get_by_role("main")).to_contain_text("No stored commit begins with beef.")


def test_which_image_nears_the_cliff_and_since_when(visitor):
    counts = visitor.tab.locator("#count")
    expect(counts.get_by_role("article")).to_contain_text("510 of 512 2 kernels short of the cliff")
    expect(counts.get_by_role("list", name="OpenMP images").get_by_role("listitem")).to_have_count(2)
    visitor.follow("0000002", counts.get_by_role("article"))
    expect(visitor.tab.get_by_role("main")).to_contain_text("509 → 510")


def test_which_kernel_was_removed(visitor):
    visitor.follow("m_flow::damp", visitor.tab.get_by_role("list", name="Kernels that were removed"))
    expect(visitor.tab.get_by_role("main")).to_contain_text("gone since 0000001 Keep small grids on the host")


def test_which_build_failed(visitor):
    expect(visitor.tab.get_by_text("These figures are behind main.")).to_be_in_viewport()
    visitor.follow("0000003", visitor.tab.get_by_role("list", name="Builds that failed"))
    expect(visitor.tab.get_by_role("heading", level=1)).to_contain_text("This commit was not measured")


def test_older_runs_by_page_and_by_filter(visitor):
    tab = visitor.tab
    rows = tab.get_by_role("list", name="Runs").get_by_role("listitem")
    visitor.follow("Runs")
    rows.last.scroll_into_view_if_needed()
    expect(tab.get_by_text("1–25 of 36 runs")).to_be_in_viewport()
    visitor.follow("Next")
    expect(rows).to_have_count(11)
    visitor.type(tab.get_by_label("Outcome"), "Acc")
    visitor.submit("Find")
    expect(rows).to_have_text([re.compile(r"regressed \(accepted\)")])
    tab.go_back()
    expect(rows).to_have_count(11)
    expect(tab.get_by_label("Outcome")).to_have_value("")


def test_who_accepted_what_and_why(visitor):
    visitor.follow("Acceptances")
    [row] = visitor.tab.get_by_role("list", name="Acceptances").get_by_role("listitem").all()
    expect(row).to_contain_text(re.compile(r"maintainer accepted on \S+ \S+ UTC: It runs once\."))
    visitor.follow("run", row)
    expect(visitor.tab.get_by_role("heading", level=1)).to_contain_text("(accepted)")


def test_from_a_failed_run_to_its_kernels_history_and_on_to_a_commit_and_its_run(visitor):
    tab = visitor.tab
    visitor.follow("1 GPU kernel regressed", tab.get_by_role("list", name="Recent runs"))
    expect(tab.get_by_role("main")).to_contain_text(re.compile(r"/kernelbot accept \w{7} REASON"))
    visitor.follow("History", tab.get_by_role("row", name="m_flow::step"))
    step = tab.get_by_role("row", name="Keep small grids on the host")
    expect(step).to_contain_text("7 → 4")
    visitor.follow("0000001", step)
    expect(tab.get_by_role("heading", level=1)).to_contain_text("1 GPU kernel regressed")
    tab.go_back()
    visitor.follow("run", step)
    expect(tab.get_by_role("heading", level=1)).to_contain_text("This run added its commit to the history.")


def test_search_by_shown_name_and_by_file(visitor):
    tab = visitor.tab
    rows, field = tab.locator("#kernels tbody tr"), tab.get_by_role("searchbox")
    shown = rows.nth(0).get_by_role("cell").first.inner_text()
    visitor.follow("Kernels")
    for search, count in ((shown, 1), ("m_7.f90", 10)):
        visitor.type(field, search)
        visitor.submit("Find")
        expect(rows).to_have_count(count)
        expect(rows.first).to_be_in_viewport()
