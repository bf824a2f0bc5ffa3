"""The repository that this kernelbot was installed from, which holds its action and its docs too."""

import json
import re
import subprocess
from importlib import metadata
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, unquote, urlsplit

PLACEHOLDER_ACTION = "org/kernelbot@v1"
"""Stands in the examples for the real name. It is not ours, so a workflow must never run it."""

# In `https://user:token@host:port/owner/name.git` and `git@host:owner/name.git`, no group takes the credentials.
_REMOTE = re.compile(
    r"""(?: (?:https?|ssh|git)://(?:[^/]*@)? (?P<host>[\w.-]+) (?::\d+)?/ | (?:[^/:]*@)? (?P<ssh_host>[\w.-]+):/? )
        (?P<repository>[\w.-]+/[\w.-]+?) (?:\.git)?/?""",
    re.VERBOSE | re.ASCII,
)
_DOWNLOAD = re.compile(
    r"""(?P<remote>.+?) / (?: archive/(?:refs/(?:tags|heads)/)? (?P<ref>.+) \.(?:zip|tar\.gz)
                            | releases/download/(?P<tag>[^/]+)/[^/]+ )""",
    re.VERBOSE,
)


class Remote(NamedTuple):
    host: str
    repository: str  # OWNER/REPO


class Origin(NamedTuple):
    host: str
    repository: str
    ref: str

    @property
    def action(self) -> str:
        """For a workflow's `uses`."""
        return f"{self.repository}@{self.ref}"

    def page(self, path: str) -> str:
        """The address of a file, such as `docs/findings.md`."""
        return f"https://{self.host}/{self.repository}/blob/{quote(self.ref)}/{path}"


def installed_from() -> Origin | None:
    """None after an install from an index, from a folder with no remote, or by the action's own script."""
    recorded = (each.read_text("direct_url.json") for each in metadata.distributions(name="kernelbot"))
    if not (text := next(recorded, None)):
        return None
    record = json.loads(text)
    url = record["url"]
    if vcs := record.get("vcs_info"):
        ref = _ref(vcs.get("requested_revision", ""), vcs["commit_id"])
        return _of_checkout(url, vcs["commit_id"]) if url.startswith("file:") else _origin(url, ref)
    if "dir_info" in record:
        return _of_checkout(url, "HEAD")
    download = _DOWNLOAD.fullmatch(url.partition("?")[0])
    return _origin(download["remote"], unquote(download["ref"] or download["tag"])) if download else None


def remote(url: str) -> Remote | None:
    """None for a folder, and for an address that GitHub would not give."""
    found = _REMOTE.fullmatch(url.strip())
    if not found:
        return None
    host = (found["host"] or found["ssh_host"]).lower()
    return Remote("github.com" if host in ("ssh.github.com", "www.github.com") else host, found["repository"])


def _origin(url: str, ref: str) -> Origin | None:
    found = remote(url)
    return Origin(*found, ref) if found and ref else None


def _ref(requested: str, commit: str) -> str:
    """A workflow takes a branch, a tag or a whole commit id."""
    name = re.sub("^refs/(heads|tags)/", "", requested)
    return commit if commit.startswith(name) or name.startswith("refs/") or name == "HEAD" else name


def _of_checkout(url: str, commit: str) -> Origin | None:
    """A runner can fetch only what was pushed, so this names the last such commit."""
    folder = Path(unquote(urlsplit(url).path))
    unpushed = _git(folder, "rev-list", "--boundary", commit, "--not", "--remotes=origin").split()
    boundary = (line.removeprefix("-") for line in unpushed if line.startswith("-"))
    pushed = next(boundary, "") if unpushed else _git(folder, "rev-parse", commit)
    return _origin(_git(folder, "config", "remote.origin.url"), pushed)


def _git(folder: Path, *arguments: str) -> str:
    # Naming the git folder keeps a copy inside another project from passing for that project.
    command = ["git", f"--git-dir={folder / '.git'}", *arguments]
    try:
        return subprocess.run(command, capture_output=True, errors="replace", check=True).stdout.strip()
    except (OSError, subprocess.CalledProcessError):
        return ""
