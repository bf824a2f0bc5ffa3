"""The operator's file. Its keys are these fields, spelt with hyphens."""

import os
import re
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

import msgspec
from msgspec import Meta, Struct, structs

from kernelbot.github.target import Target
from kernelbot.model import settings_file
from kernelbot.model.errors import BadSettings
from kernelbot.model.settings import seconds
from kernelbot.pipeline.sandbox.container import Container

REPOSITORY_NAME = r"^[\w.-]{1,100}/[\w.-]{1,100}$"

ContainerChoice = Literal["none", "docker", "podman", "apptainer"]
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
    toolchain: tuple[str, ...] = ()
    variables: tuple[str, ...] = ()
    setup: str | None = None
    launcher: str | None = None
    timeout: str | None = None
    parallel: bool | None = None
    submodules: tuple[str, ...] = ()  # Private repositories of the same owner that may be fetched.

    @property
    def sandbox(self) -> Container | None:
        if self.container == "none":
            return None
        return Container(self.container, self.image or "", tuple(map(Path, self.toolchain)), self.variables)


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


_TABLES: dict[str, type[Struct]] = {"": Config, "publisher.": PublisherConfig, "builder.": BuilderConfig}
_KEYS = {prefix: [field.encode_name for field in structs.fields(table)] for prefix, table in _TABLES.items()}
_LISTS = {"publisher", "builder", "publisher.keys", "builder.toolchain", "builder.variables", "builder.submodules"}


def load(path: Path) -> Config:
    return settings_file.parse_toml(settings_file.read(path), str(path), _convert)


def _convert(table: Mapping[str, object]) -> Config:
    try:
        config = msgspec.convert(_checked_table(table, ""), Config)
    except msgspec.ValidationError as error:
        problem, _, where = str(error).partition(" - at `$.")
        problem = problem.replace(" | null", "").replace("Object missing required field", "It needs")
        raise BadSettings(f"`{where.rstrip('`')}` is wrong. {problem}.") from error
    names = [each.repository.lower() for tables in (config.publishers, config.builders) for each in tables]
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise BadSettings(f"`{twice}` is listed twice. Keep one [[publisher]] or [[builder]] table for it.")
    for builder in config.builders:
        _check_builder(builder)
    return config


def _checked_table(table: Mapping[str, object], prefix: str) -> dict[str, object]:
    checked: dict[str, object] = {}
    for spelling, value in table.items():
        key = spelling.replace("_", "-")
        path = prefix + key
        if key not in _KEYS[prefix]:
            raise BadSettings(f"`{prefix}{spelling}` is not a setting. {_suggestion(key, prefix)}")
        if key in checked:
            raise BadSettings(f"`{path}` is given twice, in two spellings. Keep one.")
        if path in _LISTS:
            checked[key] = [_checked_value(item, path) for item in (value if isinstance(value, list) else [value])]
        else:
            checked[key] = _checked_value(value, path)
    return checked


def _checked_value(value: Any, path: str) -> object:
    if isinstance(value, dict) and f"{path}." in _KEYS:
        return _checked_table(value, f"{path}.")
    check = _CHECKS.get(path.rpartition(".")[2])
    try:
        return check(str(value).strip()) if check and not isinstance(value, list | dict) else value
    except BadSettings as error:
        raise BadSettings(f"`{path}` is wrong. {error}") from error


def _suggestion(key: str, prefix: str) -> str:
    if key in _KEYS[""]:  # In TOML a key typed at the end of the file lands in the last table.
        return "Move it above the first [[table]]."
    if home := next((other for other, keys in _KEYS.items() if key in keys), None):
        return f"It belongs in a [[{home.rstrip('.')}]] table."
    return f"Did you mean `{prefix}{settings_file.nearest(key, _KEYS[prefix])}`?"


def _check_builder(builder: BuilderConfig) -> None:
    name = f"`builder` for {builder.repository}"
    owner = builder.repository.lower().partition("/")[0]
    if foreign := next((each for each in builder.submodules if not each.lower().startswith(f"{owner}/")), None):
        raise BadSettings(f"{name}: `submodules` takes repositories of the same owner, and not {foreign}.")
    if builder.container == "none":
        if unused := next((key for key in ("image", "toolchain", "variables") if getattr(builder, key)), None):
            raise BadSettings(f'{name}: `{unused}` has no use with container = "none". Remove one of them.')
    elif not builder.image:
        raise BadSettings(f"{name} needs `image`: one built from kernelbot's Dockerfile or apptainer.def.")
    elif builder.launcher:
        raise BadSettings(f'{name}: `launcher` cannot reach the cluster from a container. Set container = "none".')


def _repository(text: str) -> str:
    if not re.fullmatch(REPOSITORY_NAME, text):
        raise BadSettings(f"`{text}` is not a repository. Write it as OWNER/NAME.")
    return text


def _command(text: str) -> str:
    if "\N{NO-BREAK SPACE}" in text:
        raise BadSettings("It holds a non-breaking space, which a shell takes for a letter. Retype its spaces.")
    return text


def _workflow(text: str) -> str:
    name = text.removeprefix(".github/workflows/")
    if not re.fullmatch(r"[^/]+\.ya?ml", name):
        raise BadSettings(f"`{text}` is not a workflow's file. Give its name, such as kernelbot.yml.")
    return name


def _container(text: str) -> str:
    if text.lower() not in get_args(ContainerChoice):
        raise BadSettings(f"It cannot be `{text}`, and takes {', '.join(get_args(ContainerChoice))}.")
    return text.lower()


def _duration(text: str, shortest: str = "1s", longest: str = "1000h") -> str:
    if not seconds(shortest) <= seconds(text) <= seconds(longest):
        raise BadSettings(f"It cannot be `{text}`, and takes from {shortest} to {longest}.")
    return text


def _folder(text: str) -> str:
    expanded = os.path.expanduser(os.path.expandvars(text))  # noqa: PTH111
    if "$" in expanded or not Path(expanded).is_absolute():
        raise BadSettings(f"`{text}` is not an absolute path, or names a variable that is not set. Give a whole path.")
    return expanded


_CHECKS: dict[str, Callable[[str], str]] = {
    **dict.fromkeys(("repository", "submodules"), _repository),
    "poll": partial(_duration, longest="1h"),  # It also confirms which repositories are public.
    "lease": partial(_duration, shortest="3s"),
    "timeout": _duration,
    **dict.fromkeys(("work-dir", "cache-dir", "toolchain"), _folder),
    **dict.fromkeys(("setup", "launcher"), _command),
    "container": _container,
    "workflow": _workflow,
    "keys": lambda text: Target("").with_key(text).key,
}
