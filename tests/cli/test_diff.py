"""`diff` and `render`."""

import csv
import io
import json

import pytest
from msgspec.structs import replace

from kernelbot.binary.scan import scan
from kernelbot.builds.stabilize import mark
from kernelbot.model import documents
from kernelbot.settings.schema import DEFAULT_STABILIZE_OPTION
from tests.support import case, kernelbot

GROWS = case("scratch-grows")
LENIENT = '[policy.allow]\nscratch = "any"\noccupancy = "any"\nvgpr-spills = "any"\n'


def result(*arguments, cwd=None):
    return json.loads(kernelbot("diff", *arguments, "--format", "json", cwd=cwd).stdout)


@pytest.mark.parametrize(
    ("name", "code", "opening"),
    [
        ("lines-shifted", 0, "PASS: No GPU kernel regressed · 3 unchanged"),
        (
            "kernel-inserted",
            0,
            "WARN: No GPU kernel regressed, with 1 warning: the kernel count changed\n\n"
            "warn: kernel-count-changed\n  Kernel count changed, 3 → 4",
        ),
        ("scratch-grows", 1, "FAIL: 1 GPU kernel regressed"),
    ],
)
def test_exit_code_and_first_lines_give_the_verdict(name, code, opening):
    run = kernelbot("diff", *case(name))

    assert (run.returncode, run.stderr) == (code, "")
    assert run.stdout.startswith(opening)
    assert "\x1b" not in run.stdout


def test_two_builds_without_kernels_are_an_error():
    host_only = case("offload-lost")[1]
    run = kernelbot("diff", host_only, host_only)

    assert run.returncode == 2
    assert run.stdout.startswith("ERROR: GPU kernels were not compared")


def figures(pair):
    """A saved scan has no machine code."""
    return {key: value for key, value in pair.items() if key != "code"}


@pytest.mark.parametrize("name", ["hip-occupancy", "kernel-dropped", "image-wide"])
def test_saved_scans_diff_as_their_binaries_do(name, tmp_path):
    for side, binary in zip(("base", "head"), case(name), strict=True):
        kernelbot("scan", binary, "-o", tmp_path / f"{side}.json")
    direct, saved = result(*case(name)), result("base.json", "./head.json", cwd=tmp_path)

    assert [saved[side].pop("label") for side in ("base", "head")] == ["base.json", "./head.json"]
    assert [direct[side].pop("label") for side in ("base", "head")] == list(map(str, case(name)))
    assert [figures(pair) for pair in saved["pairs"]] == [figures(pair) for pair in direct["pairs"]]
    assert (saved["verdict"], saved["head"]) == (direct["verdict"], direct["head"])
    assert {finding["code"] for finding in saved["findings"]} >= {finding["code"] for finding in direct["findings"]}


def test_flag_is_applied_only_where_the_image_proves_it(tmp_path):
    snapshot = scan([GROWS[1]])
    marked = (replace(snapshot.binaries[0], marks=(mark(DEFAULT_STABILIZE_OPTION),)),)
    (tmp_path / "head.json").write_bytes(documents.encode(replace(snapshot, binaries=marked)))

    assert result(*GROWS)["stabilize"] == {"option": None, "base": "unknown", "head": "unknown"}
    assert result(GROWS[0], tmp_path / "head.json")["stabilize"] == {
        "option": DEFAULT_STABILIZE_OPTION,
        "base": "unknown",
        "head": "applied",
    }


def test_policy_comes_from_the_current_folder_unless_a_file_is_named(tmp_path):
    (tmp_path / ".kernelbot.toml").write_text(LENIENT)
    (tmp_path / "strict.toml").write_text("")

    assert kernelbot("diff", *GROWS, cwd=tmp_path).returncode == 0
    assert kernelbot("diff", *GROWS, "--config", "strict.toml", cwd=tmp_path).returncode == 1


def test_profile_is_relative_to_the_settings_file_and_the_flag_overrides_it(tmp_path):
    symbol = scan([case("if-clause")[0]]).kernels[0].symbol
    (tmp_path / "ci").mkdir()
    (tmp_path / "ci/gate.toml").write_text('profile = "stats.csv"')
    for file, share in (("ci/stats.csv", 75), ("other.csv", 25)):
        lines = [
            "Name,Calls,TotalDurationNs,Percentage",
            f"{symbol},1,{share},{share}",
            f"copy,1,{100 - share},{100 - share}",
        ]
        (tmp_path / file).write_text("\n".join(lines))
    arguments = *case("if-clause"), "--config", "ci/gate.toml"

    assert result(*arguments, cwd=tmp_path)["pairs"][0]["share"] == 75
    assert result(*arguments, "--profile", "other.csv", cwd=tmp_path)["pairs"][0]["share"] == 25


@pytest.mark.parametrize("side", ["base", "head"])
def test_unreadable_input_replaces_the_earlier_result_with_an_error(side, tmp_path):
    (tmp_path / "cut").write_bytes(GROWS[0].read_bytes()[:3000])
    kernelbot("diff", *case("lines-shifted"), "-o", "result.json", cwd=tmp_path)
    sides = {"base": GROWS[0], "head": GROWS[1], side: "cut"}
    run = kernelbot("diff", *sides.values(), "-o", "result.json", cwd=tmp_path)
    written = json.loads((tmp_path / "result.json").read_text())

    assert (run.returncode, run.stdout) == (2, "")
    assert run.stderr.startswith("kernelbot: cut")
    assert (written["verdict"], written[side]["failure"]["cause"], written["pairs"]) == ("error", "unreadable", [])
    assert written["kernel_count"][side] is None


@pytest.mark.parametrize("option", ["--config", "--profile"])
def test_unreadable_settings_or_profile_leave_no_earlier_result(option, tmp_path):
    (tmp_path / "report.md").write_text("No GPU kernel regressed")
    run = kernelbot("diff", *GROWS, option, "absent", "-o", "report.md", cwd=tmp_path)

    assert run.returncode == 2
    assert "absent cannot be read" in run.stderr
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("output", "message"),
    [("base.json", "also an input"), ("absent/result.json", "does not exist"), ("/dev/full", "No space left")],
)
def test_bad_output_is_refused_and_loses_nothing(output, message, tmp_path):
    kernelbot("scan", GROWS[0], "-o", tmp_path / "base.json")
    before = (tmp_path / "base.json").read_bytes()
    run = kernelbot("diff", "base.json", GROWS[1], "-o", output, cwd=tmp_path)

    assert run.returncode == 2
    assert message in run.stderr
    assert (tmp_path / "base.json").read_bytes() == before


@pytest.mark.parametrize(
    ("file", "opening"),
    [("r.md", "### ❌"), ("r.JSON", "{"), ("r.csv", "status,"), ("r.html", "<!doctype html>"), ("r.txt", "FAIL")],
)
def test_render_gives_what_diff_would_have_in_the_format_of_the_extension(file, opening, tmp_path):
    kernelbot("diff", *GROWS, "-o", tmp_path / "saved.json")
    kernelbot("diff", *GROWS, "-o", tmp_path / f"direct-{file}")
    run = kernelbot("render", "saved.json", "-o", file, cwd=tmp_path)

    assert (run.returncode, run.stdout) == (0, "")
    assert (tmp_path / file).read_text().startswith(opening)
    assert (tmp_path / file).read_text() == (tmp_path / f"direct-{file}").read_text()


def test_render_refuses_a_saved_scan(tmp_path):
    kernelbot("scan", GROWS[0], "-o", tmp_path / "scan.json")
    run = kernelbot("render", tmp_path / "scan.json")

    assert run.returncode == 2
    assert "is not a result" in run.stderr


def test_csv_has_both_sides_of_every_pair():
    rows = list(csv.DictReader(io.StringIO(kernelbot("diff", *case("kernel-swapped"), "--format", "csv").stdout)))

    assert {row["name"]: (row["status"], row["base_scratch"], row["head_scratch"]) for row in rows} == {
        "m_flow::step": ("unchanged", "0", "0"),
        "m_flow::damp": ("removed", "0", ""),
        "m_flow::rotate": ("added", "", "0"),
    }
