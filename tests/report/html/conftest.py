"""A test that takes `show` runs twice: on a wide, light screen and on a dark phone."""

import pytest

from tests.support.browser import browser, page  # noqa: F401
from tests.support.explorer import PHONE, WIDE, ready


@pytest.fixture
def visit(page, tmp_path):  # noqa: F811
    """Saves a page and opens the file, as one does with a workflow's artifact."""

    def visit(text, fragment=""):
        file = tmp_path / "report.html"
        file.write_text(text, encoding="utf-8")
        page.goto("about:blank")
        page.goto(file.as_uri() + fragment)
        if 'id="explorer"' in text:
            ready(page)

    return visit


@pytest.fixture(params=[(WIDE, "light"), (PHONE, "dark")], ids=["wide-light", "phone-dark"])
def show(request, page, visit):  # noqa: F811
    size, scheme = request.param
    page.set_viewport_size(size)
    page.emulate_media(color_scheme=scheme)
    return visit


@pytest.fixture(params=["result", "scan"])
def kind(request):
    return request.param
