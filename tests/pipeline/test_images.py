"""What reaches an image's build. tests/action/test_image.py builds real ones."""

import os

import pytest

from kernelbot.model.errors import BadSettings, KernelbotError
from kernelbot.pipeline.sandbox import images
from kernelbot.pipeline.sandbox.containers import Container
from kernelbot.pipeline.sandbox.images import with_packages
from kernelbot.pipeline.sandbox.site import Site
from tests.support.projects import is_running


@pytest.fixture
def said():
    return []


@pytest.fixture
def site(tmp_path, said):
    """One whose runtimes only run a script."""

    def with_script(script, **variables):
        for runtime in ("docker", "podman", "apptainer"):
            (tmp_path / runtime).write_text(f"#!/bin/sh\n{script}\n")
            (tmp_path / runtime).chmod(0o755)
        variables |= {"PATH": f"{tmp_path}:{os.environ['PATH']}", "XDG_CACHE_HOME": str(tmp_path)}
        return Site(tmp_path, variables, said.append)

    return with_script


def test_proxies_that_are_set_reach_the_build_by_name_and_in_both_cases(site, said, tmp_path):
    proxies = {"HTTP_PROXY": "http://me:hush@proxy.invalid", "no_proxy": "lower", "NO_PROXY": "upper"}

    images.build("docker", "base", tmp_path, site('echo "$@"; echo $http_proxy $no_proxy', **proxies))

    passed = [word for word in said[0].split() if "proxy" in word.lower()]
    assert passed == ["http_proxy", "HTTP_PROXY", "no_proxy", "NO_PROXY"]
    assert said[1] == "http://me:***@proxy.invalid lower"


def test_build_that_hangs_is_stopped_and_leaves_no_file(site, tmp_path, monkeypatch):
    monkeypatch.setattr(images, "LIMIT_SECONDS", 2)
    hanging = site(f'touch "$6"; echo $$ >{tmp_path}/pid; echo Connecting; exec sleep 600')

    with pytest.raises(KernelbotError, match=r"`apptainer build` did not finish.*Connecting\. If .* needs a proxy"):
        images.build("apptainer", "base", tmp_path, hanging)

    assert not is_running(tmp_path / "pid")
    assert list((tmp_path / "kernelbot-images").iterdir()) == []


PIP = "ERROR: No matching distribution found for msgspec>=0.19"
FAILED_BUILDS = {
    "docker": f"""
        #6 [3/5] RUN sh install-image-packages
        #6 1.20 An earlier step's output
        #6 DONE 9.1s
        #8 [5/5] RUN sh install-in-image
        #8 3.112 {PIP}
        #8 ERROR: process "/bin/sh -c sh install-in-image" did not complete successfully: exit code: 1
        ------
         > [5/5] RUN sh install-in-image:
        3.112 {PIP}
        ------
        Dockerfile:16
        --------------------
          15 |     COPY . /opt/kernelbot/source
          16 | >>> RUN sh install-in-image
          17 |
        --------------------
        ERROR: failed to solve: exit code: 1""",
    "podman": f"""
        An earlier step's output
        --> 0c1b2a3
        STEP 11/13: RUN sh install-in-image
        {PIP}
        Error: building at STEP "RUN sh install-in-image": exit status 1""",
    "apptainer": f"""
        An earlier step's output
        INFO:    Running post scriptlet
        + sh install-in-image
        {PIP}
        FATAL:   While performing build: while running engine: exit status 1""",
}


@pytest.mark.parametrize("runtime", FAILED_BUILDS)
def test_failed_build_gives_the_cause_above_the_last_line(site, tmp_path, runtime):
    output = FAILED_BUILDS[runtime]

    with pytest.raises(KernelbotError) as raised:
        images.build(runtime, "base", tmp_path, site(f"cat <<'END'\n{output}\nEND\nexit 1"))

    assert str(raised.value) == f"`{runtime} build` failed: {PIP} | {output.splitlines()[-1].strip()}"


def test_cause_holds_apts_first_error_and_no_password(site, tmp_path):
    script = 'echo "E: Cannot reach $http_proxy"; seq 50; exit 100'

    with pytest.raises(KernelbotError, match=r"failed: E: Cannot reach http://me:\*\*\*@proxy.invalid \| 43 .* 50$"):
        images.build("docker", "base", tmp_path, site(script, http_proxy="http://me:hush@proxy.invalid"))


def test_short_name_that_podman_refuses_gets_its_full_name(site, tmp_path):
    refusing = site("echo 'Error: creating build container: short-name \"rocm/dev\" did not resolve'; exit 125")

    with pytest.raises(KernelbotError, match=r"as in `docker\.io/rocm/dev`"):
        images.build("podman", "rocm/dev", tmp_path, refusing)


@pytest.mark.parametrize("runtime", ["docker", "apptainer"])
def test_each_set_of_packages_has_an_image_of_its_own(site, runtime):
    def image(base, *names):
        return with_packages(Container(runtime, base, packages=names), site('case $6 in /*) touch "$6";; esac')).image

    assert image("one") == "one"
    assert image("one", "g++", "m4") == image("one", "m4", "g++", "m4")
    assert len({image("one", "g++", "m4"), image("one", "m4"), image("two", "m4")}) == 3


@pytest.mark.parametrize(
    "name", ["-oDebug=1", "git-", "m4;id", "$(id)", "m4 bc", "m4\n", "./m4.deb", "lib*", "?essential", "{{BASE}}", ""]
)
def test_anything_but_a_name_is_refused_before_a_runtime_starts(site, said, name):
    with pytest.raises(BadSettings, match="is not the name of a Debian package"):
        with_packages(Container("docker", "base", packages=("m4", name)), site("echo started"))

    assert said == []
