"""Lists the commands, flags, inputs, variables and routes that the manual has to name."""

import re
from importlib import import_module
from pathlib import Path

import click
import yaml

import kernelbot
from kernelbot import cli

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


def service():
    source = "".join(path.read_text() for path in (PACKAGE / "service").rglob("*.py"))
    named = re.findall(r'(?:"KERNELBOT_|value\(")([A-Z_]+)"', source)
    yield from (f"variable KERNELBOT_{name}" for name in named)
    yield from (f"route {verb} {path}" for verb, path in re.findall(r'routes\.(get|post)\("(/[^"]*)"\)', source))
