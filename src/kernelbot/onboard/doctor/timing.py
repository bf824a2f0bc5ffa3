"""Whether `run` gives times on this machine. Only building and running it can tell."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager

from kernelbot.builds.progress import Progress
from kernelbot.git.folders import scratch_folder
from kernelbot.model.errors import KernelbotError
from kernelbot.model.text import counted
from kernelbot.model.timing import TRACE_VARIABLE, RunFailure, RunSummary
from kernelbot.onboard.doctor.build import Observation, WorkflowBuild
from kernelbot.pipeline.compare import build_alone, looping
from kernelbot.pipeline.jobs import Outcomes
from kernelbot.pipeline.request import Request
from kernelbot.timing.running import Case, run_once

Running = Callable[[], AbstractContextManager[Progress]]

_NEEDED = ("build", "prepare", "compiler", "launcher", "work_dir", "timeout", "binaries", "stabilize", "run")
_LOG_LINES = 3
_FIXES = {
    "no-tracer": f"Install it or load it in `setup`, or let `run` write traces of its own into ${TRACE_VARIABLE}.",
    "no-trace": "See that this machine has a GPU, and that the case launches kernels on it.",
    "timeout": "Choose a shorter case. It runs up to sixteen times for each pull request.",
}
_USUAL_FIX = "Run it by hand at the top of a built checkout."


def examine(build: WorkflowBuild, running: Running | None) -> Iterator[Observation]:
    """`running` surrounds the build. Without it nothing is built."""
    if not (build.settings.run or "run" in build.unknown):
        return
    if obstacle := _obstacle(build):
        yield Observation("timing", "warning", f"`run` was not tried, since {obstacle}.")
    elif missing := _missing_tracer(build):
        yield _failed(missing)
    elif running is None:
        yield Observation("timing", "warning", "`run` was not tried, since that takes a build.")
    else:
        try:
            with running() as progress:
                observation = _tried(build, progress)
        except KernelbotError as error:
            observation = Observation("timing", "problem", f"`run` could not be tried. {error}")
        yield observation


def _obstacle(build: WorkflowBuild) -> str | None:
    if open_inputs := sorted(build.unknown & {"setup", *_NEEDED}):
        return f"only a run can tell the workflow's `{open_inputs[0]}`"
    if build.inputs.prepare_secret:
        return "the build needs the workflow's secrets"
    return None if build.settings.launcher else build.elsewhere


def _missing_tracer(build: WorkflowBuild) -> RunFailure | None:
    """A build of hours should not come before that news."""
    if build.settings.launcher or TRACE_VARIABLE in (build.settings.run or ""):
        return None
    with scratch_folder(None) as folder:
        outcome = run_once(Case("true", build.setup), build.root, folder)
    return outcome if isinstance(outcome, RunFailure) and outcome.cause == "no-tracer" else None


def _tried(build: WorkflowBuild, progress: Progress) -> Observation:
    overrides = {name: getattr(build.settings, name) for name in _NEEDED} | {"setup": build.setup}
    progress.note("The project is built in a scratch checkout, to try `run`. --no-run skips that.")
    with looping(Request(build.root, "HEAD", overrides=overrides), progress) as loop:
        if failure := build_alone(loop, "head").failure:
            message = f"`run` could not be tried, since {failure.summary}."
            return Observation("timing", "problem", message, "Run `kernelbot init --try` for the reason.")
        outcome: RunSummary | RunFailure = loop.need(Outcomes(loop.plan, loop.done).trial_run)
    if isinstance(outcome, RunFailure):
        return _failed(outcome)
    launches = counted(sum(kernel.launches for kernel in outcome.kernels), "launch", "launches")
    milliseconds = 1000 * sum(kernel.seconds for kernel in outcome.kernels)
    gpu = f" on {outcome.gpu}" if outcome.gpu else ""
    where = " It ran outside the container." if build.is_in_a_container else ""
    what = f"{launches} of {counted(len(outcome.kernels), 'kernel')}"
    return Observation("timing", "ok", f"`run` made {what}, which took {milliseconds:,.1f} ms{gpu}.{where}")


def _failed(failure: RunFailure) -> Observation:
    output = f" It said: {' | '.join(failure.log[-_LOG_LINES:])}" if failure.log else ""
    message = f"Nothing would be timed: {failure.summary}.{output}"
    return Observation("timing", "problem", message, _FIXES.get(failure.cause, _USUAL_FIX))
