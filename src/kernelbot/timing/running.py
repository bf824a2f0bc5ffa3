"""Runs a project's short case once under the tracer, and ends in a summary or a failure whatever happens."""

import os
import re
import shlex
import signal
import threading
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from kernelbot.builds import logs
from kernelbot.builds.progress import Progress
from kernelbot.builds.secrets import Secrets
from kernelbot.builds.shell.commands import Shell, StepResult, has_room
from kernelbot.builds.shell.job import evaluated
from kernelbot.git.folders import scratch_folder
from kernelbot.model.errors import BadInput, KernelbotError, message_of
from kernelbot.model.timing import TRACE_VARIABLE, RunFailure, RunSummary
from kernelbot.timing.summaries import NoTrace, summarize

_LOG_LINES = 15
_NAMES_THE_FOLDER = re.compile(rf"\b{TRACE_VARIABLE}\b")

# The tracer must be of the ROCm that `setup` chose. `--version` came with the database, in ROCm 7.0.
_TRACED = """\
tracer=$(PATH=$PATH:${{ROCM_PATH:-/opt/rocm}}/bin; command -v rocprofv3) || {{ : >{missing}; exit 127; }}
format=csv
if "$tracer" --version >/dev/null 2>&1; then format=rocpd; fi
tracing=(--kernel-trace --memory-copy-trace -M --output-format $format -d "${variable}" -o '%hostname%_%pid%')
"""


class Case(NamedTuple):
    command: str
    setup: str | None = None
    launcher: str | None = None
    limit: str = "10m"
    withheld: tuple[str, ...] = ()  # The names of credentials in the environment.


def run_once(
    case: Case,
    root: Path,
    folder: Path,
    *,
    side: str = "head",
    log: Path | None = None,
    progress: Progress | None = None,
    stop: threading.Event | None = None,
) -> RunSummary | RunFailure:
    """`root` is a built checkout, and the launcher's machine must see `folder`. `log` gains the output, masked."""
    credentials = [os.environ[name] for name in case.withheld if name in os.environ]
    secrets = Secrets.of(os.environ, (case.command, case.setup, case.launcher), credentials)
    try:
        with scratch_folder(folder) as own:
            (own / "trace").mkdir()
            kept, stop = log or own / "run.log", stop or threading.Event()
            shell = Shell(side, f"the {side}", case.limit, kept, progress or Progress(), stop, case.withheld)
            with shell.step("`run`", root, secrets, case.setup, _script(case, own), case.launcher, folder=own) as step:
                outcome = _outcome(step, own, case)
                if isinstance(outcome, RunSummary):
                    return outcome
                lines = logs.last_lines(step.log, step.secrets)[-_LOG_LINES:]
                shown = tuple(line.replace(f"{root}/", "") for line in lines)
                return RunFailure(outcome.cause, step.secrets.mask(outcome.summary), shown)
    except (KernelbotError, OSError) as error:
        return RunFailure("machine", secrets.mask(message_of(error)).removesuffix("."))


def _script(case: Case, folder: Path) -> str:
    trace, temporary, missing, clock = (
        shlex.quote(str(folder / name)) for name in ("trace", "tmp", "no-tracer", "clock")
    )
    # Without its GPU, OpenMP would run on the CPU and say nothing.
    lines = [
        f"export {TRACE_VARIABLE}={trace} ROCPROF_TMPDIR={temporary} OMP_TARGET_OFFLOAD=MANDATORY",
        f"mkdir {temporary}",
    ]
    run = f"({evaluated(case.command)})"
    if not _NAMES_THE_FOLDER.search(case.command):
        lines.append(_TRACED.format(missing=missing, variable=TRACE_VARIABLE))
        run = f'"$tracer" "${{tracing[@]}}" -- bash -ec {shlex.quote(evaluated(case.command))}'
    return "\n".join([*lines, f"date +%s%N >{clock}", run, f"date +%s%N >>{clock}"])


def _outcome(step: StepResult, folder: Path, case: Case) -> RunSummary | RunFailure:
    # A tracer that meets a full disk need not fail, and its trace may end with a whole line.
    if not has_room(folder):
        return RunFailure("machine", logs.DISK_FULL)
    if folder / "no-tracer" in folder.iterdir():
        return RunFailure("no-tracer", "`rocprofv3` was found neither on `PATH` nor in ROCm's `bin`")
    match step.ending:
        case ("timeout", _):
            return RunFailure("timeout", f"`run` did not end within {case.limit}")
        case ("exited", status) if status:
            return RunFailure("failed", f"`run` {_ended(status)}")
    if step.failure:
        return RunFailure("machine", step.failure.summary)
    try:
        return replace(summarize(folder / "trace", f"${TRACE_VARIABLE}"), wall=_wall(folder / "clock"))
    except NoTrace:
        return RunFailure("no-trace", "`run` left no trace of a GPU kernel")
    except BadInput as error:
        return RunFailure("bad-trace", str(error).removesuffix("."))


def _ended(status: int) -> str:
    with suppress(ValueError):
        return f"was ended by {signal.Signals(status - 128).name}"
    return f"exited with status {status}"


def _wall(clock: Path) -> float | None:
    with suppress(OSError, ValueError):
        start, end = map(int, clock.read_text().split())
        return round(min(max(end - start, 0) / 1e9, 1e9), 3)
    return None
