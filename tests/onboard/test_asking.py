"""A project that has GPU options and no build folder."""

import os
import pty
import subprocess
import sys

import pytest

from kernelbot.settings.file import load
from tests.support import case, commit, git, kernelbot
from tests.support.machine import typed

KERNELS, _ = case("scratch-grows")
SCRIPT = 'case "$1" in\n  cuda) ;;\n  rocm) cp kernels.bin "$OUT"app ;;\nesac\n'


@pytest.fixture
def project(tmp_path, engines):
    commit(tmp_path, {"build.sh": SCRIPT, "kernels.bin": KERNELS})
    return tmp_path


def in_a_terminal(project, keys, *flags):
    ours, its = pty.openpty()
    os.write(ours, keys.encode())
    command = [sys.executable, "-m", "kernelbot", "init", *flags]
    done = subprocess.run(
        command, cwd=project, stdin=its, stdout=its, stderr=subprocess.DEVNULL, timeout=120, check=False
    )
    shown = os.read(ours, 1 << 16).decode()
    os.close(ours)
    os.close(its)
    return done.returncode, shown


@pytest.mark.parametrize(
    ("keys", "build"),
    [
        ("2\n", "bash build.sh rocm"),
        ("\n7\nyes\n 2\n", "bash build.sh rocm"),
        ("cp kernels.bin app\n", "cp kernels.bin app"),
    ],
)
def test_terminal_is_asked_until_it_gives_a_number_or_a_command(project, keys, build):
    status, shown = in_a_terminal(project, keys, "--try")

    assert (status, "2  build.sh with rocm" in shown, "cuda" in shown) == (0, True, False)
    assert load(project / ".kernelbot.toml").build == build


def test_answer_is_not_asked_for_again_by_the_trial(project):
    in_a_terminal(project, "2\n")

    assert kernelbot("init", "--try", cwd=project).returncode == 0
    assert load(project / ".kernelbot.toml").binaries == ("app",)


def test_question_that_is_left_unanswered_writes_nothing(project):
    status, _ = in_a_terminal(project, "\x04")

    assert (status != 0, git(project, "status", "--short")) == (True, "")


def test_trial_without_a_terminal_builds_nothing(project):
    done = kernelbot("init", "--try", cwd=project)

    assert (done.returncode, git(project, "status", "--short"), "Trying" in done.stderr) == (2, "", False)
    assert "    kernelbot init --try --build 'bash build.sh rocm'" in done.stderr


@pytest.mark.parametrize("flags", [[], ["--setup=export OUT=my-", "--action=lab/kernelbot@v1"]])
def test_without_a_terminal_the_plain_build_is_drafted_and_a_printed_command_replaces_it(project, flags):
    said = kernelbot("init", *flags, cwd=project).stdout
    assert load(project / ".kernelbot.toml").build == "bash build.sh"

    (command,) = (line for line in said.splitlines() if line.endswith("rocm'"))
    done = typed(command, project)

    assert load(project / ".kernelbot.toml").binaries == ("my-app" if flags else "app",), done.stderr
