"""The operator's `packages` and `toolchain`, in a container that buildah runs."""

import pytest

from kernelbot.model.errors import BadSettings
from kernelbot.service import config
from tests.support import docker
from tests.support.built import BUILDER, Built, said
from tests.support.rocm import rocm

IN_DOCKER = BUILDER.replace("none", "docker") + 'image = "kernelbot-default"\n'


@pytest.mark.needs("buildah", "unshare")
def test_build_has_the_operators_packages_and_rocm_7_13(rig, tmp_path, monkeypatch):
    for name, value in docker.install(tmp_path / "engine").items():
        monkeypatch.setenv(name, value)
    docker.offer(tmp_path / "engine", "sample-mpif90", 'exec amdflang "$@"')
    toolchain = rocm(tmp_path, 'cp "$@"')
    built = Built(rig, build="sample-mpif90 kernels.bin app")
    rig.configure(f'{IN_DOCKER}packages = ["sample-mpif90"]\ntoolchain = "{toolchain}"')

    pull = built.open_pull()
    rig.work()

    assert "1 GPU kernel regressed" in said(pull)[0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f'{BUILDER}packages = ["m4"]', "`packages` has no use"),
        (f'{IN_DOCKER}packages = ["--force-yes"]', "`--force-yes` is not the name of a Debian package"),
    ],
)
def test_packages_that_cannot_apply_are_refused_at_the_start(tmp_path, text, message):
    (tmp_path / "service.toml").write_text(text)

    with pytest.raises(BadSettings, match=message):
        config.load(tmp_path / "service.toml")
