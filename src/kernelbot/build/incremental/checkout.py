"""A kept checkout: brings it to a commit, and gives its files the times that tell a build tool what changed."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from msgspec.structs import replace

from kernelbot.build import leftovers, patterns
from kernelbot.build.incremental import dependents, state
from kernelbot.build.incremental.state import Placed, State, stamp
from kernelbot.build.leftovers import Leftovers
from kernelbot.build.recipe import Recipe
from kernelbot.git.folders import files_under
from kernelbot.git.workspace import Blob, Checkout, Workspace

_SECOND = 10**9


def wanted_files(workspace: Workspace, recipe: Recipe) -> dict[str, Blob]:
    """Without the programs of the user's own build, which change with each run of it."""
    blobs, user = workspace.blobs(recipe.commit), workspace.user.root
    for file in workspace.untracked(recipe.commit):
        is_product = patterns.leads_to(file, (*recipe.settings.binaries, *recipe.own_binaries))
        if (is_product or not Path(file).suffix) and patterns.is_binary(user / file):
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
        earlier = leftovers.clear(recipe, workspace.fill(kept.root, recipe.commit))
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
            path: (held[path].backdated if path in held else None) or leftovers.LONG_AGO * _SECOND + 1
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
        includers = dependents.includers(self.root, changed) if changed else set()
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
        return Placed(blob, given, given[0] if given[0] <= leftovers.A_YEAR_LATER * _SECOND else None)
