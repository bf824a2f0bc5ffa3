"""Turns a template into a response that needs nothing but itself, and may load nothing else."""

import re
from datetime import UTC, datetime
from importlib.resources import files

import jinja2
from flask import url_for
from markupsafe import Markup
from werkzeug import Response

from kernelbot.model.names import readable
from kernelbot.model.text import counted
from kernelbot.report import times
from kernelbot.report.html import Embedded, asset, digest
from kernelbot.report.table import place, spans
from kernelbot.service.web import addresses, timings

HEADERS = {
    "Cache-Control": "private, no-store",
    "Referrer-Policy": "no-referrer",  # The address of a page holds a repository's name.
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
}
_POLICY = "default-src 'none'; img-src data:; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
# A page that a browser restores on Back may be one that its visitor can no longer read, or hold the next one's filters.
_ASK_AGAIN = Markup("onpageshow = event => { if (event.persisted) { document.body.hidden = true; location.reload() } }")
_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
# Control characters, and those that reverse the direction of the text around them.
_UNSEEN = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def render(template: str, *, status: int = 200, report: Embedded | None = None, **values: object) -> Response:
    style = (report.style if report else _BASE_STYLE) + _STYLE
    script = report.script if report else _BASE_SCRIPT
    frame = {"style": Markup(style), "script": Markup(script), "ask_again": _ASK_AGAIN}
    text = _templates.get_template(template).render(values | frame, report=report)
    policy = f"{_POLICY}; style-src {digest(style)}; script-src {digest(script)} {digest(_ASK_AGAIN)}"
    return Response(text, status, HEADERS | {"Content-Security-Policy": policy}, mimetype="text/html")


def _visible(value: object) -> object:
    """Everything that a template prints goes through this, before it is escaped."""
    return _UNSEEN.sub("\ufffd", _COLOUR.sub("", value)) if type(value) is str else value


def _prose(text: str) -> Markup:
    parts = spans(str(_visible(text)))
    return Markup().join(Markup("<code>{}</code>").format(part) if is_code else part for part, is_code in parts)


def _when(moment: float, pattern: str = "%Y-%m-%d %H:%M UTC") -> str:
    return datetime.fromtimestamp(moment, UTC).strftime(pattern)


_BASE_STYLE, _BASE_SCRIPT = asset("base.css"), asset("tables.js")  # A report brings both along.
_STYLE = (files(__package__) / "templates/pages.css").read_text(encoding="utf-8")
_templates = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    finalize=_visible,
    lstrip_blocks=True,
)
_templates.globals |= {"url_for": url_for, "addresses": addresses, "times": times, "timings": timings}
_templates.filters |= {
    "when": _when,
    "day": lambda moment: _when(moment, "%Y-%m-%d"),
    "grouped": "{:,}".format,
    "counted": counted,
    "readable": readable,
    "place": place,
    "prose": _prose,
}
