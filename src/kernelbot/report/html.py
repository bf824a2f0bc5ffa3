"""One page that needs no network: its style, script and data are inside it."""

import base64
import hashlib
import zlib
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.resources import files
from typing import NamedTuple

import jinja2
import msgspec
from markupsafe import Markup

from kernelbot.model.result import Finding, Result
from kernelbot.model.text import plain
from kernelbot.report import times
from kernelbot.report.explorer import of_result, of_scan, prose
from kernelbot.report.headline import around_lead, title
from kernelbot.report.inventory import Inventory
from kernelbot.report.links import NO_LINKS, Links
from kernelbot.report.outline import outline
from kernelbot.report.records import json_of
from kernelbot.report.table import percent

_STYLES = ("result.css", "explorer/explorer.css")
# A script may use at its top level only what those before it define.
_SCRIPTS_WITHOUT_KERNELS = ("tables.js", "explorer/dom.js")
_SCRIPTS = _SCRIPTS_WITHOUT_KERNELS + tuple(
    f"explorer/{name}.js"
    for name in ("data", "address", "charts", "filters", "families", "overview", "table", "kernel", "main")
)
_TOLD_BY_HEADS_LOG = ("build-failed", "device-runtime-symbol", "binary-missing", "run-failed", "not-timed")
_LARGEST_PLAIN_DATA = 1_000_000  # Bytes.


class Embedded(NamedTuple):
    """A report for another page to hold. Its script is in its body, and that page's policy must allow it."""

    body: Markup
    style: str
    script: str


def asset(name: str) -> str:
    """A file of `templates`, or as `explain:page.css` one of another package's.

    `base.css` holds the colours, type and tables that every page shares.
    """
    package, _, name = name.rpartition(":")
    return (files(f"kernelbot.{package or 'report'}") / "templates" / name).read_text(encoding="utf-8")


def page(
    template: str, *, title: str, styles: Sequence[str] = (), scripts: Sequence[str] = (), **values: object
) -> str:
    """A whole page from a template that extends `page.html`. All the names are of assets.

    The style sheets follow `base.css`. The scripts are joined into one module, which runs once the body is there.
    """
    return str(_render(template, styles, scripts, {"title": title, **values}).body)


def html(result: Result, links: Links = NO_LINKS) -> str:
    return str(_result(result, links, bare=False).body)


def embedded(result: Result, links: Links) -> Embedded:
    return _result(result, links, bare=True)


def time_table(result: Result) -> Markup:
    """What its run measured, for a page that holds the style of an `embedded` report."""
    measured = _environment().from_string('{% from "times.html" import measured %}{{ measured(timing, kernels) }}')
    return Markup(measured.render(timing=result.timing, kernels=times.timed_kernels(result)))


def html_scan(report: Inventory) -> str:
    return page(
        "scan.html", title=report.heading, styles=_STYLES, scripts=_SCRIPTS, report=report, data=of_scan(report)
    )


def page_around(result: Result, template: str, **values: object) -> str:
    """From a template that extends `result.html`."""
    return str(_result(result, NO_LINKS, template, bare=False, **values).body)


def _result(result: Result, links: Links, template: str = "result.html", *, bare: bool, **more: object) -> Embedded:
    report = outline(result, links)
    values = {
        "title": title(result),
        "result": result,
        "report": report,
        "links": links,
        "data": of_result(report.context),
        **more,
    }
    return _render(template, _STYLES, _SCRIPTS if result.pairs else _SCRIPTS_WITHOUT_KERNELS, values, bare=bare)


def _render(
    template: str, styles: Sequence[str], scripts: Sequence[str], values: Mapping[str, object], *, bare: bool = False
) -> Embedded:
    style, script = "\n".join(map(asset, ["base.css", *styles])), "\n".join(map(asset, scripts))
    policy = f"default-src 'none'; style-src {digest(style)}; script-src {digest(script)}"
    frame = {"style": Markup(style), "script": Markup(script), "policy": policy, "bare": bare}
    return Embedded(Markup(_environment().get_template(template).render({**values, **frame})), style, script)


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(asset),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"plain": plain, "prose": _prose, "json": _json, "compact_json": _compact_json}
    environment.globals |= {"times": times, "around_lead": around_lead, "percent": percent, "log_link": _log_link}
    return environment


def _log_link(result: Result, finding: Finding, links: Links) -> str | None:
    """For a finding about a build or a run that failed."""
    if finding.code == "base-build-failed":
        return links.log_of("base")
    if finding.code == "not-measured":
        return links.log_of("base" if result.base.failure and not result.head.failure else "head")
    if finding.code == "not-timed" and result.timing and result.timing.base_failure:
        return links.log_of("base")
    return links.log_of("head") if finding.code in _TOLD_BY_HEADS_LOG else None


def _json(data: object) -> Markup:
    """For a script element, which no string in the data can then end."""
    return Markup(json_of(data).decode().replace("<", "\\u003c"))


def _compact_json(data: object) -> Markup:
    """Large data becomes one string, which data.js inflates. The names of template instances mostly repeat."""
    encoded = msgspec.json.encode(data)
    return _json(zlib.compress(encoded) if len(encoded) > _LARGEST_PLAIN_DATA else msgspec.Raw(encoded))


def _prose(sentence: str) -> Markup:
    parts = prose(sentence)
    return Markup().join(Markup("<code>{}</code>").format(part) if is_code else part for part, is_code in parts)


def digest(text: str) -> str:
    """The source by which a content security policy allows an inline style or script."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
