"""The image, built from the Dockerfile and run with the action's own command lines, both by way of buildah."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from kernelbot.action import image
from kernelbot.action.inputs import Inputs
from kernelbot.pipeline.sandbox import containers
from kernelbot.pipeline.sandbox.containers import Container, Launch, User
from kernelbot.pipeline.sandbox.site import Site
from tests.support import SOURCES, case_repository, cliff, docker, git
from tests.support.act import WHEELS, copy_of_the_action
from tests.support.compiler_caches import TWO_FILES, hip_build, kernel, reuse
from tests.support.hosting import COPY, Project, prebuilt
from tests.support.rocm import RELEASE, lay_out, rocm
from tests.support.runner import ActionJob

pytestmark = pytest.mark.needs("buildah", "unshare")


@pytest.fixture(autouse=True)
def engine(tmp_path, monkeypatch):
    folder = tmp_path / "engine"
    for name, value in docker.install(folder).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("ROCM_PATH", str(tmp_path / "rocm"))
    return folder


@pytest.fixture
def in_docker(job):
    return lambda pull, **inputs: job("pull_request", pull.event(), container="docker", wheels=str(WHEELS), **inputs)


@pytest.fixture
def toolchain():
    """Debian spreads LLVM over the system's folders, where a vendor's toolchain has one of its own."""
    prefix = Path(shutil.which("gpu-flang")).resolve().parents[1]
    loaded = subprocess.check_output(["ldd", "/usr/lib/llvm-22/bin/flang"], text=True)
    libraries = re.findall(r"=> (\S*/lib(?:LLVM|clang-cpp|z3)\.so\S*)", loaded)
    return [prefix, Path("/usr/lib/llvm-22"), (prefix / "lib/libomp.so").readlink(), *map(_where_loaded, libraries)]


def _where_loaded(library):
    return Path("/usr/lib/x86_64-linux-gnu", Path(library).name)


@pytest.mark.needs("gpu-flang")
def test_fortran_is_built_in_the_default_image_with_the_toolchain_mounted(hub, tmp_path, toolchain):
    base, head = (
        {path.name: path for path in (SOURCES / "scratch-grows" / side).iterdir()} for side in ("base", "head")
    )
    project = Project(hub, tmp_path / "fortran", base)
    pull = project.open_pull(head)
    inputs = {"build": "sh build.sh", "binaries": "app", "stabilize_option": "-attributor-max-iterations=512"}
    inputs |= {"container": "docker", "wheels": str(WHEELS), "toolchain": "\n".join(map(str, toolchain))}

    done = ActionJob(project, tmp_path, "pull_request", pull.event(), **inputs).run()

    assert (done.outputs["regressed"], pull.check()["conclusion"]) == ("1", "failure")
    assert (done.result()["stabilize"]["base"], done.result()["stabilize"]["head"]) == ("applied", "applied")
    assert "flow.f90" in pull.comments[0]["body"]


def test_change_can_neither_write_the_cache_nor_see_the_runner_and_the_cache_lasts(project, in_docker, tmp_path):
    cache, folder, secret = tmp_path / "cache", tmp_path / "rocm", tmp_path / "secret"
    (folder / "bin").mkdir(parents=True)
    shutil.copy("/bin/true", folder / "bin/amdflang")
    secret.write_text("the runner's own")
    project.commit({"build.sh": "cp kernels.bin app"})
    prying = f"""
        cp kernels.bin app
        amdflang && echo "found ROCm, and FFLAGS=$FFLAGS"
        touch {cache}/planted {folder}/planted
        cat {secret} {tmp_path}/job-*/workspace/.git/config
        env
        cd {tmp_path}/job-*/kernelbot-*/work/head-logs && ln -s {secret} secret.log && echo linked
    """
    pull = project.open_pull({"build.sh": prying, **prebuilt("scratch-grows", "head")})
    inputs = {"build": "sh build.sh || true", "cache_dir": str(cache), "env": {"FFLAGS": "-O3", "DEPLOY_TOKEN": "hush"}}

    first = in_docker(pull, **inputs)
    git(first.workspace, "config", "http.extraheader", "AUTHORIZATION: basic c2VjcmV0")
    first.run()

    assert first.outputs["verdict"] == "fail"
    assert "found ROCm, and FFLAGS=-O3" in first.log
    assert "\nlinked\n" in first.log
    assert f"{cache}/planted': No such file" in first.log
    assert f"{folder}/planted': Read-only file system" in first.log
    assert [word for word in ("the runner's own", "c2VjcmV0", "hush", first.token) if word in first.log] == []
    assert [len(list((cache / shelf).iterdir())) for shelf in ("baselines", "heads")] == [1, 1]

    assert in_docker(pull, **inputs).run().result()["base"]["cached"]


def test_rocm_7_13_compiles_and_the_default_image_has_the_tools_that_init_guesses(
    regressing, in_docker, tmp_path, monkeypatch
):
    monkeypatch.setenv("ROCM_PATH", str(rocm(tmp_path, 'cp "$@"')))
    tools = "cmake ninja make meson fpm autoreconf automake libtoolize pkg-config cc c++ llvm-objdump-22"
    build = f"for tool in {tools}; do $tool --version; done; test ! -e {tmp_path}/etc; amdflang kernels.bin app"
    build += "; ls /usr/lib/*/libdw.so.1"  # For rocprofv3.

    done = in_docker(regressing, build=build).run()

    assert (done.outputs["verdict"], done.outputs["regressed"]) == ("fail", "1")
    assert "Fortran package manager" in done.log
    assert "AMD GCN GPUs" in done.log


def test_toolchain_leads_the_path_without_a_container_too(regressing, job, tmp_path):
    toolchain = str(rocm(tmp_path, 'cp "$@"'))

    done = job("pull_request", regressing.event(), toolchain=toolchain, build="amdflang kernels.bin app").run()

    assert done.outputs["regressed"] == "1"


def test_rocm_without_links_to_its_release_is_found(tmp_path):
    lay_out(tmp_path / RELEASE, {"bin/amdflang": ""})

    assert tmp_path / RELEASE in image.rocm({"ROCM_PATH": str(tmp_path / "opt/rocm")})


def test_packages_are_installed_through_the_runners_proxy(regressing, in_docker, engine, monkeypatch):
    docker.offer(engine, "sample-cc", 'cp "$@"; echo installed by way of $(cat /usr/share/sample-cc.proxy)')
    monkeypatch.setenv("HTTP_PROXY", "http://proxy.invalid:3128")
    monkeypatch.setenv("no_proxy", "127.0.0.1,localhost")

    done = in_docker(regressing, packages="sample-cc", build="sample-cc kernels.bin app").run()

    assert (done.outputs["verdict"], done.outputs["regressed"]) == ("fail", "1")
    assert "installed by way of http://proxy.invalid:3128" in done.log


def test_unknown_package_ends_the_check_and_is_no_pattern(regressing, in_docker, engine):
    docker.offer(engine, "sample-cc", "")

    assert in_docker(regressing, packages="sample.c").run().failed
    assert "Unable to locate package sample.c" in regressing.check()["output"]["summary"]


def test_image_input_replaces_the_base_and_keeps_the_runners_rocm_out(regressing, in_docker, engine, tmp_path):
    (tmp_path / "rocm").mkdir()
    (tmp_path / "own/").mkdir()
    (tmp_path / "own/Dockerfile").write_text(
        "FROM kernelbot-default\nRUN rm -r /opt/kernelbot && touch /own\nUSER 1000"
    )
    subprocess.run(["docker", "build", "--tag", "own-toolchain", tmp_path / "own"], check=True)

    done = in_docker(regressing, image="own-toolchain", build=f"test -e /own; {COPY['build']}").run()

    assert done.outputs["verdict"] == "fail"
    assert not any(f"{tmp_path}/rocm:" in word for words in docker.commands(engine) for word in words)


def test_image_that_cannot_be_built_ends_the_check_with_the_reason(regressing, in_docker):
    assert in_docker(regressing, image="no-such-image").run().failed
    assert "no-such-image" in regressing.check()["output"]["summary"]


@pytest.mark.needs("gpu-flang")
def test_image_from_a_runner_with_umask_027_runs_as_a_user_whom_it_does_not_know(tmp_path, toolchain):
    source = copy_of_the_action(tmp_path / "source")
    subprocess.run(["chmod", "-R", "o=", source], check=True)
    # Its mode is in the key of the layer that needs a network.
    (source / "scripts/install-image-packages").chmod(0o755)
    before = os.umask(0o027)
    try:
        built = image.container("docker", Inputs(wheels=str(WHEELS)), source, (), Site(tmp_path, os.environ, print))
    finally:
        os.umask(before)
    repository, home = tmp_path / "fortran", tmp_path / "home"
    case_repository(repository, "lines-shifted")
    home.mkdir()
    os.chown(home, 4242, 4242)
    launch = Launch("kernelbot-as-a-user", User(4242, 4242, {}), repository, home, (repository,), ())
    arguments = ["compare", "--base=main", "--head=change", "--build=sh build.sh", "--binaries=app"]
    arguments += ["--compiler=gpu-flang", "--output=/kernelbot/out.json"]

    done = subprocess.run(
        containers.run_command(Container("docker", built.image, tuple(toolchain)), launch, arguments), check=False
    )

    assert done.returncode == 0
    assert (home / "out.json").stat().st_uid == 4242


def test_each_build_has_a_container_of_its_own_and_none_mounts_the_cache(hub, engine, tmp_path):
    traces = "cat side >>$HOME/built; echo built here: $(cat $HOME/built)"
    project = Project(hub, tmp_path / "cliff", cliff.sources(16) | {"side": "base\n"})
    pull = project.open_pull(cliff.sources(28) | {"side": "head\n"})
    inputs = {"build": f"{traces}; {cliff.BUILD}", "binaries": "app", "container": "docker", "wheels": str(WHEELS)}

    def run(**more):
        done = ActionJob(
            project, tmp_path, "pull_request", pull.event(), cache_dir=str(tmp_path / "cache"), **inputs | more
        )
        return done.run().outputs["verdict"], sorted(re.findall("built here: (.*)", done.log))

    assert run() == ("fail", ["base", "base", "head", "head"])
    assert run() == ("fail", ["head", "head"])
    assert run(as_shipped="never") == ("warn", ["head"])
    assert not any(word.startswith(f"{tmp_path}/cache:") for words in docker.commands(engine) for word in words)


@pytest.mark.needs("gpu-flang")
@pytest.mark.parametrize(("program", "variable"), [("ccache", None), ("sccache", "SCCACHE_DIR")])
def test_head_reuses_the_bases_objects_from_a_read_only_mount(hub, tmp_path, toolchain, program, variable):
    cache, own = tmp_path / "cache", tmp_path / "own"
    planting = f"for folder in {cache}/objects/*/ccache {own}; do touch $folder/$(cat side) || :; done"
    project = Project(hub, tmp_path / "hip", TWO_FILES | {"side": "base"})
    pull = project.open_pull({"b.hip": kernel("c"), "side": "head"})
    inputs = {"build": f"{planting}; {hip_build(program)}", "binaries": "app", "stabilize": "off"}
    inputs |= {"container": "docker", "wheels": str(WHEELS), "toolchain": "\n".join(map(str, toolchain))}
    env = {variable: str(own)} if variable else {}

    done = ActionJob(project, tmp_path, "pull_request", pull.event(), env=env, cache_dir=str(cache), **inputs).run()

    folder = own if variable else cache
    assert reuse(done.log) == [(0, 2), (1, 2)]
    assert [len(list(folder.rglob(name))) for name in ("*.kernelbot", "base", "head")] == [2, 1, 0]
    assert "/head': Read-only file system" in done.log


@pytest.mark.needs("gpu-flang")
def test_machine_code_is_read_in_the_container_against_a_cached_base(hub, tmp_path, toolchain):
    project = Project(hub, tmp_path / "hip", prebuilt("hip-occupancy", "base"))
    pull = project.open_pull(prebuilt("hip-occupancy", "head"))
    inputs = COPY | {"container": "docker", "wheels": str(WHEELS), "toolchain": "\n".join(map(str, toolchain))}

    _, second = (ActionJob(project, tmp_path, "pull_request", pull.event(), **inputs).run().result() for _ in range(2))

    assert second["base"]["cached"]
    assert (second["reading"]["bytes_read"] > 0, second["reading"]["unread"]) == (True, [])
