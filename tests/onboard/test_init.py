import json
import re

import pytest
import yaml
from msgspec.structs import replace

from kernelbot.settings import file
from tests.support import ROOT, case_repository, commit, git, kernelbot

ACTION = "--action=lab/kernelbot@v1"
CMAKE = """cmake_minimum_required(VERSION 3.20)
set(CMAKE_Fortran_COMPILER gpu-flang)
project(flow Fortran)
# add_executable(old old.f90)
add_executable(solver flow.f90 main.f90)
target_compile_options(solver PRIVATE -fopenmp --offload-arch=gfx90a)
target_link_options(solver PRIVATE -fopenmp --offload-arch=gfx90a)
"""
MAKE = """FC = gpu-flang
PROGRAM := solver
.PHONY: all
all: $(PROGRAM)
$(PROGRAM): flow.f90 main.f90
\t$(FC) -O3 -fopenmp --offload-arch=gfx90a $^ -o $@
"""


def settings(folder):
    return file.load(folder / ".kernelbot.toml")


@pytest.mark.needs("gpu-flang", "make", "cmake")
@pytest.mark.parametrize("files", [{"CMakeLists.txt": CMAKE}, {"Makefile": MAKE}], ids=["cmake", "make"])
def test_settings_work_as_written(tmp_path, files):
    case_repository(tmp_path, "lines-shifted")
    commit(tmp_path, files)

    kernelbot("init", cwd=tmp_path)
    done = kernelbot("compare", "--base=HEAD", "--format=json", cwd=tmp_path)

    assert settings(tmp_path).compiler == "gpu-flang"
    assert json.loads(done.stdout)["kernel_count"] == {"base": 3, "head": 3}


def test_what_is_not_known_is_said(tmp_path):
    commit(tmp_path, {"src/flow.f90": ""})

    done = kernelbot("init", "--build", './mfc.sh build --gpu "a\\b"', cwd=tmp_path / "src")

    assert settings(tmp_path).build == './mfc.sh build --gpu "a\\b"'
    assert "binaries  not known yet" in done.stdout


def test_nothing_is_overwritten_without_force(tmp_path):
    commit(tmp_path, {"Makefile": MAKE, ".kernelbot.toml": 'build = "mine"'})

    assert "Kept      .kernelbot.toml" in kernelbot("init", cwd=tmp_path).stdout
    assert settings(tmp_path).build == "mine"
    assert "Replaced  .kernelbot.toml" in kernelbot("init", "--force", cwd=tmp_path).stdout
    assert settings(tmp_path).build.startswith("make")


OWN = """# Ours.
build = '''
mine'''  # Slow.
setup = "export OURS=1"
paths = ["src/"]
timeout = "1h"

[policy]
allow.scratch = 64  # Agreed.

[[policy.rule]]
kernel = "init*"
ignore = true
"""


@pytest.mark.parametrize("text", [OWN, "\ufeff" + OWN.replace("\n", "\r\n")], ids=["plain", "windows"])
def test_force_drafts_the_build_again_and_keeps_the_rest(tmp_path, text):
    commit(tmp_path, {"build.sh": "cp kernels.bin app"})
    (path := tmp_path / ".kernelbot.toml").write_bytes(text.encode())
    before = settings(tmp_path)

    for _ in range(2):
        kernelbot("init", "--force", "--binaries=app", "--run=./case", cwd=tmp_path)

    assert settings(tmp_path) == replace(before, build="bash build.sh", binaries=("app",), run="./case")
    assert all(remark in path.read_text() for remark in ("# Ours.", "# Slow.", "64  # Agreed."))
    assert [each.read_bytes() for each in tmp_path.glob("*.orig*")] == [text.encode()]


def test_force_saves_only_what_git_does_not_have(tmp_path):
    commit(tmp_path, {"build.sh": "cp kernels.bin app"})
    kernelbot("init", ACTION, cwd=tmp_path)
    committed, edited = (tmp_path / f".github/workflows/kernelbot{name}.yml" for name in ("-forks", ""))
    commit(tmp_path, {str(committed.relative_to(tmp_path)): committed.read_text() + "# Ours.\n"})
    edited.write_text(workflow := edited.read_text().replace("self-hosted", "mi300"))
    (tmp_path / ".kernelbot.toml").write_text(no_toml := "[policy\nreport-only = true")

    done = kernelbot("init", "--force", cwd=tmp_path)

    saved = {path.name: path.read_text() for path in tmp_path.rglob("*.orig*")}
    assert saved == {".kernelbot.toml.orig": no_toml, "kernelbot.yml.orig": workflow}
    assert done.stdout.count("Saved") == 2
    assert settings(tmp_path).build == "bash build.sh"


def test_timing_is_offered_until_it_is_on(tmp_path):
    commit(tmp_path, {"build.sh": "cp kernels.bin app"})

    assert "set `run`" in kernelbot("init", cwd=tmp_path).stdout
    assert '# run = "' in (tmp_path / ".kernelbot.toml").read_text()
    assert "set `run`" not in kernelbot("init", "--force", "--run=./case 'a b'", cwd=tmp_path).stdout
    with (tmp_path / ".kernelbot.toml").open("a") as text:
        text.write("[policy]\n")
    kernelbot("init", "--force", "--binaries=app", cwd=tmp_path)

    assert (settings(tmp_path).run, settings(tmp_path).binaries) == ("./case 'a b'", ("app",))
    assert 'as globs.\nbinaries = ["app"]\n' in (tmp_path / ".kernelbot.toml").read_text()


def test_workflow_follows_the_default_branch(tmp_path):
    commit(tmp_path / "origin")
    git(tmp_path / "origin", "branch", "--move", "1.10")
    git(tmp_path, "clone", "origin", "clone")
    git(tmp_path / "clone", "switch", "--create", "add-kernelbot")

    kernelbot("init", ACTION, cwd=tmp_path / "clone")

    workflow = yaml.safe_load((tmp_path / "clone/.github/workflows/kernelbot.yml").read_text())
    assert workflow[True]["push"]["branches"] == ["1.10"]  # YAML reads `on` as true.


def actions(folder):
    texts = (path.read_text() for path in folder.glob(".github/workflows/*"))
    return {action for text in texts for action in re.findall(r"uses: (\S*kernelbot\S*)", text)}


def installed_from(tmp_path, record):
    """An environment in which pip's record of kernelbot is `record`."""
    (folder := tmp_path / "site/kernelbot-1.dist-info").mkdir(parents=True)
    (folder / "METADATA").write_text("Name: kernelbot\nVersion: 1\n")
    (folder / "direct_url.json").write_text(json.dumps(record))
    return {"PYTHONPATH": str(folder.parent)}


@pytest.mark.parametrize(
    ("url", "remote", "action"),
    [
        ("https://github.com/lab/kernelbot", "", "lab/kernelbot@v1"),
        ("https://git.example/lab/kernelbot", "git@git.example:lab/flow", "lab/kernelbot@v1"),
        ("https://git.example/lab/kernelbot", "git@github.com:lab/flow", None),
        ("https://gitlab.com/lab/kernelbot", "git@gitlab.com:lab/flow", None),
        ("/home/kernelbot.bundle", "", None),
    ],
)
def test_action_is_where_kernelbot_came_from_or_no_workflow_is_written(tmp_path, url, remote, action):
    commit(project := tmp_path / "project")
    git(project, "config", "remote.origin.url", remote)
    env = installed_from(tmp_path, {"url": url, "vcs_info": {"requested_revision": "v1", "commit_id": "a" * 40}})

    done = kernelbot("init", cwd=project, env=env)

    assert (done.returncode, (project / ".kernelbot.toml").exists()) == (0, True)
    assert actions(project) == ({action} if action else set())
    assert (project / ".github").exists() == ("--action OWNER/REPO@REF" not in done.stdout) == bool(action)


def test_placeholder_in_a_copied_example_is_named_and_gives_way(tmp_path):
    commit(project := tmp_path / "project", {".github/workflows/kernelbot.yml": ROOT / "examples/workflows/basic.yml"})
    env = installed_from(tmp_path, {"url": "/home/kernelbot.whl"})

    assert "is a placeholder" in kernelbot("init", cwd=project, env=env).stdout
    assert "is a placeholder" not in kernelbot("init", ACTION, cwd=project, env=env).stdout
    assert actions(project) == {"lab/kernelbot@v1"}


def test_action_is_changed_in_edited_workflows_and_nothing_else_is(tmp_path):
    commit(tmp_path)
    kernelbot("init", "--action=lab/kernelbot@v1", cwd=tmp_path)
    workflow = tmp_path / ".github/workflows/kernelbot.yml"
    workflow.write_text(edited := workflow.read_text().replace("self-hosted", "mi300"))

    kernelbot("init", "--action=lab/kernelbot@v2", cwd=tmp_path)

    assert actions(tmp_path) == {"lab/kernelbot@v2"}
    assert workflow.read_text() == edited.replace("kernelbot@v1", "kernelbot@v2")


@pytest.mark.parametrize("flag", ["--action=lab/kernelbot", "--action=a/b@v1\nrun: x", "--target=mi250"])
def test_wrong_flag_writes_nothing(tmp_path, flag):
    commit(tmp_path)

    done = kernelbot("init", flag, cwd=tmp_path)

    assert (done.returncode, "is not like" in done.stderr, git(tmp_path, "status", "--short")) == (2, True, "")
