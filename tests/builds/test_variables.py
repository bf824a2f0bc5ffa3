"""Which variables decide whether a cached build is used."""

from pathlib import Path

import pytest

from kernelbot.builds import cache
from kernelbot.builds.cache import Shelf
from kernelbot.builds.shell.environment import differing, steering
from tests.builds.building import Building
from tests.support.projects import BASE

SESSION = """
GITHUB_RUN_NUMBER GITHUB_RUN_ID GITHUB_SHA GITHUB_REF RUNNER_NAME RUNNER_TRACKING_ID CI_JOB_ID CI_PIPELINE_IID
BUILD_NUMBER MY_RUN_ID HOSTNAME SLURM_JOB_ID SLURM_NODELIST PBS_JOBID SSH_CONNECTION SSH_TTY TERM TERM_SESSION_ID
TMUX TMUX_PANE STY WINDOWID COLUMNS SHLVL OLDPWD _ DISPLAY XDG_SESSION_ID DBUS_SESSION_BUS_ADDRESS VSCODE_IPC_HOOK_CLI
GNOME_TERMINAL_SCREEN KITTY_WINDOW_ID LC_ALL TMPDIR INVOCATION_ID SYSTEMD_EXEC_PID ROCR_VISIBLE_DEVICES
"""


def changed(before, after, command=""):
    return differing(steering(before, [command], Path("/one")), steering(after, [command], Path("/two")))


@pytest.mark.parametrize("name", ["DEBUG", "GFX", "PATH", "CI", "CI_GFX", "BUILD", "BUILD_TYPE", "FLUX_SCHEME", "gfx"])
def test_any_variable_counts(name):
    assert changed({}, {name: ""}) == changed({name: "1"}, {name: "2"}) == [name]


def test_those_of_the_session_count_only_where_a_command_names_them():
    before, after = (dict.fromkeys(SESSION.split(), value) for value in "12")
    assert changed(before, after) == changed({}, after) == []
    assert changed(before, after, "make -C $TMPDIR VERSION=${GITHUB_SHA}") == ["GITHUB_SHA"]


def test_folders_that_are_new_in_each_run_do_not_count():
    before = {"FFLAGS": "-I/one/include", "PATH": "/r1/kernelbot-ab12/bin:/bin", "RUNNER_TEMP": "/r1"}
    after = {"FFLAGS": "-I/two/include", "PATH": "/r2/kernelbot-cd34/bin:/bin:/bin", "RUNNER_TEMP": "/r2"}
    assert changed(before, after) == []


def test_variable_that_setup_exports_is_in_the_key_and_is_kept_only_as_a_hash(tmp_path):
    building, module, shelf = Building(tmp_path), tmp_path / "module", Shelf(tmp_path / "shelf")
    settings = {"build": f"cp {BASE} app", "setup": f". {module}"}
    module.write_text("export GFX=first-value")
    built = building.build(**settings)
    builder = building.builder()
    recipe = building.recipe(builder, **settings)
    shelf.put(cache.key(recipe, building.toolchain), built)
    assert "first-value" not in repr([built, building.toolchain])
    assert shelf.get(cache.key(recipe, builder.toolchain(recipe)))

    module.write_text("export GFX=second-value")
    other = builder.toolchain(recipe)
    assert (shelf.get(cache.key(recipe, other)), shelf.other_variables(recipe.tree, other)) == (None, ["GFX"])
