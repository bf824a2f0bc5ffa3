"""What a front end asks for."""

import os
import re
import shlex
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from msgspec import Struct

from kernelbot.builds import cache
from kernelbot.git.repository import Repository
from kernelbot.model.errors import BadSettings

_LOCAL_TO_THE_MACHINE = ("launcher", "work_dir", "parallel", "profile")
_COMMANDS = ("prepare", "setup", "build", "compiler", "run")
_COMMON_WORD = re.compile(
    r"""\S{1,3} | \$\w+ | -j\d+ | --[a-z]+(-[a-z]+)* | -DCMAKE_[A-Za-z_]+ | gfx\d\w{2,3}
      | build | export | load | module | source | rocm | Release | RelWithDebInfo""",
    re.VERBOSE,
)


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
    credentials: dict[str, str] = {}  # Variables for `prepare` alone. Never those of a fork's run.

    def gives(self, setting: str) -> bool:
        """A flag, a workflow's input or an operator's value holds whatever a settings file says."""
        return self.overrides.get(setting) not in (None, "", (), [])

    def reproduce(self, user: Repository, base: str, head: str, gate: str) -> str:
        """The command that repeats the comparison in a clone. A command that may hold a secret is a variable in it."""
        words = ["kernelbot", "compare", "--base", base[:12]]
        words += ["--head", head[:12]] if self.head else []
        if self.config:
            words += ["--config", str(self.config)]
        elif gate != base:
            words += ["--gate", gate[:12]]
        given = [name for name in self.overrides if self.gives(name) and name not in _LOCAL_TO_THE_MACHINE]
        withheld = [name for name in given if name in _COMMANDS and not _is_public(self.overrides[name], user, base)]
        words += [word for name in given if name not in withheld for word in _flags(name, self.overrides[name])]
        words += [word for name in self.credentials for word in _flags("prepare_secret", name)]
        return " ".join([shlex.join(words), *(f'--{name} "${name.upper()}"' for name in withheld)])


def _is_public(command: str, user: Repository, commit: str) -> bool:
    """Any word can be a password, so each has to be a common one, a program, or in the repository already."""
    words = {word.removeprefix("./") for word in re.findall(r"[^\s=;&|()<>'\"]+", command)}
    unknown = [word for word in words if not (_COMMON_WORD.fullmatch(word) or shutil.which(word))]
    return all(
        user.ask("ls-tree", commit, "--", word) or user.ask("grep", "-lFw", "-e", word, commit) for word in unknown
    )


def _flags(name: str, value: object) -> list[str]:
    name = name.replace("_", "-")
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
    config: str | None = None,
    cache_dir: str | None = None,
    no_cache: bool = False,
    logs: str | None = None,
    prepare_secret: Iterable[str] = (),
    **overrides: object,
) -> Request:
    """An empty value was not given."""
    return Request(
        repository,
        base,
        head or None,
        gate or None,
        overrides=overrides,
        config=Path(config) if config else None,
        cache=None if no_cache else Path(cache_dir) if cache_dir else cache.default_folder(),
        logs=Path(logs) if logs else None,
        credentials=credentials_named(prepare_secret, os.environ),
    )


def credentials_named(names: Iterable[str], environ: Mapping[str, str]) -> dict[str, str]:
    names = [names] if isinstance(names, str) else list(names)
    if odd := [name for name in names if name not in environ]:
        # It is not quoted, since it may be the secret itself.
        raise BadSettings(
            f"Entry {names.index(odd[0]) + 1} of `prepare-secret` is not the name of a variable that is set. "
            "Put the secret in the environment, and give its name."
        )
    return {name: environ[name] for name in names}
