"""Runs a side's commands in its checkout, and keeps their output."""

import shutil
import tempfile
import threading
import time
from dataclasses import dataclass
from pathlib import Path

from kernelbot.builds import logs, stabilize
from kernelbot.builds.progress import Progress, clock
from kernelbot.builds.recipe import Recipe
from kernelbot.builds.shell.job import Ending, Job, evaluated
from kernelbot.model.errors import KernelbotError
from kernelbot.model.result import Failure
from kernelbot.settings.schema import seconds

_KILLED_STATUSES = (129, 137, 143)  # As a shell reports SIGHUP, SIGKILL and SIGTERM.


@dataclass(frozen=True)
class Commands:
    recipe: Recipe
    kept_log: Path
    progress: Progress
    stop: threading.Event

    def run(self, root: Path, option: str | None) -> tuple[Path, Failure | None]:
        """The log of the last step that ran, and how that failed."""
        settings = self.recipe.settings
        if settings.prepare:
            log, failure = self._step("`prepare`", evaluated(settings.prepare), root)
            if failure:
                return log, failure
        line_tables = stabilize.override_exports(stabilize.LINE_TABLES) if self.recipe.line_tables else ""
        script = "\n".join(
            [evaluated(settings.setup), stabilize.exports(option), line_tables, evaluated(settings.build)]
        )
        return self._step("the build", script, root, settings.launcher)

    def start(self, root: Path) -> Failure | None:
        """Shows whether the launcher starts a script in `root`."""
        return self._step("a trial", "true", root, self.recipe.settings.launcher)[1]

    def _step(self, name: str, script: str, root: Path, launcher: str | None = None) -> tuple[Path, Failure | None]:
        limit = self.recipe.settings.timeout
        job = Job(script, root, root.parent, seconds(limit), launcher)
        try:
            failure = _failure(self._logged(job, name), name, limit)
        except OSError as error:
            where = error.filename or self.kept_log
            raise KernelbotError(
                f"{where} cannot be written: {error.strerror}. Make room, or pass another --logs or --work-dir."
            ) from error
        # A full disk also keeps the log from saying so.
        return job.log, Failure("unknown", logs.DISK_FULL) if failure and not _has_room(job.folder) else failure

    def _logged(self, job: Job, name: str) -> Ending:
        root, began = job.cwd, time.monotonic()
        job.log.touch()
        self.kept_log.parent.mkdir(parents=True, exist_ok=True)  # The logs may have been cleared meanwhile.
        with job.log.open("rb") as output, self.kept_log.open("ab", buffering=0) as kept:
            kept.write(f"=== kernelbot: {name} of {self.recipe.commit[:12]} in {root}\n".encode(errors="replace"))

            def watch(started: bool) -> None:
                # Opening the log anew, as this does, makes NFS show what another machine has written.
                doing = logs.last_line(job.log) if started else "waiting for the launcher"
                shutil.copyfileobj(output, kept)
                self.progress.status(self.recipe.side, f"{clock(time.monotonic() - began)}  {doing}")

            try:
                return job.run(watch, self.stop)
            finally:
                watch(True)
                self.progress.status(self.recipe.side, None)


def _has_room(folder: Path) -> bool:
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
