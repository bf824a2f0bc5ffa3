"""One page that needs no network: its style, script and data are inside it."""

import base64
import hashlib
from importlib.resources import files

import jinja2
import msgspec
from markupsafe import Markup

from kernelbot.model.result import Result
from kernelbot.report.explorer import explorer
from kernelbot.report.headline import title
from kernelbot.report.inventory import Inventory
from kernelbot.report.links import NO_LINKS, Links
from kernelbot.report.outline import outline
from kernelbot.report.sections import Context
from kernelbot.report.text import plain, spans


def asset(name: str) -> str:
    """A file of `templates`. `base.css` holds the colours, type and tables that every page shares."""
    return (files("kernelbot.report") / "templates" / name).read_text(encoding="utf-8")


def html(result: Result, links: Links = NO_LINKS) -> str:
    data = msgspec.json.encode(explorer(Context.of(result, links))).decode()
    return _page(
        "result.html",
        style=asset("base.css") + asset("result.css"),
        script=asset("charts.js") + asset("result.js"),
        title=title(result),
        result=result,
        report=outline(result, links),
        links=links,
        # No string in the data can then end its element.
        data=Markup(data.replace("<", "\\u003c")),
    )


def html_scan(report: Inventory) -> str:
    return _page("scan.html", style=asset("base.css"), script="", title=report.heading, report=report)


def _page(template: str, *, style: str, script: str, **values: object) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(asset),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"plain": plain, "prose": _prose}
    policy = f"default-src 'none'; style-src {_digest(style)}; script-src {_digest(script)}"
    return environment.get_template(template).render(values, style=Markup(style), script=Markup(script), policy=policy)


def _prose(prose: str) -> Markup:
    parts = spans(plain(prose, 5000))
    return Markup().join(Markup("<code>{}</code>").format(part) if is_code else part for part, is_code in parts)


def _digest(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
