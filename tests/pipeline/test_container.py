"""Podman and Apptainer are held only to their command lines. tests/action/test_image.py runs Docker's."""

from itertools import pairwise
from pathlib import Path

import pytest
import yaml

from kernelbot.model.errors import BadSettings
from kernelbot.pipeline.sandbox import containers
from kernelbot.pipeline.sandbox.containers import Container, Launch, User, this_user
from tests.support import ROOT

WITH_GPU = User(1001, 118, {Path("/dev/kfd"): [109], Path("/dev/dri"): [0, 44, 109]})
LAUNCH = Launch(
    "job", WITH_GPU, Path("/run/repo"), Path("/run/home"), (Path("/run/repo"), Path("/cache")), (Path("/out"),)
)
MOUNTS = [
    "/run/home:/kernelbot:rw",
    "/cache:/cache:ro",
    "/opt/rocm:/opt/rocm:ro",
    "/out:/out:rw",
    "/run/repo:/run/repo:ro",
]


def command(runtime, launch=LAUNCH):
    return containers.run_command(Container(runtime, "image", (Path("/opt/rocm"),), ("FC",)), launch, ["compare"])


def values(words, option):
    return [value for word, value in pairwise(words) if word == option]


@pytest.mark.parametrize(("runtime", "groups"), [("docker", ["44", "109"]), ("podman", ["keep-groups"])])
def test_engine_gets_the_user_the_gpu_and_only_the_named_folders(runtime, groups):
    words = command(runtime)

    assert values(words, "--user") == ["1001:118"]
    assert values(words, "--device") == ["/dev/kfd", "/dev/dri"]
    assert values(words, "--group-add") == groups
    assert values(words, "--volume") == MOUNTS
    assert values(words, "--env") == ["FC"]


def test_podman_keeps_the_users_id_unless_it_is_root():
    assert values(command("podman"), "--userns") == ["keep-id"]
    assert values(command("podman", LAUNCH._replace(user=User(0, 0, {}))), "--userns") == []


def test_apptainer_mounts_nothing_of_its_own_accord():
    words = command("apptainer")

    assert "--containall" in words
    assert values(words, "--no-mount") == ["bind-paths,hostfs,cwd"]
    assert values(words, "--bind") == ["/dev/kfd", "/dev/dri", *MOUNTS]
    passed = containers.run_environment(Container("apptainer", "image", (), ("FC",)), {"FC": "a,b", "OTHER": ""})
    assert {name for name in passed if name.startswith("APPTAINERENV_")} == {"APPTAINERENV_FC"}


@pytest.mark.parametrize(
    ("base", "arguments"),
    [
        ("docker://team/rocm:7", ["AGENT=docker", "BASE=team/rocm:7"]),
        ("/sw/rocm.sif", ["AGENT=localimage", "BASE=/sw/rocm.sif"]),
    ],
)
def test_apptainer_builds_from_a_registry_or_a_file(base, arguments):
    assert values(containers.build_command("apptainer", base, "out.sif"), "--build-arg") == arguments


def test_path_that_would_read_as_mount_options_is_refused():
    with pytest.raises(BadSettings, match="colon or a comma"):
        command("docker", LAUNCH._replace(read_only=(Path("/cache:rw"),)))


def test_only_devices_that_exist_are_passed(tmp_path):
    (tmp_path / "dri").mkdir()
    (node := tmp_path / "dri/renderD128").touch()

    assert this_user([tmp_path / "kfd", tmp_path / "dri"]).devices == {tmp_path / "dri": [node.stat().st_gid]}


def test_default_base_is_the_same_wherever_it_is_named():
    assert f"ARG BASE={containers.DEFAULT_BASE}\n" in (ROOT / "Dockerfile").read_text()
    for script in ("install-image-packages", "install-in-image"):
        assert f'"${{1##*/}}" = {Path(containers.DEFAULT_BASE).name} ' in (ROOT / "scripts" / script).read_text()


def test_images_are_named_with_their_registry():
    services = yaml.safe_load((ROOT / "examples/service/compose.yml").read_text())["services"].values()
    names = [containers.DEFAULT_BASE, *(service["image"] for service in services if "image" in service)]

    assert {name.partition("/")[0] for name in names} == {"docker.io"}
