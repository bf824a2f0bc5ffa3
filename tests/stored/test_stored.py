"""What a release stored opens in every later one. The files here are never rewritten."""

import json
import tomllib
from pathlib import Path

import msgspec
import pytest

from kernelbot.compare.judge import judge
from kernelbot.github.state import recover
from kernelbot.service import config
from kernelbot.settings import file
from kernelbot.settings.schema import Policy
from tests.support import ROOT, kernelbot
from tests.support.results import holds, load

STORED = Path(__file__).parent
RESULT = load(STORED / "result-1.json")


@pytest.mark.parametrize("name", sorted(path.name for path in STORED.glob("*.json")))
def test_a_document_opens_whole(name):
    command = "scan" if name.startswith("scan") else "render"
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
    assert judge(RESULT, file.load(STORED / "settings-1.toml").policy).verdict == "pass"


def test_what_release_1_1_stored_keeps_its_meaning():
    result = load(STORED / "result-1-release-1.1.json")
    state = recover((STORED / "check-state-1-release-1.1.txt").read_text())
    policy = file.load(STORED / "settings-1-release-1.1.toml").policy

    assert [finding.code for finding in judge(result, Policy()).findings] == ["callee-regressed"]
    assert (judge(result, Policy(), state.acceptance).verdict, judge(result, policy).verdict) == ("warn", "warn")
    assert any("520 B" in line for line in state.owed)


def test_what_release_1_2_stored_keeps_its_meaning():
    result = load(STORED / "result-1-release-1.2.json")
    state = recover((STORED / "check-state-1-release-1.2.txt").read_text())

    findings = {finding.code: finding for finding in judge(result, Policy()).findings}

    assert (findings["image-wide-shift"].metric, findings["profile-unmatched"].severity) == ("lds", "advice")
    assert result.head.incremental
    assert (state.status, state.verdict) == (True, "fail")


def test_what_release_1_3_stored_keeps_its_meaning():
    result = load(STORED / "result-1-release-1.3.json")

    def slower(policy):
        return [result.pairs[at].head.symbol for finding in judge(result, policy).findings for at in finding.pairs]

    assert sorted(slower(Policy())) == ["slower_10", "slower_25", "slower_launched_twice", "slower_stride"]
    assert slower(file.load(STORED / "settings-1-release-1.3.toml").policy) == ["slower_stride"]


def as_json(value):
    return json.loads(msgspec.json.encode(value))


@pytest.mark.parametrize("path", sorted(STORED.glob("operator-*.toml")), ids=lambda path: path.name)
def test_an_operators_file_opens_whole(path):
    assert holds(as_json(config.load(path)), tomllib.loads(path.read_text()))
