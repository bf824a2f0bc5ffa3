"""Builds one side in a checkout of its own, and reads what it made."""

import dataclasses
import secrets
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from kernelbot.binary import objects
from kernelbot.builds import logs, products, provenance, record, stabilize, trees
from kernelbot.builds.compiler_cache.hooks import Hooks
from kernelbot.builds.compiler_cache.store import CompilerCache
from kernelbot.builds.fixed_checkout import fixed_root
from kernelbot.builds.incremental.checkouts import Slots
from kernelbot.builds.incremental.rebuild import Rebuild
from kernelbot.builds.probe import Toolchain, probe
from kernelbot.builds.products import Leftovers
from kernelbot.builds.progress import Progress, clock
from kernelbot.builds.recipe import Measurement, Recipe
from kernelbot.builds.record import Recorder
from kernelbot.builds.shell.commands import Commands, Instruments, StepResult
from kernelbot.builds.shipped import DeviceLinks
from kernelbot.git.folders import scratch_folder
from kernelbot.git.repository import GitError
from kernelbot.git.workspace import Checkout, Workspace
from kernelbot.model.errors import BadInput, KernelbotError
from kernelbot.model.record import CompilerRecord
from kernelbot.model.result import Failure
from kernelbot.model.snapshot import Snapshot
from kernelbot.model.text import counted
from kernelbot.source.mapping import SourceMapper


class _KernelsConfused(Exception):
    """The binaries are wrong, because of an object from the compiler cache."""


@dataclass(frozen=True)
class Builder:
    """Nothing that it gives, logs or tells holds a secret that `Secrets` knows."""

    workspace: Workspace
    users_checkout: Path  # No build may take its sources from there.
    log_folder: Path
    progress: Progress
    kept: Slots | None = None  # For `--incremental`.
    read: Callable[[Recipe, Leftovers], Measurement] = products.read  # `init --try` has yet to find the binaries.
    credentials: Mapping[str, str] = field(default_factory=dict, repr=False)  # Variables for `prepare` alone.
    compiler_cache: CompilerCache | None = None

    def toolchain(self, recipe: Recipe, known: Toolchain | None = None) -> Toolchain:
        """Probes in a checkout of its own, so that the build meets none of the traces that `setup` leaves."""
        settings = recipe.settings
        if self.kept and known is None and settings.stabilize != "off":
            known = self.kept.last_toolchain(settings.stabilize_option)
        if not settings.setup and "/" not in (settings.compiler or ""):
            return probe(settings, self.workspace.store.root, known, self.credentials)
        try:
            with self.workspace.checkout(recipe.commit, recipe.side) as checkout:
                return probe(settings, checkout.root, known, self.credentials)
        except GitError:
            return Toolchain()  # The build will report it.

    def build(self, recipe: Recipe, toolchain: Toolchain, stop: threading.Event) -> Measurement:
        log = self.log_folder / f"{recipe.side}.log"
        self.progress.note(f"Building the {recipe.side} {recipe.manner}. Log: {log}")
        commands, began = Commands(recipe, log, self.progress, stop, self.credentials), time.monotonic()
        try:
            built = self._built_soundly(commands, toolchain)
        except GitError as error:
            summary = commands.secrets.mask(f"it could not be checked out: {error}".removesuffix("."))
            built = Measurement(failure=Failure("unknown", summary))
        self.progress.note(f"The {recipe.side} {_told(built)} ({clock(time.monotonic() - began)}).")
        if built.refused and not toolchain.compiler:
            self.progress.note("Set `compiler`, and kernelbot finds that out without a build.")
        return replace(built, variables=toolchain.variables)

    def _built_soundly(self, commands: Commands, toolchain: Toolchain) -> Measurement:
        try:
            return self._built(commands, toolchain)
        except _KernelsConfused:
            self.progress.note("A cached OpenMP kernel has another one's name, so everything is compiled again.")
            return dataclasses.replace(self, compiler_cache=None)._built(commands, toolchain)

    def _built(self, commands: Commands, toolchain: Toolchain) -> Measurement:
        recipe, from_nothing = commands.recipe, partial(self._from_nothing, commands, toolchain)
        # To confirm a figure is to get it again from nothing.
        if self.kept and recipe.side == "head" and recipe.take != "confirming":
            run = partial(self._build_in, commands, toolchain)
            return Rebuild(self.kept, self.workspace, recipe, toolchain, self.progress, run, from_nothing).measurement()
        return from_nothing()

    def _from_nothing(self, commands: Commands, toolchain: Toolchain) -> Measurement:
        with self._checkout(commands.recipe, toolchain) as checkout:
            leftovers = products.clear(commands.recipe, checkout)
            return self._build_in(commands, toolchain, checkout, leftovers, CompilerRecord())[0]

    @contextmanager
    def _checkout(self, recipe: Recipe, toolchain: Toolchain) -> Iterator[Checkout]:
        if self.compiler_cache and toolchain.compiler_caches:
            parent = self.compiler_cache.checkouts or self.workspace.folder.parent
            with fixed_root(parent, self.workspace.origin) as root:
                yield self.workspace.fill(root, recipe.commit)
        elif recipe.keep_tree:
            # Another run may unpack the tree at this path before this one has ended and removed its workspace.
            with scratch_folder(self.workspace.folder.parent) as folder:
                yield self.workspace.fill(folder / "checkout", recipe.commit)
        else:
            with self.workspace.checkout(recipe.commit, recipe.side) as checkout:
                yield checkout

    def _build_in(
        self,
        commands: Commands,
        toolchain: Toolchain,
        checkout: Checkout,
        leftovers: Leftovers,
        earlier: CompilerRecord,
    ) -> tuple[Measurement, CompilerRecord]:
        """`earlier` is the record of what was built in this checkout before. Gives that of this build alone."""
        recipe, root, option = commands.recipe, checkout.root, commands.recipe.settings.stabilize_option
        is_relinked = recipe.treatment == "flagged" and recipe.settings.as_shipped != "never" and not recipe.line_tables
        recorder, links = Recorder(checkout, option if is_relinked else None), earlier.links
        programs, is_confirming = dict(toolchain.compiler_caches), recipe.take == "confirming"
        hooks = Hooks(checkout, programs, self.compiler_cache, self.workspace.folder, bypassed=is_confirming)
        try:
            with _installed(recorder, hooks) as instruments, commands.run(root, instruments) as step:
                if hooks.confuses_kernels():
                    raise _KernelsConfused
                reused, asked = hooks.counts()
                if asked:
                    self.progress.note(f"The compiler cache had {reused:,} of {counted(asked, 'object')}.")
                latest = recorder.read(step.secrets)
                whole = record.merged(earlier, latest)
                built = self._measured(recipe, checkout, leftovers, whole, step)
                links = whole.links if built.usable else links
        finally:
            recorder.tidy(keep=(Path(link.shipped) for link in links if link.shipped))
        return self._with_tree(built, root, Path(recipe.keep_tree)) if recipe.keep_tree else built, latest

    def _measured(
        self, recipe: Recipe, checkout: Checkout, leftovers: Leftovers, whole: CompilerRecord, step: StepResult
    ) -> Measurement:
        root, option = checkout.root, recipe.settings.stabilize_option
        sources, failure, built = SourceMapper(checkout, record=whole), step.failure, Measurement()
        logged = None if failure else _tidied(logs.hidden_error(step.log, sources.locate, step.secrets), root)
        try:
            if failure is None:
                read = self.read(recipe, leftovers)
                snapshot = sources.mapped(read.snapshot)
                compiled = [kernel for kernel in snapshot.kernels if not whole.reused_source(kernel.symbol)]
                provenance.check(
                    replace(snapshot, kernels=compiled),
                    whole,
                    checkout,
                    self.users_checkout,
                    recipe.settings.build or "",
                    step,
                )
                built = replace(read, snapshot=snapshot, code_objects=self._archived(root, snapshot))
        except BadInput as error:
            failure = Failure("unreadable", step.secrets.mask(str(error)).removesuffix("."))
        if failure:
            explained = sources.placed(logs.explain(failure, step.log, sources.locate, step.secrets))
            built = Measurement(failure=_tidied(logs.blamed(explained, root), root))
        links = DeviceLinks(built.snapshot, whole, root, option)
        built = replace(
            built,
            logged=logged,
            serialized=logs.loop_warnings(step.log, sources.locate, step.secrets),
            project_flag=links.project_flag(),
            outside=record.outside(whole, root) if record.accounts_for(whole, built.snapshot, root) else None,
        )
        if recipe.treatment != "flagged":
            return replace(built, flag="off" if recipe.treatment == "off" else "not-applied")
        if (state := stabilize.proved_state(built.snapshot, option)) == "applied":
            return replace(built, flag=state, shipped=links.shipped())
        return replace(built, flag=state, refused=logs.shows_refusal(step.log, root, option))

    def _archived(self, root: Path, snapshot: Snapshot) -> str | None:
        """The code objects outlast the checkout, since only pairing tells which of them are worth reading."""
        archive = self.workspace.folder / f"{secrets.token_hex(6)}.code"
        try:
            objects.store(root, snapshot, archive)
        except OSError as error:
            self.progress.note(f"The machine code cannot be kept: {error.strerror}.")
            return None
        return str(archive)

    def _with_tree(self, built: Measurement, root: Path, archive: Path) -> Measurement:
        if not built.usable:
            return built
        try:
            return replace(built, tree=str(archive), tree_root=str(root), tree_digest=trees.pack(root, archive))
        except OSError as error:
            self.progress.note(f"The built tree cannot be kept: {error.strerror}.")
            return built


@contextmanager
def _installed(recorder: Recorder, hooks: Hooks) -> Iterator[Instruments]:
    with ExitStack() as stack:
        try:
            recording, caching = recorder.install(), stack.enter_context(hooks.installed())
        except OSError as error:
            raise KernelbotError(
                f"{recorder.folder} cannot be written: {error.strerror}. Make room, or pass another --work-dir."
            ) from error
        yield caching._replace(opening=f"{recording}\n{caching.opening}")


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
