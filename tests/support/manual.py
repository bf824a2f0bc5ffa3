"""The manual's pages, as the tests read them."""

from markdown_it import MarkdownIt

from tests.support import ROOT

PAGES = {path.stem: path for path in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])}


def tokens(path):
    return MarkdownIt("commonmark").enable("table").parse(path.read_text())


def blocks(page, language):
    return [token.content for token in tokens(PAGES[page]) if token.type == "fence" and token.info == language]


def quotes(page, report):
    """Whether a page shows a Markdown report in a block quote."""
    return "\n".join(f"> {line}".rstrip() for line in report.strip().splitlines()) in PAGES[page].read_text()
