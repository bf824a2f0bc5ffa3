"""Whatever strings a result holds, they stay text."""

import csv
import io
import json
import re

import click
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from kernelbot.model.result import Acceptance, Finding, KernelCount, Pair, Result, Side
from kernelbot.model.snapshot import Binary
from kernelbot.model.timing import RunSummary, Time, Timing
from kernelbot.report.annotations import annotations
from kernelbot.report.headline import title
from kernelbot.report.html import html, html_scan
from kernelbot.report.inventory import inventory
from kernelbot.report.links import Links
from kernelbot.report.markdown import markdown, markdown_scan
from kernelbot.report.records import as_json, kernels_csv, pairs_csv
from kernelbot.report.terminal import terminal, terminal_scan
from tests.support.browser import browser, page  # noqa: F401
from tests.support.results import HEAD_COMMIT, kernel

LINKS = Links("https://github.example/owner/solver")
PIECES = [
    *"`|\\*_[]()<>&~#@$:!-=+\"' \n\r\t\x00\x07\x9b\u202e\u2028a1",
    *["```", "\n\n", "\n::error::x", " ::", "##[", "<!--", "-->", "\x1b[2J", "</details>", "</script>", "<img src=x>"],
    *["@owner", "#12", "GH-3", "https://x.example", "www.x.example", "[a](b)", "&#64;x", ":smile:", "../", "{{7}}"],
]
texts = st.lists(st.sampled_from(PIECES), max_size=8).map("".join)


def result_of(text):
    base, head = (kernel(symbol=text + end, binary=text, target=text, file=text) for end in ("x", ""))
    pairs = [Pair("regressed", base, head, breaches=(text,), copy=text), Pair("added", None, kernel())]
    findings = (
        Finding(text, "fail", text, text, file=text, line=1, log=(text,)),
        Finding("trade", "warn", f"{text} ({text}:1) {text}", file=text, line=1, lead=text[: len(text) // 2 + 1]),
        Finding(text, "advice", f"`a ({text}:1)` {text}", file=text, line=1),
        Finding("slower", "fail", f"a {text} b {text}", subject=f"kernel {text}", lead=f"b {text}"),
        Finding("regression", "fail", text, text, pairs=(0, 99)),
        Finding("kernel-count-changed", "warn", f"Kernel count changed, 1 → 2{text}"),
    )
    side = Side(text, HEAD_COMMIT, (Binary(text, (f"{text} version 1{text}",)),))
    runs, faster = (RunSummary((), gpu=text),), Time(2, 1, "faster")
    return Result(
        timing=Timing(runs, runs, total=faster, unscanned=((text, faster),), folders=(text, text)),
        pairs=[*pairs, Pair("removed", base, None, explained_by=text or "x")],
        base=Side("", text),
        head=side,
        verdict="fail",
        kernel_count=KernelCount(1, 2),
        findings=findings,
        reproduce=text,
        settings_file=text,
        acceptance=Acceptance(text, text, text, text, ()),
    )


def assert_inert_in_a_log(output):
    for line in output.split("\n"):
        assert line.isprintable()
        assert not line.lstrip().startswith("::")
        assert "##[" not in line


def assert_inert_markdown(output, tables):
    tokens = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(output)
    kinds = [token.type for token in tokens]
    assert (kinds.count("table_open"), kinds.count("heading_open")) == (tables, 1)
    assert not {"blockquote_open", "hr", "code_block", "ordered_list_open"} & set(kinds)
    assert kinds.count("bullet_list_open") <= 1
    for token in tokens:
        if token.type == "html_block":
            assert re.fullmatch(r"<details><summary>[\w ]+</summary>|</details>", token.content.strip())
        for child in token.children or []:
            assert child.type in ("text", "code_inline", "strong_open", "strong_close", "link_open", "link_close") or (
                child.content in ("<sub>", "</sub>")
            )
            if child.type == "link_open":
                assert child.attrs["href"].startswith(f"{LINKS.repository}/blob/{HEAD_COMMIT}/")
                assert "/../" not in child.attrs["href"]
            if child.type == "text":
                assert not re.search(r"[@$]|#\d|GH-\d|://|www\.|(?<!\w):smile:", child.content)
    for table in re.findall(r"(?:^\|.*\n)+", output.replace("\\|", ""), re.MULTILINE)[:1]:
        assert len({line.count("|") for line in table.splitlines()}) == 1
    assert "<!--" not in output
    assert_inert_in_a_log(output)


@settings(max_examples=300)
@given(texts)
@example("".join(PIECES))
@example("1. a")
@example("---")
@example("> a")
@example("      a")
def test_markdown(text):
    assert_inert_markdown(markdown(result_of(text), LINKS), tables=3)
    assert_inert_markdown(markdown_scan(inventory([pair.kernel for pair in result_of(text).pairs], "worst", 9)), 2)


@pytest.mark.parametrize("name", ["a|b", "a`b``c`", "*a* _b_", "f<int>(a&)", "operator[](x)", "\\"])
def test_markdown_keeps_a_name_as_it_is(name):
    tokens = MarkdownIt("commonmark").enable("table").parse(markdown(result_of(name)))

    assert name in [child.content for token in tokens for child in token.children or [] if child.type == "code_inline"]


@given(texts)
@example("word " * 19 + "::error::x " * 30)
@example("#`#[error] `::error::")
def test_terminal_title_and_annotations(text):
    result = result_of(text)
    shown = terminal(result) + terminal_scan(inventory([pair.kernel for pair in result.pairs], "worst", 9))

    assert_inert_in_a_log(click.unstyle(shown))
    assert set(re.findall(r"\x1b\[\d+(.)", shown)) == {"m"}
    assert_inert_in_a_log(title(result))
    for annotation in annotations(result):
        assert (annotation.file + annotation.title + annotation.message).isprintable()


@given(texts)
def test_csv_and_json(text):
    result = result_of(text)
    for chunks in (pairs_csv(result.pairs), kernels_csv(pair.kernel for pair in result.pairs)):
        output = b"".join(chunks).decode()
        rows = list(csv.reader(io.StringIO(output)))
        assert len(rows) == 4
        assert not [cell for row in rows for cell in row if cell.lstrip().startswith(("=", "+", "-", "@"))]
        assert_inert_in_a_log(output)
    saved = b"".join(as_json(result))
    assert json.loads(saved)["reproduce"] == text
    assert b"##[" not in saved


@pytest.mark.needs("chromium")
def test_html(page):  # noqa: F811
    text = '</script></title></pre><img src=x onerror=alert(1)>"><b>'
    page.set_content(html(result_of(text), LINKS))
    page.locator("#kernels a.name").first.click()

    assert page.locator("img, b").count() == 0
    assert text in page.locator(".finding.fail").first.inner_text()
    assert text in page.locator("#kernel").inner_text()


@pytest.mark.needs("chromium")
def test_html_of_a_scan(page):  # noqa: F811
    text = '</script></title></pre><img src=x onerror=alert(1)>"><b>'
    page.set_content(html_scan(inventory([kernel(symbol=text, binary=text, target=text, file=text)], "worst", None)))
    page.get_by_role("searchbox").fill(text)
    page.locator("#kernels a.name").click()

    assert page.locator("img, b").count() == 0
    assert page.get_by_role("region", name="Whole name").locator("pre").inner_text() == text
