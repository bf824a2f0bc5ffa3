"""Runs the loop with each task in a child process or a container of its own."""

import dataclasses
import secrets
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from msgspec.structs import replace

from kernelbot.builds.compiler_cache.store import FOLDER_VARIABLES, CompilerCache
from kernelbot.builds.progress import Progress
from kernelbot.builds.shell.environment import refuse_privileged_event, without_secrets
from kernelbot.builds.shell.job import Stopped
from kernelbot.git.folders import remove
from kernelbot.git.repository import Repository
from kernelbot.model.errors import KernelbotError
from kernelbot.model.result import Result
from kernelbot.model.snapshot import Snapshot
from kernelbot.pipeline.baselines import Baselines
from kernelbot.pipeline.compare import build_alone, compare_in
from kernelbot.pipeline.effective_settings import effective_settings
from kernelbot.pipeline.jobs import Outcome, Outcomes, Probe
from kernelbot.pipeline.loop import JobLoop
from kernelbot.pipeline.plan import plan, work_folder
from kernelbot.pipeline.request import Request
from kernelbot.pipeline.sandbox import containers, protocol
from kernelbot.pipeline.sandbox.containers import Container, Launch
from kernelbot.pipeline.sandbox.images import with_packages
from kernelbot.pipeline.sandbox.protocol import Order
from kernelbot.pipeline.sandbox.site import Ended, Site, inert, run
from kernelbot.pipeline.sandbox.toolchain import with_links
from kernelbot.pipeline.tasks import Building, Task

_CONTAINER_GRACE_SECONDS = 6  # GitHub's runner kills a cancelled step after 10.


def compare(request: Request, site: Site, *, own_branch: bool = False) -> Result:
    """A failed build gives a result. Wrong settings, and a child that died, raise KernelbotError.

    The build can read all of the request's repository: `git.clone.Clone` makes one without credentials.
    """
    with _looping(request, site) as loop:
        result = compare_in(loop)
        if own_branch and result.pairs:  # Only a head from the repository itself may become a baseline.
            Baselines(Outcomes(loop.plan, loop.done).settled(), loop.progress).keep_heads()
        return result


def store_baseline(request: Request, site: Site, *, promote: bool) -> Snapshot | None:
    """None where nothing was stored. `promote` lets an earlier head with the same tree stand in for the build."""
    request, user = replace(request, head=request.base), Repository.at(request.repository)
    settings = effective_settings(request, user, user.commit(request.base), runs_head=False).gate.settings
    if not (settings.build and settings.binaries):
        site.say("No baseline is stored without `build` and `binaries`.")
        return None
    with _looping(request, site) as loop:
        if promote:
            loop.need(Probe("base"))
            known = Outcomes(loop.plan, loop.done)
            if not known.relies_on_base_objects:  # Or the compiler cache would fall behind the branch.
                Baselines(known, loop.progress).promote()
        base = build_alone(loop, "base")
    if base.failure:
        for line in base.failure.log:
            site.say(inert(line))
        raise KernelbotError(f"No baseline was stored: {base.failure.summary}.")
    return base.snapshot


@contextmanager
def _looping(request: Request, site: Site) -> Iterator[JobLoop]:
    refuse_privileged_event(site.environment)
    _made(site.folder)
    environment = {name: value for name, value in site.environment.items() if name not in request.credentials}
    site = dataclasses.replace(site, environment=environment)
    if site.container:
        container = site.container._replace(variables=tuple(filter(environment.__contains__, site.container.variables)))
        linked = with_links(container, site, request.cache, request.users_checkout)
        site = dataclasses.replace(site, container=with_packages(linked, site))
        request = replace(request, overrides=request.overrides | {"work_dir": containers.HOME})
    with plan(replace(request, exact_base=True), site.folder) as planned:
        yield JobLoop(planned, _Sandbox(request, site), _Notes(site))


class _Notes(Progress):
    def __init__(self, site: Site) -> None:
        self._site = site

    def note(self, message: str) -> None:
        self._site.say(inert(message))


@dataclasses.dataclass(frozen=True)
class _Sandbox:
    request: Request
    site: Site

    def __call__(self, task: Task, stop: threading.Event) -> Outcome:
        """Each child has new folders, so that it meets nothing that another left. Each side has its own logs."""
        request, site = self.request, self.site
        folder = Path(tempfile.mkdtemp(prefix="task-", dir=site.folder)).resolve()
        exchange, logs = _made(folder / "exchange"), _made(site.folder / f"{task.recipe.side}-logs")
        work = work_folder(request, task.recipe.settings, Repository(request.repository))
        shared: tuple[Path, ...] = ()
        filled: tuple[Path, ...] = ()
        if isinstance(task, Building):
            task = replace(task, compiler_cache=self._compiler_cache(task))
            if site.container and task.compiler_cache.automatic:
                shared = _mountable(task.compiler_cache.folders.values())
                filled = shared if task.compiler_cache.writable else ()
        inputs = (Path(file) for file in task.inputs if file and Path(file).is_file())
        order = Order(task, request.repository, request.users_checkout or request.repository, work, logs)
        protocol.write_order(exchange, order)
        arguments = ["sandbox", str(exchange)]
        if site.container is None:
            command = [sys.executable, "-I", "-m", "kernelbot", *arguments]
            ended = run("kernelbot", command, request.repository, site, stop=stop)
        else:
            launch = Launch(
                name=f"kernelbot-{secrets.token_hex(6)}",
                user=containers.this_user(),
                cwd=request.repository,
                home=_made(folder / "home"),
                read_only=(request.repository, *inputs, *shared),
                writable=(logs, exchange, *filled),
            )
            ended = _run_in(site.container, launch, arguments, site, stop)
            remove(launch.home)
        if ended.status or not protocol.has_reply(exchange):
            raise ended.error()
        return protocol.read_reply(exchange, task)

    def _compiler_cache(self, task: Building) -> CompilerCache:
        """With the folders that the workflow or the operator names, unless a fork's head must not read the objects."""
        container, given = self.site.container, task.compiler_cache
        named = {} if any(task.credentials.values()) else FOLDER_VARIABLES
        own = {program: folder for program, variable in named.items() if (folder := self._own_folder(variable))}
        checkouts = None if container else self.site.checkouts
        return replace(given, folders=given.folders | own, own=tuple(own), mounted=bool(container), checkouts=checkouts)

    def _own_folder(self, variable: str) -> Path | None:
        """A pull request can write files and links in the job's workspace."""
        site, workspace = self.site, self.request.users_checkout
        folder = Path(site.environment.get(variable, ""))
        if not folder.is_absolute() or (site.container and variable not in site.container.variables):
            return None
        places = (folder, *folder.parents)
        is_in_workspace = workspace and any(place.resolve().is_relative_to(workspace.resolve()) for place in places)
        return None if is_in_workspace else folder


def _mountable(folders: Iterable[Path]) -> tuple[Path, ...]:
    """A build does without a compiler cache that cannot be mounted."""
    folders = list(filter(containers.is_mountable, folders))
    for folder in folders:
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
    return tuple(folder for folder in folders if folder.is_dir())


def _run_in(container: Container, launch: Launch, arguments: list[str], site: Site, stop: threading.Event) -> Ended:
    start = containers.run_command(container, launch, arguments)
    try:
        return run(f"kernelbot under {container.runtime}", start, launch.cwd, site, _CONTAINER_GRACE_SECONDS, stop=stop)
    except Stopped:
        if removal := containers.remove_command(container.runtime, launch.name):
            with suppress(subprocess.TimeoutExpired):
                subprocess.run(removal, env=without_secrets(site.environment), capture_output=True, timeout=30)
        raise


def _made(folder: Path) -> Path:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise KernelbotError(f"{folder} cannot be made: {error.strerror}. Choose another folder.") from error
    return folder
