"""An explanation in each of its formats."""

from kernelbot.explain.markdown import markdown
from kernelbot.explain.terminal import terminal
from kernelbot.model.explanation import Explanation
from kernelbot.report.records import json_of

FORMATS = ("table", "markdown", "json", "html")


def rendered(explanation: Explanation, format: str, width: int) -> bytes:
    """A table has colours, and lines of `width`."""
    match format:
        case "json":
            return json_of(explanation) + b"\n"
        case "markdown":
            return markdown(explanation).encode()
        case "html":
            from kernelbot.explain.html import html  # Importing jinja2 is slow.

            return html(explanation).encode()
    return terminal(explanation, width).encode()
