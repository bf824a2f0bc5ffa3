"""Each case through `kernelbot compare`, against the answers in expected.json."""

import json
import re
from pathlib import Path

import pytest

from kernelbot.report.markdown import markdown
from tests.support import commit, kernelbot
from tests.support.results import load

HERE = Path(__file__).parent
ANSWERS = json.loads((HERE / "expected.json").read_text())
UNSURPRISING = {"regression", "kernel-count-changed", "kernel-set-changed"}
WITH_HEADERS = (
    "lambda-edited", "lambda-shifted", "function-as-argument", "enum-argument", "merged-into-template", "waves-hint",
)  # fmt: skip
STAND_IN = re.compile(r'^(#define __\w+__|struct dim3|extern "C" int \w*hip|typedef float float\d).*', re.MULTILINE)


def with_real_headers(path):
    """Every line keeps its number."""
    text = re.sub("#define __global__.*", "#include <hip/hip_runtime.h>", path.read_text())
    return STAND_IN.sub("", text).replace("gpu-hip", "hipcc")


def compared(name, folder, read=Path.read_text):
    repository, files = folder / "repository", {}
    for side in "base", "head":
        tree = HERE / "cases" / name / side
        files = dict.fromkeys(files) | {str(p.relative_to(tree)): read(p) for p in tree.rglob("*") if p.is_file()}
        commit(repository, files, side)
    flags = "--base", "HEAD~1", "--head", "HEAD", "--build", "sh build.sh", "--binaries", "app", "--stabilize", "off"
    done = kernelbot("compare", *flags, "-o", folder / "result.json", cwd=repository)
    assert (folder / "result.json").exists(), done.stderr
    return load(folder / "result.json")


@pytest.mark.needs("gpu-flang", "gpu-clang", "gpu-hip", "capped-clang", "fypp")
@pytest.mark.parametrize("name", ANSWERS)
def test_the_report_names_the_cause(name, tmp_path):
    check(compared(name, tmp_path), ANSWERS[name])


@pytest.mark.needs("git")
@pytest.mark.parametrize("name", WITH_HEADERS)
def test_it_does_so_with_real_hip_headers(name, tmp_path, real_hip):
    check(compared(name, tmp_path, with_real_headers), ANSWERS[name])


def check(result, expected):
    print(report := markdown(result))
    wanted = set(expected.get("findings", ()))
    loud = {finding.code for finding in result.findings if finding.severity != "advice"}
    matched = [pair for pair in result.pairs if pair.base and pair.head]

    assert result.verdict in expected["verdict"]
    assert wanted <= {finding.code for finding in result.findings}
    assert loud <= wanted | UNSURPRISING | set(expected.get("may", ()))
    assert [text for text in expected.get("says", ()) if not re.search(text, report, re.IGNORECASE)] == []
    assert [text for text in expected.get("never", ()) if re.search(text, report, re.IGNORECASE)] == []
    assert "improved" not in {pair.status for pair in matched}
    if "edited" in expected:
        edited = [pair.head.symbol for pair in matched if pair.edited]
        assert len(edited) == len(expected["edited"])
        assert all(any(part in symbol for symbol in edited) for part in expected["edited"])
    if "through" in expected:
        assert expected["through"] in {edit.file for pair in matched for edit in pair.edited_through}
    assert expected.get("code_size", {}).items() <= {pair.head.symbol: pair.head.code_size for pair in matched}.items()
    if result.verdict == "pass":
        assert report.partition("<details>")[0].strip().count("\n") == 0
