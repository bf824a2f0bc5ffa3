"""With the real compiler and build tools, an incremental build gives the figures of a clean one."""

import json

import pytest

from tests.support import commit, kernelbot, modules
from tests.support.projects import BASE, compare, settings

pytestmark = pytest.mark.needs("gpu-flang", "make", "cmake", "ninja")


def repository(folder, tool):
    keys = settings(build=modules.BUILDS[tool], binaries=["build/solver"], stabilize="off")
    commit(folder, modules.project(2) | {".kernelbot.toml": keys})


def figures(result):
    heads = (pair["head"] for pair in result["pairs"])
    return sorted((head["file"], head["vgpr"], head["sgpr"], head["scratch"], head["code_size"]) for head in heads)


@pytest.mark.parametrize("tool", modules.BUILDS)
def test_a_parameter_reaches_the_modules_that_use_it(tmp_path, tool):
    repository(tmp_path, tool)
    assert compare(tmp_path, "--incremental")["verdict"] == "pass"
    (tmp_path / "m_sizes.f90").write_text(modules.sizes(64))
    incremental, clean = compare(tmp_path, "--incremental"), compare(tmp_path)
    assert "afresh" not in incremental["stderr"]
    assert (incremental["verdict"], figures(incremental)) == ("fail", figures(clean))


def test_the_compiler_is_asked_about_the_flag_again_only_once_it_has_changed(tmp_path):
    repository(root := tmp_path / "project", "make")
    compiler, calls = tmp_path / "compiler", tmp_path / "calls"

    def trial_links(edition):
        compiler.write_text(f'#!/bin/sh\n# {edition}\necho "$@" >>{calls}\nexec gpu-flang "$@"\n')
        compiler.chmod(0o755)
        calls.write_text("")
        flags = "--incremental", "--stabilize=auto", "--compiler", compiler, "--build", f"cp {BASE} app"
        assert compare(root, *flags, "--binaries=app")["verdict"] in ("pass", "warn")
        return calls.read_text().count("probe.f90")

    assert [bool(trial_links(edition)) for edition in (1, 1, 2)] == [True, False, True]


def test_explain_keeps_its_line_tables_apart_from_the_gated_build(tmp_path):
    repository(tmp_path, "make")

    def explained():
        done = kernelbot("explain", "s_1", "--base=main", "--incremental", "--format=json", cwd=tmp_path)
        (kernel,) = json.loads(done.stdout)["kernels"]
        return done.stderr, {line["line"] for line in kernel["head"]["pressure"] if line["file"] == "m_1.f90"}

    _, before = explained()
    (tmp_path / "m_1.f90").write_text("\n" * 100 + modules.module(1))
    log, after = explained()
    assert (log.count("used again: 1 file changed"), "Building the base" in log) == (2, False)
    assert before
    assert after == {line + 100 for line in before}
