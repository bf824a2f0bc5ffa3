"""The mounts with which a toolchain's links lead to the same places in a container as on this machine.

A mount cannot be a link. One at /etc/alternatives/rocm-bin would be a folder there, in which `../lib` leads nowhere. So
a folder whose links pass through other links has a stand-in, with links that go straight to their targets. All else
in that folder is mounted into the stand-in.
"""

import heapq
import os
import pwd
import re
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from kernelbot.model.errors import BadSettings
from kernelbot.pipeline.sandbox.containers import Container, is_mountable
from kernelbot.pipeline.sandbox.site import Site, inert

MAX_ENTRIES = 300_000  # The walk goes level by level, so only the depths of a larger tree are missed.
MAX_MOUNTS = 1000

# Each of these holds far more than a toolchain, or would hide the image's own.
_OF_THE_SYSTEM = re.compile(
    r"""/(etc(/alternatives)?|home(/[^/]+)?|media|mnt|opt|root|srv|tmp|var(/lib|/tmp)?)? | /(dev|proc|run|sys)(/.*)?
      | (/usr(/local)?)?(/(s?bin|include|lib|lib64|libexec|share)(/\w+-linux-gnu)?)?""",
    re.VERBOSE,
)
# The system's programs and its C runtime work only with the rest of their own system.
_OF_THE_IMAGE = re.compile(
    r"""(/usr)?/s?bin/[^/]+
      | (/usr)?/lib(64)?(/\w+-linux-gnu)?/(ld-|lib(c|dl|gcc_s|m|mvec|pthread|resolv|rt|util)[.-])[^/]*""",
    re.VERBOSE,
)

_SHOWN = 5


class LinkWalk:
    """No link gets a `private` folder mounted. Those in `workspace` may be a pull request's, and get nothing."""

    def __init__(self, folders: Sequence[Path], private: Iterable[Path], workspace: Path | None) -> None:
        # Paths through a link, as /opt/rocm often is, with their real paths.
        self.aliases = {folder: real for folder in folders if (real := folder.resolve()) != folder}
        self.targets = {folder.resolve() for folder in folders}  # All that is to be mounted, by real path.
        # By folder and name, the targets of links that pass through another link, which the container lacks.
        self.redirected: dict[Path, dict[str, Path]] = {}
        self.unfollowed: list[str] = []  # A sentence for each.
        self._private = {place for folder in private for place in (folder.resolve(), *folder.resolve().parents)}
        self._workspace = workspace and workspace.resolve()
        self._waiting = [(0, target) for target in sorted(self.targets)]
        self._mounts = 0
        self._walk()

    def is_mounted(self, path: Path) -> bool:
        return any(place in self.targets or place in self.aliases for place in (path, *path.parents))

    def _walk(self) -> None:
        seen: set[Path] = set()
        entries_read = 0
        while self._waiting:
            depth, folder = heapq.heappop(self._waiting)
            if folder in seen:
                continue
            if entries_read >= MAX_ENTRIES:
                self.unfollowed.insert(0, f"Links past the first {MAX_ENTRIES:,} files are not followed: {folder}.")
                return
            seen.add(folder)
            entries = _entries(folder)
            entries_read += len(entries)
            for entry in entries:
                if entry.is_symlink():
                    self._follow(folder / entry.name, entries)
                elif entry.is_dir():
                    heapq.heappush(self._waiting, (depth + 1, folder / entry.name))

    def _follow(self, link: Path, siblings: Sequence[os.DirEntry[str]]) -> None:
        step = self._step(link)
        if step and self.is_mounted(step):
            return  # Any link there has a turn of its own.
        if not (os.path.isdir(link) or os.path.isfile(link)):  # noqa: PTH112, PTH113  These raise nothing.
            return
        target = link.resolve()
        mounts = [] if self.is_mounted(target) else [target]
        if reason := mounts and self._objection(link, target):
            self.unfollowed.append(f"{link} leads to {target}, which is not mounted: {reason}.")
            return
        if step != target and link.parent not in self.redirected:
            mounts += [link.parent, *(Path(entry) for entry in siblings if not entry.is_symlink())]
        if self._mounts + len(mounts) > MAX_MOUNTS:
            self.unfollowed.append(f"{link} leads to {target}, and would take the mounts past {MAX_MOUNTS:,}.")
        elif odd := next((path for path in mounts if not is_mountable(path)), None):
            self.unfollowed.append(f"{link} needs {odd} to be mounted, whose path has a colon or a comma.")
        else:
            self._mounts += len(mounts)
            self._keep(link, target, redirect=step != target)

    def _keep(self, link: Path, target: Path, *, redirect: bool) -> None:
        if redirect:
            self.redirected.setdefault(link.parent, {})[link.name] = target
        if not self.is_mounted(target):
            self.targets.add(target)
            heapq.heappush(self._waiting, (0, target))

    def _step(self, link: Path) -> Path | None:
        """The path that the link names. None where a `..` may lead to another place in the container."""
        text = link.readlink()
        if text != Path(os.path.normpath(text)):
            return None
        highest = Path(os.path.normpath(link.parent.joinpath(*[".."] * text.parts.count(".."))))
        if any(link.is_relative_to(real) and not highest.is_relative_to(real) for real in self.aliases.values()):
            return None
        return Path(os.path.normpath(link.parent / text))

    def _objection(self, link: Path, target: Path) -> str | None:
        if self._workspace and link.is_relative_to(self._workspace):
            return "a pull request can write links in the job's workspace"
        if _OF_THE_IMAGE.fullmatch(str(target)):
            return "the image's own takes its place"
        if _OF_THE_SYSTEM.fullmatch(str(target)) or target in self._private or _is_a_home(target):
            return "it holds more than a toolchain"
        return None


def with_links(container: Container, site: Site, cache: Path | None = None, workspace: Path | None = None) -> Container:
    if missing := [folder for folder in container.toolchain if not folder.exists()]:
        raise BadSettings(f"{missing[0]}, in `toolchain`, is not on this machine. Correct its path.")
    links = LinkWalk(container.toolchain, filter(None, (Path.home(), site.folder, cache, workspace)), workspace)
    if links.unfollowed:
        site.say("Some links of the toolchain are not followed. If the build misses a folder, add it to `toolchain`.")
        for sentence in links.unfollowed[:_SHOWN]:
            site.say(inert(f"  {sentence}"))
        if len(links.unfollowed) > _SHOWN:
            site.say(f"  And {len(links.unfollowed) - _SHOWN:,} more.")

    real = {target: target for target in links.targets}
    for folder in sorted(links.redirected):
        real |= _stand_in(folder, links.redirected[folder], Path(tempfile.mkdtemp(prefix="links-", dir=site.folder)))
    # An alias inside another mount is already there, as a link.
    aliases = {alias: target for alias, target in links.aliases.items() if not links.is_mounted(alias.parent)}
    again = {
        alias / path.relative_to(target): source
        for alias, target in aliases.items()
        for path, source in real.items()
        if path.is_relative_to(target)
    }
    folders = (folder if folder in aliases else folder.resolve() for folder in container.toolchain)
    return container._replace(toolchain=tuple(dict.fromkeys(folders)), linked=real | again)


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    """Empty for a file, or a folder that the build could not read either."""
    with suppress(OSError), os.scandir(folder) as entries:
        return sorted(entries, key=lambda entry: entry.name)
    return []


def _is_a_home(path: Path) -> bool:
    with suppress(KeyError):
        return Path(pwd.getpwuid(path.stat().st_uid).pw_dir).resolve() == path
    return False


def _stand_in(folder: Path, redirected: Mapping[str, Path], stand_in: Path) -> dict[Path, Path]:
    """Fills `stand_in`, and returns the mounts that put it in the place of `folder`."""
    mounts = {folder: stand_in}
    for path in folder.iterdir():
        copy = stand_in / path.name
        if path.is_symlink():
            copy.symlink_to(redirected.get(path.name) or path.readlink())
            continue
        mounts[path] = path
        if path.is_dir():
            copy.mkdir()
        else:
            copy.touch()
    stand_in.chmod(0o755)
    return mounts
