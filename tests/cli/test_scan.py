import csv
import io
import json
import os
import pty
import re
import shutil
import subprocess
import sys

import pytest

from kernelbot.model import documents
from kernelbot.model.snapshot import Snapshot
from tests.support import case, kernelbot
from tests.support.results import kernel

HIP = case("hip-occupancy")[1]


def saved(folder, kernels):
    (folder / "scan.json").write_bytes(documents.encode(Snapshot(kernels=kernels)))
    return folder / "scan.json"


def tables(*arguments):
    """The rows of the totals and of the worst kernels, as lists of cells."""
    run = kernelbot("scan", *arguments)
    assert (run.returncode, run.stderr) == (0, "")
    _, totals, _, worst, next_step = run.stdout.split("\n\n")
    assert "kernelbot explain" in next_step
    return [[re.split(r"  +", line.strip()) for line in table.splitlines()[2:]] for table in (totals, worst)]


def records(*arguments):
    return list(csv.DictReader(io.StringIO(kernelbot("scan", "--format", "csv", *arguments).stdout)))


def test_totals_for_each_target_then_the_worst_kernels_with_what_gains_a_wave():
    totals, worst = tables(HIP, "--top", 2)

    assert [row[:3] for row in totals] == [["app", target, "3"] for target in ("gfx1100", "gfx90a", "gfx942")]
    assert worst == [
        ["gfx1100", "5", "256", "-", "6", "828 B", "206", "16 fewer VGPRs", "stencil"],
        ["gfx90a", "1", "466", "210", "10", "0 B", "0", "210 fewer VGPRs", "stencil"],
        ["… and 7 more (see --top)."],
    ]


def test_stubs_and_duplicates_are_counts_in_the_table_and_records_in_csv(tmp_path):
    stubs = [kernel(f"stub{number}", code_size=4) for number in range(5)]
    scan = saved(tmp_path, [*stubs, *[kernel("twin")] * 3])
    totals, worst = tables(scan)

    assert totals[0][:5] == ["simulation", "gfx90a", "8", "5", "2"]
    assert [row[0] for row in worst] == ["gfx90a (3 copies)", "… and 5 stubs."]
    assert len(records(scan)) == 8


def test_scan_of_stubs_alone_says_so(tmp_path):
    assert kernelbot("scan", saved(tmp_path, [kernel(code_size=4)])).stdout.endswith("… and 1 stub.\n")


def test_missing_value_is_a_dash_or_empty_and_sorts_last(tmp_path):
    unknown = kernel("asm", scratch=None, vgpr_spills=None, occupancy=None, target="gfx9999")
    scan = saved(tmp_path, [unknown, kernel()])
    totals, worst = tables(scan, "--sort", "scratch")

    assert totals[1] == ["simulation", "gfx9999", "1", "-", "-", "-", "40", "-"]
    assert worst[1] == ["gfx9999", "-", "40", "30", "-", "-", "m_flow::asm m_flow.fpp:10"]
    assert [record["scratch"] for record in records(scan)] == ["", "0"]


def test_many_binaries_are_added_up_unless_all_are_asked_for(tmp_path):
    scan = saved(tmp_path, [kernel(binary=f"{number}.co") for number in range(60)])

    assert tables(scan)[0][0][:3] == ["60", "gfx90a", "60"]
    assert len(tables(scan, "--top", 0)[0]) == 60


@pytest.mark.parametrize(
    ("sort", "expected"),
    [("vgpr", ["466", "462", "256"]), ("occupancy", ["1", "1", "5"]), ("vgpr-spills", ["206", "0", "0"])],
)
def test_sort_puts_the_worst_first(sort, expected):
    assert [record[sort.replace("-", "_")] for record in records(HIP, "--sort", sort, "--top", 3)] == expected


@pytest.mark.parametrize(
    ("options", "count"),
    [
        (["--target", "GFX90A"], 3),
        (["--target", "gfx90a;gfx942"], 6),
        (["--target", "gfx9*", "--target", "gfx1100"], 9),
        (["--name", "Horner<double"], 3),
        (["--name", "horner*16", "--target", "gfx942"], 2),
        (["--name", "_Z7stencil"], 3),
    ],
)
def test_filters(options, count):
    assert len(records(HIP, *options)) == count


def test_target_includes_its_features_but_not_longer_names(tmp_path):
    scan = saved(tmp_path, [kernel(target=target) for target in ("gfx90a:xnack-", "gfx90a", "gfx90ab")])

    assert [record["target"] for record in records(scan, "--target", "gfx90a")] == ["gfx90a:xnack-", "gfx90a"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([HIP, "--target", "gfx906"], "one of: gfx1100, gfx90a, gfx942"),
        ([HIP, "--name", "nothing"], "no kernel's name holds `nothing`"),
        ([case("offload-lost")[1]], "--offload-arch"),
        (["absent"], "absent"),
    ],
)
def test_nothing_to_show_is_an_error_that_keeps_the_earlier_scan(arguments, message, tmp_path):
    (tmp_path / "base.json").write_text("earlier")
    run = kernelbot("scan", *arguments, "-o", "base.json", cwd=tmp_path)

    assert (run.returncode, run.stdout) == (2, "")
    assert message in run.stderr
    assert (tmp_path / "base.json").read_text() == "earlier"


def test_output_never_replaces_an_input(tmp_path):
    shutil.copy(HIP, tmp_path)

    assert kernelbot("scan", "app", "-o", "./app", cwd=tmp_path).returncode == 2
    assert (tmp_path / "app").read_bytes() == HIP.read_bytes()


def test_json_holds_every_record_in_order_however_many(tmp_path):
    scan = saved(tmp_path, [kernel(f"part{number}", scratch=number) for number in range(4001)])

    assert kernelbot("scan", scan, "--format", "json").stdout == scan.read_text()


def test_filtered_scan_does_not_make_kernels_look_missing_from_their_image(tmp_path):
    for side, binary in zip(("base", "head"), case("lto-partitions"), strict=True):
        kernelbot("scan", binary, "--name", "damp", "-o", tmp_path / f"{side}.json")
    result = json.loads(kernelbot("diff", "base.json", "head.json", "--format", "json", cwd=tmp_path).stdout)

    assert (result["verdict"], result["findings"], len(result["pairs"])) == ("pass", [], 1)


@pytest.mark.parametrize("format", ["table", "csv", "json"])
def test_piping_into_head_is_quiet(format, tmp_path):
    scan = saved(tmp_path, [kernel(f"part{number}") for number in range(3000)])
    command = [sys.executable, "-m", "kernelbot", "scan", scan, "--top", "0", "--format", format]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.read(10)
        process.stdout.close()

        assert (process.stderr.read(), process.wait()) == (b"", 0)


def on_a_terminal(*arguments, **environment):
    screen, program = pty.openpty()
    command = [sys.executable, "-m", "kernelbot", *arguments]
    subprocess.run(command, stdout=program, stderr=program, env=os.environ | environment, check=True)
    shown = os.read(screen, 1 << 16).decode()
    os.close(screen)
    os.close(program)
    return shown


def test_terminal_gets_colour_and_for_large_input_progress(tmp_path):
    large = tmp_path / "app"
    shutil.copy(HIP, large)
    os.truncate(large, 30_000_000)

    assert re.match(r"\rReading: \d+% of 30 MB.*\r +\r\x1b\[1m9 kernels", on_a_terminal("scan", large, NO_COLOR=""))
    assert on_a_terminal("scan", HIP, NO_COLOR="1").startswith("9 kernels")
    assert kernelbot("scan", large).stderr == ""
