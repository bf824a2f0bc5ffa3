"""A page claims nothing about kernels that were not compared, and leads to the log that says why."""

import pytest
from playwright.sync_api import expect

from kernelbot.model.result import Failure, Pair, Side
from kernelbot.report.html import html
from kernelbot.report.links import Links, to_logs
from tests.support import case, kernelbot
from tests.support.explorer import names, open_kernel
from tests.support.layout import out_of_view
from tests.support.projects import Project
from tests.support.results import judged, kernel

pytestmark = pytest.mark.needs("chromium")

BROKEN = Side(failure=Failure("compile-error", "flow.f90 has an error", ("flow.f90:1:1: error: " + "x" * 300,)))


def without_a_base():
    return judged([Pair("added", None, kernel("flux", vgpr=130)), Pair("added", None, kernel("halo"))], base=BROKEN)


def test_kernels_have_no_status_when_the_base_did_not_build(page, show):
    show(html(without_a_base()))

    expect(page.get_by_role("heading", level=1)).to_contain_text("the base did not build")
    assert names(page) == ["flux", "halo"]
    expect(page.get_by_role("checkbox")).to_have_count(0)
    expect(page.get_by_role("button", name="Status")).to_have_count(0)
    expect(open_kernel(page, "flux")).to_contain_text("2 fewer VGPRs would give 4 waves")
    assert "added" not in page.locator("body").inner_text()
    assert out_of_view(page) == []


def test_unreadable_base_of_diff_is_no_failed_build(page, visit, tmp_path):
    (tmp_path / "notes.txt").write_text("no binary")

    kernelbot("diff", tmp_path / "notes.txt", case("scratch-grows")[1], "-o", tmp_path / "diff.html")

    visit((tmp_path / "diff.html").read_text())

    expect(page.get_by_role("heading", level=1)).to_contain_text("the base could not be read")
    assert "build" not in " ".join(page.locator("h1, .kind").all_inner_texts())
    expect(page.get_by_role("link", name="log")).to_have_count(0)


def test_failed_build_links_to_the_log_of_its_run(page, visit):
    visit(html(judged([], head=BROKEN), Links(run="https://github.example/runs/7")))

    link = page.get_by_role("article").get_by_role("link", name="Read the whole log")
    expect(link).to_have_attribute("href", "https://github.example/runs/7")


@pytest.mark.parametrize("report", ["report.html", "elsewhere/report.html"])
@pytest.mark.parametrize("side", ["base", "head"])
def test_failed_build_links_to_its_own_sides_file(page, visit, tmp_path, side, report):
    logs = tmp_path / "my logs #1"
    logs.mkdir()
    for each in ("base", "head"):
        (logs / f"{each}.log").write_text(each)
    result = without_a_base() if side == "base" else judged([], head=BROKEN)

    visit(html(result, to_logs(logs, tmp_path / report)))

    link = page.get_by_role("link", name="Read the whole log")
    assert link.evaluate("link => link.href") == (logs / f"{side}.log").as_uri()
    assert link.get_attribute("href").startswith("file:") == (report != "report.html")


def test_page_of_compare_leads_to_all_that_the_build_printed(page, tmp_path):
    project = Project(tmp_path)
    project.change({"kernels.bin": None})
    report = tmp_path / "report.html"
    kernelbot("compare", "--base=main", f"--logs={tmp_path / 'logs'}", "-o", report, cwd=project.root)
    page.goto(report.as_uri())

    href = page.get_by_role("link", name="Read the whole log").get_attribute("href")

    assert href == "logs/head.log"
    assert "kernels.bin" in (tmp_path / href).read_text()


def test_log_that_was_not_kept_has_no_link(page, visit, tmp_path):
    visit(html(without_a_base(), to_logs(tmp_path, None)))

    expect(page.get_by_role("link", name="log")).to_have_count(0)
