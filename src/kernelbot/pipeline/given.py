"""A build that somebody else made: as it was handed over, and as it was read."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from kernelbot.binary.objects import OnDisk
from kernelbot.builds.recipe import Measurement
from kernelbot.model.own_builds import SourceUse

if TYPE_CHECKING:  # Without sources, `diff` starts sooner without their scanners.
    from kernelbot.builds.elsewhere.folders import SourceFolder


class Given(NamedTuple):
    """Paths are as they were typed."""

    build: str  # A binary, a folder or a saved scan.
    source: str | None = None
    commits: tuple[str, ...] = ()  # In a workflow, those that this side may be.

    @property
    def path(self) -> Path:
        return Path(self.build)


class Build(NamedTuple):
    given: Given
    measurement: Measurement  # With the kernels' places and graph, where the sources were used.
    code: OnDisk | None  # None for a saved scan.
    use: SourceUse
    folder: "SourceFolder | None" = None  # None unless the sources were used.
    built_at: int | None = None  # In nanoseconds. None where the times of the sources tell nothing.


def printable(text: str) -> str:
    """A file's name can be any bytes, and JSON cannot."""
    return os.fsencode(text).decode(errors="replace")
