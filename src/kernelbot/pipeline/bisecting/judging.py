"""Compares one commit after another with the good one, which is measured once."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from msgspec.structs import replace

from kernelbot.build.cache import Shelf
from kernelbot.build.measurement import Measurement
from kernelbot.build.progress import Progress
from kernelbot.build.recipe import Recipe
from kernelbot.git.folders import scratch_folder
from kernelbot.model.bisection import Step
from kernelbot.model.errors import BadSettings, KernelbotError
from kernelbot.model.result import Failure, Result
from kernelbot.model.text import plain
from kernelbot.pipeline.bisecting import outcomes
from kernelbot.pipeline.compare import Compared, against_itself, compared
from kernelbot.pipeline.measuring.bench import Bench, Handover, bench_for, keep
from kernelbot.pipeline.measuring.treatment import measure_alone
from kernelbot.pipeline.plan import Plan
from kernelbot.pipeline.request import Request


class GoodWasStale(Exception):
    """The good commit came from the cache, and building it again gave other figures."""


@dataclass
class Judge:
    plan: Plan  # From the good commit to the bad one.
    bench: Bench
    name: str | None
    request: Request
    recipe: Recipe  # The good commit's.
    good: Measurement
    _unbuilt: set[str] = field(default_factory=set)  # Their names in the cache.

    @classmethod
    def begin(cls, plan: Plan, logs: Path, name: str | None, progress: Progress) -> Self:
        """Raises KernelbotError unless the good commit builds and passes."""
        bench = bench_for(plan, logs, progress, None)
        bench.handover = _handover(plan, plan.workspace.folder)
        good, treatment = measure_alone(plan.base, bench)
        if good.failure:
            raise _unbuilt_good(good.failure)
        recipe = plan.base._replace(treatment=treatment)
        if good.cached:
            progress.note("The good commit is in the cache.")
        else:  # It is as fresh as the commits that follow, also for the run that resumes this one.
            keep(recipe, bench, replace(good, refreshed_for=(plan.change_name,)))
        if found := outcomes.failures(against_itself(good, plan, bench), plan.gate.settings.policy, name):
            raise KernelbotError(f"the good commit fails even against itself. {plain(found[0].message)}")
        return cls(plan, bench, name, replace(plan.request, logs=logs), recipe, good)

    def step(self, commit: str) -> tuple[Step, Result | None]:
        """Raises GoodWasStale."""
        request = replace(self.request, head=commit, bisected_against=self.good.checksum)
        try:
            with (
                scratch_folder(self.plan.workspace.folder) as folder,
                compared(request, self.bench.builder.progress, _handover(self.plan, folder)) as done,
            ):
                self._check_the_good(done)
        except BadSettings as error:  # Those of this commit, since the good one's have worked.
            return Step(commit, "skip", str(error).removesuffix(".")), None
        step = outcomes.step(commit, done.result, self.plan.gate.settings.policy, self.name)
        if step.outcome == "skip" and done.head:
            self._unbuilt.add(done.head.key)
        return step, done.result

    def spare_shipped_builds(self, failed: Result) -> None:
        """Once a failure is seen that does not need them. Every commit with a new kernel would be built twice."""
        policy, overrides = self.plan.gate.settings.policy, self.request.overrides
        codes = {finding.code for finding in outcomes.failures(failed, policy, self.name)}
        if failed.shipped and "shipped-regression" not in codes and not self.request.gives("as_shipped"):
            self.request = replace(self.request, overrides=overrides | {"as_shipped": "never"})

    def end(self) -> None:
        """A failed build is remembered only for the run that resumes this one. The fault may be the machine's."""
        if self.bench.cache:
            for name in filter(None, self._unbuilt):
                self.bench.cache.commits.drop(name)

    def _check_the_good(self, done: Compared) -> None:
        if done.base and done.base.failure:  # Under another treatment.
            raise _unbuilt_good(done.base.failure)
        if self.good.cached and done.base and not done.base.cached and done.treatment == self.recipe.treatment:
            before, self.good = self.good, keep(self.recipe, self.bench, done.base)
            if before.checksum != self.good.checksum:
                raise GoodWasStale


def _handover(plan: Plan, folder: Path) -> Handover:
    """The bases last for the whole search, and the heads as long as `folder`."""
    return Handover(Shelf(plan.workspace.folder / "bases"), Shelf(folder / "heads"), confined=False)


def _unbuilt_good(failure: Failure) -> KernelbotError:
    said = f"the good commit did not build: {plain(failure.summary)}. Give --good one that does."
    return KernelbotError("\n".join([said, *(f"  | {plain(line, 300)}" for line in failure.log)]))
