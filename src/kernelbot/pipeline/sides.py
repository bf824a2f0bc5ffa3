"""Gets an outcome for each side, under the same treatment, with as few builds as can be."""

import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec.structs import replace

from kernelbot.build import cache as caching
from kernelbot.build.builder import Builder
from kernelbot.build.cache import Cache, Handover, Shelf
from kernelbot.build.measurement import Measurement, Treatment
from kernelbot.build.probe import Toolchain
from kernelbot.build.recipe import Recipe, SideName
from kernelbot.model.errors import KernelbotError
from kernelbot.pipeline.plan import Plan


class Measured(NamedTuple):
    base: Measurement | None  # None where head failed first.
    head: Measurement
    treatment: Treatment


@dataclass
class Sides:
    plan: Plan
    builder: Builder
    cache: Cache | None
    handover: Handover | None
    store_base: bool
    _toolchains: dict[SideName, Toolchain] = field(default_factory=dict)
    _built: dict[tuple[SideName, Treatment], Measurement] = field(default_factory=dict)
    _refusers: set[SideName] = field(default_factory=set)  # The sides whose compiler is known to lack the option.

    def measure(self) -> Measured:
        base, head = self.plan.base, self.plan.head
        treatment = self._first_treatment(head, base)
        if treatment == "flagged" and self._lacked_the_option_before():
            treatment = "withheld"
        measured = self._both(treatment)
        if measured.head.refused or (measured.base and measured.base.refused):
            self._refused(head if measured.head.refused else base)
            measured = self._both("withheld")
        measured = self._with_refusals(measured)
        if measured.base and self.cache and self.store_base:
            self._store(self.cache.baselines, base, measured.treatment, measured.base)
        if self.handover:
            self._store(self.handover.heads, head, measured.treatment, measured.head)
        return measured

    def measure_again(self, treatment: Treatment) -> Measured:
        self._built.clear()
        return self._build_both(treatment)

    def store_baseline(self, promote: bool) -> Measurement:
        """Builds the base unless it is cached. Runs nothing of head's."""
        assert self.cache is not None
        base = self.plan.base
        treatment = self._first_treatment(base)
        may_lack_the_option = treatment == "flagged" and self._may_lack_the_option()
        for candidate in (treatment, "withheld") if may_lack_the_option else (treatment,):
            key = self._key(base, candidate)
            if promote and not self.cache.baselines.get(key) and self.cache.promote(key):
                self.builder.progress.note("This tree was built as the head of a change, which is now the baseline.")
            if (cached := self._cached(candidate)) and (candidate == treatment or cached.flag == "unsupported"):
                self.builder.progress.note("The base is in the cache.")
                return cached
        outcome = self._build(base, treatment)
        if outcome.refused:
            self._refused(base)
            treatment = "withheld"
            outcome = self._build(base, treatment)
        if self._refusers:
            outcome = replace(outcome, flag="unsupported")
        self._store(self.cache.baselines, base, treatment, outcome)
        if self.handover:
            self.handover.bases.put(self._key(base, treatment), outcome)
        return outcome

    def _first_treatment(self, *recipes: Recipe) -> Treatment:
        for recipe in recipes:
            known = next(iter(self._toolchains.values()), None)
            self._toolchains[recipe.side] = self.builder.toolchain(recipe, known)
        for problem in {toolchain.problem for toolchain in self._toolchains.values() if toolchain.problem}:
            self.builder.progress.note(f"The compiler cannot be tried before the build. {problem}")
        if self.plan.gate.stabilize == "off":
            return "off"
        for recipe in recipes:
            if self._toolchains[recipe.side].takes_option is False:
                self._refused(recipe)
        return "withheld" if self._refusers else "flagged"

    def _refused(self, recipe: Recipe) -> None:
        self._refusers.add(recipe.side)
        if self.plan.gate.stabilize == "require":
            compiler = self._toolchains[recipe.side].identity or f"The compiler of the {recipe.side}"
            raise KernelbotError(
                f"{compiler} does not take {self.plan.gate.stabilize_option}, and `stabilize` is `require`. "
                "Use a compiler that does, or set `stabilize` to `auto`."
            )

    def _may_lack_the_option(self) -> bool:
        return self.plan.gate.stabilize == "auto" and self._toolchains["base"].takes_option is None

    def _lacked_the_option_before(self) -> bool:
        """Saves an unknown compiler the build that it would refuse, if it proves to be the base's compiler still."""
        if not self._may_lack_the_option() or self._toolchains["head"].takes_option or self._stored("flagged"):
            return False
        base = self._stored("withheld")
        if base is None or base.flag != "unsupported":
            return False
        head = self._build(self.plan.head, "withheld")
        if not head.has_another_compiler_than(base):
            self._refusers.add("base")
        return bool(self._refusers)

    def _both(self, treatment: Treatment) -> Measured:
        base = self._stored(treatment)
        if base is None:
            return self._build_both(treatment)
        head = self._build(self.plan.head, treatment)
        if not (head.failure or head.refused) and base.cached:
            if self._is_from_another_compiler(base, head):
                self.builder.progress.note("The cached base may be from another compiler than head.")
                return self._build_both(treatment)
            self.builder.progress.note("The base is in the cache.")
        return Measured(base, head, treatment)

    def _is_from_another_compiler(self, base: Measurement, head: Measurement) -> bool:
        identities = [toolchain.identity for toolchain in self._toolchains.values()]
        if not head.snapshot.kernels or (all(identities) and identities[0] != identities[1]):
            return False  # Head has nothing to compare, or changes the compiler on purpose.
        return base.has_another_compiler_than(head) or not ((base.compilers and head.compilers) or all(identities))

    def _build_both(self, treatment: Treatment) -> Measured:
        """Head comes first, since the base is of no use where head fails."""
        if not self.plan.gate.parallel:
            head = self._build(self.plan.head, treatment)
            base = None if head.failure or head.refused else self._build(self.plan.base, treatment)
            return Measured(base, head, treatment)
        stop = threading.Event()
        with ThreadPoolExecutor(1) as pool:
            try:
                building = pool.submit(self._build, self.plan.base, treatment, stop)
                head = self._build(self.plan.head, treatment)
                return Measured(None if head.failure or head.refused else building.result(), head, treatment)
            finally:
                stop.set()

    def _build(self, recipe: Recipe, treatment: Treatment, stop: threading.Event | None = None) -> Measurement:
        if (recipe.side, treatment) not in self._built:
            outcome = self.builder.build(recipe, self._toolchains[recipe.side], treatment, stop or threading.Event())
            self._built[recipe.side, treatment] = outcome
        return self._built[recipe.side, treatment]

    def _with_refusals(self, measured: Measured) -> Measured:
        """A side from which the option was withheld reads `unsupported`, unless it has another compiler."""
        if measured.treatment != "withheld":
            return measured
        base, head, _ = measured
        differ = base is not None and base.has_another_compiler_than(head)

        def settled(side: SideName, outcome: Measurement) -> Measurement:
            lacks = side in self._refusers or not (differ or self._toolchains[side].takes_option)
            return replace(outcome, flag="unsupported") if lacks else outcome

        return Measured(base and settled("base", base), settled("head", head), "withheld")

    def _stored(self, treatment: Treatment) -> Measurement | None:
        just_built = self.handover and self.handover.bases.get(self._key(self.plan.base, treatment))
        return just_built or self._cached(treatment)

    def _cached(self, treatment: Treatment) -> Measurement | None:
        outcome = self.cache and self.cache.baselines.get(self._key(self.plan.base, treatment))
        return replace(outcome, cached=True) if outcome else None

    def _store(self, shelf: Shelf, recipe: Recipe, treatment: Treatment, outcome: Measurement) -> None:
        if outcome.failure or outcome.cached:
            return
        try:
            shelf.put(self._key(recipe, treatment), outcome)
        except OSError as error:
            self.builder.progress.note(f"The {recipe.side} cannot be kept in {shelf.folder}: {error.strerror}.")

    def _key(self, recipe: Recipe, treatment: Treatment) -> str:
        return caching.key(recipe, self._toolchains[recipe.side], treatment)
