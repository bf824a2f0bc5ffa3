"""The work behind each kind of job. A task holds all that it needs, so it can be done here or in a container."""

import dataclasses
import os
import shutil
import threading
from pathlib import Path
from typing import Self

from msgspec import Struct
from msgspec.structs import replace

from kernelbot.binary.objects import Archive
from kernelbot.builds import record, trees
from kernelbot.builds.builder import Builder
from kernelbot.builds.cache import Cache
from kernelbot.builds.compiler_cache.store import CompilerCache
from kernelbot.builds.incremental.checkouts import Slots
from kernelbot.builds.probe import Toolchain
from kernelbot.builds.progress import Progress
from kernelbot.builds.recipe import Measurement, Recipe
from kernelbot.builds.shell.commands import Commands
from kernelbot.git.folders import scratch_folder
from kernelbot.git.workspace import Workspace
from kernelbot.model.edits import FileEdit
from kernelbot.model.result import Comparison
from kernelbot.model.timing import RunFailure, RunSummary
from kernelbot.pipeline.gate import Gate
from kernelbot.pipeline.jobs import Inspection, Outcome
from kernelbot.pipeline.plan import Plan, work_folder
from kernelbot.pipeline.sides import Sides, compare_sides
from kernelbot.settings.schema import seconds
from kernelbot.timing.running import Case, run_once

_LONGEST_RUN = "30m"


class _Task(Struct, frozen=True, tag=str.lower):
    recipe: Recipe  # Of the side whose code it runs or reads.

    @property
    def inputs(self) -> list[str | None]:
        """The files that it reads, besides the repository."""
        return []


class Probing(_Task, frozen=True):
    known: Toolchain | None
    credentials: dict[str, str]

    def perform(self, builder: Builder, stop: threading.Event) -> Toolchain:
        return dataclasses.replace(builder, credentials=self.credentials).toolchain(self.recipe, self.known)


class Launching(_Task, frozen=True):
    """Gives the reason why the launcher cannot start a script, if there is one."""

    def perform(self, builder: Builder, stop: threading.Event) -> str | None:
        commands = Commands(self.recipe, builder.log_folder / "head.log", builder.progress, stop)
        with builder.workspace.checkout(self.recipe.commit, "head") as checkout:
            failure = commands.start(checkout.root)
        return failure.summary if failure else None


class Building(_Task, frozen=True):
    toolchain: Toolchain
    credentials: dict[str, str]
    compiler_cache: CompilerCache

    def perform(self, builder: Builder, stop: threading.Event) -> Measurement:
        builder = dataclasses.replace(builder, credentials=self.credentials, compiler_cache=self.compiler_cache)
        return builder.build(self.recipe, self.toolchain, stop)


class Inspecting(_Task, frozen=True):
    toolchain: Toolchain  # It leads to the disassembler.
    base: Measurement
    head: Measurement
    gate: Gate
    known: Comparison
    edits: dict[str, FileEdit]

    @property
    def inputs(self) -> list[str | None]:
        return [self.base.code_objects, self.head.code_objects]

    def perform(self, builder: Builder, stop: threading.Event) -> Inspection:
        base_code, head_code = (Archive(Path(archive or os.devnull)) for archive in self.inputs)
        compiler = Path(self.toolchain.program) if self.toolchain.program else None
        environment = os.environ | dict(self.toolchain.search_paths)
        sides = Sides(self.known, self.base, self.head, base_code, head_code, self.edits, compiler, environment)
        then = self.base.outside or {} if self.base.cached else {}
        now = record.digests(then)
        return Inspection(compare_sides(sides, self.gate), tuple(path for path in then if now.get(path) != then[path]))


class Running(_Task, frozen=True):
    built: Measurement  # Without its snapshot.
    command: str

    @property
    def inputs(self) -> list[str | None]:
        return [self.built.tree]

    def perform(self, builder: Builder, stop: threading.Event) -> RunSummary | RunFailure:
        settings, side = self.recipe.settings, self.recipe.side
        case = Case(self.command, settings.setup, settings.launcher, min(settings.timeout, _LONGEST_RUN, key=seconds))
        try:
            with trees.unpacked(self.built, stop) as root, scratch_folder(builder.workspace.folder) as folder:
                return run_once(
                    case,
                    root,
                    folder,
                    side=side,
                    log=builder.log_folder / f"{side}.log",
                    progress=builder.progress,
                    stop=stop,
                )
        except trees.TreeLost as error:
            return RunFailure("machine", str(error).removesuffix("."))


Task = Probing | Launching | Building | Inspecting | Running


@dataclasses.dataclass(frozen=True)
class InProcess:
    """Does tasks in this process."""

    plan: Plan
    builder: Builder

    @classmethod
    def of(cls, plan: Plan, log_folder: Path, progress: Progress) -> Self:
        request, workspace = plan.request, plan.workspace
        work = workspace.folder.parent if plan.gate.settings.work_dir else None
        kept = Slots(Cache(request.cache).checkouts, work) if request.cache and request.incremental else None
        return cls(plan, Builder(workspace, request.users_checkout or workspace.user.root, log_folder, progress, kept))

    def __call__(self, task: Task, stop: threading.Event) -> Outcome:
        request, user, recipe = self.plan.request, self.plan.workspace.user, task.recipe
        if recipe.settings.work_dir == self.plan.gate.settings.work_dir:
            return task.perform(self.builder, stop)
        # The change sets another `work-dir`, and the working tree's commit is only in the workspace that made it.
        with scratch_folder(work_folder(request, recipe.settings, user)) as folder:
            workspace = Workspace(user, folder)
            if recipe.side == "head":
                task = replace(task, recipe=recipe._replace(commit=workspace.commit(request.head)))
            outcome = task.perform(dataclasses.replace(self.builder, workspace=workspace), stop)
            if isinstance(outcome, Measurement) and outcome.code_objects:
                return replace(outcome, code_objects=shutil.move(outcome.code_objects, self.plan.workspace.folder))
            return outcome
