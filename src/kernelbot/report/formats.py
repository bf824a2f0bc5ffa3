"""A result in each of its formats."""

from collections.abc import Iterable

from kernelbot.model.result import Result
from kernelbot.report.markdown import markdown
from kernelbot.report.records import as_json, pairs_csv
from kernelbot.report.terminal import terminal

FORMATS = ("table", "markdown", "json", "csv", "html")


def rendered(result: Result, format: str, width: int = 100) -> Iterable[bytes]:
    """In pieces of UTF-8. A table has colours, and sentences of `width`."""
    match format:
        case "json":
            return as_json(result)
        case "csv":
            return pairs_csv(result.pairs, result.findings)
        case "markdown":
            return [markdown(result).encode()]
        case "html":
            from kernelbot.report.html import html  # Importing jinja2 takes longer than a small diff.

            return [html(result).encode()]
    return [terminal(result, width).encode()]
