"""From two commits to a result: plan, do jobs until there are no more, and conclude."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from msgspec.structs import replace

from kernelbot.builds import stabilize
from kernelbot.builds.log_folder import log_folder
from kernelbot.builds.progress import Progress
from kernelbot.builds.recipe import Measurement, SideName
from kernelbot.builds.shell.environment import refuse_privileged_event
from kernelbot.compare.confirm import mark_unstable
from kernelbot.compare.diagnoses.shipped import is_worse
from kernelbot.compare.judge import judge
from kernelbot.model.errors import BadSettings
from kernelbot.model.result import Paste, Result, Shipped
from kernelbot.model.snapshot import needs_the_flag
from kernelbot.model.timing import RunFailure, Timing
from kernelbot.pipeline import change
from kernelbot.pipeline.baselines import Baselines
from kernelbot.pipeline.jobs import Done, Outcomes, of_moved_images
from kernelbot.pipeline.loop import JobLoop
from kernelbot.pipeline.plan import Plan, plan
from kernelbot.pipeline.request import Request
from kernelbot.pipeline.schedule import next_jobs, next_jobs_of_one_side
from kernelbot.pipeline.sides import Sides, compare_sides, pair
from kernelbot.pipeline.tasks import InProcess


def compare(request: Request, progress: Progress) -> Result:
    """A failed build gives a result. Wrong settings raise KernelbotError."""
    with looping(request, progress) as loop:
        return compare_in(loop)


@contextmanager
def looping(request: Request, progress: Progress) -> Iterator[JobLoop]:
    """A loop whose tasks are done in this process. What they leave lasts as long as the context."""
    refuse_privileged_event(os.environ)
    logs = log_folder(request.logs, afresh=True)
    with plan(request) as planned:
        yield JobLoop(planned, InProcess.of(planned, logs, progress), progress)


def compare_in(loop: JobLoop) -> Result:
    loop.run(next_jobs)
    result = conclude(loop.plan, loop.done)
    known = Outcomes(loop.plan, loop.done).settled()
    if result.skipped:
        loop.progress.note("The change touches none of `paths`, so nothing is built.")
    elif not known.unfit_settings and known.both_built:
        Baselines(known, loop.progress).vouch_for(known.base_job, known.head.checksum)
    return result


def build_alone(loop: JobLoop, side: SideName) -> Measurement:
    """Under the treatment that its own compiler calls for."""
    loop.run(partial(next_jobs_of_one_side, side))
    known = Outcomes(loop.plan, loop.done)
    _require_the_flag(known)
    Baselines(known, loop.progress).vouch_for(known.build(side))
    return known.measured(known.build(side))


def conclude(plan: Plan, done: Done) -> Result:
    """Once `next_jobs` is empty. Raises BadSettings."""
    known = Outcomes(plan, done).settled()
    plan, policy = known.plan, known.settings.policy
    if known.unfit_settings or plan.is_skipped:
        unbuilt = change.comparison(plan)
        refused = replace(unbuilt.head, failure=known.unfit_settings)
        return judge(replace(unbuilt, head=refused, skipped=not refused.failure), policy)
    _require_the_flag(known)
    base = known.base or Measurement(flag="off" if known.treatment == "off" else "unknown")
    head = replace(known.head, failure=known.head.failure or known.unfit_run)
    if not (head.usable and known.both_built):
        return compare_sides(_sides(plan, base, head), change.gate(plan, base))
    result = known.inspection.result
    whole = replace(result, shipped=_shipped(known), paste=_paste(plan, result), timing=_timing(known))
    if known.second_builds and known.second_builds in done:
        whole = replace(whole, pairs=mark_unstable(result.pairs, done[known.second_builds].result.pairs))
    return result if whole == result else judge(whole, policy)


def _require_the_flag(known: Outcomes) -> None:
    if known.lacks_required_flag:
        side = min(known.refusers)
        compiler = known.toolchain(side).identity or f"The compiler of the {side}"
        raise BadSettings(
            f"{compiler} does not take {known.settings.stabilize_option}, and `stabilize` is `require`. "
            "Use a compiler that does, or set `stabilize` to `auto`."
        )


def _sides(plan: Plan, base: Measurement, head: Measurement) -> Sides:
    return Sides(change.comparison(plan, base, head), base, head, edits=change.edits(plan, base))


def _shipped(known: Outcomes) -> Shipped | None:
    if not (known.asks_how_it_ships and (head := known.shipped("head"))):
        return None
    if head.failure:
        return Shipped(head_failure=head.failure)
    cost = known.cost_of_shipping
    if not (is_worse(cost, known.settings.policy) and (base := known.shipped("base"))):
        return Shipped(cost)
    if base.failure:
        return Shipped(cost, base_failure=base.failure)
    return Shipped(cost, of_moved_images(pair(_sides(known.plan, base, head), known.plan.gate)))


def _paste(plan: Plan, result: Result) -> Paste | None:
    """The line with which a project would pass the flag itself."""
    binary = next((pair.head.binary for pair in result.pairs if pair.head and needs_the_flag(pair.head)), None)
    if binary is None or result.stabilize.head != "applied" or result.head.project_flag:
        return None
    settings, store = plan.head.settings, plan.workspace.store
    return stabilize.to_paste(settings.stabilize_option, binary, settings.build or "", store, plan.head.commit)


def _timing(known: Outcomes) -> Timing | None:
    timing, trial = known.timing, known.done.get(known.trial_run)
    if known.plan.has_identical_sides:
        return Timing(identical=True) if known.settings.run else None
    if trial is None:
        return timing if known.runs else None
    if isinstance(trial, RunFailure):
        return timing if timing.base else Timing(not_timed=f"the `run` of this change does not work: {trial.summary}")
    if not known.runs:
        return Timing(not_timed="the `run` that this change sets works, and counts once it is merged")
    if timing.head_failure:
        return Timing(not_timed="the change edits `run`, and the target branch's fails on head")
    return timing
