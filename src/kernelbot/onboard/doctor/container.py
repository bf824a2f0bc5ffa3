"""Whether the workflow's container can start on this machine, and will have what the build needs."""

import os
import secrets
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from kernelbot.builds.secrets import Secrets
from kernelbot.builds.shell.environment import without_secrets
from kernelbot.onboard import runner
from kernelbot.onboard.compilers import BuildHost
from kernelbot.onboard.doctor.build import Observation, WorkflowBuild
from kernelbot.pipeline.sandbox import containers
from kernelbot.pipeline.sandbox.containers import Container, Launch, Runtime

_QUESTIONS = {
    "docker": ("version", "--format", "{{.Server.Version}}"),
    "podman": ("info", "--format", "{{.Version.Version}}"),
    "apptainer": ("version",),
}
_PATIENCE_SECONDS = 20
_PULL_SECONDS = 180
_CLOSED = "kernelbot cannot open "
# A device must take writes too, as must the home folder.
_LOOK_AROUND = f"""
    for path in "$HOME" "$@"; do
      case $path in "$HOME" | /dev/*) test -w "$path" ;; *) test -r "$path" ;; esac || echo "{_CLOSED}$path"
    done"""
_ON_THE_HOST = "Set the action's `container: none`."


def examine(build: WorkflowBuild) -> Iterator[Observation]:
    if not build.step:
        return
    if "container" in build.unknown:
        yield Observation("container", "warning", "Only a run can tell which the workflow uses, so none was tried.")
    elif build.inputs.container == "none":
        yield Observation("container", "ok", "The workflow builds on the runner itself.")
    elif build.step.runs_at_github:
        yield Observation("container", "ok", "The job runs on one of GitHub's machines, so none was tried here.")
        yield from _out_of_reach(build)
    else:
        folders = tuple(each for each in build.toolchain_folders if each.exists() and containers.is_mountable(each))
        base = build.inputs.image or containers.DEFAULT_BASE
        yield _tried(build.inputs.container, base, folders, needs_a_gpu=bool(build.settings.run))
        yield from list(_out_of_reach(build)) or _left_outside(build)


@cache
def _tried(name: Runtime, base: str, toolchain: tuple[Path, ...], *, needs_a_gpu: bool) -> Observation:
    """An engine that gives its version may still refuse the action's options, so a container is started with them."""
    others = [other for other in _QUESTIONS if other != name and shutil.which(other)]
    fix = f"If this is the runner, mend that or set the action's `container: {[*others, 'none'][0]}`."
    try:
        answer = _ask([name, *_QUESTIONS[name]], _PATIENCE_SECONDS)
    except OSError:
        return Observation("container", "problem", f"{name} is not installed.", fix)
    except subprocess.TimeoutExpired:
        return Observation("container", "problem", f"{name} does not answer.", fix)
    if answer.returncode:
        return Observation("container", "problem", f"{name} does not work: {_complaint(answer)}", fix)
    engine = f"{name} {answer.stdout.strip()}"
    try:
        started = _start(Container(name, _image(name, base), toolchain), needs_a_gpu=needs_a_gpu)
    except subprocess.TimeoutExpired:
        message = f"{engine} started no container in {_PULL_SECONDS // 60} minutes."
        return Observation("container", "warning", message, f"Pull {base}, and run this again.")
    if started.returncode:
        return Observation("container", "problem", f"{engine} cannot start {base}: {_complaint(started)}", fix)
    if closed := [line.removeprefix(_CLOSED) for line in started.stdout.splitlines() if line.startswith(_CLOSED)]:
        groups = " Podman keeps its groups only with crun." if name == "podman" else ""
        fix = f"Give the runner's account access.{groups} Or set the action's `container: none`."
        return Observation("container", "problem", f"A container of {engine} cannot use {', '.join(closed)}.", fix)
    return Observation("container", "ok", f"{engine} starts a container.")


def _image(runtime: Runtime, base: str) -> str:
    is_to_be_pulled = runtime == "apptainer" and not ("://" in base or Path(base).exists())
    return f"docker://{base}" if is_to_be_pulled else base


def _start(container: Container, *, needs_a_gpu: bool) -> subprocess.CompletedProcess[str]:
    user, name = containers.this_user(), f"kernelbot-{secrets.token_hex(6)}"
    gpu = [device for device in user.devices if needs_a_gpu and not device.is_dir()]
    with tempfile.TemporaryDirectory(prefix="kernelbot-") as home:
        launch = Launch(name, user, Path(containers.HOME), Path(home), (), ())
        paths = [str(path) for path in (*container.toolchain, *gpu)]
        try:
            return _ask(containers.shell_command(container, launch, _LOOK_AROUND, paths), _PULL_SECONDS)
        except subprocess.TimeoutExpired:
            if removal := containers.remove_command(container.runtime, name):
                with suppress(subprocess.TimeoutExpired):
                    _ask(removal, _PATIENCE_SECONDS)
            raise


def _ask(command: list[str], seconds: float) -> subprocess.CompletedProcess[str]:
    environment, nothing = without_secrets(os.environ), subprocess.DEVNULL
    return subprocess.run(
        command, env=environment, stdin=nothing, capture_output=True, errors="replace", timeout=seconds
    )


def _complaint(answer: subprocess.CompletedProcess[str]) -> str:
    """The progress of a pull comes first."""
    return " ".join(Secrets.of(os.environ).mask(answer.stderr).split())[-300:]


def _out_of_reach(build: WorkflowBuild) -> Iterator[Observation]:
    """What no mount can mend."""
    settings = build.settings
    if settings.launcher:
        yield Observation("toolchain", "problem", "`launcher` cannot reach the cluster from a container.", _ON_THE_HOST)
    elif not build.elsewhere:
        for name, command in (("setup", settings.setup), ("build", settings.build)):
            if runner.LOADS_MODULES.search(command or ""):
                message = f"`{name}` loads modules, which the container lacks."
                yield Observation("toolchain", "problem", message, _ON_THE_HOST)


def _left_outside(build: WorkflowBuild) -> Iterator[Observation]:
    for folder in build.toolchain_folders:
        if not folder.exists():
            message = f"{folder}, in the workflow's `toolchain`, is not on this machine."
            yield Observation("toolchain", "problem", message, "Correct its path, and give one folder to a line.")
    found = build.toolchain
    if build.elsewhere or found.problem or not (found.compiler and found.program):
        return
    mounted = [place for folder in (build.root, *build.toolchain_folders) for place in (folder, folder.resolve())]
    program, version = Path(found.program), BuildHost(build.root, build.setup).version(found.compiler)
    own, *behind = runner.folders_of(program, version)
    for path, folder in [(program, own), *((folder, folder) for folder in behind)]:
        if not any(each.is_relative_to(place) for each in (path, path.resolve()) for place in mounted):
            ways = f"`toolchain: {folder}`" if runner.can_be_mounted(folder) else "`packages`"
            fix = f"If this is the runner, give the action {ways}, an `image` that has it, or `container: none`."
            yield Observation("toolchain", "problem", f"The container will not see {path}.", fix)
