"""Types each page's `console` blocks into a shell, and holds the output against the page. `...` matches any text."""

import doctest
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import ROOT, git, kernelbot
from tests.support.manual import PAGES, blocks, quotes

pytestmark = pytest.mark.needs("gpu-flang", "make")

STAND_INS = {"docker": "exit 0", "podman": "exit 1", "apptainer": "exit 1", "srun": 'exec "$@"'}
ENDED = "<ended with {}>"


@pytest.fixture(autouse=True)
def machine(tmp_path, monkeypatch):
    """A reader's machine, with stand-ins for the programs that would reach beyond the test."""
    (programs := tmp_path / "bin").mkdir()
    for name, script in STAND_INS.items():
        (programs / name).write_text(f"#!/bin/sh\n{script}\n")
        (programs / name).chmod(0o755)
    monkeypatch.setenv("PATH", os.pathsep.join([str(programs), str(Path(sys.executable).parent), os.environ["PATH"]]))
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("COLUMNS", "100")


@pytest.fixture
def example(tmp_path):
    subprocess.run([ROOT / "examples/fortran/start", tmp_path / "solver"], check=True)
    return tmp_path / "solver"


def follow(page, folder):
    steps = re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", "".join(blocks(page, "console")), re.MULTILINE)
    script = "".join(f'{command} 2>&1\necho "{ENDED.format("$?")}"\n' for command, _ in steps)
    typed = subprocess.run(["bash", "-c", script], cwd=folder, capture_output=True, text=True, check=True)
    outcomes = re.findall("(.*?)" + ENDED.format(r"(\d+)") + "\n", typed.stdout, re.DOTALL)

    assert steps
    for (command, shown), (printed, status) in zip(steps, outcomes, strict=True):
        assert doctest.OutputChecker().check_output(shown, printed, doctest.ELLIPSIS), f"$ {command}\n{printed}"
        is_verdict = command.startswith("kernelbot compare")
        assert int(status) == (1 if is_verdict and "FAIL:" in shown else 0), f"$ {command}\n{printed}"


def test_the_first_hour_from_the_top_of_a_clone(tmp_path):
    (clone := tmp_path / "kernelbot").mkdir()
    (clone / "examples").symlink_to(ROOT / "examples")

    follow("first-hour", clone)


@pytest.mark.parametrize("page", [page for page in PAGES if page != "first-hour" and blocks(page, "console")])
def test_a_guide_in_the_examples_repository(page, example):
    follow(page, example)


def test_a_red_check_opens_with_the_real_comment(example):
    git(example, "switch", "smoothing")

    report = kernelbot("compare", "--base", "main", "--format", "markdown", cwd=example).stdout

    assert "regressed" in report
    assert quotes("red-check", report.partition("\n2 unchanged")[0])
