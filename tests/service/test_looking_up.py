"""In Chromium: finding a kernel, comparing branches, reading times, and every table at every width."""

import re

import pytest
from playwright.sync_api import expect

from kernelbot.model.result import Failure, Pair, Side
from kernelbot.model.snapshot import Snapshot
from tests.support import printed
from tests.support.browser import browser, page  # noqa: F401
from tests.support.history import HOME, Branch, kernel_links, publish, sha, words
from tests.support.layout import PHONE, is_uncovered, label_of, out_of_view
from tests.support.results import judged, kernel, moved
from tests.support.service import Rig
from tests.support.timing import timed

pytestmark = pytest.mark.needs("chromium")

LIBRARY = "build/library/src/libsolver_kernels.so.3.1"
BROKEN = Side(failure=Failure("compile-error", "flow.f90 has an error", ("flow.f90:1:1: error: no",)))
STEPS = 30


def heavy(step):
    figures = {"agpr": 100, "lds": 16384, "vgpr_spills": 1000, "sgpr_spills": 100, "dynamic_stack": True}
    return kernel("heavy", binary=LIBRARY, target="gfx942:sramecc+:xnack-", vgpr=200, scratch=10240 + step, **figures)


def build(step):
    parts = [kernel(f"part{n}", 20 + n, file="src/my parts/m_parts.f90") for n in range(20)]
    return Snapshot(kernels=[heavy(step), kernel("flux" if step else "flow", 5, fingerprint="same"), *parts])


def change(step, **figures):
    """The pairs of a pull request in which `flux` moves."""
    return [moved(one, **figures) if "flux" in one.symbol else moved(one) for one in build(step).kernels]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Rig(tmp_path_factory.mktemp("rig")) as rig:
        branch = Branch(rig)
        branch.record_all(map(build, range(STEPS)))
        flux = build(STEPS).kernels[1].symbol
        merged = branch.repository.open_pull()
        publish(rig, merged, timed(change(STEPS, code_size=500), {flux: 12}, {flux: 41}, noise=0))
        branch.merge(merged, STEPS, build(STEPS))
        branch.push(STEPS + 1, None)
        publish(
            rig, branch.repository.open_pull(branch="tune/flux"), judged(change(STEPS, scratch=96), head=Side("head"))
        )
        rig.broken = publish(rig, branch.repository.open_pull(branch="broken"), judged([], head=BROKEN))
        rig.baseless = branch.ran(99, pull=99, result=judged([Pair("added", None, kernel())], base=BROKEN))
        rig.start("serve", "--no-worker")
        yield rig


def find(tab, text):
    tab.get_by_role("searchbox").fill(text)
    with tab.expect_navigation():
        tab.keyboard.press("Enter")
    return tab.locator("#kernels td.kernel a").all_text_contents()


def compare(tab, site, base, head):
    tab.goto(f"{site.url}{HOME}/commits")
    tab.get_by_label("From").fill(base)
    tab.get_by_label("to", exact=True).fill(head)
    tab.get_by_role("button", name="Compare").click()
    return tab.get_by_role("region", name="Range")


def test_search_takes_a_binary_a_path_a_target_and_a_former_name(site, page):  # noqa: F811
    page.goto(site.url + HOME)

    for text in (
        LIBRARY,
        "libsolver",
        "gfx942",
        f"m_flow::heavy m_flow.fpp:10 in {LIBRARY} for gfx942:sramecc+:xnack-",
    ):
        assert find(page, text) == ["m_flow::heavy"], text
    for text in ("src/my parts/m_parts.f90:27", "./src/*/m_parts.f90:27", "simulation part7"):
        assert find(page, text) == ["m_flow::part7"], text
    for text in ("m_flow::flow", "Renamed from m_flow::flow", "m_flow::flux m_flow.fpp:5 (copy 2 of 3) History"):
        assert find(page, text) == ["m_flow::flux"], text
    assert find(page, "m_flow::flux in libsolver") == find(page, "for") == []


def test_search_takes_every_name_that_is_printed(rig, branch):
    every = printed.kernels()
    branch.record(0, Snapshot(kernels=every))

    def found(text):
        return kernel_links(rig.web.get(HOME, query_string={"q": text}).text)

    links = {one: found(one.symbol) for one in every}
    assert len({link for [link] in links.values()}) == len(every)
    for one, text in printed.printed_names(every):
        assert found(text) == links[one], text


def test_search_leads_to_the_other_keys_that_have_the_kernel(rig, branch):
    branch.record(0, Snapshot(kernels=[kernel()]), key="debug")
    branch.record(0, build(0), key="release")

    assert "It finds 1 kernel for the key release." in words(rig, f"{HOME}?key=debug&q=libsolver")
    assert "for the key" not in words(rig, f"{HOME}?key=release&q=libsolver")


@pytest.mark.parametrize("name", ["main", "origin/main"])
def test_comparison_takes_the_default_branchs_name_and_says_how_far_that_was_measured(site, page, name):  # noqa: F811
    preface = compare(page, site, sha(2)[:7], name)

    expect(preface).to_contain_text(f"To main at {sha(STEPS)[:7]}")
    expect(preface).to_contain_text("main has 1 later commit, which was not measured.")
    expect(page.get_by_role("row", name="m_flow::heavy")).to_contain_text(f"10242 → {10240 + STEPS}")


def test_comparison_takes_the_branch_of_a_pull_request_at_either_end(site, page):  # noqa: F811
    expect(compare(page, site, "main", "tune/flux")).to_contain_text(
        re.compile(r"To\s+tune/flux at .*\s+as run \d+ of #2")
    )
    expect(page.get_by_role("row", name="m_flow::flux")).to_contain_text("0 → 96")

    compare(page, site, "tune/flux", "main")
    expect(page.get_by_role("row", name="m_flow::flux")).to_contain_text("96 → 0")


@pytest.mark.parametrize(
    ("name", "fault"), [("broken", "left no snapshot"), ("tune", "No stored commit"), ("tune%", "No stored commit")]
)
def test_branch_without_a_snapshot_is_not_compared(site, name, fault):
    assert fault in words(site, f"{HOME}/compare?head={name}", status=404)


def test_pull_request_cannot_pass_for_the_default_branch_or_a_commit(rig, branch):
    branch.record_all([build(0), build(1)])
    for name in ("main", sha(1)[:7]):
        publish(
            rig, branch.repository.open_pull(branch=name, fork=True), judged(change(1, scratch=96), head=Side("head"))
        )
        assert "1 commit of main" in words(rig, f"{HOME}/compare?head={name}")


def test_runs_and_commits_show_the_times_that_were_measured(site, page):  # noqa: F811
    for path, label in (("/runs", "Runs"), ("/commits", "Commits")):
        page.goto(site.url + HOME + path)
        rows = page.get_by_role("list", name=label).get_by_role("listitem").filter(has_text=re.compile(r"GPU time \d"))
        expect(rows).to_have_text([re.compile(r"GPU time 12.0 → 41.0 ms \(×3.4, slower\)")])

    rows.get_by_role("link", name=sha(STEPS)[:7]).click()

    time = page.get_by_role("region", name="Time")
    expect(time).to_contain_text(re.compile(r"timed in run \d+ of #1"))
    expect(row := time.get_by_role("row", name="m_flow::flux")).to_contain_text("12.0 → 41.0 ms")
    assert row.bounding_box()["height"] < 80  # The style of the service's own charts does not reach its plot.


def test_failed_build_links_to_its_log_and_gives_no_status(site, page):  # noqa: F811
    link = page.get_by_role("link", name="Read the whole log")
    page.goto(site.url + site.broken)
    expect(link).to_have_attribute("href", re.compile(r"/org/solver/actions/runs/\d+$"))

    page.goto(site.url + site.baseless)
    expect(page.get_by_role("row", name="m_flow::step")).not_to_contain_text("added")
    link.click()
    expect(page.get_by_role("heading", name="Build log")).to_be_visible()


@pytest.mark.parametrize("width", [390, 800, 1280])
def test_nothing_is_out_of_view_sideways(site, page, width):  # noqa: F811
    page.set_viewport_size({"width": width, "height": 800})
    history = kernel_links(site.web.get(f"{HOME}?q=heavy").text)[-1]
    paths = ["", "?q=heavy", "/commits", f"/commits/{sha(STEPS)}", "/compare", "/runs", "/acceptances"]

    for path in [*(HOME + each for each in paths), history, site.broken, site.baseless]:
        page.goto(site.url + path)
        assert out_of_view(page) == [], path


def test_each_figure_bears_its_title_on_a_phone(site, page):  # noqa: F811
    page.set_viewport_size(PHONE)
    page.goto(f"{site.url}{HOME}?q=heavy")
    assert label_of(page.locator("#kernels td", has_text=f"{10240 + STEPS} B")) == "Scratch"

    page.locator("#kernels td.kernel a").click()
    page.wait_for_load_state()
    assert label_of(page.locator("td", has_text="10240 → 10241 B")) == "Scratch"


def test_column_titles_stay_in_view_below_the_count(site, page):  # noqa: F811
    page.set_viewport_size({"width": 1280, "height": 400})
    history = kernel_links(site.web.get(f"{HOME}?q=heavy").text)[-1]

    for path in (HOME, history):
        page.goto(site.url + path)
        page.locator("tbody a").last.evaluate("link => link.scrollIntoView({block: 'end'})")
        assert not is_uncovered(page.locator("tbody tr").first)
        assert is_uncovered(page.get_by_role("columnheader", name="Scratch"))
        assert is_uncovered(page.locator(".tally b"))
