"""Runs a comparison in child processes, on this machine or in containers, that get nothing but what they are given."""

import os
import re
import secrets
import subprocess
import sys
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from kernelbot.build.cache import Cache
from kernelbot.build.shell import signals
from kernelbot.build.shell.environment import without_secrets
from kernelbot.build.shell.job import Stopped
from kernelbot.git.repository import Repository
from kernelbot.model import documents
from kernelbot.model.documents import Document
from kernelbot.model.errors import BadInput, KernelbotError
from kernelbot.model.result import EXIT_CODES, Result
from kernelbot.model.snapshot import Snapshot
from kernelbot.model.text import plain
from kernelbot.pipeline.sandbox import container as runtimes
from kernelbot.pipeline.sandbox.container import Container, Launch, User

_MAX_DOCUMENT_BYTES = 512 << 20
_MAX_LINE = 4000
_HOST_GRACE_SECONDS = 30  # Enough to cancel a batch job.
_CONTAINER_GRACE_SECONDS = 6  # GitHub's runner kills a cancelled step after 10.
_FENCE = re.compile(r"::(stop-commands::[0-9a-f]{32}|[0-9a-f]{32}::)\s*")
_COLOUR = re.compile(r"\x1b\[[0-9;]*[mK]")
_GPU_DEVICES = (Path("/dev/kfd"), Path("/dev/dri"))


class Task(NamedTuple):
    repository: Path  # The build can read all of it. `fetch.Clone` makes one without credentials.
    base: str  # The commit itself: no merge base is taken.
    head: str | None = None
    gate: str | None = None  # The commit whose settings judge, where that is not the base.
    options: tuple[str, ...] = ()  # Further flags of `kernelbot compare`.
    cache: Path | None = None
    own_branch: bool = False  # Whether head comes from the repository itself, and so may become a baseline.


@dataclass(frozen=True)
class Site:
    folder: Path  # An empty one, which the caller removes.
    environment: Mapping[str, str]
    say: Callable[[str], None]  # Gets each line of progress.
    container: Container | None = None
    cancel: threading.Event = field(default_factory=threading.Event)  # Ends the work, which then raises Stopped.


def compare(task: Task, site: Site) -> Result:
    """A failed build gives a result. Wrong settings, and a child that died, raise KernelbotError."""
    handover, output = _made(site.folder / "handover"), _made(site.folder / "output") / "result.json"
    if task.cache and site.container:
        # Only the base's code runs while the cache can be written.
        _kernelbot("baseline", task, site, [f"--handover={handover}"], [handover, _made(task.cache)]).require(0)
    flags = [f"--handover={handover}", "--format=json", f"--output={output}"]
    if task.cache and not site.container:
        flags.append("--store-base")
    ended = _kernelbot("compare", task, site, flags, [handover, output.parent])
    if (result := _read(output, Result)) is None:
        raise ended.error()
    ended.require(EXIT_CODES[result.verdict])
    if task.cache and task.own_branch and task.head:
        Cache(task.cache).file_head(handover, Repository(task.repository).tree(task.head))
    return result


def store_baseline(task: Task, site: Site, promote: bool) -> Snapshot | None:
    """None where nothing was stored. `promote` lets an earlier head with the same tree stand in for the build."""
    scan = _made(site.folder / "output") / "scan.json"
    flags = [f"--scan={scan}", *(["--promote"] if promote else [])]
    _kernelbot("baseline", task, site, flags, [scan.parent, *([_made(task.cache)] if task.cache else [])]).require(0)
    return _read(scan, Snapshot)


def logs(site: Site) -> list[Path]:
    return [path for path in sorted((site.folder / "logs").glob("*.log")) if _is_plain_file(path)]


def inert(line: str) -> str:
    """A line from a build, on which neither a terminal nor GitHub's runner will act."""
    return plain(_COLOUR.sub("", line).rstrip().expandtabs())


class Ended(NamedTuple):
    program: str
    status: int
    last_line: str

    def error(self) -> KernelbotError:
        if self.status == EXIT_CODES["error"] and self.last_line.startswith("kernelbot: "):
            return KernelbotError(self.last_line.removeprefix("kernelbot: "))
        how = f"was killed by signal {-self.status}" if self.status < 0 else f"exited with {self.status}"
        return KernelbotError(f"`{self.program}` {how}. Its last line was: {self.last_line or '(none)'}")

    def require(self, status: int) -> None:
        if self.status != status:
            raise self.error()


def run(program: str, command: Sequence[str], cwd: Path, site: Site, grace: float = _HOST_GRACE_SECONDS) -> Ended:
    """`program` is what an error calls the command."""
    environment = without_secrets(site.environment)
    try:
        process = subprocess.Popen(
            command,
            cwd=cwd,
            env=runtimes.run_environment(site.container, environment) if site.container else environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
            start_new_session=True,
            # Or a build of hours, and its batch job, would outlive a caller that is killed outright.
            preexec_fn=signals.ending_with_parent(),
        )
    except OSError as error:
        raise KernelbotError(f"{command[0]} cannot be run: {error.strerror}. Install it.") from error
    last_line = ""

    def relay() -> None:
        nonlocal last_line
        assert process.stdout
        with process.stdout:
            while line := process.stdout.readline(_MAX_LINE):
                if not _FENCE.fullmatch(line):  # No line gets past here as a command, so the child's fence is noise.
                    site.say(shown := inert(line))
                    last_line = shown.strip() or last_line

    reader = threading.Thread(target=relay, daemon=True)
    reader.start()
    try:
        while not _ends_within(process, 0.1):
            if site.cancel.is_set():
                raise Stopped
    finally:
        process.terminate()
        if not _ends_within(process, grace):
            process.kill()
        reader.join(1)
    return Ended(program, process.returncode, last_line)


def _kernelbot(command: str, task: Task, site: Site, flags: list[str], writable: list[Path]) -> Ended:
    log_folder = _made(site.folder / "logs")
    revisions = {"base": task.base, "head": task.head, "gate": task.gate}
    arguments = [command, "--exact-base", *(f"--{name}={commit}" for name, commit in revisions.items() if commit)]
    arguments += [*task.options, *flags, f"--logs={log_folder}"]
    arguments.append(f"--cache-dir={task.cache}" if task.cache else "--no-cache")
    if site.container is None:
        return run(f"kernelbot {command}", [sys.executable, "-I", "-m", "kernelbot", *arguments], task.repository, site)
    home, runtime = _made(site.folder / f"{command}-home"), site.container.runtime
    launch = Launch(
        name=f"kernelbot-{secrets.token_hex(6)}",
        user=this_user(),
        cwd=task.repository,
        home=home,
        read_only=(task.repository, *([task.cache] if task.cache else [])),
        writable=(log_folder, *writable),
    )
    start = runtimes.run_command(site.container, launch, [*arguments, f"--work-dir={runtimes.HOME}"])
    try:
        return run(f"kernelbot {command} under {runtime}", start, task.repository, site, _CONTAINER_GRACE_SECONDS)
    except (Stopped, KeyboardInterrupt):
        if remove := runtimes.remove_command(runtime, launch.name):
            with suppress(subprocess.TimeoutExpired):
                subprocess.run(remove, env=without_secrets(site.environment), capture_output=True, timeout=30)
        raise


def this_user(devices: Iterable[Path] = _GPU_DEVICES) -> User:
    nodes = {device: list(device.glob("*")) if device.is_dir() else [device] for device in devices if device.exists()}
    groups = {device: sorted({node.stat().st_gid for node in its_nodes}) for device, its_nodes in nodes.items()}
    return User(os.getuid(), os.getgid(), groups)


def _ends_within(process: subprocess.Popen[str], seconds: float) -> bool:
    with suppress(subprocess.TimeoutExpired):
        process.wait(seconds)
    return process.returncode is not None


def _read(path: Path, kind: type[Document]) -> Document | None:
    if not _is_plain_file(path):
        return None
    if path.stat().st_size > _MAX_DOCUMENT_BYTES:
        raise BadInput(
            f"The build's {path.name} is over {_MAX_DOCUMENT_BYTES >> 20} MiB. Compare fewer binaries at once."
        )
    return documents.decode(path.read_bytes(), kind, f"The build's {path.name}")


def _is_plain_file(path: Path) -> bool:
    """A link that a build left in its container would point at the host's files here."""
    return path.is_file() and not path.is_symlink()


def _made(folder: Path) -> Path:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise KernelbotError(f"{folder} cannot be made: {error.strerror}. Choose another folder.") from error
    return folder
