"""What tracers write, as `profile` and the timing read it."""

import json
import os
import subprocess
import sys
import tracemalloc
from pathlib import Path

import msgspec
import pytest

from kernelbot.model.errors import BadInput
from kernelbot.model.timing import MOST_KERNELS
from kernelbot.timing import traces
from kernelbot.timing.profiles import read_profile
from kernelbot.timing.summaries import NoTrace, summarize
from tests.support import ROOT, kernelbot
from tests.support.timing import TWIN, recording, write_trace

LAYOUTS = {"6.2": ("6.2", False), "6.4": ("6.4", False), "7.0 CSV": ("7.0", False), "7.0": ("7.0", True)}
STEP = [("axpy", 3000), ("MEMORY_COPY_HOST_TO_DEVICE", 500, 64), ("__amd_rocclr_copyBuffer", 700), ("fill", 1000)]
STATISTICS = '"Name","Calls","TotalDurationNs","AverageNs","Percentage","MinNs","MaxNs","StdDev"\n'
API_STATISTICS = STATISTICS + '"hipMemcpy",1,9000,1,1,1,1,1\n"__hipPushCallConfiguration",1,90,1,1,1,1,1\n'
API_TRACE = (
    '"Domain","Function","Process_Id","Start_Timestamp","End_Timestamp"\n"HIP_RUNTIME_API","hipMemcpy",1,0,9000\n'
)

each_layout = pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)


def nanoseconds(folder):
    return {each.name: round(each.seconds * 1e9) for each in summarize(folder, "run").kernels}


def of_launches(launches, folder):
    write_trace(folder / "1", launches, "6.4", database=False)
    return nanoseconds(folder)


@each_layout
def test_ranks_add_up_with_copies_apart(layout, tmp_path):
    for rank in ("node1/7", "node2/7"):
        write_trace(tmp_path / rank, STEP * 5, *layout)
    write_trace(tmp_path / "node1/6", [], *layout)  # The launcher's.
    (tmp_path / "node1/7_hip_api_trace.csv").write_text(API_TRACE)
    (tmp_path / "node1/7_hip_api_stats.csv").write_text(API_STATISTICS)
    summary = summarize(tmp_path, "run")

    assert [(each.name, each.launches, each.work, each.workgroup) for each in summary.kernels] == [
        ("axpy", 10, 655360, 256),
        ("fill", 10, 655360, 256),
    ]
    assert nanoseconds(tmp_path) == {"axpy": 30000, "fill": 10000}
    assert (summary.copies.launches, summary.copies.seconds) == (20, 12e-6)
    assert (summary.processes, summary.target, summary.gpu) == (2, "gfx90a", "Stand-in GPU")
    assert read_profile(tmp_path) == {"axpy": 75, "fill": 25}


def test_run_that_is_written_in_every_format_counts_once(tmp_path):
    for database in (False, True):
        write_trace(tmp_path / "7", STEP, database=database)
    (tmp_path / "7_kernel_stats.csv").write_text(STATISTICS + '"axpy",1,3000\n"fill",1,1000\n')
    (tmp_path / "7_marker_api_stats.csv").write_text(STATISTICS + '"solver",1,3000\n')
    by_wildcard = kernelbot("profile", *sorted(tmp_path.iterdir()))

    assert nanoseconds(tmp_path) == {"axpy": 3000, "fill": 1000}
    assert by_wildcard.stdout.splitlines()[1:] == ["axpy,3000,75.0000", "fill,1000,25.0000"]


def test_database_gives_timing_the_symbol_and_a_profile_the_readable_name(tmp_path):
    write_trace(tmp_path / "7", [("_Z4axpyPd", 3000)])
    assert (nanoseconds(tmp_path), read_profile(tmp_path)) == ({"_Z4axpyPd": 3000}, {"shown as _Z4axpyPd": 100})


def test_gpu_is_the_one_that_ran_the_kernels(tmp_path):
    write_trace(tmp_path / "7", STEP, database=False, target="gfx942")
    with (tmp_path / "7_agent_info.csv").open("a") as agents:
        agents.write('5,"GPU",5,"gfx1036","AMD Radeon Graphics"\n')
    assert summarize(tmp_path, "run").target == "gfx942"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("1_hip_api_stats.csv", API_STATISTICS),
        ("renamed.csv", API_STATISTICS),
        ("renamed.csv", STATISTICS + '"MEMORY_COPY_HOST_TO_DEVICE",1,9000\n'),
        ("renamed.csv", STATISTICS + '"KERNEL_DISPATCH",1,9000\n"HIP_API",1,9000\n'),
        ("renamed.csv", STATISTICS + '"hsa_signal_wait_scacquire",1,9000\n'),
        ("1_marker_api_stats.csv", STATISTICS + '"solver",1,9000\n'),
        ("renamed.csv", API_TRACE),
        ("renamed.csv", "Kernel_Name,Counter_Name,Start_Timestamp,End_Timestamp\naxpy,SQ_WAVES,0,9000\n"),
        ("renamed.csv", "Kind,Direction,Start_Timestamp,End_Timestamp\nMEMORY_COPY,HOST_TO_DEVICE,0,9000\n"),
    ],
)
def test_no_other_table_passes_for_kernels(name, text, tmp_path):
    (tmp_path / name).write_text(text)
    for path in (tmp_path / name, tmp_path):
        with pytest.raises(BadInput, match=r"kernel.trace"):
            read_profile(path)
    with pytest.raises(BadInput):
        summarize(tmp_path, "run")


def test_joined_statistics_keep_only_the_kernels(tmp_path):
    kernels = STATISTICS + '"axpy",1,3000\n"hipLikeName",1,1000\n"__amd_rocclr_fillBufferAligned",1,500\n'
    (tmp_path / "all.csv").write_text(API_STATISTICS + kernels)
    assert read_profile(tmp_path / "all.csv") == {"axpy": 75, "hipLikeName": 25}


@pytest.mark.parametrize(
    "text",
    [
        'name,start,end\n"f(int, int)",1700000000000000001,1700000000000000301',
        "\N{BYTE ORDER MARK}End;Kernel;Start\r\n400;f(int, int);100\r\n;;\r\n",
        'Monday\n\n"KernelName","grd","wgr","BeginNs","EndNs"\n"f(int, int) [clone .kd]",64,64,100,400\n',
        "Kernel_Name\tStart (ns)\tEnd (ns)\nf(int, int)\t0\t150\n" * 2,
    ],
)
def test_any_table_with_a_name_a_start_and_an_end_is_a_trace(text, tmp_path):
    (tmp_path / "mine.csv").write_text(text)
    (tmp_path / "residuals.csv").write_text("step,residual\n1,0.5\n")
    assert nanoseconds(tmp_path) == {"f(int, int)": 300}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("name,start,end\nk,0.001,0.002\n", "line 2 has no launch from `0.001` to `0.002`. Give whole nanoseconds"),
        ("name,start,end\nk,5000,5300\nk,6000,63", "line 3 has no launch from `6000` to `63`"),
        ("name,start,end\nf(int, int),0,1\n", "line 2 has more cells"),
        ("name,start,end,grid\nk,0,1,big\n", "`big` is not the size of a launch"),
        ("name,duration\nk,1\n", "no columns for a kernel's name, start and end"),
        ("", "no columns"),
    ],
)
def test_bad_trace_names_its_cause(text, words, tmp_path):
    (tmp_path / "mine.csv").write_text(text)
    with pytest.raises(BadInput, match=f"run/mine.csv.*{words}"):
        summarize(tmp_path, "run")


@each_layout
def test_trace_that_is_cut_anywhere_within_a_line_is_refused(layout, tmp_path):
    write_trace(tmp_path / "1", STEP, *layout)
    write_trace(tmp_path / "2", STEP * 200, *layout)
    [path] = [*tmp_path.glob("2_results.db"), *tmp_path.glob("2_kernel_trace.csv")]
    whole = path.read_bytes()
    for size in [0, 20, *range(len(whole) - 4096 * layout[1] - 130, len(whole) - 4096 * layout[1], 3)]:
        if not whole[:size].endswith(b"\n"):
            path.write_bytes(whole[:size])
            with pytest.raises(BadInput, match="run/2_"):
                summarize(tmp_path, "run")


def test_folder_without_a_launch_has_no_trace(tmp_path):
    write_trace(tmp_path / "1", [], "6.2", database=False)
    with pytest.raises(NoTrace):
        summarize(tmp_path, "run")


def test_warm_up_and_interruptions_are_left_out_and_shapes_kept_apart(tmp_path):
    coarse, fine = ("k", 10, 64), ("k", 1000, 6400)
    launches = [("k", 31_000_000, 64), *[coarse] * 5, fine, fine, ("k", 2_500_000, 6400), ("once", 700)]
    assert of_launches(launches, tmp_path) == {"k": 6 * 10 + 3 * 1000, "once": 700}
    assert summarize(tmp_path, "run").kernels[0].summed == pytest.approx((60 + 2000 + 2_500_000) / 1e9)


@pytest.mark.parametrize(("first", "counted"), [(31_000_000, 1000), (900, 900)])
def test_first_launch_with_a_shape_of_its_own_counts_for_no_more_than_its_size_suggests(first, counted, tmp_path):
    assert of_launches([("k", first, 6400), ("k", 10, 64)], tmp_path) == {"k": counted + 10}


def test_memory_does_not_grow_with_the_launches_or_their_shapes(tmp_path, monkeypatch):
    monkeypatch.setattr(traces, "_BATCH_LAUNCHES", 1000)
    monkeypatch.setattr(traces, "_BATCH_SHAPES", 100)
    rows = (f"{name},{at},{at + 50},{grid}\n" for at in range(5000) for name, grid in (("amr", at + 1), ("k", 64)))
    (tmp_path / "1.csv").write_text("name,start,end,grid\n" + "".join(rows))
    tracemalloc.start()
    try:
        assert nanoseconds(tmp_path) == {"amr": 250_000, "k": 250_000}
        assert tracemalloc.get_traced_memory()[1] < 400_000
    finally:
        tracemalloc.stop()


def test_summary_stays_small_and_loses_no_time(tmp_path):
    write_trace(tmp_path / "1", [(f"k{at}<{'int, ' * 200}>", 1000 + at) for at in range(MOST_KERNELS + 2)])
    summary = summarize(tmp_path, "run")

    assert (len(summary.kernels), summary.unlisted.launches, summary.unlisted.seconds) == (MOST_KERNELS, 2, 2001e-9)
    assert len(msgspec.json.encode(summary)) < 300 * MOST_KERNELS


@pytest.fixture
def runs(tmp_path):
    for number, (side, launches) in enumerate(recording("steady")[:4]):
        write_trace(tmp_path / side / str(number) / "7", launches)
    return "--base-runs", tmp_path / "base", "--head-runs", tmp_path / "head"


def test_diff_takes_traces_that_were_made_elsewhere(runs):
    done = kernelbot("diff", *TWIN, *runs, "--format=json")
    result = json.loads(done.stdout)
    time = next(pair["time"] for pair in result["pairs"] if pair["head"]["symbol"] == "slower_stride")

    assert (done.returncode, [each["code"] for each in result["findings"]].count("slower")) == (1, 4)
    assert (time["status"], time["base"], time["head"]) == (
        "slower",
        *(pytest.approx(t, rel=0.01) for t in (806e-6, 1570e-6)),
    )
    assert len(done.stdout) < 50_000


def test_diff_with_a_cut_trace_says_so_and_clears_nothing(runs, tmp_path):
    with (tmp_path / "head/1/7_results.db").open("r+b") as file:
        file.truncate(5000)
    done = kernelbot("diff", *TWIN, *runs, "--format=json")
    assert {pair["time"]["status"] for pair in json.loads(done.stdout)["pairs"]} == {"unsure"}
    assert "head/1/7_results.db is not a whole database" in done.stdout


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--base-runs", "base"], "Pass both --base-runs and --head-runs"),
        (["--base-runs", "base/0", "--head-runs", "head"], "base/0 has no subfolders"),
        (["--base-runs", "bsae", "--head-runs", "head"], "bsae cannot be read"),
        (["--base-runs", "base", "--head-runs", "head", "-o", "head/1/7_results.db"], "input"),
    ],
)
def test_diff_refuses_runs_that_it_cannot_use(flags, words, runs, tmp_path):
    done = kernelbot("diff", *TWIN, *flags, cwd=tmp_path)
    assert (done.returncode, words in done.stderr) == (2, True), done.stderr
    assert (tmp_path / "head/1/7_results.db").exists()


def test_demo_needs_no_gpu_and_says_that_its_times_are_recorded():
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    done = subprocess.run(
        [ROOT / "examples/timing/demo"], env=os.environ | {"PATH": path}, capture_output=True, text=True
    )
    assert (done.returncode, "recorded" in done.stderr, "4 GPU kernels are slower" in done.stdout) == (0, True, True)


def test_profile_comes_through_a_pipe():
    command = [sys.executable, "-m", "kernelbot", "profile", "/dev/stdin"]
    done = subprocess.run(command, input="name,start,end\nk,0,300\n", capture_output=True, text=True)
    assert done.stdout.splitlines()[1:] == ["k,300,100.0000"]
