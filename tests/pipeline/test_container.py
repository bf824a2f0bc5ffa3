"""Podman and Apptainer are held only to their command lines. tests/action/test_image.py runs Docker's."""

import os
import shutil
import subprocess
from itertools import pairwise
from pathlib import Path

import pytest
import yaml

from kernelbot.action import image
from kernelbot.action.inputs import Inputs
from kernelbot.model.errors import BadSettings
from kernelbot.pipeline.sandbox import containers
from kernelbot.pipeline.sandbox.containers import Container, Launch, User, this_user
from kernelbot.pipeline.sandbox.site import Site
from kernelbot.service.config import BuilderConfig
from tests.support import ROOT

WITH_GPU = User(1001, 118, {Path("/dev/kfd"): [109], Path("/dev/dri"): [0, 44, 109]}, [44, 5000])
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


@pytest.mark.parametrize(("runtime", "groups"), [("docker", ["44", "109", "5000"]), ("podman", ["keep-groups"])])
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


@pytest.mark.parametrize(
    ("runtime", "uid", "groups"), [("docker", 1, ["5000"]), ("podman", 1, ["keep-groups"]), ("podman", 0, ["5000"])]
)
def test_runners_groups_are_kept_without_a_gpu_too(runtime, uid, groups):
    assert values(command(runtime, LAUNCH._replace(user=User(uid, 118, {}, [5000]))), "--group-add") == groups


@pytest.mark.parametrize("runtime", ["docker", "podman"])
def test_mpi_has_as_much_shared_memory_as_on_the_host(runtime):
    assert f"--shm-size={shutil.disk_usage('/dev/shm').total}" in command(runtime)


def test_podman_has_no_limit_on_tasks_and_needs_no_catatonit():
    assert ("--pids-limit=-1" in command("podman"), "--init" in command("podman")) == (True, False)


@pytest.mark.needs("unshare")
@pytest.mark.parametrize("shell", ["sh", "bash"])
def test_podmans_shell_reaps_orphans_passes_a_signal_on_and_gives_the_status(tmp_path, shell):
    (program := tmp_path / "kernelbot").write_text(
        """#!/bin/sh
        orphan=$(true >/dev/null & echo $!)
        while [ -e /proc/$orphan ]; do sleep 0.01; done
        trap 'sleep 0.1; echo "$1 was stopped"; exit 7' TERM
        sleep 0.1; kill -TERM 1
        while :; do sleep 0.01; done"""
    )
    program.chmod(0o755)
    words = command("podman")
    entry = [word.replace("/usr/local/bin", str(tmp_path)) for word in words[words.index("-c") :]]

    isolated = ["unshare", "--pid", "--kill-child", "--mount-proc", shell, *entry]
    done = subprocess.run(isolated, capture_output=True, text=True, timeout=60)

    assert (done.returncode, done.stdout) == (7, "compare was stopped\n")


def test_runners_own_choice_of_gpu_passes_in_the_action_and_in_the_service(tmp_path, monkeypatch):
    (tmp_path / "docker").symlink_to(shutil.which("true"))
    monkeypatch.setenv("PATH", str(tmp_path))

    of_action = image.container("docker", Inputs(), ROOT, (), Site(tmp_path, os.environ, print))
    of_service = BuilderConfig("org/solver", "docker", "image").sandbox

    for container in (of_action, of_service):
        assert {"ROCR_VISIBLE_DEVICES", "HSA_XNACK"} <= set(container.variables)


def test_apptainer_mounts_nothing_of_its_own_accord():
    words = command("apptainer")

    assert "--containall" in words
    assert values(words, "--no-mount") == ["bind-paths,hostfs,cwd"]
    assert values(words, "--bind") == ["/dev/kfd", "/dev/dri", "/etc/hosts:/etc/hosts:ro", *MOUNTS]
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
