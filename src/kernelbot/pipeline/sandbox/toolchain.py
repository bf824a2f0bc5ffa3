"""The mounts with which a toolchain's links lead to the same places in a container as on this machine.

A mount cannot be a link. One at /etc/alternatives/rocm-bin would be a folder there, in which `../lib` leads nowhere. So
a folder whose links pass through other links has a stand-in, with links that go straight to their targets. All else
in that folder is mounted into the stand-in.
"""

import tempfile
from collections.abc import Mapping
from pathlib import Path

from kernelbot.model.errors import BadSettings
from kernelbot.pipeline.sandbox.container import Container
from kernelbot.pipeline.sandbox.links import Links
from kernelbot.pipeline.sandbox.site import Site, inert

_SHOWN = 5


def with_links(container: Container, site: Site, cache: Path | None = None, workspace: Path | None = None) -> Container:
    if missing := [folder for folder in container.toolchain if not folder.exists()]:
        raise BadSettings(f"{missing[0]}, in `toolchain`, is not on this machine. Correct its path.")
    links = Links(container.toolchain, filter(None, (Path.home(), site.folder, cache, workspace)), workspace)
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
