"""Whether the workflow's container can start on this machine, and will have what the build needs."""

import shutil
import subprocess
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from kernelbot.onboard import runner
from kernelbot.onboard.compilers import Machine
from kernelbot.onboard.doctor.build import Build, Observation

_QUESTIONS = {
    "docker": ("version", "--format", "{{.Server.Version}}"),
    "podman": ("info", "--format", "{{.Version.Version}}"),
    "apptainer": ("version",),
}
_PATIENCE_SECONDS = 20
_ON_THE_HOST = "Set the action's `container: none`."


def examine(build: Build) -> Iterator[Observation]:
    if not build.step:
        return
    if "container" in build.unknown:
        yield Observation("container", "warning", "Only a run can tell which the workflow uses, so none was tried.")
    elif not build.is_in_a_container:
        yield Observation("container", "ok", "The workflow builds on the runner itself.")
    elif build.step.runs_at_github:
        yield Observation("container", "ok", "The job runs on one of GitHub's machines, so none was tried here.")
        yield from _out_of_reach(build)
    else:
        yield _engine(build.inputs.container)
        yield from list(_out_of_reach(build)) or _left_outside(build)


@cache
def _engine(name: str) -> Observation:
    others = [other for other in _QUESTIONS if other != name and shutil.which(other)]
    fix = f"If this is the runner, mend that or set the action's `container: {[*others, 'none'][0]}`."
    try:
        answer = subprocess.run(
            [name, *_QUESTIONS[name]], capture_output=True, errors="replace", timeout=_PATIENCE_SECONDS
        )
    except OSError:
        return Observation("container", "problem", f"{name} is not installed.", fix)
    except subprocess.TimeoutExpired:
        return Observation("container", "problem", f"{name} does not answer.", fix)
    if answer.returncode:
        return Observation("container", "problem", f"{name} does not work: {answer.stderr.strip()[:300]}", fix)
    return Observation("container", "ok", f"{name} {answer.stdout.strip()}")


def _out_of_reach(build: Build) -> Iterator[Observation]:
    """What no mount can mend."""
    settings = build.settings
    if settings.launcher:
        yield Observation("toolchain", "problem", "`launcher` cannot reach the cluster from a container.", _ON_THE_HOST)
    elif not build.elsewhere:
        for name, command in (("setup", settings.setup), ("build", settings.build)):
            if runner.LOADS_MODULES.search(command or ""):
                message = f"`{name}` loads modules, which the container lacks."
                yield Observation("toolchain", "problem", message, _ON_THE_HOST)


def _left_outside(build: Build) -> Iterator[Observation]:
    for folder in build.toolchain_folders:
        if not folder.exists():
            message = f"{folder}, in the workflow's `toolchain`, is not on this machine."
            yield Observation("toolchain", "problem", message, "Correct its path, and give one folder to a line.")
    found = build.toolchain
    if build.elsewhere or found.problem or not (found.compiler and found.program):
        return
    mounted = [place for folder in (build.root, *build.toolchain_folders) for place in (folder, folder.resolve())]
    program, version = Path(found.program), Machine(build.root, build.setup).version(found.compiler)
    own, *behind = runner.folders_of(program, version)
    for path, folder in [(program, own), *((folder, folder) for folder in behind)]:
        if not any(each.is_relative_to(place) for each in (path, path.resolve()) for place in mounted):
            ways = f"`toolchain: {folder}`" if runner.can_be_mounted(folder) else "`packages`"
            fix = f"If this is the runner, give the action {ways}, an `image` that has it, or `container: none`."
            yield Observation("toolchain", "problem", f"The container will not see {path}.", fix)
