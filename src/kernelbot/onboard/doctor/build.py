"""A build as the action would run it on this machine, and a row of what `kernelbot doctor` says of it."""

import os
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple

from msgspec.structs import replace

from kernelbot.action import image
from kernelbot.action import inputs as action_inputs
from kernelbot.action.inputs import Inputs
from kernelbot.builds.probe import Toolchain, probe
from kernelbot.github.workflows import ActionStep, WorkflowFile
from kernelbot.model.errors import BadSettings
from kernelbot.settings import file
from kernelbot.settings.schema import Settings

State = Literal["ok", "warning", "problem"]
"""A problem would break the next run. A warning weakens it, or is about what cannot be seen from here."""

_FOLDERS = ("toolchain", "cache-dir", "work-dir")


class Observation(NamedTuple):
    subject: str
    state: State
    message: str
    fix: str | None = None


@dataclass(frozen=True)
class WorkflowBuild:
    root: Path
    settings: Settings  # With the step's inputs and the user's flags laid over them.
    inputs: Inputs  # Without the unknown ones.
    unknown: frozenset[str] = frozenset()  # The inputs that only a run can tell.
    step: ActionStep | None = None  # None where no workflow builds, as for `kernelbot compare` or the service.

    @property
    def is_in_a_container(self) -> bool:
        return self.inputs.container != "none" and "container" not in self.unknown

    @property
    def elsewhere(self) -> str | None:
        """What may give the build programs that this machine lacks, as a clause."""
        if self.step and self.step.runs_at_github:
            return "the job runs on one of GitHub's machines"
        if self.inputs.image or "image" in self.unknown:
            return "the build runs in the workflow's `image`"
        if self.inputs.packages or "packages" in self.unknown:
            return "the workflow adds `packages`"
        if open_inputs := sorted(self.unknown & {"compiler", "setup", "toolchain"}):
            return f"only a run can tell the workflow's `{open_inputs[0]}`"
        return "the build runs through `launcher`" if self.settings.launcher else None

    @property
    def toolchain_folders(self) -> list[Path]:
        """The action puts their `bin` on PATH."""
        rocm = image.rocm(os.environ) if self.is_in_a_container and not self.inputs.image else []
        return [*map(Path, self.inputs.toolchain), *rocm]

    @cached_property
    def setup(self) -> str | None:
        """All that prepares the build's shell."""
        path = "".join(f"{folder}/bin:" for folder in self.toolchain_folders)
        lines = [path and f"export PATH={shlex.quote(path)}$PATH", self.settings.setup]
        return "\n".join(filter(None, lines)) or None

    @cached_property
    def toolchain(self) -> Toolchain:
        return probe(replace(self.settings, setup=self.setup), self.root)


def builds_of(
    workflows: Sequence[WorkflowFile], root: Path, own: Settings, overrides: Mapping[str, object]
) -> Iterator[WorkflowBuild]:
    """A step that compares finished binaries has none. One with a wrong input is reported with its workflow."""
    steps = [step for workflow in workflows for step in workflow.steps() if step.builds]
    for step in (step for step in steps if not step.given.get("head")):
        with suppress(BadSettings):
            inputs = inputs_of(step, root)
            settings = file.override(file.override(own, inputs.overrides()), overrides)
            yield WorkflowBuild(root, settings, inputs, _unknown(step), step)
    if not steps:
        yield WorkflowBuild(root, file.override(own, overrides), Inputs(container="none"))


def inputs_of(step: ActionStep, root: Path) -> Inputs:
    """Raises BadSettings as the action would."""
    unknown = _unknown(step)
    if "container" in unknown:  # These are right or wrong only together with it.
        unknown |= {"image", "launcher", "packages"}
    if unknown & {"base", "head"}:
        unknown |= {"base", "head"}
    return action_inputs.parse({name: value for name, value in step.given.items() if name not in unknown}, root)


def _unknown(step: ActionStep) -> frozenset[str]:
    """A folder may name a variable that only a job has, such as RUNNER_TEMP."""
    unset = (name for name in _FOLDERS if "$" in os.path.expandvars(step.given.get(name, "")))
    return frozenset([*filter(step.is_open, step.given), *unset])
