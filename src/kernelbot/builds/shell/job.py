"""Runs a shell script, here or through a launcher, and leaves nothing of it running when a signal ends kernelbot."""

import ctypes
import os
import secrets
import shlex
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import AnyStr, Literal, NamedTuple

from kernelbot.builds.shell import ending
from kernelbot.builds.shell.ending import StartedScript
from kernelbot.builds.shell.environment import without_secrets
from kernelbot.model.errors import KernelbotError

_REPORTS = ("log", "started", "status")
_ENDING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_PR_SET_PDEATHSIG = 1


class Stopped(Exception):
    """The job's result is no longer wanted."""


class Ending(NamedTuple):
    # A job that is `cut-short` began but left no exit status. One that is `not-started` never got past the launcher.
    how: Literal["exited", "timeout", "cut-short", "not-started"]
    status: int = 0


@dataclass(frozen=True)
class Script:
    """The script reports through files in `folder`, since a batch system passes on neither output nor status."""

    script: str
    cwd: Path
    folder: Path
    limit: float  # Seconds from the script's start, so that time in a queue does not count.
    launcher: str | None = None
    environment: Mapping[str, str] = field(default_factory=lambda: without_secrets(os.environ))
    name: str = field(default_factory=lambda: f"kernelbot-{secrets.token_hex(6)}")

    @property
    def log(self) -> Path:
        return self._file("log")

    def run(self, watch: Callable[[bool], None] = lambda started: None, stop: threading.Event | None = None) -> Ending:
        """`watch` is called a few times a second, with whether the script has started."""
        process = self._start()
        try:
            with ending.afterwards(StartedScript(self.name, process.pid, self.launcher or "", self.folder)):
                return self._wait(process, watch, stop or threading.Event())
        finally:
            process.poll()
            with self.log.open("ab") as log:
                log.write(self._file("launcher").read_bytes())

    def remove_files(self) -> None:
        """The script and its output may hold secrets."""
        for path in self.folder.glob(f"{self.name}*"):
            path.unlink(missing_ok=True)

    def _start(self) -> subprocess.Popen[bytes]:
        cwd, log, started, status = (shlex.quote(str(path)) for path in (self.cwd, *map(self._file, _REPORTS)))
        program = self.folder / self.name
        lines = ["#!/usr/bin/env bash", f"cd {cwd} || exit", f"exec </dev/null >>{log} 2>&1", f": >{started}"]
        lines += ["(", "set -e", self.script, ")", "status=$?", f"echo $status >{status}", "exit $status", ""]
        program.write_bytes(os.fsencode("\n".join(lines)))
        program.chmod(0o700)
        self.log.touch()
        environment = {**self.environment, ending.JOB_VARIABLE: self.name}
        if "GITHUB_WORKSPACE" in environment:  # Or a script that uses it would compile the same sources for both sides.
            environment["GITHUB_WORKSPACE"] = str(self.cwd)
        launcher = (self.launcher or "exec bash").strip()
        with self._file("launcher").open("wb") as output:
            try:
                return subprocess.Popen(
                    ["bash", "-c", f"{launcher} {shlex.quote(str(program))}"],
                    cwd=self.cwd,
                    env=environment,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    start_new_session=True,
                )
            except OSError as error:
                raise KernelbotError(f"bash cannot be run: {error.strerror}. Install bash.") from error

    def _wait(self, process: subprocess.Popen[bytes], watch: Callable[[bool], None], stop: threading.Event) -> Ending:
        deadline = None
        while not ends_within(process, 0.2):
            if deadline is None and self._has("started"):
                deadline = time.monotonic() + self.limit
            watch(deadline is not None)
            if stop.is_set():
                raise Stopped
            if deadline is not None and time.monotonic() > deadline:
                return Ending("timeout")
        if self._has("status") and (status := self._file("status").read_text().strip()).isdecimal():
            return Ending("exited", int(status))
        return Ending("cut-short" if self._has("started") else "not-started", process.returncode)

    def _file(self, kind: str) -> Path:
        return self.folder / f"{self.name}.{kind}"

    def _has(self, kind: str) -> bool:
        # Listing the folder makes NFS look again, where `stat` would repeat an earlier "no such file".
        return self._file(kind) in self.folder.iterdir()


def evaluated(command: str | None) -> str:
    """A user's command as a line of a script. Under `set -e`, `eval` also fails where `a && b` alone would go on."""
    return f"eval {shlex.quote(command or '')}"


def ends_within(process: subprocess.Popen[AnyStr], seconds: float) -> bool:
    with suppress(subprocess.TimeoutExpired):
        process.wait(seconds)
    return process.returncode is not None


def interrupt_once() -> None:
    """The first ending signal raises KeyboardInterrupt. Later ones do nothing, or they would cut the cleaning short.

    GitHub's runner cancels with SIGINT, then SIGTERM, and may have started this process with either ignored. Only an
    ignored SIGHUP stays so, for `nohup`.
    """

    def interrupt(*_: object) -> None:
        for number in _ENDING:
            signal.signal(number, lambda *_: None)  # A child would inherit SIG_IGN.
        raise KeyboardInterrupt

    for number in _ENDING:
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, interrupt)


def ending_with_parent() -> Callable[[], object]:
    """A `preexec_fn`. The child gets SIGTERM when its parent dies, and more than once if the parent has threads."""
    return partial(ctypes.CDLL(None).prctl, _PR_SET_PDEATHSIG, signal.SIGTERM.value)
