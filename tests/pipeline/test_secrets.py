"""No result holds a secret, and only a trusted `prepare` gets one."""

import json
import subprocess
import sys

import pytest

from tests.support.projects import REGRESSED, settings

SECRET = "swordfish"


@pytest.mark.parametrize("flag", ["--prepare", "--setup", "--build", "--compiler", "--run"])
def test_secret_in_a_flag_reaches_no_result(project, flag):
    project.change({"kernels.bin": REGRESSED})

    result = project.compare(flag, f"{project.build}; : {SECRET}")

    del result["stderr"]
    assert (result["verdict"], SECRET in json.dumps(result)) == ("fail", False)
    assert result["reproduce"].endswith(f' {flag} "${flag[2:].upper()}"')


def test_command_of_public_words_is_kept_and_repeats_the_comparison(project):
    project.change({"kernels.bin": REGRESSED})

    command = project.compare("--build", "cp ./kernels.bin app", "--setup", f": {SECRET}")["reproduce"]

    assert "--build 'cp ./kernels.bin app'" in command
    assert subprocess.run(f"{sys.executable} -m {command}", shell=True, cwd=project.root).returncode == 1


@pytest.mark.parametrize(("whose", "gets_it"), [("gate", True), ("flag", True), ("change", False), ("first", False)])
def test_who_gets_the_credential(project, whose, gets_it):
    seen = project.folder / "seen"
    prepare = f'echo "$(cat side) prepare $MIRROR" >>{seen}'
    project.settings["build"] += f'; echo "build $MIRROR" >>{seen}'
    of_the_gate = settings(**project.settings, **({"prepare": prepare} if whose == "gate" else {}))
    project.change_both({".kernelbot.toml": None if whose == "first" else of_the_gate})
    if whose in ("change", "first"):
        project.change_settings(prepare=prepare)

    flags = ("--prepare", prepare) if whose == "flag" else ()
    result = project.compare("--prepare-secret", "MIRROR", *flags, env={"MIRROR": SECRET})

    lines = seen.read_text().splitlines()
    assert (f"head prepare {SECRET}" in lines, f"build {SECRET}" in lines) == (gets_it, False)
    assert (result["verdict"], SECRET in json.dumps(result)) == ("pass", False)


def test_secret_given_in_place_of_its_name_is_not_repeated(project):
    result = project.compare("--prepare-secret", SECRET)

    assert (result["exit"], "not the name of a variable" in result["stderr"]) == (2, True)
    assert SECRET not in result["stderr"]
