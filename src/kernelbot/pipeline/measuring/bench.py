"""From a recipe to a measurement: out of the cache where it can be, and else from a build."""

import re
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from kernelbot.builds import cache as caching
from kernelbot.builds import logs
from kernelbot.builds.builder import Builder
from kernelbot.builds.cache import Cache, Shelf
from kernelbot.builds.incremental.checkouts import Slots
from kernelbot.builds.probe import Toolchain
from kernelbot.builds.progress import Progress
from kernelbot.builds.recipe import Measurement, Recipe, SideName, Take, Treatment
from kernelbot.model.result import Failure
from kernelbot.pipeline.plan import Plan


class Want(NamedTuple):
    treatment: Treatment
    take: Take


class BaseWanted(Exception):
    """The base has to be built for the cache, and head's code has run here."""

    def __init__(self, want: Want) -> None:
        self.want = want


class Handover(NamedTuple):
    """What the processes of one comparison leave for each other."""

    bases: Shelf
    heads: Shelf
    confined: bool  # This process runs head's code, so the cache's bases are built elsewhere.


@dataclass
class Bench:
    builder: Builder
    cache: Cache | None
    change_name: str
    handover: Handover | None = None
    scope: str | None = None  # Where head is a commit that `bisect` tries, and that the cache keeps.
    toolchains: dict[SideName, Toolchain] = field(default_factory=dict)
    measured: dict[str, Measurement] = field(default_factory=dict)  # By slot.

    def note(self, message: str) -> None:
        self.builder.progress.note(message)

    def toolchain(self, recipe: Recipe) -> Toolchain:
        if recipe.side not in self.toolchains:
            known = next(iter(self.toolchains.values()), None)
            found = self.toolchains[recipe.side] = self.builder.toolchain(recipe, known)
            if found.problem and not (known and known.problem == found.problem):
                self.note(f"The compiler cannot be tried before the build. {found.problem}")
        return self.toolchains[recipe.side]

    def key(self, recipe: Recipe) -> str:
        return caching.key(recipe, self.toolchain(recipe))

    def commit_key(self, recipe: Recipe) -> str | None:
        is_kept = recipe.side == "head" and recipe.take == "first"
        return caching.commit_key(recipe, self.toolchain(recipe), self.scope) if self.scope and is_kept else None

    def builds_elsewhere(self, recipe: Recipe) -> bool:
        return recipe.side == "base" and bool(self.handover and self.handover.confined)


def bench_for(plan: Plan, logs: Path, progress: Progress, handover: Handover | None) -> Bench:
    request = plan.request
    cache = Cache(request.cache) if request.cache else None
    kept = Slots(cache.checkouts, plan.work_folder) if cache and request.incremental else None
    builder = Builder(plan.workspace, request.users_checkout or plan.workspace.user.root, logs, progress, kept)
    side_by_side = cache is None and plan.gate.settings.parallel
    if handover and handover.confined and (plan.settlement.from_head or side_by_side):
        # A base that is built to head's orders, or beside head, is built here and reaches no cache.
        handover, cache = handover._replace(confined=False), None
    if plan.settlement.gate.repairs:
        handover = None  # What an earlier attempt left there was built under the broken gate.
    # What made a base stale has done so to the commits that were measured beside it.
    scope = request.bisected_against and f"{request.bisected_against} {request.incremental}"
    return Bench(builder, cache, plan.change_name, handover, scope)


def measure(recipe: Recipe, bench: Bench, stop: threading.Event | None = None) -> Measurement:
    """Raises BaseWanted."""
    if found := at_hand(recipe, bench):
        return found
    if bench.builds_elsewhere(recipe):
        raise BaseWanted(Want(recipe.treatment, recipe.take))
    built = _built(recipe, bench, stop or threading.Event())
    if recipe.side == "base" and recipe.take != "first" and built.usable:
        built = _replacing(recipe, bench, built)
    key = bench.commit_key(recipe) or ("" if built.incremental else bench.key(recipe))
    return keep(recipe, bench, replace(built, key=key))


def measure_both(
    base: Recipe, head: Recipe, bench: Bench, needs_base: Callable[[Measurement], bool] = lambda head: True
) -> tuple[Measurement | None, Measurement]:
    """Head comes first, since the base is of no use where head fails, or where `needs_base` says so of it."""
    stop, known_base = threading.Event(), at_hand(base, bench)
    side_by_side = head.settings.parallel and not (known_base or bench.builds_elsewhere(base))
    for recipe in (head, base):
        bench.toolchain(recipe)
    with ThreadPoolExecutor(1) as pool:
        try:
            building = pool.submit(measure, base, bench, stop) if side_by_side else None
            of_head = measure(head, bench)
            if not (of_head.usable and needs_base(of_head)):
                return known_base, of_head
            return building.result() if building else measure(base, bench), of_head
        finally:
            stop.set()


def at_hand(recipe: Recipe, bench: Bench) -> Measurement | None:
    """What needs no build."""
    slot = _slot(recipe)
    found = bench.measured.get(slot) or (shelf.get(slot) if (shelf := _shelf(recipe, bench)) else None)
    if found is None and recipe.side == "base" and recipe.take == "first" and bench.cache:
        entry = bench.cache.baselines.get(bench.key(recipe))
        found = entry and replace(entry, cached=True)
    if found is None and bench.cache and (key := bench.commit_key(recipe)):
        entry = bench.cache.commits.get(key)
        found = entry and replace(entry, cached=True)
    if found:
        bench.measured[slot] = found
    return found


def keep(recipe: Recipe, bench: Bench, measurement: Measurement) -> Measurement:
    """For this run, for the run's other processes, and a good base for later runs."""
    bench.measured[_slot(recipe)] = measurement
    if bench.builds_elsewhere(recipe):
        return measurement
    if shelf := _shelf(recipe, bench):
        _put(shelf, _slot(recipe), measurement, recipe, bench)
    if recipe.side == "base" and bench.cache and measurement.usable:
        _put(bench.cache.baselines, bench.key(recipe), replace(measurement, cached=False), recipe, bench)
    if bench.cache and (key := bench.commit_key(recipe)) and not logs.was_cut_short(measurement.failure):
        _put(bench.cache.commits, key, measurement, recipe, bench)
    return measurement


def _built(recipe: Recipe, bench: Bench, stop: threading.Event) -> Measurement:
    """A failed base lets the change merge unmeasured, so it has to be the base's own fault and not the day's."""
    first = bench.builder.build(recipe, bench.toolchain(recipe), stop)
    if recipe.side == "head" or first.refused or not first.failure or first.failure.summary == logs.DISK_FULL:
        return first
    bench.note("The base is built once more, in case the fault was the machine's.")
    second = bench.builder.build(recipe, bench.toolchain(recipe), stop)
    if not second.failure or second.failure.summary == logs.DISK_FULL:
        return second
    return replace(second, failure=replace(second.failure, repeated=_gist(first.failure) == _gist(second.failure)))


def _gist(failure: Failure) -> tuple[str, str]:
    """Of a known cause, parallel jobs may meet another instance first. Numbers and paths differ in every build."""
    last_line = failure.log[-1] if failure.cause == "unknown" and failure.log else ""
    return failure.cause, re.sub(r"\S*[\d/]\S*", "", last_line)


def _replacing(recipe: Recipe, bench: Bench, built: Measurement) -> Measurement:
    """A later take of the base replaces the cache's entry, and inherits what is known of it."""
    if not (bench.cache and (old := bench.cache.baselines.get(bench.key(recipe)))):
        return built
    refreshed_for = old.refreshed_for
    if recipe.take == "refreshing":
        refreshed_for += (bench.change_name,)
        if recipe.treatment == "flagged":  # What made this entry stale has done so to the base as shipped.
            bench.cache.baselines.drop(bench.key(recipe._replace(treatment="off")))
    complete = built.binaries_with_kernels == old.binaries_with_kernels
    return replace(built, complete=complete, refreshed_for=refreshed_for)


def _put(shelf: Shelf, name: str, measurement: Measurement, recipe: Recipe, bench: Bench) -> None:
    try:
        shelf.put(name, measurement)
    except OSError as error:
        bench.note(f"The {recipe.side} cannot be kept in {shelf.folder}: {error.strerror}.")


def _slot(recipe: Recipe) -> str:
    slot = f"{recipe.side}-{recipe.treatment}-{recipe.take}"
    return f"{slot}-lines" if recipe.line_tables else slot


def _shelf(recipe: Recipe, bench: Bench) -> Shelf | None:
    return bench.handover and (bench.handover.bases if recipe.side == "base" else bench.handover.heads)
