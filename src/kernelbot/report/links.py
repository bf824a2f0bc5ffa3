"""Where a report can point. Whoever publishes gives these; none comes from the result."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from kernelbot.model.result import Pair

_COMMIT = re.compile(r"[0-9a-f]{7,64}")


class Links(NamedTuple):
    repository: str | None = None  # Such as https://github.com/owner/name.
    run: str | None = None  # The page with the build's log.
    report: str | None = None  # The HTML report.
    how_to_accept: str | None = None  # One sentence, in which backticks enclose code.
    guide: str | None = None  # The guide to a red check.
    history: Callable[[Pair], str | None] | None = None  # Gives the page of a kernel's past, if it has one.
    log: Callable[[str], str | None] | None = None  # Gives the log of "base" or "head". By default `run` has both.

    def source(self, commit: str | None, file: str | None, line: int | None) -> str | None:
        """The page of a line at a commit, where both are known and inside the repository."""
        if not (self.repository and commit and _COMMIT.fullmatch(commit) and file and in_repository(file)):
            return None
        return f"{self.repository.rstrip('/')}/blob/{commit}/{quote(file)}" + (f"#L{line}" if line else "")

    def log_of(self, side: str) -> str | None:
        return self.log(side) if self.log else self.run


NO_LINKS = Links()


def to_logs(folder: Path, report: Path | None) -> Links:
    """For a report on the machine that built. Logs that lie in or under its folder can be moved along with it."""

    def log(side: str) -> str | None:
        file = (folder / f"{side}.log").resolve()
        if not file.is_file():
            return None
        if report and file.is_relative_to(home := report.resolve().parent):
            return quote(bytes(file.relative_to(home)))
        return file.as_uri()

    return Links(log=log)


def in_repository(file: str) -> bool:
    return len(file) <= 500 and file.isprintable() and not {"", ".."} & set(file.split("/"))
