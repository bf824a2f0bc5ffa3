"""The operator's file. Its keys are these fields, spelt with hyphens."""

import os
import re
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from kernelbot.github.target import Target
from kernelbot.model.errors import BadSettings
from kernelbot.pipeline.sandbox import images as packages
from kernelbot.pipeline.sandbox.containers import GPU_VARIABLES, Container
from kernelbot.settings import file
from kernelbot.settings.checker import Checker, command, textual
from kernelbot.settings.schema import seconds

REPOSITORY_NAME = r"^[\w.-]{1,100}/[\w.-]{1,100}$"

ContainerChoice = Literal["none", "docker", "podman", "apptainer"]
_OF_A_CONTAINER = ("image", "packages", "toolchain", "variables")
_COMMANDS = ("setup", "prepare", "run", "launcher")
_OF_THE_SERVICE = re.compile(r"KERNELBOT_\w*|PGPASSWORD")
_Count = Annotated[int, Meta(ge=1)]


class _Table(Struct, frozen=True, rename="kebab"):
    pass


class PublisherConfig(_Table, frozen=True):
    """A repository whose workflow builds. One that is not listed has these defaults."""

    repository: str
    workflow: str = "kernelbot.yml"
    keys: tuple[str, ...] = ()


class BuilderConfig(_Table, frozen=True):
    """A repository that the workers build."""

    repository: str
    container: ContainerChoice
    image: str | None = None
    packages: tuple[str, ...] = ()  # Debian's, which the worker adds to `image`.
    toolchain: tuple[str, ...] = ()
    variables: tuple[str, ...] = ()
    setup: str | None = None
    prepare: str | None = None
    prepare_secret: tuple[str, ...] = ()  # The names of the worker's variables that only `prepare` gets.
    run: str | None = None
    launcher: str | None = None
    timeout: str | None = None
    parallel: bool | None = None
    submodules: tuple[str, ...] = ()  # Private repositories of the same owner that may be fetched.

    @property
    def commands(self) -> dict[str, str | None]:
        return {name: getattr(self, name) for name in _COMMANDS}

    @property
    def overrides(self) -> dict[str, object]:
        """What replaces the repository's settings."""
        return {**self.commands, "timeout": self.timeout, "parallel": self.parallel}

    @property
    def sandbox(self) -> Container | None:
        if self.container == "none":
            return None
        toolchain = tuple(map(Path, self.toolchain))
        variables = tuple(dict.fromkeys((*self.variables, *GPU_VARIABLES)))
        return Container(self.container, self.image or "", toolchain, variables, self.packages)


class Config(_Table, frozen=True):
    poll: str | None = None
    lease: str = "30s"
    keep_days: Annotated[int, Meta(ge=7)] = 90  # Polling looks a week back, and must find what it has done.
    keep_reports: _Count = 1000
    keep_commits: _Count = 1000
    work_dir: str | None = None
    cache_dir: str | None = None
    publishers: tuple[PublisherConfig, ...] = msgspec.field(default=(), name="publisher")
    builders: tuple[BuilderConfig, ...] = msgspec.field(default=(), name="builder")

    def builder(self, repository: str) -> BuilderConfig | None:
        return next((each for each in self.builders if each.repository.lower() == repository.lower()), None)

    def publisher(self, repository: str) -> PublisherConfig:
        listed = (each for each in self.publishers if each.repository.lower() == repository.lower())
        return next(listed, PublisherConfig(repository))

    def follows(self, repository: str) -> bool:
        """Only for a listed repository is it known beforehand which checks a workflow run will have."""
        return self.publisher(repository) in self.publishers


def load(path: Path) -> Config:
    return _CHECKER.parse(file.read(path), str(path))


def _config(config: Config) -> Config:
    names = Counter(each.repository.lower() for tables in (config.publishers, config.builders) for each in tables)
    if twice := [name for name, count in names.items() if count > 1]:
        raise BadSettings(f"`{twice[0]}` is listed twice. Keep one [[publisher]] or [[builder]] table for it.")
    return config


def _builder(builder: BuilderConfig) -> BuilderConfig:
    name = f"for {builder.repository}"
    owner = builder.repository.lower().partition("/")[0]
    if foreign := next((each for each in builder.submodules if not each.lower().startswith(f"{owner}/")), None):
        raise BadSettings(f"{name}: `submodules` takes repositories of the same owner, and not {foreign}.")
    if builder.container == "none":
        if unused := next((key for key in _OF_A_CONTAINER if getattr(builder, key)), None):
            raise BadSettings(f'{name}: `{unused}` has no use with container = "none". Remove one of them.')
    elif not builder.image:
        raise BadSettings(f"{name} needs `image`: one built from kernelbot's Dockerfile or apptainer.def.")
    elif builder.launcher:
        raise BadSettings(f'{name}: `launcher` cannot reach the cluster from a container. Set container = "none".')
    return builder


def _repository(text: str) -> str:
    if not re.fullmatch(REPOSITORY_NAME, text):
        raise BadSettings(f"`{text}` is not a repository. Write it as OWNER/NAME.")
    return text


def _workflow(text: str) -> str:
    name = text.removeprefix(".github/workflows/")
    if not re.fullmatch(r"[^/]+\.ya?ml", name):
        raise BadSettings(f"`{text}` is not a workflow's file. Give its name, such as kernelbot.yml.")
    return name


def _duration(text: str, shortest: str = "1s", longest: str = "1000h") -> str:
    if not seconds(shortest) <= seconds(text) <= seconds(longest):
        raise BadSettings(f"It cannot be `{text}`, and takes from {shortest} to {longest}.")
    return text


def _folder(text: str) -> str:
    expanded = os.path.expanduser(os.path.expandvars(text))  # noqa: PTH111
    if "$" in expanded or not Path(expanded).is_absolute():
        raise BadSettings(f"`{text}` is not an absolute path, or names a variable that is not set. Give a whole path.")
    return expanded


def _secret(name: str) -> str:
    if not re.fullmatch(r"[A-Z_][A-Z0-9_]*", name):  # It is not quoted, since it may be the secret itself.
        raise BadSettings("It takes names of variables, in capitals. Put the secret in the workers' environment.")
    if _OF_THE_SERVICE.fullmatch(name):
        raise BadSettings(f"{name} is the service's own, and no build gets it. Give `prepare` a credential of its own.")
    return name


def _key(text: str) -> str:
    return Target("").with_key(text).key


_CHECKER = Checker(
    Config,
    checks={
        "": _config,
        "poll": textual(partial(_duration, longest="1h")),  # It also confirms which repositories are public.
        "lease": textual(partial(_duration, shortest="3s")),
        **dict.fromkeys(("work-dir", "cache-dir", "builder.toolchain"), textual(_folder)),
        **dict.fromkeys(("publisher.repository", "builder.repository", "builder.submodules"), textual(_repository)),
        "publisher.workflow": textual(_workflow),
        "publisher.keys": textual(_key),
        "builder": _builder,
        "builder.packages": textual(packages.name),
        "builder.timeout": textual(_duration),
        "builder.prepare-secret": textual(_secret),
        **{f"builder.{name}": command for name in _COMMANDS},
    },
)
