"""Builds the working tree once, exactly as a comparison will."""

import os
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from kernelbot.builds.log_folder import log_folder
from kernelbot.builds.progress import Progress
from kernelbot.builds.recipe import Measurement
from kernelbot.builds.shell.environment import refuse_privileged_event
from kernelbot.git.folders import scratch_folder
from kernelbot.onboard.binaries import BinaryFinder
from kernelbot.pipeline.compare import build_alone
from kernelbot.pipeline.loop import JobLoop
from kernelbot.pipeline.plan import plan
from kernelbot.pipeline.request import Request
from kernelbot.pipeline.tasks import InProcess
from kernelbot.settings.schema import SETTINGS_FILE


class TrialBuild(NamedTuple):
    built: Measurement
    search: BinaryFinder
    log: Path

    @property
    def succeeded(self) -> bool:
        return bool(self.built.snapshot.kernels)


def run(root: Path, settings: bytes, binaries: tuple[str, ...], progress: Progress) -> TrialBuild:
    """`settings` is the file to try. Without `binaries`, they are looked for."""
    refuse_privileged_event(os.environ)
    search, logs = BinaryFinder(binaries), log_folder(None, afresh=True)
    with scratch_folder(None) as scratch:
        (config := scratch / SETTINGS_FILE).write_bytes(settings)
        # A plan must name binaries. This pattern matches none.
        request = Request(root, "HEAD", config=config, overrides={"binaries": search.patterns or (SETTINGS_FILE,)})
        with plan(request) as planned:
            here = InProcess.of(planned, logs, progress)
            searching = replace(here, builder=replace(here.builder, read=search.read))
            built = build_alone(JobLoop(planned, searching, progress), "head")
    return TrialBuild(built, search, logs / "head.log")
