"""What rocprofv3 writes, on disk and in a commit."""

import json
import sqlite3
from contextlib import closing

import pytest

from kernelbot import api
from kernelbot.model.errors import BadInput
from kernelbot.timing import traces
from kernelbot.timing.profiles import read_profile
from tests.support import kernelbot
from tests.support.projects import BASE, REGRESSED, settings
from tests.support.rocpd import traced

HEADER = '"Name","Calls","TotalDurationNs","AverageNs","Percentage","MinNs","MaxNs","StdDev"\n'
STATS = HEADER + '"axpy(double*, int)",10,7500000,750000.0,75.0,1,2,0.5\n"fill.kd",4,2500000,625000.0,25.0,1,2,0.5\n'
TIMES = {"axpy(double*, int)": 75, "fill": 25}
LAUNCHES = [("axpy(double*, int)", 500), ("fill.kd", 250), ("axpy(double*, int)", 250)]
ENDLESS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT {} AS name, 1 AS duration FROM n {}"


def parse(data, folder):
    (folder / "stats.csv").write_bytes(data)
    return read_profile(folder / "stats.csv")


@pytest.mark.parametrize(
    "text",
    [
        STATS,
        "\N{ZERO WIDTH NO-BREAK SPACE}" + STATS.replace("\n", "\r\n"),
        "Run of Monday\n\n" + STATS + ",,,\n",
        STATS + STATS,
        ("\N{BYTE ORDER MARK}" + STATS) * 2,
        ' Name , TotalDurationNs \n " axpy(double*, int) " , 75 \n  fill.kd ,25\t\n  \n',
        "Name;Calls;TotalDurationNs\naxpy(double*, int);10;7.500.000\nfill;4;2,50E+06\n",
        'Name\tTotal Duration Ns\n"axpy(double*, int)"\t7,500,000\nfill\t2 500 000\nTotal\t10,000,000\n',
        '"Name","Calls","Duration (Nsec)"\n"axpy(double*, int) [clone .kd]",10,7500000\n"fill (.kd)",4,2500000\n',
    ],
)
def test_profile_as_people_save_it(text, tmp_path):
    assert parse(text.encode(), tmp_path) == TIMES


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"", "no `Name` and `TotalDurationNs` columns"),
        (HEADER.encode(), "lists no kernel time"),
        (STATS.encode("utf-16"), "Save it as UTF-8"),
        (STATS.replace("2500000", "soon").encode(), "line 3: `soon` is not a duration"),
        (STATS.replace("2500000", "-5").encode(), "line 3: `-5` is not a duration"),
        (STATS.replace('"', "").encode(), "line 2 has more cells than the header"),
        ((HEADER + '"fill",4\n').encode(), "line 2 has a name and no duration"),
    ],
)
def test_bad_profile_names_its_cause(data, words, tmp_path):
    with pytest.raises(BadInput, match=f"stats.csv.*{words}"):
        parse(data, tmp_path)


def with_view(path, query):
    with closing(sqlite3.connect(path)) as connection:
        connection.execute(f"CREATE VIEW kernels AS {query}")
    return path


@pytest.mark.parametrize("journal", ["DELETE", "WAL"])
def test_database_is_read_and_left_as_it_was(journal, tmp_path):
    path = traced(tmp_path / "run #1?mode=rwc 100%" / "7_results.db", LAUNCHES, journal)
    before = path.read_bytes()

    assert read_profile(path) == TIMES
    assert (list(path.parent.iterdir()), path.read_bytes()) == ([path], before)


def test_ranks_of_a_folder_are_summed_and_their_statistics_do_not_count_again(tmp_path):
    traced(tmp_path / "node1/7_results.db", LAUNCHES[:1])
    traced(tmp_path / "node2/7_results.db", LAUNCHES[1:])
    traced(tmp_path / "node2/6_results.db", [])  # The launcher's.
    (tmp_path / "node1/._7_results.db").write_bytes(b"\0\5\26\7")
    (tmp_path / "node1/7_kernel_stats.csv").write_text(HEADER + "fill,1,9000\n")

    assert read_profile(tmp_path) == TIMES


def test_folder_of_statistics_leaves_out_the_other_domains(tmp_path):
    (tmp_path / "1_kernel_stats.csv").write_text(STATS)
    (tmp_path / "2_kernel_stats.csv").write_text(HEADER + "fill,1,5000000\n")
    (tmp_path / "1_hip_api_stats.csv").write_text(HEADER + "hipMemcpy,1,9000000\n")

    assert read_profile(tmp_path) == {"axpy(double*, int)": 50, "fill": 50}


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda data: b"", "is empty"),
        (lambda data: data[: len(data) // 2], "is not a whole database"),
        (lambda data: data.replace(b"kernels", b"kennels"), "no such table: kernels"),
        (lambda data: b"Disk quota exceeded", "is no SQLite database"),
        (lambda data: b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
    ],
)
def test_one_bad_rank_is_an_error(spoil, words, tmp_path):
    (tmp_path / "2_results.db").write_bytes(spoil(traced(tmp_path / "1_results.db", LAUNCHES).read_bytes()))
    with pytest.raises(BadInput, match=f"2_results.db .*{words}"):
        read_profile(tmp_path)


@pytest.mark.parametrize(
    ("query", "words"),
    [
        ("SELECT 'k' AS name, 1 AS duration WHERE 0", "lists no kernel time.*--kernel-trace"),
        ("SELECT 'k' AS name, -5 AS duration", "`-5` is not a duration"),
        ("SELECT 'k' AS name, NULL AS duration", "`None` is not a duration"),
        ("SELECT hex(zeroblob(1e8)) AS name, 1 AS duration", "too big"),
    ],
)
def test_database_without_sound_times_names_its_cause(query, words, tmp_path):
    with pytest.raises(BadInput, match=f"results.db.*{words}"):
        read_profile(with_view(tmp_path / "results.db", query))


@pytest.mark.parametrize("condition", ["", "WHERE i < 0"], ids=["many rows", "no row"])
def test_view_that_never_ends_meets_the_time_limit(condition, tmp_path, monkeypatch):
    monkeypatch.setattr(traces, "_LEAST_SECONDS", 0.1)
    with pytest.raises(BadInput, match=r"was not read within 0\.1 seconds"):
        read_profile(with_view(tmp_path / "results.db", ENDLESS.format("'k'", condition)))


def test_names_cannot_fill_the_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(traces, "MAX_BYTES", 1 << 20)
    with pytest.raises(BadInput, match="over 1 MiB of kernel names"):
        read_profile(with_view(tmp_path / "results.db", ENDLESS.format("i || hex(zeroblob(1e4))", "")))


def test_database_that_is_being_written_is_not_half_read(tmp_path):
    path = traced(tmp_path / "results.db", LAUNCHES, "WAL")
    with closing(sqlite3.connect(path, isolation_level=None)) as writer:
        writer.execute("CREATE TABLE more (time)")
        with pytest.raises(BadInput, match="is still being written"):
            read_profile(path)


def test_folder_without_a_profile_says_what_it_lacks(tmp_path):
    with pytest.raises(BadInput, match=r"holds no `\*\.db`"):
        read_profile(tmp_path)


def test_command_reduces_ranks_to_a_file_with_the_same_shares(tmp_path):
    awkward = [("total", 100), ("f<" + "int, " * 30_000 + 'char>("x")', 100)]
    rank = traced(tmp_path / "run/1_results.db", LAUNCHES * 100)
    traced(tmp_path / "run/2_results.db", awkward)
    done = kernelbot("profile", "run", rank, "-o", "hot.csv", cwd=tmp_path)

    assert (done.returncode, done.stderr) == (0, "Wrote hot.csv: 4 kernels from 2 files.\n")
    assert read_profile(tmp_path / "hot.csv") == read_profile(tmp_path / "run")
    assert kernelbot("profile", "hot.csv", cwd=tmp_path).stdout == (tmp_path / "hot.csv").read_text()


def test_command_prints_the_longest_first_and_no_formula(tmp_path):
    done = kernelbot("profile", traced(tmp_path / "results.db", [("=1+1", 0), *LAUNCHES]))
    assert done.stdout.splitlines() == [
        "Name,TotalDurationNs,Percentage",
        '"axpy(double*, int)",750,75.0000',
        "fill,250,25.0000",
        "'=1+1,0,0.0000",
    ]


def test_command_does_not_overwrite_a_rank(tmp_path):
    rank = traced(tmp_path / "results.db", LAUNCHES)
    done = kernelbot("profile", tmp_path, "-o", rank)
    assert (done.returncode, "is also an input" in done.stderr, read_profile(rank)) == (2, True, TIMES)


def of_step(path, share):
    """A run in which the region that regresses took `share` percent."""
    times = {9: 0, 14: share, 19: 100 - share}
    return traced(path, [(f"__omp_offloading_1_2__QMm_flowPstep_l{line}.kd", time) for line, time in times.items()])


def regressed_shares(result):
    return [pair["share"] for pair in result["pairs"] if pair["status"] == "regressed"]


def test_profile_of_another_program_is_named(tmp_path):
    def codes(profile):
        done = kernelbot("diff", BASE, REGRESSED, "--profile", profile, "--format=json")
        return {finding["code"] for finding in json.loads(done.stdout)["findings"]}

    traced(tmp_path / "other.db", LAUNCHES)
    of_step(tmp_path / "own.db", 30)

    assert codes(tmp_path / "other.db") - codes(tmp_path / "own.db") == {"profile-unmatched"}


def test_diff_and_the_api_take_a_folder(tmp_path):
    of_step(tmp_path / "run/node/1_results.db", 30)
    (tmp_path / "policy.toml").write_text(settings(profile="run"))
    done = kernelbot("diff", BASE, REGRESSED, "--profile", "run", "--format=json", cwd=tmp_path)

    assert regressed_shares(json.loads(done.stdout)) == [30]
    assert regressed_shares(api.diff(BASE, REGRESSED, config=tmp_path / "policy.toml")) == [30]


@pytest.mark.parametrize(("name", "share"), [("run/node/1_results.db", 90), ("./run/", 80)])
def test_committed_database_comes_from_the_target_branch(name, share, project, tmp_path):
    ranks = {f"run/node/{rank}_results.db": of_step(tmp_path / f"{rank}.db", n) for rank, n in ((1, 90), (2, 70))}
    project.change_both({**ranks, ".kernelbot.toml": settings(**project.settings, profile=name)})
    project.change({"kernels.bin": REGRESSED, **dict.fromkeys(ranks, of_step(tmp_path / "cold.db", 1))})

    assert regressed_shares(project.compare()) == [share]
    assert regressed_shares(project.compare("--profile", "run")) == [1]


@pytest.mark.parametrize("flags", [(), ("--head", "change")], ids=["working tree", "commit"])
@pytest.mark.parametrize(("size", "words"), [(5000, "is not a whole database"), (65 << 20, "`kernelbot profile run")])
def test_heads_new_database_is_tried_before_anything_is_built(flags, size, words, project):
    with of_step(project.root / "run/1_results.db", 50).open("r+b") as file:
        file.truncate(size)
    project.change_settings(profile="run")
    result = project.compare(*flags)

    assert (result["verdict"], project.builds()) == ("error", [])
    assert words in result["head"]["failure"]["summary"]
