import json
import re

import pytest
import yaml

from kernelbot.settings import file
from tests.support import case_repository, commit, git, kernelbot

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


def test_what_cannot_be_guessed_is_said(tmp_path):
    commit(tmp_path, {"src/flow.f90": ""})

    done = kernelbot("init", "--build", './mfc.sh build --gpu "a\\b"', cwd=tmp_path / "src")

    assert settings(tmp_path).build == './mfc.sh build --gpu "a\\b"'
    assert "binaries  could not be guessed" in done.stdout


def test_nothing_is_overwritten_without_force(tmp_path):
    commit(tmp_path, {"Makefile": MAKE, ".kernelbot.toml": 'build = "mine"'})

    assert "Kept      .kernelbot.toml" in kernelbot("init", cwd=tmp_path).stdout
    assert settings(tmp_path).build == "mine"
    assert "Replaced  .kernelbot.toml" in kernelbot("init", "--force", cwd=tmp_path).stdout
    assert settings(tmp_path).build.startswith("make")


def test_workflow_follows_the_default_branch(tmp_path):
    commit(tmp_path / "origin")
    git(tmp_path / "origin", "branch", "--move", "1.10")
    git(tmp_path, "clone", "origin", "clone")
    git(tmp_path / "clone", "switch", "--create", "add-kernelbot")

    kernelbot("init", cwd=tmp_path / "clone")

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
        ("https://git.example/lab/kernelbot", "git@github.com:lab/flow", "org/kernelbot@v1"),
        ("/home/kernelbot.bundle", "", "org/kernelbot@v1"),
    ],
)
def test_action_is_where_kernelbot_came_from_or_is_called_a_placeholder(tmp_path, url, remote, action):
    commit(project := tmp_path / "project")
    git(project, "config", "remote.origin.url", remote)
    env = installed_from(tmp_path, {"url": url, "vcs_info": {"requested_revision": "v1", "commit_id": "a" * 40}})

    done = kernelbot("init", cwd=project, env=env)

    assert actions(project) == {action}
    assert ("is a placeholder" in done.stdout) == action.startswith("org/")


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
