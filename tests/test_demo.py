import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import ROOT
from tests.support.manual import PAGES, quotes


def demo(*options, path, example="fortran"):
    environment = os.environ | {"PATH": os.pathsep.join([str(Path(sys.executable).parent), path])}
    command = [ROOT / "examples" / example / "demo", *options]
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=True)


def without_compilers():
    folders = os.get_exec_path()
    return os.pathsep.join(f for f in folders if not any(shutil.which(n, path=f) for n in ("amdflang", "gpu-flang")))


def statuses(run):
    return sorted((pair["head"]["line"], pair["status"]) for pair in json.loads(run.stdout)["pairs"])


EXPECTED = [(11, "regressed"), (29, "added"), (34, "unchanged"), (39, "unchanged")]


def test_without_a_compiler_the_demo_diffs_the_shipped_binaries_and_says_so():
    run = demo("--format", "json", path=without_compilers())

    assert "shipped binaries" in run.stderr
    assert statuses(run) == EXPECTED


@pytest.mark.needs("gpu-flang", "make")
def test_with_a_compiler_the_demo_builds_and_names_the_array():
    run = demo("--format", "markdown", path=os.environ["PATH"])

    assert "shipped binaries" not in run.stderr
    assert "gained 520 B of scratch in its own variables, with the new private array `weights(-31:32)`" in run.stdout


@pytest.mark.needs("llvm-objdump-22")
def test_the_timing_demo_opens_with_the_comment_in_the_readme():
    report = demo("--format", "markdown", path=os.environ["PATH"], example="timing").stdout

    assert quotes("README", "\n".join(report.splitlines()[:3]))


@pytest.mark.needs("capped-flang", "make")
def test_the_cliffs_demo_gives_the_manuals_heading_and_its_line_to_paste():
    report = demo("--format", "markdown", path=os.environ["PATH"], example="cliff").stdout.splitlines()

    page = PAGES["how-it-works"].read_text().splitlines()
    assert f"> {report[0]}" in page
    assert f"> {next(line for line in report if line.startswith('LDFLAGS'))}" in page
