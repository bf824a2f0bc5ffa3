"""Ends every process of a job, and its batch job. Run as a program, it does so for a kernelbot that was killed."""

import os
import re
import shlex
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from kernelbot.builds.shell.environment import without_secrets
from kernelbot.git.folders import remove

JOB_VARIABLE = "KERNELBOT_JOB"

_GRACE_SECONDS = 3
_SUBMITTED = re.compile(r"^(?:Submitted batch job )?(\d+)(?: on cluster \S+|;\S+)?$", re.MULTILINE)


class StartedScript(NamedTuple):
    name: str
    session: int
    launcher: str
    folder: Path  # Holds NAME.launcher with the launcher's output, and NAME.status once the script has ended.


@contextmanager
def afterwards(job: StartedScript) -> Iterator[None]:
    """Ends the job after the block, and also if this process is killed inside it."""
    command = shlex.join([sys.executable, "-P", "-m", __name__, *map(str, job)])
    watcher = None
    try:
        # It waits on a pipe. If that closes without a word, this process has died.
        watcher = subprocess.Popen(
            ["bash", "-c", f"read -r || exec {command}"],
            env=without_secrets(os.environ),
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        yield
    finally:
        _end(job)
        if watcher:
            watcher.communicate(b"\n")


def _end(job: StartedScript) -> None:
    _end_processes(job)
    if job.launcher and job.folder / f"{job.name}.status" not in job.folder.iterdir():
        _cancel_batch_job(job)


def _end_processes(job: StartedScript) -> None:
    for signal_number in (signal.SIGTERM, signal.SIGKILL):
        signalled: set[int] = set()  # Each only once, so that it can clean up.
        deadline = time.monotonic() + _GRACE_SECONDS
        while time.monotonic() < deadline:
            if not (running := set(_processes(job))):
                return
            for pid in running - signalled:
                with suppress(ProcessLookupError, PermissionError):
                    os.kill(pid, signal_number)
            signalled |= running
            time.sleep(0.02)


def _processes(job: StartedScript) -> Iterator[int]:
    """Ninja's children leave the process group and a daemon leaves the session, but both keep the environment."""
    variable = f"{JOB_VARIABLE}={job.name}".encode()
    for process in (path for path in Path("/proc").iterdir() if path.name.isdecimal()):
        with suppress(OSError):
            state, _, _, session = (process / "stat").read_bytes().rpartition(b")")[2].split()[:4]
            if state != b"Z" and (int(session) == job.session or variable in (process / "environ").read_bytes()):
                yield int(process.name)


def _cancel_batch_job(job: StartedScript) -> None:
    """A job outlives `sbatch --wait`. It bears the script's name, unless the launcher chose another."""
    output = (job.folder / f"{job.name}.launcher").read_text(errors="replace")
    if "sbatch" not in job.launcher and "Submitted batch job" not in output:
        return
    with suppress(OSError, subprocess.TimeoutExpired):
        jobs = _SUBMITTED.findall(output)[-1:] or [f"--name={job.name}"]
        subprocess.run(["scancel", *jobs], capture_output=True, timeout=15, start_new_session=True)


if __name__ == "__main__":
    _, name, leader, launcher, folder = sys.argv
    _end(StartedScript(name, int(leader), launcher, Path(folder)))
    remove(Path(folder))
