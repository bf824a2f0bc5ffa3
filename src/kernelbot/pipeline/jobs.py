"""The jobs that a comparison can need, and what those that are done have shown. Nothing here does I/O."""

import dataclasses
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count, takewhile
from typing import Any, Literal, NamedTuple

from msgspec.structs import replace

from kernelbot.builds import logs, products
from kernelbot.builds.probe import Toolchain
from kernelbot.builds.recipe import Measurement, Recipe, SideName, Take, Treatment
from kernelbot.compare.matching.match import match
from kernelbot.model.metrics import counters
from kernelbot.model.result import Failure, Pair, Result
from kernelbot.model.snapshot import needs_the_flag
from kernelbot.model.timing import MOST_RUNS, ROUND, RunFailure, RunSummary, Timing
from kernelbot.pipeline.effective_settings import OWN_COMMANDS, Broken
from kernelbot.pipeline.plan import Plan, Role
from kernelbot.settings.schema import SETTINGS_FILE, Settings

FLAG_SETTINGS = ("stabilize", "stabilize_option")

_SIDES: tuple[SideName, ...] = ("head", "base")
# The settings that can be to blame for each cause of a failed build.
_SUSPECTS = {"timeout": ("timeout",), "killed": ("launcher", "work_dir", "parallel"), "unreadable": ("binaries",)}


@dataclass(frozen=True, kw_only=True)
class Job:
    mended: frozenset[str] = frozenset()  # The gate's broken settings, for which it takes head's.
    why: str = field(default="", compare=False)  # Said as it starts.


@dataclass(frozen=True)
class Trial(Job):
    """Tries a setting that the change would make the gate's. It gives the problem, or None."""

    setting: Literal["launcher", "stabilize"]


@dataclass(frozen=True)
class Probe(Job):
    """Gives the `Toolchain`, and with it the key to the cache."""

    role: Role


@dataclass(frozen=True)
class Recall(Job):
    """Gives the cached base whose compiler refused the flag, or None."""


@dataclass(frozen=True)
class Build(Job):
    """Gives a `Measurement`. The first take of a base may come from the cache."""

    role: Role
    treatment: Treatment
    take: Take = "first"
    retry: bool = False
    line_tables: bool = False


@dataclass(frozen=True)
class Inspect(Job):
    """Pairs the kernels of two builds and reads their machine code. It gives an `Inspection`."""

    base: Build
    head: Build


@dataclass(frozen=True)
class TimedRun(Job):
    """Times one run of a build. It gives a `RunSummary` or a `RunFailure`."""

    build: Build
    number: int | None  # Among the runs of both sides. None for the trial of a `run` that the change edits.


class Inspection(NamedTuple):
    result: Result
    changed_outside: tuple[str, ...] = ()  # The files outside the checkout that differ from those that the base read.


Outcome = Any
"""Each kind of job says what it gives."""

Done = Mapping[Job, Outcome]


@dataclass(frozen=True)
class Outcomes:
    """Each answer needs the jobs that `next_jobs` asks for before it puts that question."""

    plan: Plan
    done: Done

    @property
    def settings(self) -> Settings:
        return self.plan.gate.settings

    # The settings that the change would make the gate's.

    @property
    def unfit_settings(self) -> Failure | None:
        trials = (outcome for job, outcome in self.done.items() if isinstance(job, Trial))
        problem = self.plan.head_problem or next(filter(None, trials), None)
        return unfit(problem) if problem else None

    # The compilers.

    def probe(self, role: Role) -> Probe:
        """The base's probe serves where the commands are the same and read nothing of head's checkout."""
        own, of_base = self.plan.recipe(role).settings, self.plan.base.settings
        is_alike = all(getattr(own, name) == getattr(of_base, name) for name in OWN_COMMANDS)
        reads_head = role == "head" and bool(own.setup or "/" in (own.compiler or ""))
        return Probe("base" if is_alike and not reads_head else role, mended=self.plan.mended_settings)

    def toolchain(self, role: Role) -> Toolchain:
        toolchain: Toolchain = self.done[self.probe(role)]
        return toolchain

    @property
    def recall(self) -> Recall:
        return Recall(mended=self.plan.mended_settings)

    @cached_property
    def refusers(self) -> set[Role]:
        """The sides whose compilers are known to lack the flag."""
        if self.settings.stabilize == "off":
            return set()
        probed = [side for side in _SIDES if self.probe(side) in self.done]
        if by_probe := {side for side in probed if self.toolchain(side).takes_option is False}:
            return {*by_probe}
        recalled, head = self.done.get(self.recall), self.done.get(self.build("head", "withheld"))
        if recalled and not (head and head.has_another_compiler_than(recalled)):
            return {"base"}
        flagged = (self.build(side, "flagged", take) for side in _SIDES for take in ("first", "refreshing"))
        return {job.role for job in flagged if job in self.done and self._outcome(job).refused}

    @property
    def treatment(self) -> Treatment:
        if self.settings.stabilize == "off":
            return "off"
        return "withheld" if self.refusers else "flagged"

    @property
    def lacks_required_flag(self) -> bool:
        return self.settings.stabilize == "require" and bool(self.refusers)

    @property
    def offers_compiler_cache(self) -> bool:
        """A sandbox does so for a build that has a use for one."""
        if not self.plan.sandboxed:
            return False
        toolchain = self.toolchain("base")
        return bool(toolchain.compiler_caches) and (toolchain.names_compiler_cache or self.plan.suits_compiler_cache)

    @property
    def relies_on_base_objects(self) -> bool:
        """Head only reads the compiler cache, so what it does not compile has to come from a build of the base."""
        is_fortran = "flang" in (self.toolchain("base").compiler or "")  # Neither program caches it.
        return self.offers_compiler_cache and self.plan.fills_compiler_cache("base") and not is_fortran

    # The builds.

    def build(self, role: Role, treatment: Treatment | None = None, take: Take = "first", why: str = "") -> Build:
        return Build(role, treatment or self.treatment, take, mended=self.plan.mended_settings, why=why)

    def recipe(self, job: Build) -> Recipe:
        recipe = self.plan.recipe(job.role)
        return recipe._replace(treatment=job.treatment, take=job.take, line_tables=job.line_tables)

    def retry(self, job: Build) -> Build | None:
        """A failed base lets the change merge unmeasured, so it has to be the base's own fault and not the day's."""
        first: Measurement = self.done[job]
        if job.role != "base" or first.refused or not first.failure or first.failure.summary == logs.DISK_FULL:
            return None
        return dataclasses.replace(
            job, retry=True, why="The base is built once more, in case the machine was at fault."
        )

    def measured(self, job: Build) -> Measurement:
        """A side from which the flag was withheld reads `unsupported`, unless it has another compiler."""
        built = self._outcome(job)
        if job.treatment != "withheld":
            return built
        other = self.build("base" if job.role == "head" else "head", "withheld")
        differs = other in self.done and built.has_another_compiler_than(self._outcome(other))
        lacks_it = job.role in self.refusers or not (differs or self.toolchain(job.role).takes_option)
        return replace(built, flag="unsupported") if lacks_it else built

    def differ(self, one: Build, other: Build) -> bool:
        return self._outcome(one).checksum != self._outcome(other).checksum

    @cached_property
    def head_job(self) -> Build:
        again = self.build("head", take="refreshing")
        return again if again in self.done else self.build("head")

    @cached_property
    def base_job(self) -> Build:
        """A later take stands in for one from the cache."""
        first, again, confirming = (self.build("base", take=take) for take in ("first", "refreshing", "confirming"))
        if again in self.done:
            return again
        cached = self.measured(first)
        return confirming if cached.cached and self.second_builds and self.differ(first, confirming) else first

    @cached_property
    def base(self) -> Measurement | None:
        """None where head failed first."""
        return self.measured(self.base_job) if self.measured(self.build("head")).usable else None

    @cached_property
    def head(self) -> Measurement:
        head = self.measured(self.head_job)
        return replace(head, failure=head.failure or self._flag_required_in_vain(head) or self._blank_program(head))

    @property
    def both_built(self) -> bool:
        return self.head.usable and self.base is not None and self.base.usable

    @cached_property
    def second_builds(self) -> Inspect | None:
        """Those of `confirm`, if both succeeded."""
        base, head = (self.build(side, take="confirming") for side in ("base", "head"))
        succeeded = all(job in self.done and self._outcome(job).usable for job in (base, head))
        return self.inspect(base, head) if succeeded else None

    # A broken gate.

    @cached_property
    def suspect_settings(self) -> list[str]:
        """Those that the change edits, and that could be to blame for a build that went wrong."""
        if self.lacks_required_flag:
            return list(filter(self.plan.effective.is_new, FLAG_SETTINGS))
        suspects, _ = _fault(self.measured(self.build("head")), self.settings)
        if self.base and self.base.failure:  # Head built, so the launcher and the flag do work.
            suspects += _SUSPECTS.get(self.base.failure.cause, ())
        return list(filter(self.plan.effective.is_new, suspects))

    @property
    def target_job(self) -> Build | None:
        """The target branch's commit under its own settings. None where its compiler is known to refuse the flag."""
        why = "The gate's settings are tried on the target branch's own commit."
        if self.lacks_required_flag:
            return None if self.toolchain("target").takes_option is False else self.build("target", "flagged", why=why)
        is_the_base = self.plan.revisions["target"] == self.plan.revisions["base"]
        return self.base_job if is_the_base and self.base and not self.base.cached else self.build("target", why=why)

    @cached_property
    def broken_settings(self) -> Broken:
        """The suspects that fail on the target branch's own commit too."""
        if not self.suspect_settings:
            return {}
        target = self._outcome(self.target_job) if self.target_job else Measurement(refused=True)
        names, problem = _fault(target, self.settings)
        return {name: problem for name in self.suspect_settings if name in names}

    def settled(self) -> "Outcomes":
        """Under the gate that holds once every job is done."""
        is_built = not (self.unfit_settings or self.plan.is_skipped)
        return self.mended().settled() if is_built and self.broken_settings else self

    def mended(self) -> "Outcomes":
        return Outcomes(self.plan.mended(self.broken_settings), self.done)

    # The comparison.

    def inspect(self, base: Build | None = None, head: Build | None = None) -> Inspect:
        return Inspect(base or self.base_job, head or self.head_job, mended=self.plan.mended_settings)

    @property
    def inspection(self) -> Inspection:
        inspection: Inspection = self.done[self.inspect()]
        return inspection

    # The binaries as the project ships them.

    @cached_property
    def asks_how_it_ships(self) -> bool:
        """The cap counts accesses, so any edit of an OpenMP kernel can cross it."""
        result, mode = self.inspection.result, self.settings.as_shipped
        if result.stabilize.head != "applied" or mode != "auto":
            return result.stabilize.head == "applied" and mode == "always"
        if result.head.project_flag or not result.stabilize.needed:
            return False
        return bool(result.base.project_flag) or any(map(_adds_to_its_image, result.pairs))

    def ships_as_built(self, side: SideName) -> bool:
        """Whether its build already tells how it ships."""
        built = self.base if side == "base" else self.head
        return bool(built and (built.project_flag or built.shipped))

    def shipped(self, side: SideName) -> Measurement | None:
        """Linked again without the flag where the build allowed that, or else built so. None until it is."""
        stabilized = self.measured(self.base_job if side == "base" else self.head_job)
        if stabilized.project_flag:  # Its own value wins over kernelbot's.
            return stabilized
        if stabilized.shipped:
            return Measurement(snapshot=stabilized.shipped, flag="off")
        return self.measured(job) if (job := self.build(side, "off")) in self.done else None

    @cached_property
    def cost_of_shipping(self) -> tuple[Pair, ...]:
        """From head with the flag to head without it."""
        shipped = self.shipped("head")
        return of_moved_images(match(self.head.snapshot, shipped.snapshot, {})) if shipped and shipped.usable else ()

    # Time.

    def is_timed(self, job: Build) -> bool:
        """Whether its tree has to outlast the build."""
        if job.line_tables or job.role == "target" or (job.treatment == "off") != (self.settings.stabilize == "off"):
            return False
        return bool(self.settings.run or (job.role == "head" and self.plan.effective.head.run))

    def run(self, number: int) -> TimedRun:
        side = ROUND[number % len(ROUND)]
        why = f"Timing the {side}: run {number // 2 + 1} of at most {MOST_RUNS}."
        return TimedRun(
            self.base_job if side == "base" else self.head_job, number, mended=self.plan.mended_settings, why=why
        )

    @property
    def trial_run(self) -> TimedRun:
        return TimedRun(self.head_job, None, mended=self.plan.mended_settings, why="The `run` of this change is tried.")

    @cached_property
    def runs(self) -> list[TimedRun]:
        """Those that are done, in their order."""
        return list(takewhile(self.done.__contains__, map(self.run, count())))

    @cached_property
    def timing(self) -> Timing:
        """Under the gate's `run`."""
        base, head = ([self.done[run] for run in self.runs if run.build.role == side] for side in ("base", "head"))
        return Timing(
            base=tuple(run for run in base if isinstance(run, RunSummary)),
            head=tuple(run for run in head if isinstance(run, RunSummary)),
            base_failure=next((run for run in base if isinstance(run, RunFailure)), None),
            head_failure=next((run for run in head if isinstance(run, RunFailure)), None),
        )

    @property
    def unfit_run(self) -> Failure | None:
        """The change would replace a `run` that works with one that does not."""
        trial = self.done.get(self.trial_run)
        if not isinstance(trial, RunFailure) or trial.cause == "machine":
            return None
        is_replacing = self.timing.head and not (self.timing.base_failure or self.timing.head_failure)
        return replace(unfit(trial.summary), log=trial.log) if is_replacing else None

    def _outcome(self, job: Build) -> Measurement:
        first: Measurement = self.done[job]
        second: Measurement | None = self.done.get(dataclasses.replace(job, retry=True))
        if not (first.failure and second and second.failure) or second.failure.summary == logs.DISK_FULL:
            return second or first
        return replace(second, failure=replace(second.failure, repeated=_gist(first.failure) == _gist(second.failure)))

    def _flag_required_in_vain(self, head: Measurement) -> Failure | None:
        effective = self.plan.effective
        is_newly_required = effective.head.stabilize == "require" and effective.is_new("stabilize")
        if (
            is_newly_required
            and head.flag in ("unsupported", "not-applied")
            and not effective.is_new("stabilize_option")
        ):
            return unfit(required_in_vain(effective.head))
        return None

    def _blank_program(self, head: Measurement) -> Failure | None:
        """Only the base can tell that an empty file, which nothing marks as a program, should have been one."""
        programs = {binary.path for binary in self.base.snapshot.binaries} if self.base else set()
        blank = next((name for name in head.blanks if name in programs), None)
        return Failure("unreadable", products.blank_program(blank).removesuffix(".")) if blank else None


def of_moved_images(pairs: list[Pair]) -> tuple[Pair, ...]:
    def has_moved(pair: Pair) -> bool:
        return not (pair.base and pair.head) or counters(pair.base) != counters(pair.head)

    images = {pair.kernel.image for pair in pairs if has_moved(pair)}
    return tuple(pair for pair in pairs if pair.kernel.image in images)


def required_in_vain(settings: Settings) -> str:
    return f"`stabilize` is `require`, and {settings.stabilize_option} does not reach the device link."


def unfit(problem: str) -> Failure:
    if not problem.startswith(SETTINGS_FILE):
        problem = f"the settings that this change would make the gate do not work: {problem}"
    return Failure("unknown", problem.removesuffix("."))


def _adds_to_its_image(pair: Pair) -> bool:
    if not (pair.head and needs_the_flag(pair.head)):
        return False
    return pair.status != "unchanged" or bool(pair.edited) or not pair.base or pair.base.binary != pair.head.binary


def _fault(built: Measurement, gate: Settings) -> tuple[tuple[str, ...], str]:
    """The settings that could be to blame for a build, and what went wrong with it."""
    if built.failure and not built.refused:
        return _SUSPECTS.get(built.failure.cause, ("launcher", *FLAG_SETTINGS)), f"{built.failure.summary}."
    of_the_flag = FLAG_SETTINGS if gate.stabilize == "require" and built.flag != "applied" else ()
    if not (built.snapshot.kernels or built.refused):
        return ("binaries", *of_the_flag), "none of `binaries` holds a GPU kernel."
    return of_the_flag, f"{gate.stabilize_option} is required, and does not reach the device link."


def _gist(failure: Failure) -> tuple[str, str]:
    """Of a known cause, parallel jobs may meet another instance first. Numbers and paths differ in every build."""
    last_line = failure.log[-1] if failure.cause == "unknown" and failure.log else ""
    return failure.cause, re.sub(r"\S*[\d/]\S*", "", last_line)
