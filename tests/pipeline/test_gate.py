"""Whose settings count, and what is measured under them."""

import shlex

import pytest

from kernelbot.settings.paths import affects_kernels
from tests.support import case, commit, git, kernelbot
from tests.support.projects import BASE, REGRESSED, codes, settings

LOOSE = '[policy.allow]\nscratch = "any"\n'


def test_change_cannot_loosen_its_own_gate(project):
    loosened = settings(**project.settings, paths=["nothing"]) + LOOSE
    project.change({"kernels.bin": REGRESSED, ".kernelbot.toml": loosened})
    result = project.compare()
    assert (result["verdict"], result["settings_edited"]) == ("fail", True)


def test_gate_is_the_tip_of_the_target_branch(project):
    project.change({"kernels.bin": REGRESSED})
    git(project.root, "switch", "main")
    commit(project.root, {".kernelbot.toml": settings(**project.settings) + LOOSE})
    git(project.root, "switch", "change")
    assert project.compare()["verdict"] == "pass"
    assert project.compare(base=project.base)["verdict"] == "fail"
    assert project.compare("--gate", "main", base=project.base)["verdict"] == "pass"


def test_first_settings_file_serves_both_sides(project):
    project.change_both({".kernelbot.toml": None})
    assert "Pass --build" in project.compare()["stderr"]
    (project.root / ".kernelbot.toml").write_text(settings(**project.settings))
    assert project.compare()["verdict"] == "pass"
    assert project.builds() == ["head", "base"]


def test_each_side_is_built_with_its_own_commands(project):
    project.change({"kernels.bin": None, "moved.bin": BASE})
    project.change_settings(prepare="cp moved.bin fetched.bin", setup="from=fetched.bin", build="cp $from app")
    assert project.compare()["verdict"] == "pass"


def test_config_file_stands_in_for_both(project):
    project.change({"kernels.bin": REGRESSED, ".kernelbot.toml": "broken"})
    (project.folder / "own.toml").write_text(settings(**project.settings) + LOOSE)
    assert project.compare("--config", project.folder / "own.toml")["verdict"] == "pass"


def test_broken_settings_in_head_are_an_error(project):
    project.change_settings(binarys="app")
    result = project.compare("--paths", "nothing")
    assert (result["verdict"], result["exit"], project.builds()) == ("error", 2, [])
    assert "Did you mean `binaries`?" in result["head"]["failure"]["summary"]


def test_change_outside_paths_passes_unbuilt(project):
    result = project.compare("--paths", "*.bin")
    assert (result["verdict"], result["skipped"], project.builds()) == ("pass", True, [])


def test_file_renamed_out_of_paths_is_built(project):
    project.change_both({"src/flow.f90": "end\n"})
    project.change({"src/flow.f90": None, "attic/flow.f90": "end\n"})
    assert not project.compare("--paths", "src/")["skipped"]


@pytest.mark.parametrize(
    ("paths", "changed", "affects"),
    [
        (["src/**"], "src/a/b.f90", True),
        (["src"], "src/a/b.f90", True),
        (["./src/"], "src/b.f90", True),
        (["*.f90"], "src/b.f90", True),
        (["src/**"], "docs/b.md", False),
        (["src/**"], ".kernelbot.toml", True),
        (["src/", "!*.md"], "src/b.md", False),
        (["!docs/"], "docs/b.md", False),
        (["!docs/"], "src/b.f90", True),
        ([""], "docs/b.md", True),
    ],
)
def test_paths(paths, changed, affects):
    assert affects_kernels(paths, [changed]) == affects


def test_glob_that_matches_nothing_says_what_the_build_left(project):
    result = project.compare("--build", "install -D kernels.bin bin/solver", "--binaries", "build/*")
    assert (result["verdict"], result["head"]["failure"]["cause"]) == ("error", "unreadable")
    assert "The build left `bin/solver`" in result["head"]["failure"]["summary"]


def test_wildcard_passes_over_scripts_but_not_over_a_truncated_binary(project):
    build = "install -D kernels.bin bin/app; echo 'exec app' >bin/run.sh"
    assert project.compare("--build", build, "--binaries", "bin/*")["verdict"] == "pass"
    assert project.compare("--build", f"{build}; head -c 999 bin/app >bin/cut", "--binaries", "bin/*")["exit"] == 2


def test_binary_that_the_change_adds(project):
    project.change_settings(build=f"{project.build}; cp app tool")
    result = project.compare("--binaries", "app", "--binaries", "tool")
    assert (result["verdict"], result["kernel_count"]) == ("warn", {"base": 3, "head": 6})


def test_binary_that_vanishes_is_an_error_unless_the_settings_drop_it(project):
    both = project.settings | {"build": f"{project.build}; cp app tool", "binaries": ["app", "tool"]}
    project.change_both({".kernelbot.toml": settings(**both)})
    project.change_settings(binaries=["app", "tool"])
    assert project.compare()["verdict"] == "error"
    project.change_settings(binaries=["app"])
    assert "kernel-count-changed" in codes(project.compare())


def test_renamed_binary_is_still_compared(project):
    project.change({"kernels.bin": REGRESSED})
    project.change_settings(build="cp kernels.bin solver", binaries=["solver"])
    assert "regression" in codes(project.compare())


def test_change_cannot_point_the_gate_at_another_binary(project):
    project.change({"kernels.bin": REGRESSED, "old.bin": BASE})
    project.change_settings(build=f"{project.build}; cp old.bin decoy", binaries=["decoy"])
    assert project.compare()["verdict"] == "fail"


def test_profile_comes_from_the_target_branch(project):
    def profile(step):
        rows = [("__omp_offloading_1_2__QMm_flowPstep_l9", 0), ("__omp_offloading_1_2__QMm_flowPstep_l14", step)]
        rows += [("__omp_offloading_1_2__QMm_flowPstep_l19", 100 - step)]
        return "Name,Calls,TotalDurationNs,Percentage\n" + "".join(f"{name},1,{n},{n}\n" for name, n in rows)

    project.change_both({"hot.csv": profile(90), ".kernelbot.toml": settings(**project.settings, profile="hot.csv")})
    project.change({"kernels.bin": REGRESSED, "hot.csv": profile(1)})
    for flags, share in (((), 90), (("--profile", "hot.csv"), 1)):
        assert [pair["share"] for pair in project.compare(*flags)["pairs"] if pair["status"] == "regressed"] == [share]


def test_confirm_builds_again_only_for_a_regression(project):
    assert project.compare("--confirm")["verdict"] == "pass"
    assert project.builds() == ["head", "base"]
    project.change({"kernels.bin": REGRESSED})
    assert project.compare("--confirm")["verdict"] == "fail"
    assert project.builds() == ["head", "head", "base"]


@pytest.mark.parametrize(("second_time", "verdict"), [("cp $1 app", "warn"), ("exit 1", "fail")])
def test_regression_is_waived_only_by_a_second_build_that_lacks_it(project, second_time, verdict):
    project.change({"kernels.bin": REGRESSED})
    build = f"set {REGRESSED}; {project.build}; grep head side || mkdir {project.folder}/once || {second_time}"
    result = project.compare("--confirm", "--build", build)
    assert (result["verdict"], "unstable-build" in codes(result)) == (verdict, verdict == "warn")


def test_reproduce_command_gives_the_same_verdict_under_a_gate_that_moved_on(project):
    project.change({"kernels.bin": REGRESSED})
    git(project.root, "switch", "main")
    commit(project.root, {".kernelbot.toml": settings(**project.settings) + LOOSE})
    git(project.root, "switch", "change")
    result = project.compare()
    again = kernelbot(*shlex.split(result["reproduce"])[1:], cwd=project.root)
    assert (result["verdict"], again.returncode) == ("pass", 0)


@pytest.mark.parametrize(("name", "verdict"), [("scratch-grows", "error"), ("hip-occupancy", "pass")])
def test_required_flag_that_does_not_arrive_is_an_error_unless_no_kernel_needs_it(project, name, verdict):
    project.change_both({"kernels.bin": case(name)[0]})
    done = kernelbot("compare", "--base=main", "--stabilize=require", cwd=project.root)
    assert done.stdout.startswith(verdict.upper())
    assert verdict == "error" or "flag" not in done.stdout
