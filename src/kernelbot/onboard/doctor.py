"""What `kernelbot doctor` looks at: each thing that would stop or weaken a comparison, with its fix."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, NamedTuple

import yaml

from kernelbot.action import image, inputs
from kernelbot.build.probe import Toolchain, probe
from kernelbot.git.repository import GitError, Repository
from kernelbot.github.target import CHECK_NAME
from kernelbot.model import settings_file
from kernelbot.model.errors import BadSettings
from kernelbot.model.settings import SETTINGS_FILE, Settings
from kernelbot.pipeline.gating import checks

_CHECKED = ("build", "binaries", "paths", "stabilize_option")
_USUAL_COMPILERS = ("amdflang", "amdclang++", "hipcc", "flang", "clang++")
_RUNTIME_QUESTIONS = {
    "docker": ("version", "--format", "{{.Server.Version}}"),
    "podman": ("info", "--format", "{{.Version.Version}}"),
    "apptainer": ("version",),
}


class Observation(NamedTuple):
    subject: str
    state: Literal["ok", "warning", "problem"]  # A problem stops every comparison.
    message: str
    fix: str | None = None


def examine(folder: Path, overrides: dict[str, object]) -> Iterator[Observation]:
    try:
        root = Repository.at(folder).root
    except GitError:
        root = folder
        yield Observation("repository", "problem", f"{folder} is not in a git repository.", "Run this in your project.")
    settings, observation = _settings(root / SETTINGS_FILE, overrides)
    yield observation
    found = probe(settings, root)
    yield from _compiler(settings, found, root)
    jobs = dict(_jobs(root))
    steps = [step for job in jobs.values() for step in _kernelbot_steps(job)]
    building = [step for step in steps if step.get("mode", "all") in ("all", "build") and not step.get("head")]
    yield from _runtimes(building)
    yield from dict.fromkeys(filter(None, (_left_outside(step, settings, found, root) for step in building)))
    yield _workflows(jobs)


def _settings(path: Path, overrides: dict[str, object]) -> tuple[Settings, Observation]:
    settings = settings_file.override(Settings(), overrides)
    if not path.exists():
        return settings, Observation("settings", "warning", f"There is no {SETTINGS_FILE}.", "Run `kernelbot init`.")
    try:
        settings = settings_file.override(settings_file.load(path), overrides)
        if missing := [key for key in ("build", "binaries") if not getattr(settings, key)]:
            fix = "Set it there, unless the workflow gives it as an input."
            return settings, Observation("settings", "warning", f"{SETTINGS_FILE} has no `{missing[0]}`.", fix)
        for problem in checks.problems(settings, Repository(path.parent), _CHECKED).values():
            return settings, Observation("settings", "problem", problem)
    except BadSettings as error:
        return settings, Observation("settings", "problem", str(error))
    return settings, Observation("settings", "ok", f"`{settings.build}` makes {', '.join(settings.binaries)}.")


def _compiler(settings: Settings, found: Toolchain, root: Path) -> Iterator[Observation]:
    if found.problem:
        fix = f"Install the compiler, or correct `compiler` and `setup` in {SETTINGS_FILE}."
        yield Observation("compiler", "problem", found.problem, fix)
        return
    if found.compiler:
        yield Observation("compiler", "ok", _named(found))
    elif usual := next(filter(shutil.which, _USUAL_COMPILERS), None):
        found = probe(settings_file.override(settings, {"compiler": usual}), root)
        fix = f'If the build uses it, write compiler = "{usual}" in {SETTINGS_FILE}. Otherwise name the one it uses.'
        yield Observation("compiler", "warning", f"The settings name none. On PATH is {_named(found)}", fix)
    else:
        fix = f'Write compiler = "amdflang", or the one that the build uses, in {SETTINGS_FILE}; `setup` can load it.'
        yield Observation("compiler", "warning", "The settings name none, and none of the usual ones is on PATH.", fix)
        return
    yield _flag(settings, found.takes_option)


def _named(toolchain: Toolchain) -> str:
    return f"{toolchain.compiler}: {(toolchain.identity or '').rpartition(' [')[0] or toolchain.problem}"


def _flag(settings: Settings, takes_option: bool | None) -> Observation:
    option = settings.stabilize_option
    if settings.stabilize == "off":
        return Observation("flag", "ok", "`stabilize` is off, so builds get no flag.")
    if takes_option:
        return Observation("flag", "ok", f"{option} reaches the device link.")
    if takes_option is None:
        fix = "Check that it can link for gfx90a. A comparison's report still says whether the flag was applied."
        return Observation("flag", "warning", f"A tiny link did not show whether the compiler takes {option}.", fix)
    if settings.stabilize == "require":
        fix = 'Use a compiler that has it, or set stabilize = "auto".'
        return Observation("flag", "problem", f"The compiler lacks {option}, which the settings require.", fix)
    fix = "Nothing to do, unless you build with AMD's AFAR 23.2 or later, which has it: then name that compiler."
    return Observation("flag", "warning", f"The compiler lacks {option}, so both sides are built without it.", fix)


def _runtimes(steps: list[dict[str, Any]]) -> Iterator[Observation]:
    wanted = {str(step.get("container", "docker")).lower() for step in steps}
    if wanted == {"none"}:
        yield Observation("container", "ok", "The workflow builds on the runner itself.")
        return
    installed = list(filter(shutil.which, _RUNTIME_QUESTIONS))
    for runtime in sorted(wanted & _RUNTIME_QUESTIONS.keys()) or installed[:1] or ["docker"]:
        others = [*(other for other in installed if other != runtime), "none"]
        yield _runtime(runtime, f"If this is the runner, mend that or set the action's `container: {others[0]}`.")


def _runtime(runtime: str, fix: str) -> Observation:
    try:
        answer = subprocess.run(
            [runtime, *_RUNTIME_QUESTIONS[runtime]], capture_output=True, errors="replace", timeout=20
        )
    except OSError:
        return Observation("container", "warning", f"{runtime} is not installed.", fix)
    except subprocess.TimeoutExpired:
        return Observation("container", "warning", f"{runtime} does not answer.", fix)
    if answer.returncode:
        return Observation("container", "warning", f"{runtime} does not work: {answer.stderr.strip()[:300]}", fix)
    return Observation("container", "ok", f"{runtime} {answer.stdout.strip()}")


def _left_outside(step: dict[str, Any], settings: Settings, found: Toolchain, root: Path) -> Observation | None:
    """What the build needs of this machine, and would not find in the step's container."""
    if "${{" in str([step.get(name) for name in ("container", "toolchain")]):
        return None
    try:
        given = inputs.parse({name: value for name, value in step.items() if "${{" not in str(value)}, root)
    except BadSettings as error:
        return Observation("inputs", "warning", str(error))
    if given.container == "none":
        return None
    on_the_host = "Set the action's `container: none`."
    if settings.launcher:
        return Observation("toolchain", "problem", "`launcher` cannot reach the cluster from a container.", on_the_host)
    if "image" in step:
        return None
    if re.search(r"\bmodule +load\b", given.setup or settings.setup or ""):
        return Observation("toolchain", "problem", "`setup` loads modules, which the container lacks.", on_the_host)
    if not (program := shutil.which(next(iter((found.compiler or "").split()), ""))):
        return None
    path = Path(program).resolve()
    mounted = [*map(Path, given.toolchain), *image.rocm(os.environ)]
    if any(path.is_relative_to(folder.resolve()) for folder in mounted):
        return None
    prefix = path.parent.parent if path.parent.name == "bin" else path.parent
    ways = "an `image` that has it" if prefix == Path("/usr") else f"`toolchain: {prefix}`, an `image` that has it,"
    fix = f"If this is the runner, give the action {ways} or `container: none`."
    return Observation("toolchain", "warning", f"The container will not see {path}.", fix)


def _workflows(jobs: dict[tuple[str, str], dict[str, Any]]) -> Observation:
    for (file, name), job in jobs.items():
        if job.get("name", name) == CHECK_NAME:
            message = f"A job in {file} is named `{CHECK_NAME}`. If it is skipped, it satisfies the required check."
            return Observation("workflow", "problem", message, "Rename the job.")
    if files := sorted({file for (file, _), job in jobs.items() if _kernelbot_steps(job)}):
        return Observation("workflow", "ok", ", ".join(files))
    return Observation("workflow", "warning", "No readable workflow uses the action.", "Run `kernelbot init`.")


def _jobs(root: Path) -> Iterator[tuple[tuple[str, str], dict[str, Any]]]:
    """By the names of file and job."""
    for path in sorted(root.glob(".github/workflows/*.y*ml")):
        try:
            workflow = yaml.safe_load(path.read_bytes())
        except (OSError, yaml.YAMLError):
            continue
        for name, job in _mapping(_mapping(workflow).get("jobs")).items():
            yield (path.name, name), _mapping(job)


def _kernelbot_steps(job: dict[str, Any]) -> list[dict[str, Any]]:
    """The inputs of each."""
    steps = map(_mapping, job["steps"] if isinstance(job.get("steps"), list) else [])
    return [_mapping(step.get("with")) for step in steps if "/kernelbot@" in str(step.get("uses"))]


def _mapping(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
