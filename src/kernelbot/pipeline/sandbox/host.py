"""Runs the pipeline in child processes, on this machine or in containers."""

import dataclasses
import secrets
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from kernelbot import __version__
from kernelbot.builds.cache import Cache
from kernelbot.builds.shell.environment import without_secrets
from kernelbot.builds.shell.job import Stopped
from kernelbot.git.repository import Repository
from kernelbot.model.errors import KernelbotError
from kernelbot.model.result import Result
from kernelbot.model.snapshot import Snapshot
from kernelbot.pipeline.measuring.bench import Want
from kernelbot.pipeline.request import Request
from kernelbot.pipeline.sandbox import containers, protocol
from kernelbot.pipeline.sandbox.containers import Container, Launch
from kernelbot.pipeline.sandbox.images import with_packages
from kernelbot.pipeline.sandbox.protocol import Compare, Order, Reply, Store, Supply
from kernelbot.pipeline.sandbox.site import Ended, Site, run
from kernelbot.pipeline.sandbox.toolchain import with_links

_CONTAINER_GRACE_SECONDS = 6  # GitHub's runner kills a cancelled step after 10.
_BAD_USAGE = 2  # As an older kernelbot exits, which does not know the order.


def compare(request: Request, site: Site, *, own_branch: bool = False) -> Result:
    """A failed build gives a result. Wrong settings, and a child that died, raise KernelbotError.

    A container that runs head's code cannot write the cache. When it needs a base that is not there, it ends and says
    so. A fresh container builds that base, and the comparison starts again with the heads that it has built already.
    The build can read all of the request's repository: `git.clone.Clone` makes one without credentials.
    """
    site = _prepared(site, request)
    handover = _made(site.folder / "handover").resolve()
    of_base, of_head = _made(handover / "base"), _made(handover / "head")
    cache = [_made(request.cache)] if request.cache and site.container else []
    comparing = Compare(_at(site, request, "logs"), handover, confined=site.container is not None)
    supplied: set[Want] = set()
    while (reply := _ask(comparing, site, [of_head], [of_base, *cache])).want not in (None, *supplied):
        assert reply.want
        _ask(Supply(_at(site, request, "base-logs"), handover, reply.want), site, [of_base, *cache], [])
        supplied.add(reply.want)
    if reply.result is None:
        raise KernelbotError("The build left no result. Check that its machine's disk has room, and run it again.")
    if request.cache and request.head:
        kept, repository = Cache(request.cache), Repository(request.repository)
        kept.baselines.touch(f"{repository.tree(request.base)}-*")  # A container cannot.
        if own_branch:  # Only a head from the repository itself may become a baseline.
            kept.file_heads(protocol.handover_in(handover).heads, repository.tree(request.head))
    return reply.result


def store_baseline(request: Request, site: Site, *, promote: bool) -> Snapshot | None:
    """None where nothing was stored. `promote` lets an earlier head with the same tree stand in for the build."""
    site = _prepared(site, request)
    cache = [_made(request.cache)] if request.cache else []
    return _ask(Store(_at(site, request, "logs"), promote), site, cache, []).snapshot


def _prepared(site: Site, request: Request) -> Site:
    if site.container is None:
        return site
    _made(site.folder)
    linked = with_links(site.container, site, request.cache, request.users_checkout)
    return dataclasses.replace(site, container=with_packages(linked, site))


def _at(site: Site, request: Request, logs: str) -> Request:
    overrides = request.overrides | ({"work_dir": containers.HOME} if site.container else {})
    return replace(request, exact_base=True, overrides=overrides, logs=_made(site.folder / logs))


def _ask(order: Order, site: Site, writable: list[Path], read_only: list[Path]) -> Reply:
    """Each child has new folders, so that it meets nothing that an earlier one left."""
    folder = Path(tempfile.mkdtemp(prefix="order-", dir=site.folder))
    exchange, request = _made(folder / "exchange"), order.request
    protocol.write(exchange / protocol.REQUEST_FILE, order)
    arguments = ["sandbox", str(exchange)]
    if site.container is None:
        ended = run("kernelbot", [sys.executable, "-I", "-m", "kernelbot", *arguments], request.repository, site)
    else:
        assert request.logs
        launch = Launch(
            name=f"kernelbot-{secrets.token_hex(6)}",
            user=containers.this_user(),
            cwd=request.repository,
            home=_made(folder / "home"),
            read_only=(request.repository, *read_only),
            writable=(request.logs, exchange, *writable),
        )
        ended = _run_in(site.container, launch, arguments, site)
    reply = None if ended.status else protocol.read_reply(exchange)
    if reply is None and site.container and ended.status == _BAD_USAGE:
        raise KernelbotError(f"{ended.error()} If the image is your own, build it again from kernelbot {__version__}.")
    if reply is None:
        raise ended.error()
    if reply.error:
        raise KernelbotError(reply.error)
    return reply


def _run_in(container: Container, launch: Launch, arguments: list[str], site: Site) -> Ended:
    start = containers.run_command(container, launch, arguments)
    try:
        return run(f"kernelbot under {container.runtime}", start, launch.cwd, site, _CONTAINER_GRACE_SECONDS)
    except (Stopped, KeyboardInterrupt):
        if remove := containers.remove_command(container.runtime, launch.name):
            with suppress(subprocess.TimeoutExpired):
                subprocess.run(remove, env=without_secrets(site.environment), capture_output=True, timeout=30)
        raise


def _made(folder: Path) -> Path:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise KernelbotError(f"{folder} cannot be made: {error.strerror}. Choose another folder.") from error
    return folder
