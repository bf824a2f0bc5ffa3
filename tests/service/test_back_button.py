"""After a sign-out, Back must not bring a private page out of the browser's back-forward cache."""

import pytest
from playwright.sync_api import Error

from kernelbot.binary.scan import scan
from tests.support import case
from tests.support.browser import launched, page  # noqa: F401
from tests.support.fake_github import oauth
from tests.support.history import Branch
from tests.support.service import Rig, eventually

pytestmark = pytest.mark.needs("chromium")


@pytest.fixture(scope="module")
def browser():
    """With the cache that people's browsers have, and that Playwright switches off."""
    with launched(ignore_default_args=["--disable-back-forward-cache"]) as chromium:
        yield chromium


@pytest.fixture(scope="module")
def secret(tmp_path_factory):
    """The address of a private repository."""
    with Rig(tmp_path_factory.mktemp("rig"), CLIENT_ID=oauth.CLIENT_ID, CLIENT_SECRET=oauth.CLIENT_SECRET) as rig:
        Branch(rig, "org/secret", private=True).record(0, scan([case("if-clause")[0]]))
        Branch(rig, "org/open")
        rig.start("serve", "--no-worker")
        rig.hub.oauth.callback_url = f"{rig.url}/signin/callback"
        yield f"{rig.url}/repos/org/secret"


def sign_in(tab, address):
    tab.goto(address)
    tab.get_by_role("link", name="Sign in with GitHub").click()
    tab.get_by_role("button", name="Authorize").click()
    tab.get_by_role("link", name="m_flow::step").wait_for()


def sign_out(tab):
    tab.get_by_role("button", name="Sign out").click()
    tab.get_by_role("link", name="Sign in with GitHub").wait_for()


def after_back(tab, address, reading="document.body.innerText"):
    """What the tab then shows. Playwright loses track of a page that comes from the cache, so Chromium is asked."""
    chromium = tab.context.new_cdp_session(tab)
    history = chromium.send("Page.getNavigationHistory")
    chromium.send("Page.navigateToHistoryEntry", {"entryId": history["entries"][history["currentIndex"] - 1]["id"]})
    is_there = f"location.href == {address!r} && document.querySelector('main')?.checkVisibility()"
    shown = f"document.readyState == 'complete' && {is_there} && {reading}"
    return eventually(lambda: evaluated(chromium, shown), 30)


def evaluated(chromium, expression):
    """None while one page gives way to the next."""
    try:
        return chromium.send("Runtime.evaluate", {"expression": expression})["result"].get("value")
    except Error as error:
        if "navigated" not in error.message:
            raise
        return None


def test_back_after_signing_out_asks_for_a_sign_in(secret, page):  # noqa: F811
    sign_in(page, secret)
    sign_out(page)
    text = after_back(page, secret)
    assert "m_flow::step" not in text
    assert "Sign in with GitHub" in text


def test_so_it_does_after_signing_out_in_another_tab(secret, page):  # noqa: F811
    sign_in(page, secret)
    page.get_by_role("link", name="m_flow::step").click()
    other = page.context.new_page()
    other.goto(secret)
    sign_out(other)
    assert "Sign in with GitHub" in after_back(page, secret)


def test_so_it_does_without_javascript(secret, browser):
    with browser.new_context(java_script_enabled=False) as context:
        tab = context.new_page()
        sign_in(tab, secret)
        sign_out(tab)
        assert "Sign in with GitHub" in after_back(tab, secret)


def test_so_it_does_once_the_cookie_is_gone(secret, page):  # noqa: F811
    sign_in(page, secret)
    page.get_by_role("link", name="m_flow::step").click()
    page.get_by_role("heading", name="Steps").wait_for()
    page.context.clear_cookies()
    assert "Sign in with GitHub" in after_back(page, secret)


def test_back_still_works_for_someone_who_is_signed_in(secret, page):  # noqa: F811
    sign_in(page, secret)
    page.get_by_role("link", name="m_flow::step").click()
    page.get_by_role("heading", name="Steps").wait_for()
    assert "m_flow::step" in after_back(page, secret)


def test_back_leaves_the_filters_in_step_with_their_list(secret, page):  # noqa: F811
    runs = secret.replace("secret", "open/runs")
    page.goto(runs)
    page.get_by_label("Outcome").select_option("Accepted")
    page.get_by_role("button", name="Find").click()
    page.get_by_text("No run matches.").wait_for()
    assert after_back(page, runs, "document.querySelector('select').selectedOptions[0].text") == "Any outcome"
