"""A template's family has one row, with its instances folded beneath it."""

import pytest
from msgspec.structs import replace
from playwright.sync_api import expect

from kernelbot.model.result import Pair
from kernelbot.report.html import html
from tests.support.explorer import names, page_of, search, sort_by
from tests.support.layout import is_uncovered, out_of_view
from tests.support.results import judged, kernel, moved

pytestmark = pytest.mark.needs("chromium")


def instance(element, size, **figures):
    return replace(kernel(file="src/mmq.cuh", vgpr=100, **figures), symbol=f"_Z7mul_matI{element}Li{size}EEvPf")


def library(sizes=range(1, 5)):
    """The instances for `double` lose waves, the largest most. Those for `float` gain some."""
    worse = [moved(instance("d", size), vgpr=300 if size == sizes[-1] else 200) for size in sizes]
    lighter = [moved(instance("f", size), vgpr=40) for size in sizes]
    return judged([*worse, *lighter, moved(kernel("halo"), scratch=96)])


def family(page):
    return page.locator("#kernels").get_by_role("button", name="mul_mat<…>")


def test_family_is_one_row_with_its_counts_its_worst_and_what_the_worse_share(page, show):
    show(html(library()))

    rows = page.locator("#kernels tbody tr")
    expect(rows).to_have_count(2)
    expect(rows.first).to_contain_text("8 instances: 4 lose waves and 4 are lighter")
    expect(rows.first).to_contain_text("those with double")
    expect(rows.first).to_contain_text("The worst: mul_mat<double, 4>")
    expect(rows.first).to_contain_text("100 → 300")
    expect(page.get_by_role("status")).to_have_text("9 of 9 kernels")


def test_instances_unfold_beneath_it_and_back_folds_them(page, show, kind):
    show(page_of(kind, library()))

    family(page).press("Enter")

    expect(family(page)).to_have_attribute("aria-expanded", "true")
    expect(family(page)).to_be_focused()
    assert [name.partition(",")[0] for name in names(page)[1:9]] == ["mul_mat<double"] * 4 + ["mul_mat<float"] * 4
    assert names(page)[9:] == ["halo"]
    assert out_of_view(page) == []
    page.reload()
    expect(page.locator("#kernels .instance")).to_have_count(8)
    page.go_back()
    expect(page.locator("#kernels .instance")).to_have_count(0)


def test_family_follows_the_filters_and_the_order(page, visit):
    visit(html(library()))
    row = page.locator("#kernels .family")

    sort_by(page, "Kernel")
    expect(row).to_contain_text("The first: mul_mat<double, 1>")

    visit(html(library()), "#status=improved")
    expect(row).to_contain_text("The worst of the 4 listed: mul_mat<float")
    expect(row).to_contain_text("100 → 40")


def test_family_that_is_looked_for_is_open_and_one_instance_stands_alone(page, visit, kind):
    visit(page_of(kind, library()))

    search(page, "mul_mat<…>")
    expect(page.locator("#kernels .instance")).to_have_count(8)

    search(page, "mul_mat<float, 2>")
    assert names(page) == ["mul_mat<float, 2>"]
    expect(family(page)).to_have_count(0)


def test_long_family_is_headed_on_each_page_and_folds_from_any(page, visit):
    visit(html(library(range(1, 81))))
    family(page).press("Enter")

    page.get_by_role("button", name="Next page").press("Enter")
    expect(page.locator("#kernels .instance")).to_have_count(61)
    family(page).press("Enter")

    assert names(page) == ["mul_mat<double, 80>", "halo"]
    assert is_uncovered(family(page))


def test_one_instance_on_several_targets_is_no_family(page, visit):
    visit(html(judged([moved(instance("d", 1, target=target), vgpr=300) for target in ("gfx90a", "gfx942")])))

    assert names(page) == ["mul_mat<double, 1>"] * 2


def test_removed_instances_fold_apart_from_those_that_stay(page, visit):
    gone = [Pair("removed", instance("i", size), None) for size in (1, 2, 3)]
    visit(html(judged([*library().pairs, *gone])))

    expect(page.locator("#kernels .family")).to_contain_text(["8 instances", "3 instances"])
    expect(page.locator("#kernels .family .status")).to_have_text(["4 regressed", "4 lighter", "removed"])
