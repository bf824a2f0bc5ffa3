"""Which builds the cache stands in for, and what it learns from the others.

No task can reach the cache. What the loop stores as a base comes from a task that ran none of head's code.
"""

from contextlib import suppress

from msgspec.structs import replace

from kernelbot.builds import cache, logs
from kernelbot.builds.cache import Cache, Shelf
from kernelbot.builds.progress import Progress
from kernelbot.builds.recipe import Measurement
from kernelbot.builds.shell import environment
from kernelbot.pipeline.jobs import Build, Outcomes


class Baselines:
    def __init__(self, known: Outcomes, progress: Progress) -> None:
        self._known, self._progress, plan = known, progress, known.plan
        is_heads_word = plan.sandboxed and plan.effective.from_head  # The base is built to head's orders.
        self._cache = Cache(plan.request.cache) if plan.request.cache and not is_heads_word else None

    def get(self, job: Build) -> Measurement | None:
        place = self._place(job) if job.take == "first" and not job.retry else None
        if place is None:
            return None
        shelf, key = place
        if not (entry := shelf.get(key)):
            if names := shelf.other_variables(self._known.recipe(job).tree, self._known.toolchain(job.role)):
                self._progress.note(f"The cached {job.role} was built with other values of {environment.named(names)}.")
            return None
        if self._known.is_timed(job) and entry.usable and not entry.tree:
            return None
        if job.role == "base":
            self._progress.note("The base is in the cache.")
        return replace(entry, cached=True)

    def put(self, job: Build, built: Measurement) -> None:
        """A later take of the base replaces its entry, and inherits what is known of that."""
        is_worth_keeping = built.usable if job.role == "base" else not logs.was_cut_short(built.failure)
        if not (is_worth_keeping and (place := self._place(job))):
            return
        shelf, key = place
        if job.take != "first" and (old := shelf.get(key)):
            refreshed_for = (*old.refreshed_for, self._known.plan.change.name)
            built = replace(built, complete=built.binaries_with_kernels == old.binaries_with_kernels)
            built = replace(built, refreshed_for=refreshed_for)
            if job.treatment == "flagged":  # What made this entry stale has done so to the base as shipped.
                shelf.drop(self._key(self._known.build("base", "off")))
        try:
            shelf.put(key, built)
        except OSError as error:
            self._progress.note(f"The {job.role} cannot be kept in {shelf.folder}: {error.strerror}.")

    def drop(self, job: Build) -> None:
        if place := self._place(job):
            shelf, key = place
            shelf.drop(key)

    def refusal(self) -> Measurement | None:
        """The base that an unknown compiler built without the flag, because it refused it."""
        if not self._cache:
            return None
        withheld, flagged = (self._key(self._known.build("base", each)) for each in ("withheld", "flagged"))
        entry = self._cache.baselines.get(withheld)
        return entry if entry and entry.flag == "unsupported" and not self._cache.baselines.get(flagged) else None

    def vouch_for(self, job: Build, *witnesses: str) -> None:
        """Adds to a new base's entry whether it lacks the flag, and the changes or heads that it is as fresh as."""
        known, base = self._known, self._known.measured(job)
        if base.cached or not (base.usable and self._cache):
            return
        shelf, key = self._cache.baselines, self._key(job)
        if not (entry := shelf.get(key)):
            return
        is_first_hand = "base" in known.refusers or not known.plan.sandboxed
        refreshed_for = tuple(dict.fromkeys((*entry.refreshed_for, *witnesses)))
        with suppress(OSError):
            shelf.put(key, replace(entry, flag=(base if is_first_hand else entry).flag, refreshed_for=refreshed_for))

    def keep_heads(self) -> None:
        """For the day when their tree reaches the default branch."""
        known = self._known
        for job in (job for job in known.done if isinstance(job, Build) and job.role == "head" and job.take == "first"):
            if self._cache and job.mended == known.plan.mended_settings and (head := known.measured(job)).usable:
                with suppress(OSError):
                    self._cache.heads.put(self._key(job), head)

    def promote(self) -> None:
        """Lets an earlier head with the same tree stand in for the base's builds."""
        keys = [self._key(self._known.build("base", each)) for each in ("flagged", "withheld", "off")]
        if self._cache and [key for key in keys if self._cache.promote(key)]:
            self._progress.note("This tree was built as the head of a change, which is now the baseline.")

    def _place(self, job: Build) -> tuple[Shelf, str] | None:
        known, request = self._known, self._known.plan.request
        if self._cache and job.role == "base":
            return self._cache.baselines, self._key(job)
        if self._cache and job.role == "head" and job.take == "first" and request.bisected_against:
            # What made a base stale has done so to the commits that were measured beside it.
            scope = f"{request.bisected_against} {request.incremental}"
            return self._cache.commits, cache.commit_key(known.recipe(job), known.toolchain("head"), scope)
        return None

    def _key(self, job: Build) -> str:
        return cache.key(self._known.recipe(job), self._known.toolchain(job.role))
