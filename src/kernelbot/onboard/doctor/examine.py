"""Goes through a project as a run would: the settings, each build that the workflows ask for, and the workflows."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from kernelbot.git.repository import GitError, Repository
from kernelbot.model import settings_file
from kernelbot.model.errors import BadSettings
from kernelbot.model.settings import SETTINGS_FILE, Settings
from kernelbot.onboard import workflow_files
from kernelbot.onboard.doctor import container, programs, settings, workflows
from kernelbot.onboard.doctor.build import builds_of
from kernelbot.onboard.doctor.observation import Observation


def examine(folder: Path, overrides: Mapping[str, object]) -> Iterator[Observation]:
    """Builds that share a fault have it said once."""
    settings_file.override(Settings(), overrides)  # A wrong flag is no fault of the project's.
    said = set()
    for observation in _observations(folder, overrides):
        if observation not in said:
            said.add(observation)
            yield observation


def _observations(folder: Path, overrides: Mapping[str, object]) -> Iterator[Observation]:
    try:
        root = Repository.at(folder).root
    except GitError:
        root = folder
        yield Observation("repository", "problem", f"{folder} is not in a git repository.", "Run this in your project.")
    try:
        own = settings_file.load(root / SETTINGS_FILE) if (root / SETTINGS_FILE).exists() else Settings()
    except BadSettings as error:
        own = None
        yield Observation("settings", "problem", str(error))
    found = workflow_files.read(root)
    for build in builds_of(found, root, own or Settings(), overrides):
        if own is not None:
            yield from settings.examine(build)
        yield from programs.examine(build)
        yield from container.examine(build)
    yield from workflows.examine(found, root)
