"""What a release stored opens in every later one. The files here are never rewritten."""

import json
from pathlib import Path

import pytest

from kernelbot.compare.judge import judge
from kernelbot.github.state import recover
from kernelbot.model import documents, settings_file
from kernelbot.model.result import Result
from kernelbot.model.settings import Policy
from tests.support import ROOT, kernelbot

STORED = Path(__file__).parent
RESULT = documents.load(STORED / "result-1.json", Result)


def holds(whole, part):
    """Later releases may add keys."""
    if isinstance(part, dict):
        return all(key in whole and holds(whole[key], value) for key, value in part.items())
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(holds, whole, part))
    return whole == part


@pytest.mark.parametrize(("command", "name"), [("scan", "scan-1.json"), ("render", "result-1.json")])
def test_a_document_opens_whole(command, name):
    written = json.loads(kernelbot(command, STORED / name, "--format", "json").stdout)

    assert holds(written, json.loads((STORED / name).read_text()))


def test_a_saved_scan_still_equals_its_binary():
    run = kernelbot("diff", STORED / "scan-1.json", ROOT / "examples/fortran/binaries/head/solver", "--format", "json")

    assert [pair["status"] for pair in json.loads(run.stdout)["pairs"]] == ["unchanged"] * 4


def test_an_acceptance_still_covers_its_result():
    acceptance = recover((STORED / "check-state-1.txt").read_text()).acceptance

    assert (acceptance.by, acceptance.reason) == ("maintainer", "It is faster.")
    assert (judge(RESULT, Policy()).verdict, judge(RESULT, Policy(), acceptance).verdict) == ("fail", "warn")


def test_settings_keep_their_meaning():
    assert judge(RESULT, settings_file.load(STORED / "settings-1.toml").policy).verdict == "pass"
