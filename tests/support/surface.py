"""Lists the public surface, one line for each thing. `python -m tests.support.surface` prints it."""

import inspect
import re
from importlib import import_module
from pathlib import Path

import click
import msgspec
import yaml

import kernelbot
from kernelbot import api, cli
from kernelbot.model.bisection import Bisection
from kernelbot.model.explanation import Explanation
from kernelbot.model.findings import KINDS
from kernelbot.model.result import Result
from kernelbot.model.snapshot import Snapshot
from kernelbot.service.config import Config
from kernelbot.settings.schema import Settings

PACKAGE = Path(kernelbot.__file__).parent


def commands():
    for name in cli.COMMANDS:
        yield f"command {name}"
        for parameter in getattr(import_module(f"kernelbot.cli.{name}"), name).params:
            if isinstance(parameter, click.Option) and not parameter.hidden:
                yield from (f"flag {name} {flag}" for flag in (*parameter.opts, *parameter.secondary_opts))


def action():
    described = yaml.safe_load((PACKAGE.parents[1] / "action.yml").read_text())
    yield from (f"input {name} {spec.get('default', '')}".strip() for name, spec in described["inputs"].items())
    yield from (f"output {name}" for name in described["outputs"])


def keys(prefix, kind):
    """Those of a document or a settings file at every depth, and the words that each can take."""
    if isinstance(kind, msgspec.inspect.StructType):
        for field in kind.fields:
            yield f"{prefix}.{field.encode_name}"
            yield from keys(f"{prefix}.{field.encode_name}", field.type)
    yield from (f"{prefix} = {value}" for value in getattr(kind, "values", ()))
    inner = [getattr(kind, name, None) for name in ("item_type", "value_type", "type")]
    for each in filter(None, [*inner, *getattr(kind, "types", ())]):
        yield from keys(prefix, each)


def service():
    source = "".join(path.read_text() for path in (PACKAGE / "service").rglob("*.py"))
    named = re.findall(r'(?:"KERNELBOT_|value\(")([A-Z_]+)"', source)
    yield from (f"variable KERNELBOT_{name}" for name in named)
    yield from (f"route {verb} {path}" for verb, path in re.findall(r'routes\.(get|post)\("(/[^"]*)"\)', source))


def findings():
    yield from (f"finding {code}" for code in KINDS)


def functions():
    for name in api.__all__:
        yield f"api {name}"
        parameters = inspect.signature(getattr(api, name)).parameters if name.islower() else {}
        yield from (f"api {name} {each.name} {each.kind.name.lower()}" for each in parameters.values())


def surface():
    documents = {"scan": Snapshot, "result": Result, "settings": Settings, "operator": Config}
    documents |= {"explanation": Explanation, "bisection": Bisection}
    listed = [line for name, kind in documents.items() for line in keys(name, msgspec.inspect.type_info(kind))]
    return {*commands(), *action(), *listed, *service(), *findings(), *functions()}


if __name__ == "__main__":
    print(*sorted(surface()), sep="\n")
