"""Brings a kept checkout to a commit, and builds head in it."""

import hashlib
import os
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Self

from msgspec.structs import replace

from kernelbot.builds import cache, logs
from kernelbot.builds.incremental import changes, checkouts
from kernelbot.builds.incremental import checkouts as state
from kernelbot.builds.incremental.changes import Doubts, is_document
from kernelbot.builds.incremental.checkouts import Placed, Slot, Slots, State, stamp
from kernelbot.builds.probe import Toolchain
from kernelbot.builds.products import A_YEAR_LATER, LONG_AGO, Leftovers, clear, is_binary, leads_to
from kernelbot.builds.progress import Progress
from kernelbot.builds.recipe import Measurement, Recipe
from kernelbot.git.folders import disk_use, files_under
from kernelbot.git.repository import GitError
from kernelbot.git.workspace import Blob, Checkout, Workspace
from kernelbot.model.text import counted
from kernelbot.source.files import is_source

_SECOND = 10**9

# What `mkdir`, `ln`, `git clone`, `git apply` and `patch` say when they run for a second time.
_MET_ITS_OWN_TRACES = re.compile("File exists|already exists|previously applied|Directory not empty")


def wanted_files(workspace: Workspace, recipe: Recipe) -> dict[str, Blob]:
    """Without the programs of the user's own build, which change with each run of it."""
    blobs, user = workspace.blobs(recipe.commit), workspace.user.root
    for file in workspace.untracked(recipe.commit):
        is_product = leads_to(file, (*recipe.settings.binaries, *recipe.own_binaries))
        if (is_product or not Path(file).suffix) and is_binary(user / file):
            del blobs[file]
    return blobs


@dataclass
class KeptCheckout:
    workspace: Workspace
    recipe: Recipe
    folder: Path
    state: State
    # Changed files that the build once wrote itself. They stay old, so that it may do so again.
    presumed_products: set[str] = field(default_factory=set)
    deleted: set[str] = field(default_factory=set)

    @classmethod
    def create(cls, workspace: Workspace, recipe: Recipe, folder: Path, wanted: Mapping[str, Blob], new: State) -> Self:
        kept = cls(workspace, recipe, folder, new)
        state.save(folder, new)
        earlier = clear(recipe, workspace.fill(kept.root, recipe.commit))
        kept.state = replace(
            new,
            files={path: kept._placed(path, blob) for path, blob in wanted.items()},
            products=tuple(os.path.relpath(path, kept.root) for path in earlier.products),
            cleared=earlier.cleared,
        )
        return kept

    @property
    def root(self) -> Path:
        return self.folder / "checkout"

    @property
    def checkout(self) -> Checkout:
        files = [path for path, placed in self.state.files.items() if not placed.blob.is_submodule]
        return Checkout(self.root, files, self.workspace.untracked(self.recipe.commit))

    @property
    def leftovers(self) -> Leftovers:
        return Leftovers(self.root, {self.root / path for path in self.state.products}, self.state.cleared)

    def update(self, wanted: Mapping[str, Blob]) -> set[str]:
        """Gives the paths that differ. Also puts back what the last build did to the commit's files."""
        state.save(self.folder, replace(self.state, sound=False))
        for job_file in self.folder.glob("kernelbot-*"):
            job_file.unlink()
        held, untracked = self.state.files, set(self.workspace.untracked(self.recipe.commit))
        changed = {path for path, blob in wanted.items() if path not in held or held[path].blob != blob}
        altered = {path for path in wanted if self._was_altered(path)}
        backdated = {
            path: (held[path].backdated if path in held else None) or LONG_AGO * _SECOND + 1
            for path in altered
            if (path in untracked or (path in held and held[path].backdated)) and os.path.lexists(self.root / path)
        }
        self.deleted, self.presumed_products = held.keys() - wanted.keys(), changed & backdated.keys()

        self.remove(self.deleted)
        self.workspace.fill(self.root, self.recipe.commit, only=changed | altered)
        for path, time in backdated.items():
            os.utime(self.root / path, ns=(time, time), follow_symlinks=False)
        files = {p: self._placed(p, blob) if p in changed or p in altered else held[p] for p, blob in wanted.items()}
        # A build that did not succeed may have left half a product of any file that it was given as new.
        new = changed | altered | self.state.unproven
        self.state = replace(self.state, files=files, unproven=self.state.unproven | changed)
        includers = changes.includers(self.root, changed) if changed else set()
        self.renew(((new | includers) & wanted.keys()) - backdated.keys())
        return changed | self.deleted

    def renew(self, paths: set[str]) -> None:
        """Makes them newer than every product, whatever the clock of the machine that built says."""
        if not paths:
            return
        clock = self.folder / "clock"
        clock.touch()
        now, newest = clock.stat().st_mtime_ns, max(self.products().values(), default=0)
        time = now if now > newest else newest + _SECOND
        untracked, files = set(self.workspace.untracked(self.recipe.commit)), dict(self.state.files)
        for path in paths & files.keys():
            if files[path].stamp and files[path].stamp == stamp(self.root / path):
                # An untracked file may have been generated from a tracked one, so it stays the older.
                own = time if path in untracked else time + 1000
                os.utime(self.root / path, ns=(own, own), follow_symlinks=False)
                files[path] = self._placed(path, files[path].blob)
        self.state = replace(self.state, files=files, unproven=self.state.unproven | paths)

    def remove(self, paths: Iterable[str]) -> None:
        for path in (self.root / each for each in paths):
            if path.parent.resolve().is_relative_to(self.root):  # A build may link a folder to one of the user's.
                path.unlink(missing_ok=True)

    def products(self) -> dict[str, int]:
        """The time of each file that a build has added."""
        found = files_under(self.root)
        return {path: status.st_mtime_ns for path, status in found if path not in self.state.files}

    def as_given(self, paths: Iterable[str]) -> set[str]:
        """Those that the build has left alone."""
        return {path for path in paths if not self._was_altered(path)}

    def _was_altered(self, path: str) -> bool:
        if path not in self.state.files:
            return os.path.lexists(self.root / path)
        given = self.state.files[path].stamp
        return given is not None and given != stamp(self.root / path)

    def _placed(self, path: str, blob: Blob) -> Placed:
        file = self.root / path
        if not (given := stamp(file)) or (file.is_dir() and not file.is_symlink()):
            return Placed(blob, None)
        return Placed(blob, given, given[0] if given[0] <= A_YEAR_LATER * _SECOND else None)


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
                return self._again(
                    KeptCheckout(self.workspace, self.recipe, folder, self._sound(checkouts.load(folder)))
                )
            self.progress.note("Its checkout is kept, and this first build is a full one.")
        except _Unfit as reason:
            self.progress.note(f"The kept checkout starts afresh, because {reason}.")
        new = State(
            repository=str(self.workspace.user.root),
            manner=self.recipe.manner,
            environment=checkouts.environment(),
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
        if built.usable and (missed := changes.not_compiled(kept.state.unproven, earlier, kept.products())):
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
        behind = changes.behind_their_modules(kept.root, kept.products(), kept.state.proven_until)
        return behind & kept.state.files.keys()

    def _run(self, kept: KeptCheckout) -> Measurement:
        """Until this returns, the saved state says that the checkout is not sound."""
        try:
            return self.run(kept.checkout, kept.leftovers)
        except KeyboardInterrupt:
            # The build has had time to tidy up. A batch job may still be ending.
            if not self.recipe.settings.launcher:
                with suppress(OSError):
                    checkouts.save(kept.folder, kept.state)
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
            checkouts.save(kept.folder, replace(known, size=disk_use(kept.folder)))
        return built

    @cached_property
    def _wanted(self) -> dict[str, Blob]:
        return wanted_files(self.workspace, self.recipe)
