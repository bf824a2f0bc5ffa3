"""Goes through a project as a run would: the settings, each build that the workflows ask for, and the workflows."""

import os
import re
import subprocess
from collections.abc import Iterator, Mapping
from pathlib import Path

from kernelbot.git.repository import GitError, Repository
from kernelbot.model.errors import BadSettings, KernelbotError
from kernelbot.onboard.doctor import container, programs, timing, workflows
from kernelbot.onboard.doctor.build import Observation, WorkflowBuild, builds_of
from kernelbot.onboard.doctor.timing import Running
from kernelbot.onboard.drafts import ASSIGNMENTS
from kernelbot.onboard.settings_text import UNTRIED
from kernelbot.onboard.workflows import read
from kernelbot.pipeline import effective_settings
from kernelbot.settings import file
from kernelbot.settings.schema import SETTINGS_FILE, Settings
from kernelbot.timing.profiles import read_profile

_FIRST_SCRIPT = re.compile(rf"\s*{ASSIGNMENTS}(?:(?P<shell>(?:ba)?sh)\s+|(?=\./))(?P<path>[\w.][\w./+-]*)(\s|;|$)")
_CHECKED = ("build", "binaries", "paths", "stabilize_option")


def examine(folder: Path, overrides: Mapping[str, object], running: Running | None) -> Iterator[Observation]:
    """Builds that share a fault have it said once. Without `running`, which surrounds a build, none is made."""
    file.override(Settings(), overrides)  # A wrong flag is no fault of the project's.
    said = set()
    for observation in _observations(folder, overrides, running):
        if observation not in said:
            said.add(observation)
            yield observation


def _observations(folder: Path, overrides: Mapping[str, object], running: Running | None) -> Iterator[Observation]:
    try:
        root = Repository.at(folder).root
    except GitError:
        root = folder
        yield Observation("repository", "problem", f"{folder} is not in a git repository.", "Run this in your project.")
    try:
        own = file.load(root / SETTINGS_FILE) if (root / SETTINGS_FILE).exists() else Settings()
    except BadSettings as error:
        own = None
        yield Observation("settings", "problem", str(error))
    found = read(root)
    sound = []
    for build in builds_of(found, root, own or Settings(), overrides):
        rows = [*(() if own is None else _examine_settings(build)), *programs.examine(build)]
        yield from rows
        yield from container.examine(build)
        if own is not None and all(row.state != "problem" for row in rows):
            sound.append(build)
    yield from workflows.examine(found, root)
    for build in sound:  # Last, since it takes a whole build.
        yield from timing.examine(build, running)


def _examine_settings(build: WorkflowBuild) -> Iterator[Observation]:
    settings, path = build.settings, build.root / SETTINGS_FILE
    if problem := next(_problems(build), None):
        yield problem
    elif path.exists() and UNTRIED.encode() in path.read_bytes() and not build.inputs.build:
        message = f"`{settings.build}` is a guess that was never built."
        yield Observation("settings", "warning", message, "Run `kernelbot init --try`.")
    elif build.unknown & {"build", "binaries"}:
        yield Observation("settings", "ok", "They can be read. The workflow works out part of the build as it runs.")
    else:
        yield Observation("settings", "ok", f"`{settings.build}` makes {', '.join(settings.binaries)}.")


def _problems(build: WorkflowBuild) -> Iterator[Observation]:
    settings, repository = build.settings, Repository(build.root)
    checked = [name for name in _CHECKED if name not in build.unknown]
    for name in ("build", "binaries"):
        if name in checked and not getattr(settings, name):
            exists = (build.root / SETTINGS_FILE).exists()
            message = f"{SETTINGS_FILE} has no `{name}`." if exists else f"There is no {SETTINGS_FILE}."
            yield Observation("settings", "problem", message, "Run `kernelbot init --try`.")
    for message in effective_settings.problems_with(settings, repository, checked).values():
        yield Observation("settings", "problem", message)
    if settings.build and "build" in checked:
        yield from _of_the_command(settings.build, build)
    if build.step and (build.root / SETTINGS_FILE).exists() and repository.ask("check-ignore", "--", SETTINGS_FILE):
        message = f"Git ignores {SETTINGS_FILE}, so no runner will have it."
        yield Observation("settings", "problem", message, f"Run `git add --force {SETTINGS_FILE}`.")
    if settings.profile:
        try:
            read_profile(build.root / settings.profile)
        except KernelbotError as error:
            yield Observation("settings", "problem", str(error))


def _of_the_command(command: str, build: WorkflowBuild) -> Iterator[Observation]:
    parsed = subprocess.run(["bash", "-O", "extglob", "-n"], input=command, capture_output=True, errors="replace")
    if parsed.returncode:
        complaint = parsed.stderr.partition("\n")[0].removeprefix("bash: ")
        yield Observation("settings", "problem", f"bash cannot read `build`: {complaint}.", "Correct it.")
    elif script := _FIRST_SCRIPT.match(command):
        name, path = script["path"], build.root / script["path"]
        # What runs earlier may make the script or change the folder, and a submodule may be empty here.
        may_come_later = build.settings.setup or build.settings.prepare or (build.root / ".gitmodules").exists()
        if not (path.exists() or may_come_later):
            message = f"`build` runs {name}, which is not in the repository."
            yield Observation("settings", "problem", message, "Give its path from the top of the repository.")
        elif path.exists() and not (script["shell"] or os.access(path, os.X_OK)):
            message = f"`build` runs {name}, which is not executable."
            yield Observation("settings", "problem", message, f"Run `chmod +x {name}`, and commit that.")
