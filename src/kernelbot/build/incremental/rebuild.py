"""From a recipe for head to a measurement, in the checkout that is kept for its settings, toolchain and treatment."""

import hashlib
import re
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import cached_property

from msgspec.structs import replace

from kernelbot.build import cache, logs
from kernelbot.build.incremental import dependents, state
from kernelbot.build.incremental.checkout import KeptCheckout, wanted_files
from kernelbot.build.incremental.doubts import Doubts, is_document
from kernelbot.build.incremental.slots import Slot, Slots
from kernelbot.build.incremental.state import State, stamp
from kernelbot.build.leftovers import Leftovers
from kernelbot.build.measurement import Measurement
from kernelbot.build.probe import Toolchain
from kernelbot.build.progress import Progress
from kernelbot.build.recipe import Recipe
from kernelbot.build.sources.files import is_source
from kernelbot.git.folders import disk_use
from kernelbot.git.repository import GitError
from kernelbot.git.workspace import Blob, Checkout, Workspace
from kernelbot.model.wording import counted

# What `mkdir`, `ln`, `git clone`, `git apply` and `patch` say when they run for a second time.
_MET_ITS_OWN_TRACES = re.compile("File exists|already exists|previously applied|Directory not empty")


class _Unfit(Exception):
    """The kept checkout cannot be trusted with this build. The message is a clause for the user."""


@dataclass
class Rebuild:
    slots: Slots
    workspace: Workspace
    recipe: Recipe
    toolchain: Toolchain
    progress: Progress
    run: Callable[[Checkout, Leftovers], Measurement]  # Builds, and reads the binaries.

    def measurement(self) -> Measurement | None:
        """None where no checkout can be kept for this run."""
        with ExitStack() as lock:
            try:
                slot = self.slots.named(self._slot_name())
                if not lock.enter_context(slot.held()):
                    self.progress.note("Another run is using the kept checkout, so this one builds in a new one.")
                    return None
                built = self._in(slot)
            except OSError as error:
                self.progress.note(f"No checkout can be kept in {self.slots.folder}: {error.strerror}.")
                return None
        self.slots.trim()
        return replace(built, incremental=True)

    def _slot_name(self) -> str:
        """A build tool sees neither a flag that arrives by the environment nor a compiler that was replaced."""
        # Of an unknown compiler, only the way to it can be told apart. That may lead into the probe's checkout.
        probed = rf"{re.escape(str(self.workspace.folder))}/[^/]+"
        ways = [] if self.toolchain.identity else [re.sub(probed, "", way) for _, way in self.toolchain.search_paths]
        inputs = (self.workspace.user.root, self.slots.work_folder, ways, cache.build_key(self.recipe, self.toolchain))
        return hashlib.sha256(repr(inputs).encode()).hexdigest()[:32]

    def _in(self, slot: Slot) -> Measurement:
        try:
            if folder := slot.folder:
                return self._again(KeptCheckout(self.workspace, self.recipe, folder, self._sound(state.load(folder))))
            self.progress.note("Its checkout is kept, and this first build is a full one.")
        except _Unfit as reason:
            self.progress.note(f"The kept checkout starts afresh, because {reason}.")
        new = State(
            repository=str(self.workspace.user.root),
            manner=self.recipe.manner,
            environment=state.environment(),
            option=self.recipe.settings.stabilize_option,
            toolchain=None if self.toolchain.takes_option is None else self.toolchain,
        )
        kept = KeptCheckout.create(self.workspace, self.recipe, slot.emptied(self.slots.work_folder), self._wanted, new)
        return self._recorded(kept, self._run(kept))

    def _sound(self, known: State | None) -> State:
        if not (known and known.sound):
            raise _Unfit("its last build was killed, or none has succeeded")
        if self.recipe.take != "first":
            raise _Unfit("something outside the repository has changed")
        return known

    def _again(self, kept: KeptCheckout) -> Measurement:
        """Raises _Unfit."""
        changed = self._update(kept)
        self.progress.note(f"The kept checkout is used again: {counted(len(changed), 'file')} changed.")
        inputs = {path for path in kept.state.unproven | kept.deleted if not is_document(path)}
        binaries = {path: stamp(kept.root / path) for path in kept.state.binaries}
        # Only making a binary again proves that the build still makes it. An only one is linked again in any case.
        if inputs and (len(binaries) == 1 or not all(map(is_source, inputs))):
            kept.remove(binaries)
        earlier = kept.products()
        built = self._run(kept)

        untouched = {path for path, before in binaries.items() if before and before == stamp(kept.root / path)}
        is_doubtful = not built.failure and (built.logged or (inputs and untouched == binaries.keys()))
        overlooked = kept.as_given(kept.presumed_products) | self._behind_their_modules(kept)
        if (overlooked or (untouched and is_doubtful)) and not logs.was_cut_short(built.failure):
            self.progress.note("The build tool may have overlooked a dependency, so it is told of it and run again.")
            # A step that failed unseen may have left half a product, which would now pass for finished.
            kept.renew(overlooked | set(kept.state.unproven if built.logged else ()))
            kept.remove(untouched if is_doubtful else ())
            built = self._run(kept)

        if built.failure and _MET_ITS_OWN_TRACES.search("\n".join(built.failure.log)):
            raise _Unfit("the build fails on what it left the last time. Let it run twice, as `mkdir -p` does")
        ended_well = not built.logged and (not built.failure or built.failure.cause == "unreadable")
        if ended_well and (lost := min((path for path in binaries if not stamp(kept.root / path)), default=None)):
            raise _Unfit(f"the build did not make {lost} again")
        if built.usable and (missed := dependents.not_compiled(kept.state.unproven, earlier, kept.products())):
            raise _Unfit(f"the build did not compile {missed[0]} again. Give its rules their prerequisites")
        return self._recorded(kept, built)

    def _update(self, kept: KeptCheckout) -> set[str]:
        untracked, store = self.workspace.untracked(self.recipe.commit), self.workspace.store
        if doubt := Doubts(kept.root, kept.state, self._wanted, set(untracked), store, self.recipe.settings).first():
            raise _Unfit(doubt)
        try:
            return kept.update(self._wanted)
        except (GitError, OSError) as error:
            raise _Unfit("it is damaged") from error

    def _behind_their_modules(self, kept: KeptCheckout) -> set[str]:
        behind = dependents.behind_their_modules(kept.root, kept.products(), kept.state.proven_until)
        return behind & kept.state.files.keys()

    def _run(self, kept: KeptCheckout) -> Measurement:
        """Until this returns, the saved state says that the checkout is not sound."""
        try:
            return self.run(kept.checkout, kept.leftovers)
        except KeyboardInterrupt:
            # The build has had time to tidy up. A batch job may still be ending.
            if not self.recipe.settings.launcher:
                with suppress(OSError):
                    state.save(kept.folder, kept.state)
            raise

    def _recorded(self, kept: KeptCheckout, built: Measurement) -> Measurement:
        known = kept.state
        earlier = (warning for warning in known.serialized if warning.file not in known.unproven)
        built = replace(built, serialized=tuple(dict.fromkeys((*earlier, *built.serialized))))
        if logs.was_cut_short(built.failure):
            known = replace(known, sound=False)
        elif built.usable:
            known = replace(
                known,
                sound=True,
                unproven=known.unproven if built.logged else frozenset(),
                proven_until=max(kept.products().values(), default=0),
                binaries=tuple(binary.path for binary in built.snapshot.binaries),
                serialized=built.serialized,
            )
        with suppress(OSError):  # The next run then starts afresh.
            state.save(kept.folder, replace(known, size=disk_use(kept.folder)))
        return built

    @cached_property
    def _wanted(self) -> dict[str, Blob]:
        return wanted_files(self.workspace, self.recipe)
