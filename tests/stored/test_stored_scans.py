"""A saved scan equals its own binary in every later release, so the way that fingerprints are made must stay."""

import json
from pathlib import Path

import pytest

from tests.support import ROOT, kernelbot

STORED = Path(__file__).parent
BINARIES = {
    "scan-1.json": ROOT / "examples/fortran/binaries/head/solver",
    "1.3/scan-call-trees.json": STORED / "1.3/call-trees.so",
}


@pytest.mark.parametrize("name", BINARIES)
def test_no_code_seems_changed(name):
    result = json.loads(kernelbot("diff", STORED / name, BINARIES[name], "--format", "json").stdout)

    assert (result["findings"], {pair["status"] for pair in result["pairs"]}) == ([], {"unchanged"})


def test_the_fingerprints_of_call_trees_open_whole():
    saved = STORED / "1.3/scan-call-trees.json"
    kernels = json.loads(kernelbot("scan", saved, "--format", "json").stdout)["kernels"]

    stored = json.loads(saved.read_text())["kernels"]
    assert all(old.items() <= new.items() for old, new in zip(stored, kernels, strict=True))
    assert any(kernel["tree_fingerprint"] != kernel["fingerprint"] for kernel in kernels)
