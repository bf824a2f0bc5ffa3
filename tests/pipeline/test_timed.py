"""`run`, from the settings to the verdict. The case writes its own traces, with the times that its commit holds."""

import shutil

import pytest

from kernelbot.builds.cache import default_folder
from tests.support.histories import History
from tests.support.projects import codes, settings
from tests.support.timed import CASE, RUN, lasting


@pytest.fixture
def timed(project):
    project.settings["run"] = f"echo run-$(cat side) >>{project.folder}/builds; {RUN}"
    project.change_both(CASE | {".kernelbot.toml": settings(**project.settings)})
    return project


ROUND = ["run-base", "run-head", "run-head", "run-base"]


def test_sides_alternate_and_a_cached_base_costs_no_build_but_is_timed_anew(timed):
    timed.change(lasting(3))

    first, cold = timed.compare(), timed.builds()
    second, warm = timed.compare(), timed.builds()

    rounds = ROUND * (len(first["timing"]["base"]) // 2)
    assert (cold, warm) == (["head", "base", *rounds], ["head", *rounds])
    assert [(each["verdict"], codes(each)[0]) for each in (first, second)] == [("fail", "slower")] * 2
    assert {pair["time"]["status"] for pair in second["pairs"]} == {"slower", "same"}


def test_each_run_has_a_fresh_copy_at_the_path_where_it_was_built(timed):
    build = f"{timed.build}; pwd >where"
    run = f'test "$(cat where)" = "$PWD"; test ! -e used; touch used; {RUN}'

    results = [timed.compare("--build", build, "--run", run, "--launcher", "env") for _ in range(2)]

    assert [(each["verdict"], each["base"]["cached"]) for each in results] == [("pass", False), ("pass", True)]
    assert list(timed.work.iterdir()) == []


@pytest.mark.parametrize("damage", ["altered", "lost"])
def test_base_whose_kept_tree_is_not_whole_is_built_again(timed, damage):
    timed.compare()
    [tree] = default_folder().glob("baselines-tree*/*")
    if damage == "lost":
        shutil.rmtree(tree.parent)
    else:
        tree.write_bytes(tree.read_bytes() + b"more")

    result = timed.compare()

    assert (result["verdict"], result["base"]["cached"], len(result["timing"]["base"])) == ("pass", False, 2)


def test_identical_sides_are_not_run(timed):
    assert (timed.compare("--head", "main")["verdict"], timed.builds()) == ("pass", ["base", "base"])


@pytest.mark.parametrize(("side", "code", "verdict"), [("head", "run-failed", "fail"), ("base", "not-timed", "warn")])
def test_run_that_fails(timed, side, code, verdict):
    result = timed.compare("--run", f"if grep {side} side; then exit 3; fi; {RUN}")
    assert (result["verdict"], codes(result)) == (verdict, [code])


@pytest.mark.parametrize(("run", "verdict"), [("", "fail"), (": $KERNELBOT_TRACE", "error"), ("exit 3", "error")])
def test_change_can_neither_switch_timing_off_nor_break_it(timed, run, verdict):
    timed.change(lasting(3) | {".kernelbot.toml": settings(**timed.settings | {"run": run})})
    assert timed.compare()["verdict"] == verdict


def test_change_that_moves_its_script_is_not_timed(timed):
    timed.change({"case.sh": None, "moved.sh": CASE["case.sh"]})
    timed.change_settings(run=RUN.replace("case.sh", "moved.sh"))
    result = timed.compare()
    assert (result["verdict"], codes(result)[0]) == ("warn", "not-timed")


def test_bisect_finds_the_commit_that_is_slower(tmp_path):
    history = History(tmp_path, run=RUN)
    history.good = history.add(CASE)
    _, culprit, _ = history.add(), history.add(lasting(3)), history.add()

    for _ in range(2):
        bisection = history.bisect()
        assert (bisection["commit"], codes(bisection["result"])[0]) == (culprit, "slower")
    assert bisection["built"] == []
