"""Which sources were taken for binaries that somebody else built, and on what evidence."""

from typing import Literal

from msgspec import Struct

from kernelbot.model.text import plain

Match = Literal["checksums", "objects", "inodes", "names", "scan"]
"""The best evidence that ties a build to its sources. With `names`, nothing speaks against them, and no more.

A `scan` that kernelbot saved after a build of its own carries what it found in the sources.
"""

_MATCHES: dict[Match, str] = {
    "names": "names only",
    "inodes": "inodes",
    "objects": "object files",
    "checksums": "checksums",
    "scan": "the saved scans",
}


class SourceUse(Struct, frozen=True, omit_defaults=True):
    """Of one side. Paths are as they were given."""

    build: str
    folder: str | None = None  # None where there was none to try.
    is_named: bool = False  # By a flag, an input or the workflow's commit, and not only by where the binary lies.
    match: Match | None = None  # None where the sources were not used.
    problem: str | None = None  # Why not, as a clause in which backticks enclose code.

    @property
    def is_used(self) -> bool:
        return self.match is not None

    @property
    def why_not(self) -> str:
        """A result may come from a fork."""
        return plain(self.problem or "", 500)

    @property
    def is_refused(self) -> bool:
        return bool(self.folder and self.problem)


class Sources(Struct, frozen=True):
    base: SourceUse
    head: SourceUse

    @property
    def sides(self) -> dict[str, SourceUse]:
        return {"base": self.base, "head": self.head}

    @property
    def flags(self) -> list[str]:
        """Those that lead `diff` and `explain` to the same sources."""
        return [f"--{name}-source={side.folder}" for name, side in self.sides.items() if side.is_named]

    @property
    def summary(self) -> str:
        """For a report's footer. A finding tells of sources that were refused."""
        if not self.head.is_used:
            return "no sources" if self.head.is_refused else f"no sources, since {self.head.why_not}"
        weakest = next(words for match, words in _MATCHES.items() if match in (self.base.match, self.head.match))
        return f"sources matched by {weakest}" if self.base.is_used else f"only head's sources, matched by {weakest}"
