"""The submodules that a commit pins, and where each comes from."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from kernelbot.git.repository import Repository

FETCH_ENVIRONMENT = {"GIT_PROTOCOL_FROM_USER": "0"}
"""The change chooses a submodule's URL, so it gets only the protocols that git allows a submodule."""


class Submodule(NamedTuple):
    path: str
    commit: str
    url: str | None  # None for one that `git submodule update --init` would leave out.


def pinned(repository: Repository, commit: str, parent_url: str) -> list[Submodule]:
    urls = dict(_urls(repository, commit))
    return [
        Submodule(path, its_commit, _absolute(urls[path], parent_url) if path in urls else None)
        for path, its_commit in repository.entries(commit).submodules.items()
    ]


def tracked_files(store: Repository, commit: str) -> Iterator[str]:
    """At every depth. A submodule whose commit `store` lacks counts as one file."""
    files, submodules = store.entries(commit)
    yield from files
    for path, its_commit in submodules.items():
        if store.has(its_commit):
            yield from (f"{path}/{file}" for file in tracked_files(store, its_commit))
        else:
            yield path


def without_credentials(url: str) -> str:
    return re.sub(r"^(https?://)[^/]*@", r"\1", url)


def _urls(repository: Repository, commit: str) -> Iterator[tuple[str, str]]:
    entries = (repository.ask("config", "-z", "--list", "--blob", f"{commit}:.gitmodules") or "").split("\0")
    settings = {key: value for key, _, value in (entry.partition("\n") for entry in entries)}
    for section in (key.removesuffix(".path") for key in settings if key.endswith(".path")):
        if f"{section}.url" in settings and settings.get(f"{section}.update") != "none":
            yield settings[f"{section}.path"], settings[f"{section}.url"]


def _absolute(url: str, parent_url: str) -> str:
    if not url.startswith(("./", "../")):
        return url
    folder = parent_url.rstrip("/") + "/"
    while url.startswith(("./", "../")):
        step, _, url = url.partition("/")
        if step == "..":
            folder = re.sub(r"[^/:]*/$", "", folder)  # In `git@host:owner/`, the colon parts two steps as well.
    return folder + url
