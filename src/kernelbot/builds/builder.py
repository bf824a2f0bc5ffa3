"""Builds one side in a checkout of its own, and reads what it made."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from kernelbot.binary import objects
from kernelbot.builds import logs, products, provenance, stabilize
from kernelbot.builds.incremental.checkouts import Slots
from kernelbot.builds.incremental.rebuild import Rebuild
from kernelbot.builds.probe import Toolchain, probe
from kernelbot.builds.products import Leftovers
from kernelbot.builds.progress import Progress, clock
from kernelbot.builds.recipe import Measurement, Recipe
from kernelbot.builds.shell.commands import Commands
from kernelbot.git.repository import GitError, Repository
from kernelbot.git.workspace import Checkout, Workspace
from kernelbot.model.errors import BadInput
from kernelbot.model.result import Failure
from kernelbot.model.snapshot import Snapshot
from kernelbot.model.text import counted
from kernelbot.source.mapping import Sources


@dataclass(frozen=True)
class Builder:
    workspace: Workspace
    users_checkout: Path  # No build may take its sources from there.
    log_folder: Path
    progress: Progress
    kept: Slots | None = None  # For `--incremental`.
    read: Callable[[Recipe, Leftovers], Measurement] = products.read  # `init --try` has yet to find the binaries.

    def toolchain(self, recipe: Recipe, known: Toolchain | None = None) -> Toolchain:
        """Probes in a checkout of its own, so that the build meets none of the traces that `setup` leaves."""
        settings = recipe.settings
        if self.kept and known is None and settings.stabilize != "off":
            known = self.kept.last_toolchain(settings.stabilize_option)
        if not settings.setup and "/" not in (settings.compiler or ""):
            return probe(settings, self.workspace.store.root, known)
        try:
            with self.workspace.checkout(recipe.commit, recipe.side) as checkout:
                return probe(settings, checkout.root, known)
        except GitError:
            return Toolchain()  # The build will report it.

    def build(self, recipe: Recipe, toolchain: Toolchain, stop: threading.Event) -> Measurement:
        log = self.log_folder / f"{recipe.side}.log"
        self.progress.note(f"Building the {recipe.side} {recipe.manner}. Log: {log}")
        began = time.monotonic()
        try:
            built = self._built(Commands(recipe, log, self.progress, stop), toolchain)
        except GitError as error:
            built = Measurement(failure=Failure("unknown", f"it could not be checked out: {error}".removesuffix(".")))
        self.progress.note(f"The {recipe.side} {_told(built)} ({clock(time.monotonic() - began)}).")
        if built.refused and not toolchain.compiler:
            self.progress.note("Set `compiler`, and kernelbot finds that out without a build.")
        return built

    def _built(self, commands: Commands, toolchain: Toolchain) -> Measurement:
        recipe, run = commands.recipe, partial(self._build_in, commands, toolchain)
        # To confirm a figure is to get it again from nothing.
        if self.kept and recipe.side == "head" and recipe.take != "confirming":
            rebuild = Rebuild(self.kept, self.workspace, recipe, toolchain, self.progress, run)
            if built := rebuild.measurement():
                return built
        with self.workspace.checkout(recipe.commit, recipe.side) as checkout:
            return run(checkout, products.clear(recipe, checkout))

    def _build_in(
        self, commands: Commands, toolchain: Toolchain, checkout: Checkout, earlier: Leftovers
    ) -> Measurement:
        recipe, root = commands.recipe, checkout.root
        settings, option = recipe.settings, recipe.settings.stabilize_option
        texts = [settings.setup or "", settings.build or "", *toolchain.variables]
        passes_the_flag = stabilize.is_passed(option, Repository(root), texts)

        log, failure = commands.run(root, option if recipe.treatment == "flagged" else None)

        sources, built = Sources(checkout), Measurement()
        logged = None if failure else _tidied(logs.hidden_error(log, sources.locate), root)
        try:
            if failure is None:
                read = self.read(recipe, earlier)
                snapshot = sources.mapped(read.snapshot)
                command = provenance.spelt_out(settings.build or "", toolchain.variables)
                provenance.check(snapshot, checkout, self.users_checkout, command, log)
                built = replace(read, snapshot=snapshot, code_objects=self._archived(root, snapshot))
        except BadInput as error:
            failure = Failure("unreadable", str(error).removesuffix("."))
        if failure:
            explained = sources.placed(logs.explain(failure, log, sources.locate))
            built = Measurement(failure=_tidied(logs.blamed(explained, root), root))
        serialized = logs.serialized_loops(log, sources.locate)
        built = replace(built, logged=logged, project_flag=passes_the_flag, serialized=serialized)
        if recipe.treatment != "flagged":
            return replace(built, flag="off" if recipe.treatment == "off" else "not-applied")
        state = stabilize.proved_state(built.snapshot, option)
        return replace(built, flag=state, refused=state != "applied" and logs.shows_refusal(log, root, option))

    def _archived(self, root: Path, snapshot: Snapshot) -> str | None:
        """The code objects outlast the checkout, since only pairing tells which of them are worth reading."""
        archive = self.workspace.folder / f"{root.parent.name}.code"
        try:
            objects.store(root, snapshot, archive)
        except OSError as error:
            self.progress.note(f"The machine code cannot be kept: {error.strerror}.")
            return None
        return str(archive)


def _tidied(failure: Failure | None, root: Path) -> Failure | None:
    """The checkout is gone by the time that anyone reads this."""
    if failure is None:
        return None
    summary, *log = (text.replace(f"{root}/", "") for text in (failure.summary, *failure.log))
    return replace(failure, summary=summary, log=tuple(log))


def _told(built: Measurement) -> str:
    if built.refused:
        return "has a linker that does not know the flag"
    return "failed" if built.failure else f"has {counted(len(built.snapshot.kernels), 'kernel')}"
