"""Brings a kept checkout to a commit, and builds head in it."""

import hashlib
import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

from msgspec.structs import replace

from kernelbot.builds import cache, logs, products, record, trees
from kernelbot.builds.incremental import changes
from kernelbot.builds.incremental.changes import Dependencies
from kernelbot.builds.incremental.checkouts import CheckoutState, GivenFile, Slot, Slots, stamp
from kernelbot.builds.probe import Toolchain
from kernelbot.builds.products import Leftovers
from kernelbot.builds.progress import Progress
from kernelbot.builds.recipe import Measurement, Recipe
from kernelbot.builds.shell import environment
from kernelbot.builds.shell.job import Stopped
from kernelbot.git.folders import disk_use, files_under
from kernelbot.git.repository import GitError
from kernelbot.git.workspace import Blob, Checkout, Workspace
from kernelbot.model.record import CompilerRecord
from kernelbot.model.result import Diagnostic
from kernelbot.model.text import counted

_SECOND = 10**9
_MOST_RUNS = 4  # Of the build tool, for one change.


class _Unfit(Exception):
    """The kept checkout cannot be trusted with this build. The message is a clause for the user."""


@dataclass
class Rebuild:
    slots: Slots
    workspace: Workspace
    recipe: Recipe
    toolchain: Toolchain
    progress: Progress
    run: Callable[
        [Checkout, Leftovers, CompilerRecord], tuple[Measurement, CompilerRecord]
    ]  # Builds, and reads the binaries.
    from_nothing: Callable[[], Measurement]  # Does so in a checkout that is not kept.

    def measurement(self) -> Measurement:
        if built := self._in_its_slot():
            self.slots.trim()
        return built or self.from_nothing()

    def _in_its_slot(self) -> Measurement | None:
        """None where no checkout can be kept for this run."""
        with ExitStack() as lock:
            try:
                slot = self.slots.named(self._key(self.toolchain))
                if lock.enter_context(slot.held()):
                    return self._in(slot)
                self.progress.note("Another run is using the kept checkout, so this one builds in a new one.")
            except OSError as error:
                self.progress.note(f"No checkout can be kept in {self.slots.folder}: {error.strerror}.")
        return None

    def _key(self, toolchain: Toolchain) -> str:
        """A build tool sees neither a flag that arrives by the environment nor a compiler that was replaced."""
        inputs = (self.workspace.user.root, self.slots.work_folder, cache.build_key(self.recipe, toolchain))
        return hashlib.sha256(repr(inputs).encode()).hexdigest()[:32]

    def _in(self, slot: Slot) -> Measurement:
        try:
            if folder := slot.folder:
                return self._again(KeptCheckout(self.workspace, self.recipe, folder, self._sound(slot.state(), folder)))
            if reason := self._other_toolchain():
                raise _Unfit(reason)
            self.progress.note("Its checkout is kept, and this first build is a full one.")
        except _Unfit as reason:
            self.progress.note(f"The kept checkout starts afresh, because {reason}.")
        new = CheckoutState(
            repository=str(self.workspace.user.root),
            manner=self.recipe.manner,
            recipe_key=self._key(Toolchain()),
            option=self.recipe.settings.stabilize_option,
            toolchain=self.toolchain._replace(problem=None, program=None, search_paths=()),
        )
        kept = KeptCheckout.create(self.workspace, self.recipe, slot.emptied(self.slots.work_folder), self._wanted, new)
        return self._recorded(kept, *self._run(kept, CompilerRecord()))

    def _other_toolchain(self) -> str | None:
        """How this run differs from the last one of the same commands."""
        states = (state for state in self.slots.states() if state.recipe_key == self._key(Toolchain()))
        if not (last := next((state.toolchain for state in states), None)):
            return None
        names = environment.differing(last.variables, self.toolchain.variables)
        return f"{environment.named(names)} changed" if names else "the compiler changed"

    def _sound(self, known: CheckoutState | None, folder: Path) -> CheckoutState:
        if not (known and known.sound) or (folder / trees.SET_ASIDE).exists():
            raise _Unfit("its last run was killed, or no build has succeeded in it")
        if self.recipe.take != "first":
            raise _Unfit("something outside the repository has changed")
        for path, digest in known.outside.items():
            if record.digest(Path(path)) != digest:
                raise _Unfit(f"{path} changed")
        return known

    def _again(self, kept: "KeptCheckout") -> Measurement:
        """Raises _Unfit."""
        told = self._update(kept)
        binaries = {path: stamp(kept.root / path) for path in kept.state.binaries}
        # Only making a binary again proves that the build still makes it. An only one is linked again in any case.
        if kept.state.unproven and len(binaries) == 1:
            kept.remove(binaries)
        followed = _Followed(kept)
        warnings: tuple[Diagnostic, ...] = ()
        for _ in range(_MOST_RUNS):
            built, latest = self._run(kept, followed.record)
            built = replace(built, serialized=(warnings := warnings + built.serialized))
            if logs.was_cut_short(built.failure):
                return self._recorded(kept, built, followed.record)
            if not built.usable or built.logged:
                return self._retried(kept)
            overlooked = followed.overlooked(latest, told)
            is_unlinked = kept.state.unproven and all(stamp(kept.root / path) == was for path, was in binaries.items())
            if not (overlooked or is_unlinked):
                followed.check()
                if lost := min((path for path in binaries if not stamp(kept.root / path)), default=None):
                    raise _Unfit(f"the build did not make {lost} again")
                return self._recorded(kept, built, followed.record)
            self.progress.note("The build tool has overlooked a dependency, so it is told of it and run again.")
            kept.state = replace(kept.state, unproven=kept.state.unproven | (overlooked & kept.state.files.keys()))
            kept.renew(told := overlooked)
            kept.remove(binaries if is_unlinked else ())
        raise _Unfit("the build does not settle")

    def _update(self, kept: "KeptCheckout") -> set[str]:
        """Gives the files that were made to look new."""
        held, dependencies = kept.state.files, Dependencies(kept.state.record, kept.root)
        before = {path: given.blob for path, given in held.items()}
        changed = {path for path, _ in before.items() ^ self._wanted.items()}
        inputs = changed - (changes.inert(changed, kept.root, self.recipe.settings) - dependencies.files)
        for path in sorted(inputs):
            # A source that came with a build that failed is in no record, and is still new.
            is_new = path in kept.state.unproven and path not in dependencies.files
            if doubt := dependencies.doubt(path, None if is_new else before.get(path), self._wanted.get(path)):
                raise _Unfit(doubt)
            if product := dependencies.unseen_reader(path, held, self.recipe.settings):
                raise _Unfit(f"{path} changed, and no record says what {product} was made from")
        try:
            renewed = kept.update(self._wanted, inputs, dependencies)
        except (GitError, OSError) as error:
            raise _Unfit("it is damaged") from error
        self.progress.note(f"The kept checkout is used again: {counted(len(changed), 'file')} changed.")
        return renewed

    def _retried(self, kept: "KeptCheckout") -> Measurement:
        """The fault may be in what an earlier build left. If it is the change's, the checkout stays of use."""
        kept.save()
        self.progress.note("The build failed in the kept checkout, so it is tried again from nothing.")
        built = self.from_nothing()
        if built.usable and not built.logged:
            self.progress.note("It fails only on what it left the last time. Let it run twice, as `mkdir -p` does.")
            kept.state = replace(kept.state, sound=False)
            kept.save()
        return built

    def _run(self, kept: "KeptCheckout", earlier: CompilerRecord) -> tuple[Measurement, CompilerRecord]:
        """Until `kept` is saved again, the saved state says that the checkout is not sound."""
        try:
            return self.run(kept.checkout, kept.leftovers, earlier)
        except (KeyboardInterrupt, Stopped):
            # The build has had time to tidy up. A batch job may still be ending.
            if not self.recipe.settings.launcher:
                kept.save()
            raise

    def _recorded(self, kept: "KeptCheckout", built: Measurement, whole: CompilerRecord) -> Measurement:
        known = kept.state
        earlier = (warning for warning in known.serialized if warning.file not in known.unproven)
        built = replace(built, serialized=tuple(dict.fromkeys((*earlier, *built.serialized))), incremental=True)
        kept.state = replace(
            known,
            sound=built.usable and not built.logged,  # A step that failed unseen may have left half a product.
            size=disk_use(kept.folder),
            unproven=frozenset(),
            record=replace(whole, device_bitcode=()),
            digests=kept.digests(whole),
            outside=record.outside(whole, kept.root),
            binaries=tuple(binary.path for binary in built.snapshot.binaries),
            serialized=built.serialized,
        )
        kept.save()
        return built

    @cached_property
    def _wanted(self) -> dict[str, Blob]:
        """Without the programs of the user's own build, which change with each run of it."""
        blobs, patterns = self.workspace.blobs(self.recipe.commit), self.recipe.all_binaries
        for file in self.workspace.untracked(self.recipe.commit):
            is_product = products.leads_to(file, patterns) or not Path(file).suffix
            if is_product and products.is_binary(self.workspace.user.root / file):
                del blobs[file]
        return blobs


class _Followed:
    """Holds each run of the build tool against the record: whatever read a changed file must be compiled again."""

    def __init__(self, kept: "KeptCheckout") -> None:
        self.record = kept.state.record
        self._kept, self._digests, self._first = kept, kept.state.digests, Dependencies(self.record, kept.root)
        self._unread = set(kept.state.unproven)
        self._due = self._first.readers(self._unread)
        self._outdated = {path: stamp(kept.root / path) for path in self._first.generated_from(self._unread)}

    def overlooked(self, latest: CompilerRecord, told: set[str]) -> set[str]:
        """The sources that this run should have compiled, and those that they reach. Raises _Unfit."""
        root, given = self._kept.root, self._kept.state.files
        before, now = Dependencies(self.record, root), Dependencies(latest, root)
        self.record = record.merged(self.record, latest)
        earlier, self._digests = self._digests, self._kept.digests(self.record)
        moved = {path for path, digest in earlier.items() if self._digests.get(path) != digest}
        compiled = {source for source, jobs in now.jobs.items() if jobs >= self._first.jobs[source]}
        by_text = (self._due | before.readers(path for path in moved if not changes.is_module(path))) - compiled
        # To touch a generated source would keep it from being generated again.
        if missed := min((source for source in by_text if source in told or source not in given), default=None):
            raise _Unfit(f"the build did not compile {missed} again. Give its rules their prerequisites")
        self._due = before.with_module_users(by_text | (before.readers(moved) - compiled))
        self._unread -= now.files
        return self._due

    def check(self) -> None:
        """Raises _Unfit."""
        for path, before in self._outdated.items():
            if before and stamp(self._kept.root / path) == before:
                raise _Unfit(f"the build did not generate {path} again. Give its rule its prerequisites")
        if self._unread:
            raise _Unfit(f"{min(self._unread)} changed, and no compiler read it")
        if lost := self._first.modules - Dependencies(self.record, self._kept.root).modules:
            raise _Unfit(f"no source makes {min(lost)} any more, and the file would stay")


@dataclass
class KeptCheckout:
    """Gives its files the times that tell a build tool what changed."""

    workspace: Workspace
    recipe: Recipe
    folder: Path
    state: CheckoutState

    @classmethod
    def create(
        cls, workspace: Workspace, recipe: Recipe, folder: Path, wanted: Mapping[str, Blob], new: CheckoutState
    ) -> Self:
        kept = cls(workspace, recipe, folder, new)
        new.save(folder)
        earlier = products.clear(recipe, workspace.fill(kept.root, recipe.commit))
        kept.state = replace(
            new,
            files={path: kept._given(path, blob) for path, blob in wanted.items()},
            products=tuple(os.path.relpath(path, kept.root) for path in earlier.products),
            cleared=earlier.cleared,
        )
        return kept

    @property
    def root(self) -> Path:
        return self.folder / "checkout"

    @property
    def checkout(self) -> Checkout:
        files = [path for path, given in self.state.files.items() if not given.blob.is_submodule]
        return Checkout(self.root, files, self.workspace.untracked(self.recipe.commit))

    @property
    def leftovers(self) -> Leftovers:
        return Leftovers(self.root, {self.root / path for path in self.state.products}, self.state.cleared)

    def save(self) -> None:
        with suppress(OSError):  # The next run then starts afresh.
            self.state.save(self.folder)

    def digests(self, whole: CompilerRecord) -> dict[str, str]:
        inside = (path for path in Dependencies(whole, self.root).files if not path.startswith("/"))
        return {path: record.digest(self.root / path) for path in inside}

    def update(self, wanted: Mapping[str, Blob], inputs: set[str], dependencies: Dependencies) -> set[str]:
        """Also puts back what the last build did to the commit's files. Gives those that now look new."""
        replace(self.state, sound=False).save(self.folder)
        held, untracked = self.state.files, set(self.workspace.untracked(self.recipe.commit))
        changed = {path for path, blob in wanted.items() if path not in held or held[path].blob != blob}
        altered = {path for path in wanted if self._was_altered(path)}
        # Files that the build once wrote itself stay old, so that it may do so again.
        backdated = {
            path: (held[path].backdated if path in held else None) or products.LONG_AGO * _SECOND + 1
            for path in altered
            if (path in untracked or (path in held and held[path].backdated)) and os.path.lexists(self.root / path)
        }
        self.remove(held.keys() - wanted.keys())
        self.workspace.fill(self.root, self.recipe.commit, only=changed | altered)
        for path, time in backdated.items():
            os.utime(self.root / path, ns=(time, time), follow_symlinks=False)
        files = {p: self._given(p, blob) if p in changed or p in altered else held[p] for p, blob in wanted.items()}
        # A build that did not succeed may have left half a product of any file that it was given as new.
        unproven = self.state.unproven | inputs
        self.state = replace(self.state, files=files, unproven=unproven)
        new = ((altered | unproven | dependencies.readers(unproven)) & wanted.keys()) - backdated.keys()
        self.renew(new)
        return new

    def renew(self, paths: set[str]) -> None:
        """Makes them newer than every product, whatever the clock of the machine that built says."""
        if not paths:
            return
        clock = self.folder / "clock"
        clock.touch()
        made = (status.st_mtime_ns for path, status in files_under(self.root) if path not in self.state.files)
        now, newest = clock.stat().st_mtime_ns, max(made, default=0)
        time = now if now > newest else newest + _SECOND
        untracked, files = set(self.workspace.untracked(self.recipe.commit)), dict(self.state.files)
        for path in filter(self._is_inside, paths):
            is_as_given = path in files and not self._was_altered(path)
            # An untracked file may have been generated from a tracked one, so it stays the older.
            own = time if path in untracked else time + 1000
            with suppress(FileNotFoundError):
                os.utime(self.root / path, ns=(own, own), follow_symlinks=False)
            if is_as_given:
                files[path] = self._given(path, files[path].blob)
        self.state = replace(self.state, files=files)

    def remove(self, paths: Iterable[str]) -> None:
        for path in filter(self._is_inside, paths):
            (self.root / path).unlink(missing_ok=True)

    def _is_inside(self, path: str) -> bool:
        """A build may link a folder to one of the user's."""
        return (self.root / path).parent.resolve().is_relative_to(self.root)

    def _was_altered(self, path: str) -> bool:
        if path not in self.state.files:
            return os.path.lexists(self.root / path)
        given = self.state.files[path].stamp
        return given is not None and given != stamp(self.root / path)

    def _given(self, path: str, blob: Blob) -> GivenFile:
        file = self.root / path
        if not (given := stamp(file)) or (file.is_dir() and not file.is_symlink()):
            return GivenFile(blob, None)
        return GivenFile(blob, given, given[0] if given[0] <= products.A_YEAR_LATER * _SECOND else None)
