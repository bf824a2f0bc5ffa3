"""Chromium, for tests of pages. Import both fixtures, and mark the test `needs("chromium")`."""

import shutil
from contextlib import contextmanager
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import sync_playwright


@contextmanager
def launched(**options):
    with sync_playwright() as playwright:
        # Chromium itself resolves no name, so it reaches nothing but loopback.
        offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        chromium = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=[offline], **options)
        yield chromium
        chromium.close()


# Not for the whole session: playwright keeps an event loop running, which other tests should not meet.
@pytest.fixture(scope="module")
def browser():
    with launched() as chromium:
        yield chromium


@pytest.fixture
def page(browser):
    """A fresh page. A script error, a blocked style or script, a dialog or a request to another host fails the test."""
    problems = []

    def check_request(request):
        if urlsplit(request.url).hostname not in (None, "127.0.0.1"):
            problems.append(request.url)

    def check_message(message):
        if "Content Security Policy" in message.text:
            problems.append(message.text)

    def refuse(dialog):
        problems.append(dialog.message)
        dialog.dismiss()

    context = browser.new_context(viewport={"width": 1280, "height": 900})
    page = context.new_page()
    page.on("pageerror", lambda error: problems.append(error.message))
    page.on("console", check_message)
    page.on("request", check_request)
    page.on("dialog", refuse)
    yield page
    context.close()
    assert problems == []
