"""A kernel regressed, and something stands between it and the verdict."""

import json
import shutil

import pytest

from tests.support import BINARIES, case, case_repository, commit, git, kernelbot
from tests.support.projects import BASE, REGRESSED, codes, compare, settings

TOOL, ON_THE_CPU = case("hip-occupancy")[0], case("offload-lost")[1]
MAKEFILE = "all: bin/app bin/tool\nbin/%: %.bin\n\t! grep -q '^BROKEN' $<\n\tinstall -D $< $@\n"


def message(result, code):
    return next(finding["message"] for finding in result["findings"] if finding["code"] == code)


class TestPaths:
    @pytest.fixture
    def edited(self, project):
        project.change_both({"src/flow.c": "", "src/flow.h": ""})
        project.change({"src/flow.h": "edited", "kernels.bin": REGRESSED})
        return project

    def test_mistyped_pattern_is_named_and_the_change_is_built(self, edited):
        result = edited.compare("--paths", "scr/**", "--paths", "side.txt", "--paths", "src/*.c", "--paths", "!absent/")
        assert (result["verdict"], result["unmatched_paths"]) == ("fail", ["scr/**", "side.txt"])
        assert "`scr/**` and `side.txt`" in message(result, "path-unmatched")

    @pytest.mark.parametrize(("pattern", "verdict"), [("src/*.{c,h}", "fail"), ("./{src,lib}/*.{c,cpp}", "pass")])
    def test_braces_expand(self, edited, pattern, verdict):
        result = edited.compare("--paths", pattern)
        assert (result["verdict"], result["unmatched_paths"]) == (verdict, [])


class TestSourcesFromTheUsersCheckout:
    @pytest.mark.needs("gpu-clang")
    @pytest.mark.parametrize("setup", ["export SOURCES={root}", "ln -s {root} real; export SOURCES=real"])
    def test_openmp_symbols_give_it_away(self, tmp_path, setup):
        case_repository(tmp_path, "shared-registers")
        script = "gpu-clang -O1 -fopenmp --offload-arch=gfx90a -fPIC -shared $SOURCES/filter.c -o app"
        commit(tmp_path, {"build.sh": script})
        flags = ("--setup", setup.format(root=tmp_path), "--build", "sh build.sh", "--binaries", "app")
        result = compare(tmp_path, *flags, "--stabilize", "off")
        assert (result["verdict"], codes(result)) == ("error", ["not-measured"])
        assert f"{tmp_path}/filter.c" in message(result, "not-measured")

    @pytest.mark.needs("gpu-hip")
    @pytest.mark.parametrize("build", ["{hip}", "sh ../../../hip.sh"])
    def test_hip_has_no_such_symbols(self, tmp_path, build):
        case_repository(root := tmp_path / "project", "hip-occupancy")
        hip = "gpu-hip -O3 --offload-arch=gfx90a -fPIC -shared $SOURCES/kernels.hip -o app"
        (tmp_path / "hip.sh").write_text(hip)
        flags = ("--build", build.format(hip=hip), "--binaries", "app", "--work-dir", tmp_path, "--stabilize", "off")
        assert codes(compare(root, *flags, env={"SOURCES": str(root)})) == ["not-measured"]


@pytest.mark.needs("make")
class TestSeveralPrograms:
    @pytest.fixture
    def programs(self, project):
        project.settings |= {"build": f"{project.build}; make -k 2>&1 | tee log", "binaries": ["bin/*"]}
        files = {"Makefile": MAKEFILE, "app.bin": BASE, "tool.bin": TOOL}
        project.change_both(files | {".kernelbot.toml": settings(**project.settings)})
        return project

    def test_program_that_fails_behind_a_pipe_is_red(self, programs):
        programs.change({"tool.bin": "BROKEN\n"})
        result = programs.compare()
        assert (result["verdict"], codes(result)[0]) == ("fail", "binary-missing")
        assert "bin/tool] Error 1" in result["findings"][0]["log"][0]

    def test_program_that_fails_in_silence_is_red(self, programs):
        programs.change({"tool.bin": "BROKEN\n"})
        assert programs.compare("--build", "make -k >/dev/null 2>&1 || true")["verdict"] == "fail"

    @pytest.mark.parametrize(
        "files",
        [
            {"Makefile": MAKEFILE.replace(" bin/tool", "")},
            {"Makefile": MAKEFILE.replace("bin/tool", "$(if $(wildcard t*), bin/tool)"), "tool.bin": None},
        ],
    )  # fmt: skip
    def test_program_that_is_removed_on_purpose_only_warns(self, programs, files):
        programs.change(files)
        assert codes(programs.compare()) == ["kernel-count-changed"]

    def test_pipe_that_closes_early_is_no_failure(self, programs):
        assert programs.compare("--build", "seq 100000 | head -1; make")["verdict"] == "pass"

    @pytest.mark.parametrize(
        "damage", [": >bin/tool", "rm bin/tool; : >bin/tool", "rm bin/tool; head -c 9999 /dev/zero >bin/tool"]
    )
    @pytest.mark.parametrize("binaries", ["bin/*", "bin"])
    def test_empty_or_zero_filled_program_is_an_error(self, programs, damage, binaries):
        build = f"make; touch bin/stamp; if grep head side; then {damage}; fi"
        result = programs.compare("--build", build, "--binaries", binaries)
        assert (result["verdict"], "bin/tool" in message(result, "not-measured")) == ("error", True)

    def test_empty_stamp_is_no_program(self, programs):
        assert programs.compare("--build", "make; touch bin/stamp")["verdict"] == "pass"

    @pytest.mark.parametrize("bad_day", ["rm bin/app", f"cp {ON_THE_CPU} bin/app"])
    def test_base_that_was_cached_on_a_bad_day_is_rebuilt(self, programs, bad_day):
        programs.change({"app.bin": REGRESSED})
        build = ("--build", f"{programs.build}; make; if grep base side && mkdir ../../../once; then {bad_day}; fi")
        first = programs.compare(*build)
        assert (first["verdict"], "The base has no kernels in `bin/app`" in json.dumps(first)) == ("warn", True)
        assert [programs.compare(*build)["verdict"] for _ in range(2)] == ["fail", "fail"]
        assert programs.builds() == ["head", "base", "head", "base", "head"]

    def test_base_that_truly_lacks_a_program_is_rebuilt_only_once(self, programs):
        programs.change({"Makefile": MAKEFILE.replace("bin/tool", "bin/tool bin/new"), "new.bin": case("if-clause")[0]})
        assert [programs.compare()["base"]["cached"] for _ in range(3)] == [False, False, True]

    def test_kernel_that_moves_to_another_program_is_still_judged(self, programs):
        programs.change({"app.bin": ON_THE_CPU, "tool.bin": TOOL, "moved.bin": REGRESSED})
        programs.change({"Makefile": MAKEFILE.replace("bin/tool", "bin/tool bin/moved")})
        result = programs.compare()
        assert (result["verdict"], "regression" in codes(result), "offload-lost" in codes(result)) == (
            "fail",
            True,
            False,
        )


@pytest.mark.parametrize(
    "words",
    [
        "ld.lld: error: Bus error",
        "cp: Stale file handle",
        "ftn: cannot reach the licence server",
        "flang: command not found",
        "clang: error: cannot find ROCm device library",
    ],
)
def test_base_that_dies_once_is_built_again(project, words):
    project.change({"kernels.bin": REGRESSED})
    build = f"{project.build}; if grep base side && mkdir ../../../once; then echo '{words}'; exit 1; fi"
    assert (project.compare("--build", build)["verdict"], project.builds()) == ("fail", ["head", "base", "base"])


def test_base_that_dies_in_two_ways_is_an_error(project):
    dying = "mkdir ../../../once && echo Stale file handle || echo No licence; exit 1"
    result = project.compare("--build", f"{project.build}; if grep base side; then {dying}; fi")
    assert (result["verdict"], result["base"]["failure"]["repeated"]) == ("error", False)


@pytest.mark.needs("make")
class TestLeftovers:
    @pytest.fixture
    def edited(self, project):
        makefile = "bin/app: build/solver\n\tinstall -D $< $@\nbuild/solver: kernels.bin\n\tinstall -D $< $@\n"
        project.change_both({"Makefile": makefile})
        shutil.copy(REGRESSED, project.root / "kernels.bin")
        return lambda: project.compare("--build", "make", "--binaries", "bin/app", "--no-cache")["verdict"]

    @pytest.mark.parametrize("leftover", ["bin/app", "build/solver"])
    def test_untracked_program(self, project, edited, leftover):
        (project.root / leftover).parent.mkdir()
        shutil.copy(BASE, project.root / leftover)
        assert edited() == "fail"

    @pytest.mark.parametrize("link", ["bin", "build"])
    def test_tracked_link_that_leads_outside(self, project, edited, tmp_path, link):
        (tmp_path / "outside").mkdir()
        git(project.root, "stash")
        git(project.root, "switch", "main")
        (project.root / link).symlink_to(tmp_path / "outside")
        project.change_both({})
        git(project.root, "stash", "pop")
        assert (edited(), list((tmp_path / "outside").iterdir())) == ("fail", [])

    def test_link_to_an_input_stays(self, project, tmp_path):
        git(project.root, "switch", "main")
        (project.root / "vendor").symlink_to(BINARIES)
        project.change_both({})
        build = "install -pD vendor/scratch-grows/base/app out/app.so"
        assert project.compare("--build", build, "--binaries", "*/*.so")["verdict"] == "pass"

    @pytest.mark.parametrize("mark", ["--assume-unchanged", "--skip-worktree"])
    def test_file_whose_edits_git_overlooks(self, project, edited, mark):
        git(project.root, "update-index", mark, "kernels.bin")
        assert edited() == "fail"

    def test_files_that_a_sparse_checkout_leaves_out_are_built(self, project):
        project.change_both({"lib/kernels.bin": BASE})
        git(project.root, "sparse-checkout", "set", "elsewhere")
        assert project.compare("--build", "cp lib/kernels.bin app")["verdict"] == "pass"


def test_diff_from_a_subfolder_finds_the_repositorys_policy_and_names_it(tmp_path):
    (tmp_path / ".kernelbot.toml").write_text("[policy.allow]\nscratch = 'any'\n")
    commit(root := tmp_path / "project", {"build/debug/.keep": ""})

    assert kernelbot("diff", BASE, REGRESSED, cwd=root / "build/debug").returncode == 1
    (tmp_path / ".kernelbot.toml").rename(root / ".kernelbot.toml")
    run = kernelbot("diff", BASE, REGRESSED, cwd=root / "build/debug")
    assert (run.returncode, "../../.kernelbot.toml" in run.stdout) == (0, True)
