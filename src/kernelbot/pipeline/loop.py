"""The one loop. It takes each job from the cache, or has its task done here or in a sandbox."""

import os
import secrets
import threading
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from functools import partial

from msgspec.structs import replace

from kernelbot.builds.compiler_cache import store
from kernelbot.builds.compiler_cache.store import CompilerCache
from kernelbot.builds.probe import Toolchain
from kernelbot.builds.progress import Progress
from kernelbot.builds.recipe import Measurement, Recipe
from kernelbot.model.snapshot import Snapshot
from kernelbot.model.timing import RunFailure, RunSummary
from kernelbot.pipeline import change
from kernelbot.pipeline.baselines import Baselines
from kernelbot.pipeline.jobs import (
    Build,
    Done,
    Inspect,
    Job,
    Outcome,
    Outcomes,
    Probe,
    Recall,
    TimedRun,
    Trial,
    required_in_vain,
)
from kernelbot.pipeline.plan import Plan
from kernelbot.pipeline.tasks import Building, Inspecting, Launching, Probing, Running, Task
from kernelbot.timing.lock import GpuBusy, gpu_lock

Executor = Callable[[Task, threading.Event], Outcome]
"""Does a task. It raises Stopped once the event is set."""

_LONGEST_WAIT_FOR_THE_GPU = 3600  # Seconds.


class JobLoop:
    def __init__(self, plan: Plan, execute: Executor, progress: Progress, done: Done | None = None) -> None:
        self.plan, self.execute, self.progress = plan, execute, progress
        self.done: dict[Job, Outcome] = dict(done or {})

    def run(self, next_jobs: Callable[[Plan, Done], list[Job]]) -> None:
        """Until no job is wanted. A running job is stopped once it is no longer among them."""
        running: dict[Job, tuple[Future[Outcome], threading.Event]] = {}
        with ThreadPoolExecutor() as pool:
            try:
                while wanted := next_jobs(self.plan, self.done):
                    for job in running.keys() - wanted:
                        running.pop(job)[1].set()
                    for job in (job for job in wanted if job not in running):
                        stop = threading.Event()
                        running[job] = pool.submit(self._do, job, stop), stop
                    wait([future for future, _ in running.values()], return_when=FIRST_COMPLETED)
                    for job in [job for job, (future, _) in running.items() if future.done()]:
                        self.done[job] = running.pop(job)[0].result()
            finally:
                for _, stop in running.values():
                    stop.set()

    def need(self, job: Job) -> Outcome:
        """One job. A build needs its side's probe first."""
        self.run(lambda _, done: [] if job in done else [job])
        return self.done[job]

    def _do(self, job: Job, stop: threading.Event) -> Outcome:
        known = Outcomes(self.plan, dict(self.done))
        while known.plan.mended_settings < job.mended:
            known = known.mended()
        if job.why:
            self.progress.note(job.why)

        def execute(task: Task) -> Outcome:
            return self.execute(task, stop)

        match job:
            case Trial():
                return self._try(job, execute)
            case Probe():
                return self._probe(job, known, execute)
            case Recall():
                return Baselines(known, self.progress).refusal()
            case Build():
                return self._build(job, known, execute)
            case Inspect():
                base, head = known.measured(job.base), known.measured(job.head)
                plan, toolchain = known.plan, known.toolchain("head")
                facts = change.gate(plan, base), change.comparison(plan, base, head), change.edits(plan, base)
                return execute(Inspecting(plan.head, toolchain, base, head, *facts))
            case TimedRun():
                return self._time(job, known, stop)

    def _try(self, job: Trial, execute: Callable[[Task], Outcome]) -> str | None:
        own = self.plan.effective.head
        if job.setting == "launcher":
            problem: str | None = execute(Launching(self.plan.head._replace(settings=replace(own, timeout="10m"))))
            return problem
        toolchain = execute(self._probing(self.plan.head._replace(settings=own), None))
        return required_in_vain(own) if toolchain.takes_option is False else None

    def _probe(self, job: Probe, known: Outcomes, execute: Callable[[Task], Outcome]) -> Toolchain:
        of_base = known.done.get(known.probe("base"))
        found: Toolchain = execute(self._probing(known.plan.recipe(job.role), of_base))
        if found.problem and not (of_base and of_base.problem == found.problem):
            self.progress.note(f"The compiler cannot be tried before the build. {found.problem}")
        return found

    def _probing(self, recipe: Recipe, known: Toolchain | None) -> Probing:
        """A probe gets only the names of the credentials, to keep them from `setup`."""
        return Probing(recipe, known, dict.fromkeys(self.plan.request.credentials, ""))

    def _build(self, job: Build, known: Outcomes, execute: Callable[[Task], Outcome]) -> Measurement:
        baselines, plan = Baselines(known, self.progress), known.plan
        if cached := baselines.get(job):
            return cached
        recipe = known.recipe(job)
        if known.is_timed(job):
            recipe = recipe._replace(keep_tree=str(plan.workspace.folder / f"{job.role}-{secrets.token_hex(6)}.tree"))
        credentials = plan.credentials(recipe)
        compiler_cache = CompilerCache.of(
            plan.objects,
            plan.workspace.origin,
            has_credentials=any(credentials.values()),
            writable=plan.fills_compiler_cache(job.role),
            automatic=known.offers_compiler_cache,
        )
        built: Measurement = execute(Building(recipe, known.toolchain(job.role), credentials, compiler_cache))
        if compiler_cache.writable:
            store.trim(plan.objects)
        baselines.put(job, built)
        return built

    def _time(self, job: TimedRun, known: Outcomes, stop: threading.Event) -> RunSummary | RunFailure:
        command = known.plan.effective.head.run if job.number is None else known.settings.run
        built = replace(known.measured(job.build), snapshot=Snapshot(kernels=[]), shipped=None)
        waiting = partial(self.progress.note, "Another job is timing on this GPU, so this one waits.")
        try:
            with gpu_lock(os.environ, waiting, _LONGEST_WAIT_FOR_THE_GPU, stop):
                ran: RunSummary | RunFailure = self.execute(
                    Running(known.recipe(job.build), built, command or ""), stop
                )
        except GpuBusy as error:
            return RunFailure("machine", str(error).removesuffix("."))
        return ran
