"""What `explain --base` leads with, and what it sets against the source."""

import json
import os
import shlex
import subprocess
import sys

import pytest

from tests.support import ROOT, SOURCES, commit, kernelbot
from tests.support.explained import explained
from tests.support.projects import settings
from tests.support.timing import launching, tracer_on_path

pytestmark = pytest.mark.needs("gpu-flang", "gpu-clang", "gpu-hip")

CAUSES = ROOT / "tests/causes/cases"
STENCIL = "_Z7stencilPVKdPd"
SETTINGS = {"build": "sh build.sh", "binaries": ["app"], "stabilize": "off"}


def repository(folder, case, **more):
    """The base is at HEAD~."""
    for side in "base", "head":
        files = {path.name: path for path in (case / side).iterdir()}
        commit(folder / "project", files | {".kernelbot.toml": settings(**SETTINGS | more)}, side)
    return folder / "project"


def of_change(project, name):
    explanation = explained(name, "--base", "HEAD~", cwd=project)
    return explanation["kernels"][0], explanation["notes"]


def frames(side):
    return {function["name"]: (function["frame"], function["spill_bytes"]) for function in side["functions"]}


def test_spills_in_a_callee_lead_to_that_function_and_its_loop(tmp_path):
    kernel, notes = of_change(repository(tmp_path, CAUSES / "callee-spills-hidden"), "flow::k")

    assert notes == []
    assert kernel["answer"][0].startswith(kernel["findings"][0]["message"])
    assert "in the spills of `util::relax` (util.f90:3)" in kernel["answer"][1]
    assert frames(kernel["head"])["util::relax"][1] - frames(kernel["base"])["util::relax"][1] > 2000
    in_loop = kernel["head"]["spills"][0]
    assert (in_loop["function"], in_loop["depth"], in_loop["file"]) == ("util::relax", 1, "util.f90")
    assert min(in_loop["stores"], in_loop["reloads"]) > 50


def test_a_private_array_is_named_with_its_declaration(tmp_path):
    kernel, _ = of_change(repository(tmp_path, SOURCES / "scratch-grows"), "step")

    assert "`w(512)` (4,096 B, declared at flow.f90:7 as `real(8) :: w(512)`)" in kernel["answer"][1]
    assert " ".join(kernel["answer"]).count("Shrink") == 1
    assert kernel["head"]["kernel"]["line"] == 16
    assert [(array["name"], array["size"]) for array in kernel["head"]["arrays"]] == [("w(512)", 4096)]


def test_lost_waves_lead_to_the_peak_and_to_where_its_values_were_loaded(tmp_path):
    project = repository(tmp_path, SOURCES / "hip-occupancy")
    printed = kernelbot("compare", "--base", "HEAD~", cwd=project).stdout
    [command] = [
        line[line.index("kernelbot explain") :] for line in printed.splitlines() if "kernelbot explain" in line
    ]

    kernel = explained(*shlex.split(command)[2:], cwd=project)["kernels"][0]

    assert kernel["name"] == "stencil"
    assert "VGPRs are live at kernels.hip:27" in kernel["answer"][1]
    assert "hold `c` and were loaded at kernels.hip:25" in " ".join(kernel["answer"])
    assert "would gain a wave" in " ".join(kernel["answer"])
    for side, width in ("base", 48), ("head", 180):
        fullest = kernel[side]["pressure"][0]
        assert (fullest["file"], fullest["line"]) == ("kernels.hip", 27)
        assert min(2 * width, 250) <= fullest["vgpr"] <= kernel[side]["kernel"]["vgpr"]
    assert [row["text"].strip() for row in kernel["source"] if row["edited"] and row["line"]] == [
        "constexpr int width = 180;"
    ]
    assert kernel["assembly"][0]["title"].startswith("kernels.hip:2")


@pytest.mark.needs("fypp")
def test_lines_are_the_templates_and_not_the_generated_files(tmp_path):
    kernel, _ = of_change(repository(tmp_path, CAUSES / "for-expansion-hides-scratch"), "m1::k")

    assert "`w(100)` (800 B, declared at m.fpp:6" in kernel["answer"][1]
    assert {line["file"] for line in kernel["head"]["pressure"]} == {"m.fpp"}
    assert "w(q) = b(i)*q" in [row["text"].strip() for row in kernel["source"] if row["vgpr"]]


def test_scratch_beside_a_dynamic_stack_is_never_called_unchanged(tmp_path):
    kernel, _ = of_change(repository(tmp_path, CAUSES / "dynamic-stack-hides-growth"), "m1::k")

    assert "cannot be compared" in kernel["answer"][0]
    assert "no more scratch" not in " ".join(kernel["answer"])
    assert "sizes `w(64*m)`" in " ".join(kernel["answer"])


def test_a_finding_leads_where_no_counter_moved(tmp_path):
    kernel, _ = of_change(repository(tmp_path, CAUSES / "atomic-cas"), "deposit")

    assert "compare-and-swap" in kernel["answer"][0]
    assert any("cmpswap" in one["text"] and not one["base"] for one in kernel["assembly"][0]["instructions"])


@pytest.mark.parametrize(
    ("case", "name", "code"), [("image-wide", "advect", "image-wide-shift"), ("shared-registers", "smooth", None)]
)
def test_an_untouched_kernel_is_not_blamed_for_what_moved_it(tmp_path, case, name, code):
    project = repository(tmp_path, SOURCES / case)
    compared = json.loads(kernelbot("compare", "--base", "HEAD~", "--format", "json", cwd=project).stdout)
    [finding] = [one for one in compared["findings"] if one["code"] == (code or case)]

    kernel, _ = of_change(project, name)

    reported, own = kernel["answer"]
    assert reported == f"{finding['message']} {finding['advice']}"
    assert own.endswith("The change did not reach its source, so there is nothing to rewrite in it.")
    assert kernel["edits"] == []


def test_a_cause_comes_before_its_symptom(tmp_path):
    kernel, _ = of_change(repository(tmp_path, CAUSES / "launch-bound-dropped"), "fold")

    assert "rose from 256 to 1,024" in kernel["answer"][0]
    assert "B of scratch" in kernel["answer"][1]


def test_waves_that_were_traded_for_spills_are_shown_with_the_gain(tmp_path):
    kernel, _ = of_change(repository(tmp_path, CAUSES / "thread-limit-fixed"), "sums")

    assert "gave up waves and stopped spilling" in kernel["answer"][0]
    assert "down from 4" in kernel["answer"][1]
    assert any("B less scratch" in sentence for sentence in kernel["answer"])


def test_counters_that_line_tables_moved_are_pointed_out(tmp_path):
    lighter = "case $CCC_OVERRIDE_OPTIONS in *line-tables*) sed -i s/180/90/ kernels.hip; esac; sh build.sh"
    _, notes = of_change(repository(tmp_path, SOURCES / "hip-occupancy", build=lighter), "stencil")

    assert notes[0].startswith("Line tables changed the code of `stencil` in the head: ")


def test_the_gated_build_stands_in_for_one_that_fails_with_line_tables(tmp_path):
    failing = "case $CCC_OVERRIDE_OPTIONS in *line-tables*) exit 1; esac; sh build.sh"
    kernel, notes = of_change(repository(tmp_path, SOURCES / "hip-occupancy", build=failing), "stencil")

    assert "VGPRs are live at once" in " ".join(kernel["answer"])
    assert [note.partition(":")[0] for note in notes] == [
        f"The {side} is shown without its lines, since its build with line tables failed" for side in ("head", "base")
    ]


def test_head_is_explained_alone_when_the_base_does_not_build(tmp_path):
    only_head = "grep -q 180 kernels.hip && sh build.sh"
    kernel, notes = of_change(repository(tmp_path, SOURCES / "hip-occupancy", build=only_head), "stencil")

    assert kernel["base"] is None
    assert "The base has no such kernel." not in kernel["answer"]
    assert notes[0].startswith("Only head is shown, since the base did not build")


def test_head_that_does_not_build_is_an_error_with_the_compilers_words(tmp_path):
    project = repository(tmp_path, SOURCES / "hip-occupancy")
    (project / "kernels.hip").write_text("not a program\n")

    done = kernelbot("explain", "stencil", "--base", "HEAD~", cwd=project)

    assert (done.returncode, done.stdout) == (2, "")
    assert "kernels.hip:1:1: error" in done.stderr


def test_offered_command_holds_no_secret_and_times_both_commits(tmp_path):
    project, run = repository(tmp_path, SOURCES / "hip-occupancy"), "TOKEN=hunter2; " + launching({STENCIL: 500})
    tracer = tracer_on_path(tmp_path / "bin")
    printed = kernelbot("compare", "--base=HEAD~", "--run", run, cwd=project, env=tracer).stdout
    command = f"{shlex.quote(sys.executable)} -m {printed.splitlines()[-1].strip()} --target gfx90a"

    said = subprocess.check_output(command, shell=True, cwd=project, env=os.environ | tracer | {"RUN": run}, text=True)

    assert "hunter2" not in printed + said
    assert "`stencil` is no slower than the policy allows: 5.00 → 5.00 ms" in said
    assert "Time in each run" in said
