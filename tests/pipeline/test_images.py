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
    assert said[1] == "http://me:hush@proxy.invalid lower"


def test_build_that_hangs_is_stopped_and_leaves_no_file(site, tmp_path, monkeypatch):
    monkeypatch.setattr(images, "LIMIT_SECONDS", 2)
    hanging = site(f'touch "$6"; echo $$ >{tmp_path}/pid; echo Connecting; exec sleep 600')

    with pytest.raises(KernelbotError, match=r"`apptainer build` did not finish.*Connecting\. If .* needs a proxy"):
        images.build("apptainer", "base", tmp_path, hanging)

    assert not is_running(tmp_path / "pid")
    assert list((tmp_path / "kernelbot-images").iterdir()) == []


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
