"""One page that needs no network: its style, script and data are inside it."""

import base64
import hashlib
from importlib.resources import files
from typing import NamedTuple

import jinja2
import msgspec
from markupsafe import Markup

from kernelbot.model.result import Result
from kernelbot.model.text import plain
from kernelbot.report.explorer import explorer
from kernelbot.report.headline import title
from kernelbot.report.inventory import Inventory
from kernelbot.report.links import NO_LINKS, Links
from kernelbot.report.outline import outline
from kernelbot.report.pairtable import Context
from kernelbot.report.text import spans


class Embedded(NamedTuple):
    """A report for another page to hold. Its script is in its body, and that page's policy must allow it."""

    body: Markup
    style: str
    script: str


def asset(name: str) -> str:
    """A file of `templates`. `base.css` holds the colours, type and tables that every page shares."""
    return (files("kernelbot.report") / "templates" / name).read_text(encoding="utf-8")


def html(result: Result, links: Links = NO_LINKS) -> str:
    return str(_result(result, links, bare=False).body)


def embedded(result: Result, links: Links) -> Embedded:
    return _result(result, links, bare=True)


def _result(result: Result, links: Links, *, bare: bool) -> Embedded:
    style, script = asset("base.css") + asset("result.css"), asset("charts.js") + asset("result.js")
    data = msgspec.json.encode(explorer(Context.of(result, links))).decode()
    text = _page(
        "result.html",
        style=style,
        script=script,
        bare=bare,
        title=title(result),
        result=result,
        report=outline(result, links),
        links=links,
        # No string in the data can then end its element.
        data=Markup(data.replace("<", "\\u003c")),
    )
    return Embedded(Markup(text), style, script)


def html_scan(report: Inventory) -> str:
    return _page("scan.html", style=asset("base.css"), script="", title=report.heading, report=report)


def _page(template: str, *, style: str, script: str, bare: bool = False, **values: object) -> str:
    frame = {"page.html": "{% block body %}{% endblock %}"} if bare else {}
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(lambda name: frame.get(name) or asset(name)),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"plain": plain, "prose": _prose}
    policy = f"default-src 'none'; style-src {digest(style)}; script-src {digest(script)}"
    return environment.get_template(template).render(values, style=Markup(style), script=Markup(script), policy=policy)


def _prose(prose: str) -> Markup:
    parts = spans(plain(prose, 5000))
    return Markup().join(Markup("<code>{}</code>").format(part) if is_code else part for part, is_code in parts)


def digest(text: str) -> str:
    """The source by which a content security policy allows an inline style or script."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
