"""Builds a base for the cache, and runs none of head's code."""

import os

from msgspec.structs import replace

from kernelbot.builds.log_folder import log_folder
from kernelbot.builds.progress import Progress
from kernelbot.builds.recipe import Measurement
from kernelbot.builds.shell.environment import refuse_privileged_event
from kernelbot.git.repository import Repository
from kernelbot.model.errors import KernelbotError
from kernelbot.model.snapshot import Snapshot
from kernelbot.pipeline.gating.settlement import settle
from kernelbot.pipeline.measuring.bench import Handover, Want, bench_for, keep, measure
from kernelbot.pipeline.measuring.treatment import measure_alone
from kernelbot.pipeline.plan import plan
from kernelbot.pipeline.request import Request


def store(request: Request, progress: Progress, *, promote: bool) -> Snapshot | None:
    """For a commit of a branch. With `promote`, an earlier head with the same tree stands in for the build."""
    refuse_privileged_event(os.environ)
    request = _without_head(request)
    user = Repository.at(request.repository)
    settings = settle(request, user, user.commit(request.base), {}).gate.settings
    if not (settings.build and settings.binaries):
        progress.note("No baseline is stored without `build` and `binaries`.")
        return None
    with plan(request) as planned:
        bench = bench_for(planned, log_folder(request.logs, afresh=True), progress, None)
        keys = [bench.key(planned.base._replace(treatment=each)) for each in ("flagged", "withheld", "off")]
        if promote and bench.cache and [key for key in keys if bench.cache.promote(key)]:
            progress.note("This tree was built as the head of a change, which is now the baseline.")
        base, _ = measure_alone(planned.base, bench)
    if base.cached:
        progress.note("The base is in the cache.")
    if base.failure:
        for line in base.failure.log:
            progress.note(line)
        raise KernelbotError(f"No baseline was stored: {base.failure.summary}.")
    return base.snapshot


def supply(request: Request, want: Want, progress: Progress, handover: Handover) -> None:
    """For a comparison that runs elsewhere. What it gives, a failure too, is left in the handover."""
    refuse_privileged_event(os.environ)
    with plan(_without_head(request)) as planned:
        bench = bench_for(planned, log_folder(request.logs, afresh=False), progress, None)
        bench.handover = handover
        recipe = planned.base._replace(treatment=want.treatment, take=want.take)
        # The cache learns that the compiler refuses the option only from a process that it can trust.
        alone: Measurement | None = None
        if want == ("withheld", "first"):
            alone, treatment = measure_alone(recipe, bench)
            alone = alone if treatment == "withheld" else None
        base = alone or measure(recipe, bench)
        if base.cached:
            keep(recipe, bench, base)


def _without_head(request: Request) -> Request:
    """Head's settings count for nothing here, and the gate's commit stands in for it."""
    return replace(request, head=request.gate or request.base, exact_base=True)
