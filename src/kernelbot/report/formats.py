"""A result or a scan in each of its formats.

A format is imported when it is asked for, since a small diff takes less time than importing them all.
"""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from kernelbot.model.result import Result
from kernelbot.report.links import NO_LINKS, Links

if TYPE_CHECKING:
    from kernelbot.report.inventory import Inventory

FORMATS = ("table", "markdown", "json", "csv", "html")


def rendered(result: Result, format: str, width: int = 100, links: Links = NO_LINKS) -> Iterable[bytes]:
    """In pieces of UTF-8. A table has colours, and sentences of `width`. Only the page has `links`."""
    match format:
        case "json":
            from kernelbot.report.records import as_json

            return as_json(result)
        case "csv":
            from kernelbot.report.records import pairs_csv

            return pairs_csv(result.pairs, result.findings)
        case "markdown":
            from kernelbot.report.markdown import markdown

            return [markdown(result).encode()]
        case "html":
            from kernelbot.report.html import html

            return [html(result, links).encode()]
    from kernelbot.report.terminal import terminal

    return [terminal(result, width).encode()]


def rendered_scan(report: "Inventory", format: str) -> bytes:
    """In one of the formats for people."""
    match format:
        case "markdown":
            from kernelbot.report.markdown import markdown_scan

            return markdown_scan(report).encode()
        case "html":
            from kernelbot.report.html import html_scan

            return html_scan(report).encode()
    from kernelbot.report.terminal import terminal_scan

    return terminal_scan(report).encode()
