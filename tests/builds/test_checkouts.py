"""What each side is built from, and that the user's repository is left alone."""

import os
import shutil

import pytest

from tests.support import commit, git
from tests.support.projects import BASE, REGRESSED, compare


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def add_submodule(project, files):
    library = project.folder / "library"
    commit(library, files)
    git(project.root, "switch", "main")
    git(project.root, "-c", "protocol.file.allow=always", "submodule", "add", library, "lib")
    project.change_both({})
    return library


def test_working_tree_is_built_with_its_edits_and_left_as_it_was(project):
    shutil.copy(REGRESSED, project.root / "new file.bin")
    (project.root / "side").write_text("edited\n")
    before = contents(project.root)
    result = project.compare("--build", f"{project.build}; if [ -e 'new file.bin' ]; then cp new* app; fi; rm side")
    assert (result["verdict"], result["exit"]) == ("fail", 1)
    assert (result["head"]["label"], result["head"]["commit"]) == ("working tree", None)
    assert project.builds() == ["edited", "base"]
    assert contents(project.root) == before
    assert not list(project.work.iterdir())


def test_named_head_ignores_the_working_tree(project):
    shutil.copy(REGRESSED, project.root / "kernels.bin")
    result = project.compare("--head", "change")
    assert (result["verdict"], result["head"]["commit"]) == ("pass", project.head)
    assert result["reproduce"] == f"kernelbot compare --base {project.base[:12]} --head {project.head[:12]}"


def test_base_is_the_merge_base_and_not_the_tip(project):
    git(project.root, "switch", "main")
    commit(project.root, {"kernels.bin": REGRESSED})
    git(project.root, "switch", "change")
    assert project.compare()["base"]["commit"] == project.base


def test_shallow_merge_commit_with_its_first_parent_fetched(project):
    project.change({"kernels.bin": REGRESSED})
    git(project.root, "switch", "-c", "merged", "main")
    git(project.root, "merge", "--no-ff", "--no-edit", "change")
    clone = project.folder / "clone"
    git(project.folder, "clone", "--depth=1", "--branch=merged", project.root.as_uri(), clone)
    git(clone, "fetch", "--depth=1", "origin", project.base)
    result = compare(clone, "--head", "HEAD", "--build", f"git log; {project.build}", base=project.base)
    assert (result["verdict"], result["base"]["commit"]) == ("fail", project.base)


def test_partial_clone_fetches_what_it_lacks(project):
    project.change({"kernels.bin": REGRESSED})
    git(project.root, "config", "uploadpack.allowFilter", "true")
    clone = project.folder / "clone"
    git(project.folder, "clone", "--filter=blob:none", project.root.as_uri(), clone)
    assert compare(clone, base="origin/main", env={"GIT_NO_LAZY_FETCH": "0"})["verdict"] == "fail"


def test_linked_work_tree_and_subfolder_and_hook_environment(project):
    linked = project.folder / "linked"
    git(project.root, "worktree", "add", "--detach", linked)
    (linked / "src").mkdir()
    shutil.copy(REGRESSED, linked / "kernels.bin")
    hook = {"GIT_DIR": str(project.root / ".git"), "GIT_INDEX_FILE": str(project.root / ".git/index")}
    assert compare(linked / "src", env=hook)["verdict"] == "fail"


def test_repository_of_another_user(project):
    assert project.compare(env={"GIT_TEST_ASSUME_DIFFERENT_OWNER": "1"})["verdict"] == "pass"


def test_checkout_has_tags_and_no_credentials(project):
    git(project.root, "tag", "-a", "v1.0", "-m", "Release", "main")
    git(project.root, "remote", "add", "origin", "https://user:hunter2@example.invalid/project")
    git(project.root, "config", "http.extraheader", "AUTHORIZATION: basic hunter2")
    seen = project.folder / "seen"
    project.compare("--build", f"git describe >>{seen}; git config --list >>{seen}; {project.build}")
    assert "v1.0-1-g" in seen.read_text()
    assert "hunter2" not in seen.read_text()


def test_submodule_comes_from_the_users_checkout_with_its_edits(project):
    shutil.rmtree(add_submodule(project, {"kernels.bin": BASE}))
    shutil.copy(REGRESSED, project.root / "lib/kernels.bin")
    before = contents(project.root)
    result = project.compare("--build", "git submodule update --init; cp lib/kernels.bin app", "--paths", "lib/*.bin")
    assert result["verdict"] == "fail"
    assert contents(project.root) == before


@pytest.mark.parametrize(("allowed", "verdict"), [("always", "pass"), ("user", "error")])
def test_submodule_that_the_checkout_lacks_is_fetched_as_git_would(project, allowed, verdict):
    add_submodule(project, {"kernels.bin": BASE})
    clone, config = project.folder / "clone", project.folder / "gitconfig"
    git(project.folder, "clone", project.root, clone)
    config.write_text(f'[protocol "file"]\nallow = {allowed}\n')
    build = ("--build", "cp lib/kernels.bin app")
    result = compare(clone, *build, base="origin/main", env={"GIT_CONFIG_GLOBAL": str(config)})
    assert result["verdict"] == verdict
    assert verdict == "pass" or "git submodule update --init" in result["head"]["failure"]["summary"]


def test_submodule_change_is_skipped_only_if_nothing_in_it_matches(project):
    add_submodule(project, {"flow.f90": "", "README": ""})
    commit(project.root / "lib", {"README": "Words."})
    project.change({})
    assert project.compare("--paths", "*.f90")["skipped"]
    commit(project.root / "lib", {"flow.f90": "end"})
    project.change({})
    assert not project.compare("--paths", "*.f90")["skipped"]


def test_submodule_that_cannot_be_looked_into_is_never_skipped(project):
    git(project.root, "update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},lib")
    git(project.root, "commit", "-m", "Pin")
    assert not project.compare("--head", "HEAD", "--paths", "*.f90")["skipped"]


def test_leftovers_of_the_users_own_build_are_not_copied(project):
    for name in ("ignored/app", "build/CMakeCache.txt", "build/app", "flow.o"):
        (project.root / name).parent.mkdir(exist_ok=True)
        shutil.copy(BASE, project.root / name)
    (project.root / ".git/info/exclude").write_text("ignored/\n")
    build = f"test ! -e ignored; test ! -e build; test ! -e flow.o; {project.build}"
    assert project.compare("--build", build)["verdict"] == "pass"


@pytest.mark.parametrize("binaries", ["bin/app", "bin/*", "bin"])
def test_committed_binary_is_not_taken_for_the_builds(project, binaries):
    project.change_both({"bin/app": BASE})
    result = project.compare("--build", "true", "--binaries", binaries)
    assert (result["verdict"], result["head"]["failure"]["cause"]) == ("error", "unreadable")
    assert "did not write it" in result["head"]["failure"]["summary"]


@pytest.mark.needs("make")
def test_make_remakes_a_committed_binary(project):
    project.change_both({"z": BASE, "Makefile": "z: kernels.bin\n\tcp kernels.bin z\n"})
    project.change({"kernels.bin": REGRESSED})
    assert project.compare("--build", "make", "--binaries", "z")["verdict"] == "fail"


def test_workflow_script_builds_its_own_side_and_not_the_jobs_checkout(project):
    project.change({"kernels.bin": REGRESSED})
    build = ("--build", 'cp "$GITHUB_WORKSPACE/kernels.bin" app')
    assert project.compare(*build, env={"GITHUB_WORKSPACE": str(project.root)})["verdict"] == "fail"


def test_odd_names_of_folders_and_files(project):
    project.change({os.fsdecode(b"caf\xe9 \n.f90"): "end"})
    root = project.root.rename(project.folder / "my 'project' [1]")
    assert compare(root, "--work-dir", root / "a $b 'c' [d]")["verdict"] == "pass"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--base", "absent"], "`absent` is not a commit"),
        (["--head=--all"], "`--all` is not a commit"),
        (["--binaries", "/usr/bin/true"], "inside the repository"),
        (["--binaries", "../app"], "inside the repository"),
        (["--build", "cmake -S {root}"], "your own checkout"),
        (["--timeout", "90"], "not a time limit"),
        (["--stabilize", "requir"], "Did you mean `require`?"),
        (["--stabilize-option=-Xoffload-linker -mllvm"], "LLVM option alone"),
        (["--profile", "absent.csv"], "absent.csv cannot be read"),
        (["--logs", "side"], "Logs cannot be kept in side"),
        (["--work-dir", "side/work"], "cannot be made"),
    ],
)
def test_bad_usage_is_refused_before_any_build(project, flags, message):
    result = project.compare(*(flag.format(root=project.root) for flag in flags))
    assert (result["exit"], project.builds()) == (2, [])
    assert message in result["stderr"]


def test_outside_a_repository(tmp_path):
    assert "not in a git repository" in compare(tmp_path)["stderr"]
