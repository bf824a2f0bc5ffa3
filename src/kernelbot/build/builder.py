"""Builds one side in a fresh checkout, and reads what it made."""

import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from kernelbot.build import logs, products, stabilize
from kernelbot.build.measurement import Measurement, Treatment
from kernelbot.build.probe import Toolchain, probe
from kernelbot.build.progress import Progress, clock
from kernelbot.build.recipe import Recipe
from kernelbot.build.shell.commands import Commands
from kernelbot.build.sources.mapping import Sources
from kernelbot.git.repository import GitError, Repository
from kernelbot.git.workspace import Checkout, Workspace, remove
from kernelbot.model.errors import BadInput
from kernelbot.model.result import Failure


@dataclass(frozen=True)
class Builder:
    workspace: Workspace
    log_folder: Path
    progress: Progress
    _logs_begun: set[Path] = field(default_factory=set)

    def toolchain(self, recipe: Recipe, known: Toolchain | None = None) -> Toolchain:
        """Probes in a checkout of its own, so that the build meets none of the traces that `setup` leaves."""
        settings = recipe.settings
        if not settings.setup and "/" not in (settings.compiler or ""):
            return probe(settings, self.workspace.store.root, known)
        try:
            with self._checkout(recipe) as checkout:
                return probe(settings, checkout.root, known)
        except GitError:
            return Toolchain()  # The build will report it.

    def build(self, recipe: Recipe, toolchain: Toolchain, treatment: Treatment, stop: threading.Event) -> Measurement:
        log = self.log_folder / f"{recipe.side}.log"
        if log not in self._logs_begun:  # Further builds of this side in this run add to it.
            self._logs_begun.add(log)
            log.unlink(missing_ok=True)
        with_or_without = "with" if treatment == "flagged" else "without"
        self.progress.note(f"Building the {recipe.side} {with_or_without} the stabilizing flag. Log: {log}")
        began = time.monotonic()
        try:
            with self._checkout(recipe) as checkout:
                outcome = _build_in(checkout, Commands(recipe, log, self.progress, stop), toolchain, treatment)
        except GitError as error:
            outcome = Measurement(failure=Failure("unknown", f"it could not be checked out: {error}".removesuffix(".")))
        self.progress.note(f"The {recipe.side} {_told(outcome)} ({clock(time.monotonic() - began)}).")
        if outcome.refused and not toolchain.compiler:
            self.progress.note("Set `compiler`, and kernelbot finds that out without a build.")
        return outcome

    @contextmanager
    def _checkout(self, recipe: Recipe) -> Iterator[Checkout]:
        folder = Path(tempfile.mkdtemp(prefix=f"{recipe.side}-", dir=self.workspace.folder))
        try:
            yield self.workspace.check_out(recipe.commit, folder / "checkout")
        finally:
            remove(folder)


def _build_in(checkout: Checkout, commands: Commands, toolchain: Toolchain, treatment: Treatment) -> Measurement:
    settings, root = commands.recipe.settings, checkout.root
    option = settings.stabilize_option
    texts = [settings.setup or "", settings.build or "", *toolchain.variables]
    project_flag = stabilize.project_passes(option, Repository(root), texts)
    leftovers = products.age_leftovers(commands.recipe, checkout)

    log, failure = commands.run(root, option if treatment == "flagged" else None)

    sources = Sources(checkout)
    outcome = Measurement(project_flag=project_flag, serialized=logs.serialized_loops(log, sources.locate))
    if failure is None:
        try:
            outcome = replace(outcome, snapshot=sources.mapped(products.read(commands.recipe, root, leftovers)))
        except BadInput as error:
            failure = Failure("unreadable", str(error).removesuffix("."))
    if failure:
        outcome = replace(outcome, failure=_relative(sources.placed(logs.explain(failure, log, sources.locate)), root))
    if treatment != "flagged":
        return replace(outcome, flag="off" if treatment == "off" else "not-applied")
    state = stabilize.proved_state(outcome.snapshot, option)
    return replace(outcome, flag=state, refused=state != "applied" and logs.shows_refusal(log, root, option))


def _relative(failure: Failure, root: Path) -> Failure:
    """The checkout is gone by the time that anyone reads this."""
    summary, *log = (text.replace(f"{root}/", "") for text in (failure.summary, *failure.log))
    return replace(failure, summary=summary, log=tuple(log))


def _told(outcome: Measurement) -> str:
    if outcome.refused:
        return "has a linker that does not know the flag"
    if outcome.failure:
        return "failed"
    count = len(outcome.snapshot.kernels)
    return f"has {count:,} kernel{'' if count == 1 else 's'}"
