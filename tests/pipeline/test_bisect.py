"""`kernelbot bisect` names the commit that it measured to be the first, or nobody."""

import json
import shutil
import signal
import subprocess
import sys

import pytest

from tests.support import case, cliff, commit, git, kernelbot
from tests.support.histories import History
from tests.support.projects import BASE, REGRESSED, codes, eventually, settings

HEAVY, TYPO, MENDED = {"heavy": ""}, {"typo": ""}, {"typo": None}


@pytest.fixture
def history(tmp_path):
    return History(tmp_path)


@pytest.fixture
def culprit(history):
    history.several(2)
    culprit = history.add(HEAVY)
    history.several(2)
    return culprit


def found(bisection):
    return bisection["exit"], bisection["commit"]


def suspects(bisection):
    return [suspect["commit"] for suspect in bisection["suspects"]]


@pytest.mark.parametrize("place", [3, 19, 34, 53], ids=["early", "on a branch", "past a broken run", "late"])
def test_60_commits_with_merges_and_broken_ones_take_at_most_10_builds(history, place):
    broken, made = {8, 22, 28, 29, 30, 44}, []

    def add(count):
        for number in range(len(made), len(made) + count):
            files = TYPO if number in broken else MENDED if number - 1 in broken else {}
            made.append(history.add(files | (HEAVY if number == place else {})))

    for name in "abcd":
        add(3)
        history.branch(name)
        add(8)
        history.switch("main")
        add(3) if name != "b" else add(2)
        made.append(history.merge(name))
    add(1)
    assert git(history.root, "rev-list", "--count", f"{history.good}..main") == "60"

    bisection = history.bisect()
    assert found(bisection) == (0, made[place])
    assert len(bisection["built"]) <= 10
    assert set(bisection["skipped"]) == set(bisection["built"]) & {made[number] for number in broken}
    assert (bisection["result"]["head"]["commit"], bisection["result"]["verdict"]) == (made[place], "fail")


def test_where_only_broken_commits_remain_it_gives_the_range(history):
    history.add()
    range_ = [history.add(TYPO), history.add(HEAVY), history.add(MENDED)]
    history.add()
    bisection = history.bisect()
    assert (*found(bisection), bisection["result"]) == (1, None, None)
    assert (suspects(bisection), set(bisection["skipped"])) == (range_, set(range_[:2]))
    assert "one of these 3" in history.run().stdout
    assert set(history.built()) == set(range_[:2]), "a failure may have been the machine's, so it is not kept"


def test_a_bad_commit_that_does_not_build_is_stepped_over_too(history, culprit):
    history.add(TYPO)
    assert found(history.bisect()) == (0, culprit)


def test_a_commit_is_not_blamed_for_failing_to_compile(history):
    history.add()
    last = history.add(TYPO)
    bisection = history.bisect()
    assert (*found(bisection), suspects(bisection)) == (2, None, [last])


def test_nor_where_its_build_hides_that(tmp_path):
    build = (
        f"cp {BASE} app; if test -e typo; then echo 'a.f90:1:1: error: typo'; "
        f"elif test -e heavy; then cp {REGRESSED} app2; else cp {BASE} app2; fi"
    )
    history = History(tmp_path, build=build, binaries=["app*"])
    broken, _, culprit = history.add(TYPO), history.add(MENDED), history.add(HEAVY)
    bisection = history.bisect()
    assert (*found(bisection), bisection["skipped"]) == (0, culprit, [broken])


def test_a_bad_commit_that_passes_ends_the_search_at_once(history):
    last = history.several(5)[-1]
    bisection = history.bisect()
    assert (*found(bisection), bisection["built"]) == (2, None, [history.good, last])


def test_a_good_commit_that_does_not_build_ends_it_too(history, culprit):
    history.good = history.add(TYPO)
    history.add(MENDED)
    bisection = history.bisect()
    assert (bisection["exit"], set(bisection["built"])) == (2, {history.good})
    assert "error: typo" in bisection["stderr"]


def test_a_finding_that_fails_every_commit_blames_none(tmp_path):
    history = History(tmp_path, stabilize="auto")
    history.good = history.add({".kernelbot.toml": f'{history.settings}[policy.severity]\nflag-not-applied = "fail"'})
    history.several(2)
    bisection = history.bisect()
    assert (bisection["exit"], "fails even against itself" in bisection["stderr"]) == (2, True)


def test_a_name_follows_one_kernel_past_the_regressions_of_others(tmp_path):
    other = case("hip-occupancy")
    history = History(tmp_path, binaries=["app*"])
    flags = "--build", f"{history.build}; if test -e other; then cp {other[1]} app2; else cp {other[0]} app2; fi"
    first, _, second, _ = history.add({"other": ""}), history.add(), history.add(HEAVY), history.add()
    assert found(history.bisect(*flags)) == (0, first)
    assert found(history.bisect(*flags, "--name", "M_FLOW::st*")) == (0, second)
    assert "no kernel's name holds `flux2`" in history.bisect(*flags, "--name", "flux2")["stderr"]


def test_commits_outside_paths_are_never_built(tmp_path):
    history = History(tmp_path, paths=["src/"])
    history.several(5, folder="docs")
    before = history.add()
    history.several(5, folder="docs")
    culprit = history.add(HEAVY)
    history.several(5, folder="docs")
    bisection = history.bisect()
    assert (*found(bisection), bisection["built"]) == (0, culprit, [history.good, culprit, before])
    assert history.bisect("--paths=mistyped/", "--paths=docs/")["commit"] == culprit

    history.good = culprit
    bisection = history.bisect()
    assert (*found(bisection), bisection["built"]) == (2, None, [])


def test_a_merge_that_alone_regresses_is_blamed(history):
    history.branch("side")
    history.several(2)
    history.switch("main")
    history.several(2)
    merge = history.merge("side", HEAVY)
    history.add()
    assert found(history.bisect()) == (0, merge)


@pytest.mark.parametrize("by_the_merge", [False, True])
def test_a_branch_is_not_blamed_for_a_fault_that_was_mended_after_it_left(history, by_the_merge):
    history.add(HEAVY)
    history.branch("side")
    history.several(8)
    history.switch("main")
    history.good = history.add({"heavy": None})
    merge, later = history.merge("side", HEAVY if by_the_merge else {}), history.add(HEAVY)
    bisection = history.bisect()
    assert found(bisection) == (0, merge if by_the_merge else later)
    assert any("whole branch" in note for note in bisection["notes"]) == by_the_merge


def test_a_branch_that_left_before_the_good_commit_is_searched(history):
    history.branch("side")
    culprit, _ = history.add(HEAVY), history.add()
    history.switch("main")
    history.good = history.add()
    history.merge("side")
    assert found(history.bisect()) == (0, culprit)


def test_a_good_branch_that_has_moved_on_counts_from_the_merge_base(history):
    history.branch("side")
    _, culprit = history.add(), history.add(HEAVY)
    history.switch("main")
    fork, history.good = history.good, history.add(TYPO)
    bisection = history.bisect("--bad=side")
    assert (*found(bisection), bisection["good"]) == (0, culprit, fork)


def test_history_may_be_older_than_the_settings(history):
    history.good = history.add({".kernelbot.toml": None})
    _, culprit = history.add(), history.add(HEAVY)
    (history.root / ".kernelbot.toml").write_text(history.settings)
    assert found(history.bisect()) == (0, culprit)
    history.add()
    assert found(history.bisect()) == (0, culprit)


def test_the_good_commits_policy_judges_even_if_it_only_reports(history):
    history.good = history.add({".kernelbot.toml": f"{history.settings}[policy]\nreport-only = true"})
    culprit = history.add(HEAVY)
    history.add({".kernelbot.toml": f'{history.settings}[policy.severity]\nregression = "off"'})
    assert found(history.bisect()) == (0, culprit)


def test_a_commit_with_broken_settings_is_stepped_over(history):
    broken = history.add({".kernelbot.toml": "build ="})
    _, culprit = history.add({".kernelbot.toml": history.settings}), history.add(HEAVY)
    bisection = history.bisect()
    assert (*found(bisection), bisection["skipped"]) == (0, culprit, [broken])


def test_after_ctrl_c_it_goes_on_from_the_cache(history):
    commits = [*history.several(3), history.add(TYPO), history.add(MENDED), history.add(HEAVY), *history.several(2)]
    planned = history.bisect("--no-cache")["built"]
    assert commits[3] in planned[:-1]
    pause = history.pause.with_name(f"pause-{planned[-1]}")
    pause.touch()
    command = [sys.executable, "-m", "kernelbot", "bisect", "--good", history.good]
    with subprocess.Popen(command, cwd=history.root, stderr=subprocess.PIPE, text=True) as run:
        eventually(history.pause.exists)
        run.send_signal(signal.SIGINT)
        assert "Run the same command" in run.stderr.read()
    assert (run.returncode, history.built()) == (130, planned)
    pause.unlink()
    bisection = history.bisect()
    assert (*found(bisection), bisection["built"]) == (0, commits[5], planned[-1:])


def test_figures_from_before_the_machine_changed_blame_nobody(tmp_path):
    library = shutil.copy(BASE, tmp_path / "library")
    history = History(tmp_path, fine=library)
    commits = history.several(4)
    assert history.bisect("--bad", commits[2])["exit"] == 2
    shutil.copy(REGRESSED, library)
    bisection = history.bisect()
    assert (*found(bisection), "starts again" in bisection["stderr"]) == (2, None, True)


def test_it_works_through_a_launcher_and_leaves_the_users_checkout_alone(history, culprit, tmp_path):
    (history.root / "src/a.f90").write_text("Unsaved work.")
    (history.root / "typo").touch()

    def files():
        return {path: (path.stat().st_mtime_ns, path.stat().st_size) for path in history.root.rglob("*")}

    before, launched = files(), tmp_path / "launched"
    bisection = history.bisect("--launcher", f"echo >>{launched}; bash", "--work-dir", tmp_path / "work")
    assert (*found(bisection), files()) == (0, culprit, before)
    assert len(launched.read_text()) == len(bisection["built"])
    assert not list((tmp_path / "work").iterdir())


def test_incremental_builds_serve_only_incremental_searches(history, culprit):
    bisection = history.bisect("--incremental")
    assert (*found(bisection), bisection["result"]["head"]["incremental"]) == (0, culprit, True)
    assert "kept checkout" in bisection["stderr"]
    assert history.bisect("--incremental")["built"] == []
    assert history.bisect()["built"] == bisection["built"][1:]


def test_a_compiler_that_refuses_the_flag_is_asked_once(tmp_path):
    history = History(tmp_path, stabilize="auto")
    refusal = "ld.lld: error: -mllvm: ld.lld: Unknown command line argument '-attributor-max-pi-accesses=16384'."
    build = f'{history.build}; {cliff.KIND}; if test $kind = flagged; then echo "{refusal}"; exit 1; fi'
    before, culprit = history.add(), history.add(HEAVY)
    assert history.bisect("--build", build)["built"] == [history.good, history.good, culprit, before]


def test_a_regression_of_the_shipped_binary_alone_is_found(tmp_path):
    history = History(tmp_path)
    history.good = history.add(cliff.sources(12) | {".kernelbot.toml": settings(build=cliff.BUILD, binaries=["app"])})
    history.add(cliff.sources(16))
    culprit, _ = history.add(cliff.sources(28)), history.add()
    for flags in ((), ("--name=*",)):
        bisection = history.bisect(*flags)
        assert (*found(bisection), codes(bisection["result"])[0]) == (0, culprit, "shipped-regression")


def test_a_failure_that_needs_no_shipped_builds_is_sought_without_them(tmp_path):
    history = History(tmp_path)
    keys = settings(build=f"{history.build}; rm app; {cliff.BUILD}", binaries=["app"])
    policy = '[policy.severity]\nkernel-count-changed = "fail"'
    history.good = history.add(cliff.sources(12) | {".kernelbot.toml": keys + policy})
    culprit, bad = history.add(cliff.sources(16)), history.add()
    bisection = history.bisect()
    assert (*found(bisection), bisection["built"]) == (0, culprit, [history.good, bad, bad, culprit])


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--good=HEAD"], "the same commit"),
        (["--good=HEAD", "--bad=HEAD~"], "the wrong way round"),
        (["--bad=nowhere"], "`nowhere` is not a commit"),
        (["--name= "], "--name is empty"),
        (["-o", "found.csv"], "writes no CSV"),
    ],
)
def test_a_wrong_request_is_refused_before_any_build(history, flags, message):
    history.add()
    done = history.run(*flags)
    assert (done.returncode, message in done.stderr, history.built()) == (2, True, [])


def test_a_shallow_clone_is_refused_where_it_hides_suspects(history, tmp_path):
    history.branch("side")
    history.several(4)
    history.switch("main")
    history.good = history.add()
    history.merge("side")
    git(tmp_path, "clone", "--depth=2", f"file://{history.root}", "clone")
    history.root = tmp_path / "clone"
    assert "--unshallow" in history.run().stderr


def test_each_format_names_the_commit_and_keeps_its_subject_as_text(history, tmp_path):
    culprit = commit(history.root, HEAVY, "<script>@everyone</script> \x1b[2J café")
    history.run("-o", saved := tmp_path / "found.json")
    assert json.loads(saved.read_text())["suspects"][0]["subject"].endswith("\x1b[2J café")
    for format, unsafe in (("table", "\x1b"), ("markdown", " <script>"), ("html", "<script>@")):
        text = kernelbot("render", saved, "--format", format).stdout
        assert text.index(f"{culprit[:7]} is the first commit that fails") < text.index("m_flow::step")
        assert unsafe not in text
