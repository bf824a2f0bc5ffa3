"""The settings, profile and commit that judge a change."""

from pathlib import Path
from typing import NamedTuple

from kernelbot.compare.profile import Profile
from kernelbot.model.result import Repair
from kernelbot.settings.schema import SETTINGS_FILE, Settings


class Gate(NamedTuple):
    settings: Settings
    profile: Profile | None = None
    commit: str | None = None  # None where the settings come from a file on disk.
    repairs: tuple[Repair, ...] = ()  # Its broken keys, which the change mends.


def settings_file_above(folder: Path) -> Path | None:
    """The nearest one up to the top of the repository. Outside a repository, only that of the folder itself."""
    upwards = [folder, *folder.parents]
    top = next((at for at, each in enumerate(upwards) if (each / ".git").exists()), 0)
    for steps, each in enumerate(upwards[: top + 1]):
        if (each / SETTINGS_FILE).exists():
            return Path(*[".."] * steps, SETTINGS_FILE)
    return None


def settings_in(config: Path | None) -> Settings:
    if config is None:
        return Settings()
    from kernelbot.settings.file import load  # `diff` starts sooner without its checker.

    return load(config)


def profile_named_by(config: Path | None, settings: Settings) -> Path | None:
    return config.parent / settings.profile if config and settings.profile else None


def on_disk(settings: Settings, profile: Path | None) -> Gate:
    """For binaries that come with no commit."""
    if profile is None:
        return Gate(settings)
    from kernelbot.timing.profiles import read_profile  # Most runs of `diff` can start without it.

    return Gate(settings, read_profile(profile))
