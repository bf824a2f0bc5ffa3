"""`diff` of binaries that a project built itself, with real compilers."""

import json
import re
import shlex
import shutil

import pytest

from kernelbot import api
from tests.support import ROOT, commit, git, kernelbot
from tests.support.own_builds import FORTRAN, HIP, checkouts, clone, diff, fortran, hip, pair_of, run
from tests.support.projects import codes

pytestmark = pytest.mark.needs("gpu-hip", "gpu-flang")

APPS = "base/app", "head/app"
NAMED = "--base-source=base", "--head-source=head"
SWAPPED = "--base-source=head", "--head-source=base"
WITH_LINES = f"{HIP} -gline-tables-only"
BY_OBJECTS = f"{HIP.replace('-shared', '-MD -c').replace('-o app', '-o k.o')}; gpu-hip -shared k.o -o app"
ACCEPTED = "-attributor-max-iterations=512"  # Upstream LLVM lacks the real option.
CMAKE_HIP = """\
cmake_minimum_required(VERSION 3.21)
project(demo HIP)
add_library(demo SHARED src/kernels.hip)
set_target_properties(demo PROPERTIES HIP_ARCHITECTURES gfx90a)
"""
CMAKE_FORTRAN = """\
cmake_minimum_required(VERSION 3.21)
project(demo Fortran)
add_library(demo SHARED src/size.f90 src/flow.f90)
target_compile_options(demo PRIVATE -O3 -fopenmp --offload-arch=gfx90a)
target_link_options(demo PRIVATE -fopenmp --offload-arch=gfx90a)
"""


def assert_has_causes(result, file, line, through, array):
    pair = pair_of(result, "smooth")
    assert (pair["status"], pair["head"]["file"], pair["head"]["line"]) == ("regressed", file, line)
    assert (pair["edited"], [edit["file"] for edit in pair["edited_through"]]) == (True, [through])
    assert [(one["declaration"], one["elements_was"], one["elements"]) for one in pair["arrays"]] == [(array, 2, 300)]
    assert "sources-not-used" not in codes(result)


def assert_hip_causes(result, match):
    assert_has_causes(result, "src/kernels.hip", 4, "src/size.h", "window[WIDTH]")
    assert [side["match"] for side in result["sources"].values()] == [match, match]


def assert_refused(result, side, words):
    assert words in result["sources"][side]["problem"]
    assert {pair[side]["file"] for pair in result["pairs"] if pair[side]} == {None}
    assert not any(pair.get("edited") or pair.get("arrays") for pair in result["pairs"])
    assert result["verdict"] == "fail"


def artifacts(folder):
    """The binaries alone, with new checkouts in place of those that they were built in."""
    for side, branch in (("base", "main"), ("head", "change")):
        shutil.copy(folder / side / "app", folder / f"{side}.so")
        (folder / side).rename(folder / f"gone-{side}")
        clone(folder, side, branch)
    return "base.so", "head.so"


def test_two_shallow_clones_that_share_no_objects_give_the_causes(tmp_path):
    result = diff(checkouts(tmp_path, *hip(), HIP), *APPS)

    assert_hip_causes(result, "names")
    assert result["head"]["commit"] == git(tmp_path / "head", "rev-parse", "HEAD")
    assert (result["findings"][0]["file"], pair_of(result, "scale")["edited"]) == ("src/kernels.hip", False)


def test_fortran_says_what_compare_says(tmp_path):
    result = diff(checkouts(tmp_path, *fortran(), FORTRAN), *APPS)
    flags = "--base=main", "--build", FORTRAN, "--binaries=app", "--stabilize=off", "--format=json"
    compared = json.loads(kernelbot("compare", *flags, cwd=tmp_path / "origin").stdout)

    assert_has_causes(result, "src/flow.f90", 9, "src/size.f90", "window(width)")
    assert result["sources"]["head"]["match"] == "inodes"
    assert [(one["message"], one["advice"], one["file"]) for one in result["findings"]] == [
        (one["message"], one["advice"], one["file"]) for one in compared["findings"]
    ]


def test_file_rule_the_api_and_the_printed_explain_command(tmp_path, monkeypatch):
    binaries = artifacts(checkouts(tmp_path, *hip(), WITH_LINES))
    (tmp_path / "lenient.toml").write_text('[[policy.rule]]\nfile = "src/*.hip"\nignore = true\n')
    monkeypatch.chdir(tmp_path)

    result = api.diff(*binaries, base_source=tmp_path / "base", head_source="head")
    command = re.search("kernelbot explain [^`\n]+", api.render(result, "markdown"))[0]

    assert_hip_causes(result, "checksums")
    explained = kernelbot(*shlex.split(command)[1:], env={"COLUMNS": "200"}).stdout
    assert "window[k] = in[LANE + k]" in explained
    assert "head 1 + #define WIDTH 300" in explained
    assert diff(tmp_path, *binaries, *NAMED, "--config=lenient.toml")["verdict"] == "pass"
    assert diff(tmp_path, *binaries, "--config=lenient.toml")["verdict"] == "fail"


def test_folders_that_are_no_checkouts_and_a_saved_scan(tmp_path):
    checkouts(tmp_path, *hip(), HIP)
    for side in ("base", "head"):
        shutil.rmtree(tmp_path / side / ".git")
    kernelbot("scan", "base/app", "-o", "base.json", cwd=tmp_path)

    assert_hip_causes(diff(tmp_path, "base.json", "head/app", *NAMED), "names")
    report = kernelbot("diff", *APPS, "--format=markdown", cwd=tmp_path).stdout
    assert "no sources, since head lies in no git checkout" in report


def test_uncommitted_edits_and_new_files_count_as_they_were_built(tmp_path):
    checkouts(tmp_path, hip()[0], {"README": "words"})
    (tmp_path / "head/src/size.h").write_text('#include "new size.h"\n')
    (tmp_path / "head/src/new size.h").write_text("#define WIDTH 300\r\n")
    for side in ("base", "head"):
        run(HIP, tmp_path / side)
    (tmp_path / "head/README").write_text("edited after the build")

    result = diff(tmp_path, *APPS)

    assert_has_causes(result, "src/kernels.hip", 4, "src/new size.h", "window[WIDTH]")
    assert result["head"]["commit"] is None


def test_base_inside_heads_checkout(tmp_path):
    origin = checkouts(tmp_path, *hip()) / "origin"
    git(origin, "worktree", "add", "old", "main")
    for folder in (origin / "old", origin):
        run(BY_OBJECTS, folder)

    assert_hip_causes(diff(origin, "old/app", "app"), "objects")


@pytest.mark.parametrize(("project", "build"), [(hip, BY_OBJECTS), (hip, WITH_LINES), (fortran, FORTRAN)])
def test_both_binaries_from_one_checkout(tmp_path, project, build):
    origin = checkouts(tmp_path, *project()) / "origin"
    run(f"git switch main; {build}; cp app old; git switch change; {build}", origin)

    assert_refused(diff(origin, "old", "app"), "head", "both binaries lie in one checkout")
    side, words = ("head", "named for both sides") if build == WITH_LINES else ("base", "written after")
    assert_refused(diff(origin, "old", "app", "--base-source=.", "--head-source=."), side, words)
    only_head = diff(origin, "old", "app", "--head-source=.")
    assert_refused(only_head, "base", "both binaries lie in one checkout")
    assert only_head["findings"][0]["file"].startswith("src/")
    assert pair_of(diff(origin, "old", "app", "--base-source=../base", "--head-source=."), "smooth")["arrays"]


@pytest.mark.parametrize("flags", [(), NAMED])
def test_checkout_that_moved_after_the_build(tmp_path, flags):
    checkouts(tmp_path, *hip(), HIP)
    commit(tmp_path / "head", {"src/size.h": "#define WIDTH 7\n"})

    result = diff(tmp_path, *APPS, *flags)

    assert_refused(result, "head", "`src/size.h` was written after the binary was built")
    [finding] = [one for one in result["findings"] if one["code"] == "sources-not-used"]
    assert (finding["severity"], result["head"]["commit"]) == ("warn" if flags else "advice", None)


@pytest.mark.parametrize(
    ("project", "build", "edit", "words"),
    [
        (hip, WITH_LINES, "sed -i s/window/table/g src/kernels.hip", "by the binary's checksum"),
        (hip, BY_OBJECTS, "echo '#define WIDTH 7' >src/size.h", "written after"),
        (
            hip,
            f"{BY_OBJECTS}; cp app old",
            f"echo '#define WIDTH 7' >src/size.h; {BY_OBJECTS}; cp old app",
            "other code",
        ),
        (hip, HIP, "sed -i s/scale/twice/ src/kernels.hip", "`scale` is not written there"),
        (fortran, FORTRAN, "sed -i '1i ! A comment.\\n! Another.' src/flow.f90", "is not at line"),
    ],
    ids=["checksum", "depfile", "objects", "name", "line"],
)
def test_binary_whose_time_hides_an_edit(tmp_path, project, build, edit, words):
    checkouts(tmp_path, *project(), build)
    run(f"{edit}; touch app", tmp_path / "head")

    assert_refused(diff(tmp_path, *APPS), "head", words)


def test_touched_file_is_cleared_by_its_checksum(tmp_path):
    checkouts(tmp_path, *hip(), WITH_LINES)
    run("touch src/kernels.hip", tmp_path / "head")

    assert_hip_causes(diff(tmp_path, *APPS), "checksums")


def test_binary_that_was_copied_into_another_checkout(tmp_path):
    checkouts(tmp_path, *fortran(), FORTRAN)
    commit(tmp_path / "unrelated", {"main.f90": "end\n"})
    clone(tmp_path, "older", "main")
    for folder in ("unrelated", "older"):
        shutil.copy(tmp_path / "head/app", tmp_path / folder)

    assert_refused(diff(tmp_path, "base/app", "unrelated/app"), "head", "is not written there")
    assert_refused(diff(tmp_path, "base/app", "older/app"), "head", "another copy of `src/flow.f90`")


@pytest.mark.parametrize(("project", "build"), [(hip, HIP), (hip, WITH_LINES), (fortran, FORTRAN)])
def test_swapped_sources(tmp_path, project, build):
    checkouts(tmp_path, *project(), build)
    assert_refused(diff(tmp_path, *APPS, *SWAPPED), "head", "belongs to the other side's sources")
    assert pair_of(diff(tmp_path, *APPS[::-1], *SWAPPED), "smooth")["edited"]

    binaries = artifacts(tmp_path)
    assert_refused(diff(tmp_path, *binaries, *SWAPPED), "head", "at a later commit")
    assert pair_of(diff(tmp_path, *binaries, *NAMED), "smooth")["arrays"]


def test_no_filter_of_a_downloaded_checkout_runs(tmp_path):
    head = checkouts(tmp_path, hip()[0] | {".gitattributes": "* filter=own\n"}, hip()[1], HIP) / "head"
    git(head, "config", "filter.own.clean", f"touch {tmp_path}/ran; cat")
    (head / ".gitignore").touch()

    assert diff(tmp_path, *APPS)["head"]["commit"] == git(head, "rev-parse", "HEAD")
    assert not (tmp_path / "ran").exists()


def test_source_that_is_no_folder_is_an_error(tmp_path):
    done = kernelbot("diff", *APPS, "--head-source=typo", cwd=checkouts(tmp_path, *hip(), HIP))

    assert (done.returncode, "typo is not a folder" in done.stderr) == (2, True)


@pytest.mark.parametrize(("build", "edited"), [(HIP, None), (BY_OBJECTS, False)])
def test_only_the_compilers_depfile_shows_that_a_changed_kernel_was_not_edited(tmp_path, build, edited):
    base = hip()[0] | {"Makefile": "OPT = -O3\n"}
    build = build.replace("-O3", "$(cut -c7- Makefile)").replace("src/", '"$PWD"/src/')
    folder = checkouts(tmp_path / "my work", base, {"Makefile": "OPT = -O0\n"}, build)

    result = diff(folder, *APPS)

    assert pair_of(result, "smooth").get("edited") is edited
    assert [(one["flag"], one["file"]) for one in result["flag_changes"]] == [("-O3", "Makefile"), ("-O0", "Makefile")]


def test_bitcode_in_the_objects_clears_the_bystanders_of_an_openmp_edit(tmp_path):
    flang = "gpu-flang -O3 -fopenmp --offload-arch=gfx90a -fPIC"
    base, head = (
        {path.name: path for path in (ROOT / "tests/causes/cases/if-clause-bystanders" / side).glob("*.f90")}
        for side in ("base", "head")
    )
    checkouts(tmp_path, base, head, f"{flang} -c m.f90; {flang} -shared m.o -o app")

    result = diff(tmp_path, *APPS)

    moved = [pair.get("edited") for pair in result["pairs"] if pair["base"]["lds"] != pair["head"]["lds"]]
    assert (moved.count(True), moved.count(False), len(moved)) == (1, 4, 5)
    assert "conditional-parallel" in codes(result)


@pytest.mark.needs("meson", "ninja")
def test_meson_in_a_folder_with_spaces(tmp_path):
    base = hip()[0] | {
        "meson.build": "project('demo', 'cpp')\n"
        "shared_module('demo', 'src/all.cpp', cpp_args: ['-xhip', '--offload-arch=gfx90a'])\n",
        "src/all.cpp": '#include "kernels.hip"\n',
    }
    build = "CXX=gpu-hip meson setup build -Ddebug=false -Doptimization={}; ninja -C build"
    folder = checkouts(tmp_path / "my work", base, {"README": "words"})
    for side, level in (("base", 3), ("head", 0)):
        run(build.format(level), folder / side)

    result = diff(folder, "base/build/libdemo.so", "head/build/libdemo.so")

    assert [(one["flag"], one["dropped"]) for one in result["flag_changes"]] == [("-O3", True), ("-O0", False)]
    assert pair_of(result, "smooth")["edited"] is False


def test_compilation_database_names_a_flag_and_no_private_value(tmp_path):
    checkouts(tmp_path, hip()[0], {"README": "words"})
    for side, flags in (("base", "-O3"), ("head", "-O0 -DKEY=private")):
        command = f"gpu-hip {flags} --offload-arch=gfx90a -fPIC -MD -MF .deps/k.Po -c src/kernels.hip -o k.o"
        database = [{"directory": str(tmp_path / side), "file": "src/kernels.hip", "arguments": command.split()}]
        (tmp_path / side / "compile_commands.json").write_text(json.dumps(database))
        run(f"mkdir .deps; {command}; gpu-hip -shared k.o -o app", tmp_path / side)

    result = diff(tmp_path, *APPS)

    assert [one["flag"] for one in result["flag_changes"]] == ["-O3", "-DKEY", "-O0"]
    assert pair_of(result, "smooth")["edited"] is False


def test_hipcc(tmp_path, real_hip):
    build = "hipcc -O3 --offload-arch=gfx90a -gline-tables-only -c src/kernels.hip -o app"

    assert_hip_causes(diff(checkouts(tmp_path, *hip(real=True), build), *APPS), "checksums")


@pytest.mark.needs("cmake", "ninja", "make")
@pytest.mark.parametrize("generator", ["Ninja", "Unix Makefiles"])
def test_cmakes_hip_language(tmp_path, real_hip, generator):
    base, head = hip(real=True)
    build = (
        f"cmake -G '{generator}' -B build -DCMAKE_HIP_ARCHITECTURES=gfx90a -DCMAKE_HIP_FLAGS={{}}; cmake --build build"
    )
    checkouts(tmp_path, base | {"CMakeLists.txt": CMAKE_HIP}, head, build.format("-O3"))
    libraries = "base/build/libdemo.so", "head/build/libdemo.so"

    assert_hip_causes(diff(tmp_path, *libraries), "objects")

    run(f"cp ../base/src/size.h src; {build.format('-O0')}", tmp_path / "head")
    result = diff(tmp_path, *libraries)
    assert [(one["flag"], one["dropped"]) for one in result["flag_changes"]] == [("-O3", True), ("-O0", False)]
    # The Makefiles of older releases have the HIP compiler write no depfile.
    has_depfiles = generator == "Ninja" or any((tmp_path / "head/build").rglob("kernels.hip.o.d"))
    assert pair_of(result, "smooth").get("edited") is (False if has_depfiles else None)


@pytest.mark.needs("cmake", "ninja", "make")
@pytest.mark.parametrize("generator", ["Ninja", "Unix Makefiles"])
def test_link_command_tells_whether_a_fortran_project_passes_the_flag(tmp_path, generator):
    base, head = fortran()
    passing = f'target_link_options(demo PRIVATE "SHELL:-Xoffload-linker -mllvm -Xoffload-linker {ACCEPTED}")\n'
    build = f"FC=gpu-flang cmake -G '{generator}' -B build; cmake --build build"
    checkouts(
        tmp_path, base | {"CMakeLists.txt": CMAKE_FORTRAN + passing}, head | {"CMakeLists.txt": CMAKE_FORTRAN}, build
    )
    (tmp_path / ".kernelbot.toml").write_text(f'stabilize-option = "{ACCEPTED}"')

    result = diff(tmp_path, "base/build/libdemo.so", "head/build/libdemo.so")

    assert_has_causes(result, "src/flow.f90", 9, "src/size.f90", "window(width)")
    assert [result["stabilize"][side] for side in ("base", "head")] == ["applied", "off"]
    assert "flag-not-applied" in codes(result)


def test_exported_flags_reach_the_projects_own_link(tmp_path):
    base, head = fortran()
    settings = f'stabilize-option = "{ACCEPTED}"\ncompiler = "gpu-flang"\n'
    checkouts(tmp_path, base | {".kernelbot.toml": settings}, head)
    exports = kernelbot("flags", cwd=tmp_path / "head").stdout
    run(FORTRAN, tmp_path / "base")
    run(f"{exports}\n{FORTRAN}", tmp_path / "head")

    stabilize = diff(tmp_path, *APPS, "--config=head/.kernelbot.toml")["stabilize"]

    assert (stabilize["base"], stabilize["head"]) == ("unknown", "applied")


def test_no_flag_is_exported_that_could_fail_the_link(tmp_path):
    refused = kernelbot("flags", "--compiler=gpu-flang", cwd=tmp_path)
    untried = kernelbot("flags", cwd=tmp_path, env=dict.fromkeys(("FC", "CC", "CXX", "HIPCXX"), ""))

    assert (refused.stdout, "does not take" in refused.stderr) == ("export KERNELBOT_LINK_FLAGS=\n", True)
    assert (untried.returncode, untried.stdout, "set `compiler`" in untried.stderr) == (2, "", True)
    assert kernelbot("flags", "--compiler=gpu-flang", "--stabilize=require", cwd=tmp_path).returncode == 2
    assert "-attributor-max-pi-accesses" in kernelbot("flags", "--stabilize=require", "--link", cwd=tmp_path).stdout
