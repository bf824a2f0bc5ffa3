"""A repository made for one comparison. It holds the commits and no credentials, so a build may read all of it."""

import base64
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

from kernelbot.git import submodules
from kernelbot.git.repository import GitError, Repository

_WHOLE_HISTORY = 2**31 - 1
_CREDENTIAL_SETTINGS = r"^(http\..*extraheader|core\.sshcommand|includeif\..*\.path|remote\..*\.url)$"
_CREDENTIAL = re.compile(r"extraheader authorization|sshcommand |git-credentials-|https?://[^/\s]*@", re.IGNORECASE)


@dataclass(frozen=True)
class Clone:
    repository: Repository
    url: str
    environment: dict[str, str] = field(repr=False)  # Git's, and the only place that holds the token.

    @classmethod
    def create(cls, folder: Path, url: str, server_url: str, token: str | None) -> Self:
        """The token is sent to `server_url` alone."""
        folder.mkdir(parents=True)
        repository = Repository(folder)
        url = submodules.without_credentials(url)
        repository.git("init", "--quiet", "--template=")
        repository.git("config", "remote.origin.url", url)
        return cls(repository, url, _git_environment(server_url, token))

    def borrow(self, checkout: Repository) -> None:
        """Saves fetching what a checkout and its submodules have, and keeps its tags for `git describe`."""
        lenders = [
            checkout.path("objects"),
            *(head.parent / "objects" for head in checkout.path("modules").rglob("HEAD")),
        ]
        lenders = [objects for objects in lenders if objects.is_dir()]
        # These have commits without their files.
        if any(any(objects.glob(sign)) for objects in lenders for sign in ("pack/*.promisor", "info/alternates")):
            return
        git_folder = self.repository.root / ".git"
        indexes = shutil.ignore_patterns("info", "multi-pack-index*")
        for objects in lenders:
            shutil.copytree(objects, git_folder / "objects", ignore=indexes, copy_function=_link, dirs_exist_ok=True)
        if cuts := [path.read_bytes() for objects in lenders if (path := objects.with_name("shallow")).exists()]:
            (git_folder / "shallow").write_bytes(b"".join(cuts))
        tags = checkout.run("for-each-ref", "--format=%(objectname) %(refname)", "refs/tags")
        (git_folder / "packed-refs").write_bytes(tags)
        self.repository.git("update-ref", "--no-deref", "HEAD", checkout.commit("HEAD"))

    def commit(self, commit: str) -> str:
        if not self.repository.has(commit):
            self._fetch(self.url, commit, depth=1)
        return self.repository.commit(commit)

    def tip(self, branch: str) -> str:
        self._fetch(self.url, f"refs/heads/{branch}", depth=1)
        return self.repository.commit("FETCH_HEAD")

    def merge_base(self, one: str, other: str) -> str:
        if not self._settled_merge_base(one, other):
            self._fetch(self.url, one, other, depth=_WHOLE_HISTORY)
        if base := self._settled_merge_base(one, other):
            return base
        raise GitError(f"{one[:7]} and {other[:7]} share no history. Rebase the change on its target branch.")

    def submodules(self, commit: str) -> list[GitError]:
        """Fetches the commits that `commit` pins, at every depth. The build decides whether a failure matters."""
        return list(self._submodules(commit, self.url))

    def _submodules(self, commit: str, parent_url: str) -> Iterator[GitError]:
        for _, pinned, url in submodules.pinned(self.repository, commit, parent_url):
            if url is None:
                continue
            try:
                if not self.repository.has(pinned):
                    self._fetch(url, pinned, depth=1, **submodules.FETCH_ENVIRONMENT)
                yield from self._submodules(pinned, url)
            except GitError as error:
                yield error

    def _settled_merge_base(self, one: str, other: str) -> str | None:
        """In a shallow history, a nearer common ancestor may lie behind a cut."""
        base = self.repository.ask("merge-base", one, other)
        if base and (shallow := self.repository.path("shallow")).exists():
            cuts = set(shallow.read_text().split())
            if cuts.intersection(self.repository.git("rev-list", one, other, f"^{base}").split()):
                return None
        return base

    def _fetch(self, url: str, *wanted: str, depth: int, **env: str) -> None:
        # A depth would cut a whole history short.
        is_whole = url == self.url and self.repository.has("HEAD") and not self.repository.path("shallow").exists()
        options = ["--quiet", "--no-tags", "--no-recurse-submodules", *([] if is_whole else [f"--depth={depth}"])]
        try:
            self.repository.git("fetch", *options, "--", url, *wanted, env=self.environment | env)
        except GitError as error:
            raise GitError(
                f"{' and '.join(wanted)} cannot be fetched. {error} "
                "The token needs `contents: read` on that repository."
            ) from error


def holds_credentials(checkout: Repository) -> bool:
    """As `actions/checkout` leaves them, unless `persist-credentials` is false."""
    return bool(_CREDENTIAL.search(checkout.ask("config", "--local", "--get-regexp", _CREDENTIAL_SETTINGS) or ""))


def _git_environment(server_url: str, token: str | None) -> dict[str, str]:
    environment = {"GIT_TERMINAL_PROMPT": "0"}
    if not token:
        return environment
    host = urlsplit(server_url).hostname
    basic = base64.b64encode(f"x-access-token:{token}".encode()).decode()
    settings = [
        (f"http.{server_url}/.extraheader", ""),  # Drops any header from the user's settings.
        (f"http.{server_url}/.extraheader", f"Authorization: Basic {basic}"),
        *((f"url.{server_url}/.insteadOf", ssh) for ssh in (f"git@{host}:", f"ssh://git@{host}/")),
    ]
    for number, (key, value) in enumerate(settings):
        environment |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    return environment | {"GIT_CONFIG_COUNT": str(len(settings))}


def _link(source: str, target: str) -> None:
    try:
        with suppress(FileExistsError):
            os.link(source, target)
    except OSError:  # Another file system.
        shutil.copy(source, target)
