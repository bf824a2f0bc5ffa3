"""Nothing regressed, or the target branch is broken. There has to be a way forward."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.support import case, commit, git, kernelbot
from tests.support.projects import BASE, REGRESSED, codes, eventually, is_running, settings

PROFILE = "Name,TotalDurationNs\n__omp_offloading_1_2__QMm_flowPstep_l9,100\n"
FAULTS = [
    {"binaries": ["ap"]},
    {"binaries": ["app", "ap"]},
    {"binaries": ["side"]},
    {"binaries": ["/app"]},
    {"profile": "absent.csv"},
    {"profile": "side"},
    {"launcher": "absent-srun"},
    {"work-dir": "/dev/null/work"},
    {"work-dir": "$UNSET/work"},
    {"timeout": "1s"},
    {"stabilize": "require"},
    {"stabilize-option": "-Xoffload-linker"},
    {"paths": ["[z-a]"]},
    {"binarys": ["app"]},
]


def slow_enough(project, fault):
    if "timeout" in fault:
        project.settings["build"] += "; sleep 2"
        project.change_both({".kernelbot.toml": settings(**project.settings)})


def break_the_target(project, text):
    project.change_both({".kernelbot.toml": text})
    assert project.compare()["exit"] == 2


@pytest.mark.parametrize("fault", FAULTS, ids=str)
def test_settings_are_tried_before_they_become_the_gate(project, fault):
    if "stabilize" in fault:
        project.settings["stabilize"] = "auto"
        project.change_both({".kernelbot.toml": settings(**project.settings)})
    slow_enough(project, fault)
    project.change_settings(**fault)
    result = project.compare()
    assert (result["verdict"], result["exit"]) == ("error", 2)


def test_change_that_deletes_the_profile_is_an_error_though_nothing_is_built(project):
    project.change_both({"hot.csv": PROFILE, ".kernelbot.toml": settings(**project.settings, profile="hot.csv")})
    project.change({"hot.csv": None})
    assert project.compare("--paths", "*.bin")["verdict"] == "error"


def test_sound_settings_pass_their_trial(project, tmp_path):
    project.change({"hot.csv": PROFILE})
    project.change_settings(launcher="env", profile="hot.csv", timeout="5m", **{"work-dir": str(tmp_path / "new")})
    assert (project.compare()["verdict"], project.builds()) == ("pass", ["head", "base"])


def test_heads_launcher_is_not_tried_over_an_operators(project, tmp_path):
    project.change_settings(launcher=f"touch {tmp_path}/ran;", **{"work-dir": str(tmp_path / "made")})
    assert project.compare("--launcher", "env", "--work-dir", project.work)["verdict"] == "pass"
    assert not {"ran", "made"} & {path.name for path in tmp_path.iterdir()}


@pytest.mark.parametrize("fault", FAULTS, ids=str)
def test_repair_merges_with_a_warning_and_cannot_carry_a_regression(project, fault):
    slow_enough(project, fault)
    break_the_target(project, settings(**project.settings | fault))
    project.change_settings()
    result = project.compare()
    assert (result["verdict"], "gate-repaired" in codes(result), result["kernel_count"]["base"]) == ("warn", True, 3)

    loosened = settings(**project.settings) + '[policy.allow]\nscratch = "any"\n'
    project.change({"kernels.bin": REGRESSED, ".kernelbot.toml": loosened})
    assert project.compare()["verdict"] == "fail"


@pytest.mark.parametrize("typo", ['colour = "red"\n', "this is no TOML\n"])
def test_targets_policy_holds_wherever_it_parses(project, typo):
    break_the_target(project, typo + settings(**project.settings) + "[policy.severity]\nsettings-edited = 'fail'\n")
    project.change_settings()
    assert project.compare()["verdict"] == "fail"


def test_only_the_broken_keys_come_from_head(project):
    break_the_target(project, settings(**project.settings, profile="absent.csv"))
    project.change({"kernels.bin": REGRESSED, "old.bin": BASE})
    project.change_settings(build=f"{project.build}; cp old.bin decoy", binaries=["decoy"])
    assert project.compare()["verdict"] == "fail"


def test_gate_that_works_on_the_target_is_not_broken_by_a_slow_head(project):
    project.change_both({".kernelbot.toml": settings(**project.settings, timeout="2s")})
    project.change_settings(build=f"sleep 4; {project.build}", timeout="1h")
    result = project.compare()
    assert (result["verdict"], result["head"]["failure"]["cause"], result["repairs"]) == ("error", "timeout", [])


@pytest.mark.parametrize(
    "broken", [{"setup": "module load retired"}, {"build": "echo 'make: *** No rule to make target'; exit 2"}], ids=str
)
def test_change_that_mends_the_bases_commands_only_warns(project, broken):
    break_the_target(project, settings(**project.settings | broken))
    project.change_settings()
    assert codes(project.compare()) == ["base-build-failed", "settings-edited"]


def test_base_whose_code_is_broken_gives_head_no_say_over_the_gate(project):
    break_the_target(project, settings(**project.settings | {"build": "echo a.c:1:1: error: no; exit 1"}))
    project.change_settings(launcher="env")
    assert project.compare()["repairs"] == []


class TestLibraryOutsideTheRepository:
    @pytest.fixture
    def drifted(self, project, tmp_path):
        """The base is cached, the library then changes, and the change edits only the README."""
        library = shutil.copy(BASE, tmp_path / "library")
        project.settings["build"] = f"{project.build}; cp {library} app"
        project.change_both({".kernelbot.toml": settings(**project.settings)})
        project.change({"README": "Words."})
        project.compare()
        project.builds()
        shutil.copy(REGRESSED, library)
        return project

    @pytest.mark.parametrize("flags", [(), ("--confirm",)])
    def test_base_is_rebuilt_and_its_entry_replaced(self, drifted, flags):
        assert [drifted.compare(*flags)["verdict"] for _ in range(2)] == ["pass", "pass"]
        assert drifted.builds() == ["head", "base", "head"]

    def test_kernels_that_the_library_adds_are_not_the_changes(self, drifted, tmp_path):
        drifted.change({"side": "base\n"})
        shutil.copy(case("kernel-inserted")[1], tmp_path / "library")
        assert drifted.compare()["verdict"] == "pass"

    def test_at_most_once_for_each_change(self, drifted, tmp_path):
        drifted.compare()
        shutil.copy(BASE, tmp_path / "library")
        drifted.change({"README": "More words."})
        assert drifted.compare()["base"]["cached"]

        git(drifted.root, "switch", "-c", "another", "main")
        commit(drifted.root, {"README": "Other words."})
        assert not drifted.compare()["base"]["cached"]

    def test_failure_never_rests_on_it_however_often_that_happens(self, drifted, tmp_path):
        for library in (REGRESSED, BASE, REGRESSED):
            shutil.copy(library, tmp_path / "library")
            assert drifted.compare()["verdict"] == "pass"

    def test_confirm_replaces_the_entry_whatever_the_change_edits(self, drifted):
        drifted.change({"kernels.bin": REGRESSED})
        assert [drifted.compare(*flags)["verdict"] for flags in ((), ("--confirm",), ())] == ["fail", "pass", "pass"]


def test_diff_with_an_unreadable_base_gives_only_the_error(tmp_path):
    run = kernelbot("diff", tmp_path / "absent", case("kernel-dropped")[1], "-o", tmp_path / "report.txt")
    assert (run.returncode, "kernel-missing" in (tmp_path / "report.txt").read_text()) == (2, False)


def test_build_ends_when_kernelbot_is_killed(project):
    pid = project.folder / "pid"
    with project.start("--build", f"trap '' TERM; setsid sleep 600 & echo $! >{pid}; wait") as run:
        eventually(lambda: pid.exists() and pid.read_text())
        run.kill()
    eventually(lambda: not is_running(pid))


class TestOneLineAndExitCodeTwo:
    def refused(self, run, words):
        assert (run.returncode, len(run.stderr.splitlines()), words in run.stderr) == (2, 1, True)

    @pytest.fixture
    def huge(self, tmp_path):
        (tmp_path / "huge").touch()
        os.truncate(tmp_path / "huge", 2 * 10**9)
        return tmp_path / "huge"

    def test_huge_result(self, huge):
        self.refused(kernelbot("render", huge), "is larger than")

    def test_huge_profile(self, huge, project):
        self.refused(kernelbot("diff", BASE, BASE, "--profile", huge), "is larger than 64 MiB")
        self.refused(kernelbot("compare", "--base=main", "--profile", huge, cwd=project.root), "is larger than 64 MiB")

    def test_no_room_for_the_log(self, project, tmp_path):
        limited = ["bash", "-c", 'trap "" XFSZ; ulimit -Sf 500; exec "$@"', "-", sys.executable, "-m", "kernelbot"]
        flags = ["compare", "--base=main", "--build=ulimit -Sf unlimited; seq 200000; cp kernels.bin app"]
        run = subprocess.run([*limited, *flags], cwd=project.root, capture_output=True, text=True, check=False)
        assert (run.returncode, "head.log cannot be written" in run.stderr.splitlines()[-1]) == (2, True)

    def test_crash(self, tmp_path):
        (tmp_path / "jinja2.py").write_text("raise RuntimeError('half\\ninstalled')")
        run = kernelbot("diff", BASE, REGRESSED, "--format=html", env={"PYTHONPATH": str(tmp_path)})
        self.refused(run, "RuntimeError: half installed")
