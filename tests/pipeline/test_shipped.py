"""When head is built as the project ships it, and what comes of that. test_cliff.py has the compiler itself."""

import pytest

from kernelbot.compare.acceptance import accept, figures
from kernelbot.compare.judge import judge
from kernelbot.model.result import Acceptance
from kernelbot.report import explain_command
from kernelbot.settings.schema import Policy
from tests.support import cliff
from tests.support.projects import codes, settings
from tests.support.results import load


@pytest.fixture
def growing(project):
    """From one count of kernels to another. The record of builds says which had the flag."""

    def make(before, after, *, base_flag=False, head_flag=False, more="", **keys):
        record = f"{cliff.KIND}; echo $(cat side)-$kind >>{project.folder}/builds"
        project.settings |= {"build": f"{record}; {more or ':'}; {cliff.BUILD}", "stabilize": "auto", **keys}
        project.change_both(
            cliff.sources(before, passes_the_flag=base_flag) | {".kernelbot.toml": settings(**project.settings)}
        )
        project.change(cliff.sources(after, passes_the_flag=head_flag))
        return project

    return make


FLAGGED, SHIPPED = ["head-flagged", "base-flagged"], ["head-plain", "base-plain"]


def test_base_without_the_flag_comes_from_the_cache_too(growing):
    project = growing(16, 28)
    assert [project.compare()["verdict"] for _ in range(2)] == ["fail", "fail"]
    assert project.builds() == [*FLAGGED, *SHIPPED, "head-flagged", "head-plain"]


@pytest.mark.parametrize(
    ("before", "after", "mode", "builds", "verdict"),
    [
        (16, 12, "auto", FLAGGED, "warn"),
        (28, 28, "auto", FLAGGED, "pass"),
        (28, 28, "always", FLAGGED + SHIPPED, "warn"),
        (16, 16, "always", [*FLAGGED, "head-plain"], "pass"),
        (16, 28, "never", FLAGGED, "warn"),
    ],
)
def test_when_the_extra_builds_are_made(growing, before, after, mode, builds, verdict):
    project = growing(before, after, **{"as-shipped": mode})
    assert (project.compare()["verdict"], project.builds()) == (verdict, builds)


def test_change_cannot_switch_the_extra_build_off(growing):
    project = growing(16, 28)
    project.change_settings(**{"as-shipped": "never"})
    assert project.compare()["verdict"] == "fail"


@pytest.mark.parametrize(("count", "code"), [(28, "shipped-regression"), (16, "flag-missing-in-project")])
def test_change_that_drops_the_flag(growing, count, code):
    [finding] = growing(count, count, base_flag=True).compare()["findings"]
    assert (finding["code"], "drops the stabilizing flag" in finding["message"]) == (code, True)


def test_head_that_fails_only_without_the_flag_is_an_error(growing):
    result = growing(16, 28, more='test -n "$KERNELBOT_LINK_FLAGS"').compare()
    assert (result["verdict"], codes(result)[0]) == ("error", "not-measured")


def test_base_that_fails_only_without_the_flag_leaves_the_cost_and_no_blame(growing):
    result = growing(16, 28, more='test -n "$KERNELBOT_LINK_FLAGS" || grep head side').compare()
    assert (result["verdict"], codes(result)[-1]) == ("warn", "flag-missing-in-project")
    assert "is not known" in result["findings"][-1]["message"]


def test_extra_builds_go_through_the_launcher_side_by_side(growing, tmp_path):
    meet = f"touch {tmp_path}/$(cat side)-$kind; until ls {tmp_path}/{{base,head}}-$kind; do sleep 0.1; done"
    project = growing(16, 28, more=f'test -n "$LAUNCHED"; {meet}', launcher="env LAUNCHED=1", parallel=True)
    assert codes(project.compare("--timeout", "60s"))[0] == "shipped-regression"


def test_result_is_judged_again_and_accepted_with_no_binary(growing, tmp_path):
    growing(16, 28).compare("-o", tmp_path / "result.json")
    result = load(tmp_path / "result.json")

    assert judge(result, Policy()).findings == result.findings
    assert accept(result, Acceptance("maintainer", "2026-01-01", None, "", figures(result))).verdict == "warn"
    switched_off = judge(result, Policy(severity={"shipped-regression": "off"}))
    assert [finding.code for finding in switched_off.findings] == ["kernel-count-changed", "flag-missing-in-project"]


def test_the_explain_command_looks_at_the_builds_as_shipped(growing, tmp_path):
    growing(16, 28).compare("-o", tmp_path / "result.json")

    assert explain_command.for_worst(load(tmp_path / "result.json")).endswith(" --stabilize off")
