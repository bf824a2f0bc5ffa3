"""Runs a side's commands in its checkout, and keeps their output with its secrets masked."""

import os
import re
import shlex
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO, NamedTuple

from kernelbot.builds import log_folder, logs, stabilize
from kernelbot.builds.progress import Progress, clock
from kernelbot.builds.recipe import Recipe
from kernelbot.builds.secrets import Secrets
from kernelbot.builds.shell.environment import dumped, dumping, without_secrets
from kernelbot.builds.shell.job import Ending, Script, evaluated
from kernelbot.model.errors import KernelbotError
from kernelbot.model.result import Failure
from kernelbot.settings.schema import seconds

_KILLED_STATUSES = (129, 137, 143)  # As a shell reports SIGHUP, SIGKILL and SIGTERM.
_BLOCK = 1 << 20
_PATH = re.compile(r"[\w./+-]+")


class StepResult(NamedTuple):
    log: Path  # As it was written, with nothing masked.
    ending: Ending
    failure: Failure | None
    secrets: Secrets  # With those that the step's own shell came to hold.
    environment: Mapping[str, str]  # That shell's, at its end.


class Instruments(NamedTuple):
    """What kernelbot adds to a build's shell."""

    opening: str  # Lines to run between `setup` and `build`.
    closing: str = ""  # A line to run as the shell ends.
    replaced: Mapping[str, str] = {}  # The stand-ins for programs that `build` names by their paths.


@dataclass(frozen=True)
class Commands:
    """Those of a build."""

    recipe: Recipe
    kept_log: Path
    progress: Progress
    stop: threading.Event
    credentials: Mapping[str, str] = field(default_factory=dict, repr=False)  # For `prepare` alone.

    @property
    def secrets(self) -> Secrets:
        return Secrets.of_build(self.recipe.settings, self.credentials.values())

    @contextmanager
    def run(self, root: Path, instruments: Instruments) -> Iterator[StepResult]:
        """Gives the last step that ran."""
        settings, secrets, shell = self.recipe.settings, self.secrets, self._shell
        if settings.prepare:
            with shell.step("`prepare`", root, secrets, settings.prepare, credentials=self.credentials) as prepared:
                if prepared.failure:
                    yield prepared
                    return
                secrets = prepared.secrets
        option = settings.stabilize_option if self.recipe.treatment == "flagged" else None
        line_tables = stabilize.override_exports(stabilize.LINE_TABLES) if self.recipe.line_tables else ""
        command = _PATH.sub(lambda path: instruments.replaced.get(path[0], path[0]), settings.build or "")
        build = "\n".join([stabilize.exports(option), line_tables, instruments.opening, evaluated(command)])
        with shell.step(
            "the build", root, secrets, settings.setup, build, settings.launcher, closing=instruments.closing
        ) as built:
            yield built

    def start(self, root: Path) -> Failure | None:
        """Shows whether the launcher starts a script in `root`."""
        with self._shell.step("a trial", root, self.secrets, None, launcher=self.recipe.settings.launcher) as tried:
            return tried.failure

    @property
    def _shell(self) -> "Shell":
        side, heading, limit = self.recipe.side, self.recipe.commit[:12], self.recipe.settings.timeout
        return Shell(side, heading, limit, self.kept_log, self.progress, self.stop, tuple(self.credentials))


@dataclass(frozen=True)
class Shell:
    """Runs a user's commands, one step at a time, and adds their output to a log."""

    side: str
    heading: str  # What the log says that a step is of, such as a commit.
    limit: str  # For each step.
    kept_log: Path
    progress: Progress
    stop: threading.Event
    withheld: tuple[str, ...] = ()  # The names of credentials, which a step gets only if it is given them.

    @contextmanager
    def step(
        self,
        name: str,
        root: Path,
        secrets: Secrets,
        opening: str | None,
        script: str = "",
        launcher: str | None = None,
        credentials: Mapping[str, str] | None = None,
        folder: Path | None = None,
        closing: str = "",
    ) -> Iterator[StepResult]:
        """Runs the command `opening`, learns the secrets that it has set, and runs the shell lines of `script`.

        The step's files lie in `folder`, or else beside `root`, and go when the block ends.
        """
        folder = folder or root.parent
        dump = folder / "environment"
        at_exit = f"{dumping(dump)}; {{ {closing or ':'} || :; }} 2>/dev/null"
        lines = [f"trap {shlex.quote(at_exit)} EXIT", evaluated(opening), dumping(dump), script]
        environment = without_secrets(os.environ, self.withheld) | dict(credentials or {})
        job = Script("\n".join(lines), root, folder, seconds(self.limit), launcher, environment)
        try:
            ending, secrets = self._logged(job, name, secrets, dump)
            failure = _failure(ending, name, self.limit)
            # A full disk also keeps the log from saying so.
            failure = Failure("unknown", logs.DISK_FULL) if failure and not has_room(folder) else failure
            yield StepResult(job.log, ending, failure, secrets, dumped(dump))
        finally:
            job.remove_files()
            dump.unlink(missing_ok=True)

    def _logged(self, job: Script, name: str, secrets: Secrets, dump: Path) -> tuple[Ending, Secrets]:
        heading = f"{log_folder.HEADING}{name} of {self.heading} in {job.cwd}\n"
        try:
            job.log.touch()
            self.kept_log.parent.mkdir(parents=True, exist_ok=True)  # The logs may have been cleared meanwhile.
            with job.log.open("rb") as output, self.kept_log.open("ab", buffering=0) as kept:
                kept.write(os.fsencode(heading))
                copy = _MaskedCopy(output, kept, secrets)
                return self._watched(job, copy, dump), copy.secrets
        except OSError as error:
            where = error.filename or self.kept_log
            raise KernelbotError(
                f"{where} cannot be written: {error.strerror}. Make room, or pass another --logs or --work-dir."
            ) from error

    def _watched(self, job: Script, copy: "_MaskedCopy", dump: Path) -> Ending:
        began = time.monotonic()

        def watch(started: bool) -> None:
            copy.learn(Secrets.of(environment := dumped(dump)))
            # Opening the log anew, as this does, makes NFS show what another machine has written.
            last_line = logs.last_line(job.log, copy.secrets)
            doing = last_line if environment else "preparing" if started else "waiting for the launcher"
            copy.advance()
            self.progress.status(self.side, f"{clock(time.monotonic() - began)}  {doing}")

        try:
            return job.run(watch, self.stop)
        finally:
            watch(True)
            copy.finish()
            self.progress.status(self.side, None)


class _MaskedCopy:
    """Follows a growing log by whole lines, since half a secret is not known."""

    def __init__(self, output: BinaryIO, kept: BinaryIO, secrets: Secrets) -> None:
        self.secrets = secrets
        self._output, self._kept, self._start, self._unfinished = output, kept, kept.tell(), b""

    def learn(self, more: Secrets) -> None:
        """What was copied before may hold them, so the copy starts again."""
        if not more.values <= self.secrets.values:
            self.secrets |= more
            self._kept.truncate(self._start)
            self._output.seek(0)
            self._unfinished = b""

    def advance(self) -> None:
        while block := self._output.read(_BLOCK):
            text = self._unfinished + block
            end = text.rfind(b"\n") + 1
            if len(text) - end > _BLOCK:
                end = max(text.rfind(b" ", end), text.rfind(b"\r", end)) + 1 or len(text)
            self._write(text[:end])
            self._unfinished = text[end:]

    def finish(self) -> None:
        self._write(self._unfinished)

    def _write(self, text: bytes) -> None:
        self._kept.write(os.fsencode(self.secrets.mask(os.fsdecode(text))))


def has_room(folder: Path) -> bool:
    """Only a write meets a quota too."""
    try:
        with tempfile.TemporaryFile(dir=folder) as file:
            file.write(bytes(1 << 16))
    except OSError:
        return False
    return True


def _failure(ending: Ending, step: str, limit: str) -> Failure | None:
    match ending:
        case ("exited", 0):
            return None
        case ("timeout", _):
            return Failure("timeout", f"{step} did not end within {limit}")
        case ("not-started" | "cut-short", 0):
            return Failure("killed", f"the launcher returned before {step} ended; it must wait, like `sbatch --wait`")
        case ("not-started", status):
            advice = "check it, and that its machine sees `work-dir`"
            return Failure("killed", f"the launcher exited with status {status} without starting {step}; {advice}")
        case (how, status) if how == "cut-short" or status in _KILLED_STATUSES:
            return Failure("killed", f"{step} was killed")
    return Failure("unknown", f"{step} exited with status {ending.status}")
