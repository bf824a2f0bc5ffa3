"""From two commits to a result."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from kernelbot.binary.objects import Archive
from kernelbot.builds import products
from kernelbot.builds.log_folder import log_folder
from kernelbot.builds.progress import Progress
from kernelbot.builds.recipe import Measurement, Treatment
from kernelbot.builds.shell.environment import refuse_privileged_event
from kernelbot.compare.confirm import mark_unstable
from kernelbot.compare.judge import judge
from kernelbot.git import changes, submodules
from kernelbot.model.result import Comparison, Failure, Pair, Result, Side, Stabilize
from kernelbot.pipeline.build_files import BuildFiles
from kernelbot.pipeline.conclude import Sides, conclude, pair
from kernelbot.pipeline.gating import trials
from kernelbot.pipeline.gating.settlement import Broken
from kernelbot.pipeline.gating.trials import BrokenGate
from kernelbot.pipeline.measuring import shipped, trust
from kernelbot.pipeline.measuring.bench import Bench, Handover, bench_for, measure, measure_both
from kernelbot.pipeline.measuring.treatment import Builds, FlagRequired, measure_sides
from kernelbot.pipeline.plan import Plan, plan
from kernelbot.pipeline.request import Request
from kernelbot.settings import paths


class Compared(NamedTuple):
    """A result, and all that it takes to measure its sides again."""

    result: Result
    plan: Plan
    bench: Bench
    treatment: Treatment | None = None  # None where nothing was built.
    base: Measurement | None = None  # None also where head failed first.
    head: Measurement | None = None


def compare(request: Request, progress: Progress, handover: Handover | None = None) -> Result:
    """A failed build gives a result. Wrong settings raise KernelbotError."""
    with compared(request, progress, handover) as done:
        return done.result


@contextmanager
def compared(request: Request, progress: Progress, handover: Handover | None = None) -> Iterator[Compared]:
    """As `compare`. The workspace, and the code objects in it, last as long as the context."""
    refuse_privileged_event(os.environ)
    logs = log_folder(request.logs, afresh=handover is None)
    broken: Broken = {}
    while True:  # Each round mends another key, which then equals head's and cannot come up again.
        with plan(request, broken) as planned:
            try:
                done = _Comparing(planned, bench_for(planned, logs, progress, handover)).compared()
            except BrokenGate as found:
                progress.note("The target branch's settings fail on its own commit, so the change's are used for them.")
                broken = {**broken, **found.broken}
            else:
                yield done
                return


def against_itself(base: Measurement, plan: Plan, bench: Bench) -> Result:
    """What the plan's gate finds where nothing has changed."""
    unchanged = plan._replace(head=plan.base, changes=[])
    return _Comparing(unchanged, bench).conclude(base, base)


@dataclass
class _Comparing:
    plan: Plan
    bench: Bench

    def compared(self) -> Compared:
        plan, bench = self.plan, self.bench
        if unfit := trials.before_building(plan, bench):
            return self._unbuilt(replace(self._known, head=replace(self._known.head, failure=unfit)))
        if plan.request.heeds_paths and self._is_skipped():
            bench.note("The change touches none of `paths`, so nothing is built.")
            return self._unbuilt(replace(self._known, skipped=True))
        base, head, treatment = self._builds()
        if base is None:
            result = self.conclude(Measurement(flag="off" if treatment == "off" else "unknown"), head)
            return Compared(result, plan, bench, treatment, None, head)

        recipe = plan.base._replace(treatment=treatment)
        base = trust.completed(recipe, base, head, bench)
        result = self.conclude(base, head)
        if (fresh := trust.refreshed(recipe, base, result, plan, bench)) is not base:
            if head.incremental and fresh.checksum != base.checksum:  # The kept objects may be as stale.
                head = measure(plan.head._replace(treatment=treatment, take="refreshing"), bench)
            base, result = fresh, self.conclude(fresh, head)
        confirmed = result
        if plan.gate.settings.confirm:
            confirmed, base = self._confirmed(result, base, head, treatment)
        whole = shipped.with_shipped(confirmed, head, self._pair, plan, bench)
        result = result if whole is result else judge(whole, plan.gate.settings.policy)
        return Compared(result, plan, bench, treatment, base, head)

    def _builds(self) -> Builds:
        plan, bench = self.plan, self.bench
        try:
            builds = measure_sides(plan.base, trials.head_recipe(plan), bench)
        except FlagRequired:
            trials.look_for_repairs(plan, None, bench)
            raise
        trials.look_for_repairs(plan, builds, bench)
        failure = builds.head.failure or trials.after_building(plan, builds.head) or _blanked(builds)
        return builds._replace(head=replace(builds.head, failure=failure))

    def _is_skipped(self) -> bool:
        plan, patterns = self.plan, self.plan.gate.settings.paths
        if not patterns or plan.settlement.edited or plan.gate.repairs or self._known.unmatched_paths:
            return False
        return not changes.affect_kernels(plan.changes, patterns)

    def _confirmed(
        self, result: Result, base: Measurement, head: Measurement, treatment: Treatment
    ) -> tuple[Result, Measurement]:
        """The result with its unstable pairs marked, and the base that it rests on."""
        if not any(pair.status == "regressed" and not pair.waiver for pair in result.pairs):
            return result, base
        plan, bench = self.plan, self.bench
        bench.note("A kernel regressed, so both sides are built again to confirm it.")
        second_base, second_head = measure_both(
            plan.base._replace(treatment=treatment, take="confirming"),
            plan.head._replace(treatment=treatment, take="confirming"),
            bench,
        )
        if second_base is None or not (second_base.usable and second_head.usable):
            bench.note("The second build failed, so the first one stands.")
            return result, base
        if base.cached and base.checksum != second_base.checksum:
            bench.note("The cached base was stale.")
            base, result = second_base, self.conclude(second_base, head)
        return replace(result, pairs=mark_unstable(result.pairs, self.conclude(second_base, second_head).pairs)), base

    def _unbuilt(self, comparison: Comparison) -> Compared:
        gate = self.plan.gate
        return Compared(judge(replace(comparison, repairs=gate.repairs), gate.settings.policy), self.plan, self.bench)

    def conclude(self, base: Measurement, head: Measurement) -> Result:
        gate = self.plan.gate
        repairs = gate.repairs + trials.dropped_patterns(self.plan, base)
        return conclude(self._sides(base, head), gate._replace(repairs=repairs))

    def _pair(self, base: Measurement, head: Measurement) -> list[Pair]:
        return pair(self._sides(base, head), self.plan.gate)

    def _sides(self, base: Measurement, head: Measurement) -> Sides:
        plan, toolchain = self.plan, self.bench.toolchain(self.plan.head)
        missing = () if head.failure else self._build_files.missing_binaries(base, head)
        return Sides(
            replace(self._known, flag_changes=self._build_files.flag_changes(), missing_binaries=missing),
            base,
            head,
            Archive(Path(base.code_objects or os.devnull)),
            Archive(Path(head.code_objects or os.devnull)),
            changes.edits(plan.workspace.store, plan.changes, {k.file for k in base.snapshot.kernels if k.file}),
            Path(toolchain.program) if toolchain.program else None,
            os.environ | dict(toolchain.search_paths),
        )

    @cached_property
    def _build_files(self) -> BuildFiles:
        return BuildFiles(self.plan)

    @cached_property
    def _known(self) -> Comparison:
        plan, settings = self.plan, self.plan.gate.settings
        base, head = plan.base.commit, plan.head.commit
        # Links to the source would lead astray from a commit that exists only here.
        working_tree = Side("working tree", head if plan.workspace.user.has(head) else None)
        return Comparison(
            base=Side(base[:7], base),
            head=Side(head[:7], head) if plan.request.head else working_tree,
            stabilize=Stabilize(
                None if settings.stabilize == "off" else settings.stabilize_option,
                base="unknown",
                head="unknown",
                required=settings.stabilize == "require",
            ),
            settings_edited=plan.settlement.edited,
            reproduce=plan.request.reproduce(base, head, plan.gate.commit or base),
            unmatched_paths=_unmatched_paths(plan),
            pairs=[],
        )


def _unmatched_paths(plan: Plan) -> tuple[str, ...]:
    """A branch that is behind may lack what only the target has yet."""
    patterns = plan.gate.settings.paths
    for commit in dict.fromkeys((plan.head.commit, plan.base.commit, plan.gate.commit or plan.base.commit)):
        patterns = patterns and paths.unmatched(patterns, list(submodules.tracked_files(plan.workspace.store, commit)))
    return patterns


def _blanked(builds: Builds) -> Failure | None:
    """Only the base can tell that an empty file, which nothing marks as a program, should have been one."""
    programs = {binary.path for binary in builds.base.snapshot.binaries} if builds.base else set()
    blank = next((name for name in builds.head.blanks if name in programs), None)
    return Failure("unreadable", products.blank_program(blank).removesuffix(".")) if blank else None
