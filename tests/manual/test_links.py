import re
from itertools import pairwise

import pytest

from kernelbot.report.outline import GUIDE_PAGE, GUIDE_TITLE
from tests.support import ROOT, git
from tests.support.manual import PAGES, tokens


def anchors(path):
    """As GitHub makes them."""
    titles = [inline.content for opening, inline in pairwise(tokens(path)) if opening.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def links(path):
    parts = [part for token in tokens(path) for part in token.children or ()]
    return [part.attrGet("href") or part.attrGet("src") for part in parts if part.type in ("link_open", "image")]


def leads_somewhere(link, page):
    name, _, anchor = link.partition("#")
    target = page.parent / name if name else page
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize("page", PAGES)
def test_every_link_leads_somewhere(page):
    assert [link for link in links(PAGES[page]) if not leads_somewhere(link, PAGES[page])] == []


def test_the_readme_lists_every_page():
    assert {str(path.relative_to(ROOT)) for path in PAGES.values()} - set(links(PAGES["README"])) == {"README.md"}


def test_every_page_that_the_product_names_exists():
    places = ("src", "scripts", "examples", "benchmarks", "action.yml", "Dockerfile", "Makefile")
    named = git(ROOT, "grep", "-IohE", r"\bdocs/[a-z-]+\.md(#[a-z-]+)?", "--", *places).split()

    assert GUIDE_PAGE in named
    assert [link for link in named if not leads_somewhere(link, PAGES["README"])] == []


def test_the_comments_link_has_the_guides_title():
    assert (ROOT / GUIDE_PAGE).read_text().startswith(f"# {GUIDE_TITLE}\n")
