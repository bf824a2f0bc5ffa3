"""Where a child process runs. It gets nothing but what it is given, and nothing that it prints is a command."""

import math
import re
import subprocess
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from kernelbot.builds.shell import job
from kernelbot.builds.shell.environment import without_secrets
from kernelbot.builds.shell.job import Stopped, ends_within
from kernelbot.model.errors import KernelbotError
from kernelbot.model.text import plain
from kernelbot.pipeline.sandbox.containers import Container, run_environment

_MAX_LINE = 4000
_HOST_GRACE_SECONDS = 30  # Enough to cancel a batch job.
_COLOUR = re.compile(r"\x1b\[[0-9;]*[mK]")


@dataclass(frozen=True)
class Site:
    folder: Path  # An empty one, which the caller removes.
    environment: Mapping[str, str]
    say: Callable[[str], None]  # Gets each line of progress.
    container: Container | None = None
    cancel: threading.Event = field(default_factory=threading.Event)  # Ends the work, which then raises Stopped.
    checkouts: Path | None = None  # For a work folder that is new in each run, one that is the same in all.

    def logs(self) -> list[Path]:
        """A link that a build left in its container would point at the host's files here."""
        found = sorted(self.folder.glob("*logs/*.log"), key=lambda path: path.name)
        return [path for path in found if path.is_file() and not path.is_symlink()]


class Overdue(KernelbotError):
    pass


class Ended(NamedTuple):
    program: str
    status: int
    last_line: str

    def error(self) -> KernelbotError:
        how = f"was killed by signal {-self.status}" if self.status < 0 else f"exited with {self.status}"
        return KernelbotError(f"`{self.program}` {how}. Its last line was: {self.last_line or '(none)'}")


def run(
    program: str,
    command: Sequence[str],
    cwd: Path,
    site: Site,
    grace: float = _HOST_GRACE_SECONDS,
    limit: float = math.inf,
    stop: threading.Event | None = None,
) -> Ended:
    """`program` is what an error calls the command. `grace` and `limit` are in seconds."""
    deadline = time.monotonic() + limit
    environment = without_secrets(site.environment)
    try:
        process = subprocess.Popen(
            command,
            cwd=cwd,
            env=run_environment(site.container, environment) if site.container else environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
            start_new_session=True,
            # Or a build of hours, and its batch job, would outlive a caller that is killed outright.
            preexec_fn=job.ending_with_parent(),
        )
    except OSError as error:
        raise KernelbotError(f"{command[0]} cannot be run: {error.strerror}. Install it.") from error
    last_line = ""

    def relay() -> None:
        nonlocal last_line
        assert process.stdout
        with process.stdout:
            while line := process.stdout.readline(_MAX_LINE):
                site.say(shown := inert(line))
                last_line = shown.strip() or last_line

    reader = threading.Thread(target=relay, daemon=True)
    reader.start()
    try:
        while not ends_within(process, 0.1):
            if site.cancel.is_set() or (stop and stop.is_set()):
                raise Stopped
            if time.monotonic() > deadline:
                late = f"`{program}` did not finish in {limit / 60:.0f} minutes, and was stopped."
                raise Overdue(f"{late} Its last line was: {last_line.rstrip('.') or '(none)'}.")
    finally:
        process.terminate()
        if not ends_within(process, grace):
            process.kill()
        reader.join(1)
    return Ended(program, process.returncode, last_line)


def inert(line: str) -> str:
    """A line from a build, on which neither a terminal nor GitHub's runner will act."""
    return plain(_COLOUR.sub("", line).rstrip().expandtabs())
