"""A report keeps its script, and its view in the address, inside the service's page and under its policy."""

import pytest
from msgspec.structs import replace
from playwright.sync_api import expect

from tests.support.browser import browser, page  # noqa: F401
from tests.support.explorer import mixed, names, open_kernel, ready, search
from tests.support.history import publish


@pytest.mark.needs("chromium")
def test_reload_restores_the_search_and_the_open_kernel(rig, branch, page):  # noqa: F811
    pull, result = branch.repository.open_pull(), mixed()
    run = publish(rig, pull, replace(result, head=replace(result.head, commit=pull.head)))
    rig.start("serve", "--no-worker")
    page.goto(rig.url + run)
    search(page, "tile")
    open_kernel(page, "tile")

    page.reload()
    ready(page)

    assert names(page) == ["tile"]
    expect(page.get_by_role("dialog").get_by_role("figure")).to_contain_text("Occupancy against LDS")
