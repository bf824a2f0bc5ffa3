"""What a front end asks for. It crosses into a container or a child process as JSON."""

import shlex
from pathlib import Path
from typing import Any

from msgspec import Struct

from kernelbot.builds import cache

_LOCAL_TO_THE_MACHINE = ("launcher", "work_dir", "parallel", "profile")


class Request(Struct, frozen=True):
    repository: Path  # Any folder of the user's checkout.
    base: str
    head: str | None = None  # None is the working tree.
    gate: str | None = None  # The commit whose settings judge the change. By default `base`.
    exact_base: bool = False  # `base` is the commit to build, and not a branch to find the merge base with.
    overrides: dict[str, Any] = {}  # By the fields of `Settings`.
    config: Path | None = None  # Stands in for every commit's settings file.
    cache: Path | None = None
    logs: Path | None = None
    change: str | None = None  # A name that the change keeps from push to push, such as its pull request's number.
    users_checkout: Path | None = None  # Where `repository` is only a clone of it.
    heeds_paths: bool = True  # A change that touches none of `paths` is not built.
    incremental: bool = False  # Head is built in a checkout that the cache keeps.
    bisected_against: str | None = None  # The checksum of a base. The cache keeps head for as long as that holds.

    def gives(self, setting: str) -> bool:
        """A flag, a workflow's input or an operator's value holds whatever a settings file says."""
        return self.overrides.get(setting) not in (None, "", (), [])

    def reproduce(self, base: str, head: str, gate: str) -> str:
        """The command that repeats the comparison of these commits in a clone."""
        words = ["kernelbot", "compare", "--base", base[:12]]
        words += ["--head", head[:12]] if self.head else []
        if self.config:
            words += ["--config", str(self.config)]
        elif gate != base:
            words += ["--gate", gate[:12]]
        for name, value in self.overrides.items():
            if self.gives(name) and name not in _LOCAL_TO_THE_MACHINE:
                words += _flags(name.replace("_", "-"), value)
        return shlex.join(words)


def _flags(name: str, value: object) -> list[str]:
    if isinstance(value, bool):
        return [f"--{name}" if value else f"--no-{name}"]
    if isinstance(value, list | tuple):
        return [word for item in value for word in _flags(name, item)]
    return [f"--{name}={value}"] if str(value).startswith("-") else [f"--{name}", str(value)]


def request_from(
    repository: Path,
    base: str,
    head: str | None = None,
    gate: str | None = None,
    exact_base: bool = False,
    config: str | None = None,
    cache_dir: str | None = None,
    no_cache: bool = False,
    logs: str | None = None,
    **overrides: object,
) -> Request:
    """An empty value was not given."""
    return Request(
        repository,
        base,
        head or None,
        gate or None,
        exact_base,
        overrides,
        config=Path(config) if config else None,
        cache=None if no_cache else Path(cache_dir) if cache_dir else cache.default_folder(),
        logs=Path(logs) if logs else None,
    )
