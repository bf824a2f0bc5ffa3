"""The reference pages name the whole public surface."""

import re

import pytest
from msgspec import Struct

from kernelbot.model import result, snapshot
from kernelbot.model.bisection import Bisection
from kernelbot.model.explanation import Dissected, Explained, Explanation
from kernelbot.model.findings import KINDS
from kernelbot.model.occupancy import LaunchedKernel
from kernelbot.settings.file import parse
from kernelbot.settings.schema import Settings
from tests.support import surface
from tests.support.manual import PAGES, blocks

DOCUMENTS = {
    value
    for module in (snapshot, result)
    for value in vars(module).values()
    if isinstance(value, type) and issubclass(value, Struct) and not value.__struct_config__.array_like
} | {Explanation, Explained, Dissected, Bisection}


def missing(names, *pages):
    """Those that stand in no code span of the pages."""
    spans = " ".join(span for page in pages for span in re.findall(r"`([^`\n]+)`", PAGES[page].read_text()))
    assert names
    return sorted(set(names) - set(re.findall(r"[\w-]+", spans)))


def named(lines, kind, position=1):
    return {line.split()[position] for line in lines if line.startswith(f"{kind} ")}


@pytest.mark.parametrize("document", sorted(DOCUMENTS - {Struct, LaunchedKernel}, key=str))
def test_every_json_key(document):
    assert missing(document.__struct_fields__, "json") == []


def test_every_command_and_flag():
    lines = set(surface.commands())
    settings = {f"--{no}{key}" for key in Settings.__struct_encode_fields__ for no in ("", "no-")}
    flags = named(lines, "flag", 2) - settings

    assert missing(named(lines, "command") | flags, "commands", "service-reference") == []


def test_every_input_and_output_of_the_action():
    lines = set(surface.action())

    assert missing(named(lines, "input") | named(lines, "output"), "action") == []


def test_every_variable_and_route_of_the_service():
    lines = set(surface.service())
    documented = re.findall(r"`(?:POST )?(/[^`?]*)", PAGES["service-reference"].read_text())

    assert missing(named(lines, "variable"), "service-reference") == []
    assert {re.sub("<[^>]*>", "*", route) for route in named(lines, "route", 2)} <= {
        re.sub("[A-Z]+", "*", route) for route in documented
    }


def test_every_setting_has_a_row():
    page = PAGES["settings"].read_text()

    assert [key for key in Settings.__struct_encode_fields__ if f"| `{key}` |" not in page] == ["policy"]


@pytest.mark.parametrize("page", ["settings", "policy", "clusters"])
def test_examples_of_settings_are_valid(page):
    examples = blocks(page, "toml")

    assert examples
    assert all(parse(example.encode()) != Settings() for example in examples)


def test_every_finding_has_its_anchor_and_one_shape():
    shape = r"^### `(.+)`\n.+\n\*\*Fix:\*\* .+$"

    assert sorted(re.findall(shape, PAGES["findings"].read_text(), re.MULTILINE)) == sorted(KINDS)
